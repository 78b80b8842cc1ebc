/* dispatch.c: from filled slots to a running kernel: the grid, the key, the variant, the device and the stream. */
#include "dispatch.h"

#include <time.h>

#include "analysis/ranks.h"
#include "kernels.h"
#include "queues.h"
#include "runtime/kernel.h"
#include "streams.h"
#include "world.h"

/* An entry of a binder's table; see `Entry` in tilewright.runtime._specialiser. */
enum { ENTRY_KERNEL, ENTRY_LOADED, ENTRY_GUARDS, ENTRY_PREPARE, ENTRY_PINNED };
enum { TAG_DEVICE = 128, TAG_OPTION };

/* Raises an ArgumentError, and returns false. */
static bool refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    const char *text = message ? PyUnicode_AsUTF8(message) : NULL;
    if (text) {
        tw_error error;
        tw_set_error(&error, TW_ERROR_ARGUMENT, "%s", text);
        tw_raise(&error);
    }
    Py_XDECREF(message);
    return false;
}

static PyObject *name_of(const tw_call *call, int slot) {
    return PyTuple_GET_ITEM(call->binder->slot_names, slot);
}

static bool apply_defaults(tw_call *call) {
    for (int slot = 0; slot < call->binder->parameter_count; slot++) {
        if (!call->slots[slot])
            call->slots[slot] = Py_XNewRef(PyDict_GetItem(call->binder->defaults, name_of(call, slot)));
        if (!call->slots[slot]) {
            PyErr_Format(PyExc_TypeError, "%U() missing required argument %R", call->binder->name, name_of(call, slot));
            return false;
        }
    }
    return true;
}

/* ---- The grid ---- */

static bool read_extents(PyObject *extents, int64_t grid[3]) {
    if (!PyTuple_Check(extents) || PyTuple_GET_SIZE(extents) < 1)
        return false;
    grid[1] = grid[2] = 1;
    for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(extents); axis++) {
        int64_t extent = PyLong_AsLongLong(PyTuple_GET_ITEM(extents, axis));
        if (axis < 3 ? extent < 0 || extent > INT32_MAX : extent != 1)
            return false;
        if (axis < 3)
            grid[axis] = extent;
    }
    return true;
}

static bool read_grid(const tw_call *call, PyObject *given, int64_t grid[3]) {
    PyObject *extents = NULL;
    if (PyTuple_CheckExact(given) || !PyCallable_Check(given)) {
        extents = Py_NewRef(given);
    } else {
        PyObject *values = tw_call_as_dict(call);
        extents = values ? PyObject_CallOneArg(given, values) : NULL;
        Py_XDECREF(values);
    }
    if (extents && !PyTuple_Check(extents) && PySequence_Check(extents) && PyObject_Length(extents) <= TW_MAX_RANK &&
        !PyErr_Occurred())
        Py_SETREF(extents, PySequence_Tuple(extents));
    if (!extents)
        return false;
    bool is_valid = read_extents(extents, grid);
    if (!is_valid) {
        PyErr_Clear();
        refuse("the grid of %U() must be a tuple of 1 to 3 integers from 0 to 2147483647, not %.200R",
               call->binder->name, extents);
    }
    Py_DECREF(extents);
    return is_valid;
}

/* ---- The arguments ---- */

static bool check_devices(const tw_call *call, const tw_reading *reading) {
    const char *format = "the arguments of %U() are on different devices: %R is on cuda:%d and %R is on %s";
    if (tw_max(reading->gpu, reading->other_gpu) >= TW_DEVICE_NPU &&
        (reading->other_gpu >= 0 || reading->has_host_array))
        return refuse("the arguments of %U() are on different devices: some are on an NPU, and some are not",
                      call->binder->name);
    if (reading->other_gpu >= 0) {
        char other[32];
        snprintf(other, sizeof other, "cuda:%d", reading->other_gpu);
        return refuse(format, call->binder->name, name_of(call, reading->gpu_parameter), reading->gpu,
                      name_of(call, reading->other_gpu_parameter), other);
    }
    for (int i = 0; reading->gpu >= 0 && reading->has_host_array && i < reading->count; i++) {
        if (!reading->operands[i].is_on_host || !reading->arguments[i].pointer)
            continue;
        tw_visit visit;
        bool is_pinned = tw_enter(reading->gpu, &visit, NULL) &&
                         tw_device_can_reach(tw_state.context->driver, reading->arguments[i].pointer);
        tw_leave(visit);
        if (!is_pinned)
            return refuse(format, call->binder->name, name_of(call, reading->gpu_parameter), reading->gpu,
                          name_of(call, reading->operands[i].parameter), "the CPU");
    }
    return true;
}

static bool check_access(const tw_call *call, const tw_reading *reading, const tw_kernel *kernel) {
    for (int i = 0; reading->has_restricted && i < reading->count; i++) {
        tw_operand operand = reading->operands[i];
        PyObject *function = call->binder->name, *parameter = name_of(call, operand.parameter);
        if (operand.is_mock)
            return refuse("%U() cannot be launched: %R is a MockTensor, which is only for warmup", function, parameter);
        if (operand.is_read_only && tw_function_parameter_access(kernel->function, i) & TW_WRITES)
            return refuse("%U() stores to %R, which is a read-only array", function, parameter);
    }
    return true;
}

static bool read_call(const tw_call *call, tw_reading *reading, int *device) {
    const binder_object *binder = call->binder;
    for (int slot = 0; slot < binder->parameter_count; slot++)
        if (!tw_read_slot(call, reading, slot))
            return false;
    for (int slot = binder->parameter_count + TW_FIRST_CODE_OPTION; slot < binder->slot_count; slot++)
        if (call->slots[slot] && !(tw_add_to_key(reading, TAG_OPTION, slot) &&
                                   tw_read_argument(reading, call->slots[slot], TW_KIND_CONSTANT)))
            return false;
    return check_devices(call, reading) && tw_choose_device(reading, device) &&
           tw_add_to_key(reading, TAG_DEVICE, *device);
}

/* ---- The kernel ---- */

/* Whether each outer variable that was compiled in is still the same object. A guard is a module's dict or a closure's
 * cell, a name, and the value. */
static bool guards_hold(PyObject *guards) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(guards); i++) {
        PyObject *guard = PyTuple_GET_ITEM(guards, i), *home = PyTuple_GET_ITEM(guard, 0);
        PyObject *value = PyCell_Check(home) ? PyCell_GET(home) : PyDict_GetItem(home, PyTuple_GET_ITEM(guard, 1));
        if (value && value != PyTuple_GET_ITEM(guard, 2))
            return false;
    }
    return true;
}

static PyObject *specialise(const tw_call *call, PyObject *key, int device) {
    const binder_object *binder = call->binder;
    PyObject *values = PyTuple_New(binder->parameter_count), *options = PyDict_New(), *entry = NULL;
    bool succeeded = values && options;
    for (int slot = 0; succeeded && slot < binder->slot_count; slot++) {
        if (slot < binder->parameter_count)
            PyTuple_SET_ITEM(values, slot, Py_NewRef(call->slots[slot]));
        else if (call->slots[slot] && slot >= binder->parameter_count + TW_FIRST_CODE_OPTION)
            succeeded = PyDict_SetItem(options, name_of(call, slot), call->slots[slot]) == 0;
    }
    if (succeeded)
        entry = PyObject_CallFunction(binder->specialise, "OOOi", key, values, options, device);
    Py_XDECREF(values);
    Py_XDECREF(options);
    return entry;
}

static PyObject *find_entry(const tw_call *call, tw_reading *reading, int device) {
    PyObject *key = tw_finish_key(reading);
    PyObject *entry = key ? PyDict_GetItemWithError(call->binder->table, key) : NULL;
    if (entry && guards_hold(PyTuple_GET_ITEM(entry, ENTRY_GUARDS)))
        Py_INCREF(entry);
    else
        entry = PyErr_Occurred() ? NULL : specialise(call, key, device);
    Py_XDECREF(key);
    return entry;
}

static PyObject *find_compiled(PyObject *entry, const tw_reading *reading, const tw_variant *variant, bool must_load) {
    PyObject *loaded = PyTuple_GET_ITEM(entry, ENTRY_LOADED);
    if (variant->number < PyList_GET_SIZE(loaded) && PyList_GET_ITEM(loaded, variant->number) != Py_None)
        return Py_NewRef(PyList_GET_ITEM(loaded, variant->number));
    return PyObject_CallFunction(PyTuple_GET_ITEM(entry, ENTRY_PREPARE), "y#O", (const char *)reading->arguments,
                                 (Py_ssize_t)(reading->count * sizeof(tw_argument)), must_load ? Py_True : Py_False);
}

/* ---- The launch ---- */

static bool read_threads(const tw_call *call, tw_launch *launch) {
    PyObject *threads = call->slots[call->binder->parameter_count + TW_OPTION_THREADS];
    long count = threads && threads != Py_None ? PyLong_AsLong(threads) : 0;
    launch->threads = (int)tw_min(count, INT32_MAX);
    return count >= 0 || (!PyErr_Occurred() && refuse("num_cpu_threads cannot be negative"));
}

static bool run(tw_variant *variant, const tw_reading *reading, int device, const tw_launch *launch) {
    tw_error error;
    tw_visit visit;
    PyThreadState *thread = PyEval_SaveThread();
    bool succeeded = tw_enter(device, &visit, &error) && tw_variant_launch(variant, reading->arguments, launch, &error);
    tw_leave(visit);
    PyEval_RestoreThread(thread);
    return (succeeded && !PyErr_Occurred()) || tw_raise(&error);
}

/* Python knows what storage lies behind each array. A pointer that was given as a number has none. */
static bool find_extents(const tw_call *call, const tw_reading *reading, tw_extent *extents) {
    PyObject *found = NULL;
    for (int i = 0, slot = -1, taken = 0; i < reading->count; i++) {
        extents[i] = (tw_extent){NULL, TW_UNKNOWN_EXTENT};
        if (!reading->operands[i].is_array)
            continue;
        if (reading->operands[i].parameter != slot) {
            slot = reading->operands[i].parameter;
            taken = 0;
            Py_XSETREF(found, tw_ask_python("extents_of", call->slots[slot]));
        }
        if (!found)
            return false;
        if ((size_t)PyBytes_GET_SIZE(found) > taken * sizeof(tw_extent))
            memcpy(&extents[i], PyBytes_AS_STRING(found) + taken++ * sizeof(tw_extent), sizeof(tw_extent));
    }
    Py_XDECREF(found);
    return true;
}

static bool run_checked(const tw_call *call, tw_variant *variant, const tw_reading *reading, int device,
                        tw_launch launch) {
    tw_extent extents[TW_MAX_PARAMETERS];
    launch.extents = extents;
    return find_extents(call, reading, extents) && run(variant, reading, device, &launch);
}

static long long nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The observer is given the compiled kernel, the values by name, the words that are not pointers, the size of each
 * pointer's storage, the grid and the stream. It returns None, or what to call with the host's start and end of the
 * launch and whether it succeeded. */
__attribute__((cold, noinline)) static bool run_observed(const tw_call *call, PyObject *compiled, tw_variant *variant,
                                                         const tw_reading *reading, int device, tw_launch launch) {
    tw_extent extents[TW_MAX_PARAMETERS];
    uint64_t words[TW_MAX_PARAMETERS], sizes[TW_MAX_PARAMETERS];
    if (!find_extents(call, reading, extents))
        return false;
    launch.extents = extents;
    for (int i = 0; i < reading->count; i++) {
        bool is_integer = !tw_is_pointer(tw_function_parameter_type(variant->kernel->function, i));
        words[i] = is_integer ? (uint64_t)tw_argument_integer(variant->kernel, reading->arguments, i) : 0;
        sizes[i] = extents[i].bytes;
    }
    Py_ssize_t size = reading->count * (Py_ssize_t)sizeof *words;
    PyObject *finish =
        PyObject_CallFunction(tw_state.launch_observer, "ONy#y#(LLL)N", compiled, tw_call_as_dict(call),
                              (const char *)words, size, (const char *)sizes, size, (long long)launch.grid[0],
                              (long long)launch.grid[1], (long long)launch.grid[2], PyLong_FromVoidPtr(launch.stream));
    if (!finish)
        return false;
    tw_error error;
    tw_visit visit;
    PyThreadState *thread = PyEval_SaveThread();
    long long start = nanoseconds_now();
    bool succeeded =
        tw_enter(device, &visit, &error) && tw_variant_launch(variant, reading->arguments, &launch, &error);
    long long end = nanoseconds_now();
    tw_leave(visit);
    PyEval_RestoreThread(thread);
    PyObject *type = NULL, *interruption = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &interruption, &traceback);
    if (finish != Py_None)
        Py_SETREF(finish, PyObject_CallFunction(finish, "LLO", start, end, succeeded ? Py_True : Py_False));
    if (type)
        PyErr_Restore(type, interruption, traceback);
    bool is_finished = finish != NULL;
    Py_XDECREF(finish);
    return is_finished && (succeeded || tw_raise(&error));
}

static bool run_as_needed(const tw_call *call, PyObject *compiled, tw_variant *variant, const tw_reading *reading,
                          int device, const tw_launch *launch) {
    if (variant->kernel->rank_needs & TW_WAITS)
        tw_hear_interrupts();
    if (tw_state.launch_queue && device == TW_DEVICE_CPU) {
        int queued = tw_offer_launch(Py_BuildValue("ON", compiled, tw_call_as_dict(call)), variant, reading, launch);
        if (queued)
            return queued > 0;
    }
    if (tw_state.launch_observer)
        return run_observed(call, compiled, variant, reading, device, *launch);
    return variant->kernel->options.checking ? run_checked(call, variant, reading, device, *launch)
                                             : run(variant, reading, device, launch);
}

static bool has_audience(void) {
    return tw_state.has_launch_hooks ||
           (tw_state.profiler_variables &&
            PyDict_GetItem(tw_state.profiler_variables, tw_state.profiler_flag) == Py_True);
}

/* Call `finish` whether or not the launch has failed. This takes both references. */
static bool finish_launch(PyObject *finish, PyObject *arguments_or_null, bool succeeded) {
    PyObject *type = NULL, *problem = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &problem, &traceback);
    Py_SETREF(finish, PyObject_CallObject(finish, arguments_or_null));
    Py_XDECREF(arguments_or_null);
    Py_XDECREF(finish);
    if (!succeeded)
        PyErr_Restore(type, problem, traceback);
    return succeeded && finish;
}

/* `_announce` tells the launch hooks and torch's profiler of the start, and returns what to call at the end. */
__attribute__((cold, noinline)) static bool run_announced(const tw_call *call, PyObject *compiled, tw_variant *variant,
                                                          const tw_reading *reading, int device,
                                                          const tw_launch *launch) {
    PyObject *finish =
        PyObject_CallMethod(compiled, "_announce", "(LLL)NN", (long long)launch->grid[0], (long long)launch->grid[1],
                            (long long)launch->grid[2], PyLong_FromVoidPtr(launch->stream), tw_call_as_dict(call));
    if (!finish)
        return false;
    return finish_launch(finish, NULL, run_as_needed(call, compiled, variant, reading, device, launch));
}

static bool launch_compiled(const tw_call *call, PyObject *compiled, tw_variant *variant, tw_reading *reading,
                            int device, tw_launch *launch) {
    PyObject *stream = call->slots[call->binder->parameter_count + TW_OPTION_STREAM];
    bool is_cpu = device == TW_DEVICE_CPU;
    if (!(is_cpu ? read_threads(call, launch) : tw_choose_stream(reading, stream, device, &launch->stream)))
        return false;
    bool has_others = !is_cpu && reading->stream_count;
    return (!has_others || tw_join_streams(reading, device, launch->stream, TW_BEFORE_LAUNCH)) &&
           (!call->is_announced && has_audience() ? run_announced : run_as_needed)(call, compiled, variant, reading,
                                                                                   device, launch) &&
           (!has_others || tw_join_streams(reading, device, launch->stream, TW_AFTER_LAUNCH));
}

/* `_relay_prints` returns what to call after the launch, with its stream. */
__attribute__((cold, noinline)) static bool launch_printing(const tw_call *call, PyObject *compiled,
                                                            tw_variant *variant, tw_reading *reading, int device,
                                                            tw_launch *launch) {
    PyObject *finish = PyObject_CallMethod(compiled, "_relay_prints", NULL);
    if (!finish)
        return false;
    bool succeeded = launch_compiled(call, compiled, variant, reading, device, launch);
    return finish_launch(finish, Py_BuildValue("(N)", PyLong_FromVoidPtr(launch->stream)), succeeded);
}

/* A kernel that was compiled from types keeps to that variant while it can, though another might fit better. */
static tw_variant *choose_variant(PyObject *entry, tw_kernel *kernel, const tw_reading *reading, tw_error *error) {
    PyObject *pinned = PyTuple_GET_ITEM(entry, ENTRY_PINNED);
    tw_variant *variant = pinned == Py_None ? NULL : tw_variant_of(pinned);
    return variant && tw_variant_suits(variant, reading->arguments)
               ? variant
               : tw_kernel_variant(kernel, reading->arguments, error);
}

static PyObject *use_entry(const tw_call *call, tw_reading *reading, PyObject *entry, int device,
                           tw_launch *launch_or_null) {
    const kernel_object *object = (kernel_object *)PyTuple_GET_ITEM(entry, ENTRY_KERNEL);
    tw_error error;
    if (object->kernel->parameter_count != reading->count) {
        tw_set_error(&error, TW_ERROR_INTERNAL, "internal error: a kernel has %d parameters, and its launch %d",
                     object->kernel->parameter_count, reading->count);
        return tw_raise(&error);
    }
    if (launch_or_null && !check_access(call, reading, object->kernel))
        return NULL;
    tw_variant *variant = choose_variant(entry, object->kernel, reading, &error);
    PyObject *compiled = variant ? find_compiled(entry, reading, variant, launch_or_null) : tw_raise(&error);
    if (compiled && launch_or_null &&
        !(object->prints ? launch_printing : launch_compiled)(call, compiled, variant, reading, device, launch_or_null))
        Py_CLEAR(compiled);
    return compiled;
}

PyObject *tw_dispatch(tw_call *call, PyObject *grid_or_null) {
    tw_launch launch = {0};
    if (!apply_defaults(call) || (grid_or_null && !read_grid(call, grid_or_null, launch.grid)))
        return NULL;
    tw_reading reading;
    tw_start_reading(&reading);
    int device = 0;
    PyObject *entry = read_call(call, &reading, &device) ? find_entry(call, &reading, device) : NULL;
    PyObject *compiled = entry ? use_entry(call, &reading, entry, device, grid_or_null ? &launch : NULL) : NULL;
    Py_XDECREF(entry);
    tw_end_reading(&reading);
    return compiled;
}
