#include "ascend.h"

#include "runtime/ascend/compiler.h"
#include "runtime/ascend/library.h"

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *arguments)

FUNCTION(ascend_chip) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    const tw_chip *chip = tw_chip_named(name);
    return chip ? Py_BuildValue("sis", chip->name, chip->architecture, chip->part) : Py_NewRef(Py_None);
}

FUNCTION(offer_ascend_compiler) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (!tw_state.context->spare_ascend_compiler)
        tw_state.context->spare_ascend_compiler = strdup(path);
    Py_RETURN_NONE;
}

FUNCTION(ascend_compiler) {
    (void)arguments;
    tw_error error;
    tw_tool compiler;
    return tw_find_ascend_compiler(tw_state.context->spare_ascend_compiler, &compiler, &error)
               ? PyUnicode_DecodeFSDefault(compiler.path)
               : tw_raise(&error);
}

FUNCTION(npu_part) {
    (void)arguments;
    tw_error error;
    char name[64] = "";
    const tw_npu_library *npu = tw_context_npu(tw_state.context, &error);
    return npu && tw_npu_check(npu->get_part(name, sizeof name - 1), "tell which NPU this is", &error)
               ? PyUnicode_DecodeFSDefault(name)
               : tw_raise(&error);
}

int tw_add_ascend_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"ascend_chip", ascend_chip, METH_VARARGS, NULL},
                                      {"offer_ascend_compiler", offer_ascend_compiler, METH_VARARGS, NULL},
                                      {"ascend_compiler", ascend_compiler, METH_NOARGS, NULL},
                                      {"npu_part", npu_part, METH_NOARGS, NULL},
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
