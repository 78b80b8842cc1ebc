/* cores.c: build the ops that only the Ascend back end takes. The verifier checks their types when the kernel ends. */
#include "ascend/cores.h"

#include "builder/state.h"

void tw_builder_target_ascend(tw_builder *builder) {
    builder->is_for_ascend = true;
}

tw_value *tw_build_insert(tw_builder *builder, tw_value *whole, tw_value *part, tw_value *const *starts,
                          const int32_t *steps, int rank) {
    TW_ENTER(builder, NULL);
    tw_value *operands[2 + TW_MAX_RANK] = {tw_settle(builder, whole), tw_settle(builder, part)};
    tw_type type = operands[0]->type;
    if (rank != type.rank || rank != operands[1]->type.rank)
        TW_REFUSE(builder, "a part of %s needs %d axes", tw_describe(builder, type), type.rank);
    tw_attributes attributes = tw_place_part(builder, type, operands[1]->type, starts, steps, operands + 2);
    return tw_emit(&builder->cursor, TW_OP_INSERT, type, operands, 2 + rank, &attributes);
}

tw_value *tw_build_sort(tw_builder *builder, tw_value *tile, bool descends) {
    TW_ENTER(builder, NULL);
    tile = tw_settle(builder, tile);
    return tw_emit(&builder->cursor, TW_OP_SORT, tile->type, &tile, 1, &(tw_attributes){.reverse = descends});
}

static void emit_named(tw_builder *builder, tw_opcode opcode, tw_value *value, const char *text, const char *detail) {
    tw_function *function = builder->cursor.function;
    tw_attributes attributes = {.text = tw_intern(function, text), .constraints = tw_intern(function, detail)};
    tw_emit_op(&builder->cursor, opcode, &value, value != NULL, &attributes);
}

bool tw_build_annotation(tw_builder *builder, tw_value *value_or_null, const char *name, const char *setting) {
    TW_ENTER(builder, false);
    emit_named(builder, TW_OP_ANNOTATE, value_or_null ? tw_settle(builder, value_or_null) : NULL, name, setting);
    return true;
}

bool tw_build_event(tw_builder *builder, const char *action, const char *units, tw_value *number) {
    TW_ENTER(builder, false);
    emit_named(builder, TW_OP_EVENT, tw_coerce(builder, number, tw_scalar_type(TW_I32)), action, units);
    return true;
}

bool tw_uses_cube(const tw_function *function) {
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_DOT || op->opcode == TW_OP_DOT_SCALED)
            return true;
    return false;
}

void tw_refuse_ascend_ops(tw_function *function) {
    TW_WALK (op, function->body)
        if (tw_op_has(op, TW_OP_IS_ASCEND) || op->attributes.on_floats)
            tw_fail(function->arena, TW_ERROR_UNSUPPORTED, op->location, "only the Ascend back end takes this `%s`",
                    tw_op_table[op->opcode].name);
}
