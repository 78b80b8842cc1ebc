/* legalise.c: rewrite the ops that the CPU has no direct form for, in terms of those that it has.
 *
 * Afterwards no arithmetic sees a float narrower than f32, every scan runs forward, every reduction and scan has
 * something to combine, and every library call has a function in the runtime's table.
 */
#include "cpu/legalise.h"

#include "cpu/library.h"
#include "cpu/ptx/ptx.h"
#include "ir/emit.h"
#include "passes/passes.h"

bool tw_is_vector_region(const tw_region *region) {
    for (const tw_op *op = region->first; op != region->last; op = op->next)
        if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->results[0]->type.rank)
            return false;
    return true;
}

bool tw_is_unordered(const tw_op *reduce) {
    tw_opcode combiner = tw_simple_combiner(reduce);
    return combiner != TW_OPCODE_COUNT && combiner != TW_OP_EQ && combiner != TW_OP_NE && combiner != TW_OP_MULHI;
}

static bool is_half(tw_type type) {
    return tw_is_float(type) && tw_element_bits(type) == 16;
}

static void replace_op(tw_op *op, tw_value *const *results) {
    for (int index = 0; index < op->result_count; index++)
        tw_replace(op->results[index], results[index]);
    tw_remove(op);
}

static tw_value *reshaped(tw_cursor *cursor, tw_value *value, const int32_t *shape, int rank) {
    return tw_emit_reshape(cursor, value, tw_tile_type(tw_element_type(value->type), shape, rank));
}

/* ---- Halves ---- */

static void widen_arithmetic(tw_cursor *cursor, tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_value *operands[3], *result;
    if (op->opcode == TW_OP_NEG || op->opcode == TW_OP_ABS) {
        tw_value *bits = tw_emit_bitcast(cursor, op->operands[0], tw_scalar_type(TW_U16));
        bits = op->opcode == TW_OP_NEG ? tw_emit_with_integer(cursor, TW_OP_XOR, bits, 0x8000)
                                       : tw_emit_with_integer(cursor, TW_OP_AND, bits, 0x7fff);
        result = tw_emit_bitcast(cursor, bits, type);
    } else {
        for (int index = 0; index < op->operand_count; index++)
            operands[index] = tw_emit_convert(cursor, op->operands[index], TW_F32);
        tw_type wide = tw_is_bool(type) ? type : tw_with_scalar(type, TW_F32);
        result = tw_emit(cursor, op->opcode, wide, operands, op->operand_count, NULL);
        result = tw_emit_convert(cursor, result, type.scalar);
    }
    replace_op(op, &result);
}

/* A sum of halves is taken in f32 and rounded once. */
static void widen_combination(tw_cursor *cursor, tw_op *op) {
    tw_function *function = cursor->function;
    tw_type type = op->results[0]->type;
    tw_value *operand = tw_emit_convert(cursor, op->operands[0], TW_F32);
    tw_op *wide = tw_emit_op(cursor, op->opcode, &operand, 1, &op->attributes);
    tw_cursor inside = {function, wide->regions[0], NULL, op->location};
    tw_value *left = tw_add_argument(function, inside.region, tw_scalar_type(TW_F32));
    tw_value *right = tw_add_argument(function, inside.region, tw_scalar_type(TW_F32));
    tw_value *combined = tw_emit_binary(&inside, tw_simple_combiner(op), left, right);
    tw_emit_op(&inside, TW_OP_YIELD, &combined, 1, NULL);
    tw_value *result = tw_add_result(function, wide, tw_with_scalar(type, TW_F32));
    result = tw_emit_convert(cursor, result, type.scalar);
    replace_op(op, &result);
}

/* `index == label`, for a tile of i32 and a broadcast i64. In 64 bits it would halve the lanes of its whole nest. */
static void narrow_equality(tw_cursor *cursor, tw_op *op) {
    for (int side = 0; side < 2 && tw_is_scalar(op->operands[0]->type, TW_I64); side++) {
        const tw_op *widening = tw_defined_by(tw_before_broadcast(op->operands[side]), TW_OP_CAST);
        tw_value *wide = tw_before_broadcast(op->operands[1 - side]);
        tw_type type = op->results[0]->type;
        if (!widening || !tw_is_scalar(widening->operands[0]->type, TW_I32) || !type.rank ||
            tw_varies_within(wide, type))
            continue;
        tw_value *narrow = tw_emit_convert(cursor, wide, TW_I32);
        tw_value *by_range = tw_emit_binary(cursor, op->opcode, tw_emit_convert(cursor, narrow, TW_I64), wide);
        tw_value *by_value = tw_emit_binary(cursor, op->opcode, widening->operands[0], narrow);
        tw_value *result = tw_emit_binary(cursor, op->opcode == TW_OP_EQ ? TW_OP_AND : TW_OP_OR, by_value, by_range);
        result = tw_emit_broadcast(cursor, result, type);
        replace_op(op, &result);
        return;
    }
}

static void lower_elements(tw_cursor *cursor, tw_op *op) {
    switch (op->opcode) {
    case TW_OP_CALL: {
        tw_value *result = tw_expand_library_call(cursor, op);
        if (result)
            replace_op(op, &result);
        return;
    }
    case TW_OP_HINT: replace_op(op, op->operands); return;
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
        if (is_half(op->operands[0]->type) && tw_is_unordered(op))
            widen_combination(cursor, op);
        return;
    case TW_OP_CAST:
    case TW_OP_BITCAST: return;
    default:
        if (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && is_half(op->operands[0]->type))
            widen_arithmetic(cursor, op);
        else if (op->opcode == TW_OP_EQ || op->opcode == TW_OP_NE)
            narrow_equality(cursor, op);
    }
}

/* ---- Reductions and scans ---- */

static tw_value *reversed(tw_cursor *cursor, tw_value *value, int reversed_axis) {
    tw_value *operands[1 + TW_MAX_RANK] = {value};
    tw_attributes attributes = {0};
    for (int axis = 0; axis < value->type.rank; axis++) {
        bool reverses = axis == reversed_axis;
        operands[1 + axis] = tw_integer_constant(cursor->function, TW_I32, reverses ? value->type.shape[axis] - 1 : 0);
        attributes.list[axis] = reverses ? -1 : 1;
    }
    return tw_emit(cursor, TW_OP_SLICE, value->type, operands, 1 + value->type.rank, &attributes);
}

/* Whether `test` is that `value` is a NaN. */
static bool tests_nan(const tw_value *test, const tw_value *value) {
    const tw_op *op = tw_defined_by(test, TW_OP_NE);
    return op && op->operands[0] == value && op->operands[1] == value;
}

/* Inductor writes a maximum as `where((a > b) | (a != a), a, b)`. As one op, it is known to take any order. */
static void recognise_extremum(tw_cursor *cursor, tw_op *op) {
    const tw_op *owner = op->parent->owner;
    if (op->opcode != TW_OP_SELECT || !owner || owner->opcode != TW_OP_REDUCE || owner->operand_count != 1)
        return;
    tw_value *test = op->operands[0], *a = op->operands[1], *b = op->operands[2];
    bool is_float = tw_is_float(a->type);
    if (is_float) {
        const tw_op *either = tw_defined_by(test, TW_OP_OR);
        if (!either || !(tests_nan(either->operands[0], a) || tests_nan(either->operands[1], a)))
            return;
        test = either->operands[tests_nan(either->operands[0], a)];
    }
    const tw_op *less = tw_defined_by(test, TW_OP_LT);
    bool is_minimum = less && less->operands[0] == a && less->operands[1] == b;
    if (!is_minimum && !(less && less->operands[0] == b && less->operands[1] == a))
        return;
    tw_opcode opcode = is_minimum ? (is_float ? TW_OP_MIN_NAN : TW_OP_MIN) : (is_float ? TW_OP_MAX_NAN : TW_OP_MAX);
    tw_value *extremum = tw_emit_binary(cursor, opcode, a, b);
    replace_op(op, &extremum);
}

/* The combiner of `model`, applied along `axis` of `tiles`, which receive the results. */
static void combine_again(tw_cursor *cursor, const tw_op *model, tw_value **tiles, int axis) {
    tw_function *function = cursor->function;
    tw_op *op = tw_emit_copy(cursor, model, TW_NEW(function->arena, tw_value *, function->value_count));
    op->attributes = (tw_attributes){.axis = axis};
    for (int index = 0; index < op->operand_count; index++) {
        tw_type type = tiles[index]->type;
        if (op->opcode == TW_OP_REDUCE) {
            type = tw_without_axis(type, axis);
        }
        op->operands[index] = tiles[index];
        tiles[index] = op->results[index];
        tiles[index]->type = type;
    }
}

/* A reduction along the lanes changes the order of the elements, which is wrong if the combiner does not commute. So
 * transpose the tile, giving each lane a row of its own or a contiguous chunk of one, and reduce across vectors.
 * Several vectors side by side hide the combiner's latency. */
static bool reduce_across_lanes(tw_cursor *cursor, const tw_op *op, tw_value **tiles) {
    enum { FEWEST_LANES = 8, MOST_LANES = 64 };
    int32_t length = tiles[0]->type.shape[op->attributes.axis];
    int32_t rows = (int32_t)(tw_element_count(tiles[0]->type) / length);
    bool changed = false;
    for (; length > 1; changed = true) {
        int32_t chunks = (int32_t)tw_max(tw_min(tw_min(length & -length, length / 4), MOST_LANES >> tw_log2(rows)), 1);
        if (rows * chunks < FEWEST_LANES || length % chunks)
            break;
        for (int index = 0; index < op->operand_count; index++) {
            tw_value *by_chunks = reshaped(cursor, tiles[index], (int32_t[]){rows * chunks, length / chunks}, 2);
            tiles[index] = tw_emit_transpose(cursor, by_chunks, (int32_t[]){1, 0});
        }
        combine_again(cursor, op, tiles, 0);
        length = chunks;
    }
    if (changed && length > 1) {
        for (int index = 0; index < op->operand_count; index++)
            tiles[index] = reshaped(cursor, tiles[index], (int32_t[]){rows, length}, 2);
        combine_again(cursor, op, tiles, 1);
    }
    return changed;
}

static void lower_combination(tw_cursor *cursor, tw_op *op) {
    if (op->opcode != TW_OP_REDUCE && op->opcode != TW_OP_SCAN)
        return;
    int axis = op->attributes.axis, count = op->operand_count;
    tw_type type = op->operands[0]->type;
    tw_value **tiles = TW_NEW(cursor->function->arena, tw_value *, count);
    for (int index = 0; index < count; index++)
        tiles[index] = op->operands[index];
    if (type.shape[axis] > 1 && op->opcode == TW_OP_SCAN) {
        if (!op->attributes.reverse)
            return;
        for (int index = 0; index < count; index++)
            tiles[index] = reversed(cursor, tiles[index], axis);
        combine_again(cursor, op, tiles, axis);
        for (int index = 0; index < count; index++)
            tiles[index] = reversed(cursor, tiles[index], axis);
    } else if (type.shape[axis] > 1) {
        if (axis != tw_inner_axis(type) || tw_is_unordered(op) || !tw_is_vector_region(op->regions[0]) ||
            !reduce_across_lanes(cursor, op, tiles))
            return;
    }
    for (int index = 0; index < count; index++)
        tiles[index] = tw_emit_reshape(cursor, tiles[index], op->results[index]->type);
    replace_op(op, tiles);
}

static void lower_butterfly(tw_cursor *cursor, tw_op *op) {
    tw_value *flat = op->opcode == TW_OP_RESHAPE ? tw_flatten_butterfly(cursor, op) : NULL;
    if (flat)
        replace_op(op, &flat);
}

/* ---- Gathers and scatters ---- */

/* Offsets and masks are mostly built from rows and columns, whose transposes are free. */
static tw_value *transposed(tw_cursor *cursor, tw_value *value, int depth) {
    const tw_op *op = value->op;
    if (!depth || !op || !tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->opcode == TW_OP_CALL ||
        tw_squeezed(value->type).rank < 2)
        return tw_emit_transpose(cursor, value, (int32_t[]){1, 0});
    tw_value *operands[3] = {0};
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = transposed(cursor, op->operands[index], depth - 1);
    tw_type type =
        tw_tile_type(tw_element_type(value->type), (int32_t[]){value->type.shape[1], value->type.shape[0]}, 2);
    return tw_emit(cursor, op->opcode, type, operands, op->operand_count, &op->attributes);
}

/* Vectors lie along the last axis. If memory is contiguous along the first, as for keys that are picked by a page table
 * and loaded transposed, access the transpose instead. A view with no offsets or mask needs no such help, since the
 * runtime's copy transposes it. */
static void transpose_access(tw_cursor *cursor, tw_op *op) {
    enum { FEWEST_LANES = 4, DEEPEST_EXPRESSION = 6 };
    if (op->opcode != TW_OP_VIEW_LOAD && op->opcode != TW_OP_VIEW_STORE)
        return;
    tw_view view = tw_view_of(op);
    if (view.type.rank != 2 || view.type.shape[0] < FEWEST_LANES || view.type.shape[1] == 1 ||
        (!tw_has_offsets(op) && !tw_has_mask(op)) || tw_contiguity(&view, 0) <= tw_contiguity(&view, 1))
        return;
    tw_op *swapped = tw_emit_op(cursor, op->opcode, op->operands, op->operand_count, &op->attributes);
    tw_cursor before = tw_cursor_before(cursor->function, swapped);
    for (int index = 0; index < TW_VIEW_AXES; index++)
        if (op->operands[index]->type.rank)
            swapped->operands[index] =
                transposed(&before, op->operands[index], index == TW_VIEW_VALUE ? 0 : DEEPEST_EXPRESSION);
    for (int index = 0; index < 6; index++)
        swapped->operands[TW_VIEW_AXES + index] = op->operands[TW_VIEW_AXES + (index + 3) % 6];
    tw_value *result = NULL;
    if (op->result_count)
        result =
            transposed(cursor, tw_add_result(cursor->function, swapped, swapped->operands[TW_VIEW_VALUE]->type), 0);
    replace_op(op, &result);
}

/* ---- The pass ---- */

static void rewrite(tw_function *function, tw_region *region, void (*lower)(tw_cursor *, tw_op *)) {
    TW_EACH_OP (op, region) {
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = tw_resolve(op->operands[index]);
        tw_cursor cursor = tw_cursor_before(function, op);
        lower(&cursor, op);
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            rewrite(function, op->regions[index], lower);
    }
}

void tw_cpu_legalise(tw_function *function, const tw_cpu_options *options) {
    if (!options->separate_multiply_add)
        tw_contract_halves(function);
    tw_translate_ptx(function);
    tw_interleave_stores(function);
    tw_widen_float8(function, options->isa);
    tw_expand_casts(function, 0);
    rewrite(function, function->body, recognise_extremum);
    tw_apply_replacements(function);
    tw_remove_dead_code(function);
    rewrite(function, function->body, lower_elements);
    tw_apply_replacements(function);
    tw_orient_tiles(function);
    rewrite(function, function->body, lower_butterfly);
    rewrite(function, function->body, lower_combination);
    rewrite(function, function->body, transpose_access);
    tw_apply_replacements(function);
    tw_simplify(function);
    tw_remove_dead_code(function);
}
