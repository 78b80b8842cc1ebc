#ifndef TW_EXTENSION_SIGNALS_H
#define TW_EXTENSION_SIGNALS_H

#include "state.h"

/* A tw_interrupt. It runs Python's signal handlers, and is true if one has raised. Needs no GIL. */
bool tw_python_is_interrupted(void);
/* From now on, a kernel's access to memory that is not there fails its launch. Needs the GIL. */
void tw_catch_wild_accesses(void);

#endif
