/* sources.h: the module's functions for finding the text of a kernel that came from no file. */
#ifndef TW_EXTENSION_SOURCES_H
#define TW_EXTENSION_SOURCES_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_source_functions(PyObject *module);

#endif
