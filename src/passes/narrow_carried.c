/* narrow_carried.c: carry a tile of floats round a loop without the axes along which it is always the same.
 *
 *     %n = for zeros : f32[64x8] { yield add %n, ones }    becomes    %n = for 0 : f32 { yield add %n, 1 }
 *
 * The count of Welford's running variance is such a tile. Each thread then holds it once, and takes one reciprocal of
 * it for all the elements that it divides. Tiles of integers are left to close_inductions.
 */
#include "ir/emit.h"
#include "passes/passes.h"

enum { MOST_ROUNDS = 8 };

typedef struct narrower {
    tw_function *function;
    unsigned *varies;  /* by value id: a bit for each axis along which the elements may differ */
    tw_value **narrow; /* by value id: the value without its other axes; NULL if it has none */
    bool has_changed;
} narrower;

static unsigned long_axes(tw_type type) {
    unsigned axes = 0;
    for (int axis = 0; axis < type.rank; axis++)
        axes |= (unsigned)(type.shape[axis] > 1) << axis;
    return axes;
}

static unsigned axes_of(const narrower *self, const tw_value *value) {
    return value->type.rank ? self->varies[value->id] : 0;
}

static void add_axes(narrower *self, const tw_value *value, unsigned axes) {
    self->has_changed |= (axes & ~self->varies[value->id]) != 0;
    self->varies[value->id] |= axes;
}

static bool is_lane_wise(const tw_op *op) {
    return op->opcode == TW_OP_BROADCAST ||
           (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->opcode != TW_OP_HINT && op->opcode != TW_OP_COPY);
}

static void visit(narrower *self, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        const tw_value *result = op->results[index];
        if (is_lane_wise(op)) {
            for (int operand = 0; operand < op->operand_count; operand++)
                add_axes(self, result, axes_of(self, op->operands[operand]));
        } else if (op->opcode == TW_OP_IF && tw_is_float(result->type)) {
            for (int side = 0; side < 2; side++)
                add_axes(self, result, axes_of(self, op->regions[side]->last->operands[index]));
        } else if (op->opcode == TW_OP_FOR && tw_is_float(result->type)) {
            tw_carried carried = tw_carried_by(op, index);
            add_axes(self, result, axes_of(self, *carried.initial) | axes_of(self, *carried.yielded));
        } else {
            add_axes(self, result, long_axes(result->type));
        }
        if (tw_is_loop(op))
            add_axes(self, tw_carried_by(op, index).argument, axes_of(self, result));
    }
}

static bool can_narrow(const narrower *self, const tw_value *value) {
    return axes_of(self, value) != long_axes(value->type);
}

/* Every tile starts as uniform, and gains axes until nothing changes. True if some loop then carries too many. */
static bool analyse(narrower *self) {
    int rounds = 0;
    do {
        self->has_changed = false;
        TW_WALK (op, self->function->body)
            visit(self, op);
    } while (self->has_changed && ++rounds < MOST_ROUNDS);
    TW_WALK (op, self->function->body)
        for (int index = 0; op->opcode == TW_OP_FOR && index < op->result_count; index++)
            if (can_narrow(self, op->results[index]))
                return !self->has_changed;
    return false;
}

static tw_type narrow_type(const narrower *self, const tw_value *value) {
    tw_type type = value->type;
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = axes_of(self, value) >> axis & 1 ? type.shape[axis] : 1;
    return axes_of(self, value) ? type : tw_element_type(type);
}

/* `value`, in the narrow shape of `user`. If that is a scalar's, `value` may still be a tile of one element. */
static tw_value *narrowed_for(const narrower *self, tw_op *before, tw_value *value, const tw_value *user) {
    tw_cursor cursor = tw_cursor_before(self->function, before);
    value = can_narrow(self, value) ? self->narrow[value->id] : value;
    return (axes_of(self, user) ? tw_emit_broadcast : tw_emit_reshape)(&cursor, value, narrow_type(self, user));
}

static void stand_in(narrower *self, tw_op *before, tw_value *value, tw_value *narrow) {
    tw_cursor cursor = tw_cursor_before(self->function, before);
    self->narrow[value->id] = narrow;
    if (tw_is_float(value->type) && !tw_defined_by(value, TW_OP_BROADCAST))
        tw_replace(value, tw_emit_broadcast(&cursor, narrow, value->type));
}

static void narrow_lanes(narrower *self, tw_op *op) {
    tw_value *result = op->results[0], **operands = TW_NEW(self->function->arena, tw_value *, op->operand_count + 1);
    tw_cursor cursor = tw_cursor_before(self->function, op);
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = narrowed_for(self, op, op->operands[index], result);
    stand_in(self, op, result,
             op->opcode == TW_OP_BROADCAST ? operands[0]
                                           : tw_emit(&cursor, op->opcode, narrow_type(self, result), operands,
                                                     op->operand_count, &op->attributes));
}

/* The narrow values go after the old ones, which are left to die. */
static void narrow_results(narrower *self, tw_op *op) {
    for (int index = 0, count = op->result_count; index < count; index++) {
        tw_value *result = op->results[index];
        if (!can_narrow(self, result))
            continue;
        if (op->opcode == TW_OP_FOR) {
            tw_carried carried = tw_carried_by(op, index);
            tw_add_operand(self->function, op, narrowed_for(self, op, *carried.initial, result));
            stand_in(self, op->regions[0]->first, carried.argument,
                     tw_add_argument(self->function, op->regions[0], narrow_type(self, result)));
        }
        stand_in(self, op->next, result, tw_add_result(self->function, op, narrow_type(self, result)));
    }
}

static void narrow_yield(const narrower *self, tw_op *yield) {
    const tw_op *owner = yield->parent->owner;
    for (int index = 0, count = yield->operand_count; index < count; index++)
        if (can_narrow(self, owner->results[index]))
            tw_add_operand(self->function, yield,
                           narrowed_for(self, yield, yield->operands[index], owner->results[index]));
}

static bool is_for_or_if(const tw_op *op) {
    return op && (op->opcode == TW_OP_FOR || op->opcode == TW_OP_IF);
}

void tw_narrow_carried(tw_function *function) {
    tw_arena *arena = function->arena;
    narrower self = {function, TW_NEW(arena, unsigned, function->value_count),
                     TW_NEW(arena, tw_value *, function->value_count), false};
    if (!analyse(&self))
        return;
    TW_LIST(tw_op *) ops = {0};
    TW_WALK (op, function->body)
        TW_PUSH(arena, ops, op);
    for (int position = 0; position < ops.count; position++) {
        tw_op *op = ops.items[position];
        if (is_lane_wise(op) && can_narrow(&self, op->results[0]))
            narrow_lanes(&self, op);
        else if (is_for_or_if(op))
            narrow_results(&self, op);
        else if (op->opcode == TW_OP_YIELD && is_for_or_if(op->parent->owner))
            narrow_yield(&self, op);
    }
    tw_apply_replacements(function);
    tw_remove_dead_code(function);
}
