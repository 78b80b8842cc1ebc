/* lanes.c: run a program on two vector lanes, by giving whatever depends on the lane a twin.
 *
 *     %row = mul lane, 8              %row = mul 0, 8      %row' = mul 1, 8
 *     %sum = dot %a, %b         ->    %sum = dot %a, %b
 *     store (%p + %row), %sum         store (%p + %row), %sum      store (%p + %row'), %sum
 *
 * So the lanes advance in lockstep: work that they share, products and barriers above all, happens once. A loop or a
 * branch that both lanes take alike stays one op and carries a value for each; one that they do not is run twice.
 *
 * Running shared work once changes no result, except for atomics and signals that add. An Ascend core performs those
 * once for each lane, unless the value is a matrix product, which its matrix unit writes once. We do the same.
 */
#include "ascend/cores.h"
#include "builder/state.h"

typedef struct expansion {
    tw_function *function;
    bool *varies, *is_product; /* by value id */
    tw_value **twins;          /* by value id: what lane 1 has in its place, or NULL for the same */
    bool changed;
} expansion;

/* ---- What varies ---- */

static bool is_control(const tw_op *op) {
    return tw_is_loop(op) || op->opcode == TW_OP_IF;
}

static bool any_marked(const bool *marks, tw_value *const *values, int count) {
    for (int index = 0; index < count; index++)
        if (marks[values[index]->id])
            return true;
    return false;
}

static bool runs_twice(const expansion *self, const tw_op *op) {
    if (op->opcode == TW_OP_REPEAT)
        return self->varies[op->regions[0]->last->operands[op->result_count]->id];
    if (is_control(op))
        return self->varies[op->operands[0]->id];
    if (op->opcode == TW_OP_ATOMIC && !self->is_product[op->operands[2]->id] &&
        (op->attributes.atomic == TW_ATOMIC_ADD || op->attributes.atomic == TW_ATOMIC_XOR))
        return true;
    if (op->opcode == TW_OP_REMOTE && op->attributes.service == TW_SERVICE_ADD)
        return true;
    if (op->regions[0])
        TW_WALK (inner, op->regions[0]) {
            if (any_marked(self->varies, inner->operands, inner->operand_count))
                return true;
        }
    return op->opcode != TW_OP_YIELD && any_marked(self->varies, op->operands, op->operand_count);
}

static void mark(expansion *self, bool *marks, const tw_value *value, bool is_marked) {
    self->changed |= is_marked && !marks[value->id];
    marks[value->id] |= is_marked;
}

static void mark_carried(expansion *self, bool *marks, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        const tw_value *other =
            op->regions[1] ? op->regions[1]->last->operands[index] : *tw_carried_by(op, index).initial;
        bool is_marked = marks[op->regions[0]->last->operands[index]->id] || marks[other->id];
        mark(self, marks, op->results[index], is_marked);
        if (!op->regions[1])
            mark(self, marks, tw_carried_by(op, index).argument, is_marked);
    }
}

static bool gives_product(const expansion *self, const tw_op *op) {
    return op->opcode == TW_OP_DOT || op->opcode == TW_OP_DOT_SCALED ||
           (!is_control(op) && any_marked(self->is_product, op->operands, op->operand_count));
}

static void spread(expansion *self, bool *marks, bool (*marks_results)(const expansion *, const tw_op *)) {
    do {
        self->changed = false;
        TW_WALK (op, self->function->body) {
            if (is_control(op))
                mark_carried(self, marks, op);
            for (int index = 0; index < op->result_count; index++)
                mark(self, marks, op->results[index], marks_results(self, op));
        }
    } while (self->changed);
}

/* ---- Twins ---- */

static tw_value *twin_of(const expansion *self, tw_value *value) {
    return self->twins[value->id] ? self->twins[value->id] : value;
}

static void expand_region(expansion *self, tw_region *region);

static void carry_twins(expansion *self, tw_op *op) {
    tw_function *function = self->function;
    int count = op->result_count;
    for (int index = 0; index < count; index++) {
        tw_value *result = op->results[index];
        if (!self->varies[result->id])
            continue;
        self->twins[result->id] = tw_add_result(function, op, result->type);
        if (op->opcode == TW_OP_IF)
            continue;
        tw_add_operand(function, op, twin_of(self, *tw_carried_by(op, index).initial));
        int argument = tw_carried_by(op, index).argument->id;
        self->twins[argument] = tw_add_argument(function, op->regions[0], result->type);
    }
    for (int side = 0; side < 2 && op->regions[side]; side++) {
        expand_region(self, op->regions[side]);
        tw_op *yield = op->regions[side]->last;
        tw_value *again = op->opcode == TW_OP_REPEAT ? yield->operands[--yield->operand_count] : NULL;
        for (int index = 0; index < count; index++)
            if (self->varies[op->results[index]->id])
                tw_add_operand(function, yield, twin_of(self, yield->operands[index]));
        if (again)
            tw_add_operand(function, yield, again);
    }
}

static void expand_region(expansion *self, tw_region *region) {
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        if (runs_twice(self, op))
            tw_emit_copy(&(tw_cursor){.function = self->function, .region = region, .before = next}, op, self->twins);
        else if (is_control(op))
            carry_twins(self, op);
    }
}

void tw_expand_lanes(tw_function *function, tw_value *lane) {
    tw_value *first = tw_integer_constant(function, TW_I32, 0), *second = tw_integer_constant(function, TW_I32, 1);
    expansion self = {.function = function,
                      .varies = TW_NEW(function->arena, bool, function->value_count),
                      .is_product = TW_NEW(function->arena, bool, function->value_count),
                      .twins = TW_NEW(function->arena, tw_value *, function->value_count)};
    tw_remove(lane->op);
    self.varies[lane->id] = true;
    self.twins[lane->id] = second;
    spread(&self, self.is_product, gives_product);
    spread(&self, self.varies, runs_twice);
    expand_region(&self, function->body);
    tw_replace(lane, first);
    tw_apply_replacements(function);
}

tw_value *tw_build_lane(tw_builder *builder) {
    TW_ENTER(builder, NULL);
    if (!builder->lane) {
        /* Any op that nothing folds can hold the place. */
        tw_function *function = builder->cursor.function;
        tw_op *placeholder = tw_op_create(function, TW_OP_PROGRAM_ID, NULL, 0);
        tw_insert(function->body, function->body->first, placeholder);
        builder->lane = tw_add_result(function, placeholder, tw_scalar_type(TW_I32));
    }
    return builder->lane;
}
