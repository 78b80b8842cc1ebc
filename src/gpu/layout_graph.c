#include "gpu/layout_graph.h"

#include <string.h>

#include "gpu/occupancy.h"

enum { USUAL_TRIPS = 16, HIGHEST_FREQUENCY = 1 << 16, TWINS_SOUGHT = 8 };

typedef struct builder {
    tw_layout_graph *graph;
    tw_arena *arena;
    tw_source **by_value;
    int64_t *unclaimed; /* by value id: the weight of an op on indices that no node has yet been charged for */
    TW_LIST(tw_edge *) edges;
    TW_LIST(tw_priced_op) priced;
} builder;

static bool is_move(const tw_op *op, tw_bit_map *map) {
    return op->opcode != TW_OP_CONCATENATE && tw_move_map(op, map) && op->results[0]->type.rank;
}

bool tw_is_made_on_demand(const tw_layout_graph *graph, const tw_op *op) {
    tw_bit_map map;
    if (op->result_count != 1 || !op->results[0]->type.rank || tw_is_shared(op->results[0]))
        return false;
    return graph->is_cheap[op->results[0]->id] || is_move(op, &map) || op->opcode == TW_OP_SHARED_LOAD;
}

tw_bit_map tw_operand_map(const tw_op *op, int index) {
    tw_type type = op->operands[index]->type;
    tw_bit_map map = tw_identity_map(tw_index_bits(type));
    if (tw_is_view_op(op))
        return tw_broadcast_map(op->operands[TW_VIEW_VALUE]->type, type);
    tw_move_map(op, &map);
    return map;
}

static tw_node *add_node(builder *self, tw_node_kind kind, tw_type type) {
    tw_node *node = TW_NEW(self->arena, tw_node, 1);
    *node = (tw_node){.kind = kind, .type = type};
    TW_PUSH(self->arena, self->graph->nodes, node);
    return node;
}

static tw_source *add_source(builder *self, tw_value *value, tw_node *node, int64_t frequency) {
    tw_source *source = self->by_value[value->id] = TW_NEW(self->arena, tw_source, 1);
    *source = (tw_source){.value = value, .node = node, .frequency = frequency};
    TW_PUSH(self->arena, self->graph->sources, source);
    return source;
}

static const tw_op *loop_around(const tw_value *value) {
    return value->op ? tw_enclosing_loop(value->op) : value->region->owner;
}

/* Whether a conversion could pay between the op that makes `value` and `user`. Elsewhere they share a node. It can
 * where a loop is entered or left, and where the elements have just become narrower. */
static bool is_boundary(const tw_source *source, const tw_op *user) {
    const tw_op *maker = source->value->op;
    if (source->reduced || tw_is_loop(user) || loop_around(source->value) != tw_enclosing_loop(user))
        return true;
    return maker &&
           (tw_is_loop(maker) || (tw_op_has(maker, TW_OP_IS_ELEMENTWISE) &&
                                  tw_element_bits(source->value->type) < tw_element_bits(maker->operands[0]->type)));
}

/* Indices are computed in their user's layout, so a thread that holds more of a gather has more of them to compute. */
static int64_t claim_indices(builder *self, const tw_value *value) {
    int64_t weight = self->unclaimed[value->id];
    self->unclaimed[value->id] = 0;
    for (int index = 0; weight && index < value->op->operand_count; index++)
        weight += claim_indices(self, value->op->operands[index]);
    return weight;
}

static void add_use(builder *self, tw_node *node, const tw_op *user, int index) {
    tw_value *value = user->operands[index];
    if (!tw_is_in_registers(value))
        return;
    if (tw_element_count(value->type) == tw_element_count(node->type))
        tw_leader_of(node)->weight += claim_indices(self, value);
    tw_bit_map map = tw_operand_map(user, index), step;
    for (; value->op && is_move(value->op, &step); value = value->op->operands[0])
        map = tw_compose_maps(&map, &step);
    tw_source *source = self->by_value[value->id];
    if (!source)
        return;
    tw_node *maker = source->node ? tw_leader_of(source->node) : NULL, *leader = tw_leader_of(node);
    if (maker && maker->kind == TW_NODE_COMPUTE && leader->kind == TW_NODE_COMPUTE && value == user->operands[index] &&
        user->opcode != TW_OP_CONCATENATE && !is_boundary(source, user)) {
        if (maker != leader) {
            leader->merged_into = maker;
            maker->weight += leader->weight;
        }
        return;
    }
    tw_edge *edge = TW_NEW(self->arena, tw_edge, 1);
    *edge = (tw_edge){source, node, map, tw_is_mma(user) && index < 2 ? index : -1,
                      loop_around(value) != tw_enclosing_loop(user)};
    TW_PUSH(self->arena, self->edges, edge);
}

static void add_op(builder *self, tw_op *op, int64_t frequency) {
    const tw_value *tile = tw_working_tile(op);
    if (!tile)
        return;
    bool is_access = tw_is_view_op(op) || op->opcode == TW_OP_SHARED_STORE;
    tw_node *node = add_node(self,
                             is_access       ? TW_NODE_ACCESS
                             : tw_is_mma(op) ? TW_NODE_MMA
                                             : TW_NODE_COMPUTE,
                             tile->type);
    self->graph->by_op[op->id] = node;
    const tw_value *settled = is_access && op->result_count ? op->results[0] : tile;
    if (is_access && settled->place) {
        node->layout.sums = settled->place->layout;
        node->is_fixed = true;
    }
    if (node->kind != TW_NODE_COMPUTE || op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN)
        TW_PUSH(self->arena, self->priced, (tw_priced_op){op, frequency});
    else
        node->weight = tw_element_cost(op) * frequency;
    if (op->opcode == TW_OP_ASSEMBLY && op->attributes.pack > 1)
        TW_PUSH(self->arena, self->priced, (tw_priced_op){op, frequency});
    for (int index = 0; index < op->operand_count; index++)
        add_use(self, node, op, index);
    for (int index = 0; index < op->result_count; index++)
        if (tw_is_in_registers(op->results[index]))
            add_source(self, op->results[index], node, frequency)->reduced =
                op->opcode == TW_OP_REDUCE ? tw_axis_mask(tile->type, op->attributes.axis) : 0;
}

static void add_region(builder *self, const tw_region *region, int64_t frequency);

static void add_control(builder *self, tw_op *op, int64_t frequency) {
    int64_t trips = !tw_is_loop(op) || op->attributes.trips == TW_TRIPS_PROGRAMS ? 1
                    : tw_constant_trips(op) < 0                                  ? USUAL_TRIPS
                                                : tw_min(tw_constant_trips(op), 4 * USUAL_TRIPS);
    int64_t inner = tw_min(frequency * tw_max(trips, 1), HIGHEST_FREQUENCY);
    for (int index = 0; index < op->result_count; index++) {
        if (!tw_is_in_registers(op->results[index]))
            continue;
        tw_node *node = add_node(self, TW_NODE_COMPUTE, op->results[index]->type);
        self->graph->by_result[op->results[index]->id] = node;
        node->weight = inner; /* for the registers that it holds */
        add_source(self, op->results[index], node, frequency);
        if (tw_is_loop(op)) {
            add_use(self, node, op, tw_first_carried(op) + index);
            add_source(self, tw_carried_by(op, index).argument, node, inner);
        }
    }
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        add_region(self, op->regions[side], inner);
        for (int index = 0; index < op->result_count; index++)
            add_use(self, self->graph->by_result[op->results[index]->id], op->regions[side]->last, index);
    }
}

static void add_region(builder *self, const tw_region *region, int64_t frequency) {
    for (tw_op *op = region->first; op != region->last; op = op->next) {
        if (tw_is_control(op))
            add_control(self, op, frequency);
        else if (!tw_is_made_on_demand(self->graph, op))
            add_op(self, op, frequency);
        else if (op->opcode == TW_OP_SHARED_LOAD)
            add_source(self, op->results[0], NULL, frequency);
        else if (tw_op_has(op, TW_OP_IS_ELEMENTWISE))
            self->unclaimed[op->results[0]->id] = tw_max(tw_element_cost(op), 1) * frequency;
    }
}

static bool has_twin(const tw_edge *edge) {
    const tw_source *source = edge->source;
    for (int index = source->uses.count - 1; index >= 0 && index >= source->uses.count - TWINS_SOUGHT; index--) {
        const tw_edge *other = source->uses.items[index];
        if (other->user == edge->user && other->side == edge->side &&
            !memcmp(other->map.image, edge->map.image, sizeof edge->map.image))
            return true;
    }
    return false;
}

/* Once no more nodes will merge, hang everything on their leaders. */
static void link(builder *self) {
    tw_layout_graph *graph = self->graph;
    for (int index = 0; index < self->priced.count; index++) {
        tw_node *node = tw_leader_of(graph->by_op[self->priced.items[index].op->id]);
        TW_PUSH(self->arena, node->ops, self->priced.items[index]);
    }
    for (int index = 0; index < self->edges.count; index++) {
        tw_edge *edge = self->edges.items[index];
        edge->user = tw_leader_of(edge->user);
        if (has_twin(edge))
            continue;
        TW_PUSH(self->arena, edge->source->uses, edge);
        TW_PUSH(self->arena, edge->user->inputs, edge);
    }
    int kept = 0;
    for (int index = 0; index < graph->sources.count; index++) {
        tw_source *source = graph->sources.items[index];
        if (!source->uses.count)
            continue;
        graph->sources.items[kept++] = source;
        source->node = source->node ? tw_leader_of(source->node) : NULL;
        if (source->node)
            TW_PUSH(self->arena, source->node->sources, source);
    }
    graph->sources.count = kept;
    kept = 0;
    for (int index = 0; index < graph->nodes.count; index++)
        if (!graph->nodes.items[index]->merged_into)
            graph->nodes.items[kept++] = graph->nodes.items[index];
    graph->nodes.count = kept;
}

tw_layout_graph tw_build_layout_graph(const tw_gpu *gpu, const tw_region *role) {
    tw_function *function = gpu->function;
    tw_layout_graph graph = {.pricing = tw_start_pricing(gpu),
                             .is_cheap = tw_find_rematerialisable(function),
                             .by_op = TW_NEW(gpu->arena, tw_node *, function->op_count),
                             .by_result = TW_NEW(gpu->arena, tw_node *, function->value_count)};
    graph.pricing.threads = tw_threads_at(gpu, role->last);
    graph.pricing.steps = tw_sample_steps(function);
    builder self = {&graph,
                    gpu->arena,
                    TW_NEW(gpu->arena, tw_source *, function->value_count),
                    TW_NEW(gpu->arena, int64_t, function->value_count),
                    {0},
                    {0}};
    add_region(&self, role, 1);
    link(&self);
    return graph;
}
