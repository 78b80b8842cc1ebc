/* integer_products.c: matrix products of any integers, from the IR's product of i8, which matrix units have.
 *
 * Each factor is written in base 256 with signed digits. An unsigned byte is a signed digit plus 128, so
 *
 *     a = a' + c,  where a' = sum of 256^k * digit k, and the bias c is a constant.
 *
 * With b = b' + d likewise, a @ b = a' @ b' + d * (the row sums of a') + c * (the column sums of b), and a' @ b' is a
 * sum of products of digits. Those whose weight lies beyond the result's width are left out, since the result wraps.
 */
#include "builder/state.h"

/* A product of two digits is at most 2^14 in size, so a sum of this many is exact in i32. */
enum { MAX_EXACT_TERMS = (1 << 17) - 1 };

typedef struct digits {
    tw_value *items[8]; /* i8, from the lowest */
    int count;
    uint64_t bias;
} digits;

static digits split_digits(tw_cursor *cursor, tw_value *factor) {
    if (tw_is_bool(factor->type))
        factor = tw_emit_convert(cursor, factor, TW_I8);
    digits split = {.count = tw_element_bits(factor->type) / 8};
    for (int index = 0; index < split.count; index++) {
        tw_value *shifted = tw_emit_with_integer(cursor, TW_OP_SHR, factor, (int64_t)8 * index);
        split.items[index] = tw_emit_convert(cursor, shifted, TW_I8);
        if (index == split.count - 1 && tw_is_signed(factor->type))
            break;
        split.items[index] = tw_emit_with_integer(cursor, TW_OP_XOR, split.items[index], INT8_MIN);
        split.bias |= (uint64_t)0x80 << 8 * index;
    }
    return split;
}

/* The sums along `axis`, which keeps an extent of 1. */
static tw_value *sum_along(tw_cursor *cursor, tw_value *tile, int axis) {
    tw_type kept = tile->type;
    kept.shape[axis] = 1;
    return tw_emit_reshape(cursor, tw_emit_reduction(cursor, TW_OP_ADD, tile, axis), kept);
}

/* `total` plus `weight` times `term`. */
static tw_value *add_weighted(tw_cursor *cursor, tw_value *total, tw_value *term, uint64_t weight) {
    term = tw_emit_with_integer(cursor, TW_OP_MUL, tw_emit_convert(cursor, term, total->type.scalar), (int64_t)weight);
    return tw_emit_binary(cursor, TW_OP_ADD, total, term);
}

static tw_value *add_digit_products(tw_cursor *cursor, tw_value *total, const digits *left, const digits *right) {
    tw_type type = tw_with_scalar(total->type, TW_I32);
    int bytes = tw_element_bits(total->type) / 8, depth = left->items[0]->type.shape[type.rank - 1];
    for (int place = 0; place < bytes && place < left->count + right->count - 1; place++) {
        /* Products of one weight share a sum for as long as it is exact, or may wrap as the total does. */
        tw_value *zeros = tw_emit_zeros(cursor, type), *sum = zeros;
        int terms = 0;
        for (int index = (int)tw_max(0, place - right->count + 1); index <= place && index < left->count; index++) {
            if (bytes > 4 && terms + depth > MAX_EXACT_TERMS) {
                total = add_weighted(cursor, total, sum, (uint64_t)1 << 8 * place);
                sum = zeros;
                terms = 0;
            }
            tw_value *operands[3] = {left->items[index], right->items[place - index], sum};
            sum = tw_emit(cursor, TW_OP_DOT, type, operands, 3, NULL);
            terms += depth;
        }
        total = add_weighted(cursor, total, sum, (uint64_t)1 << 8 * place);
    }
    return total;
}

tw_value *tw_emit_integer_product(tw_builder *builder, tw_value *left, tw_value *right, tw_value *total) {
    tw_cursor *cursor = &builder->cursor;
    tw_scalar scalar = total->type.scalar;
    int rank = total->type.rank;
    if (tw_element_bits(total->type) > 32 && left->type.shape[rank - 1] > MAX_EXACT_TERMS)
        TW_REFUSE(builder, "a product of 64-bit integers sums at most %d terms at a time", MAX_EXACT_TERMS);
    digits left_digits = split_digits(cursor, left), right_digits = split_digits(cursor, right);
    total = add_digit_products(cursor, total, &left_digits, &right_digits);
    if (right_digits.bias) {
        tw_value *unbiased =
            tw_emit_with_integer(cursor, TW_OP_SUB, tw_emit_convert(cursor, left, scalar), (int64_t)left_digits.bias);
        total = add_weighted(cursor, total, sum_along(cursor, unbiased, rank - 1), right_digits.bias);
    }
    if (left_digits.bias)
        total = add_weighted(cursor, total, sum_along(cursor, tw_emit_convert(cursor, right, scalar), rank - 2),
                             left_digits.bias);
    return total;
}
