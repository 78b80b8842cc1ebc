/* prefetch.c: in a loop whose loads go through no ring, ask the L2 cache for the next trip's tiles.
 *
 * A loop that loads, reduces and stores waits for memory once a trip, and big tiles leave few other blocks to fill the
 * wait. A prefetch overlaps it with this trip's work, and takes no registers. It changes no result.
 */
#include "gpu/motion.h"
#include "passes/passes.h"

enum { SMALLEST_BYTES = 2048, LARGE_BYTES = 32768, MOST_PREFETCHES = 32 };

static void prefetch_after(const tw_gpu *gpu, tw_op *load, const tw_op *loop) {
    tw_function *function = gpu->function;
    tw_cursor cursor = tw_cursor_before(function, load->next);
    tw_value *next = tw_emit_with_integer(&cursor, TW_OP_ADD, loop->regions[0]->arguments.items[0], 1);
    tw_op *prefetch = tw_copy_for_trip(&cursor, load, load, loop, next);
    prefetch->opcode = TW_OP_PREFETCH;
    prefetch->result_count = 0;
    cursor.before = prefetch;
    tw_view view = tw_view_of(prefetch);
    tw_value *exists = tw_emit_binary(&cursor, TW_OP_LT, next, loop->operands[0]);
    prefetch->operands[TW_VIEW_AXES + 2] =
        tw_emit_ternary(&cursor, TW_OP_SELECT, exists, view.end[0], tw_integer_constant(function, TW_I32, 0));
    int line = TW_LINE_BYTES / tw_element_bytes(view.type);
    tw_layout layout = tw_layout_of_runs(view.type, load->attributes.axis, line, tw_consumer_threads(gpu));
    prefetch->attributes = (tw_attributes){.axis = load->attributes.axis, .vector = line};
    tw_fix_access_layout(&cursor, prefetch, &layout);
}

static bool is_worth_prefetching(tw_function *function, const tw_op *op) {
    const tw_op *loop = op->parent->owner;
    if (op->opcode != TW_OP_VIEW_LOAD || !op->results[0]->type.rank || tw_is_volatile(op) || !loop ||
        loop->opcode != TW_OP_FOR)
        return false;
    tw_view view = tw_view_of(op);
    int axis = op->attributes.axis, bytes = tw_element_bytes(view.type);
    if (!tw_is_integer_constant(view.stride[axis], 1) || view.type.shape[axis] * bytes < TW_LINE_BYTES ||
        tw_element_count(view.type) * bytes < SMALLEST_BYTES || !tw_value_is_inside(view.base, loop) ||
        view.offsets->type.rank || view.mask->type.rank)
        return false;
    /* A loop that only reads small tiles has enough neighbours to keep memory busy, and a prefetch slows it. */
    return (tw_element_count(view.type) * bytes >= LARGE_BYTES || tw_touches_memory(loop, TW_OP_WRITES)) &&
           tw_follows_from_trip(function, op, loop);
}

void tw_add_prefetches(tw_gpu *gpu) {
    int count = 0;
    if (tw_roles_of(gpu->function) || !tw_knob("pref", 1))
        return;
    TW_WALK (op, gpu->function->body) {
        if (count < MOST_PREFETCHES && is_worth_prefetching(gpu->function, op)) {
            prefetch_after(gpu, op, op->parent->owner);
            count++;
        }
    }
    if (count)
        tw_remove_dead_code(gpu->function);
}
