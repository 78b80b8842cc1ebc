/* ptx.h: writing PTX: registers, instructions, labels, and small elements packed into words.
 *
 * A register has a width and no type. Width 1 is a predicate; 8-bit values lie in the low half of a 16-bit register,
 * whose high half is unspecified.
 */
#ifndef TW_CUDA_PTX_H
#define TW_CUDA_PTX_H

#include "ir/ir.h"
#include "support/text.h"

typedef const char *tw_register; /* its name */

typedef struct tw_register_note {
    /* This is the high half of `whole`, beside `low`: so joining the two again needs no instruction. */
    tw_register low, whole;
    int width;
    bool is_invariant; /* it keeps its value throughout the loop that is open, or throughout any that starts now */
} tw_register_note;

typedef struct tw_ptx {
    tw_arena *arena;
    tw_text declarations; /* of the module */
    tw_text prologue;     /* runs before the body */
    tw_text body;
    /* While a loop is open, `body` has only that loop, and this has all that comes before it. */
    tw_text preheader;
    bool is_loop_open, may_hoist;
    TW_LIST(tw_register_note) notes; /* by the register's number */
    int label_count;
} tw_ptx;

/* What one memory instruction moves: up to 16 bytes. */
typedef struct tw_vector {
    int count, width; /* of the words */
    tw_register words[4];
    const char *type, *text; /* "v4.b32" and "{%r1, ...}" */
} tw_vector;

tw_register tw_new_register(tw_ptx *ptx, int width);
int tw_register_number(tw_register name);
/* "pred", "b16", "b32" or "b64". */
const char *tw_bits_type(int width);
/* "s32", "u16", "bf16" and so on; "u64" for a pointer. */
const char *tw_number_type(tw_type type);

void tw_put(tw_ptx *ptx, const char *format, ...) TW_PRINTF(2, 3);
/* Under a predicate, unless that is NULL. */
void tw_put_if(tw_ptx *ptx, tw_register predicate, const char *format, ...) TW_PRINTF(3, 4);
/* An instruction written without its destination, which is a new register: tw_compute(ptx, 32, "add.s32 %s, 1", x).
 * The register may be written again only if the instruction is a `mov.b32` or the like. */
tw_register tw_compute(tw_ptx *ptx, int width, const char *format, ...) TW_PRINTF(3, 4);
/* Between these two, tw_compute prints integer arithmetic on invariant registers before the loop, while `may_hoist`. */
void tw_open_loop(tw_ptx *ptx);
void tw_close_loop(tw_ptx *ptx);
static inline tw_register_note *tw_note_on(const tw_ptx *ptx, tw_register name) {
    return &ptx->notes.items[tw_register_number(name)];
}

void tw_move(tw_ptx *ptx, int width, tw_register to, tw_register from);
tw_register tw_choose(tw_ptx *ptx, int width, tw_register condition, tw_register taken, tw_register otherwise);
/* The conjunction of predicates, where NULL is true. */
tw_register tw_both(tw_ptx *ptx, tw_register first, tw_register second);
/* Of a power of two. */
tw_register tw_is_multiple(tw_ptx *ptx, int width, tw_register value, int multiple);
/* "{a, b, c}". */
const char *tw_braces(tw_ptx *ptx, const tw_register *registers, int count);

int tw_new_label(tw_ptx *ptx);
void tw_place_label(tw_ptx *ptx, int label);
/* Jump to a new label, which the caller places, unless `condition` holds. */
int tw_skip_unless(tw_ptx *ptx, tw_register condition);

/* Elements of `width` bits, first in the lowest bits, as one register and back. `parts` must not be written to. */
tw_register tw_pack(tw_ptx *ptx, const tw_register *parts, int count, int width);
void tw_unpack(tw_ptx *ptx, tw_register whole, tw_register *parts, int count, int width);

tw_vector tw_new_vector(tw_ptx *ptx, int count, int width);
tw_vector tw_pack_vector(tw_ptx *ptx, const tw_register *parts, int count, int width);
void tw_unpack_vector(tw_ptx *ptx, const tw_vector *vector, tw_register *parts, int count, int width);
void tw_move_vector(tw_ptx *ptx, const tw_vector *to, const tw_vector *from);

#endif
