/* world.h: a tw_world as the Python type `World`. */
#ifndef TW_EXTENSION_WORLD_H
#define TW_EXTENSION_WORLD_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_world_type(PyObject *module);
/* Make Ctrl-C end this rank's waits. Call it before each, since any `signal.signal` undoes it. Needs the GIL. */
void tw_hear_interrupts(void);

#endif
