/* storage.c: decide which tiles are formulas, which are windows on memory, and which are kept in scratch.
 *
 * Every tile that a loop or a branch hands on, and every half of a concatenation, becomes a fresh tile with no other
 * such duty. It can then be computed straight into its destination, and no two destinations can conflict.
 */
#include "cpu/plan/plan.h"
#include "ir/emit.h"

enum {
    REUSED_COST = 4,     /* above this, a tile with several users is kept */
    REPEATED_COST = 2,   /* and above this, one that a loop or a broadcast would evaluate many times */
    LARGEST_REUSED = 24, /* ops in a formula: these bound code size and recursion */
    LARGEST_FORMULA = 160
};

typedef struct demand {
    bool needs_place;            /* dense or a window */
    bool needs_lanes;            /* a nest reads it */
    bool is_spread, is_repeated; /* by a broadcast, and by that or a loop */
    bool is_needed;              /* other than by the gathers behind windows, which seldom run */
    int cost, size;
} demand;

static bool is_window_load(const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_LOAD)
        return false;
    tw_view view = tw_view_of(op);
    int inner = tw_inner_axis(view.type);
    /* A nest reads these with a shuffle, faster than the device would copy them. */
    if (inner >= 0 && (tw_is_integer_constant(view.stride[inner], 2) || tw_is_integer_constant(view.stride[inner], -1)))
        return false;
    return view.type.rank && !op->attributes.is_volatile && !tw_has_mask(op) &&
           !tw_is_integer_constant(view.regular, 0) && tw_uniform_scalar(view.value);
}

static bool is_formula(const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_IOTA:
    case TW_OP_BROADCAST:
    case TW_OP_SLICE:
    case TW_OP_GATHER: return true;
    case TW_OP_RESHAPE: return tw_same_shape(tw_squeezed(op->operands[0]->type), tw_squeezed(op->results[0]->type));
    case TW_OP_TRANSPOSE: {
        int inner = tw_inner_axis(op->results[0]->type);
        return inner < 0 || op->attributes.list[inner] == tw_inner_axis(op->operands[0]->type);
    }
    default: return tw_op_has(op, TW_OP_IS_ELEMENTWISE);
    }
}

/* The load that `value` is a window on, directly or through transposes; NULL if there is none. */
static const tw_op *window_load_of(const tw_value *value) {
    while (tw_defined_by(value, TW_OP_TRANSPOSE) && !is_formula(value->op))
        value = value->op->operands[0];
    return value->op && is_window_load(value->op) ? value->op : NULL;
}

static bool is_window(const tw_value *value) {
    return value->op && (is_window_load(value->op) || (value->op->opcode == TW_OP_TRANSPOSE && !is_formula(value->op)));
}

/* ---- Copies ---- */

static void copy_operand(tw_function *function, tw_op *op, int index) {
    tw_cursor cursor = tw_cursor_before(function, op);
    tw_op *copy = tw_emit_op(&cursor, TW_OP_HINT, &op->operands[index], 1, NULL);
    op->operands[index] = tw_add_result(function, copy, op->operands[index]->type);
}

static bool is_computed_in_place(const tw_value *value, const tw_region *region) {
    const tw_op *op = value->op;
    return op && op->parent == region &&
           (is_formula(op) || op->opcode == TW_OP_DOT || op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN);
}

static bool is_carried(const tw_op *op) {
    return op->opcode == TW_OP_FOR || op->opcode == TW_OP_REPEAT;
}

static bool needs_dense(const tw_op *op, int index) {
    switch (op->opcode) {
    case TW_OP_RESHAPE: return !is_formula(op);
    case TW_OP_GATHER: return index == 0;
    case TW_OP_DOT: return index == 2 && !tw_is_zero(op->operands[2]);
    case TW_OP_HISTOGRAM:
    case TW_OP_PRINT:
    case TW_OP_REPORT:
    case TW_OP_ASSERT: return true;
    default: return false;
    }
}

static void insert_copies(tw_function *function) {
    int known = function->value_count;
    bool *is_handed_on = TW_NEW(function->arena, bool, known);
    TW_WALK (op, function->body)
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            if (!operand->type.rank)
                continue;
            bool copies = is_carried(op) || op->opcode == TW_OP_CONCATENATE;
            if (op->opcode == TW_OP_YIELD) {
                copies = is_handed_on[operand->id] || !is_computed_in_place(operand, op->parent);
                is_handed_on[operand->id] = true;
            } else if (needs_dense(op, index)) {
                copies = is_window(operand);
            } else if (op->opcode == TW_OP_DOT && index < 2) {
                const tw_op *load = window_load_of(operand);
                copies = load && !tw_is_zero(load->operands[TW_VIEW_VALUE]) && !tw_is_whole(load);
            }
            if (copies)
                copy_operand(function, op, index);
        }
}

/* ---- Demands ---- */

/* Backward, so that a user's demands are known before they pass through it. */
static void gather_demands(const tw_region *region, demand *demands) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            gather_demands(op->regions[index], demands);
        bool is_rearranged = op->opcode == TW_OP_TRANSPOSE && !is_formula(op);
        bool is_serial = op->opcode == TW_OP_VIEW_ATOMIC || (op->regions[0] && !tw_is_vector_region(op->regions[0]));
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            demand *wanted = &demands[operand->id];
            bool is_factor = op->opcode == TW_OP_DOT && index < 2;
            wanted->needs_place |= is_factor || is_rearranged || needs_dense(op, index) || is_carried(op) ||
                                   op->opcode == TW_OP_YIELD || op->opcode == TW_OP_CONCATENATE;
            wanted->needs_lanes |= !is_factor && !is_rearranged;
            wanted->is_needed |= is_formula(op) ? demands[op->results[0]->id].is_needed
                                                : !is_window_load(op) || index != TW_VIEW_OFFSETS;
            bool is_spread = op->opcode == TW_OP_BROADCAST ||
                             (tw_is_view_op(op) && !tw_same_shape(operand->type, op->operands[TW_VIEW_VALUE]->type));
            const tw_op *owner = region->owner;
            bool is_in_loop = false;
            for (; owner && !is_in_loop && !tw_value_is_inside(operand, owner); owner = owner->parent->owner)
                is_in_loop = owner->opcode != TW_OP_IF;
            wanted->is_spread |= is_spread || is_serial;
            wanted->is_repeated |= wanted->is_spread || is_in_loop;
        }
    }
}

/* ---- Decisions ---- */

static void place_formula(const tw_plan *plan, const tw_op *op, demand *demands) {
    const tw_value *result = op->results[0];
    demand *own = &demands[result->id];
    own->cost = tw_op_cost(op);
    own->size = 1;
    for (int index = 0; index < op->operand_count; index++) {
        const tw_value *operand = op->operands[index];
        if (tw_placed(plan, operand)->storage == TW_INLINE) {
            own->cost += demands[operand->id].cost;
            own->size += demands[operand->id].size;
        }
    }
    bool is_reused = plan->uses[result->id] > 1;
    /* Keeping a broadcast would multiply the memory that its operand takes, and save nothing. */
    bool is_costly = op->opcode != TW_OP_BROADCAST && ((is_reused && own->is_needed && own->cost > REUSED_COST) ||
                                                       (own->is_repeated && own->cost > REPEATED_COST));
    bool is_large = own->size > (is_reused ? LARGEST_REUSED : LARGEST_FORMULA);
    /* A nest that walks in runs gets these for nothing, if it can see how they are made. */
    tw_trend trend = tw_placed(plan, result)->trend = tw_find_trend(plan, op);
    if (trend.is_linear && trend.divides && !own->is_spread) {
        is_costly = false;
        is_large = own->size > LARGEST_FORMULA / 2;
    }
    tw_placed(plan, result)->storage = own->needs_place || is_costly || is_large ? TW_DENSE : TW_INLINE;
}

static void place_window(const tw_plan *plan, const tw_op *op, const demand *demands) {
    const tw_value *result = op->results[0];
    tw_placement *placement = tw_placed(plan, result);
    int inner = tw_inner_axis(result->type);
    placement->storage = TW_WINDOW;
    placement->unit_axis = -1;
    if (op->opcode == TW_OP_TRANSPOSE) {
        const tw_placement *source = tw_placed(plan, op->operands[0]);
        int unit_axis = source->storage == TW_WINDOW ? source->unit_axis : tw_inner_axis(op->operands[0]->type);
        for (int axis = 0; axis < result->type.rank; axis++)
            if (op->attributes.list[axis] == unit_axis)
                placement->unit_axis = axis;
    } else if (inner >= 0 && tw_is_integer_constant(tw_view_of(op).stride[inner], 1)) {
        placement->unit_axis = inner;
    }

    placement->is_pinned = demands[result->id].needs_lanes && placement->unit_axis != inner;
    if (placement->is_pinned)
        placement->unit_axis = inner;
    else if (op->opcode == TW_OP_TRANSPOSE)
        placement->alias_of = op->operands[0];
}

static void place_results(const tw_plan *plan, tw_op *op, demand *demands) {
    for (int index = 0; index < op->result_count; index++) {
        tw_value *result = op->results[index];
        tw_placement *placement = tw_placed(plan, result);
        placement->carrier = tw_carrier(result->type);
        if (!result->type.rank)
            continue;
        placement->storage = TW_DENSE;
        if (is_formula(op)) {
            place_formula(plan, op, demands);
        } else if (is_window(result)) {
            place_window(plan, op, demands);
        } else if (op->opcode == TW_OP_RESHAPE) {
            placement->alias_of = op->operands[0];
        } else if (op->opcode == TW_OP_CONCATENATE) {
            for (int half = 0; half < 2; half++) {
                tw_placed(plan, op->operands[half])->host = result;
                tw_placed(plan, op->operands[half])->part_of = op;
            }
        } else if (op->opcode == TW_OP_IF) {
            for (int side = 0; side < 2; side++)
                tw_placed(plan, op->regions[side]->last->operands[index])->host = result;
        } else if (is_carried(op)) {
            int position = index + (op->opcode == TW_OP_FOR);
            tw_placement *argument = tw_placed(plan, op->regions[0]->arguments.items[position]);
            argument->storage = TW_DENSE;
            argument->host = placement->host = op->operands[position];
        }
    }
}

void tw_choose_storage(tw_plan *plan) {
    tw_function *function = plan->function;
    insert_copies(function);
    plan->values = TW_NEW(function->arena, tw_placement, function->value_count);
    plan->uses = tw_count_uses(function);
    demand *demands = TW_NEW(function->arena, demand, function->value_count);
    gather_demands(function->body, demands);
    TW_WALK (op, function->body) {
        place_results(plan, op, demands);
        for (int index = 0; index < op->operand_count; index++)
            tw_placed(plan, op->operands[index])->carrier = tw_carrier(op->operands[index]->type);
    }
}
