/* limit_grid.c: assume a grid small enough that the usual index does not wrap.
 *
 * Nothing is known of `program_id * 1024 + iota` if there may be 2^31 programs: it may be negative, so its remainder by
 * 64 need not come in contiguous runs, and its mask must be computed in 64 bits. With at most 2^21 programs it has a
 * range. This pass writes such a limit on each program_id and program_count. It is not in the pipeline, since the
 * caller must keep the promise: the runtime compiles the kernel again, without it, for a launch that has more programs.
 * A kernel that others launch cannot be compiled again, so it gets only the limits that no valid launch exceeds.
 */
#include "passes/passes.h"

/* A larger factor is a hash's or a whole array's, and would give a limit that ordinary grids exceed. */
enum { LARGEST_FACTOR = 1 << 16 };

/* The program_id of which `value` is at most a constant multiple, or NULL. Multiplies `factor` by that constant. */
static const tw_op *scaled_program_id(const tw_value *value, bool is_exact, int64_t *factor) {
    for (const tw_op *op = value->op; op && !op->results[0]->type.rank; op = op->operands[0]->op) {
        if (op->opcode == TW_OP_PROGRAM_ID)
            return op;
        if (op->opcode == TW_OP_CAST && tw_is_scalar(op->results[0]->type, TW_I64))
            continue;
        if (op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM) {
            if (is_exact || op->operands[1]->kind == TW_VALUE_CONSTANT || op->operands[0]->type.rank)
                return NULL;
            continue;
        }
        if (op->opcode != TW_OP_MUL || op->operands[1]->kind != TW_VALUE_CONSTANT)
            return NULL;
        *factor *= tw_constant_integer(op->operands[1]);
        if (*factor < 1 || *factor > LARGEST_FACTOR)
            return NULL;
    }
    return NULL;
}

/* A flat index in 64 bits cannot wrap, but with a limit it is divided in 32. */
static bool divides_wide_tiles(const tw_function *function) {
    TW_WALK (op, function->body)
        if ((op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM) && op->results[0]->type.rank &&
            op->results[0]->type.scalar == TW_I64)
            return true;
    return false;
}

void tw_find_grid_limits(const tw_function *function, tw_daring daring, int32_t limits[3]) {
    limits[0] = limits[1] = limits[2] = INT32_MAX;
    bool only_certain = daring == TW_CERTAIN_LIMITS;
    bool counts_wide = daring == TW_ALL_LIMITS && divides_wide_tiles(function);
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_MUL || (only_certain && op->parent != function->body))
            continue;
        int64_t factor = 1;
        tw_type type = op->results[0]->type;
        bool counts = tw_is_scalar(type, TW_I32) || (counts_wide && tw_is_scalar(type, TW_I64));
        const tw_op *source = counts ? scaled_program_id(op->results[0], only_certain, &factor) : NULL;
        if (source)
            limits[source->attributes.axis] =
                (int32_t)tw_min(limits[source->attributes.axis], ((int64_t)INT32_MAX + 1) / factor);
    }
}

void tw_limit_grid(tw_function *function) {
    int32_t limits[3];
    tw_find_grid_limits(function, TW_ALL_LIMITS, limits);
    tw_limit_grid_to(function, limits);
}

void tw_limit_grid_to(tw_function *function, const int32_t limits[3]) {
    TW_WALK (op, function->body)
        if ((op->opcode == TW_OP_PROGRAM_ID || op->opcode == TW_OP_PROGRAM_COUNT) && !op->attributes.limit &&
            limits[op->attributes.axis] < INT32_MAX)
            op->attributes.limit = limits[op->attributes.axis];
}
