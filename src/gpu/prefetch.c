/* prefetch.c: in a loop whose loads go through no ring, ask the L2 cache for the next trip's tiles.
 *
 * A loop that loads, reduces and stores waits for memory once a trip, and big tiles leave few other blocks to fill the
 * wait. A prefetch overlaps it with this trip's work, and takes no registers. It changes no result.
 */
#include "gpu/motion.h"
#include "gpu/programs.h"
#include "passes/passes.h"

enum {
    SMALLEST_BYTES = 2048,
    LARGE_BYTES = 32768,
    MOST_PREFETCHES = 32,
    FEW_PROGRAMS = 768,
    MOST_BYTES_AHEAD = 10 << 20 /* in the whole grid */
};

/* A tile that turns out not to be regular is left out. */
static void add_prefetch(const tw_gpu *gpu, tw_cursor cursor, tw_op *load, tw_value *next) {
    tw_op *prefetch = tw_copy_for_trip(&cursor, load, load, load->parent->owner, next);
    prefetch->opcode = TW_OP_PREFETCH;
    prefetch->result_count = 0;
    prefetch->operands[TW_VIEW_OFFSETS] = tw_integer_constant(gpu->function, TW_I32, 0);
    tw_view view = tw_view_of(prefetch);
    cursor.before = prefetch;
    prefetch->operands[TW_VIEW_AXES + 2] = tw_emit_ternary(&cursor, TW_OP_SELECT, view.regular, view.end[0],
                                                           tw_integer_constant(gpu->function, TW_I32, 0));
    prefetch->operands[TW_VIEW_REGULAR] = tw_integer_constant(gpu->function, TW_BOOL, 1);
    int line = TW_LINE_BYTES / tw_element_bytes(view.type);
    tw_layout layout = tw_layout_of_runs(view.type, load->attributes.axis, line, tw_consumer_threads(gpu));
    prefetch->attributes = (tw_attributes){.axis = load->attributes.axis, .vector = line};
    tw_fix_access_layout(&cursor, prefetch, &layout);
}

static bool can_prefetch(tw_function *function, const tw_op *op) {
    const tw_op *loop = op->parent->owner;
    if (op->opcode != TW_OP_VIEW_LOAD || !op->results[0]->type.rank || tw_is_volatile(op))
        return false;
    tw_view view = tw_view_of(op);
    int axis = op->attributes.axis;
    return tw_is_integer_constant(view.stride[axis], 1) &&
           view.type.shape[axis] * tw_element_bytes(view.type) >= TW_LINE_BYTES &&
           tw_value_is_inside(view.base, loop) && !tw_is_integer_constant(view.regular, 0) && !view.mask->type.rank &&
           tw_follows_from_trip(function, op, loop);
}

/* A loop that only reads small tiles has enough neighbours to keep memory busy, and a prefetch slows it. */
static bool is_large(const tw_op *load) {
    int64_t bytes = tw_bytes_in_memory(load->results[0]->type);
    return bytes >= (tw_touches_memory(load->parent->owner, TW_OP_WRITES) ? SMALLEST_BYTES : LARGE_BYTES);
}

static tw_value *build_program_count(tw_function *function) {
    tw_cursor cursor = tw_cursor_before(function, tw_after_rings(function));
    tw_value *programs = tw_integer_constant(function, TW_I64, 1);
    for (int axis = 0; axis < 3; axis++) {
        tw_value *count = tw_build_grid_value(&cursor, TW_OP_PROGRAM_COUNT, axis);
        programs = tw_emit_binary(&cursor, TW_OP_MUL, programs, tw_emit_convert(&cursor, count, TW_I64));
    }
    return programs;
}

/* A large grid has other blocks to fill the wait, and its prefetches would evict one another. One branch holds all of a
 * trip's prefetches, so that such a grid pays for none. It comes first: in the middle it costs the loop registers. */
static void prefetch_next_trip(const tw_gpu *gpu, tw_op *const *loads, int count) {
    const tw_op *loop = loads[0]->parent->owner;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += tw_bytes_in_memory(loads[i]->results[0]->type);
    int64_t most_programs = tw_min(FEW_PROGRAMS, MOST_BYTES_AHEAD / tw_max(bytes, 1));
    tw_cursor cursor = tw_cursor_before(gpu->function, loop->regions[0]->first), inside;
    tw_value *is_grid_small =
        tw_emit_with_integer(&cursor, TW_OP_LE, build_program_count(gpu->function), most_programs);
    tw_value *next = tw_emit_with_integer(&cursor, TW_OP_ADD, loop->regions[0]->arguments.items[0], 1);
    tw_value *exists = tw_emit_binary(&cursor, TW_OP_LT, next, loop->operands[0]);
    tw_build_if(&cursor, tw_emit_binary(&cursor, TW_OP_AND, exists, is_grid_small), &inside);
    for (int i = 0; i < count; i++)
        add_prefetch(gpu, inside, loads[i], next);
}

void tw_add_prefetches(tw_gpu *gpu) {
    int total = 0;
    if (tw_roles_of(gpu->function))
        return;
    TW_WALK (loop, gpu->function->body) {
        tw_op *loads[MOST_PREFETCHES];
        int count = 0;
        /* A small load that follows a large one would be the trip's only wait. */
        for (tw_op *op = loop->opcode == TW_OP_FOR ? loop->regions[0]->first : NULL; op; op = op->next)
            if (total + count < MOST_PREFETCHES && can_prefetch(gpu->function, op) && (count || is_large(op)))
                loads[count++] = op;
        if (count)
            prefetch_next_trip(gpu, loads, count);
        total += count;
    }
    if (total)
        tw_remove_dead_code(gpu->function);
}
