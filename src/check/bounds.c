/* bounds.c: hold every access to the storage of the argument that its pointer came from.
 *
 * The lowest and highest addresses of a strided view lie at its corners, so most tiles are checked in scalars. Only the
 * axes along which irregular offsets or a mask vary are checked lane by lane, and only if the corners do not settle it.
 */
#include "analysis/effects.h"
#include "check/checker.h"
#include "ir/view.h"
#include "ir/world.h"

/* The addresses from lows[i] up to highs[i], for any i. */
typedef struct bounds {
    int count;
    tw_value **lows, **highs;
    bool on_any_rank; /* and the matching ones in other ranks' heaps */
} bounds;

/* The bytes from `first` up to `end`; tiles or scalars. */
typedef struct reach {
    tw_value *first, *end;
    tw_value *is_live;
} reach;

static tw_value *both(tw_cursor *cursor, tw_value *first, tw_value *second) {
    return tw_emit_binary(cursor, TW_OP_AND, first, second);
}

static tw_value *sum(tw_cursor *cursor, tw_value *first, tw_value *second) {
    return tw_emit_binary(cursor, TW_OP_ADD, first, second);
}

static tw_value *times(tw_cursor *cursor, tw_value *narrow, tw_value *factor) {
    return tw_emit_binary(cursor, TW_OP_MUL, tw_emit_convert(cursor, narrow, TW_I64), factor);
}

/* Extend the range of addresses `so_far` along one axis: over the whole interval at once, or lane by lane. */
static reach along(tw_cursor *cursor, reach so_far, const tw_view *view, int axis, bool by_lanes) {
    tw_value *stride = tw_emit_with_integer(cursor, TW_OP_MUL, view->stride[axis], tw_element_bytes(view->type));
    tw_value *from = by_lanes ? tw_emit_coordinate(cursor, view->type, axis) : view->begin[axis];
    tw_value *to = by_lanes ? from : tw_emit_with_integer(cursor, TW_OP_SUB, view->end[axis], 1);
    tw_value *is_live = both(cursor, tw_emit_binary(cursor, TW_OP_LE, view->begin[axis], from),
                             tw_emit_binary(cursor, TW_OP_LT, from, view->end[axis]));
    tw_value *start = times(cursor, from, stride), *stop = by_lanes ? start : times(cursor, to, stride);
    return (reach){sum(cursor, so_far.first, tw_emit_binary(cursor, TW_OP_MIN, start, stop)),
                   sum(cursor, so_far.end, tw_emit_binary(cursor, TW_OP_MAX, start, stop)),
                   both(cursor, so_far.is_live, is_live)};
}

/* The reach of a view without its offsets and mask, lane by lane on the axes whose bits are set. */
static reach reach_of(tw_cursor *cursor, const tw_view *view, unsigned lane_axes) {
    tw_value *base = tw_emit_bitcast(cursor, view->base, tw_scalar_type(TW_I64));
    reach result = {base, tw_emit_with_integer(cursor, TW_OP_ADD, base, tw_element_bytes(view->type)),
                    tw_integer_constant(cursor->function, TW_BOOL, 1)};
    for (unsigned by_lanes = 0; by_lanes < 2; by_lanes++) /* scalars first, while they are still cheap */
        for (int axis = 0; axis < view->type.rank; axis++)
            if ((lane_axes >> axis & 1) == by_lanes)
                result = along(cursor, result, view, axis, by_lanes);
    return result;
}

static tw_value *distance_from(tw_cursor *cursor, tw_value *address, bounds allowed) {
    tw_value *least = tw_wide_constant(cursor, INT64_MAX);
    for (int index = 0; index < allowed.count; index++) {
        tw_value *outside =
            tw_emit_binary(cursor, TW_OP_MAX, tw_emit_binary(cursor, TW_OP_SUB, allowed.lows[index], address),
                           tw_emit_binary(cursor, TW_OP_SUB, address, allowed.highs[index]));
        least = tw_emit_binary(cursor, TW_OP_MIN, least, outside);
    }
    return least;
}

/* Move each lane back by the distance of whichever rank's heap brings it nearest to the bounds. */
static reach in_own_heap(tw_cursor *cursor, reach span, bounds allowed) {
    tw_function *function = cursor->function;
    tw_value *initial[] = {tw_emit(cursor, TW_OP_RANK_COUNT, tw_scalar_type(TW_I32), NULL, 0, NULL), span.first};
    tw_op *loop = tw_emit_op(cursor, TW_OP_FOR, initial, 2, NULL);
    tw_cursor inside = {function, loop->regions[0], NULL, cursor->location};
    tw_value *operands[] = {tw_emit_bitcast(&inside, allowed.lows[0], tw_pointer_type(TW_I8)),
                            tw_add_argument(function, inside.region, initial[0]->type)};
    tw_value *best = tw_add_argument(function, inside.region, span.first->type);
    tw_value *theirs = tw_emit(&inside, TW_OP_PEER, operands[0]->type, operands, 2, NULL);
    tw_value *distance =
        tw_emit_binary(&inside, TW_OP_SUB, tw_emit_bitcast(&inside, theirs, allowed.lows[0]->type), allowed.lows[0]);
    tw_value *moved =
        tw_emit_binary(&inside, TW_OP_SUB, span.first, tw_emit_with_integer(&inside, TW_OP_AND, distance, ~TW_FAR));
    tw_value *is_nearer = tw_emit_binary(&inside, TW_OP_LT, distance_from(&inside, moved, allowed),
                                         distance_from(&inside, best, allowed));
    best = tw_emit_ternary(&inside, TW_OP_SELECT, is_nearer, moved, best);
    tw_emit_op(&inside, TW_OP_YIELD, &best, 1, NULL);
    tw_value *first = tw_add_result(function, loop, best->type);
    return (reach){first, sum(cursor, first, tw_emit_binary(cursor, TW_OP_SUB, span.end, span.first)), span.is_live};
}

/* The address of an element that lies outside the bounds, or TW_NO_CULPRIT. */
static tw_value *culprit_in(tw_cursor *cursor, reach span, bounds allowed, int bytes) {
    if (allowed.on_any_rank)
        span = in_own_heap(cursor, span, allowed);
    tw_value *strays = span.is_live, *overruns = NULL;
    for (int index = 0; index < allowed.count; index++) {
        overruns = tw_emit_binary(cursor, TW_OP_LT, allowed.highs[index], span.end);
        tw_value *underruns = tw_emit_binary(cursor, TW_OP_LT, span.first, allowed.lows[index]);
        strays = both(cursor, strays, tw_emit_binary(cursor, TW_OP_OR, overruns, underruns));
    }
    tw_value *last = tw_emit_with_integer(cursor, TW_OP_SUB, span.end, bytes);
    tw_value *address = tw_emit_ternary(cursor, TW_OP_SELECT, overruns, last, span.first);
    tw_value *none = tw_wide_constant(cursor, TW_NO_CULPRIT);
    return tw_emit_largest(cursor, tw_emit_ternary(cursor, TW_OP_SELECT, strays, address, none));
}

static tw_value *culprit_by_lanes(tw_cursor *cursor, const tw_op *op, bounds allowed) {
    tw_view view = tw_view_of(op);
    int bytes = tw_element_bytes(view.type);
    unsigned lane_axes = 0;
    for (int axis = 0; axis < view.type.rank; axis++)
        if (view.offsets->type.shape[axis] > 1 || view.mask->type.shape[axis] > 1 || allowed.count > 1)
            lane_axes |= 1U << axis;
    reach span = reach_of(cursor, &view, lane_axes);
    tw_value *shift = times(cursor, view.offsets, tw_wide_constant(cursor, op->attributes.byte_offsets ? 1 : bytes));
    span = (reach){sum(cursor, span.first, shift), sum(cursor, span.end, shift), both(cursor, span.is_live, view.mask)};
    return culprit_in(cursor, span, allowed, bytes);
}

static tw_value *is_culprit(tw_cursor *cursor, tw_value *culprit) {
    return tw_emit_with_integer(cursor, TW_OP_NE, culprit, TW_NO_CULPRIT);
}

static tw_value *find_culprit(tw_cursor *cursor, const tw_op *op, bounds allowed) {
    tw_function *function = cursor->function;
    tw_view view = tw_view_of(op);
    bool is_plain = tw_is_integer_constant(view.regular, 1) && !view.mask->type.rank && allowed.count == 1;
    if (is_plain || !view.type.rank || tw_is_zero(view.regular))
        return culprit_by_lanes(cursor, op, allowed);
    tw_value *corner = culprit_in(cursor, reach_of(cursor, &view, 0), allowed, tw_element_bytes(view.type));
    tw_value *is_clear = both(cursor, view.regular, tw_emit_with_integer(cursor, TW_OP_EQ, corner, TW_NO_CULPRIT));
    tw_op *branch = tw_emit_op(cursor, TW_OP_IF, &is_clear, 1, NULL);
    for (int side = 0; side < 2; side++) {
        tw_cursor inside = {function, branch->regions[side], NULL, cursor->location};
        tw_value *culprit = side ? culprit_by_lanes(&inside, op, allowed) : tw_wide_constant(cursor, TW_NO_CULPRIT);
        tw_emit_op(&inside, TW_OP_YIELD, &culprit, 1, NULL);
    }
    return tw_add_result(function, branch, corner->type);
}

/* ---- The pass ---- */

typedef struct access {
    tw_op *op;
    int operand; /* which holds the pointer */
    tw_origins origins;
    bool may_be_a_peers;
} access;

/* The storage of each argument that the pointer may come from. The list is empty if it may come from anywhere else. */
static bounds storage_of(const tw_checker *self, tw_origins origins) {
    tw_arena *arena = self->function->arena;
    bounds storage = {0, TW_NEW(arena, tw_value *, self->declared_count),
                      TW_NEW(arena, tw_value *, self->declared_count), false};
    for (int index = 0; index < self->declared_count && !(origins & TW_UNKNOWN_ORIGIN); index++) {
        if (!self->lows[index] || !(origins & tw_origin_of_parameter(index)))
            continue;
        storage.lows[storage.count] = self->lows[index];
        storage.highs[storage.count++] = self->highs[index];
    }
    return storage;
}

static void guard(const tw_checker *self, const access *checked, bounds allowed) {
    tw_op *op = checked->op;
    tw_cursor cursor = tw_cursor_before(self->function, op);
    tw_value *details[] = {find_culprit(&cursor, op, allowed), tw_wide_constant(&cursor, (int64_t)checked->origins)};
    tw_value *fails = is_culprit(&cursor, details[0]);
    const char *verb = op->opcode == TW_OP_VIEW_LOAD    ? "loads"
                       : op->opcode == TW_OP_VIEW_STORE ? "stores to"
                                                        : "updates";
    if (allowed.on_any_rank)
        verb =
            tw_format(self->function->arena, "%s, through symm_at,", op->opcode == TW_OP_VIEW_STORE ? "writes" : verb);
    tw_emit_report(self, &cursor, fails, TW_FAULT_BOUNDS, verb, details, 2);
    if (self->options.is_observed)
        return;
    /* The program goes on, so the access must touch nothing. */
    tw_value **gate = &op->operands[op->operands[TW_VIEW_VALUE]->type.rank ? TW_VIEW_AXES + 2 : TW_VIEW_MASK];
    *gate = tw_emit_ternary(&cursor, TW_OP_SELECT, fails, tw_constant(self->function, (*gate)->type, 0), *gate);
}

/* Put `op` in a branch that is taken unless it `fails`. A wait that is left out gives 0. */
static void skip_if(tw_function *function, tw_op *op, tw_value *fails) {
    tw_cursor cursor = tw_cursor_before(function, op);
    tw_op *branch = tw_emit_op(&cursor, TW_OP_IF, &fails, 1, NULL);
    tw_remove(op);
    tw_insert(branch->regions[1], NULL, op);
    tw_value *given[2] = {0};
    if (op->result_count) {
        tw_value *used = op->results[0];
        op->result_count = 0;
        given[0] = tw_constant(function, used->type, 0);
        given[1] = tw_add_result(function, op, used->type);
        tw_replace(used, tw_add_result(function, branch, used->type));
    }
    for (int side = 0; side < 2; side++)
        tw_emit_op(&(tw_cursor){function, branch->regions[side], NULL, op->location}, TW_OP_YIELD, &given[side],
                   op->result_count, NULL);
}

static void guard_service(const tw_checker *self, const access *checked, bounds allowed) {
    static const char *const verbs[][2] = {[TW_SERVICE_WAIT] = {"waits for"},
                                           [TW_SERVICE_SET] = {"signals"},
                                           [TW_SERVICE_ADD] = {"signals"},
                                           [TW_SERVICE_PUT] = {"puts, with putmem, to", "puts, with putmem, from"},
                                           [TW_SERVICE_GET] = {"gets, with getmem, into", "gets, with getmem, from"}};
    tw_op *op = checked->op;
    tw_cursor cursor = tw_cursor_before(self->function, op);
    tw_value *first = tw_emit_bitcast(&cursor, op->operands[checked->operand], tw_scalar_type(TW_I64));
    tw_value *bytes = tw_is_pointer(op->operands[1]->type)
                          ? op->operands[2]
                          : tw_wide_constant(&cursor, tw_element_bytes(op->operands[1]->type));
    reach span = {first, sum(&cursor, first, bytes),
                  tw_emit_binary(&cursor, TW_OP_LT, tw_wide_constant(&cursor, 0), bytes)};
    tw_value *details[] = {culprit_in(&cursor, span, allowed, 1), tw_wide_constant(&cursor, (int64_t)checked->origins)};
    tw_value *fails = is_culprit(&cursor, details[0]);
    tw_emit_report(self, &cursor, fails, TW_FAULT_BOUNDS, verbs[op->attributes.service][checked->operand], details, 2);
    if (!self->options.is_observed)
        skip_if(self->function, op, fails);
}

static int count_pointers(const tw_op *op) {
    if (op->opcode != TW_OP_REMOTE)
        return tw_is_pointer_access(op) || tw_is_view_op(op);
    return !op->operand_count || tw_is_service(op, TW_SERVICE_REACH) ? 0 : 1 + tw_is_pointer(op->operands[1]->type);
}

void tw_check_accesses(const tw_checker *self) {
    tw_function *function = self->function;
    const tw_origins *origins = tw_analyse_symmetric_origins(function), *local = tw_analyse_origins(function);
    TW_LIST(access) accesses = {0};
    TW_WALK (op, function->body) {
        for (int index = 0; index < count_pointers(op); index++) {
            int id = op->operands[index]->id;
            access found = {op, index, origins[id], origins[id] != local[id]};
            TW_PUSH(function->arena, accesses, found);
        }
    }
    tw_recover_views(function);
    for (int position = 0; position < accesses.count; position++) {
        const access *each = &accesses.items[position];
        bounds storage = storage_of(self, each->origins);
        storage.on_any_rank = each->may_be_a_peers;
        if (storage.count)
            (each->op->opcode == TW_OP_REMOTE ? guard_service : guard)(self, each, storage);
    }
    tw_apply_replacements(function);
}
