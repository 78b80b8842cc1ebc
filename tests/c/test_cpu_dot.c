/* test_cpu_dot.c: every engine that this processor runs, and AMX on a model of its instructions, against a plain loop.
 *
 * The factors are small integers, so every sum is exact. What a mask turns off is NaN, and the sums lie between
 * guards, so a stray read or write shows.
 */
#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/routines.h"

#ifdef __x86_64__
/* ---- AMX, as Intel's manual defines it for tiles of 16 rows of 64 bytes ---- */

static struct {
    bool is_configured;
    long products;
    union {
        uint16_t halves[32];
        int8_t bytes[64];
        float floats[16];
        int32_t integers[16];
    } tiles[8][16];
} model;

static void model_configure(const uint8_t *shapes) {
    bool is_full = shapes[0] == 1 && shapes[1] == 0;
    for (int tile = 0; tile < 16; tile++)
        is_full &= shapes[16 + 2 * tile] == (tile < 8 ? 64 : 0) && shapes[48 + tile] == (tile < 8 ? 16 : 0);
    model.is_configured = CHECK(is_full);
}

static void model_load(int tile, const char *address, long stride) {
    CHECK(model.is_configured);
    for (int row = 0; row < 16; row++)
        memcpy(&model.tiles[tile][row], address + row * stride, 64);
}

static void model_store(int tile, char *address, long stride) {
    for (int row = 0; row < 16; row++)
        memcpy(address + row * stride, &model.tiles[tile][row], 64);
}

static float from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void model_tdpbf16ps(int sum, int left, int right) {
    model.products++;
    for (int m = 0; m < 16; m++)
        for (int k = 0; k < 32; k++)
            for (int n = 0; n < 16; n++)
                model.tiles[sum][m].floats[n] += from_bf16(model.tiles[left][m].halves[k]) *
                                                 from_bf16(model.tiles[right][k / 2].halves[2 * n + k % 2]);
}

static void model_tdpbssd(int sum, int left, int right) {
    model.products++;
    for (int m = 0; m < 16; m++)
        for (int k = 0; k < 64; k++)
            for (int n = 0; n < 16; n++)
                model.tiles[sum][m].integers[n] +=
                    model.tiles[left][m].bytes[k] * model.tiles[right][k / 4].bytes[4 * n + k % 4];
}

#define TILE_CONFIGURE(shapes) model_configure((const uint8_t *)&(shapes))
#define TILE_RELEASE() (model.is_configured = false)
#define TILE_ZERO(tile) memset(model.tiles[tile], 0, sizeof model.tiles[tile])
#define TILE_LOAD(instruction, tile, address, stride) model_load(tile, address, stride)
#define TILE_STORE(tile, address, stride) model_store(tile, address, stride)
#define TILE_DOT(instruction, sum, left, right) model_##instruction(sum, left, right)
#include "runtime/cpu/amx.c" /* NOLINT(bugprone-suspicious-include): its engines replace the library's */
#endif

/* ---- Random products ---- */

enum { GUARD = 64 };

static uint64_t state = 1;

static long below(long limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (long)(state >> 33) % limit;
}

static long size_of(tw_scalar scalar) {
    return tw_element_bytes(tw_scalar_type(scalar));
}

static void put(char *data, long index, tw_scalar scalar, double value) {
    uint64_t bits = tw_is_float(tw_scalar_type(scalar)) ? tw_encode_float(scalar, value)
                                                        : (uint64_t)(isnan(value) ? 77 : (int64_t)value);
    memcpy(data + index * size_of(scalar), &bits, (size_t)size_of(scalar));
}

static void random_interval(long extent, long *begin, long *end) {
    *begin = below(6) ? 0 : below(extent + 1);
    *end = below(3) ? extent : below(extent + 1);
}

/* Row-major, column-major or neither. `values` receives the factor, dense. The caller frees the memory. */
static char *random_factor(tw_cpu_matrix *factor, tw_scalar scalar, long rows, long columns, int *values) {
    long layout = below(5), padding = below(2) * below(9);
    factor->row_stride = layout < 2 ? columns + padding : layout < 4 ? 1 : 2 * columns;
    factor->column_stride = layout < 2 ? 1 : layout < 4 ? rows + padding : 2;
    random_interval(rows, &factor->row_begin, &factor->row_end);
    random_interval(columns, &factor->column_begin, &factor->column_end);
    long count = (rows - 1) * factor->row_stride + (columns - 1) * factor->column_stride + 1;
    char *data = malloc((size_t)(count * size_of(scalar)));
    for (long row = 0; row < rows; row++)
        for (long column = 0; column < columns; column++) {
            bool is_live = row >= factor->row_begin && row < factor->row_end && column >= factor->column_begin &&
                           column < factor->column_end;
            int value = (int)(scalar == TW_I8 ? below(256) - 128 : below(15) - 7);
            values[row * columns + column] = is_live ? value : 0;
            put(data, row * factor->row_stride + column * factor->column_stride, scalar, is_live ? value : (double)NAN);
        }
    factor->data = (uintptr_t)data;
    return data;
}

static void check_product(tw_isa isa, char *workspace, tw_scalar scalar, long rows, long columns, long depth) {
    tw_scalar wide = scalar == TW_I8 ? TW_I32 : scalar == TW_F64 ? TW_F64 : TW_F32;
    tw_cpu_product product = {.rows = rows, .columns = columns, .scalar = (int)scalar};
    int *left = calloc((size_t)(rows * depth), sizeof(int)), *right = calloc((size_t)(depth * columns), sizeof(int));
    char *left_data = random_factor(&product.left, scalar, rows, depth, left);
    char *right_data = random_factor(&product.right, scalar, depth, columns, right);
    size_t bytes = (size_t)((rows * columns + 2L * GUARD) * size_of(wide));
    char *sum = calloc(4, bytes), *addend = sum + bytes, *expected = addend + bytes, *before = expected + bytes;
    long start = below(3); /* from zeros, from another tile, or in place */
    for (long index = 0; index < rows * columns + 2L * GUARD; index++) {
        long at = index - GUARD, initial = below(100), total = start ? initial : 0;
        bool is_guard = at < 0 || at >= rows * columns;
        for (long k = 0; k < depth && !is_guard; k++)
            total += (long)left[at / columns * depth + k] * right[k * columns + at % columns];
        put(addend, index, wide, (double)initial);
        put(sum, index, wide, is_guard ? -0.0 : start == 2 ? (double)initial : NAN);
        put(expected, index, wide, is_guard ? -0.0 : (double)total);
    }
    product.sum = (uintptr_t)(sum + GUARD * size_of(wide));
    product.addend = start == 2 ? product.sum : start ? (uintptr_t)(addend + GUARD * size_of(wide)) : 0;
    memset(workspace, 0xff, TW_DOT_WORKSPACE_BYTES);
    /* The right factor is packed as usual, then packed to be kept, and then taken as it is. */
    tw_kept_factor kept = {0};
    memcpy(before, sum, bytes);
    for (int turn = 0; turn < 3; turn++) {
        memcpy(sum, before, bytes);
        tw_multiply(isa, workspace, &product, &kept);
        CHECK_THAT(!memcmp(sum, expected, bytes), "%s: wrong %ldx%ldx%ld product of %s on turn %d", tw_isa_name(isa),
                   rows, columns, depth, tw_scalar_name(scalar), turn);
    }
    free(left);
    free(right);
    free(left_data);
    free(right_data);
    free(sum);
}

static void check_engines(tw_isa isa, char *workspace) {
    static const tw_scalar scalars[] = {TW_F32, TW_F64, TW_F16, TW_BF16, TW_I8};
    /* Each extent in turn crosses the blocks that it is cut into. */
    static const long limits[][3] = {{4, 200, 300}, {40, 70, 70},   {210, 20, 40},
                                     {12, 600, 20}, {35, 35, 1200}, {2, 9, 9000}};
    for (int kind = 0; kind < TW_COUNT(scalars); kind++)
        for (int round = 0; round < 8 * TW_COUNT(limits); round++) {
            const long *limit = limits[round % TW_COUNT(limits)];
            long rows = 1 + below(limit[0]), columns = 1 + below(limit[1]), depth = 1 + below(limit[2]);
            check_product(isa, workspace, scalars[kind], rows, tw_round_up(columns, below(2) ? 16 : 1),
                          tw_round_up(depth, below(2) ? 32 : 1));
        }
    /* Few of these are dense and whole, which is what it takes to go straight to the micro-kernel. */
    for (int round = 0; round < 600; round++)
        check_product(isa, workspace, TW_F32, 1 + below(20), 4L << below(5), 1 + below(20));
}

/* Changing the factor shows how much of it was kept. It is too long for all of it to be. */
static void check_keeping(char *workspace) {
    enum { ROWS = 8, COLUMNS = 200, DEPTH = 4096 };
    static float left[ROWS * DEPTH], right[DEPTH * COLUMNS], sum[ROWS * COLUMNS];
    tw_cpu_product product = {.left = {(uintptr_t)left, DEPTH, 0, ROWS, 1, 0, DEPTH},
                              .right = {(uintptr_t)right, COLUMNS, 0, DEPTH, 1, 0, COLUMNS},
                              .sum = (uintptr_t)sum,
                              .rows = ROWS,
                              .columns = COLUMNS,
                              .scalar = TW_F32};
    tw_kept_factor kept = {0};
    left[0] = left[DEPTH - 1] = 1;
    static const float expected[] = {101, 202, 302, 404, 504, 6};
    for (int turn = 0; turn < TW_COUNT(expected); turn++) {
        right[0] = (float)turn + 1;
        right[(long)(DEPTH - 1) * COLUMNS] = 100 * right[0];
        product.right.column_end = COLUMNS - (turn >= 3);
        product.left.column_end = DEPTH - (turn >= 5);
        tw_multiply(TW_ISA_PORTABLE, workspace, &product, &kept);
        CHECK_THAT(sum[0] == expected[turn], "turn %d gave %g", turn, (double)sum[0]);
    }
}

static void check_joining(void) {
    const tw_cpu_product first = {{4096, 100, 0, 8, 1, 0, 32}, {1 << 20, 64, 0, 32, 1, 0, 64}, 1, 1, 8, 64, TW_F32, 0};
    tw_cpu_product pending = first, next = first;
    next.left.data += 32 * sizeof(float);
    CHECK(!tw_join_products(&pending, &next)); /* the right factor has not moved */
    next.right.data += sizeof(float) * 32 * 64;
    next.left.row_end = 7;
    CHECK(!tw_join_products(&pending, &next));
    next.left.row_end = 8;
    next.left.column_begin = 1;
    CHECK(!tw_join_products(&pending, &next)); /* a gap */
    next.left.column_begin = 0;
    next.right.row_end = 5;
    CHECK(tw_join_products(&pending, &next) && pending.left.column_end == 37 && pending.right.row_end == 37);
}

int main(void) {
    char *workspace = aligned_alloc(TW_CPU_SCRATCH_ALIGNMENT, TW_DOT_WORKSPACE_BYTES);
    for (tw_isa isa = 0; isa < TW_ISA_AMX; isa++)
        if (tw_machine_runs(isa))
            check_engines(isa, workspace);
#ifdef __x86_64__
    /* The AMX engines pack, and take short products, with AVX-512. */
    if (tw_machine_runs(TW_ISA_AVX512_BF16)) {
        check_engines(TW_ISA_AMX, workspace);
        CHECK(model.products > 0 && !model.is_configured);
    }
#endif
    check_keeping(workspace);
    check_joining();
    free(workspace);
    return failures != 0;
}
