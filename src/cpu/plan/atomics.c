/* atomics.c: which atomics may update vectors, and which may do without locked instructions. */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

bool tw_is_vector_atomic(const tw_cpu_plan *plan, const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_ATOMIC)
        return false;
    tw_view view = tw_view_of(op);
    int axis = tw_inner_axis(view.type);
    return op->attributes.atomic == TW_ATOMIC_ADD && tw_is_scalar(view.type, TW_F32) &&
           !plan->uses[op->results[0]->id] && axis >= 0 &&
           (tw_is_integer_constant(view.stride[axis], 1) || tw_varies_within(view.offsets, view.type));
}

bool tw_is_bulk_atomic(const tw_cpu_plan *plan, const tw_op *atomic) {
    tw_type type = atomic->results[0]->type;
    return tw_element_count(type) > 1 && !plan->uses[atomic->results[0]->id] && !tw_is_narrow_float(type) &&
           !tw_is_pointer(type) && atomic->attributes.scope != TW_SCOPE_SYSTEM;
}

/* Only the order of programs rests on this, so it need not follow values round a loop. */
static int axes_that_share_addresses(tw_function *function) {
    int *axes = TW_NEW(function->arena, int, function->value_count), distinct = 0;
    TW_WALK (op, function->body) {
        int own = op->opcode == TW_OP_PROGRAM_ID ? 1 << op->attributes.axis : 0;
        for (int index = 0; index < op->operand_count; index++)
            own |= axes[op->operands[index]->id];
        for (int index = 0; index < op->result_count; index++)
            axes[op->results[index]->id] = own;
        for (int index = 0; tw_is_loop(op) && index < op->regions[0]->arguments.count; index++)
            axes[op->regions[0]->arguments.items[index]->id] = own;
        if (op->opcode == TW_OP_VIEW_ATOMIC)
            distinct |= axes[op->operands[TW_VIEW_BASE]->id] | axes[op->operands[TW_VIEW_OFFSETS]->id];
    }
    return ~distinct & 7;
}

static bool is_other_access(const tw_op *op) {
    return op->opcode != TW_OP_VIEW_ATOMIC && !op->regions[0] && tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES);
}

/* An address that comes from no parameter may lie in memory that another process updates. */
static bool is_plain_sum(const tw_cpu_plan *plan, const tw_origins *origins, const tw_op *atomic, const tw_op *first) {
    return atomic->attributes.atomic == TW_ATOMIC_ADD && !plan->uses[atomic->results[0]->id] &&
           tw_is_scalar(atomic->results[0]->type, first->results[0]->type.scalar) &&
           !(origins[atomic->operands[TW_VIEW_BASE]->id] & TW_UNKNOWN_ORIGIN) && !atomic->attributes.byte_offsets;
}

/* The first atomic, if all are unused sums of its type and no other access can follow one, even through an alias. */
static const tw_op *first_unseen_sum(const tw_cpu_plan *plan) {
    const tw_origins *origins = tw_analyse_origins(plan->function);
    const tw_op *first = NULL;
    TW_EACH_OP (statement, plan->function->body) {
        bool has_access = false, repeats = false;
        const tw_op *end = statement->next;
        for (const tw_op *op = statement; op != end; op = tw_walk_next(plan->function->body, op)) {
            repeats |= tw_is_loop(op);
            has_access |= is_other_access(op);
            first = !first && op->opcode == TW_OP_VIEW_ATOMIC ? op : first;
            if (first && (is_other_access(op) || (has_access && repeats)))
                return NULL;
            if (op->opcode == TW_OP_VIEW_ATOMIC && !is_plain_sum(plan, origins, op, first))
                return NULL;
        }
    }
    return first && tw_element_bytes(first->results[0]->type) >= 4 ? first : NULL;
}

/* See runtime/cpu/atomics.c. A kernel that may wait, or that may share memory with another process, is not alone. */
void tw_cpu_classify_atomics(tw_cpu_plan *plan) {
    bool has_any = false, has_bulk = false, has_scattered = false, is_shared = false;
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        const tw_op *op = step->ops.items[0];
        is_shared |= step->may_spin || op->opcode == TW_OP_REMOTE || op->opcode == TW_OP_EXTERN;
        if (op->opcode != TW_OP_VIEW_ATOMIC)
            continue;
        tw_view view = tw_view_of(op);
        has_any = true;
        has_bulk |= tw_is_bulk_atomic(plan, op);
        has_scattered |= step->shape.rank && (step->is_serial || tw_varies_within(view.offsets, view.type));
        is_shared |= op->attributes.scope == TW_SCOPE_SYSTEM;
    }
    const tw_op *sum = is_shared || !has_any ? NULL : first_unseen_sum(plan);
    if (sum) {
        plan->sum_bytes = tw_element_bytes(sum->results[0]->type);
        plan->sums_floats = tw_is_float(sum->results[0]->type);
        has_scattered |= !has_bulk;
        has_bulk = true;
    }
    plan->atomics = !has_any                 ? TW_CPU_NO_ATOMICS
                    : is_shared || !has_bulk ? TW_CPU_LOCKED_ATOMICS
                    : has_scattered          ? TW_CPU_SCATTERED_ATOMICS
                                             : TW_CPU_ROW_ATOMICS;
    if (plan->atomics > TW_CPU_LOCKED_ATOMICS)
        plan->sharing_axes = axes_that_share_addresses(plan->function);
}
