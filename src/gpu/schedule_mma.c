/* schedule_mma.c: let warpgroup dots run on while the warps go ahead, and wait for each as late as possible.
 *
 *     %d = mma %a, %b, %c      becomes    %d = mma_async %a, %b, %c
 *     stage_release %s                    ...
 *     ...                                 mma_wait pending=0; stage_release %s
 *     use of %d                           use of %d
 *
 * A dot is waited for when its result is needed, or the memory that it reads. Dots finish in order, so a wait says how
 * many of the newest may still run. One that sums in the registers of a value that its loop carries runs on into the
 * next trip, and the tensor cores never drain between trips. The loop then carries its stage too, to release it later.
 */
#include <string.h>

#include "gpu/queries.h"

/* Dots that are still running: one, or all those that the last trip left. */
typedef struct flight {
    const tw_op *mma; /* NULL for the last trip's */
    TW_LIST(tw_value *) sums;
    TW_LIST(tw_value *) reads; /* the results of allocations */
    TW_LIST(tw_op *) releases;
} flight;

typedef struct scheduler {
    tw_function *function;
    const int *uses;
    TW_LIST(flight) flights; /* oldest first */
    tw_op *last_trip_wait;
} scheduler;

static bool is_async(const tw_op *op) {
    return op && op->opcode == TW_OP_MMA_ASYNC;
}

/* ---- Where the sums are kept ---- */

/* The dot of `region` that makes `sum` for nothing but its one user, or NULL. */
static tw_op *sole_maker(const scheduler *self, const tw_value *sum, const tw_region *region) {
    return is_async(sum->op) && sum->op->parent == region && self->uses[sum->id] == 1 ? sum->op : NULL;
}

static bool sums_in_place(const tw_op *op) {
    return is_async(op) && op->operand_count > TW_MMA_HOME && op->operands[TW_MMA_HOME] == op->operands[2];
}

/* Whether the op's results may be its operand's own registers under another name. */
static bool may_rename(const tw_op *op) {
    if (op->opcode == TW_OP_CAST)
        return tw_is_integer(op->operands[0]->type);
    if (tw_op_has(op, TW_OP_IS_ELEMENTWISE))
        return op->opcode == TW_OP_HINT || op->opcode == TW_OP_BITCAST || op->opcode == TW_OP_SELECT;
    return op->result_count && !tw_is_mma(op);
}

/* Whether nothing needs the registers of a loop's argument once `mma` starts. */
static bool is_spent_by(const scheduler *self, const tw_value *argument, const tw_op *mma) {
    int uses = mma->operands[2] == argument;
    for (const tw_op *op = mma->parent->first; op != mma; op = tw_walk_next(mma->parent, op))
        for (int index = 0; index < op->operand_count; index++)
            uses += op->operands[index] == argument && !may_rename(op) && !(is_async(op) && index == 0);
    return uses == self->uses[argument->id];
}

static void find_homes(const scheduler *self, const tw_op *loop) {
    for (int index = 0; index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        tw_op *first = sole_maker(self, *carried.yielded, loop->regions[0]);
        while (sums_in_place(first))
            first = first->operands[2]->op;
        if (first && is_spent_by(self, carried.argument, first))
            tw_add_operand(self->function, first, carried.argument);
    }
}

static void make_asynchronous(const scheduler *self) {
    TW_WALK (op, self->function->body) {
        if (!tw_is_warpgroup_dot(op))
            continue;
        op->opcode = TW_OP_MMA_ASYNC;
        /* Only instructions of one shape may sum in the same registers with no wait between them. */
        const tw_op *before = sole_maker(self, op->operands[2], op->parent);
        if (before && tw_element_bits(before->operands[0]->type) == tw_element_bits(op->operands[0]->type))
            tw_add_operand(self->function, op, op->operands[2]);
    }
    TW_WALK (op, self->function->body)
        if (op->opcode == TW_OP_FOR && op->attributes.trips == TW_TRIPS_ORDINARY)
            find_homes(self, op);
}

/* The argument of its loop in whose registers a dot sums, or NULL. */
static tw_value *home_of(const tw_op *mma) {
    while (mma->operand_count > TW_MMA_HOME && mma->operands[TW_MMA_HOME]->op)
        mma = mma->operands[TW_MMA_HOME]->op;
    return mma->operand_count > TW_MMA_HOME ? mma->operands[TW_MMA_HOME] : NULL;
}

/* ---- Which dots run on into the next trip ---- */

static bool may_run_on(const tw_op *mma) {
    /* ptxas gives the registers of a first factor to other values once the loop branches back, even while the dot
     * still reads them. */
    if (!home_of(mma) || !tw_is_shared(mma->operands[0]))
        return false;
    /* It holds one buffer of its ring while the next trip waits for another. */
    for (int side = 0; side < 2; side++) {
        const tw_op *stage = tw_is_shared(mma->operands[side]) ? tw_stage_of(mma->operands[side]) : NULL;
        if (stage && stage->parent == mma->parent && tw_allocation_of(mma->operands[side])->attributes.stages < 2)
            return false;
    }
    return true;
}

static bool holds(tw_value *const *values, int count, const tw_value *value) {
    for (int index = 0; index < count; index++)
        if (values[index] == value)
            return true;
    return false;
}

static void add_reads(const scheduler *self, flight *group, const tw_op *mma) {
    for (int side = 0; side < 2; side++) {
        tw_value *read = tw_is_shared(mma->operands[side]) ? tw_allocation_of(mma->operands[side])->results[0] : NULL;
        if (read && !holds(group->reads.items, group->reads.count, read))
            TW_PUSH(self->function->arena, group->reads, read);
    }
}

/* The newest dots of the body, as far back as each may run on. Returns how many. Their buffers outlive the trip. */
static int find_last_trip(const scheduler *self, tw_op *loop, flight *group) {
    int count = 0;
    TW_EACH_OP_BACKWARD (op, loop->regions[0]) {
        if (tw_contains(op, TW_OP_MMA_ASYNC) && (!is_async(op) || !may_run_on(op)))
            break;
        if (is_async(op)) {
            TW_PUSH(self->function->arena, group->sums, home_of(op));
            add_reads(self, group, op);
            count++;
        }
    }
    for (int index = 0; index < group->reads.count; index++)
        if (tw_value_is_inside(group->reads.items[index], loop))
            tw_move_before(group->reads.items[index]->op, loop);
    return count;
}

/* ---- Waits ---- */

/* Wait for the oldest `count` flights. */
static void land(scheduler *self, tw_op *before, int count) {
    if (count <= 0)
        return;
    tw_cursor cursor = tw_cursor_before(self->function, before);
    tw_op *wait =
        tw_emit_op(&cursor, TW_OP_MMA_WAIT, NULL, 0, &(tw_attributes){.pending = self->flights.count - count});
    for (const flight *group = self->flights.items; group < self->flights.items + count; group++) {
        for (int index = 0; index < group->reads.count; index++)
            if (!holds(wait->operands, wait->operand_count, group->reads.items[index]))
                tw_add_operand(self->function, wait, group->reads.items[index]);
        for (int index = 0; index < group->releases.count; index++)
            tw_insert(before->parent, before, group->releases.items[index]);
        self->last_trip_wait = group->mma ? self->last_trip_wait : wait;
    }
    self->flights.count -= count;
    memmove(self->flights.items, self->flights.items + count, (size_t)self->flights.count * sizeof(flight));
}

static bool needs_finished(const tw_op *op, const flight *group) {
    for (int index = 0; index < op->operand_count; index++)
        if (holds(group->sums.items, group->sums.count, op->operands[index]) && !(sums_in_place(op) && index >= 2))
            return true;
    if (op->opcode == TW_OP_SHARED_STORE && !tw_is_fill(op))
        return holds(group->reads.items, group->reads.count, tw_allocation_of(op->operands[0])->results[0]);
    /* A refill waits for the stage that the last trip still holds, and so may the producer at a barrier. */
    return (op->opcode == TW_OP_STAGE_WAIT && tw_is_fill(op) && !group->mma) ||
           (op->opcode == TW_OP_BARRIER && op->attributes.among == TW_AMONG_BLOCK);
}

/* Dots run on past a branch that only computes, and past a branch or a loop that only fills stages. */
static bool lets_dots_run(const tw_op *op) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (nested, op->regions[side])
            if (!tw_is_fill(nested) && !tw_op_has(nested, TW_OP_IS_PURE) && !tw_is_control(nested) &&
                nested->opcode != TW_OP_YIELD)
                return false;
    return op->opcode == TW_OP_IF || !op->result_count;
}

/* How many of the oldest flights must be over before `op`. */
static int count_needed(const scheduler *self, const tw_op *op) {
    int count = self->flights.count;
    if (count && tw_is_control(op) && !lets_dots_run(op))
        return count;
    for (; count; count--) {
        const flight *group = &self->flights.items[count - 1];
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            TW_WALK (nested, op->regions[side])
                if (needs_finished(nested, group))
                    return count;
        if (needs_finished(op, group))
            return count;
    }
    return 0;
}

static void defer_release(scheduler *self, tw_op *release) {
    for (int index = self->flights.count - 1; index >= 0; index--) {
        flight *group = &self->flights.items[index];
        if (group->mma && (tw_buffer_of(group->mma->operands[0]) == release->operands[0] ||
                           tw_buffer_of(group->mma->operands[1]) == release->operands[0])) {
            tw_remove(release);
            TW_PUSH(self->function->arena, group->releases, release);
            return;
        }
    }
}

static void schedule_control(scheduler *outer, tw_op *op);

/* All but the yield. */
static void schedule_region(scheduler *self, const tw_region *region) {
    tw_arena *arena = self->function->arena;
    for (tw_op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        land(self, op, count_needed(self, op));
        if (is_async(op)) {
            flight group = {.mma = op};
            TW_PUSH(arena, group.sums, op->results[0]);
            add_reads(self, &group, op);
            TW_PUSH(arena, self->flights, group);
        } else if (op->opcode == TW_OP_STAGE_RELEASE) {
            defer_release(self, op);
        } else if (tw_is_control(op) && tw_contains(op, TW_OP_MMA_ASYNC)) {
            schedule_control(self, op);
        }
    }
}

/* The stage is released on the next trip, or after the loop. */
static void carry_release(const scheduler *self, tw_op *loop, tw_op *release, tw_op *final_wait) {
    tw_function *function = self->function;
    tw_value *stage = release->operands[0];
    const tw_op *source = tw_stage_of(stage);
    tw_cursor cursor = tw_cursor_before(function, loop);
    tw_value *none = tw_build(&cursor, TW_OP_STAGE_NONE, stage->type, NULL, source->operands, 1,
                              &(tw_attributes){.tag = source->attributes.tag});
    tw_add_operand(function, loop, none);
    tw_add_operand(function, loop->regions[0]->last, stage);
    tw_value *held = tw_add_argument(function, loop->regions[0], stage->type),
             *last = tw_add_result(function, loop, stage->type);
    none->place = held->place = last->place = stage->place;
    release->operands[0] = held;
    tw_insert(loop->regions[0], self->last_trip_wait->next, release);
    cursor = tw_cursor_before(function, final_wait->next);
    tw_emit_op(&cursor, TW_OP_STAGE_RELEASE, &last, 1, NULL);
}

static void schedule_running_on(scheduler *self, tw_op *loop, flight last_trip, int count) {
    tw_region *body = loop->regions[0];
    TW_PUSH(self->function->arena, self->flights, last_trip);
    schedule_region(self, body);
    land(self, body->last, self->flights.count - count);
    if (self->flights.count && !self->flights.items[0].mma)
        land(self, body->last, 1);
    tw_cursor after = tw_cursor_before(self->function, loop->next);
    after.location = loop->location;
    tw_op *wait = tw_emit_op(&after, TW_OP_MMA_WAIT, last_trip.reads.items, last_trip.reads.count, NULL);
    for (const flight *group = self->flights.items; group < self->flights.items + self->flights.count; group++)
        for (int index = 0; index < group->releases.count; index++)
            carry_release(self, loop, group->releases.items[index], wait);
}

static void schedule_control(scheduler *outer, tw_op *op) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        scheduler self = {.function = outer->function, .uses = outer->uses};
        flight last_trip = {0};
        int count = op->opcode == TW_OP_FOR ? find_last_trip(&self, op, &last_trip) : 0;
        if (count) {
            schedule_running_on(&self, op, last_trip, count);
            continue;
        }
        schedule_region(&self, op->regions[side]);
        land(&self, op->regions[side]->last, self.flights.count);
    }
}

void tw_schedule_mma(tw_gpu *gpu) {
    scheduler self = {.function = gpu->function, .uses = tw_count_uses(gpu->function)};
    make_asynchronous(&self);
    schedule_region(&self, gpu->function->body);
    land(&self, gpu->function->body->last, self.flights.count);
}
