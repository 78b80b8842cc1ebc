/* cp_async.c: asynchronous copies from global to shared memory, in which each thread copies its own vectors. */
#include <inttypes.h>

#include "cuda/emitter.h"

static void copy_vectors(tw_emitter *self, const tw_op *op, tw_addresses *addresses, int length) {
    tw_ptx *ptx = self->ptx;
    const tw_layout *layout = &addresses->layout;
    const tw_value *into = op->operands[TW_VIEW_INTO];
    tw_type type = addresses->view.type;
    int axis = op->attributes.axis, bytes = tw_element_bytes(type), size = length * bytes;
    tw_layout in_buffer = tw_map_layout(&into->place->offsets, layout);
    uint32_t varying = tw_thread_mask(&in_buffer, 0, TW_THREAD_BITS);
    tw_register own = tw_thread_sum(self, in_buffer.thread), acts = tw_is_first_holder(self, layout);
    TW_EACH_SUBSET (index, tw_register_mask(layout) & ~tw_vector_mask(op, length, layout)) {
        int64_t constant;
        uint32_t offset = tw_map_index(&into->place->offsets, index);
        tw_register source = tw_address_of(self, addresses, index, &constant),
                    live = tw_is_live(self, addresses, index, -1);
        tw_register target = tw_compute(ptx, 32, "add.s32 %s, %s", tw_scalar_of(self, into),
                                        tw_compute(ptx, 32, "xor.b32 %s, %u", own, offset & varying));
        /* The instruction reads this many bytes, and writes zeros for the rest. */
        tw_register wanted = tw_format(self->arena, "%d", size);
        if (op->attributes.uncut < length && addresses->room[axis]) {
            int before = (int)tw_extract_bits(index, tw_axis_mask(type, axis)) * bytes;
            wanted =
                tw_compute(ptx, 32, "min.s32 %s, %d",
                           tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %d", addresses->room[axis], bytes, -before), size);
            wanted = tw_choose(ptx, 32, live, wanted, "0");
        } else if (live) {
            wanted = tw_compute(ptx, 1, "not.pred %s", live); /* the form that reads all or nothing is shorter */
        }
        tw_put_if(ptx, acts, "cp.async.%s.shared.global [%s+%u], [%s+%" PRId64 "], %d, %s",
                  size == TW_VECTOR_BYTES ? "cg" : "ca", target, offset & ~varying, source, constant, size, wanted);
    }
}

/* Whether this thread's first vector, and so each below it, is contiguous and aligned. */
static tw_register has_plain_vectors(tw_emitter *self, tw_addresses *addresses) {
    int64_t constant;
    tw_register address = tw_address_of(self, addresses, 0, &constant);
    tw_register test = tw_is_multiple(
        self->ptx, 64, tw_compute(self->ptx, 64, "add.s64 %s, %" PRId64, address, constant), TW_VECTOR_BYTES);
    tw_tile offsets = tw_tile_of(self, addresses->view.offsets);
    for (int slot = 1; slot < offsets.count; slot++)
        test = tw_both(self->ptx, test,
                       tw_compute(self->ptx, 1, "setp.eq.b%d %s, %s", offsets.width, offsets.registers[slot],
                                  offsets.registers[0]));
    return test;
}

void tw_emit_async_copy(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_addresses addresses = tw_address_view(self, op);
    if (!op->attributes.realigns) {
        copy_vectors(self, op, &addresses, op->attributes.vector);
        return;
    }
    int otherwise = tw_skip_unless(ptx, has_plain_vectors(self, &addresses)), done = tw_new_label(ptx);
    copy_vectors(self, op, &addresses, TW_VECTOR_BYTES / tw_element_bytes(addresses.view.type));
    tw_put(ptx, "bra $L%d", done);
    tw_place_label(ptx, otherwise);
    tw_tile tile = tw_load_tile(self, op);
    tw_write_shared(self, op->operands[TW_VIEW_INTO], &tile, (tw_part){0}, false);
    tw_place_label(ptx, done);
}
