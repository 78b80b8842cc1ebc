/* sources.c: the texts that Python compiles and then drops, in which _frontend/lost_source.py looks for a kernel. */
#include "sources.h"

#include <unistd.h>

static PyObject *kept_texts; /* a deque */
static PyInterpreterState *interpreter;

/* Not so the thousands of special methods that dataclasses and their like generate. */
static bool may_define_kernel(const char *text, Py_ssize_t size) {
    const char *first = memmem(text, (size_t)size, "def ", 4);
    return first && (strncmp(first, "def __", 6) != 0 || memmem(text, (size_t)size, "jit", 3));
}

/* Python tells of every audited event. This is C so that the others, such as a call of `id`, cost only a comparison. */
static int keep_text(const char *event, PyObject *arguments, void *Py_UNUSED(data)) {
    if (strcmp(event, "compile") != 0 || PyInterpreterState_Get() != interpreter || !Py_IsInitialized() ||
        PyTuple_GET_SIZE(arguments) != 2)
        return 0;
    PyObject *text = PyTuple_GET_ITEM(arguments, 0), *name = PyTuple_GET_ITEM(arguments, 1);
    if (!PyBytes_Check(text) || !PyUnicode_Check(name) ||
        !may_define_kernel(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text)))
        return 0;
    const char *path = PyUnicode_AsUTF8(name);
    if (path && access(path, R_OK) != 0)
        Py_XDECREF(PyObject_CallMethod(kept_texts, "append", "O", text));
    PyErr_Clear(); /* an error here would stop the program's own call */
    return 0;
}

static PyObject *keep_compiled_texts(PyObject *Py_UNUSED(module), PyObject *texts) {
    bool is_first = !kept_texts;
    Py_XSETREF(kept_texts, Py_NewRef(texts));
    interpreter = PyInterpreterState_Get();
    if (is_first && PySys_AddAuditHook(keep_text, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

/* Python reads a program on its standard input through C's stream, whose buffer still has the latest block. */
static PyObject *buffered_input(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
#ifdef __GLIBC__
    const char *start = stdin->_IO_buf_base;
    if (start)
        return PyBytes_FromStringAndSize(start, stdin->_IO_buf_end - start);
#endif
    return PyBytes_FromString("");
}

int tw_add_source_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"keep_compiled_texts", keep_compiled_texts, METH_O, NULL},
                                      {"buffered_input", buffered_input, METH_NOARGS, NULL},
                                      {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
