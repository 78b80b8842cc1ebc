/* requests.c: how a program reaches a rank on another node: it queues a request for the host's proxy (dist/proxy.c).
 *
 * The program takes a ticket, waits until that ticket's slot is free, fills it, and waits until the request has been
 * served. So when a put or a signal returns it has arrived, and `quiet` has nothing to wait for.
 */
#include <stddef.h>

#include "analysis/ranks.h"
#include "cuda/emitter.h"

tw_register tw_is_far(tw_emitter *self, tw_register rank) {
    return tw_compute(self->ptx, 1, "setp.eq.u64 %s, %d", tw_peer_address(self, "0", rank), TW_FAR);
}

void tw_emit_request(tw_emitter *self, const tw_op *op, tw_service service, tw_register remote, tw_register local,
                     tw_register bytes, tw_register rank) {
    tw_ptx *ptx = self->ptx;
    tw_register mailbox = tw_world_word(self, 64, TW_WORLD_MAILBOX);
    tw_register served = tw_compute(ptx, 64, "add.s64 %s, %zu", mailbox, offsetof(tw_mailbox, served));
    tw_register ticket =
        tw_compute(ptx, 64, "atom.acq_rel.gpu.global.add.u64 [%s+%d], 1", tw_world_table(self), 8 * TW_WORLD_TICKETS);
    tw_register number = tw_compute(ptx, 64, "add.s64 %s, 1", ticket);
    tw_await_proxy(self, op, served, tw_compute(ptx, 64, "sub.s64 %s, %d", number, TW_QUEUE_LENGTH), rank);
    tw_register slot =
        tw_compute(ptx, 64, "mad.lo.s64 %s, %zu, %s",
                   tw_compute(ptx, 64, "and.b64 %s, %d", ticket, TW_QUEUE_LENGTH - 1), sizeof(tw_request), mailbox);
    const struct {
        size_t offset;
        int width;
        tw_register value;
    } members[] = {{offsetof(tw_request, remote), 64, remote},
                   {offsetof(tw_request, local), 64, local},
                   {offsetof(tw_request, bytes), 64, tw_compute(ptx, 64, "mov.b64 %s", bytes)},
                   {offsetof(tw_request, service), 32, tw_compute(ptx, 32, "mov.b32 %d", service)},
                   {offsetof(tw_request, rank), 32, rank},
                   {offsetof(tw_request, number), 64, number}};
    for (int index = 0; index < TW_COUNT(members); index++)
        tw_put(ptx, "st%s.global.b%d [%s+%zu], %s", index + 1 == TW_COUNT(members) ? ".release.sys" : "",
               members[index].width, slot, offsetof(tw_mailbox, requests) + members[index].offset,
               members[index].value);
    tw_await_proxy(self, op, served, number, rank);
}
