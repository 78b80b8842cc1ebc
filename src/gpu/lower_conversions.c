/* lower_conversions.c: send through shared memory each conversion that shuffles cannot do, or not cheaply.
 *
 *     %b = convert %a    becomes    %buffer = shared_alloc; shared_store %buffer, %a; %b = shared_load %buffer
 *
 * A tile goes in rounds if a buffer for all of it would cost a resident block. A result that only one of its holders
 * has, such as an atomic's, reaches the others the same way. Barriers are left to insert_barriers.
 */
#include "gpu/costs.h"
#include "gpu/lifetimes.h"
#include "gpu/motion.h"
#include "gpu/transfer.h"
#include "ir/world.h"

enum { SMALL_BYTES = 2048, WARP_BYTES = 2048, NEARBY_OPS = 96, MOST_MERGES = 256 };

typedef struct lowering {
    const tw_gpu *gpu;
    const tw_span *positions;
    const int *bytes_in_use; /* by position */
    int budget;
    tw_op *small_read; /* the latest shared_load of a small buffer */
    int merges;
} lowering;

/* Take bits of `candidates` out of `bits`, from the top, until the rest fit in `limit` bytes. */
static uint32_t shrink(uint32_t bits, uint32_t candidates, int bytes, int limit) {
    while ((int64_t)bytes << __builtin_popcount(bits) > limit && (bits & candidates))
        bits ^= tw_highest_bit(bits & candidates);
    return bits;
}

/* If a small exchange does not depend on the one before it, its store moves above that one's load, and one barrier
 * serves both. */
static void share_barrier(lowering *self, tw_op *store, tw_op *load) {
    tw_function *function = self->gpu->function;
    const tw_op *op = store;
    for (int distance = 0; op && op != self->small_read && distance < NEARBY_OPS; distance++)
        op = tw_is_control(op) ? NULL : op->previous;
    if (op && op == self->small_read && self->merges++ < MOST_MERGES &&
        tw_earliest_place(function, store, store, op, NULL, 0) == op)
        tw_move_up(function, store, store, self->small_read);
    else
        self->small_read = load;
}

/* The index bits that one round covers. Rounds are best told apart by registers of both layouts, so that every thread
 * works in each, but not by those that make up the reader's vectors. */
static uint32_t bits_of_round(const tw_layout *from, const tw_layout *to, tw_threads threads, int bytes, int limit) {
    uint32_t all = tw_all_bits(from->bits), read = tw_register_mask(to);
    uint32_t vector = read & (tw_lowest_bit(~read) - 1) & (uint32_t)(TW_VECTOR_BYTES / bytes - 1);
    /* Rounds within a warp pass only its own barriers, and so are cheaper than the memory that they save. */
    int wanted = limit;
    if (tw_can_shuffle(from, to, threads.lane_bits) && !(tw_copy_bits(from, threads.bits) >> threads.lane_bits))
        wanted = (int)tw_min(limit, tw_max(WARP_BYTES << (threads.bits - threads.lane_bits), TW_LEAST_SCRATCH));
    uint32_t bits = shrink(all, tw_register_mask(from) & read & ~vector, bytes, wanted);
    return shrink(shrink(bits, tw_register_mask(from) & ~vector, bytes, limit), all, bytes, limit);
}

static tw_value *exchange(lowering *self, tw_cursor *cursor, tw_value *value, const tw_layout *to, int position) {
    tw_value *tile = tw_build_storable(cursor, value), *result = NULL;
    tw_layout from = tw_layout_of(tile);
    int bytes = tw_element_bytes(tile->type);
    int limit = (int)tw_min(tw_max(self->budget - self->bytes_in_use[position], TW_LEAST_SCRATCH), TW_MOST_SCRATCH);
    uint32_t all = tw_all_bits(from.bits);
    uint32_t bits = bits_of_round(&from, to, tw_threads_at(self->gpu, cursor->before), bytes, limit);
    tw_bit_map offsets = tw_exchange_offsets(&from, to, bits, bytes, self->gpu->target->lane_bits);
    tw_value *buffer = tw_build_buffer(cursor, tile->type, &offsets);
    TW_EACH_SUBSET (part, all ^ bits) {
        tw_attributes attributes = tw_part_attributes(all ^ bits, part);
        tw_op *store = tw_emit_op(cursor, TW_OP_SHARED_STORE, (tw_value *[]){buffer, tile}, 2, &attributes);
        result = tw_build(cursor, TW_OP_SHARED_LOAD, tile->type, to, (tw_value *[]){buffer, result}, result ? 2 : 1,
                          &attributes);
        if (bytes << from.bits <= SMALL_BYTES)
            share_barrier(self, store, result->op);
    }
    return tw_build_restored(cursor, result, value->type);
}

/* Memory that others may be changing is read by one thread for all, which must agree on what they saw. */
static bool is_for_first_holders(const tw_op *op) {
    if (op->opcode == TW_OP_EXTERN)
        return !op->attributes.is_pure;
    return op->opcode == TW_OP_VIEW_ATOMIC || op->opcode == TW_OP_REMOTE ||
           (op->opcode == TW_OP_VIEW_LOAD && tw_is_volatile(op));
}

static void share_result(lowering *self, tw_op *op, int index) {
    tw_value *shared = op->results[index];
    tw_layout layout = tw_layout_of(shared);
    if (!tw_copy_bits(&layout, tw_threads_at(self->gpu, op).bits))
        return;
    tw_function *function = self->gpu->function;
    tw_value *own = tw_add_result(function, op, shared->type);
    op->results[index] = own;
    op->result_count--;
    own->index = index;
    own->place = shared->place;
    tw_cursor cursor = {function, op->parent, op->next, op->location};
    tw_replace(shared, exchange(self, &cursor, own, &layout, self->positions[op->id].first));
}

/* What each block may use without there being fewer of them. */
static int find_budget(const tw_gpu *gpu, const int *bytes_in_use, int length) {
    int peak = TW_LEAST_SCRATCH;
    for (int position = 0; position < length; position++)
        peak = (int)tw_max(peak, bytes_in_use[position]);
    return tw_free_shared_budget(gpu, peak);
}

void tw_lower_conversions(tw_gpu *gpu) {
    tw_pricing pricing = tw_start_pricing(gpu);
    tw_function *function = gpu->function;
    lowering self = {.gpu = gpu, .positions = tw_number_ops(function)};
    int length = self.positions[function->body->last->id].last + 1, known_ops = function->op_count;
    self.bytes_in_use = tw_shared_bytes_in_use(function, self.positions);
    self.budget = find_budget(gpu, self.bytes_in_use, length);
    const int *uses = tw_count_uses(function);
    TW_WALK (op, function->body) {
        if (op->id >= known_ops)
            continue;
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = tw_resolve(op->operands[index]);
        for (int index = 0; index < op->result_count && is_for_first_holders(op); index++)
            if (uses[op->results[index]->id] && !tw_is_in_scalar_region(op))
                share_result(&self, op, index);
        if (op->opcode != TW_OP_CONVERT)
            continue;
        pricing.threads = tw_threads_at(gpu, op);
        const tw_layout *from = &op->operands[0]->place->layout, *to = &op->results[0]->place->layout;
        if (tw_prefers_shuffles(&pricing, from, to, tw_element_bits(op->results[0]->type)))
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_replace(op->results[0], exchange(&self, &cursor, op->operands[0], to, self.positions[op->id].first));
        tw_remove(op);
    }
    tw_apply_replacements(function);
}
