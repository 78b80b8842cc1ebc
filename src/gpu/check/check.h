/* check.h: the proof that a finished kernel has no race. It shares no logic with the passes that synchronise.
 *
 * They run a dataflow that adds what is missing. This starts from each op that begins an obligation, such as a store or
 * an asynchronous dot, and follows every path from it until the obligation is met. If a path first comes to an op that
 * needs it met, compilation fails.
 */
#ifndef TW_GPU_CHECK_CHECK_H
#define TW_GPU_CHECK_CHECK_H

#include "analysis/facts.h"
#include "gpu/queries.h"

/* What is known along one path. Paths that come to an op with the same `state`, `value` and `loop` are followed once.
 */
typedef struct tw_path {
    const tw_op *at;
    int state;
    const tw_op *loop; /* the outermost whose back edge it has taken, or NULL */
    /* A value that is followed through the loops that carry it, or NULL. Beyond a back edge it has its new name. */
    const tw_value *value;
} tw_path;

typedef struct tw_checker {
    const tw_gpu *gpu;
    const tw_facts *facts;
    const tw_origins *origins;
    const tw_op **next_event; /* by op id: the op itself, or the next in its region that is not pure */
    bool has_warpgroup_dots, has_tma_stores;

    const tw_op *start;
    const void *subject; /* for the visitor */
    TW_LIST(tw_path) waiting;
    struct tw_visit **visits; /* by op id */
    int search;
} tw_checker;

/* Is shown each op on a path, and may change the path's state. Returns false once the obligation is met. */
typedef bool tw_path_visitor(tw_checker *self, tw_path *path);

/* Follow all paths from just after `start` to the end of its role. Pure ops are skipped unless `sees_pure_ops`. */
void tw_follow_paths(tw_checker *self, const tw_op *start, const tw_value *value_or_null, bool sees_pure_ops,
                     tw_path_visitor *visitor);
/* Fails unless `holds`, naming the op at which the path began and the one that it has come to. */
void tw_prove(const tw_checker *self, const tw_path *path, bool holds, const char *what);

/* Whether all the threads of the role meet at `op`. */
static inline bool tw_is_role_barrier(const tw_op *op) {
    return op->opcode == TW_OP_BARRIER && op->attributes.among != TW_AMONG_WARP;
}

static inline bool tw_is_proxy_fence(const tw_op *op) {
    return op->opcode == TW_OP_FENCE && op->attributes.fence != TW_FENCE_MEMORY;
}

/* The last op of the kernel, or of a role. */
static inline bool tw_is_exit(const tw_op *op) {
    return op->opcode == TW_OP_YIELD && (!op->parent->owner || op->parent->owner->opcode == TW_OP_WARP_SPECIALISE);
}

/* Whether the op may touch any memory, and speak for the whole program from one thread. */
bool tw_is_opaque(const tw_op *op);
bool tw_may_alias(tw_origins one, tw_origins other);
/* The buffer that `op` writes, or NULL. */
const tw_value *tw_buffer_written_by(const tw_op *op);
/* The buffer that it reads as this operand, or NULL. */
const tw_value *tw_buffer_read_by(const tw_op *op, int index);
bool tw_buffers_overlap(const tw_value *one, const tw_value *other);

/* Each checks the obligations that begin at `op`. */
void tw_check_shared(tw_checker *self, const tw_op *op);
void tw_check_running_mma(tw_checker *self, const tw_op *op);
void tw_check_tma_stores(tw_checker *self, const tw_op *op);
void tw_check_stages(tw_checker *self, const tw_op *op);
/* These check the whole kernel. */
void tw_check_global(tw_checker *self);
void tw_check_roles(tw_checker *self);

#endif
