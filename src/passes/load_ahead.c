/* load_ahead.c: software pipelining in registers, for a GPU's loops of small loads.
 *
 * A loop that loads a little and then uses it waits for memory on every trip. This pass picks the loads that can be
 * made early, and how many trips' worth of them to keep in flight; batches.c rewrites the loop. A load can be made
 * early if nothing in the loop changes what it reads, and if its operands and the branches around it follow from the
 * trip number, from other such loads, and from carried values that follow from those.
 *
 * A loop of a constant number of trips is instead unrolled whole, if that is short enough. Its counts and masks then
 * fold, and the assembler overlaps the loads with fewer registers than batches take. The loop around it then has its
 * turn.
 *
 * A loop's `unroll` sets the trips in a batch. Its `stages`, less one, is the least that is loaded ahead if the
 * registers allow, and 1 asks for nothing ahead. Loops that hold a dot or another loop are left alone.
 */
#include "analysis/facts.h"
#include "analysis/hazards.h"
#include "analysis/pressure.h"
#include "ir/view.h"
#include "passes/batches.h"
#include "passes/passes.h"

enum {
    AHEAD_REGISTERS = 48,     /* that loading ahead may add to each thread */
    SMALL_TRIP_BYTES = 32,    /* for each thread, or half that of gathers; larger trips keep memory busy as they are */
    LARGEST_BATCH = 16,       /* in trips */
    WINDOW_BATCH = 4,         /* in trips */
    BATCH_INSTRUCTIONS = 512, /* in the batches of all loops together, which bounds the time to assemble them */
    ASKED_INSTRUCTIONS = 16384, /* the same, where the program asks for a depth or an unrolling */
    WHOLE_INSTRUCTIONS = 12288, /* the same, for loops that are unrolled whole; one loop gets half at most */
    NESTED_INSTRUCTIONS = 2048, /* the same, for the loops around those */
    DEEPEST_NEST = 3,           /* of loops that have their turn */
    SPARE_REGISTERS = 16,       /* kept below the limit, since the pressure is only an estimate */
    EXCHANGE_INSTRUCTIONS = 96, /* as long as the threads of a reduction or a scan take to combine their parts */
    LONGEST_BODY = 1024,        /* in ops; it bounds the recursion through a value's operands */
    LATE = 4                    /* the depth of a value that cannot be known ahead; chains of loads are shorter */
};

typedef struct chooser {
    tw_batching plan;
    int threads;
    tw_hazards hazards;
    tw_pressure pressure;
    const tw_facts *facts;
    int *depths;   /* by value id: how many loads of the loop lie one after another on the way to it */
    bool *is_safe; /* by op id, of loads */
    int loop_count, whole_instructions;
    bool has_emptied_nest;
} chooser;

static bool is_candidate(const tw_op *loop) {
    if (loop->opcode != TW_OP_FOR)
        return false;
    int count = 0;
    TW_WALK (op, loop->regions[0])
        if (op->opcode == TW_OP_DOT || tw_is_loop(op) || ++count > LONGEST_BODY)
            return false;
    return true;
}

/* Whether `store` writes the very tile that `load` reads, and each trip's tile lies wholly beyond the last one's. */
static bool updates_in_place(const tw_batching *plan, const tw_op *load, const tw_op *store) {
    tw_view read = tw_view_of(load), written = tw_view_of(store);
    const tw_value *step = plan->steps[read.base->id];
    if (read.base != written.base || !tw_same_type(read.type, written.type) || read.offsets->type.rank ||
        written.offsets->type.rank || !tw_value_is_inside(read.base, plan->loop) || !step ||
        step->kind != TW_VALUE_CONSTANT)
        return false;
    __int128 span = 0, distance = tw_constant_integer(step);
    for (int axis = 0; axis < read.type.rank; axis++) {
        if (read.stride[axis] != written.stride[axis] || read.stride[axis]->kind != TW_VALUE_CONSTANT)
            return false;
        __int128 stride = tw_constant_integer(read.stride[axis]);
        span += (stride < 0 ? -stride : stride) * (read.type.shape[axis] - 1);
    }
    return distance > span || distance < -span;
}

static bool is_safe(const chooser *self, const tw_op *load) {
    tw_origins reached = tw_reached_by(&self->hazards, load);
    bool is_past_load = false;
    TW_WALK (op, self->plan.loop->regions[0]) {
        is_past_load |= op == load;
        if (op->regions[0] || !(tw_held_back_by(&self->hazards, op) & reached))
            continue;
        if (!is_past_load || op->opcode != TW_OP_VIEW_STORE || op->attributes.is_volatile ||
            !updates_in_place(&self->plan, load, op))
            return false;
    }
    return true;
}

static int depth_of(const chooser *self, const tw_value *value) {
    return tw_value_is_inside(value, self->plan.loop) ? self->depths[value->id] : 0;
}

static int depth_of_result(const chooser *self, const tw_op *op, int position) {
    int64_t depth = 0;
    for (int index = 0; index < op->operand_count; index++)
        depth = tw_max(depth, depth_of(self, op->operands[index]));
    if (op->opcode == TW_OP_IF)
        return (int)tw_max(depth, tw_max(depth_of(self, op->regions[0]->last->operands[position]),
                                         depth_of(self, op->regions[1]->last->operands[position])));
    if (!self->is_safe[op->id])
        return tw_op_has(op, TW_OP_IS_PURE) ? (int)depth : LATE;
    for (const tw_op *outer = op->parent->owner; outer != self->plan.loop; outer = outer->parent->owner)
        depth = tw_max(depth, outer->opcode == TW_OP_IF ? depth_of(self, outer->operands[0]) : LATE);
    return (int)tw_min(depth + 1, LATE);
}

static bool deepen(chooser *self, const tw_value *value, int depth) {
    bool grows = depth > self->depths[value->id];
    self->depths[value->id] = depth;
    return grows;
}

/* Depths only grow, so a load whose address depends on its own last value ends up late. The walk meets a branch before
 * the values that it yields, so a branch's results too may need another round. */
static void find_depths(chooser *self) {
    const tw_op *loop = self->plan.loop;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        TW_WALK (op, loop->regions[0])
            for (int index = 0; index < op->result_count; index++)
                has_grown |= deepen(self, op->results[index], depth_of_result(self, op, index));
        for (int index = 0; index < loop->result_count; index++) {
            tw_carried carried = tw_carried_by(loop, index);
            int depth = tw_is_float(carried.argument->type) ? LATE : depth_of(self, *carried.yielded);
            has_grown |= deepen(self, carried.argument, depth);
        }
    }
}

static void choose_loads(chooser *self) {
    tw_batching *plan = &self->plan;
    TW_WALK (op, plan->loop->regions[0])
        self->is_safe[op->id] = tw_is_plain_load(op) && is_safe(self, op);
    find_depths(self);
    for (int depth = 1; depth < LATE; depth++)
        TW_WALK (op, plan->loop->regions[0])
            if (self->is_safe[op->id] && self->depths[op->results[0]->id] == depth)
                TW_PUSH(plan->function->arena, plan->loads, op);
    for (int index = 0; index < plan->loop->result_count; index++)
        if (self->depths[tw_carried_by(plan->loop, index).argument->id] < LATE)
            TW_PUSH(plan->function->arena, plan->followed, index);
}

/* What one trip costs each thread. */
typedef struct trip_cost {
    int64_t instructions, bytes, registers; /* the registers are those of the loads made ahead */
    int load_count;
    bool has_gather, combines;
} trip_cost;

static trip_cost cost_of_trip(const chooser *self) {
    trip_cost cost = {.instructions = 1};
    TW_WALK (op, self->plan.loop->regions[0]) {
        bool combines = op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN;
        cost.combines |= combines;
        if (tw_is_view_op(op))
            cost.instructions +=
                2 + self->pressure.elements[op->result_count ? op->results[0]->id : op->operands[TW_VIEW_VALUE]->id];
        else if (combines)
            cost.instructions += EXCHANGE_INSTRUCTIONS + self->pressure.elements[op->operands[0]->id];
        else if (op->result_count && op->opcode != TW_OP_BROADCAST && op->opcode != TW_OP_RESHAPE)
            cost.instructions += self->pressure.elements[op->results[0]->id];
        if (op->opcode == TW_OP_VIEW_LOAD) {
            tw_type type = op->operands[TW_VIEW_VALUE]->type;
            cost.bytes += tw_bytes_in_memory(type) / self->threads;
            cost.load_count++;
            cost.has_gather |= op->operands[TW_VIEW_OFFSETS]->type.rank &&
                               tw_value_is_inside(op->operands[TW_VIEW_OFFSETS], self->plan.loop);
        }
    }
    for (int index = 0; index < self->plan.loads.count; index++)
        cost.registers += tw_registers_of(&self->pressure, self->plan.loads.items[index]->results[0]);
    return cost;
}

/* Two batches are held at once, unless the first is the only one. The loop had one trip's registers already. */
static int64_t added_registers(const chooser *self, trip_cost cost, int64_t size) {
    return (tw_is_integer_constant(self->plan.loop->operands[0], size) ? size - 1 : 2 * size - 1) * cost.registers;
}

static bool fits(const chooser *self, trip_cost cost, int64_t size, bool is_asked) {
    int64_t room = self->pressure.limit - SPARE_REGISTERS - self->pressure.live[self->plan.loop->id];
    int64_t growth = size > 1 ? size * cost.instructions : 0;
    if (is_asked)
        return added_registers(self, cost, size) <= room && growth <= ASKED_INSTRUCTIONS;
    return added_registers(self, cost, size) <= tw_min(room, AHEAD_REGISTERS) && size <= LARGEST_BATCH &&
           growth <= BATCH_INSTRUCTIONS / self->loop_count;
}

/* An inner loop whose count is an argument is usually over a window of a few trips. Its first batch is paid for in full
 * on every trip of the outer loop, so it is short unless the count is known to fill it. */
static int64_t likely_trips(const chooser *self) {
    const tw_op *loop = self->plan.loop;
    const tw_facts *count = &self->facts[loop->operands[0]->id];
    bool is_window = loop->operands[0]->region == self->plan.function->body && tw_enclosing_loop(loop);
    return is_window ? tw_min(count->highest, tw_max(count->divisor, WINDOW_BATCH)) : count->highest;
}

/* How many trips to load ahead, or 0. */
static int choose_distance(const chooser *self, trip_cost cost) {
    const tw_op *loop = self->plan.loop;
    int64_t most_trips = self->facts[loop->operands[0]->id].highest, distance = 0;
    if (!self->plan.loads.count || loop->attributes.stages == 1 || most_trips < 2)
        return 0;
    if (cost.bytes <= (cost.has_gather ? SMALL_TRIP_BYTES / 2 : SMALL_TRIP_BYTES)) {
        /* While some load still waits on every trip, a longer distance gains nothing. */
        int64_t useful = cost.load_count > self->plan.loads.count ? 1 : likely_trips(self);
        for (int size = 1; size <= useful && fits(self, cost, size, false); size *= 2)
            distance = size;
        if (loop->operands[0]->kind == TW_VALUE_CONSTANT && fits(self, cost, useful, false))
            distance = useful;
    }
    int64_t asked = tw_min(tw_min(loop->attributes.stages - 1, most_trips), LARGEST_BATCH);
    while (asked > distance && !fits(self, cost, asked, true))
        asked--;
    return (int)tw_max(distance, asked);
}

/* A reduction stays in its loop, where a later pass can move it out. */
static bool is_better_whole(const chooser *self, trip_cost cost) {
    const tw_op *loop = self->plan.loop;
    if (loop->operands[0]->kind != TW_VALUE_CONSTANT || loop->attributes.unroll || loop->attributes.stages ||
        cost.combines)
        return false;
    int64_t trips = tw_constant_integer(loop->operands[0]);
    return trips > self->plan.size &&
           trips <= self->whole_instructions / tw_max(self->loop_count, 2) / cost.instructions;
}

static bool rewrite(chooser *self, tw_op *loop) {
    tw_batching *plan = &self->plan;
    plan->loop = loop;
    plan->loads.count = plan->followed.count = 0;
    tw_find_steps(plan, self->facts);
    choose_loads(self);
    trip_cost cost = cost_of_trip(self);
    plan->size = choose_distance(self, cost);
    if (is_better_whole(self, cost)) {
        plan->loads.count = plan->followed.count = 0;
        plan->size = (int)tw_constant_integer(loop->operands[0]);
    } else if (loop->attributes.unroll) {
        int size = (int)tw_min(loop->attributes.unroll, tw_max(ASKED_INSTRUCTIONS / cost.instructions, 1));
        if (!plan->size || !fits(self, cost, size, true))
            plan->loads.count = plan->followed.count = 0;
        plan->size = size;
    }
    if (!plan->size || (plan->size == 1 && !plan->loads.count))
        return false;
    self->has_emptied_nest |= loop->parent->owner && tw_is_integer_constant(loop->operands[0], plan->size);
    tw_run_in_batches(plan);
    return true;
}

/* Returns whether a loop inside another was unrolled whole. */
static bool rewrite_innermost(tw_function *function, int threads, int whole_instructions) {
    tw_arena *arena = function->arena;
    TW_LIST(tw_op *) loops = {0};
    TW_WALK (op, function->body)
        if (is_candidate(op))
            TW_PUSH(arena, loops, op);
    if (!loops.count)
        return false;
    chooser self = {.plan = {.function = function,
                             .steps = TW_NEW(arena, tw_value *, function->value_count),
                             .copies = TW_NEW(arena, tw_value *, function->value_count),
                             .ahead = TW_NEW(arena, tw_value **, function->value_count)},
                    .threads = threads,
                    .hazards = tw_analyse_hazards(function),
                    .pressure = tw_estimate_pressure(function, threads),
                    .facts = tw_analyse_facts(function),
                    .depths = TW_NEW(arena, int, function->value_count),
                    .is_safe = TW_NEW(arena, bool, function->op_count),
                    .loop_count = loops.count,
                    .whole_instructions = whole_instructions};
    bool has_changed = false;
    for (int index = 0; index < loops.count; index++)
        has_changed |= rewrite(&self, loops.items[index]);
    tw_apply_replacements(function);
    if (has_changed) {
        tw_fold_ranges(function); /* only a batch's first trip can be the loop's first */
        tw_simplify(function);
    }
    tw_remove_dead_code(function);
    return self.has_emptied_nest;
}

void tw_load_ahead(tw_function *function, int threads) {
    bool goes_on = rewrite_innermost(function, threads, WHOLE_INSTRUCTIONS);
    for (int level = 1; level < DEEPEST_NEST && goes_on; level++)
        goes_on = rewrite_innermost(function, threads, NESTED_INSTRUCTIONS);
}
