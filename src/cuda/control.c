/* control.c: the walk over the ops, and loops and branches. Every thread of a role takes the same path. */
#include <string.h>

#include "cuda/generator.h"

/* What a region must leave as it found it. */
typedef struct context {
    int scope, resident_count, residents_top;
    const tw_op *running_loop;
    bool takes_turns;
} context;

static const char *jump(const tw_generator *self) {
    return self->is_divergent ? "bra" : "bra.uni";
}

static context enter(tw_generator *self) {
    if (!self->is_divergent) {
        tw_yield_turn(self);
        tw_land_all(self);
    }
    context outer = {self->scope, self->residents.count, self->residents_top, self->running_loop, self->takes_turns};
    self->takes_turns = false;
    return outer;
}

static void leave(tw_generator *self, context outer) {
    self->residents.count = outer.resident_count;
    self->residents_top = outer.residents_top;
    self->running_loop = outer.running_loop;
    self->takes_turns = outer.takes_turns;
    if (!self->is_divergent)
        tw_forget_scratch(self);
}

typedef struct accesses {
    tw_unsettled *items;
    int count;
} accesses;

static accesses save_unsettled(tw_generator *self) {
    accesses saved = {TW_NEW(self->arena, tw_unsettled, self->unsettled.count), self->unsettled.count};
    for (int index = 0; index < saved.count; index++)
        saved.items[index] = self->unsettled.items[index];
    return saved;
}

/* Where paths meet, an access is unsettled if it is so on any of them. */
static void add_unsettled(tw_generator *self, accesses saved) {
    for (int index = 0; index < saved.count; index++) {
        int position = 0;
        while (position < self->unsettled.count && (self->unsettled.items[position].op != saved.items[index].op ||
                                                    self->unsettled.items[position].loop != saved.items[index].loop))
            position++;
        if (position == self->unsettled.count)
            TW_PUSH(self->arena, self->unsettled, saved.items[index]);
    }
}

static tw_tile *registers_for(tw_generator *self, tw_value *const *values, int count) {
    tw_tile *tiles = TW_NEW(self->arena, tw_tile, count);
    for (int index = 0; index < count; index++) {
        tw_layout layout = tw_layout_of(self, values[index]);
        tiles[index] = tw_fresh_tile(self, &layout, tw_element_bits(values[index]->type));
    }
    return tiles;
}

static bool stays_home(const tw_generator *self, const tw_value *value) {
    return tw_defined_by(value, TW_OP_DOT) && self->plan->dots[value->op->id]->home;
}

/* All at once: a target may also be a source. The targets' registers are numbered consecutively. */
static void assign(tw_generator *self, const tw_tile *targets, tw_value *const *values, int count) {
    if (!count)
        return;
    int first = tw_register_number(targets[0].registers[0]),
        last = tw_register_number(targets[count - 1].registers[targets[count - 1].count - 1]);
    tw_tile *sources = TW_NEW(self->arena, tw_tile, count);
    for (int index = 0; index < count; index++) {
        tw_tile fetched =
            stays_home(self, values[index]) ? targets[index] : tw_fetch(self, values[index], &targets[index].layout);
        sources[index] = tw_empty_tile(self, &fetched.layout, fetched.width);
        for (int slot = 0; slot < fetched.count; slot++) {
            tw_register source = fetched.registers[slot];
            if (source != targets[index].registers[slot] && tw_register_number(source) >= first &&
                tw_register_number(source) <= last)
                source = tw_compute(self->ptx, fetched.width, "mov.%s %s", tw_bits_type(fetched.width), source);
            sources[index].registers[slot] = source;
        }
    }
    for (int index = 0; index < count; index++)
        for (int slot = 0; slot < targets[index].count; slot++)
            tw_move(self->ptx, targets[index].width, targets[index].registers[slot], sources[index].registers[slot]);
}

static void define_all(tw_generator *self, tw_value *const *values, const tw_tile *tiles, int count) {
    for (int index = 0; index < count; index++)
        tw_hold(self, values[index], tiles[index]);
}

static void emit_if(tw_generator *self, const tw_op *op) {
    tw_register condition = tw_scalar_of(self, op->operands[0]);
    context outer = enter(self);
    tw_tile *results = registers_for(self, op->results, op->result_count);
    int otherwise = tw_new_label(self->ptx), done = tw_new_label(self->ptx);
    accesses before = save_unsettled(self), taken = {0};
    tw_put(self->ptx, "@!%s %s $L%d", condition, jump(self), otherwise);
    for (int side = 0; side < 2; side++) {
        tw_open_scope(self);
        tw_emit_region(self, op->regions[side]);
        assign(self, results, op->regions[side]->last->operands, op->result_count);
        if (!self->is_divergent)
            tw_land_all(self);
        tw_close_scope(self, outer.scope);
        if (side == 0) {
            tw_put(self->ptx, "%s $L%d", jump(self), done);
            tw_place_label(self->ptx, otherwise);
            taken = save_unsettled(self);
            self->unsettled.count = 0;
            add_unsettled(self, before);
            if (!self->is_divergent)
                tw_forget_scratch(self);
        }
    }
    tw_place_label(self->ptx, done);
    add_unsettled(self, taken);
    leave(self, outer);
    define_all(self, op->results, results, op->result_count);
}

/* Convert, once and before the loop, the tiles from outside that its ops will want in other layouts. */
static void fetch_invariants(tw_generator *self, const tw_op *loop) {
    TW_WALK (op, loop->regions[0]) {
        const tw_staged *staged = self->plan->staged_of[op->id];
        bool is_view = tw_is_view_op(op);
        if (!is_view && (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) || tw_is_lazy(self, op)))
            continue;
        for (int index = 0; index < op->operand_count; index++) {
            tw_value *operand = op->operands[index];
            bool is_fill = staged && staged->fill == op;
            if (!operand->type.rank || (self->plan->is_free[operand->id] && !is_fill) ||
                tw_value_is_inside(operand, loop))
                continue;
            tw_layout layout = is_view ? tw_layout_of_access(self, op) : tw_layout_of(self, op->results[0]);
            if (is_fill && !tw_layout_of_fill(self, staged, &layout))
                continue;
            tw_fetch_broadcast(self, operand, is_view ? op->operands[TW_VIEW_VALUE]->type : operand->type, &layout);
        }
    }
}

static void begin_trips(tw_generator *self, const tw_op *loop, int again, int done) {
    bool is_pipelined = false;
    if (!self->is_divergent)
        tw_prepare_flights(self, loop);
    TW_WALK (op, loop->regions[0]) {
        is_pipelined |= op->opcode == TW_OP_DOT || self->plan->staged_of[op->id] || tw_is_prefetch(op);
        if (tw_is_view_op(op) && !tw_is_prefetch(op) && !self->plan->staged_of[op->id] &&
            (tw_origins_of_view(self->plan, op) & self->plan->written))
            TW_PUSH(self->arena, self->unsettled, (tw_unsettled){op, loop});
    }
    if (loop->opcode == TW_OP_FOR) {
        tw_register count = tw_scalar_of(self, loop->operands[0]);
        tw_put_if(self->ptx,
                  tw_compute(self->ptx, 1, "setp.le.%s %s, 0", tw_number_type(loop->operands[0]->type), count),
                  "%s $L%d", jump(self), done);
    }
    tw_place_label(self->ptx, again);
    if (is_pipelined || loop->attributes.unroll == 1)
        tw_put(self->ptx, ".pragma \"nounroll\"");
    if (!self->is_divergent) {
        tw_forget_scratch(self);
        tw_resume_flights(self);
    }
}

static void emit_loop(tw_generator *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    const tw_region *body = op->regions[0];
    int counts = op->opcode == TW_OP_FOR, width = counts ? tw_element_bits(op->operands[0]->type) : 0;
    int again = tw_new_label(ptx), done = tw_new_label(ptx);
    context outer = enter(self);
    tw_tile *carried = registers_for(self, op->results, op->result_count);
    assign(self, carried, op->operands + counts, op->result_count);
    fetch_invariants(self, op);
    tw_place_residents(self, op);
    tw_register trip = counts ? tw_compute(ptx, width, "mov.b%d 0", width) : NULL, repeats = NULL;
    accesses before = save_unsettled(self);
    begin_trips(self, op, again, done);
    tw_open_scope(self);
    if (counts)
        tw_hold_scalar(self, body->arguments.items[0], trip);
    define_all(self, body->arguments.items + counts, carried, op->result_count);
    tw_emit_region(self, body);
    if (!counts)
        repeats = tw_compute(ptx, 1, "mov.pred %s", tw_scalar_of(self, body->last->operands[op->result_count]));
    assign(self, carried, body->last->operands, op->result_count);
    if (!self->is_divergent)
        tw_suspend_flights(self);
    if (counts) {
        tw_put(ptx, "add.s%d %s, %s, 1", width, trip, trip);
        repeats = tw_compute(ptx, 1, "setp.lt.s%d %s, %s", width, trip, tw_scalar_of(self, op->operands[0]));
    }
    tw_put_if(ptx, repeats, "%s $L%d", jump(self), again);
    tw_close_scope(self, outer.scope);
    tw_place_label(ptx, done);
    if (!self->is_divergent)
        tw_finish_flights(self);
    add_unsettled(self, before);
    leave(self, outer);
    define_all(self, op->results, carried, op->result_count);
}

static void emit_location(tw_generator *self, tw_location location) {
    if (!self->options->with_lines || !location.file || location.line == self->location.line)
        return;
    int file = 0;
    while (file < self->files.count && strcmp(self->files.items[file], location.file) != 0)
        file++;
    if (file == self->files.count) {
        TW_PUSH(self->arena, self->files, location.file);
        tw_append(&self->ptx->declarations, ".file %d ", file + 1);
        tw_append_quoted(&self->ptx->declarations, location.file);
        tw_append(&self->ptx->declarations, "\n");
    }
    tw_append(&self->ptx->body, "\t.loc %d %d %d\n", file + 1, location.line, location.column);
    self->location = location;
}

static void emit_pure(tw_generator *self, const tw_op *op) {
    tw_layout layout = tw_layout_of(self, op->results[0]);
    tw_bit_map map;
    if (tw_move_map(op, &map)) /* from a tile of one element to a scalar */
        tw_hold(self, op->results[0], tw_fetch(self, op->operands[0], &layout));
    else
        tw_hold(self, op->results[0], tw_emit_elementwise(self, op, &layout));
}

static void emit_op(tw_generator *self, const tw_op *op) {
    const tw_staged *staged = self->plan->staged_of[op->id];
    switch (op->opcode) {
    case TW_OP_PROGRAM_ID: tw_hold_scalar(self, op->results[0], self->program[op->attributes.axis]); break;
    case TW_OP_PROGRAM_COUNT: tw_hold_scalar(self, op->results[0], self->programs[op->attributes.axis]); break;
    case TW_OP_VIEW_LOAD:
        if (tw_is_prefetch(op))
            tw_emit_prefetch(self, op);
        else if (!staged)
            tw_emit_load(self, op);
        break;
    case TW_OP_VIEW_STORE:
        if (staged)
            tw_emit_fill(self, staged);
        else
            tw_emit_store(self, op);
        break;
    case TW_OP_VIEW_ATOMIC: tw_emit_atomic(self, op); break;
    case TW_OP_BARRIER:
        if (tw_is_meeting(op))
            tw_emit_meeting(self, op);
        else if (!self->is_divergent)
            tw_barrier(self);
        break;
    case TW_OP_DOT: tw_emit_dot(self, op); break;
    case TW_OP_REDUCE: tw_emit_reduce(self, op); break;
    case TW_OP_SCAN: tw_emit_scan(self, op); break;
    case TW_OP_MAP: tw_emit_map(self, op); break;
    case TW_OP_GATHER: tw_emit_gather(self, op); break;
    case TW_OP_HISTOGRAM: tw_emit_histogram(self, op); break;
    case TW_OP_RANK:
    case TW_OP_RANK_COUNT:
    case TW_OP_PEER: tw_emit_world(self, op); break;
    case TW_OP_REMOTE: tw_emit_service(self, op); break;
    case TW_OP_EXTERN: tw_emit_extern(self, op); break;
    case TW_OP_ASSEMBLY: tw_emit_assembly(self, op); break;
    case TW_OP_PRINT: tw_emit_print(self, op); break;
    case TW_OP_REPORT: tw_emit_fault(self, op); break;
    case TW_OP_ASSERT: tw_emit_assert(self, op); break;
    case TW_OP_FOR:
    case TW_OP_REPEAT: emit_loop(self, op); break;
    case TW_OP_IF: emit_if(self, op); break;
    case TW_OP_YIELD: break;
    default: emit_pure(self, op);
    }
}

/* A staged tile is waited for just before its first use, and released just after its last. */
static void before_op(tw_generator *self, const tw_op *op) {
    for (int index = 0; index < self->plan->staged.count; index++) {
        const tw_staged *staged = self->plan->staged.items[index];
        if (staged->load == op)
            tw_take_slot(self, staged);
        if (staged->first_use != op)
            continue;
        tw_await_slot(self, staged, false);
        if (staged->needs_registers)
            tw_unload_slot(self, staged);
    }
}

static void after_op(tw_generator *self, const tw_op *op) {
    for (int index = 0; index < self->plan->staged.count; index++)
        if (self->plan->staged.items[index]->last_use == op)
            tw_finish_with_slot(self, self->plan->staged.items[index]);
    /* Past the last staged load, and once every warp is, the rings are free for the scratch. */
    if (op == self->last_staged_op) {
        tw_land_all(self);
        tw_barrier(self);
        self->scratch = self->late_scratch;
    }
}

void tw_emit_region(tw_generator *self, const tw_region *region) {
    TW_EACH_OP (op, region) {
        emit_location(self, op->location);
        if (self->is_divergent && op->result_count && op->results[0]->type.rank)
            tw_fail(self->arena, TW_ERROR_UNSUPPORTED, op->location, "a combiner can work on scalars only");
        before_op(self, op);
        if (!tw_is_lazy(self, op))
            emit_op(self, op);
        after_op(self, op);
    }
}
