/* runner.h: the Python type `Runner`, which is a CompiledKernel's `run`. */
#ifndef TW_EXTENSION_RUNNER_H
#define TW_EXTENSION_RUNNER_H

#include "state.h"

/* Returns 0, or -1 with an exception set. */
int tw_add_runner_type(PyObject *module);

#endif
