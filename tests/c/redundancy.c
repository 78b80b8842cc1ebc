/* redundancy.c: an op is redundant if others do its work on every path.
 *
 * The table `needs` lists the pairs of ops that must be kept apart, and by what. For one need, the window of a removed
 * op is all that can run before it and after it with nothing else in between that meets the need. The op is redundant
 * if none of its windows has such a pair, one on each side.
 */
#include "redundancy.h"

#include "gpu/queries.h"

/* ---- What ops touch ---- */

static const tw_op *written_by(const tw_op *op) {
    if (tw_is_copy(op))
        return tw_allocation_of(op->operands[TW_VIEW_INTO]);
    bool writes = op->opcode == TW_OP_SHARED_STORE || op->opcode == TW_OP_SHARED_COUNT;
    return writes ? tw_allocation_of(op->operands[0]) : NULL;
}

static bool overlap(const tw_op *one, const tw_op *other) {
    return one->attributes.offset < other->attributes.offset + tw_allocation_bytes(other) &&
           other->attributes.offset < one->attributes.offset + tw_allocation_bytes(one);
}

/* The allocation that the op reads or writes as this operand, or NULL. A wait reads what its dots or its store did. */
static const tw_op *accessed_by(const tw_op *op, int index) {
    bool accesses = written_by(op) || tw_is_mma(op) || op->opcode == TW_OP_MMA_WAIT || op->opcode == TW_OP_TMA_STORE ||
                    op->opcode == TW_OP_STORE_WAIT || op->opcode == TW_OP_SHARED_LOAD ||
                    op->opcode == TW_OP_SHARED_GATHER;
    return accesses && tw_is_shared(op->operands[index]) ? tw_allocation_of(op->operands[index]) : NULL;
}

static bool touches(const tw_op *op, const tw_op *allocation_or_null) {
    for (int index = 0; index < op->operand_count && allocation_or_null; index++)
        if (accessed_by(op, index) && overlap(accessed_by(op, index), allocation_or_null))
            return true;
    return false;
}

static bool touches_global(const tw_op *op, unsigned how) {
    return op->opcode == TW_OP_LEAVE_GRID ||
           (!tw_is_control(op) && op->opcode != TW_OP_BARRIER && tw_touches_memory(op, how));
}

static bool is_proxy_fence(const tw_op *op) {
    return op && op->opcode == TW_OP_FENCE && op->attributes.fence != TW_FENCE_MEMORY;
}

static bool is_on_tma_ring(const tw_op *op) {
    return tw_allocation_of(op->operands[0])->attributes.by_tma;
}

/* ---- The pairs ---- */

typedef struct pair {
    const tw_op *earlier, *later;
    const tw_origins *origins;
    bool earlier_recurs; /* it is in the window on both sides */
} pair;

/* A ring's own fills and reads are ordered by its mbarriers. */
static bool overwrites(const tw_op *writer, const tw_op *other) {
    const tw_op *written = written_by(writer);
    for (int index = 0; index < other->operand_count && written; index++) {
        const tw_op *accessed = accessed_by(other, index);
        if (accessed && overlap(accessed, written) && !(accessed == written && written->opcode == TW_OP_RING_ALLOC))
            return true;
    }
    return false;
}

static bool share_memory(pair two) {
    return overwrites(two.earlier, two.later) || overwrites(two.later, two.earlier);
}

/* Only a barrier that the kernel's author wrote has to order plain accesses through two arguments. */
static tw_origins arguments_reached(const tw_origins *origins, const tw_op *op) {
    bool is_plain = tw_is_view_op(op) && op->opcode != TW_OP_VIEW_ATOMIC;
    return is_plain && !(tw_origins_of_view(origins, op) & TW_UNKNOWN_ORIGIN) ? tw_origins_of_view(origins, op)
                                                                              : ~(tw_origins)0;
}

static bool share_global_memory(pair two) {
    return touches_global(two.earlier, TW_OP_READS | TW_OP_WRITES) &&
           touches_global(two.later, TW_OP_READS | TW_OP_WRITES) &&
           (touches_global(two.earlier, TW_OP_WRITES) || touches_global(two.later, TW_OP_WRITES)) &&
           (arguments_reached(two.origins, two.earlier) & arguments_reached(two.origins, two.later));
}

/* Whether the release is of the stage that the last trip left, and follows a load from this trip's. */
static bool are_of_two_trips(pair two) {
    const tw_region *body = two.later->parent;
    const tw_op *op = two.earlier;
    while (op && op != two.later)
        op = op->next;
    return op && !two.earlier_recurs && two.later->operands[0]->region == body &&
           two.earlier->opcode == TW_OP_SHARED_LOAD &&
           tw_defined_by(tw_buffer_of(two.earlier->operands[0]), TW_OP_STAGE_NEXT) &&
           tw_stage_of(two.earlier->operands[0])->parent == body;
}

static bool read_then_release(pair two) {
    return (two.earlier->opcode == TW_OP_SHARED_LOAD || two.earlier->opcode == TW_OP_MMA) &&
           two.later->opcode == TW_OP_STAGE_RELEASE && touches(two.earlier, tw_allocation_of(two.later->operands[0])) &&
           !are_of_two_trips(two);
}

static bool read_then_release_to_tma(pair two) {
    return read_then_release(two) && is_on_tma_ring(two.later);
}

static bool store_then_async_read(pair two) {
    return two.earlier->opcode == TW_OP_SHARED_STORE &&
           (two.later->opcode == TW_OP_MMA_ASYNC || two.later->opcode == TW_OP_TMA_STORE) &&
           touches(two.later, written_by(two.earlier));
}

static bool write_then_commit(pair two) {
    return written_by(two.earlier) && two.later->opcode == TW_OP_STAGE_COMMIT && two.later->attributes.has_stores;
}

static bool fill_then_wait_to_fill(pair two) {
    return two.earlier->attributes.fills && two.later->opcode == TW_OP_STAGE_WAIT && tw_is_fill(two.later) &&
           is_on_tma_ring(two.later);
}

static bool allocate_then_use(pair two) {
    return two.earlier->opcode == TW_OP_RING_ALLOC && two.later->opcode == TW_OP_STAGE_NEXT;
}

enum { NO_BARRIER, WARP, ROLE, BLOCK }; /* each serves for those before it */

typedef struct need {
    bool (*applies)(pair two);
    int barrier;
    bool has_fence; /* a proxy fence, which comes just before the barrier if there is one */
} need;

static const need needs[] = {
    {share_memory, ROLE, false},         {share_memory, WARP, false}, /* which is enough for some pairs */
    {share_global_memory, ROLE, false},  {read_then_release, WARP, false},      {read_then_release_to_tma, WARP, true},
    {store_then_async_read, ROLE, true}, {write_then_commit, NO_BARRIER, true}, {fill_then_wait_to_fill, ROLE, false},
    {allocate_then_use, BLOCK, false},   {allocate_then_use, NO_BARRIER, true},
};

static int reach_of(const tw_op *op) {
    if (op->opcode != TW_OP_BARRIER)
        return NO_BARRIER;
    return op->attributes.among == TW_AMONG_WARP ? WARP : op->attributes.among == TW_AMONG_ROLE ? ROLE : BLOCK;
}

static bool meets(const tw_op *op, const void *data) {
    const need *wanted = data;
    if (!wanted->barrier)
        return is_proxy_fence(op);
    return reach_of(op) >= wanted->barrier && (!wanted->has_fence || is_proxy_fence(op->previous));
}

static bool may_serve(const tw_op *op, const need *wanted) {
    if (op->opcode == TW_OP_FENCE)
        return wanted->has_fence;
    return wanted->barrier && reach_of(op) >= wanted->barrier;
}

/* ---- Windows ---- */

typedef bool op_test(const tw_op *op, const void *data);
typedef TW_LIST(const tw_op *) op_list;

enum { MOST_SUCCESSORS = 2 };

/* Either may be NULL. */
static void find_successors(const tw_op *op, const tw_op *next[MOST_SUCCESSORS]) {
    const tw_op *owner = op->parent->owner;
    next[0] = op->next;
    next[1] = NULL;
    if (op->opcode == TW_OP_YIELD && owner) {
        next[0] = owner->next;
        next[1] = tw_is_loop(owner) ? op->parent->first : NULL;
    } else if (tw_is_control(op)) {
        bool may_skip =
            op->opcode == TW_OP_FOR && op->attributes.trips == TW_TRIPS_ORDINARY && tw_constant_trips(op) <= 0;
        next[0] = op->regions[0]->first;
        next[1] = op->regions[1] ? op->regions[1]->first : may_skip ? op->next : NULL;
    }
}

/* The ops that paths come to from `place` on; or, backward, those from which they come to it. */
static op_list find_window(tw_function *function, const tw_op *place, bool is_forward, op_test *ends,
                           const void *data) {
    op_list found = {0};
    bool *is_found = TW_NEW(function->arena, bool, function->op_count);
    if (is_forward && !ends(place, data)) {
        is_found[place->id] = true;
        TW_PUSH(function->arena, found, place);
    }
    for (int known = -1; known < found.count;) {
        known = found.count;
        TW_WALK (op, function->body) {
            const tw_op *next[MOST_SUCCESSORS];
            find_successors(op, next);
            for (int side = 0; side < MOST_SUCCESSORS; side++) {
                const tw_op *near = is_forward ? op : next[side], *far = is_forward ? next[side] : op;
                if (!near || !far || is_found[far->id] || ends(far, data))
                    continue;
                is_found[far->id] = is_found[near->id] || (!is_forward && near == place);
                if (is_found[far->id])
                    TW_PUSH(function->arena, found, far);
            }
        }
    }
    return found;
}

static bool is_unmet(tw_function *function, const tw_origins *origins, const tw_op *place, const need *wanted) {
    op_list before = find_window(function, place, false, meets, wanted),
            after = find_window(function, place, true, meets, wanted);
    for (int earlier = 0; earlier < before.count; earlier++) {
        pair two = {.earlier = before.items[earlier], .origins = origins};
        for (int later = 0; later < after.count; later++)
            two.earlier_recurs |= after.items[later] == two.earlier;
        for (int later = 0; later < after.count && !tw_op_has(two.earlier, TW_OP_IS_PURE); later++) {
            two.later = after.items[later];
            if (wanted->applies(two))
                return true;
        }
    }
    return false;
}

/* ---- Waits for dots ---- */

static bool waits_for_all(const tw_op *op, const void *data) {
    (void)data;
    return op->opcode == TW_OP_MMA_WAIT && !op->attributes.pending;
}

static bool may_be_sums(const tw_value *value) {
    const tw_op *maker = value->region ? value->region->owner : value->op;
    if (!maker || !tw_is_in_registers(value))
        return false;
    if (!tw_is_loop(maker))
        return tw_is_mma(maker) || tw_is_control(maker);
    const tw_op *yielded = (*tw_carried_by(maker, tw_carried_index(value)).yielded)->op;
    return !yielded || tw_is_mma(yielded) || tw_is_control(yielded);
}

static bool sums_in_place(const tw_op *op) {
    return op->operand_count > TW_MMA_HOME && op->operands[2] == op->operands[TW_MMA_HOME] &&
           tw_is_shared(op->operands[0]);
}

static bool is_harmless_before(const tw_op *wait, const tw_op *op) {
    if (op->opcode == TW_OP_MMA_ASYNC)
        return sums_in_place(op);
    if (op->opcode == TW_OP_YIELD)
        return op->parent->owner && op->parent->owner->opcode == TW_OP_FOR;
    for (int index = 0; index < op->operand_count; index++)
        if (may_be_sums(op->operands[index]))
            return false;
    return !touches(wait, written_by(op)) && op->opcode != TW_OP_STAGE_RELEASE;
}

/* Every dot that may be running sums in place, and their sums and factors are left alone until a wait for all. */
static bool is_wait_subsumed(tw_function *function, const tw_op *wait, const tw_op *place) {
    op_list before = find_window(function, place, false, waits_for_all, NULL);
    op_list after = find_window(function, place, true, waits_for_all, NULL);
    for (int index = 0; index < before.count; index++)
        if (before.items[index]->opcode == TW_OP_MMA_ASYNC && !sums_in_place(before.items[index]))
            return false;
    for (int index = 0; index < after.count; index++)
        if (!is_harmless_before(wait, after.items[index]))
            return false;
    return true;
}

/* ---- The fence after a gate ---- */

static bool never(const tw_op *op, const void *data) {
    (void)op, (void)data;
    return false;
}

/* It shows TMA the stores that the consumers made before their half of the gate, or learnt of there. */
static bool follows_no_write(tw_function *function, const tw_op *gate) {
    const tw_op *roles = tw_roles_of(function);
    if (!roles || !gate || reach_of(gate) != BLOCK)
        return false;
    TW_WALK (op, roles->regions[0]) {
        if (reach_of(op) != BLOCK || op->attributes.tag != gate->attributes.tag)
            continue;
        op_list before = find_window(function, op, false, never, NULL);
        for (int index = 0; index < before.count; index++)
            if (touches_global(before.items[index], TW_OP_WRITES) || tw_is_volatile(before.items[index]))
                return false;
    }
    return true;
}

bool is_redundant(tw_function *function, const tw_op *removed, const tw_op *next) {
    if (removed->opcode == TW_OP_MMA_WAIT)
        return is_wait_subsumed(function, removed, next);
    if (is_proxy_fence(removed) && removed->attributes.fence == TW_FENCE_ASYNC)
        return follows_no_write(function, next->previous);
    /* The other role waits at a barrier with a tag; and no rule covers a stage's ops or an atomic's fences. */
    if (!is_proxy_fence(removed) && (removed->opcode != TW_OP_BARRIER || removed->attributes.tag))
        return false;
    const tw_origins *origins = tw_analyse_origins(function);
    for (int index = 0; index < TW_COUNT(needs); index++)
        if (may_serve(removed, &needs[index]) && is_unmet(function, origins, next, &needs[index]))
            return false;
    return true;
}
