/* cost.c: rough costs, for choosing between storing a tile and recomputing it, and between one thread and many. */
#include "cpu/plan/stages.h"

/* Guessing too many trips costs a launch microseconds; guessing too few could leave a long one on one thread. */
enum { GUESSED_TRIPS = 256, GUESSED_LANES = 8, GUESSED_COPY_CYCLES = 4000 };
static const int64_t most_cycles = (int64_t)1 << 30;

int tw_op_cost(const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_COPY:
    case TW_OP_BITCAST:
    case TW_OP_IOTA:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_TRANSPOSE:
    case TW_OP_SLICE: return 0;
    case TW_OP_DIV:
    case TW_OP_DIV_RN:
    case TW_OP_REM:
    case TW_OP_SQRT:
    case TW_OP_SQRT_RN:
    case TW_OP_RSQRT:
    case TW_OP_EXP:
    case TW_OP_EXP2: return 10;
    case TW_OP_LOG:
    case TW_OP_LOG2:
    case TW_OP_SIN:
    case TW_OP_COS:
    case TW_OP_TANH:
    case TW_OP_ERF:
    case TW_OP_GATHER: return 20;
    case TW_OP_CALL:
    case TW_OP_EXTERN:
    case TW_OP_REMOTE:
    case TW_OP_VIEW_ATOMIC: return 200;
    case TW_OP_VIEW_LOAD:
    case TW_OP_VIEW_STORE:
    case TW_OP_SCAN: return 4;
    default: return 1;
    }
}

static int64_t op_cycles(const tw_op *op) {
    int64_t elements = 1;
    for (int index = 0; index < op->operand_count; index++)
        elements = tw_max(elements, tw_element_count(op->operands[index]->type));
    int64_t vectors = (elements + GUESSED_LANES - 1) / GUESSED_LANES;
    switch (op->opcode) {
    case TW_OP_IF: return tw_max(tw_region_cycles(op->regions[0]), tw_region_cycles(op->regions[1]));
    case TW_OP_REPEAT: return GUESSED_TRIPS * tw_region_cycles(op->regions[0]);
    case TW_OP_FOR: {
        const tw_value *count = op->operands[0];
        int64_t trips = count->kind == TW_VALUE_CONSTANT ? tw_constant_integer(count) : GUESSED_TRIPS;
        return tw_min(tw_max(trips, 0), most_cycles) * tw_region_cycles(op->regions[0]);
    }
    case TW_OP_REMOTE: return op->operand_count == 4 ? GUESSED_COPY_CYCLES : tw_op_cost(op);
    case TW_OP_DOT: {
        tw_type left = op->operands[0]->type;
        return vectors +
               tw_element_count(op->results[0]->type) * left.shape[left.rank - 1] / (2 * (int64_t)GUESSED_LANES);
    }
    default: return vectors * (tw_op_cost(op) + (op->regions[0] ? tw_region_cycles(op->regions[0]) : 0));
    }
}

int64_t tw_region_cycles(const tw_region *region) {
    int64_t cycles = 0;
    for (const tw_op *op = region->first; op != region->last; op = op->next)
        cycles = tw_min(cycles + op_cycles(op), most_cycles);
    return cycles;
}

int64_t tw_program_cycles(const tw_function *function) {
    return tw_region_cycles(function->body);
}
