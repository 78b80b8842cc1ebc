/* library.c: calls of CUDA's mathematics library. Those that kernels use most become ops, and so run on vectors. */
#include "cpu/library.h"

#include <string.h>

#include "passes/library_calls.h"

/* A function takes `count` operands of type `operand`, unless `parameters` lists them. */
static const struct {
    const char *name, *result, *parameters, *operand;
    int count;
} functions[] = {
#define FUNCTION(name, result, parameters, body) {#name, #result, #parameters, NULL, 0},
#define REAL(name, count, body) {#name, "f64", NULL, "f64", count}, {#name "f", "f32", NULL, "f32", count},
#define IN_MODE(name, result, count, operand) {name, #result, NULL, #operand, count},
#define ROUNDED(name, result, count, operand, body) \
    IN_MODE(#name "_rn", result, count, operand)    \
    IN_MODE(#name "_rz", result, count, operand)    \
    IN_MODE(#name "_rd", result, count, operand) IN_MODE(#name "_ru", result, count, operand)
#include "cpu/library.def"
};

int tw_library_index(const char *name) {
    for (int index = 0; index < TW_COUNT(functions); index++)
        if (!strcmp(functions[index].name, name))
            return index;
    return -1;
}

const char *tw_library_helper(const char *name) {
    static const char *const helpers[][2] = {{"rint", "rint rintf nearbyint nearbyintf "},
                                             {"round", "round roundf "},
                                             {"trunc", "trunc truncf "},
                                             {"copysign", "copysign copysignf "},
                                             {"log10", "log10f fast_log10f "},
                                             {"pow", "powf fast_powf "},
                                             {"tan", "tanf fast_tanf "}};
    static const char *const of_f32[] = {"log1p", "expm1", "asin",  "acos",  "atan", "atan2",  "sinh", "cosh",
                                         "asinh", "acosh", "atanh", "hypot", "fmod", "erfinv", "erfc"};
    for (int index = 0; index < TW_COUNT(helpers); index++)
        if (tw_is_among(name, helpers[index][1]))
            return helpers[index][0];
    for (int index = 0; index < TW_COUNT(of_f32); index++)
        if (!strncmp(name, of_f32[index], strlen(of_f32[index])) && !strcmp(name + strlen(of_f32[index]), "f"))
            return of_f32[index];
    return NULL;
}

/* Integers of one width are passed alike, whatever their signs. */
static bool is_passed_as(tw_type type, const char *name) {
    const char *own = tw_scalar_name(type.scalar);
    return !tw_is_pointer(type) && tw_element_bits(type) >= 32 && (own[0] == 'f') == (name[0] == 'f') &&
           !strncmp(own + 1, name + 1, 2);
}

static bool has_signature(const tw_op *call, int index) {
    const char *parameter = functions[index].parameters;
    int count = functions[index].count;
    for (const char *at = parameter; at && *at; at++)
        count += *at == '(' || *at == ',';
    bool matches = count == call->operand_count && is_passed_as(call->results[0]->type, functions[index].result);
    for (int position = 0; position < count && matches; position++) {
        if (parameter)
            parameter = position ? strchr(parameter, ',') + 2 : parameter + 1;
        matches = is_passed_as(call->operands[position]->type, parameter ? parameter : functions[index].operand);
    }
    return matches;
}

tw_value *tw_expand_library_call(tw_cursor *cursor, tw_op *call) {
    const char *name = call->attributes.text;
    tw_value *simple = tw_simplify_library_call(cursor, call);
    if (simple)
        return simple;
    int index = tw_library_index(name);
    if (index < 0 || !has_signature(call, index))
        tw_fail(cursor->function->arena, TW_ERROR_UNSUPPORTED, call->location, "the CPU has no library function %s%s",
                name, index < 0 ? "" : " for these types");
    return NULL;
}
