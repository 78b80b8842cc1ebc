/* queries.h: small questions about IR at the GPU level, and small ways to build it, that many passes share. */
#ifndef TW_GPU_QUERIES_H
#define TW_GPU_QUERIES_H

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "gpu/gpu.h"
#include "gpu/layout.h"
#include "ir/emit.h"
#include "ir/view.h"

enum {
    TW_LINE_BYTES = 128,      /* of a cache line, and of one row of shared memory's banks */
    TW_SWIZZLE_PERIOD = 1024, /* TMA and warpgroup dots swizzle by address, so their tiles are aligned to this */
    TW_MBARRIER_BYTES = 8,
    TW_LEAST_SCRATCH = 8192, /* what a conversion may always take, for one round */
    TW_MOST_SCRATCH = 32768
};

enum { TW_MMA_HOME = 3 }; /* the operand of an mma_async in whose registers it sums, if it has one */
enum { TW_REGISTERS_AT_LAUNCH, TW_CONSUMER_REGISTERS, TW_PRODUCER_REGISTERS }; /* the list of warp_specialise */

/* ---- Structure ---- */

/* The kernel's warp_specialise op, or NULL. */
tw_op *tw_roles_of(const tw_function *function);
/* The first op after the ring_allocs, with which a kernel begins. */
tw_op *tw_after_rings(const tw_function *function);
bool tw_is_in_producer(const tw_op *op);
/* The threads that run `op`. */
tw_threads tw_threads_at(const tw_gpu *gpu, const tw_op *op);
tw_threads tw_consumer_threads(const tw_gpu *gpu);
/* `op` or the op around it that stands directly in `region`. */
tw_op *tw_ancestor_in(const tw_region *region, tw_op *op);
/* Whether `op` lies in a combiner or a map's function. */
bool tw_is_in_scalar_region(const tw_op *op);
/* Whether `op` is the branch that only one warp of the role takes. */
bool tw_is_for_one_warp(const tw_op *op);
/* Whether a combiner or a map's function has only pure ops, so that it can neither hang nor fault. */
bool tw_is_safe_on_any_input(const tw_region *region);
/* Whether `op` or anything in its regions has this opcode. */
bool tw_contains(const tw_op *op, tw_opcode opcode);
bool tw_has_mma(const tw_function *function);

static inline bool tw_is_control(const tw_op *op) {
    return tw_is_loop(op) || op->opcode == TW_OP_IF || op->opcode == TW_OP_WARP_SPECIALISE;
}

static inline bool tw_is_mma(const tw_op *op) {
    return op->opcode == TW_OP_MMA || op->opcode == TW_OP_MMA_ASYNC;
}

/* The trip count of a `for`, if it is a constant; else -1. */
static inline int64_t tw_constant_trips(const tw_op *loop) {
    bool is_known = loop->opcode == TW_OP_FOR && loop->operands[0]->kind == TW_VALUE_CONSTANT;
    return is_known ? tw_max(tw_constant_integer(loop->operands[0]), 0) : -1;
}

/* What `value` is a transpose or a reshape of, or itself. */
tw_value *tw_before_rearranging(tw_value *value);
/* From an index of `value` to the matching one of that. */
tw_bit_map tw_rearranging_map(tw_value *value);

static inline bool tw_is_warpgroup_dot(const tw_op *op) {
    return op->opcode == TW_OP_MMA && op->attributes.unit == TW_UNIT_WARPGROUP;
}

/* ---- Views ---- */

static inline tw_origins tw_origins_of_view(const tw_origins *origins, const tw_op *view) {
    return origins[view->operands[view->attributes.byte_offsets ? TW_VIEW_OFFSETS : TW_VIEW_BASE]->id];
}

static inline bool tw_dead_elements_are_zero(const tw_view *view) {
    return tw_is_zero(view->value);
}

/* Whether threads can copy a coalesced view to shared memory without passing it through registers. */
bool tw_can_copy_asynchronously(const tw_facts *facts, const tw_op *access);

static inline bool tw_releases(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_ATOMIC &&
           (op->attributes.ordering == TW_ACQUIRE_RELEASE || op->attributes.ordering == TW_RELEASE);
}

/* A program that ignores an atomic's result cannot tell which release it has seen, so it has nothing to acquire. */
static inline bool tw_acquires(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_ATOMIC && op->result_count &&
           (op->attributes.ordering == TW_ACQUIRE_RELEASE || op->attributes.ordering == TW_ACQUIRE);
}

/* The register bits of `layout` that make up the vectors which a coalesced view moves. */
uint32_t tw_vector_mask(const tw_op *view, int most, const tw_layout *layout);
/* Whether a load in this layout takes aligned 16-byte chunks and shifts them into place. */
bool tw_realigns_in(const tw_op *view, const tw_layout *layout);

/* ---- Places ---- */

/* A scalar's has no bits. */
static inline tw_layout tw_layout_of(const tw_value *value) {
    return value->place ? value->place->layout : (tw_layout){0};
}

/* Whether `value` is a tile that threads hold. */
static inline bool tw_is_in_registers(const tw_value *value) {
    return value->type.rank && !tw_is_shared(value);
}

static inline bool tw_is_allocation(const tw_op *op) {
    return op->opcode == TW_OP_SHARED_ALLOC || op->opcode == TW_OP_RING_ALLOC;
}

/* The tile in whose shape and layout an op works, or NULL if it has only scalars. */
const tw_value *tw_working_tile(const tw_op *op);
tw_value *tw_place_in_registers(tw_function *function, tw_value *value, const tw_layout *layout);
tw_value *tw_place_in_shared(tw_function *function, tw_value *value, const tw_bit_map *offsets);
/* What a shared_view is a view of, or the value itself. */
static inline const tw_value *tw_buffer_of(const tw_value *value) {
    while (tw_defined_by(value, TW_OP_SHARED_VIEW))
        value = value->op->operands[0];
    return value;
}

/* The stage_next or stage_none that a value in shared memory is part of, or NULL. For one that a loop carries, it is
 * that of the first trip. */
tw_op *tw_stage_of(const tw_value *value);
/* The shared_alloc or ring_alloc that it is part of. */
tw_op *tw_allocation_of(const tw_value *value);
/* Whether `op` takes part in filling a stage. */
bool tw_is_fill(const tw_op *op);
/* The commit that ends the run of ops which a filling stage_next begins, until select_copies has run. */
tw_op *tw_commit_of(tw_op *fill);
/* A ring has a "full" and an "empty" mbarrier for each stage, and two more at which the blocks of a cluster meet. */
static inline int tw_mbarrier_bytes(const tw_op *ring) {
    return 2 * (ring->attributes.stages + ring->attributes.multicast) * TW_MBARRIER_BYTES;
}

int tw_allocation_bytes(const tw_op *allocation);
/* The end of the last allocation, once they have offsets. */
int tw_shared_bytes(const tw_function *function);

/* ---- Building. Nothing here folds, since folding knows nothing of places. ---- */

/* An op with one result, which gets `layout` unless that is NULL. */
tw_value *tw_build(tw_cursor *cursor, tw_opcode opcode, tw_type type, const tw_layout *layout,
                   tw_value *const *operands, int count, const tw_attributes *attributes);
tw_value *tw_build_buffer(tw_cursor *cursor, tw_type type, const tw_bit_map *offsets);
tw_value *tw_build_shared_view(tw_cursor *cursor, tw_value *buffer, tw_type type, const tw_bit_map *offsets,
                               int offset);
tw_op *tw_build_barrier_among(tw_cursor *cursor, tw_among among, int tag);
/* Each of these gives its regions their yields, and leaves `inside` at the end of the first. */
tw_op *tw_build_if(tw_cursor *cursor, tw_value *condition, tw_cursor *inside);
tw_op *tw_build_for(tw_cursor *cursor, tw_value *count, tw_trips trips, tw_cursor *inside);
/* Settle the layout of a copy or a prefetch, whose dead elements are zeros, ahead of assign_layouts. */
void tw_fix_access_layout(tw_cursor *cursor, tw_op *view, const tw_layout *layout);
/* `count` elements along one axis, and the whole of the others. */
tw_value *tw_emit_part(tw_cursor *cursor, tw_value *tile, int axis, int start, int step, int count);
/* Make the ops of a scalar region run only where `condition` holds, and yield `otherwise` elsewhere. The condition is
 * an argument, or the last of the ops that stay outside. */
void tw_guard_region(tw_function *function, tw_region *region, tw_value *condition, tw_value **otherwise);
/* `left op number`, in the layout of `left`. Of the comparisons, only `ne`. */
tw_value *tw_build_with_integer(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number);
/* A bool goes through shared memory as an integer; anything else as it is. */
static inline tw_type tw_storable_type(tw_type type) {
    return tw_is_bool(type) ? tw_with_scalar(type, TW_I16) : type;
}

tw_value *tw_build_storable(tw_cursor *cursor, tw_value *value);
tw_value *tw_build_restored(tw_cursor *cursor, tw_value *value, tw_type original);

static inline tw_attributes tw_part_attributes(uint32_t mask, uint32_t value) {
    return (tw_attributes){.list = {(int32_t)mask, (int32_t)value}};
}

void tw_move_before(tw_op *op, tw_op *before);

#endif
