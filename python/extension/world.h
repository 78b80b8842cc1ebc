/* world.h: a tw_world as the Python type `World`. */
#ifndef TW_EXTENSION_WORLD_H
#define TW_EXTENSION_WORLD_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_world_type(PyObject *module);

#endif
