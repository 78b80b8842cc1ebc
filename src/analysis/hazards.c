#include "analysis/hazards.h"

#include "ir/view.h"

tw_hazards tw_analyse_hazards(tw_function *function) {
    return (tw_hazards){tw_analyse_origins(function), tw_count_uses(function)};
}

bool tw_is_plain_load(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_LOAD && op->result_count && !tw_is_volatile(op);
}

tw_origins tw_reached_by(const tw_hazards *hazards, const tw_op *access) {
    const tw_value *address = access->operands[access->attributes.byte_offsets ? TW_VIEW_OFFSETS : TW_VIEW_BASE];
    tw_origins origins = hazards->origins[address->id];
    return !origins || origins & TW_UNKNOWN_ORIGIN ? TW_EVERY_ORIGIN : origins;
}

/* Programs do wait on relaxed atomics, so one whose result is used counts as acquiring. */
static bool may_acquire(const tw_hazards *hazards, const tw_op *atomic) {
    tw_ordering ordering = atomic->attributes.ordering;
    bool is_used = atomic->result_count && hazards->uses[atomic->results[0]->id];
    return is_used || (ordering != TW_RELAXED && ordering != TW_RELEASE);
}

tw_origins tw_held_back_by(const tw_hazards *hazards, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_VIEW_LOAD: return op->result_count && !tw_is_plain_load(op) ? TW_EVERY_ORIGIN : 0;
    case TW_OP_VIEW_STORE: return op->attributes.is_volatile ? TW_EVERY_ORIGIN : tw_reached_by(hazards, op);
    case TW_OP_VIEW_ATOMIC: return may_acquire(hazards, op) ? TW_EVERY_ORIGIN : tw_reached_by(hazards, op);
    default: break;
    }
    if (!op->regions[0])
        return tw_has_effect(op) || tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES) ? TW_EVERY_ORIGIN : 0;
    tw_origins held = 0;
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_EACH_OP (nested, op->regions[side])
            held |= tw_held_back_by(hazards, nested);
    return held;
}
