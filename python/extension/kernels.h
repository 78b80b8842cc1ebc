/* kernels.h: tw_kernel and tw_variant as the Python types `Kernel` and `Variant`. */
#ifndef TW_EXTENSION_KERNELS_H
#define TW_EXTENSION_KERNELS_H

#include "state.h"

typedef struct kernel_object {
    PyObject ob_base;
    tw_kernel *kernel;
    int device;
    bool prints;
} kernel_object;

extern PyTypeObject tw_kernel_type;

/* NULL, with an exception set, unless `object` is a Variant. */
tw_variant *tw_variant_of(PyObject *object);
/* Returns 0, or -1 with an exception set. */
int tw_add_kernel_types(PyObject *module);

#endif
