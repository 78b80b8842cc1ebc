/* arrays.c: NumPy's arrays are read in place, and others through DLPack. Both layouts are stable binary interfaces, so
 * the few fields that we need are declared here, and the build needs neither project's headers. */
#include "arrays.h"

typedef struct numpy_array {
    PyObject ob_base;
    void *data;
    int rank;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} numpy_array;

enum { NUMPY_ALIGNED = 0x100, NUMPY_WRITEABLE = 0x400 };

typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_versioned_tensor {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned_tensor;

typedef struct dlpack_exchange {
    uint32_t major, minor;
    const struct dlpack_exchange *older;
    void *allocate, *export_owned, *import_owned;
    int (*borrow)(void *object, dlpack_tensor *tensor); /* may be NULL */
} dlpack_exchange;

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };
enum { DLPACK_READ_ONLY = 1, DLPACK_COPIED = 2 };

/* -1 for a type that kernels do not have. */
static int dlpack_scalar(const dlpack_tensor *tensor) {
    static const struct {
        uint8_t code, bits, scalar;
    } types[] = {{2, 32, TW_F32},  {4, 16, TW_BF16},   {2, 16, TW_F16}, {0, 32, TW_I32},  {0, 64, TW_I64},
                 {6, 8, TW_BOOL},  {0, 8, TW_I8},      {1, 8, TW_U8},   {2, 64, TW_F64},  {0, 16, TW_I16},
                 {1, 16, TW_U16},  {1, 32, TW_U32},    {1, 64, TW_U64}, {10, 8, TW_F8E4}, {11, 8, TW_F8E4B8},
                 {12, 8, TW_F8E5}, {13, 8, TW_F8E5B16}};
    for (size_t i = 0; tensor->lanes == 1 && i < Py_ARRAY_LENGTH(types); i++)
        if (types[i].code == tensor->code && types[i].bits == tensor->bits)
            return types[i].scalar;
    return -1;
}

static bool read_dlpack(const dlpack_tensor *tensor, tw_array *array) {
    bool is_cuda = tensor->device_type == DLPACK_CUDA || tensor->device_type == DLPACK_CUDA_MANAGED;
    *array = (tw_array){.address = tensor->data ? tensor->data + tensor->byte_offset : NULL,
                        .scalar = dlpack_scalar(tensor),
                        .device = is_cuda ? tensor->device_index : TW_DEVICE_CPU};
    return array->scalar >= 0 &&
           (is_cuda || tensor->device_type == DLPACK_CPU || tensor->device_type == DLPACK_CUDA_HOST);
}

/* ---- Python's answers about classes and dtypes, remembered ---- */

typedef struct answer {
    PyObject *subject; /* held, so that its address is not reused */
    union {
        const dlpack_exchange *exchange;
        int scalar;
    };
    bool is_numpy, is_torch;
} answer;

enum { ANSWER_COUNT = 64 };

/* Two places for each subject, the newer first. */
static answer *places_for(PyObject *subject) {
    static answer answers[ANSWER_COUNT][2];
    return answers[(uintptr_t)subject * 0x9E3779B97F4A7C15ull >> 58];
}

static bool recall(PyObject *subject, answer *found) {
    answer *places = places_for(subject);
    *found = places[places[0].subject != subject];
    return found->subject == subject;
}

static void remember(answer fresh) {
    answer *places = places_for(fresh.subject);
    PyObject *forgotten = places[1].subject;
    Py_INCREF(fresh.subject);
    places[1] = places[0];
    places[0] = fresh;
    Py_XDECREF(forgotten);
}

/* The members of torch's base class, for what DLPack's table cannot be trusted with; and last the table, or None. */
enum { TORCH_DATA_PTR, TORCH_GET_DEVICE, TORCH_IS_NEG, TORCH_DTYPE, TORCH_IS_CUDA, TORCH_EXCHANGE };
static PyObject *torch_members;

static bool learn_class(PyObject *class, answer *found) {
    PyObject *reply = tw_ask_python("reader_of", class);
    if (!reply)
        return false;
    *found = (answer){.subject = class, .is_numpy = reply == Py_True};
    PyObject *capsule = reply;
    if (PyTuple_Check(reply)) {
        found->is_torch = true;
        capsule = PyTuple_GET_ITEM(reply, TORCH_EXCHANGE);
        if (!torch_members)
            torch_members = Py_NewRef(reply);
    }
    if (PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
        const dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
        while (exchange && exchange->major > 1)
            exchange = exchange->older;
        found->exchange = exchange && exchange->major == 1 && exchange->borrow ? exchange : NULL;
    }
    Py_DECREF(reply);
    remember(*found);
    return true;
}

static bool learn_dtype(PyObject *dtype, answer *found) {
    PyObject *reply = tw_ask_python("scalar_of", dtype);
    if (!reply)
        return false;
    *found = (answer){.subject = dtype, .scalar = (int)PyLong_AsLong(reply)};
    Py_DECREF(reply);
    remember(*found);
    return true;
}

/* Python will meet the same trouble, and can say more. */
static int leave_to_python(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return -1;
    PyErr_Clear();
    return 0;
}

static PyObject *ask_torch(PyObject *tensor, int index) {
    PyObject *member = PyTuple_GET_ITEM(torch_members, index);
    if (index < TORCH_DTYPE)
        return PyObject_CallOneArg(member, tensor);
    return Py_TYPE(member)->tp_descr_get(member, tensor, (PyObject *)Py_TYPE(tensor));
}

static int peek_torch(PyObject *tensor, tw_array *array) {
    PyObject *address = ask_torch(tensor, TORCH_DATA_PTR);
    PyObject *device = address ? ask_torch(tensor, TORCH_GET_DEVICE) : NULL;
    PyObject *dtype = device ? ask_torch(tensor, TORCH_DTYPE) : NULL, *is_cuda = NULL;
    answer found;
    bool is_read = dtype && (recall(dtype, &found) || learn_dtype(dtype, &found));
    if (is_read) {
        *array = (tw_array){
            .address = PyLong_AsVoidPtr(address), .scalar = found.scalar, .device = (int)PyLong_AsLong(device)};
        is_read = array->address && !PyErr_Occurred() &&
                  (array->device == TW_DEVICE_CPU || (is_cuda = ask_torch(tensor, TORCH_IS_CUDA)) == Py_True);
    }
    Py_XDECREF(address);
    Py_XDECREF(device);
    Py_XDECREF(dtype);
    Py_XDECREF(is_cuda);
    return is_read ? 1 : leave_to_python();
}

static int peek_dlpack(PyObject *object, const dlpack_exchange *exchange, tw_array *array) {
    dlpack_tensor tensor;
    if (exchange->borrow(object, &tensor) != 0)
        return leave_to_python();
    bool is_empty = false;
    for (int axis = 0; !tensor.data && axis < tensor.rank; axis++)
        is_empty |= tensor.shape[axis] == 0;
    return read_dlpack(&tensor, array) && (array->address || is_empty); /* any other with no memory is a fake */
}

/* `z.conj().imag` is a view whose memory holds the opposite of its values. Asking torch costs a tenth of a launch for
 * each tensor, so the bit is read in place, once Python has found where this build of torch keeps it. */
static bool may_be_negated(PyObject *tensor) {
    static Py_ssize_t to_body, to_keys;
    static unsigned long long mask;
    static bool has_asked;
    if (!has_asked) {
        PyObject *place = tw_ask_python("locate_negative_bit", tensor);
        has_asked = place && (place == Py_None || PyArg_ParseTuple(place, "nnK", &to_body, &to_keys, &mask));
        Py_XDECREF(place);
        if (!has_asked)
            return true;
    }
    if (mask)
        return *(const uint64_t *)(*(char *const *)((const char *)tensor + to_body) + to_keys) & mask;
    PyObject *is_negated = ask_torch(tensor, TORCH_IS_NEG);
    Py_XDECREF(is_negated);
    return is_negated != Py_False;
}

int tw_peek_array(PyObject *object, tw_array *array) {
    PyObject *class = (PyObject *)Py_TYPE(object);
    answer found;
    if (!recall(class, &found) && !learn_class(class, &found))
        return -1;
    if (found.is_numpy) {
        const numpy_array *numpy = (numpy_array *)object;
        if (!recall(numpy->dtype, &found) && !learn_dtype(numpy->dtype, &found))
            return -1;
        *array = (tw_array){numpy->data, found.scalar, TW_DEVICE_CPU, !(numpy->flags & NUMPY_WRITEABLE), NULL};
        return (numpy->flags & NUMPY_ALIGNED) != 0;
    }
    int outcome = found.exchange   ? peek_dlpack(object, found.exchange, array)
                  : found.is_torch ? peek_torch(object, array)
                                   : 0;
    return outcome > 0 && found.is_torch && may_be_negated(object) ? leave_to_python() : outcome;
}

/* ---- For Python ---- */

static PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = numbers ? PyTuple_New(count) : Py_NewRef(Py_None);
    for (int i = 0; tuple && numbers && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (number)
            PyTuple_SET_ITEM(tuple, i, number);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *open_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    bool is_versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
    const void *pointer = PyCapsule_GetPointer(capsule, is_versioned ? "dltensor_versioned" : "dltensor");
    if (!pointer)
        return NULL;
    const dlpack_versioned_tensor *versioned = is_versioned ? pointer : NULL;
    if (versioned && (versioned->major != 1 || versioned->flags & DLPACK_COPIED))
        return PyErr_Format(PyExc_TypeError, "its DLPack export is a copy, or of an unknown version");
    const dlpack_tensor *tensor = versioned ? &versioned->tensor : pointer;
    tw_array array;
    if (!read_dlpack(tensor, &array))
        return PyErr_Format(PyExc_TypeError, "kernels cannot use DLPack type %d of %d bits on device type %d",
                            tensor->code, tensor->bits, tensor->device_type);
    return Py_BuildValue("NiiONN", PyLong_FromVoidPtr(array.address), array.scalar, array.device,
                         versioned && versioned->flags & DLPACK_READ_ONLY ? Py_True : Py_False,
                         tuple_of(tensor->shape, tensor->rank), tuple_of(tensor->strides, tensor->rank));
}

int tw_add_array_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"open_dlpack", open_dlpack, METH_O, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
