#include "gpu/early_loads.h"

bool tw_synchronises(const tw_op *op) {
    if (op->opcode == TW_OP_VIEW_ATOMIC)
        return op->result_count > 0;
    return tw_is_volatile(op) ||
           (!tw_is_view_op(op) && !op->regions[0] && tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES));
}

static bool disturbs_itself(const tw_origins *origins, const tw_op *op, tw_origins read) {
    return tw_synchronises(op) ||
           (tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES) && (tw_origins_of_view(origins, op) & read));
}

bool tw_disturbs(const tw_origins *origins, const tw_op *op, tw_origins read) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (nested, op->regions[side])
            if (disturbs_itself(origins, nested, read))
                return true;
    return disturbs_itself(origins, op, read);
}

bool tw_is_beside_mma(const tw_op *op) {
    const tw_op *loop = tw_enclosing_loop(op);
    if (loop)
        TW_WALK (other, loop->regions[0])
            if (tw_is_mma(other) && tw_enclosing_loop(other) == loop)
                return true;
    return false;
}

static bool mark(bool *marks, const tw_value *value, bool is_marked) {
    bool is_new = is_marked && !marks[value->id];
    marks[value->id] |= is_marked;
    return is_new;
}

/* The value that decides whether, or how often, the regions of a loop or a branch run. */
static const tw_value *decider_of(const tw_op *op) {
    return op->opcode == TW_OP_REPEAT ? op->regions[0]->last->operands[op->result_count] : op->operands[0];
}

static bool is_user_control(const tw_op *op) {
    return tw_is_loop(op) || op->opcode == TW_OP_IF;
}

static bool spread_backward(bool *marks, const tw_region *region) {
    bool grows = false;
    TW_EACH_OP_BACKWARD (op, region) {
        bool has_marked_result = false;
        for (int index = 0; index < op->result_count; index++) {
            bool is_marked = marks[op->results[index]->id];
            if (tw_is_loop(op)) {
                tw_carried carried = tw_carried_by(op, index);
                is_marked |= marks[carried.argument->id];
                grows |= mark(marks, *carried.initial, is_marked);
            }
            for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
                grows |= mark(marks, op->regions[side]->last->operands[index], is_marked);
            has_marked_result |= is_marked;
        }
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            grows |= spread_backward(marks, op->regions[side]);
        /* The trail ends at what a producer never runs, since it is handed what follows from those. */
        bool is_followed = has_marked_result && !tw_is_mma(op) && !tw_op_has(op, TW_OP_WRITES);
        if (is_user_control(op))
            grows |= mark(marks, decider_of(op), !tw_is_in_scalar_region(op));
        else if (is_followed || op->opcode == TW_OP_VIEW_LOAD)
            for (int index = 0; index < op->operand_count; index++)
                grows |= mark(marks, op->operands[index], true);
    }
    return grows;
}

bool *tw_find_addressing(tw_function *function) {
    bool *marks = TW_NEW(function->arena, bool, function->value_count);
    while (spread_backward(marks, function->body))
        continue;
    return marks;
}

/* Whether anything that may run after `loop` could change what is read through `read`. */
static bool is_disturbed_after(const tw_origins *origins, const tw_op *loop, tw_origins read) {
    const tw_op *op = loop;
    while (op->parent->owner)
        op = op->parent->owner;
    while (op && !tw_disturbs(origins, op, read))
        op = op->next;
    return op != NULL;
}

tw_gates *tw_mark_early_loads(tw_function *function, const tw_origins *origins, const bool *is_addressing) {
    tw_gates *gates = TW_NEW(function->arena, tw_gates, function->op_count);
    bool has_synchronised = false, ever_synchronises = false;
    tw_origins written = 0;
    TW_WALK (op, function->body) {
        ever_synchronises |= tw_synchronises(op);
        written |= tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES) ? tw_origins_of_view(origins, op) : 0;
    }
    TW_WALK (op, function->body) {
        has_synchronised |= op->parent == function->body && tw_disturbs(origins, op, 0);
        if (op->opcode != TW_OP_VIEW_LOAD)
            continue;
        tw_origins read = tw_origins_of_view(origins, op);
        /* The consumers wait for a staged tile before they go on. They do not wait for the producer to read an index,
         * so even a later synchronisation could let another program change that first. */
        bool is_index = !op->results[0]->type.rank || is_addressing[op->results[0]->id];
        op->attributes.is_early = !(is_index ? ever_synchronises : has_synchronised) && !(read & written);
        const tw_op *loop = tw_enclosing_loop(op);
        if (op->attributes.is_early || !tw_is_beside_mma(op) || tw_disturbs(origins, loop, read))
            continue;
        op->attributes.is_early = gates[loop->id].before = true;
        gates[loop->id].after |= is_addressing[op->results[0]->id] && is_disturbed_after(origins, loop, read);
    }
    return gates;
}

bool tw_is_controlled_by(const tw_op *op, const bool *marks) {
    for (op = op->parent->owner; op; op = op->parent->owner)
        if (is_user_control(op) && marks[decider_of(op)->id])
            return true;
    return false;
}

static bool mark_or_stop(bool *marks, bool *stops, const tw_value *value, bool is_marked) {
    bool stops_here = stops && !value->type.rank;
    return mark(stops_here ? stops : marks, value, is_marked) && !stops_here;
}

static bool spread_through_yield(bool *marks, bool *stops, const tw_op *yield) {
    const tw_op *owner = yield->parent->owner;
    bool grows = false;
    for (int index = 0; owner && is_user_control(owner) && index < owner->result_count; index++) {
        bool is_marked = marks[yield->operands[index]->id];
        if (tw_is_loop(owner)) {
            tw_carried carried = tw_carried_by(owner, index);
            is_marked |= marks[(*carried.initial)->id];
            grows |= mark_or_stop(marks, stops, carried.argument, is_marked);
        }
        grows |= mark_or_stop(marks, stops, owner->results[index], is_marked || tw_is_controlled_by(yield, marks));
    }
    return grows;
}

void tw_spread_forward(tw_function *function, bool *marks, bool *stops_or_null) {
    for (bool grows = true; grows;) {
        grows = false;
        TW_WALK (op, function->body) {
            bool has_marked_operand = false;
            for (int index = 0; index < op->operand_count; index++)
                has_marked_operand |= marks[op->operands[index]->id];
            for (int index = 0; index < op->result_count && !is_user_control(op); index++)
                grows |= mark_or_stop(marks, stops_or_null, op->results[index], has_marked_operand);
            if (op->opcode == TW_OP_YIELD)
                grows |= spread_through_yield(marks, stops_or_null, op);
        }
    }
}

static bool is_late_itself(const tw_op *op) {
    if (op->opcode == TW_OP_VIEW_LOAD)
        return !op->attributes.is_early;
    return tw_is_mma(op) || op->opcode == TW_OP_SHARED_LOAD ||
           (!tw_is_control(op) && op->opcode != TW_OP_STAGE_NEXT &&
            (tw_has_effect(op) || tw_touches_memory(op, TW_OP_READS)));
}

tw_lateness tw_find_late_values(tw_function *function) {
    tw_lateness found = {TW_NEW(function->arena, bool, function->value_count),
                         TW_NEW(function->arena, bool, function->value_count)};
    TW_WALK (op, function->body)
        for (int index = 0; index < op->result_count && !tw_is_in_scalar_region(op); index++)
            mark_or_stop(found.is_late, found.is_handed_over, op->results[index], is_late_itself(op));
    tw_spread_forward(function, found.is_late, found.is_handed_over);
    return found;
}
