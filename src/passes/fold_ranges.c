/* fold_ranges.c: fold what the ranges of integers decide.
 *
 * iota(64) < 64 always holds, while iota(64) < n must stay. A sum that may wrap has no known range, so it decides
 * nothing. Divisors and runs are not used, so a false `multiple_of` changes no value. A false `assume` may.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "passes/passes.h"

static tw_value *decided_operand(const tw_op *op, const tw_facts *facts) {
    const tw_facts *left = &facts[op->operands[0]->id], *right = &facts[op->operands[op->operand_count - 1]->id];
    if (op->results[0]->type.scalar == TW_U64 && (left->lowest < 0 || right->lowest < 0))
        return NULL;
    switch (op->opcode) {
    case TW_OP_MIN:
    case TW_OP_MAX:
        if (left->highest <= right->lowest)
            return op->operands[op->opcode == TW_OP_MAX];
        return right->highest <= left->lowest ? op->operands[op->opcode == TW_OP_MIN] : NULL;
    case TW_OP_REM: return left->lowest >= 0 && left->highest < right->lowest ? op->operands[0] : NULL;
    case TW_OP_ABS: return left->lowest >= 0 ? op->operands[0] : NULL;
    default: return NULL;
    }
}

void tw_fold_ranges(tw_function *function) {
    const tw_facts *facts = tw_analyse_facts(function);
    TW_WALK (op, function->body) {
        if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE))
            continue;
        tw_value *result = op->results[0];
        if (!tw_is_integer(result->type) && !tw_is_bool(result->type))
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_value *simpler = decided_operand(op, facts);
        if (facts[result->id].lowest == facts[result->id].highest)
            simpler = tw_emit_broadcast(
                &cursor, tw_integer_constant(function, result->type.scalar, facts[result->id].lowest), result->type);
        if (simpler)
            tw_replace(result, simpler);
    }
    tw_apply_replacements(function);
}
