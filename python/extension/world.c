/* world.c: `World`, a tw_world for tilewright.dist; and the process's part in it: Ctrl-C, and how it ends. */
#include "world.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>

#include "dist/copier.h"
#include "runtime/context.h"

typedef struct world_object {
    PyObject_HEAD tw_world *world;
} world_object;

/* ---- The process ---- */

static tw_world *_Atomic joined;
static struct sigaction python_action;
static PyObject *get_handler, *default_handler; /* of Python's module `signal` */

TW_API void tilewright_serve_copies(void);
void tilewright_serve_copies(void) {
    tw_serve_copies();
}

/* The copier is another Python, which imports nothing of ours and calls the function above. */
static void offer_copier(void) {
    static char python[PATH_MAX];
    static char *command[] = {
        python, "-I", "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).tilewright_serve_copies()", NULL, NULL};
    Dl_info library;
    PyObject *executable = PySys_GetObject("executable");
    PyObject *path = executable && PyUnicode_Check(executable) ? PyUnicode_EncodeFSDefault(executable) : NULL;
    if (path && PyBytes_GET_SIZE(path) && dladdr(python, &library)) {
        snprintf(python, sizeof python, "%s", PyBytes_AS_STRING(path));
        command[TW_COUNT(command) - 2] = (char *)library.dli_fname;
        tw_state.context->copier_command = command;
    }
    Py_XDECREF(path);
}

/* Python's handler only sets a flag, which a blocked kernel would never come back to see. */
static void interrupt(int number) {
    tw_world *world = joined;
    world = world ? world : tw_state.context->lone_world;
    if (world)
        tw_world_interrupt(world);
    python_action.sa_handler(number);
}

/* Only Python's default handler is sure to raise. A program's own may well let the wait go on. */
static bool has_default_handler(void) {
    PyObject *handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    bool is_default = handler == default_handler;
    Py_XDECREF(handler);
    PyErr_Clear();
    return is_default;
}

void tw_hear_interrupts(void) {
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    /* A library that has put its handler over ours calls ours, which must not then call it back. */
    bool is_pythons = python_action.sa_handler ? action.sa_handler == python_action.sa_handler
                                               : action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (!is_pythons || action.sa_flags & SA_SIGINFO || !has_default_handler())
        return;
    python_action = action;
    action.sa_handler = interrupt;
    sigaction(SIGINT, &action, NULL);
}

/* In C, since Python does not tell its exit handlers the status. */
static void leave_at_exit(int status, void *unused) {
    (void)unused;
    tw_world *world = atomic_exchange(&joined, NULL);
    char reason[48];
    snprintf(reason, sizeof reason, "has exited with status %d", status);
    tw_error error;
    if (world && status) {
        tw_world_abandon(world, reason);
    } else if (world && !tw_world_leave(world, &error)) {
        (void)fprintf(stderr, "tilewright: %s\n", error.message);
        (void)fflush(NULL);
        _exit(1);
    }
}

#ifndef __GLIBC__
static void leave_with_unknown_status(void) {
    leave_at_exit(0, NULL);
}
#define on_exit(handler, argument) atexit(leave_with_unknown_status)
#endif

/* A checked launch asks this, with or without the GIL. */
static bool may_meet_elsewhere(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("tilewright.dist._world");
    PyObject *answer = module ? PyObject_CallMethod(module, "may_meet_elsewhere", NULL) : NULL;
    bool may = answer != Py_False;
    PyErr_Clear();
    Py_XDECREF(answer);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return may;
}

/* ---- The type ---- */

#define METHOD(name) static PyObject *name(world_object *self, PyObject *arguments)

/* For calls that may block. A pending KeyboardInterrupt says more than the error that it caused. */
#define WITHOUT_GIL(succeeds)                                      \
    do {                                                           \
        tw_error error;                                            \
        tw_hear_interrupts();                                      \
        PyThreadState *thread = PyEval_SaveThread();               \
        bool succeeded = (succeeds);                               \
        PyEval_RestoreThread(thread);                              \
        if (!succeeded)                                            \
            return PyErr_CheckSignals() ? NULL : tw_raise(&error); \
    } while (0)

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    tw_world_options options = {0};
    int *mesh = options.mesh;
    Py_ssize_t heap_bytes = 0;
    if (!PyArg_ParseTuple(arguments, "iiz(iiii)n", &options.rank, &options.size, &options.job, &mesh[0], &mesh[1],
                          &mesh[2], &mesh[3], &heap_bytes))
        return NULL;
    options.heap_bytes = (size_t)heap_bytes;
    offer_copier();
    tw_world *world = NULL;
    WITHOUT_GIL((world = tw_world_join(tw_state.context, &options, &error)) != NULL);
    world_object *self = (world_object *)type->tp_alloc(type, 0);
    if (!self) {
        tw_world_destroy(world);
        return NULL;
    }
    world->may_meet_elsewhere = may_meet_elsewhere;
    joined = self->world = world;
    on_exit(leave_at_exit, NULL);
    return (PyObject *)self;
}

/* Arrays keep their world alive. One that has not been left is for the exit handler. */
static void destroy(world_object *self) {
    PyTypeObject *type = Py_TYPE(self);
    if (self->world != joined)
        tw_world_destroy(self->world);
    type->tp_free(self);
    Py_DECREF(type);
}

METHOD(place) {
    int axis = 0;
    if (!PyArg_ParseTuple(arguments, "i", &axis))
        return NULL;
    return Py_BuildValue("ii", tw_world_rank(self->world, axis), tw_world_size(self->world, axis));
}

METHOD(shares_node) {
    int rank = 0;
    return PyArg_ParseTuple(arguments, "i", &rank) ? PyBool_FromLong(tw_world_shares_node(self->world, rank)) : NULL;
}

METHOD(barrier) {
    (void)arguments;
    WITHOUT_GIL(tw_world_barrier(self->world, &error));
    Py_RETURN_NONE;
}

METHOD(gather) {
    const char *own = NULL;
    Py_ssize_t bytes = 0;
    char all[TW_MAX_WORLD_SIZE * TW_MAX_GATHERED_BYTES];
    if (!PyArg_ParseTuple(arguments, "y#", &own, &bytes))
        return NULL;
    WITHOUT_GIL(tw_world_gather(self->world, own, (size_t)bytes, all, &error));
    return PyBytes_FromStringAndSize(all, bytes * tw_world_size(self->world, -1));
}

static void *allocate_on(tw_world *world, int device, const tw_allocation *allocation, tw_error *error) {
    tw_visit visit;
    void *address = tw_enter(device, &visit, error) ? tw_world_allocate(world, allocation, error) : NULL;
    tw_leave(visit);
    return address;
}

METHOD(allocate) {
    Py_ssize_t bytes = 0;
    int device = 0, is_zeroed = 0;
    const char *label = NULL;
    if (!PyArg_ParseTuple(arguments, "nips", &bytes, &device, &is_zeroed, &label))
        return NULL;
    tw_allocation allocation = {(size_t)bytes, device < 0 ? TW_BACKEND_CPU : TW_BACKEND_CUDA, is_zeroed, label};
    void *address = NULL;
    WITHOUT_GIL((address = allocate_on(self->world, device, &allocation, &error)) != NULL);
    static bool leaves_before_driver;
    /* Handlers run last first, and ours must run before the driver's own, which may only now have been registered. */
    if (device >= 0 && !leaves_before_driver)
        leaves_before_driver = on_exit(leave_at_exit, NULL) == 0;
    return PyLong_FromVoidPtr(address);
}

METHOD(deallocate) {
    tw_argument address;
    if (!PyArg_ParseTuple(arguments, "K", &address.u64))
        return NULL;
    WITHOUT_GIL(tw_world_free(self->world, address.pointer, &error));
    Py_RETURN_NONE;
}

METHOD(peer) {
    tw_argument address;
    int rank = 0;
    tw_error error;
    if (!PyArg_ParseTuple(arguments, "Ki", &address.u64, &rank))
        return NULL;
    void *found = tw_world_peer(self->world, address.pointer, rank, &error);
    return found ? PyLong_FromVoidPtr(found) : tw_raise(&error);
}

METHOD(leave) {
    (void)arguments;
    WITHOUT_GIL(tw_world_leave(self->world, &error));
    joined = NULL;
    Py_RETURN_NONE;
}

METHOD(abandon) {
    const char *reason = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &reason))
        return NULL;
    tw_world_abandon(self->world, reason);
    Py_RETURN_NONE;
}

#define ENTRY(name) \
    { #name, TW_METHOD(name), METH_VARARGS, NULL }

int tw_add_world_type(PyObject *module) {
    static PyMethodDef methods[] = {
        ENTRY(place),      ENTRY(shares_node), ENTRY(barrier), ENTRY(gather),  ENTRY(allocate),
        ENTRY(deallocate), ENTRY(peer),        ENTRY(leave),   ENTRY(abandon), {0}};
    static PyType_Slot slots[] = {{Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec specification = {"tilewright._core.World", sizeof(world_object), 0, Py_TPFLAGS_DEFAULT, slots};
    tw_provide_ranks(tw_state.context);
    /* The wrappers in `signal` are written in Python, and would run pending handlers. */
    PyObject *signals = PyImport_ImportModule("_signal");
    get_handler = signals ? PyObject_GetAttrString(signals, "getsignal") : NULL;
    default_handler = get_handler ? PyObject_GetAttrString(signals, "default_int_handler") : NULL;
    Py_XDECREF(signals);
    PyObject *type = default_handler ? PyType_FromSpec(&specification) : NULL;
    int result = type ? PyModule_AddObjectRef(module, "World", type) : -1;
    Py_XDECREF(type);
    return result;
}
