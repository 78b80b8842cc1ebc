/* shape_views.c: give each view a form that one copy between global memory and the core can move.
 *
 *   - A load whose dead elements read as a tile loads zeros instead, and then selects.
 *   - A load that repeats itself along an axis loads one element along it, and broadcasts.
 *   - A view whose unit stride is not on its last axis is accessed transposed, since a copy moves runs of the last.
 */
#include "ascend/passes.h"

static tw_value *emit_view(tw_cursor *cursor, const tw_op *model, const tw_view *view) {
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK] = {view->base, view->offsets, view->regular,
                                                          view->mask, view->value,   view->expected};
    for (int axis = 0; axis < view->type.rank; axis++) {
        tw_value **parts = &operands[TW_VIEW_AXES + 3 * axis];
        parts[0] = view->stride[axis], parts[1] = view->begin[axis], parts[2] = view->end[axis];
    }
    tw_op *op = tw_emit_op(cursor, model->opcode, operands, model->operand_count, &model->attributes);
    return model->result_count ? tw_add_result(cursor->function, op, view->value->type) : NULL;
}

static tw_value *within_interval(tw_cursor *cursor, const tw_view *view, int axis) {
    tw_value *at = tw_emit_coordinate(cursor, view->type, axis),
             *below = tw_emit_binary(cursor, TW_OP_LT, at, view->end[axis]);
    if (tw_is_integer_constant(view->begin[axis], 0))
        return below;
    return tw_emit_binary(cursor, TW_OP_AND, tw_emit_binary(cursor, TW_OP_LE, view->begin[axis], at), below);
}

static tw_value *separate_filling(tw_cursor *cursor, tw_op *op, void *data) {
    (void)data;
    if (op->opcode != TW_OP_VIEW_LOAD || tw_uniform_scalar(op->operands[TW_VIEW_VALUE]))
        return NULL;
    tw_view view = tw_view_of(op);
    tw_value *live = view.mask, *other = view.value;
    for (int axis = 0; axis < view.type.rank; axis++)
        if (!tw_covers_axis(&view, axis))
            live = tw_emit_binary(cursor, TW_OP_AND, live, within_interval(cursor, &view, axis));
    view.value = tw_emit_zeros(cursor, view.type);
    return tw_emit_ternary(cursor, TW_OP_SELECT, live, emit_view(cursor, op, &view), other);
}

static tw_value *load_once(tw_cursor *cursor, tw_op *op, void *data) {
    (void)data;
    if (op->opcode != TW_OP_VIEW_LOAD)
        return NULL;
    tw_view whole = tw_view_of(op), view = whole;
    tw_value *other = tw_uniform_scalar(view.value), *live = NULL;
    for (int axis = 0; axis < view.type.rank; axis++) {
        if (view.type.shape[axis] == 1 || !tw_is_integer_constant(view.stride[axis], 0) ||
            tw_varies_along(view.offsets, axis) || tw_varies_along(view.mask, axis))
            continue;
        tw_value *is_wanted = tw_emit_binary(cursor, TW_OP_LT, view.begin[axis], view.end[axis]);
        view.type.shape[axis] = 1;
        view.begin[axis] = tw_integer_constant(cursor->function, TW_I32, 0);
        view.end[axis] = tw_emit_convert(cursor, is_wanted, TW_I32);
        if (!tw_covers_axis(&whole, axis)) {
            tw_value *within = within_interval(cursor, &whole, axis);
            live = live ? tw_emit_binary(cursor, TW_OP_AND, live, within) : within;
        }
    }
    if (tw_same_shape(view.type, whole.type))
        return NULL;
    view.value = tw_emit_broadcast(cursor, other, view.type);
    tw_value *loaded = tw_emit_broadcast(cursor, emit_view(cursor, op, &view), whole.type);
    return live ? tw_emit_ternary(cursor, TW_OP_SELECT, live, loaded, other) : loaded;
}

static bool is_run(const tw_view *view, int axis) {
    return view->type.shape[axis] > 1 && tw_is_integer_constant(view->stride[axis], 1) &&
           !tw_varies_along(view->offsets, axis) && !tw_varies_along(view->mask, axis);
}

static tw_value *put_runs_last(tw_cursor *cursor, tw_op *op, void *data) {
    (void)data;
    if (op->opcode != TW_OP_VIEW_LOAD && op->opcode != TW_OP_VIEW_STORE)
        return NULL;
    tw_view view = tw_view_of(op), swapped = view;
    int last = view.type.rank - 1, run = last;
    while (last > 0 && view.type.shape[last] == 1)
        last--;
    while (run >= 0 && !is_run(&view, run))
        run--;
    if (run < 0 || run == last)
        return NULL;
    int32_t order[TW_MAX_RANK];
    for (int axis = 0; axis < view.type.rank; axis++) {
        int from = order[axis] = axis == run ? last : axis == last ? run : axis;
        swapped.stride[axis] = view.stride[from];
        swapped.begin[axis] = view.begin[from];
        swapped.end[axis] = view.end[from];
    }
    tw_value **tiles[] = {&swapped.offsets, &swapped.mask, &swapped.value};
    for (int index = 0; index < TW_COUNT(tiles); index++)
        if ((*tiles[index])->type.rank)
            *tiles[index] = tw_emit_transpose(cursor, *tiles[index], order);
    tw_value *loaded = emit_view(cursor, op, &swapped);
    if (!loaded)
        tw_remove(op);
    return loaded ? tw_emit_transpose(cursor, loaded, order) : NULL;
}

void tw_shape_views(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_rewrite_ops(function, separate_filling, NULL);
    tw_rewrite_ops(function, load_once, NULL);
    tw_rewrite_ops(function, put_runs_last, NULL);
}
