/* allocate_shared.c: give each buffer and ring its offset. Two may overlap only if their lifetimes do not.
 *
 *     rings, and the buffers around and over them | small buffers | the rings' mbarriers
 *
 * A buffer that reuses the memory of the one just before it needs a barrier, to wait for that one's readers. So where
 * it costs no resident block, each buffer is kept until the next has been read, by when a barrier has passed anyway.
 */
#include "gpu/lifetimes.h"

enum {
    SMALL_BYTES = 1024,
    MOST_SLACK = 32768 /* spent on saving barriers. Shared memory comes out of the L1 cache */
};

/* Which buffers are kept beyond their last use, from the most generous choice to the tightest. */
typedef enum slack { KEEP_ALL, KEEP_SMALL, KEEP_NONE } slack;

typedef struct item {
    tw_op *op;
    int bytes, alignment, offset;
    tw_span lifetime, relaxed, chosen;
} item;

typedef struct allocator {
    tw_arena *arena;
    TW_LIST(item) items;  /* the rings first, and then the buffers in the order of the program */
    TW_LIST(item *) live; /* in the order of their offsets */
} allocator;

static int alignment_of(const tw_op *op, bool is_swizzled) {
    if (op->opcode == TW_OP_RING_ALLOC)
        return tw_element_count(op->results[0]->type) % TW_SWIZZLE_PERIOD ? TW_LINE_BYTES : TW_SWIZZLE_PERIOD;
    return is_swizzled ? TW_SWIZZLE_PERIOD : tw_allocation_bytes(op) >= TW_LINE_BYTES ? TW_LINE_BYTES : TW_VECTOR_BYTES;
}

/* The last buffer of a loop's body comes just before the first, on the next trip. */
static tw_span relax(const allocator *self, int index, const tw_span *positions) {
    const item *own = &self->items.items[index];
    const tw_op *loop = tw_enclosing_loop(own->op);
    for (int later = index + 1; later < self->items.count; later++) {
        const item *next = &self->items.items[later];
        if (loop && !tw_op_is_inside(next->op, loop))
            break;
        if (next->lifetime.first > own->lifetime.last)
            return (tw_span){own->lifetime.first, next->lifetime.first + 1};
    }
    return loop ? positions[loop->id] : own->lifetime;
}

static bool meet(tw_span one, tw_span other) {
    return one.first <= other.last && other.first <= one.last;
}

/* At the lowest offset from `start` on that is free throughout its life. Returns where it ends. */
static int place(allocator *self, item *next, int start, int horizon) {
    int kept = 0;
    next->offset = (int)tw_round_up(start, next->alignment);
    for (int index = 0; index < self->live.count; index++) {
        item *other = self->live.items[index];
        if (other->chosen.last < horizon)
            continue;
        self->live.items[kept++] = other;
        if (meet(other->chosen, next->chosen) && other->offset < next->offset + next->bytes)
            next->offset = (int)tw_round_up(tw_max(next->offset, other->offset + other->bytes), next->alignment);
    }
    self->live.count = kept;
    TW_PUSH(self->arena, self->live, next);
    for (; kept > 0 && self->live.items[kept - 1]->offset > next->offset; kept--)
        self->live.items[kept] = self->live.items[kept - 1];
    self->live.items[kept] = next;
    return next->offset + next->bytes;
}

static bool is_small(const item *next) {
    return next->bytes <= SMALL_BYTES && next->alignment < TW_SWIZZLE_PERIOD && next->op->opcode == TW_OP_SHARED_ALLOC;
}

/* Returns the bytes of all. */
static int pack(allocator *self, slack choice) {
    int count = self->items.count, end = 0;
    int *horizons = TW_NEW(self->arena, int, count); /* the earliest that any item from this one on begins */
    for (int index = count - 1; index >= 0; index--) {
        item *next = &self->items.items[index];
        next->chosen = choice == KEEP_ALL || (choice == KEEP_SMALL && is_small(next)) ? next->relaxed : next->lifetime;
        horizons[index] = (int)tw_min(next->chosen.first, index + 1 < count ? horizons[index + 1] : INT32_MAX);
    }
    for (int area = 0; area < 2; area++) {
        int start = end;
        self->live.count = 0;
        for (int index = 0; index < count; index++)
            if (area == (choice != KEEP_NONE && is_small(&self->items.items[index])))
                end = (int)tw_max(end, place(self, &self->items.items[index], start, horizons[index]));
    }
    for (int index = 0; index < count; index++) {
        tw_op *op = self->items.items[index].op;
        op->attributes.offset = self->items.items[index].offset;
        if (op->opcode == TW_OP_RING_ALLOC) {
            op->attributes.barriers = (int)tw_round_up(end, TW_MBARRIER_BYTES);
            end = op->attributes.barriers + tw_mbarrier_bytes(op);
        }
    }
    return end;
}

void tw_allocate_shared(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_span *positions = tw_number_ops(function), *lifetimes = tw_find_lifetimes(function, positions);
    const bool *is_swizzled = tw_find_async_sources(function);
    allocator self = {.arena = gpu->arena};
    TW_WALK (op, function->body)
        if (tw_is_allocation(op))
            TW_PUSH(gpu->arena, self.items,
                    (item){op, tw_allocation_bytes(op), alignment_of(op, is_swizzled[op->id]),
                           .lifetime = lifetimes[op->id]});
    if (!self.items.count)
        return;
    for (int index = 0; index < self.items.count; index++) {
        item *next = &self.items.items[index];
        tw_span relaxed = next->op->opcode == TW_OP_RING_ALLOC ? next->lifetime : relax(&self, index, positions);
        next->relaxed =
            (tw_span){(int)tw_min(relaxed.first, next->lifetime.first), (int)tw_max(relaxed.last, next->lifetime.last)};
    }
    int least = pack(&self, KEEP_NONE);
    int64_t limit = tw_min(tw_free_shared_budget(gpu, least), least + MOST_SLACK);
    for (slack choice = KEEP_ALL; pack(&self, choice) > limit && choice != KEEP_NONE;)
        choice++;
}
