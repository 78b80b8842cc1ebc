#include "gpu/lifetimes.h"

#include <limits.h>

static void extend(tw_span *lifetime, tw_span span) {
    *lifetime = (tw_span){(int)tw_min(lifetime->first, span.first), (int)tw_max(lifetime->last, span.last)};
}

tw_span *tw_find_lifetimes(const tw_function *function, const tw_span *positions) {
    tw_span *lifetimes = TW_NEW(function->arena, tw_span, function->op_count);
    tw_span whole = {0, positions[function->body->last->id].last};
    TW_WALK (op, function->body) {
        if (tw_is_allocation(op))
            lifetimes[op->id] = (tw_span){op->attributes.by_producer || op->attributes.by_tma ? 0 : INT_MAX, 0};
        for (int index = 0; index < op->operand_count; index++) {
            const tw_op *allocation = tw_is_shared(op->operands[index]) ? tw_allocation_of(op->operands[index]) : NULL;
            if (allocation && !tw_is_in_producer(op))
                extend(&lifetimes[allocation->id], tw_span_of_use(positions, op, allocation->parent));
            else if (allocation && allocation->opcode == TW_OP_SHARED_ALLOC)
                lifetimes[allocation->id] = whole;
        }
    }
    return lifetimes;
}

int *tw_shared_bytes_in_use(const tw_function *function, const tw_span *positions) {
    int length = positions[function->body->last->id].last + 1, *bytes = TW_NEW(function->arena, int, length + 1);
    const tw_span *lifetimes = tw_find_lifetimes(function, positions);
    TW_WALK (op, function->body) {
        if (tw_is_allocation(op) && lifetimes[op->id].first <= lifetimes[op->id].last) {
            bytes[lifetimes[op->id].first] += tw_allocation_bytes(op);
            bytes[lifetimes[op->id].last + 1] -= tw_allocation_bytes(op);
        }
    }
    for (int position = 1; position < length; position++)
        bytes[position] += bytes[position - 1];
    return bytes;
}

bool *tw_find_async_sources(const tw_function *function) {
    bool *is_operand = TW_NEW(function->arena, bool, function->op_count);
    TW_WALK (op, function->body) {
        bool is_async = op->attributes.unit == TW_UNIT_WARPGROUP || op->opcode == TW_OP_TMA_STORE;
        for (int index = 0; index < op->operand_count && is_async; index++)
            if (tw_is_shared(op->operands[index]))
                is_operand[tw_allocation_of(op->operands[index])->id] = true;
    }
    return is_operand;
}
