/* memory.c: loads and stores between global memory and registers.
 *
 * Each run that the view's grain allows is one instruction. If the interval may end inside a run, whole runs still go
 * wide, and the one that is cut is patched element by element, on a path that full tiles jump over.
 */
#include <inttypes.h>

#include "cuda/generator.h"

typedef struct run {
    uint32_t index;
    tw_vector vector;
    tw_register address, is_allowed, is_whole; /* allowed by all but the interval on the run's own axis */
    int64_t constant;
} run;

typedef struct access {
    const tw_op *op;
    const char *instruction; /* without its type */
    tw_addresses addresses;
    tw_grain grain;
    uint32_t run_mask;
    int length, width, run_count;
    run *runs;
} access;

static const char *instruction_of(tw_generator *self, const tw_op *op) {
    static const char *const load_caches[] = {"", ".ca", ".cg", ".cs", ".cv", "", ""};
    static const char *const store_caches[] = {"", "", ".cg", ".cs", "", ".wb", ".wt"};
    static const char *const evictions[] = {"", ".L1::evict_first", ".L1::evict_last"};
    bool is_load = op->opcode == TW_OP_VIEW_LOAD;
    const char *cache = (is_load ? load_caches : store_caches)[op->attributes.cache];
    if (op->attributes.is_volatile && is_load)
        return "ld.volatile.global";
    return tw_format(self->arena, "%s.global%s", is_load ? "ld" : "st",
                     *cache ? cache : evictions[op->attributes.eviction]);
}

static void transfer(tw_generator *self, const access *how, tw_register predicate, const tw_vector *vector,
                     tw_register address, int64_t constant) {
    if (how->op->opcode == TW_OP_VIEW_LOAD)
        tw_put_if(self->ptx, predicate, "%s.%s %s, [%s+%" PRId64 "]", how->instruction, vector->type, vector->text,
                  address, constant);
    else
        tw_put_if(self->ptx, predicate, "%s.%s [%s+%" PRId64 "], %s", how->instruction, vector->type, address, constant,
                  vector->text);
}

static uint32_t coordinate_of(const access *how, uint32_t index) {
    return tw_extract_bits(index, tw_axis_mask(how->addresses.view.type, how->grain.axis));
}

static void patch_run(tw_generator *self, const access *how, const run *cut) {
    tw_ptx *ptx = self->ptx;
    bool is_load = how->op->opcode == TW_OP_VIEW_LOAD;
    uint32_t first = coordinate_of(how, cut->index);
    tw_register touches =
        tw_is_within(self, &how->addresses, how->grain.axis, first + (uint32_t)how->length - 1, first);
    int done = tw_skip_unless(
        ptx, tw_both(ptx, tw_both(ptx, cut->is_allowed, touches), tw_compute(ptx, 1, "not.pred %s", cut->is_whole)));
    tw_register parts[TW_VECTOR_BYTES];
    tw_unpack_vector(ptx, &cut->vector, parts, how->length, how->width);
    for (int position = 0; position < how->length; position++) {
        if (is_load)
            parts[position] = tw_compute(ptx, how->width, "mov.%s %s", tw_bits_type(how->width), parts[position]);
        tw_vector single = tw_pack_vector(ptx, &parts[position], 1, how->width);
        tw_register is_live = tw_is_within(self, &how->addresses, how->grain.axis, first + position, first + position);
        transfer(self, how, is_live, &single, cut->address, cut->constant + position * how->width / 8);
    }
    if (is_load) {
        tw_vector patched = tw_pack_vector(ptx, parts, how->length, how->width);
        tw_move_vector(ptx, &cut->vector, &patched);
    }
    tw_place_label(ptx, done);
}

static void patch_runs(tw_generator *self, const access *how) {
    const tw_view *view = &how->addresses.view;
    tw_register bounds = tw_compute(self->ptx, 32, "or.b32 %s, %s", tw_scalar_of(self, view->begin[how->grain.axis]),
                                    tw_scalar_of(self, view->end[how->grain.axis]));
    int done =
        tw_skip_unless(self->ptx, tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0",
                                             tw_compute(self->ptx, 32, "and.b32 %s, %d", bounds, how->length - 1)));
    for (int index = 0; index < how->run_count; index++)
        patch_run(self, how, &how->runs[index]);
    tw_place_label(self->ptx, done);
}

static void move_run(tw_generator *self, access *how, run *next, const tw_tile *values, tw_register acts) {
    tw_ptx *ptx = self->ptx;
    bool may_be_cut = how->grain.bounded_run < how->length;
    next->address = tw_address_of(self, &how->addresses, next->index, &next->constant);
    tw_register live = next->is_allowed =
        tw_both(ptx, acts, tw_is_live(self, &how->addresses, next->index, may_be_cut ? how->grain.axis : -1));
    if (may_be_cut) {
        uint32_t first = coordinate_of(how, next->index);
        next->is_whole = tw_is_within(self, &how->addresses, how->grain.axis, first, first + (uint32_t)how->length - 1);
        live = tw_both(ptx, live, next->is_whole);
    }
    bool is_load = how->op->opcode == TW_OP_VIEW_LOAD;
    if (is_load)
        next->vector = tw_new_vector(ptx, how->length, how->width);
    if (live || !is_load) {
        tw_vector given = tw_pack_run(self, values, next->index, how->run_mask);
        if (is_load)
            tw_move_vector(ptx, &next->vector, &given);
        else
            next->vector = given;
    }
    transfer(self, how, live, &next->vector, next->address, next->constant);
}

/* Only the threads where `acts` holds take part. */
static access move_tile(tw_generator *self, const tw_op *op, const tw_layout *layout, tw_register acts) {
    tw_tile values = tw_fetch(self, op->operands[TW_VIEW_VALUE], layout);
    access how = {.op = op,
                  .instruction = instruction_of(self, op),
                  .addresses = tw_address_view(self, op, layout),
                  .grain = tw_grain_of(self->plan, op),
                  .width = values.width};
    how.run_mask = tw_run_mask(how.addresses.view.type, how.grain.axis, how.grain.run, layout);
    how.length = 1 << __builtin_popcount(how.run_mask);
    how.runs = TW_NEW(self->arena, run, values.count / how.length);
    TW_EACH_SUBSET (index, values.register_mask & ~how.run_mask) {
        how.runs[how.run_count].index = index;
        move_run(self, &how, &how.runs[how.run_count++], &values, acts);
    }
    if (how.grain.bounded_run < how.length)
        patch_runs(self, &how);
    return how;
}

static tw_tile load_tile(tw_generator *self, const tw_op *op, const tw_layout *layout, tw_register acts) {
    tw_grain grain = tw_grain_of(self->plan, op);
    if (tw_shifts_in(op->operands[TW_VIEW_VALUE]->type, grain, layout))
        return tw_load_unaligned(self, op, layout, grain.axis);
    access how = move_tile(self, op, layout, acts);
    tw_tile tile = tw_empty_tile(self, layout, how.width);
    for (int index = 0; index < how.run_count; index++)
        tw_unpack_run(self, &tile, how.runs[index].index, how.run_mask, &how.runs[index].vector);
    return tile;
}

tw_tile tw_load_tile(tw_generator *self, const tw_op *op, const tw_layout *layout) {
    tw_op load = *op;
    load.opcode = TW_OP_VIEW_LOAD;
    return load_tile(self, &load, layout, NULL);
}

void tw_emit_load(tw_generator *self, const tw_op *op) {
    tw_layout layout = tw_layout_of_access(self, op);
    tw_order_access(self, op);
    /* Memory that others are changing is read once for all threads, which must agree on what they saw. */
    bool may_change = op->attributes.is_volatile || op->attributes.cache == TW_CACHE_VOLATILE;
    tw_register acts = may_change ? tw_is_first_holder(self, &layout, self->thread_bits) : NULL;
    tw_tile tile = load_tile(self, op, &layout, acts);
    tw_hold(self, op->results[0], acts ? tw_share(self, &tile) : tile);
}

void tw_emit_store(tw_generator *self, const tw_op *op) {
    tw_layout layout = tw_layout_of_access(self, op);
    tw_order_access(self, op);
    move_tile(self, op, &layout, tw_is_first_holder(self, &layout, self->thread_bits));
}
