/* wrappers.h: a launch through the heuristics and autotuners around a jitted function. */
#ifndef TW_EXTENSION_WRAPPERS_H
#define TW_EXTENSION_WRAPPERS_H

#include "call.h"

typedef enum tw_layer { TW_LAYER_JIT, TW_LAYER_HEURISTICS, TW_LAYER_AUTOTUNER } tw_layer;

/* These return NULL, or -1, with an exception set. */

int tw_prepare_launch_type(void);
/* `kernel[grid]`, for a kernel with these layers. */
PyObject *tw_create_launch(binder_object *binder, PyObject *layers, PyObject *grid);
/* The key of an autotuner's cache: the values in the slots that `tuned` lists, the arrays' types, and the device. */
PyObject *tw_tuning_key(tw_call *call, PyObject *tuned);

#endif
