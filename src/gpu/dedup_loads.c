/* dedup_loads.c: load an element once where a tile reads it many times over.
 *
 *     load (weights + (k // 8)[:, None] * stride + j[None, :])
 *
 * has runs of eight equal rows, as packed weights and grouped scales do. It becomes a load of every eighth row, and a
 * broadcast, which moves nothing.
 */
#include "analysis/facts.h"
#include "gpu/queries.h"

static int repeats_along(const tw_facts *facts, const tw_view *view, int axis) {
    if (!tw_is_integer_constant(view->stride[axis], 0))
        return 1;
    int64_t run = tw_min(view->type.shape[axis], tw_min(tw_constancy_along(facts, view->offsets, axis),
                                                        tw_constancy_along(facts, view->mask, axis)));
    return (int)tw_min(run, tw_min(facts[view->begin[axis]->id].divisor, facts[view->end[axis]->id].divisor));
}

static void thin_out(tw_function *function, tw_op *load, int axis, int run) {
    tw_cursor cursor = tw_cursor_before(function, load);
    tw_type whole = load->results[0]->type, spaced = whole;
    int count = whole.shape[axis] / run;
    for (int index = TW_VIEW_OFFSETS; index <= TW_VIEW_VALUE; index++)
        if (load->operands[index]->type.rank && load->operands[index]->type.shape[axis] > 1)
            load->operands[index] = tw_emit_part(&cursor, load->operands[index], axis, 0, run, count);
    for (int index = TW_VIEW_AXES + 3 * axis + 1, last = index + 1; index <= last; index++)
        load->operands[index] = tw_emit_with_integer(&cursor, TW_OP_DIV, load->operands[index], run);
    tw_op *thin = tw_emit_op(&cursor, TW_OP_VIEW_LOAD, load->operands, load->operand_count, &load->attributes);
    tw_value *tile = tw_add_result(function, thin, load->operands[TW_VIEW_VALUE]->type);
    spaced.rank = 3;
    spaced.shape[2] = 1 << tw_axis_shift(whole, axis);
    spaced.shape[1] = 1;
    spaced.shape[0] = (int32_t)(tw_element_count(tile->type) / spaced.shape[2]);
    tile = tw_emit_reshape(&cursor, tile, tw_tile_type(whole, spaced.shape, 3));
    spaced.shape[1] = run;
    tw_replace(load->results[0],
               tw_emit_reshape(&cursor, tw_emit_broadcast(&cursor, tile, tw_tile_type(whole, spaced.shape, 3)), whole));
    tw_remove(load);
}

void tw_deduplicate_loads(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_facts *facts = tw_analyse_facts(function);
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_VIEW_LOAD || !tw_uniform_scalar(op->operands[TW_VIEW_VALUE]))
            continue;
        tw_view view = tw_view_of(op);
        int best = 0;
        for (int axis = 1; axis < view.type.rank; axis++)
            best = repeats_along(facts, &view, axis) > repeats_along(facts, &view, best) ? axis : best;
        if (view.type.rank && repeats_along(facts, &view, best) > 1)
            thin_out(function, op, best, repeats_along(facts, &view, best));
    }
    tw_apply_replacements(function);
}
