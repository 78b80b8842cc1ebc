/* batches.c: unroll a loop into batches of trips, with the loads of each batch made during the one before.
 *
 *     held = the loads of trips 0 to size - 1
 *     for each whole batch:       next = the loads of the next batch;  the work of `size` trips on held;  held = next
 *     for each trip that is left: its work on held[0];  held moves down by one
 *
 * Loads of trips past the end are masked off. Moving a register waits for the load that fills it, so the whole batch
 * moves at once, after the work. A queue that moved on every trip would hide only one trip's time.
 */
#include "passes/batches.h"

#include "ir/view.h"

enum { LOOSE_BOUND = 1 << 30 };

/* The values of `size` trips in a row, computed at the cursor as they are asked for. */
typedef struct batch {
    tw_batching *plan;
    tw_cursor *cursor;
} batch;

typedef TW_LIST(tw_value *) values;

static tw_value *trip_number(const tw_op *loop) {
    return loop->regions[0]->arguments.items[0];
}

static tw_value *step_of(const tw_batching *plan, const tw_value *value) {
    return tw_value_is_inside(value, plan->loop) ? plan->steps[value->id]
                                                 : tw_integer_constant(plan->function, TW_I64, 0);
}

static bool is_index(tw_type type) {
    return !type.rank && (tw_is_pointer(type) || (tw_is_signed(type) && tw_element_bits(type) >= 32));
}

static tw_value *step_of_result(const tw_batching *plan, tw_cursor *cursor, const tw_op *op) {
    tw_value *left = op->operands[0], *right = op->operands[op->operand_count - 1];
    tw_value *first = step_of(plan, left), *second = step_of(plan, right);
    if (!first || !second || !is_index(left->type) || !is_index(right->type))
        return NULL;
    switch (op->opcode) {
    case TW_OP_CAST: return first;
    case TW_OP_OFFSET:
    case TW_OP_ADD: return tw_emit_binary(cursor, TW_OP_ADD, first, second);
    case TW_OP_SUB: return tw_emit_binary(cursor, TW_OP_SUB, first, second);
    case TW_OP_MUL:
        if (!tw_value_is_inside(right, plan->loop))
            return tw_emit_binary(cursor, TW_OP_MUL, first, tw_emit_convert(cursor, right, TW_I64));
        if (!tw_value_is_inside(left, plan->loop))
            return tw_emit_binary(cursor, TW_OP_MUL, second, tw_emit_convert(cursor, left, TW_I64));
        return NULL;
    default: return NULL;
    }
}

/* Steps are i64, and wrap as i64 values do. An i32 that may wrap has the whole range of its type. */
static bool keeps_step(const tw_value *value, const tw_facts *facts) {
    return is_index(value->type) && (tw_element_bits(value->type) == 64 || facts[value->id].lowest > INT32_MIN ||
                                     facts[value->id].highest < INT32_MAX);
}

void tw_find_steps(tw_batching *plan, const tw_facts *facts) {
    tw_cursor cursor = tw_cursor_before(plan->function, plan->loop);
    plan->steps[trip_number(plan->loop)->id] = tw_integer_constant(plan->function, TW_I64, 1);
    TW_WALK (op, plan->loop->regions[0])
        if (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->operand_count && keeps_step(op->results[0], facts))
            plan->steps[op->results[0]->id] = step_of_result(plan, &cursor, op);
}

static tw_value **trips_of(const tw_batching *plan, const tw_value *value) {
    if (!plan->ahead[value->id])
        plan->ahead[value->id] = TW_NEW(plan->function->arena, tw_value *, plan->size + 1);
    return plan->ahead[value->id];
}

static batch begin_batch(tw_batching *plan, tw_cursor *cursor, tw_value *first_trip) {
    const tw_region *body = plan->loop->regions[0];
    for (int index = 0; index < body->arguments.count; index++)
        plan->ahead[body->arguments.items[index]->id] = NULL;
    TW_WALK (op, body)
        for (int index = 0; index < op->result_count; index++)
            plan->ahead[op->results[index]->id] = NULL;
    for (int trip = 0; trip < plan->size; trip++)
        trips_of(plan, trip_number(plan->loop))[trip] = tw_emit_with_integer(cursor, TW_OP_ADD, first_trip, trip);
    return (batch){plan, cursor};
}

static tw_value *on_trip(const batch *self, tw_value *value, int trip);

/* A constant step gives a constant distance from the first trip, which can be an access's immediate offset. The
 * multiples of any other step would each take registers. */
static tw_value *advance(const batch *self, tw_value *value, int trip) {
    tw_value *step = self->plan->steps[value->id];
    bool is_constant = step->kind == TW_VALUE_CONSTANT;
    return tw_emit_binary(self->cursor, tw_is_pointer(value->type) ? TW_OP_OFFSET : TW_OP_ADD,
                          on_trip(self, value, is_constant ? 0 : trip - 1),
                          is_constant ? tw_emit_with_integer(self->cursor, TW_OP_MUL, step, trip) : step);
}

static bool is_within(const tw_value *value, int64_t lowest, int64_t highest) {
    return value && value->kind == TW_VALUE_CONSTANT && tw_constant_integer(value) >= lowest &&
           tw_constant_integer(value) <= highest;
}

static tw_value *clamp(tw_cursor *cursor, tw_value *value, int64_t lowest, int64_t highest) {
    return tw_emit_with_integer(cursor, TW_OP_MIN, tw_emit_with_integer(cursor, TW_OP_MAX, value, lowest), highest);
}

/* A view's bound is often `cast (min (max x, 0), extent)`, of an i64 x that moves by a small constant. Gives x. */
static tw_value *moving_bound(const tw_batching *plan, const tw_op *op) {
    bool narrows = op->opcode == TW_OP_CAST && tw_same_type(op->results[0]->type, tw_scalar_type(TW_I32));
    const tw_op *upper = narrows ? tw_defined_by(op->operands[0], TW_OP_MIN) : NULL;
    const tw_op *lower = upper ? tw_defined_by(upper->operands[0], TW_OP_MAX) : NULL;
    if (!lower || !tw_is_scalar(lower->operands[0]->type, TW_I64) || !tw_is_integer_constant(lower->operands[1], 0))
        return NULL;
    int64_t most = LOOSE_BOUND / 2 / plan->size;
    bool is_small = is_within(upper->operands[1], 0, most) && is_within(step_of(plan, lower->operands[0]), -most, most);
    return is_small && plan->size > 1 ? lower->operands[0] : NULL;
}

/* Clamping x loosely, once for the batch, leaves each trip only 32-bit arithmetic. */
static tw_value *advance_bound(const batch *self, const tw_op *op, int trip) {
    tw_cursor *cursor = self->cursor;
    tw_value *moving = moving_bound(self->plan, op);
    tw_value *first =
        tw_emit_convert(cursor, clamp(cursor, on_trip(self, moving, 0), -LOOSE_BOUND, LOOSE_BOUND), TW_I32);
    int64_t distance = trip * tw_constant_integer(step_of(self->plan, moving));
    return clamp(cursor, tw_emit_with_integer(cursor, TW_OP_ADD, first, distance), 0,
                 tw_constant_integer(op->operands[0]->op->operands[1]));
}

static bool advances(const tw_batching *plan, const tw_op *op) {
    return op->result_count && (plan->steps[op->results[0]->id] || moving_bound(plan, op));
}

static tw_value *compute(const batch *self, const tw_value *value, int trip) {
    const tw_op *op = value->op;
    if (!op)
        return on_trip(self, *tw_carried_by(self->plan->loop, tw_carried_index(value)).yielded, trip - 1);
    if (trip && self->plan->steps[value->id] && tw_element_bits(value->type) == 64)
        return advance(self, op->results[value->index], trip);
    if (moving_bound(self->plan, op))
        return advance_bound(self, op, trip);
    tw_value **operands = TW_NEW(self->plan->function->arena, tw_value *, op->operand_count + 2);
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = on_trip(self, op->operands[index], trip);
    if (op->opcode != TW_OP_IF)
        return tw_emit(self->cursor, op->opcode, value->type, operands, op->operand_count, &op->attributes);
    for (int side = 0; side < 2; side++)
        operands[side + 1] = on_trip(self, op->regions[side]->last->operands[value->index], trip);
    return tw_emit_ternary(self->cursor, TW_OP_SELECT, operands[0], operands[1], operands[2]);
}

static tw_value *on_trip(const batch *self, tw_value *value, int trip) {
    if (!tw_value_is_inside(value, self->plan->loop))
        return value;
    tw_value **known = &trips_of(self->plan, value)[trip];
    return *known = *known ? *known : compute(self, value, trip);
}

/* `is_reached` says whether the loop makes this trip. */
static tw_value *emit_load(const batch *self, const tw_op *load, int trip, tw_value *is_reached) {
    tw_cursor *cursor = self->cursor;
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK] = {0};
    cursor->location = load->location;
    for (const tw_region *region = load->parent; region->owner != self->plan->loop; region = region->owner->parent) {
        tw_value *condition = on_trip(self, region->owner->operands[0], trip);
        condition = tw_emit_with_integer(cursor, TW_OP_XOR, condition, region != region->owner->regions[0]);
        is_reached = tw_emit_binary(cursor, TW_OP_AND, is_reached, condition);
    }
    for (int index = 0; index < load->operand_count; index++)
        operands[index] = on_trip(self, load->operands[index], trip);
    /* A tile's mask is a tile, though it may have just one element. */
    tw_type single = load->results[0]->type;
    for (int axis = 0; axis < single.rank; axis++)
        single.shape[axis] = 1;
    if (!tw_is_integer_constant(is_reached, 1))
        operands[TW_VIEW_MASK] =
            tw_emit_binary(cursor, TW_OP_AND, operands[TW_VIEW_MASK], tw_emit_broadcast(cursor, is_reached, single));
    tw_op *copy = tw_emit_op(cursor, TW_OP_VIEW_LOAD, operands, load->operand_count, &load->attributes);
    return trips_of(self->plan, load->results[0])[trip] = tw_add_result(cursor->function, copy, load->results[0]->type);
}

/* Only the launcher's promises count here: a user's false hint must not change how many trips are made. */
static bool has_whole_batches(const tw_batching *plan) {
    const tw_value *count = plan->loop->operands[0];
    if (count->kind == TW_VALUE_CONSTANT)
        return tw_constant_integer(count) % plan->size == 0;
    bool is_parameter = count->region == plan->function->body;
    int divisor_log2 = is_parameter ? plan->function->parameters.items[count->index].promise.divisor_log2 : 0;
    return (1 << tw_min(divisor_log2, 30)) % plan->size == 0;
}

/* Appends to `state` each load's value on each trip, and then the followed values after the batch. `followed` has
 * those before it. */
static void load_batch(tw_batching *plan, tw_cursor *cursor, tw_value *first_trip, tw_value *const *followed,
                       values *state) {
    tw_arena *arena = plan->function->arena;
    batch self = begin_batch(plan, cursor, first_trip);
    tw_value *remaining = tw_emit_binary(cursor, TW_OP_SUB, plan->loop->operands[0], first_trip);
    for (int index = 0; index < plan->followed.count; index++)
        trips_of(plan, tw_carried_by(plan->loop, plan->followed.items[index]).argument)[0] = followed[index];
    for (int index = 0; index < plan->loads.count; index++)
        for (int trip = 0; trip < plan->size; trip++) {
            tw_value *place = tw_constant(plan->function, remaining->type, has_whole_batches(plan) ? 0 : trip);
            tw_value *is_reached = tw_emit_binary(cursor, TW_OP_LT, place, remaining);
            tw_value *loaded = emit_load(&self, plan->loads.items[index], trip, is_reached);
            TW_PUSH(arena, *state, loaded);
        }
    for (int index = 0; index < plan->followed.count; index++) {
        tw_value *after = NULL;
        for (int trip = 1; trip <= plan->size; trip++) /* in order, which keeps the recursion shallow */
            after = on_trip(&self, tw_carried_by(plan->loop, plan->followed.items[index]).argument, trip);
        TW_PUSH(arena, *state, after);
    }
    cursor->location = plan->loop->location;
}

/* Copy the body for one trip of the batch. `carried` is updated, and `held` is what load_batch gave. */
static void emit_work(const batch *self, int trip, tw_value **carried, tw_value *const *held) {
    const tw_batching *plan = self->plan;
    const tw_region *body = plan->loop->regions[0];
    tw_cursor *cursor = self->cursor;
    plan->copies[trip_number(plan->loop)->id] = on_trip(self, trip_number(plan->loop), trip);
    for (int index = 0; index < plan->loop->result_count; index++)
        plan->copies[tw_carried_by(plan->loop, index).argument->id] = carried[index];
    for (int index = 0; index < plan->loads.count; index++)
        plan->copies[plan->loads.items[index]->results[0]->id] = held[index * plan->size + trip];
    /* Addresses and bounds are cheaper to advance than to compute afresh, so their copies are replaced. */
    TW_WALK (op, body)
        if (advances(plan, op))
            on_trip(self, op->results[0], trip);
    TW_EACH_OP (op, body)
        tw_emit_copy(cursor, op, plan->copies);
    TW_WALK (op, body)
        if (advances(plan, op))
            tw_replace(plan->copies[op->results[0]->id], on_trip(self, op->results[0], trip));
    tw_op *yield = cursor->region->last;
    for (int index = 0; index < yield->operand_count; index++)
        carried[index] = yield->operands[index];
    tw_remove(yield);
}

/* An empty loop that carries `state`. The cursor moves into it, and `state` becomes its arguments. */
static tw_op *open_loop(const tw_batching *plan, tw_cursor *cursor, tw_value *count, values *state) {
    tw_op *loop = tw_emit_op(cursor, TW_OP_FOR, &count, 1, &(tw_attributes){.stages = 1, .unroll = 1});
    *cursor = (tw_cursor){plan->function, loop->regions[0], NULL, plan->loop->location};
    tw_add_argument(plan->function, cursor->region, count->type);
    for (int index = 0; index < state->count; index++) {
        tw_add_operand(plan->function, loop, state->items[index]);
        tw_add_result(plan->function, loop, state->items[index]->type);
        state->items[index] = tw_add_argument(plan->function, cursor->region, state->items[index]->type);
    }
    return loop;
}

/* The reverse: `state` is yielded, and becomes the loop's results. */
static void close_loop(const tw_batching *plan, tw_cursor *cursor, values *state) {
    const tw_op *loop = cursor->region->owner;
    tw_emit_op(cursor, TW_OP_YIELD, state->items, state->count, NULL);
    *cursor = tw_cursor_before(plan->function, plan->loop);
    for (int index = 0; index < state->count; index++)
        state->items[index] = loop->results[index];
}

/* The loads that are made ahead are left out of the body while it is copied. */
static void emit_trips(tw_batching *plan, tw_cursor *cursor, tw_value *first_trip, int count, tw_value **state) {
    batch self = begin_batch(plan, cursor, first_trip);
    for (int index = 0; index < plan->loads.count; index++)
        tw_remove(plan->loads.items[index]);
    for (int trip = 0; trip < count; trip++)
        emit_work(&self, trip, state, state + plan->loop->result_count);
    for (int index = plan->loads.count - 1; index >= 0; index--)
        tw_insert(plan->loads.items[index]->parent, plan->loads.items[index]->next, plan->loads.items[index]);
}

static void emit_batches(tw_batching *plan, tw_cursor *cursor, tw_value *count, values *state) {
    const tw_op *loop = open_loop(plan, cursor, count, state);
    tw_value *first_trip = tw_emit_with_integer(cursor, TW_OP_MUL, trip_number(loop), plan->size);
    values next = {0};
    load_batch(plan, cursor, tw_emit_with_integer(cursor, TW_OP_ADD, first_trip, plan->size),
               state->items + state->count - plan->followed.count, &next);
    emit_trips(plan, cursor, first_trip, plan->size, state->items);
    for (int index = 0; index < next.count; index++)
        state->items[plan->loop->result_count + index] = next.items[index];
    close_loop(plan, cursor, state);
}

static void emit_remainder(tw_batching *plan, tw_cursor *cursor, tw_value *batch_count, values *state) {
    tw_value *done = tw_emit_with_integer(cursor, TW_OP_MUL, batch_count, plan->size);
    const tw_op *loop =
        open_loop(plan, cursor, tw_emit_binary(cursor, TW_OP_SUB, plan->loop->operands[0], done), state);
    emit_trips(plan, cursor, tw_emit_binary(cursor, TW_OP_ADD, done, trip_number(loop)), 1, state->items);
    tw_value **held = state->items + plan->loop->result_count;
    for (int index = 0; index < plan->loads.count; index++, held += plan->size)
        for (int trip = 0; trip + 2 < plan->size; trip++)
            held[trip] = held[trip + 1];
    close_loop(plan, cursor, state);
}

void tw_run_in_batches(tw_batching *plan) {
    tw_op *loop = plan->loop;
    tw_arena *arena = plan->function->arena;
    tw_cursor cursor = tw_cursor_before(plan->function, loop);
    values state = {TW_NEW(arena, tw_value *, 1), 0, 1}, followed = {0};
    for (int index = 0; index < loop->result_count; index++)
        TW_PUSH(arena, state, *tw_carried_by(loop, index).initial);
    for (int index = 0; index < plan->followed.count; index++)
        TW_PUSH(arena, followed, state.items[plan->followed.items[index]]);
    load_batch(plan, &cursor, tw_constant(plan->function, loop->operands[0]->type, 0), followed.items, &state);
    tw_value *count = tw_emit_with_integer(&cursor, TW_OP_MAX, loop->operands[0], 0);
    tw_value *batch_count = tw_is_power_of_two(plan->size)
                                ? tw_emit_with_integer(&cursor, TW_OP_SHR, count, tw_log2(plan->size))
                                : tw_emit_with_integer(&cursor, TW_OP_DIV, count, plan->size);
    emit_batches(plan, &cursor, batch_count, &state);
    if (!has_whole_batches(plan))
        emit_remainder(plan, &cursor, batch_count, &state);
    for (int index = 0; index < loop->result_count; index++)
        tw_replace(loop->results[index], state.items[index]);
    tw_remove(loop);
}
