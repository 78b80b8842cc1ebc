/* legalise.c: rewrite the ops that the target has no instruction for in terms of those that it has. */
#include <limits.h>

#include "analysis/facts.h"
#include "analysis/ranks.h"
#include "gpu/mma.h"
#include "passes/passes.h"

enum { SHARED_MARGIN = 16384 }; /* left beside a dot's operands, for the other ops */

static tw_value *widened(tw_cursor *cursor, const tw_op *op, tw_scalar wide) {
    tw_value *operands[3];
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = tw_emit_convert(cursor, op->operands[index], wide);
    tw_type type = op->results[0]->type;
    tw_value *result = tw_emit(cursor, op->opcode, tw_is_comparison(op->opcode) ? type : tw_with_scalar(type, wide),
                               operands, op->operand_count, NULL);
    return tw_emit_convert(cursor, result, type.scalar);
}

static tw_value *library_call(tw_cursor *cursor, const tw_op *op, const char *name) {
    tw_attributes attributes = {.text = tw_intern(cursor->function, name)};
    return tw_emit(cursor, TW_OP_CALL, op->results[0]->type, op->operands, op->operand_count, &attributes);
}

static tw_value *legal_double(tw_cursor *cursor, const tw_op *op) {
    tw_value *left = op->operands[0], *right = op->operands[op->operand_count - 1];
    switch (op->opcode) {
    case TW_OP_EXP:
    case TW_OP_EXP2:
    case TW_OP_LOG:
    case TW_OP_LOG2:
    case TW_OP_SIN:
    case TW_OP_COS:
    case TW_OP_TANH:
    case TW_OP_ERF: return library_call(cursor, op, tw_op_table[op->opcode].name);
    case TW_OP_RSQRT:
        return tw_emit_binary(cursor, TW_OP_DIV, tw_float_constant(cursor->function, TW_F64, 1),
                              tw_emit_unary(cursor, TW_OP_SQRT, left));
    case TW_OP_MIN_NAN:
    case TW_OP_MAX_NAN: {
        tw_value *has_nan = tw_emit_binary(cursor, TW_OP_OR, tw_emit_binary(cursor, TW_OP_NE, left, left),
                                           tw_emit_binary(cursor, TW_OP_NE, right, right));
        return tw_emit_ternary(
            cursor, TW_OP_SELECT, has_nan, tw_emit_binary(cursor, TW_OP_ADD, left, right),
            tw_emit_binary(cursor, op->opcode == TW_OP_MIN_NAN ? TW_OP_MIN : TW_OP_MAX, left, right));
    }
    default: return NULL;
    }
}

static tw_value *legal_elementwise(tw_cursor *cursor, const tw_op *op, const tw_gpu *gpu) {
    tw_type type = op->operands[0]->type;
    tw_opcode opcode = op->opcode;
    if (tw_is_pointer(type) || opcode == TW_OP_CALL)
        return NULL;
    if (opcode == TW_OP_REM && tw_is_float(type))
        return library_call(cursor, op, type.scalar == TW_F32 ? "fmodf" : "fmod");
    if (type.scalar == TW_F64)
        return legal_double(cursor, op);
    bool is_sum = opcode == TW_OP_ADD || opcode == TW_OP_SUB || opcode == TW_OP_MUL;
    if (type.scalar == TW_BF16 && !gpu->target->has_bf16_arithmetic && (is_sum || tw_is_comparison(opcode)))
        return widened(cursor, op, TW_F32);
    /* A byte's register has unspecified high bits, which these ops would look at. */
    bool sees_high_bits = tw_is_comparison(opcode) || opcode == TW_OP_DIV || opcode == TW_OP_REM ||
                          opcode == TW_OP_SHL || opcode == TW_OP_SHR || opcode == TW_OP_MIN || opcode == TW_OP_MAX ||
                          opcode == TW_OP_ABS;
    return tw_is_integer(type) && tw_element_bits(type) == 8 && sees_high_bits ? widened(cursor, op, TW_I32) : NULL;
}

static tw_value *emit_dot(tw_cursor *cursor, tw_value *left, tw_value *right, tw_value *sums, int precision) {
    return tw_emit(cursor, TW_OP_DOT, sums->type, (tw_value *[]){left, right, sums}, 3,
                   &(tw_attributes){.precision = precision});
}

static tw_value *nearest_tf32(tw_cursor *cursor, tw_value *value) {
    tw_value *bits =
        tw_emit_with_integer(cursor, TW_OP_ADD, tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I32)), 0x1000);
    return tw_emit_bitcast(cursor, tw_emit_with_integer(cursor, TW_OP_AND, bits, ~0x1fff), value->type);
}

/* Each operand is a tf32 and a remainder; the product of the two remainders is too small to count. */
static tw_value *three_dots(tw_cursor *cursor, const tw_op *op) {
    tw_value *large[2], *small[2], *zeros = tw_emit_zeros(cursor, op->results[0]->type);
    for (int side = 0; side < 2; side++) {
        large[side] = nearest_tf32(cursor, op->operands[side]);
        small[side] = tw_emit_binary(cursor, TW_OP_SUB, op->operands[side], large[side]);
    }
    tw_value *correction = emit_dot(cursor, large[0], small[1],
                                    emit_dot(cursor, small[0], large[1], zeros, TW_PRECISION_TF32), TW_PRECISION_TF32);
    /* An infinite operand has no remainder. */
    correction = tw_emit_ternary(cursor, TW_OP_SELECT, tw_emit_binary(cursor, TW_OP_EQ, correction, correction),
                                 correction, zeros);
    return tw_emit_binary(cursor, TW_OP_ADD, emit_dot(cursor, large[0], large[1], correction, TW_PRECISION_TF32),
                          op->operands[2]);
}

static tw_value *half_of(tw_cursor *cursor, tw_value *tile, int axis, int half) {
    return tw_emit_part(cursor, tile, axis, half * tile->type.shape[axis] / 2, 1, tile->type.shape[axis] / 2);
}

/* wgmma keeps the sums of 8-bit floats in fewer bits than f32 has. So each run of `imprecise_terms` products is a dot
 * from zero, and the results are added in f32. Below the depth of one instruction, only f16 operands will do. */
static tw_value *bounded_dot(tw_cursor *cursor, tw_value *left, tw_value *right, tw_value *sums, int terms) {
    enum { INSTRUCTION_DEPTH = 32 };
    int rank = left->type.rank;
    if (terms < INSTRUCTION_DEPTH)
        return emit_dot(cursor, tw_emit_convert(cursor, left, TW_F16), tw_emit_convert(cursor, right, TW_F16), sums,
                        TW_PRECISION_IEEE);
    if (left->type.shape[rank - 1] <= terms) {
        tw_value *product = emit_dot(cursor, left, right, tw_emit_zeros(cursor, sums->type), TW_PRECISION_IEEE);
        return tw_is_zero(sums) ? product : tw_emit_binary(cursor, TW_OP_ADD, sums, product);
    }
    for (int half = 0; half < 2; half++)
        sums = bounded_dot(cursor, half_of(cursor, left, rank - 1, half), half_of(cursor, right, rank - 2, half), sums,
                           terms);
    return sums;
}

static tw_value *legal_dot(tw_cursor *cursor, const tw_op *op, const tw_gpu *gpu) {
    tw_value *left = op->operands[0], *right = op->operands[1], *sums = op->operands[2];
    int rank = left->type.rank;
    if (tw_unit_for(gpu->target, op, 1) == TW_UNIT_THREAD) {
        if (left->type.scalar != sums->type.scalar)
            return emit_dot(cursor, tw_emit_convert(cursor, left, sums->type.scalar),
                            tw_emit_convert(cursor, right, sums->type.scalar), sums, TW_PRECISION_IEEE);
    } else if (op->attributes.precision == TW_PRECISION_TF32X3) {
        return three_dots(cursor, op);
    } else if (op->attributes.imprecise_terms && tw_is_float8(left->type) &&
               tw_unit_for(gpu->target, op, INT_MAX) == TW_UNIT_WARPGROUP) {
        return bounded_dot(cursor, left, right, sums, op->attributes.imprecise_terms);
    }
    int64_t bytes = (tw_element_count(left->type) + tw_element_count(right->type)) * tw_element_bytes(left->type);
    if (bytes <= gpu->options->shared_limit - SHARED_MARGIN || left->type.shape[rank - 1] == 1)
        return NULL;
    for (int half = 0; half < 2; half++)
        sums = emit_dot(cursor, half_of(cursor, left, rank - 1, half), half_of(cursor, right, rank - 2, half), sums,
                        op->attributes.precision);
    return sums;
}

static void legalise_region(tw_function *function, tw_region *region, const tw_gpu *gpu) {
    for (tw_op *op = region->first; op;) {
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            legalise_region(function, op->regions[side], gpu);
        tw_op *previous = op->previous;
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_value *legal = op->opcode == TW_OP_DOT               ? legal_dot(&cursor, op, gpu)
                          : tw_op_has(op, TW_OP_IS_ELEMENTWISE) ? legal_elementwise(&cursor, op, gpu)
                                                                : NULL;
        if (!legal) {
            op = op->next;
            continue;
        }
        tw_replace(op->results[0], legal);
        tw_remove(op);
        op = previous ? previous->next : region->first; /* what took its place may need rewriting too */
    }
}

/* Unsigned division is the shorter, and so is a product of two 32-bit halves. */
static void note_ranges(tw_function *function) {
    const tw_facts *facts = tw_analyse_facts(function);
    TW_WALK (op, function->body) {
        if (op->opcode == TW_OP_MUL && op->results[0]->type.scalar == TW_I64)
            op->attributes.is_widening =
                tw_fits_i32(&facts[op->operands[0]->id]) && tw_fits_i32(&facts[op->operands[1]->id]);
        if ((op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM) && tw_is_signed(op->results[0]->type))
            op->attributes.is_natural =
                facts[op->operands[0]->id].lowest >= 0 && facts[op->operands[1]->id].lowest >= 0;
    }
}

static void drop_unused_atomic_results(tw_function *function) {
    const int *uses = tw_count_uses(function);
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_VIEW_ATOMIC && op->result_count && !uses[op->results[0]->id]) {
            op->result_count = 0;
            op->results = NULL;
        }
}

/* A program that stalls tells the host what it was waiting for. Later passes add barriers of their own. */
static void label_synchronisation(tw_function *function) {
    const tw_origins *origins = tw_analyse_origins(function);
    TW_WALK (op, function->body) {
        if (op->opcode == TW_OP_REMOTE)
            op->attributes.text = tw_intern(function, tw_service_name(function, origins, op));
        op->attributes.by_user = op->opcode == TW_OP_BARRIER;
    }
}

void tw_legalise(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    legalise_region(function, function->body, gpu);
    tw_apply_replacements(function);
    tw_expand_casts(function, gpu->target->native_float8);
    legalise_region(function, function->body, gpu);
    tw_apply_replacements(function);
    tw_simplify(function);
    tw_remove_dead_code(function);
    note_ranges(function);
    drop_unused_atomic_results(function);
    label_synchronisation(function);
    if (tw_rank_needs(function) & TW_GATHERS_GRID) {
        tw_cursor end = tw_cursor_before(function, function->body->last);
        tw_emit_op(&end, TW_OP_LEAVE_GRID, NULL, 0, NULL);
    }
}
