/* builder.h: write a kernel op by op, under the language's rules for promotion and broadcasting.
 *
 * A call that breaks a rule returns NULL (or false) and records the error with the current source position. The
 * first error sticks and later calls fail too, so a program may check once, at tw_builder_finish.
 */
#ifndef TILEWRIGHT_BUILDER_H
#define TILEWRIGHT_BUILDER_H

#include <tilewright/ir.h>

TW_BEGIN_DECLARATIONS

typedef struct tw_builder tw_builder;
typedef struct tw_value tw_value; /* owned by the builder */

typedef enum tw_rounding { TW_ROUND_DEFAULT, TW_ROUND_NEAREST_EVEN, TW_ROUND_TO_ZERO } tw_rounding;
typedef enum tw_precision { TW_PRECISION_IEEE, TW_PRECISION_TF32, TW_PRECISION_TF32X3 } tw_precision;
typedef enum tw_ordering { TW_ACQUIRE_RELEASE, TW_ACQUIRE, TW_RELEASE, TW_RELAXED } tw_ordering;
typedef enum tw_scope { TW_SCOPE_DEVICE, TW_SCOPE_PROGRAM, TW_SCOPE_SYSTEM } tw_scope;
typedef enum tw_eviction { TW_EVICT_NORMAL, TW_EVICT_FIRST, TW_EVICT_LAST } tw_eviction;

typedef enum tw_hint {
    TW_HINT_MULTIPLE_OF, /* these three are believed only as far as Triton believes them */
    TW_HINT_CONTIGUOUS,
    TW_HINT_CONSTANT,
    TW_HINT_AT_LEAST, /* these two bound an integer scalar of any type but u64 */
    TW_HINT_AT_MOST,
    TW_HINT_ALIGNED /* a multiple that is always relied on */
} tw_hint;

typedef enum tw_cache {
    TW_CACHE_DEFAULT,
    TW_CACHE_ALL_LEVELS,   /* .ca */
    TW_CACHE_GLOBAL_LEVEL, /* .cg */
    TW_CACHE_STREAMING,    /* .cs */
    TW_CACHE_VOLATILE,     /* .cv */
    TW_CACHE_WRITE_BACK,   /* .wb */
    TW_CACHE_WRITE_THROUGH /* .wt */
} tw_cache;

typedef enum tw_atomic {
    TW_ATOMIC_ADD,
    TW_ATOMIC_MIN,
    TW_ATOMIC_MAX,
    TW_ATOMIC_AND,
    TW_ATOMIC_OR,
    TW_ATOMIC_XOR,
    TW_ATOMIC_EXCHANGE,
    TW_ATOMIC_COMPARE_EXCHANGE
} tw_atomic;

typedef enum tw_comparison {
    TW_COMPARE_EQ,
    TW_COMPARE_NE,
    TW_COMPARE_GT,
    TW_COMPARE_LE,
    TW_COMPARE_LT,
    TW_COMPARE_GE
} tw_comparison;

/* What a program may ask of the ranks, with the operands of each. Memory of another rank is named by the matching
 * address in this rank's heap. A signal is an integer of 32 or 64 bits. */
typedef enum tw_service {
    TW_SERVICE_REACH,         /* address, rank: stop the kernel unless this process maps that memory */
    TW_SERVICE_WAIT,          /* signal, wanted */
    TW_SERVICE_SET,           /* signal, value[, rank]: after all the program's earlier accesses, puts included */
    TW_SERVICE_ADD,           /* likewise; with no rank, the signal may be any memory */
    TW_SERVICE_PUT,           /* to, from, bytes, rank */
    TW_SERVICE_GET,           /* to, from, bytes, rank */
    TW_SERVICE_QUIET,         /* earlier stores and puts are visible everywhere before later ones */
    TW_SERVICE_RANK_BARRIER,  /* of one program on each rank */
    TW_SERVICE_WORLD_BARRIER, /* of all unfinished programs on all ranks */
    TW_SERVICE_GRID_BARRIER   /* of all unfinished programs of this launch */
} tw_service;

/* Options of a memory access. NULL, or all zeros, gives the language's defaults. */
typedef struct tw_access {
    tw_cache cache;
    tw_eviction eviction;
    bool is_volatile;
    tw_ordering ordering; /* atomics only */
    tw_scope scope;       /* atomics only */
} tw_access;

/* The microscaling formats of a factor's elements. Two of TW_MX_E2M1 share a byte, with the first in its low bits. */
typedef enum tw_mx_format { TW_MX_E2M1, TW_MX_E4M3, TW_MX_E5M2, TW_MX_BF16, TW_MX_F16 } tw_mx_format;

typedef struct tw_scaled_factor {
    tw_value *values; /* of the format's type, or its bits in another */
    /* [M,G] or [N,G], each for K/G neighbours along K. A float, or an integer that stands for 2^(scale - 127). */
    tw_value *scales_or_null;
    tw_mx_format format;
    bool packs_across_depth; /* a byte of TW_MX_E2M1 holds neighbours along M or N, not along K */
} tw_scaled_factor;

/* How a loop should be compiled. None changes a result, and zeros leave the choice to the compiler. */
typedef struct tw_loop_options {
    int unroll;                     /* so many trips at a time; 1 forbids unrolling */
    bool disable_licm;              /* leave in the loop the tiles of floats that it does not change */
    bool flatten;                   /* pipeline it as one loop with those inside it */
    bool warp_specialise;           /* let some warps load while others compute */
    bool disallow_acc_multi_buffer; /* keep one copy of a dot's accumulator */
} tw_loop_options;

/* ---- The builder ---- */

TW_API tw_builder *tw_builder_create(const char *kernel_name);
TW_API void tw_builder_destroy(tw_builder *builder);
/* The first error, or NULL. */
TW_API const tw_error *tw_builder_error(const tw_builder *builder);
/* The source position of the ops built from now on. */
TW_API void tw_builder_locate(tw_builder *builder, const char *file, int line, int column);
/* The verified kernel, which the caller owns. The builder must still be destroyed. */
TW_API tw_function *tw_builder_finish(tw_builder *builder, tw_error *error);

TW_API tw_type tw_value_type(const tw_value *value);

/* ---- Leaves ---- */

TW_API tw_value *tw_build_parameter(tw_builder *builder, const char *name, tw_type type);

/* A literal is a number as written in source. Beside a typed operand of its own kind or a higher one (bool < integer
 * < float) it takes that operand's type; anywhere else, the first of bool, i32, u32, i64, u64, f32, f64 that fits.
 * Literals belong to no region, so they may be used anywhere. */
TW_API tw_value *tw_build_bool(tw_builder *builder, bool value);
TW_API tw_value *tw_build_integer(tw_builder *builder, int64_t value);
TW_API tw_value *tw_build_unsigned(tw_builder *builder, uint64_t value);
TW_API tw_value *tw_build_float(tw_builder *builder, double value);
/* A scalar or literal as a value of `type`, of any shape. A literal converts directly, not through its own type. */
TW_API tw_value *tw_build_full(tw_builder *builder, tw_value *value, tw_type type);

TW_API tw_value *tw_build_program_id(tw_builder *builder, int axis);
TW_API tw_value *tw_build_program_count(tw_builder *builder, int axis);
/* The i32 tile start, start + 1, ..., end - 1. */
TW_API tw_value *tw_build_range(tw_builder *builder, int64_t start, int64_t end);

/* ---- Elementwise ---- */

/* Promote, broadcast and apply the named operation.
 *   one operand:  neg not abs exp exp2 log log2 sin cos tanh erf sqrt sqrt_rn rsqrt floor ceil
 *   two operands: add sub mul truediv intdiv rem div_rn mulhi and or xor shl shr eq ne lt le gt ge
 *                 min max (a NaN is ignored) min_nan max_nan (a NaN wins)
 *   three:        fma select (condition first)
 * `add` and `sub` also move a pointer by an integer. `intdiv` truncates, and `rem` has the dividend's sign. */
TW_API tw_value *tw_build_elementwise(tw_builder *builder, const char *name, tw_value *const *operands, int count);
/* Convert to the element type of `type`, whose shape is ignored. */
TW_API tw_value *tw_build_cast(tw_builder *builder, tw_value *value, tw_type type, tw_rounding rounding);
TW_API tw_value *tw_build_bitcast(tw_builder *builder, tw_value *value, tw_type type);
/* A pure function of CUDA's mathematics library, by its name there less `__nv_`: "powf", "erfinv", "fast_expf".
 * The operands are broadcast but not converted. */
TW_API tw_value *tw_build_library_call(tw_builder *builder, const char *symbol, tw_value *const *operands, int count,
                                       tw_scalar result);
/* Inline PTX, applied to `pack` elements at a time. */
TW_API bool tw_build_assembly(tw_builder *builder, const char *text, const char *constraints, bool is_pure, int pack,
                              tw_value *const *operands, int operand_count, const tw_type *result_types,
                              tw_value **results, int result_count);
/* `value` with a promise about it, one amount for each axis (or one for a scalar). */
TW_API tw_value *tw_build_hint(tw_builder *builder, tw_value *value, tw_hint hint, const int32_t *amounts, int count);
/* A promise that `condition` holds here, in every element. Only later ops rely on it; a checked kernel tests it. */
TW_API bool tw_build_assume(tw_builder *builder, tw_value *condition);

/* ---- Shapes ---- */

/* Broadcast as NumPy does, adding leading axes if need be. */
TW_API tw_value *tw_build_broadcast(tw_builder *builder, tw_value *value, const int32_t *shape, int rank);
TW_API tw_value *tw_build_reshape(tw_builder *builder, tw_value *value, const int32_t *shape, int rank);
/* Axis i of the result is axis order[i] of `value`. */
TW_API tw_value *tw_build_transpose(tw_builder *builder, tw_value *value, const int32_t *order, int rank);
TW_API tw_value *tw_build_concatenate(tw_builder *builder, tw_value *first, tw_value *second, int axis);
/* result[i] = value[starts + i * steps] on every axis. Starts are integer scalars; steps may be negative. A slice
 * that leaves the tile is an error if its start is a constant, and is moved back inside otherwise. */
TW_API tw_value *tw_build_slice(tw_builder *builder, tw_value *value, tw_value *const *starts, const int32_t *sizes,
                                const int32_t *steps, int rank);
/* Pick along `axis`. An index out of range gives an unspecified element of `value`. */
TW_API tw_value *tw_build_gather(tw_builder *builder, tw_value *value, tw_value *indices, int axis);
TW_API tw_value *tw_build_histogram(tw_builder *builder, tw_value *value, tw_value *mask_or_null, int bins);

/* ---- Matrix products ---- */

/* `result` chooses between f16 and f32 for f16 and 8-bit float operands. Integers may differ in type; their product has
 * the wider type, at least i32, unless `result` names another integer of 32 or 64 bits. Otherwise it is ignored. */
TW_API tw_value *tw_build_dot(tw_builder *builder, tw_value *left, tw_value *right, tw_value *accumulator_or_null,
                              tw_precision precision, tw_scalar result);
/* The same, where a matrix unit that sums 8-bit floats in less than f32 may do so for at most `imprecise_terms`
 * products at a time. With 0 there is no bound, as for tw_build_dot. */
TW_API tw_value *tw_build_bounded_dot(tw_builder *builder, tw_value *left, tw_value *right,
                                      tw_value *accumulator_or_null, tw_precision precision, tw_scalar result,
                                      int imprecise_terms);
/* The f32 product of microscaled factors. `fast_math` promises that no integer scale is 255, which stands for NaN. */
TW_API tw_value *tw_build_dot_scaled(tw_builder *builder, tw_scaled_factor left, tw_scaled_factor right,
                                     tw_value *accumulator_or_null, bool fast_math);

/* ---- Memory and other effects ---- */

/* A mask holds bools, or integers that count where they are not zero. The pointers broadcast against it, and against
 * the values of an atomic. Masked-off elements touch no memory, and read as `other`, or as zero without one. */
TW_API tw_value *tw_build_load(tw_builder *builder, tw_value *pointer, tw_value *mask_or_null, tw_value *other_or_null,
                               const tw_access *access);
TW_API bool tw_build_store(tw_builder *builder, tw_value *pointer, tw_value *value, tw_value *mask_or_null,
                           const tw_access *access);
/* Returns the old contents. `expected_or_null` is for TW_ATOMIC_COMPARE_EXCHANGE. */
TW_API tw_value *tw_build_atomic(tw_builder *builder, tw_atomic kind, tw_value *pointer, tw_value *value,
                                 tw_value *expected_or_null, tw_value *mask_or_null, const tw_access *access);
/* The program's earlier accesses complete before its later ones begin. */
TW_API bool tw_build_barrier(tw_builder *builder);
TW_API bool tw_build_print(tw_builder *builder, const char *prefix, tw_value *const *values, int count, bool hex);
TW_API bool tw_build_assert(tw_builder *builder, tw_value *condition, const char *message);

/* Call a function, once, on scalars. `library` is a shared object for the CPU, and PTX or a cubin for CUDA. Several
 * results are the members of a struct. A pure function writes nothing, so its call may be dropped. */
TW_API bool tw_build_extern(tw_builder *builder, const char *library, const char *symbol, bool is_pure,
                            tw_value *const *operands, int operand_count, const tw_type *result_types,
                            tw_value **results, int result_count);

/* ---- Ranks: see dist.h ---- */

/* With an axis of -1, in the whole world; else along that axis of the mesh. */
TW_API tw_value *tw_build_rank(tw_builder *builder, int axis);
TW_API tw_value *tw_build_rank_count(tw_builder *builder, int axis);
/* The number of one of the program's `count` threads, a power of 2. A scalar that depends on it is each thread's own.
 */
TW_API tw_value *tw_build_thread_id(tw_builder *builder, int count);
/* The scalar `value`, as that thread has it. */
TW_API tw_value *tw_build_shuffle(tw_builder *builder, tw_value *value, tw_value *thread);
/* The place in the heap of `rank`, which must share this node, that matches `pointer` in this rank's. */
TW_API tw_value *tw_build_peer(tw_builder *builder, tw_value *pointer, tw_value *rank);
/* Block until the signal compares so with `wanted`, and give its value. Later accesses see all that preceded it. */
TW_API tw_value *tw_build_wait(tw_builder *builder, tw_value *signal, tw_comparison comparison, tw_value *wanted);
/* Any service from TW_SERVICE_SET on. */
TW_API bool tw_build_service(tw_builder *builder, tw_service service, tw_value *const *operands, int count);

/* ---- Ops with regions ----
 *
 * A tw_begin_ call opens a region, in which the following ops are built, and fills `arguments` with the values that
 * the region receives. tw_end closes the innermost one. Values built in a region are not visible after it. */

/* Python's range(start, stop, step); a step of zero runs no trip. Arguments: the index, then one for each carried
 * value. Yields: the next carried values. `stages` is the pipelining depth, or 0 for the kernel's own. */
TW_API bool tw_begin_for(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step, int stages,
                         tw_value *const *initial, int count, tw_value **arguments);
/* A loop that runs at least once. Arguments: the carried values. Yields: their next values, then a scalar that says
 * whether to run again. Results: the last carried values yielded. */
TW_API bool tw_begin_repeat(tw_builder *builder, tw_value *const *initial, int count, tw_value **arguments);
/* For the innermost open op, which must be a loop. */
TW_API bool tw_set_loop_options(tw_builder *builder, tw_loop_options options);
/* Arguments: `count` left scalars, then `count` right scalars. Yields: their combination. */
TW_API bool tw_begin_reduce(tw_builder *builder, tw_value *const *tiles, int count, int axis, tw_value **arguments);
TW_API bool tw_begin_scan(tw_builder *builder, tw_value *const *tiles, int count, int axis, bool reverse,
                          tw_value **arguments);
/* Arguments: one scalar from each tile. Yields: any number of scalars, each an element of one result. */
TW_API bool tw_begin_map(tw_builder *builder, tw_value *const *tiles, int count, tw_value **arguments);
/* `results` needs room for `count` values. */
TW_API bool tw_end(tw_builder *builder, tw_value *const *yields, int count, tw_value **results);

/* Opens the branch taken when `condition`, which has one element, is not zero. */
TW_API bool tw_begin_if(tw_builder *builder, tw_value *condition);
/* Go on at the end of either branch of the innermost `if`; may be called any number of times. */
TW_API bool tw_enter_branch(tw_builder *builder, bool taken);
TW_API bool tw_end_if(tw_builder *builder, tw_value *const *taken, tw_value *const *otherwise, int count,
                      tw_value **results);

/* Drop the innermost open op and all that was built in it: for trial runs of a loop body. */
TW_API bool tw_abandon(tw_builder *builder);

TW_END_DECLARATIONS

#endif
