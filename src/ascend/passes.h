/* passes.h: the passes of the Ascend back end, in the order that they run. Each file opens with its contract. */
#ifndef TW_ASCEND_PASSES_H
#define TW_ASCEND_PASSES_H

#include "ascend/ascend.h"
#include "ir/emit.h"
#include "ir/view.h"

void tw_refuse_unsupported(tw_function *function, const tw_chip *chip);
void tw_expand_library(tw_function *function, const tw_chip *chip);
void tw_shape_views(tw_function *function, const tw_chip *chip);
void tw_lower_pointers(tw_function *function, const tw_chip *chip);
void tw_share_loops(tw_function *function, const tw_chip *chip);
void tw_separate_sums(tw_function *function, const tw_chip *chip);
void tw_legalise_integers(tw_function *function, const tw_chip *chip);
void tw_legalise_tiles(tw_function *function, const tw_chip *chip);

/* Show `lower` each op, with a cursor before it. It returns the value that replaces the op's result, or else NULL. The
 * ops that it builds are not shown to it. */
void tw_rewrite_ops(tw_function *function, tw_value *(*lower)(tw_cursor *cursor, tw_op *op, void *data), void *data);
/* An op like `model`, which has no region, with these operands and this type. It is not folded. */
tw_value *tw_emit_like(tw_cursor *cursor, const tw_op *model, tw_value *const *operands, tw_type type);
/* A reduce or scan like `model`, of one tile by one op. */
tw_value *tw_emit_combination(tw_cursor *cursor, const tw_op *model, tw_value *tile, tw_opcode combiner);

/* Whether the vendor's compiler must leave the two lanes to a lowered kernel. */
bool tw_tells_lanes_apart(const tw_function *function);
/* The op of MLIR for a library function that stays a call, or NULL. */
const char *tw_native_function(const char *name);

/* Whether an operand of a view, which broadcasts to it, may differ along this axis. */
static inline bool tw_varies_along(const tw_value *operand, int axis) {
    return operand->type.rank && operand->type.shape[axis] > 1;
}

static inline bool tw_covers_axis(const tw_view *view, int axis) {
    return tw_is_integer_constant(view->begin[axis], 0) &&
           tw_is_integer_constant(view->end[axis], view->type.shape[axis]);
}

/* The combiner of a reduction that the vector unit has an instruction for; else TW_OPCODE_COUNT. */
static inline tw_opcode tw_native_combiner(const tw_op *op) {
    tw_opcode opcode = op->opcode == TW_OP_MAP ? TW_OPCODE_COUNT : tw_simple_combiner(op);
    return opcode == TW_OP_EQ || opcode == TW_OP_NE || opcode == TW_OP_MULHI ? TW_OPCODE_COUNT : opcode;
}

#endif
