/* narrow_offsets.c: compute a view's offsets in 32 bits where their range allows.
 *
 *     offsets = add (mul (cast %byte), i64 4), (cast %low_bits)    becomes    the same sum of i32 values
 *
 * That halves their registers on a GPU, and doubles the lanes of a gather on a CPU. Only the final range matters: the
 * low half of a sum or product depends only on the low halves of its operands.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "ir/view.h"
#include "passes/passes.h"

static bool can_narrow(const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_MUL:
    case TW_OP_NEG:
    case TW_OP_SELECT:
    case TW_OP_HINT:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_TRANSPOSE: return op->results[0]->type.rank && tw_is_scalar(op->results[0]->type, TW_I64);
    default: return false;
    }
}

static bool has_wide_offsets(const tw_op *op) {
    return tw_is_view_op(op) && tw_is_scalar(op->operands[TW_VIEW_OFFSETS]->type, TW_I64);
}

static tw_value *low_half(tw_cursor *cursor, tw_value *const *halves, tw_value *value) {
    if (tw_is_bool(value->type))
        return value;
    return halves[value->id] ? halves[value->id] : tw_emit_convert(cursor, value, TW_I32);
}

static void mark_narrow(const tw_region *region, const tw_facts *facts, bool *is_wanted) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            mark_narrow(op->regions[side], facts, is_wanted);
        if (has_wide_offsets(op)) {
            int id = op->operands[TW_VIEW_OFFSETS]->id;
            is_wanted[id] |= tw_fits_i32(&facts[id]);
        }
        for (int index = 0; can_narrow(op) && is_wanted[op->results[0]->id] && index < op->operand_count; index++)
            is_wanted[op->operands[index]->id] = true;
    }
}

void tw_narrow_offsets(tw_function *function) {
    bool has_any = false;
    TW_WALK (op, function->body) {
        has_any |= has_wide_offsets(op);
        /* An `offset` widens its own operand, in the same instruction. */
        const tw_op *cast = op->opcode == TW_OP_OFFSET ? tw_defined_by(op->operands[1], TW_OP_CAST) : NULL;
        if (cast && tw_is_scalar(cast->operands[0]->type, TW_I32))
            op->operands[1] = cast->operands[0];
    }
    if (!has_any)
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    bool *is_wanted = TW_NEW(function->arena, bool, function->value_count);
    tw_value **halves = TW_NEW(function->arena, tw_value *, function->value_count);
    mark_narrow(function->body, facts, is_wanted);
    TW_WALK (op, function->body) {
        tw_cursor cursor = tw_cursor_before(function, op);
        if (has_wide_offsets(op) && tw_fits_i32(&facts[op->operands[TW_VIEW_OFFSETS]->id]))
            op->operands[TW_VIEW_OFFSETS] = low_half(&cursor, halves, op->operands[TW_VIEW_OFFSETS]);
        if (!can_narrow(op) || !is_wanted[op->results[0]->id])
            continue;
        tw_value *operands[3];
        for (int index = 0; index < op->operand_count; index++)
            operands[index] = low_half(&cursor, halves, op->operands[index]);
        halves[op->results[0]->id] = tw_emit(&cursor, op->opcode, tw_with_scalar(op->results[0]->type, TW_I32),
                                             operands, op->operand_count, &op->attributes);
    }
}
