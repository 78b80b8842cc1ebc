/* orient.c: swap the two axes of every tile in a kernel whose memory is contiguous along the first.
 *
 * Vectors lie along the last axis. A sum down the columns of a matrix is often written with tiles of [columns, rows],
 * since on a GPU either way is as good. Here each such load would be transposed in registers, on every trip. If no op
 * of the kernel cares which axis is which, it is cheaper to transpose the whole kernel.
 */
#include "cpu/legalise.h"

enum { FEWEST_LANES = 8, GUESSED_TRIPS = 8, HEAVIEST = 1 << 20 };

int tw_contiguity(const tw_view *view, int axis) {
    bool is_unit = tw_is_integer_constant(view->stride[axis], 1);
    if (!view->offsets->type.rank || view->offsets->type.shape[axis] == 1)
        return is_unit ? 2 : 0;
    return is_unit || tw_is_integer_constant(view->stride[axis], 0);
}

static int highest_rank(const tw_op *op) {
    int rank = 0;
    for (int index = 0; index < op->operand_count + op->result_count; index++)
        rank = (int)tw_max(
            rank,
            (index < op->operand_count ? op->operands[index] : op->results[index - op->operand_count])->type.rank);
    return rank;
}

static bool can_swap(const tw_op *op) {
    if (highest_rank(op) != 2)
        return highest_rank(op) < 2;
    if (op->opcode == TW_OP_RESHAPE)
        return tw_squeezed(op->operands[0]->type).rank < 2 && tw_squeezed(op->results[0]->type).rank < 2;
    return tw_op_has(op, TW_OP_IS_ELEMENTWISE) || tw_is_view_op(op) || op->regions[0] || op->opcode == TW_OP_YIELD ||
           op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_TRANSPOSE || op->opcode == TW_OP_ASSERT;
}

/* The elements that would become contiguous along the lanes, less those that would cease to be. */
static int64_t gain_in(const tw_region *region, int64_t weight) {
    int64_t gain = 0;
    TW_EACH_OP (op, region) {
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            gain += gain_in(op->regions[index], tw_is_loop(op) ? tw_min(weight * GUESSED_TRIPS, HEAVIEST) : weight);
        if (!tw_is_view_op(op))
            continue;
        tw_view view = tw_view_of(op);
        if (view.type.rank != 2 || tw_squeezed(view.type).rank != 2)
            continue;
        int first = view.type.shape[0] < FEWEST_LANES ? -1 : tw_contiguity(&view, 0), last = tw_contiguity(&view, 1);
        gain += weight * tw_element_count(view.type) * ((first > last) - (first < last));
    }
    return gain;
}

static void swap_axes(tw_value *value) {
    int32_t *shape = value->type.shape, first = shape[0];
    if (value->type.rank == 2) {
        shape[0] = shape[1];
        shape[1] = first;
    }
}

void tw_orient_tiles(tw_function *function) {
    if (gain_in(function->body, 1) <= 0)
        return;
    TW_WALK (op, function->body)
        if (!can_swap(op))
            return;
    TW_WALK (op, function->body) {
        for (int index = 0; index < op->result_count; index++)
            swap_axes(op->results[index]);
        for (int index = 0; tw_is_loop(op) && index < op->regions[0]->arguments.count; index++)
            swap_axes(op->regions[0]->arguments.items[index]);
        if ((op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN) && highest_rank(op) == 2)
            op->attributes.axis ^= 1;
        for (int index = TW_VIEW_AXES; tw_is_view_op(op) && highest_rank(op) == 2 && index < TW_VIEW_AXES + 3;
             index++) {
            tw_value *of_first = op->operands[index];
            op->operands[index] = op->operands[index + 3];
            op->operands[index + 3] = of_first;
        }
    }
}
