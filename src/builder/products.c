/* products.c: matrix products, plain and microscaled. */
#include "builder/state.h"
#include "ir/scaled.h"

/* All batch axes as one, which is what the IR's dot takes. */
static tw_value *merge_batches(tw_cursor *cursor, tw_value *value) {
    tw_type type = value->type;
    if (type.rank <= 3)
        return value;
    int32_t rows = type.shape[type.rank - 2], columns = type.shape[type.rank - 1];
    int32_t shape[3] = {(int32_t)(tw_element_count(type) / rows / columns), rows, columns};
    return tw_emit_reshape(cursor, value, tw_tile_type(type, shape, 3));
}

static tw_type product_shape(tw_builder *builder, tw_type left, tw_type right) {
    int rank = left.rank;
    bool shapes_agree = rank >= 2 && right.rank == rank && left.shape[rank - 1] == right.shape[rank - 2];
    for (int axis = 0; shapes_agree && axis < rank - 2; axis++)
        shapes_agree = left.shape[axis] == right.shape[axis];
    if (!shapes_agree)
        TW_REFUSE(builder, "the shapes %s and %s are not compatible for a matrix product", tw_describe(builder, left),
                  tw_describe(builder, right));
    left.shape[rank - 1] = right.shape[rank - 1];
    return tw_checked_type(builder, left);
}

/* The type that is asked for, if it is an integer of 32 bits or more; else that of the factors, and at least i32. */
static tw_scalar integer_result(tw_type left, tw_type right, tw_scalar requested, const tw_value *sum_or_null) {
    tw_type asked = tw_scalar_type(requested);
    /* As in Triton, a product of i8 with nothing to add it to is i32 whatever is asked. */
    bool is_fixed =
        left.scalar == TW_I8 && right.scalar == TW_I8 && (!sum_or_null || sum_or_null->type.scalar == TW_I32);
    if ((int)requested < TW_SCALAR_COUNT && tw_is_integer(asked) && tw_element_bits(asked) >= 32 && !is_fixed)
        return requested;
    return tw_promote_integers(tw_scalar_type(TW_I32), tw_scalar_type(tw_promote_integers(left, right)));
}

static tw_scalar float_result(tw_builder *builder, tw_type left, tw_type right, tw_scalar requested) {
    bool types_agree = tw_same_element(left, right) || (tw_is_float8(left) && tw_is_float8(right));
    if (!types_agree)
        TW_REFUSE(builder, "Both operands must be same dtype. Got %s and %s", tw_describe(builder, left),
                  tw_describe(builder, right));
    if (!tw_is_float(left))
        TW_REFUSE(builder, "dot takes numbers, not %s", tw_describe(builder, left));
    if (left.scalar != TW_F16 && !tw_is_float8(left))
        return left.scalar == TW_F64 ? TW_F64 : TW_F32;
    if (requested != TW_F16 && requested != TW_F32)
        TW_REFUSE(builder, "out_dtype must be float16 or float32; cast the result instead");
    return requested;
}

/* A scalar is added to every element, as when a sum starts from `acc = 0`. */
static tw_value *accumulator_for(tw_builder *builder, tw_value *given_or_null, tw_type type) {
    if (!given_or_null)
        return tw_emit_zeros(&builder->cursor, type);
    tw_value *sum = tw_settle(builder, given_or_null);
    if (!sum->type.rank && (tw_is_integral(sum->type) || (tw_is_float(sum->type) && tw_is_float(type))))
        return tw_emit_broadcast(&builder->cursor, tw_coerce(builder, given_or_null, type), type);
    if (!tw_same_type(sum->type, type))
        TW_REFUSE(builder, "the accumulator must have the result's type %s, not %s", tw_describe(builder, type),
                  tw_describe(builder, sum->type));
    return sum;
}

tw_value *tw_build_dot(tw_builder *builder, tw_value *left, tw_value *right, tw_value *accumulator_or_null,
                       tw_precision precision, tw_scalar result) {
    return tw_build_bounded_dot(builder, left, right, accumulator_or_null, precision, result, 0);
}

tw_value *tw_build_bounded_dot(tw_builder *builder, tw_value *left, tw_value *right, tw_value *accumulator_or_null,
                               tw_precision precision, tw_scalar result, int imprecise_terms) {
    TW_ENTER(builder, NULL);
    if (imprecise_terms < 0)
        TW_REFUSE(builder, "max_num_imprecise_acc cannot be negative");
    tw_cursor *cursor = &builder->cursor;
    tw_value *operands[3] = {tw_settle(builder, left), tw_settle(builder, right)};
    tw_type first = operands[0]->type, second = operands[1]->type;
    tw_scalar scalar = tw_is_integral(first) && tw_is_integral(second)
                           ? integer_result(first, second, result, accumulator_or_null)
                           : float_result(builder, first, second, result);
    tw_type type = tw_with_scalar(product_shape(builder, first, second), scalar);
    operands[2] = accumulator_for(builder, accumulator_or_null, type);
    if (type.scalar == TW_F16)
        operands[2] = tw_emit_convert(cursor, operands[2], TW_F32);
    for (int index = 0; index < 3; index++)
        operands[index] = merge_batches(cursor, operands[index]);
    if (tw_is_integral(type) && (first.scalar != TW_I8 || second.scalar != TW_I8 || scalar != TW_I32))
        return tw_emit_reshape(cursor, tw_emit_integer_product(builder, operands[0], operands[1], operands[2]), type);
    tw_attributes attributes = {.precision = operands[0]->type.scalar == TW_F32 ? precision : TW_PRECISION_IEEE,
                                .imprecise_terms = tw_is_float8(operands[0]->type) ? imprecise_terms : 0};
    tw_value *product = tw_emit(cursor, TW_OP_DOT, operands[2]->type, operands, 3, &attributes);
    return tw_emit_convert(cursor, tw_emit_reshape(cursor, product, type), type.scalar);
}

/* ---- Microscaled factors ---- */

/* The values in the element type by which the IR knows their format. */
static tw_value *values_in_format(tw_builder *builder, tw_scaled_factor factor) {
    static const tw_scalar elements[] = {[TW_MX_E2M1] = TW_U8,
                                         [TW_MX_E4M3] = TW_F8E4,
                                         [TW_MX_E5M2] = TW_F8E5,
                                         [TW_MX_BF16] = TW_BF16,
                                         [TW_MX_F16] = TW_F16};
    if ((unsigned)factor.format >= TW_COUNT(elements))
        TW_REFUSE(builder, "unknown microscaling format %d", (int)factor.format);
    tw_value *values = tw_settle(builder, factor.values);
    tw_type element = tw_scalar_type(elements[factor.format]);
    if (values->type.rank < 2)
        TW_REFUSE(builder, "a factor of dot_scaled needs two axes or more, but is %s",
                  tw_describe(builder, values->type));
    if (factor.format == TW_MX_E2M1 && tw_is_integer(values->type))
        return tw_emit_convert(&builder->cursor, values, TW_U8);
    if (tw_element_bits(values->type) != tw_element_bits(element))
        TW_REFUSE(builder, "a factor in this format needs elements of %d bits, but is %s", tw_element_bits(element),
                  tw_describe(builder, values->type));
    return tw_emit_bitcast(&builder->cursor, values, element);
}

static tw_value *checked_scales(tw_builder *builder, tw_value *given_or_null, tw_type unpacked, int side) {
    enum { USUAL_GROUP = 32 };
    if (!given_or_null)
        return tw_integer_constant(builder->cursor.function, TW_BOOL, 0);
    tw_value *scales = tw_settle(builder, given_or_null);
    if (tw_is_pointer(scales->type))
        TW_REFUSE(builder, "a scale must be a number, not %s", tw_describe(builder, scales->type));
    if (!tw_scales_fit(scales->type, unpacked, side)) {
        tw_type usual = tw_with_shape(scales->type, tw_with_depth_last(unpacked, side));
        int32_t *groups = &usual.shape[usual.rank - 1];
        *groups = *groups % USUAL_GROUP ? 1 : *groups / USUAL_GROUP;
        TW_REFUSE(builder, "a scale must have a shape such as %s, not %s", tw_describe(builder, usual),
                  tw_describe(builder, scales->type));
    }
    return tw_is_float(scales->type) ? scales : tw_emit_convert(&builder->cursor, scales, TW_U8);
}

static tw_value *build_scaled(tw_builder *builder, const tw_scaled_factor factors[2], tw_value *accumulator_or_null,
                              bool fast_math) {
    tw_cursor *cursor = &builder->cursor;
    tw_attributes attributes = {.packs_rows = factors[0].format == TW_MX_E2M1 && factors[0].packs_across_depth,
                                .packs_columns = factors[1].format == TW_MX_E2M1 && factors[1].packs_across_depth,
                                .fast_math = fast_math};
    tw_value *operands[TW_SCALED_SUM + 1];
    tw_type unpacked[2];
    for (int side = 0; side < 2; side++) {
        tw_value *values = operands[side ? TW_SCALED_RIGHT : TW_SCALED_LEFT] = values_in_format(builder, factors[side]);
        unpacked[side] = tw_checked_type(builder, tw_unpacked_type(values->type, &attributes, side));
    }
    tw_type type = tw_with_scalar(product_shape(builder, unpacked[0], unpacked[1]), TW_F32);
    operands[TW_SCALED_LEFT_SCALES] = checked_scales(builder, factors[0].scales_or_null, unpacked[0], 0);
    operands[TW_SCALED_RIGHT_SCALES] = checked_scales(builder, factors[1].scales_or_null, unpacked[1], 1);
    operands[TW_SCALED_SUM] = accumulator_for(builder, accumulator_or_null, type);
    for (int index = 0; index < TW_COUNT(operands); index++)
        operands[index] = merge_batches(cursor, operands[index]);
    tw_type merged = operands[TW_SCALED_SUM]->type;
    return tw_emit_reshape(cursor, tw_emit(cursor, TW_OP_DOT_SCALED, merged, operands, TW_COUNT(operands), &attributes),
                           type);
}

tw_value *tw_build_dot_scaled(tw_builder *builder, tw_scaled_factor left, tw_scaled_factor right,
                              tw_value *accumulator_or_null, bool fast_math) {
    TW_ENTER(builder, NULL);
    return build_scaled(builder, (tw_scaled_factor[]){left, right}, accumulator_or_null, fast_math);
}
