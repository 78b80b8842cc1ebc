/* separate_sums.c: leave a dot its accumulator only where the sum can stay in the cube from start to end.
 *
 *     %next = dot %a, %b, %sum        ->        %product = dot %a, %b, 0        %next = add %sum, %product
 *
 * The cube can start a sum from zero, or from one product, and go on adding to it through one loop. For any other
 * accumulator the vendor's compiler must move the sum between the cube and the lanes, which it often fails to do across
 * branches and nested loops. Here the lanes own such a sum, and only products come from the cube.
 */
#include "ascend/passes.h"

static bool stays_in_cube(const tw_op *dot, const int *uses) {
    tw_value *sum = dot->operands[2];
    const tw_op *loop = dot->parent->owner;
    if (tw_is_zero(sum))
        return true;
    if (sum->region != dot->parent || !loop || loop->opcode != TW_OP_FOR)
        return false;
    tw_carried carried = tw_carried_by(loop, tw_carried_index(sum));
    const tw_op *earlier = tw_defined_by(*carried.initial, TW_OP_DOT);
    bool follows_product = earlier && tw_is_zero(earlier->operands[2]) && uses[earlier->results[0]->id] == 1;
    return (follows_product || tw_is_zero(*carried.initial)) && *carried.yielded == dot->results[0] &&
           uses[sum->id] == 1 && uses[dot->results[0]->id] == 1;
}

static tw_value *separate(tw_cursor *cursor, tw_op *op, void *is_kept) {
    if (op->opcode != TW_OP_DOT || ((const bool *)is_kept)[op->id])
        return NULL;
    tw_type type = op->results[0]->type;
    tw_value *operands[] = {op->operands[0], op->operands[1], tw_emit_zeros(cursor, type)};
    return tw_emit_binary(cursor, TW_OP_ADD, op->operands[2], tw_emit_like(cursor, op, operands, type));
}

void tw_separate_sums(tw_function *function, const tw_chip *chip) {
    (void)chip;
    const int *uses = tw_count_uses(function);
    bool *is_kept = TW_NEW(function->arena, bool, function->op_count);
    TW_WALK (op, function->body)
        is_kept[op->id] = op->opcode == TW_OP_DOT && stays_in_cube(op, uses);
    tw_rewrite_ops(function, separate, is_kept);
}
