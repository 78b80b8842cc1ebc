/* runner.c: Triton's low-level launch, which PyTorch's compiler calls for its kernels:
 *
 *     run(x, y, z, stream, function, packed_metadata, launch_metadata, enter_hook, exit_hook, *arguments)
 *
 * It fills a call's slots and goes on as any other launch does, so it costs the same.
 */
#include "runner.h"

#include "binder.h"
#include "dispatch.h"

enum { STREAM = 3, LAUNCH_METADATA = 6, ENTER_HOOK, EXIT_HOOK, FIRST_ARGUMENT };

typedef struct runner_object {
    PyObject ob_base;
    vectorcallfunc call;
    binder_object *binder;
    PyObject *presets;  /* a tuple with the value of each slot that is given none; None where there is no such value */
    PyObject *fixed;    /* bytes, one for each parameter: whether its preset holds whatever is given */
    PyObject *complete; /* takes fewer arguments than there are parameters, and returns a tuple of all */
    PyObject *describe; /* takes the grid, the stream and the arguments, and returns what hooks are told */
} runner_object;

static PyObject *launch(const runner_object *self, PyObject *grid, PyObject *stream, PyObject *const *arguments) {
    binder_object *binder = self->binder;
    tw_call call;
    call.binder = binder;
    call.is_announced = true;
    for (int slot = 0; slot < binder->slot_count; slot++) {
        PyObject *value = PyTuple_GET_ITEM(self->presets, slot);
        if (slot >= binder->parameter_count)
            value = slot == binder->parameter_count + TW_OPTION_STREAM ? stream : value == Py_None ? NULL : value;
        else if (arguments[slot] != Py_None && !PyBytes_AS_STRING(self->fixed)[slot])
            value = arguments[slot];
        call.slots[slot] = Py_XNewRef(value);
    }
    PyObject *compiled = tw_dispatch(&call, grid);
    tw_release_call(&call);
    return compiled;
}

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

static bool call_hook(PyObject *hook, PyObject *metadata) {
    PyObject *result = hook == Py_None ? Py_NewRef(Py_None) : PyObject_CallOneArg(hook, metadata);
    Py_XDECREF(result);
    return result != NULL;
}

/* A caller that found no hook when it was set up passes no metadata, though a hook may have been added since. */
static PyObject *launch_with_hooks(const runner_object *self, PyObject *grid, PyObject *const *head,
                                   PyObject *const *arguments) {
    PyObject *metadata = head[LAUNCH_METADATA] != Py_None
                             ? Py_NewRef(head[LAUNCH_METADATA])
                             : PyObject_CallFunction(self->describe, "OON", grid, head[STREAM],
                                                     tuple_of(arguments, self->binder->parameter_count));
    PyObject *compiled =
        metadata && call_hook(head[ENTER_HOOK], metadata) ? launch(self, grid, head[STREAM], arguments) : NULL;
    if (compiled && !call_hook(head[EXIT_HOOK], metadata))
        Py_CLEAR(compiled);
    Py_XDECREF(metadata);
    return compiled;
}

static bool is_empty(PyObject *hook) {
    return hook == Py_None || (PyList_Check(hook) && PyList_GET_SIZE(hook) == 0);
}

static PyObject *call_runner(PyObject *object, PyObject *const *head, size_t flags, PyObject *keywords) {
    const runner_object *self = (runner_object *)object;
    Py_ssize_t count = PyVectorcall_NARGS(flags) - FIRST_ARGUMENT;
    if (count < 0 || (keywords && PyTuple_GET_SIZE(keywords)))
        return PyErr_Format(PyExc_TypeError,
                            "run() takes three extents, a stream, a function, two kinds of metadata and two hooks, and "
                            "then the arguments of %U(), all by position",
                            self->binder->name);
    PyObject *const *arguments = head + FIRST_ARGUMENT;
    PyObject *completed = NULL;
    if (count != self->binder->parameter_count) {
        if (!(completed = PyObject_CallFunction(self->complete, "(N)", tuple_of(arguments, count))))
            return NULL;
        arguments = &PyTuple_GET_ITEM(completed, 0);
    }
    PyObject *grid = tuple_of(head, 3), *compiled = NULL;
    if (grid)
        compiled = is_empty(head[ENTER_HOOK]) && is_empty(head[EXIT_HOOK])
                       ? launch(self, grid, head[STREAM], arguments)
                       : launch_with_hooks(self, grid, head, arguments);
    Py_XDECREF(grid);
    Py_XDECREF(completed);
    if (compiled)
        Py_SETREF(compiled, Py_NewRef(Py_None));
    return compiled;
}

static PyObject *create_runner(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"binder", "presets", "fixed", "complete", "describe", NULL};
    PyObject *binder = NULL, *presets = NULL, *fixed = NULL, *complete = NULL, *describe = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O!SOO", names, &tw_binder_type, &binder, &PyTuple_Type,
                                     &presets, &fixed, &complete, &describe))
        return NULL;
    if (PyTuple_GET_SIZE(presets) != ((binder_object *)binder)->slot_count ||
        PyBytes_GET_SIZE(fixed) != ((binder_object *)binder)->parameter_count)
        return PyErr_Format(PyExc_ValueError, "the presets do not match the slots");
    runner_object *self = (runner_object *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->call = call_runner;
    self->binder = (binder_object *)Py_NewRef(binder);
    self->presets = Py_NewRef(presets);
    self->fixed = Py_NewRef(fixed);
    self->complete = Py_NewRef(complete);
    self->describe = Py_NewRef(describe);
    return (PyObject *)self;
}

/* As with a Binder, every cycle passes through a dict. */
static int traverse_runner(runner_object *self, visitproc visit, void *arg) {
    Py_VISIT(self->binder);
    Py_VISIT(self->presets);
    Py_VISIT(self->complete);
    Py_VISIT(self->describe);
    return 0;
}

static void destroy_runner(runner_object *self) {
    PyObject_GC_UnTrack(self);
    PyObject *members[] = {(PyObject *)self->binder, self->presets, self->fixed, self->complete, self->describe};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(members); i++)
        Py_XDECREF(members[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject runner_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilewright._core.Runner",
    .tp_basicsize = sizeof(runner_object),
    .tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(runner_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = create_runner,
    .tp_traverse = (traverseproc)traverse_runner,
    .tp_dealloc = (destructor)destroy_runner,
};

int tw_add_runner_type(PyObject *module) {
    return PyModule_AddType(module, &runner_type);
}
