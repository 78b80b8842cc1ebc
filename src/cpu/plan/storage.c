/* storage.c: decide which tiles are inline, which are in-place views, and which are dense in scratch.
 *
 * A tile that a loop or a branch yields, and each half of a concatenation, must end up in a particular buffer. Copies
 * are inserted so that no tile has two such destinations. Each can then be computed straight into its own.
 */
#include "cpu/plan/stages.h"
#include "ir/emit.h"

enum {
    REUSED_COST = 4,   /* a tile with several users is stored if it costs more than this */
    REPEATED_COST = 2, /* likewise for a tile that a loop or a broadcast would evaluate many times */
    CHEAP_COMBINATION = 48,
    LARGEST_REUSED = 24,  /* ops in an inline tile with several users; these two bound code size and recursion */
    LARGEST_INLINE = 160, /* ops in any other */
    MOST_TILES_READ = 8 /* by an inline tile. Each takes a register, and the C compiler's time grows as their square */
};

/* What a tile's users need of it, and what it would take to rematerialise. */
typedef struct demand {
    bool needs_place;      /* it must have an address, so it cannot be inline */
    bool needs_lanes;      /* a nest loads vectors of it */
    bool is_broadcast;     /* it is read at other indices than the nest's own, or one element at a time */
    bool is_repeated;      /* that, or it is used in a loop that it is defined outside of */
    bool is_needed;        /* it has a use besides the fallback gathers of in-place views, which seldom run */
    int cost, size, tiles; /* cycles, ops and tiles read, with those of its inline operands */
} demand;

static bool may_read_in_place(const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_LOAD)
        return false;
    tw_view view = tw_view_of(op);
    int inner = tw_inner_axis(view.type);
    /* At a stride of 2 or -1, a nest that loads and shuffles is quicker than a copy by the runtime. */
    if (inner >= 0 && (tw_is_integer_constant(view.stride[inner], 2) || tw_is_integer_constant(view.stride[inner], -1)))
        return false;
    return view.type.rank && !op->attributes.is_volatile && !tw_has_mask(op) &&
           !tw_is_integer_constant(view.regular, 0) && tw_uniform_scalar(view.value);
}

static bool is_inlinable(const tw_op *op) {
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

/* The load that `value` is an in-place view of, directly or through transposes; NULL if there is none. */
static const tw_op *in_place_load_of(const tw_value *value) {
    while (tw_defined_by(value, TW_OP_TRANSPOSE) && !is_inlinable(value->op))
        value = value->op->operands[0];
    return value->op && may_read_in_place(value->op) ? value->op : NULL;
}

static bool is_in_place_view(const tw_value *value) {
    return value->op &&
           (may_read_in_place(value->op) || (value->op->opcode == TW_OP_TRANSPOSE && !is_inlinable(value->op)));
}

/* ---- Copies ---- */

static void copy_operand(tw_function *function, tw_op *op, int index) {
    tw_cursor cursor = tw_cursor_before(function, op);
    tw_op *copy = tw_emit_op(&cursor, TW_OP_COPY, &op->operands[index], 1, NULL);
    op->operands[index] = tw_add_result(function, copy, op->operands[index]->type);
}

static bool can_target_any_buffer(const tw_value *value, const tw_region *region) {
    const tw_op *op = value->op;
    return op && op->parent == region &&
           (is_inlinable(op) || op->opcode == TW_OP_DOT || op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN);
}

/* The gathered tiles that `value` is computed from by a little arithmetic, which takes from `budget`. */
static int count_gathers(const tw_value *value, int *budget) {
    const tw_op *op = value->op;
    if (op && op->opcode == TW_OP_VIEW_LOAD)
        return !may_read_in_place(op);
    if (!op || !value->type.rank || !tw_op_has(op, TW_OP_IS_ELEMENTWISE) || tw_is_bool(value->type))
        return 0;
    int count = 0;
    *budget -= tw_op_cost(op) + 1;
    for (int index = 0; index < op->operand_count && *budget >= 0; index++)
        count += count_gathers(op->operands[index], budget);
    return count;
}

/* A store cannot join a nest that gathers, since it may overwrite what is yet to be read. If its value is computed
 * there, one tile goes through scratch and not several. */
static bool combines_gathers(const tw_value *stored) {
    int budget = CHEAP_COMBINATION;
    return count_gathers(stored, &budget) > 1 && budget >= 0;
}

static bool needs_dense(const tw_op *op, int index) {
    switch (op->opcode) {
    case TW_OP_RESHAPE: return !is_inlinable(op);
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
    bool *is_yielded = TW_NEW(function->arena, bool, known);
    TW_WALK (op, function->body)
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            if (!operand->type.rank)
                continue;
            bool copies = tw_is_loop(op) || op->opcode == TW_OP_CONCATENATE;
            if (op->opcode == TW_OP_YIELD) {
                copies = is_yielded[operand->id] || !can_target_any_buffer(operand, op->parent);
                is_yielded[operand->id] = true;
            } else if (needs_dense(op, index)) {
                copies = is_in_place_view(operand);
            } else if (op->opcode == TW_OP_VIEW_STORE && index == TW_VIEW_VALUE) {
                copies = combines_gathers(operand);
            } else if (op->opcode == TW_OP_DOT && index < 2) {
                const tw_op *load = in_place_load_of(operand);
                copies = load && !tw_is_zero(load->operands[TW_VIEW_VALUE]) && !tw_is_whole(load);
            }
            if (copies)
                copy_operand(function, op, index);
        }
}

/* ---- Demands ---- */

/* Backward, so that a user's demands are known before they pass through it. */
static void gather_demands(const tw_cpu_plan *plan, const tw_region *region, demand *demands) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            gather_demands(plan, op->regions[index], demands);
        bool is_rearranged = op->opcode == TW_OP_TRANSPOSE && !is_inlinable(op);
        bool is_serial = (op->opcode == TW_OP_VIEW_ATOMIC && !tw_is_vector_atomic(plan, op)) ||
                         (op->regions[0] && !tw_is_vector_region(op->regions[0]));
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            demand *wanted = &demands[operand->id];
            bool is_factor = op->opcode == TW_OP_DOT && index < 2;
            wanted->needs_place |= tw_defined_by(operand, TW_OP_COPY) || is_factor || is_rearranged ||
                                   needs_dense(op, index) || tw_is_loop(op) || op->opcode == TW_OP_YIELD ||
                                   op->opcode == TW_OP_CONCATENATE;
            wanted->needs_lanes |= !is_factor && !is_rearranged;
            wanted->is_needed |= is_inlinable(op) ? demands[op->results[0]->id].is_needed
                                                  : !may_read_in_place(op) || index != TW_VIEW_OFFSETS;
            bool is_broadcast = op->opcode == TW_OP_BROADCAST ||
                                (tw_is_view_op(op) && !tw_same_shape(operand->type, op->operands[TW_VIEW_VALUE]->type));
            const tw_op *owner = region->owner;
            bool is_in_loop = false;
            for (; owner && !is_in_loop && !tw_value_is_inside(operand, owner); owner = owner->parent->owner)
                is_in_loop = owner->opcode != TW_OP_IF;
            wanted->is_broadcast |= is_broadcast || is_serial;
            wanted->is_repeated |= wanted->is_broadcast || is_in_loop;
        }
    }
}

/* ---- Decisions ---- */

static void place_inlinable(const tw_cpu_plan *plan, const tw_op *op, demand *demands) {
    const tw_value *result = op->results[0];
    demand *own = &demands[result->id];
    own->cost = tw_op_cost(op);
    own->size = 1;
    for (int index = 0; index < op->operand_count; index++) {
        const tw_value *operand = op->operands[index];
        if (tw_placed(plan, operand)->storage == TW_INLINE) {
            own->cost += demands[operand->id].cost;
            own->size += demands[operand->id].size;
            own->tiles += demands[operand->id].tiles;
        } else {
            own->tiles += operand->type.rank > 0;
        }
    }
    bool is_reused = plan->uses[result->id] > 1;
    /* Keeping a broadcast would multiply the memory that its operand takes, and save nothing. */
    bool is_costly = op->opcode != TW_OP_BROADCAST && ((is_reused && own->is_needed && own->cost > REUSED_COST) ||
                                                       (own->is_repeated && own->cost > REPEATED_COST));
    bool is_large = own->size > (is_reused ? LARGEST_REUSED : LARGEST_INLINE) || own->tiles > MOST_TILES_READ;
    /* A split loop computes such an index in scalars, once for each segment, but only if the tile is inline. */
    tw_affine affine = tw_placed(plan, result)->affine = tw_find_affine(plan, op);
    if (affine.is_affine && affine.divides && !own->is_broadcast) {
        is_costly = false;
        is_large = own->size > LARGEST_INLINE / 2;
    }
    tw_placed(plan, result)->storage = own->needs_place || is_costly || is_large ? TW_DENSE : TW_INLINE;
}

static void place_view(const tw_cpu_plan *plan, const tw_op *op, const demand *demands) {
    const tw_value *result = op->results[0];
    tw_placement *placement = tw_placed(plan, result);
    int inner = tw_inner_axis(result->type);
    placement->storage = TW_IN_PLACE_VIEW;
    placement->unit_axis = -1;
    if (op->opcode == TW_OP_TRANSPOSE) {
        const tw_placement *source = tw_placed(plan, op->operands[0]);
        int unit_axis = source->storage == TW_IN_PLACE_VIEW ? source->unit_axis : tw_inner_axis(op->operands[0]->type);
        for (int axis = 0; axis < result->type.rank; axis++)
            if (op->attributes.list[axis] == unit_axis)
                placement->unit_axis = axis;
    } else if (inner >= 0 && tw_is_integer_constant(tw_view_of(op).stride[inner], 1)) {
        placement->unit_axis = inner;
    }

    placement->is_copied = demands[result->id].needs_lanes && placement->unit_axis != inner;
    if (placement->is_copied)
        placement->unit_axis = inner;
    else if (op->opcode == TW_OP_TRANSPOSE)
        placement->alias_of = op->operands[0];
}

static void place_results(const tw_cpu_plan *plan, tw_op *op, demand *demands) {
    for (int index = 0; index < op->result_count; index++) {
        tw_value *result = op->results[index];
        tw_placement *placement = tw_placed(plan, result);
        if (!result->type.rank)
            continue;
        placement->storage = TW_DENSE;
        if (is_inlinable(op)) {
            place_inlinable(plan, op, demands);
        } else if (is_in_place_view(result)) {
            place_view(plan, op, demands);
        } else if (op->opcode == TW_OP_RESHAPE) {
            placement->alias_of = op->operands[0];
        } else if (op->opcode == TW_OP_CONCATENATE) {
            for (int half = 0; half < 2; half++) {
                tw_placed(plan, op->operands[half])->stored_in = result;
                tw_placed(plan, op->operands[half])->part_of = op;
            }
        } else if (op->opcode == TW_OP_IF) {
            for (int side = 0; side < 2; side++)
                tw_placed(plan, op->regions[side]->last->operands[index])->stored_in = result;
        } else if (tw_is_loop(op)) {
            tw_carried carried = tw_carried_by(op, index);
            tw_placement *argument = tw_placed(plan, carried.argument);
            argument->storage = TW_DENSE;
            argument->stored_in = placement->stored_in = *carried.initial;
        }
        if (placement->storage != TW_INLINE)
            placement->affine = tw_affine_once_stored(tw_find_affine(plan, op));
    }
}

void tw_cpu_choose_storage(tw_cpu_plan *plan) {
    tw_function *function = plan->function;
    insert_copies(function);
    plan->values = TW_NEW(function->arena, tw_placement, function->value_count);
    plan->uses = tw_count_uses(function);
    demand *demands = TW_NEW(function->arena, demand, function->value_count);
    gather_demands(plan, function->body, demands);
    TW_WALK (op, function->body)
        place_results(plan, op, demands);
}
