/* select_copies.c: choose the instructions that fill each stage.
 *
 * In a ring that is `by_tma`, one warp copies each tile that turns out regular and aligned:
 *
 *     if <tests> { if warp_id == w { stage_wait; stage_commit bytes=N; tma_copy ... } } else { <the general way> }
 *
 * The general way takes all the role's threads: cp.async where vectors have four bytes or more, and a load and a
 * shared_store where they do not. A copy that would be long loops, with each thread acting as several.
 */
#include <string.h>

#include "analysis/facts.h"
#include "gpu/occupancy.h"
#include "gpu/tensor_map.h"
#include "passes/passes.h"

/* How many vectors a thread copies before it loops, as powers of two. What seldom runs is kept short. */
enum { RARE_VECTOR_BITS = 2, USUAL_VECTOR_BITS = 4 };

typedef struct selector {
    tw_gpu *gpu;
    const tw_facts *facts;
    const bool *is_cheap;
    TW_LIST(tw_tensor_map) maps;
} selector;

static int64_t divisor_of(const selector *self, const tw_value *value) {
    return self->facts[value->id].divisor;
}

/* ---- By every thread ---- */

static bool can_loop(const selector *self, const tw_op *copy) {
    for (int index = TW_VIEW_OFFSETS; index <= TW_VIEW_VALUE; index++)
        if (copy->operands[index]->type.rank && !self->is_cheap[copy->operands[index]->id])
            return false;
    return true;
}

/* Whether only offsets that are usually zero, as from a `%`, keep the vectors short; and each thread can test its own.
 */
static bool may_prove_wide(const selector *self, const tw_op *copy, int widest, tw_threads threads) {
    tw_view view = tw_view_of(copy);
    int axis = copy->attributes.axis, extent = view.type.shape[axis];
    for (int other = 0; other < view.type.rank; other++)
        if (other != axis && view.type.shape[other] > 1 && divisor_of(self, view.stride[other]) < widest)
            return false;
    return extent >= widest && extent <= widest << threads.bits && view.regular->kind != TW_VALUE_CONSTANT &&
           view.offsets->type.rank && view.offsets->type.shape[axis] == tw_element_count(view.offsets->type) &&
           !view.mask->type.rank && tw_is_integer_constant(view.stride[axis], 1) &&
           divisor_of(self, view.begin[axis]) >= widest && tw_dead_elements_are_zero(&view);
}

static void copy_through_registers(tw_cursor *cursor, tw_op *copy, const tw_layout *layout) {
    tw_value *into = copy->operands[TW_VIEW_INTO];
    copy->operands[TW_VIEW_EXPECTED] = tw_integer_constant(cursor->function, TW_BOOL, 0);
    tw_value *tile =
        tw_build(cursor, TW_OP_VIEW_LOAD, into->type, layout, copy->operands, copy->operand_count, &copy->attributes);
    tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){into, tile}, 2, NULL);
    tw_remove(copy);
}

/* Returns whether ordinary stores may write some of the tile. */
static bool copy_by_threads(const selector *self, tw_op *copy, bool is_rare) {
    tw_view view = tw_view_of(copy);
    tw_threads threads = tw_threads_at(self->gpu, copy);
    int axis = copy->attributes.axis, bytes = tw_element_bytes(view.type), widest = TW_VECTOR_BYTES / bytes;
    int run = (int)tw_min(copy->attributes.vector, divisor_of(self, view.begin[axis]));
    bool is_tentative = run < widest && may_prove_wide(self, copy, widest, threads);
    bool is_async = is_tentative || tw_can_copy_asynchronously(self->facts, copy);
    int vector_bits = is_rare ? RARE_VECTOR_BITS : USUAL_VECTOR_BITS;
    if (is_async) {
        copy->attributes.vector = run;
        copy->attributes.realigns = is_tentative;
        if (divisor_of(self, view.end[axis]) >= widest)
            copy->attributes.uncut = is_tentative ? widest : run;
    }
    if (is_tentative || (!is_async && copy->attributes.realigns)) {
        run = widest;
        vector_bits = RARE_VECTOR_BITS;
    }
    tw_cursor cursor = tw_cursor_before(self->gpu->function, copy);
    int trip_bits = (int)tw_min(tw_index_bits(view.type) - tw_log2(run) - vector_bits, TW_THREAD_BITS) - threads.bits;
    if (trip_bits > 0 && can_loop(self, copy)) {
        tw_cursor outside = cursor;
        tw_build_for(&outside, tw_integer_constant(cursor.function, TW_I32, 1 << trip_bits), TW_TRIPS_THREADS, &cursor);
        tw_move_before(copy, cursor.before);
        cursor.before = copy;
        threads.bits += trip_bits;
    }
    tw_layout layout = tw_layout_of_runs(view.type, axis, run, threads);
    if (is_async)
        tw_fix_access_layout(&cursor, copy, &layout);
    else
        copy_through_registers(&cursor, copy, &layout);
    return is_tentative || !is_async;
}

static void fill_by_threads(const selector *self, tw_op *first, tw_op *commit, bool is_rare) {
    for (tw_op *op = first, *next; op != commit; op = next) {
        next = op->next;
        if (op->opcode == TW_OP_ASYNC_COPY)
            commit->attributes.has_stores |= copy_by_threads(self, op, is_rare);
    }
}

/* ---- By TMA ---- */

static int map_number(selector *self, const tw_op *copy) {
    tw_tensor_map map;
    TW_CHECK(self->gpu->arena, tw_describe_tensor_map(copy, &map));
    for (int index = 0; index < self->maps.count; index++)
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding is zeroed */
        if (!memcmp(&self->maps.items[index], &map, sizeof map))
            return index;
    TW_PUSH(self->gpu->arena, self->maps, map);
    memcpy(&self->maps.items[self->maps.count - 1], &map, sizeof map);
    return self->maps.count - 1;
}

/* The rings take the role's warps in turn, so that one ring's wait does not hold up another's copies. */
static int issuing_warp(const selector *self, const tw_op *fill) {
    tw_threads threads = tw_threads_at(self->gpu, fill);
    int count = 0;
    for (const tw_op *ring = fill->operands[0]->op->previous; ring; ring = ring->previous)
        count++;
    return count % (1 << (threads.bits - threads.lane_bits));
}

static void fill_by_tma(selector *self, tw_cursor *cursor, const tw_op *fill, tw_op *first, const tw_op *commit) {
    tw_function *function = cursor->function;
    tw_value *warp = tw_build(cursor, TW_OP_WARP_ID, tw_scalar_type(TW_I32), NULL, NULL, 0, NULL);
    tw_cursor inside;
    tw_build_if(cursor, tw_emit_with_integer(cursor, TW_OP_EQ, warp, issuing_warp(self, fill)), &inside);
    if (first->opcode == TW_OP_STAGE_WAIT)
        tw_emit_op(&inside, TW_OP_STAGE_WAIT, first->operands, 1, NULL);
    tw_op *announcement = tw_emit_op(&inside, TW_OP_STAGE_COMMIT, commit->operands, 1, NULL);
    for (const tw_op *op = first; op != commit; op = op->next) {
        if (op->opcode != TW_OP_ASYNC_COPY)
            continue;
        tw_type type = op->operands[TW_VIEW_VALUE]->type;
        inside.location = op->location;
        tw_value *zeros = tw_emit_zeros(&inside, type);
        tw_op *copy = tw_emit_op(&inside, TW_OP_TMA_COPY, op->operands, op->operand_count,
                                 &(tw_attributes){.axis = op->attributes.axis, .tag = map_number(self, op)});
        copy->operands[TW_VIEW_OFFSETS] = tw_integer_constant(function, TW_I32, 0);
        copy->operands[TW_VIEW_REGULAR] = tw_integer_constant(function, TW_BOOL, 1);
        copy->operands[TW_VIEW_VALUE] = zeros;
        announcement->attributes.bytes += (int)tw_bytes_in_memory(type);
    }
}

static void select_for(selector *self, tw_op *fill) {
    tw_op *commit = tw_commit_of(fill), *first = fill->next;
    if (!fill->operands[0]->op->attributes.by_tma) {
        fill_by_threads(self, first, commit, false);
        return;
    }
    for (tw_op *op = first, *next; op != commit; op = next) {
        next = op->next;
        if (op->opcode == TW_OP_SHARED_VIEW && op == first)
            first = next;
        else if (op->opcode == TW_OP_SHARED_VIEW)
            tw_move_before(op, first);
    }
    tw_cursor cursor = tw_cursor_before(self->gpu->function, first), inside;
    tw_value *test = tw_integer_constant(cursor.function, TW_BOOL, 1);
    bool may_wrap = false;
    for (const tw_op *op = first; op != commit; op = op->next) {
        if (op->opcode == TW_OP_ASYNC_COPY) {
            test = tw_build_tma_test(&cursor, self->facts, test, op);
            may_wrap |= op->operands[TW_VIEW_REGULAR]->kind != TW_VALUE_CONSTANT;
        }
    }
    tw_op *branch = tw_is_integer_constant(test, 1) ? NULL : tw_build_if(&cursor, test, &inside);
    fill_by_tma(self, branch ? &inside : &cursor, fill, first, commit);
    for (tw_op *op = first, *end = commit->next, *next; op != end; op = next) {
        next = op->next;
        tw_remove(op);
        if (branch)
            tw_insert(branch->regions[1], branch->regions[1]->last, op);
    }
    /* A tile that wraps around an edge takes the fallback on every trip, and the whole launch waits for its program. */
    if (branch)
        fill_by_threads(self, first, commit, !may_wrap);
}

void tw_select_copies(tw_gpu *gpu) {
    if (gpu->function->body->first->opcode != TW_OP_RING_ALLOC)
        return;
    selector self = {gpu, tw_analyse_facts(gpu->function), tw_find_rematerialisable(gpu->function), {0}};
    TW_LIST(tw_op *) fills = {0};
    TW_WALK (op, gpu->function->body)
        if (op->attributes.fills)
            TW_PUSH(gpu->arena, fills, op);
    for (int index = 0; index < fills.count; index++)
        select_for(&self, fills.items[index]);
    tw_remove_dead_code(gpu->function);
}
