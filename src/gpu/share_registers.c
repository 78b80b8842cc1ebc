/* share_registers.c: let the producer give its spare registers to the consumers.
 *
 *     warp_specialise warps=4    gains    registers=[168, 232, 40]
 *
 * All threads start with the first number. The consumers then grow to the second, and the producer shrinks to the
 * third. The first is chosen for as many resident blocks as shared memory and the consumers' needs allow.
 */
#include "gpu/mma.h"
#include "gpu/occupancy.h"

enum {
    GRANULE = 8,
    MOST_BLOCKS = 3,
    WORKING_REGISTERS = 48, /* of a consumer, beside its tiles */
    AMPLE_CONSUMER = 200,   /* beyond which the estimate counts tiles that are never whole at once */
    LEAST_PRODUCER = 24,    /* enough for TMA copies alone */
    USUAL_PRODUCER = 40,
    MOST_PRODUCER = 104,    /* for addresses, and tiles on their way through registers */
    CONSUMER_MARGIN = 24,   /* that a consumer keeps before such a producer gets more */
    INSTRUCTION_MARGIN = 36 /* the assembler checks each instruction against the registers at launch */
};

typedef struct needs {
    int consumer, widest_sums;
    int loaded_dot; /* for a warpgroup's dot whose first factor is loaded into registers, all of it at once */
    bool copies_by_threads, makes_calls;
} needs;

/* The sums of the dots in one region, and half as much again to work on those that do not just accumulate. */
static int sums_in(const tw_region *region) {
    int sums = 0;
    TW_EACH_OP (op, region)
        if (tw_is_mma(op) && !(op->operands[2]->op && tw_is_mma(op->operands[2]->op)))
            sums += tw_register_count(&op->results[0]->place->layout) * (op->operand_count > TW_MMA_HOME ? 2 : 3) / 2;
    return sums;
}

static int registers_for_loaded_dot(const tw_op *op) {
    if (op->opcode != TW_OP_MMA_ASYNC || !tw_defined_by(op->operands[0], TW_OP_SHARED_LOAD))
        return 0;
    int factor = tw_register_count(&op->operands[0]->place->layout) * tw_element_bits(op->operands[0]->type) / 32;
    return factor + tw_register_count(&op->results[0]->place->layout) + WORKING_REGISTERS;
}

static needs find_needs(const tw_gpu *gpu) {
    needs found = {0};
    TW_WALK (op, gpu->function->body) {
        /* A branch around a loop holds that loop's first and last trips, which are not under way together. */
        bool is_peeled = op->opcode == TW_OP_IF && tw_contains(op, TW_OP_FOR);
        for (int side = 0; side < tw_op_table[op->opcode].region_count && !is_peeled; side++)
            found.consumer = (int)tw_max(found.consumer, sums_in(op->regions[side]) + WORKING_REGISTERS);
        found.loaded_dot = (int)tw_max(found.loaded_dot, registers_for_loaded_dot(op));
        if (op->opcode == TW_OP_MMA_ASYNC)
            found.widest_sums = (int)tw_max(found.widest_sums, tw_instruction_columns(gpu, op) / 2);
        found.copies_by_threads |= (op->opcode == TW_OP_RING_ALLOC && !op->attributes.by_tma) ||
                                   (op->opcode == TW_OP_ASYNC_COPY && op->operands[TW_VIEW_OFFSETS]->type.rank);
        found.makes_calls |= op->opcode == TW_OP_EXTERN || op->opcode == TW_OP_PRINT || op->opcode == TW_OP_ASSERT ||
                             (op->opcode == TW_OP_CALL && !gpu->target->expands_inline(op) && tw_is_in_producer(op));
    }
    return found;
}

static int whole_granules(int64_t registers) {
    return (int)(registers / GRANULE * GRANULE);
}

void tw_share_registers(tw_gpu *gpu) {
    const tw_gpu_target *target = gpu->target;
    tw_op *roles = tw_roles_of(gpu->function);
    if (!roles || !target->moves_registers || gpu->function->warps < target->warpgroup_unit->warps ||
        gpu->options->register_limit)
        return;
    needs wanted = find_needs(gpu);
    int threads = tw_block_threads(gpu), consumers = 1 << tw_consumer_threads(gpu).bits,
        producers = threads - consumers;
    /* A called function assumes the registers that the kernel was launched with. */
    int most =
        wanted.makes_calls ? 0 : (int)tw_min(tw_blocks_by_shared(gpu, tw_shared_bytes(gpu->function)), MOST_BLOCKS);
    int64_t least =
        tw_min(tw_round_up(tw_max(tw_estimate_registers(gpu, NULL), wanted.loaded_dot), GRANULE), AMPLE_CONSUMER);
    for (int blocks = most; blocks > 0; blocks--) {
        int at_launch = whole_granules(target->registers / (threads * blocks)), all = at_launch * threads,
            producer = USUAL_PRODUCER;
        if (at_launch > target->thread_registers)
            return;
        if (wanted.copies_by_threads) {
            int spare = whole_granules(
                (all - tw_max(wanted.consumer + CONSUMER_MARGIN, blocks > 1 ? least : 0) * consumers) / producers);
            producer = (int)tw_max(tw_min(spare, tw_min(at_launch, MOST_PRODUCER)), USUAL_PRODUCER);
        } else if (blocks == 2 && (all - producer * producers) / consumers < wanted.consumer) {
            producer = LEAST_PRODUCER;
        }
        int consumer = whole_granules(tw_min((all - producer * producers) / consumers, target->thread_registers));
        /* A second block is worth falling a sixth short of the guess. */
        int enough = blocks == 2 ? wanted.consumer - wanted.consumer / 6 : wanted.consumer;
        if (blocks == 1 || (consumer >= enough && consumer >= least &&
                            at_launch >= wanted.widest_sums + INSTRUCTION_MARGIN && at_launch >= producer)) {
            roles->attributes.list[TW_REGISTERS_AT_LAUNCH] = at_launch;
            roles->attributes.list[TW_CONSUMER_REGISTERS] = consumer;
            roles->attributes.list[TW_PRODUCER_REGISTERS] = producer;
            return;
        }
    }
}
