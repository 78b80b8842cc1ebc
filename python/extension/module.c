/* module.c: tilewright._core, the part of the package that is written in C. _core.pyi lists what it holds. */
#include "arguments.h"
#include "arrays.h"
#include "ascend.h"
#include "binder.h"
#include "builder.h"
#include "constants.h"
#include "devices.h"
#include "kernels.h"
#include "profiling.h"
#include "queues.h"
#include "runner.h"
#include "signals.h"
#include "sources.h"
#include "world.h"
#include "wrappers.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilewright._core", .m_size = -1};

PyMODINIT_FUNC PyInit__core(void) {
    tw_error error;
    if (!tw_state.context && !(tw_state.context = tw_context_create(&error)))
        return PyErr_NoMemory();
    tw_state.context->interrupt = tw_python_is_interrupted;
    PyObject *module = PyModule_Create(&definition);
    if (module && (tw_add_builder_type(module) || tw_add_array_functions(module) || tw_add_argument_functions(module) ||
                   tw_add_device_functions(module) || tw_add_kernel_types(module) || tw_add_binder_type(module) ||
                   tw_add_runner_type(module) || tw_add_world_type(module) || tw_add_profiling_functions(module) ||
                   tw_add_constants(module) || tw_add_queue_functions(module) || tw_add_source_functions(module) ||
                   tw_add_ascend_functions(module) || tw_prepare_launch_type()))
        Py_CLEAR(module);
    return module;
}
