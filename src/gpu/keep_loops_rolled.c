/* keep_loops_rolled.c: stop the assembler from unrolling the loops whose order of work the passes have settled.
 *
 *     for %n { ... mma ... }    gains    unroll=1
 *
 * Unrolling them would gain nothing, and costs registers and compile time.
 */
#include "gpu/queries.h"

void tw_keep_loops_rolled(tw_gpu *gpu) {
    TW_WALK (op, gpu->function->body) {
        if (op->attributes.trips != TW_TRIPS_ORDINARY)
            op->attributes.unroll = 1;
        if (!tw_is_mma(op) && op->opcode != TW_OP_STAGE_NEXT && op->opcode != TW_OP_PREFETCH)
            continue;
        for (tw_op *loop = tw_enclosing_loop(op); loop; loop = tw_enclosing_loop(loop))
            loop->attributes.unroll = 1;
    }
}
