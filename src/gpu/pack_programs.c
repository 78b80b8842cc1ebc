/* pack_programs.c: let one block run several small programs, each in a warp of its own.
 *
 *     kernel @k() warps=1 { ... }    becomes    kernel @k() warps=1 { pack warps=8; ... }
 *
 * A GPU starts about one block a cycle in all, and a multiprocessor holds fewer blocks than warps. So a large grid of
 * programs that each move a few hundred bytes leaves memory idle. Programs of one warp need no barrier of the block, so
 * they can share one. Each launch chooses how many do, and a small grid still gets a block for each.
 */
#include "gpu/occupancy.h"
#include "gpu/programs.h"

enum {
    MOST_PACKED = 8,
    MOST_REGISTERS = 64, /* with more, or more shared memory, it is those that limit the resident programs */
    MOST_SHARED_BYTES = 4096
};

/* Foreign code may ask which block or thread it is in. The barriers and fences of one warp concern no other. */
static bool needs_own_block(const tw_op *op) {
    return op->opcode == TW_OP_ASSEMBLY || op->opcode == TW_OP_EXTERN || op->opcode == TW_OP_RING_ALLOC ||
           (tw_shows_order(op) && op->opcode != TW_OP_BARRIER && op->opcode != TW_OP_FENCE);
}

void tw_pack_programs(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    if (function->warps > 1 || gpu->options->is_plain)
        return;
    bool has_grid = false;
    TW_WALK (op, function->body) {
        if (needs_own_block(op))
            return;
        has_grid |= op->opcode == TW_OP_PROGRAM_ID;
    }
    if (!has_grid || tw_shared_bytes(function) > MOST_SHARED_BYTES || tw_estimate_registers(gpu, NULL) > MOST_REGISTERS)
        return;
    tw_cursor cursor = tw_cursor_before(function, function->body->first);
    tw_emit_op(&cursor, TW_OP_PACK, NULL, 0, &(tw_attributes){.warps = MOST_PACKED});
}
