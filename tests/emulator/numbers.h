/* numbers.h: bits to values and back. A double holds every PTX floating-point value exactly. */
#ifndef EMULATOR_NUMBERS_H
#define EMULATOR_NUMBERS_H

#include <math.h>
#include <string.h>

#include "program.h"

typedef enum rounding { NEAREST_EVEN, TOWARD_ZERO, DOWNWARD, UPWARD, NEAREST_AWAY } rounding;

static inline uint64_t low_bits(uint64_t value, int bits) {
    return value & UINT64_MAX >> (64 - bits);
}

static inline int64_t sign_extend(uint64_t value, int bits) {
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* What an instruction of this type sees in a register, whose upper bits mean nothing. */
static inline uint64_t extend(uint64_t value, type type) {
    return type.id == SIGNED ? (uint64_t)sign_extend(value, type.bits) : low_bits(value, type.bits * type.elements);
}

static inline int byte_size(type type) {
    return type.bits * type.elements / 8;
}

double decode_narrow(uint64_t bits, type_id id);
uint64_t encode_narrow(double value, type_id id, rounding mode, bool saturate);

static inline double decode_float(uint64_t bits, type_id id) {
    if (id == F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (id < BF16)
        return decode_narrow(bits, id);
    uint32_t word = id == BF16 ? (uint32_t)bits << 16 : id == TF32 ? (uint32_t)bits & ~0x1fffU : (uint32_t)bits;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

/* With `saturate`, what is too large becomes the largest finite value. */
static inline uint64_t encode_float(double value, type_id id, rounding mode, bool saturate) {
    if (id == F64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (id != F32 || mode != NEAREST_EVEN || isnan(value))
        return encode_narrow(value, id, mode, saturate);
    float single = (float)value;
    uint32_t word;
    memcpy(&word, &single, sizeof word);
    return word;
}

rounding rounding_of(const form *form);
/* Sets the host's mode, for results that a double cannot hold exactly. */
void set_host_rounding(rounding mode);
bool is_subnormal(double value, type_id id);
double flush_subnormal(double value, type_id id);
/* As PTX defines them: a NaN loses, and -0 is less than +0. */
double minimum_number(double a, double b);
double maximum_number(double a, double b);
/* The .sat and .relu modifiers. */
double clamp_result(double value, const form *form);
/* What the `cvt` of this form makes of one value. */
uint64_t convert_scalar(const form *form, uint64_t bits);

#endif
