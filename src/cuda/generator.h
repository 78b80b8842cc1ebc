/* generator.h: the state of PTX generation, and what its files ask of each other.
 *
 * Ops are emitted in order, each in the layout that the plan gave it. An op asks for its operands in the layouts that
 * it needs (tw_fetch); that finds them in registers, renames them, recomputes them or converts them.
 */
#ifndef TW_CUDA_GENERATOR_H
#define TW_CUDA_GENERATOR_H

#include "cuda/plan.h"
#include "cuda/ptx.h"
#include "ir/view.h"

/* One thread's share of a tile. A scalar is a tile with no index bits. */
typedef struct tw_tile {
    tw_layout layout;
    uint32_t register_mask;
    int count, width; /* of the registers; bits in an element */
    tw_register *registers;
} tw_tile;

typedef struct tw_shared {
    tw_register address;
    tw_bit_map offsets;
} tw_shared;

/* The elements whose index, under `mask`, equals `value`. */
typedef struct tw_part {
    uint32_t mask, value;
} tw_part;

#define TW_WHOLE ((tw_part){0})

/* Shared memory that ops borrow for a moment. Its place is settled once its size is known. */
typedef struct tw_area {
    tw_register address;
    int size;
} tw_area;

typedef struct tw_scratch {
    tw_area residents, block, each_warp;
    int busy_begin, busy_end; /* the bytes of `block` that some thread may still be reading */
    int claim_begin, claim_end;
} tw_scratch;

/* An access to global memory that other threads of the program may not have finished. */
typedef struct tw_unsettled {
    const tw_op *op;
    const tw_op *loop; /* on whose last trip it was made, or NULL */
} tw_unsettled;

/* A committed group of warpgroup dots that may still be running. */
typedef struct tw_flight {
    const tw_op *dot; /* NULL for all those of the loop's last trip */
    bool reads_scratch, reads_registers;
    TW_LIST(tw_staged *) releases;
} tw_flight;

typedef struct tw_slot {
    tw_register address, barrier, phase;
    tw_register held; /* the barrier of the last trip's slot, while a dot still reads it; else 0 */
    tw_register hope; /* that the other block of the pair wants the same tiles */
} tw_slot;

/* An operand of a dot that is copied to shared memory once, before the loop that uses it. */
typedef struct tw_resident {
    const tw_op *dot;
    int side;
    tw_shared copy;
} tw_resident;

/* Ways to spend less shared memory; cuda.c tries them in turn. */
typedef struct tw_thrift {
    int scratch_limit;     /* for one round of a conversion */
    bool scratch_in_rings; /* once the last staged load is done with */
    bool no_residents;
} tw_thrift;

typedef struct tw_generator {
    tw_arena *arena;
    tw_ptx *ptx;
    const tw_plan *plan;
    const tw_cuda_options *options;
    tw_thrift thrift;
    tw_location location;

    /* The warps being written for: the consumers, or the producer. */
    int thread_bits, barrier;
    tw_register thread, warp_start; /* the thread's number among them; and lane 0's, known to be uniform */
    tw_register trip;               /* the thread bits from `thread_bits` on, in a loop that has them */
    tw_register program[3], programs[3];
    bool is_divergent; /* inside a combiner, where each thread has its own scalars */

    struct tw_version **versions; /* by value id */
    TW_LIST(bool) open_scopes;
    int scope;

    tw_register shared_start, barriers;
    tw_scratch *scratch, *late_scratch; /* the late one lies over the rings, and serves after `last_staged_op` */
    const tw_op *last_staged_op;
    int residents_top;
    TW_LIST(tw_resident) residents;
    TW_LIST(tw_unsettled) unsettled;

    tw_register *ring_slots, *ring_phases; /* by ring */
    tw_register messages;                  /* how many this warp has sent, in a pair of blocks */
    tw_slot **slots;                       /* by the id of a staged load */
    TW_LIST(tw_flight) flights;            /* oldest first */
    const tw_op *running_loop;             /* whose dots run on from trip to trip */
    bool takes_turns, has_turn;
    int widest_instruction; /* in registers */

    TW_LIST(const char *) declared; /* names in the module */
    TW_LIST(const char *) files;
    tw_text library;
    bool makes_calls, copies_by_threads;
    tw_register world, *stall_inputs; /* made when first needed */
} tw_generator;

/* ---- values.c: tiles in registers ---- */

tw_tile tw_empty_tile(tw_generator *self, const tw_layout *layout, int width);
tw_tile tw_fresh_tile(tw_generator *self, const tw_layout *layout, int width);
/* The register of the element with this index; its thread bits are ignored. */
static inline tw_register *tw_element(const tw_tile *tile, uint32_t index) {
    return &tile->registers[tw_extract_bits(index, tile->register_mask)];
}
tw_layout tw_layout_of(const tw_generator *self, const tw_value *value);
/* Whether the op is emitted only when, and as, its result is fetched. */
bool tw_is_lazy(const tw_generator *self, const tw_op *op);
void tw_hold(tw_generator *self, const tw_value *value, tw_tile tile);
void tw_hold_scalar(tw_generator *self, const tw_value *value, tw_register name);
tw_tile tw_fetch(tw_generator *self, tw_value *value, const tw_layout *layout);
/* `value` broadcast to the shape of `shaped`. */
tw_tile tw_fetch_broadcast(tw_generator *self, tw_value *value, tw_type shaped, const tw_layout *layout);
tw_register tw_scalar_of(tw_generator *self, tw_value *value);
/* The tile in `layout` whose element at each index is that of `value` at the index's image. */
tw_tile tw_fetch_mapped(tw_generator *self, tw_value *value, const tw_bit_map *map, const tw_layout *layout);
/* What is fetched within a scope is forgotten at its end. */
int tw_open_scope(tw_generator *self);
void tw_close_scope(tw_generator *self, int outer);

/* The exclusive or of the contributions of this thread's set bits. */
tw_register tw_thread_sum(tw_generator *self, const uint32_t contributions[TW_THREAD_BITS]);
/* This thread's share of the index, under `mask`, with those bits moved together. */
tw_register tw_thread_bits(tw_generator *self, const tw_layout *layout, uint32_t mask);
/* Whether this thread is the first among those, of the low `thread_bits`, that hold its elements; NULL if all are. */
tw_register tw_is_first_holder(tw_generator *self, const tw_layout *layout, int thread_bits);

/* ---- shared.c: tiles in shared memory ---- */

void tw_barrier(tw_generator *self);
/* Where paths meet, assume that any of the scratch may be in use. */
void tw_forget_scratch(tw_generator *self);
/* Claim scratch, write it, publish it, and then read it. */
tw_register tw_claim_scratch(tw_generator *self, int bytes);
void tw_publish_scratch(tw_generator *self);
void tw_write_shared(tw_generator *self, const tw_shared *shared, const tw_tile *tile, tw_part part, int thread_bits);
/* Fills the registers of `part`, keeping any that earlier parts gave to other threads. */
void tw_read_shared(tw_generator *self, const tw_shared *shared, tw_tile *tile, tw_part part);

/* ---- convert.c ---- */

tw_tile tw_convert(tw_generator *self, const tw_tile *tile, const tw_layout *layout);
/* The same tile, when only each element's first holder has it yet. */
tw_tile tw_share(tw_generator *self, const tw_tile *tile);
/* The elements of `table` at these run-time indices. */
tw_tile tw_look_up(tw_generator *self, const tw_tile *table, const tw_tile *indices);

/* ---- elementwise.c, mathematics.c, foreign.c ---- */

tw_tile tw_emit_elementwise(tw_generator *self, const tw_op *op, const tw_layout *layout);
/* exp, log, sin and the like, of one f32. */
tw_register tw_emit_function(tw_generator *self, tw_opcode opcode, tw_register operand);
tw_register tw_emit_precise_exp(tw_ptx *ptx, tw_register x);
tw_register tw_emit_call(tw_generator *self, const tw_op *op, const tw_register *operands);
/* True the first time that it is asked about `name`. */
bool tw_needs_declaring(tw_generator *self, const char *name);
/* The generic address of a copy of `text` in the module. */
tw_register tw_string_address(tw_generator *self, const char *text);
void tw_emit_extern(tw_generator *self, const tw_op *op);
void tw_emit_assembly(tw_generator *self, const tw_op *op);
void tw_emit_print(tw_generator *self, const tw_op *op);
void tw_emit_assert(tw_generator *self, const tw_op *op);

/* ---- reports.c ---- */

void tw_emit_fault(tw_generator *self, const tw_op *op);

/* ---- ranks.c, waits.c ---- */

tw_register tw_world_table(tw_generator *self);
/* The low `width` bits of one of the table's unchanging words. */
tw_register tw_world_word(tw_generator *self, int width, int word);
tw_register tw_peer_address(tw_generator *self, tw_register address, tw_register rank);
/* Whether this is the thread that acts for the program. */
tw_register tw_is_leader(tw_generator *self);
/* Stall unless these bytes are in the heap and there is such a rank. */
void tw_check_reach(tw_generator *self, const tw_op *op, tw_register address, tw_register bytes, tw_register rank);
/* Jump, never to return, to the block that posts a tw_stall with these members. */
void tw_stall_here(tw_generator *self, const tw_op *op, int kind, tw_register address, tw_register wanted,
                   tw_register seen, tw_register is_overdue);
void tw_emit_stall_block(tw_generator *self);
void tw_emit_world(tw_generator *self, const tw_op *op);
void tw_emit_service(tw_generator *self, const tw_op *op);
void tw_emit_wait(tw_generator *self, const tw_op *op, tw_register cell, tw_register wanted);
void tw_emit_rank_barrier(tw_generator *self, const tw_op *op);
/* At the end of a program: from now on it counts as having arrived. */
void tw_leave_barriers(tw_generator *self);

/* ---- collectives.c, scan.c ---- */

/* Run the op's region on scalars. A combiner has `right`; a map has none. */
void tw_apply_region(tw_generator *self, const tw_op *op, const tw_register *left, const tw_register *right,
                     tw_register *results);
/* The planned layout of whichever operand has one, and all the operands in a layout. */
tw_layout tw_layout_of_operands(const tw_generator *self, const tw_op *op);
tw_tile *tw_fetch_operands(tw_generator *self, const tw_op *op, const tw_layout *layout);
/* `mode` is "bfly", "up", "down" or "idx". */
tw_register tw_exchange(tw_generator *self, int width, const char *mode, tw_register value, const char *lane);
void tw_emit_reduce(tw_generator *self, const tw_op *op);
void tw_emit_scan(tw_generator *self, const tw_op *op);
void tw_emit_map(tw_generator *self, const tw_op *op);
void tw_emit_gather(tw_generator *self, const tw_op *op);
void tw_emit_histogram(tw_generator *self, const tw_op *op);

/* ---- addresses.c, memory.c, unaligned.c, atomics.c: global memory ---- */

/* The addresses and predicates of one thread's elements of a view, computed as they are asked for. */
typedef struct tw_addresses {
    const tw_op *op;
    tw_view view;
    tw_tile offsets, mask; /* without registers when the view has none */
    tw_register start;
    tw_register strides[TW_MAX_RANK];                  /* in bytes; NULL when they fit an immediate */
    tw_register below[TW_MAX_RANK], room[TW_MAX_RANK]; /* begin and end, less the thread's coordinate; or NULL */
    tw_tile rows, tests[TW_MAX_RANK];                  /* what has been computed so far */
    uint32_t row_mask;
} tw_addresses;

tw_addresses tw_address_view(tw_generator *self, const tw_op *op, const tw_layout *layout);
/* A register and a constant that add up to the element's address. */
tw_register tw_address_of(tw_generator *self, tw_addresses *addresses, uint32_t index, int64_t *constant);
/* Whether the element is live, leaving `ignored_axis` (or -1) out of account; NULL if it always is. */
tw_register tw_is_live(tw_generator *self, tw_addresses *addresses, uint32_t index, int ignored_axis);
/* Whether the interval on `axis` has begun by the thread's coordinate `low`, and not ended by `high`; or NULL. */
tw_register tw_is_within(tw_generator *self, const tw_addresses *addresses, int axis, uint32_t low, uint32_t high);
/* The register bits of `layout` that make up a run of at most `run` elements along `axis`. */
uint32_t tw_run_mask(tw_type type, int axis, int run, const tw_layout *layout);
tw_vector tw_pack_run(tw_generator *self, const tw_tile *tile, uint32_t index, uint32_t run_mask);
void tw_unpack_run(tw_generator *self, tw_tile *tile, uint32_t index, uint32_t run_mask, const tw_vector *vector);
tw_layout tw_layout_of_access(const tw_generator *self, const tw_op *op);
/* Pass a barrier if `op` could race with an earlier access by another thread of the program. */
void tw_order_access(tw_generator *self, const tw_op *op);

/* What the view holds, whatever the op would do with it. */
tw_tile tw_load_tile(tw_generator *self, const tw_op *op, const tw_layout *layout);
/* For a grain that can shift, in a layout with 16-byte runs along `axis`. */
tw_tile tw_load_unaligned(tw_generator *self, const tw_op *op, const tw_layout *layout, int axis);
void tw_emit_prefetch(tw_generator *self, const tw_op *op);
void tw_emit_load(tw_generator *self, const tw_op *op);
void tw_emit_store(tw_generator *self, const tw_op *op);
void tw_emit_atomic(tw_generator *self, const tw_op *op);

/* ---- slots.c, copies.c, bulk.c: the two ends of a ring ---- */

void tw_initialise_rings(tw_generator *self, bool is_paired);
void tw_await_barrier(tw_generator *self, tw_register address, int offset, tw_register phase);
/* Start a role's view of the rings. */
void tw_start_rings(tw_generator *self, bool is_producer);
tw_slot *tw_slot_of(tw_generator *self, const tw_staged *staged);
/* The next slot of the load's ring. */
tw_slot *tw_take_slot(tw_generator *self, const tw_staged *staged);
/* Wait until the slot is full or, for the producer, empty. */
void tw_await_slot(tw_generator *self, const tw_staged *staged, bool until_empty);
void tw_release_slot(tw_generator *self, const tw_staged *staged, tw_register barrier, tw_register condition);
void tw_emit_meeting(tw_generator *self, const tw_op *op);
void tw_unload_slot(tw_generator *self, const tw_staged *staged);
/* False if the fill would rather compute its offsets and mask itself than be given them in `layout`. */
bool tw_layout_of_fill(const tw_generator *self, const tw_staged *staged, tw_layout *layout);
/* NULL if it always can. */
tw_register tw_can_copy_in_bulk(tw_generator *self, const tw_staged *staged);
/* For the ring's keeper. Waits until the slot is empty, and may then jump to the label `done`. */
void tw_copy_in_bulk(tw_generator *self, const tw_staged *staged, tw_register can, int done);
void tw_emit_fill(tw_generator *self, const tw_staged *staged);

/* ---- dot.c, warpgroup.c, flights.c ---- */

void tw_emit_dot(tw_generator *self, const tw_op *op);
/* Copy out the operands of the loop's dots that it does not change. */
void tw_place_residents(tw_generator *self, const tw_op *loop);
/* The four words that hold 16 rows of a first operand, from `index` on. */
void tw_pack_fragment(tw_generator *self, const tw_tile *tile, uint32_t index, uint32_t eighth_row,
                      tw_register words[4]);
const char *tw_matrix_type(tw_type type);
/* The registers that the dot will sum into, holding what it starts from. */
tw_tile tw_warpgroup_sums(tw_generator *self, const tw_op *op);
/* If the first operand has no address, it is `first`. */
void tw_multiply_in_warpgroups(tw_generator *self, const tw_op *op, const tw_shared operands[2], const tw_tile *first,
                               const tw_tile *sums, bool reads_scratch);
bool tw_operand_is_copied(const tw_generator *self, const tw_op *op, int side);

/* Wait for running dots: all; or those that make `value`, that read scratch, or that the last trip left. */
void tw_land_all(tw_generator *self);
void tw_land_value(tw_generator *self, const tw_value *value);
void tw_land_scratch_readers(tw_generator *self);
void tw_land_last_trip(tw_generator *self);
/* Release the slot as soon as no dot reads it. */
void tw_finish_with_slot(tw_generator *self, tw_staged *staged);
void tw_take_turn(tw_generator *self);
void tw_yield_turn(tw_generator *self);
/* Around the consumers' code, if any loop takes turns. */
void tw_start_turns(tw_generator *self);
void tw_finish_turns(tw_generator *self);
/* Before a loop, at the start and the end of its body, and after it. */
void tw_prepare_flights(tw_generator *self, const tw_op *loop);
void tw_resume_flights(tw_generator *self);
void tw_suspend_flights(tw_generator *self);
void tw_finish_flights(tw_generator *self);

/* ---- control.c, kernel.c ---- */

/* Fills in `output`; but only its `launch` if that needs too much shared memory. */
void tw_write_kernel(const tw_plan *plan, tw_thrift thrift, bool is_persistent, tw_cuda_output *output);
/* All but the yield. */
void tw_emit_region(tw_generator *self, const tw_region *region);

#endif
