/* addresses.c: where one thread's elements of a view lie, and whether they are live.
 *
 * The thread's own coordinates go into one start address and one bound on each axis. What is left for an element is
 * then a constant, or a constant times a stride; so a row costs one multiply-add, and a mask one comparison.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/generator.h"

enum { IMMEDIATE_LIMIT = 1 << 26 }; /* on one axis's span in bytes, so that the sum over the axes fits an i32 */

static tw_tile table_for(tw_generator *self, uint32_t mask) {
    return (tw_tile){.register_mask = mask,
                     .registers = TW_NEW(self->arena, tw_register, 1 << __builtin_popcount(mask))};
}

static void address_axis(tw_generator *self, tw_addresses *addresses, const tw_layout *layout, int axis) {
    tw_ptx *ptx = self->ptx;
    const tw_view *view = &addresses->view;
    int bytes = tw_element_bytes(view->type), extent = view->type.shape[axis];
    uint32_t mask = tw_axis_mask(view->type, axis), registers = mask & tw_register_mask(layout);
    tw_register coordinate = mask != registers ? tw_thread_bits(self, layout, mask) : NULL;
    const tw_value *stride = view->stride[axis];
    int64_t limit = IMMEDIATE_LIMIT / extent / bytes;
    if (stride->kind != TW_VALUE_CONSTANT || tw_constant_integer(stride) > limit ||
        tw_constant_integer(stride) < -limit) {
        addresses->strides[axis] =
            tw_compute(ptx, 64, "mul.lo.s64 %s, %d", tw_scalar_of(self, view->stride[axis]), bytes);
        addresses->row_mask |= registers;
        if (coordinate)
            addresses->start =
                tw_compute(ptx, 64, "mad.lo.s64 %s, %s, %s", tw_compute(ptx, 64, "cvt.u64.u32 %s", coordinate),
                           addresses->strides[axis], addresses->start);
    } else if (coordinate && stride->bits) {
        addresses->start = tw_compute(ptx, 64, "mad.wide.s32 %s, %" PRId64 ", %s", coordinate,
                                      tw_constant_integer(stride) * bytes, addresses->start);
    }
    if (view->offsets->type.rank && view->offsets->type.shape[axis] > 1)
        addresses->row_mask |= registers;
    if (!tw_is_integer_constant(view->begin[axis], 0))
        addresses->below[axis] =
            tw_compute(ptx, 32, "sub.s32 %s, %s", tw_scalar_of(self, view->begin[axis]), coordinate ? coordinate : "0");
    if (!tw_is_integer_constant(view->end[axis], extent))
        addresses->room[axis] =
            tw_compute(ptx, 32, "sub.s32 %s, %s", tw_scalar_of(self, view->end[axis]), coordinate ? coordinate : "0");
    addresses->tests[axis] = table_for(self, registers);
}

/* Views a constant apart, as in an unrolled loop, share their start and differ in the instruction's offset. */
static bool has_immediate(const tw_view *view) {
    const tw_value *distance = tw_defined_by(view->base, TW_OP_OFFSET) ? view->base->op->operands[1] : NULL;
    int64_t limit = IMMEDIATE_LIMIT / tw_element_bytes(view->type);
    return distance && distance->kind == TW_VALUE_CONSTANT && tw_constant_integer(distance) >= -limit &&
           tw_constant_integer(distance) <= limit;
}

tw_addresses tw_address_view(tw_generator *self, const tw_op *op, const tw_layout *layout) {
    tw_addresses addresses = {.op = op, .view = tw_view_of(op)};
    const tw_view *view = &addresses.view;
    if (!tw_is_integer_constant(view->offsets, 0))
        addresses.offsets = tw_fetch_broadcast(self, view->offsets, view->type, layout);
    if (!tw_is_integer_constant(view->mask, 1))
        addresses.mask = tw_fetch_broadcast(self, view->mask, view->type, layout);
    addresses.start = tw_scalar_of(self, has_immediate(view) ? view->base->op->operands[0] : view->base);
    for (int axis = 0; axis < view->type.rank; axis++)
        address_axis(self, &addresses, layout, axis);
    addresses.rows = table_for(self, addresses.row_mask);
    return addresses;
}

tw_register tw_address_of(tw_generator *self, tw_addresses *addresses, uint32_t index, int64_t *constant) {
    const tw_view *view = &addresses->view;
    int bytes = tw_element_bytes(view->type);
    tw_register *row = tw_element(&addresses->rows, index), address = addresses->start;
    *constant = has_immediate(view) ? tw_constant_integer(view->base->op->operands[1]) * bytes : 0;
    for (int axis = 0; axis < view->type.rank; axis++) {
        uint32_t coordinate = tw_extract_bits(index, tw_axis_mask(view->type, axis));
        if (!addresses->strides[axis])
            *constant += tw_constant_integer(view->stride[axis]) * bytes * coordinate;
        else if (coordinate && !*row)
            address = tw_compute(self->ptx, 64, "mad.lo.s64 %s, %u, %s", addresses->strides[axis], coordinate, address);
    }
    if (addresses->offsets.registers && !*row)
        address = tw_compute(self->ptx, 64, "mad.%s %s, %d, %s", addresses->offsets.width == 32 ? "wide.s32" : "lo.s64",
                             *tw_element(&addresses->offsets, index),
                             addresses->op->attributes.byte_offsets ? 1 : bytes, address);
    return *row = *row ? *row : address;
}

tw_register tw_is_within(tw_generator *self, const tw_addresses *addresses, int axis, uint32_t low, uint32_t high) {
    tw_register below = addresses->below[axis], room = addresses->room[axis];
    tw_register has_begun = below ? tw_compute(self->ptx, 1, "setp.le.s32 %s, %u", below, low) : NULL;
    return tw_both(self->ptx, has_begun, room ? tw_compute(self->ptx, 1, "setp.gt.s32 %s, %u", room, high) : NULL);
}

tw_register tw_is_live(tw_generator *self, tw_addresses *addresses, uint32_t index, int ignored_axis) {
    tw_register live = addresses->mask.registers ? *tw_element(&addresses->mask, index) : NULL;
    for (int axis = 0; axis < addresses->view.type.rank; axis++) {
        if (axis == ignored_axis)
            continue;
        tw_register *test = tw_element(&addresses->tests[axis], index);
        uint32_t coordinate = tw_extract_bits(index, tw_axis_mask(addresses->view.type, axis));
        *test = *test ? *test : tw_is_within(self, addresses, axis, coordinate, coordinate);
        live = tw_both(self->ptx, live, *test);
    }
    return live;
}

uint32_t tw_run_mask(tw_type type, int axis, int run, const tw_layout *layout) {
    uint32_t along = tw_axis_mask(type, axis), mask = 0;
    for (; run > 1 && (tw_lowest_bit(along ^ mask) & tw_register_mask(layout)); run /= 2)
        mask |= tw_lowest_bit(along ^ mask);
    return mask;
}

tw_vector tw_pack_run(tw_generator *self, const tw_tile *tile, uint32_t index, uint32_t run_mask) {
    tw_register parts[TW_VECTOR_BYTES];
    int count = 0;
    TW_EACH_SUBSET (offset, run_mask)
        parts[count++] = *tw_element(tile, index | offset);
    return tw_pack_vector(self->ptx, parts, count, tile->width);
}

void tw_unpack_run(tw_generator *self, tw_tile *tile, uint32_t index, uint32_t run_mask, const tw_vector *vector) {
    tw_register parts[TW_VECTOR_BYTES];
    tw_unpack_vector(self->ptx, vector, parts, 1 << __builtin_popcount(run_mask), tile->width);
    int position = 0;
    TW_EACH_SUBSET (offset, run_mask)
        *tw_element(tile, index | offset) = parts[position++];
}

tw_layout tw_layout_of_access(const tw_generator *self, const tw_op *op) {
    const tw_value *tile = op->result_count ? op->results[0] : op->operands[TW_VIEW_VALUE];
    if (!tile->type.rank)
        return (tw_layout){0};
    return tw_access_layout(self->plan, op, self->plan->layouts[tile->id], self->thread_bits);
}

/* ---- Order among a program's own accesses ----
 *
 * A program is one thread to its author, who cannot know which of ours holds an element. So accesses through the same
 * parameter keep their order unless both only read. */

/* The view's base, less any whole number of tiles that is added to it. Two like views with one origin are the same or
 * apart. */
static const tw_value *tiling_origin(const tw_generator *self, const tw_view *view) {
    int64_t count = tw_element_count(view->type);
    bool is_line = count == 1;
    for (int axis = 0; axis < view->type.rank; axis++)
        is_line |= view->type.shape[axis] == count && tw_is_integer_constant(view->stride[axis], 1);
    const tw_value *base = view->base;
    while (is_line && !view->offsets->type.rank && tw_defined_by(base, TW_OP_OFFSET) &&
           self->plan->facts[base->op->operands[1]->id].divisor >= count)
        base = base->op->operands[0];
    return base;
}

/* Whether each address is touched by one thread only, and by the same in both ops. */
static bool threads_agree(const tw_generator *self, const tw_op *first, const tw_op *second) {
    tw_view one = tw_view_of(first), other = tw_view_of(second);
    tw_layout layout = tw_layout_of_access(self, first), other_layout = tw_layout_of_access(self, second);
    bool both_write = tw_op_has(first, TW_OP_WRITES) && tw_op_has(second, TW_OP_WRITES);
    return tiling_origin(self, &one) == tiling_origin(self, &other) && one.offsets == other.offsets &&
           tw_same_type(one.type, other.type) && !memcmp(one.stride, other.stride, sizeof one.stride) &&
           tw_same_layout(&layout, &other_layout) &&
           (both_write || __builtin_popcount(tw_thread_mask(&layout, 0, TW_THREAD_BITS)) == self->thread_bits);
}

/* Whether the tiles of any two trips are the same or apart. */
static bool moves_by_whole_tiles(const tw_generator *self, const tw_op *op, const tw_op *loop) {
    tw_view view = tw_view_of(op);
    for (int axis = 0; axis < view.type.rank; axis++)
        if (tw_value_is_inside(view.stride[axis], loop))
            return false;
    return !tw_value_is_inside(tiling_origin(self, &view), loop) && !tw_value_is_inside(view.offsets, loop);
}

static bool may_race(const tw_generator *self, tw_unsettled earlier, const tw_op *op) {
    bool both_atomic = op->opcode == TW_OP_VIEW_ATOMIC && earlier.op->opcode == TW_OP_VIEW_ATOMIC;
    if ((!tw_op_has(op, TW_OP_WRITES) && !tw_op_has(earlier.op, TW_OP_WRITES)) ||
        !(tw_origins_of_view(self->plan, op) & tw_origins_of_view(self->plan, earlier.op)))
        return false;
    if (both_atomic && !self->plan->uses[op->results[0]->id] &&
        op->attributes.atomic == earlier.op->attributes.atomic && op->attributes.atomic < TW_ATOMIC_EXCHANGE)
        return false;
    return !threads_agree(self, earlier.op, op) || (earlier.loop && !moves_by_whole_tiles(self, op, earlier.loop));
}

void tw_order_access(tw_generator *self, const tw_op *op) {
    if (self->is_divergent || !(tw_origins_of_view(self->plan, op) & self->plan->written))
        return;
    /* Converting an operand may pass a barrier, which must not be taken to come after the access. */
    tw_layout layout = tw_layout_of_access(self, op);
    for (int index = TW_VIEW_OFFSETS; index <= TW_VIEW_EXPECTED; index++)
        if (op->operands[index]->type.rank && !self->plan->is_free[op->operands[index]->id])
            tw_fetch_broadcast(self, op->operands[index], op->operands[TW_VIEW_VALUE]->type, &layout);
    for (int index = 0; index < self->unsettled.count; index++)
        if (may_race(self, self->unsettled.items[index], op))
            tw_barrier(self);
    TW_PUSH(self->arena, self->unsettled, (tw_unsettled){op, NULL});
}
