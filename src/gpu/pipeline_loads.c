/* pipeline_loads.c: send the loads that feed dots through rings of buffers in shared memory (multi-buffering).
 *
 *     %t = view_load ...              %f = stage_next %ring fills
 *                          becomes    stage_wait %f; async_copy ... into=%f; stage_commit %f
 *     mma %t, ...                     %s = stage_next %ring
 *                                     stage_wait %s; mma %s, ...; stage_release %s
 *
 * The result is right as it stands, but waits for each copy at once. warp_specialise or software_pipeline then moves
 * the fills ahead. Needs coalesced views.
 */
#include "gpu/mma.h"
#include "gpu/motion.h"
#include "gpu/programs.h"
#include "gpu/staging.h"
#include "passes/passes.h"

static tw_value *next_stage(tw_cursor *cursor, const tw_ring *ring, tw_attributes attributes) {
    tw_value *stage = tw_build(cursor, TW_OP_STAGE_NEXT, ring->value->type, NULL, &ring->value, 1, &attributes);
    stage->place = ring->value->place;
    return stage;
}

static tw_value *view_in(tw_cursor *cursor, tw_value *stage, const tw_staged_load *load) {
    return tw_build_shared_view(cursor, stage, load->op->results[0]->type, &load->offsets, load->offset);
}

static void build_fill(const tw_staging *self, const tw_stage *stage, int tag) {
    tw_function *function = self->gpu->function;
    tw_op *first = stage->loads.items[0]->op;
    for (int index = 1; index < stage->loads.count; index++)
        tw_move_up(function, stage->loads.items[index]->op, stage->loads.items[index]->op, first);
    tw_cursor cursor = tw_cursor_before(function, first);
    tw_value *buffer =
        next_stage(&cursor, stage->ring, (tw_attributes){.fills = true, .tag = tag, .is_early = stage->loop != NULL});
    if (stage->ring->wraps)
        tw_emit_op(&cursor, TW_OP_STAGE_WAIT, &buffer, 1, NULL);
    for (int index = 0; index < stage->loads.count; index++) {
        const tw_op *load = stage->loads.items[index]->op;
        cursor.location = load->location;
        tw_value *into = view_in(&cursor, buffer, stage->loads.items[index]);
        tw_op *copy = tw_emit_op(&cursor, TW_OP_ASYNC_COPY, load->operands, load->operand_count, &load->attributes);
        copy->operands[TW_VIEW_INTO] = into;
        copy->attributes.is_early = false;
    }
    tw_emit_op(&cursor, TW_OP_STAGE_COMMIT, &buffer, 1, NULL);
}

/* Returns the stage that is read. */
static tw_value *build_reads(const tw_staging *self, const tw_stage *stage, int tag) {
    tw_function *function = self->gpu->function;
    tw_cursor cursor = tw_cursor_before(function, stage->first_use);
    tw_value *buffer = next_stage(&cursor, stage->ring, (tw_attributes){.tag = tag});
    tw_emit_op(&cursor, TW_OP_STAGE_WAIT, &buffer, 1, NULL);
    bool ends_in_dot = false;
    for (int index = 0; index < stage->loads.count; index++) {
        const tw_staged_load *load = stage->loads.items[index];
        ends_in_dot |= load->is_multiplied && load->last_use == stage->last_use;
        if (!load->first_read)
            continue;
        cursor = tw_cursor_before(function, load->first_read);
        cursor.location = load->op->location;
        tw_value *view = view_in(&cursor, buffer, load);
        tw_replace(load->op->results[0], tw_build(&cursor, TW_OP_SHARED_LOAD, view->type, NULL, &view, 1, NULL));
    }
    cursor = tw_cursor_before(function, ends_in_dot && stage->last_use->next ? stage->last_use->next : stage->last_use);
    if (stage->ring->wraps)
        tw_emit_op(&cursor, TW_OP_STAGE_RELEASE, &buffer, 1, NULL);
    return buffer;
}

static void multiply_in_place(const tw_staging *self, tw_value *const *buffers) {
    tw_function *function = self->gpu->function;
    TW_WALK (op, function->body) {
        for (int side = 0; side < 2 && tw_is_mma(op); side++) {
            tw_bit_map offsets;
            const tw_staged_load *load = tw_staged_factor(self, op, side, &offsets);
            if (!load || !load->stage->ring)
                continue;
            tw_cursor cursor = tw_cursor_before(function, op);
            op->operands[side] =
                tw_build_shared_view(&cursor, buffers[load->op->id], op->operands[side]->type, &offsets, load->offset);
        }
    }
}

static void allocate_rings(const tw_staging *self) {
    tw_function *function = self->gpu->function;
    tw_cursor cursor = tw_cursor_before(function, function->body->first);
    for (int index = 0; index < self->rings.count; index++) {
        tw_ring *ring = self->rings.items[index];
        tw_attributes attributes = {.stages = ring->depth, .by_producer = self->has_producer, .by_tma = ring->by_tma};
        ring->value = tw_build(&cursor, TW_OP_RING_ALLOC, tw_tile_type(tw_scalar_type(TW_U8), &ring->stage_bytes, 1),
                               NULL, NULL, 0, &attributes);
        tw_place_in_shared(function, ring->value, &(tw_bit_map){0});
    }
}

static void add_gates(const tw_staging *self) {
    tw_function *function = self->gpu->function;
    TW_WALK (op, function->body) {
        if (!tw_is_loop(op))
            continue;
        tw_cursor before = tw_cursor_before(function, op), after = tw_cursor_before(function, op->next);
        if (self->gates[op->id].before)
            tw_build_barrier_among(&before, TW_AMONG_BLOCK, 0);
        if (self->gates[op->id].after)
            tw_build_barrier_among(&after, TW_AMONG_BLOCK, 0);
    }
}

static tw_staging complete(tw_staging plan) {
    plan.by_value = TW_NEW(plan.gpu->arena, tw_staged_load *, plan.gpu->function->value_count);
    tw_choose_stages(&plan);
    tw_size_rings(&plan);
    return plan;
}

/* A second buffer for the factors is worth more than having a few scales early. */
static tw_staging make_plan(tw_gpu *gpu) {
    tw_staging blank = {.gpu = gpu,
                        .facts = tw_analyse_facts(gpu->function),
                        .origins = tw_analyse_origins(gpu->function),
                        .positions = tw_number_ops(gpu->function)};
    tw_staging whole = complete(blank);
    if (!whole.is_single_buffered)
        return whole;
    blank.skips_small_tiles = true;
    tw_staging lean = complete(blank);
    return lean.is_squeezed ? lean : whole;
}

void tw_pipeline_loads(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    if (!tw_has_mma(function))
        return;
    tw_staging self = make_plan(gpu);
    gpu->stages = self.fitted_depth ? self.fitted_depth : gpu->stages;
    gpu->is_squeezed = self.is_squeezed;
    if (!self.rings.count)
        return;
    tw_value **buffers = TW_NEW(gpu->arena, tw_value *, function->op_count); /* by the id of a load */
    allocate_rings(&self);
    for (int index = 0; index < self.stages.count; index++)
        if (self.stages.items[index]->ring)
            build_fill(&self, self.stages.items[index], index + 1);
    for (int index = 0; index < self.stages.count; index++) {
        const tw_stage *stage = self.stages.items[index];
        tw_value *buffer = stage->ring ? build_reads(&self, stage, index + 1) : NULL;
        for (int position = 0; position < stage->loads.count; position++)
            buffers[stage->loads.items[position]->op->id] = buffer;
    }
    multiply_in_place(&self, buffers);
    if (self.has_producer)
        add_gates(&self);
    tw_apply_replacements(function);
    if (self.is_persistent)
        tw_loop_over_programs(function, tw_after_rings(function), self.is_uneven);
    tw_remove_dead_code(function);
}
