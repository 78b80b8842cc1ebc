/* ptx.h: translate inline PTX to elementwise ops, so that it runs on vectors like any other arithmetic.
 *
 * Only straight-line code is taken. A register is a tile of unsigned integers, or of bools, that has one
 * element for each pack of the op's elements. A predicated instruction becomes a select.
 */
#ifndef TW_CPU_PTX_PTX_H
#define TW_CPU_PTX_PTX_H

#include "ir/emit.h"

/* Replaces every `assembly` op. It may leave casts and calls that need expanding. */
void tw_translate_ptx(tw_function *function);

/* ---- What the files of this folder share ---- */

enum { TW_PTX_MOST_WORDS = 12, TW_PTX_MOST_OPERANDS = 6, TW_PTX_MOST_PARTS = 4 };

typedef struct tw_ptx_register {
    const char *name;
    int bits, scope;
    tw_value *value;
} tw_ptx_register;

/* A register or a number; or several, as in `{a, b}`, `p|q` and the address `[a + 4]`. */
typedef struct tw_ptx_operand {
    const char *parts[TW_PTX_MOST_PARTS];
    int count;
    bool is_address;
} tw_ptx_operand;

/* `lanes` elements of `bits` each. The 4-bit float has the scalar TW_U8, and tf32 has TW_F32. */
typedef struct tw_ptx_type {
    const char *name;
    tw_scalar scalar;
    int bits, lanes;
} tw_ptx_type;

/* The text being read, and its current instruction. */
typedef struct tw_ptx_reader {
    tw_cursor *cursor;
    tw_arena *arena;
    const char *at, *statement;
    TW_LIST(tw_ptx_register) registers;
    int scope;
    bool accesses_memory;

    const char *name, *modifiers[TW_PTX_MOST_WORDS]; /* each becomes NULL once it is taken */
    int modifier_count, operand_count;
    tw_ptx_operand operands[TW_PTX_MOST_OPERANDS];
    tw_value *guard; /* or NULL */
} tw_ptx_reader;

/* reader.c */
_Noreturn void tw_ptx_refuse(const tw_ptx_reader *self, const char *format, ...) TW_PRINTF(2, 3);
void tw_ptx_declare(tw_ptx_reader *self, const char *name, int bits, tw_value *value_or_null);
void tw_ptx_run(tw_ptx_reader *self);
/* Whether the instruction has this modifier. One that nobody takes is refused. */
bool tw_ptx_take(tw_ptx_reader *self, const char *modifier);
/* The index of the one among `names`, which end with NULL, that it has; or -1. */
int tw_ptx_take_one_of(tw_ptx_reader *self, const char *const *names);
/* The first that is not yet taken. */
tw_ptx_type tw_ptx_take_type(tw_ptx_reader *self);
void tw_ptx_expect_operands(const tw_ptx_reader *self, int count);
void tw_ptx_expect_modifiers_taken(const tw_ptx_reader *self);
/* A register's bits, or a number, which is of the type `wanted` if that and the number are floats. */
tw_value *tw_ptx_read_part(tw_ptx_reader *self, const char *text, tw_scalar wanted);
/* Set a register, where the guard holds. */
void tw_ptx_assign(tw_ptx_reader *self, const char *name, tw_value *value);
/* One lane of an operand, of the type's scalar. */
tw_value *tw_ptx_read(tw_ptx_reader *self, int operand, tw_ptx_type type, int lane);
/* Set the first operand, from one value for each of the type's lanes. */
void tw_ptx_write(tw_ptx_reader *self, tw_ptx_type type, tw_value *const *lanes);
/* The bits of `value` in an unsigned integer of this width, or with 1 as a bool. */
tw_value *tw_ptx_resize(tw_cursor *cursor, tw_value *value, int bits);
/* `count` values side by side, the first lowest, with `bits` for each; and one of them again. */
tw_value *tw_ptx_pack(tw_cursor *cursor, tw_value *const *parts, int count, int bits);
tw_value *tw_ptx_unpack(tw_cursor *cursor, tw_value *whole, int index, int bits, tw_scalar scalar);

/* Each is false if the instruction is not of its kind. */
bool tw_ptx_integer_instruction(tw_ptx_reader *self, tw_ptx_type type);
bool tw_ptx_float_instruction(tw_ptx_reader *self, tw_ptx_type type);
void tw_ptx_convert(tw_ptx_reader *self);

/* memory.c. Its accesses are not yet views. */
void tw_ptx_access_memory(tw_ptx_reader *self);

/* floats.c */
tw_value *tw_ptx_call(tw_ptx_reader *self, const char *name, tw_scalar result, tw_value *const *operands, int count);
tw_value *tw_ptx_flush_subnormal(tw_cursor *cursor, tw_value *value);
/* Applies `.sat` and `.relu`, given which the instruction has. */
tw_value *tw_ptx_clamp(tw_cursor *cursor, tw_value *value, bool saturates, bool is_relu);

static inline tw_ptx_type tw_ptx_plain(tw_scalar scalar) {
    return (tw_ptx_type){tw_scalar_name(scalar), scalar, tw_element_bits(tw_scalar_type(scalar)), 1};
}

static inline tw_value *tw_ptx_select(tw_cursor *cursor, tw_value *condition, tw_value *taken, tw_value *otherwise) {
    return tw_emit_ternary(cursor, TW_OP_SELECT, condition, taken, otherwise);
}

static inline tw_value *tw_ptx_as(tw_cursor *cursor, tw_value *value, tw_scalar scalar) {
    return tw_is_scalar(value->type, scalar) ? value : tw_emit_bitcast(cursor, value, tw_scalar_type(scalar));
}

#endif
