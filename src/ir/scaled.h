/* scaled.h: the operands of dot_scaled, a product of matrices in the microscaling (MX) formats.
 *
 *     %d = dot_scaled %left, %left_scales, %right, %right_scales, %sum
 *
 * The factors are [M,K] and [K,N], perhaps after one batch axis. Their elements are f8e4, f8e5, bf16 or f16; or else
 * u8, which holds two e2m1 numbers, the first in its low bits. Those two are neighbours along K, unless the op says
 * `packs_rows` (for the left factor) or `packs_columns` (for the right).
 *
 * The scales are [M,G] and [N,G], and each multiplies K/G neighbours along K. A scale is a float, or a u8 that stands
 * for 2^(scale - 127). A factor with no scales has `false` in their place. Each scaled element is rounded to f16 if
 * either factor is f16, and otherwise to bf16.
 */
#ifndef TW_IR_SCALED_H
#define TW_IR_SCALED_H

#include "ir/ir.h"

enum { TW_SCALED_LEFT, TW_SCALED_LEFT_SCALES, TW_SCALED_RIGHT, TW_SCALED_RIGHT_SCALES, TW_SCALED_SUM };

/* `side` is 0 for the left factor and 1 for the right. */
static inline tw_value *tw_factor_of(const tw_op *op, int side) {
    return op->operands[side ? TW_SCALED_RIGHT : TW_SCALED_LEFT];
}

/* NULL if the factor has none. */
static inline tw_value *tw_scales_of(const tw_op *op, int side) {
    tw_value *scales = op->operands[side ? TW_SCALED_RIGHT_SCALES : TW_SCALED_LEFT_SCALES];
    return tw_same_type(scales->type, tw_scalar_type(TW_BOOL)) ? NULL : scales;
}

static inline bool tw_packs_across_depth(const tw_attributes *attributes, int side) {
    return side ? attributes->packs_columns : attributes->packs_rows;
}

/* The type of a factor of two axes or more, with an element for each number that it holds. */
static inline tw_type tw_unpacked_type(tw_type factor, const tw_attributes *attributes, int side) {
    bool packs_last_axis = tw_packs_across_depth(attributes, side) == (side == 1);
    if (tw_is_scalar(factor, TW_U8))
        factor.shape[factor.rank - (packs_last_axis ? 1 : 2)] *= 2;
    return factor;
}

/* The shape of the scales of an unpacked factor, with one for each element. */
static inline tw_type tw_with_depth_last(tw_type factor, int side) {
    tw_type turned = factor;
    turned.shape[factor.rank - 1] = factor.shape[factor.rank - 1 - side];
    turned.shape[factor.rank - 2] = factor.shape[factor.rank - 2 + side];
    return turned;
}

static inline bool tw_scales_fit(tw_type scales, tw_type unpacked, int side) {
    tw_type expected = tw_with_depth_last(unpacked, side);
    int last = expected.rank - 1;
    if (scales.rank != expected.rank || expected.shape[last] % scales.shape[last])
        return false;
    expected.shape[last] = scales.shape[last];
    return tw_same_shape(scales, expected);
}

#endif
