#include "binder.h"

#include "dispatch.h"
#include "wrappers.h"

static bool index_slots(binder_object *self) {
    for (int slot = 0; slot < self->slot_count; slot++) {
        PyObject *number = PyLong_FromLong(slot);
        PyObject *first =
            number ? PyDict_SetDefault(self->slots_by_name, PyTuple_GET_ITEM(self->slot_names, slot), number) : NULL;
        if (first && slot >= self->parameter_count)
            self->namesakes[slot - self->parameter_count] = first == number ? -1 : (int)PyLong_AsLong(first);
        Py_XDECREF(number);
        if (!first)
            return false;
    }
    return true;
}

static PyObject *create_binder(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"name", "slot_names", "kinds", "positional_count", "defaults", "table", "specialise", NULL};
    PyObject *name = NULL, *slot_names = NULL, *kinds = NULL, *defaults = NULL, *table = NULL, *specialise = NULL;
    int positional_count = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "UO!SiO!O!O", names, &name, &PyTuple_Type, &slot_names,
                                     &kinds, &positional_count, &PyDict_Type, &defaults, &PyDict_Type, &table,
                                     &specialise))
        return NULL;
    Py_ssize_t count = PyBytes_GET_SIZE(kinds), option_count = PyTuple_GET_SIZE(slot_names) - count;
    if (count > TW_MAX_PARAMETERS)
        return PyErr_Format(PyExc_TypeError, "%U() has %zd parameters and the limit is %d", name, count,
                            TW_MAX_PARAMETERS);
    if (option_count < TW_FIRST_CODE_OPTION || option_count > TW_MAX_OPTIONS || positional_count > count)
        return PyErr_Format(PyExc_ValueError, "the slots do not match the parameters");
    binder_object *self = (binder_object *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    self->slot_names = Py_NewRef(slot_names);
    self->kinds = Py_NewRef(kinds);
    self->defaults = Py_NewRef(defaults);
    self->table = Py_NewRef(table);
    self->specialise = Py_NewRef(specialise);
    self->parameter_count = (int)count;
    self->positional_count = positional_count;
    self->slot_count = (int)(count + option_count);
    self->slots_by_name = PyDict_New();
    if (!self->slots_by_name || !index_slots(self))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* Every cycle passes through a dict, which the collector can clear: so there is no tp_clear. */
static int traverse_binder(binder_object *self, visitproc visit, void *arg) {
    Py_VISIT(self->defaults);
    Py_VISIT(self->table);
    Py_VISIT(self->specialise);
    return 0;
}

static void destroy_binder(binder_object *self) {
    PyObject_GC_UnTrack(self);
    PyObject *members[] = {self->name,  self->slot_names, self->slots_by_name, self->defaults,
                           self->kinds, self->table,      self->specialise};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(members); i++)
        Py_XDECREF(members[i]);
    Py_TYPE(self)->tp_free(self);
}

/* For the methods that take one argument of their own and then those of a launch. */
static PyObject *with_call(binder_object *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords,
                           PyObject *(*action)(tw_call *call, PyObject *first)) {
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "the first argument is missing");
    tw_call call;
    PyObject *result = tw_bind(&call, self, arguments + 1, count - 1, keywords) ? action(&call, arguments[0]) : NULL;
    tw_release_call(&call);
    return result;
}

static PyObject *dispatch_without_grid(tw_call *call, PyObject *unused) {
    (void)unused;
    return tw_dispatch(call, NULL);
}

static PyObject *launch(binder_object *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    return with_call(self, arguments, count, keywords, tw_dispatch);
}

static PyObject *warmup(binder_object *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    return with_call(self, arguments, count, keywords, dispatch_without_grid);
}

static PyObject *tuning_key(binder_object *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    return with_call(self, arguments, count, keywords, tw_tuning_key);
}

static PyObject *over(binder_object *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(arguments[0]) || PyTuple_GET_SIZE(arguments[0]) == 0)
        return PyErr_Format(PyExc_TypeError, "over() takes a tuple of layers and a grid");
    return tw_create_launch(self, arguments[0], arguments[1]);
}

PyTypeObject tw_binder_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilewright._core.Binder",
    .tp_basicsize = sizeof(binder_object),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_new = create_binder,
    .tp_traverse = (traverseproc)traverse_binder,
    .tp_dealloc = (destructor)destroy_binder,
    .tp_methods = (PyMethodDef[]){{"over", TW_METHOD(over), METH_FASTCALL, NULL},
                                  {"launch", TW_METHOD(launch), METH_FASTCALL | METH_KEYWORDS, NULL},
                                  {"warmup", TW_METHOD(warmup), METH_FASTCALL | METH_KEYWORDS, NULL},
                                  {"tuning_key", TW_METHOD(tuning_key), METH_FASTCALL | METH_KEYWORDS, NULL},
                                  {0}},
};

int tw_add_binder_type(PyObject *module) {
    return PyModule_AddType(module, &tw_binder_type);
}
