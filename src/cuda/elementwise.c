/* elementwise.c: the instructions for ops on single elements. Narrow floats go two at a time where they can. */
#include <inttypes.h>

#include "cuda/emitter.h"

/* The instruction without its type, for ops that are one instruction; else NULL. */
static const char *mnemonic(const tw_emitter *self, tw_opcode opcode, tw_type type) {
    bool is_float = tw_is_float(type), is_double = type.scalar == TW_F64;
    /* An instruction that names its rounding is never contracted with its neighbour. */
    bool is_exact = is_float && self->gpu->options->separate_multiply_add;
    switch (opcode) {
    case TW_OP_ADD: return is_exact ? "add.rn" : "add";
    case TW_OP_SUB: return is_exact ? "sub.rn" : "sub";
    case TW_OP_MUL: return is_exact ? "mul.rn" : is_float ? "mul" : "mul.lo";
    case TW_OP_DIV: return is_double ? "div.rn" : is_float ? "div.full" : "div";
    case TW_OP_DIV_RN: return "div.rn";
    case TW_OP_REM: return "rem";
    case TW_OP_MULHI: return "mul.hi";
    case TW_OP_AND: return "and";
    case TW_OP_OR: return "or";
    case TW_OP_XOR: return "xor";
    case TW_OP_SHL: return "shl";
    case TW_OP_SHR: return "shr";
    case TW_OP_MIN: return "min";
    case TW_OP_MAX: return "max";
    case TW_OP_MIN_NAN: return "min.NaN";
    case TW_OP_MAX_NAN: return "max.NaN";
    case TW_OP_NEG: return "neg";
    case TW_OP_ABS: return "abs";
    case TW_OP_FMA: return "fma.rn";
    case TW_OP_SQRT: return is_double ? "sqrt.rn" : "sqrt.approx";
    case TW_OP_SQRT_RN: return "sqrt.rn";
    case TW_OP_RSQRT: return "rsqrt.approx";
    case TW_OP_FLOOR: return is_double ? "cvt.rmi.f64" : "cvt.rmi.f32";
    case TW_OP_CEIL: return is_double ? "cvt.rpi.f64" : "cvt.rpi.f32";
    case TW_OP_EQ: return "setp.eq";
    case TW_OP_NE: return is_float ? "setp.neu" : "setp.ne";
    case TW_OP_LT: return "setp.lt";
    case TW_OP_LE: return "setp.le";
    default: return NULL;
    }
}

static const char *instruction_type(const tw_op *op) {
    tw_type type = op->operands[0]->type;
    int width = tw_element_bits(type);
    if (tw_is_float(type))
        return tw_number_type(type);
    bool is_signed = tw_is_signed(type);
    switch (op->opcode) {
    case TW_OP_AND:
    case TW_OP_OR:
    case TW_OP_XOR:
    case TW_OP_SHL: return tw_bits_type(width);
    case TW_OP_NEG: is_signed = true; break;
    case TW_OP_MULHI: is_signed = false; break;
    case TW_OP_DIV:
    case TW_OP_REM: is_signed &= !op->attributes.is_natural; break;
    default: break;
    }
    return tw_number_type(tw_scalar_type(tw_integer_scalar((int)tw_max(width, 16), is_signed)));
}

static tw_register instruction(tw_ptx *ptx, int width, const char *name, const char *type, const char *suffix,
                               const tw_register *operands, int count) {
    return tw_compute(ptx, width, "%s.%s%s %s%s%s%s%s", name, type, suffix, operands[0], count > 1 ? ", " : "",
                      count > 1 ? operands[1] : "", count > 2 ? ", " : "", count > 2 ? operands[2] : "");
}

static const char *float8_pair(tw_type type) {
    return type.scalar == TW_F8E4 ? "e4m3x2" : "e5m2x2";
}

static void cast_pair(tw_ptx *ptx, tw_type from, tw_type to, const tw_register operands[2], tw_register results[2]) {
    int width = tw_element_bits(to);
    if (tw_is_float8(from)) {
        tw_unpack(ptx, tw_compute(ptx, 32, "cvt.rn.f16x2.%s %s", float8_pair(from), tw_pack(ptx, operands, 2, 8)),
                  results, 2, 16);
        for (int index = 0; index < 2 && width == 32; index++)
            results[index] = tw_compute(ptx, 32, "cvt.f32.f16 %s", results[index]);
    } else if (width == 8) {
        tw_unpack(ptx, tw_compute(ptx, 16, "cvt.rn.satfinite.%s.f32 %s, %s", float8_pair(to), operands[1], operands[0]),
                  results, 2, 8);
    } else {
        tw_unpack(ptx, tw_compute(ptx, 32, "cvt.rn.%sx2.f32 %s, %s", tw_number_type(to), operands[1], operands[0]),
                  results, 2, 16);
    }
}

static tw_register cast(tw_ptx *ptx, tw_type from, tw_type to, tw_register operand) {
    int old_width = tw_element_bits(from), width = tw_element_bits(to);
    if (tw_is_bool(from)) {
        uint64_t one = tw_is_float(to) ? tw_encode_float(to.scalar, 1) : 1;
        return tw_compute(ptx, width, "selp.%s 0x%" PRIx64 ", 0, %s", tw_bits_type(width), one, operand);
    }
    /* The high half of a word is already where an f32 has it. */
    if (from.scalar == TW_BF16 && to.scalar == TW_F32 && tw_note_on(ptx, operand)->width == 16)
        return tw_compute(ptx, 32, "and.b32 %s, 0xffff0000", tw_note_on(ptx, operand)->whole);
    if (tw_is_float(to)) {
        bool rounds = !tw_is_float(from) || width < old_width;
        return tw_compute(ptx, width, "cvt%s.%s.%s %s", rounds ? ".rn" : "", tw_number_type(to), tw_number_type(from),
                          operand);
    }
    if (tw_is_float(from)) {
        tw_type whole = width < 32 ? tw_scalar_type(TW_I32) : to;
        return cast(ptx, whole, to,
                    tw_compute(ptx, tw_element_bits(whole), "cvt.rzi.%s.%s %s", tw_number_type(whole),
                               tw_number_type(from), operand));
    }
    if (width == old_width || (width == 8 && old_width == 16))
        return operand;
    return tw_compute(ptx, width, "cvt.%c%d.%s %s", tw_is_signed(from) && width > old_width ? 's' : 'u',
                      (int)tw_max(width, 16), tw_number_type(from), operand);
}

/* The operand that `op` negates, however that is spelt; or -1. */
static int negated_operand(const tw_op *op) {
    if (op->opcode == TW_OP_SUB)
        return tw_is_integer_constant(op->operands[0], 0) ? 1 : -1;
    const tw_value *factor = op->opcode == TW_OP_MUL ? tw_uniform_constant(op->operands[1]) : NULL;
    return op->opcode == TW_OP_NEG || (factor && factor->bits == UINT64_MAX >> (64 - tw_element_bits(factor->type)))
               ? 0
               : -1;
}

/* The i32 that `value` widens, if that is plainly not negative: a loop's trip number, as it is or under a mask. */
static const tw_value *widened_trip(const tw_value *value) {
    const tw_value *trip = tw_defined_by(value, TW_OP_CAST) ? value->op->operands[0] : NULL;
    if (!trip || !tw_same_type(trip->type, tw_scalar_type(TW_I32)))
        return NULL;
    if (!trip->op)
        return trip->region && trip->region->owner && trip->region->owner->opcode == TW_OP_FOR && !trip->index ? trip
                                                                                                               : NULL;
    return tw_defined_by(trip, TW_OP_AND) && tw_is_integer_constant(trip->op->operands[1], INT32_MAX) ? trip : NULL;
}

static bool is_step_of_loop(const tw_emitter *self, const tw_op *offset) {
    const tw_op *product = tw_defined_by(offset->operands[1], TW_OP_MUL);
    return self->ptx->is_loop_open && product && !offset->results[0]->type.rank &&
           (widened_trip(product->operands[0]) || widened_trip(product->operands[1]));
}

/* base + trip * step, with the step in bytes made before the loop, is two instructions and not six. */
static tw_register step_pointer(tw_emitter *self, const tw_op *offset, tw_register base) {
    tw_value *const *factors = offset->operands[1]->op->operands;
    int side = widened_trip(factors[0]) ? 0 : 1;
    tw_register step = tw_compute(self->ptx, 64, "mul.lo.s64 %s, %d", tw_scalar_of(self, factors[1 - side]),
                                  tw_element_bytes(tw_pointee_type(offset->results[0]->type)));
    tw_register trip = tw_compute(self->ptx, 64, "cvt.u64.u32 %s", tw_scalar_of(self, widened_trip(factors[side])));
    return tw_compute(self->ptx, 64, "mad.lo.s64 %s, %s, %s", trip, step, base);
}

bool *tw_find_half_products(const tw_function *function) {
    bool *is_half = TW_NEW(function->arena, bool, function->op_count);
    const tw_op **highs = TW_NEW(function->arena, const tw_op *, function->value_count); /* by the first factor */
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_MULHI && tw_element_bits(op->results[0]->type) == 32)
            highs[op->operands[0]->id] = op;
    TW_WALK (op, function->body) {
        const tw_op *high = op->opcode == TW_OP_MUL ? highs[op->operands[0]->id] : NULL;
        if (high && high->operands[1] == op->operands[1] && high->parent == op->parent)
            is_half[op->id] = is_half[high->id] = true;
    }
    return is_half;
}

/* One instruction gives both halves, as each round of Philox wants them. The assembler would use two. */
static tw_register half_of_product(tw_ptx *ptx, const tw_op *op, const tw_register *operands) {
    tw_register whole = tw_compute(ptx, 64, "mul.wide.u32 %s, %s", operands[0], operands[1]);
    return tw_compute(ptx, 32, "cvt.u32.u64 %s",
                      op->opcode == TW_OP_MUL ? whole : tw_compute(ptx, 64, "shr.u64 %s, 32", whole));
}

static tw_register apply(tw_emitter *self, const tw_op *op, tw_register *operands) {
    tw_ptx *ptx = self->ptx;
    tw_type type = op->results[0]->type, from = op->operands[0]->type;
    int width = tw_element_bits(type);
    /* ptxas 12.8 to 13.0 drops a negation when it fuses min(min(a, -b), c) into one instruction, so it sees none. */
    if (tw_is_integer(type) && width <= 32 && negated_operand(op) >= 0) {
        tw_register inverse = tw_compute(ptx, width, "not.%s %s", tw_bits_type(width), operands[negated_operand(op)]);
        return tw_compute(ptx, width, "add.s%d %s, 1", (int)tw_max(width, 16), inverse);
    }
    if (self->is_half_product[op->id])
        return half_of_product(ptx, op, operands);
    switch (op->opcode) {
    case TW_OP_HINT:
    case TW_OP_BITCAST: return operands[0];
    case TW_OP_CAST: return cast(ptx, from, type, operands[0]);
    case TW_OP_SELECT: return tw_choose(ptx, width, operands[0], operands[1], operands[2]);
    case TW_OP_CALL: return tw_emit_call(self, op, operands);
    case TW_OP_OFFSET:
        if (is_step_of_loop(self, op))
            return step_pointer(self, op, operands[0]);
        return tw_compute(ptx, 64, "mad.%s %s, %d, %s",
                          tw_element_bits(op->operands[1]->type) == 32 ? "wide.s32" : "lo.s64", operands[1],
                          tw_element_bytes(tw_pointee_type(type)), operands[0]);
    case TW_OP_MUL:
        if (op->attributes.is_widening)
            return tw_compute(ptx, 64, "mul.wide.s32 %s, %s", tw_compute(ptx, 32, "cvt.u32.u64 %s", operands[0]),
                              tw_compute(ptx, 32, "cvt.u32.u64 %s", operands[1]));
        break;
    case TW_OP_SHL:
    case TW_OP_SHR:
        if (width != 32)
            operands[1] = tw_compute(ptx, 32, "cvt.u32.u%d %s", width, operands[1]);
        break;
    case TW_OP_DIV:
        if (op->attributes.is_normal)
            return tw_compute(ptx, 32, "rcp.approx.ftz.f32 %s", operands[1]);
        break;
    case TW_OP_OR:
        /* ptxas 12.8 to 13.0 fuses the `and` and the `or` of two predicates, and then gets (a | b) ^ a wrong. */
        if (width == 1)
            return tw_compute(ptx, 1, "not.pred %s", tw_compute(ptx, 1, "and.pred !%s, !%s", operands[0], operands[1]));
        break;
    case TW_OP_ABS:
        if (tw_is_integer(type) && !tw_is_signed(type))
            return operands[0];
        break;
    case TW_OP_EQ:
    case TW_OP_NE:
        if (tw_is_bool(from)) {
            tw_register differs = tw_compute(ptx, 1, "xor.pred %s, %s", operands[0], operands[1]);
            return op->opcode == TW_OP_NE ? differs : tw_compute(ptx, 1, "not.pred %s", differs);
        }
        break;
    default: break;
    }
    const char *name = mnemonic(self, op->opcode, from);
    if (!name)
        return tw_emit_function(self, op->opcode, operands[0]);
    return instruction(ptx, width, name, instruction_type(op), "", operands, op->operand_count);
}

/* The tile that a cast starts from: 8-bit floats reach f16 in one step, without the f32 in between. */
static tw_value *cast_source(const tw_op *op) {
    const tw_op *widening = tw_defined_by(op->operands[0], TW_OP_CAST);
    bool skips = widening && tw_is_float8(widening->operands[0]->type) && op->results[0]->type.scalar == TW_F16;
    return skips ? widening->operands[0] : op->operands[0];
}

/* The register bit along which elements go in pairs: the start of the run that the first lane bit continues, since that
 * is how memory and the tensor cores will want them. 0 if there is only one element. */
static uint32_t pairing_bit(const tw_tile *tile, tw_type type) {
    uint32_t lane = tile->layout.thread[0], bit = lane, along = 0;
    for (int axis = 0; axis < type.rank; axis++)
        along |= lane & tw_axis_mask(type, axis) ? tw_axis_mask(type, axis) : 0;
    while (bit >> 1 & along & tile->register_mask)
        bit >>= 1;
    return bit != lane ? bit : tw_lowest_bit(tile->register_mask);
}

static void cast_in_pairs(tw_emitter *self, const tw_op *op, tw_tile *result) {
    tw_value *source = cast_source(op);
    tw_tile operand = tw_tile_of(self, source);
    uint32_t second = pairing_bit(result, source->type);
    TW_EACH_SUBSET (index, result->register_mask & ~second) {
        tw_register pair[2];
        cast_pair(self->ptx, source->type, op->results[0]->type,
                  (tw_register[]){*tw_element(&operand, index), *tw_element(&operand, index | second)}, pair);
        *tw_element(result, index | second) = pair[1];
        *tw_element(result, index) = pair[0];
    }
}

void tw_emit_elementwise(tw_emitter *self, const tw_op *op) {
    tw_type type = op->results[0]->type, from = op->operands[0]->type;
    tw_layout layout = tw_layout_of(op->results[0]);
    tw_tile result = tw_empty_tile(self, &layout, tw_element_bits(type));
    tw_hold(self, op->results[0], result);
    if (op->opcode == TW_OP_CAST && (tw_is_float8(from) || tw_is_narrow_float(type))) {
        cast_in_pairs(self, op, &result);
        return;
    }
    if (op->opcode == TW_OP_DIV && type.scalar == TW_F32 && tw_divide_by_shared(self, op, &result))
        return;
    tw_tile *tiles = tw_operand_tiles(self, op);
    tw_register *operands = TW_NEW(self->arena, tw_register, op->operand_count + 2);
    const char *name = mnemonic(self, op->opcode, type);
    uint32_t second = name && tw_is_narrow_float(type) ? pairing_bit(&result, type) : 0;
    uint32_t alike = op->attributes.vector ? tw_run_mask(type, op->attributes.axis, op->attributes.vector, &layout) : 0;
    TW_EACH_SUBSET (position, result.register_mask & ~second) {
        if (position & alike) {
            *tw_element(&result, position) = *tw_element(&result, position & ~alike);
            continue;
        }
        for (int index = 0; index < op->operand_count; index++)
            operands[index] =
                second ? tw_pack_run(self, &tiles[index], position, second).text : *tw_element(&tiles[index], position);
        if (!second) {
            *tw_element(&result, position) = apply(self, op, operands);
            continue;
        }
        tw_vector pair = {.count = 1, .width = 32};
        pair.words[0] = instruction(self->ptx, 32, name, tw_number_type(type), "x2", operands, op->operand_count);
        tw_unpack_run(self, &result, position, second, &pair);
    }
}
