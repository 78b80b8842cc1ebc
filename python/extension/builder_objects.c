/* builder_objects.c: the Python type `Value`, and conversions between Python's objects and the C builder's types.
 *
 * A Value keeps its Builder alive and is accepted by no other, so a tile that leaks out of one compilation cannot reach
 * freed memory in the next.
 */
#include "builder_objects.h"

#include "ir/ir.h"

typedef struct value_object {
    PyObject ob_base;
    builder_object *owner;
    tw_value *value;
    tw_type type; /* a copy, which outlives the builder's memory */
} value_object;

/* ---- Value ---- */

static void value_destroy(PyObject *object) {
    Py_XDECREF(((value_object *)object)->owner);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *value_builder(PyObject *object, void *Py_UNUSED(closure)) {
    return Py_NewRef((PyObject *)((value_object *)object)->owner);
}

static PyObject *value_layout(PyObject *object, void *Py_UNUSED(closure)) {
    const tw_type *type = &((value_object *)object)->type;
    PyObject *shape = PyTuple_New(type->rank);
    for (int axis = 0; shape && axis < type->rank; axis++) {
        PyObject *extent = PyLong_FromLong(type->shape[axis]);
        if (extent)
            PyTuple_SET_ITEM(shape, axis, extent);
        else
            Py_CLEAR(shape);
    }
    return shape ? Py_BuildValue("iiN", type->scalar, type->indirection, shape) : NULL;
}

static PyObject *value_folded(PyObject *object, void *Py_UNUSED(closure)) {
    const value_object *self = (value_object *)object;
    if (self->owner->builder && self->value->kind == TW_VALUE_LITERAL) /* from tw_build_named */
        return PyFloat_FromDouble((float)tw_decode_float(TW_F64, self->value->bits));
    if (!self->owner->builder || self->value->kind != TW_VALUE_CONSTANT || tw_is_pointer(self->type))
        Py_RETURN_NONE;
    if (tw_is_bool(self->type))
        return PyBool_FromLong(self->value->bits != 0);
    if (tw_is_float(self->type))
        return PyFloat_FromDouble(tw_constant_float(self->value));
    if (tw_is_signed(self->type))
        return PyLong_FromLongLong(tw_constant_integer(self->value));
    return PyLong_FromUnsignedLongLong(self->value->bits);
}

static PyGetSetDef value_attributes[] = {
    {"_builder", value_builder, NULL, "The builder that made it.", NULL},
    {"_layout", value_layout, NULL, "Its type, as (scalar, indirection, shape).", NULL},
    {"_folded", value_folded, NULL, "The number that it is known to be, or None.", NULL},
    {NULL, NULL, NULL, NULL, NULL}};

PyTypeObject tw_value_class = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                               .tp_name = "tilewright._core.Value",
                               .tp_doc = "A scalar or tile of a kernel under construction.",
                               .tp_basicsize = sizeof(value_object),
                               .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               .tp_dealloc = value_destroy,
                               .tp_getset = value_attributes};

/* ---- Results ---- */

/* A broken rule is a plain ValueError: the walker knows the position and the chain of calls, and adds them. */
static PyObject *raise_builder_error(builder_object *self) {
    const tw_error *error = tw_builder_error(self->builder);
    if (!error)
        return PyErr_Format(PyExc_SystemError, "the builder failed without saying why");
    if (error->status != TW_ERROR_PROGRAM)
        return tw_raise(error);
    return PyErr_Format(PyExc_ValueError, "%s", error->message);
}

PyObject *tw_give_value(builder_object *self, tw_value *value) {
    if (!value)
        return raise_builder_error(self);
    value_object *result = (value_object *)self->value_class->tp_alloc(self->value_class, 0);
    if (!result)
        return NULL;
    result->owner = (builder_object *)Py_NewRef((PyObject *)self);
    result->value = value;
    result->type = tw_value_type(value);
    return (PyObject *)result;
}

PyObject *tw_give_values(builder_object *self, bool succeeded, const value_list *list) {
    if (!succeeded)
        return raise_builder_error(self);
    PyObject *results = PyTuple_New(list->count);
    for (int index = 0; results && index < list->count; index++) {
        PyObject *result = tw_give_value(self, list->items[index]);
        if (result)
            PyTuple_SET_ITEM(results, index, result);
        else
            Py_CLEAR(results);
    }
    return results;
}

PyObject *tw_give_nothing(builder_object *self, bool succeeded) {
    return succeeded ? Py_NewRef(Py_None) : raise_builder_error(self);
}

/* ---- Arguments ---- */

bool tw_is_building(builder_object *self) {
    if (!self->builder)
        PyErr_SetString(PyExc_ValueError, "this value belongs to a kernel that has already been compiled");
    return self->builder != NULL;
}

static bool take_integer(builder_object *self, PyObject *object, tw_value **value) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
        *value = tw_build_integer(self->builder, number);
        return true;
    }
    unsigned long long large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred()) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "the constant %R is out of range for every integer type", object);
        return false;
    }
    *value = tw_build_unsigned(self->builder, large);
    return true;
}

bool tw_take_value(builder_object *self, PyObject *object, tw_value **value) {
    if (!tw_is_building(self))
        return false;
    if (PyObject_TypeCheck(object, &tw_value_class)) {
        if (((value_object *)object)->owner != self) {
            PyErr_SetString(PyExc_ValueError, "this value belongs to another kernel");
            return false;
        }
        *value = ((value_object *)object)->value;
    } else if (PyBool_Check(object)) {
        *value = tw_build_bool(self->builder, object == Py_True);
    } else if (PyLong_Check(object)) {
        if (!take_integer(self, object, value))
            return false;
    } else if (PyFloat_Check(object)) {
        *value = tw_build_float(self->builder, PyFloat_AS_DOUBLE(object));
    } else {
        PyErr_Format(PyExc_TypeError, "expected a tensor or a number, but got %.200R", object);
        return false;
    }
    if (!*value)
        raise_builder_error(self);
    return *value != NULL;
}

bool tw_take_optional(builder_object *self, PyObject *object, tw_value **value) {
    *value = NULL;
    return object == Py_None || tw_take_value(self, object, value);
}

bool tw_reserve_values(value_list *list, Py_ssize_t count) {
    list->items = count < INT_MAX / 2 ? (tw_value **)PyMem_Calloc((size_t)count + 1, sizeof(tw_value *)) : NULL;
    if (!list->items) {
        PyErr_NoMemory();
        return false;
    }
    list->count = (int)count;
    return true;
}

bool tw_take_values(builder_object *self, PyObject *sequence, value_list *list) {
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return false;
    bool succeeded = tw_is_building(self) && tw_reserve_values(list, PyTuple_GET_SIZE(items));
    for (int index = 0; succeeded && index < list->count; index++)
        succeeded = tw_take_value(self, PyTuple_GET_ITEM(items, index), &list->items[index]);
    Py_DECREF(items);
    return succeeded;
}

int tw_take_axes(PyObject *sequence, void *list) {
    axis_list *axes = list;
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return 0;
    *axes = (axis_list){{0}, 0};
    if (PyTuple_GET_SIZE(items) > TW_MAX_RANK)
        PyErr_Format(PyExc_ValueError, "a tile has at most %d axes, but this one would have %zd", TW_MAX_RANK,
                     PyTuple_GET_SIZE(items));
    while (!PyErr_Occurred() && axes->count < PyTuple_GET_SIZE(items)) {
        long long number = PyLong_AsLongLong(PyTuple_GET_ITEM(items, axes->count));
        if (number < INT32_MIN || number > INT32_MAX)
            PyErr_Format(PyExc_ValueError, "%lld is too large for an axis of a tile", number);
        axes->items[axes->count++] = (int32_t)number;
    }
    Py_DECREF(items);
    return !PyErr_Occurred();
}

int tw_take_type(PyObject *layout, void *type) {
    tw_type *result = type;
    axis_list shape;
    if (!PyArg_Parse(layout, "(bbO&)", &result->scalar, &result->indirection, tw_take_axes, &shape))
        return 0;
    if (result->scalar >= TW_SCALAR_COUNT) {
        PyErr_SetString(PyExc_ValueError, "no value can have this type");
        return 0;
    }
    result->rank = (uint8_t)shape.count;
    memcpy(result->shape, shape.items, sizeof shape.items);
    return 1;
}

int tw_take_access(PyObject *options, void *access) {
    int cache, eviction, is_volatile, ordering, scope;
    if (!PyArg_Parse(options, "(iipii)", &cache, &eviction, &is_volatile, &ordering, &scope))
        return 0;
    *(tw_access *)access = (tw_access){cache, eviction, is_volatile, ordering, scope};
    return 1;
}
