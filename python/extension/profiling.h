/* profiling.h: what tilewright._profiler needs of C besides the launches: counts, remarks, occupancy and holds. */
#ifndef TW_EXTENSION_PROFILING_H
#define TW_EXTENSION_PROFILING_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_profiling_functions(PyObject *module);

#endif
