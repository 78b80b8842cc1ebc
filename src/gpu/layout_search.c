/* layout_search.c: find cheap layouts for a graph's nodes. Any layouts would give right results.
 *
 * The first guess is greedy: dots, and then the largest accesses, take the layouts that they like, and each choice
 * spreads along the edges to the nodes that have none yet. Local search then improves on it. A move gives one node
 * another layout, spreads that some way, and lets the accesses around the change adapt. It is kept if the total falls.
 */
#include <stdlib.h>

#include "gpu/layout_graph.h"

enum {
    MOST_CHANGES = 48,   /* nodes that one move spreads to */
    WORK_PER_NODE = 600, /* prices worked out, which keeps the time linear */
    ROUNDS = 3,
    MOST_DISTINCT = 8, /* layouts of one source that are told apart */
    MARGIN = 32,       /* a move must save this fraction of what it touches, since the prices are rough */
    SPILLING_REGISTERS = 128,
    SPILL = 8,
    WIDEST_DEPTH_RUN = 16
};

/* How far a move spreads. It always reaches smaller tiles, such as a reduction's result. */
enum {
    ACROSS = 1 /* to tiles that are no smaller */,
    FACTORS = 2,
    ONLY_FACTORS = 4,
    UNASSIGNED = 8 /* and only to these */
};

typedef struct change {
    tw_node *node;
    tw_mma_layout before;
} change;

typedef struct search {
    tw_layout_graph *graph;
    const tw_pricing *pricing;
    tw_arena *arena;
    TW_LIST(change) changes;
    TW_LIST(tw_node *) accesses;
    int stamp;
    int64_t work;
} search;

/* ---- Prices ---- */

static const tw_op *op_of(const tw_node *node) {
    return node->ops.items[0].op;
}

static tw_layout held_layout(const tw_source *source) {
    return tw_keep_bits(&source->node->layout.sums, ~source->reduced);
}

/* The layout of the source in which the edge needs no conversion. */
static tw_layout wanted_layout(const search *self, const tw_edge *edge) {
    const tw_node *user = edge->user;
    tw_layout own = edge->side < 0 ? user->layout.sums
                                   : tw_natural_factor_layout(self->pricing, op_of(user), &user->layout, edge->side);
    return tw_map_layout(&edge->map, &own);
}

static bool is_rearrangement(const tw_edge *edge) {
    return tw_index_bits(op_of(edge->user)->operands[edge->side]->type) == edge->map.bits;
}

static int64_t node_cost(search *self, const tw_node *node) {
    int64_t registers = tw_register_count(&node->layout.sums);
    int64_t cost = node->weight * registers / 4 * (registers > 2 * SPILLING_REGISTERS ? SPILL : 1);
    for (int index = 0; index < node->ops.count; index++) {
        tw_priced_op priced = node->ops.items[index];
        cost +=
            priced.frequency * (node->kind == TW_NODE_MMA ? tw_mma_cost(self->pricing, priced.op, &node->layout)
                                                          : tw_cost_in(self->pricing, priced.op, &node->layout.sums));
    }
    self->work += 1 + node->ops.count;
    return cost;
}

static int64_t factor_cost(const search *self, const tw_edge *edge, const tw_layout *held) {
    const tw_node *user = edge->user;
    tw_bit_map back = tw_invert_map(&edge->map, edge->map.bits);
    tw_layout as_factor = tw_map_layout(&back, held);
    tw_factor_route route =
        tw_route_factor(self->pricing, op_of(user), &user->layout, edge->side, &as_factor, edge->is_invariant);
    return route.cost * edge->source->frequency + route.read_cost * user->ops.items[0].frequency;
}

static int64_t source_cost(search *self, const tw_source *source) {
    tw_layout held = source->node ? held_layout(source) : (tw_layout){0}, seen[MOST_DISTINCT];
    int width = tw_element_bits(source->value->type), count = 0;
    int64_t cost = 0;
    for (int index = 0; index < source->uses.count; index++) {
        const tw_edge *edge = source->uses.items[index];
        if (edge->side >= 0 && source->node && is_rearrangement(edge)) {
            cost += factor_cost(self, edge, &held);
            continue;
        }
        tw_layout wanted = wanted_layout(self, edge);
        int position = 0;
        while (position < count && !tw_same_layout(&seen[position], &wanted))
            position++;
        if (position < count)
            continue;
        if (count < MOST_DISTINCT)
            seen[count++] = wanted;
        cost += source->frequency * (source->node ? tw_conversion_cost(self->pricing, &held, &wanted, width)
                                                  : tw_cost_in(self->pricing, source->value->op, &wanted));
    }
    self->work += source->uses.count;
    return cost;
}

static int source_count(const tw_node *node) {
    return node->sources.count + node->inputs.count;
}

/* Those that the node makes, and then those that it uses. */
static tw_source *source_at(const tw_node *node, int index) {
    return index < node->sources.count ? node->sources.items[index]
                                       : node->inputs.items[index - node->sources.count]->source;
}

static int64_t local_cost(search *self, const tw_node *node) {
    int64_t cost = node_cost(self, node);
    for (int index = 0; index < source_count(node); index++)
        cost += source_cost(self, source_at(node, index));
    return cost;
}

static int64_t price_everything(search *self) {
    const tw_layout_graph *graph = self->graph;
    int64_t total = 0;
    for (int index = 0; index < graph->nodes.count; index++)
        total += graph->nodes.items[index]->cost = node_cost(self, graph->nodes.items[index]);
    for (int index = 0; index < graph->sources.count; index++)
        total += graph->sources.items[index]->cost = source_cost(self, graph->sources.items[index]);
    return total;
}

/* ---- Spreading ---- */

/* The user's layout in which the edge needs no conversion. False if that would leave much of it open. */
static bool implied_for_user(const tw_edge *edge, tw_layout *layout) {
    int bits = tw_index_bits(edge->user->type);
    if (edge->side >= 0 || !edge->source->node || bits > edge->map.bits + 1)
        return false;
    tw_bit_map back = tw_invert_map(&edge->map, bits);
    tw_layout held = held_layout(edge->source);
    *layout = tw_map_layout(&back, &held);
    return true;
}

static void set_layout(search *self, tw_node *node, const tw_mma_layout *layout) {
    TW_PUSH(self->arena, self->changes, (change){node, node->layout});
    node->layout = *layout;
    node->is_assigned = true;
    node->stamp = self->stamp;
}

static void offer(search *self, const tw_node *from, tw_node *node, const tw_layout *layout, unsigned reach) {
    if (node->is_fixed || node->stamp == self->stamp || ((reach & UNASSIGNED) && node->is_assigned))
        return;
    /* A loop in which threads act as several is the only place for a layout with their extra bits. */
    if (tw_thread_mask(layout, self->pricing->threads.bits, TW_THREAD_BITS))
        return;
    if (!(reach & UNASSIGNED)) {
        if (node->kind == TW_NODE_ACCESS) {
            node->stamp = self->stamp;
            TW_PUSH(self->arena, self->accesses, node);
            return;
        }
        if (self->changes.count >= MOST_CHANGES || tw_same_layout(&node->layout.sums, layout) ||
            (!(reach & ACROSS) && layout->bits >= from->layout.sums.bits))
            return;
    }
    tw_mma_layout whole = node->layout;
    whole.sums = *layout;
    if (node->kind != TW_NODE_MMA || tw_can_sum_in(self->pricing->gpu, op_of(node), layout))
        set_layout(self, node, &whole);
}

static void spread_from(search *self, const tw_node *node, unsigned reach, bool is_first) {
    bool only_factors = is_first && (reach & ONLY_FACTORS);
    for (int index = 0; index < node->inputs.count; index++) {
        const tw_edge *edge = node->inputs.items[index];
        bool follows = edge->side < 0 ? !only_factors : is_first && (reach & FACTORS);
        if (!follows || !edge->source->node || edge->source->reduced)
            continue;
        tw_layout wanted = wanted_layout(self, edge);
        offer(self, node, edge->source->node, &wanted, reach);
    }
    for (int index = 0; index < node->sources.count && !only_factors; index++) {
        const tw_source *source = node->sources.items[index];
        for (int use = 0; use < source->uses.count; use++) {
            tw_layout layout;
            if (implied_for_user(source->uses.items[use], &layout))
                offer(self, node, source->uses.items[use]->user, &layout, reach);
        }
    }
    self->work += source_count(node);
}

static void spread(search *self, unsigned reach) {
    for (int next = 0; next < self->changes.count; next++)
        spread_from(self, self->changes.items[next].node, reach, next == 0);
}

static void begin_move(search *self) {
    self->stamp++;
    self->changes.count = self->accesses.count = 0;
}

/* ---- Accesses ---- */

/* With `like`, each warp keeps its part of the tile. */
static tw_layout coalesced_layout(const search *self, const tw_node *node, const tw_layout *like) {
    const tw_op *op = node->kind == TW_NODE_ACCESS ? op_of(node) : NULL;
    int widest = TW_VECTOR_BYTES / tw_element_bytes(node->type);
    if (!op || !tw_is_view_op(op))
        return tw_blocked_layout(node->type, node->type.rank - 1, op ? widest : 1, self->pricing->threads, like);
    int vector = op->attributes.realigns ? widest : op->attributes.vector;
    return tw_blocked_layout(node->type, op->attributes.axis, vector, self->pricing->threads, like);
}

static void keep_if_cheaper(search *self, tw_node *node, const tw_layout *layout, int64_t *least) {
    tw_layout before = node->layout.sums;
    if (*least != INT64_MAX && tw_same_layout(&before, layout))
        return;
    node->layout.sums = *layout;
    int64_t cost = local_cost(self, node);
    if (cost < *least)
        *least = cost - cost / MARGIN;
    else
        node->layout.sums = before;
}

/* An access takes the layout of the tile that it makes or uses, unless converting is cheaper. */
static void adapt(search *self, tw_node *node) {
    tw_layout neighbours[MOST_DISTINCT];
    int count = 0;
    for (int index = 0; index < node->inputs.count && count < MOST_DISTINCT; index++)
        count += implied_for_user(node->inputs.items[index], &neighbours[count]);
    for (int index = 0; index < node->sources.count; index++)
        for (int use = 0; use < node->sources.items[index]->uses.count && count < MOST_DISTINCT; use++)
            neighbours[count++] = wanted_layout(self, node->sources.items[index]->uses.items[use]);
    set_layout(self, node, &node->layout);
    int64_t least = INT64_MAX;
    for (int index = 0; index < count; index++)
        keep_if_cheaper(self, node, &neighbours[index], &least);
    tw_layout own = coalesced_layout(self, node, NULL);
    keep_if_cheaper(self, node, &own, &least);
    /* Whole vectors, even if that leaves threads idle, are worth most to atomics. */
    if (op_of(node)->opcode == TW_OP_VIEW_ATOMIC) {
        own = tw_layout_of_runs(node->type, op_of(node)->attributes.axis, op_of(node)->attributes.vector,
                                self->pricing->threads);
        keep_if_cheaper(self, node, &own, &least);
    }
    if (count) {
        own = coalesced_layout(self, node, &neighbours[0]);
        keep_if_cheaper(self, node, &own, &least);
    }
}

/* ---- The first guess ---- */

static int compare_seeds(const void *first, const void *second) {
    const tw_node *one = *(tw_node *const *)first, *other = *(tw_node *const *)second;
    int difference = tw_index_bits(other->type) - tw_index_bits(one->type);
    difference = difference ? difference : (int)other->kind - (int)one->kind;
    if (!difference && one->kind == TW_NODE_ACCESS)
        difference = op_of(other)->attributes.vector - op_of(one)->attributes.vector;
    return difference ? difference : one->stamp - other->stamp;
}

static int64_t guess(search *self, tw_warp_split split) {
    const tw_layout_graph *graph = self->graph;
    begin_move(self);
    for (int index = 0; index < graph->nodes.count; index++) {
        tw_node *node = graph->nodes.items[index];
        node->is_assigned = false;
        tw_mma_layout layout =
            node->kind == TW_NODE_MMA ? tw_usual_mma_layout(self->pricing->gpu, op_of(node), split) : node->layout;
        if (node->kind == TW_NODE_MMA || node->is_fixed)
            set_layout(self, node, &layout);
    }
    spread(self, UNASSIGNED);
    for (int index = 0; index < graph->nodes.count; index++) {
        tw_node *node = graph->nodes.items[index];
        if (node->is_assigned)
            continue;
        begin_move(self);
        set_layout(self, node, &(tw_mma_layout){.sums = coalesced_layout(self, node, NULL)});
        spread(self, UNASSIGNED);
    }
    for (int index = 0; index < graph->nodes.count; index++)
        if (graph->nodes.items[index]->kind == TW_NODE_ACCESS && !graph->nodes.items[index]->is_fixed)
            adapt(self, graph->nodes.items[index]);
    return price_everything(self);
}

/* ---- Local search ---- */

/* The prices around the changed nodes: as they were, and as they are. */
static void price_changes(search *self, int64_t *before, int64_t *after, bool keeps) {
    self->stamp++;
    for (int next = 0; next < self->changes.count; next++) {
        tw_node *node = self->changes.items[next].node;
        int64_t cost = node_cost(self, node);
        *before += node->cost;
        *after += cost;
        node->cost = keeps ? cost : node->cost;
        for (int index = 0; index < source_count(node); index++) {
            tw_source *source = source_at(node, index);
            if (source->stamp == self->stamp)
                continue;
            source->stamp = self->stamp;
            cost = source_cost(self, source);
            *before += source->cost;
            *after += cost;
            source->cost = keeps ? cost : source->cost;
        }
    }
}

static bool try_move(search *self, tw_node *node, const tw_mma_layout *layout, unsigned reach) {
    begin_move(self);
    set_layout(self, node, layout);
    spread(self, reach);
    for (int index = 0; index < self->accesses.count; index++)
        adapt(self, self->accesses.items[index]);
    int64_t before = 0, after = 0;
    price_changes(self, &before, &after, false);
    bool is_better = after + after / MARGIN < before;
    if (is_better)
        price_changes(self, &before, &after, true);
    for (int index = self->changes.count - 1; index >= 0 && !is_better; index--)
        self->changes.items[index].node->layout = self->changes.items[index].before;
    return is_better;
}

static bool improve_mma(search *self, tw_node *node) {
    static const unsigned reaches[] = {0, ACROSS, ACROSS | FACTORS, ACROSS | FACTORS | ONLY_FACTORS};
    const tw_op *mma = op_of(node);
    bool has_improved = false;
    for (int split = 0; split < TW_SPLIT_COUNT; split++) {
        tw_mma_layout layout = node->layout;
        layout.sums = tw_usual_mma_layout(self->pricing->gpu, mma, (tw_warp_split)split).sums;
        for (int index = 0; index < TW_COUNT(reaches); index++)
            has_improved |= try_move(self, node, &layout, reaches[index]);
    }
    int depth = mma->operands[0]->type.shape[tw_depth_axis(mma, 0)];
    for (int run = 1; mma->attributes.unit == TW_UNIT_WARP && run <= WIDEST_DEPTH_RUN && 4 * run <= depth; run *= 2) {
        tw_mma_layout layout = {node->layout.sums, {run, 2 * run}};
        has_improved |= try_move(self, node, &layout, ONLY_FACTORS);
        has_improved |= try_move(self, node, &layout, ACROSS | FACTORS | ONLY_FACTORS);
    }
    return has_improved;
}

/* Lanes along `axis`, and warps along `warp_axis` as far as it goes. */
static tw_layout candidate_layout(const search *self, tw_type type, int axis, int vector, int warp_axis) {
    tw_threads threads = self->pricing->threads;
    if (warp_axis < 0)
        return tw_blocked_layout(type, axis, vector, threads, NULL);
    tw_layout warps = {.bits = tw_index_bits(type)};
    uint32_t free = tw_all_bits(warps.bits), along = tw_axis_mask(type, warp_axis);
    for (int bit = threads.bits - 1; bit >= threads.lane_bits && __builtin_popcount(free) > threads.lane_bits; bit--) {
        warps.thread[bit] = tw_highest_bit(free & along ? free & along : free);
        free ^= warps.thread[bit];
    }
    return tw_blocked_layout(type, axis, vector, threads, &warps);
}

static bool improve_compute(search *self, tw_node *node) {
    static const int vectors[] = {1, 2, 4, 8, 16};
    tw_mma_layout current = node->layout;
    bool has_improved = try_move(self, node, &current, 0);
    has_improved |= try_move(self, node, &current, ACROSS);
    int first = (int)tw_max(node->type.rank - 3, 0);
    for (int axis = node->type.rank - 1; axis >= first; axis--) {
        for (int warp_axis = first - 1; warp_axis < node->type.rank && node->type.shape[axis] > 1; warp_axis++) {
            /* Where the warps lie matters only to reductions and scans. */
            if (warp_axis >= first && (!node->ops.count || node->type.shape[warp_axis] == 1 || node->type.rank == 1))
                continue;
            tw_layout previous = {0};
            for (int index = 0; index < TW_COUNT(vectors); index++) {
                tw_mma_layout layout = {.sums = candidate_layout(self, node->type, axis, vectors[index],
                                                                 warp_axis < first ? -1 : warp_axis)};
                if (tw_same_layout(&layout.sums, &previous) || tw_same_layout(&layout.sums, &node->layout.sums))
                    continue;
                previous = layout.sums;
                has_improved |= try_move(self, node, &layout, 0);
                has_improved |= try_move(self, node, &layout, ACROSS);
            }
        }
    }
    return has_improved;
}

/* The other accesses may do better to follow this one. Where a store's rows come in equal runs, they do better still if
 * each warp has neighbouring rows. */
static bool improve_access(search *self, tw_node *node) {
    if (node->is_fixed)
        return false;
    const tw_op *op = op_of(node);
    tw_mma_layout layout = node->layout;
    bool has_improved = try_move(self, node, &layout, ACROSS);
    if (op->opcode != TW_OP_VIEW_STORE || !op->attributes.axis)
        return has_improved;
    layout.sums = candidate_layout(self, node->type, op->attributes.axis, op->attributes.vector, 0);
    return try_move(self, node, &layout, ACROSS) || has_improved;
}

static void improve(search *self) {
    const tw_layout_graph *graph = self->graph;
    int64_t limit = self->work + (int64_t)WORK_PER_NODE * (graph->nodes.count + graph->sources.count);
    bool has_improved = true;
    for (int round = 0; round < ROUNDS && has_improved; round++) {
        has_improved = false;
        for (int index = 0; index < graph->nodes.count && self->work < limit; index++) {
            tw_node *node = graph->nodes.items[index];
            has_improved |= (node->kind == TW_NODE_MMA      ? improve_mma
                             : node->kind == TW_NODE_ACCESS ? improve_access
                                                            : improve_compute)(self, node);
        }
    }
}

void tw_search_layouts(tw_layout_graph *graph) {
    search self = {.graph = graph, .pricing = &graph->pricing, .arena = graph->pricing.gpu->arena};
    bool has_mma = false;
    for (int index = 0; index < graph->nodes.count; index++) {
        graph->nodes.items[index]->stamp = index - graph->nodes.count; /* so that sorting keeps the order of equals */
        has_mma |= graph->nodes.items[index]->kind == TW_NODE_MMA;
    }
    if (!graph->nodes.count)
        return;
    qsort(graph->nodes.items, (size_t)graph->nodes.count, sizeof(tw_node *), compare_seeds);
    /* Chained dots must all split their warps alike, and no single move gets from one such state to another. */
    tw_warp_split best = TW_SPLIT_ROWS;
    int64_t least = INT64_MAX;
    for (int split = 0; split < TW_SPLIT_COUNT && has_mma; split++) {
        int64_t cost = guess(&self, (tw_warp_split)split);
        best = cost < least ? (tw_warp_split)split : best;
        least = tw_min(least, cost);
    }
    guess(&self, best);
    improve(&self);
}
