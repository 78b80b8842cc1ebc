/* remarks.h: what a back end tells the author of a kernel about the code that it made, line by line. */
#ifndef TW_ANALYSIS_REMARKS_H
#define TW_ANALYSIS_REMARKS_H

#include "ir/ir.h"

typedef struct tw_remark {
    tw_location location; /* TW_NOWHERE if it is about the whole kernel */
    const char *text;
} tw_remark;

/* Start as `tw_remarks remarks = {.function = function}`. The list is in order of file and line. */
typedef struct tw_remarks {
    tw_function *function;
    TW_LIST(tw_remark) list;
} tw_remarks;

/* Passes copy ops, so a remark that its line has already is dropped. */
void tw_add_remark(tw_remarks *remarks, tw_location location, const char *format, ...) TW_PRINTF(3, 4);
/* One on each line, as "file:line:column: text". */
const char *tw_print_remarks(const tw_remarks *remarks);

/* "load", "store" or "atomic". */
const char *tw_access_noun(const tw_op *view);
/* Why a view is not contiguous along an axis whose stride is not 1, such as "its stride, 'n', is unknown". */
const char *tw_explain_stride(tw_function *function, const tw_op *view, int axis);
/* The name of the parameter that `value` is, perhaps converted; or NULL. */
const char *tw_parameter_behind(const tw_function *function, const tw_value *value);

#endif
