/* lifetimes.c: how long each tile is needed, and all that follows from that.
 *
 * A window reads memory later than the program did, so a store in between endangers it. A loop's next value may take
 * the place of the last once that is dead. A nest need not compute what no store will keep. And tiles whose lives do
 * not overlap share scratch, so that a program's working set stays in cache.
 */
#include "analysis/effects.h"
#include "cpu/abi.h"
#include "cpu/plan/plan.h"

enum { MOST_GUARDS = 3 }; /* a window that more stores endanger is copied, which takes less code */

/* ---- Reads ---- */

/* When a read of `value` in `step` is over for good: after the outermost loop that `value` is outside of. */
static int end_of_read(const tw_step *step, const tw_value *value, const int *op_ends) {
    int end = step->end;
    for (const tw_op *owner = step->ops.items[0]->parent->owner; owner && !tw_value_is_inside(value, owner);
         owner = owner->parent->owner)
        if (owner->opcode != TW_OP_IF)
            end = op_ends[owner->id];
    return end;
}

static void note_reads(const tw_plan *plan) {
    int *op_ends = TW_NEW(plan->function->arena, int, plan->function->op_count);
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        op_ends[step->ops.items[0]->id] = step->end;
        for (int index = 0; index < step->reads.count; index++) {
            const tw_value *owner = tw_owner(plan, step->reads.items[index].value);
            tw_placement *placement = tw_placed(plan, owner);
            placement->is_stored |= placement->step != step;
            placement->last_read = (int)tw_max(placement->last_read, end_of_read(step, owner, op_ends));
        }
        /* A reduction or a scan across vectors keeps its running values in its results. */
        for (int index = 0; index < step->ops.count; index++) {
            const tw_op *op = step->ops.items[index];
            bool runs_across = op->opcode == TW_OP_SCAN && op->attributes.axis != tw_inner_axis(op->results[0]->type);
            for (int result = 0; result < op->result_count; result++)
                tw_placed(plan, op->results[result])->is_stored |= runs_across || op->opcode == TW_OP_REDUCE;
        }
    }
}

bool tw_reads_only_aligned(const tw_plan *plan, const tw_step *step, const tw_value *value) {
    for (int index = 0; index < step->reads.count; index++) {
        tw_read read = step->reads.items[index];
        if (tw_owner(plan, read.value) == value && (read.value != value || !read.is_aligned))
            return false;
    }
    return true;
}

/* ---- Windows and stores ---- */

/* Whether a step changes memory, or learns that another program has, in a way that no test of addresses covers. */
static bool clobbers(const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    if (step->store)
        return tw_has_offsets(step->store);
    return (step->is_nest || !op->regions[0]) && tw_touches_memory(op, TW_OP_WRITES);
}

static void protect_window(const tw_plan *plan, tw_value *window) {
    tw_placement *placement = tw_placed(plan, window);
    tw_step *stores[MOST_GUARDS];
    int count = 0;
    for (int position = placement->step->position + 1; position <= placement->last_read; position++) {
        tw_step *step = plan->all.items[position];
        if (clobbers(step) || (step->store && count == MOST_GUARDS)) {
            placement->is_pinned = true;
            return;
        }
        /* A staged store writes memory only after its nest has read everything. */
        if (step->store && !(tw_is_staged_store(step->store) && position == placement->last_read))
            stores[count++] = step;
    }
    for (int index = 0; index < count; index++)
        TW_PUSH(plan->function->arena, stores[index]->endangered, window);
    placement->may_move = count > 0 || tw_has_offsets(window->op);
}

/* ---- Carried tiles ---- */

/* A loop whose initial tile is the last use of another, as in nested loops, works in that tile's scratch. */
static void inherit_scratch(const tw_plan *plan, const tw_op *loop) {
    for (int index = 0; index < loop->result_count; index++) {
        const tw_value *copy = loop->operands[index + (loop->opcode == TW_OP_FOR)];
        if (!copy->type.rank)
            continue;
        tw_value *source = copy->op->operands[0];
        tw_placement *dying = tw_placed(plan, source), *initial = tw_placed(plan, copy);
        if (dying->storage == TW_DENSE && !dying->alias_of && !dying->heir && dying->step != initial->step &&
            dying->last_read == initial->step->position &&
            (source->op ? source->op->parent : source->region) == loop->parent) {
            initial->host = source;
            dying->heir = loop->results[index];
        }
    }
}

static bool may_overwrite(const tw_plan *plan, const tw_value *old, const tw_value *next) {
    const tw_step *step = tw_placed(plan, next)->step;
    while (tw_placed(plan, old)->heir) {
        old = tw_placed(plan, old)->heir;
        if (tw_placed(plan, old)->step->end >= step->position)
            return false;
    }
    int last_read = tw_placed(plan, old)->last_read;
    if (last_read != step->position)
        return last_read < step->position;
    const tw_op *op = next->op;
    if (op->opcode == TW_OP_DOT)
        return tw_owner(plan, op->operands[0]) != old && tw_owner(plan, op->operands[1]) != old;
    return op->opcode != TW_OP_REDUCE && tw_reads_only_aligned(plan, step, old);
}

static void update_in_place(const tw_plan *plan, const tw_op *loop) {
    const tw_region *body = loop->regions[0];
    for (int index = 0; index < loop->result_count; index++) {
        tw_value *old = body->arguments.items[index + (loop->opcode == TW_OP_FOR)];
        const tw_value *next = body->last->operands[index];
        if (next->type.rank && may_overwrite(plan, old, next))
            tw_placed(plan, next)->host = tw_placed(plan, old)->host;
    }
}

/* ---- Bounds ---- */

bool tw_is_ready_before(const tw_plan *plan, const tw_value *scalar, const tw_step *step) {
    const tw_step *source = tw_placed(plan, scalar)->step;
    if (scalar->kind == TW_VALUE_ARGUMENT)
        return !scalar->region->owner || tw_op_is_inside(step->ops.items[0], scalar->region->owner);
    return !source || source->end < step->position;
}

static bool same_intervals(const tw_op *first, const tw_op *second) {
    tw_view one = tw_view_of(first), other = tw_view_of(second);
    bool same = tw_same_shape(one.type, other.type);
    for (int axis = 0; axis < one.type.rank && same; axis++)
        same = one.begin[axis] == other.begin[axis] && one.end[axis] == other.end[axis];
    return same;
}

/* What is wanted of a nest's results: nothing yet, the part that one store keeps, or everything. */
typedef struct wanted {
    tw_op *store;
    bool is_everything;
} wanted;

static void want(wanted *so_far, tw_op *store) {
    so_far->is_everything |= !store || (so_far->store && !same_intervals(so_far->store, store));
    so_far->store = store;
}

static bool may_bound(const tw_plan *plan, const tw_step *nest, const tw_op *store) {
    tw_view view = tw_view_of(store);
    bool starts_at_zero = true;
    for (int axis = 0; axis < view.type.rank; axis++) {
        if (!tw_is_ready_before(plan, view.begin[axis], nest) || !tw_is_ready_before(plan, view.end[axis], nest))
            return false;
        starts_at_zero &= tw_is_integer_constant(view.begin[axis], 0);
    }
    for (int index = 0; index < nest->ops.count; index++) {
        const tw_op *op = nest->ops.items[index];
        if (op->opcode == TW_OP_REDUCE || (op->opcode == TW_OP_SCAN && !starts_at_zero) ||
            (op != nest->store && tw_has_effect(op)))
            return false;
    }
    return true;
}

static void bound_nests(const tw_plan *plan) {
    wanted *wants = TW_NEW(plan->function->arena, wanted, plan->all.count);
    for (int position = plan->all.count - 1; position >= 0; position--) {
        tw_step *step = plan->all.items[position];
        wanted *own = &wants[position];
        if (step->store)
            want(own, step->store);
        if (step->is_nest && own->store && !own->is_everything && may_bound(plan, step, own->store))
            step->bounds = own->store;
        for (int index = 0; index < step->reads.count; index++) {
            tw_read read = step->reads.items[index];
            const tw_step *source = tw_placed(plan, read.value)->step;
            if (source && source != step)
                want(&wants[source->position], read.is_aligned ? step->bounds : NULL);
        }
    }
}

/* ---- Scratch ---- */

typedef struct block {
    int64_t offset, bytes;
    int last;
} block;

typedef TW_LIST(block) blocks;

static int64_t tile_bytes(tw_type type) {
    return tw_round_up(tw_element_count(type) * tw_carrier_bytes(type), TW_CPU_SCRATCH_ALIGNMENT);
}

/* Put a block in the lowest gap among those still live, which are kept in order of offset. */
static int64_t reserve(tw_plan *plan, blocks *live, int64_t bytes, int first, int last) {
    int kept = 0, place = 0;
    for (int index = 0; index < live->count; index++)
        if (live->items[index].last >= first)
            live->items[kept++] = live->items[index];
    live->count = kept;
    block fresh = {.bytes = bytes, .last = last};
    for (; place < kept && live->items[place].offset - fresh.offset < bytes; place++)
        fresh.offset = live->items[place].offset + live->items[place].bytes;
    TW_PUSH(plan->function->arena, *live, fresh);
    for (int index = kept; index > place; index--)
        live->items[index] = live->items[index - 1];
    live->items[place] = fresh;
    plan->scratch_bytes = tw_max(plan->scratch_bytes, fresh.offset + bytes);
    return fresh.offset;
}

static bool needs_scratch(const tw_placement *placement) {
    if (placement->alias_of || placement->storage == TW_IN_VARIABLE)
        return false;
    if (placement->storage == TW_WINDOW)
        return placement->is_pinned || placement->may_move;
    return placement->is_stored || !placement->step->is_nest;
}

static void place_blocks(tw_plan *plan) {
    tw_arena *arena = plan->function->arena;
    int *last = TW_NEW(arena, int, plan->function->value_count);
    bool *is_placed = TW_NEW(arena, bool, plan->function->value_count);
    TW_LIST(tw_value *) tiles = {0};
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        for (int member = 0; member < step->ops.count; member++) {
            const tw_op *op = step->ops.items[member];
            for (int index = 0; index < op->result_count; index++) {
                tw_value *value = op->results[index];
                const tw_placement *placement = tw_placed(plan, value);
                if (!needs_scratch(placement))
                    continue;
                int *end = &last[tw_host(plan, value)->id];
                *end = (int)tw_max(*end, tw_max(placement->last_read, step->end));
                TW_PUSH(arena, tiles, value);
            }
        }
    }
    blocks live = {0};
    for (int position = 0, next = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        for (; next < tiles.count && tw_placed(plan, tiles.items[next])->step == step; next++) {
            const tw_value *host = tw_host(plan, tiles.items[next]);
            if (!is_placed[host->id])
                tw_placed(plan, host)->offset = reserve(plan, &live, tile_bytes(host->type), position, last[host->id]);
            is_placed[host->id] = true;
        }
        if (step->store && tw_is_staged_store(step->store))
            step->stage = reserve(plan, &live, tile_bytes(tw_view_of(step->store).type), position, position);
    }
}

void tw_allocate_scratch(tw_plan *plan) {
    note_reads(plan);
    for (int position = 0; position < plan->all.count; position++) {
        const tw_op *op = plan->all.items[position]->ops.items[0];
        if (op->opcode == TW_OP_FOR || op->opcode == TW_OP_REPEAT)
            inherit_scratch(plan, op);
        if (op->opcode == TW_OP_VIEW_LOAD && tw_placed(plan, op->results[0])->storage == TW_WINDOW &&
            !tw_placed(plan, op->results[0])->is_pinned)
            protect_window(plan, op->results[0]);
    }
    TW_WALK (op, plan->function->body)
        if (op->opcode == TW_OP_FOR || op->opcode == TW_OP_REPEAT)
            update_in_place(plan, op);
    bound_nests(plan);
    place_blocks(plan);
}
