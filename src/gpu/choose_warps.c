/* choose_warps.c: decide how many warps compute. `num_warps` is the user's guess, and is kept unless it is clearly off.
 *
 * It is raised when a thread could only spill: a 256x256 tile on 4 warps would be 512 elements a thread. It is lowered
 * when the largest tile has fewer elements than there are threads, since the other warps would only repeat the work.
 */
#include "analysis/pressure.h"
#include "gpu/queries.h"

enum {
    ELEMENTS_PER_THREAD_BITS = 8,
    SUMS_PER_THREAD_BITS = 7,
    FULL_THREAD_BITS = 8 /* so many threads can have all of a multiprocessor's registers, and more only share them */
};

/* Inline assembly may ask which thread it is, and a rank's copy is as quick as it has threads. */
static bool depends_on_threads(const tw_op *op) {
    return op->opcode == TW_OP_ASSEMBLY || op->opcode == TW_OP_EXTERN || op->opcode == TW_OP_REMOTE;
}

void tw_choose_warps(tw_gpu *gpu) {
    const tw_gpu_target *target = gpu->target;
    int64_t asked = tw_consumer_threads(gpu).bits, least = target->lane_bits, most = target->lane_bits;
    bool is_fixed = false;
    TW_WALK (op, gpu->function->body) {
        const tw_value *tile = tw_is_view_op(op)  ? op->operands[TW_VIEW_VALUE]
                               : op->result_count ? op->results[0]
                                                  : NULL;
        int bits = tile ? tw_index_bits(tile->type) : 0;
        if (op->opcode == TW_OP_DOT)
            least = tw_max(least, tw_min(bits - SUMS_PER_THREAD_BITS, FULL_THREAD_BITS));
        least = tw_max(least, bits - ELEMENTS_PER_THREAD_BITS);
        most = tw_max(most, bits - tw_knob("each", 0));
        is_fixed |= depends_on_threads(op);
    }
    int64_t bits = tw_min(tw_max(is_fixed ? asked : tw_min(asked, most), least), target->thread_bits);
    while (!is_fixed && bits < FULL_THREAD_BITS &&
           tw_estimate_pressure(gpu->function, 1 << bits).peak > tw_knob("spill", target->thread_registers))
        bits++;
    bits = tw_max(tw_min(bits + tw_knob("more", 0), target->thread_bits), target->lane_bits);
    gpu->function->warps = 1 << (bits - target->lane_bits);
}
