/* mark_hoisting.c: choose the loops whose invariant addressing is worked out before them.
 *
 *     for %n { ... view_load ... }    gains    hoists
 *
 * A view or a buffer is printed as arithmetic on the thread's number, most of which is the same on every trip. The
 * assembler moves none of it out of a loop. Held in registers instead, it is a fifth of a loop of small tiles.
 */
#include "gpu/occupancy.h"

enum { SPARE_REGISTERS = 24, ROOMY_PRODUCER = 64 };

static bool is_innermost(const tw_op *loop) {
    TW_WALK (op, loop->regions[0])
        if (tw_is_loop(op) && op->attributes.trips == TW_TRIPS_ORDINARY)
            return false;
    return true;
}

void tw_mark_hoisting(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_op *roles = tw_roles_of(function);
    int64_t most = tw_min(gpu->target->registers / tw_block_threads(gpu), gpu->target->thread_registers);
    if (roles && roles->attributes.list[TW_CONSUMER_REGISTERS])
        most = roles->attributes.list[TW_CONSUMER_REGISTERS];
    tw_live_words live = tw_count_live_words(gpu, NULL);
    int peak = tw_peak_registers(gpu, live, function->body);
    int producer = roles ? roles->attributes.list[TW_PRODUCER_REGISTERS] : 0;
    bool producer_has_room = !producer || producer >= ROOMY_PRODUCER;
    TW_WALK (op, function->body) {
        if (!tw_is_loop(op) || op->attributes.trips != TW_TRIPS_ORDINARY || tw_is_in_scalar_region(op) ||
            !is_innermost(op))
            continue;
        /* A loop of dots that copies for itself has the most addressing, and the kernel's peak often comes after it. */
        bool is_pipelined = tw_contains(op, TW_OP_ASYNC_COPY) && tw_contains(op, TW_OP_MMA);
        int needed = is_pipelined ? tw_peak_registers(gpu, live, op->regions[0]) : peak;
        op->attributes.hoists = tw_is_in_producer(op) ? producer_has_room : needed + SPARE_REGISTERS <= most;
    }
}
