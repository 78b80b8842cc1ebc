/* bulk.c: cp.async.bulk, plain and through tensor maps.
 *
 * A load lands when a warp waits on its mbarrier. A store reads shared memory at cp.async.bulk.wait_group.read, and
 * reaches global memory only at a full wait or when the block ends.
 */
#include <stdlib.h>

#include "machine.h"
#include "tensor_map.h"

enum { CHUNK = 16 };

typedef struct bulk_copy {
    const instruction *in;
    tensor_map map; /* a plain copy is a box of one row */
    int64_t corner[MAX_RANK];
    uint32_t shared, bytes, row_bytes;
    bool is_store;
    uint32_t barrier;  /* of a load */
    int thread, group; /* of a store */
    uint8_t *staged;   /* what a store has read, unswizzled */
} bulk_copy;

/* The global address of a 16-byte chunk of the box, and how many of its first bytes are inside the tensor. Corners
 * are aligned, so a chunk never straddles the lower edge. */
static int locate_chunk(const bulk_copy *copy, uint32_t offset, uint64_t *address) {
    const tensor_map *map = &copy->map;
    int64_t column = copy->corner[0] * (int64_t)map->strides[0] + offset % copy->row_bytes;
    int64_t left = (int64_t)(map->extents[0] * map->strides[0]) - column;
    *address = map->address + (uint64_t)column;
    uint32_t row = offset / copy->row_bytes;
    for (int axis = 1; axis < map->rank; axis++) {
        uint32_t count = (map->box[axis] + map->steps[axis] - 1U) / map->steps[axis];
        int64_t index = copy->corner[axis] + (int64_t)(row % count) * map->steps[axis];
        if (index < 0 || (uint64_t)index >= map->extents[axis])
            return 0;
        *address += (uint64_t)index * map->strides[axis];
        row /= count;
    }
    return column < 0 || left < 0 ? 0 : left < CHUNK ? (int)left : CHUNK;
}

static uint32_t shared_chunk(const bulk_copy *copy, uint32_t offset) {
    return swizzle(copy->shared + offset, copy->map.span);
}

static void describe_tensor_copy(warp *warp, uint32_t lane, const operand *tensor, bulk_copy *copy) {
    uint64_t addresses[LANES];
    find_addresses(warp, tensor, GENERIC, 1U << lane, addresses);
    tensor_map *map = &copy->map;
    memcpy(map, reach(warp, lane, addresses[lane], TENSOR_MAP_BYTES, 64, false), sizeof *map);
    if (map->tag != TENSOR_MAP_TAG)
        fault(warp, ILLEGAL_INSTRUCTION, "the operand is not a tensor map");
    if (map->rank != copy->in->form->rank || tensor->count != 2 || tensor->items[1].count != map->rank)
        fault(warp, ILLEGAL_INSTRUCTION, "the tensor map has rank %d", map->rank);
    /* The hardware may read there for the part of a box that is out of bounds. */
    reach_global(warp, map->address, 1, false);
    copy->bytes = copy->row_bytes = map->box[0] * (uint32_t)map->strides[0];
    for (int axis = 0; axis < map->rank; axis++) {
        copy->corner[axis] = (int32_t)source(warp, &tensor->items[1].items[axis])[lane];
        if (copy->is_store && copy->corner[axis] < 0)
            fault(warp, ILLEGAL_INSTRUCTION, "a bulk store starts at a negative coordinate on axis %d", axis);
        if (axis > 0)
            copy->bytes *= (map->box[axis] + map->steps[axis] - 1U) / map->steps[axis];
    }
    if (copy->corner[0] * (int64_t)map->strides[0] % CHUNK != 0)
        fault(warp, ILLEGAL_INSTRUCTION, "the innermost coordinate, %d, is not at a multiple of 16 bytes",
              (int)copy->corner[0]);
    if (map->span > CHUNK && copy->row_bytes != map->span)
        fault(warp, ILLEGAL_INSTRUCTION, "rows narrower than the swizzle are not modelled");
}

static void describe_plain_copy(warp *warp, uint32_t lane, const operand *global, bulk_copy *copy) {
    uint64_t addresses[LANES];
    find_addresses(warp, global, GLOBAL, 1U << lane, addresses);
    copy->bytes = copy->row_bytes = (uint32_t)source(warp, &copy->in->operands[2])[lane];
    if ((addresses[lane] | copy->bytes) % CHUNK != 0)
        fault(warp, MISALIGNED_ADDRESS, "misaligned bulk copy: its address and size must be multiples of 16");
    copy->map =
        (tensor_map){.address = addresses[lane], .extents = {copy->bytes}, .strides = {1}, .rank = 1, .span = CHUNK};
}

/* `barrier` is a generic address, or 0 for a store. */
static void enqueue_copy(warp *warp, uint32_t lane, bulk_copy copy, uint64_t barrier) {
    if (barrier)
        copy.barrier = use_mbarrier(warp, lane, barrier)->address;
    for (uint32_t offset = 0; offset < copy.bytes; offset += CHUNK) {
        uint64_t global;
        int inside = locate_chunk(&copy, offset, &global);
        if (inside > 0)
            reach_global(warp, global, inside, copy.is_store);
        if (inside > 0 && !copy.is_store)
            begin_global_read(warp, copy.in, lane, global, inside);
        uint32_t shared = reach_shared(warp, window_of(SHARED) + shared_chunk(&copy, offset), CHUNK, CHUNK);
        if (copy.is_store)
            begin_read(warp, shared, CHUNK);
        else
            begin_write(warp, shared, CHUNK, true);
    }
    *APPEND(warp, warp->block->bulk_copies) = copy;
    warp->block->launch->events++;
}

static void start_copy(warp *warp, const instruction *in, uint32_t lane) {
    bool is_store = in->form->spaces[0] == GLOBAL, is_tensor = in->form->rank > 0;
    bulk_copy copy = {
        .in = in, .is_store = is_store, .thread = warp->index * LANES + (int)lane, .group = warp->bulk_groups[lane]};
    (is_tensor ? describe_tensor_copy : describe_plain_copy)(warp, lane, &in->operands[!is_store], &copy);
    const operand *barrier = &in->operands[is_tensor ? 2 : 3];
    uint64_t addresses[LANES], barriers[LANES] = {0};
    find_addresses(warp, &in->operands[is_store], SHARED, 1U << lane, addresses);
    copy.shared = reach_shared(warp, addresses[lane], (int)copy.bytes, is_tensor ? 128 : CHUNK);
    if (!is_store)
        find_addresses(warp, barrier, SHARED, 1U << lane, barriers);
    uint32_t ranks = in->form->has[MULTICAST] ? (uint16_t)source(warp, barrier + 1)[lane] : 1U << warp->block->rank;
    EACH_LANE (rank, ranks)
        enqueue_copy(visit_rank(warp, rank), lane, copy, barriers[lane]);
}

static outcome run_copy(warp *warp, const instruction *in, uint32_t lanes) {
    if (in->form->space_count != 2 || in->form->spaces[0] == in->form->spaces[1])
        fault(warp, ILLEGAL_INSTRUCTION, "a bulk copy must be between global and shared memory");
    EACH_LANE (lane, lanes)
        start_copy(warp, in, lane);
    return NEXT;
}

static void remove_copy(block *block, int index) {
    bulk_copy *copy = &block->bulk_copies.items[index];
    free(copy->staged);
    memmove(copy, copy + 1, (size_t)(--block->bulk_copies.count - index) * sizeof *copy);
}

bool finish_bulk_copy_for(warp *warp, uint32_t barrier) {
    block *block = warp->block;
    for (int i = 0; i < block->bulk_copies.count; i++) {
        const bulk_copy *copy = &block->bulk_copies.items[i];
        if (copy->is_store || copy->barrier != barrier)
            continue;
        for (uint32_t offset = 0; offset < copy->bytes; offset += CHUNK) {
            uint64_t global;
            int inside = locate_chunk(copy, offset, &global);
            uint32_t shared = shared_chunk(copy, offset);
            memset(block->shared + shared, copy->map.fills_with_nan ? 0xff : 0, CHUNK);
            if (inside > 0) {
                memcpy(block->shared + shared, (const void *)(uintptr_t)global, (size_t)inside);
                end_global_read(warp, copy->in, COPY_ENGINE, 0, global, inside);
            }
            end_write(warp, COPY_ENGINE, ALL_LANES, shared, CHUNK);
        }
        update_mbarrier(warp, find_mbarrier(warp, barrier), COPY_ENGINE, 0, -(int)copy->bytes);
        remove_copy(block, i);
        return true;
    }
    return false;
}

static void stage_store(warp *warp, bulk_copy *copy) {
    copy->staged = malloc(copy->bytes + 1);
    if (!copy->staged)
        fault(warp, OUT_OF_MEMORY, "out of memory");
    for (uint32_t offset = 0; offset < copy->bytes; offset += CHUNK) {
        memcpy(copy->staged + offset, warp->block->shared + shared_chunk(copy, offset), CHUNK);
        end_read(warp, warp->index, shared_chunk(copy, offset), CHUNK);
    }
}

static void land_store(warp *warp, const bulk_copy *copy) {
    const form *form = copy->in->form;
    bool reduces = form->opcode->flags & ATOMIC;
    type element = form->rank > 0 ? (type){copy->map.element_type, 8 * (int)copy->map.strides[0], 1} : form->types[0];
    for (uint32_t offset = 0; offset < copy->bytes; offset += CHUNK) {
        uint64_t global;
        size_t inside = (size_t)locate_chunk(copy, offset, &global),
               step = reduces ? (size_t)byte_size(element) : CHUNK;
        if (inside == 0)
            continue;
        uint8_t *to = (uint8_t *)(uintptr_t)global, before[CHUNK];
        memcpy(before, to, inside);
        if (!reduces)
            memcpy(to, copy->staged + offset, inside);
        for (size_t i = 0; reduces && i < inside; i += step) {
            uint64_t old = 0, value = 0;
            memcpy(&old, to + i, step);
            memcpy(&value, copy->staged + offset + i, step);
            value = combine_atomically(warp, form, element, old, value, true);
            memcpy(to + i, &value, step);
        }
        note_global_write(warp, copy->in, (uint32_t)copy->thread % LANES, global, (int)inside, before, to);
    }
    note_global_change(warp->block->launch);
}

static outcome run_commit(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in;
    EACH_LANE (lane, lanes)
        warp->bulk_groups[lane]++;
    return NEXT;
}

static outcome run_wait(warp *warp, const instruction *in, uint32_t lanes) {
    block *block = warp->block;
    int allowed = (int)uniform(warp, &in->operands[0], lanes, 32);
    for (int i = 0; i < block->bulk_copies.count; i++) {
        bulk_copy *copy = &block->bulk_copies.items[i];
        int lane = copy->thread % LANES;
        if (!copy->is_store || copy->thread / LANES != warp->index || !(lanes >> lane & 1) ||
            copy->group >= warp->bulk_groups[lane] - allowed)
            continue;
        if (!copy->staged)
            stage_store(warp, copy);
        if (!in->form->has[READ]) {
            land_store(warp, copy);
            remove_copy(block, i--);
        }
    }
    return NEXT;
}

/* Once a block ends, its shared memory belongs to the next. */
void retire_bulk_copies(block *block) {
    while (block->bulk_copies.count > 0) {
        const bulk_copy *copy = block->bulk_copies.items;
        warp *issuer = &block->warps[copy->thread / LANES];
        issuer->line = copy->in->line;
        if (!copy->staged)
            fault(issuer, LAUNCH_FAILED, "the block ends without waiting for a bulk copy");
        land_store(issuer, copy);
        remove_copy(block, 0);
    }
}

void discard_bulk_copies(block *block) {
    for (int i = 0; i < block->bulk_copies.count; i++)
        free(block->bulk_copies.items[i].staged);
    free(block->bulk_copies.items);
}

const opcode bulk_opcodes[] = {
    {"cp.async.bulk", run_copy, 3, UNTYPED_OK | HOPPER | ASYNC_PROXY},
    {"cp.async.bulk.tensor", run_copy, 2, UNTYPED_OK | HOPPER | ASYNC_PROXY},
    {"cp.reduce.async.bulk", run_copy, 3, HOPPER | ASYNC_PROXY | ATOMIC},
    {"cp.reduce.async.bulk.tensor", run_copy, 2, UNTYPED_OK | HOPPER | ASYNC_PROXY | ATOMIC},
    {"cp.async.bulk.commit_group", run_commit, 0, UNTYPED_OK | HOPPER},
    {"cp.async.bulk.wait_group", run_wait, 1, UNTYPED_OK | HOPPER},
    {0},
};
