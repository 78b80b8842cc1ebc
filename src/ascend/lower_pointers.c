/* lower_pointers.c: turn pointers into integers, since a memref cannot be stepped, selected or put in a tile.
 *
 * A pointer that always derives from one root, a parameter or a peer's memory, becomes its distance from that root in
 * elements. Any other becomes its address. Afterwards a pointer is made only where an op needs one:
 *
 *     offset %root, %distance          or          bitcast %address
 *
 * Roots matter, since the vendor's compiler orders the accesses through one parameter and knows nothing of addresses.
 */
#include "ascend/passes.h"

typedef struct lowering {
    tw_function *function;
    int count;           /* of the values that there were */
    tw_value **roots;    /* by value id: NULL until one is known, and `anywhere` if there is no single one */
    tw_value **integers; /* by value id: what stands for a pointer */
    tw_type *types;      /* by value id: as they were */
    tw_value *anywhere;
    bool changed;
} lowering;

static bool was_pointer(const lowering *self, const tw_value *value) {
    return value->id < self->count && tw_is_pointer(self->types[value->id]);
}

/* ---- Roots ---- */

/* Whether memrefs of the two have one type. Bools and 8-bit floats are stored as bytes, and integers have no sign. */
static bool point_alike(tw_type first, tw_type second) {
    first = tw_pointee_type(first), second = tw_pointee_type(second);
    bool are_integers = tw_is_integer(first) && tw_is_integer(second);
    return !tw_is_pointer(first) && !tw_is_pointer(second) && tw_element_bytes(first) == tw_element_bytes(second) &&
           (are_integers || first.scalar == second.scalar || tw_element_bytes(first) == 1);
}

static tw_value *root_of(const lowering *self, const tw_value *value) {
    if (value->kind == TW_VALUE_CONSTANT)
        return tw_is_pointer(value->type) ? self->anywhere : NULL;
    return self->roots[value->id];
}

static void join(lowering *self, const tw_value *value, tw_value *root) {
    tw_value **known = &self->roots[value->id];
    if (!tw_is_pointer(value->type) || !root || *known == root || *known == self->anywhere)
        return;
    *known = *known ? self->anywhere : root;
    self->changed = true;
}

/* A peer's memory may be named inside the region that the value leaves. */
static void join_across(lowering *self, const tw_value *value, const tw_value *source) {
    tw_value *root = root_of(self, source);
    join(self, value, root && root->op ? self->anywhere : root);
}

static bool moves_pointers(const tw_op *op) {
    if (op->opcode == TW_OP_BITCAST)
        return tw_is_pointer(op->operands[0]->type) && tw_is_pointer(op->results[0]->type) &&
               point_alike(op->operands[0]->type, op->results[0]->type);
    return tw_op_has(op, TW_OP_IS_PURE);
}

static void find_roots(lowering *self, tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        tw_value *result = op->results[index];
        if (tw_is_loop(op)) {
            tw_carried carried = tw_carried_by(op, index);
            join_across(self, result, *carried.initial);
            join_across(self, result, *carried.yielded);
            join(self, carried.argument, root_of(self, result));
        } else if (op->opcode == TW_OP_IF) {
            for (int side = 0; side < 2; side++)
                join_across(self, result, op->regions[side]->last->operands[index]);
        } else if (op->opcode == TW_OP_PEER) {
            join(self, result, result->type.indirection == 1 ? result : self->anywhere);
        } else if (moves_pointers(op)) {
            for (int position = 0; position < op->operand_count; position++)
                join(self, result, root_of(self, op->operands[position]));
        } else {
            join(self, result, self->anywhere);
        }
    }
    for (int index = 0; tw_has_scalar_region(op) && index < op->regions[0]->arguments.count; index++)
        join(self, op->regions[0]->arguments.items[index], self->anywhere);
}

/* ---- Integers ---- */

static tw_value *integer_of(const lowering *self, tw_value *value) {
    if (value->kind == TW_VALUE_CONSTANT)
        return tw_integer_constant(self->function, TW_I64, (int64_t)value->bits);
    return self->integers[value->id] ? self->integers[value->id] : value;
}

static tw_value *in_bytes(tw_cursor *cursor, tw_value *elements, tw_type pointer) {
    return tw_emit_with_integer(cursor, TW_OP_MUL, elements, tw_element_bytes(tw_pointee_type(pointer)));
}

static tw_value *reinterpreted(tw_cursor *cursor, tw_value *value, tw_type type) {
    return tw_add_result(cursor->function, tw_emit_op(cursor, TW_OP_BITCAST, &value, 1, NULL), type);
}

static tw_value *address_of(const lowering *self, tw_cursor *cursor, tw_value *value) {
    tw_value *root = root_of(self, value);
    if (root == self->anywhere)
        return integer_of(self, value);
    tw_value *start = reinterpreted(cursor, root, tw_scalar_type(TW_I64));
    return tw_emit_binary(cursor, TW_OP_ADD, start, in_bytes(cursor, integer_of(self, value), root->type));
}

/* `value` in the form that `receiver` takes. */
static tw_value *as_for(const lowering *self, tw_cursor *cursor, tw_value *value, const tw_value *receiver) {
    return receiver && root_of(self, receiver) != self->anywhere ? integer_of(self, value)
                                                                 : address_of(self, cursor, value);
}

static tw_value *pointer_to(const lowering *self, tw_cursor *cursor, tw_value *value) {
    tw_value *root = root_of(self, value);
    tw_type type = self->types[value->id];
    if (type.indirection > 1)
        type = (tw_type){.scalar = TW_I64, .indirection = 1};
    if (root == self->anywhere)
        return reinterpreted(cursor, integer_of(self, value), type);
    tw_value *pointer = tw_emit_binary(cursor, TW_OP_OFFSET, root, integer_of(self, value));
    return tw_same_type(pointer->type, type) ? pointer : reinterpreted(cursor, pointer, type);
}

/* The result that this operand of a loop, a yield or a pure op flows to; NULL if it has to be an address. */
static const tw_value *receiver_of(const tw_op *op, int index) {
    if (op->opcode == TW_OP_YIELD)
        return tw_has_scalar_region(op->parent->owner) ? NULL : op->parent->owner->results[index];
    if (tw_is_loop(op))
        return op->results[index - tw_first_carried(op)];
    return tw_op_has(op, TW_OP_IS_PURE) ? op->results[0] : NULL;
}

static void retype(tw_value *value) {
    if (tw_is_pointer(value->type))
        value->type = tw_with_scalar(value->type, TW_I64);
}

static void lower_op(lowering *self, tw_cursor *cursor, tw_op *op) {
    tw_value **operands = op->operands;
    if (op->opcode == TW_OP_BITCAST && was_pointer(self, operands[0]) && !was_pointer(self, op->results[0])) {
        operands[0] = address_of(self, cursor, operands[0]);
        return;
    }
    bool takes_pointer = tw_is_view_op(op) || op->opcode == TW_OP_PEER || op->opcode == TW_OP_REMOTE;
    for (int index = 0; index < op->operand_count; index++)
        if (was_pointer(self, operands[index]))
            operands[index] = takes_pointer && index == 0
                                  ? pointer_to(self, cursor, operands[0])
                                  : as_for(self, cursor, operands[index], receiver_of(op, index));
    if (op->opcode == TW_OP_PEER) {
        tw_value *result = op->results[0];
        tw_cursor after = {self->function, op->parent, op->next, op->location};
        result->type = operands[0]->type;
        self->integers[result->id] = root_of(self, result) == result
                                         ? tw_integer_constant(self->function, TW_I64, 0)
                                         : reinterpreted(&after, result, tw_scalar_type(TW_I64));
        return;
    }
    if (op->opcode == TW_OP_OFFSET) {
        operands[1] = tw_emit_convert(cursor, operands[1], TW_I64);
        if (root_of(self, op->results[0]) == self->anywhere)
            operands[1] = in_bytes(cursor, operands[1], op->results[0]->type);
        op->opcode = TW_OP_ADD;
    }
    for (int index = 0; index < op->result_count; index++)
        retype(op->results[index]);
    for (int index = 0; op->regions[0] && index < op->regions[0]->arguments.count; index++)
        retype(op->regions[0]->arguments.items[index]);
}

static void lower_region(lowering *self, tw_region *region) {
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        tw_cursor cursor = tw_cursor_before(self->function, op);
        lower_op(self, &cursor, op);
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            lower_region(self, op->regions[side]);
    }
}

static void note_types(lowering *self, tw_value *const *values, int count) {
    for (int index = 0; index < count; index++)
        self->types[values[index]->id] = values[index]->type;
}

void tw_lower_pointers(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_arena *arena = function->arena;
    tw_region *body = function->body;
    tw_value *zero = tw_integer_constant(function, TW_I64, 0);
    int count = function->value_count;
    lowering self = {function,
                     count,
                     TW_NEW(arena, tw_value *, count),
                     TW_NEW(arena, tw_value *, count),
                     TW_NEW(arena, tw_type, count),
                     .anywhere = zero};
    note_types(&self, body->arguments.items, body->arguments.count);
    TW_WALK (op, body) {
        note_types(&self, op->operands, op->operand_count);
        note_types(&self, op->results, op->result_count);
    }
    for (int index = 0; index < body->arguments.count; index++) {
        tw_value *parameter = body->arguments.items[index];
        join(&self, parameter, parameter->type.indirection == 1 ? parameter : self.anywhere);
    }
    do {
        self.changed = false;
        TW_WALK (op, body)
            find_roots(&self, op);
    } while (self.changed);

    /* The addresses of tables of pointers are taken aside, so that the walk does not lower those ops too. */
    tw_region entry = {0};
    tw_cursor cursor = {function, &entry, NULL, body->first->location};
    for (int index = 0; index < body->arguments.count; index++) {
        tw_value *parameter = body->arguments.items[index];
        if (tw_is_pointer(parameter->type))
            self.integers[parameter->id] =
                parameter->type.indirection == 1 ? zero : reinterpreted(&cursor, parameter, zero->type);
    }
    lower_region(&self, body);
    while (entry.last) {
        tw_op *op = entry.last;
        tw_remove(op);
        tw_insert(body, body->first, op);
    }
}
