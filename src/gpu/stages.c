/* stages.c: choose the loads that go through shared memory, who makes them, and which of them travel together.
 *
 * A long loop of dots gets a producer: warps of its own, which run ahead through any control flow. They cost threads,
 * registers and a slower start, which a kernel of short loops or none cannot earn back. There the computing warps
 * start the copies themselves, as early as they can.
 */
#include "gpu/early_loads.h"
#include "gpu/mma.h"
#include "gpu/motion.h"
#include "gpu/staging.h"
#include "gpu/tensor_map.h"

enum {
    SMALLEST_BYTES = 64,
    LARGE_BYTES = 1024,  /* a tile that is worth staging only to have it early */
    SHORT_LOOP = 8,      /* trips */
    LIGHT_BYTES = 16384, /* of a dot's factors */
    LIGHT_PRODUCTS = 64 * 64 * 64,
    LEAST_TMA_BYTES = 4096,
    WARPGROUP_WARPS = 4,
    MODEST_SUMS = 64,     /* for each thread */
    MUCH_ARITHMETIC = 64, /* ops for each element of a dot's largest tile */
    MOST_LOADS = 64
};

typedef struct chooser {
    tw_staging *plan;
    const bool *is_addressing, *is_late;
    bool *is_factor; /* by value id */
    TW_LIST(tw_staged_load *) loads;
} chooser;

static int bytes_of(const tw_op *load) {
    return (int)tw_bytes_in_memory(load->results[0]->type);
}

static bool is_candidate(const chooser *self, const tw_op *op) {
    return op->opcode == TW_OP_VIEW_LOAD && !tw_is_volatile(op) && bytes_of(op) >= SMALLEST_BYTES &&
           !self->is_addressing[op->results[0]->id];
}

static bool suits_producer(const chooser *self, const tw_op *op) {
    return is_candidate(self, op) && !self->is_late[op->results[0]->id] &&
           (self->is_factor[op->results[0]->id] || tw_is_beside_mma(op));
}

static bool runs_long(const tw_staging *plan, const tw_op *op) {
    int64_t trips = 1;
    for (const tw_op *loop = tw_enclosing_loop(op); loop; loop = tw_enclosing_loop(loop)) {
        if (loop->opcode != TW_OP_FOR || plan->facts[loop->operands[0]->id].highest > SHORT_LOOP)
            return true;
        trips *= tw_max(plan->facts[loop->operands[0]->id].highest, 1);
        if (trips > SHORT_LOOP)
            return true;
    }
    return false;
}

/* A loop with one small dot leaves room for many blocks, which hide one another's waits better than a producer does.
 * Branches may have a dot each. */
static bool is_light(const tw_op *loop) {
    const tw_op *last = NULL;
    int64_t bytes = 0, products = 0;
    TW_WALK (op, loop->regions[0]) {
        if (!tw_is_mma(op))
            continue;
        if (last && last->parent == op->parent)
            return false;
        /* Plain multiply-adds take so long that any copy is over in time. */
        if (op->attributes.unit == TW_UNIT_THREAD)
            return true;
        tw_type left = op->operands[0]->type;
        products += tw_element_count(op->results[0]->type) * left.shape[left.rank - 1];
        bytes += (tw_element_count(left) + tw_element_count(op->operands[1]->type)) * tw_element_bytes(left);
        last = op;
    }
    return bytes <= LIGHT_BYTES && products <= LIGHT_PRODUCTS;
}

/* Such a loop, as in attention with dropout, gains more from another resident block than from a producer. */
static bool is_bound_by_arithmetic(const tw_op *loop) {
    int64_t largest = 0, work = 0;
    TW_WALK (op, loop->regions[0]) {
        for (int index = 0; index < op->operand_count && tw_is_mma(op); index++)
            largest = tw_max(largest, tw_element_count(op->operands[index]->type));
        if (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->results[0]->type.rank)
            work += tw_element_count(op->results[0]->type);
    }
    return work > MUCH_ARITHMETIC * largest;
}

/* With larger sums, a small block would leave no room for a second one, and a large block would spill. */
static bool has_spare_registers(const tw_gpu *gpu, const tw_op *loop) {
    int most = gpu->function->warps > WARPGROUP_WARPS ? MODEST_SUMS : MODEST_SUMS / 2;
    TW_WALK (op, loop->regions[0])
        if (tw_is_mma(op) && tw_sums_in_thread(gpu, op) > most)
            return false;
    return true;
}

static bool is_producer_asked_for(const tw_op *load) {
    const tw_op *loop = tw_enclosing_loop(load);
    while (loop && !loop->attributes.warp_specialise)
        loop = tw_enclosing_loop(loop);
    return loop;
}

/* Even in a light loop, only a producer can run ahead of a load whose address comes from another load. */
static bool needs_producer(const chooser *self, const tw_op *load) {
    const tw_gpu *gpu = self->plan->gpu;
    const tw_op *loop = tw_enclosing_loop(load);
    if (is_producer_asked_for(load))
        return true;
    if (!runs_long(self->plan, load))
        return false;
    if (load->parent->owner == loop && !tw_follows_from_trip(gpu->function, load, loop))
        return true;
    if (is_bound_by_arithmetic(loop))
        return false;
    /* Where registers cannot move between warps, a producer takes as many as the warps that compute. It is then worth
     * that only to spare a heavy loop the work of irregular addresses, in a block that has the registers to spare. */
    if (!gpu->target->moves_registers)
        return !is_light(loop) && load->operands[TW_VIEW_OFFSETS]->type.rank && has_spare_registers(gpu, loop);
    return !is_light(loop);
}

static bool wants_producer(const chooser *self) {
    const tw_gpu *gpu = self->plan->gpu;
    if (tw_consumer_threads(gpu).bits == gpu->target->thread_bits)
        return false;
    TW_WALK (op, gpu->function->body)
        if (suits_producer(self, op) && tw_is_beside_mma(op) && needs_producer(self, op))
            return true;
    return false;
}

/* The loop across whose trips the load can be made ahead, or NULL. */
static tw_op *pipelined_loop(const tw_staging *plan, const tw_op *load) {
    tw_op *loop = tw_enclosing_loop(load);
    if (!tw_is_beside_mma(load))
        return NULL;
    bool can_move = plan->has_producer || (tw_follows_from_trip(plan->gpu->function, load, loop) &&
                                           !tw_disturbs(plan->origins, loop, tw_origins_of_view(plan->origins, load)));
    return can_move ? loop : NULL;
}

/* Whether the load could start before a dot or a loop that now comes first. */
static bool can_overlap_work(const tw_staging *plan, tw_op *load) {
    const tw_op *op = tw_earliest_place(plan->gpu->function, load, load, NULL, plan->origins,
                                        tw_origins_of_view(plan->origins, load));
    while (op != load && !tw_is_loop(op) && !tw_is_mma(op))
        op = op->next;
    return op != load;
}

/* A warp that copies for itself must not wait for the data, so the copy must be a true asynchronous one. */
static bool suits_own_warps(const chooser *self, tw_op *op) {
    if (!is_candidate(self, op) || !tw_can_copy_asynchronously(self->plan->facts, op))
        return false;
    if (self->plan->skips_small_tiles && !self->is_factor[op->results[0]->id] && bytes_of(op) <= LARGE_BYTES)
        return false;
    if (tw_enclosing_loop(op))
        return pipelined_loop(self->plan, op);
    return self->is_factor[op->results[0]->id] || (bytes_of(op) >= LARGE_BYTES && can_overlap_work(self->plan, op));
}

static bool suits_tma(const tw_staging *plan, const tw_op *load) {
    tw_tensor_map map;
    const tw_gpu *gpu = plan->gpu;
    if (!plan->has_producer || gpu->options->is_plain || !gpu->target->has_tma || !tw_describe_tensor_map(load, &map))
        return false;
    /* TMA is slow on small tiles, but it tests alignment at run time, and it lets a warpgroup's producer shrink. */
    if (bytes_of(load) < LEAST_TMA_BYTES && gpu->function->warps != WARPGROUP_WARPS &&
        tw_can_copy_asynchronously(plan->facts, load))
        return false;
    /* A window that may start before its row, as a convolution's does, is seldom aligned. */
    tw_view view = tw_view_of(load);
    if (!tw_is_integer_constant(view.begin[load->attributes.axis], 0) &&
        plan->facts[view.base->id].divisor < TW_VECTOR_BYTES)
        return false;
    return tw_rows_are_aligned(plan->facts, load);
}

static void choose_loads(chooser *self) {
    tw_staging *plan = self->plan;
    int map_count = 0;
    TW_WALK (op, plan->gpu->function->body) {
        if (self->loads.count == MOST_LOADS ||
            !(plan->has_producer ? suits_producer(self, op) : suits_own_warps(self, op)))
            continue;
        tw_staged_load *load = plan->by_value[op->results[0]->id] = TW_NEW(plan->gpu->arena, tw_staged_load, 1);
        *load = (tw_staged_load){.op = op,
                                 .offsets = tw_swizzled_map(op->results[0]->type, op->attributes.axis),
                                 .is_factor = self->is_factor[op->results[0]->id],
                                 .has_tensor_map = map_count < TW_MAX_TENSOR_MAPS && suits_tma(plan, op)};
        map_count += load->has_tensor_map;
        TW_PUSH(plan->gpu->arena, self->loads, load);
    }
}

tw_staged_load *tw_staged_factor(const tw_staging *self, const tw_op *mma, int side, tw_bit_map *offsets) {
    tw_value *value = mma->operands[side], *source = tw_before_rearranging(value);
    tw_staged_load *load = self->by_value[source->id];
    if (!load)
        return NULL;
    tw_bit_map map = tw_rearranging_map(value);
    *offsets = tw_compose_maps(&map, &load->offsets);
    return tw_reads_in_place(mma, side, offsets) ? load : NULL;
}

static tw_op *earlier(const tw_staging *plan, tw_op *one_or_null, tw_op *other) {
    return one_or_null && plan->positions[one_or_null->id].first < plan->positions[other->id].first ? one_or_null
                                                                                                    : other;
}

static tw_op *later(const tw_staging *plan, tw_op *one_or_null, tw_op *other) {
    return one_or_null && earlier(plan, one_or_null, other) == other ? one_or_null : other;
}

static void note_use(const tw_staging *plan, tw_op *op, int index) {
    tw_value *source = tw_before_rearranging(op->operands[index]);
    tw_staged_load *load = plan->by_value[source->id];
    if (!load || (op->result_count && tw_before_rearranging(op->results[0]) == source))
        return;
    tw_bit_map offsets;
    if (tw_is_mma(op) && index < 2 && tw_staged_factor(plan, op, index, &offsets)) {
        op = tw_ancestor_in(load->op->parent, op);
        load->is_multiplied = true;
        load->first_use = earlier(plan, load->first_use, op);
        load->last_use = later(plan, load->last_use, op);
        return;
    }
    /* The tile must be in registers for the first of the transposes and reshapes that lead here. */
    for (const tw_value *value = op->operands[index]; value != source; value = value->op->operands[0])
        op = value->op;
    load->first_read = earlier(plan, load->first_read, tw_ancestor_in(load->op->parent, op));
}

static void find_uses(const chooser *self) {
    const tw_staging *plan = self->plan;
    TW_WALK (op, plan->gpu->function->body)
        for (int index = 0; index < op->operand_count; index++)
            note_use(plan, op, index);
    for (int index = 0; index < self->loads.count; index++) {
        tw_staged_load *load = self->loads.items[index];
        if (load->first_read) {
            load->first_use = earlier(plan, load->first_use, load->first_read);
            /* The read goes just before that op. If no dot comes later, the stage is free from there on. */
            load->last_use = later(plan, load->last_use, load->first_read);
        }
        /* The copy must be over before anything that could let its source change. */
        tw_op *op = load->op->next;
        while (op != load->first_use && !tw_disturbs(plan->origins, op, tw_origins_of_view(plan->origins, load->op)))
            op = op->next;
        load->first_use = op;
    }
}

static bool may_wrap(const tw_op *load) {
    return load->operands[TW_VIEW_REGULAR]->kind != TW_VALUE_CONSTANT;
}

/* A stage is waited for as a whole. So a load joins one only if no long wait lies between their first uses, or if the
 * warps copy for themselves in a loop, where every further ring adds to each trip's work. */
static bool may_join(const tw_staging *plan, const tw_stage *stage, const tw_staged_load *load) {
    const tw_staged_load *first = stage->loads.items[0];
    if (first->op->parent != load->op->parent || first->has_tensor_map != load->has_tensor_map ||
        stage->loop != pipelined_loop(plan, load->op))
        return false;
    /* A stage falls back from TMA as a whole, so a tile that may wrap around an edge keeps to itself. */
    if (load->has_tensor_map && (may_wrap(first->op) || may_wrap(load->op)))
        return false;
    if (plan->has_producer && first->is_multiplied != load->is_multiplied)
        return false;
    const tw_op *op = earlier(plan, stage->first_use, load->first_use);
    for (; op != later(plan, stage->first_use, load->first_use); op = op->next)
        if (tw_is_loop(op) || (tw_contains(op, TW_OP_MMA) && (plan->has_producer || !stage->loop)))
            return false;
    return tw_earliest_place(plan->gpu->function, load->op, load->op, first->op, plan->origins,
                             tw_origins_of_view(plan->origins, load->op)) == first->op;
}

static void add_to_stage(tw_staging *plan, tw_staged_load *load) {
    tw_stage *stage = NULL;
    for (int index = 0; index < plan->stages.count && !stage; index++)
        stage = may_join(plan, plan->stages.items[index], load) ? plan->stages.items[index] : NULL;
    if (!stage) {
        stage = TW_NEW(plan->gpu->arena, tw_stage, 1);
        stage->loop = pipelined_loop(plan, load->op);
        TW_PUSH(plan->gpu->arena, plan->stages, stage);
    }
    TW_PUSH(plan->gpu->arena, stage->loads, load);
    load->stage = stage;
    stage->first_use = earlier(plan, stage->first_use, load->first_use);
    stage->last_use = later(plan, stage->last_use, load->last_use);
}

/* The swizzled tiles go first, so that small ones do not leave gaps between them. */
static void lay_out(tw_stage *stage) {
    int largest_alignment = TW_LINE_BYTES;
    for (int alignment = TW_SWIZZLE_PERIOD; alignment >= TW_LINE_BYTES;
         alignment /= TW_SWIZZLE_PERIOD / TW_LINE_BYTES) {
        for (int index = 0; index < stage->loads.count; index++) {
            tw_staged_load *load = stage->loads.items[index];
            bool is_swizzled = bytes_of(load->op) > TW_LINE_BYTES && (load->has_tensor_map || load->is_multiplied);
            if (is_swizzled != (alignment == TW_SWIZZLE_PERIOD))
                continue;
            load->offset = (int)tw_round_up(stage->bytes, alignment);
            stage->bytes = load->offset + bytes_of(load->op);
            largest_alignment = (int)tw_max(largest_alignment, alignment);
        }
    }
    stage->bytes = (int)tw_round_up(stage->bytes, largest_alignment);
}

void tw_choose_stages(tw_staging *self) {
    tw_function *function = self->gpu->function;
    chooser state = {.plan = self,
                     .is_addressing = tw_find_addressing(function),
                     .is_factor = TW_NEW(function->arena, bool, function->value_count)};
    TW_WALK (op, function->body)
        for (int side = 0; side < 2 && tw_is_mma(op); side++)
            state.is_factor[tw_before_rearranging(op->operands[side])->id] = true;
    self->gates = tw_mark_early_loads(function, self->origins, state.is_addressing);
    state.is_late = tw_find_late_values(function).is_late;
    self->has_producer = wants_producer(&state);
    choose_loads(&state);
    find_uses(&state);
    for (int index = 0; index < state.loads.count; index++)
        add_to_stage(self, state.loads.items[index]);
    for (int index = 0; index < self->stages.count; index++)
        lay_out(self->stages.items[index]);
}
