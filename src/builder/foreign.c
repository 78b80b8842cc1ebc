/* foreign.c: operations whose meaning lies outside the IR: library calls, inline PTX and promises. */
#include <string.h>

#include "builder/state.h"

static void check_symbol(tw_builder *builder, const char *symbol) {
    if (!symbol || !*symbol || symbol[strspn(symbol, TW_SYMBOL_LETTERS)])
        TW_REFUSE(builder, "'%s' is not the name of a library function", symbol ? symbol : "");
}

tw_value *tw_build_library_call(tw_builder *builder, const char *symbol, tw_value *const *operands, int count,
                                tw_scalar result) {
    TW_ENTER(builder, NULL);
    check_symbol(builder, symbol);
    if (count < 1)
        TW_REFUSE(builder, "%s needs an operand", symbol);
    tw_value **values = tw_settle_all(builder, operands, count);
    tw_type type = tw_checked_type(builder, tw_with_scalar(tw_broadcast_together(builder, values, count), result));
    tw_attributes attributes = {.text = tw_intern(builder->cursor.function, symbol)};
    return tw_emit(&builder->cursor, TW_OP_CALL, type, values, count, &attributes);
}

bool tw_build_assembly(tw_builder *builder, const char *text, const char *constraints, bool is_pure, int pack,
                       tw_value *const *operands, int operand_count, const tw_type *result_types, tw_value **results,
                       int result_count) {
    TW_ENTER(builder, false);
    tw_function *function = builder->cursor.function;
    if (!text || !constraints || pack < 1)
        TW_REFUSE(builder, "inline assembly needs its text, its constraints and a positive pack");
    tw_value **values = tw_settle_all(builder, operands, operand_count);
    tw_type shaped = tw_broadcast_together(builder, values, operand_count);
    tw_attributes attributes = {.text = tw_intern(function, text),
                                .constraints = tw_intern(function, constraints),
                                .is_pure = is_pure,
                                .pack = pack};
    tw_op *op = tw_emit_op(&builder->cursor, TW_OP_ASSEMBLY, values, operand_count, &attributes);
    for (int index = 0; index < result_count; index++)
        results[index] =
            tw_add_result(function, op, tw_checked_type(builder, tw_with_shape(result_types[index], shaped)));
    return true;
}

/* C passes a bool as a byte. */
static tw_type type_in_c(tw_builder *builder, const char *symbol, tw_type type) {
    if (type.rank || (tw_is_float(type) && tw_element_bits(type) < 32))
        TW_REFUSE(builder, "%s cannot take or give %s: only single pointers, integers, fp32 and fp64", symbol,
                  tw_describe(builder, type));
    return tw_is_bool(type) ? tw_scalar_type(TW_U8) : type;
}

bool tw_build_extern(tw_builder *builder, const char *library, const char *symbol, bool is_pure,
                     tw_value *const *operands, int operand_count, const tw_type *result_types, tw_value **results,
                     int result_count) {
    TW_ENTER(builder, false);
    tw_function *function = builder->cursor.function;
    check_symbol(builder, symbol);
    if (!library || !*library)
        TW_REFUSE(builder, "%s needs the path of the library that defines it", symbol);
    tw_value **values = tw_settle_all(builder, operands, operand_count);
    for (int index = 0; index < operand_count; index++)
        values[index] = tw_cast_value(builder, values[index], type_in_c(builder, symbol, values[index]->type));
    tw_attributes attributes = {
        .text = tw_intern(function, symbol), .constraints = tw_intern(function, library), .is_pure = is_pure};
    tw_op *op = tw_emit_op(&builder->cursor, TW_OP_EXTERN, values, operand_count, &attributes);
    for (int index = 0; index < result_count; index++) {
        tw_type type = tw_checked_type(builder, result_types[index]);
        results[index] = tw_cast_value(builder, tw_add_result(function, op, type_in_c(builder, symbol, type)), type);
    }
    return true;
}

tw_value *tw_build_hint(tw_builder *builder, tw_value *value, tw_hint hint, const int32_t *amounts, int count) {
    TW_ENTER(builder, NULL);
    tw_value *operand = tw_settle(builder, value);
    if (count != tw_max(operand->type.rank, 1))
        TW_REFUSE(builder, "a hint on %s needs one amount for each axis, not %d", tw_describe(builder, operand->type),
                  count);
    bool is_binding = hint == TW_HINT_ALIGNED;
    tw_attributes attributes = {.hint = is_binding ? TW_HINT_MULTIPLE_OF : hint, .is_binding = is_binding};
    bool is_bound = hint == TW_HINT_AT_LEAST || hint == TW_HINT_AT_MOST;
    if (is_bound && !tw_can_bound(operand->type))
        TW_REFUSE(builder, "only an integer scalar, and not u64, takes a bound, but this is %s",
                  tw_describe(builder, operand->type));
    for (int axis = 0; axis < count; axis++) {
        if (amounts[axis] < 1 && !is_bound)
            TW_REFUSE(builder, "the amounts of a hint must be positive");
        attributes.list[axis] = amounts[axis];
    }
    if (tw_is_float(operand->type))
        return operand;
    return tw_emit(&builder->cursor, TW_OP_HINT, operand->type, &operand, 1, &attributes);
}

bool tw_build_assume(tw_builder *builder, tw_value *condition) {
    TW_ENTER(builder, false);
    tw_value *holds = tw_coerce(builder, condition, tw_scalar_type(TW_BOOL));
    tw_emit_op(&builder->cursor, TW_OP_ASSUME, &holds, 1, NULL);
    return true;
}
