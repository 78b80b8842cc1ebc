/* watches.c: let a waiter that is asleep see a signal which is overwritten before it wakes.
 *
 * A GPU's program polls all the time, so programs written for one wait for equality and set the next value soon after.
 * A blocked waiter here leaves a watch on its node. A signaller notes the matching watches before it stores, and marks
 * them after, so a mark proves that the cell held the value while that very wait was going on.
 */
#include "dist/world.h"

enum { FREE, CLAIMED, WAITING, SEEN, STATE_COUNT }; /* the rest of a watch's state counts its uses */

static uint64_t offset_of(const tw_world *world, const void *cell) {
    return (uintptr_t)cell - (uintptr_t)world->mapping;
}

static uint64_t truncated(uint64_t value, int bytes) {
    return bytes == 4 ? (uint32_t)value : value;
}

tw_watch *tw_leave_watch(tw_world *world, const tw_waiter *waiter) {
    tw_control *node = tw_node_control(world);
    uint64_t offset = offset_of(world, waiter->cell);
    if (waiter->comparison != TW_COMPARE_EQ || offset >= world->stride * (size_t)world->node_size)
        return NULL;
    for (tw_watch *watch = node->watches; watch < node->watches + TW_MOST_WATCHES; watch++) {
        uint64_t state = watch->state;
        if (state % STATE_COUNT != FREE || !atomic_compare_exchange_strong(&watch->state, &state, state + CLAIMED))
            continue;
        watch->cell = offset;
        watch->wanted = truncated(waiter->wanted, waiter->bytes);
        watch->state = state + WAITING;
        node->watch_count++;
        return watch;
    }
    return NULL;
}

bool tw_has_seen(const tw_watch *watch_or_null) {
    return watch_or_null && watch_or_null->state % STATE_COUNT == SEEN;
}

void tw_end_watch(tw_world *world, tw_watch *watch_or_null) {
    if (!watch_or_null)
        return;
    tw_node_control(world)->watch_count--;
    watch_or_null->state = (watch_or_null->state / STATE_COUNT + 1) * STATE_COUNT;
}

void tw_set_cell(tw_world *world, void *cell, int bytes, uint64_t value) {
    tw_control *node = tw_node_control(world);
    uint64_t states[TW_MOST_WATCHES];
    int count = node->watch_count ? TW_MOST_WATCHES : 0;
    for (int index = 0; index < count; index++) {
        const tw_watch *watch = &node->watches[index];
        states[index] = watch->state;
        if (watch->cell != offset_of(world, cell) || watch->wanted != truncated(value, bytes))
            states[index] = FREE;
    }
    if (bytes == 4)
        atomic_store((_Atomic uint32_t *)cell, (uint32_t)value);
    else
        atomic_store((_Atomic uint64_t *)cell, value);
    for (int index = 0; index < count; index++)
        if (states[index] % STATE_COUNT == WAITING)
            atomic_compare_exchange_strong(&node->watches[index].state, &states[index], states[index] - WAITING + SEEN);
}
