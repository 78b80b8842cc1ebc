/* control.c: branches, exits, fences and hints. */
#include <sched.h>

#include "machine.h"

static outcome run_branch(warp *warp, const instruction *in, uint32_t lanes) {
    if (in->form->has[UNI] && lanes != warp->running)
        fault(warp, ILLEGAL_INSTRUCTION, "the lanes disagree at a branch marked uniform");
    const instruction *target = &warp->block->launch->kernel->code[in->operands[0].index];
    if (warp->products_awaited < warp->products_issued && target <= warp->last_product && warp->last_product < in)
        note_overlapped_trip(warp, target, in);
    return JUMP;
}

static outcome run_exit(warp *warp, const instruction *in, uint32_t lanes) {
    (void)warp, (void)in, (void)lanes;
    return EXIT;
}

static outcome run_trap(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in;
    fault(warp, LAUNCH_FAILED, "lane %d trapped", __builtin_ctz(lanes));
}

static outcome run_nothing(warp *warp, const instruction *in, uint32_t lanes) {
    (void)warp, (void)in, (void)lanes;
    return NEXT;
}

/* A thread that sleeps is waiting for the host or another process, so it is not deadlocked. */
static outcome run_sleep(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in, (void)lanes;
    note_global_change(warp->block->launch);
    sched_yield();
    return NEXT;
}

static outcome run_proxy_fence(warp *warp, const instruction *in, uint32_t lanes) {
    (void)lanes;
    note_proxy_fence(warp->block->shadow, warp->index, in->form->spaces[0] != GLOBAL, in->form->spaces[0] != SHARED);
    return NEXT;
}

static outcome run_fence(warp *warp, const instruction *in, uint32_t lanes) {
    (void)lanes;
    note_acquire(warp, in->form);
    note_release(warp, in->form);
    return NEXT;
}

/* What ptxas gives each thread of a kernel that uses setmaxnreg: all that its launch bounds allow. */
static int initial_allowance(const launch *launch) {
    const kernel *kernel = launch->kernel;
    int blocks = kernel->min_blocks > 0 ? kernel->min_blocks : 1;
    int share = REGISTERS_PER_MULTIPROCESSOR / (launch->warp_count * LANES * blocks) / 8 * 8;
    return kernel->max_registers > 0 ? (kernel->max_registers + 7) / 8 * 8 : share < 256 ? share : 256;
}

/* A warp that asks for more waits until others have given enough back. */
static outcome run_set_registers(warp *warp, const instruction *in, uint32_t lanes) {
    int wanted = (int)uniform(warp, &in->operands[0], lanes, 32);
    int held = warp->register_allowance ? warp->register_allowance : initial_allowance(warp->block->launch);
    if (wanted < 24 || wanted > 256 || wanted % 8 != 0 || (in->form->has[INC] ? wanted < held : wanted > held))
        fault(warp, ILLEGAL_INSTRUCTION, "setmaxnreg cannot go from %d registers to %d", held, wanted);
    if (wanted - held > warp->block->spare_registers)
        return STALL;
    warp->block->spare_registers -= wanted - held;
    warp->register_allowance = wanted;
    warp->block->launch->events++;
    return NEXT;
}

const opcode control_opcodes[] = {
    {"bra", run_branch, 1, UNTYPED_OK},
    {"call", run_call, 1, UNTYPED_OK},
    {"ret", run_exit, 0, UNTYPED_OK},
    {"exit", run_exit, 0, UNTYPED_OK},
    {"trap", run_trap, 0, UNTYPED_OK},
    {"fence", run_fence, 0, UNTYPED_OK},
    {"membar", run_fence, 0, UNTYPED_OK},
    {"fence.proxy.async", run_proxy_fence, 0, UNTYPED_OK | HOPPER},
    {"nanosleep", run_sleep, 1, 0},
    {"prefetch", run_nothing, 1, UNTYPED_OK},
    {"cp.async.bulk.prefetch", run_nothing, 1, UNTYPED_OK | HOPPER},
    {"cp.async.bulk.prefetch.tensor", run_nothing, 1, UNTYPED_OK | HOPPER},
    {"griddepcontrol.wait", run_nothing, 0, UNTYPED_OK | HOPPER},
    {"griddepcontrol.launch_dependents", run_nothing, 0, UNTYPED_OK | HOPPER},
    {"setmaxnreg", run_set_registers, 1, WHOLE_WARP | HOPPER},
    {0},
};
