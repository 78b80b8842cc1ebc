/* arrays.h: the address, element type and device of the arrays that launches meet most, read with no Python call. */
#ifndef TW_EXTENSION_ARRAYS_H
#define TW_EXTENSION_ARRAYS_H

#include "state.h"

typedef struct tw_array {
    void *address;
    int scalar; /* a tw_scalar */
    int device;
    bool is_read_only;
    void *stream; /* on which its contents will be ready; NULL if it names none */
} tw_array;

/* 1 if `array` was filled in, 0 if the object must be left to Python, and -1 with an exception set. */
int tw_peek_array(PyObject *object, tw_array *array);

/* Returns 0, or -1 with an exception set. */
int tw_add_array_functions(PyObject *module);

#endif
