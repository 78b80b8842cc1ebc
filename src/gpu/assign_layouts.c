/* assign_layouts.c: give every tile its place, so that each op finds its operands where it works.
 *
 * layout_search.c chooses the layout that each op works in. Where an operand is elsewhere, it is brought over:
 *
 *     a cheap index tile, a broadcast, a transpose    is computed again in that layout (rematerialised)
 *     a dot's factor                                  is copied to shared memory, once for all the dots that want it
 *     any other tile                                  gets a `convert`
 *
 * Copies and conversions of what a loop does not change are made before the loop.
 */
#include "gpu/layout_graph.h"
#include "passes/passes.h"

enum { FEW_QUOTIENTS = 8 }; /* that a thread keeps throughout a loop */

typedef struct version {
    tw_value *value;
    struct version *older;
} version;

typedef struct rewriter {
    const tw_layout_graph *graph;
    tw_function *function;
    version **versions;  /* by the id of the original */
    const bool *divides; /* by value id: see find_quotients */
    bool hoists_cheap_tiles;
} rewriter;

static tw_value *remember(rewriter *self, const tw_value *original, tw_value *value) {
    version *added = TW_NEW(self->function->arena, version, 1);
    *added = (version){value, self->versions[original->id]};
    self->versions[original->id] = added;
    return value;
}

/* Versions are made in the order of the program, so one is visible if its region is still open. */
static bool is_visible(const tw_value *value, const tw_op *user) {
    const tw_region *region = user->parent;
    while (region != value->op->parent && region->owner)
        region = region->owner->parent;
    return region == value->op->parent;
}

/* The outermost loop around `user` that does not change `value`; or `user`, if there is none. */
static tw_op *hoisted(const tw_value *value, tw_op *user) {
    tw_op *place = user;
    for (tw_op *owner = user->parent->owner; owner && !tw_value_is_inside(value, owner); owner = owner->parent->owner) {
        if (owner->opcode == TW_OP_WARP_SPECIALISE || owner->attributes.trips != TW_TRIPS_ORDINARY)
            break;
        place = tw_is_loop(owner) ? owner : place;
    }
    return place;
}

static tw_value *fetch(rewriter *self, tw_value *value, const tw_layout *layout, tw_op *user);

/* Replace each tile among the operands of `op` by its version for working in `layout`. */
static void fetch_operands(rewriter *self, const tw_op *op, tw_value **operands, const tw_layout *layout, tw_op *user) {
    for (int index = tw_is_mma(op) ? 2 : 0; index < op->operand_count; index++) {
        if (!operands[index]->type.rank || tw_is_shared(operands[index]))
            continue;
        tw_bit_map map = tw_operand_map(op, index);
        tw_layout wanted = tw_map_layout(&map, layout);
        operands[index] = fetch(self, operands[index], &wanted, user);
    }
}

static tw_value *rematerialise(rewriter *self, const tw_op *op, const tw_layout *layout, tw_op *user) {
    tw_value **operands = TW_NEW(self->function->arena, tw_value *, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = op->operands[index];
    fetch_operands(self, op, operands, layout, user);
    tw_cursor cursor = {self->function, user->parent, user, op->location};
    return tw_build(&cursor, op->opcode, op->results[0]->type, layout, operands, op->operand_count, &op->attributes);
}

static tw_value *fetch(rewriter *self, tw_value *value, const tw_layout *layout, tw_op *user) {
    if (value->place && tw_same_layout(&value->place->layout, layout))
        return value;
    for (const version *known = self->versions[value->id]; known; known = known->older)
        if (!tw_is_shared(known->value) && tw_same_layout(&known->value->place->layout, layout) &&
            is_visible(known->value, user))
            return known->value;
    if (value->op && tw_is_made_on_demand(self->graph, value->op)) {
        /* A stage is read while it is held, which is where the original stands. */
        bool is_hoisted =
            self->hoists_cheap_tiles || (self->divides[value->id] && tw_register_count(layout) <= FEW_QUOTIENTS);
        user = value->op->opcode == TW_OP_SHARED_LOAD ? value->op : is_hoisted ? hoisted(value, user) : user;
        return remember(self, value, rematerialise(self, value->op, layout, user));
    }
    tw_cursor cursor = tw_cursor_before(self->function, hoisted(value, user));
    cursor.location = user->location;
    return remember(self, value, tw_build(&cursor, TW_OP_CONVERT, value->type, layout, &value, 1, NULL));
}

/* ---- The factors of dots ---- */

/* A factor, and what it is a transpose or a reshape of. */
typedef struct factor {
    tw_value *value, *source;
    tw_bit_map to_source;
} factor;

/* A view, as this factor, of a copy that an earlier dot has made; or NULL. */
static tw_value *find_copy(rewriter *self, tw_op *mma, int side, const factor *traced) {
    for (const version *known = self->versions[traced->source->id]; known; known = known->older) {
        if (!tw_is_shared(known->value) || !is_visible(known->value, mma))
            continue;
        tw_bit_map offsets = tw_compose_maps(&traced->to_source, &known->value->place->offsets);
        tw_cursor cursor = tw_cursor_before(self->function, mma);
        if (tw_reads_in_place(mma, side, &offsets))
            return tw_build_shared_view(&cursor, known->value, traced->value->type, &offsets, 0);
    }
    return NULL;
}

static tw_value *copy_factor(rewriter *self, tw_op *mma, const factor *traced, const tw_layout *held, int axis) {
    bool may_keep = self->graph->pricing.gpu->may_keep_operands;
    tw_op *place = may_keep ? hoisted(traced->source, mma) : mma;
    tw_bit_map back = tw_invert_map(&traced->to_source, traced->to_source.bits);
    tw_bit_map offsets = tw_swizzled_map(traced->value->type, axis), source_offsets = tw_compose_maps(&back, &offsets);
    tw_layout source_layout = tw_map_layout(&traced->to_source, held);
    tw_value *tile = fetch(self, traced->source, &source_layout, place);
    tw_cursor cursor = {self->function, place->parent, place, mma->location};
    tw_value *buffer = tw_build_buffer(&cursor, tile->type, &source_offsets);
    tw_emit_op(&cursor, TW_OP_SHARED_STORE, (tw_value *[]){buffer, tile}, 2, NULL);
    if (may_keep)
        remember(self, traced->source, buffer);
    cursor = tw_cursor_before(self->function, mma);
    return traced->value == traced->source ? buffer
                                           : tw_build_shared_view(&cursor, buffer, traced->value->type, &offsets, 0);
}

static tw_value *fetch_factor(rewriter *self, tw_op *mma, const tw_mma_layout *layout, int side) {
    const tw_pricing *pricing = &self->graph->pricing;
    tw_value *value = mma->operands[side];
    factor traced = {value, tw_before_rearranging(value), tw_rearranging_map(value)};
    tw_bit_map back = tw_invert_map(&traced.to_source, traced.to_source.bits);
    tw_layout held = traced.source->place ? tw_map_layout(&back, &traced.source->place->layout)
                                          : tw_natural_factor_layout(pricing, mma, layout, side);
    tw_factor_route route = tw_route_factor(pricing, mma, layout, side, &held, hoisted(traced.source, mma) != mma);
    tw_value *copy = route.cost ? find_copy(self, mma, side, &traced) : NULL;
    if (copy || route.is_copied)
        return copy ? copy : copy_factor(self, mma, &traced, &held, route.axis);
    tw_layout fragment = tw_fragment_layout(pricing->gpu->target, mma, layout, side);
    return fetch(self, traced.value, &fragment, mma);
}

/* ---- Ops ---- */

/* A producer has nothing to do but work out addresses, so those that do not change are worth their registers. But it
 * has few to spare for a copy that only stands by for TMA. */
static bool keeps_addresses(const tw_op *op, const tw_layout *layout) {
    enum { FEW_VECTORS = 8 };
    return op->opcode == TW_OP_ASYNC_COPY && tw_is_in_producer(op) &&
           (!tw_allocation_of(op->operands[TW_VIEW_INTO])->attributes.by_tma ||
            (!op->attributes.realigns && tw_register_count(layout) <= FEW_VECTORS * op->attributes.vector));
}

static void rewrite_op(rewriter *self, tw_op *op, const tw_mma_layout *layout) {
    self->hoists_cheap_tiles = keeps_addresses(op, &layout->sums);
    fetch_operands(self, op, op->operands, &layout->sums, op);
    self->hoists_cheap_tiles = false;
    for (int side = 0; side < 2 && tw_is_mma(op); side++) {
        op->attributes.list[side] = layout->depth_lanes[side];
        if (!tw_is_shared(op->operands[side]))
            op->operands[side] = fetch_factor(self, op, layout, side);
    }
    uint32_t reduced = op->opcode == TW_OP_REDUCE ? tw_axis_mask(op->operands[0]->type, op->attributes.axis) : 0;
    tw_layout made = tw_keep_bits(&layout->sums, ~reduced);
    for (int index = 0; index < op->result_count; index++)
        tw_place_in_registers(self->function, op->results[index], &made);
}

static void rewrite_region(rewriter *self, tw_region *region);

static void rewrite_control(rewriter *self, tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        tw_node *node = self->graph->by_result[op->results[index]->id];
        if (!node)
            continue;
        const tw_layout *layout = &tw_leader_of(node)->layout.sums;
        tw_place_in_registers(self->function, op->results[index], layout);
        if (tw_is_loop(op)) {
            tw_carried carried = tw_carried_by(op, index);
            *carried.initial = fetch(self, *carried.initial, layout, op);
            carried.argument->place = carried.result->place;
        }
    }
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        tw_op *yield = op->regions[side]->last;
        rewrite_region(self, op->regions[side]);
        for (int index = 0; index < op->result_count; index++)
            if (op->results[index]->place)
                yield->operands[index] = fetch(self, yield->operands[index], &op->results[index]->place->layout, yield);
    }
}

/* New ops only ever go in front of the one being rewritten, so the walk meets none of them. */
static void rewrite_region(rewriter *self, tw_region *region) {
    TW_EACH_OP (op, region) {
        if (tw_is_control(op)) {
            rewrite_control(self, op);
        } else if (self->graph->by_op[op->id]) {
            tw_mma_layout layout = tw_leader_of(self->graph->by_op[op->id])->layout;
            if (op->opcode == TW_OP_ASSEMBLY)
                layout.sums = tw_with_whole_packs(&layout.sums, op->attributes.pack);
            rewrite_op(self, op, &layout);
        }
    }
}

/* The index tiles that take a division to compute again, which the assembler would not move out of a loop. Among dots,
 * registers are too scarce to keep them. */
static bool *find_quotients(const tw_layout_graph *graph, tw_function *function) {
    bool *divides = TW_NEW(function->arena, bool, function->value_count);
    if (tw_has_mma(function))
        return divides;
    TW_WALK (op, function->body) {
        if (!tw_is_made_on_demand(graph, op))
            continue;
        bool *result = &divides[op->results[0]->id];
        *result = op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM || op->opcode == TW_OP_MULHI;
        for (int index = 0; index < op->operand_count; index++)
            *result |= divides[op->operands[index]->id];
    }
    return divides;
}

static void assign_role(tw_gpu *gpu, tw_region *role) {
    tw_layout_graph graph = tw_build_layout_graph(gpu, role);
    tw_search_layouts(&graph);
    rewriter self = {&graph, gpu->function, TW_NEW(gpu->arena, version *, gpu->function->value_count),
                     find_quotients(&graph, gpu->function), false};
    rewrite_region(&self, role);
}

void tw_assign_layouts(tw_gpu *gpu) {
    const tw_op *roles = tw_roles_of(gpu->function);
    assign_role(gpu, roles ? roles->regions[0] : gpu->function->body);
    if (roles)
        assign_role(gpu, roles->regions[1]);
    tw_remove_dead_code(gpu->function);
}
