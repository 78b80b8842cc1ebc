/* warp_specialise.c: split a kernel into a producer, which fills the rings, and consumers, which compute.
 *
 * The producer is a copy of the kernel from which everything has died but the fills, and whatever decides their
 * addresses and whether they run. The consumers keep the rest. So any control flow is pipelined, across nested loops
 * and from one program to the next, with no prologue or epilogue to write.
 *
 * Apart from the rings, the roles meet only at barriers among the block: the gates of early_loads.h, and a pair around
 * each scalar that the consumers hand over. Both roles' barriers have the same `tag`.
 */
#include "gpu/early_loads.h"
#include "passes/passes.h"

enum { PRODUCER_WARPS = 4 }; /* at most: one warpgroup, which is the unit that can give up registers */

typedef struct handover {
    tw_value *sent;
    tw_op *receiver;
} handover;

typedef struct splitter {
    tw_function *function;
    tw_op *roles;
    TW_LIST(handover) handovers;
    int tag_count;
} splitter;

static void duplicate(splitter *self) {
    tw_function *function = self->function;
    tw_value **map = TW_NEW(function->arena, tw_value *, function->value_count);
    tw_op *first = tw_after_rings(function);
    tw_cursor cursor = tw_cursor_before(function, first);
    self->roles = tw_emit_op(&cursor, TW_OP_WARP_SPECIALISE, NULL, 0,
                             &(tw_attributes){.warps = (int)tw_min(function->warps, PRODUCER_WARPS)});
    tw_cursor producer = {.function = function, .region = self->roles->regions[1]};
    while (self->roles->next) {
        tw_op *op = self->roles->next;
        tw_remove(op);
        tw_insert(self->roles->regions[0], NULL, op);
        tw_emit_copy(&producer, op, map);
    }
    cursor.before = NULL;
    tw_emit_op(&cursor, TW_OP_YIELD, NULL, 0, NULL);
}

/* The producer reads each late scalar from a buffer. The read dies with the rest unless it needs the value. */
static void receive(splitter *self, tw_op *copy, tw_value *sent) {
    tw_cursor top = tw_cursor_before(self->function, self->roles), cursor = tw_cursor_before(self->function, copy);
    tw_value *buffer = tw_build_buffer(&top, tw_storable_type(sent->type), &(tw_bit_map){0});
    tw_value *received = tw_build(&cursor, TW_OP_SHARED_LOAD, buffer->type, NULL, &buffer, 1, NULL);
    TW_PUSH(self->function->arena, self->handovers, (handover){sent, received->op});
    tw_replace(copy->results[sent->index], tw_build_restored(&cursor, received, sent->type));
}

static void send(splitter *self, handover next) {
    tw_cursor sender = tw_cursor_before(self->function, next.sent->op->next);
    tw_value *value = tw_build_storable(&sender, next.sent);
    tw_emit_op(&sender, TW_OP_SHARED_STORE, (tw_value *[]){next.receiver->operands[0], value}, 2, NULL);
    for (int is_read = 0; is_read < 2; is_read++) {
        tw_cursor receiver = tw_cursor_before(self->function, is_read ? next.receiver->next : next.receiver);
        tw_build_barrier_among(&sender, TW_AMONG_BLOCK, ++self->tag_count);
        tw_build_barrier_among(&receiver, TW_AMONG_BLOCK, self->tag_count);
    }
}

static void strip_producer(splitter *self, const bool *is_handed_over) {
    const tw_region *consumers = self->roles->regions[0], *producer = self->roles->regions[1];
    for (tw_op *op = consumers->first, *copy = producer->first; op; op = tw_walk_next(consumers, op)) {
        tw_op *next = tw_walk_next(producer, copy);
        for (int index = 0; index < op->result_count; index++)
            if (is_handed_over[op->results[index]->id] && !tw_is_in_scalar_region(op))
                receive(self, copy, op->results[index]);
        if (op->opcode == TW_OP_BARRIER && op->attributes.among == TW_AMONG_BLOCK)
            op->attributes.tag = copy->attributes.tag = ++self->tag_count;
        else if (!copy->regions[0] && tw_has_effect(copy) && !tw_is_fill(copy))
            tw_remove(copy);
        copy = next;
    }
    tw_apply_replacements(self->function);
}

void tw_warp_specialise(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    if (!function->body->first->attributes.by_producer)
        return;
    splitter self = {.function = function};
    tw_lateness lateness = tw_find_late_values(function);
    duplicate(&self);
    strip_producer(&self, lateness.is_handed_over);
    /* The consumers still have their fills, and so every value that the producer might want from them. */
    tw_remove_dead_code(function);
    const int *uses = tw_count_uses(function);
    for (int index = self.handovers.count - 1; index >= 0; index--)
        if (uses[self.handovers.items[index].receiver->results[0]->id])
            send(&self, self.handovers.items[index]);
    TW_WALK (op, self.roles->regions[0])
        if (tw_is_fill(op))
            tw_remove(op);
    tw_remove_dead_code(function);
}
