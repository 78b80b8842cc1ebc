/* state.h: what the whole extension shares. It is used only with the GIL held. */
#ifndef TW_EXTENSION_STATE_H
#define TW_EXTENSION_STATE_H

#include "errors.h"

#include "runtime/cuda/driver.h"

/* A device is the index of a GPU, or one of these. */
enum { TW_DEVICE_CPU = -1, TW_DEVICE_ANY = -2, TW_DEVICE_NONE = -3 /* of a MockTensor */ };
enum { TW_DEVICE_NPU = 1 << 16 }; /* plus the index of an NPU */

typedef struct tw_extension_state {
    tw_context *context; /* lasts as long as the process, since other threads may be launching while Python exits */
    bool is_host_as_cuda;
    PyObject *stream_getter;   /* takes a device and gives its current stream; NULL for the default stream */
    PyObject *launch_observer; /* NULL unless the process is being profiled; see run_observed in dispatch.c */
    PyObject *launch_queue;    /* NULL unless some thread is on a CPU stream that is not the default; see queues.c */
    bool has_launch_hooks;
    PyObject *profiler_variables, *profiler_flag; /* a dict and a key, which gives True while torch is profiling */
} tw_extension_state;

extern tw_extension_state tw_state;

/* Call a function of tilewright.runtime._arguments, which handles whatever is too rare to be worth C. */
PyObject *tw_ask_python(const char *function, PyObject *argument_or_null);

/* Make `device` current if it is a GPU or an NPU; tw_leave undoes that for a GPU. Neither needs the GIL. */
bool tw_enter(int device, tw_visit *visit, tw_error *error);
void tw_leave(tw_visit visit);

/* Takes over `item_or_null`. On any failure the list becomes NULL, and stays so. */
static inline void tw_append_new(PyObject **list, PyObject *item_or_null) {
    if (*list && (!item_or_null || PyList_Append(*list, item_or_null) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item_or_null);
}

/* For a table of methods, whose entries have several signatures. */
#define TW_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
