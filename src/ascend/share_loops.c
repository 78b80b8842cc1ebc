/* share_loops.c: decide which loops that ask for sub-blocks really share their trips between the two lanes.
 *
 * Beside a product, the vendor's compiler normally splits the lanes' work by itself, or else lets only lane 0 write. A
 * shared loop needs that switched off, and then both lanes run all that lies outside the loop. So nothing outside may
 * write, unless the kernel tells the lanes apart anyway. The 950's compiler crashes on such a loop. Wherever a
 * loop cannot be shared, its trips run in order.
 */
#include <string.h>

#include "ascend/cores.h"
#include "ascend/passes.h"

static bool is_in_shared_loop(const tw_op *op) {
    for (const tw_op *owner = op->parent->owner; owner; owner = owner->parent->owner)
        if (owner->attributes.sub_blocks)
            return true;
    return false;
}

static bool asks_for_splitting(const tw_op *op) {
    return op->opcode == TW_OP_ANNOTATE && !op->operand_count && op->attributes.constraints &&
           !strcmp(op->attributes.text, "enable_auto_bind_sub_block") &&
           strcmp(op->attributes.constraints, "false") != 0;
}

static bool can_share_beside_cube(const tw_function *function) {
    bool has_lane = false, writes_outside = false;
    TW_WALK (op, function->body) {
        /* The cube would have to follow the lanes through such a loop. */
        if (asks_for_splitting(op) || (op->opcode == TW_OP_DOT && is_in_shared_loop(op)))
            return false;
        bool writes = op->opcode == TW_OP_VIEW_STORE || op->opcode == TW_OP_VIEW_ATOMIC || op->opcode == TW_OP_REMOTE;
        has_lane |= op->opcode == TW_OP_LANE;
        writes_outside |= writes && !is_in_shared_loop(op);
    }
    return has_lane || !writes_outside;
}

void tw_share_loops(tw_function *function, const tw_chip *chip) {
    TW_WALK (op, function->body)
        if (op->attributes.sub_blocks && (op->result_count || is_in_shared_loop(op)))
            op->attributes.sub_blocks = false;
    if (tw_uses_cube(function) && (chip->architecture == 950 || !can_share_beside_cube(function)))
        TW_WALK (op, function->body)
            op->attributes.sub_blocks = false;
}

bool tw_tells_lanes_apart(const tw_function *function) {
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_LANE || op->attributes.sub_blocks)
            return true;
    return false;
}
