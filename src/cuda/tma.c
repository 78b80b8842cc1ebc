/* tma.c: copies by the tensor memory accelerator.
 *
 * The tensor map is exactly as large as the tile. Starting the box at extent - end pushes the dead part out of the
 * map's bounds, where TMA reads zeros and stores nothing; the address moves back by as much. See tw_tensor_map.
 */
#include "cuda/emitter.h"

static void find_coordinates(tw_emitter *self, const tw_op *op, const tw_tensor_map *map, tw_register coordinates[4]) {
    tw_ptx *ptx = self->ptx;
    tw_view view = tw_view_of(op);
    tw_register address = tw_scalar_of(self, view.base);
    for (int side = 0; side < 2; side++) {
        int axis = side ? tw_row_axis(op) : op->attributes.axis;
        coordinates[side] = tw_compute(ptx, 32, "sub.s32 %d, %s", map->extents[side],
                                       axis < 0 ? "1" : tw_scalar_of(self, view.end[axis]));
        if (axis >= 0)
            address = tw_compute(ptx, 64, "mad.lo.s64 %s, %s, %s",
                                 tw_compute(ptx, 64, "mul.wide.s32 %s, %d", coordinates[side], -map->element_bytes),
                                 tw_scalar_of(self, view.stride[axis]), address);
    }
    tw_register distance =
        tw_compute(ptx, 64, "sub.s64 %s, %s", address, tw_compute(ptx, 64, "ld.param.b64 [$anchor]"));
    for (int side = 0; side < 2; side++) {
        tw_register digit =
            tw_compute(ptx, 32, "cvt.u32.u64 %s",
                       tw_compute(ptx, 64, "shr.u64 %s, %d", distance, 4 + side * TW_ANCHOR_COORDINATE_BITS));
        coordinates[2 + side] = tw_compute(ptx, 32, "and.b32 %s, %d", digit, (1 << TW_ANCHOR_COORDINATE_BITS) - 1);
    }
}

/* Committing is for the thread that has copied, and so is waiting. */
void tw_emit_store_wait(tw_emitter *self) {
    tw_put_if(self->ptx, tw_is_leader(self), "cp.async.bulk.wait_group 0");
}

void tw_emit_tma_copy(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    bool is_store = op->opcode == TW_OP_TMA_STORE;
    tw_cuda_launch *launch = &self->needs->launch;
    int number = op->attributes.tag;
    tw_tensor_map *map = &launch->tensor_maps[number];
    TW_CHECK(self->arena, number < TW_MAX_TENSOR_MAPS && tw_describe_tensor_map(op, map));
    launch->tensor_map_count = (int)tw_max(launch->tensor_map_count, number + 1);
    tw_register coordinates[4];
    find_coordinates(self, op, map, coordinates);
    const tw_register *into = tw_tile_of(self, op->operands[TW_VIEW_INTO]).registers;
    int down = map->extents[1] / map->box[1], box_bytes = map->box[0] * map->box[1] * map->element_bytes;
    tw_register descriptor = tw_compute(ptx, 64, "cvta.param.u64 %s", tw_compute(ptx, 64, "mov.u64 $map%d", number));
    tw_register target = into[TW_SHARED_ADDRESS];
    const char *modifier = "", *blocks = "";
    if (op->attributes.multicast) {
        /* The second block of the cluster starts one box on. */
        tw_register rank = tw_compute(ptx, 32, "mov.u32 %%cluster_ctarank"), *moved = &coordinates[down > 1];
        *moved = tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %s", rank, map->box[down > 1], *moved);
        target = tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %s", rank, box_bytes, target);
        modifier = ".multicast::cluster";
        blocks = tw_format(self->arena, ", %s", tw_compute(ptx, 16, "mov.b16 3"));
    }
    int done = tw_skip_unless(ptx, is_store ? tw_is_leader(self) : tw_elect(ptx));
    for (int box = 0; box < map->extents[0] / map->box[0] * down; box += 1 + op->attributes.multicast) {
        tw_register x = tw_compute(ptx, 32, "add.s32 %s, %d", coordinates[0], box / down * map->box[0]);
        tw_register y = tw_compute(ptx, 32, "add.s32 %s, %d", coordinates[1], box % down * map->box[1]);
        tw_register shared = tw_compute(ptx, 32, "add.s32 %s, %d", target, box * box_bytes);
        const char *global =
            tw_format(self->arena, "%s, {%s, %s, %s, %s}", descriptor, x, y, coordinates[2], coordinates[3]);
        if (is_store)
            tw_put(ptx, "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%s], [%s]", global, shared);
        else
            tw_put(ptx, "cp.async.bulk.tensor.4d.shared::%s.global.mbarrier::complete_tx::bytes%s [%s], [%s], [%s]%s",
                   self->gpu->target->copies_to_own_block && !op->attributes.multicast ? "cta" : "cluster", modifier,
                   shared, global, into[TW_SHARED_MBARRIER], blocks);
    }
    if (is_store)
        tw_put(ptx, "cp.async.bulk.commit_group");
    tw_place_label(ptx, done);
}
