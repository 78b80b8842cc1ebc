#include "gpu/occupancy.h"

enum {
    REMATERIALISATION_LIMIT = 32, /* ops */
    BASE_REGISTERS = 24,          /* for addresses, counters and temporaries */
    REGISTER_GRANULE = 8,
    SHARED_GRANULE = 128
};

static int number_region(tw_span *positions, const tw_region *region, int next) {
    TW_EACH_OP (op, region) {
        positions[op->id].first = next++;
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            next = number_region(positions, op->regions[side], next);
        positions[op->id].last = next - 1;
    }
    return next;
}

tw_span *tw_number_ops(const tw_function *function) {
    tw_span *positions = TW_NEW(function->arena, tw_span, function->op_count);
    number_region(positions, function->body, 0);
    return positions;
}

tw_span tw_span_of_use(const tw_span *positions, const tw_op *user, const tw_region *home) {
    tw_span span = {positions[user->id].first, positions[user->id].first};
    for (; user->parent != home; user = user->parent->owner)
        if (tw_is_loop(user->parent->owner))
            span = positions[user->parent->owner->id];
    return span;
}

bool *tw_find_rematerialisable(tw_function *function) {
    bool *is_cheap = TW_NEW(function->arena, bool, function->value_count);
    int *costs = TW_NEW(function->arena, int, function->value_count);
    TW_WALK (op, function->body) {
        tw_bit_map map;
        bool computes = op->opcode == TW_OP_IOTA || (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->opcode != TW_OP_CALL);
        if ((!computes && !tw_move_map(op, &map)) || !op->results[0]->type.rank)
            continue;
        int cost = 1;
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            if (operand->type.rank)
                cost += is_cheap[operand->id] ? costs[operand->id] : REMATERIALISATION_LIMIT;
        }
        costs[op->results[0]->id] = cost;
        is_cheap[op->results[0]->id] = cost <= REMATERIALISATION_LIMIT;
    }
    return is_cheap;
}

/* What a broadcast, a transpose or the like only renames. */
static const tw_value *holder_of(const tw_value *value) {
    tw_bit_map map;
    while (value->op && value->op->opcode != TW_OP_CONCATENATE && tw_move_map(value->op, &map))
        value = value->op->operands[0];
    return value;
}

static int words_of(const tw_gpu *gpu, const tw_value *tile) {
    int64_t count = tile->place ? tw_register_count(&tile->place->layout)
                                : tw_element_count(tile->type) >> tw_consumer_threads(gpu).bits;
    return (int)tw_max(count * tw_element_bits(tile->type) / 32, 1);
}

tw_live_words tw_count_live_words(const tw_gpu *gpu, const bool *ignored_or_null) {
    tw_function *function = gpu->function;
    const tw_op *roles = tw_roles_of(function);
    const tw_span *positions = tw_number_ops(function);
    const bool *is_cheap = tw_find_rematerialisable(function);
    int length = positions[function->body->last->id].last + 1;
    int *ends = TW_NEW(gpu->arena, int, function->value_count), *changes = TW_NEW(gpu->arena, int, length);
    TW_WALK (op, roles ? roles->regions[0] : function->body) {
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *tile = holder_of(op->operands[index]);
            if (!tile->type.rank || tw_is_shared(tile) || is_cheap[tile->id] ||
                (ignored_or_null && ignored_or_null[tile->id]))
                continue;
            int start = tile->op ? positions[tile->op->id].last : positions[tile->region->owner->id].first;
            int end = tw_span_of_use(positions, op, tile->op ? tile->op->parent : tile->region).last;
            if (end <= ends[tile->id])
                continue;
            changes[tw_max(start, ends[tile->id])] += words_of(gpu, tile);
            changes[end] -= words_of(gpu, tile);
            ends[tile->id] = end;
        }
    }
    for (int position = 1; position < length; position++)
        changes[position] += changes[position - 1];
    return (tw_live_words){positions, changes};
}

int tw_peak_registers(const tw_gpu *gpu, tw_live_words live, const tw_region *region) {
    int most = 0, last = live.positions[region->last->id].last;
    for (int position = region->owner ? live.positions[region->owner->id].first : 0; position <= last; position++)
        most = (int)tw_max(most, live.words[position]);
    return (int)tw_min(most + BASE_REGISTERS, gpu->target->thread_registers);
}

int tw_estimate_registers(const tw_gpu *gpu, const bool *ignored_or_null) {
    return tw_peak_registers(gpu, tw_count_live_words(gpu, ignored_or_null), gpu->function->body);
}

int tw_block_threads(const tw_gpu *gpu) {
    const tw_op *roles = tw_roles_of(gpu->function);
    return (gpu->function->warps + (roles ? roles->attributes.warps : 0)) << gpu->target->lane_bits;
}

int tw_register_limit(const tw_gpu *gpu) {
    const tw_op *roles = tw_roles_of(gpu->function);
    if (roles && roles->attributes.list[TW_REGISTERS_AT_LAUNCH])
        return roles->attributes.list[TW_REGISTERS_AT_LAUNCH];
    /* The user's limit may be more than each can have of the threads that the block has turned out to need. */
    int most = gpu->target->registers / tw_block_threads(gpu) / REGISTER_GRANULE * REGISTER_GRANULE;
    return (int)tw_min(gpu->options->register_limit, most);
}

int tw_blocks_by_registers(const tw_gpu *gpu, int registers) {
    const tw_gpu_target *target = gpu->target;
    int64_t threads = tw_min(target->registers / tw_round_up(registers, REGISTER_GRANULE), target->resident_threads);
    return (int)tw_max(tw_min(threads / tw_block_threads(gpu), target->resident_blocks), 1);
}

int tw_blocks_by_shared(const tw_gpu *gpu, int bytes) {
    int reserved = gpu->target->reserved_shared_bytes;
    return (int)tw_min((gpu->options->shared_limit + reserved) / (tw_round_up(bytes, SHARED_GRANULE) + reserved),
                       gpu->target->resident_blocks);
}

int tw_shared_budget(const tw_gpu *gpu, int blocks) {
    int reserved = gpu->target->reserved_shared_bytes;
    return (gpu->options->shared_limit + reserved) / blocks / SHARED_GRANULE * SHARED_GRANULE - reserved;
}

int tw_free_shared_budget(const tw_gpu *gpu, int bytes) {
    int64_t blocks =
        tw_min(tw_blocks_by_shared(gpu, bytes), tw_blocks_by_registers(gpu, tw_estimate_registers(gpu, NULL)));
    return tw_shared_budget(gpu, (int)tw_max(blocks, 1));
}
