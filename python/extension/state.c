#include "state.h"

#include "runtime/ascend/library.h"

tw_extension_state tw_state;

PyObject *tw_ask_python(const char *function, PyObject *argument_or_null) {
    static PyObject *module;
    if (!module && !(module = PyImport_ImportModule("tilewright.runtime._arguments")))
        return NULL;
    PyObject *callable = PyObject_GetAttrString(module, function);
    PyObject *result = callable ? PyObject_CallFunctionObjArgs(callable, argument_or_null, NULL) : NULL;
    Py_XDECREF(callable);
    return result;
}

bool tw_enter(int device, tw_visit *visit, tw_error *error) {
    *visit = (tw_visit){0};
    if (device < 0)
        return true;
    if (device >= TW_DEVICE_NPU) {
        const tw_npu_library *npu = tw_context_npu(tw_state.context, error);
        return npu && tw_npu_check(npu->set_device(device - TW_DEVICE_NPU), "use the NPU", error);
    }
    tw_driver *driver = tw_context_driver(tw_state.context, error);
    return driver && tw_enter_device(driver, device, visit, error);
}

void tw_leave(tw_visit visit) {
    tw_leave_device(tw_state.context->driver, visit);
}
