/* shared.c: accesses to shared memory within one role, and warpgroup dots while they run. */
#include "gpu/check/check.h"
#include "gpu/mma.h"

enum { WARP_HAS_MET = 1, IS_FENCED = 2 }; /* a path's state */

const tw_value *tw_buffer_written_by(const tw_op *op) {
    if (tw_is_copy(op))
        return op->operands[TW_VIEW_INTO];
    return op->opcode == TW_OP_SHARED_STORE || op->opcode == TW_OP_SHARED_COUNT ? op->operands[0] : NULL;
}

const tw_value *tw_buffer_read_by(const tw_op *op, int index) {
    bool reads = tw_is_mma(op) || op->opcode == TW_OP_SHARED_LOAD || op->opcode == TW_OP_SHARED_GATHER;
    return reads && index < op->operand_count && tw_is_shared(op->operands[index]) ? op->operands[index] : NULL;
}

bool tw_buffers_overlap(const tw_value *one, const tw_value *other) {
    const tw_op *first = tw_allocation_of(one), *second = tw_allocation_of(other);
    return tw_max(first->attributes.offset, second->attributes.offset) <
           tw_min(first->attributes.offset + tw_allocation_bytes(first),
                  second->attributes.offset + tw_allocation_bytes(second));
}

/* Whether two accesses, of which one writes, may touch the same byte. A ring's own are left to check/stages.c. */
static bool collide(const tw_value *one, const tw_value *other) {
    return one && other && tw_buffers_overlap(one, other) &&
           !(tw_stage_of(one) && tw_allocation_of(one) == tw_allocation_of(other));
}

/* ---- Which warps touch which bytes ---- */

typedef struct touch {
    const tw_op *op;
    const tw_value *buffer;
} touch;

/* False if any thread may touch any element. */
static bool find_layout(const tw_gpu *gpu, touch access, tw_layout *layout) {
    const tw_op *op = access.op;
    if (op->opcode == TW_OP_MMA) {
        tw_mma_layout whole = tw_mma_layout_of(op);
        *layout = tw_fragment_layout(gpu->target, op, &whole, access.buffer != op->operands[0]);
        return op->operands[0] != op->operands[1];
    }
    *layout = tw_layout_of(op->opcode == TW_OP_SHARED_LOAD ? op->results[0] : op->operands[op->operand_count - 1]);
    return op->opcode == TW_OP_SHARED_LOAD || op->opcode == TW_OP_SHARED_STORE;
}

/* Gaussian elimination over GF(2): add a vector to a basis, and return what was new in it. */
static uint64_t add_to_basis(uint64_t *basis, uint64_t vector) {
    while (vector && basis[63 - __builtin_clzll(vector)])
        vector ^= basis[63 - __builtin_clzll(vector)];
    if (vector)
        basis[63 - __builtin_clzll(vector)] = vector;
    return vector;
}

/* Each access is a linear space of (offset, warp) pairs. The same byte is touched by two different warps only if the
 * two spaces together hold a pair whose offset is 0 and whose warp is not. Bytes a whole period apart count as one. */
static bool stays_in_warps(const tw_gpu *gpu, touch first, touch second) {
    tw_threads threads = tw_threads_at(gpu, first.op);
    int distance =
        tw_allocation_of(first.buffer)->attributes.offset - tw_allocation_of(second.buffer)->attributes.offset;
    uint64_t basis[64] = {0}, period = tw_lowest_bit((uint32_t)distance) - 1;
    for (int side = 0; side < 2 && threads.bits > threads.lane_bits; side++) {
        touch access = side ? second : first;
        tw_layout layout;
        if (tw_stage_of(access.buffer) || !find_layout(gpu, access, &layout))
            return false;
        for (uint64_t byte = 1; byte < (uint64_t)tw_element_bytes(access.buffer->type); byte *= 2)
            add_to_basis(basis, (byte & period) << 32);
        for (int bit = 0; bit < layout.bits; bit++) {
            uint64_t pair = (access.buffer->place->offsets.image[bit] & period) << 32;
            for (int warp = threads.lane_bits; warp < threads.bits; warp++)
                pair |= layout.thread[warp] == 1U << bit ? 1U << warp : 0;
            add_to_basis(basis, pair);
        }
        if (tw_copy_bits(&layout, threads.bits) >> threads.lane_bits)
            return false;
    }
    for (int warp = threads.lane_bits; warp < threads.bits; warp++)
        if (basis[warp])
            return false;
    return true;
}

/* ---- Accesses by the threads ---- */

static void prove_ordered(tw_checker *self, const tw_path *path, touch earlier, const tw_value *buffer) {
    bool both_count = earlier.op->opcode == TW_OP_SHARED_COUNT && path->at->opcode == TW_OP_SHARED_COUNT;
    if (collide(earlier.buffer, buffer) && !both_count)
        tw_prove(self, path,
                 (path->state & WARP_HAS_MET) && stays_in_warps(self->gpu, earlier, (touch){path->at, buffer}),
                 "no barrier orders two accesses to shared memory");
}

static bool visit_after_access(tw_checker *self, tw_path *path) {
    touch earlier = {self->start, self->subject};
    path->state |= path->at->opcode == TW_OP_BARRIER ? WARP_HAS_MET : 0;
    prove_ordered(self, path, earlier, tw_buffer_written_by(path->at));
    for (int index = 0; index < 2 && earlier.buffer == tw_buffer_written_by(earlier.op); index++)
        prove_ordered(self, path, earlier, tw_buffer_read_by(path->at, index));
    return !tw_is_role_barrier(path->at);
}

static bool visit_for_proxy(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *allocation = tw_allocation_of(self->subject);
    bool is_async = op->opcode == TW_OP_MMA_ASYNC || op->opcode == TW_OP_TMA_STORE;
    for (int index = 0; index < op->operand_count && is_async; index++)
        tw_prove(self, path, !tw_is_shared(op->operands[index]) || tw_allocation_of(op->operands[index]) != allocation,
                 "no fence and barrier show a store to the async proxy");
    path->state |= tw_is_proxy_fence(op) ? IS_FENCED : 0;
    return !(tw_is_role_barrier(op) && (path->state & IS_FENCED)) && op != allocation && op != allocation->parent->last;
}

void tw_check_shared(tw_checker *self, const tw_op *op) {
    for (int index = -1; index < 2 && op->opcode != TW_OP_MMA_ASYNC; index++) {
        const tw_value *buffer = self->subject = index < 0 ? tw_buffer_written_by(op) : tw_buffer_read_by(op, index);
        /* check/stages.c shows that a fill is over before its stage is read, and that read stands in for it here. */
        if (!buffer || (index < 0 && tw_stage_of(buffer)))
            continue;
        tw_follow_paths(self, op, NULL, false, visit_after_access);
        if (index < 0 && (self->has_warpgroup_dots || self->has_tma_stores))
            tw_follow_paths(self, op, NULL, false, visit_for_proxy);
    }
}

/* ---- Warpgroup dots ---- */

/* A path's state counts the dots begun since, and is then FINISHED. */
enum { MOST_COUNTED = 64, FINISHED };

static bool overwrites_factor(const tw_op *mma, const tw_op *op) {
    return collide(tw_buffer_read_by(mma, 0), tw_buffer_written_by(op)) ||
           collide(tw_buffer_read_by(mma, 1), tw_buffer_written_by(op));
}

/* Returns whether the dot is still running after the op. */
static bool count_dots(tw_path *path) {
    if (path->at->opcode == TW_OP_MMA_WAIT && path->at->attributes.pending <= path->state)
        path->state = FINISHED;
    if (path->at->opcode == TW_OP_MMA_ASYNC && path->state < MOST_COUNTED)
        path->state++;
    return path->state != FINISHED;
}

/* The path's value is the sums. */
static bool visit_while_summing(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *mma = self->start;
    tw_prove(self, path, !overwrites_factor(mma, op), "a factor is overwritten while a dot may be reading it");
    if (path->state == FINISHED)
        return !tw_is_role_barrier(op);
    tw_prove(self, path, !tw_is_exit(op), "the kernel ends while a dot is running");
    bool ends_trip =
        op->opcode == TW_OP_YIELD && tw_is_loop(op->parent->owner) && tw_op_is_inside(mma, op->parent->owner);
    tw_prove(self, path, !ends_trip || tw_is_shared(mma->operands[0]),
             "a loop branches back while a dot reads its registers");
    bool goes_on = op->opcode == TW_OP_MMA_ASYNC && op->operand_count > TW_MMA_HOME &&
                   op->operands[2] == op->operands[TW_MMA_HOME];
    for (int index = 0; index < op->operand_count; index++) {
        /* Sums that are in a loop's own registers pass to the next trip with no copy. */
        bool stays =
            op->opcode == TW_OP_YIELD && op->parent->owner->opcode == TW_OP_FOR && mma->operand_count > TW_MMA_HOME;
        tw_prove(self, path, op->operands[index] != path->value || stays || (goes_on && index >= 2),
                 "a running dot's sums are used");
    }
    count_dots(path);
    return true;
}

/* The path's value is a stage that the dot reads. */
static bool visit_while_reading(tw_checker *self, tw_path *path) {
    tw_prove(self, path, path->at->opcode != TW_OP_STAGE_RELEASE || path->at->operands[0] != path->value,
             "a stage is released while a dot may be reading it");
    return count_dots(path);
}

void tw_check_running_mma(tw_checker *self, const tw_op *op) {
    if (op->opcode != TW_OP_MMA_ASYNC)
        return;
    const tw_op *loop = tw_enclosing_loop(self->start = op);
    tw_prove(self, &(tw_path){.at = op},
             !loop || tw_is_shared(op->operands[0]) || tw_value_is_inside(op->operands[0], loop),
             "a dot's registers must last from trip to trip");
    tw_follow_paths(self, op, op->results[0], true, visit_while_summing);
    for (int side = 0; side < 2; side++)
        if (tw_buffer_read_by(op, side) && tw_stage_of(op->operands[side]))
            tw_follow_paths(self, op, tw_buffer_of(op->operands[side]), false, visit_while_reading);
}
