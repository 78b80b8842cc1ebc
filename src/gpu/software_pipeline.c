/* software_pipeline.c: in a kernel with no producer, start each fill as early as it can be.
 *
 * In a loop whose ring has D buffers, a prologue fills them all. Each later trip refills the one that the trip before
 * has released:
 *
 *     for t < n { fill(t); use(t) }    becomes    for t < min(n, D) { fill(t) }
 *                                                 for t < n { if 0 < t <= n - D { fill(t + D - 1) }; use(t) }
 *
 * Prologues, and fills that stand in no loop, then move up their region, so that their latencies overlap.
 */
#include "gpu/motion.h"
#include "passes/passes.h"

/* A refill waits until every warp has released the last trip's stage, so at the top of a trip it keeps the warps in
 * step. Later on it lets them drift apart, and one's arithmetic then overlaps another's dots. It needs a dot after it,
 * or a third buffer, to hide its own time behind.
 *
 * A warpgroup's dot on two buffers may run on into the next trip, and then its stage is released only once that trip's
 * dot has started. So the refill comes after that dot. */
static tw_op *refill_place(const tw_op *fill) {
    int depth = fill->operands[0]->op->attributes.stages;
    tw_op *top = fill->parent->first, *end = fill->parent->last, *first = NULL, *last = NULL;
    TW_EACH_OP (op, fill->parent) {
        last = tw_is_mma(op) ? op : last;
        first = first ? first : last;
    }
    if (!last || depth == 1 || last->attributes.unit == TW_UNIT_THREAD)
        return top;
    if (last->attributes.unit == TW_UNIT_WARP)
        return first != last ? first->next : depth > 2 ? end : top;
    return tw_is_shared(last->operands[0]) && last->operands[2]->region == fill->parent ? end : top;
}

static void add_refill(tw_function *function, tw_op *fill, tw_op *loop, int depth) {
    tw_cursor cursor = tw_cursor_before(function, refill_place(fill)), inside;
    tw_value *trip = loop->regions[0]->arguments.items[0];
    tw_value *is_later = tw_emit_with_integer(&cursor, TW_OP_NE, trip, 0);
    tw_value *remaining = tw_emit_binary(&cursor, TW_OP_SUB, loop->operands[0], trip);
    tw_value *exists = tw_emit_binary(&cursor, TW_OP_LE, tw_constant(function, trip->type, (uint64_t)depth), remaining);
    tw_build_if(&cursor, tw_emit_binary(&cursor, TW_OP_AND, is_later, exists), &inside);
    /* The mask tells the analyses that the sum does not wrap. */
    tw_value *ahead = tw_emit_with_integer(&inside, TW_OP_ADD, trip, depth - 1);
    ahead = tw_emit_with_integer(&inside, TW_OP_AND, ahead, tw_element_bits(trip->type) == 32 ? INT32_MAX : INT64_MAX);
    tw_copy_for_trip(&inside, fill, tw_commit_of(fill), loop, ahead);
}

/* Returns the prologue. */
static tw_op *rotate(tw_function *function, tw_op *fill) {
    tw_op *loop = fill->parent->owner, *commit = tw_commit_of(fill);
    int depth = fill->operands[0]->op->attributes.stages;
    tw_cursor cursor = tw_cursor_before(function, loop), inside;
    tw_op *prologue = tw_build_for(&cursor, tw_emit_with_integer(&cursor, TW_OP_MIN, loop->operands[0], depth),
                                   TW_TRIPS_ORDINARY, &inside);
    tw_copy_for_trip(&inside, fill, commit, loop, prologue->regions[0]->arguments.items[0]);
    if (tw_constant_trips(loop) < 0 || tw_constant_trips(loop) > depth)
        add_refill(function, fill, loop, depth);
    for (tw_op *op = fill, *end = commit->next; op != end; op = op->next)
        tw_remove(op);
    return prologue;
}

static tw_origins origins_read(const tw_origins *origins, tw_op *fill) {
    tw_origins read = 0;
    for (const tw_op *op = fill, *commit = tw_commit_of(fill); op != commit; op = op->next)
        read |= tw_is_copy(op) ? tw_origins_of_view(origins, op) : 0;
    return read;
}

static bool uses_ring(const tw_op *op, const tw_value *ring) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (nested, op->regions[side])
            if (nested->opcode == TW_OP_STAGE_NEXT && nested->operands[0] == ring)
                return true;
    return false;
}

/* A ring that loops share has no room for a prologue until the loop before has read its stages. */
static const tw_op *after_earlier_loops(const tw_op *first, const tw_op *limit, const tw_value *ring) {
    for (const tw_op *op = first; op != limit && op->previous; op = op->previous)
        if (uses_ring(op->previous, ring))
            return op;
    return limit;
}

typedef struct early_fill {
    tw_op *first, *last;
    tw_origins read;
    const tw_value *ring;
} early_fill;

void tw_software_pipeline(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    if (function->body->first->opcode != TW_OP_RING_ALLOC || tw_roles_of(function))
        return;
    const tw_origins *origins = tw_analyse_origins(function);
    TW_LIST(early_fill) fills = {0};
    TW_WALK (op, function->body)
        if (op->attributes.fills)
            TW_PUSH(gpu->arena, fills, (early_fill){op, tw_commit_of(op), origins_read(origins, op), op->operands[0]});
    for (int index = 0; index < fills.count; index++)
        if (fills.items[index].first->attributes.is_early)
            fills.items[index].first = fills.items[index].last = rotate(function, fills.items[index].first);
    origins = tw_analyse_origins(function);
    for (int index = 0; index < fills.count; index++) {
        early_fill fill = fills.items[index];
        /* The fills of a region keep their order, so that what is needed first arrives first. */
        const tw_op *limit = tw_after_rings(function);
        for (int earlier = 0; earlier < index; earlier++)
            limit = fills.items[earlier].last->parent == fill.first->parent ? fills.items[earlier].last->next : limit;
        limit = after_earlier_loops(fill.first, limit, fill.ring);
        tw_move_up(function, fill.first, fill.last,
                   tw_earliest_place(function, fill.first, fill.last, limit, origins, fill.read));
    }
    tw_remove_dead_code(function);
}
