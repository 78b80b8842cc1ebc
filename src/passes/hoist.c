/* hoist.c: move pure ops whose operands a loop does not change out of it.
 *
 * A pure op is safe to run even when the loop makes no trip. Ops under a branch stay there, since it may seldom run.
 * `disable_licm` keeps tiles of floats in their loop, so that they hold no registers between trips. Scalars and index
 * arithmetic still move, since view recovery depends on that.
 */
#include "passes/passes.h"

static bool is_invariant(const tw_op *op, const tw_op *loop) {
    for (int index = 0; index < op->operand_count; index++)
        if (tw_value_is_inside(op->operands[index], loop))
            return false;
    if (!tw_op_has(op, TW_OP_IS_PURE))
        return false;
    tw_type type = op->results[0]->type;
    return !loop->attributes.disable_licm || !type.rank || !tw_is_float(type);
}

static void hoist_region(tw_region *region) {
    TW_EACH_OP (op, region)
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            hoist_region(op->regions[side]);
    tw_op *loop = region->owner;
    if (!loop || !tw_is_loop(loop))
        return;
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        if (is_invariant(op, loop)) {
            tw_remove(op);
            tw_insert(loop->parent, loop, op);
        }
    }
}

void tw_hoist_invariants(tw_function *function) {
    hoist_region(function->body);
}
