/* queues.c: launches on the CPU that run later, on another thread. compat/_torch/streams.py makes streams of them. */
#include "queues.h"

#include "cpu/abi.h"
#include "runtime/kernel.h"

typedef struct queued_launch {
    tw_variant *variant;
    tw_launch launch;
    tw_argument arguments[TW_MAX_PARAMETERS];
} queued_launch;

/* `self` is the bytes of a queued_launch, and what keeps it valid. */
static PyObject *run_queued(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    queued_launch job;
    memcpy(&job, PyBytes_AS_STRING(PyTuple_GET_ITEM(self, 0)), sizeof job);
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    bool succeeded = tw_variant_launch(job.variant, job.arguments, &job.launch, &error);
    PyEval_RestoreThread(thread);
    return succeeded ? Py_NewRef(Py_None) : tw_raise(&error);
}

int tw_offer_launch(PyObject *holders, tw_variant *variant, const tw_reading *reading, const tw_launch *launch) {
    static PyMethodDef method = {"queued_launch", run_queued, METH_NOARGS, NULL};
    queued_launch job = {.variant = variant, .launch = *launch};
    memcpy(job.arguments, reading->arguments, (size_t)reading->count * sizeof *job.arguments);
    tw_error error;
    tw_variant_info info = {0};
    PyThreadState *thread = PyEval_SaveThread();
    bool is_loaded = tw_variant_load(variant, &error) && tw_variant_describe(variant, &info, &error);
    PyEval_RestoreThread(thread);
    PyObject *state = Py_BuildValue("y#NO", (const char *)&job, (Py_ssize_t)sizeof job, holders,
                                    reading->owners ? reading->owners : Py_None);
    if (!is_loaded || !state) {
        if (state)
            tw_raise(&error);
        Py_XDECREF(state);
        return -1;
    }
    /* A launch that is checked or profiled must have ended when it returns. */
    bool can_queue = !variant->kernel->options.checking && !tw_state.launch_observer;
    PyObject *queue = Py_XNewRef(tw_state.launch_queue), *answer = NULL;
    if (queue)
        answer = PyObject_CallFunction(queue, "NO", can_queue ? PyCFunction_New(&method, state) : Py_NewRef(Py_None),
                                       ((const tw_cpu_kernel *)info.function)->pauses ? Py_True : Py_False);
    int result = !queue ? 0 : !answer ? -1 : answer == Py_True;
    Py_XDECREF(answer);
    Py_XDECREF(queue);
    Py_DECREF(state);
    return result;
}

static PyObject *set_launch_queue(PyObject *Py_UNUSED(module), PyObject *queue) {
    Py_XSETREF(tw_state.launch_queue, queue == Py_None ? NULL : Py_NewRef(queue));
    Py_RETURN_NONE;
}

int tw_add_queue_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"set_launch_queue", set_launch_queue, METH_O, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
