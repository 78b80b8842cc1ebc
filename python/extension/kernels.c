/* kernels.c: whatever may compile runs without the GIL, so Python threads compile in parallel; and on the kernel's own
 * device, whichever one the thread is on. */
#include "kernels.h"

#include <structmember.h>

#include "builder.h"
#include "runtime/cuda/variant.h"
#include "runtime/export.h"
#include "signals.h"

typedef struct variant_object {
    PyObject ob_base;
    kernel_object *owner;
    tw_variant *variant;
    int number;
} variant_object;

/* ---- Variant ---- */

static void destroy_variant(variant_object *self) {
    Py_DECREF(self->owner);
    PyObject_Free(self);
}

typedef struct excursion {
    PyThreadState *thread;
    tw_visit visit;
    tw_error error;
} excursion;

static bool set_out(excursion *trip, int device) {
    trip->thread = PyEval_SaveThread();
    return tw_enter(device, &trip->visit, &trip->error);
}

static bool come_back(excursion *trip, bool succeeded) {
    tw_leave(trip->visit);
    PyEval_RestoreThread(trip->thread);
    if (!succeeded)
        tw_raise(&trip->error);
    return succeeded && !PyErr_Occurred(); /* a step whose failure is ignored, such as a dump, may be interrupted */
}

static PyObject *load_variant(variant_object *self, PyObject *unused) {
    (void)unused;
    excursion trip;
    bool succeeded = set_out(&trip, self->owner->device) && tw_variant_load(self->variant, &trip.error);
    return come_back(&trip, succeeded) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_stage(variant_object *self, PyObject *arguments) {
    int stage = 0;
    if (!PyArg_ParseTuple(arguments, "i", &stage))
        return NULL;
    excursion trip;
    size_t size = 0;
    const char *bytes = set_out(&trip, self->owner->device)
                            ? tw_variant_stage(self->variant, (tw_stage)stage, &size, &trip.error)
                            : NULL;
    return come_back(&trip, bytes) ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : NULL;
}

static PyObject *describe_variant(variant_object *self, PyObject *unused) {
    (void)unused;
    excursion trip;
    tw_variant_info info = {0};
    bool succeeded = set_out(&trip, self->owner->device) && tw_variant_describe(self->variant, &info, &trip.error);
    if (!come_back(&trip, succeeded))
        return NULL;
    bool is_cuda = self->owner->kernel->options.backend == TW_BACKEND_CUDA;
    const char *entry = is_cuda ? tw_notes_of(self->variant)->entry : "";
    int most_packed = is_cuda ? tw_notes_of(self->variant)->launch.most_packed : 0;
    return Py_BuildValue("{ss ss si si si si si si si sN sN}", "hash", info.hash, "entry", entry, "threads",
                         info.threads, "most_packed", most_packed, "shared_bytes", info.shared_bytes, "stages",
                         info.stages, "registers", info.registers, "local_bytes", info.local_bytes, "thread_limit",
                         info.thread_limit, "module", PyLong_FromVoidPtr(info.module), "function",
                         PyLong_FromVoidPtr(info.function));
}

static PyObject *export_variant(variant_object *self, PyObject *unused) {
    (void)unused;
    excursion trip;
    tw_bytes image = {0};
    bool succeeded = set_out(&trip, self->owner->device) && tw_export_variant(self->variant, &image, &trip.error);
    PyObject *bytes =
        come_back(&trip, succeeded) ? PyBytes_FromStringAndSize(image.data, (Py_ssize_t)image.size) : NULL;
    free(image.data);
    return bytes;
}

static bool read_words(const tw_kernel *kernel, PyObject *words, tw_argument *arguments) {
    size_t size = (size_t)kernel->parameter_count * sizeof(tw_argument);
    if (!PyBytes_Check(words) || (size_t)PyBytes_GET_SIZE(words) != size) {
        PyErr_Format(PyExc_ValueError, "the arguments must be %zu bytes", size);
        return false;
    }
    memcpy(arguments, PyBytes_AS_STRING(words), size);
    return true;
}

static PyObject *suits(variant_object *self, PyObject *words) {
    tw_argument arguments[TW_MAX_PARAMETERS];
    return read_words(self->owner->kernel, words, arguments)
               ? PyBool_FromLong(tw_variant_suits(self->variant, arguments))
               : NULL;
}

static PyObject *get_c_flags(variant_object *self, PyObject *unused) {
    (void)unused;
    const char *flags[TW_CPU_MAX_FLAGS];
    tw_cpu_options options = tw_cpu_options_of(self->owner->kernel);
    int count = tw_cpu_compiler_flags(&options, flags);
    PyObject *list = PyList_New(0);
    for (int i = 0; i < count; i++)
        tw_append_new(&list, PyUnicode_FromString(flags[i]));
    return list;
}

static PyTypeObject variant_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilewright._core.Variant",
    .tp_basicsize = sizeof(variant_object),
    .tp_dealloc = (destructor)destroy_variant,
    .tp_methods = (PyMethodDef[]){{"load", TW_METHOD(load_variant), METH_NOARGS, NULL},
                                  {"stage", TW_METHOD(get_stage), METH_VARARGS, NULL},
                                  {"describe", TW_METHOD(describe_variant), METH_NOARGS, NULL},
                                  {"export", TW_METHOD(export_variant), METH_NOARGS, NULL},
                                  {"suits", TW_METHOD(suits), METH_O, NULL},
                                  {"c_flags", TW_METHOD(get_c_flags), METH_NOARGS, NULL},
                                  {0}},
    .tp_members = (PyMemberDef[]){{"number", T_INT, offsetof(variant_object, number), READONLY, NULL}, {0}},
};

tw_variant *tw_variant_of(PyObject *object) {
    if (Py_IS_TYPE(object, &variant_type))
        return ((variant_object *)object)->variant;
    PyErr_Format(PyExc_TypeError, "expected a Variant, not %.200R", object);
    return NULL;
}

/* ---- Kernel ---- */

/* `function` is a builder's capsule, or IR text. */
static tw_kernel *make_kernel(PyObject *function, const tw_options *options, Py_ssize_t ignored_count, int device) {
    excursion trip;
    tw_function *parsed = NULL;
    if (PyBytes_Check(function) &&
        !(parsed = tw_function_parse(PyBytes_AS_STRING(function), (size_t)PyBytes_GET_SIZE(function), "", &trip.error)))
        return tw_raise(&trip.error), NULL;
    const tw_function *source = parsed ? parsed : PyCapsule_GetPointer(function, TW_FUNCTION_CAPSULE);
    tw_kernel *kernel = NULL;
    if (source && ignored_count != tw_function_parameter_count(source)) {
        PyErr_Format(PyExc_ValueError, "`ignored` must have a byte for each parameter");
    } else if (source) {
        if (set_out(&trip, device))
            kernel = tw_kernel_create(tw_state.context, source, options, &trip.error);
        come_back(&trip, kernel);
    }
    tw_function_destroy(parsed);
    return kernel;
}

static PyObject *create_kernel(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"function",       "ignored",  "device",         "architecture",
                            "warps",          "stages",   "register_limit", "separate_multiply_add",
                            "is_cooperative", "checking", "is_plain",       "ptxas",
                            "for_ascend",     NULL};
    PyObject *function = NULL;
    Py_ssize_t ignored_count = 0;
    tw_options options = {0};
    const char *ptxas = "";
    int device = 0, separate = 0, is_cooperative = 0, checking = 0, is_plain = 0, for_ascend = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "Oy#iiiiippi|pyp", names, &function, &options.ignored,
                                     &ignored_count, &device, &options.architecture, &options.warps, &options.stages,
                                     &options.register_limit, &separate, &is_cooperative, &checking, &is_plain, &ptxas,
                                     &for_ascend))
        return NULL;
    options.backend = for_ascend ? TW_BACKEND_ASCEND : device == TW_DEVICE_CPU ? TW_BACKEND_CPU : TW_BACKEND_CUDA;
    options.separate_multiply_add = separate;
    options.is_cooperative = is_cooperative;
    options.checking = (tw_checking)checking;
    options.is_plain = is_plain;
    kernel_object *self = (kernel_object *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    if (options.backend == TW_BACKEND_CPU)
        tw_catch_wild_accesses();
    self->device = device;
    self->kernel = make_kernel(function, &options, ignored_count, device);
    if (self->kernel && *ptxas && !(self->kernel->ptxas = strdup(ptxas)))
        PyErr_NoMemory();
    if (!self->kernel || PyErr_Occurred()) {
        Py_DECREF(self);
        return NULL;
    }
    TW_WALK (op, self->kernel->function->body)
        self->prints |= op->opcode == TW_OP_PRINT;
    return (PyObject *)self;
}

static void destroy_kernel(kernel_object *self) {
    tw_kernel_destroy(self->kernel);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_variant(kernel_object *self, PyObject *words) {
    tw_argument arguments[TW_MAX_PARAMETERS];
    if (words != Py_None && !read_words(self->kernel, words, arguments))
        return NULL;
    tw_error error;
    tw_variant *variant = tw_kernel_variant(self->kernel, words == Py_None ? NULL : arguments, &error);
    if (!variant)
        return tw_raise(&error);
    variant_object *object = PyObject_New(variant_object, &variant_type);
    if (object) {
        object->owner = (kernel_object *)Py_NewRef(self);
        object->variant = variant;
        object->number = variant->number;
    }
    return (PyObject *)object;
}

static PyObject *get_access(kernel_object *self, PyObject *unused) {
    (void)unused;
    char access[TW_MAX_PARAMETERS];
    for (int i = 0; i < self->kernel->parameter_count; i++)
        access[i] = (char)tw_function_parameter_access(self->kernel->function, i);
    return PyBytes_FromStringAndSize(access, self->kernel->parameter_count);
}

static PyObject *get_parameters(kernel_object *self, PyObject *unused) {
    (void)unused;
    PyObject *list = PyList_New(0);
    for (int i = 0; i < self->kernel->parameter_count; i++) {
        tw_type type = tw_function_parameter_type(self->kernel->function, i);
        const char *name = tw_function_parameter_name(self->kernel->function, i);
        tw_append_new(&list, Py_BuildValue("sii", name, type.scalar, type.indirection));
    }
    return list;
}

static PyObject *get_text(kernel_object *self, PyObject *unused) {
    (void)unused;
    char *text = tw_function_print(self->kernel->function, true);
    PyObject *bytes = text ? PyBytes_FromString(text) : PyErr_NoMemory();
    free(text);
    return bytes;
}

static PyObject *could_be_plain(kernel_object *self, PyObject *unused) {
    (void)unused;
    return PyBool_FromLong(tw_kernel_could_be_plain(self->kernel));
}

static PyObject *calls_extern(kernel_object *self, PyObject *unused) {
    (void)unused;
    return PyBool_FromLong(tw_kernel_calls_extern(self->kernel));
}

PyTypeObject tw_kernel_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilewright._core.Kernel",
    .tp_basicsize = sizeof(kernel_object),
    .tp_new = create_kernel,
    .tp_dealloc = (destructor)destroy_kernel,
    .tp_methods = (PyMethodDef[]){{"variant", TW_METHOD(get_variant), METH_O, NULL},
                                  {"access", TW_METHOD(get_access), METH_NOARGS, NULL},
                                  {"parameters", TW_METHOD(get_parameters), METH_NOARGS, NULL},
                                  {"text", TW_METHOD(get_text), METH_NOARGS, NULL},
                                  {"could_be_plain", TW_METHOD(could_be_plain), METH_NOARGS, NULL},
                                  {"calls_extern", TW_METHOD(calls_extern), METH_NOARGS, NULL},
                                  {0}},
    .tp_members = (PyMemberDef[]){{"device", T_INT, offsetof(kernel_object, device), 0, NULL}, {0}},
};

int tw_add_kernel_types(PyObject *module) {
    return PyModule_AddType(module, &tw_kernel_type) || PyModule_AddType(module, &variant_type) ? -1 : 0;
}
