/* builder_objects.h: what the builder's methods need to take their arguments from Python and hand back results.
 *
 * Every function here that fails has set a Python exception.
 */
#ifndef TW_EXTENSION_BUILDER_OBJECTS_H
#define TW_EXTENSION_BUILDER_OBJECTS_H

#include "errors.h"

#include <tilewright/builder.h>

typedef struct builder_object {
    PyObject ob_base;
    tw_builder *builder;       /* NULL once finished */
    PyTypeObject *value_class; /* the subclass of Value that results are made as */
} builder_object;

typedef struct value_list {
    tw_value **items;
    int count;
} value_list;

typedef struct axis_list {
    int32_t items[TW_MAX_RANK];
    int count;
} axis_list;

static inline void tw_release_values(value_list *list) {
    PyMem_Free((void *)list->items);
}

/* Declares an empty list that is freed at the end of its block. */
#define TW_VALUE_LIST(name) __attribute__((cleanup(tw_release_values))) value_list name = {NULL, 0}

extern PyTypeObject tw_value_class;

/* Whether the builder is unfinished. Taking values checks this too. */
bool tw_is_building(builder_object *self);
/* A Value of this builder, or a Python number as a literal. */
bool tw_take_value(builder_object *self, PyObject *object, tw_value **value);
/* The same, with None as NULL. */
bool tw_take_optional(builder_object *self, PyObject *object, tw_value **value);
bool tw_take_values(builder_object *self, PyObject *sequence, value_list *list);
bool tw_reserve_values(value_list *list, Py_ssize_t count);

/* Converters for the "O&" format: to an axis_list, a tw_type and a tw_access. */
int tw_take_axes(PyObject *sequence, void *list);
int tw_take_type(PyObject *layout, void *type);
int tw_take_access(PyObject *options, void *access);

/* These raise the builder's error if given NULL or false. */
PyObject *tw_give_value(builder_object *self, tw_value *value);
PyObject *tw_give_values(builder_object *self, bool succeeded, const value_list *list);
PyObject *tw_give_nothing(builder_object *self, bool succeeded);

#endif
