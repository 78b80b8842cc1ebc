/* verify_places.c: each op must find its operands in the layouts that it works in, as far as they have any yet; and
 * each pass must find the kernel in the form that it works on. */
#include "gpu/layout_graph.h"

typedef struct verifier {
    const tw_gpu *gpu;
    tw_status status;
} verifier;

static void require(const verifier *self, const tw_op *op, bool holds, const char *what) {
    if (!holds)
        tw_fail(self->gpu->arena, self->status, op->location, "%s: %s", tw_op_table[op->opcode].name, what);
}

static bool is_placed(const tw_value *value) {
    return value->place && !tw_is_shared(value);
}

static void expect(const verifier *self, const tw_op *op, const tw_value *value, const tw_layout *layout) {
    require(self, op, !is_placed(value) || tw_same_layout(&value->place->layout, layout),
            "a tile is in the wrong layout");
}

static void verify_control(const verifier *self, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        if (!is_placed(op->results[index]))
            continue;
        const tw_layout *layout = &op->results[index]->place->layout;
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            expect(self, op, op->regions[side]->last->operands[index], layout);
        if (tw_is_loop(op)) {
            expect(self, op, *tw_carried_by(op, index).initial, layout);
            expect(self, op, tw_carried_by(op, index).argument, layout);
        }
    }
}

static void verify_mma(const verifier *self, const tw_op *op) {
    tw_mma_layout layout = tw_mma_layout_of(op);
    require(self, op, tw_can_sum_in(self->gpu, op, &layout.sums), "its unit cannot sum in this layout");
    for (int side = 0; side < 2; side++) {
        const tw_value *factor = op->operands[side];
        tw_layout fragment = tw_fragment_layout(self->gpu->target, op, &layout, side);
        expect(self, op, factor, &fragment);
        require(self, op,
                tw_is_shared(factor) ? tw_reads_in_place(op, side, &factor->place->offsets)
                                     : tw_takes_registers(op, side),
                "its unit cannot read a factor where it is");
    }
}

static void verify_op(const verifier *self, const tw_op *op, const tw_layout *layout) {
    require(self, op, layout->bits == tw_index_bits(tw_working_tile(op)->type), "a layout does not fit its tile");
    if (tw_is_mma(op))
        verify_mma(self, op);
    if (op->opcode == TW_OP_ASSEMBLY) {
        tw_layout whole = tw_with_whole_packs(layout, op->attributes.pack);
        require(self, op, tw_same_layout(layout, &whole), "a pack is spread over threads");
    }
    for (int index = tw_is_mma(op) ? 2 : 0; index < op->operand_count && op->opcode != TW_OP_CONVERT; index++) {
        if (!is_placed(op->operands[index]))
            continue;
        tw_bit_map map = tw_operand_map(op, index);
        tw_layout wanted = tw_map_layout(&map, layout);
        expect(self, op, op->operands[index], &wanted);
    }
    uint32_t reduced = 0;
    if (op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_WARP_REDUCE)
        reduced = tw_axis_mask(op->operands[0]->type, op->attributes.axis);
    if (op->opcode == TW_OP_WARP_REDUCE)
        reduced &= ~tw_thread_mask(layout, self->gpu->target->lane_bits, TW_THREAD_BITS);
    tw_layout made = tw_keep_bits(layout, ~reduced);
    for (int index = 0; index < op->result_count; index++)
        expect(self, op, op->results[index], &made);
}

void tw_verify_places(const tw_gpu *gpu, tw_status status) {
    verifier self = {gpu, status};
    TW_WALK (op, gpu->function->body) {
        const tw_value *tile = op->opcode == TW_OP_YIELD ? NULL : tw_working_tile(op);
        if (tw_is_control(op))
            verify_control(&self, op);
        else if (tile && is_placed(tile))
            verify_op(&self, op, &tile->place->layout);
    }
}

/* What stands between the op and this form, or NULL. */
static const char *lack_of_form(const tw_op *op, tw_gpu_form form) {
    if (tw_is_pointer_access(op) || op->opcode == TW_OP_DOT_SCALED)
        return "the passes up to recover_views must come first";
    if (form < TW_FORM_SELECTED && tw_op_has(op, TW_OP_IS_GPU) && op->opcode != TW_OP_LEAVE_GRID)
        return "it must come before select_mma";
    for (int index = 0; index < op->result_count; index++) {
        const tw_value *result = op->results[index];
        if (form >= TW_FORM_PADDED && !tw_is_shared(result) && !tw_is_power_of_two(tw_element_count(result->type)))
            return "pad must come first";
        if (form == TW_FORM_PLACED && result->type.rank && !result->place)
            return "assign_layouts must come first";
        if (form < TW_FORM_PLACED && is_placed(result) && op->opcode != TW_OP_BROADCAST &&
            op->opcode != TW_OP_VIEW_LOAD)
            return "it must come before assign_layouts";
    }
    if (form >= TW_FORM_SELECTED && op->opcode == TW_OP_DOT)
        return "select_mma must come first";
    bool needs_vector = tw_is_view_op(op) && op->opcode != TW_OP_TMA_COPY && op->opcode != TW_OP_TMA_STORE &&
                        op->operands[TW_VIEW_VALUE]->type.rank;
    return form >= TW_FORM_COALESCED && needs_vector && !op->attributes.vector ? "coalesce must come first" : NULL;
}

void tw_require_form(const tw_gpu *gpu, const tw_gpu_pass *pass) {
    TW_WALK (op, gpu->function->body)
        if (lack_of_form(op, pass->form))
            tw_fail(gpu->arena, TW_ERROR_ARGUMENT, op->location, "%s cannot run here: %s", pass->name,
                    lack_of_form(op, pass->form));
}
