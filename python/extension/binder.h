/* binder.h: the Python type `Binder`: the cached launch of a jitted function, from its arguments to the running kernel.
 *
 * call.c fills the slots from a call; wrappers.c lets heuristics and autotuners fill more; dispatch.c finds the kernel
 * and launches it. All of this is only a cache: what it has not seen before, it hands to Python.
 */
#ifndef TW_EXTENSION_BINDER_H
#define TW_EXTENSION_BINDER_H

#include "state.h"

extern PyTypeObject tw_binder_type;

/* Returns 0, or -1 with an exception set. */
int tw_add_binder_type(PyObject *module);

#endif
