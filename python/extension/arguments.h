/* arguments.h: read a launch's Python values once, into the words that the kernel takes and the key that finds it. */
#ifndef TW_EXTENSION_ARGUMENTS_H
#define TW_EXTENSION_ARGUMENTS_H

#include "state.h"

/* A code is the type of a run-time argument: a tw_scalar, with TW_CODE_POINTER for a pointer to one. A kind says how a
 * parameter takes its value: as the type of a code, or in one of the ways below. */
enum {
    TW_CODE_POINTER = 32,
    TW_KIND_CONSTANT = 64,
    TW_KIND_INFERRED,     /* from the value; an integer 1 is compiled in */
    TW_KIND_UNSPECIALISED /* from the value, and that is all */
};

/* What Python's `convert` found an argument to be. */
enum { TW_FORM_NUMBER, TW_FORM_CONSTANT, TW_FORM_ARRAY, TW_FORM_DESCRIPTOR };

typedef struct tw_operand {
    uint8_t code;
    bool is_array, is_read_only, is_on_host, is_mock;
    uint16_t parameter; /* of the Python function */
} tw_operand;

typedef struct tw_reading {
    int parameter; /* the one being read; the caller sets it */
    int count;
    int gpu, gpu_parameter;              /* the device of the first array on a GPU, or TW_DEVICE_ANY */
    int other_gpu, other_gpu_parameter;  /* of one on another GPU */
    bool has_host_array, has_restricted; /* an array that is read-only or a mock */
    bool has_plain_gpu_array;            /* one that names no stream */
    int stream_count;
    PyObject *owners; /* a list of what keeps some arrays' memory alive, or NULL */
    /* The key: a byte for each type, the bits of simple constants, and a list of all other constants. */
    PyObject *objects;
    size_t key_size;
    char key[1024];
    tw_argument arguments[TW_MAX_PARAMETERS];
    tw_operand operands[TW_MAX_PARAMETERS];
    void *streams[TW_MAX_PARAMETERS]; /* that the arrays name, each once */
} tw_reading;

void tw_start_reading(tw_reading *reading);
void tw_end_reading(tw_reading *reading);

/* These return false, or NULL, with an exception set. */
bool tw_read_argument(tw_reading *reading, PyObject *value, int kind);
bool tw_add_to_key(tw_reading *reading, int tag, int64_t bits);
PyObject *tw_finish_key(tw_reading *reading);
/* The device that the arrays read so far call for. */
bool tw_choose_device(const tw_reading *reading, int *device);

/* Returns 0, or -1 with an exception set. */
int tw_add_argument_functions(PyObject *module);

#endif
