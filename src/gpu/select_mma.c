/* select_mma.c: give each dot the best unit that can do it: a warpgroup's tensor cores, a warp's, or plain
 * multiply-adds for exact f32, i32 and tiles that are too small.
 *
 *     dot %a, %b, %c : f32[128x64]    becomes    mma %a, %b, %c unit=warpgroup
 */
#include "gpu/mma.h"

void tw_select_mma(tw_gpu *gpu) {
    TW_WALK (op, gpu->function->body) {
        if (op->opcode != TW_OP_DOT)
            continue;
        op->attributes.unit = tw_unit_for(gpu->target, op, gpu->function->warps);
        op->opcode = TW_OP_MMA;
    }
}
