/* errors.c: errors are rare, so tilewright.errors chooses the class and writes the text. */
#include "errors.h"

PyObject *tw_raise(const tw_error *error) {
    if (PyErr_Occurred()) /* a signal's handler has raised, which is what stopped the work */
        return NULL;
    PyObject *module = PyImport_ImportModule("tilewright.errors");
    if (!module)
        return NULL;
    /* As bytes, since a message may have been cut in the middle of a character. */
    PyObject *exception = PyObject_CallMethod(module, "_from_library", "iyyii", (int)error->status, error->message,
                                              error->file, error->line, error->column);
    Py_DECREF(module);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return NULL;
}
