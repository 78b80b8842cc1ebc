/* dispatch.h: find the kernel for a call whose slots are filled, and launch it. */
#ifndef TW_EXTENSION_DISPATCH_H
#define TW_EXTENSION_DISPATCH_H

#include "call.h"

/* Launch, or with no grid only compile. Returns the CompiledKernel, or NULL with an exception set. */
PyObject *tw_dispatch(tw_call *call, PyObject *grid_or_null);

#endif
