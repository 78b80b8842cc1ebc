/* work.c: run only the scalar integer ops of a kernel, for each program, and add up what its views and dots do.
 *
 * Trip counts, branches and the intervals of views are scalars that mostly follow from the arguments and the program's
 * number. Whatever comes from memory, a float or a tile is unknown. An unknown mask, interval or branch is taken to let
 * everything through, which gives an upper bound. An unknown trip count gives no count at all.
 */
#include "analysis/work.h"

#include <math.h>

#include "analysis/effects.h"
#include "ir/evaluate.h"
#include "ir/view.h"

typedef struct scalar {
    bool is_known;
    int parameter; /* that a pointer points into; its bits are then the bytes from that argument */
    int64_t bits;  /* extended by its signedness */
} scalar;

typedef struct traffic {
    double bytes, lowest, highest;
} traffic;

typedef struct counter {
    tw_function *function;
    const tw_work_query *query;
    const tw_origins *origins;
    scalar *values;      /* by id */
    traffic (*moved)[2]; /* reads and writes by parameter, with one more entry for all other memory */
    int64_t program[3], steps;
    tw_work work;
} counter;

static scalar known(tw_type type, uint64_t bits) {
    int unused = 64 - tw_element_bits(type);
    bits <<= unused;
    return (scalar){.is_known = true, .bits = tw_is_signed(type) ? (int64_t)bits >> unused : (int64_t)(bits >> unused)};
}

static scalar value_of(const counter *self, const tw_value *value) {
    if (value->kind != TW_VALUE_CONSTANT)
        return self->values[value->id];
    return tw_is_integral(value->type) ? known(value->type, value->bits) : (scalar){0};
}

static void lower_certainty(tw_certainty *certainty, tw_certainty level) {
    *certainty = level > *certainty ? level : *certainty;
}

/* For the counts that `op`, or anything in its regions, adds to. */
static void doubt(counter *self, const tw_op *op, tw_certainty level) {
    bool has_dot = false, has_access = tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES);
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
        TW_WALK (inner, op->regions[side])
            has_dot |= inner->opcode == TW_OP_DOT;
    if (has_access)
        lower_certainty(&self->work.byte_certainty, level);
    if (has_dot)
        lower_certainty(&self->work.flop_certainty, level);
    if ((has_access || has_dot) && level == TW_COUNT_UNKNOWN && !self->work.obstacle.file)
        self->work.obstacle = op->location;
}

/* ---- Scalars ---- */

static scalar evaluate(const counter *self, const tw_op *op) {
    tw_type type = op->results[0]->type;
    if (op->opcode == TW_OP_PROGRAM_ID || op->opcode == TW_OP_PROGRAM_COUNT)
        return known(type, (op->opcode == TW_OP_PROGRAM_ID ? self->program : self->query->grid)[op->attributes.axis]);
    if (!op->operand_count)
        return (scalar){0};
    scalar left = value_of(self, op->operands[0]), right = value_of(self, op->operands[op->operand_count - 1]);
    tw_type from = op->operands[0]->type;
    if (op->opcode == TW_OP_AND && ((left.is_known && !left.bits) || (right.is_known && !right.bits)))
        return known(type, 0);
    if (!left.is_known || op->opcode == TW_OP_HINT || op->opcode == TW_OP_COPY)
        return left;
    if (op->opcode == TW_OP_SELECT)
        return left.bits ? value_of(self, op->operands[1]) : right;
    if (op->opcode == TW_OP_BITCAST && tw_is_pointer(from) && tw_is_pointer(type))
        return left;
    if (op->opcode == TW_OP_OFFSET) {
        uint64_t distance = (uint64_t)right.bits * (uint64_t)tw_element_bytes(tw_pointee_type(type));
        return (scalar){right.is_known, left.parameter, (int64_t)((uint64_t)left.bits + distance)};
    }
    if (!right.is_known || !tw_is_integral(from) || !tw_is_integral(type))
        return (scalar){0};
    uint64_t bits = (uint64_t)left.bits;
    bool has_value = op->opcode == TW_OP_CAST || op->opcode == TW_OP_BITCAST ||
                     tw_evaluate_integer(op->opcode, from, bits, (uint64_t)right.bits, &bits);
    return has_value ? known(type, bits) : (scalar){0};
}

/* ---- Work ---- */

/* The parameter that a view reaches, or the count of parameters if that is not certain. */
static int parameter_of(const counter *self, const tw_op *op) {
    scalar base = value_of(self, op->operands[TW_VIEW_BASE]);
    if (base.is_known && !op->attributes.byte_offsets)
        return base.parameter;
    tw_origins origins = self->origins[op->operands[op->attributes.byte_offsets ? TW_VIEW_OFFSETS : TW_VIEW_BASE]->id];
    bool is_certain = __builtin_popcountll(origins) == 1 && origins < tw_origin_of_parameter(INT32_MAX);
    return is_certain ? __builtin_ctzll(origins) : self->function->parameters.count;
}

static void count_view(counter *self, const tw_op *op) {
    tw_view view = tw_view_of(op);
    const tw_value *uniform_mask = tw_uniform_scalar(view.mask);
    scalar mask = uniform_mask ? value_of(self, uniform_mask) : (scalar){0};
    scalar base = value_of(self, view.base), regular = value_of(self, view.regular);
    if (mask.is_known && !mask.bits)
        return;
    bool is_regular = regular.is_known && regular.bits, is_exact = mask.is_known && is_regular;
    bool has_span = base.is_known && is_regular;
    double size = tw_element_bytes(view.type);
    traffic own = {size, (double)base.bits, (double)base.bits + size};
    for (int axis = 0; axis < view.type.rank; axis++) {
        scalar begin = value_of(self, view.begin[axis]), end = value_of(self, view.end[axis]);
        scalar stride = value_of(self, view.stride[axis]);
        int64_t first = begin.is_known ? begin.bits : 0, last = (end.is_known ? end.bits : view.type.shape[axis]) - 1;
        if (first > last)
            return;
        is_exact &= begin.is_known && end.is_known;
        has_span &= stride.is_known;
        bool has_offsets = !is_regular && view.offsets->type.rank && view.offsets->type.shape[axis] > 1;
        if (has_offsets || !stride.is_known || stride.bits)
            own.bytes *= (double)(last - first + 1);
        own.lowest += size * (double)stride.bits * (double)(stride.bits < 0 ? last : first);
        own.highest += size * (double)stride.bits * (double)(stride.bits < 0 ? first : last);
    }
    /* Where the addresses are unknown, programs may be reading the same ones. */
    if (!is_exact || !has_span)
        lower_certainty(&self->work.byte_certainty, TW_COUNT_AT_MOST);
    for (int writes = 0; writes < 2; writes++) {
        if (!tw_op_has(op, writes ? TW_OP_WRITES : TW_OP_READS))
            continue;
        traffic *all = &self->moved[parameter_of(self, op)][writes];
        all->bytes += own.bytes;
        all->lowest = fmin(all->lowest, has_span ? own.lowest : -INFINITY);
        all->highest = fmax(all->highest, has_span ? own.highest : INFINITY);
    }
}

static void count_dot(counter *self, const tw_op *dot) {
    tw_type left = dot->operands[0]->type;
    tw_dot_kind kind = tw_element_bits(left) == 8                       ? TW_DOT_8_BITS
                       : tw_element_bits(left) == 16                    ? TW_DOT_16_BITS
                       : left.scalar != TW_F32                          ? TW_DOT_OTHER
                       : dot->attributes.precision == TW_PRECISION_IEEE ? TW_DOT_F32
                       : dot->attributes.precision == TW_PRECISION_TF32 ? TW_DOT_TF32
                                                                        : TW_DOT_OTHER;
    self->work.flops[kind] += 2.0 * (double)tw_element_count(dot->results[0]->type) * left.shape[left.rank - 1];
}

/* ---- Control ---- */

static void run_region(counter *self, const tw_region *region);

static void forget_results(counter *self, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++)
        self->values[op->results[index]->id] = (scalar){0};
}

static void run_branch(counter *self, const tw_op *op) {
    scalar condition = value_of(self, op->operands[0]);
    if (!condition.is_known) {
        doubt(self, op, TW_COUNT_AT_MOST);
        run_region(self, op->regions[0]);
        run_region(self, op->regions[1]);
        forget_results(self, op);
        return;
    }
    const tw_region *taken = op->regions[!condition.bits];
    run_region(self, taken);
    for (int index = 0; index < op->result_count; index++)
        self->values[op->results[index]->id] = value_of(self, taken->last->operands[index]);
}

/* Its results hold the carried values between trips. Returns false if it cannot tell when the loop ends. */
static bool run_loop(counter *self, const tw_op *loop) {
    const tw_region *body = loop->regions[0];
    bool is_counted = loop->opcode == TW_OP_FOR;
    scalar trips = is_counted ? value_of(self, loop->operands[0]) : (scalar){.is_known = true, .bits = INT64_MAX};
    for (int index = 0; index < loop->result_count; index++)
        self->values[loop->results[index]->id] = value_of(self, *tw_carried_by(loop, index).initial);
    for (int64_t trip = 0; trips.is_known && trip < trips.bits; trip++) {
        if (self->steps > 2 * self->query->steps)
            return false;
        if (is_counted)
            self->values[body->arguments.items[0]->id] = (scalar){.is_known = true, .bits = trip};
        for (int index = 0; index < loop->result_count; index++)
            self->values[tw_carried_by(loop, index).argument->id] = self->values[loop->results[index]->id];
        run_region(self, body);
        for (int index = 0; index < loop->result_count; index++)
            self->values[loop->results[index]->id] = value_of(self, body->last->operands[index]);
        scalar again = is_counted ? trips : value_of(self, body->last->operands[loop->result_count]);
        if (!again.is_known || !again.bits)
            return again.is_known;
    }
    return trips.is_known;
}

static void run_region(counter *self, const tw_region *region) {
    TW_EACH_OP (op, region) {
        self->steps++;
        if (op->opcode == TW_OP_DOT) {
            count_dot(self, op);
        } else if (tw_op_has(op, TW_OP_IS_PURE)) {
            if (!op->results[0]->type.rank)
                self->values[op->results[0]->id] = evaluate(self, op);
        } else if (tw_is_view_op(op)) {
            count_view(self, op);
        } else if (op->opcode == TW_OP_IF) {
            run_branch(self, op);
        } else if (op->opcode != TW_OP_BARRIER && op->opcode != TW_OP_YIELD &&
                   !(tw_is_loop(op) && run_loop(self, op))) {
            doubt(self, op, TW_COUNT_UNKNOWN);
            forget_results(self, op);
        }
    }
}

/* ---- The grid ---- */

/* A step that visits every program once, and spreads any first few evenly: near the golden section, and coprime. */
static int64_t scattering_step(int64_t programs) {
    for (int64_t step = (int64_t)(0.6180339887 * (double)programs);; step++) {
        int64_t divisor = programs;
        for (int64_t rest = step; rest;) {
            int64_t next = divisor % rest;
            divisor = rest;
            rest = next;
        }
        if (divisor == 1)
            return step;
    }
}

/* Returns the number of programs over the number that were run. */
static double run_programs(counter *self) {
    const int64_t *grid = self->query->grid;
    int64_t programs = grid[0] * grid[1] * grid[2], step = scattering_step(programs), done = 0;
    for (int64_t at = 0; done < programs && self->steps <= self->query->steps; at = (at + step) % programs, done++) {
        self->program[0] = at % grid[0];
        self->program[1] = at / grid[0] % grid[1];
        self->program[2] = at / grid[0] / grid[1];
        run_region(self, self->function->body);
    }
    self->work.is_sampled = done < programs;
    return (double)programs / (double)done;
}

/* A sample does not show the span of all the programs, so then only the size of the storage limits a count. That
 * is a mere bound if it is well over what the sample spans. */
static void add_up_bytes(counter *self, double scale) {
    int count = self->function->parameters.count;
    for (int index = 0; index <= count; index++) {
        double size = index < count ? (double)self->query->sizes[index] : INFINITY;
        for (int writes = 0; writes < 2; writes++) {
            traffic moved = self->moved[index][writes];
            if (moved.bytes == 0)
                continue;
            double span = moved.highest - moved.lowest;
            double bytes = fmin(fmin(moved.bytes * scale, size), self->work.is_sampled ? INFINITY : span);
            if (bytes > 1.1 * span)
                lower_certainty(&self->work.byte_certainty, TW_COUNT_AT_MOST);
            self->work.bytes += bytes;
        }
    }
}

tw_work tw_count_work(tw_function *function, const tw_work_query *query) {
    int count = function->parameters.count;
    counter self = {.function = function,
                    .query = query,
                    .origins = tw_analyse_origins(function),
                    .values = TW_NEW(function->arena, scalar, function->value_count),
                    .moved = tw_allocate(function->arena, (size_t)count + 1, sizeof *self.moved)};
    for (int index = 0; index <= count; index++)
        self.moved[index][0] = self.moved[index][1] = (traffic){0, INFINITY, -INFINITY};
    for (int index = 0; index < count; index++) {
        const tw_value *parameter = function->body->arguments.items[index];
        if (tw_is_pointer(parameter->type))
            self.values[parameter->id] = (scalar){.is_known = true, .parameter = index};
        else if (tw_is_integral(parameter->type))
            self.values[parameter->id] = known(parameter->type, query->arguments[index]);
    }
    double scale = run_programs(&self);
    add_up_bytes(&self, scale);
    for (int kind = 0; kind < TW_DOT_KIND_COUNT; kind++)
        self.work.flops[kind] *= scale;
    return self.work;
}
