/* emitter.h: the state of printing PTX, and what its files ask of each other.
 *
 * Ops are printed once, in order. Each finds its operands in the registers or the shared memory where the GPU passes
 * have put them, and adds no barrier, wait or conversion of its own.
 */
#ifndef TW_CUDA_EMITTER_H
#define TW_CUDA_EMITTER_H

#include "cuda/cuda.h"
#include "cuda/ptx.h"
#include "gpu/queries.h"
#include "gpu/transfer.h"

enum { TW_LANE_BITS = 5 };

/* The hardware's numbered barriers. Ping-pong has two. */
enum { TW_BLOCK_BARRIER, TW_CONSUMER_BARRIER, TW_PRODUCER_BARRIER, TW_TURN_BARRIERS };

/* One thread's share of a tile. A scalar is a tile with no index bits. */
typedef struct tw_tile {
    tw_layout layout;
    uint32_t register_mask;
    int count, width; /* of the registers; bits in an element */
    tw_register *registers;
} tw_tile;

/* The registers of a value in shared memory. A buffer uses only the first. A stage also has its "full" mbarrier,
 * or 0 if it is none, and the parity of its lap. */
enum { TW_SHARED_ADDRESS, TW_SHARED_MBARRIER, TW_SHARED_PARITY, TW_SHARED_REGISTERS };

/* The elements whose index, under `mask`, equals `value`. */
typedef struct tw_part {
    uint32_t mask, value;
    tw_word_order order;
} tw_part;

/* What the module declares, and what its launch must pass. */
typedef struct tw_module_needs {
    TW_LIST(const char *) declared, files;
    tw_text library;
    tw_register world, *stall_inputs; /* made when first needed */
    tw_cuda_launch launch;
} tw_module_needs;

typedef struct tw_emitter {
    tw_arena *arena;
    tw_ptx *ptx;
    const tw_gpu *gpu;
    tw_module_needs *needs;
    tw_tile *tiles;              /* by value id */
    const tw_op *made_early;     /* a sine or cosine yet to come, which was printed with its partner; or NULL */
    const bool *is_half_product; /* by op id: a mul or a mulhi whose other half is wanted too */
    int line;

    /* The threads being printed for. */
    int thread_bits, barrier;
    tw_register thread, warp_start; /* the thread's number among them; and lane 0's, known to be uniform, or NULL */
    tw_register trip;               /* the thread bits from `thread_bits` on, in a loop that has them */
    bool is_divergent;              /* each thread goes its own way, as in a combiner */
    tw_register packed_ids[3], own_shared; /* of a program that shares its block; else NULL */
    bool has_mma;                          /* anywhere in the kernel */
} tw_emitter;

/* ---- values.c: tiles in registers ---- */

tw_tile tw_empty_tile(tw_emitter *self, const tw_layout *layout, int width);
tw_tile tw_fresh_tile(tw_emitter *self, const tw_layout *layout, int width);
/* New registers, as many as `value` needs. */
tw_tile tw_registers_for(tw_emitter *self, const tw_value *value);
/* The register of the element with this index; its thread bits are ignored. */
static inline tw_register *tw_element(const tw_tile *tile, uint32_t index) {
    return &tile->registers[tw_extract_bits(index, tile->register_mask)];
}

void tw_hold(tw_emitter *self, const tw_value *value, tw_tile tile);
void tw_hold_scalar(tw_emitter *self, const tw_value *value, tw_register name);
tw_tile tw_tile_of(tw_emitter *self, const tw_value *value);
tw_register tw_scalar_of(tw_emitter *self, const tw_value *value);
tw_tile *tw_operand_tiles(tw_emitter *self, const tw_op *op);
tw_layout tw_working_layout(const tw_op *op);
/* The tile in `layout` whose element at each index is that of `value` at the index's image. */
tw_tile tw_renamed(tw_emitter *self, const tw_value *value, const tw_bit_map *map, const tw_layout *layout);
/* An iota, or an op that only moves bits of the index. */
void tw_emit_rearrangement(tw_emitter *self, const tw_op *op);

/* The exclusive or of the contributions of this thread's set bits. */
tw_register tw_thread_sum(tw_emitter *self, const uint32_t contributions[TW_THREAD_BITS]);
/* This thread's share of the index, under `mask`, with those bits moved together. */
tw_register tw_thread_bits(tw_emitter *self, const tw_layout *layout, uint32_t mask);
/* Whether the thread's number has none of these bits; NULL if there are none. */
tw_register tw_lacks_bits(tw_emitter *self, uint32_t bits);
/* Whether this thread is the first among those that hold its elements; NULL if all are. */
tw_register tw_is_first_holder(tw_emitter *self, const tw_layout *layout);
/* Of the program that the block runs, and of the grid. */
tw_register tw_program_id(tw_emitter *self, int axis);
tw_register tw_program_count(tw_emitter *self, int axis);

/* ---- shuffles.c, shared.c ---- */

/* `mode` is "bfly", "up", "down" or "idx". */
tw_register tw_shuffle_lanes(tw_emitter *self, int width, const char *mode, tw_register value, const char *lane);
void tw_emit_convert_op(tw_emitter *self, const tw_op *op);

/* `is_converged` says that all the lanes of the warp are here. */
void tw_write_shared(tw_emitter *self, const tw_value *buffer, const tw_tile *tile, tw_part part, bool is_converged);
/* Fills the registers of `part`, keeping any that earlier parts gave to other threads. */
void tw_read_shared(tw_emitter *self, const tw_value *buffer, tw_tile *tile, tw_part part);
/* The address of a byte of the kernel's shared memory. */
tw_register tw_shared_address(tw_emitter *self, int offset);
void tw_emit_shared_op(tw_emitter *self, const tw_op *op);

/* ---- elementwise.c, mathematics.c, foreign.c, reports.c ---- */

bool *tw_find_half_products(const tw_function *function);
void tw_emit_elementwise(tw_emitter *self, const tw_op *op);
/* exp, log, sin and the like, of one f32. */
tw_register tw_emit_function(tw_emitter *self, tw_opcode opcode, tw_register operand);
/* An f32 `div` in which several of a thread's elements have the same divisor. False if they do not. */
bool tw_divide_by_shared(tw_emitter *self, const tw_op *op, tw_tile *result);
/* `sin` or `cos`. */
void tw_emit_sine(tw_emitter *self, const tw_op *op);
tw_register tw_emit_precise_exp(tw_ptx *ptx, tw_register x);
bool tw_expands_inline(const tw_op *call);
tw_register tw_emit_call(tw_emitter *self, const tw_op *op, const tw_register *operands);
/* True the first time that it is asked about `name`. */
bool tw_needs_declaring(tw_emitter *self, const char *name);
/* The generic address of a copy of `text` in the module. */
tw_register tw_string_address(tw_emitter *self, const char *text);
void tw_emit_extern(tw_emitter *self, const tw_op *op);
void tw_emit_assembly(tw_emitter *self, const tw_op *op);
void tw_emit_print(tw_emitter *self, const tw_op *op);
void tw_emit_assert(tw_emitter *self, const tw_op *op);
void tw_emit_fault(tw_emitter *self, const tw_op *op);

/* ---- ranks/signals.c, ranks/waits.c, ranks/requests.c ---- */

tw_register tw_world_table(tw_emitter *self);
/* The low `width` bits of one of the table's unchanging words. */
tw_register tw_world_word(tw_emitter *self, int width, int word);
tw_register tw_peer_address(tw_emitter *self, tw_register address, tw_register rank);
/* Whether this is the thread that acts for the program. */
tw_register tw_is_leader(tw_emitter *self);
/* Stall unless these bytes are in the heap and there is such a rank. */
void tw_check_reach(tw_emitter *self, const tw_op *op, tw_register address, tw_register bytes, tw_register rank);
/* Jump, never to return, to the block that posts a tw_stall with these members. */
void tw_stall_here(tw_emitter *self, const tw_op *op, int kind, tw_register address, tw_register wanted,
                   tw_register seen, tw_register is_overdue);
void tw_emit_stall_block(tw_emitter *self);
void tw_emit_world(tw_emitter *self, const tw_op *op);
void tw_emit_service(tw_emitter *self, const tw_op *op);
void tw_emit_wait(tw_emitter *self, const tw_op *op, tw_register cell, tw_register wanted);
void tw_emit_rank_barrier(tw_emitter *self, const tw_op *op);
void tw_emit_leave_grid(tw_emitter *self);
/* Whether the rank is on another node. */
tw_register tw_is_far(tw_emitter *self, tw_register rank);
/* These are for one thread. The first takes the members of a tw_request. */
void tw_emit_request(tw_emitter *self, const tw_op *op, tw_service service, tw_register remote, tw_register local,
                     tw_register bytes, tw_register rank);
void tw_await_proxy(tw_emitter *self, const tw_op *op, tw_register served, tw_register number, tw_register rank);

/* ---- reduce.c, scan.c ---- */

/* Run the op's region on scalars. A combiner has `right`; a map has none. */
void tw_apply_region(tw_emitter *self, const tw_op *op, const tw_register *left, const tw_register *right,
                     tw_register *results);
void tw_emit_reduce(tw_emitter *self, const tw_op *op);
void tw_emit_scan(tw_emitter *self, const tw_op *op);
void tw_emit_map(tw_emitter *self, const tw_op *op);

/* ---- addresses.c, memory.c, unaligned.c, atomics.c: global memory ---- */

/* The addresses and predicates of one thread's elements of a view, computed as they are asked for. */
typedef struct tw_addresses {
    const tw_op *op;
    tw_view view;
    tw_layout layout;
    tw_tile offsets, mask; /* without registers when the view has none */
    tw_register start;
    tw_register strides[TW_MAX_RANK];                  /* in bytes; NULL when they fit an immediate */
    tw_register below[TW_MAX_RANK], room[TW_MAX_RANK]; /* begin and end, less the thread's coordinate; or NULL */
    tw_tile rows, tests[TW_MAX_RANK];                  /* what has been computed so far */
    uint32_t row_mask;
    tw_register late_base; /* if `start` is only a distance from it; else NULL */
    bool has_many_rows;    /* and feeds a dot: see tw_address_of */
} tw_addresses;

tw_addresses tw_address_view(tw_emitter *self, const tw_op *op);
/* A register and a constant that add up to the element's address. */
tw_register tw_address_of(tw_emitter *self, tw_addresses *addresses, uint32_t index, int64_t *constant);
/* Whether the element is live, leaving `ignored_axis` (or -1) out of account; NULL if it always is. */
tw_register tw_is_live(tw_emitter *self, tw_addresses *addresses, uint32_t index, int ignored_axis);
/* Whether the interval on `axis` has begun by the thread's coordinate `low`, and not ended by `high`; or NULL. */
tw_register tw_is_within(tw_emitter *self, const tw_addresses *addresses, int axis, uint32_t low, uint32_t high);
tw_vector tw_pack_run(tw_emitter *self, const tw_tile *tile, uint32_t index, uint32_t run_mask);
void tw_unpack_run(tw_emitter *self, tw_tile *tile, uint32_t index, uint32_t run_mask, const tw_vector *vector);

/* What the view of a load or a copy holds. */
tw_tile tw_load_tile(tw_emitter *self, const tw_op *op);
tw_tile tw_load_unaligned(tw_emitter *self, const tw_op *op);
void tw_emit_store(tw_emitter *self, const tw_op *op);
void tw_emit_prefetch(tw_emitter *self, const tw_op *op);
void tw_emit_atomic(tw_emitter *self, const tw_op *op);
const char *tw_scope_name(const tw_op *op);

/* ---- barriers.c, mbarrier.c, cp_async.c, tma.c ---- */

/* A barrier, a fence or a turn of ping-pong. */
void tw_emit_synchronisation(tw_emitter *self, const tw_op *op);
/* A predicate that holds in one lane of the warp, and always the same. */
tw_register tw_elect(tw_ptx *ptx);
void tw_emit_ring_op(tw_emitter *self, const tw_op *op);
void tw_emit_async_copy(tw_emitter *self, const tw_op *op);
void tw_emit_store_wait(tw_emitter *self);
/* In either direction. */
void tw_emit_tma_copy(tw_emitter *self, const tw_op *op);

/* ---- mma.c, wgmma.c ---- */

/* The register bits of a factor along K: those of one word, the one that picks among an instruction's two words, and
 * those that count instructions. */
typedef struct tw_depth_bits {
    uint32_t word, half, steps;
} tw_depth_bits;

tw_depth_bits tw_split_depth(const tw_emitter *self, const tw_op *mma, int side);
/* The four words that hold 16 rows of a first factor, from `index` on. */
void tw_pack_fragment(tw_emitter *self, const tw_tile *tile, tw_depth_bits depth, uint32_t index, uint32_t eighth_row,
                      tw_register words[4]);
/* The register bit of the sums that stands for an instruction's lower eight rows. */
uint32_t tw_eighth_row(const tw_op *mma);
const char *tw_matrix_type(tw_type type);
void tw_emit_mma(tw_emitter *self, const tw_op *op);
void tw_emit_wgmma(tw_emitter *self, const tw_op *op);

/* ---- control.c ---- */

/* All but the yield. */
void tw_emit_region(tw_emitter *self, const tw_region *region);

/* ---- versions.c ---- */

/* For the `.version` of a module with these instructions. */
const char *tw_isa_version(const tw_gpu *gpu, const char *body);

#endif
