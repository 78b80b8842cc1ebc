/* division.c: strength reduction of integer `div` and `rem`, for targets that have no instruction for them.
 *
 * On a GPU a 32-bit division is about 20 instructions and a 64-bit one a call of about 80, even by a constant. So:
 *
 *     by a constant                       shifts and masks, or a multiplication (Granlund and Montgomery, 1994)
 *     64 bits, with ranges that fit 32    a 32-bit division
 *     (start + small tile) / scalar       one scalar division, and a 32-bit division of its remainder plus the tile
 *     many numerators, one divisor        a reciprocal made once, outside loops, and a multiplication for each
 *     any other 64-bit division           a run-time test for operands that fit 32 bits
 *
 * A quotient and a remainder of the same operands share their work. Values depend only on ranges, never on hints. The
 * runs and divisors that were known of a result are put back as hints, since they decide how wide an access can be.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "passes/passes.h"

enum {
    LARGEST_STEP = 1 << 30, /* of the small tile, so that a remainder of up to 2^31 plus it fits a u32 */
    MANY_NUMERATORS = 512   /* enough for a thread to repay a 32-bit reciprocal */
};

typedef struct parts {
    tw_value *quotient, *remainder;
} parts;

/* An absolute value in an unsigned type, and a bound on it. */
typedef struct magnitude {
    tw_value *value;
    uint64_t most;
} magnitude;

typedef struct division {
    const tw_value *divisor;
    const tw_region *region;
    parts parts;
    struct division *next;
} division;

typedef struct expander {
    tw_cursor cursor;
    const tw_facts *facts;
    const bool *is_index_vector; /* by value id */
    division **done;             /* by the numerator's id */
} expander;

static parts converted(tw_cursor *cursor, parts given, tw_scalar scalar) {
    return (parts){tw_emit_convert(cursor, given.quotient, scalar), tw_emit_convert(cursor, given.remainder, scalar)};
}

static parts from_quotient(tw_cursor *cursor, tw_value *numerator, tw_value *divisor, tw_value *quotient) {
    return (parts){quotient,
                   tw_emit_binary(cursor, TW_OP_SUB, numerator, tw_emit_binary(cursor, TW_OP_MUL, quotient, divisor))};
}

/* The assembler shares the work of these two in 32 bits, but not in 64. */
static parts by_instruction(tw_cursor *cursor, tw_value *numerator, tw_value *divisor) {
    tw_value *quotient = tw_emit_binary(cursor, TW_OP_DIV, numerator, divisor);
    return (parts){quotient, tw_emit_binary(cursor, TW_OP_REM, numerator, divisor)};
}

static parts by_power_of_two(tw_cursor *cursor, tw_value *numerator, tw_value *divisor, bool may_be_negative) {
    int shift = __builtin_ctzll(divisor->bits);
    int64_t low_bits = (int64_t)(divisor->bits - 1);
    if (!may_be_negative)
        return (parts){tw_emit_with_integer(cursor, TW_OP_SHR, numerator, shift),
                       tw_emit_with_integer(cursor, TW_OP_AND, numerator, low_bits)};
    /* A shift rounds down, so a negative numerator is first raised by the divisor less one. */
    tw_value *sign = tw_emit_with_integer(cursor, TW_OP_SHR, numerator, tw_element_bits(numerator->type) - 1);
    tw_value *raised =
        tw_emit_binary(cursor, TW_OP_ADD, numerator, tw_emit_with_integer(cursor, TW_OP_AND, sign, low_bits));
    return (parts){
        tw_emit_with_integer(cursor, TW_OP_SHR, raised, shift),
        tw_emit_binary(cursor, TW_OP_SUB, numerator, tw_emit_with_integer(cursor, TW_OP_AND, raised, ~low_bits))};
}

/* The multiplier is 2^(bits + shift) / divisor, rounded up. It is exact while the rounding error times the numerator
 * stays below that power of two. If no multiplier of `bits` bits will do, its top bit is added by hand. */
static parts by_constant(tw_cursor *cursor, magnitude numerator, tw_value *divisor) {
    typedef unsigned __int128 wide;
    if (!(divisor->bits & (divisor->bits - 1)))
        return by_power_of_two(cursor, numerator.value, divisor, false);
    int bits = tw_element_bits(divisor->type), shift = 0, last = 63 - __builtin_clzll(divisor->bits);
    for (;; shift++) {
        wide power = (wide)1 << (bits + shift), multiplier = power / divisor->bits + 1;
        bool is_exact = (multiplier * divisor->bits - power) * numerator.most < power;
        if (!is_exact && shift < last)
            continue;
        if (!is_exact)
            multiplier = 2 * (power / divisor->bits) + 2 * (power % divisor->bits) / divisor->bits + 1;
        tw_value *high = tw_emit_with_integer(cursor, TW_OP_MULHI, numerator.value, (int64_t)multiplier);
        if (!is_exact) {
            tw_value *gap = tw_emit_binary(cursor, TW_OP_SUB, numerator.value, high);
            high = tw_emit_binary(cursor, TW_OP_ADD, high, tw_emit_with_integer(cursor, TW_OP_SHR, gap, 1));
        }
        return from_quotient(cursor, numerator.value, divisor, tw_emit_with_integer(cursor, TW_OP_SHR, high, shift));
    }
}

/* The outermost loop around the cursor that does not change `value`; or NULL. */
static tw_op *outermost_loop_without(const tw_cursor *cursor, const tw_value *value) {
    tw_op *found = NULL;
    for (tw_op *op = cursor->region->owner; op && (tw_is_loop(op) || op->opcode == TW_OP_IF); op = op->parent->owner)
        found = tw_is_loop(op) && !tw_value_is_inside(value, op) ? op : found;
    return found;
}

/* With the reciprocal (2^bits - 1) / divisor, the estimate of the quotient is right or one too small. */
static parts by_reciprocal(tw_cursor *cursor, tw_cursor *outside, tw_value *numerator, tw_value *divisor) {
    tw_value *ones = tw_integer_constant(cursor->function, divisor->type.scalar, -1);
    tw_value *reciprocal = tw_emit_binary(outside, TW_OP_DIV, ones, divisor);
    parts estimate =
        from_quotient(cursor, numerator, divisor, tw_emit_binary(cursor, TW_OP_MULHI, numerator, reciprocal));
    tw_value *is_short = tw_emit_binary(cursor, TW_OP_LE, divisor, estimate.remainder);
    tw_value *reduced = tw_emit_binary(cursor, TW_OP_SUB, estimate.remainder, divisor);
    return (parts){
        tw_emit_binary(cursor, TW_OP_ADD, estimate.quotient, tw_emit_convert(cursor, is_short, divisor->type.scalar)),
        tw_emit_binary(cursor, TW_OP_MIN, estimate.remainder, reduced)};
}

static void yield_parts(tw_cursor *cursor, parts given) {
    tw_emit_op(cursor, TW_OP_YIELD, (tw_value *[]){given.quotient, given.remainder}, 2, NULL);
}

static parts results_of(tw_function *function, tw_op *op, tw_type type) {
    tw_value *quotient = tw_add_result(function, op, type);
    return (parts){quotient, tw_add_result(function, op, type)};
}

/* Of 64-bit operands. Tiles are tested element by element. */
static parts by_testing_width(tw_cursor *cursor, tw_value *numerator, tw_value *divisor) {
    tw_function *function = cursor->function;
    tw_type type = numerator->type;
    if (type.rank) {
        tw_op *map = tw_emit_op(cursor, TW_OP_MAP, (tw_value *[]){numerator, divisor}, 2, NULL);
        tw_cursor inner = {function, map->regions[0], NULL, cursor->location};
        numerator = tw_add_argument(function, inner.region, tw_element_type(type));
        divisor = tw_add_argument(function, inner.region, tw_element_type(type));
        yield_parts(&inner, by_testing_width(&inner, numerator, divisor));
        return results_of(function, map, type);
    }
    tw_value *high = tw_emit_with_integer(cursor, TW_OP_SHR, tw_emit_binary(cursor, TW_OP_OR, numerator, divisor), 32);
    tw_value *fits = tw_emit_with_integer(cursor, TW_OP_EQ, tw_emit_convert(cursor, high, TW_U32), 0);
    tw_op *branch = tw_emit_op(cursor, TW_OP_IF, &fits, 1, NULL);
    tw_cursor narrow = {function, branch->regions[0], NULL, cursor->location}, wide = narrow;
    wide.region = branch->regions[1];
    tw_value *low = tw_emit_convert(&narrow, numerator, TW_U32);
    yield_parts(&narrow, converted(&narrow, by_instruction(&narrow, low, tw_emit_convert(&narrow, divisor, TW_U32)),
                                   type.scalar));
    yield_parts(&wide, from_quotient(&wide, numerator, divisor, tw_emit_binary(&wide, TW_OP_DIV, numerator, divisor)));
    return results_of(function, branch, type);
}

static bool may_be_negative(const expander *self, const tw_value *value) {
    return tw_is_signed(value->type) && self->facts[value->id].lowest < 0;
}

static uint64_t bound_of(const expander *self, const tw_value *value) {
    const tw_facts *facts = &self->facts[value->id];
    if (facts->lowest >= 0)
        return (uint64_t)facts->highest;
    uint64_t below = -(uint64_t)facts->lowest, above = (uint64_t)tw_max(facts->highest, 0);
    return !tw_is_signed(value->type) ? UINT64_MAX : below > above ? below : above;
}

static magnitude magnitude_of(const expander *self, tw_cursor *cursor, tw_value *value, tw_scalar scalar) {
    tw_value *absolute = value;
    if (may_be_negative(self, value)) {
        /* The absolute value of the most negative number is right only when read as unsigned, at its own width. */
        absolute = tw_emit_convert(cursor, tw_emit_unary(cursor, TW_OP_ABS, value),
                                   tw_integer_scalar(tw_element_bits(value->type), false));
    }
    return (magnitude){tw_emit_convert(cursor, absolute, scalar), bound_of(self, value)};
}

/* The quotient truncates, and the remainder has the numerator's sign. */
static parts with_signs(expander *self, parts given, tw_value *numerator, tw_value *divisor) {
    tw_cursor *cursor = &self->cursor;
    tw_value *is_negative[2];
    given = converted(cursor, given, numerator->type.scalar);
    for (int side = 0; side < 2; side++) {
        tw_value *operand = side ? divisor : numerator;
        is_negative[side] = may_be_negative(self, operand) ? tw_emit_with_integer(cursor, TW_OP_LT, operand, 0)
                                                           : tw_integer_constant(cursor->function, TW_BOOL, 0);
    }
    tw_value *differ = tw_emit_binary(cursor, TW_OP_XOR, is_negative[0], is_negative[1]);
    given.quotient =
        tw_emit_ternary(cursor, TW_OP_SELECT, differ, tw_emit_unary(cursor, TW_OP_NEG, given.quotient), given.quotient);
    given.remainder = tw_emit_ternary(cursor, TW_OP_SELECT, is_negative[0],
                                      tw_emit_unary(cursor, TW_OP_NEG, given.remainder), given.remainder);
    return given;
}

static bool repays_reciprocal(const tw_cursor *cursor, const tw_cursor *outside, tw_type numerator, tw_type divisor,
                              bool is_wide) {
    int64_t count = tw_element_count(numerator) / tw_element_count(divisor);
    return outside->before != cursor->before || count >= (is_wide ? 2 : MANY_NUMERATORS);
}

static parts divide(expander *self, tw_value *numerator, tw_value *divisor);

/* Which operand of the sum `numerator` is a scalar, if the other is a small tile and neither is negative; else -1. */
static int start_of(const expander *self, const tw_value *numerator) {
    const tw_op *sum = tw_defined_by(numerator, TW_OP_ADD);
    for (int side = 0; side < 2 && sum && numerator->type.rank && self->facts[numerator->id].lowest >= 0; side++) {
        const tw_value *start = tw_uniform_scalar(sum->operands[side]);
        const tw_facts *steps = &self->facts[sum->operands[1 - side]->id];
        if (start && self->facts[start->id].lowest >= 0 && steps->lowest >= 0 && steps->highest <= LARGEST_STEP)
            return side;
    }
    return -1;
}

/* A divisor above 2^31 is passed at most once by the steps. So it can stand as 2^31, if the start's remainder is moved
 * to leave the same room below it. */
static parts from_start(expander *self, tw_cursor *outside, tw_value *numerator, tw_value *divisor) {
    tw_cursor *cursor = &self->cursor;
    int side = start_of(self, numerator);
    tw_value *steps = numerator->op->operands[1 - side];
    parts first = divide(self, tw_uniform_scalar(numerator->op->operands[side]), divisor);
    uint64_t limit = 2 * (uint64_t)LARGEST_STEP, most = bound_of(self, divisor);
    tw_value *size = magnitude_of(self, outside, divisor, TW_U64).value;
    tw_value *modulus = size, *offset = tw_emit_convert(cursor, first.remainder, TW_U64);
    if (most > limit) {
        modulus = tw_emit_with_integer(outside, TW_OP_MIN, size, (int64_t)limit);
        tw_value *room = tw_emit_binary(cursor, TW_OP_SUB, size, offset);
        offset = tw_emit_binary(cursor, TW_OP_SUB, modulus, tw_emit_binary(cursor, TW_OP_MIN, room, modulus));
    }
    offset = tw_emit_convert(cursor, offset, TW_U32);
    magnitude rest = {tw_emit_binary(cursor, TW_OP_ADD, offset, tw_emit_convert(cursor, steps, TW_U32)),
                      (most > limit ? limit : most) + bound_of(self, steps)};
    modulus = tw_emit_convert(outside, modulus, TW_U32);
    parts small = modulus->kind == TW_VALUE_CONSTANT ? by_constant(cursor, rest, modulus)
                  : repays_reciprocal(cursor, outside, numerator->type, divisor->type, false)
                      ? by_reciprocal(cursor, outside, rest.value, modulus)
                      : by_instruction(cursor, rest.value, modulus);
    small = with_signs(self, small, numerator, divisor);
    tw_value *quotient = tw_emit_binary(cursor, TW_OP_ADD, first.quotient, small.quotient);
    return most > limit ? from_quotient(cursor, numerator, divisor, quotient) : (parts){quotient, small.remainder};
}

static parts expand(expander *self, tw_value *numerator, tw_value *divisor) {
    tw_cursor *cursor = &self->cursor;
    bool is_constant = divisor->kind == TW_VALUE_CONSTANT;
    bool is_signed = may_be_negative(self, numerator) || may_be_negative(self, divisor);
    if (is_constant && tw_is_power_of_two(tw_constant_integer(divisor)))
        return by_power_of_two(cursor, numerator, divisor, is_signed);
    tw_op *loop = outermost_loop_without(cursor, divisor);
    tw_cursor outside = loop ? tw_cursor_before(cursor->function, loop) : *cursor;
    bool is_wide = bound_of(self, numerator) > UINT32_MAX || bound_of(self, divisor) > UINT32_MAX;
    if (is_wide && !divisor->type.rank && start_of(self, numerator) >= 0)
        return from_start(self, &outside, numerator, divisor);
    bool stays_short = self->is_index_vector[numerator->id];
    if (is_constant || (!stays_short && repays_reciprocal(cursor, &outside, numerator->type, divisor->type, is_wide))) {
        tw_scalar scalar = is_wide ? TW_U64 : TW_U32;
        tw_value *modulus = magnitude_of(self, &outside, divisor, scalar).value;
        magnitude size = magnitude_of(self, cursor, numerator, scalar);
        parts result =
            is_constant ? by_constant(cursor, size, modulus) : by_reciprocal(cursor, &outside, size.value, modulus);
        return with_signs(self, result, numerator, divisor);
    }
    /* The one quotient of two i32 values that is no i32 is -2^31 / -1. */
    const tw_facts *above = &self->facts[numerator->id], *below = &self->facts[divisor->id];
    bool fits = tw_fits_i32(above) && tw_fits_i32(below) && (above->lowest > INT32_MIN || below->lowest >= 0);
    is_wide = is_signed ? tw_element_bits(divisor->type) == 64 && !fits : is_wide;
    tw_scalar scalar = tw_integer_scalar(is_wide ? 64 : 32, is_signed);
    tw_value *left = tw_emit_convert(cursor, numerator, scalar);
    tw_value *right = tw_emit_broadcast(cursor, tw_emit_convert(cursor, divisor, scalar), left->type);
    parts result =
        !is_wide || stays_short ? by_instruction(cursor, left, right) : by_testing_width(cursor, left, right);
    return converted(cursor, result, numerator->type.scalar);
}

/* Both operands are values of the function as it was, and so have facts. */
static parts divide(expander *self, tw_value *numerator, tw_value *divisor) {
    for (const division *known = self->done[numerator->id]; known; known = known->next)
        if (known->divisor == divisor && tw_region_encloses(known->region, self->cursor.region))
            return known->parts;
    parts result = expand(self, numerator, divisor);
    division *added = TW_NEW(self->cursor.function->arena, division, 1);
    *added = (division){divisor, self->cursor.region, result, self->done[numerator->id]};
    self->done[numerator->id] = added;
    return result;
}

static tw_value *hinted(tw_cursor *cursor, tw_value *value, tw_hint hint, const int32_t *wanted, const int32_t *known) {
    tw_attributes attributes = {.hint = (int32_t)hint, .is_binding = true};
    bool says_more = false;
    for (int axis = 0; axis < tw_max(value->type.rank, 1); axis++) {
        attributes.list[axis] = wanted[axis];
        says_more |= wanted[axis] > known[axis];
    }
    return says_more ? tw_emit(cursor, TW_OP_HINT, value->type, &value, 1, &attributes) : value;
}

static tw_value *with_facts(tw_cursor *cursor, tw_value *value, const tw_facts *wanted, const tw_facts *known) {
    if (!value->type.rank)
        return hinted(cursor, value, TW_HINT_MULTIPLE_OF, &wanted->divisor, &known->divisor);
    value = hinted(cursor, value, TW_HINT_CONSTANT, wanted->constancy, known->constancy);
    value = hinted(cursor, value, TW_HINT_CONTIGUOUS, wanted->contiguity, known->contiguity);
    return hinted(cursor, value, TW_HINT_MULTIPLE_OF, wanted->run_divisor, known->run_divisor);
}

/* Tiles made of iota and scalars alone, and smaller than others into which they may be broadcast. A GPU rematerialises
 * these in each layout, and so moves no data for them, but only while their expressions stay short. */
static bool *find_index_vectors(tw_function *function) {
    bool *found = TW_NEW(function->arena, bool, function->value_count);
    int64_t largest = 0;
    TW_WALK (op, function->body)
        largest = op->result_count ? tw_max(largest, tw_element_count(op->results[0]->type)) : largest;
    TW_WALK (op, function->body) {
        if (!tw_op_has(op, TW_OP_IS_PURE) || !op->results[0]->type.rank)
            continue;
        bool is_found = tw_element_count(op->results[0]->type) < largest;
        for (int index = 0; index < op->operand_count; index++)
            is_found &= !op->operands[index]->type.rank || found[op->operands[index]->id];
        found[op->results[0]->id] = is_found;
    }
    return found;
}

void tw_expand_division(tw_function *function) {
    typedef struct rewrite {
        tw_op *op;
        tw_value *result;
    } rewrite;
    TW_LIST(rewrite) rewrites = {0};
    TW_WALK (op, function->body)
        if ((op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM) && tw_is_integer(op->results[0]->type) &&
            !tw_is_integer_constant(op->operands[1], 0))
            TW_PUSH(function->arena, rewrites, (rewrite){op, NULL});
    if (!rewrites.count)
        return;
    expander self = {.facts = tw_analyse_facts(function),
                     .is_index_vector = find_index_vectors(function),
                     .done = TW_NEW(function->arena, division *, function->value_count)};
    for (int index = 0; index < rewrites.count; index++) {
        tw_op *op = rewrites.items[index].op;
        self.cursor = tw_cursor_before(function, op);
        parts both = divide(&self, op->operands[0], tw_before_broadcast(op->operands[1]));
        rewrites.items[index].result = op->opcode == TW_OP_DIV ? both.quotient : both.remainder;
    }
    /* The old ops are still in use here, so each result is judged with the facts that its operands will get back. */
    const tw_facts *after = tw_analyse_facts(function);
    for (int index = 0; index < rewrites.count; index++) {
        rewrite each = rewrites.items[index];
        tw_cursor cursor = tw_cursor_before(function, each.op);
        tw_value *old = each.op->results[0];
        tw_replace(old, with_facts(&cursor, each.result, &self.facts[old->id], &after[each.result->id]));
        tw_remove(each.op);
    }
    tw_apply_replacements(function);
}
