/* fusion.c: turn each region into steps, fusing ops of one shape into nests.
 *
 * Fusion is greedy. An op joins a recent nest of its shape if everything that it reads is either ready before that
 * nest, or is the element that the nest has just computed.
 *
 * A region's steps are sorted by `order`. Heavy steps, which do a tile's worth of work, take the odd numbers in program
 * order. Light ones, the scalars and in-place views, take the earliest even number that their inputs allow. So they
 * move up, and never stand between two nests that could be fused.
 */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

enum { NESTS_TRIED = 4, LARGEST_NEST = 48, MOST_LOADS = 12 };

typedef struct scheduler {
    tw_cpu_plan *plan;
    tw_arena *arena;
    const tw_region *region;
    tw_steps steps, heavy;
    int last_write, last_access; /* the `order` of the latest step that writes memory, and that touches it */
} scheduler;

static tw_steps schedule_region(tw_cpu_plan *plan, const tw_region *region);

/* ---- What a step reads ---- */

static void note_width(tw_step *step, const tw_value *value) {
    step->widest = (int)tw_max(step->widest, tw_carrier_bytes(value->type));
    step->widest_if_split = (int)tw_max(step->widest_if_split, tw_carrier_bytes(value->type));
}

static void add_divisor(const scheduler *s, tw_step *step, tw_value *divisor_or_null) {
    for (int index = 0; index < step->divisors.count; index++)
        if (step->divisors.items[index] == divisor_or_null)
            return;
    if (divisor_or_null)
        TW_PUSH(s->arena, step->divisors, divisor_or_null);
}

static void read_inlinable(const scheduler *s, tw_step *step, const tw_op *op, int axis, bool is_aligned);

/* `axis` is the one of `value` that lanes run along, or -1 if all lanes see one element. */
static void read_value(const scheduler *s, tw_step *step, tw_value *value, int axis, bool is_aligned) {
    if (value->kind == TW_VALUE_CONSTANT)
        return;
    const tw_placement *placement = tw_placed(s->plan, value);
    int widest_if_split = step->widest_if_split;
    if (axis >= 0)
        note_width(step, value);
    if (placement->storage != TW_INLINE) {
        TW_PUSH(s->arena, step->reads, (tw_read){value, is_aligned && value->type.rank});
        return;
    }
    read_inlinable(s, step, value->op, axis, is_aligned);
    if (axis >= 0 && placement->affine.is_affine && placement->affine.divides) {
        add_divisor(s, step, tw_split_divisor(s->plan, value->op));
        step->widest_if_split = widest_if_split;
    }
}

static void read_broadcast(const scheduler *s, tw_step *step, tw_value *value, tw_type shaped, int axis,
                           bool is_aligned) {
    bool varies = axis >= 0 && value->type.rank && value->type.shape[axis] > 1;
    read_value(s, step, value, varies ? axis : -1,
               is_aligned && tw_element_count(value->type) == tw_element_count(shaped));
}

/* The axis of `to` that matches `axis` of `from`, when the two differ only in axes of extent 1. */
static int matching_axis(tw_type from, int axis, tw_type to) {
    if (axis < 0 || from.shape[axis] == 1)
        return -1;
    int earlier = 0;
    for (int index = 0; index < axis; index++)
        earlier += from.shape[index] != 1;
    int result = 0;
    while (to.shape[result] == 1 || earlier--)
        result++;
    return result;
}

static void read_inlinable(const scheduler *s, tw_step *step, const tw_op *op, int axis, bool is_aligned) {
    tw_type type = op->results[0]->type;
    int widest_if_split = step->widest_if_split;
    step->cost += axis >= 0 ? tw_op_cost(op) : 0;
    for (int index = 0; index < op->operand_count; index++) {
        tw_value *operand = op->operands[index];
        if (op->opcode == TW_OP_BROADCAST || !operand->type.rank)
            read_broadcast(s, step, operand, type, axis, is_aligned);
        else if (op->opcode == TW_OP_RESHAPE)
            read_value(s, step, operand, matching_axis(type, axis, operand->type), is_aligned);
        else if (op->opcode == TW_OP_TRANSPOSE)
            read_value(s, step, operand, axis < 0 ? -1 : op->attributes.list[axis], false);
        else
            read_value(s, step, operand, axis,
                       is_aligned && op->opcode != TW_OP_SLICE && (op->opcode != TW_OP_GATHER || index == 1));
    }
    if (tw_comparison_step(s->plan, op))
        step->widest_if_split = widest_if_split;
}

/* The bytes of the widest element in the part of an access's offsets that is computed in vectors. */
static int widest_offset(const scheduler *s, const tw_op *access, bool is_segment) {
    tw_type shape = access->operands[TW_VIEW_VALUE]->type;
    tw_value *vector = tw_split_offsets(s->plan, access, is_segment).vector;
    tw_step trial = {0};
    if (vector)
        read_broadcast(s, &trial, vector, shape, tw_inner_axis(shape), true);
    return is_segment ? trial.widest_if_split : trial.widest;
}

static void read_offsets(const scheduler *s, tw_step *step, const tw_op *access) {
    tw_type shape = access->operands[TW_VIEW_VALUE]->type;
    int widest = (int)tw_max(step->widest, widest_offset(s, access, false));
    int widest_if_split = (int)tw_max(step->widest_if_split, widest_offset(s, access, true));
    read_broadcast(s, step, access->operands[TW_VIEW_OFFSETS], shape, tw_inner_axis(shape), true);
    step->widest = widest;
    step->widest_if_split = widest_if_split;
}

static tw_type nest_shape(const tw_op *op) {
    if (tw_is_view_op(op))
        return op->operands[TW_VIEW_VALUE]->type;
    return op->regions[0] ? op->operands[0]->type : op->results[0]->type;
}

static void read_member(const scheduler *s, tw_step *step, const tw_op *op) {
    tw_type shape = nest_shape(op);
    int axis = tw_inner_axis(shape);
    for (int index = 0; index < op->result_count; index++)
        note_width(step, op->results[index]);
    if (op->result_count && op->results[0]->type.rank)
        add_divisor(s, step, tw_split_divisor(s->plan, op));
    if (!tw_is_view_op(op) && !op->regions[0]) {
        read_inlinable(s, step, op, axis, true);
        return;
    }
    for (int index = 0; index < op->operand_count; index++) {
        if (tw_is_view_op(op) && index == TW_VIEW_OFFSETS)
            read_offsets(s, step, op);
        else
            read_broadcast(s, step, op->operands[index], shape, axis, true);
    }
    if (op->regions[0] && tw_is_vector_region(op->regions[0]))
        TW_EACH_OP (nested, op->regions[0])
            for (int index = 0; index < nested->operand_count; index++) {
                note_width(step, nested->operands[index]);
                if (!tw_value_is_inside(nested->operands[index], op))
                    read_value(s, step, nested->operands[index], -1, false);
            }
}

/* The step of this region that computes `value`, or NULL. */
static tw_step *local_step(const scheduler *s, const tw_value *value) {
    return value->op && value->op->parent == s->region ? tw_placed(s->plan, value)->step : NULL;
}

static int latest_input(const scheduler *s, const tw_step *step) {
    int order = 0;
    for (int index = 0; index < step->reads.count; index++) {
        const tw_step *source = local_step(s, step->reads.items[index].value);
        order = (int)tw_max(order, source ? source->order : 0);
    }
    return order;
}

/* ---- Placing steps ---- */

static void adopt(const scheduler *s, tw_step *step, tw_op *op) {
    TW_PUSH(s->arena, step->ops, op);
    for (int index = 0; index < op->result_count; index++)
        tw_placed(s->plan, op->results[index])->step = step;
}

static void append_heavy(scheduler *s, tw_step *step) {
    step->order = 2 * s->heavy.count + 1;
    TW_PUSH(s->arena, s->heavy, step);
    TW_PUSH(s->arena, s->steps, step);
}

static void note_effects(scheduler *s, const tw_op *op, int order) {
    if (tw_has_effect(op))
        s->last_write = order;
    if (tw_has_effect(op) || tw_touches_memory(op, TW_OP_READS))
        s->last_access = (int)tw_max(s->last_access, order);
}

bool tw_gathers(const tw_step *nest) {
    for (int index = 0; index < nest->ops.count; index++)
        if (nest->ops.items[index]->opcode == TW_OP_VIEW_LOAD)
            return true;
    return false;
}

/* The accesses to the user's memory that fusing the two would put in one loop. */
static int count_loads(const scheduler *s, const tw_step *nest, const tw_step *step) {
    const tw_value *views[MOST_LOADS];
    int count = 0, gathered = 0;
    for (int index = 0; index < nest->ops.count; index++)
        gathered += nest->ops.items[index]->opcode == TW_OP_VIEW_LOAD;
    for (int index = 0; index < nest->reads.count + step->reads.count && count < MOST_LOADS; index++) {
        const tw_value *value =
            (index < nest->reads.count ? nest->reads.items[index] : step->reads.items[index - nest->reads.count]).value;
        int seen = 0;
        while (seen < count && views[seen] != value)
            seen++;
        if (seen == count && tw_placed(s->plan, value)->storage == TW_IN_PLACE_VIEW)
            views[count++] = value;
    }
    return count + gathered;
}

static bool may_join(const scheduler *s, const tw_step *nest, const tw_step *step, const tw_op *op) {
    if (!nest->is_nest || nest->is_closed || !tw_same_shape(nest->shape, step->shape) ||
        nest->ops.count >= LARGEST_NEST || latest_input(s, step) > nest->order ||
        count_loads(s, nest, step) >= MOST_LOADS)
        return false;
    if (op->opcode == TW_OP_VIEW_LOAD && nest->order <= s->last_write)
        return false;
    if (op->opcode == TW_OP_VIEW_STORE && (nest->order <= s->last_access || tw_gathers(nest)))
        return false;
    for (int index = 0; index < step->reads.count; index++) {
        tw_read read = step->reads.items[index];
        if (local_step(s, read.value) == nest && (!read.is_aligned || read.value->op->opcode == TW_OP_REDUCE))
            return false;
    }
    return true;
}

static void schedule_member(scheduler *s, tw_op *op) {
    tw_step *step = TW_NEW(s->arena, tw_step, 1), *nest = NULL;
    *step = (tw_step){.is_nest = true, .shape = tw_squeezed(nest_shape(op))};
    read_member(s, step, op);
    if (op->result_count && tw_affine_of(s->plan, op->results[0]).divides)
        step->widest_if_split = 0; /* a segment computes it as one scalar */
    bool has_statements = op->regions[0] && !tw_is_vector_region(op->regions[0]);
    bool is_ordered = op->opcode == TW_OP_REDUCE && !tw_is_unordered(op) &&
                      op->attributes.axis == tw_inner_axis(op->operands[0]->type);
    bool is_alone = has_statements || is_ordered || op->opcode == TW_OP_VIEW_ATOMIC || op->attributes.is_volatile;
    step->is_serial = is_alone && !tw_is_vector_atomic(s->plan, op);
    if (has_statements)
        step->inner[0] = schedule_region(s->plan, op->regions[0]);
    for (int back = 1; back <= tw_min(NESTS_TRIED, s->heavy.count) && !nest && !is_alone; back++)
        if (may_join(s, s->heavy.items[s->heavy.count - back], step, op))
            nest = s->heavy.items[s->heavy.count - back];
    if (nest) {
        nest->widest = (int)tw_max(nest->widest, step->widest);
        nest->widest_if_split = (int)tw_max(nest->widest_if_split, step->widest_if_split);
        nest->cost += step->cost;
        for (int index = 0; index < step->divisors.count; index++)
            add_divisor(s, nest, step->divisors.items[index]);
        for (int index = 0; index < step->reads.count; index++)
            TW_PUSH(s->arena, nest->reads, step->reads.items[index]);
    } else {
        append_heavy(s, nest = step);
    }
    adopt(s, nest, op);
    if (op->opcode == TW_OP_VIEW_STORE)
        nest->store = op;
    nest->is_closed = is_alone || nest->store;
    note_effects(s, op, nest->order);
}

/* Whether `op` runs inside a nest. */
static bool is_member(const tw_cpu_plan *plan, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_VIEW_STORE:
    case TW_OP_VIEW_ATOMIC:
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
    case TW_OP_MAP: return true;
    case TW_OP_FOR:
    case TW_OP_REPEAT:
    case TW_OP_IF:
    case TW_OP_DOT:
    case TW_OP_CONCATENATE:
    case TW_OP_HISTOGRAM: return false;
    default: {
        const tw_placement *placement = op->result_count ? tw_placed(plan, op->results[0]) : NULL;
        return placement && placement->storage == TW_DENSE && !placement->alias_of;
    }
    }
}

static bool is_light(const tw_cpu_plan *plan, const tw_op *op) {
    if (op->regions[0] || !op->result_count || op->opcode == TW_OP_DOT || op->opcode == TW_OP_HISTOGRAM ||
        op->opcode == TW_OP_REMOTE || op->opcode == TW_OP_EXTERN)
        return false;
    return !op->attributes.is_volatile && !tw_placed(plan, op->results[0])->is_copied;
}

static void schedule_statement(scheduler *s, tw_op *op) {
    tw_step *step = TW_NEW(s->arena, tw_step, 1);
    adopt(s, step, op);
    if (op->opcode == TW_OP_VIEW_LOAD) {
        /* An in-place view falls back on a gather if its offsets turn out not to be zero. */
        step->shape = tw_squeezed(nest_shape(op));
        read_member(s, step, op);
    } else {
        for (int index = 0; index < op->operand_count; index++)
            read_value(s, step, op->operands[index], -1, false);
    }
    for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
        step->inner[index] = schedule_region(s->plan, op->regions[index]);
    if (is_light(s->plan, op)) {
        int order = (int)tw_max(latest_input(s, step), op->opcode == TW_OP_VIEW_LOAD ? s->last_write : 0);
        step->order = order + order % 2;
        TW_PUSH(s->arena, s->steps, step);
    } else {
        append_heavy(s, step);
    }
    note_effects(s, op, step->order);
}

/* A stable counting sort by `order`. */
static tw_steps sorted_steps(const scheduler *s) {
    int orders = 2 * s->heavy.count + 2, count = s->steps.count;
    int *starts = TW_NEW(s->arena, int, orders + 1);
    for (int index = 0; index < count; index++)
        starts[s->steps.items[index]->order + 1]++;
    for (int order = 1; order < orders; order++)
        starts[order] += starts[order - 1];
    tw_steps sorted = {TW_NEW(s->arena, tw_step *, count), count, count};
    for (int index = 0; index < count; index++)
        sorted.items[starts[s->steps.items[index]->order]++] = s->steps.items[index];
    return sorted;
}

static tw_steps schedule_region(tw_cpu_plan *plan, const tw_region *region) {
    scheduler s = {.plan = plan, .arena = plan->function->arena, .region = region};
    TW_EACH_OP (op, region) {
        if (is_member(plan, op))
            schedule_member(&s, op);
        else if (!op->result_count || op->regions[0] || tw_placed(plan, op->results[0])->storage != TW_INLINE)
            schedule_statement(&s, op);
    }
    return sorted_steps(&s);
}

static void number_steps(tw_cpu_plan *plan, tw_steps steps) {
    for (int index = 0; index < steps.count; index++) {
        tw_step *step = steps.items[index];
        step->position = plan->all.count;
        TW_PUSH(plan->function->arena, plan->all, step);
        number_steps(plan, step->inner[0]);
        number_steps(plan, step->inner[1]);
        step->end = plan->all.count - 1;
    }
}

void tw_cpu_fuse(tw_cpu_plan *plan) {
    plan->body = schedule_region(plan, plan->function->body);
    number_steps(plan, plan->body);
}
