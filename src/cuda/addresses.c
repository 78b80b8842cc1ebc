/* addresses.c: where one thread's elements of a view lie, and whether they are live.
 *
 * The thread's own coordinates go into one start address and one bound on each axis. What is left for an element is
 * then a constant, or a constant times a stride; so a row costs one multiply-add, and a mask one comparison.
 */
#include <inttypes.h>

#include "cuda/emitter.h"
#include "gpu/early_loads.h"

enum { IMMEDIATE_LIMIT = 1 << 26 }; /* on one axis's span in bytes, so that the sum over the axes fits an i32 */
enum { KEPT_ROW_BITS = 4, MANY_ROW_BITS = 4 };

static tw_tile table_for(tw_emitter *self, uint32_t mask) {
    return (tw_tile){.register_mask = mask,
                     .registers = TW_NEW(self->arena, tw_register, 1 << __builtin_popcount(mask))};
}

/* ptxas makes one instruction of a widening product and a sum, but four of `mad.wide` by a power of two. Only copies
 * get the former. Given it for plain loads, ptxas saves registers by starting them later, which loses the gain. */
static tw_register add_scaled(tw_ptx *ptx, const tw_op *op, tw_register base, tw_register index, int64_t scale) {
    if (!tw_is_copy(op))
        return tw_compute(ptx, 64, "mad.wide.s32 %s, %" PRId64 ", %s", index, scale, base);
    return tw_compute(ptx, 64, "add.s64 %s, %s", tw_compute(ptx, 64, "mul.wide.s32 %s, %" PRId64, index, scale), base);
}

static void address_axis(tw_emitter *self, tw_addresses *addresses, const tw_layout *layout, int axis) {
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
        addresses->start =
            add_scaled(ptx, addresses->op, addresses->start, coordinate, tw_constant_integer(stride) * bytes);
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

static tw_tile broadcast_over(tw_emitter *self, const tw_addresses *addresses, const tw_value *value) {
    tw_bit_map map = tw_broadcast_map(addresses->view.type, value->type);
    return tw_renamed(self, value, &map, &addresses->layout);
}

/* Gathered rows that do not change take registers throughout the loop in any case, so their whole distances from the
 * base are kept. Among dots only a copy has the registers to spare. */
static bool has_fixed_rows(tw_emitter *self, const tw_addresses *addresses) {
    tw_register offset = addresses->offsets.registers ? addresses->offsets.registers[0] : NULL;
    return (tw_is_copy(addresses->op) || !self->has_mma) && offset && tw_note_on(self->ptx, offset)->is_invariant &&
           __builtin_popcount(addresses->row_mask) <= KEPT_ROW_BITS;
}

static bool feeds_dots(const tw_op *op) {
    return tw_is_copy(op) || tw_is_in_producer(op) || tw_is_beside_mma(op);
}

tw_addresses tw_address_view(tw_emitter *self, const tw_op *op) {
    tw_addresses addresses = {.op = op, .view = tw_view_of(op), .layout = tw_working_layout(op)};
    const tw_view *view = &addresses.view;
    if (!tw_is_integer_constant(view->offsets, 0))
        addresses.offsets = broadcast_over(self, &addresses, view->offsets);
    if (!tw_is_integer_constant(view->mask, 1))
        addresses.mask = broadcast_over(self, &addresses, view->mask);
    tw_register base = tw_scalar_of(self, has_immediate(view) ? view->base->op->operands[0] : view->base);
    /* Where the base changes on each trip, the thread's distance from it does not, so that is summed first. */
    bool adds_base_last = self->ptx->is_loop_open && self->ptx->may_hoist && !tw_note_on(self->ptx, base)->is_invariant;
    addresses.start = adds_base_last ? "0" : base;
    for (int axis = 0; axis < view->type.rank; axis++)
        address_axis(self, &addresses, &addresses.layout, axis);
    addresses.rows = table_for(self, addresses.row_mask);
    addresses.has_many_rows = __builtin_popcount(addresses.row_mask) >= MANY_ROW_BITS && feeds_dots(op);
    if (adds_base_last && has_fixed_rows(self, &addresses))
        addresses.late_base = base;
    else if (adds_base_last)
        addresses.start = tw_compute(self->ptx, 64, "add.s64 %s, %s", base, addresses.start);
    return addresses;
}

/* Of a 64-bit offset, ptxas makes two instructions from a shift and a sum, and up to four from `mad`. That counts where
 * addresses are most of a kernel's work. */
static tw_register add_offset(tw_emitter *self, const tw_addresses *addresses, uint32_t index, tw_register address) {
    tw_ptx *ptx = self->ptx;
    if (!addresses->offsets.registers)
        return address;
    tw_register offset = *tw_element(&addresses->offsets, index);
    int scale = addresses->op->attributes.byte_offsets ? 1 : tw_element_bytes(addresses->view.type);
    bool is_narrow = addresses->offsets.width == 32;
    if (!addresses->has_many_rows && (is_narrow || self->has_mma))
        return is_narrow ? add_scaled(ptx, addresses->op, address, offset, scale)
                         : tw_compute(ptx, 64, "mad.lo.s64 %s, %d, %s", offset, scale, address);
    tw_register bytes = is_narrow ? tw_compute(ptx, 64, "mul.wide.s32 %s, %d", offset, scale)
                                  : tw_compute(ptx, 64, "shl.b64 %s, %d", offset, tw_log2(scale));
    return tw_compute(ptx, 64, "add.s64 %s, %s", bytes, address);
}

static tw_register add_strides(tw_emitter *self, const tw_addresses *addresses, uint32_t index, tw_register address) {
    const tw_view *view = &addresses->view;
    for (int axis = 0; axis < view->type.rank; axis++) {
        uint32_t coordinate = tw_extract_bits(index, tw_axis_mask(view->type, axis));
        if (!addresses->strides[axis] || !coordinate)
            continue;
        const tw_op *cast = tw_defined_by(view->stride[axis], TW_OP_CAST);
        if (addresses->has_many_rows && !addresses->late_base && cast && tw_is_scalar(cast->operands[0]->type, TW_I32))
            address = tw_compute(self->ptx, 64, "mad.wide.s32 %s, %u, %s", tw_scalar_of(self, cast->operands[0]),
                                 coordinate * tw_element_bytes(view->type), address);
        else
            address = tw_compute(self->ptx, 64, "mad.lo.s64 %s, %u, %s", addresses->strides[axis], coordinate, address);
    }
    return address;
}

/* A factor that is fetched an element at a time is mostly addressing. Its many rows take fewer instructions if the
 * offset, which they share, is added first, and if each stride is multiplied in 32 bits. Other loads do worse that way,
 * for the reason that add_scaled gives. */
tw_register tw_address_of(tw_emitter *self, tw_addresses *addresses, uint32_t index, int64_t *constant) {
    const tw_view *view = &addresses->view;
    int bytes = tw_element_bytes(view->type);
    *constant = has_immediate(view) ? tw_constant_integer(view->base->op->operands[1]) * bytes : 0;
    for (int axis = 0; axis < view->type.rank; axis++)
        if (!addresses->strides[axis])
            *constant += tw_constant_integer(view->stride[axis]) * bytes *
                         tw_extract_bits(index, tw_axis_mask(view->type, axis));
    tw_register *row = tw_element(&addresses->rows, index);
    if (*row)
        return *row;
    *row = addresses->has_many_rows
               ? add_strides(self, addresses, index, add_offset(self, addresses, index, addresses->start))
               : add_offset(self, addresses, index, add_strides(self, addresses, index, addresses->start));
    if (addresses->late_base)
        *row = tw_compute(self->ptx, 64, "add.s64 %s, %s", addresses->late_base, *row);
    return *row;
}

tw_register tw_is_within(tw_emitter *self, const tw_addresses *addresses, int axis, uint32_t low, uint32_t high) {
    tw_register below = addresses->below[axis], room = addresses->room[axis];
    tw_register has_begun = below ? tw_compute(self->ptx, 1, "setp.le.s32 %s, %u", below, low) : NULL;
    return tw_both(self->ptx, has_begun, room ? tw_compute(self->ptx, 1, "setp.gt.s32 %s, %u", room, high) : NULL);
}

tw_register tw_is_live(tw_emitter *self, tw_addresses *addresses, uint32_t index, int ignored_axis) {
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

tw_vector tw_pack_run(tw_emitter *self, const tw_tile *tile, uint32_t index, uint32_t run_mask) {
    tw_register parts[TW_VECTOR_BYTES];
    int count = 0;
    TW_EACH_SUBSET (offset, run_mask)
        parts[count++] = *tw_element(tile, index | offset);
    return tw_pack_vector(self->ptx, parts, count, tile->width);
}

void tw_unpack_run(tw_emitter *self, tw_tile *tile, uint32_t index, uint32_t run_mask, const tw_vector *vector) {
    tw_register parts[TW_VECTOR_BYTES];
    tw_unpack_vector(self->ptx, vector, parts, 1 << __builtin_popcount(run_mask), tile->width);
    int position = 0;
    TW_EACH_SUBSET (offset, run_mask)
        *tw_element(tile, index | offset) = parts[position++];
}
