/* widen_addresses.c: compute addresses exactly, in 64 bits.
 *
 *     offset %p, (add (mul %row, %stride), %column)
 *
 * gets an i64 copy of the sum and the product, made from the sign-extended %row, %stride and %column. The i32 originals
 * stay for any other use, and still wrap. docs/language.md has the rule. In its terms, an index is an i32 or i64 value
 * that is added to a pointer, or that reaches one through sums, products, selects, loops and branches. A mask that
 * compares an index with a scalar is widened too, so that it guards the elements that are really addressed.
 *
 * This pass runs before any that simplifies, since it alone gives an op a meaning other than that in ops.def.
 * Afterwards every integer wraps in its own type, and no other pass needs to know which of them form addresses.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "ir/view.h"
#include "passes/passes.h"

typedef struct widener {
    tw_function *function;
    const tw_facts *facts;
    bool *is_wanted;  /* an index, or a part of a mask */
    bool *is_index;   /* a subset of those */
    bool *may_differ; /* from its exact value */
    tw_value **exact; /* NULL where a conversion of the value itself serves */
    TW_LIST(tw_value *) pending;
} widener;

static bool has_index_type(const tw_value *value) {
    return tw_is_scalar(value->type, TW_I32) || tw_is_scalar(value->type, TW_I64);
}

static bool is_arithmetic(const tw_op *op) {
    return op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB || op->opcode == TW_OP_MUL || op->opcode == TW_OP_NEG ||
           op->opcode == TW_OP_SHL;
}

/* Whether the result has the values of the operand. A narrowing cast does not: it is how a user drops high bits. */
static bool keeps_values(const tw_op *op) {
    if (op->opcode == TW_OP_CAST)
        return tw_is_scalar(op->operands[0]->type, TW_I32) && tw_is_scalar(op->results[0]->type, TW_I64);
    return op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_TRANSPOSE ||
           op->opcode == TW_OP_HINT;
}

static int sources_of(const widener *self, const tw_value *value, tw_value *sources[2]);

/* Whether `op` orders a scalar and an index that is computed, unlike a stride or a loaded number. */
static bool compares_index(const widener *self, const tw_op *op) {
    for (int side = 0; side < 2 && (op->opcode == TW_OP_LT || op->opcode == TW_OP_LE); side++) {
        tw_value *value = op->operands[side], *sources[2];
        while (value->op && keeps_values(value->op))
            value = value->op->operands[0];
        if (self->is_index[value->id] && sources_of(self, value, sources) && tw_uniform_scalar(op->operands[1 - side]))
            return true;
    }
    return false;
}

/* The values from which the exact form of `value` is made. There are none where the rule stops. */
static int sources_of(const widener *self, const tw_value *value, tw_value *sources[2]) {
    const tw_op *op = value->op ? value->op : value->region ? value->region->owner : NULL;
    if (!op)
        return 0;
    tw_value *const *operands = op->operands;
    int count = 0;
    if (keeps_values(op)) {
        count = 1;
    } else if (tw_is_bool(value->type)) {
        count = op->opcode == TW_OP_AND || op->opcode == TW_OP_OR || compares_index(self, op) ? 2 : 0;
    } else if (is_arithmetic(op)) {
        count = op->operand_count;
    } else if (op->opcode == TW_OP_SELECT) {
        operands++;
        count = 2;
    } else if (op->opcode == TW_OP_IF) {
        for (int side = 0; side < 2; side++)
            sources[side] = op->regions[side]->last->operands[value->index];
        return 2;
    } else if (tw_is_loop(op) && tw_carried_index(value) >= 0) {
        tw_carried carried = tw_carried_by(op, tw_carried_index(value));
        sources[0] = value->op ? carried.argument : *carried.initial;
        sources[1] = *carried.yielded;
        return 2;
    }
    for (int index = 0; index < count; index++)
        sources[index] = operands[index];
    return count;
}

/* ---- Finding what to widen ---- */

static void want(widener *self, tw_value *root, bool is_index) {
    TW_PUSH(self->function->arena, self->pending, root);
    while (self->pending.count) {
        tw_value *value = self->pending.items[--self->pending.count], *sources[2];
        if (self->is_wanted[value->id])
            continue;
        self->is_wanted[value->id] = true;
        self->is_index[value->id] = is_index;
        for (int index = sources_of(self, value, sources); index-- > 0;)
            TW_PUSH(self->function->arena, self->pending, sources[index]);
    }
}

static bool note_difference(widener *self, const tw_value *value) {
    if (!self->is_wanted[value->id] || self->may_differ[value->id])
        return false;
    const tw_facts *facts = &self->facts[value->id];
    bool differs = value->op && is_arithmetic(value->op) && tw_is_scalar(value->type, TW_I32) &&
                   facts->lowest == INT32_MIN && facts->highest == INT32_MAX;
    tw_value *sources[2];
    for (int index = sources_of(self, value, sources); index-- > 0;)
        differs |= self->may_differ[sources[index]->id];
    return self->may_differ[value->id] = differs;
}

static void find_differences(widener *self) {
    for (bool changed = true; changed;) {
        changed = false;
        TW_WALK (op, self->function->body) {
            for (int index = 0; tw_is_loop(op) && index < op->result_count; index++)
                changed |= note_difference(self, tw_carried_by(op, index).argument);
            for (int index = 0; index < op->result_count; index++)
                changed |= note_difference(self, op->results[index]);
        }
    }
}

/* ---- Widening ---- */

static tw_value *exact_or_same(const widener *self, tw_value *value) {
    return self->exact[value->id] ? self->exact[value->id] : value;
}

static tw_value *widened(const widener *self, tw_cursor *cursor, tw_value *value) {
    return tw_emit_convert(cursor, exact_or_same(self, value), has_index_type(value) ? TW_I64 : TW_BOOL);
}

/* A tile of indices is widened even if it cannot wrap, because view recovery splits it into parts that might. */
static void widen_pure(widener *self, const tw_op *op) {
    tw_value *result = op->results[0], *operands[3];
    bool is_split = result->type.rank && self->is_index[result->id] && sources_of(self, result, operands);
    if (!self->may_differ[result->id] && !is_split)
        return;
    if (tw_is_bound(op)) { /* it speaks of the value that wrapped, and may be false of the exact one */
        self->exact[result->id] = self->exact[op->operands[0]->id];
        return;
    }
    tw_cursor cursor = {self->function, op->parent, op->next, op->location};
    for (int index = 0; index < op->operand_count; index++) {
        bool is_condition = op->opcode == TW_OP_SELECT && index == 0;
        operands[index] = is_condition ? op->operands[0] : widened(self, &cursor, op->operands[index]);
    }
    tw_type type = has_index_type(result) ? tw_with_scalar(result->type, TW_I64) : result->type;
    self->exact[result->id] = tw_emit(&cursor, op->opcode, type, operands, op->operand_count, &op->attributes);
}

static void widen_region(widener *self, tw_region *region);

/* Carry or yield the exact value beside each one that may differ from it. */
static void widen_control(widener *self, tw_op *op) {
    tw_function *function = self->function;
    int count = op->result_count;
    bool *is_doubled = TW_NEW(function->arena, bool, count);
    tw_cursor before = tw_cursor_before(function, op);
    for (int index = 0; index < count; index++) {
        const tw_value *value = tw_is_loop(op) ? tw_carried_by(op, index).argument : op->results[index];
        is_doubled[index] = self->may_differ[value->id];
        if (!is_doubled[index] || !tw_is_loop(op))
            continue;
        tw_value *initial = widened(self, &before, *tw_carried_by(op, index).initial);
        tw_add_operand(function, op, initial);
        self->exact[value->id] = tw_add_argument(function, op->regions[0], initial->type);
    }
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        widen_region(self, op->regions[side]);
    for (int index = 0; index < count; index++) {
        if (!is_doubled[index])
            continue;
        const tw_value *result = op->results[index];
        tw_value *exact = self->exact[result->id] = tw_add_result(function, op, tw_with_scalar(result->type, TW_I64));
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
            tw_op *yield = op->regions[side]->last;
            tw_cursor end = tw_cursor_before(function, yield);
            /* This moves a repeat's condition along, so that it stays last. */
            tw_add_operand(function, yield, yield->operands[yield->operand_count - 1]);
            yield->operands[exact->index] = widened(self, &end, yield->operands[index]);
        }
    }
}

static void widen_region(widener *self, tw_region *region) {
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        if (op->opcode == TW_OP_OFFSET || tw_is_pointer_access(op))
            op->operands[1] = exact_or_same(self, op->operands[1]);
        else if (tw_op_has(op, TW_OP_IS_PURE))
            widen_pure(self, op);
        else if (op->regions[0])
            widen_control(self, op);
    }
}

void tw_widen_addresses(tw_function *function) {
    tw_arena *arena = function->arena;
    int count = function->value_count;
    widener self = {.function = function,
                    .facts = tw_analyse_facts(function),
                    .is_wanted = TW_NEW(arena, bool, count),
                    .is_index = TW_NEW(arena, bool, count),
                    .may_differ = TW_NEW(arena, bool, count),
                    .exact = TW_NEW(arena, tw_value *, count)};
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_OFFSET)
            want(&self, op->operands[1], true);
    TW_WALK (op, function->body)
        if (tw_is_pointer_access(op))
            want(&self, op->operands[1], false);
    find_differences(&self);
    widen_region(&self, function->body);
}
