/* count_loops.c: turn a `while` loop that only counts into a `for`.
 *
 *     repeat %first (%i) { ...; %next = add %i, 4; yield %next, lt %next, %end }
 *
 * becomes a `for` of ceil((%end - %first) / 4) trips, and of at least one.
 *
 * Only a loop whose trips are known at its start can be pipelined, or can have its loads made ahead. The step must be a
 * power of two. A counter that then wraps around meets the same values again, so such a loop would never have ended.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "passes/passes.h"

/* The loop goes on while `test` holds between the counter's next value and the bound. */
typedef struct counter {
    const tw_op *test;
    tw_value *first, *bound;
    int64_t step;
} counter;

static bool find_counter(const tw_op *loop, int side, counter *found) {
    const tw_op *yield = loop->regions[0]->last, *test = yield->operands[loop->result_count]->op;
    if (!test || (test->opcode != TW_OP_LT && test->opcode != TW_OP_LE))
        return false;
    tw_value *next = test->operands[side], *bound = test->operands[1 - side];
    const tw_op *move = next->op;
    if (!move || (move->opcode != TW_OP_ADD && move->opcode != TW_OP_SUB) || next->type.rank ||
        (next->type.scalar != TW_I32 && next->type.scalar != TW_I64) || tw_value_is_inside(bound, loop) ||
        move->operands[1]->kind != TW_VALUE_CONSTANT)
        return false;
    const tw_value *argument = move->operands[0];
    if (argument->kind != TW_VALUE_ARGUMENT || argument->region != loop->regions[0] ||
        yield->operands[argument->index] != next)
        return false;
    int64_t step = tw_constant_integer(move->operands[1]);
    if (step < -INT32_MAX || step > INT32_MAX)
        return false;
    step = move->opcode == TW_OP_SUB ? -step : step;
    *found = (counter){test, loop->operands[argument->index], bound, step};
    return tw_is_power_of_two(side ? -step : step);
}

/* A `while` makes the same test before its first trip. Without that, the first step might wrap around. */
static bool starts_safely(const tw_facts *facts, const tw_op *loop, const counter *found) {
    const tw_op *branch = loop->parent->owner;
    bool is_guarded = branch && branch->opcode == TW_OP_IF && branch->regions[0] == loop->parent;
    const tw_op *guard = is_guarded ? tw_defined_by(branch->operands[0], found->test->opcode) : NULL;
    int side = found->step < 0;
    if (guard && guard->operands[side] == found->first && guard->operands[1 - side] == found->bound)
        return true;
    const tw_facts *first = &facts[found->first->id];
    return side ? first->lowest >= INT32_MIN - found->step : first->highest <= INT32_MAX - found->step;
}

static tw_value *count_trips(const tw_facts *facts, tw_cursor *cursor, const counter *found) {
    bool descends = found->step < 0, includes_bound = found->test->opcode == TW_OP_LE;
    tw_value *low = descends ? found->bound : found->first, *high = descends ? found->first : found->bound;
    /* From a negative start there may be more trips than an i32 holds. */
    tw_scalar scalar = facts[low->id].lowest < 0 || includes_bound ? TW_I64 : low->type.scalar;
    low = tw_emit_with_integer(cursor, TW_OP_SUB, tw_emit_convert(cursor, low, scalar), includes_bound && descends);
    high = tw_emit_with_integer(cursor, TW_OP_ADD, tw_emit_convert(cursor, high, scalar), includes_bound && !descends);
    tw_value *stride = tw_integer_constant(cursor->function, scalar, descends ? -found->step : found->step);
    return tw_emit_with_integer(cursor, TW_OP_MAX, tw_emit_trip_count(cursor, low, high, stride), 1);
}

static void make_counted(tw_function *function, tw_op *loop, tw_value *trips) {
    tw_region *body = loop->regions[0];
    tw_value *trip = tw_add_argument(function, body, trips->type);
    tw_add_operand(function, loop, trips);
    for (int index = loop->result_count; index >= 0; index--) {
        loop->operands[index] = index ? loop->operands[index - 1] : trips;
        body->arguments.items[index] = index ? body->arguments.items[index - 1] : trip;
        body->arguments.items[index]->index = index;
    }
    body->last->operand_count--;
    loop->opcode = TW_OP_FOR;
}

void tw_count_loops(tw_function *function) {
    const tw_facts *facts = NULL;
    TW_WALK (op, function->body) {
        counter found;
        if (op->opcode != TW_OP_REPEAT || (!find_counter(op, 0, &found) && !find_counter(op, 1, &found)))
            continue;
        facts = facts ? facts : tw_analyse_facts(function);
        tw_cursor cursor = tw_cursor_before(function, op);
        if (starts_safely(facts, op, &found))
            make_counted(function, op, count_trips(facts, &cursor, &found));
    }
}
