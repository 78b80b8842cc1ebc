/* lower_gathers.c: gathers and histograms reach elements that any thread may hold, so they go through shared memory.
 *
 *     gather %table, %i       becomes    shared_store %buffer, %table; shared_gather %buffer, <flat indices>
 *     histogram %values       becomes    shared_store %buffer, zeros; shared_count %buffer, %values; shared_load
 * %buffer
 *
 * A table that is too large goes in parts.
 */
#include "gpu/queries.h"

/* The index bits that tell the parts apart. */
static uint32_t part_mask(tw_type type) {
    return tw_all_bits(tw_index_bits(type)) & ~((uint32_t)(TW_MOST_SCRATCH / tw_element_bytes(type)) - 1);
}

static tw_value *build_table(tw_cursor *cursor, tw_type type) {
    tw_bit_map offsets = tw_row_major_map(~part_mask(type) & tw_all_bits(tw_index_bits(type)), tw_element_bytes(type));
    return tw_build_buffer(cursor, type, &offsets);
}

static tw_value *flat_indices(tw_cursor *cursor, const tw_op *op) {
    tw_type source = op->operands[0]->type;
    tw_value *chosen = op->operands[1], *others = tw_integer_constant(cursor->function, TW_I32, 0);
    for (int axis = 0; axis < source.rank; axis++) {
        if (axis == op->attributes.axis)
            continue;
        tw_value *coordinate = tw_emit_coordinate(cursor, chosen->type, axis);
        others = tw_emit_binary(cursor, TW_OP_ADD, others,
                                tw_emit_with_integer(cursor, TW_OP_SHL, coordinate, tw_axis_shift(source, axis)));
    }
    chosen = tw_emit_with_integer(cursor, TW_OP_AND, chosen, source.shape[op->attributes.axis] - 1);
    chosen = tw_emit_with_integer(cursor, TW_OP_SHL, chosen, tw_axis_shift(source, op->attributes.axis));
    return tw_emit_broadcast(cursor, tw_emit_binary(cursor, TW_OP_ADD, chosen, others), op->operands[1]->type);
}

static tw_value *lower_gather(tw_cursor *cursor, const tw_op *op) {
    bool is_bool = tw_is_bool(op->operands[0]->type);
    tw_value *table = is_bool ? tw_emit_convert(cursor, op->operands[0], tw_storable_type(op->operands[0]->type).scalar)
                              : op->operands[0];
    tw_value *indices = flat_indices(cursor, op), *buffer = build_table(cursor, table->type), *found = NULL;
    TW_EACH_SUBSET (part, part_mask(table->type)) {
        tw_attributes attributes = tw_part_attributes(part_mask(table->type), part);
        tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){buffer, table}, 2, &attributes);
        found = tw_build(cursor, TW_OP_SHARED_GATHER, tw_with_shape(table->type, indices->type), NULL,
                         (tw_value *[]){buffer, indices, found}, found ? 3 : 2, &attributes);
    }
    return is_bool ? tw_emit_convert(cursor, found, TW_BOOL) : found;
}

static tw_value *lower_histogram(tw_cursor *cursor, const tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_value *buffer = build_table(cursor, type), *counts = NULL;
    TW_EACH_SUBSET (part, part_mask(type)) {
        tw_attributes attributes = tw_part_attributes(part_mask(type), part);
        tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){buffer, tw_emit_zeros(cursor, type)}, 2, &attributes);
        tw_emit_op(cursor, TW_OP_SHARED_COUNT, (tw_value *[]){buffer, op->operands[0]}, 2, &attributes);
        counts = tw_build(cursor, TW_OP_SHARED_LOAD, type, NULL, (tw_value *[]){buffer, counts}, counts ? 2 : 1,
                          &attributes);
    }
    return counts;
}

void tw_lower_gathers(tw_gpu *gpu) {
    TW_WALK (op, gpu->function->body) {
        if (op->opcode != TW_OP_GATHER && op->opcode != TW_OP_HISTOGRAM)
            continue;
        tw_cursor cursor = tw_cursor_before(gpu->function, op);
        tw_replace(op->results[0], (op->opcode == TW_OP_GATHER ? lower_gather : lower_histogram)(&cursor, op));
        tw_remove(op);
    }
    tw_apply_replacements(gpu->function);
}
