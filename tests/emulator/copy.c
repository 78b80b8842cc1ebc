/* copy.c: cp.async, each thread's own copies to shared memory. They land only when something waits for them. */
#include <limits.h>

#include "machine.h"

static outcome run_copy(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t to[LANES], from[LANES];
    find_addresses(warp, &in->operands[0], SHARED, lanes, to);
    find_addresses(warp, &in->operands[1], GLOBAL, lanes, from);
    int size = (int)uniform(warp, &in->operands[2], lanes, 32);
    if (size != 16 && (in->form->has[CG] || (size != 4 && size != 8)))
        fault(warp, ILLEGAL_INSTRUCTION, "this cp.async cannot copy %d bytes", size);
    const operand *limit = &in->operands[3];
    bool has_limit = in->operand_count - in->form->has[CACHE_HINT] > 3;
    bool is_predicate = has_limit && limit->kind == REGISTER && limit->bits == 1;
    uint32_t ignored = is_predicate ? true_lanes(warp, limit) : 0;
    const uint64_t *limits = source(warp, limit);
    EACH_LANE (lane, lanes) {
        int source_size = has_limit && !is_predicate ? (int)limits[lane] : ignored >> lane & 1 ? 0 : size;
        if (source_size < 0 || source_size > size)
            fault(warp, ILLEGAL_INSTRUCTION, "a source size of %d in a copy of %d bytes", source_size, size);
        if (source_size > 0) {
            reach(warp, lane, from[lane], source_size, size, false);
            begin_global_read(warp, in, lane, from[lane], source_size);
        }
        uint32_t address = reach_shared(warp, to[lane], size, size);
        begin_write(warp, address, size, false);
        *APPEND(warp, warp->copies[lane]) =
            (thread_copy){from[lane], address, size, source_size, warp->copy_groups[lane], in};
    }
    return NEXT;
}

/* Finishes the first `count` entries of a thread's queue, as `agent`. */
static void finish_copies(warp *warp, uint32_t lane, int count, int agent) {
    thread_copy *copies = warp->copies[lane].items;
    for (const thread_copy *copy = copies; copy < copies + count; copy++) {
        if (copy->size == 0) {
            update_mbarrier(warp, find_mbarrier(warp, copy->to), agent, 1, 0);
            continue;
        }
        uint8_t *to = warp->block->shared + copy->to;
        memset(to, 0, (size_t)copy->size);
        if (copy->source_size > 0) {
            memcpy(to, (const void *)(uintptr_t)copy->from, (size_t)copy->source_size);
            end_global_read(warp, copy->in, agent, lane, copy->from, copy->source_size);
        }
        end_write(warp, agent, 1U << lane, copy->to, copy->size);
    }
    warp->copies[lane].count -= count;
    if (count > 0)
        memmove(copies, copies + count, (size_t)warp->copies[lane].count * sizeof *copies);
}

static outcome run_commit(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in;
    EACH_LANE (lane, lanes)
        warp->copy_groups[lane]++;
    return NEXT;
}

/* With no operand, this is cp.async.wait_all. */
static outcome run_wait(warp *warp, const instruction *in, uint32_t lanes) {
    int allowed = (int)uniform(warp, &in->operands[0], lanes, 32);
    EACH_LANE (lane, lanes) {
        int first_left = in->operand_count > 0 ? warp->copy_groups[lane] - allowed : INT_MAX, count = 0;
        while (count < warp->copies[lane].count && warp->copies[lane].items[count].group < first_left)
            count++;
        finish_copies(warp, lane, count, warp->index);
    }
    return NEXT;
}

static outcome run_arrive_later(warp *warp, const instruction *in, uint32_t lanes) {
    uint64_t addresses[LANES];
    find_addresses(warp, &in->operands[0], in->form->spaces[0], lanes, addresses);
    EACH_LANE (lane, lanes) {
        uint32_t address = reach_shared(warp, addresses[lane], 8, 8);
        find_mbarrier(warp, address)->pending += !in->form->has[NOINC];
        *APPEND(warp, warp->copies[lane]) = (thread_copy){.to = address, .group = warp->copy_groups[lane]};
    }
    warp->block->launch->events++;
    return NEXT;
}

bool finish_thread_copies_for(block *block, uint32_t barrier) {
    bool found = false;
    for (warp *warp = block->warps; warp < block->warps + block->launch->warp_count; warp++) {
        for (uint32_t lane = 0; lane < LANES; lane++) {
            const thread_copy *copies = warp->copies[lane].items;
            for (int i = 0; i < warp->copies[lane].count; i++) {
                if (copies[i].size == 0 && copies[i].to == barrier) {
                    finish_copies(warp, lane, i + 1, COPY_ENGINE);
                    found = true;
                    break;
                }
            }
        }
    }
    return found;
}

const opcode copy_opcodes[] = {
    {"cp.async", run_copy, 3, UNTYPED_OK},
    {"cp.async.commit_group", run_commit, 0, UNTYPED_OK},
    {"cp.async.wait_group", run_wait, 1, UNTYPED_OK},
    {"cp.async.wait_all", run_wait, 0, UNTYPED_OK},
    {"cp.async.mbarrier.arrive", run_arrive_later, 1, 0},
    {0},
};
