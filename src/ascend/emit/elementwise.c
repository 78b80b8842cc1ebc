/* elementwise.c: the ops of `arith` and `math`, which are written alike for scalars and for tensors. */
#include <string.h>

#include "ascend/emit/writer.h"

static const struct {
    const char *for_float, *for_signed, *for_unsigned; /* the last is NULL if it is the same */
} spellings[TW_OPCODE_COUNT] = {
    [TW_OP_ADD] = {"arith.addf", "arith.addi", NULL},
    [TW_OP_SUB] = {"arith.subf", "arith.subi", NULL},
    [TW_OP_MUL] = {"arith.mulf", "arith.muli", NULL},
    [TW_OP_DIV] = {"arith.divf", "arith.divsi", "arith.divui"},
    [TW_OP_REM] = {"arith.remf", "arith.remsi", "arith.remui"},
    [TW_OP_DIV_RN] = {"arith.divf", NULL, NULL},
    [TW_OP_AND] = {NULL, "arith.andi", NULL},
    [TW_OP_OR] = {NULL, "arith.ori", NULL},
    [TW_OP_XOR] = {NULL, "arith.xori", NULL},
    [TW_OP_SHL] = {NULL, "arith.shli", NULL},
    [TW_OP_SHR] = {NULL, "arith.shrsi", "arith.shrui"},
    [TW_OP_MIN] = {"arith.minnumf", "arith.minsi", "arith.minui"},
    [TW_OP_MAX] = {"arith.maxnumf", "arith.maxsi", "arith.maxui"},
    [TW_OP_MIN_NAN] = {"arith.minimumf", NULL, NULL},
    [TW_OP_MAX_NAN] = {"arith.maximumf", NULL, NULL},
    [TW_OP_NEG] = {"arith.negf", NULL, NULL},
    [TW_OP_ABS] = {"math.absf", "math.absi", NULL},
    [TW_OP_FMA] = {"math.fma", NULL, NULL},
    [TW_OP_EXP] = {"math.exp", NULL, NULL},
    [TW_OP_EXP2] = {"math.exp2", NULL, NULL},
    [TW_OP_LOG] = {"math.log", NULL, NULL},
    [TW_OP_LOG2] = {"math.log2", NULL, NULL},
    [TW_OP_SIN] = {"math.sin", NULL, NULL},
    [TW_OP_COS] = {"math.cos", NULL, NULL},
    [TW_OP_TANH] = {"math.tanh", NULL, NULL},
    [TW_OP_ERF] = {"math.erf", NULL, NULL},
    [TW_OP_SQRT] = {"math.sqrt", NULL, NULL},
    [TW_OP_SQRT_RN] = {"math.sqrt", NULL, NULL},
    [TW_OP_RSQRT] = {"math.rsqrt", NULL, NULL},
    [TW_OP_FLOOR] = {"math.floor", NULL, NULL},
    [TW_OP_CEIL] = {"math.ceil", NULL, NULL},
    [TW_OP_EQ] = {"arith.cmpf oeq,", "arith.cmpi eq,", NULL},
    [TW_OP_NE] = {"arith.cmpf une,", "arith.cmpi ne,", NULL},
    [TW_OP_LT] = {"arith.cmpf olt,", "arith.cmpi slt,", "arith.cmpi ult,"},
    [TW_OP_LE] = {"arith.cmpf ole,", "arith.cmpi sle,", "arith.cmpi ule,"},
};

const char *tw_mlir_arithmetic(tw_opcode opcode, tw_type type) {
    if (tw_is_float(type))
        return spellings[opcode].for_float;
    bool is_plain = tw_is_signed(type) || !spellings[opcode].for_unsigned;
    return is_plain ? spellings[opcode].for_signed : spellings[opcode].for_unsigned;
}

/* NULL if the two are one type in MLIR. */
static const char *conversion(tw_type from, tw_type to) {
    int growth = tw_element_bits(to) - tw_element_bits(from);
    if (tw_is_float(from) && tw_is_float(to))
        return growth > 0 ? "extf" : growth < 0 ? "truncf" : NULL;
    if (tw_is_float(from))
        return tw_is_signed(to) ? "fptosi" : "fptoui";
    if (tw_is_float(to))
        return tw_is_signed(from) ? "sitofp" : "uitofp";
    return growth < 0 ? "trunci" : !growth ? NULL : tw_is_signed(from) ? "extsi" : "extui";
}

static tw_name write_conversion(tw_mlir_writer *w, const char *name_or_null, const tw_value *value, tw_type to) {
    if (!name_or_null)
        return tw_name_of(w, value);
    return tw_write_value(w, "arith.%s %s : %s to %s", name_or_null, tw_name_of(w, value), tw_mlir_type(w, value->type),
                          tw_mlir_type(w, to));
}

static tw_name write_bitcast(tw_mlir_writer *w, const tw_value *value, tw_type to) {
    const char *from = tw_mlir_type(w, value->type);
    bool is_same = strcmp(from, tw_mlir_type(w, to)) == 0;
    if (!tw_is_pointer(value->type))
        return tw_is_pointer(to) ? tw_write_memory_at(w, tw_name_of(w, value), to)
                                 : write_conversion(w, is_same ? NULL : "bitcast", value, to);
    if (is_same) /* the access looks through it */
        return NULL;
    tw_name address =
        tw_write_value(w, "memref.extract_aligned_pointer_as_index %s : %s -> index", tw_name_of(w, value), from);
    address = tw_write_value(w, "arith.index_cast %s : index to i64", address);
    return tw_is_pointer(to) ? tw_write_memory_at(w, address, to) : address;
}

tw_name tw_write_elementwise(tw_mlir_writer *w, const tw_op *op) {
    const tw_value *first = op->operands[0];
    tw_type type = first->type, result = op->results[0]->type;
    if (op->opcode == TW_OP_OFFSET) /* the access adds it */
        return NULL;
    if (op->opcode == TW_OP_BITCAST)
        return write_bitcast(w, first, result);
    if (op->opcode == TW_OP_CAST)
        return write_conversion(w, conversion(type, result), first, result);
    const char *operands = tw_names_of(w, op->operands, op->operand_count), *spelt = tw_mlir_type(w, type);
    if (op->opcode == TW_OP_SELECT)
        return tw_write_value(w, "arith.select %s : %s, %s", operands, spelt, tw_mlir_type(w, result));
    if (op->opcode == TW_OP_MULHI) {
        tw_name halves = tw_new_name(w);
        tw_write_op(w, "%s:2 = arith.mului_extended %s : %s", halves, operands, spelt);
        return TW_SPELL(w, "%s#1", halves);
    }
    if (op->opcode == TW_OP_NEG && tw_is_integer(type)) {
        tw_name zero = tw_name_of(w, tw_integer_constant(w->function, type.scalar, 0));
        return tw_write_value(w, "arith.subi %s, %s : %s", type.rank ? tw_write_filled(w, type, zero) : zero, operands,
                              spelt);
    }
    if (op->opcode == TW_OP_ABS && tw_is_integer(type) && !tw_is_signed(type))
        return operands;
    const char *name =
        op->opcode == TW_OP_CALL ? tw_native_function(op->attributes.text) : tw_mlir_arithmetic(op->opcode, type);
    TW_CHECK(w->arena, name);
    return tw_write_value(w, "%s %s : %s", name, operands, spelt);
}
