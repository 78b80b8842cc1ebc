/* mmla.c: the engines for AArch64's matrix instructions, BFMMLA and SMMLA.
 *
 * One multiplies two rows by two columns, each two words deep, and adds to a 2 x 2 block. A packed row of the right
 * factor has one word for each of four columns, so zipping two such rows gives two of its operands.
 */
#include "runtime/cpu/routines.h"

#ifdef __aarch64__

#include <string.h>

enum { PAIRS = 4, VECTORS = 2, WORD = 4 }; /* a block has PAIRS pairs of rows */

typedef uint32_t words __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t halves __attribute__((vector_size(16)));
typedef float floats __attribute__((vector_size(16)));

#define SIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 4")
#define MULTIPLY_ADD(instruction, sum, left, right) \
    __asm__(".arch armv8.2-a+bf16+i8mm\n" instruction : "+w"(sum) : "w"(left), "w"(right))

/* `count` is 2, or 1 at the end of an odd depth. Rows past the last repeat it. */
SIZED void multiply_words(const tw_block_product *block, long step, size_t count, bool is_float, int vectors,
                          words sums[PAIRS][2 * VECTORS]) {
    words rights[2 * VECTORS];
    UNROLLED for (long vector = 0; vector < vectors; vector++) {
        const char *right = block->right + step * block->right_stride + vector * sizeof(words);
        words one = *(const words *)right,
              next = count == 2 ? *(const words *)(right + block->right_stride) : (words){0};
        rights[2 * vector] = (words){one[0], next[0], one[1], next[1]};
        rights[2 * vector + 1] = (words){one[2], next[2], one[3], next[3]};
    }
    UNROLLED for (int pair = 0; pair < PAIRS; pair++) {
        uint64_t rows[2] = {0};
        UNROLLED for (int row = 0; row < 2; row++) {
            long offset = tw_min(2 * pair + row, block->rows - 1) * block->left_stride + step * WORD;
            memcpy(&rows[row], block->left + offset, count * WORD);
        }
        halves left = {rows[0], rows[1]};
        UNROLLED for (int column = 0; column < 2 * vectors; column++) {
            if (is_float)
                MULTIPLY_ADD("bfmmla %0.4s, %1.8h, %2.8h", sums[pair][column], left, rights[column]);
            else
                MULTIPLY_ADD("smmla %0.4s, %1.16b, %2.16b", sums[pair][column], left, rights[column]);
        }
    }
}

SIZED void multiply_sized(const tw_block_product *block, bool is_float, int vectors) {
    words sums[PAIRS][2 * VECTORS] = {{{0}}};
    long step = 0;
    for (; step + 2 <= block->depth; step += 2)
        multiply_words(block, step, 2, is_float, vectors, sums);
    if (step < block->depth)
        multiply_words(block, step, 1, is_float, vectors, sums);
    _Pragma("GCC unroll 8") for (int row = 0; row < 2 * PAIRS; row++) {
        UNROLLED for (long vector = 0; vector < vectors; vector++) {
            if (row >= block->rows)
                return;
            const words *pair = &sums[row / 2][2 * vector];
            words total = (words)(halves){((halves)pair[0])[row % 2], ((halves)pair[1])[row % 2]};
            long offset = row * block->sum_stride + vector * (long)sizeof(words);
            words addend = block->addend ? *(const words *)(block->addend + offset) : (words){0};
            if (is_float)
                *(words *)(block->sum + offset) = (words)((floats)total + (floats)addend);
            else
                *(words *)(block->sum + offset) = total + addend;
        }
    }
}

SIZED void multiply(const tw_block_product *block, bool is_float) {
    if (block->vectors == VECTORS)
        multiply_sized(block, is_float, VECTORS);
    else
        multiply_sized(block, is_float, 1);
}

static void multiply_bf16(const tw_block_product *block) {
    multiply(block, true);
}

static void multiply_i8(const tw_block_product *block) {
    multiply(block, false);
}

const tw_engine tw_mmla_bf16_engine = {.multiply = multiply_bf16,
                                       .factor = TW_BF16,
                                       .group = 2,
                                       .rows = 2 * PAIRS,
                                       .vectors = VECTORS,
                                       .depth_block = 256};
const tw_engine tw_mmla_i8_engine = {
    .multiply = multiply_i8, .factor = TW_I8, .group = 4, .rows = 2 * PAIRS, .vectors = VECTORS, .depth_block = 256};

#endif
