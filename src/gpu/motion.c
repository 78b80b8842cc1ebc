#include "gpu/motion.h"

#include "gpu/early_loads.h"

static void need_operands(bool *is_needed, const tw_op *op) {
    for (int index = 0; index < op->operand_count; index++)
        is_needed[op->operands[index]->id] = true;
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_EACH_OP (nested, op->regions[side])
            need_operands(is_needed, nested);
}

static bool *needs_of(tw_function *function, const tw_op *first, const tw_op *last) {
    bool *is_needed = TW_NEW(function->arena, bool, function->value_count);
    for (const tw_op *op = first; op != last->next; op = op->next)
        need_operands(is_needed, op);
    return is_needed;
}

/* If a result of `op` is needed, then so are its operands. */
static bool pass_need_on(bool *is_needed, const tw_op *op) {
    bool has_needed_result = false;
    for (int index = 0; index < op->result_count; index++)
        has_needed_result |= is_needed[op->results[index]->id];
    if (has_needed_result)
        need_operands(is_needed, op);
    return has_needed_result;
}

static bool is_movable(const tw_op *op) {
    return tw_op_has(op, TW_OP_IS_PURE) || op->opcode == TW_OP_SHARED_ALLOC ||
           (tw_has_scalar_region(op) && tw_is_safe_on_any_input(op->regions[0]));
}

tw_op *tw_earliest_place(tw_function *function, tw_op *first, tw_op *last, const tw_op *limit_or_null,
                         const tw_origins *origins_or_null, tw_origins read) {
    bool *is_needed = needs_of(function, first, last);
    tw_op *place = first;
    for (; place != limit_or_null && place->previous; place = place->previous) {
        const tw_op *op = place->previous;
        if ((pass_need_on(is_needed, op) && !is_movable(op)) ||
            (origins_or_null && tw_disturbs(origins_or_null, op, read)))
            break;
    }
    return place;
}

void tw_move_up(tw_function *function, tw_op *first, tw_op *last, tw_op *place) {
    if (place == first)
        return;
    bool *is_needed = needs_of(function, first, last), is_own = true;
    const tw_op *end = place->previous;
    TW_LIST(tw_op *) moved = {0};
    for (tw_op *op = last; op != end; op = op->previous) {
        if (is_own || pass_need_on(is_needed, op))
            TW_PUSH(function->arena, moved, op);
        is_own &= op != first;
    }
    while (moved.count) {
        tw_op *op = moved.items[--moved.count];
        if (op == place)
            place = place->next;
        else
            tw_move_before(op, place);
    }
}

bool tw_follows_from_trip(tw_function *function, const tw_op *op, const tw_op *loop) {
    const tw_region *body = loop->regions[0];
    if (loop->opcode != TW_OP_FOR || op->parent != body)
        return false;
    bool *is_needed = needs_of(function, op, op);
    while ((op = op->previous))
        if (pass_need_on(is_needed, op) && !tw_op_has(op, TW_OP_IS_PURE))
            return false;
    for (int index = 0; index < loop->result_count; index++)
        if (is_needed[tw_carried_by(loop, index).argument->id])
            return false;
    return true;
}

tw_op *tw_copy_for_trip(tw_cursor *cursor, tw_op *first, const tw_op *last, const tw_op *loop, tw_value *trip) {
    tw_function *function = cursor->function;
    bool *is_needed = needs_of(function, first, last), is_own = true;
    TW_LIST(const tw_op *) ops = {0};
    for (const tw_op *op = last; op; op = op->previous) {
        if (is_own || pass_need_on(is_needed, op))
            TW_PUSH(function->arena, ops, op);
        is_own &= op != first;
    }
    tw_value **map = TW_NEW(function->arena, tw_value *, function->value_count);
    map[loop->regions[0]->arguments.items[0]->id] = trip;
    tw_op *copy = NULL;
    while (ops.count)
        copy = tw_emit_copy(cursor, ops.items[--ops.count], map);
    return copy;
}
