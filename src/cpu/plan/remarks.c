/* remarks.c: tell the author of a kernel what the plan could not make quick, and why. */
#include <inttypes.h>

#include "cpu/plan/plan.h"

enum { LARGE_SCRATCH_BYTES = 1 << 20 }; /* about the L2 cache of one core */

/* A view that is contiguous along another axis than its last is transposed in blocks, and a split loop finds the runs
 * among irregular offsets, so neither gets a remark. Nor do offsets that a test at run time may find to be zero. */
static void remark_on_access(tw_remarks *remarks, const tw_step *step, const tw_op *op) {
    tw_view view = tw_view_of(op);
    int axis = tw_inner_axis(view.type);
    if (axis < 0 || step->is_split)
        return;
    bool is_irregular = tw_varies_within(view.offsets, view.type) && tw_is_integer_constant(view.regular, 0);
    bool is_strided = !tw_is_vector_stride(view.stride[axis]) && !tw_is_integer_constant(view.stride[axis], 0);
    for (int other = 0; other < axis; other++)
        is_strided &= view.type.shape[other] == 1 || !tw_is_integer_constant(view.stride[other], 1);
    if (is_irregular || is_strided)
        tw_add_remark(remarks, op->location, "this %s %s its elements: %s", tw_access_noun(op),
                      op->opcode == TW_OP_VIEW_LOAD ? "gathers" : "scatters",
                      tw_explain_stride(remarks->function, op, axis));
}

static void remark_on_serial(tw_remarks *remarks, const tw_op *op) {
    if (op->opcode == TW_OP_VIEW_ATOMIC)
        tw_add_remark(remarks, op->location, "this atomic is not vectorised: it takes one element at a time");
    else if (tw_has_scalar_region(op) && !tw_is_vector_region(op->regions[0]))
        tw_add_remark(remarks, op->location, "this %s is not vectorised: its function is not plain arithmetic",
                      tw_op_table[op->opcode].name);
}

/* See products.c. */
static void remark_on_loop(const tw_cpu_plan *plan, tw_remarks *remarks, const tw_step *step) {
    const tw_op *loop = step->ops.items[0];
    for (int index = 0; index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        const tw_op *dot = tw_defined_by(*carried.yielded, TW_OP_DOT);
        if (!dot || dot == step->postponed || dot->operands[2] != carried.argument)
            continue;
        bool is_in_place = tw_factor_load(plan, dot->operands[0]) && tw_factor_load(plan, dot->operands[1]);
        tw_add_remark(remarks, dot->location, "this dot is not joined across the trips of its loop%s",
                      is_in_place ? "" : ": a factor is computed or copied, not read in place");
    }
}

tw_remarks tw_cpu_remarks(const tw_cpu_plan *plan) {
    tw_remarks remarks = {.function = plan->function};
    if (plan->scratch_bytes > LARGE_SCRATCH_BYTES)
        tw_add_remark(&remarks, TW_NOWHERE,
                      "a program keeps %" PRId64 " KB of tiles, which may not fit in a core's cache",
                      plan->scratch_bytes >> 10);
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        for (int index = 0; index < step->ops.count; index++) {
            const tw_op *op = step->ops.items[index];
            if (op->opcode == TW_OP_VIEW_LOAD || op->opcode == TW_OP_VIEW_STORE)
                remark_on_access(&remarks, step, op);
            else if (op->opcode == TW_OP_FOR)
                remark_on_loop(plan, &remarks, step);
            else if (step->is_serial && step->shape.rank)
                remark_on_serial(&remarks, op);
        }
    }
    return remarks;
}
