/* combine.c: dots, reductions, scans and maps.
 *
 * A reduction by one op, and a running sum or product, are instructions of the vector unit. Any other combiner runs on
 * the scalar unit, in the order of the elements.
 */
#include <math.h>

#include "ascend/emit/writer.h"

tw_name tw_write_matmul(tw_mlir_writer *w, const tw_op *op) {
    tw_type type = op->results[0]->type;
    bool is_reduced = tw_is_scalar(op->operands[0]->type, TW_F32) && op->attributes.precision == TW_PRECISION_TF32;
    return tw_write_value(w, "linalg.%s {input_precision = \"%s\"} ins(%s : %s) outs(%s : %s) -> %s",
                          type.rank == 3 ? "batch_matmul" : "matmul", is_reduced ? "hf32" : "ieee",
                          tw_names_of(w, op->operands, 2), tw_mlir_types(w, op->operands, 2),
                          tw_name_of(w, op->operands[2]), tw_mlir_type(w, type), tw_mlir_type(w, type));
}

static tw_value *identity_of(tw_function *function, tw_opcode combiner, tw_type type) {
    bool is_least = combiner == TW_OP_MIN || combiner == TW_OP_MIN_NAN;
    bool is_greatest = combiner == TW_OP_MAX || combiner == TW_OP_MAX_NAN;
    if (tw_is_float(type))
        return tw_float_constant(function, type.scalar,
                                 is_least      ? INFINITY
                                 : is_greatest ? -INFINITY
                                               : (float)(combiner == TW_OP_MUL));
    int64_t lowest = tw_is_signed(type) ? INT64_MIN >> (64 - tw_element_bits(type)) : 0;
    return tw_integer_constant(function, type.scalar,
                               is_least                ? ~lowest
                               : is_greatest           ? lowest
                               : combiner == TW_OP_AND ? -1
                                                       : combiner == TW_OP_MUL);
}

static tw_name write_native_reduce(tw_mlir_writer *w, const tw_op *op, tw_opcode combiner) {
    tw_type from = op->operands[0]->type, to = op->results[0]->type;
    const char *element = tw_mlir_element(to);
    tw_name initial = tw_write_filled(w, to, tw_name_of(w, identity_of(w->function, combiner, to)));
    tw_name result = tw_new_name(w), left = tw_new_name(w), right = tw_new_name(w);
    tw_open_region(w, "%s = linalg.reduce ins(%s : %s) outs(%s : tensor<%s>) dimensions = [%d] (%s: %s, %s: %s)",
                   result, tw_name_of(w, op->operands[0]), tw_mlir_type(w, from), initial, tw_mlir_shape(w, to),
                   op->attributes.axis, left, element, right, element);
    tw_name combined = tw_write_value(w, "%s %s, %s : %s", tw_mlir_arithmetic(combiner, to), left, right, element);
    tw_write_op(w, "linalg.yield %s : %s", combined, element);
    tw_close_region(w, "");
    return to.rank ? result : tw_write_value(w, "tensor.extract %s[] : tensor<%s>", result, element);
}

static tw_name write_native_scan(tw_mlir_writer *w, const tw_op *op, tw_opcode combiner) {
    const char *type = tw_mlir_type(w, op->results[0]->type),
               *signature = TW_SPELL(w, "(%s, i32, i1) -> %s", type, type);
    tw_value *operands[] = {op->operands[0], tw_integer_constant(w->function, TW_I32, op->attributes.axis),
                            tw_integer_constant(w->function, TW_BOOL, 0)};
    tw_name symbol = tw_declare_function(w, combiner == TW_OP_ADD ? "triton_cumsum" : "triton_cumprod", signature);
    return tw_write_value(w, "func.call %s(%s) : %s", symbol, tw_names_of(w, operands, 3), signature);
}

/* ---- On the scalar unit ---- */

static void extract_operands(tw_mlir_writer *w, const tw_op *op, const tw_readable *inputs, const tw_name *at,
                             tw_name *elements) {
    for (int index = 0; index < op->operand_count; index++)
        elements[index] = tw_write_element(w, inputs[index], at);
}

static void apply_region(tw_mlir_writer *w, const tw_op *op, const tw_name *arguments, tw_name *results) {
    const tw_region *region = op->regions[0];
    for (int index = 0; index < region->arguments.count; index++)
        w->names[region->arguments.items[index]->id] = arguments[index];
    tw_write_region(w, region);
    w->location = op->location;
    for (int index = 0; index < op->result_count; index++)
        results[index] = tw_name_of(w, region->last->operands[index]);
}

static void insert_results(tw_mlir_writer *w, const tw_op *op, const tw_name *elements, const tw_name *at,
                           tw_name *tiles) {
    for (int index = 0; index < op->result_count; index++)
        tiles[index] = tw_write_insert(w, elements[index], tiles[index], op->results[index]->type, at);
}

/* Combine the elements along the axis, at `at` on the others. A scan also carries its `tiles`, and fills them. */
static void write_run(tw_mlir_writer *w, const tw_op *op, const tw_readable *inputs, tw_name *at, tw_name *tiles,
                      tw_name *totals) {
    int count = op->operand_count, axis = op->attributes.axis, extent = op->operands[0]->type.shape[axis];
    bool scans = op->opcode == TW_OP_SCAN;
    tw_name last = tw_index_constant(w, extent - 1), *arguments = TW_NEW(w->arena, tw_name, 2 * count);
    at[axis] = op->attributes.reverse ? last : tw_index_constant(w, 0);
    extract_operands(w, op, inputs, at, totals);
    if (scans)
        insert_results(w, op, totals, at, tiles);
    if (extent == 1)
        return;
    tw_mlir_nest nest = tw_nest_of(w, scans ? 2 * count : count);
    for (int index = 0; index < count; index++) {
        tw_nest_carry(w, &nest, index, totals[index], tw_element_type(op->results[index]->type));
        if (scans)
            tw_nest_carry(w, &nest, count + index, tiles[index], op->results[index]->type);
    }
    at[axis] = tw_nest_loop(w, &nest, tw_index_constant(w, 1), tw_index_constant(w, extent), "");
    if (op->attributes.reverse)
        at[axis] = tw_write_value(w, "arith.subi %s, %s : index", last, at[axis]);
    for (int index = 0; index < count; index++)
        arguments[index] = nest.carried[index];
    extract_operands(w, op, inputs, at, arguments + count);
    apply_region(w, op, arguments, nest.carried);
    if (scans)
        insert_results(w, op, nest.carried, at, nest.carried + count);
    tw_nest_end(w, &nest);
    for (int index = 0; index < count; index++) {
        totals[index] = nest.carried[index];
        tiles[index] = scans ? nest.carried[count + index] : tiles[index];
    }
}

static void write_by_element(tw_mlir_writer *w, const tw_op *op) {
    int count = op->result_count, axis = op->opcode == TW_OP_MAP ? -1 : op->attributes.axis;
    tw_type type = op->operands[0]->type;
    tw_name at[TW_MAX_RANK], *elements = TW_NEW(w->arena, tw_name, count);
    tw_mlir_nest nest = tw_nest_of(w, count);
    for (int index = 0; index < count; index++) {
        tw_type result = op->results[index]->type;
        tw_nest_carry(w, &nest, index, result.rank ? tw_write_empty(w, result) : NULL, result);
    }
    tw_readable *inputs = TW_NEW(w->arena, tw_readable, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        inputs[index] = tw_make_readable(w, tw_name_of(w, op->operands[index]), op->operands[index]->type);
    tw_nest_axes(w, &nest, type, axis, at);
    if (op->opcode == TW_OP_MAP) {
        tw_name *arguments = TW_NEW(w->arena, tw_name, op->operand_count);
        extract_operands(w, op, inputs, at, arguments);
        apply_region(w, op, arguments, elements);
    } else {
        write_run(w, op, inputs, at, nest.carried, elements);
    }
    for (int later = axis; op->opcode == TW_OP_REDUCE && later + 1 < type.rank; later++)
        at[later] = at[later + 1];
    if (op->opcode != TW_OP_SCAN)
        insert_results(w, op, elements, at, nest.carried);
    tw_nest_end(w, &nest);
    for (int index = 0; index < count; index++)
        w->names[op->results[index]->id] = nest.carried[index];
}

void tw_write_combination(tw_mlir_writer *w, const tw_op *op) {
    tw_opcode combiner = tw_native_combiner(op);
    tw_type type = op->operands[0]->type;
    bool accumulates = (combiner == TW_OP_ADD || combiner == TW_OP_MUL) && tw_element_bits(type) == 32;
    if (op->opcode == TW_OP_REDUCE && combiner != TW_OPCODE_COUNT)
        w->names[op->results[0]->id] = write_native_reduce(w, op, combiner);
    else if (op->opcode == TW_OP_SCAN && accumulates && !op->attributes.reverse)
        w->names[op->results[0]->id] = write_native_scan(w, op, combiner);
    else
        write_by_element(w, op);
}
