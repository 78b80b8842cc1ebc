/* wrappers.c: `kernel[grid]`, through any heuristics and autotuners around the jitted function.
 *
 * Each of these is a layer: its kind, its Python object, and the function that the object's `run` ought to be. A layer
 * here does what that function would do once all is cached. Whenever one cannot (a key that is not tuned yet, a hook, a
 * `run` that somebody has replaced), the whole call starts again in the outermost `run`.
 */
#include "wrappers.h"

#include "dispatch.h"
#include "ir/type.h"

enum { LAYER_KIND, LAYER_OWNER, LAYER_RUN };

typedef enum outcome { FAILED, DECLINED, DONE } outcome;

typedef struct launch_object {
    PyObject ob_base;
    vectorcallfunc call;
    binder_object *binder;
    PyObject *layers, *grid;
} launch_object;

static struct {
    PyObject *run, *hooks, *values, *cache, *tuned_slots, *settings, *best_config, *cpu, *grid, *warmup;
    PyObject *scalars[TW_SCALAR_COUNT];
} names;

/* ---- Autotuners ---- */

static bool is_plain(PyObject *value) {
    return PyLong_Check(value) || PyFloat_Check(value) || value == Py_None;
}

static PyObject *make_key(const tw_call *call, PyObject *tuned, const tw_reading *reading, int device) {
    PyObject *parts[2 * TW_MAX_PARAMETERS + TW_MAX_OPTIONS];
    int count = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuned); i++) {
        long slot = PyLong_AsLong(PyTuple_GET_ITEM(tuned, i));
        if (slot < 0 || slot >= call->binder->slot_count || i >= call->binder->slot_count)
            return PyErr_Format(PyExc_ValueError, "there is no such slot");
        PyObject *value = call->slots[slot];
        /* An array counts by its type alone, as every array does. */
        for (int j = 0; value && !is_plain(value) && j < reading->count; j++)
            if (reading->operands[j].parameter == slot && reading->operands[j].code & TW_CODE_POINTER)
                value = NULL;
        if (value)
            parts[count++] = value;
    }
    for (int i = 0; i < reading->count; i++)
        if (reading->operands[i].code & TW_CODE_POINTER)
            parts[count++] = names.scalars[reading->operands[i].code & ~TW_CODE_POINTER];
    PyObject *key = PyTuple_New(count + 1);
    PyObject *last = device == TW_DEVICE_CPU ? Py_NewRef(names.cpu) : PyLong_FromLong(device);
    if (!key || !last) {
        Py_XDECREF(key);
        Py_XDECREF(last);
        return NULL;
    }
    PyTuple_SET_ITEM(key, count, last);
    for (int i = 0; key && i < count; i++) {
        PyObject *part = PyList_Check(parts[i]) ? PyList_AsTuple(parts[i]) : Py_NewRef(parts[i]);
        if (part)
            PyTuple_SET_ITEM(key, i, part);
        else
            Py_CLEAR(key);
    }
    return key;
}

PyObject *tw_tuning_key(tw_call *call, PyObject *tuned) {
    if (!PyTuple_Check(tuned))
        return PyErr_Format(PyExc_TypeError, "the tuned slots must be a tuple");
    tw_reading reading;
    tw_start_reading(&reading);
    bool succeeded = true;
    for (int slot = 0; succeeded && slot < call->binder->parameter_count; slot++)
        if (call->slots[slot] && !is_plain(call->slots[slot]) &&
            PyBytes_AS_STRING(call->binder->kinds)[slot] != TW_KIND_CONSTANT)
            succeeded = tw_read_slot(call, &reading, slot);
    int device = 0;
    PyObject *key = succeeded && tw_choose_device(&reading, &device) ? make_key(call, tuned, &reading, device) : NULL;
    tw_end_reading(&reading);
    return key;
}

/* `settings` is what Autotuner.run left on the configuration: a tuple of names and values in turn. */
static outcome apply_settings(tw_call *call, PyObject *settings) {
    if (!PyTuple_Check(settings))
        return DECLINED;
    for (Py_ssize_t i = 0; i + 1 < PyTuple_GET_SIZE(settings); i += 2) {
        int slot = tw_find_slot(call->binder, PyTuple_GET_ITEM(settings, i));
        if (slot < 0)
            return FAILED;
        if (call->slots[slot])
            return DECLINED;
        if (!tw_fill_slot(call, slot, PyTuple_GET_ITEM(settings, i), PyTuple_GET_ITEM(settings, i + 1)))
            return FAILED;
    }
    return DONE;
}

static outcome apply_choice(tw_call *call, PyObject *autotuner) {
    PyObject *tuned = PyObject_GetAttr(autotuner, names.tuned_slots);
    PyObject *key = tuned ? tw_tuning_key(call, tuned) : NULL;
    PyObject *cache = key ? PyObject_GetAttr(autotuner, names.cache) : NULL;
    PyObject *config = cache && PyDict_CheckExact(cache) ? Py_XNewRef(PyDict_GetItemWithError(cache, key)) : NULL;
    PyObject *settings = config ? PyObject_GetAttr(config, names.settings) : NULL;
    outcome result = settings ? apply_settings(call, settings) : PyErr_Occurred() ? FAILED : DECLINED;
    if (result == DONE && PyObject_SetAttr(autotuner, names.best_config, config) < 0)
        result = FAILED;
    Py_XDECREF(tuned);
    Py_XDECREF(key);
    Py_XDECREF(cache);
    Py_XDECREF(config);
    Py_XDECREF(settings);
    return result;
}

/* ---- Heuristics ---- */

static outcome apply_heuristics(tw_call *call, PyObject *owner, PyObject *grid) {
    PyObject *functions = PyObject_GetAttr(owner, names.values);
    PyObject *known = functions && PyDict_Check(functions) ? tw_call_as_dict(call) : NULL, *name = NULL,
             *function = NULL;
    bool is_ready =
        known && PyDict_SetItem(known, names.grid, grid) == 0 && PyDict_SetItem(known, names.warmup, Py_False) == 0;
    outcome result = is_ready ? DONE : PyErr_Occurred() ? FAILED : DECLINED;
    for (Py_ssize_t position = 0; result == DONE && PyDict_Next(functions, &position, &name, &function);) {
        Py_INCREF(name);
        Py_INCREF(function);
        int slot = tw_find_slot(call->binder, name);
        PyObject *value = slot < 0 ? NULL : PyObject_CallOneArg(function, known);
        if (!value || PyDict_SetItem(known, name, value) < 0 || !tw_fill_slot(call, slot, name, value))
            result = FAILED;
        Py_XDECREF(value);
        Py_DECREF(function);
        Py_DECREF(name);
    }
    Py_XDECREF(functions);
    Py_XDECREF(known);
    return result;
}

/* ---- The launch ---- */

static outcome check_hooks(PyObject *function) {
    PyObject *hooks = PyObject_GetAttr(function, names.hooks);
    int has_hooks = hooks ? PyObject_IsTrue(hooks) : -1;
    Py_XDECREF(hooks);
    return has_hooks < 0 ? FAILED : has_hooks ? DECLINED : DONE;
}

/* The layers must all be as they were made before anything is bound, since a `run` of the user's may take other
 * arguments. */
static outcome check_layers(PyObject *layers) {
    outcome result = DONE;
    for (Py_ssize_t i = 0; result == DONE && i < PyTuple_GET_SIZE(layers); i++) {
        PyObject *layer = PyTuple_GET_ITEM(layers, i), *owner = PyTuple_GET_ITEM(layer, LAYER_OWNER);
        PyObject *run = PyObject_GetAttr(owner, names.run);
        if (!run)
            return FAILED;
        if (!PyMethod_Check(run) || PyMethod_GET_FUNCTION(run) != PyTuple_GET_ITEM(layer, LAYER_RUN))
            result = DECLINED;
        else if (PyLong_AsLong(PyTuple_GET_ITEM(layer, LAYER_KIND)) == TW_LAYER_JIT)
            result = check_hooks(owner);
        Py_DECREF(run);
    }
    return result;
}

static outcome apply_layers(tw_call *call, const launch_object *self) {
    outcome result = DONE;
    for (Py_ssize_t i = 0; result == DONE && i < PyTuple_GET_SIZE(self->layers) - 1; i++) {
        PyObject *layer = PyTuple_GET_ITEM(self->layers, i), *owner = PyTuple_GET_ITEM(layer, LAYER_OWNER);
        bool is_autotuner = PyLong_AsLong(PyTuple_GET_ITEM(layer, LAYER_KIND)) == TW_LAYER_AUTOTUNER;
        result = is_autotuner ? apply_choice(call, owner) : apply_heuristics(call, owner, self->grid);
    }
    return result;
}

static PyObject *run_in_python(const launch_object *self, PyObject *const *arguments, size_t flags,
                               PyObject *keywords) {
    PyObject *owner = PyTuple_GET_ITEM(PyTuple_GET_ITEM(self->layers, 0), LAYER_OWNER);
    PyObject *launcher = PyObject_CallMethod(owner, "_through_run", "(O)", self->grid);
    PyObject *result = launcher ? PyObject_Vectorcall(launcher, arguments, flags, keywords) : NULL;
    Py_XDECREF(launcher);
    return result;
}

static PyObject *call_launch(PyObject *object, PyObject *const *arguments, size_t flags, PyObject *keywords) {
    const launch_object *self = (launch_object *)object;
    PyObject *compiled = NULL;
    outcome result = check_layers(self->layers);
    if (result == DONE) {
        tw_call call;
        result = tw_bind(&call, self->binder, arguments, PyVectorcall_NARGS(flags), keywords)
                     ? apply_layers(&call, self)
                     : FAILED;
        if (result == DONE)
            compiled = tw_dispatch(&call, self->grid);
        tw_release_call(&call);
    }
    return result == DECLINED ? run_in_python(self, arguments, flags, keywords) : compiled;
}

static int traverse_launch(launch_object *self, visitproc visit, void *arg) {
    Py_VISIT(self->binder);
    Py_VISIT(self->layers);
    Py_VISIT(self->grid);
    return 0;
}

static void destroy_launch(launch_object *self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(self->binder);
    Py_DECREF(self->layers);
    Py_DECREF(self->grid);
    PyObject_GC_Del(self);
}

static PyTypeObject launch_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tilewright._core.Launch",
    .tp_basicsize = sizeof(launch_object),
    .tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(launch_object, call),
    .tp_call = PyVectorcall_Call,
    .tp_traverse = (traverseproc)traverse_launch,
    .tp_dealloc = (destructor)destroy_launch,
};

PyObject *tw_create_launch(binder_object *binder, PyObject *layers, PyObject *grid) {
    launch_object *self = PyObject_GC_New(launch_object, &launch_type);
    if (!self)
        return NULL;
    self->call = call_launch;
    self->binder = (binder_object *)Py_NewRef(binder);
    self->layers = Py_NewRef(layers);
    self->grid = Py_NewRef(grid);
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

int tw_prepare_launch_type(void) {
    names.run = PyUnicode_InternFromString("run");
    names.hooks = PyUnicode_InternFromString("pre_run_hooks");
    names.values = PyUnicode_InternFromString("values");
    names.cache = PyUnicode_InternFromString("cache");
    names.tuned_slots = PyUnicode_InternFromString("_tuned_slots");
    names.settings = PyUnicode_InternFromString("_settings");
    names.best_config = PyUnicode_InternFromString("best_config");
    names.grid = PyUnicode_InternFromString("grid");
    names.warmup = PyUnicode_InternFromString("warmup");
    names.cpu = PyUnicode_InternFromString("cpu");
    for (int scalar = 0; scalar < TW_SCALAR_COUNT; scalar++)
        names.scalars[scalar] = PyUnicode_InternFromString(tw_scalar_name((tw_scalar)scalar));
    return PyErr_Occurred() ? -1 : PyType_Ready(&launch_type);
}
