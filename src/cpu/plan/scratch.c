/* scratch.c: give each buffer an offset in the thread's scratch memory, by a linear scan with first fit.
 *
 * Buffers whose lives do not overlap share memory, so that a program's working set stays in the cache.
 */
#include "cpu/abi.h"
#include "cpu/plan/stages.h"

typedef struct block {
    int64_t offset, bytes;
    int last;
} block;

typedef TW_LIST(block) blocks;

static int64_t tile_bytes(tw_type type) {
    return tw_round_up(tw_element_count(type) * tw_carrier_bytes(type), TW_CPU_SCRATCH_ALIGNMENT);
}

/* Put a block in the lowest gap among those still live, which are kept in order of offset. */
static int64_t reserve(tw_cpu_plan *plan, blocks *live, int64_t bytes, int first, int last) {
    int kept = 0, place = 0;
    for (int index = 0; index < live->count; index++)
        if (live->items[index].last >= first)
            live->items[kept++] = live->items[index];
    live->count = kept;
    block fresh = {.bytes = bytes, .last = last};
    for (; place < kept && live->items[place].offset - fresh.offset < bytes; place++)
        fresh.offset = live->items[place].offset + live->items[place].bytes;
    TW_PUSH(plan->function->arena, *live, fresh);
    for (int index = kept; index > place; index--)
        live->items[index] = live->items[index - 1];
    live->items[place] = fresh;
    plan->scratch_bytes = tw_max(plan->scratch_bytes, fresh.offset + bytes);
    return fresh.offset;
}

bool tw_needs_buffer(const tw_placement *placement) {
    if (placement->alias_of || placement->storage == TW_IN_VARIABLE)
        return false;
    if (placement->storage == TW_IN_PLACE_VIEW)
        return placement->is_copied || placement->may_be_copied;
    return placement->is_stored || !placement->step->is_nest;
}

void tw_cpu_allocate_scratch(tw_cpu_plan *plan) {
    tw_arena *arena = plan->function->arena;
    int *last = TW_NEW(arena, int, plan->function->value_count);
    bool *is_placed = TW_NEW(arena, bool, plan->function->value_count);
    TW_LIST(tw_value *) tiles = {0};
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        for (int member = 0; member < step->ops.count; member++) {
            const tw_op *op = step->ops.items[member];
            for (int index = 0; index < op->result_count; index++) {
                tw_value *value = op->results[index];
                const tw_placement *placement = tw_placed(plan, value);
                if (!tw_needs_buffer(placement))
                    continue;
                int *end = &last[tw_buffer_owner(plan, value)->id];
                *end = (int)tw_max(*end, tw_max(placement->last_read, step->end));
                TW_PUSH(arena, tiles, value);
            }
        }
    }
    blocks live = {0};
    for (int position = 0, next = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        for (; next < tiles.count && tw_placed(plan, tiles.items[next])->step == step; next++) {
            const tw_value *owner = tw_buffer_owner(plan, tiles.items[next]);
            if (!is_placed[owner->id])
                tw_placed(plan, owner)->offset =
                    reserve(plan, &live, tile_bytes(owner->type), position, last[owner->id]);
            is_placed[owner->id] = true;
        }
        if (step->store && tw_is_staged_store(step->store))
            step->staging_offset = reserve(plan, &live, tile_bytes(tw_view_of(step->store).type), position, position);
    }
}
