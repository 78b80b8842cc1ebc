/* pipeline_mma.c: put off the last dot of a loop's body until the next trip, so that it runs beside that trip's work.
 *
 * In attention, the dot with V has nothing to overlap with, and the softmax leaves the tensor cores idle. Moving that
 * dot into the next trip gives each the other:
 *
 *     for t < n {                            s = mma q, k(0); p = softmax(s)
 *         s = mma q, k(t)                    for t < n - 1 {
 *         p = softmax(s)         becomes         s = mma q, k(t + 1); o = mma p, v(t), o
 *         o = mma p, v(t), o                     p = softmax(s)
 *     }                                      }
 *                                            o = mma p, v(n - 1), o
 *
 * Simply leaving it running at the end of the trip will not do, since its first factor is in registers: the assembler
 * gives those to other values once the loop branches back. Needs a producer, so that the loop has no fills.
 */
#include "analysis/facts.h"
#include "gpu/occupancy.h"
#include "passes/passes.h"

enum {
    FEWEST_TRIPS = 4,         /* that repay a second copy of the body */
    PRODUCER_REGISTERS = 5120 /* that a producer keeps, in all */
};

typedef struct rotation {
    tw_function *function;
    tw_op *loop, *first, *last; /* the first and last dots of the body */
    int index;                  /* of the carried value that the last makes */
    bool *is_deferred;          /* by op id */
    TW_LIST(tw_value *) inputs; /* what the deferred ops need from the rest of their trip */
    bool holds_stage;
} rotation;

static bool find_dots(rotation *self, const int *uses) {
    const tw_region *body = self->loop->regions[0];
    TW_EACH_OP (op, body) {
        if (tw_is_control(op) && (tw_has_effect(op) || tw_contains(op, TW_OP_MMA)))
            return false;
        if (op->opcode == TW_OP_BARRIER || (tw_is_mma(op) && !tw_is_warpgroup_dot(op)))
            return false;
        self->last = tw_is_mma(op) ? op : self->last;
        self->first = self->first ? self->first : self->last;
    }
    if (self->first == self->last || tw_is_shared(self->last->operands[0]) || !tw_is_shared(self->last->operands[1]) ||
        !tw_value_is_inside(self->last->operands[0], self->loop) || uses[self->last->results[0]->id] != 1)
        return false;
    while (self->index < self->loop->result_count && body->last->operands[self->index] != self->last->results[0])
        self->index++;
    if (self->index == self->loop->result_count)
        return false;
    /* Its sums must not be needed before it would start. */
    for (const tw_op *op = body->first; op != self->first->next; op = tw_walk_next(body, op))
        for (int index = 0; index < op->operand_count; index++)
            if (op->operands[index] == tw_carried_by(self->loop, self->index).argument)
                return false;
    return true;
}

static void add_input(rotation *self, tw_value *value) {
    for (int index = 0; index < self->inputs.count; index++)
        if (self->inputs.items[index] == value)
            return;
    if (tw_value_is_inside(value, self->loop) && !(value->op && self->is_deferred[value->op->id]))
        TW_PUSH(self->function->arena, self->inputs, value);
}

/* The last dot takes along its stage's release; and the wait too, if nothing else reads that stage. */
static bool choose_deferred(rotation *self) {
    const tw_op *stage = tw_stage_of(self->last->operands[1]);
    const tw_region *body = self->loop->regions[0];
    self->is_deferred[self->last->id] = true;
    if (!stage || stage->parent != body || stage->operands[0]->op->attributes.stages < 2)
        return false;
    self->is_deferred[self->last->operands[1]->op->id] = true;
    TW_WALK (op, body)
        self->holds_stage |=
            op->opcode == TW_OP_SHARED_VIEW && !self->is_deferred[op->id] && op->operands[0]->op == stage;
    TW_EACH_OP (op, body) {
        bool is_of_stage = op == stage || (op->operand_count && op->operands[0]->op == stage);
        self->is_deferred[op->id] |= is_of_stage && (op->opcode == TW_OP_STAGE_RELEASE || !self->holds_stage);
        for (int index = 0; index < op->operand_count && self->is_deferred[op->id]; index++)
            add_input(self, op->operands[index]);
    }
    return true;
}

static tw_value *mapped(tw_value *const *map, tw_value *value) {
    return map[value->id] ? map[value->id] : value;
}

/* Returns the sums. */
static tw_value *copy_deferred(const rotation *self, tw_cursor *cursor, tw_value *const *inputs) {
    tw_value **map = TW_NEW(self->function->arena, tw_value *, self->function->value_count);
    for (int index = 0; index < self->inputs.count; index++)
        map[self->inputs.items[index]->id] = inputs[index];
    TW_EACH_OP (op, self->loop->regions[0])
        if (self->is_deferred[op->id])
            tw_emit_copy(cursor, op, map);
    return map[self->last->results[0]->id];
}

/* Copy one trip without its deferred ops. `state` has the loop's carried values and then the inputs, and gets those of
 * the next trip. Returns the sums of the trip before, if `follows_trip`. */
static tw_value *copy_trip(const rotation *self, tw_cursor *cursor, tw_value *trip, tw_value **state,
                           bool follows_trip) {
    const tw_op *loop = self->loop;
    const tw_region *body = loop->regions[0];
    tw_value **map = TW_NEW(self->function->arena, tw_value *, self->function->value_count);
    const tw_value *sums = tw_carried_by(loop, self->index).argument;
    map[body->arguments.items[0]->id] = trip;
    for (int index = 0; index < loop->result_count; index++)
        map[tw_carried_by(loop, index).argument->id] = state[index];
    /* A stage that is held from the last trip is the sooner released for its dot going first. */
    const tw_op *place = self->holds_stage ? body->first : self->first->next;
    for (const tw_op *op = body->first; op != body->last; op = op->next) {
        if (op == place && follows_trip)
            map[sums->id] = copy_deferred(self, cursor, state + loop->result_count);
        if (!self->is_deferred[op->id])
            tw_emit_copy(cursor, op, map);
    }
    for (int index = 0; index < loop->result_count; index++)
        state[index] = index == self->index ? state[index] : mapped(map, body->last->operands[index]);
    for (int index = 0; index < self->inputs.count; index++)
        state[loop->result_count + index] = mapped(map, self->inputs.items[index]);
    return map[sums->id];
}

/* What needs the deferred dot's sums goes to the end of the trip, and after it the making of the next first factor,
 * which can then have the same registers. */
static void sink_late_ops(tw_function *function, const tw_region *body, const tw_value *sums, const tw_value *factor) {
    bool *needs_sums = TW_NEW(function->arena, bool, function->value_count);
    bool *is_pinned = TW_NEW(function->arena, bool, function->value_count);
    needs_sums[sums->id] = true;
    TW_EACH_OP (op, body)
        for (int index = 0; index < op->operand_count && tw_op_has(op, TW_OP_IS_PURE); index++)
            needs_sums[op->results[0]->id] |= needs_sums[op->operands[index]->id];
    tw_op *end = body->last;
    for (tw_op *op = end->previous, *previous; op; op = previous) {
        previous = op->previous;
        const tw_value *result = tw_op_has(op, TW_OP_IS_PURE) ? op->results[0] : NULL;
        if (result && !is_pinned[result->id] && (needs_sums[result->id] || result == factor)) {
            tw_move_before(op, result == factor && !needs_sums[result->id] ? body->last : end);
            end = end == body->last || needs_sums[result->id] ? op : end;
            continue;
        }
        for (const tw_op *user = op; user && (user == op || tw_op_is_inside(user, op)); user = tw_walk_next(body, user))
            for (int index = 0; index < user->operand_count; index++)
                is_pinned[user->operands[index]->id] = true;
    }
}

static void rotate(const rotation *self) {
    tw_function *function = self->function;
    tw_op *loop = self->loop;
    int count = loop->result_count + self->inputs.count;
    tw_value *trips = loop->operands[0], **state = TW_NEW(function->arena, tw_value *, count), *factor = NULL;
    tw_cursor cursor = tw_cursor_before(function, loop), taken, inside;
    tw_value *zero = tw_constant(function, trips->type, 0);
    tw_op *branch = tw_build_if(&cursor, tw_emit_binary(&cursor, TW_OP_LT, zero, trips), &taken);
    for (int index = 0; index < loop->result_count; index++)
        tw_add_operand(function, branch->regions[1]->last, state[index] = *tw_carried_by(loop, index).initial);
    copy_trip(self, &taken, zero, state, false);
    tw_op *rest = tw_build_for(&taken, tw_emit_with_integer(&taken, TW_OP_SUB, trips, 1), TW_TRIPS_ORDINARY, &inside);
    for (int index = 0; index < count; index++) {
        const tw_value *initial = state[index];
        tw_add_operand(function, rest, state[index]);
        state[index] = tw_add_argument(function, rest->regions[0], initial->type);
        state[index]->place = tw_add_result(function, rest, initial->type)->place = initial->place;
    }
    tw_value *sums = copy_trip(
        self, &inside, tw_emit_with_integer(&inside, TW_OP_ADD, rest->regions[0]->arguments.items[0], 1), state, true);
    for (int index = 0; index < count; index++) {
        tw_add_operand(function, inside.before, state[index]);
        if (index >= loop->result_count && self->inputs.items[index - loop->result_count] == self->last->operands[0])
            factor = state[index];
    }
    sink_late_ops(function, rest->regions[0], sums, factor);
    sums = copy_deferred(self, &taken, rest->results + loop->result_count);
    for (int index = 0; index < loop->result_count; index++) {
        tw_add_operand(function, taken.before, index == self->index ? sums : rest->results[index]);
        tw_replace(loop->results[index], tw_add_result(function, branch, loop->results[index]->type));
    }
    tw_remove(loop);
    tw_apply_replacements(function);
}

void tw_pipeline_mma(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_op *roles = tw_roles_of(function);
    if (!roles)
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    int threads = 1 << tw_consumer_threads(gpu).bits;
    int64_t spare = tw_min((gpu->target->registers - PRODUCER_REGISTERS) / threads, gpu->target->thread_registers) -
                    tw_estimate_registers(gpu, NULL);
    TW_LIST(tw_op *) loops = {0};
    TW_WALK (op, roles->regions[0])
        if (op->opcode == TW_OP_FOR && op->attributes.trips == TW_TRIPS_ORDINARY &&
            facts[op->operands[0]->id].highest >= FEWEST_TRIPS)
            TW_PUSH(gpu->arena, loops, op);
    for (int index = 0; index < loops.count; index++) {
        rotation self = {.function = function,
                         .loop = loops.items[index],
                         .is_deferred = TW_NEW(gpu->arena, bool, function->op_count)};
        if (!find_dots(&self, tw_count_uses(function)) || !choose_deferred(&self))
            continue;
        tw_type factor = self.last->operands[0]->type;
        if (tw_bytes_in_memory(factor) / 4 / threads <= spare)
            rotate(&self);
    }
    tw_remove_dead_code(function);
}
