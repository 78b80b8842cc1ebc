/* barrier.c: a block's named barriers, and mbarriers in shared memory. */
#include "machine.h"

enum { MBARRIER_LIMIT = (1 << 20) - 1, MBARRIER_TAG = 0x6d626172 };

static void release_if_full(block *block, named_barrier *barrier) {
    uint32_t live = 0;
    for (int i = 0; i < block->launch->warp_count; i++)
        live |= (uint32_t)(block->warps[i].live != 0) << i;
    if (barrier->expected ? __builtin_popcount(barrier->arrived) * LANES < barrier->expected : live & ~barrier->arrived)
        return;
    EACH_LANE (index, barrier->waiting) {
        warp *waiter = &block->warps[index];
        waiter->barrier_state = RELEASED;
        waiter->barrier_result = (uint32_t)(barrier->voters << 16 | barrier->votes);
        observe(block->shadow, waiter->index, &barrier->history);
    }
    *barrier = (named_barrier){0};
}

void release_full_barriers(block *block) {
    for (int i = 0; i < NAMED_BARRIERS; i++) {
        if (block->barriers[i].arrived)
            release_if_full(block, &block->barriers[i]);
    }
}

static void arrive_at_barrier(warp *warp, const instruction *in, uint32_t lanes) {
    block *block = warp->block;
    bool reduces = in->form->has[RED];
    const operand *operands = in->operands + reduces;
    uint64_t id = uniform(warp, &operands[0], lanes, 32);
    bool has_count = in->operand_count > (reduces ? 3 : 1);
    int expected = has_count ? (int)uniform(warp, &operands[1], lanes, 32) : 0;
    if (id >= NAMED_BARRIERS || expected % LANES != 0 || (expected <= 0 && (has_count || in->form->has[ARRIVE])))
        fault(warp, ILLEGAL_INSTRUCTION, "bad barrier number or thread count");
    named_barrier *barrier = &block->barriers[id];
    int everyone = block->launch->warp_count * LANES;
    if (barrier->arrived && (barrier->expected ? barrier->expected : everyone) != (expected ? expected : everyone))
        fault(warp, LAUNCH_FAILED, "warps disagree on the thread count of barrier %d", (int)id);
    if (barrier->arrived >> warp->index & 1)
        fault(warp, LAUNCH_FAILED, "the warp arrives twice at barrier %d before it completes", (int)id);
    barrier->expected = expected;
    barrier->arrived |= 1U << warp->index;
    if (reduces) {
        barrier->voters += __builtin_popcount(lanes);
        barrier->votes += __builtin_popcount(lanes & true_lanes(warp, &operands[1 + has_count]));
    }
    if (!in->form->has[ARRIVE]) {
        barrier->waiting |= 1U << warp->index;
        warp->barrier_state = AT_BARRIER;
    }
    note_convergence(block->shadow, warp->index);
    publish(block->shadow, warp->index, &barrier->history);
    block->launch->events++;
    release_if_full(block, barrier);
}

static outcome run_barrier(warp *warp, const instruction *in, uint32_t lanes) {
    const bool *has = in->form->has;
    if (warp->barrier_state == OUTSIDE_BARRIER) {
        arrive_at_barrier(warp, in, lanes);
        return has[ARRIVE] ? NEXT : STALL; /* or the last to arrive would always be the first to leave */
    }
    if (warp->barrier_state == AT_BARRIER)
        return STALL;
    warp->barrier_state = OUTSIDE_BARRIER;
    uint32_t voters = warp->barrier_result >> 16, votes = warp->barrier_result & 0xffff;
    if (has[RED])
        set_lanes(warp, &in->operands[0], lanes, has[POPC] ? votes : has[AND] ? votes == voters : votes != 0);
    return NEXT;
}

/* An mbarrier's eight bytes hold a tag and an index, so that one that was overwritten or never made is noticed. */
mbarrier *find_mbarrier(warp *warp, uint32_t address) {
    block *block = warp->block;
    uint32_t words[2];
    memcpy(words, block->shared + address, sizeof words);
    if (words[0] != MBARRIER_TAG || words[1] >= (uint32_t)block->mbarriers.count)
        fault(warp, LAUNCH_FAILED, "there is no initialised mbarrier at shared address %u", address);
    return &block->mbarriers.items[words[1]];
}

mbarrier *use_mbarrier(warp *warp, uint32_t lane, uint64_t generic) {
    uint32_t address = reach_shared(warp, generic, 8, 8);
    mbarrier *barrier = find_mbarrier(warp, address);
    note_mbarrier_use(warp, lane, address);
    return barrier;
}

void update_mbarrier(warp *warp, mbarrier *barrier, int agent, int arrivals, int bytes) {
    barrier->pending -= arrivals;
    barrier->bytes += bytes;
    if (barrier->pending < 0)
        fault(warp, LAUNCH_FAILED, "more arrivals than the mbarrier at %u expects in one phase", barrier->address);
    if (barrier->bytes > MBARRIER_LIMIT || barrier->bytes < -MBARRIER_LIMIT)
        fault(warp, LAUNCH_FAILED, "the byte count of the mbarrier at %u overflows", barrier->address);
    publish(warp->block->shadow, agent, &barrier->arriving);
    warp->block->launch->events++;
    if (barrier->pending == 0 && barrier->bytes == 0) {
        barrier->phase++;
        barrier->pending = barrier->expected;
        barrier->completed = barrier->arriving;
    }
}

/* Makes an mbarrier, or with no count destroys one. */
static outcome run_initialise(warp *warp, const instruction *in, uint32_t lanes) {
    block *block = warp->block;
    uint64_t addresses[LANES];
    find_addresses(warp, &in->operands[0], in->form->spaces[0], lanes, addresses);
    const uint64_t *counts = source(warp, &in->operands[1]);
    EACH_LANE (lane, lanes) {
        uint32_t address = reach_shared(warp, addresses[lane], 8, 8), words[2] = {0};
        if (in->operand_count > 1) {
            int count = (int)counts[lane], index = 0;
            if (count < 1 || count > MBARRIER_LIMIT)
                fault(warp, ILLEGAL_INSTRUCTION, "an mbarrier cannot expect %d arrivals", count);
            while (index < block->mbarriers.count && block->mbarriers.items[index].address != address)
                index++;
            mbarrier *made =
                index < block->mbarriers.count ? &block->mbarriers.items[index] : APPEND(warp, block->mbarriers);
            *made = (mbarrier){.address = address, .expected = count, .pending = count};
            words[0] = MBARRIER_TAG;
            words[1] = (uint32_t)index;
        }
        set_mbarrier(block->shadow, address, false);
        note_write(warp, 1U << lane, address, sizeof words, (const uint8_t *)words);
        set_mbarrier(block->shadow, address, in->operand_count > 1);
        memcpy(block->shared + address, words, sizeof words);
    }
    return NEXT;
}

/* Copies finish only when somebody's progress depends on them. */
static bool finish_work_for(warp *warp, const mbarrier *barrier) {
    return finish_thread_copies_for(warp->block, barrier->address) || finish_bulk_copy_for(warp, barrier->address);
}

static outcome run_arrive(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t addresses[LANES];
    find_addresses(warp, &in->operands[1], in->form->spaces[0], lanes, addresses);
    const uint64_t *amounts = source(warp, &in->operands[2]);
    uint64_t *phases = destination(warp, &in->operands[0]);
    bool expects = in->form->has[EXPECT_TX];
    speak_for_warp(warp->block->shadow, warp->index, lanes);
    EACH_LANE (lane, lanes) {
        struct warp *actor = visit_address(warp, &addresses[lane]);
        mbarrier *barrier = use_mbarrier(actor, lane, addresses[lane]);
        int amount = (int)amounts[lane];
        phases[lane] = barrier->phase;
        update_mbarrier(actor, barrier, actor->index, expects || in->operand_count < 3 ? 1 : amount,
                        expects ? amount : 0);
    }
    speak_for_warp(warp->block->shadow, warp->index, ALL_LANES);
    if (lanes == warp->live)
        note_convergence(warp->block->shadow, warp->index);
    return NEXT;
}

static outcome run_expect(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t addresses[LANES];
    find_addresses(warp, &in->operands[0], in->form->spaces[0], lanes, addresses);
    const uint64_t *bytes = source(warp, &in->operands[1]);
    EACH_LANE (lane, lanes)
        update_mbarrier(warp, use_mbarrier(warp, lane, addresses[lane]), warp->index, 0, (int)bytes[lane]);
    return NEXT;
}

static outcome run_wait(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t addresses[LANES];
    find_addresses(warp, &in->operands[1], in->form->spaces[0], lanes, addresses);
    const uint64_t *phases = source(warp, &in->operands[2]);
    uint64_t *result = destination(warp, &in->operands[0]);
    const mbarrier *observed = NULL;
    outcome next = NEXT;
    EACH_LANE (lane, lanes) {
        const mbarrier *barrier = use_mbarrier(warp, lane, addresses[lane]);
        if (in->form->has[PARITY] && (uint32_t)phases[lane] > 1)
            fault(warp, ILLEGAL_INSTRUCTION, "a phase parity must be 0 or 1, not %u", (uint32_t)phases[lane]);
        bool is_complete = (barrier->phase ^ phases[lane]) & 1;
        while (!is_complete && next == NEXT && finish_work_for(warp, barrier))
            is_complete = (barrier->phase ^ phases[lane]) & 1;
        if (!is_complete)
            next = YIELD;
        else if (barrier != observed)
            observe(warp->block->shadow, warp->index, &(observed = barrier)->completed);
        result[lane] = is_complete;
    }
    return next;
}

const opcode barrier_opcodes[] = {
    {"bar", run_barrier, 1, UNTYPED_OK | WHOLE_WARP},
    {"barrier", run_barrier, 1, UNTYPED_OK | WHOLE_WARP},
    {"mbarrier.init", run_initialise, 2, 0},
    {"mbarrier.inval", run_initialise, 1, 0},
    {"mbarrier.arrive", run_arrive, 2, 0},
    {"mbarrier.expect_tx", run_expect, 2, HOPPER},
    {"mbarrier.test_wait", run_wait, 3, 0},
    {"mbarrier.try_wait", run_wait, 3, HOPPER},
    {0},
};
