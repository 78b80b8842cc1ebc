#include "gpu/queries.h"

/* ---- Structure ---- */

tw_op *tw_roles_of(const tw_function *function) {
    tw_op *op = function->body->last->previous;
    return op && op->opcode == TW_OP_WARP_SPECIALISE ? op : NULL;
}

tw_op *tw_after_rings(const tw_function *function) {
    tw_op *op = function->body->first;
    while (op->opcode == TW_OP_RING_ALLOC)
        op = op->next;
    return op;
}

static const tw_op *producer_around(const tw_op *op) {
    const tw_region *region = op->parent;
    while (region->owner && region->owner->opcode != TW_OP_WARP_SPECIALISE)
        region = region->owner->parent;
    return region->owner && region == region->owner->regions[1] ? region->owner : NULL;
}

bool tw_is_in_producer(const tw_op *op) {
    return producer_around(op) != NULL;
}

tw_threads tw_consumer_threads(const tw_gpu *gpu) {
    return (tw_threads){gpu->target->lane_bits, gpu->target->lane_bits + tw_log2(gpu->function->warps)};
}

tw_threads tw_threads_at(const tw_gpu *gpu, const tw_op *op) {
    const tw_op *roles = producer_around(op);
    int lane_bits = gpu->target->lane_bits;
    return roles ? (tw_threads){lane_bits, lane_bits + tw_log2(roles->attributes.warps)} : tw_consumer_threads(gpu);
}

tw_op *tw_ancestor_in(const tw_region *region, tw_op *op) {
    while (op->parent != region)
        op = op->parent->owner;
    return op;
}

bool tw_is_in_scalar_region(const tw_op *op) {
    for (op = op->parent->owner; op; op = op->parent->owner)
        if (tw_has_scalar_region(op))
            return true;
    return false;
}

bool tw_is_for_one_warp(const tw_op *op) {
    const tw_op *test = op && op->opcode == TW_OP_IF ? tw_defined_by(op->operands[0], TW_OP_EQ) : NULL;
    return test && tw_defined_by(test->operands[0], TW_OP_WARP_ID);
}

bool tw_is_safe_on_any_input(const tw_region *region) {
    TW_WALK (op, region)
        if (!tw_op_has(op, TW_OP_IS_PURE) && op->opcode != TW_OP_YIELD && op->opcode != TW_OP_IF)
            return false;
    return true;
}

bool tw_contains(const tw_op *op, tw_opcode opcode) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (nested, op->regions[side])
            if (nested->opcode == opcode)
                return true;
    return op->opcode == opcode;
}

bool tw_has_mma(const tw_function *function) {
    TW_WALK (op, function->body)
        if (tw_is_mma(op))
            return true;
    return false;
}

tw_value *tw_before_rearranging(tw_value *value) {
    while (value->type.rank && (tw_defined_by(value, TW_OP_TRANSPOSE) || tw_defined_by(value, TW_OP_RESHAPE)))
        value = value->op->operands[0];
    return value;
}

/* ---- Views ---- */

uint32_t tw_vector_mask(const tw_op *view, int most, const tw_layout *layout) {
    return tw_run_mask(view->operands[TW_VIEW_VALUE]->type, view->attributes.axis, most, layout);
}

bool tw_realigns_in(const tw_op *view, const tw_layout *layout) {
    int length = TW_VECTOR_BYTES / tw_element_bytes(view->operands[TW_VIEW_VALUE]->type);
    return view->opcode == TW_OP_VIEW_LOAD && view->attributes.realigns &&
           1 << __builtin_popcount(tw_vector_mask(view, length, layout)) == length;
}

/* ---- Places ---- */

const tw_value *tw_working_tile(const tw_op *op) {
    if (tw_is_view_op(op))
        return op->operands[TW_VIEW_VALUE]->type.rank ? op->operands[TW_VIEW_VALUE] : NULL;
    if (op->result_count && tw_is_in_registers(op->results[0]) && op->opcode != TW_OP_REDUCE &&
        op->opcode != TW_OP_WARP_REDUCE)
        return op->results[0];
    for (int index = 0; index < op->operand_count; index++)
        if (tw_is_in_registers(op->operands[index]))
            return op->operands[index];
    return NULL;
}

static tw_value *set_place(tw_function *function, tw_value *value, tw_place place) {
    tw_place *kept = TW_NEW(function->arena, tw_place, 1);
    *kept = place;
    value->place = kept;
    return value;
}

tw_value *tw_place_in_registers(tw_function *function, tw_value *value, const tw_layout *layout) {
    return value->type.rank ? set_place(function, value, (tw_place){.layout = *layout}) : value;
}

tw_value *tw_place_in_shared(tw_function *function, tw_value *value, const tw_bit_map *offsets) {
    return set_place(function, value, (tw_place){.space = TW_SPACE_SHARED, .offsets = *offsets});
}

/* Look through views, and through loops to what they start from. */
static tw_op *source_of(const tw_value *value) {
    for (;;) {
        if (!value->op)
            value = value->region->owner->operands[value->index];
        else if (tw_is_loop(value->op))
            value = *tw_carried_by(value->op, value->index).initial;
        else if (value->op->opcode == TW_OP_SHARED_VIEW)
            value = value->op->operands[0];
        else
            return value->op;
    }
}

tw_op *tw_stage_of(const tw_value *value) {
    tw_op *source = source_of(value);
    return source->opcode == TW_OP_STAGE_NEXT || source->opcode == TW_OP_STAGE_NONE ? source : NULL;
}

tw_op *tw_allocation_of(const tw_value *value) {
    tw_op *source = source_of(value);
    return source->operand_count ? source->operands[0]->op : source;
}

bool tw_is_fill(const tw_op *op) {
    for (int index = 0; index < op->operand_count; index++) {
        const tw_op *stage = tw_is_shared(op->operands[index]) ? tw_stage_of(op->operands[index]) : NULL;
        if (stage && stage->attributes.fills)
            return true;
    }
    return op->attributes.fills;
}

tw_op *tw_commit_of(tw_op *fill) {
    while (fill->opcode != TW_OP_STAGE_COMMIT)
        fill = fill->next;
    return fill;
}

int tw_allocation_bytes(const tw_op *allocation) {
    const tw_value *buffer = allocation->results[0];
    if (allocation->opcode == TW_OP_RING_ALLOC)
        return (int)tw_element_count(buffer->type) * allocation->attributes.stages;
    uint32_t reach = (uint32_t)tw_element_bytes(buffer->type) - 1;
    for (int bit = 0; bit < TW_INDEX_BITS; bit++)
        reach |= buffer->place->offsets.image[bit];
    return (int)reach + 1;
}

int tw_shared_bytes(const tw_function *function) {
    int64_t end = 0;
    TW_WALK (op, function->body) {
        if (tw_is_allocation(op))
            end = tw_max(end, op->attributes.offset + tw_allocation_bytes(op));
        if (op->opcode == TW_OP_RING_ALLOC)
            end = tw_max(end, op->attributes.barriers + tw_mbarrier_bytes(op));
    }
    return (int)end;
}

/* ---- Building ---- */

tw_value *tw_build(tw_cursor *cursor, tw_opcode opcode, tw_type type, const tw_layout *layout,
                   tw_value *const *operands, int count, const tw_attributes *attributes) {
    tw_value *result = tw_add_result(cursor->function, tw_emit_op(cursor, opcode, operands, count, attributes), type);
    return layout ? tw_place_in_registers(cursor->function, result, layout) : result;
}

tw_value *tw_build_buffer(tw_cursor *cursor, tw_type type, const tw_bit_map *offsets) {
    return tw_place_in_shared(cursor->function, tw_build(cursor, TW_OP_SHARED_ALLOC, type, NULL, NULL, 0, NULL),
                              offsets);
}

tw_value *tw_build_shared_view(tw_cursor *cursor, tw_value *buffer, tw_type type, const tw_bit_map *offsets,
                               int offset) {
    tw_value *view = tw_build(cursor, TW_OP_SHARED_VIEW, type, NULL, &buffer, 1, &(tw_attributes){.offset = offset});
    return tw_place_in_shared(cursor->function, view, offsets);
}

tw_op *tw_build_barrier_among(tw_cursor *cursor, tw_among among, int tag) {
    return tw_emit_op(cursor, TW_OP_BARRIER, NULL, 0, &(tw_attributes){.among = among, .tag = tag});
}

static tw_op *end_regions(tw_cursor *cursor, tw_op *op, tw_cursor *inside) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        tw_emit_op(&(tw_cursor){cursor->function, op->regions[side], NULL, op->location}, TW_OP_YIELD, NULL, 0, NULL);
    *inside = tw_cursor_before(cursor->function, op->regions[0]->last);
    return op;
}

tw_op *tw_build_if(tw_cursor *cursor, tw_value *condition, tw_cursor *inside) {
    return end_regions(cursor, tw_emit_op(cursor, TW_OP_IF, &condition, 1, NULL), inside);
}

tw_op *tw_build_for(tw_cursor *cursor, tw_value *count, tw_trips trips, tw_cursor *inside) {
    tw_op *loop = tw_emit_op(cursor, TW_OP_FOR, &count, 1, &(tw_attributes){.trips = trips});
    tw_add_argument(cursor->function, loop->regions[0], count->type);
    return end_regions(cursor, loop, inside);
}

void tw_fix_access_layout(tw_cursor *cursor, tw_op *view, const tw_layout *layout) {
    tw_type type = view->operands[TW_VIEW_VALUE]->type;
    tw_value *zero = tw_constant(cursor->function, type, 0);
    view->operands[TW_VIEW_VALUE] = tw_build(cursor, TW_OP_BROADCAST, type, layout, &zero, 1, NULL);
}

tw_value *tw_emit_part(tw_cursor *cursor, tw_value *tile, int axis, int start, int step, int count) {
    tw_type type = tile->type;
    tw_value *operands[1 + TW_MAX_RANK] = {tile};
    tw_attributes attributes = {0};
    type.shape[axis] = count;
    for (int other = 0; other < type.rank; other++) {
        operands[1 + other] = tw_integer_constant(cursor->function, TW_I32, other == axis ? start : 0);
        attributes.list[other] = other == axis ? step : 1;
    }
    return tw_emit(cursor, TW_OP_SLICE, type, operands, 1 + type.rank, &attributes);
}

void tw_guard_region(tw_function *function, tw_region *region, tw_value *condition, tw_value **otherwise) {
    tw_op *yield = region->last;
    tw_cursor end = tw_cursor_before(function, yield);
    if (tw_is_safe_on_any_input(region)) {
        for (int index = 0; index < yield->operand_count; index++)
            yield->operands[index] =
                tw_emit_ternary(&end, TW_OP_SELECT, condition, yield->operands[index], otherwise[index]);
        return;
    }
    tw_op *first = condition->op ? condition->op->next : region->first;
    tw_op *branch = tw_emit_op(&end, TW_OP_IF, &condition, 1, NULL);
    for (tw_op *op = first, *next; op != branch; op = next) {
        next = op->next;
        tw_remove(op);
        tw_insert(branch->regions[0], NULL, op);
    }
    for (int side = 0; side < 2; side++)
        tw_insert(branch->regions[side], NULL,
                  tw_op_create(function, TW_OP_YIELD, side ? otherwise : yield->operands, yield->operand_count));
    for (int index = 0; index < yield->operand_count; index++)
        yield->operands[index] = tw_add_result(function, branch, yield->operands[index]->type);
}

tw_value *tw_build_with_integer(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number) {
    tw_layout layout = tw_layout_of(left);
    tw_value *right = tw_integer_constant(cursor->function, left->type.scalar, number);
    if (left->type.rank)
        right = tw_build(cursor, TW_OP_BROADCAST, left->type, &layout, &right, 1, NULL);
    return tw_build(cursor, opcode, opcode == TW_OP_NE ? tw_with_scalar(left->type, TW_BOOL) : left->type, &layout,
                    (tw_value *[]){left, right}, 2, NULL);
}

tw_value *tw_build_storable(tw_cursor *cursor, tw_value *value) {
    tw_layout layout = tw_layout_of(value);
    if (!tw_is_bool(value->type))
        return value;
    return tw_build(cursor, TW_OP_CAST, tw_storable_type(value->type), &layout, &value, 1, NULL);
}

tw_value *tw_build_restored(tw_cursor *cursor, tw_value *value, tw_type original) {
    return tw_is_bool(original) ? tw_build_with_integer(cursor, TW_OP_NE, value, 0) : value;
}

void tw_move_before(tw_op *op, tw_op *before) {
    tw_remove(op);
    tw_insert(before->parent, before, op);
}

bool tw_can_copy_asynchronously(const tw_facts *facts, const tw_op *access) {
    enum { LEAST_ASYNC_BYTES = 4 };
    tw_view view = tw_view_of(access);
    int64_t run = tw_min(access->attributes.vector, facts[view.begin[access->attributes.axis]->id].divisor);
    return run * tw_element_bytes(view.type) >= LEAST_ASYNC_BYTES && tw_dead_elements_are_zero(&view);
}

tw_bit_map tw_rearranging_map(tw_value *value) {
    const tw_value *source = tw_before_rearranging(value);
    tw_bit_map map = tw_identity_map(tw_index_bits(value->type)), step;
    for (; value != source && tw_move_map(value->op, &step); value = value->op->operands[0])
        map = tw_compose_maps(&map, &step);
    return map;
}
