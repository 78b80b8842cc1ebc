#include "profiling.h"

#include "analysis/work.h"
#include "kernels.h"
#include "runtime/cuda/hold.h"
#include "runtime/kernel.h"

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *arguments)

FUNCTION(set_launch_observer) {
    PyObject *observer = NULL;
    if (!PyArg_ParseTuple(arguments, "O", &observer))
        return NULL;
    Py_XSETREF(tw_state.launch_observer, observer == Py_None ? NULL : Py_NewRef(observer));
    Py_RETURN_NONE;
}

/* ---- Questions about a variant, each answered from its optimised IR ---- */

typedef struct study {
    tw_variant *variant;
    tw_function *function;
    PyObject *launches, *answers;
    int64_t steps;
} study;

static PyObject *answer(study *self, PyObject *variant, void (*body)(void *data)) {
    tw_error error;
    self->variant = tw_variant_of(variant);
    if (!self->variant)
        return NULL;
    self->function = tw_variant_optimise(self->variant, &error);
    if (!self->function)
        return tw_raise(&error);
    self->answers = PyList_New(0);
    if (self->answers && !tw_protect(self->function->arena, &error, body, self))
        Py_XSETREF(self->answers, tw_raise(&error));
    tw_function_destroy(self->function);
    return self->answers;
}

static PyObject *place_of(tw_location location) {
    return location.file ? Py_BuildValue("Ni", PyUnicode_DecodeFSDefault(location.file), location.line)
                         : Py_NewRef(Py_None);
}

static void list_remarks(void *data) {
    study *self = data;
    tw_remarks remarks = self->variant->kernel->target->remark(self->variant, self->function);
    for (int i = 0; i < remarks.list.count && self->answers; i++) {
        tw_remark remark = remarks.list.items[i];
        tw_append_new(&self->answers, Py_BuildValue("Ns", place_of(remark.location), remark.text));
    }
}

FUNCTION(remarks) {
    PyObject *variant = NULL;
    return PyArg_ParseTuple(arguments, "O", &variant) ? answer(&(study){0}, variant, list_remarks) : NULL;
}

static PyObject *count_launch(const study *self, PyObject *launch) {
    uint64_t words[TW_MAX_PARAMETERS], sizes[TW_MAX_PARAMETERS];
    const char *given_words = NULL, *given_sizes = NULL;
    Py_ssize_t word_bytes = 0, size_bytes = 0;
    long long x = 0, y = 0, z = 0;
    if (!PyArg_ParseTuple(launch, "y#y#(LLL)", &given_words, &word_bytes, &given_sizes, &size_bytes, &x, &y, &z))
        return NULL;
    size_t bytes = (size_t)self->function->parameters.count * sizeof *words;
    if ((size_t)word_bytes != bytes || (size_t)size_bytes != bytes || x < 1 || y < 1 || z < 1)
        return PyErr_Format(PyExc_ValueError, "a launch needs a word and a size for each parameter, and a program");
    tw_work_query query = {
        memcpy(words, given_words, bytes), memcpy(sizes, given_sizes, bytes), {x, y, z}, self->steps};
    tw_work work = tw_count_work(self->function, &query);
    const double *flops = work.flops;
    return Py_BuildValue("di{sd sd sd sd sd}iNN", work.bytes, work.byte_certainty, "8 bits", flops[TW_DOT_8_BITS],
                         "16 bits", flops[TW_DOT_16_BITS], "tf32", flops[TW_DOT_TF32], "float32", flops[TW_DOT_F32],
                         "other", flops[TW_DOT_OTHER], work.flop_certainty, PyBool_FromLong(work.is_sampled),
                         place_of(work.obstacle));
}

static void list_counts(void *data) {
    study *self = data;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->launches) && self->answers; i++)
        tw_append_new(&self->answers, count_launch(self, PyTuple_GET_ITEM(self->launches, i)));
}

FUNCTION(count_work) {
    PyObject *variant = NULL, *launches = NULL;
    long long steps = 0;
    if (!PyArg_ParseTuple(arguments, "OO!L", &variant, &PyTuple_Type, &launches, &steps))
        return NULL;
    return answer(&(study){.launches = launches, .steps = tw_max(steps, 1)}, variant, list_counts);
}

/* ---- On a GPU ---- */

FUNCTION(occupancy) {
    enum { THREADS_PER_MULTIPROCESSOR = 39 };
    int device = 0, threads = 0, shared_bytes = 0, blocks = 0, most_threads = 0;
    unsigned long long function = 0;
    if (!PyArg_ParseTuple(arguments, "iKii", &device, &function, &threads, &shared_bytes))
        return NULL;
    tw_error error;
    tw_visit visit = {0};
    const tw_driver *driver = tw_context_driver(tw_state.context, &error);
    if (!driver || !tw_enter(device, &visit, &error))
        return tw_raise(&error);
    int result =
        driver->count_resident_blocks(&blocks, (tw_argument){.u64 = function}.pointer, threads, (size_t)shared_bytes);
    result = result ? result : driver->get_device_attribute(&most_threads, THREADS_PER_MULTIPROCESSOR, device);
    tw_leave(visit);
    return tw_driver_check(driver, result, "find the occupancy", &error) ? Py_BuildValue("ii", blocks, most_threads)
                                                                         : tw_raise(&error);
}

static tw_holder holders[TW_MAX_DEVICES]; /* used with the GIL held */

static tw_holder *holder_of(int device) {
    if (device >= 0 && device < TW_MAX_DEVICES)
        return &holders[device];
    PyErr_Format(PyExc_ValueError, "there is no GPU %d", device);
    return NULL;
}

FUNCTION(hold_stream) {
    int device = 0;
    unsigned long long stream = 0;
    unsigned ticket = 0;
    tw_holder *holder = PyArg_ParseTuple(arguments, "iKI", &device, &stream, &ticket) ? holder_of(device) : NULL;
    if (!holder)
        return NULL;
    tw_error error;
    tw_visit visit;
    bool succeeded =
        tw_enter(device, &visit, &error) &&
        tw_hold_stream(tw_state.context->driver, holder, (tw_argument){.u64 = stream}.pointer, ticket, &error);
    tw_leave(visit);
    return succeeded ? Py_NewRef(Py_None) : tw_raise(&error);
}

FUNCTION(release_stream) {
    int device = 0;
    unsigned ticket = 0;
    tw_holder *holder = PyArg_ParseTuple(arguments, "iI", &device, &ticket) ? holder_of(device) : NULL;
    if (!holder)
        return NULL;
    tw_release_stream(holder, ticket);
    Py_RETURN_NONE;
}

#define ENTRY(name) \
    { #name, name, METH_VARARGS, NULL }

int tw_add_profiling_functions(PyObject *module) {
    static PyMethodDef functions[] = {ENTRY(set_launch_observer),
                                      ENTRY(remarks),
                                      ENTRY(count_work),
                                      ENTRY(occupancy),
                                      ENTRY(hold_stream),
                                      ENTRY(release_stream),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
