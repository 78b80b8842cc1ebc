/* constant.c: scalar constants, shared so that equal constants compare equal as pointers. */
#include "ir/ir.h"

static tw_value **find_slot(tw_function *function, tw_type element, uint64_t bits) {
    uint64_t hash = (bits ^ bits >> 29 ^ (uint64_t)element.scalar << 56) * 0x9e3779b97f4a7c15 >> 32;
    for (;; hash++) {
        tw_value **slot = &function->constants[hash & (uint64_t)(function->constant_capacity - 1)];
        if (!*slot || ((*slot)->bits == bits && tw_same_element((*slot)->type, element)))
            return slot;
    }
}

static void grow_table(tw_function *function) {
    tw_value **old = function->constants;
    int old_capacity = function->constant_capacity, capacity = old_capacity ? 2 * old_capacity : 64;
    function->constants = TW_NEW(function->arena, tw_value *, capacity);
    function->constant_capacity = capacity;
    for (int index = 0; index < old_capacity; index++)
        if (old[index])
            *find_slot(function, old[index]->type, old[index]->bits) = old[index];
}

tw_value *tw_constant(tw_function *function, tw_type element, uint64_t bits) {
    bits &= UINT64_MAX >> (64 - tw_element_bits(element));
    if (2 * function->constant_count >= function->constant_capacity)
        grow_table(function);
    tw_value **slot = find_slot(function, element, bits);
    if (!*slot) {
        *slot = TW_NEW(function->arena, tw_value, 1);
        **slot = (tw_value){
            .type = tw_element_type(element), .kind = TW_VALUE_CONSTANT, .id = function->value_count++, .bits = bits};
        function->constant_count++;
    }
    return *slot;
}

tw_value *tw_integer_constant(tw_function *function, tw_scalar scalar, int64_t value) {
    return tw_constant(function, tw_scalar_type(scalar), (uint64_t)value);
}

tw_value *tw_float_constant(tw_function *function, tw_scalar scalar, double value) {
    return tw_constant(function, tw_scalar_type(scalar), tw_encode_float(scalar, value));
}

int64_t tw_constant_integer(const tw_value *constant) {
    int spare = tw_is_signed(constant->type) ? 64 - tw_element_bits(constant->type) : 0;
    return (int64_t)(constant->bits << spare) >> spare;
}

double tw_constant_float(const tw_value *constant) {
    return tw_decode_float(constant->type.scalar, constant->bits);
}

tw_value *tw_uniform_scalar(tw_value *value) {
    while (tw_defined_by(value, TW_OP_BROADCAST))
        value = value->op->operands[0];
    return value->type.rank ? NULL : value;
}

tw_value *tw_uniform_constant(tw_value *value) {
    value = tw_uniform_scalar(value);
    return value && value->kind == TW_VALUE_CONSTANT ? value : NULL;
}

bool tw_is_integer_constant(tw_value *value, int64_t expected) {
    value = tw_uniform_constant(value);
    return value && (tw_is_integer(value->type) || tw_is_bool(value->type)) && tw_constant_integer(value) == expected;
}

bool tw_is_zero(tw_value *value) {
    value = tw_uniform_constant(value);
    return value && !value->bits;
}
