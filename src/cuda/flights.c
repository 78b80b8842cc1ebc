/* flights.c: warpgroup dots that are still running, and whose turn it is to start more.
 *
 * A dot is waited for as late as possible: when its result is needed, or the memory that it reads. One that sums into a
 * value that its loop carries runs on into the next trip, so the tensor cores never drain between trips.
 *
 * Where a loop alternates dots with other work, as attention does with its softmax, two warpgroups would fall into
 * step, and both wait for the tensor cores and then both for the arithmetic units. So they take turns: a warpgroup
 * holds the turn from its first dot until it has to wait for one, and the other's dots queue behind.
 */

#include <string.h>

#include "cuda/generator.h"

enum { TURN_BARRIER = 3, TWO_WARPGROUPS = 8 }; /* barriers 3 and 4; thread bits */

/* The barrier on which this warpgroup waits for its turn, or else the other's. */
static tw_register turn_barrier(tw_generator *self, bool is_own) {
    tw_register group = tw_compute(self->ptx, 32, "shr.u32 %s, %d", self->warp_start, TWO_WARPGROUPS - 1);
    return is_own ? tw_compute(self->ptx, 32, "add.s32 %s, %d", group, TURN_BARRIER)
                  : tw_compute(self->ptx, 32, "sub.s32 %d, %s", TURN_BARRIER + 1, group);
}

void tw_take_turn(tw_generator *self) {
    if (self->takes_turns && !self->has_turn)
        tw_put(self->ptx, "bar.sync %s, 256", turn_barrier(self, true));
    self->has_turn = self->takes_turns;
}

void tw_yield_turn(tw_generator *self) {
    if (self->has_turn)
        tw_put(self->ptx, "bar.arrive %s, 256", turn_barrier(self, false));
    self->has_turn = false;
}

static const tw_dot *warpgroup_dot(const tw_generator *self, const tw_op *op) {
    const tw_dot *dot = op->opcode == TW_OP_DOT ? self->plan->dots[op->id] : NULL;
    return dot && dot->kind == TW_DOT_WARPGROUP ? dot : NULL;
}

static bool loop_takes_turns(const tw_generator *self, const tw_op *loop) {
    bool waits = false;

    if (loop->opcode != TW_OP_FOR || self->thread_bits != TWO_WARPGROUPS || !self->plan->producer)
        return false;
    TW_EACH_OP (op, loop->regions[0]) {
        const tw_dot *dot = warpgroup_dot(self, op);
        if (dot && !dot->staged[1])
            return false;
        waits |= dot && !dot->home;
    }
    return waits;
}

static bool any_loop_takes_turns(const tw_generator *self) {
    TW_WALK (op, self->plan->consumer)
        if (loop_takes_turns(self, op))
            return true;
    return false;
}

void tw_start_turns(tw_generator *self) {
    if (any_loop_takes_turns(self))
        tw_put_if(self->ptx, tw_compute(self->ptx, 1, "setp.ge.u32 %s, 128", self->warp_start), "bar.arrive %d, 256",
                  TURN_BARRIER);
}

void tw_finish_turns(tw_generator *self) {
    if (any_loop_takes_turns(self))
        tw_put_if(self->ptx, tw_compute(self->ptx, 1, "setp.lt.u32 %s, 128", self->warp_start), "bar.sync %d, 256",
                  TURN_BARRIER);
}

static void release_held_slots(tw_generator *self) {
    TW_EACH_OP (op, self->running_loop->regions[0]) {
        const tw_staged *staged = self->plan->staged_of[op->id];
        if (!staged || !staged->is_multiplied)
            continue;
        tw_register held = self->slots[op->id]->held;
        tw_release_slot(self, staged, held, tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0", held));
        tw_move(self->ptx, 32, held, "0");
    }
}

/* Wait for the oldest `count` groups. */
static void land(tw_generator *self, int count) {
    if (!count)
        return;
    tw_yield_turn(self);
    tw_put(self->ptx, "wgmma.wait_group.sync.aligned %d", self->flights.count - count);
    for (int index = 0; index < count; index++) {
        const tw_flight *flight = &self->flights.items[index];
        if (!flight->dot)
            release_held_slots(self);
        for (int position = 0; position < flight->releases.count; position++) {
            const tw_staged *staged = flight->releases.items[position];
            tw_release_slot(self, staged, self->slots[staged->load->id]->barrier, NULL);
        }
    }
    self->flights.count -= count;
    memmove(self->flights.items, self->flights.items + count, (size_t)self->flights.count * sizeof(tw_flight));
}

void tw_land_all(tw_generator *self) {
    land(self, self->flights.count);
}

static bool is_home(const tw_generator *self, const tw_value *value) {
    const tw_region *body = self->running_loop->regions[0];
    const tw_op *maker = value->region == body && value->index ? body->last->operands[value->index - 1]->op : NULL;
    return maker && warpgroup_dot(self, maker) && warpgroup_dot(self, maker)->home == value;
}

void tw_land_value(tw_generator *self, const tw_value *value) {
    int count = self->flights.count;
    for (; count; count--) {
        const tw_op *dot = self->flights.items[count - 1].dot;
        if (dot ? dot == value->op : is_home(self, value))
            break;
    }
    land(self, count);
}

void tw_land_scratch_readers(tw_generator *self) {
    int count = self->flights.count;
    while (count && !self->flights.items[count - 1].reads_scratch)
        count--;
    land(self, count);
}

void tw_land_last_trip(tw_generator *self) {
    land(self, self->flights.count && !self->flights.items[0].dot);
}

void tw_finish_with_slot(tw_generator *self, tw_staged *staged) {
    tw_flight *newest = self->flights.count ? &self->flights.items[self->flights.count - 1] : NULL;
    if (newest && newest->dot && staged->is_multiplied)
        TW_PUSH(self->arena, newest->releases, staged);
    else
        tw_release_slot(self, staged, self->slots[staged->load->id]->barrier, NULL);
}

void tw_prepare_flights(tw_generator *self, const tw_op *loop) {
    TW_EACH_OP (op, loop->regions[0])
        if (self->plan->staged_of[op->id] && op->opcode == TW_OP_VIEW_LOAD)
            tw_slot_of(self, self->plan->staged_of[op->id])->held = tw_compute(self->ptx, 32, "mov.b32 0");
    self->running_loop = loop;
    self->takes_turns = loop_takes_turns(self, loop);
    tw_take_turn(self);
}

void tw_resume_flights(tw_generator *self) {
    tw_flight last_trip = {0};
    bool runs_on = false;
    TW_EACH_OP (op, self->running_loop->regions[0])
        if (warpgroup_dot(self, op) && warpgroup_dot(self, op)->home) {
            runs_on = true;
            last_trip.reads_scratch |= tw_operand_is_copied(self, op, 0) || tw_operand_is_copied(self, op, 1);
        }
    if (runs_on)
        TW_PUSH(self->arena, self->flights, last_trip);
}

void tw_suspend_flights(tw_generator *self) {
    int count = self->flights.count;
    /* ptxas gives the registers of a first operand to other values once the loop branches back, even while the
     * instruction still reads them. So only dots that read both operands from shared memory run on. */
    while (count && self->flights.items[count - 1].dot && !self->flights.items[count - 1].reads_registers &&
           warpgroup_dot(self, self->flights.items[count - 1].dot)->home)
        count--;
    land(self, count);
    for (int index = 0; index < self->flights.count; index++)
        for (int position = 0; position < self->flights.items[index].releases.count; position++) {
            const tw_slot *slot = tw_slot_of(self, self->flights.items[index].releases.items[position]);
            tw_move(self->ptx, 32, slot->held, slot->barrier);
        }
    self->flights.count = 0;
    tw_take_turn(self);
}

void tw_finish_flights(tw_generator *self) {
    tw_yield_turn(self);
    tw_resume_flights(self);
    tw_land_all(self);
}
