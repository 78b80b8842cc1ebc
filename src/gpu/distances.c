/* distances.c: work out the first element of each tile of indices, and those that differ from it in one index bit.
 *
 * Generated kernels take a flat index apart, as in `i % 64 * 1024 + i // 128`. No stride describes that, but it can be
 * evaluated: here the low six bits each move far, the seventh not at all, and the eighth by one element. A scalar that
 * is added counts as zero. So the result is a sample, which may only be used for prices.
 */
#include "gpu/distances.h"

#include "ir/evaluate.h"

/* The element whose index is 0, or has one bit. */
static int64_t element_of(const tw_steps *steps, uint32_t index) {
    return (int64_t)((uint64_t)steps->first + (index ? (uint64_t)steps->by_bit[__builtin_ctz(index)] : 0));
}

static bool read_operand(const tw_steps **all, const tw_op *op, int side, uint32_t index, int64_t *number) {
    const tw_value *operand = op->operands[side], *constant = tw_uniform_constant(op->operands[side]);
    if (!constant && !all[operand->id]) {
        *number = 0;
        return tw_uniform_scalar(op->operands[side]) && (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB);
    }
    *number = constant ? tw_constant_integer(constant) : element_of(all[operand->id], index);
    return true;
}

static bool evaluate(const tw_steps **all, const tw_op *op, uint32_t index, int64_t *number) {
    tw_bit_map map;
    *number = index;
    if (op->opcode == TW_OP_IOTA)
        return true;
    if (op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_TRANSPOSE)
        return tw_move_map(op, &map) && read_operand(all, op, 0, tw_map_index(&map, index), number);
    if (op->opcode == TW_OP_HINT || op->opcode == TW_OP_CAST || op->opcode == TW_OP_BITCAST)
        return tw_is_integer(op->operands[0]->type) && read_operand(all, op, 0, index, number);
    /* A sample near a bound says nothing of the tiles that are far from it. */
    if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->operand_count != 2 || op->opcode == TW_OP_MIN ||
        op->opcode == TW_OP_MAX || op->opcode == TW_OP_CALL)
        return false;
    tw_type type = tw_element_type(op->results[0]->type);
    int64_t left, right;
    uint64_t bits;
    if (!read_operand(all, op, 0, index, &left) || !read_operand(all, op, 1, index, &right) ||
        !tw_evaluate_integer(op->opcode, type, (uint64_t)left, (uint64_t)right, &bits))
        return false;
    *number = tw_element_bits(type) == 32 && tw_is_signed(type) ? (int32_t)bits : (int64_t)bits;
    return true;
}

static const tw_steps *sample(tw_arena *arena, const tw_steps **all, const tw_op *op) {
    int bits = tw_index_bits(op->results[0]->type);
    int64_t first;
    if (!evaluate(all, op, 0, &first))
        return NULL;
    tw_steps *steps = (tw_steps *)TW_NEW(arena, int64_t, 1 + bits);
    steps->first = first;
    for (int bit = 0; bit < bits; bit++) {
        int64_t number;
        if (!evaluate(all, op, 1U << bit, &number))
            return NULL;
        steps->by_bit[bit] = (int64_t)((uint64_t)number - (uint64_t)first);
    }
    return steps;
}

const tw_steps **tw_sample_steps(tw_function *function) {
    const tw_steps **all = TW_NEW(function->arena, const tw_steps *, function->value_count);
    TW_WALK (op, function->body)
        if (op->result_count == 1 && op->results[0]->type.rank && tw_is_integer(op->results[0]->type))
            all[op->results[0]->id] = sample(function->arena, all, op);
    return all;
}
