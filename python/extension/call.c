/* call.c: match a call's arguments to a kernel's parameters and options, as Python would. */
#include "call.h"

int tw_find_slot(const binder_object *binder, PyObject *name) {
    PyObject *slot = PyDict_GetItemWithError(binder->slots_by_name, name);
    if (slot)
        return (int)PyLong_AsLong(slot);
    PyObject *answer = PyErr_Occurred() ? NULL : tw_ask_python("is_dialect_option", name);
    bool is_dialect_option = answer == Py_True;
    Py_XDECREF(answer);
    if (is_dialect_option) /* the last slot holds them all */
        return binder->slot_count - 1;
    PyObject *question = PyErr_Occurred() ? NULL : PyTuple_Pack(2, name, binder->slot_names);
    PyObject *advice = question ? tw_ask_python("suggest_keyword", question) : NULL;
    if (advice)
        PyErr_Format(PyExc_KeyError, "Keyword argument %S was specified but unrecognised: %U() has no such parameter%S",
                     name, binder->name, advice);
    Py_XDECREF(question);
    Py_XDECREF(advice);
    return -1;
}

bool tw_fill_slot(tw_call *call, int slot, PyObject *name, PyObject *value) {
    const binder_object *binder = call->binder;
    if (slot == binder->slot_count - 1) {
        PyObject *earlier = call->slots[slot] ? call->slots[slot] : Py_None;
        Py_XSETREF(call->slots[slot], PyTuple_Pack(3, name, value, earlier));
        return call->slots[slot];
    }
    Py_XSETREF(call->slots[slot], Py_NewRef(value));
    /* A keyword such as num_stages is an option even when the kernel takes it as well. */
    for (int option = TW_FIRST_CODE_OPTION; option < binder->slot_count - binder->parameter_count; option++)
        if (binder->namesakes[option] == slot)
            Py_XSETREF(call->slots[binder->parameter_count + option], Py_NewRef(value));
    return true;
}

bool tw_bind(tw_call *call, binder_object *binder, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    call->binder = binder;
    call->is_announced = false;
    memset((void *)call->slots, 0, (size_t)binder->slot_count * sizeof(PyObject *));
    if (count > binder->positional_count) {
        PyErr_Format(PyExc_TypeError, "%U() takes %d positional argument%s but %zd were given", binder->name,
                     binder->positional_count, binder->positional_count == 1 ? "" : "s", count);
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        call->slots[i] = Py_NewRef(arguments[i]);
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, i);
        int slot = tw_find_slot(binder, name);
        if (slot < 0)
            return false;
        if (call->slots[slot] && slot != binder->slot_count - 1) {
            PyErr_Format(PyExc_TypeError, "%U() got multiple values for argument %R", binder->name, name);
            return false;
        }
        if (!tw_fill_slot(call, slot, name, arguments[count + i]))
            return false;
    }
    return true;
}

void tw_release_call(tw_call *call) {
    for (int slot = 0; slot < call->binder->slot_count; slot++)
        Py_XDECREF(call->slots[slot]);
}

PyObject *tw_call_as_dict(const tw_call *call) {
    const binder_object *binder = call->binder;
    PyObject *values = PyDict_New();
    for (int slot = 0; values && slot < binder->slot_count; slot++) {
        PyObject *name = PyTuple_GET_ITEM(binder->slot_names, slot), *value = call->slots[slot];
        if (!value && slot < binder->parameter_count)
            value = PyDict_GetItem(binder->defaults, name);
        if (value && PyDict_SetItem(values, name, value) < 0)
            Py_CLEAR(values);
    }
    return values;
}

bool tw_read_slot(const tw_call *call, tw_reading *reading, int slot) {
    const binder_object *binder = call->binder;
    reading->parameter = slot;
    if (tw_read_argument(reading, call->slots[slot], PyBytes_AS_STRING(binder->kinds)[slot]))
        return true;
    if (PyErr_Occurred() == PyExc_TypeError || PyErr_Occurred() == PyExc_OverflowError) {
        PyObject *type = NULL, *problem = NULL, *traceback = NULL;
        PyErr_Fetch(&type, &problem, &traceback);
        PyErr_NormalizeException(&type, &problem, &traceback);
        PyErr_Format(type, "argument %R of %U(): %S", PyTuple_GET_ITEM(binder->slot_names, slot), binder->name,
                     problem);
        Py_XDECREF(type);
        Py_XDECREF(problem);
        Py_XDECREF(traceback);
    }
    return false;
}
