#include "analysis/effects.h"

#include "ir/view.h"
#include "ir/world.h"

static bool has_own_effect(const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_LOAD:
    case TW_OP_VIEW_LOAD: return op->attributes.is_volatile;
    case TW_OP_ASSEMBLY:
    case TW_OP_EXTERN: return !op->attributes.is_pure;
    case TW_OP_REMOTE:
    case TW_OP_PRINT:
    case TW_OP_REPORT:
    case TW_OP_ASSERT: return true;
    default: return tw_op_has(op, TW_OP_WRITES | TW_OP_HAS_EFFECT);
    }
}

bool tw_has_effect(const tw_op *op) {
    for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
        TW_WALK (nested, op->regions[index])
            if (has_own_effect(nested))
                return true;
    return has_own_effect(op);
}

static bool touches(const tw_op *op, unsigned properties) {
    /* A wait counts as a write: other programs' writes become visible at it, so no load may move across it. */
    if (op->opcode == TW_OP_REMOTE)
        return !tw_is_service(op, TW_SERVICE_REACH);
    if (op->opcode != TW_OP_ASSEMBLY && op->opcode != TW_OP_EXTERN)
        return tw_op_has(op, properties);
    bool takes_pointers = false;
    for (int index = 0; index < op->operand_count; index++)
        takes_pointers |= tw_is_pointer(op->operands[index]->type);
    return takes_pointers || !op->attributes.is_pure;
}

bool tw_touches_memory(const tw_op *op, unsigned properties) {
    for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
        TW_WALK (nested, op->regions[index])
            if (touches(nested, properties))
                return true;
    return touches(op, properties);
}

static bool flow(tw_origins *origins, const tw_value *to, tw_origins from) {
    bool grows = (from & ~origins[to->id]) != 0;
    origins[to->id] |= from;
    return grows;
}

/* Only a value as wide as an address can carry one. */
static bool flow_from(tw_origins *origins, const tw_value *to, const tw_value *from) {
    return tw_element_bits(to->type) == 64 && flow(origins, to, origins[from->id]);
}

static bool flow_through_regions(tw_origins *origins, const tw_op *op) {
    bool grows = false;
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        const tw_region *region = op->regions[side];
        for (int index = 0; index < op->result_count; index++)
            grows |= flow_from(origins, op->results[index], region->last->operands[index]);
        for (int index = tw_first_carried(op); index < region->arguments.count; index++) {
            const tw_value *argument = region->arguments.items[index];
            grows |= flow_from(origins, argument, op->operands[index % op->operand_count]);
            if (op->opcode == TW_OP_MAP)
                continue;
            const tw_value *result =
                op->results[tw_is_loop(op) ? tw_carried_index(argument) : index % op->result_count];
            grows |= flow_from(origins, argument, result);
            grows |= flow_from(origins, result, argument);
        }
    }
    return grows;
}

static bool flow_through(tw_origins *origins, const tw_op *op, bool follows_peers) {
    if (op->regions[0])
        return flow_through_regions(origins, op);
    bool grows = false;
    for (int position = 0; position < op->result_count; position++) {
        const tw_value *result = op->results[position];
        if (!tw_op_has(op, TW_OP_IS_PURE)) {
            grows |= tw_is_pointer(result->type) && flow(origins, result, TW_UNKNOWN_ORIGIN);
            continue;
        }
        for (int index = 0; index < (op->opcode == TW_OP_OFFSET ? 1 : op->operand_count); index++)
            grows |= flow_from(origins, result, op->operands[index]);
        if ((op->opcode == TW_OP_PEER && !follows_peers) ||
            (op->opcode == TW_OP_BITCAST && tw_is_pointer(result->type) && !tw_is_pointer(op->operands[0]->type)))
            grows |= flow(origins, result, TW_UNKNOWN_ORIGIN);
    }
    return grows;
}

static tw_origins *analyse_origins(tw_function *function, bool follows_peers) {
    tw_origins *origins = TW_NEW(function->arena, tw_origins, function->value_count);
    for (int index = 0; index < function->parameters.count; index++) {
        const tw_value *parameter = function->body->arguments.items[index];
        origins[parameter->id] = tw_is_pointer(parameter->type) ? tw_origin_of_parameter(index) : 0;
    }
    for (int index = 0; index < function->constant_capacity; index++)
        if (function->constants[index] && tw_is_pointer(function->constants[index]->type))
            origins[function->constants[index]->id] = TW_UNKNOWN_ORIGIN;
    for (bool grows = true; grows;) {
        grows = false;
        TW_WALK (op, function->body)
            grows |= flow_through(origins, op, follows_peers);
    }
    return origins;
}

tw_origins *tw_analyse_origins(tw_function *function) {
    return analyse_origins(function, false);
}

tw_origins *tw_analyse_symmetric_origins(tw_function *function) {
    return analyse_origins(function, true);
}

void tw_record_parameter_access(tw_function *function) {
    tw_origins *origins = tw_analyse_origins(function), read = 0, written = 0;
    TW_WALK (op, function->body) {
        if (op->opcode == TW_OP_REMOTE && op->operand_count && !tw_is_service(op, TW_SERVICE_REACH)) {
            bool copies = tw_is_pointer(op->operands[1]->type);
            read |= tw_is_service(op, TW_SERVICE_SET) ? 0 : origins[op->operands[copies]->id];
            written |= tw_is_service(op, TW_SERVICE_WAIT) ? 0 : origins[op->operands[0]->id];
        } else if (op->opcode == TW_OP_ASSEMBLY || op->opcode == TW_OP_EXTERN) {
            for (int index = 0; index < op->operand_count; index++) {
                read |= origins[op->operands[index]->id];
                written |= op->attributes.is_pure ? 0 : origins[op->operands[index]->id];
            }
        } else if (op->operand_count && tw_op_has(op, TW_OP_READS | TW_OP_WRITES)) {
            tw_origins reached = origins[op->operands[0]->id];
            if (tw_is_view_op(op) && op->attributes.byte_offsets)
                reached |= origins[op->operands[TW_VIEW_OFFSETS]->id];
            read |= tw_op_has(op, TW_OP_READS) ? reached : 0;
            written |= tw_op_has(op, TW_OP_WRITES) ? reached : 0;
        }
    }
    for (int index = 0; index < function->parameters.count; index++) {
        tw_origins bit =
            tw_is_pointer(function->body->arguments.items[index]->type) ? tw_origin_of_parameter(index) : 0;
        function->parameters.items[index].access = (read & bit ? TW_READS : 0) | (written & bit ? TW_WRITES : 0);
    }
}
