/* inductions.c: stop carrying tiles of pointers and indices through loops and branches.
 *
 *     for ... (%p = %first) { ...; yield offset %p, %step }    has    %p = offset %first, trip * %step
 *
 * The tile's shape in memory is then visible at each access, and the loop holds no tile in registers. A step that
 * changes from trip to trip leaves the loop carrying the scalar sum of the steps; a branch that moves a tile yields
 * the scalar distance. Pointers move by i64 distances, and integers wrap in their own type, so no result changes.
 */
#include "ir/emit.h"
#include "passes/passes.h"

enum { SEARCH_LIMIT = 256 }; /* on the ops followed from one yield */

typedef struct search {
    tw_cursor cursor; /* where distances are computed: at the yield */
    tw_value *origin;
    int budget;
} search;

static tw_scalar distance_scalar(tw_type type) {
    return tw_is_pointer(type) ? TW_I64 : type.scalar;
}

static bool can_move(tw_type type) {
    return tw_is_pointer(type) || tw_is_integer(type);
}

static tw_value *moved(tw_cursor *cursor, tw_value *origin, tw_value *distance) {
    if (!tw_is_pointer(origin->type))
        return tw_emit_binary(cursor, TW_OP_ADD, origin, distance);
    return tw_emit_binary(cursor, TW_OP_OFFSET, origin, distance);
}

/* The operand that `op` moves by a uniform step, or -1. */
static int moved_operand(const tw_op *op) {
    bool steps = op && (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB || op->opcode == TW_OP_OFFSET);
    if (steps && tw_uniform_scalar(tw_resolve(op->operands[1])))
        return 0;
    return steps && op->opcode == TW_OP_ADD && tw_uniform_scalar(tw_resolve(op->operands[0])) ? 1 : -1;
}

/* The scalar by which `value` lies beyond the origin, or NULL. */
static tw_value *distance_to(search *self, tw_value *value) {
    tw_cursor *cursor = &self->cursor;
    value = tw_resolve(value);
    tw_scalar scalar = distance_scalar(value->type);
    if (value == self->origin)
        return tw_integer_constant(cursor->function, scalar, 0);
    const tw_op *op = value->op;
    if (!op || op->parent != cursor->region || --self->budget < 0)
        return NULL;
    if (op->opcode == TW_OP_HINT)
        return distance_to(self, op->operands[0]);
    if (op->opcode == TW_OP_SELECT) {
        tw_value *condition = tw_uniform_scalar(tw_resolve(op->operands[0]));
        tw_value *taken = condition ? distance_to(self, op->operands[1]) : NULL;
        tw_value *otherwise = taken ? distance_to(self, op->operands[2]) : NULL;
        return otherwise ? tw_emit_ternary(cursor, TW_OP_SELECT, condition, taken, otherwise) : NULL;
    }
    int side = moved_operand(op);
    tw_value *before = side < 0 ? NULL : distance_to(self, op->operands[side]);
    if (!before && side == 0 && op->opcode == TW_OP_ADD && !value->type.rank)
        before = distance_to(self, op->operands[side = 1]);
    if (!before)
        return NULL;
    tw_value *step = tw_emit_convert(cursor, tw_uniform_scalar(tw_resolve(op->operands[1 - side])), scalar);
    return tw_emit_binary(cursor, op->opcode == TW_OP_SUB ? TW_OP_SUB : TW_OP_ADD, before, step);
}

static tw_value *yielded_distance(tw_function *function, tw_region *region, int index, tw_value *origin) {
    search self = {tw_cursor_before(function, region->last), origin, SEARCH_LIMIT};
    return distance_to(&self, region->last->operands[index]);
}

/* Move the pure ops that compute `value` out of `loop`, if they allow it. */
static bool hoist(tw_value *value, tw_op *loop, int *budget) {
    if (!tw_value_is_inside(value, loop))
        return true;
    tw_op *op = value->op;
    if (!op || !tw_op_has(op, TW_OP_IS_PURE) || --*budget < 0)
        return false;
    for (int index = 0; index < op->operand_count; index++)
        if (!hoist(op->operands[index] = tw_resolve(op->operands[index]), loop, budget))
            return false;
    tw_remove(op);
    tw_insert(loop->parent, loop, op);
    return true;
}

static tw_value *multiple(tw_cursor *cursor, tw_value *step, tw_value *count) {
    return tw_emit_binary(cursor, TW_OP_MUL, tw_emit_convert(cursor, count, step->type.scalar), step);
}

static void close_carried(tw_function *function, tw_op *loop, int index) {
    tw_region *body = loop->regions[0];
    int budget = SEARCH_LIMIT;
    tw_carried carried = tw_carried_by(loop, index);
    tw_value *argument = carried.argument, *initial = tw_resolve(*carried.initial);
    tw_value *step = can_move(argument->type) ? yielded_distance(function, body, index, argument) : NULL;
    if (!step)
        return;
    tw_cursor inside = tw_cursor_before(function, body->first), after = tw_cursor_before(function, loop->next);
    tw_value *so_far, *in_all;
    if (loop->opcode == TW_OP_FOR && hoist(step, loop, &budget)) {
        inside.before = body->first;
        so_far = multiple(&inside, step, body->arguments.items[0]);
        in_all = multiple(&after, step, tw_emit_with_integer(&after, TW_OP_MAX, tw_resolve(loop->operands[0]), 0));
    } else if (argument->type.rank) {
        inside.before = body->first;
        tw_cursor end = tw_cursor_before(function, body->last);
        so_far = tw_add_argument(function, body, step->type);
        in_all = tw_add_result(function, loop, step->type);
        tw_add_operand(function, loop, tw_constant(function, step->type, 0));
        tw_op *yield = body->last;
        /* A repeat's condition must stay the yield's last operand, so it moves along by one. */
        tw_add_operand(function, yield, yield->operands[yield->operand_count - 1]);
        yield->operands[in_all->index] = tw_emit_binary(&end, TW_OP_ADD, so_far, step);
    } else {
        return;
    }
    tw_replace(argument, moved(&inside, initial, so_far));
    tw_replace(loop->results[index], moved(&after, initial, in_all));
}

static void close_branch_result(tw_function *function, tw_op *branch, int index) {
    tw_value *origin = tw_resolve(branch->regions[0]->last->operands[index]), *distances[2];
    if (!origin->type.rank || !can_move(origin->type))
        return;
    while (tw_value_is_inside(origin, branch) && moved_operand(origin->op) >= 0)
        origin = tw_resolve(origin->op->operands[moved_operand(origin->op)]);
    for (int side = 0; side < 2; side++) {
        distances[side] = yielded_distance(function, branch->regions[side], index, origin);
        if (!distances[side])
            return;
    }
    for (int side = 0; side < 2; side++)
        tw_add_operand(function, branch->regions[side]->last, distances[side]);
    tw_cursor after = tw_cursor_before(function, branch->next);
    tw_replace(branch->results[index], moved(&after, origin, tw_add_result(function, branch, distances[0]->type)));
}

/* Inner loops go first. A closed one's result is its initial value plus a scalar, which lets the outer loop close too.
 */
static void close_region(tw_function *function, tw_region *region) {
    TW_EACH_OP (op, region) {
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            close_region(function, op->regions[side]);
        for (int index = 0, count = op->result_count; index < count; index++) {
            if (op->opcode == TW_OP_IF)
                close_branch_result(function, op, index);
            else if (tw_is_loop(op))
                close_carried(function, op, index);
        }
    }
}

void tw_close_inductions(tw_function *function) {
    close_region(function, function->body);
    tw_apply_replacements(function);
}
