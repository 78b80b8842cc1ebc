/* swap_factors.c: where only a dot's second factor is computed, multiply the transposes in the other order.
 *
 *     dot %loaded, %scaled, %sums    becomes    transpose (dot (transpose %scaled), (transpose %loaded), transpose
 * %sums)
 *
 * A warpgroup takes its first factor from registers, but its second only from shared memory. So weights that are
 * unpacked, or values that are scaled, would go back there behind two barriers on every trip. Transposes cost nothing:
 * they only change which layouts are chosen.
 */
#include "gpu/mma.h"
#include "gpu/queries.h"
#include "passes/passes.h"

static tw_value *transposed(tw_cursor *cursor, tw_value *matrix) {
    return tw_emit_transpose(cursor, matrix, (const int32_t[]){1, 0});
}

static bool is_loaded(tw_value *factor) {
    return tw_defined_by(tw_before_rearranging(factor), TW_OP_VIEW_LOAD);
}

/* The sums then lie transposed, which suits them as long as no other dot of the loop takes them as a factor. */
static bool is_only_dot(const tw_op *dot, const tw_op *loop) {
    TW_WALK (op, loop->regions[0])
        if (op != dot && op->opcode == TW_OP_DOT)
            return false;
    return true;
}

static bool gains(const tw_gpu *gpu, const tw_op *dot) {
    const tw_matrix_unit *unit = gpu->target->warpgroup_unit;
    const tw_op *loop = tw_enclosing_loop(dot);
    tw_type type = dot->results[0]->type, left = dot->operands[0]->type;
    /* Only 16-bit factors can be read either way round from shared memory. */
    if (!unit || !loop || type.rank != 2 || tw_element_bits(left) != 16 || gpu->function->warps < unit->warps)
        return false;
    return type.shape[1] >= unit->rows && type.shape[0] >= unit->columns && left.shape[1] * 2 >= unit->depth_bytes &&
           is_loaded(dot->operands[0]) && !is_loaded(dot->operands[1]) && is_only_dot(dot, loop);
}

/* A loop that only hands the sums from one trip's dot to the next carries them transposed, so that they stay put. */
static bool carry_transposed(tw_function *function, tw_op *dot, const int *uses) {
    tw_op *loop = dot->parent->owner;
    for (int index = 0; tw_is_loop(loop) && index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        if (carried.argument != dot->operands[2] || *carried.yielded != dot->results[0] ||
            uses[carried.argument->id] != 1 || uses[dot->results[0]->id] != 1)
            continue;
        tw_cursor before = tw_cursor_before(function, loop), after = tw_cursor_before(function, loop->next);
        tw_value *initial = *carried.initial = transposed(&before, *carried.initial);
        tw_value *result = tw_add_result(function, loop, initial->type);
        loop->results[result->index = index] = result;
        loop->result_count--;
        carried.argument->type = dot->results[0]->type = initial->type;
        tw_replace(carried.result, transposed(&after, result));
        return true;
    }
    return false;
}

void tw_swap_factors(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    bool has_changed = false;
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_DOT || !gains(gpu, op))
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_value *first = transposed(&cursor, op->operands[1]), *second = transposed(&cursor, op->operands[0]);
        if (carry_transposed(function, op, tw_count_uses(function))) {
            op->operands[0] = first;
            op->operands[1] = second;
        } else {
            tw_value *factors[] = {first, second, transposed(&cursor, op->operands[2])};
            tw_value *sums = tw_build(&cursor, TW_OP_DOT, factors[2]->type, NULL, factors, 3, &op->attributes);
            tw_replace(op->results[0], transposed(&cursor, sums));
            tw_remove(op);
        }
        tw_apply_replacements(function);
        has_changed = true;
    }
    if (has_changed)
        tw_remove_dead_code(function);
}
