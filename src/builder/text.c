/* text.c: a kernel from IR text, finished as the builder finishes its own. */
#include "analysis/effects.h"

static void record_access(void *data) {
    tw_function *function = data;
    if (function->warps)
        tw_fail(function->arena, TW_ERROR_ARGUMENT, function->body->first->location,
                "this is a dump of the GPU level, which cannot be compiled again: use the kernel's IR as written");
    tw_record_parameter_access(function);
}

tw_function *tw_function_parse(const char *text, size_t length, const char *file, tw_error *error) {
    tw_function *function = tw_parse(text, length, file, error);
    if (!function || tw_protect(function->arena, error, record_access, function))
        return function;
    tw_function_destroy(function);
    return NULL;
}
