/* defer_sums.c: let each thread keep its own part of a running sum, and add the parts once, after the loop.
 *
 *     for { %s = add %s, (reduce %row) }    becomes    for { %parts = add %parts, (each thread's share of %row) }
 *                                                      %s = reduce %parts
 *
 * That takes the shuffles and the barrier out of every trip. It also changes the order of the additions, so it is done
 * only where no term is negative and nothing can cancel: sums of squares, and the sum of an online softmax, which is
 * scaled by an exponential on each trip.
 */
#include "gpu/queries.h"
#include "passes/passes.h"

enum { MOST_STEPS = 16 };

/* A trip takes one step, or several once the loop is unrolled. They are listed from last to first. */
typedef struct step {
    tw_op *add, *reduce;
    tw_value *scale_or_null, *before;
} step;

typedef struct running_sum {
    step steps[MOST_STEPS];
    int count;
} running_sum;

static bool is_exponential(const tw_value *value) {
    return tw_defined_by(value, TW_OP_EXP) || tw_defined_by(value, TW_OP_EXP2);
}

static bool is_never_negative(const tw_value *value) {
    const tw_op *product = tw_defined_by(value, TW_OP_MUL);
    return is_exponential(value) || tw_defined_by(value, TW_OP_ABS) ||
           (product && product->operands[0] == product->operands[1]);
}

static bool starts_at_zero(tw_carried carried) {
    return (*carried.initial)->kind == TW_VALUE_CONSTANT && (*carried.initial)->bits == 0;
}

static bool find_step(const tw_op *loop, const tw_value *after, const int *uses, step *found) {
    tw_op *add = tw_defined_by(after, TW_OP_ADD);
    if (!add || add->parent != loop->regions[0] || uses[after->id] != 1)
        return false;
    int side = tw_defined_by(add->operands[0], TW_OP_REDUCE) ? 0 : 1;
    *found = (step){add, tw_defined_by(add->operands[side], TW_OP_REDUCE), NULL, add->operands[1 - side]};
    if (!found->reduce || found->reduce->parent != add->parent || uses[add->operands[side]->id] != 1 ||
        tw_simple_combiner(found->reduce) != TW_OP_ADD || !is_never_negative(found->reduce->operands[0]))
        return false;
    const tw_op *product = tw_defined_by(found->before, TW_OP_MUL);
    if (!product || uses[found->before->id] != 1)
        return true;
    side = is_exponential(product->operands[0]) ? 0 : 1;
    found->scale_or_null = product->operands[side];
    found->before = product->operands[1 - side];
    return is_exponential(found->scale_or_null);
}

static bool find_sum(const tw_op *loop, tw_carried carried, const int *uses, int32_t threads, running_sum *sum) {
    if (!tw_same_type(carried.argument->type, tw_scalar_type(TW_F32)) || uses[carried.argument->id] != 1 ||
        !starts_at_zero(carried))
        return false;
    sum->count = 0;
    for (const tw_value *value = *carried.yielded; value != carried.argument; value = sum->steps[sum->count++].before)
        if (sum->count == MOST_STEPS || !find_step(loop, value, uses, &sum->steps[sum->count]) ||
            sum->steps[sum->count].reduce->operands[0]->type.shape[0] < threads)
            return false;
    return sum->count;
}

/* How many neighbouring elements a thread is likely to hold: a vector of the narrowest tile that the loop loads. */
static int32_t run_in(const tw_op *loop, int32_t length) {
    int64_t run = 1;
    TW_WALK (op, loop->regions[0])
        if (op->opcode == TW_OP_VIEW_LOAD && tw_element_count(op->results[0]->type) == length)
            run = tw_max(run, op->attributes.vector);
    return (int32_t)run;
}

static tw_value *sum_along(tw_cursor *cursor, const tw_op *model, tw_value *tile, int axis) {
    tw_value **map = TW_NEW(cursor->function->arena, tw_value *, cursor->function->value_count);
    map[model->operands[0]->id] = tile;
    tw_op *copy = tw_emit_copy(cursor, model, map);
    copy->attributes.axis = axis;
    copy->results[0]->type = tile->type.rank > 1
                                 ? tw_tile_type(tile->type, tile->type.shape + !axis, tile->type.rank - 1)
                                 : tw_element_type(tile->type);
    return copy->results[0];
}

static tw_value *add_shares(tw_function *function, tw_value *parts, step taken) {
    tw_cursor cursor = tw_cursor_before(function, taken.add);
    tw_value *row = taken.reduce->operands[0];
    int32_t length = row->type.shape[0], threads = parts->type.shape[0];
    int32_t run = (int32_t)tw_min(run_in(taken.add->parent->owner, length), length / threads);
    if (taken.scale_or_null)
        parts = tw_emit_binary(&cursor, TW_OP_MUL, parts, taken.scale_or_null);
    tw_type split = tw_tile_type(row->type, (int32_t[]){length / threads / run, threads, run}, 3);
    tw_value *shares = tw_emit(&cursor, TW_OP_RESHAPE, split, &row, 1, NULL);
    shares = sum_along(&cursor, taken.reduce, sum_along(&cursor, taken.reduce, shares, 2), 0);
    return tw_emit_binary(&cursor, TW_OP_ADD, parts, shares);
}

static void defer(tw_function *function, tw_op *loop, int index, const running_sum *sum, int32_t threads) {
    tw_carried old = tw_carried_by(loop, index);
    tw_type type = tw_tile_type(old.argument->type, &threads, 1);
    tw_cursor before = tw_cursor_before(function, loop), after = tw_cursor_before(function, loop->next);
    tw_add_operand(function, loop, tw_emit(&before, TW_OP_BROADCAST, type, old.initial, 1, NULL));
    tw_value *parts = tw_add_argument(function, loop->regions[0], type);
    for (int position = sum->count - 1; position >= 0; position--)
        parts = add_shares(function, parts, sum->steps[position]);
    tw_add_operand(function, loop->regions[0]->last, parts);
    tw_replace(old.result, sum_along(&after, sum->steps[0].reduce, tw_add_result(function, loop, type), 0));
    tw_apply_replacements(function);
}

void tw_defer_sums(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    int32_t threads = 1 << tw_consumer_threads(gpu).bits;
    const int *uses = tw_count_uses(function);
    TW_LIST(tw_op *) loops = {0};
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_FOR && !tw_is_in_scalar_region(op))
            TW_PUSH(gpu->arena, loops, op);
    bool has_changed = false;
    for (int position = 0; position < loops.count; position++) {
        tw_op *loop = loops.items[position];
        for (int index = 0, count = loop->result_count; index < count; index++) {
            running_sum sum;
            if (!find_sum(loop, tw_carried_by(loop, index), uses, threads, &sum))
                continue;
            defer(function, loop, index, &sum, threads);
            uses = tw_count_uses(function);
            has_changed = true;
        }
    }
    if (has_changed)
        tw_remove_dead_code(function);
}
