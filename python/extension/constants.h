/* constants.h: the enumerators that Python passes to C or receives from it, as integers under their names in C. */
#ifndef TW_EXTENSION_CONSTANTS_H
#define TW_EXTENSION_CONSTANTS_H

#include "errors.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_constants(PyObject *module);

#endif
