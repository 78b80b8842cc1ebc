/* memory.c: loads and stores between global memory and registers.
 *
 * Each run of a view's `vector` elements is one instruction. If the interval may end inside a run, whole runs still go
 * wide, and the one that is cut is patched element by element, on a path that full tiles jump over.
 */
#include <inttypes.h>

#include "cuda/emitter.h"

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
    uint32_t run_mask;
    int length, width, run_count;
    run *runs;
} access;

static const char *instruction_of(tw_emitter *self, const tw_op *op) {
    static const char *const load_caches[] = {"", ".ca", ".cg", ".cs", ".cv", "", ""};
    static const char *const store_caches[] = {"", "", ".cg", ".cs", "", ".wb", ".wt"};
    static const char *const evictions[] = {"", ".L1::evict_first", ".L1::evict_last"};
    bool is_load = op->opcode != TW_OP_VIEW_STORE;
    const char *cache = (is_load ? load_caches : store_caches)[op->attributes.cache];
    if (op->attributes.is_volatile && is_load)
        return "ld.volatile.global";
    return tw_format(self->arena, "%s.global%s", is_load ? "ld" : "st",
                     *cache ? cache : evictions[op->attributes.eviction]);
}

static void transfer(tw_emitter *self, const access *how, tw_register predicate, const tw_vector *vector,
                     tw_register address, int64_t constant) {
    if (how->op->opcode != TW_OP_VIEW_STORE)
        tw_put_if(self->ptx, predicate, "%s.%s %s, [%s+%" PRId64 "]", how->instruction, vector->type, vector->text,
                  address, constant);
    else
        tw_put_if(self->ptx, predicate, "%s.%s [%s+%" PRId64 "], %s", how->instruction, vector->type, address, constant,
                  vector->text);
}

/* Whether the interval may end inside a run. */
static bool is_cut(const access *how) {
    int axis = how->op->attributes.axis;
    return how->length > 1 && how->op->attributes.uncut < how->length &&
           (how->addresses.below[axis] || how->addresses.room[axis]);
}

static uint32_t coordinate_of(const access *how, uint32_t index) {
    return tw_extract_bits(index, tw_axis_mask(how->addresses.view.type, how->op->attributes.axis));
}

static void patch_run(tw_emitter *self, const access *how, const run *cut) {
    tw_ptx *ptx = self->ptx;
    bool is_load = how->op->opcode != TW_OP_VIEW_STORE;
    uint32_t first = coordinate_of(how, cut->index);
    tw_register touches =
        tw_is_within(self, &how->addresses, how->op->attributes.axis, first + (uint32_t)how->length - 1, first);
    int done = tw_skip_unless(
        ptx, tw_both(ptx, tw_both(ptx, cut->is_allowed, touches), tw_compute(ptx, 1, "not.pred %s", cut->is_whole)));
    tw_register parts[TW_VECTOR_BYTES];
    tw_unpack_vector(ptx, &cut->vector, parts, how->length, how->width);
    for (int position = 0; position < how->length; position++) {
        if (is_load)
            parts[position] = tw_compute(ptx, how->width, "mov.%s %s", tw_bits_type(how->width), parts[position]);
        tw_vector single = tw_pack_vector(ptx, &parts[position], 1, how->width);
        tw_register is_live =
            tw_is_within(self, &how->addresses, how->op->attributes.axis, first + position, first + position);
        transfer(self, how, is_live, &single, cut->address, cut->constant + position * how->width / 8);
    }
    if (is_load) {
        tw_vector patched = tw_pack_vector(ptx, parts, how->length, how->width);
        tw_move_vector(ptx, &cut->vector, &patched);
    }
    tw_place_label(ptx, done);
}

static void patch_runs(tw_emitter *self, const access *how) {
    const tw_view *view = &how->addresses.view;
    tw_register bounds =
        tw_compute(self->ptx, 32, "or.b32 %s, %s", tw_scalar_of(self, view->begin[how->op->attributes.axis]),
                   tw_scalar_of(self, view->end[how->op->attributes.axis]));
    int done =
        tw_skip_unless(self->ptx, tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0",
                                             tw_compute(self->ptx, 32, "and.b32 %s, %d", bounds, how->length - 1)));
    for (int index = 0; index < how->run_count; index++)
        patch_run(self, how, &how->runs[index]);
    tw_place_label(self->ptx, done);
}

static void move_run(tw_emitter *self, access *how, run *next, const tw_tile *values, tw_register acts) {
    tw_ptx *ptx = self->ptx;
    bool may_be_cut = is_cut(how);
    next->address = tw_address_of(self, &how->addresses, next->index, &next->constant);
    tw_register live = next->is_allowed =
        tw_both(ptx, acts, tw_is_live(self, &how->addresses, next->index, may_be_cut ? how->op->attributes.axis : -1));
    if (may_be_cut) {
        uint32_t first = coordinate_of(how, next->index);
        next->is_whole =
            tw_is_within(self, &how->addresses, how->op->attributes.axis, first, first + (uint32_t)how->length - 1);
        live = tw_both(ptx, live, next->is_whole);
    }
    bool is_load = how->op->opcode != TW_OP_VIEW_STORE;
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
static access move_tile(tw_emitter *self, const tw_op *op, tw_register acts) {
    tw_tile values = tw_tile_of(self, op->operands[TW_VIEW_VALUE]);
    access how = {.op = op,
                  .instruction = instruction_of(self, op),
                  .addresses = tw_address_view(self, op),
                  .run_mask = tw_vector_mask(op, op->attributes.vector, &values.layout),
                  .width = values.width};
    how.length = 1 << __builtin_popcount(how.run_mask);
    how.runs = TW_NEW(self->arena, run, values.count / how.length);
    TW_EACH_SUBSET (index, values.register_mask & ~how.run_mask) {
        how.runs[how.run_count].index = index;
        move_run(self, &how, &how.runs[how.run_count++], &values, acts);
    }
    if (is_cut(&how))
        patch_runs(self, &how);
    return how;
}

tw_tile tw_load_tile(tw_emitter *self, const tw_op *op) {
    tw_layout layout = tw_working_layout(op);
    if (tw_realigns_in(op, &layout))
        return tw_load_unaligned(self, op);
    /* Memory that others are changing is read by one thread for all. */
    access how = move_tile(self, op, tw_is_volatile(op) ? tw_is_first_holder(self, &layout) : NULL);
    tw_tile tile = tw_empty_tile(self, &layout, how.width);
    for (int index = 0; index < how.run_count; index++)
        tw_unpack_run(self, &tile, how.runs[index].index, how.run_mask, &how.runs[index].vector);
    return tile;
}

void tw_emit_store(tw_emitter *self, const tw_op *op) {
    tw_layout layout = tw_working_layout(op);
    move_tile(self, op, tw_is_first_holder(self, &layout));
}

/* One instruction for each run, which is a cache line. */
void tw_emit_prefetch(tw_emitter *self, const tw_op *op) {
    tw_addresses addresses = tw_address_view(self, op);
    const tw_layout *layout = &addresses.layout;
    tw_register acts = tw_is_first_holder(self, layout);
    TW_EACH_SUBSET (index, tw_register_mask(layout) & ~tw_vector_mask(op, op->attributes.vector, layout)) {
        int64_t constant;
        tw_register address = tw_address_of(self, &addresses, index, &constant);
        tw_put_if(self->ptx, tw_both(self->ptx, acts, tw_is_live(self, &addresses, index, -1)),
                  "prefetch.global.L2 [%s+%" PRId64 "]", address, constant);
    }
}
