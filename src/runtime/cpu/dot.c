/* dot.c: a tile's matrix product, cut into the blocks that a micro-kernel takes.
 *
 * A block of the right factor is packed once into panels, and stays in the second-level cache. A strip of the left, a
 * few rows high, is read where it lies and stays in the first level while it meets every panel. Rows, columns and
 * steps of K that a mask has turned off are never visited.
 *
 * Neighbouring programs often have the same right factor. Once that shows, all its blocks are kept for the next.
 */
#include <string.h>

#include "runtime/cpu/routines.h"

enum {
    SHORTEST_INNER_PRODUCT = 64,
    BLOCK_ROW_BYTES = 1024, /* of packed words, across all panels */
    BLOCK_BYTES = 256 * BLOCK_ROW_BYTES,
    TURNED_ROWS = 96, /* of a left factor that must be transposed first; a multiple of every engine's rows */
    /* The parts of the workspace. */
    PANELS = 0,
    TURNED = PANELS + 2 * BLOCK_BYTES,
    STRIP = TURNED + BLOCK_BYTES,
    EDGE = STRIP + 128 * 1024,
    BIAS = EDGE + 16 * 1024,
    KEPT = BIAS + BLOCK_ROW_BYTES
};

_Static_assert(KEPT + BLOCK_BYTES <= TW_DOT_WORKSPACE_BYTES, "the workspace must hold all its parts");

/* The live part of a factor. Strides are in bytes. */
typedef struct matrix {
    const char *data;
    long row_stride, column_stride;
    long rows, columns;
} matrix;

typedef struct multiplier {
    const tw_routines *routines;
    const tw_engine *engine;
    char *workspace;
    tw_scalar scalar;
    long size, word, lanes; /* the bytes of a factor and of a sum, and the sums in a vector */
    long sum_stride;
    long room;            /* columns from the first live one to the tile's edge, which a vector must not cross */
    tw_kept_factor *kept; /* NULL if the right factor's panels are not to be kept */
} multiplier;

/* The right factor as the micro-kernels read it. */
typedef struct panels {
    char *data;
    long row_stride, panel_stride;
    long depth; /* in words */
} panels;

static matrix part_of(matrix whole, long row, long rows, long column, long columns) {
    return (matrix){whole.data + row * whole.row_stride + column * whole.column_stride, whole.row_stride,
                    whole.column_stride, tw_min(rows, whole.rows - row), tw_min(columns, whole.columns - column)};
}

static long words_for(const multiplier *m, long depth) {
    return tw_round_up((depth + m->engine->group - 1) / m->engine->group, m->engine->is_tiled ? 16 : 1);
}

/* The same elements with contiguous rows. */
static matrix turned(const multiplier *m, matrix source) {
    if (source.column_stride == m->size || source.columns == 1)
        return source;
    long stride = source.columns * m->size;
    tw_copy_plane(m->routines, m->workspace + TURNED, source.data, (int)m->size,
                  (tw_plane_axis){source.rows, stride, source.row_stride},
                  (tw_plane_axis){source.columns, m->size, source.column_stride});
    return (matrix){m->workspace + TURNED, stride, m->size, source.rows, source.columns};
}

/* ---- The right factor ---- */

/* When K is the contiguous axis the words are ready made, and packing is a transposition. */
static void pack_by_transposing(const multiplier *m, matrix right, const panels *to, long width) {
    long depth = right.rows / m->engine->group;
    for (long column = 0; column < right.columns; column += width) {
        char *panel = to->data + column / width * to->panel_stride;
        long columns = tw_min(width, right.columns - column);
        if (columns % m->lanes)
            memset(panel, 0, (size_t)to->panel_stride);
        tw_copy_plane(m->routines, panel, right.data + column * right.column_stride, (int)m->word,
                      (tw_plane_axis){depth, to->row_stride, m->word},
                      (tw_plane_axis){columns, m->word, right.column_stride});
    }
}

/* `kept` is the offset in the workspace at which the next block that is kept goes. */
static panels pack_right(const multiplier *m, matrix right, long rows, long *kept) {
    const tw_engine *engine = m->engine;
    long vectors = tw_min(engine->vectors, (right.columns + m->lanes - 1) / m->lanes), width = vectors * m->lanes;
    panels result = {m->workspace + PANELS, width * m->word, 0, words_for(m, right.rows)};
    result.panel_stride = result.depth * result.row_stride;
    bool is_ready = m->scalar == engine->factor && right.column_stride == m->word && engine->group == 1;
    /* Packing pays when rows would collide in the cache or straddle its lines, and only if they are read again. */
    bool is_compact = right.row_stride == right.columns * m->word && right.columns <= 2 * width &&
                      (uintptr_t)right.data % (uintptr_t)m->routines->vector_bytes == 0;
    if (is_ready && right.columns % m->lanes == 0 && (is_compact || rows <= engine->rows))
        return (panels){(char *)right.data, right.row_stride, width * m->word, result.depth};

    long bytes = (right.columns + width - 1) / width * result.panel_stride;
    if (m->kept && *kept + bytes <= TW_DOT_WORKSPACE_BYTES) {
        result.data = m->workspace + *kept;
        *kept += tw_round_up(bytes, TW_CACHE_LINE);
        if (m->kept->is_packed)
            return result;
    }
    if (m->scalar == engine->factor && right.row_stride == m->size && right.rows % engine->group == 0) {
        pack_by_transposing(m, right, &result, width);
    } else {
        right = turned(m, right);
        m->routines->pack(&(tw_packing){result.data, right.data, right.row_stride, result.panel_stride, right.rows,
                                        right.columns, m->scalar, engine->group, (int)vectors});
    }
    long filled = (right.rows + engine->group - 1) / engine->group * result.row_stride;
    for (long panel = 0; filled < result.panel_stride && panel * width < right.columns; panel++)
        memset(result.data + panel * result.panel_stride + filled, 0, (size_t)(result.panel_stride - filled));
    return result;
}

/* 128 times each column's sum: what an engine that adds 128 to the left factor must take off again. */
static void find_bias(const multiplier *m, const panels *right, long columns) {
    long width = m->engine->vectors * m->lanes;
    memset(m->workspace + STRIP, 0x80, (size_t)(right->depth * m->word));
    for (long column = 0; column < columns; column += width)
        m->engine->multiply(
            &(tw_block_product){.left = m->workspace + STRIP,
                                .right = right->data + column / width * right->panel_stride,
                                .sum = m->workspace + BIAS + column * m->word,
                                .right_stride = right->row_stride,
                                .depth = right->depth,
                                .rows = 1,
                                .vectors = (int)((tw_min(width, columns - column) + m->lanes - 1) / m->lanes)});
}

/* ---- The left factor ---- */

static matrix pack_left(const multiplier *m, matrix strip, long depth) {
    const tw_engine *engine = m->engine;
    long bytes = strip.columns * m->size, padded = depth * m->word;
    if (m->scalar == engine->factor && bytes == padded && !engine->is_tiled && !engine->is_biased)
        return strip;
    /* An odd number of lines, so that the rows fall in different sets of the cache. */
    long stride = tw_round_up(padded, TW_CACHE_LINE) | TW_CACHE_LINE;
    char *to = m->workspace + STRIP;
    if (m->scalar != engine->factor)
        m->routines->pack(&(tw_packing){to, strip.data, strip.row_stride, 0, strip.rows, strip.columns, m->scalar, 1,
                                        (int)(stride / m->routines->vector_bytes)});
    for (long row = 0; row < strip.rows && m->scalar == engine->factor; row++) {
        if (engine->is_biased)
            m->routines->copy_biased(to + row * stride, strip.data + row * strip.row_stride, bytes);
        else
            memcpy(to + row * stride, strip.data + row * strip.row_stride, (size_t)bytes);
        if (padded > bytes)
            memset(to + row * stride + bytes, engine->is_biased ? 0x80 : 0, (size_t)(padded - bytes));
    }
    return (matrix){to, stride, m->size, strip.rows, strip.columns};
}

/* ---- Blocks ---- */

static void copy_rows(char *to, long to_stride, const char *from, long from_stride, long rows, long bytes) {
    for (long row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, (size_t)bytes);
}

/* A block that would write past the tile goes through a buffer. */
static void multiply_at_edge(const multiplier *m, tw_block_product block, long columns) {
    char *sum = block.sum, *buffer = m->workspace + EDGE;
    long stride = m->engine->vectors * m->lanes * m->word;
    if (block.addend)
        copy_rows(buffer, stride, block.addend, m->sum_stride, block.rows, columns * m->word);
    block.addend = block.addend ? buffer : NULL;
    block.sum = buffer;
    block.sum_stride = stride;
    m->engine->multiply(&block);
    copy_rows(sum, m->sum_stride, buffer, stride, block.rows, columns * m->word);
}

static void multiply_rows(const multiplier *m, matrix left, const panels *right, long columns, long room,
                          const char *addend, char *sum) {
    const tw_engine *engine = m->engine;
    long width = engine->vectors * m->lanes, count = (columns + width - 1) / width;
    for (long row = 0, height; row < left.rows; row += height) {
        /* Eight rows are better split evenly than as six and two, which is too few to keep the multipliers busy. */
        height = left.rows - row == 8 && engine->rows == 6 ? 4 : engine->rows;
        matrix strip = pack_left(m, part_of(left, row, height, 0, left.columns), right->depth);
        tw_block_product block = {.left = strip.data,
                                  .left_stride = strip.row_stride,
                                  .right_stride = right->row_stride,
                                  .sum_stride = m->sum_stride,
                                  .depth = right->depth,
                                  .rows = (int)strip.rows};
        for (long panel = 0, column = 0; panel < count; panel++, column += width) {
            long offset = row * m->sum_stride + column * m->word, live = tw_min(width, columns - column);
            block.right = right->data + panel * right->panel_stride;
            block.addend = addend ? addend + offset : NULL;
            block.bias = engine->is_biased ? m->workspace + BIAS + column * m->word : NULL;
            block.sum = sum + offset;
            block.vectors = live == width ? engine->vectors : (int)((live + m->lanes - 1) / m->lanes);
            if (column + block.vectors * m->lanes > room || (engine->is_tiled && strip.rows < engine->rows))
                multiply_at_edge(m, block, live);
            else
                engine->multiply(&block);
        }
    }
}

static void multiply_blocks(const multiplier *m, matrix left, matrix right, const char *addend, char *sum) {
    long column_block = BLOCK_ROW_BYTES / m->word, depth_block = (long)m->engine->depth_block * m->engine->group;
    long row_block = left.column_stride == m->size ? left.rows : TURNED_ROWS, kept = KEPT;
    for (long column = 0; column < right.columns; column += column_block)
        for (long step = 0; step < right.rows; step += depth_block) {
            matrix block = part_of(right, step, depth_block, column, column_block);
            panels packed = pack_right(m, block, left.rows, &kept);
            if (m->engine->is_biased)
                find_bias(m, &packed, block.columns);
            for (long row = 0; row < left.rows; row += row_block) {
                long offset = row * m->sum_stride + column * m->word;
                const char *so_far = step ? sum : addend;
                multiply_rows(m, turned(m, part_of(left, row, row_block, step, depth_block)), &packed, block.columns,
                              m->room - column, so_far ? so_far + offset : NULL, sum + offset);
            }
        }
}

/* Adds to `sum`. What does not fill a vector is left to the general path. */
static void multiply_skinny(multiplier *m, matrix left, matrix right, char *sum) {
    enum { DEPTH_BLOCK = 4096, STRIDE = DEPTH_BLOCK * sizeof(float) + TW_CACHE_LINE };
    const tw_routines *routines = m->routines;
    bool is_along_depth = right.column_stride != m->size;
    long depth = right.rows - (is_along_depth ? right.rows % m->lanes : 0);
    long columns = right.columns - right.columns % (routines->f32->vectors * (is_along_depth ? 1 : m->lanes));
    for (long step = 0; step < depth && columns; step += DEPTH_BLOCK) {
        matrix strip = turned(m, part_of(left, 0, left.rows, step, tw_min(DEPTH_BLOCK, depth - step)));
        routines->pack(&(tw_packing){m->workspace + STRIP, strip.data, strip.row_stride, 0, strip.rows, strip.columns,
                                     m->scalar, 1, STRIDE / routines->vector_bytes});
        tw_skinny_product product = {.right = right.data + step * right.row_stride,
                                     .right_stride = is_along_depth ? right.column_stride : right.row_stride,
                                     .rows = left.rows,
                                     .columns = columns,
                                     .depth = strip.columns,
                                     .scalar = m->scalar,
                                     .is_along_depth = is_along_depth};
        for (long row = 0; row < TW_SKINNY_ROWS; row++) {
            product.left[row] = (const float *)(m->workspace + STRIP + tw_min(row, left.rows - 1) * STRIDE);
            product.sum[row] = (float *)(sum + row * m->sum_stride);
        }
        routines->multiply_skinny(&product);
    }
    multiply_blocks(m, part_of(left, 0, left.rows, depth, left.columns), part_of(right, depth, right.rows, 0, columns),
                    sum, sum);
    m->room -= columns;
    sum += columns * m->word;
    multiply_blocks(m, left, part_of(right, 0, right.rows, columns, right.columns), sum, sum);
}

static const tw_engine *choose_engine(tw_isa isa, tw_scalar scalar, long rows) {
    const tw_routines *routines = tw_routines_for(isa);
#ifdef __x86_64__
    enum { FEWEST_TILE_ROWS = 8 };
    bool has_tiles = isa >= TW_ISA_AMX && rows >= FEWEST_TILE_ROWS;
    if (scalar == TW_BF16 && isa >= TW_ISA_AVX512_BF16)
        return has_tiles ? &tw_amx_bf16_engine : &tw_bf16_engine;
    if (scalar == TW_I8 && isa >= TW_ISA_AVX512_VNNI)
        return has_tiles ? &tw_amx_i8_engine : &tw_vnni_engine;
#elif defined(__aarch64__)
    if (isa == TW_ISA_NEON_MMLA && (scalar == TW_BF16 || scalar == TW_I8))
        return scalar == TW_I8 ? &tw_mmla_i8_engine : &tw_mmla_bf16_engine;
#endif
    (void)rows;
    return scalar == TW_I8 ? routines->i32 : scalar == TW_F64 ? routines->f64 : routines->f32;
}

static long factor_bytes(int scalar) {
    return scalar == TW_I8 ? 1 : scalar == TW_F32 ? 4 : scalar == TW_F64 ? 8 : 2;
}

static matrix live_part(const tw_cpu_matrix *factor, long size, long row, long row_end, long column, long column_end) {
    uintptr_t data = factor->data + (uintptr_t)((row * factor->row_stride + column * factor->column_stride) * size);
    return (matrix){(const char *)data, factor->row_stride * size, factor->column_stride * size, row_end - row,
                    column_end - column};
}

static long first_step(const tw_cpu_product *product) {
    return tw_max(product->left.column_begin, product->right.row_begin);
}

static long last_step(const tw_cpu_product *product) {
    return tw_min(product->left.column_end, product->right.row_end);
}

/* A whole f32 product whose right factor is one panel already needs nothing but the micro-kernel. For the smallest, the
 * general path would take half as long again. */
static bool multiply_directly(const tw_routines *routines, const tw_cpu_product *product) {
    const tw_cpu_matrix *left = &product->left, *right = &product->right;
    long word = sizeof(float), row_bytes = product->columns * word, depth = last_step(product);
    if (product->scalar != TW_F32 || left->column_stride != 1 || right->column_stride != 1 ||
        right->row_stride != product->columns || row_bytes & (routines->vector_bytes - 1) ||
        row_bytes > (long)routines->f32->vectors * routines->vector_bytes || depth <= 0 ||
        depth > SHORTEST_INNER_PRODUCT || first_step(product) || left->row_begin || right->column_begin ||
        left->row_end != product->rows || right->column_end != product->columns)
        return false;
    routines->f32->multiply(&(tw_block_product){.left = (const char *)left->data,
                                                .right = (const char *)right->data,
                                                .addend = (const char *)product->addend,
                                                .sum = (char *)product->sum,
                                                .left_stride = left->row_stride * word,
                                                .right_stride = row_bytes,
                                                .sum_stride = row_bytes,
                                                .depth = depth,
                                                .rows = (int)product->rows,
                                                .vectors = (int)row_bytes / routines->vector_bytes});
    return true;
}

/* Keeping takes more of the cache, so it waits until a factor has come twice running, or the one before it did. */
static bool is_worth_keeping(tw_kept_factor *kept, const tw_cpu_product *product, const tw_engine *engine) {
    tw_cpu_matrix factor = product->right;
    factor.row_begin = first_step(product);
    factor.row_end = last_step(product);
    bool is_same =
        kept->engine == engine && kept->scalar == product->scalar && !memcmp(&kept->factor, &factor, sizeof factor);
    bool is_worth = is_same || kept->was_reused;
    *kept = (tw_kept_factor){factor, engine, product->scalar, is_same && kept->is_packed, is_same};
    return is_worth;
}

void tw_multiply(tw_isa isa, char *workspace, const tw_cpu_product *product, tw_kept_factor *kept_or_null) {
    const tw_routines *routines = tw_routines_for(isa);
    if (multiply_directly(routines, product))
        return;
    long size = factor_bytes(product->scalar), word = tw_max(size, 4);
    long row = product->left.row_begin, column = product->right.column_begin;
    long begin = first_step(product), end = last_step(product);
    matrix left = live_part(&product->left, size, row, product->left.row_end, begin, end);
    matrix right = live_part(&product->right, size, begin, end, column, product->right.column_end);
    char *sum = (char *)product->sum;
    const char *addend = (const char *)product->addend;
    bool is_skinny =
        left.rows <= TW_SKINNY_ROWS && size > 1 && size < 8 &&
        (right.column_stride == size || (right.row_stride == size && right.rows >= SHORTEST_INNER_PRODUCT));
    if (addend != sum && (is_skinny || left.rows < product->rows || right.columns < product->columns || begin >= end)) {
        size_t bytes = (size_t)(product->rows * product->columns * word);
        addend = addend ? memcpy(sum, addend, bytes) : memset(sum, 0, bytes);
    }
    if (left.rows <= 0 || right.columns <= 0 || begin >= end)
        return;
    multiplier m = {.routines = routines,
                    .engine = choose_engine(isa, (tw_scalar)product->scalar, left.rows),
                    .workspace = workspace,
                    .scalar = (tw_scalar)product->scalar,
                    .size = size,
                    .word = word,
                    .lanes = routines->vector_bytes / word,
                    .sum_stride = product->columns * word,
                    .room = product->columns - column};
    long offset = row * m.sum_stride + column * word;
    bool may_keep = kept_or_null && !is_skinny && left.rows > m.engine->rows;
    m.kept = may_keep && is_worth_keeping(kept_or_null, product, m.engine) ? kept_or_null : NULL;
    if (m.engine->begin)
        m.engine->begin();
    if (is_skinny)
        multiply_skinny(&m, left, right, sum + offset);
    else
        multiply_blocks(&m, left, right, addend ? addend + offset : NULL, sum + offset);
    if (m.engine->end)
        m.engine->end();
    if (m.kept)
        m.kept->is_packed = true;
}

static bool continues(unsigned long data, long stride, long end, unsigned long next, long next_begin, long size) {
    return data + (unsigned long)((end - next_begin) * stride * size) == next;
}

bool tw_join_products(tw_cpu_product *pending, const tw_cpu_product *product) {
    tw_cpu_matrix *left = &pending->left, *right = &pending->right;
    const tw_cpu_matrix *more_left = &product->left, *more_right = &product->right;
    long size = factor_bytes(product->scalar), end = last_step(pending), begin = first_step(product);
    if (begin >= last_step(product))
        return true;
    if (first_step(pending) >= end || left->row_stride != more_left->row_stride ||
        left->column_stride != more_left->column_stride || left->row_begin != more_left->row_begin ||
        left->row_end != more_left->row_end || right->row_stride != more_right->row_stride ||
        right->column_stride != more_right->column_stride || right->column_begin != more_right->column_begin ||
        right->column_end != more_right->column_end ||
        !continues(left->data, left->column_stride, end, more_left->data, begin, size) ||
        !continues(right->data, right->row_stride, end, more_right->data, begin, size))
        return false;
    left->column_end = right->row_end = end + last_step(product) - begin;
    return true;
}
