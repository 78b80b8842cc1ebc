/* streams.c: an array that names a stream may have work pending there, and may be used there next. The CUDA Array
 * Interface asks its consumer to keep both orders. */
#include "streams.h"

static bool take_handle(PyObject *number_or_null, void **stream) {
    *stream = number_or_null ? PyLong_AsVoidPtr(number_or_null) : NULL;
    Py_XDECREF(number_or_null);
    return !PyErr_Occurred();
}

static bool find_current(int device, void **stream) {
    PyObject *index = tw_state.stream_getter && device < TW_DEVICE_NPU ? PyLong_FromLong(device) : NULL;
    bool succeeded = take_handle(index ? PyObject_CallOneArg(tw_state.stream_getter, index) : NULL, stream);
    Py_XDECREF(index);
    return succeeded;
}

/* The default stream is both 0 and 1. */
static bool are_same(const void *first, const void *second) {
    return first == second || ((uintptr_t)first | (uintptr_t)second) == 1;
}

bool tw_choose_stream(tw_reading *reading, PyObject *option_or_null, int device, void **stream) {
    PyObject *option = option_or_null;
    if (option && option != Py_None) {
        if (!take_handle(PyLong_CheckExact(option) ? Py_NewRef(option) : tw_ask_python("stream_handle", option),
                         stream))
            return false;
    } else if (reading->stream_count) {
        *stream = reading->streams[0];
        /* Torch's tensors name no stream, and are ready on its current one. */
        if (reading->has_plain_gpu_array && tw_state.stream_getter &&
            !find_current(device, &reading->streams[reading->stream_count++]))
            return false;
    } else {
        return find_current(device, stream);
    }
    int count = 0;
    for (int i = 0; device < TW_DEVICE_NPU && i < reading->stream_count; i++) /* only CUDA streams are joined */
        if (!are_same(reading->streams[i], *stream))
            reading->streams[count++] = reading->streams[i];
    reading->stream_count = count;
    return true;
}

bool tw_join_streams(const tw_reading *reading, int device, void *stream, tw_moment moment) {
    tw_error error;
    tw_visit visit;
    PyThreadState *thread = PyEval_SaveThread();
    bool succeeded = tw_enter(device, &visit, &error);
    for (int i = 0; succeeded && i < reading->stream_count; i++) {
        void *other = reading->streams[i];
        succeeded = moment == TW_BEFORE_LAUNCH ? tw_order_streams(tw_state.context->driver, other, stream, &error)
                                               : tw_order_streams(tw_state.context->driver, stream, other, &error);
    }
    tw_leave(visit);
    PyEval_RestoreThread(thread);
    return succeeded || tw_raise(&error);
}
