/* programs.c: the order in which a grid's programs run, and on which blocks.
 *
 * In causal attention a later program loops for longer. The pass order_programs then numbers the programs backward, so
 * that the longest start first and short ones fill the end of the launch:
 *
 *     program_id    becomes    program_count - 1 - program_id
 */
#include "gpu/programs.h"

#include "analysis/facts.h"
#include "gpu/early_loads.h"

enum { GRID_AXES = 3, RISES = 1, FALLS = 2, TREND_DEPTH = 12 };

bool tw_shows_order(const tw_op *op) {
    return tw_synchronises(op) || op->opcode == TW_OP_PRINT || op->opcode == TW_OP_REPORT;
}

bool tw_programs_may_be_rearranged(const tw_function *function) {
    TW_WALK (op, function->body)
        if (tw_shows_order(op))
            return false;
    return true;
}

/* Which ways `value` moves as a program's number along `axis` rises. */
static unsigned trend_of(const tw_facts *facts, const tw_value *value, int axis, int depth) {
    const tw_op *op = value->op;
    if (!op || op->opcode == TW_OP_PROGRAM_ID)
        return op && op->attributes.axis == axis ? RISES : 0;
    unsigned trend = 0;
    for (int index = op->opcode == TW_OP_SELECT; index < op->operand_count && depth < TREND_DEPTH; index++) {
        unsigned part = trend_of(facts, op->operands[index], axis, depth + 1);
        const tw_value *other = op->operands[op->operand_count - 1 - index];
        bool mirrors = op->opcode == TW_OP_NEG ||
                       (index == 1 && (op->opcode == TW_OP_SUB || op->opcode == TW_OP_DIV)) ||
                       (op->opcode == TW_OP_MUL && facts[other->id].highest < 0);
        bool is_erratic = op->opcode == TW_OP_REM || !tw_op_has(op, TW_OP_IS_PURE);
        trend |= part && is_erratic ? RISES | FALLS : mirrors ? (part << 1 | part >> 1) & (RISES | FALLS) : part;
    }
    return trend;
}

tw_value *tw_build_grid_value(tw_cursor *cursor, tw_opcode opcode, int axis) {
    return tw_emit(cursor, opcode, tw_scalar_type(TW_I32), NULL, 0, &(tw_attributes){.axis = axis});
}

/* `numbers` has a NULL for each axis that stays as it is. */
static void renumber_programs(tw_function *function, tw_op *first, tw_value *const numbers[GRID_AXES]) {
    for (tw_op *op = first; op; op = tw_walk_next(function->body, op)) {
        if (op->opcode == TW_OP_PROGRAM_ID && numbers[op->attributes.axis]) {
            tw_replace(op->results[0], numbers[op->attributes.axis]);
            tw_remove(op);
        }
    }
    tw_apply_replacements(function);
}

void tw_order_programs(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    unsigned trends[GRID_AXES] = {0};
    const tw_facts *facts = NULL;
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_FOR || !tw_contains(op, TW_OP_MMA))
            continue;
        facts = facts ? facts : tw_analyse_facts(function);
        for (int axis = 0; axis < GRID_AXES; axis++)
            trends[axis] |= trend_of(facts, op->operands[0], axis, 0);
    }
    if (!tw_programs_may_be_rearranged(function))
        return;
    tw_op *first = function->body->first;
    tw_cursor cursor = tw_cursor_before(function, first);
    tw_value *numbers[GRID_AXES] = {0};
    for (int axis = 0; axis < GRID_AXES; axis++) {
        if (trends[axis] != RISES)
            continue;
        tw_value *last =
            tw_emit_with_integer(&cursor, TW_OP_ADD, tw_build_grid_value(&cursor, TW_OP_PROGRAM_COUNT, axis), -1);
        tw_value *mirrored =
            tw_emit_binary(&cursor, TW_OP_SUB, last, tw_build_grid_value(&cursor, TW_OP_PROGRAM_ID, axis));
        /* The analyses know that a program's number is not negative, and must know it of this one too. */
        numbers[axis] = tw_emit_with_integer(&cursor, TW_OP_MAX, mirrored, 0);
    }
    renumber_programs(function, first, numbers);
}

tw_balance tw_balance_of(tw_function *function) {
    bool *varies = TW_NEW(function->arena, bool, function->value_count);
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_PROGRAM_ID || (op->opcode == TW_OP_VIEW_LOAD && !op->attributes.is_early))
            varies[op->results[0]->id] = true;
    tw_spread_forward(function, varies, NULL);
    tw_balance balance = TW_PROGRAMS_ALIKE;
    TW_WALK (op, function->body) {
        if (tw_is_mma(op) && tw_is_controlled_by(op, varies))
            balance = TW_PROGRAMS_MAY_SKIP;
        bool trips_vary = op->opcode == TW_OP_REPEAT || (op->opcode == TW_OP_FOR && varies[op->operands[0]->id]);
        if (trips_vary && tw_contains(op, TW_OP_MMA))
            return TW_PROGRAMS_UNLIKE;
    }
    return balance;
}

static tw_value *unsigned_grid_value(tw_cursor *cursor, tw_opcode opcode, int axis) {
    return tw_emit_convert(cursor, tw_build_grid_value(cursor, opcode, axis), TW_U32);
}

/* A block that only completes a cluster has no program. */
void tw_loop_over_programs(tw_function *function, tw_op *first, bool is_uneven) {
    tw_cursor cursor = tw_cursor_before(function, first), inside;
    tw_value *block = unsigned_grid_value(&cursor, TW_OP_BLOCK_ID, 0),
             *blocks = unsigned_grid_value(&cursor, TW_OP_BLOCK_COUNT, 0);
    tw_value *extents[GRID_AXES], *numbers[GRID_AXES], *total = tw_integer_constant(function, TW_U32, 1);
    for (int axis = 0; axis < GRID_AXES; axis++) {
        extents[axis] = unsigned_grid_value(&cursor, TW_OP_PROGRAM_COUNT, axis);
        total = tw_emit_binary(&cursor, TW_OP_MUL, total, extents[axis]);
    }
    tw_value *padded = tw_emit_with_integer(&cursor, TW_OP_SUB, tw_emit_binary(&cursor, TW_OP_ADD, total, blocks), 1);
    tw_value *count = tw_emit_binary(&cursor, TW_OP_DIV, tw_emit_binary(&cursor, TW_OP_SUB, padded, block), blocks);
    tw_op *loop = tw_build_for(&cursor, tw_emit_convert(&cursor, count, TW_I32), TW_TRIPS_PROGRAMS, &inside);
    loop->attributes.is_uneven = is_uneven;
    tw_value *trip = tw_emit_convert(&inside, loop->regions[0]->arguments.items[0], TW_U32);
    tw_value *rest = tw_emit_binary(&inside, TW_OP_ADD, tw_emit_binary(&inside, TW_OP_MUL, trip, blocks), block);
    for (int axis = 0; axis < GRID_AXES; axis++) {
        tw_value *number = axis + 1 < GRID_AXES ? tw_emit_binary(&inside, TW_OP_REM, rest, extents[axis]) : rest;
        numbers[axis] = tw_emit_with_integer(&inside, TW_OP_AND, tw_emit_convert(&inside, number, TW_I32), INT32_MAX);
        rest = tw_emit_binary(&inside, TW_OP_DIV, rest, extents[axis]);
    }
    while (loop->next != function->body->last)
        tw_move_before(loop->next, inside.before);
    renumber_programs(function, first, numbers);
}
