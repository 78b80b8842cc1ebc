#include "analysis/ranges.h"

typedef __int128 wide;

void tw_set_full_range(tw_facts *facts, tw_type type) {
    int bits = tw_is_integer(type) || tw_is_bool(type) ? tw_element_bits(type) : 64;
    bool has_sign = tw_is_signed(type) || bits == 64;
    facts->highest = (int64_t)(UINT64_MAX >> (64 - bits + has_sign));
    facts->lowest = has_sign ? -facts->highest - 1 : 0;
}

/* A result outside the type's range has wrapped, and may be anything. */
static void narrow_to(tw_facts *facts, wide lowest, wide highest) {
    if (lowest >= facts->lowest && highest <= facts->highest) {
        facts->lowest = (int64_t)lowest;
        facts->highest = (int64_t)highest;
    }
}

static void multiply(tw_facts *facts, const tw_facts *left, wide low, wide high) {
    wide corners[] = {left->lowest * low, left->lowest * high, left->highest * low, left->highest * high};
    wide lowest = corners[0], highest = corners[0];
    for (int index = 1; index < TW_COUNT(corners); index++) {
        lowest = corners[index] < lowest ? corners[index] : lowest;
        highest = corners[index] > highest ? corners[index] : highest;
    }
    narrow_to(facts, lowest, highest);
}

static void compare(tw_facts *facts, tw_opcode opcode, const tw_facts *left, const tw_facts *right) {
    bool apart = left->highest < right->lowest || right->highest < left->lowest;
    bool holds = opcode == TW_OP_LT   ? left->highest < right->lowest
                 : opcode == TW_OP_LE ? left->highest <= right->lowest
                                      : opcode == TW_OP_NE && apart;
    bool fails = opcode == TW_OP_LT   ? left->lowest >= right->highest
                 : opcode == TW_OP_LE ? left->lowest > right->highest
                                      : opcode == TW_OP_EQ && apart;
    narrow_to(facts, holds, !fails);
}

/* Whether a difference has the form max(x, y) - y. */
static bool never_falls_short(const tw_op *difference) {
    const tw_op *larger = tw_defined_by(difference->operands[0], TW_OP_MAX);
    return larger && (larger->operands[0] == difference->operands[1] || larger->operands[1] == difference->operands[1]);
}

static void infer_binary(tw_facts *facts, const tw_op *op, const tw_facts *left, const tw_facts *right) {
    tw_type type = op->operands[0]->type;
    bool natural = left->lowest >= 0 && right->lowest >= 0;
    bool shifts_within = right->lowest >= 0 && right->highest < tw_element_bits(type);
    if (type.scalar == TW_U64 && !natural)
        return;
    switch (op->opcode) {
    case TW_OP_ADD: narrow_to(facts, (wide)left->lowest + right->lowest, (wide)left->highest + right->highest); break;
    case TW_OP_SUB:
        narrow_to(facts, never_falls_short(op) ? 0 : (wide)left->lowest - right->highest,
                  (wide)left->highest - right->lowest);
        break;
    case TW_OP_MUL: multiply(facts, left, right->lowest, right->highest); break;
    case TW_OP_SHL:
        if (shifts_within)
            multiply(facts, left, (wide)1 << right->lowest, (wide)1 << right->highest);
        break;
    case TW_OP_SHR:
        if (shifts_within)
            narrow_to(facts, left->lowest >> (left->lowest < 0 ? right->lowest : right->highest),
                      left->highest >> (left->highest < 0 ? right->highest : right->lowest));
        break;
    case TW_OP_DIV:
        if (right->lowest > 0)
            narrow_to(facts, left->lowest / (left->lowest < 0 ? right->lowest : right->highest),
                      left->highest / (left->highest < 0 ? right->highest : right->lowest));
        else if (natural) /* a quotient by zero is unspecified, so it may be taken to lie here too */
            narrow_to(facts, 0, left->highest);
        break;
    case TW_OP_REM:
        if (right->lowest > 0)
            narrow_to(facts, left->lowest < 0 ? 1 - right->highest : 0,
                      tw_min(tw_max(left->highest, 0), right->highest - 1));
        else if (left->lowest >= 0)
            narrow_to(facts, 0, left->highest);
        break;
    case TW_OP_AND:
        if (left->lowest >= 0 || right->lowest >= 0)
            narrow_to(
                facts, 0,
                tw_min(left->lowest < 0 ? INT64_MAX : left->highest, right->lowest < 0 ? INT64_MAX : right->highest));
        break;
    case TW_OP_OR:
    case TW_OP_XOR:
        if (natural)
            narrow_to(facts, 0,
                      ((wide)1 << (64 - __builtin_clzll((uint64_t)(left->highest | right->highest | 1)))) - 1);
        break;
    case TW_OP_MIN: narrow_to(facts, tw_min(left->lowest, right->lowest), tw_min(left->highest, right->highest)); break;
    case TW_OP_MAX: narrow_to(facts, tw_max(left->lowest, right->lowest), tw_max(left->highest, right->highest)); break;
    case TW_OP_EQ:
    case TW_OP_NE:
    case TW_OP_LT:
    case TW_OP_LE: compare(facts, op->opcode, left, right); break;
    default: break;
    }
}

static void infer_either(tw_facts *facts, const tw_facts *first, const tw_facts *second) {
    narrow_to(facts, tw_min(first->lowest, second->lowest), tw_max(first->highest, second->highest));
}

static void infer(tw_facts *facts, const tw_op *op, const tw_facts *all) {
    tw_type type = op->results[0]->type;
    if (!op->operand_count) {
        bool is_count = op->opcode == TW_OP_PROGRAM_COUNT;
        int32_t limit = op->attributes.limit > 0 ? op->attributes.limit : INT32_MAX;
        narrow_to(facts, is_count, op->opcode == TW_OP_IOTA ? type.shape[0] - 1 : limit - 1 + is_count);
        return;
    }
    tw_type from = op->operands[0]->type;
    const tw_facts *first = &all[op->operands[0]->id];
    if (!tw_is_integral(from))
        return;
    switch (op->opcode) {
    case TW_OP_CAST: narrow_to(facts, first->lowest, first->highest); break;
    case TW_OP_HINT:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_TRANSPOSE:
    case TW_OP_SLICE:
    case TW_OP_GATHER: infer_either(facts, first, first); break;
    case TW_OP_CONCATENATE: infer_either(facts, first, &all[op->operands[1]->id]); break;
    case TW_OP_SELECT: infer_either(facts, &all[op->operands[1]->id], &all[op->operands[2]->id]); break;
    case TW_OP_NEG: narrow_to(facts, -(wide)first->highest, -(wide)first->lowest); break;
    case TW_OP_ABS:
        if (first->lowest >= 0)
            infer_either(facts, first, first);
        else if (first->lowest > INT64_MIN)
            narrow_to(facts, 0, tw_max(-first->lowest, first->highest));
        break;
    default:
        if (op->operand_count == 2 && tw_op_has(op, TW_OP_IS_ELEMENTWISE) && tw_is_integral(op->operands[1]->type))
            infer_binary(facts, op, first, &all[op->operands[1]->id]);
    }
}

void tw_infer_range(tw_facts *facts, const tw_op *op, const tw_facts *all) {
    tw_type type = op->results[0]->type;
    if (tw_is_integral(type))
        infer(facts, op, all);
}
