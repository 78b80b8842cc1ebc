/* layout_graph.h: the choices of layout in one role, and the conversions that lie between them.
 *
 * A node is a set of ops that work in one layout. A source is a tile that a node makes, and an edge is a node's use of
 * it, seen through any broadcasts, transposes, reshapes and slices between. If the edge wants the tile in another
 * layout than the source has, that costs a conversion.
 */
#ifndef TW_GPU_LAYOUT_GRAPH_H
#define TW_GPU_LAYOUT_GRAPH_H

#include "gpu/costs.h"

typedef enum tw_node_kind { TW_NODE_COMPUTE, TW_NODE_ACCESS, TW_NODE_MMA } tw_node_kind;

typedef struct tw_priced_op {
    const tw_op *op;
    int64_t frequency;
} tw_priced_op;

typedef struct tw_node {
    tw_node_kind kind;
    tw_type type; /* whose shape the layout is of */
    tw_mma_layout layout;
    bool is_assigned, is_fixed;
    int64_t weight;            /* of its elementwise ops, for each register, in quarters */
    TW_LIST(tw_priced_op) ops; /* the others; an access or a dot has only itself */
    TW_LIST(struct tw_source *) sources;
    TW_LIST(struct tw_edge *) inputs;
    struct tw_node *merged_into;
    int64_t cost;
    int stamp;
} tw_node;

typedef struct tw_source {
    tw_value *value;
    tw_node *node;    /* NULL for a shared_load, which is made once in each layout that wants it */
    uint32_t reduced; /* the bits of the node's index that the tile lacks */
    int64_t frequency;
    TW_LIST(struct tw_edge *) uses;
    int64_t cost;
    int stamp;
} tw_source;

typedef struct tw_edge {
    tw_source *source;
    tw_node *user;
    tw_bit_map map; /* from the user's index, or its factor's, to the source's */
    int side;       /* of the factor, or -1 */
    bool is_invariant;
} tw_edge;

typedef struct tw_layout_graph {
    tw_pricing pricing;
    const bool *is_cheap; /* by value id: see tw_find_rematerialisable */
    tw_node **by_op;      /* by op id */
    tw_node **by_result;  /* by the id of a loop's or a branch's result */
    TW_LIST(tw_node *) nodes;
    TW_LIST(tw_source *) sources;
} tw_layout_graph;

static inline tw_node *tw_leader_of(tw_node *node) {
    while (node->merged_into) {
        if (node->merged_into->merged_into)
            node->merged_into = node->merged_into->merged_into;
        node = node->merged_into;
    }
    return node;
}

/* Whether the op is made afresh wherever, and in whichever layout, its result is wanted. */
bool tw_is_made_on_demand(const tw_layout_graph *graph, const tw_op *op);
/* From the index of the layout in which `op` works to that of its operand. */
tw_bit_map tw_operand_map(const tw_op *op, int index);

tw_layout_graph tw_build_layout_graph(const tw_gpu *gpu, const tw_region *role);
/* Give every node a layout. */
void tw_search_layouts(tw_layout_graph *graph);

#endif
