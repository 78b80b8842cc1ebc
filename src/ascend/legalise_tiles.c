/* legalise_tiles.c: move each op to the unit that can run it.
 *
 * The scalar unit has only the four operations of f32, so other arithmetic on a float scalar runs on a tile of one.
 * A tile of bools is packed into bits, so whatever rearranges or combines its elements works on bytes instead.
 */
#include "ascend/passes.h"

static bool needs_vector_unit(const tw_op *op) {
    if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->results[0]->type.rank)
        return false;
    for (const tw_op *owner = op->parent->owner; owner; owner = owner->parent->owner)
        if (tw_has_scalar_region(owner)) /* which can hold no tile, so it is left to the vendor's compiler */
            return false;
    tw_type from = op->operands[0]->type, to = op->results[0]->type;
    switch (op->opcode) {
    case TW_OP_SELECT:
    case TW_OP_BITCAST: return false;
    case TW_OP_CAST: return from.scalar == TW_BF16 || to.scalar == TW_BF16;
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_MUL:
    case TW_OP_DIV:
    case TW_OP_DIV_RN:
    case TW_OP_NEG:
    case TW_OP_EQ:
    case TW_OP_NE:
    case TW_OP_LT:
    case TW_OP_LE: return tw_is_narrow_float(from);
    default: return tw_is_float(from);
    }
}

static tw_value *on_vector_unit(tw_cursor *cursor, const tw_op *op) {
    tw_type one = tw_tile_type(op->results[0]->type, (int32_t[]){1}, 1);
    tw_value *operands[3];
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = tw_emit_broadcast(cursor, op->operands[index], one);
    tw_value *tile = tw_emit_like(cursor, op, operands, one);
    return tw_add_result(cursor->function, tw_emit_op(cursor, TW_OP_RESHAPE, &tile, 1, NULL), op->results[0]->type);
}

static tw_value *on_bytes(tw_cursor *cursor, const tw_op *op) {
    tw_value *operands[2 + TW_MAX_RANK] = {0};
    for (int index = 0; index < op->operand_count; index++) {
        tw_value *operand = op->operands[index];
        operands[index] = tw_is_bool(operand->type) ? tw_emit_convert(cursor, operand, TW_I8) : operand;
    }
    tw_value *bytes = op->regions[0] ? tw_emit_combination(cursor, op, operands[0], tw_native_combiner(op))
                                     : tw_emit_like(cursor, op, operands, tw_with_scalar(op->results[0]->type, TW_I8));
    return tw_emit_with_integer(cursor, TW_OP_NE, bytes, 0);
}

static tw_value *lower(tw_cursor *cursor, tw_op *op, void *data) {
    (void)data;
    switch (op->opcode) {
    case TW_OP_REDUCE:
    case TW_OP_SCAN: {
        tw_opcode combiner = tw_native_combiner(op);
        tw_type type = op->operands[0]->type;
        if (combiner == TW_OPCODE_COUNT)
            return NULL;
        if (tw_is_bool(type))
            return on_bytes(cursor, op);
        /* As on the other targets, a sum of halves is rounded once. */
        if (tw_is_narrow_float(type)) {
            tw_value *wide = tw_emit_convert(cursor, op->operands[0], TW_F32);
            return tw_emit_convert(cursor, tw_emit_combination(cursor, op, wide, combiner), type.scalar);
        }
        return NULL;
    }
    case TW_OP_TRANSPOSE:
    case TW_OP_CONCATENATE:
    case TW_OP_SLICE:
    case TW_OP_INSERT:
    case TW_OP_GATHER: return tw_is_bool(op->results[0]->type) ? on_bytes(cursor, op) : NULL;
    default: return needs_vector_unit(op) ? on_vector_unit(cursor, op) : NULL;
    }
}

void tw_legalise_tiles(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_rewrite_ops(function, lower, NULL);
}
