/* ordering.c: put in the barriers that an Ascend core's compiler would.
 *
 * On a GPU a program's threads may reload what others of them stored only after a barrier. So a write is fenced on
 * both sides if another access may go through the same parameter. Most kernels have no such write, and stay as they
 * are.
 */
#include "analysis/effects.h"
#include "ascend/cores.h"
#include "builder/state.h"

static bool is_access(const tw_op *op) {
    return op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE || op->opcode == TW_OP_ATOMIC;
}

static bool may_meet_another(const tw_function *function, const tw_op *write, const tw_origins *origins) {
    tw_origins written = origins[write->operands[0]->id];
    TW_WALK (other, function->body) {
        if (other == write || !is_access(other) || (other->opcode == TW_OP_ATOMIC && write->opcode == TW_OP_ATOMIC))
            continue;
        tw_origins touched = origins[other->operands[0]->id];
        if ((written & touched) || ((written | touched) & TW_UNKNOWN_ORIGIN))
            return true;
    }
    return false;
}

/* A region that works on scalars runs in one thread, which can join no barrier. */
static bool runs_in_every_thread(const tw_op *op) {
    for (const tw_op *outer = op->parent->owner; outer; outer = outer->parent->owner)
        if (outer->opcode == TW_OP_MAP || outer->opcode == TW_OP_REDUCE || outer->opcode == TW_OP_SCAN)
            return false;
    return true;
}

static void fence_before(tw_function *function, tw_op *op) {
    if (op->opcode == TW_OP_BARRIER || (op->previous && op->previous->opcode == TW_OP_BARRIER))
        return;
    tw_op *barrier = tw_op_create(function, TW_OP_BARRIER, NULL, 0);
    barrier->location = op->location;
    tw_insert(op->parent, op, barrier);
}

void tw_order_accesses(tw_function *function) {
    const tw_origins *origins = tw_analyse_origins(function);
    TW_WALK (op, function->body) {
        if (is_access(op) && tw_op_has(op, TW_OP_WRITES) && runs_in_every_thread(op) &&
            may_meet_another(function, op, origins)) {
            fence_before(function, op);
            fence_before(function, op->next);
        }
    }
}

bool tw_builder_order_accesses(tw_builder *builder) {
    TW_ENTER(builder, false);
    builder->orders_accesses = true;
    return true;
}
