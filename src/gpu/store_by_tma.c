/* store_by_tma.c: where a block computes one product after another, let TMA store each while the next is under way.
 *
 *     for {                             %buffer = shared_alloc
 *         %sums = for { mma }           for {
 *         view_store %c, %sums   =>         %sums = for { mma }
 *     }                                     store_wait %buffer; shared_store %buffer, %sums
 *                                           if <tests> { tma_store %c from=%buffer } else { shared_load; view_store }
 *                                       }
 *                                       store_wait %buffer
 *
 * All blocks finish their tiles at about the same time, and threads that stored for themselves would wait for the L2
 * cache with the tensor cores idle. The buffer must fit beside the rings. Needs layouts.
 */
#include "gpu/lifetimes.h"
#include "gpu/programs.h"
#include "gpu/tensor_map.h"
#include "ir/world.h"
#include "passes/passes.h"

enum { SMALLEST_BYTES = 16384 };

/* The outermost loop around the store, if the store comes after a loop of dots that runs again later. */
static tw_op *loop_of_products(const tw_op *store) {
    tw_op *outermost = NULL;
    bool follows_dots = false;
    for (const tw_op *op = store; op->parent->owner->opcode != TW_OP_WARP_SPECIALISE; op = op->parent->owner) {
        for (const tw_op *before = op->previous; before && !outermost; before = before->previous)
            follows_dots |= tw_is_control(before) && tw_contains(before, TW_OP_MMA);
        outermost = tw_is_loop(op->parent->owner) ? op->parent->owner : outermost;
    }
    return follows_dots ? outermost : NULL;
}

/* Whether nothing in the kernel can tell when the store happens. A wait for a signal publishes nothing. */
static bool may_be_late(const tw_function *function, const tw_origins *origins, const tw_op *store) {
    tw_origins written = tw_origins_of_view(origins, store);
    TW_WALK (op, function->body) {
        tw_origins reached = tw_is_view_op(op) && op != store ? tw_origins_of_view(origins, op) : 0;
        bool is_own_barrier = op->opcode == TW_OP_BARRIER && !op->attributes.by_user;
        if (((reached | written) & TW_UNKNOWN_ORIGIN) || (reached & written) || tw_releases(op) ||
            (tw_shows_order(op) && !is_own_barrier && !tw_is_service(op, TW_SERVICE_WAIT)))
            return false;
    }
    return true;
}

static bool has_room(const tw_gpu *gpu, int64_t bytes) {
    const tw_span *positions = tw_number_ops(gpu->function);
    const int *in_use = tw_shared_bytes_in_use(gpu->function, positions);
    int peak = 0;
    for (int position = 0; position <= positions[gpu->function->body->last->id].last; position++)
        peak = (int)tw_max(peak, in_use[position]);
    return peak + bytes + TW_LEAST_SCRATCH <= tw_free_shared_budget(gpu, peak);
}

static bool suits_tma(const tw_gpu *gpu, const tw_facts *facts, const tw_op *op) {
    tw_tensor_map map;
    if (op->opcode != TW_OP_VIEW_STORE || op->attributes.is_volatile || op->attributes.byte_offsets)
        return false;
    tw_type type = op->operands[TW_VIEW_VALUE]->type;
    return tw_bytes_in_memory(type) >= SMALLEST_BYTES && tw_describe_tensor_map(op, &map) && tw_row_axis(op) >= 0 &&
           tw_rows_are_aligned(facts, op) && has_room(gpu, tw_bytes_in_memory(type));
}

static void build_wait(tw_function *function, tw_op *before, tw_value *buffer) {
    tw_cursor cursor = tw_cursor_before(function, before);
    tw_emit_op(&cursor, TW_OP_STORE_WAIT, &buffer, 1, NULL);
}

static void rewrite(tw_function *function, const tw_facts *facts, tw_op *store, tw_op *loop, int map_number) {
    tw_value *stored = store->operands[TW_VIEW_VALUE];
    tw_value *tile = tw_defined_by(stored, TW_OP_CONVERT) ? stored->op->operands[0] : stored;
    tw_bit_map offsets = tw_swizzled_map(tile->type, store->attributes.axis);
    tw_cursor cursor = tw_cursor_before(function, loop), inside;
    tw_value *buffer = tw_build_buffer(&cursor, tile->type, &offsets);
    build_wait(function, store, buffer);
    build_wait(function, loop->next, buffer);
    cursor = tw_cursor_before(function, store);
    tw_emit_op(&cursor, TW_OP_SHARED_STORE, (tw_value *[]){buffer, tile}, 2, NULL);
    tw_value *test = tw_build_tma_test(&cursor, facts, tw_integer_constant(function, TW_BOOL, 1), store);
    const tw_op *branch = tw_is_integer_constant(test, 1) ? NULL : tw_build_if(&cursor, test, &inside);
    tw_op *copy = tw_emit_op(branch ? &inside : &cursor, TW_OP_TMA_STORE, store->operands, store->operand_count,
                             &(tw_attributes){.axis = store->attributes.axis, .tag = map_number});
    copy->operands[TW_VIEW_OFFSETS] = tw_integer_constant(function, TW_I32, 0);
    copy->operands[TW_VIEW_REGULAR] = tw_integer_constant(function, TW_BOOL, 1);
    copy->operands[TW_VIEW_VALUE] = tile;
    copy->operands[TW_VIEW_INTO] = buffer;
    tw_remove(store);
    if (!branch)
        return;
    cursor = tw_cursor_before(function, branch->regions[1]->last);
    cursor.location = store->location;
    store->operands[TW_VIEW_VALUE] =
        tw_build(&cursor, TW_OP_SHARED_LOAD, tile->type, &stored->place->layout, &buffer, 1, NULL);
    tw_insert(cursor.region, cursor.before, store);
    /* The program's next trip may store to the same place by TMA. */
    if (tw_enclosing_loop(store))
        tw_emit_op(&cursor, TW_OP_FENCE, NULL, 0, &(tw_attributes){.fence = TW_FENCE_ASYNC});
}

void tw_store_by_tma(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_op *roles = tw_roles_of(function);
    if (!roles || !gpu->target->has_tma || gpu->options->is_plain)
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    const tw_origins *origins = tw_analyse_origins(function);
    int map_count = 0;
    TW_WALK (op, roles->regions[1])
        map_count = (int)tw_max(map_count, op->opcode == TW_OP_TMA_COPY ? op->attributes.tag + 1 : 0);
    /* A wait is for all of a thread's stores, so a second would wait for the first at once. */
    TW_WALK (op, roles->regions[0]) {
        if (map_count < TW_MAX_TENSOR_MAPS && suits_tma(gpu, facts, op) && loop_of_products(op) &&
            may_be_late(function, origins, op)) {
            rewrite(function, facts, op, loop_of_products(op), map_count);
            tw_remove_dead_code(function);
            return;
        }
    }
}
