/* lower_collectives.c: leave only reductions and scans that each warp can do by itself.
 *
 * A reduction along an axis that warps share becomes a warp_reduce, a conversion of the partial results, and a reduce.
 *
 * A scan is cut into blocks that lie within a warp. The blocks' totals are a smaller tile, which is scanned the same
 * way, and each block then takes in the total before it.
 */
#include "gpu/queries.h"

enum {
    PARTS_IN_REGISTERS_BITS = 2, /* up to here, reading every warp's share is quicker than more shuffles */
    MOST_TOTALS = 4096           /* bytes of one operand, unless the blocks are whole warps already */
};

typedef struct lowering {
    tw_cursor cursor;
    tw_threads threads;
    const tw_op *original;
    tw_value **map; /* for copying its region */
} lowering;

static tw_value **new_values(const lowering *self) {
    return TW_NEW(self->cursor.function->arena, tw_value *, self->original->operand_count);
}

static tw_value *move(lowering *self, tw_opcode opcode, tw_value *tile, tw_type shaped, const tw_layout *layout) {
    return tw_build(&self->cursor, opcode, tw_with_shape(tile->type, shaped), layout, &tile, 1, NULL);
}

static tw_value **move_all(lowering *self, tw_opcode opcode, tw_value *const *tiles, tw_type shaped,
                           const tw_layout *layout) {
    tw_value **moved = new_values(self);
    for (int index = 0; index < self->original->operand_count; index++)
        moved[index] = move(self, opcode, tiles[index], shaped, layout);
    return moved;
}

/* An op with a copy of the original's combiner. */
static tw_op *combine(lowering *self, tw_opcode opcode, tw_value *const *operands, int count, int axis, tw_type shaped,
                      const tw_layout *layout) {
    tw_function *function = self->cursor.function;
    const tw_region *combiner = self->original->regions[0];
    tw_attributes attributes = {.axis = axis, .reverse = opcode == TW_OP_SCAN && self->original->attributes.reverse};
    tw_op *op = tw_emit_op(&self->cursor, opcode, operands, count, &attributes);
    for (int index = 0; index < combiner->arguments.count; index++)
        self->map[combiner->arguments.items[index]->id] =
            tw_add_argument(function, op->regions[0], combiner->arguments.items[index]->type);
    TW_EACH_OP (nested, combiner)
        tw_emit_copy(&(tw_cursor){.function = function, .region = op->regions[0]}, nested, self->map);
    for (int index = 0; index < self->original->operand_count; index++)
        tw_place_in_registers(function, tw_add_result(function, op, tw_with_shape(operands[index]->type, shaped)),
                              layout);
    return op;
}

static void lower_reduce(lowering *self, tw_op *op) {
    tw_type type = op->operands[0]->type;
    tw_layout layout = tw_layout_of(op->operands[0]);
    int axis = op->attributes.axis;
    uint32_t along = tw_axis_mask(type, axis),
             in_warps = along & tw_thread_mask(&layout, self->threads.lane_bits, TW_THREAD_BITS);
    if (!in_warps)
        return;
    type.shape[axis] = 1 << __builtin_popcount(in_warps);
    layout = tw_keep_bits(&layout, ~(along ^ in_warps));
    const tw_op *partial = combine(self, TW_OP_WARP_REDUCE, op->operands, op->operand_count, axis, type, &layout);
    along = tw_axis_mask(type, axis);
    uint32_t for_lanes = __builtin_popcount(along) > PARTS_IN_REGISTERS_BITS ? along : 0;
    for (int bit = 0; bit < self->threads.bits; bit++) {
        layout.thread[bit] &= ~along;
        if (bit < self->threads.lane_bits && !layout.thread[bit]) {
            layout.thread[bit] = tw_lowest_bit(for_lanes);
            for_lanes &= for_lanes - 1;
        }
    }
    for (int index = 0; index < op->operand_count; index++)
        op->operands[index] = move(self, TW_OP_CONVERT, partial->results[index], type, &layout);
}

/* ---- Scans ---- */

/* The axes of a tile that is cut into blocks. */
enum { BEFORE, BLOCK, WITHIN_BLOCK, AFTER, CUT_RANK };

/* Lanes take the lowest bits of `axis`. Warps take the other axes; and, if `may_span`, what is left of this one. */
static tw_layout layout_along(const lowering *self, int bits, uint32_t axis, bool may_span) {
    tw_layout layout = {.bits = bits};
    uint32_t free = tw_all_bits(bits);
    for (int bit = 0; bit < self->threads.bits; free ^= layout.thread[bit++]) {
        uint32_t preferred = free & (bit < self->threads.lane_bits ? axis : ~axis);
        layout.thread[bit] =
            tw_lowest_bit(preferred || !(may_span || bit < self->threads.lane_bits) ? preferred : free);
    }
    return layout;
}

static tw_value **scan(lowering *self, tw_value *const *tiles, int axis);

/* The last element of each block, in the order of the scan, in a layout that scans them within warps. */
static tw_value **gather_totals(lowering *self, tw_value *const *scanned, tw_type totals) {
    tw_cursor *cursor = &self->cursor;
    int count = self->original->operand_count, bits = tw_index_bits(totals);
    uint32_t within = tw_axis_mask(scanned[0]->type, WITHIN_BLOCK);
    tw_attributes last = tw_part_attributes(within, self->original->attributes.reverse ? 0 : within);
    tw_layout layout = layout_along(self, bits, tw_axis_mask(totals, BLOCK), false);
    tw_value **found = new_values(self);
    for (int index = 0; index < count; index++) {
        tw_value *tile = tw_build_storable(cursor, scanned[index]);
        int bytes = tw_element_bytes(tile->type);
        tw_bit_map offsets = tw_row_major_map(tw_all_bits(tw_index_bits(tile->type)) & ~within, bytes);
        found[index] = tw_build_buffer(cursor, tile->type, &offsets);
        tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){found[index], tile}, 2, &last);
    }
    for (int index = 0; index < count; index++) {
        tw_type type = tw_with_shape(found[index]->type, totals);
        tw_bit_map offsets = tw_row_major_map(tw_all_bits(bits), tw_element_bytes(type));
        tw_value *view = tw_build_shared_view(cursor, found[index], type, &offsets, 0);
        found[index] = tw_build_restored(cursor, tw_build(cursor, TW_OP_SHARED_LOAD, type, &layout, &view, 1, NULL),
                                         scanned[index]->type);
    }
    return found;
}

/* For each block, the running total of those before it. The first block gets some other total. */
static tw_value **find_earlier(lowering *self, tw_value *const *totals, tw_value *positions) {
    tw_cursor *cursor = &self->cursor;
    int count = self->original->operand_count, step = 1 << tw_axis_shift(positions->type, BLOCK);
    tw_value *indices =
        tw_build_with_integer(cursor, TW_OP_ADD, positions, self->original->attributes.reverse ? step : -step);
    tw_value **found = new_values(self);
    for (int index = 0; index < count; index++) {
        tw_value *tile = tw_build_storable(cursor, totals[index]);
        tw_bit_map offsets = tw_row_major_map(tw_all_bits(tw_index_bits(tile->type)), tw_element_bytes(tile->type));
        found[index] = tw_build_buffer(cursor, tile->type, &offsets);
        tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){found[index], tile}, 2, NULL);
    }
    for (int index = 0; index < count; index++) {
        tw_value *tile = tw_build(cursor, TW_OP_SHARED_GATHER, found[index]->type, &positions->place->layout,
                                  (tw_value *[]){found[index], indices}, 2, NULL);
        found[index] = tw_build_restored(cursor, tile, totals[index]->type);
    }
    return found;
}

static tw_value **take_in_totals(lowering *self, tw_value *const *scanned) {
    tw_cursor *cursor = &self->cursor;
    int count = self->original->operand_count;
    tw_type type = scanned[0]->type, totals = type;
    totals.shape[WITHIN_BLOCK] = 1;
    tw_layout layout = tw_layout_of(scanned[0]), by_block = tw_keep_bits(&layout, ~tw_axis_mask(type, WITHIN_BLOCK));
    int32_t length = (int32_t)tw_element_count(totals);
    tw_value *positions =
        tw_build(cursor, TW_OP_IOTA, tw_tile_type(tw_scalar_type(TW_I32), &length, 1), &by_block, NULL, 0, NULL);
    positions = move(self, TW_OP_RESHAPE, positions, totals, &by_block);
    tw_value **earlier = find_earlier(self, scan(self, gather_totals(self, scanned, totals), BLOCK), positions);

    uint32_t blocks = tw_axis_mask(totals, BLOCK);
    tw_value *is_later =
        tw_build_with_integer(cursor, TW_OP_NE, tw_build_with_integer(cursor, TW_OP_AND, positions, blocks),
                              self->original->attributes.reverse ? blocks : 0);
    tw_value **operands = TW_NEW(cursor->function->arena, tw_value *, 2 * count + 1);
    for (int index = 0; index < count; index++) {
        operands[index] = move(self, TW_OP_BROADCAST, earlier[index], type, &layout);
        operands[count + index] = scanned[index];
    }
    operands[2 * count] = move(self, TW_OP_BROADCAST, is_later, type, &layout);
    tw_op *map = combine(self, TW_OP_MAP, operands, 2 * count + 1, 0, type, &layout);
    tw_value *applies = tw_add_argument(cursor->function, map->regions[0], tw_scalar_type(TW_BOOL));
    tw_guard_region(cursor->function, map->regions[0], applies, map->regions[0]->arguments.items + count);
    return map->results;
}

/* The results have the operands' layout. */
static tw_value **scan(lowering *self, tw_value *const *tiles, int axis) {
    tw_type type = tiles[0]->type;
    tw_layout layout = tw_layout_of(tiles[0]);
    uint32_t along = tw_axis_mask(type, axis), local = tw_warp_scan_mask(&layout, along, self->threads.lane_bits);
    int count = self->original->operand_count, local_bits = __builtin_popcount(local);
    if (local == along)
        return combine(self, TW_OP_SCAN, tiles, count, axis, type, &layout)->results;
    if (local_bits < self->threads.lane_bits && (!local || (tw_element_count(type) >> local_bits) * 4 > MOST_TOTALS)) {
        tw_layout better = layout_along(self, layout.bits, along, true);
        return move_all(self, TW_OP_CONVERT, scan(self, move_all(self, TW_OP_CONVERT, tiles, type, &better), axis),
                        type, &layout);
    }
    int32_t shape[CUT_RANK] = {[BLOCK] = type.shape[axis] >> local_bits,
                               [WITHIN_BLOCK] = 1 << local_bits,
                               [AFTER] = 1 << tw_axis_shift(type, axis)};
    shape[BEFORE] = (int32_t)tw_element_count(type) / type.shape[axis] / shape[AFTER];
    tw_type cut = tw_tile_type(type, shape, CUT_RANK);
    tw_value **blocks = move_all(self, TW_OP_RESHAPE, tiles, cut, &layout);
    tw_value **scanned = combine(self, TW_OP_SCAN, blocks, count, WITHIN_BLOCK, cut, &layout)->results;
    return move_all(self, TW_OP_RESHAPE, take_in_totals(self, scanned), type, &layout);
}

static void lower_scan(lowering *self, tw_op *op) {
    uint32_t along = tw_axis_mask(op->operands[0]->type, op->attributes.axis);
    if (tw_warp_scan_mask(&op->operands[0]->place->layout, along, self->threads.lane_bits) == along)
        return;
    tw_value **results = scan(self, op->operands, op->attributes.axis);
    for (int index = 0; index < op->result_count; index++)
        tw_replace(op->results[index], results[index]);
    tw_remove(op);
}

void tw_lower_collectives(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    lowering self = {.map = TW_NEW(gpu->arena, tw_value *, function->value_count)};
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_REDUCE && op->opcode != TW_OP_SCAN)
            continue;
        self = (lowering){tw_cursor_before(function, op), tw_threads_at(gpu, op), op, self.map};
        (op->opcode == TW_OP_REDUCE ? lower_reduce : lower_scan)(&self, op);
    }
    tw_apply_replacements(function);
}
