/* memory.c: `ld` and `st` on global memory, as loads and stores through pointers. A guard becomes their mask. */
#include <string.h>

#include "cpu/ptx/ptx.h"

/* These only choose what a GPU's caches keep. */
static void take_cache_hints(tw_ptx_reader *self) {
    tw_ptx_take_one_of(self, (const char *[]){"ca", "cg", "cs", "lu", "wb", "wt", NULL});
    tw_ptx_take(self, "nc");
    for (int index = 0; index < self->modifier_count; index++) {
        const char *word = self->modifiers[index];
        if (word && (!strncmp(word, "L1::", 4) || !strncmp(word, "L2::", 4)))
            self->modifiers[index] = NULL;
    }
}

static tw_value *address_in(tw_ptx_reader *self, const tw_ptx_operand *operand) {
    tw_value *address = tw_ptx_read_part(self, operand->parts[0], TW_U64);
    if (tw_element_bits(address->type) != 64)
        tw_ptx_refuse(self, "an address has 64 bits");
    if (operand->count == 1)
        return address;
    return tw_emit_binary(self->cursor, TW_OP_ADD, address,
                          tw_ptx_resize(self->cursor, tw_ptx_read_part(self, operand->parts[1], TW_U64), 64));
}

static tw_op *emit_access(tw_ptx_reader *self, tw_opcode opcode, tw_value *address, tw_value *value, bool is_volatile) {
    tw_cursor *cursor = self->cursor;
    tw_value *mask = self->guard ? self->guard : tw_integer_constant(cursor->function, TW_BOOL, 1);
    tw_type shaped = tw_common_shape(cursor, tw_common_shape(cursor, value->type, address->type), mask->type);
    tw_value *operands[] = {tw_emit_bitcast(cursor, address, tw_pointer_type(value->type.scalar)), mask, value};
    for (int index = 0; index < TW_COUNT(operands); index++)
        operands[index] = tw_emit_broadcast(cursor, operands[index], shaped);
    self->accesses_memory = true;
    return tw_emit_op(cursor, opcode, operands, TW_COUNT(operands), &(tw_attributes){.is_volatile = is_volatile});
}

void tw_ptx_access_memory(tw_ptx_reader *self) {
    tw_cursor *cursor = self->cursor;
    bool loads = !strcmp(self->name, "ld");
    bool is_volatile = tw_ptx_take_one_of(self, (const char *[]){"volatile", "cv", NULL}) >= 0;
    int count = 1 << (1 + tw_ptx_take_one_of(self, (const char *[]){"v2", "v4", NULL}));
    tw_ptx_take(self, "global");
    take_cache_hints(self);
    tw_ptx_type type = tw_ptx_take_type(self);
    tw_ptx_expect_modifiers_taken(self);
    tw_ptx_expect_operands(self, 2);
    const tw_ptx_operand *place = &self->operands[loads], *values = &self->operands[!loads];
    if (!place->is_address || values->is_address || values->count != count || type.lanes > 1 || type.bits < 8)
        tw_ptx_refuse(self, "it takes an address in brackets, and %d of bits, integers or floats", count);
    /* A signed number is extended to fill its register. All others move as bits. */
    tw_scalar carrier = tw_integer_scalar(type.bits, loads && tw_is_signed(tw_scalar_type(type.scalar)));
    tw_value *first = address_in(self, place);
    for (int index = 0; index < count; index++) {
        tw_value *address = tw_emit_with_integer(cursor, TW_OP_ADD, first, (int64_t)index * type.bits / 8);
        if (loads) {
            tw_value *zero = tw_integer_constant(cursor->function, carrier, 0);
            tw_op *load = emit_access(self, TW_OP_LOAD, address, zero, is_volatile);
            tw_ptx_assign(self, values->parts[index], tw_add_result(cursor->function, load, load->operands[2]->type));
        } else {
            tw_value *value = tw_ptx_read_part(self, values->parts[index], type.scalar);
            emit_access(self, TW_OP_STORE, address, tw_ptx_resize(cursor, value, type.bits), false);
        }
    }
}
