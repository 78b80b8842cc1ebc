/* assumptions.c: turn each `assume` into hints, which are what the analyses read.
 *
 *     assume (lt %i, 64)        %j = hint %i hint=at_most amounts=[63]
 *     use %i                    use %j
 *
 * Only the uses that the `assume` dominates take the hint, so one under a branch says nothing outside it. The pass
 * reads comparisons of integer scalars, `x % n == 0`, `x & (n - 1) == 0`, and conjunctions of those. It makes no hint
 * of what is already known. Every `assume` is removed, whether or not it said anything.
 *
 * Two assumptions about parameters are often false in kernels that Triton runs rightly, so they are weakened. `stride >
 * 0` is false of a broadcast array, and is read as `stride >= 0`. A multiple is not believed at all, as for
 * `multiple_of`: where it matters, the launch reads it from the argument.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "passes/passes.h"

enum { MOST_TERMS = 64 }; /* of one condition, whose conjunctions may share their operands */

typedef struct applier {
    tw_function *function;
    const tw_facts *facts;
    int known_count;            /* of the values that have facts; the hints made here do not */
    tw_value **hinted;          /* by value id: what stands for it from here on, or NULL */
    TW_LIST(tw_value *) scoped; /* the operand of each hint that is in force, oldest first */
    tw_cursor cursor;
    int terms_left;
} applier;

static tw_value *original_of(const applier *self, tw_value *value) {
    while (value->id >= self->known_count)
        value = value->op->operands[0];
    return value;
}

static tw_value *stand_in(const applier *self, tw_value *original) {
    return self->hinted[original->id] ? self->hinted[original->id] : original;
}

static void add_hint(applier *self, tw_value *value, tw_hint hint, int64_t amount) {
    if (value->kind == TW_VALUE_CONSTANT)
        return;
    tw_value *operand = stand_in(self, value);
    tw_attributes attributes = {.hint = hint, .list = {(int32_t)amount}};
    tw_op *op = tw_emit_op(&self->cursor, TW_OP_HINT, &operand, 1, &attributes);
    self->hinted[value->id] = tw_add_result(self->function, op, value->type);
    TW_PUSH(self->function->arena, self->scoped, operand);
}

/* The integer of which `value` is a conversion that loses nothing, or NULL. */
static tw_value *before_widening(const applier *self, const tw_value *value) {
    if (!tw_defined_by(value, TW_OP_CAST))
        return NULL;
    tw_value *source = original_of(self, value->op->operands[0]);
    bool is_exact = tw_can_bound(source->type) && tw_element_bits(source->type) < tw_element_bits(value->type) &&
                    (tw_is_signed(value->type) || !tw_is_signed(source->type));
    return is_exact ? source : NULL;
}

static bool is_parameter(const applier *self, const tw_value *value) {
    const tw_value *source = before_widening(self, value);
    return source ? is_parameter(self, source) : value->region == self->function->body;
}

/* A hint's amount has 32 bits. A bound beyond them is weakened to fit, or dropped. */
static void bound(applier *self, tw_value *value, __int128 lowest, __int128 highest) {
    if (lowest == 1 && is_parameter(self, value))
        lowest = 0;
    for (; value; value = before_widening(self, value)) {
        const tw_facts *known = &self->facts[value->id];
        if (lowest > known->highest || highest < known->lowest)
            return;
        if (lowest > known->lowest && lowest >= INT32_MIN)
            add_hint(self, value, TW_HINT_AT_LEAST, tw_min((int64_t)lowest, INT32_MAX));
        if (highest < known->highest && highest <= INT32_MAX)
            add_hint(self, value, TW_HINT_AT_MOST, tw_max((int64_t)highest, INT32_MIN));
    }
}

/* left + gap <= right. */
static void order(applier *self, tw_value *left, tw_value *right, int gap) {
    __int128 lowest = (__int128)self->facts[left->id].lowest + gap,
             highest = (__int128)self->facts[right->id].highest - gap;
    bound(self, left, INT64_MIN, highest);
    bound(self, right, lowest, INT64_MAX);
}

/* `rest` is zero. */
static void divide(applier *self, const tw_value *rest) {
    const tw_op *op = rest->op;
    if (!op || (op->opcode != TW_OP_REM && op->opcode != TW_OP_AND) || op->operands[1]->kind != TW_VALUE_CONSTANT)
        return;
    uint64_t bits = op->opcode == TW_OP_REM ? op->operands[1]->bits : op->operands[1]->bits + 1;
    int64_t divisor = bits ? (int64_t)1 << __builtin_ctzll(bits | TW_DIVISOR_LIMIT) : 1;
    tw_value *value = original_of(self, op->operands[0]);
    for (; value && !is_parameter(self, value); value = before_widening(self, value))
        if (divisor > self->facts[value->id].divisor)
            add_hint(self, value, TW_HINT_MULTIPLE_OF, divisor);
}

static void learn(applier *self, const tw_value *condition) {
    const tw_op *op = condition->op;
    if (!op || op->operand_count != 2 || !tw_op_has(op, TW_OP_IS_ELEMENTWISE) || --self->terms_left < 0)
        return;
    tw_value *left = original_of(self, op->operands[0]), *right = original_of(self, op->operands[1]);
    if (op->opcode == TW_OP_AND) {
        learn(self, left);
        learn(self, right);
    }
    if (!tw_can_bound(left->type))
        return;
    if (op->opcode == TW_OP_LT || op->opcode == TW_OP_LE || op->opcode == TW_OP_EQ)
        order(self, left, right, op->opcode == TW_OP_LT);
    if (op->opcode != TW_OP_EQ)
        return;
    order(self, right, left, 0);
    if (tw_is_zero(left) || tw_is_zero(right))
        divide(self, tw_is_zero(right) ? left : right);
}

static void apply_in(applier *self, tw_region *region) {
    int outer_count = self->scoped.count;
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = stand_in(self, op->operands[index]);
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            apply_in(self, op->regions[side]);
        if (op->opcode != TW_OP_ASSUME)
            continue;
        self->cursor = tw_cursor_before(self->function, op);
        self->terms_left = MOST_TERMS;
        learn(self, op->operands[0]);
        tw_remove(op);
    }
    while (self->scoped.count > outer_count) {
        tw_value *earlier = self->scoped.items[--self->scoped.count];
        self->hinted[original_of(self, earlier)->id] = earlier;
    }
}

void tw_apply_assumptions(tw_function *function) {
    bool has_any = false;
    TW_WALK (op, function->body)
        has_any |= op->opcode == TW_OP_ASSUME;
    if (!has_any)
        return;
    applier self = {.function = function,
                    .facts = tw_analyse_facts(function),
                    .known_count = function->value_count,
                    .hinted = TW_NEW(function->arena, tw_value *, function->value_count)};
    apply_in(&self, function->body);
}
