/* ascend.h: the module's functions for Ascend's chips, its compiler and its devices. */
#ifndef TW_EXTENSION_ASCEND_H
#define TW_EXTENSION_ASCEND_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_ascend_functions(PyObject *module);

#endif
