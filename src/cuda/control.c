/* control.c: the walk over the ops, and loops, branches and roles. Every thread of a warp takes the same path. */
#include <string.h>

#include "cuda/emitter.h"

static const char *jump(const tw_emitter *self) {
    return self->is_divergent ? "bra" : "bra.uni";
}

static tw_tile *registers_for_results(tw_emitter *self, const tw_op *op) {
    tw_tile *tiles = TW_NEW(self->arena, tw_tile, op->result_count);
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], tiles[index] = tw_registers_for(self, op->results[index]));
    return tiles;
}

/* All at once: a target may also be a source. The targets' registers are numbered consecutively. */
static void assign(tw_emitter *self, const tw_tile *targets, tw_value *const *values, int count) {
    if (!count)
        return;
    int first = tw_register_number(targets[0].registers[0]),
        last = tw_register_number(targets[count - 1].registers[targets[count - 1].count - 1]);
    tw_register **sources = TW_NEW(self->arena, tw_register *, count);
    for (int index = 0; index < count; index++) {
        tw_tile tile = tw_tile_of(self, values[index]);
        sources[index] = TW_NEW(self->arena, tw_register, tile.count);
        for (int slot = 0; slot < tile.count; slot++) {
            tw_register source = tile.registers[slot];
            if (source != targets[index].registers[slot] && tw_register_number(source) >= first &&
                tw_register_number(source) <= last)
                source = tw_compute(self->ptx, tile.width, "mov.%s %s", tw_bits_type(tile.width), source);
            sources[index][slot] = source;
        }
    }
    for (int index = 0; index < count; index++)
        for (int slot = 0; slot < targets[index].count; slot++)
            tw_move(self->ptx, targets[index].width, targets[index].registers[slot], sources[index][slot]);
}

static void emit_if(tw_emitter *self, const tw_op *op) {
    const tw_tile *results = registers_for_results(self, op);
    int otherwise = tw_new_label(self->ptx), done = tw_new_label(self->ptx);
    /* A first region that only yields needs no code of its own. */
    bool only_yields = op->regions[0]->first == op->regions[0]->last;
    if (only_yields)
        assign(self, results, op->regions[0]->last->operands, op->result_count);
    tw_put(self->ptx, "@%s%s %s $L%d", only_yields ? "" : "!", tw_scalar_of(self, op->operands[0]), jump(self),
           only_yields ? done : otherwise);
    for (int side = only_yields; side < 2; side++) {
        tw_emit_region(self, op->regions[side]);
        assign(self, results, op->regions[side]->last->operands, op->result_count);
        if (side == 0)
            tw_put(self->ptx, "%s $L%d", jump(self), done);
        tw_place_label(self->ptx, side ? done : otherwise);
    }
}

static void mark_carried(tw_ptx *ptx, const tw_op *loop, const tw_tile *carried, tw_register trip_or_null,
                         bool is_invariant) {
    if (trip_or_null)
        tw_note_on(ptx, trip_or_null)->is_invariant = is_invariant;
    for (int index = 0; index < loop->result_count; index++)
        for (int slot = 0; slot < carried[index].count; slot++)
            tw_note_on(ptx, carried[index].registers[slot])->is_invariant = is_invariant;
}

/* Narrow elements that a trip loads for the next stay in their words. Apart, each would take a register of its own. */
typedef struct packed_tile {
    uint32_t run_mask; /* 0 for any other value */
    tw_vector *runs;
} packed_tile;

static void assign_packed(tw_emitter *self, packed_tile packed, const tw_value *value) {
    tw_tile tile = tw_tile_of(self, value);
    TW_EACH_SUBSET (index, tile.register_mask & ~packed.run_mask) {
        tw_vector run = tw_pack_run(self, &tile, index, packed.run_mask);
        tw_move_vector(self->ptx, packed.runs++, &run);
    }
}

static packed_tile start_packed(tw_emitter *self, tw_carried carried) {
    const tw_op *load = tw_defined_by(*carried.yielded, TW_OP_VIEW_LOAD);
    if (!load || tw_element_bits(carried.result->type) >= 32)
        return (packed_tile){0};
    tw_tile tile = tw_tile_of(self, carried.result);
    packed_tile packed = {tw_vector_mask(load, load->attributes.vector, &tile.layout),
                          TW_NEW(self->arena, tw_vector, tile.count)};
    int length = 1 << __builtin_popcount(packed.run_mask);
    if (length * tile.width < 32)
        return (packed_tile){0};
    for (int run = 0; run < tile.count / length; run++)
        packed.runs[run] = tw_new_vector(self->ptx, length, tile.width);
    assign_packed(self, packed, *carried.initial);
    return packed;
}

static void hold_unpacked(tw_emitter *self, packed_tile packed, const tw_value *argument) {
    tw_layout layout = tw_layout_of(argument);
    tw_tile tile = tw_empty_tile(self, &layout, tw_element_bits(argument->type));
    TW_EACH_SUBSET (index, tile.register_mask & ~packed.run_mask)
        tw_unpack_run(self, &tile, index, packed.run_mask, packed.runs++);
    tw_hold(self, argument, tile);
}

static void emit_loop(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    const tw_region *body = op->regions[0];
    const tw_tile *carried = registers_for_results(self, op);
    assign(self, carried, op->operands + tw_first_carried(op), op->result_count);
    packed_tile *packed = TW_NEW(self->arena, packed_tile, op->result_count);
    for (int index = 0; index < op->result_count; index++) {
        tw_hold(self, tw_carried_by(op, index).argument, carried[index]);
        packed[index] = start_packed(self, tw_carried_by(op, index));
    }
    int again = tw_new_label(ptx), done = tw_new_label(ptx), width = 0;
    tw_register trip = NULL, count = NULL, repeats = NULL, outer_trip = self->trip;
    if (op->opcode == TW_OP_FOR) {
        width = tw_element_bits(op->operands[0]->type);
        count = tw_scalar_of(self, op->operands[0]);
        tw_hold_scalar(self, body->arguments.items[0], trip = tw_compute(ptx, width, "mov.b%d 0", width));
        if (op->attributes.trips != TW_TRIPS_THREADS)
            tw_put_if(ptx, tw_compute(ptx, 1, "setp.le.s%d %s, 0", width, count), "%s $L%d", jump(self), done);
    }
    if (op->attributes.hoists) {
        mark_carried(ptx, op, carried, trip, false);
        tw_open_loop(ptx);
    }
    tw_place_label(ptx, again);
    if (op->attributes.unroll == 1)
        tw_put(ptx, ".pragma \"nounroll\"");
    for (int index = 0; index < op->result_count; index++)
        if (packed[index].run_mask)
            hold_unpacked(self, packed[index], tw_carried_by(op, index).argument);
    self->trip = op->attributes.trips == TW_TRIPS_THREADS ? trip : outer_trip;
    tw_emit_region(self, body);
    self->trip = outer_trip;
    if (!trip)
        repeats = tw_compute(ptx, 1, "mov.pred %s", tw_scalar_of(self, body->last->operands[op->result_count]));
    assign(self, carried, body->last->operands, op->result_count);
    for (int index = 0; index < op->result_count; index++)
        if (packed[index].run_mask)
            assign_packed(self, packed[index], body->last->operands[index]);
    if (trip) {
        tw_put(ptx, "add.s%d %s, %s, 1", width, trip, trip);
        repeats = tw_compute(ptx, 1, "setp.lt.s%d %s, %s", width, trip, count);
    }
    tw_put_if(ptx, repeats, "%s $L%d", jump(self), again);
    if (op->attributes.hoists) {
        tw_close_loop(ptx);
        mark_carried(ptx, op, carried, NULL, true);
    }
    tw_place_label(ptx, done);
}

/* The producer's warps come after the consumers'. */
static void emit_roles(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    const int32_t *registers = op->attributes.list;
    int producer = tw_new_label(ptx), consumers = 1 << self->thread_bits;
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ge.u32 %s, %d", self->warp_start, consumers), "bra.uni $L%d", producer);
    tw_emitter role = *self;
    role.barrier = TW_CONSUMER_BARRIER;
    if (registers[TW_REGISTERS_AT_LAUNCH])
        tw_put(ptx, "setmaxnreg.inc.sync.aligned.u32 %d", registers[TW_CONSUMER_REGISTERS]);
    tw_emit_region(&role, op->regions[0]);
    tw_put(ptx, "ret");

    tw_place_label(ptx, producer);
    if (registers[TW_REGISTERS_AT_LAUNCH])
        tw_put(ptx, "setmaxnreg.dec.sync.aligned.u32 %d", registers[TW_PRODUCER_REGISTERS]);
    role.barrier = TW_PRODUCER_BARRIER;
    role.thread_bits = tw_threads_at(self->gpu, op->regions[1]->last).bits;
    role.thread = tw_compute(ptx, 32, "sub.s32 %s, %d", self->thread, consumers);
    role.warp_start = tw_compute(ptx, 32, "sub.s32 %s, %d", self->warp_start, consumers);
    tw_emit_region(&role, op->regions[1]);
    tw_put(ptx, "cp.async.wait_all");
}

/* A block's y and z go along the grid's first two axes. A warp that falls beyond the grid leaves at once. */
static void emit_pack(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_cuda_launch *launch = &self->needs->launch;
    launch->most_packed = op->attributes.warps;
    launch->shared_bytes = (int)tw_round_up(launch->shared_bytes, TW_LINE_BYTES);
    tw_register places[2], extents[2];
    for (int axis = 0; axis < 2; axis++) {
        /* The shuffle tells the assembler that all lanes agree. */
        places[axis] = tw_shuffle_lanes(self, 32, "idx", tw_compute(ptx, 32, "mov.u32 %%tid.%c", "yz"[axis]), "0");
        extents[axis] = tw_compute(ptx, 32, "mov.u32 %%ntid.%c", "yz"[axis]);
        self->packed_ids[axis] =
            tw_compute(ptx, 32, "mad.lo.s32 %s, %s, %s", tw_program_id(self, axis), extents[axis], places[axis]);
    }
    for (int axis = 0; axis < 2; axis++)
        tw_put_if(ptx, tw_compute(ptx, 1, "setp.ge.u32 %s, %s", self->packed_ids[axis], tw_program_count(self, axis)),
                  "ret");
    tw_register slot = tw_compute(ptx, 32, "mad.lo.s32 %s, %s, %s", places[1], extents[0], places[0]);
    self->own_shared =
        tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %s", slot, launch->shared_bytes, tw_shared_address(self, 0));
    tw_note_on(ptx, self->own_shared)->is_invariant = true;
}

static void emit_location(tw_emitter *self, tw_location location) {
    tw_module_needs *needs = self->needs;
    if (!self->gpu->options->with_lines || !location.file || location.line == self->line)
        return;
    int file = 0;
    while (file < needs->files.count && strcmp(needs->files.items[file], location.file) != 0)
        file++;
    if (file == needs->files.count) {
        TW_PUSH(self->arena, needs->files, location.file);
        tw_append(&self->ptx->declarations, ".file %d ", file + 1);
        tw_append_quoted(&self->ptx->declarations, location.file);
        tw_append(&self->ptx->declarations, "\n");
    }
    tw_append(&self->ptx->body, "\t.loc %d %d %d\n", file + 1, location.line, location.column);
    self->line = location.line;
}

static tw_register position_in_launch(tw_emitter *self, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_PROGRAM_COUNT: return tw_program_count(self, op->attributes.axis);
    case TW_OP_BLOCK_COUNT: return tw_compute(self->ptx, 32, "mov.u32 %%nctaid.x");
    case TW_OP_WARP_ID: return tw_compute(self->ptx, 32, "shr.u32 %s, %d", self->warp_start, TW_LANE_BITS);
    default: return tw_program_id(self, op->attributes.axis);
    }
}

static void emit_op(tw_emitter *self, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_PROGRAM_ID:
    case TW_OP_PROGRAM_COUNT:
    case TW_OP_BLOCK_ID:
    case TW_OP_BLOCK_COUNT:
    case TW_OP_WARP_ID: tw_hold_scalar(self, op->results[0], position_in_launch(self, op)); break;
    case TW_OP_PACK: emit_pack(self, op); break;
    case TW_OP_CONVERT: tw_emit_convert_op(self, op); break;
    case TW_OP_REDUCE:
    case TW_OP_WARP_REDUCE: tw_emit_reduce(self, op); break;
    case TW_OP_SCAN: tw_emit_scan(self, op); break;
    case TW_OP_MAP: tw_emit_map(self, op); break;

    case TW_OP_VIEW_LOAD: tw_hold(self, op->results[0], tw_load_tile(self, op)); break;
    case TW_OP_VIEW_STORE: tw_emit_store(self, op); break;
    case TW_OP_VIEW_ATOMIC: tw_emit_atomic(self, op); break;
    case TW_OP_PREFETCH: tw_emit_prefetch(self, op); break;
    case TW_OP_ASYNC_COPY: tw_emit_async_copy(self, op); break;
    case TW_OP_TMA_COPY:
    case TW_OP_TMA_STORE: tw_emit_tma_copy(self, op); break;
    case TW_OP_STORE_WAIT: tw_emit_store_wait(self); break;

    case TW_OP_SHARED_ALLOC:
    case TW_OP_SHARED_VIEW:
    case TW_OP_SHARED_STORE:
    case TW_OP_SHARED_LOAD:
    case TW_OP_SHARED_GATHER:
    case TW_OP_SHARED_COUNT: tw_emit_shared_op(self, op); break;
    case TW_OP_RING_ALLOC:
    case TW_OP_STAGE_NEXT:
    case TW_OP_STAGE_NONE:
    case TW_OP_STAGE_WAIT:
    case TW_OP_STAGE_COMMIT:
    case TW_OP_CLUSTER_MEET:
    case TW_OP_STAGE_RELEASE: tw_emit_ring_op(self, op); break;
    case TW_OP_BARRIER:
    case TW_OP_FENCE:
    case TW_OP_PING_PONG: tw_emit_synchronisation(self, op); break;

    case TW_OP_MMA: tw_emit_mma(self, op); break;
    case TW_OP_MMA_ASYNC: tw_emit_wgmma(self, op); break;
    case TW_OP_MMA_WAIT: tw_put(self->ptx, "wgmma.wait_group.sync.aligned %d", op->attributes.pending); break;

    case TW_OP_RANK:
    case TW_OP_RANK_COUNT:
    case TW_OP_PEER: tw_emit_world(self, op); break;
    case TW_OP_REMOTE: tw_emit_service(self, op); break;
    case TW_OP_LEAVE_GRID: tw_emit_leave_grid(self); break;
    case TW_OP_SIN:
    case TW_OP_COS: tw_emit_sine(self, op); break;
    case TW_OP_EXTERN: tw_emit_extern(self, op); break;
    case TW_OP_ASSEMBLY: tw_emit_assembly(self, op); break;
    case TW_OP_PRINT: tw_emit_print(self, op); break;
    case TW_OP_REPORT: tw_emit_fault(self, op); break;
    case TW_OP_ASSERT: tw_emit_assert(self, op); break;

    case TW_OP_FOR:
    case TW_OP_REPEAT: emit_loop(self, op); break;
    case TW_OP_IF: emit_if(self, op); break;
    case TW_OP_WARP_SPECIALISE: emit_roles(self, op); break;
    default: (tw_op_has(op, TW_OP_IS_ELEMENTWISE) ? tw_emit_elementwise : tw_emit_rearrangement)(self, op);
    }
}

/* What is hoisted stays in registers, which is too dear for a whole tile, and for a copy that only stands by for TMA.
 */
static bool is_worth_registers(const tw_function *function, const tw_op *op) {
    /* Beside a producer, more held tiles can make ptxas move a turn of ping-pong ahead of the arithmetic. */
    enum { FEW_REGISTERS = 16, FEW_BESIDE_PRODUCER = 4 };
    if (op->opcode == TW_OP_ASYNC_COPY && tw_allocation_of(op->operands[TW_VIEW_INTO])->attributes.by_tma)
        return op->operands[TW_VIEW_OFFSETS]->type.rank;
    if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->opcode != TW_OP_IOTA)
        return true;
    tw_layout layout = tw_layout_of(op->results[0]);
    return tw_register_count(&layout) <=
           (tw_roles_of(function) && !tw_is_in_producer(op) ? FEW_BESIDE_PRODUCER : FEW_REGISTERS);
}

void tw_emit_region(tw_emitter *self, const tw_region *region) {
    for (const tw_op *op = region->first; op != region->last; op = op->next) {
        emit_location(self, op->location);
        self->ptx->may_hoist = is_worth_registers(self->gpu->function, op);
        emit_op(self, op);
    }
}
