/* narrow_comparisons.c: compare tiles of 64-bit indices in 32 bits.
 *
 *     lt (%start + cast %rows), (%end + cast %columns)    becomes    lt %rows, (%columns + clamp(%end - %start))
 *
 * Libraries widen their indices so that addresses cannot overflow, and then make their masks from the same tiles. Such
 * a tile is one wide scalar plus small numbers, so only the scalars need 64 bits.
 */
#include "analysis/facts.h"
#include "ir/emit.h"
#include "passes/passes.h"

enum { LARGEST_REST = 1 << 28, LARGEST_GAP = 1 << 30, DEEPEST = 8 };

/* A tile of i64 that equals `scalar + rest`, with no wrapping. `rest` is a tile of i32, or NULL for zeros. */
typedef struct split {
    tw_value *scalar, *rest;
    int64_t lowest, highest; /* of `rest` */
} split;

static const split NO_SPLIT = {0};

static bool is_bounded(const tw_facts *known, int64_t limit) {
    return known->lowest >= -limit && known->highest <= limit;
}

static split split_tile(tw_cursor *cursor, const tw_facts *facts, tw_value *value, int depth);

/* One term must be uniform and the other small, so that the scalar is a value whose facts are known. */
static split split_sum(tw_cursor *cursor, const tw_facts *facts, const tw_op *sum, int depth) {
    split left = split_tile(cursor, facts, sum->operands[0], depth),
          right = left.scalar ? split_tile(cursor, facts, sum->operands[1], depth) : NO_SPLIT;
    if (!right.scalar)
        return NO_SPLIT;
    split found = {.lowest = left.lowest + right.lowest, .highest = left.highest + right.highest};
    const tw_facts *known = &facts[sum->results[0]->id];
    int side = left.rest ? 1 : 0;
    bool fills_low_bits = (!left.rest || !right.rest) && tw_is_zero(side ? left.scalar : right.scalar) &&
                          found.lowest >= 0 && found.highest < facts[sum->operands[side]->id].divisor;
    if ((!is_bounded(known, INT64_MAX / 4) && !fills_low_bits) || found.lowest < -LARGEST_REST ||
        found.highest > LARGEST_REST)
        return NO_SPLIT;
    found.scalar = tw_emit_binary(cursor, TW_OP_ADD, left.scalar, right.scalar);
    found.rest = left.rest && right.rest ? tw_emit_binary(cursor, TW_OP_ADD, left.rest, right.rest)
                 : left.rest             ? left.rest
                                         : right.rest;
    return found;
}

static split split_tile(tw_cursor *cursor, const tw_facts *facts, tw_value *value, int depth) {
    const tw_op *op = value->op;
    if (!value->type.rank)
        return (split){.scalar = value};
    if (!op || depth == DEEPEST)
        return NO_SPLIT;
    if (op->opcode == TW_OP_ADD)
        return split_sum(cursor, facts, op, depth + 1);
    if (op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_TRANSPOSE) {
        split found = split_tile(cursor, facts, op->operands[0], depth + 1);
        if (found.rest)
            found.rest =
                tw_emit(cursor, op->opcode, tw_with_scalar(value->type, TW_I32), &found.rest, 1, &op->attributes);
        return found;
    }
    const tw_facts *known = &facts[value->id];
    if (!is_bounded(known, LARGEST_REST))
        return NO_SPLIT;
    return (split){tw_integer_constant(cursor->function, TW_I64, 0), tw_emit_convert(cursor, value, TW_I32),
                   known->lowest, known->highest};
}

/* `to - from` as an i32, clamped to a gap that no two rests can bridge. The distance itself always fits in a u64. */
static tw_value *gap_between(tw_cursor *cursor, tw_value *from, tw_value *to) {
    if (from == to)
        return tw_integer_constant(cursor->function, TW_I32, 0);
    tw_value *rises = tw_emit_binary(cursor, TW_OP_LT, from, to);
    tw_value *distance = tw_emit_convert(cursor, tw_emit_binary(cursor, TW_OP_SUB, to, from), TW_U64);
    distance = tw_emit_ternary(cursor, TW_OP_SELECT, rises, distance, tw_emit_unary(cursor, TW_OP_NEG, distance));
    distance = tw_emit_convert(cursor, tw_emit_with_integer(cursor, TW_OP_MIN, distance, LARGEST_GAP), TW_I32);
    return tw_emit_ternary(cursor, TW_OP_SELECT, rises, distance, tw_emit_unary(cursor, TW_OP_NEG, distance));
}

static bool compares_wide_tiles(const tw_op *op) {
    if (!tw_is_comparison(op->opcode))
        return false;
    tw_type type = op->operands[0]->type;
    return type.rank && tw_is_integer(type) && type.scalar == TW_I64;
}

void tw_narrow_comparisons(tw_function *function) {
    const tw_facts *facts = NULL;
    TW_WALK (op, function->body) {
        if (!compares_wide_tiles(op))
            continue;
        facts = facts ? facts : tw_analyse_facts(function);
        tw_cursor cursor = tw_cursor_before(function, op);
        split left = split_tile(&cursor, facts, op->operands[0], 0),
              right = split_tile(&cursor, facts, op->operands[1], 0);
        if (!left.scalar || !right.scalar || (!left.rest && !right.rest))
            continue;
        tw_value *narrow[] = {left.rest, right.rest};
        if (left.rest) {
            tw_value *gap = gap_between(&cursor, left.scalar, right.scalar);
            narrow[1] = right.rest ? tw_emit_binary(&cursor, TW_OP_ADD, right.rest, gap) : gap;
        } else {
            narrow[0] = gap_between(&cursor, right.scalar, left.scalar);
        }
        tw_replace(op->results[0], tw_emit_binary(&cursor, op->opcode, narrow[0], narrow[1]));
    }
    if (!facts)
        return;
    tw_apply_replacements(function);
    tw_simplify(function);
    tw_remove_dead_code(function);
}
