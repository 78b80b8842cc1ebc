/* call.h: one call of a jitted function, with its values sorted into the slots of the function's Binder.
 *
 * A Binder has one slot for each parameter of the function, and then one for each launch option.
 */
#ifndef TW_EXTENSION_CALL_H
#define TW_EXTENSION_CALL_H

#include "arguments.h"

/* The options begin with these, which do not affect the code. */
enum { TW_OPTION_STREAM, TW_OPTION_THREADS, TW_FIRST_CODE_OPTION, TW_MAX_OPTIONS = 32 };

typedef struct binder_object {
    PyObject ob_base;
    PyObject *name;          /* of the function */
    PyObject *slot_names;    /* a tuple */
    PyObject *slots_by_name; /* a dict; where a parameter has the name of an option, it gives the parameter */
    PyObject *defaults;      /* a dict, by name */
    PyObject *kinds;         /* bytes, one for each parameter */
    PyObject *table;         /* a dict from a key to what `specialise` returned for it */
    PyObject *specialise;
    int parameter_count, positional_count, slot_count;
    int namesakes[TW_MAX_OPTIONS]; /* for each option: the parameter of that name, or -1 */
} binder_object;

typedef struct tw_call {
    binder_object *binder;
    bool is_announced;                                   /* the caller sees to the launch hooks and torch's profiler */
    PyObject *slots[TW_MAX_PARAMETERS + TW_MAX_OPTIONS]; /* owned; NULL when not given */
} tw_call;

/* Whatever fails here returns false or NULL with an exception set. */

/* From the arguments of a vectorcall. The call must be released, even on failure. */
bool tw_bind(tw_call *call, binder_object *binder, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords);
void tw_release_call(tw_call *call);
/* -1 with an exception set for an unknown name. */
int tw_find_slot(const binder_object *binder, PyObject *name);
/* Give a slot a value, as the keyword `name` would. The last, for a dialect's options, holds a chain of tuples: a name,
 * its value, and what was there before or None. */
bool tw_fill_slot(tw_call *call, int slot, PyObject *name, PyObject *value);
/* The values given so far and the defaults of the rest, by name. */
PyObject *tw_call_as_dict(const tw_call *call);
/* Read one parameter's slot, naming it in any error. */
bool tw_read_slot(const tw_call *call, tw_reading *reading, int slot);

#endif
