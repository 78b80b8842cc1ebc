/* split_tiles.c: work through a long row a chunk at a time, if the registers cannot hold it whole (strip-mining).
 *
 *     %x = load row; %m = reduce %x               for chunk { %x = load chunk; %most = max %most, %x }
 *     store row, %x - %m               becomes    %m = reduce %most
 *                                                 for chunk { %x = load chunk; store chunk, %x - %m }
 *
 * The stores and reductions of a region are its sinks. Each run of sinks that need none of one another's results
 * becomes one loop, which computes afresh all that they need. A row that is read twice comes from the L2 cache the
 * second time, which is far cheaper than spilling it.
 */
#include <math.h>

#include "analysis/hazards.h"
#include "analysis/pressure.h"
#include "gpu/queries.h"
#include "passes/passes.h"

enum {
    CHUNK_PER_THREAD = 8,
    FEWEST_CHUNKS = 4,
    MOST_PHASES = 4, /* each may read the row again */
    STREAMING_REGISTERS = 64,
    MOST_OPS = 2048 /* in the region, which keeps the time linear */
};

typedef struct splitter {
    tw_function *function;
    tw_hazards hazards;
    tw_region *region;
    int32_t length, chunk;
    int *phase_of; /* by op id, from 1: of a sink; and of any other op, the last that needs it */
    int phase_count;
    tw_op *last_sinks[MOST_PHASES + 1];
} splitter;

static bool is_row(const splitter *self, const tw_value *value) {
    return value->type.rank == 1 && value->type.shape[0] == self->length;
}

static bool works_on_rows(const splitter *self, const tw_op *op) {
    for (int index = 0; index < op->operand_count; index++)
        if (is_row(self, op->operands[index]))
            return true;
    return op->result_count && is_row(self, op->results[0]);
}

static bool is_sink(const splitter *self, const tw_op *op) {
    return works_on_rows(self, op) && (op->opcode == TW_OP_VIEW_STORE || op->opcode == TW_OP_REDUCE);
}

/* The value that changes nothing under the reduction's combiner, or NULL. */
static tw_value *identity_of(tw_function *function, const tw_op *reduce) {
    tw_type type = reduce->results[0]->type;
    bool is_float = type.scalar == TW_F32 || type.scalar == TW_F64;
    switch (tw_simple_combiner(reduce)) {
    case TW_OP_ADD:
        return is_float              ? tw_float_constant(function, type.scalar, -0.0)
               : tw_is_integer(type) ? tw_constant(function, type, 0)
                                     : NULL;
    case TW_OP_MIN:
    case TW_OP_MAX: return is_float ? tw_float_constant(function, type.scalar, NAN) : NULL;
    case TW_OP_MIN_NAN: return is_float ? tw_float_constant(function, type.scalar, INFINITY) : NULL;
    case TW_OP_MAX_NAN: return is_float ? tw_float_constant(function, type.scalar, -INFINITY) : NULL;
    default: return NULL;
    }
}

/* Whether a chunk of the op's result follows from the same chunk of its operands. */
static bool is_chunkwise(const tw_op *op) {
    return op->opcode == TW_OP_IOTA || tw_op_has(op, TW_OP_IS_ELEMENTWISE) ||
           (op->opcode == TW_OP_BROADCAST && !op->operands[0]->type.rank);
}

/* Notes the phase in all that the op's rows are computed from. False if one of those cannot be had in chunks. */
static bool need_in_phase(splitter *self, const tw_op *op, int phase, int depth) {
    self->phase_of[op->id] = phase;
    for (int index = 0; index < op->operand_count; index++) {
        const tw_value *operand = op->operands[index];
        const tw_op *maker = operand->op;
        if (!operand->type.rank || (maker && self->phase_of[maker->id] == phase))
            continue;
        if (!is_row(self, operand) || !maker || depth > TW_MAX_NESTING ||
            !(is_chunkwise(maker) || (tw_is_plain_load(maker) && maker->parent == self->region)) ||
            !need_in_phase(self, maker, phase, depth + 1))
            return false;
    }
    return true;
}

static bool uses_sum_of(const splitter *self, const tw_op *op, int phase) {
    for (const tw_op *user = op; user && (user == op || tw_op_is_inside(user, op));
         user = tw_walk_next(self->region, user))
        for (int index = 0; index < user->operand_count; index++)
            if (tw_defined_by(user->operands[index], TW_OP_REDUCE) &&
                self->phase_of[user->operands[index]->op->id] == phase)
                return true;
    return false;
}

/* A phase ends at the first op that needs one of its sums, or that touches memory other than by rows. */
static bool find_phases(splitter *self) {
    bool is_open = false;
    TW_EACH_OP (op, self->region) {
        bool is_own = works_on_rows(self, op);
        if (is_open && (uses_sum_of(self, op, self->phase_count) || (!is_own && !tw_op_has(op, TW_OP_IS_PURE))))
            is_open = false;
        if (!is_sink(self, op)) {
            if (is_own && !is_chunkwise(op) && !tw_is_plain_load(op))
                return false;
            continue;
        }
        self->phase_count += !is_open;
        is_open = true;
        if (self->phase_count > MOST_PHASES || (op->opcode == TW_OP_REDUCE && !identity_of(self->function, op)) ||
            !need_in_phase(self, op, self->phase_count, 0))
            return false;
        self->last_sinks[self->phase_count] = op;
    }
    return self->phase_count > 0;
}

/* Whether each chunk of one view meets no chunk of the other but its own. */
static bool are_aligned(const tw_op *one, const tw_op *other) {
    tw_view first = tw_view_of(one), second = tw_view_of(other);
    return first.base == second.base && first.stride[0] == second.stride[0] && !first.offsets->type.rank &&
           !second.offsets->type.rank && first.stride[0]->kind == TW_VALUE_CONSTANT && first.stride[0]->bits;
}

/* An access is made in a later place than it had, and beside the other accesses of its phase. A load passes no store of
 * an earlier phase at all, since one tensor is often given as both an input and an output. */
static bool keeps_order(const splitter *self, const tw_op *access) {
    int phase = self->phase_of[access->id];
    tw_origins reached = tw_reached_by(&self->hazards, access);
    for (const tw_op *op = access->next; op != self->last_sinks[phase]->next; op = op->next) {
        if (!tw_is_view_op(op) || !works_on_rows(self, op) || self->phase_of[op->id] < phase) {
            if (tw_held_back_by(&self->hazards, op))
                return false;
        } else if ((op->opcode == TW_OP_VIEW_STORE || access->opcode == TW_OP_VIEW_STORE) &&
                   (tw_reached_by(&self->hazards, op) & reached) && !are_aligned(access, op)) {
            return false;
        }
    }
    return true;
}

/* ---- Rewriting ---- */

typedef struct chunker {
    const splitter *plan;
    tw_cursor cursor;
    tw_value *start;   /* of the chunk, in the row */
    tw_value **chunks; /* by value id */
} chunker;

static tw_value *chunk_of(chunker *self, tw_value *value);

static tw_value *bound_in_chunk(chunker *self, tw_value *bound) {
    tw_cursor *cursor = &self->cursor;
    if (tw_is_zero(bound) || tw_is_integer_constant(bound, self->plan->length))
        return tw_integer_constant(cursor->function, TW_I32, tw_is_zero(bound) ? 0 : self->plan->chunk);
    bound = tw_emit_with_integer(cursor, TW_OP_MAX, tw_emit_binary(cursor, TW_OP_SUB, bound, self->start), 0);
    return tw_emit_with_integer(cursor, TW_OP_MIN, bound, self->plan->chunk);
}

/* Returns the chunk of its result, if it has one. */
static tw_value *copy_for_chunk(chunker *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_value **operands = TW_NEW(cursor->function->arena, tw_value *, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = chunk_of(self, op->operands[index]);
    cursor->location = op->location;
    if (tw_is_view_op(op)) {
        tw_value *distance =
            tw_emit_binary(cursor, TW_OP_MUL, tw_emit_convert(cursor, self->start, TW_I64), operands[TW_VIEW_AXES]);
        operands[TW_VIEW_BASE] = tw_emit(cursor, TW_OP_OFFSET, operands[TW_VIEW_BASE]->type,
                                         (tw_value *[]){operands[TW_VIEW_BASE], distance}, 2, NULL);
        for (int index = TW_VIEW_AXES + 1; index <= TW_VIEW_AXES + 2; index++)
            operands[index] = bound_in_chunk(self, operands[index]);
    }
    tw_op *copy = tw_emit_op(cursor, op->opcode, operands, op->operand_count, &op->attributes);
    if (!op->result_count)
        return NULL;
    if (op->opcode == TW_OP_HINT)
        copy->attributes.list[0] = (int32_t)tw_min(copy->attributes.list[0], self->plan->chunk);
    tw_value *result = tw_add_result(cursor->function, copy, tw_tile_type(op->results[0]->type, &self->plan->chunk, 1));
    return op->opcode == TW_OP_IOTA ? tw_emit_binary(cursor, TW_OP_ADD, result, self->start) : result;
}

static tw_value *chunk_of(chunker *self, tw_value *value) {
    if (!value->type.rank)
        return value;
    if (!self->chunks[value->id])
        self->chunks[value->id] = copy_for_chunk(self, value->op);
    return self->chunks[value->id];
}

/* The loop carries a chunk of partial results, which the reduction then finishes. */
static void accumulate(chunker *self, tw_op *loop, tw_op *reduce) {
    tw_function *function = self->cursor.function;
    tw_value *chunk = chunk_of(self, reduce->operands[0]);
    tw_cursor before = tw_cursor_before(function, loop);
    tw_add_operand(function, loop, tw_emit_broadcast(&before, identity_of(function, reduce), chunk->type));
    tw_value *partial = tw_add_argument(function, loop->regions[0], chunk->type);
    tw_add_operand(function, loop->regions[0]->last,
                   tw_emit_binary(&self->cursor, tw_simple_combiner(reduce), partial, chunk));
    reduce->operands[0] = tw_add_result(function, loop, chunk->type);
    tw_move_before(reduce, loop->next);
}

static void build_phase(const splitter *plan, int phase, int known_ops) {
    tw_function *function = plan->function;
    tw_cursor after = tw_cursor_before(function, plan->last_sinks[phase]->next);
    chunker self = {.plan = plan, .chunks = TW_NEW(function->arena, tw_value *, function->value_count)};
    tw_op *loop = tw_build_for(&after, tw_integer_constant(function, TW_I32, plan->length / plan->chunk),
                               TW_TRIPS_ORDINARY, &self.cursor);
    self.start = tw_emit_with_integer(&self.cursor, TW_OP_MUL, loop->regions[0]->arguments.items[0], plan->chunk);
    for (tw_op *op = plan->region->first, *next; op != loop; op = next) {
        next = op->next;
        if (op->id >= known_ops || plan->phase_of[op->id] != phase)
            continue;
        /* Loads keep their places among the stores. */
        if (op->opcode == TW_OP_VIEW_LOAD) {
            chunk_of(&self, op->results[0]);
        } else if (op->opcode == TW_OP_VIEW_STORE) {
            copy_for_chunk(&self, op);
            tw_remove(op);
        } else if (op->opcode == TW_OP_REDUCE) {
            accumulate(&self, loop, op);
        }
    }
}

static bool split_region(tw_gpu *gpu, tw_region *region, const tw_pressure *pressure, int threads) {
    tw_function *function = gpu->function;
    splitter self = {.function = function, .region = region, .chunk = CHUNK_PER_THREAD * threads};
    int count = 0, live = 0;
    TW_EACH_OP (op, region) {
        if (tw_is_view_op(op) && op->operands[TW_VIEW_VALUE]->type.rank == 1) {
            self.length = (int32_t)tw_max(self.length, op->operands[TW_VIEW_VALUE]->type.shape[0]);
            count++;
        }
        live = (int)tw_max(live, op->regions[0] && tw_is_control(op) ? 0 : pressure->live[op->id]);
    }
    if (self.length < FEWEST_CHUNKS * self.chunk || count > MOST_OPS)
        return false;
    self.hazards = tw_analyse_hazards(function);
    self.phase_of = TW_NEW(gpu->arena, int, function->op_count);
    if (!find_phases(&self))
        return false;
    /* The estimate counts a chain of elementwise ops as whole tiles, so it must be well past the limit. A kernel that
     * only streams a row through gains from smaller threads long before it would spill. */
    bool would_spill = (int64_t)live * threads > gpu->target->registers + gpu->target->registers / 2 ||
                       live > gpu->target->thread_registers;
    if (!would_spill && (self.phase_count > 1 || region->owner || live <= STREAMING_REGISTERS))
        return false;
    TW_EACH_OP (op, region)
        if (tw_is_view_op(op) && self.phase_of[op->id] && op != self.last_sinks[self.phase_of[op->id]] &&
            !keeps_order(&self, op))
            return false;
    for (int phase = 1, known_ops = function->op_count; phase <= self.phase_count; phase++)
        build_phase(&self, phase, known_ops);
    return true;
}

void tw_split_tiles(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    int threads = 1 << tw_consumer_threads(gpu).bits;
    tw_pressure pressure = tw_estimate_pressure(function, threads);
    TW_LIST(tw_region *) regions = {0};
    TW_PUSH(gpu->arena, regions, function->body);
    TW_WALK (op, function->body)
        for (int side = 0; side < tw_op_table[op->opcode].region_count && tw_is_control(op); side++)
            TW_PUSH(gpu->arena, regions, op->regions[side]);
    bool has_split = false;
    for (int index = regions.count - 1; index >= 0; index--)
        has_split |= split_region(gpu, regions.items[index], &pressure, threads);
    if (!has_split)
        return;
    tw_remove_dead_code(function);
    tw_simplify(function);
    tw_hoist_invariants(function);
    tw_remove_dead_code(function);
}
