/* routines.h: the code that is built once for each instruction set, and the two services that drive it.
 *
 * A micro-kernel thinks in words of the accumulator's size. A word holds one factor, or a group of narrower ones that
 * are neighbours along K, which is how the bf16, VNNI and AMX instructions take them. Strides here are in bytes.
 */
#ifndef TW_RUNTIME_CPU_ROUTINES_H
#define TW_RUNTIME_CPU_ROUTINES_H

#include "cpu/abi.h"
#include "cpu/cpu.h"

enum { TW_CACHE_LINE = 64 };

/* sum = addend + left x right - bias, for as many rows and vectors as the registers hold. */
typedef struct tw_block_product {
    const char *left, *right;
    const char *addend; /* or NULL */
    const char *bias;   /* one row; for an engine that `is_biased` */
    char *sum;
    long left_stride, right_stride, sum_stride; /* the addend's is the sum's */
    long depth;                                 /* in words */
    int rows, vectors;
} tw_block_product;

typedef struct tw_engine {
    void (*multiply)(const tw_block_product *block);
    void (*begin)(void), (*end)(void); /* around a product; may be NULL */
    tw_scalar factor;                  /* what the instructions multiply */
    int group;                         /* factors in a word */
    int rows, vectors;                 /* of the largest block */
    int depth_block;                   /* words of K that are packed at once */
    bool is_tiled;  /* takes exactly `rows` rows and a multiple of 16 words, and wants the left factor packed */
    bool is_biased; /* takes the left factor as unsigned, with 128 added */
} tw_engine;

/* Rows of `scalar`, converted to the engine's factors, grouped, and cut into panels `vectors` wide. Each row is padded
 * with zeros to a whole vector. */
typedef struct tw_packing {
    char *to;
    const char *from;
    long from_stride, panel_stride;
    long rows, columns;
    tw_scalar scalar;
    int group, vectors;
} tw_packing;

enum { TW_SKINNY_ROWS = 4 };

/* sum += left x right in f32, for a few rows; those past `rows` must still be readable. If the right factor is
 * contiguous along K, `depth` is whole vectors and `columns` a multiple of the f32 engine's `vectors`. Otherwise
 * `columns` is whole panels of that engine. */
typedef struct tw_skinny_product {
    const float *left[TW_SKINNY_ROWS];
    float *sum[TW_SKINNY_ROWS];
    const char *right;
    long right_stride; /* along its other axis */
    long rows, columns, depth;
    tw_scalar scalar; /* of the right factor: f32, f16 or bf16 */
    bool is_along_depth;
} tw_skinny_product;

/* to[i][j] = from[j][i] for a square of `side` elements. */
typedef struct tw_transposer {
    void (*transpose)(char *to, long to_stride, const char *from, long from_stride);
    int side;
} tw_transposer;

typedef struct tw_routines {
    int vector_bytes;
    const tw_engine *f32, *f64, *i32;
    void (*pack)(const tw_packing *packing);
    void (*copy_biased)(char *to, const char *from, long bytes); /* with 128 added to each */
    /* At least a vector's bytes, with copies of the element that `pattern` repeats. */
    void (*fill)(char *to, long bytes, uint64_t pattern);
    void (*multiply_skinny)(const tw_skinny_product *product);
    tw_transposer transposers[4]; /* by the log2 of an element's size */
} tw_routines;

extern const tw_routines tw_portable_routines; /* which are NEON's on AArch64 */
#ifdef __x86_64__
extern const tw_routines tw_avx2_routines, tw_avx512_routines;
extern const tw_engine tw_vnni_engine, tw_bf16_engine, tw_amx_bf16_engine, tw_amx_i8_engine;
#elif defined(__aarch64__)
extern const tw_engine tw_mmla_bf16_engine, tw_mmla_i8_engine;
#endif

const tw_routines *tw_routines_for(tw_isa isa);

/* ---- copy.c ---- */

/* to[i][j] = from[i][j], for elements of `bytes` bytes. */
typedef struct tw_plane_axis {
    long count, to, from;
} tw_plane_axis;

void tw_copy_plane(const tw_routines *routines, char *to, const char *from, int bytes, tw_plane_axis outer,
                   tw_plane_axis inner);
void tw_copy_tile(const tw_routines *routines, char *to, const char *from, int bytes, int rank,
                  const tw_cpu_axis *axes);

/* ---- dot.c ---- */

enum { TW_DOT_WORKSPACE_BYTES = 3 << 20 };

/* The last right factor that might be kept, for as long as memory is known not to change. It starts as zeros. */
typedef struct tw_kept_factor {
    tw_cpu_matrix factor;
    const tw_engine *engine;
    int scalar;
    bool is_packed, was_reused;
} tw_kept_factor;

void tw_multiply(tw_isa isa, char *workspace, const tw_cpu_product *product, tw_kept_factor *kept_or_null);
/* Make `pending` the sum of itself and `product` by lengthening its factors; false if they do not adjoin. */
bool tw_join_products(tw_cpu_product *pending, const tw_cpu_product *product);

#endif
