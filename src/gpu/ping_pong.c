/* ping_pong.c: make two warpgroups take turns at the tensor cores.
 *
 * Where a loop alternates dots with other work, as attention does with its softmax, two warpgroups would fall into
 * step: both wait for the tensor cores, and then both for the arithmetic units. With turns, a warpgroup holds the turn
 * from its first dot until it has to wait, and the other's dots queue behind. It changes no result.
 *
 *     for { mma_async; mma_wait; ...; mma_async }    becomes
 *     take; for { mma_async; pass; mma_wait; ...; take; mma_async }; pass
 */
#include "gpu/queries.h"

enum { FEWEST_COLUMNS = 64 }; /* a narrower dot is over before a turn can be passed */

static void add_turn(tw_function *function, tw_op *before, tw_turn turn) {
    tw_cursor cursor = tw_cursor_before(function, before);
    tw_emit_op(&cursor, TW_OP_PING_PONG, NULL, 0, &(tw_attributes){.turn = turn});
}

/* Whether the loop uses the result of a dot itself, and no barrier for a copied factor keeps the warpgroups in step. */
static bool alternates(const tw_op *loop) {
    bool uses_result = false;
    TW_EACH_OP (op, loop->regions[0]) {
        if (op->opcode == TW_OP_MMA_ASYNC &&
            (!tw_stage_of(op->operands[1]) || op->results[0]->type.shape[1] < FEWEST_COLUMNS))
            return false;
        for (int index = 0; index < op->operand_count && op->opcode != TW_OP_YIELD; index++)
            uses_result |= tw_defined_by(op->operands[index], TW_OP_MMA_ASYNC) && op->opcode != TW_OP_MMA_ASYNC;
    }
    return uses_result;
}

static bool may_block(const tw_op *op) {
    return op->opcode == TW_OP_MMA_WAIT || op->opcode == TW_OP_REMOTE || tw_is_control(op) ||
           (op->opcode == TW_OP_BARRIER && op->attributes.among != TW_AMONG_WARP);
}

static void take_turns(tw_function *function, tw_op *loop) {
    bool has_turn = true;
    add_turn(function, loop, TW_TURN_TAKE);
    TW_EACH_OP (op, loop->regions[0]) {
        bool wants_turn = op->opcode == TW_OP_MMA_ASYNC || op->opcode == TW_OP_YIELD || (has_turn && !may_block(op));
        if (wants_turn != has_turn)
            add_turn(function, op, wants_turn ? TW_TURN_TAKE : TW_TURN_PASS);
        has_turn = wants_turn;
    }
    add_turn(function, loop->next, TW_TURN_PASS);
}

void tw_add_ping_pong(tw_gpu *gpu) {
    const tw_op *roles = tw_roles_of(gpu->function);
    const tw_matrix_unit *unit = gpu->target->warpgroup_unit;
    if (!roles || !unit || gpu->function->warps != 2 * unit->warps)
        return;
    bool is_used = false;
    TW_WALK (op, roles->regions[0]) {
        if (op->opcode == TW_OP_FOR && op->attributes.trips == TW_TRIPS_ORDINARY && alternates(op)) {
            take_turns(gpu->function, op);
            is_used = true;
        }
    }
    if (is_used) {
        add_turn(gpu->function, roles->regions[0]->first, TW_TURN_START);
        add_turn(gpu->function, roles->regions[0]->last, TW_TURN_FINISH);
    }
}
