/* arguments.c: numbers, tuples and the usual arrays are read here. Anything else is first put into one of four forms
 * by `convert` in tilewright.runtime._arguments. */
#include "arguments.h"

#include "arrays.h"
#include "ir/type.h"

/* The bytes of a key that are not codes. Tags from 128 up are the callers' own. */
enum { TAG_ONE = 64, TAG_NONE, TAG_BOOL, TAG_INTEGER, TAG_FLOAT, TAG_TUPLE, TAG_OBJECT, TAG_UNALIGNED };

void tw_start_reading(tw_reading *reading) {
    memset(reading, 0, offsetof(tw_reading, key));
    reading->gpu = reading->other_gpu = TW_DEVICE_ANY;
}

void tw_end_reading(tw_reading *reading) {
    Py_CLEAR(reading->objects);
    Py_CLEAR(reading->owners);
}

/* ---- The key ---- */

static bool append_to(PyObject **list_or_null, PyObject *object) {
    if (!*list_or_null && !(*list_or_null = PyList_New(0)))
        return false;
    return PyList_Append(*list_or_null, object) == 0;
}

static bool add_object(tw_reading *reading, PyObject *object) {
    return append_to(&reading->objects, object);
}

static bool move_bytes_to_objects(tw_reading *reading) {
    PyObject *bytes = PyBytes_FromStringAndSize(reading->key, (Py_ssize_t)reading->key_size);
    bool succeeded = bytes && add_object(reading, bytes);
    Py_XDECREF(bytes);
    reading->key_size = 0;
    return succeeded;
}

static inline bool add_tag(tw_reading *reading, int tag) {
    if (reading->key_size + 1 + sizeof(int64_t) > sizeof reading->key && !move_bytes_to_objects(reading))
        return false;
    reading->key[reading->key_size++] = (char)tag;
    return true;
}

bool tw_add_to_key(tw_reading *reading, int tag, int64_t bits) {
    if (!add_tag(reading, tag))
        return false;
    memcpy(reading->key + reading->key_size, &bits, sizeof bits);
    reading->key_size += sizeof bits;
    return true;
}

PyObject *tw_finish_key(tw_reading *reading) {
    if (!reading->objects)
        return PyBytes_FromStringAndSize(reading->key, (Py_ssize_t)reading->key_size);
    return move_bytes_to_objects(reading) ? PyList_AsTuple(reading->objects) : NULL;
}

/* ---- Constants ---- */

static bool read_items(tw_reading *reading, PyObject *sequence, int kind) {
    /* A copy of a list, which reading its items could change. */
    PyObject *items = PyTuple_Check(sequence) ? Py_NewRef(sequence) : PySequence_Tuple(sequence);
    bool succeeded = items && !Py_EnterRecursiveCall(" in an argument");
    if (succeeded) {
        bool is_named = PyTuple_Check(sequence) && !PyTuple_CheckExact(sequence);
        succeeded = tw_add_to_key(reading, TAG_TUPLE, 2 * PyTuple_GET_SIZE(items) + is_named) &&
                    (!is_named || add_object(reading, (PyObject *)Py_TYPE(sequence)));
        for (Py_ssize_t i = 0; succeeded && i < PyTuple_GET_SIZE(items); i++)
            succeeded = tw_read_argument(reading, PyTuple_GET_ITEM(items, i), kind);
        Py_LeaveRecursiveCall();
    }
    Py_XDECREF(items);
    return succeeded;
}

/* Python holds 1, 1.0 and True equal, and 0.0 and -0.0, but a kernel tells them apart: so types and bits count. */
static bool read_constant(tw_reading *reading, PyObject *value) {
    int overflow = 0;
    if (PyLong_CheckExact(value)) {
        int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow)
            return tw_add_to_key(reading, TAG_INTEGER, number);
    }
    if (value == Py_None)
        return add_tag(reading, TAG_NONE);
    if (PyBool_Check(value))
        return tw_add_to_key(reading, TAG_BOOL, value == Py_True);
    if (PyFloat_CheckExact(value))
        return tw_add_to_key(reading, TAG_FLOAT, (tw_argument){.f64 = PyFloat_AS_DOUBLE(value)}.i64);
    if (PyTuple_Check(value) || PyList_Check(value))
        return read_items(reading, value, TW_KIND_CONSTANT);
    if (overflow || PyUnicode_CheckExact(value))
        return add_tag(reading, TAG_OBJECT) && add_object(reading, value);
    PyObject *key = tw_ask_python("key_of_constant", value);
    bool succeeded = key && add_tag(reading, TAG_OBJECT) && add_object(reading, key);
    Py_XDECREF(key);
    return succeeded;
}

/* ---- Run-time values ---- */

static inline bool add_operand(tw_reading *reading, int code, tw_argument argument) {
    if (reading->count == TW_MAX_PARAMETERS) {
        PyErr_Format(PyExc_TypeError, "a kernel takes at most %d run-time values", TW_MAX_PARAMETERS);
        return false;
    }
    reading->operands[reading->count] = (tw_operand){.code = (uint8_t)code, .parameter = (uint16_t)reading->parameter};
    reading->arguments[reading->count++] = argument;
    return add_tag(reading, code);
}

static bool add_float(tw_reading *reading, int scalar, double value) {
    tw_argument argument = {.u64 = 0};
    if (scalar == TW_F32)
        argument.f32 = (float)value;
    else
        argument.u64 = tw_encode_float((tw_scalar)scalar, value);
    return add_operand(reading, scalar, argument);
}

static bool fits(int64_t number, bool is_past_signed, int code) {
    tw_type type = tw_scalar_type(code & TW_CODE_POINTER ? TW_U64 : (tw_scalar)code);
    int bits = tw_element_bits(type);
    if (tw_is_signed(type))
        return !is_past_signed && (number >> (bits - 1) == 0 || number >> (bits - 1) == -1);
    return bits == 64 ? is_past_signed || number >= 0 : (uint64_t)number >> bits == 0;
}

static bool read_integer(tw_reading *reading, PyObject *value, int kind) {
    if (kind >= TW_F8E4 && kind <= TW_F64) {
        double real = PyLong_AsDouble(value);
        return !PyErr_Occurred() && add_float(reading, kind, real);
    }
    if (kind == TW_BOOL || (kind > TW_KIND_CONSTANT && PyBool_Check(value)))
        return add_operand(reading, TW_BOOL, (tw_argument){.u64 = PyObject_IsTrue(value) == 1});
    int overflow = 0;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) {
        number = (int64_t)PyLong_AsUnsignedLongLong(value);
        if (PyErr_Occurred()) {
            PyErr_Format(PyExc_OverflowError, "an integer must fit in 64 bits");
            return false;
        }
    }
    if (kind == TW_KIND_INFERRED && number == 1)
        return add_tag(reading, TAG_ONE);
    if (kind > TW_KIND_CONSTANT) {
        kind = overflow ? TW_U64 : number == (int32_t)number ? TW_I32 : TW_I64;
    } else if (!fits(number, overflow, kind)) {
        PyErr_Format(PyExc_OverflowError, "%R does not fit in %s", value,
                     kind & TW_CODE_POINTER ? "an address" : tw_scalar_name((tw_scalar)kind));
        return false;
    }
    return add_operand(reading, kind, (tw_argument){.i64 = number});
}

static bool read_float(tw_reading *reading, PyObject *value, int kind) {
    if (kind > TW_KIND_CONSTANT || (kind >= TW_F8E4 && kind <= TW_F64))
        return add_float(reading, kind > TW_KIND_CONSTANT ? TW_F32 : kind, PyFloat_AS_DOUBLE(value));
    PyErr_Format(PyExc_TypeError, "%R is a float, but the parameter is declared as %s%s", value,
                 kind & TW_CODE_POINTER ? "*" : "", tw_scalar_name((tw_scalar)(kind & ~TW_CODE_POINTER)));
    return false;
}

static void add_stream(tw_reading *reading, void *stream) {
    for (int i = 0; i < reading->stream_count; i++)
        if (reading->streams[i] == stream)
            return;
    reading->streams[reading->stream_count++] = stream;
}

static bool add_array(tw_reading *reading, tw_array array, int kind) {
    /* Programs annotate arrays with the type of their elements too, which says nothing new. */
    int code = kind < TW_KIND_CONSTANT && kind & TW_CODE_POINTER ? kind : array.scalar | TW_CODE_POINTER;
    if (!add_operand(reading, code, (tw_argument){.pointer = array.address}))
        return false;
    tw_operand *operand = &reading->operands[reading->count - 1];
    operand->is_array = true;
    int device = array.device == TW_DEVICE_CPU && tw_state.is_host_as_cuda ? 0 : array.device;
    reading->has_restricted |= operand->is_read_only = array.is_read_only;
    reading->has_restricted |= operand->is_mock = device == TW_DEVICE_NONE;
    reading->has_host_array |= operand->is_on_host = device == TW_DEVICE_CPU;
    reading->has_plain_gpu_array |= device >= 0 && !array.stream;
    if (array.stream)
        add_stream(reading, array.stream);
    if (device >= 0 && reading->gpu < 0) {
        reading->gpu = device;
        reading->gpu_parameter = reading->parameter;
    } else if (device >= 0 && device != reading->gpu) {
        reading->other_gpu = device;
        reading->other_gpu_parameter = reading->parameter;
    }
    return true;
}

static int take_address(PyObject *number, void *address) {
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* Only a descriptor whose base and strides are multiples of 16 bytes gets the kernel that relies on that. */
static bool read_descriptor(tw_reading *reading, PyObject *content) {
    PyObject *constants = NULL, *base = NULL, *shape = NULL, *strides = NULL;
    int first = reading->count;
    if (!PyArg_ParseTuple(content, "OOOO", &constants, &base, &shape, &strides) || !add_tag(reading, TAG_OBJECT) ||
        !add_object(reading, constants) || !tw_read_argument(reading, base, TW_KIND_UNSPECIALISED))
        return false;
    if (reading->count != first + 1 || !reading->operands[first].is_array) {
        PyErr_SetString(PyExc_TypeError, "the base of a descriptor must be an array");
        return false;
    }
    if (!read_items(reading, shape, TW_I32))
        return false;
    int first_stride = reading->count;
    if (!read_items(reading, strides, TW_I64))
        return false;
    uint64_t bytes = tw_element_bytes(tw_scalar_type(reading->operands[first].code & ~TW_CODE_POINTER));
    uint64_t bits = reading->arguments[first].u64;
    for (int index = first_stride; index < reading->count; index++)
        bits |= reading->arguments[index].u64 * bytes;
    return bits % 16 == 0 || add_tag(reading, TAG_UNALIGNED);
}

static bool read_form(tw_reading *reading, int form, PyObject *content, int kind) {
    if (form == TW_FORM_NUMBER)
        return tw_read_argument(reading, content, kind);
    if (form == TW_FORM_CONSTANT)
        return read_constant(reading, content);
    if (form == TW_FORM_ARRAY) {
        tw_array array;
        int is_read_only = 0;
        PyObject *geometry[2], *owner = NULL;
        if (!PyArg_ParseTuple(content, "O&iipOOO&O", take_address, &array.address, &array.scalar, &array.device,
                              &is_read_only, &geometry[0], &geometry[1], take_address, &array.stream, &owner))
            return false;
        array.is_read_only = is_read_only;
        return (owner == Py_None || append_to(&reading->owners, owner)) && add_array(reading, array, kind);
    }
    return read_descriptor(reading, content);
}

bool tw_read_argument(tw_reading *reading, PyObject *value, int kind) {
    if (kind == TW_KIND_CONSTANT || value == Py_None)
        return read_constant(reading, value);
    if (PyLong_Check(value))
        return read_integer(reading, value, kind);
    if (PyFloat_CheckExact(value))
        return read_float(reading, value, kind);
    if (PyTuple_Check(value) || PyList_Check(value))
        return read_items(reading, value, kind);
    tw_array array;
    int found = tw_peek_array(value, &array);
    if (found)
        return found > 0 && add_array(reading, array, kind);
    PyObject *converted = tw_ask_python("convert", value), *content = NULL;
    int form = 0;
    bool succeeded =
        converted && PyArg_ParseTuple(converted, "iO", &form, &content) && read_form(reading, form, content, kind);
    Py_XDECREF(converted);
    return succeeded;
}

bool tw_choose_device(const tw_reading *reading, int *device) {
    *device = reading->gpu >= 0 ? reading->gpu : TW_DEVICE_CPU;
    if (reading->gpu >= 0 || reading->has_host_array)
        return true;
    PyObject *chosen = tw_ask_python("default_device", NULL);
    *device = chosen ? (int)PyLong_AsLong(chosen) : 0;
    Py_XDECREF(chosen);
    return !PyErr_Occurred();
}

/* ---- For Python, so that the types that it compiles for are the ones that a launch will pass ---- */

static PyObject *codes_of(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *value = NULL;
    int kind = 0;
    if (!PyArg_ParseTuple(arguments, "Oi", &value, &kind))
        return NULL;
    tw_reading reading;
    tw_start_reading(&reading);
    PyObject *codes = tw_read_argument(&reading, value, kind) ? PyBytes_FromStringAndSize(NULL, reading.count) : NULL;
    for (int i = 0; codes && i < reading.count; i++)
        PyBytes_AS_STRING(codes)[i] = (char)reading.operands[i].code;
    tw_end_reading(&reading);
    return codes;
}

int tw_add_argument_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"codes_of", codes_of, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
