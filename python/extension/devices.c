/* devices.c: what Python needs of the devices besides launching: their properties, and enough of memory and events for
 * timing and autotuning to work on any kind of array. */
#include "devices.h"

#include "dist/mpi.h"
#include "runtime/cache.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/kernel.h"

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *arguments)

/* ---- Settings ---- */

FUNCTION(set_host_as_cuda) {
    int is_on = 0;
    if (!PyArg_ParseTuple(arguments, "p", &is_on))
        return NULL;
    bool was_on = tw_state.is_host_as_cuda;
    tw_state.is_host_as_cuda = is_on;
    return PyBool_FromLong(was_on);
}

FUNCTION(set_stream_getter) {
    PyObject *getter = NULL;
    if (!PyArg_ParseTuple(arguments, "O", &getter))
        return NULL;
    Py_XSETREF(tw_state.stream_getter, getter == Py_None ? NULL : Py_NewRef(getter));
    Py_RETURN_NONE;
}

FUNCTION(set_launch_hooks) {
    int is_on = 0;
    if (!PyArg_ParseTuple(arguments, "p", &is_on))
        return NULL;
    tw_state.has_launch_hooks = is_on;
    Py_RETURN_NONE;
}

FUNCTION(watch_profiler) {
    PyObject *variables = NULL, *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O!U", &PyDict_Type, &variables, &name))
        return NULL;
    Py_XSETREF(tw_state.profiler_flag, Py_NewRef(name));
    Py_XSETREF(tw_state.profiler_variables, Py_NewRef(variables));
    Py_RETURN_NONE;
}

FUNCTION(offer_nvrtc) {
    const char *path = NULL;
    return PyArg_ParseTuple(arguments, "y", &path) ? PyBool_FromLong(tw_offer_nvrtc(tw_state.context, path)) : NULL;
}

FUNCTION(offer_ptxas) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (!tw_state.context->spare_ptxas)
        tw_state.context->spare_ptxas = strdup(path);
    Py_RETURN_NONE;
}

/* ---- The disk cache ---- */

static tw_digest key_of(const char *name) {
    tw_hasher hasher = tw_start_key(tw_state.context, "python");
    tw_hash_string(&hasher, name);
    return tw_hasher_finish(&hasher);
}

FUNCTION(build_id) {
    (void)arguments;
    char text[TW_DIGEST_TEXT_BYTES];
    tw_digest_text(&tw_state.context->build, text);
    return PyUnicode_FromString(text);
}

FUNCTION(cache_folder) {
    (void)arguments;
    char path[PATH_MAX];
    return tw_cache_folder(path) ? PyUnicode_DecodeFSDefault(path) : Py_NewRef(Py_None);
}

FUNCTION(cache_limit) {
    (void)arguments;
    return PyFloat_FromDouble(tw_cache_limit());
}

FUNCTION(cache_read) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    tw_digest key = key_of(name);
    tw_bytes contents;
    if (!tw_cache_read(&key, &contents))
        Py_RETURN_NONE;
    PyObject *bytes = PyBytes_FromStringAndSize(contents.data, (Py_ssize_t)contents.size);
    free(contents.data);
    return bytes;
}

FUNCTION(cache_write) {
    const char *name = NULL, *data = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "sy#", &name, &data, &size))
        return NULL;
    tw_digest key = key_of(name);
    tw_cache_write(&key, data, (size_t)size);
    Py_RETURN_NONE;
}

/* ---- Devices ---- */

FUNCTION(describe_cpu) {
    (void)arguments;
    tw_error error;
    tw_cpu_device *cpu = tw_context_cpu(tw_state.context, &error);
    return cpu ? Py_BuildValue("si", tw_isa_name(tw_cpu_device_isa(cpu)), tw_cpu_device_threads(cpu))
               : tw_raise(&error);
}

FUNCTION(c_compiler) {
    (void)arguments;
    tw_error error;
    tw_tool compiler;
    if (!tw_find_c_compiler(&compiler, &error))
        return tw_raise(&error);
    PyObject *command = Py_BuildValue("[y]", compiler.path);
    for (const char *word = compiler.words; compiler.word_count--; word += strlen(word) + 1)
        tw_append_new(&command, PyBytes_FromString(word));
    return command;
}

FUNCTION(set_cpu_threads) {
    int count = 0;
    if (!PyArg_ParseTuple(arguments, "i", &count))
        return NULL;
    tw_error error;
    tw_cpu_device *cpu = tw_context_cpu(tw_state.context, &error);
    if (!cpu)
        return tw_raise(&error);
    tw_cpu_device_set_threads(cpu, count);
    Py_RETURN_NONE;
}

FUNCTION(driver_version) {
    (void)arguments;
    tw_error error;
    const tw_driver *driver = tw_context_driver(tw_state.context, &error);
    return driver ? PyLong_FromLong(driver->version) : tw_raise(&error);
}

/* Raises unless the library can be opened and has all that ranks need. */
FUNCTION(try_mpi) {
    int prefers_open_mpi = 0;
    if (!PyArg_ParseTuple(arguments, "p", &prefers_open_mpi))
        return NULL;
    tw_error error;
    tw_mpi *mpi = tw_mpi_load(prefers_open_mpi, &error);
    if (!mpi)
        return tw_raise(&error);
    tw_mpi_destroy(mpi);
    Py_RETURN_NONE;
}

FUNCTION(gpu_count) {
    (void)arguments;
    tw_error error;
    int count = tw_cuda_device_count(tw_state.context, &error);
    return count < 0 ? tw_raise(&error) : PyLong_FromLong(count);
}

FUNCTION(current_gpu) {
    (void)arguments;
    tw_error error;
    int device = tw_peek_device(tw_state.context, &error);
    return device < 0 ? tw_raise(&error) : PyLong_FromLong(device);
}

FUNCTION(set_gpu) {
    int device = 0;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    tw_error error;
    return tw_cuda_set_device(tw_state.context, device, &error) ? Py_NewRef(Py_None) : tw_raise(&error);
}

FUNCTION(describe_gpu) {
    int device = 0;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    tw_error error;
    tw_device_info info;
    if (!tw_cuda_describe_device(tw_state.context, device, &info, &error))
        return tw_raise(&error);
    return Py_BuildValue("{ss si si si si si si si si si}", "name", info.name, "arch", info.architecture,
                         "max_shared_mem", info.shared_limit, "max_num_regs", info.register_limit,
                         "multiprocessor_count", info.multiprocessors, "warpSize", info.warp_size, "sm_clock_rate",
                         info.clock_khz, "mem_clock_rate", info.memory_clock_khz, "mem_bus_width", info.memory_bus_bits,
                         "l2_cache_size", info.cache_bytes);
}

/* ---- Work on a GPU ---- */

static void *handle(uint64_t bits) {
    return (tw_argument){.u64 = bits}.pointer;
}

static int time_events(const tw_driver *driver, void *start, void *end, uint64_t *nanoseconds) {
    float milliseconds = 0;
    int result = driver->wait_for_event(end);
    result = result ? result : driver->time_events(&milliseconds, start, end);
    *nanoseconds = milliseconds > 0 ? (uint64_t)(milliseconds * 1e6) : 0;
    return result;
}

static int reach(const tw_driver *driver, int other) {
    enum { ALREADY_ENABLED = 704, NOT_SUPPORTED = 801 };
    void *context = NULL;
    int result = driver->enable_peer_access ? driver->retain_primary(&context, other) : NOT_SUPPORTED;
    result = result ? result : driver->enable_peer_access(context, 0);
    if (context)
        driver->release_primary(other);
    return result == ALREADY_ENABLED ? 0 : result;
}

static int serve(const tw_driver *driver, tw_request kind, const unsigned long long *given, tw_argument *answer) {
    enum { DEVICE_ORDINAL = 9, INVALID_VALUE = 1 };
    switch (kind) {
    case TW_REQUEST_ALLOCATE: return driver->allocate(&answer->u64, given[0]);
    case TW_REQUEST_FREE: return driver->deallocate(given[0]);
    case TW_REQUEST_COPY: return driver->copy(given[0], given[1], given[2], handle(given[3]));
    case TW_REQUEST_CLEAR: return driver->fill(given[0], 0, given[1], handle(given[2]));
    case TW_REQUEST_CREATE_EVENT: return driver->create_event(&answer->pointer, 0);
    case TW_REQUEST_RECORD_EVENT: return driver->record_event(handle(given[0]), handle(given[1]));
    case TW_REQUEST_TIME_EVENTS: return time_events(driver, handle(given[0]), handle(given[1]), &answer->u64);
    case TW_REQUEST_DESTROY_EVENT: return driver->destroy_event(handle(given[0]));
    case TW_REQUEST_WAIT: return driver->wait_for_stream(handle(given[0]));
    case TW_REQUEST_IS_CAPTURING: return driver->get_capture_status(handle(given[0]), &answer->i32);
    case TW_REQUEST_REACH: return reach(driver, (int)given[0]);
    case TW_REQUEST_DEVICE_OF: return driver->get_pointer_attribute(&answer->i32, DEVICE_ORDINAL, given[0]);
    }
    return INVALID_VALUE;
}

FUNCTION(ask_gpu) {
    int device = 0, kind = 0;
    unsigned long long given[4] = {0};
    if (!PyArg_ParseTuple(arguments, "ii|KKKK", &device, &kind, &given[0], &given[1], &given[2], &given[3]))
        return NULL;
    tw_error error;
    tw_argument answer = {.u64 = 0};
    tw_visit visit = {0};
    PyThreadState *thread = PyEval_SaveThread();
    const tw_driver *driver = tw_context_driver(tw_state.context, &error);
    bool succeeded = driver && tw_enter(device, &visit, &error) &&
                     tw_driver_check(driver, serve(driver, (tw_request)kind, given, &answer), "use the GPU", &error);
    tw_leave(visit);
    PyEval_RestoreThread(thread);
    return succeeded ? PyLong_FromUnsignedLongLong(answer.u64) : tw_raise(&error);
}

#define ENTRY(name, convention) \
    { #name, name, convention, NULL }

int tw_add_device_functions(PyObject *module) {
    static PyMethodDef functions[] = {ENTRY(set_host_as_cuda, METH_VARARGS), ENTRY(set_stream_getter, METH_VARARGS),
                                      ENTRY(set_launch_hooks, METH_VARARGS), ENTRY(watch_profiler, METH_VARARGS),
                                      ENTRY(build_id, METH_NOARGS),          ENTRY(offer_nvrtc, METH_VARARGS),
                                      ENTRY(offer_ptxas, METH_VARARGS),      ENTRY(cache_folder, METH_NOARGS),
                                      ENTRY(cache_read, METH_VARARGS),       ENTRY(cache_write, METH_VARARGS),
                                      ENTRY(describe_cpu, METH_NOARGS),      ENTRY(set_cpu_threads, METH_VARARGS),
                                      ENTRY(gpu_count, METH_NOARGS),         ENTRY(current_gpu, METH_NOARGS),
                                      ENTRY(set_gpu, METH_VARARGS),          ENTRY(describe_gpu, METH_VARARGS),
                                      ENTRY(ask_gpu, METH_VARARGS),          ENTRY(cache_limit, METH_NOARGS),
                                      ENTRY(c_compiler, METH_NOARGS),        ENTRY(driver_version, METH_NOARGS),
                                      ENTRY(try_mpi, METH_VARARGS),          {0}};
    return PyModule_AddFunctions(module, functions);
}
