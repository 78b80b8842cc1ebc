/* spread_threads.c: give a meaning to kernels that address single threads, by turning their scalars into tiles.
 *
 * A scalar that depends on `thread_id` has one value for each thread. It becomes a tile with an element for each, and
 * control flow that depends on it becomes masks, as in a compiler of SPMD programs for SIMD units:
 *
 *     %t = thread_id limit=128                 %t = iota : i32[128]
 *     if (%t < n) { store p + %t, x }    =>    if (any(%t < n)) { store p + %t, mask %t < n, x }
 *
 * So the threads run in lockstep, and both back ends see only tiles. A loop goes on until its last thread has left. An
 * op that takes only scalars, such as a signal, runs for each active thread in turn. Under a thread's branch an op that
 * nothing of a thread reaches runs once, if any thread is active, unless it is an atomic or a sum.
 */
#include "ir/emit.h"
#include "ir/view.h"
#include "ir/world.h"
#include "passes/passes.h"

typedef struct spreader {
    tw_function *function;
    tw_type numbers;           /* i32, with an element for each thread */
    bool *varies;              /* by the id of a value that was there at the start */
    int value_count, op_count; /* at the start */
    bool has_changed;
} spreader;

static bool varies(const spreader *self, const tw_value *value) {
    return value->id < self->value_count && self->varies[value->id];
}

/* ---- Which values depend on the thread ---- */

static _Noreturn void refuse(const spreader *self, const tw_op *op) {
    tw_fail(self->function->arena, TW_ERROR_PROGRAM, op->location,
            "a tile belongs to all the threads of a program, so it cannot depend on a thread's number, or be assigned "
            "under a condition that does");
}

static void mark(spreader *self, const tw_op *op, const tw_value *value, bool does_vary) {
    if (does_vary && value->type.rank)
        refuse(self, op);
    self->has_changed |= does_vary && !self->varies[value->id];
    self->varies[value->id] |= does_vary;
}

/* Whether the threads that reach this branch or loop may go different ways. */
static bool diverges(const spreader *self, const tw_op *op) {
    return varies(self,
                  op->opcode == TW_OP_REPEAT ? op->regions[0]->last->operands[op->result_count] : op->operands[0]);
}

static bool is_control(const tw_op *op) {
    return op->opcode == TW_OP_IF || tw_is_loop(op);
}

static bool is_for_each_thread(const spreader *self, const tw_op *op, bool is_divergent) {
    bool is_each = op->opcode == TW_OP_THREAD_ID;
    for (int index = 0; index < op->operand_count; index++)
        is_each |= varies(self, op->operands[index]);
    bool accumulates = (op->opcode == TW_OP_ATOMIC && !op->operands[0]->type.rank) || tw_is_service(op, TW_SERVICE_ADD);
    return is_each || (is_divergent && accumulates);
}

static void analyse(spreader *self, const tw_region *region, bool is_divergent);

static void analyse_control(spreader *self, const tw_op *op, bool is_divergent) {
    bool parts = diverges(self, op);
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        analyse(self, op->regions[side], is_divergent || parts);
        for (int index = 0; index < op->result_count; index++)
            mark(self, op, op->results[index], parts || varies(self, op->regions[side]->last->operands[index]));
    }
    for (int index = 0; tw_is_loop(op) && index < op->result_count; index++) {
        tw_carried carried = tw_carried_by(op, index);
        mark(self, op, carried.result, varies(self, *carried.initial));
        mark(self, op, carried.argument, varies(self, carried.result));
    }
}

static void analyse(spreader *self, const tw_region *region, bool is_divergent) {
    TW_EACH_OP (op, region) {
        if (is_control(op)) {
            analyse_control(self, op, is_divergent);
            continue;
        }
        if (op->regions[0])
            TW_WALK (inner, op->regions[0])
                if (is_for_each_thread(self, inner, false))
                    refuse(self, inner);
        bool is_each = op->opcode != TW_OP_YIELD && is_for_each_thread(self, op, is_divergent);
        for (int index = 0; is_each && index < op->operand_count; index++)
            if (op->operands[index]->type.rank)
                refuse(self, op);
        for (int index = 0; index < op->result_count; index++)
            mark(self, op, op->results[index], is_each);
    }
}

/* ---- Tiles of threads ---- */

static tw_type spread_type(const spreader *self, tw_type element) {
    return tw_tile_type(element, self->numbers.shape, 1);
}

static tw_value *spread(const spreader *self, tw_cursor *cursor, tw_value *value) {
    return tw_emit_broadcast(cursor, value, self->numbers);
}

static tw_value *thread_numbers(const spreader *self, tw_cursor *cursor) {
    return tw_emit(cursor, TW_OP_IOTA, self->numbers, NULL, 0, NULL);
}

/* A mask of NULL is all the threads. */
static tw_value *narrow(tw_cursor *cursor, tw_value *mask, tw_value *condition) {
    return mask ? tw_emit_binary(cursor, TW_OP_AND, mask, condition) : condition;
}

static tw_value *negation(tw_cursor *cursor, tw_value *condition) {
    return tw_emit_with_integer(cursor, TW_OP_XOR, condition, 1);
}

/* The least or the largest of the active threads' values, or `none`. */
static tw_value *extreme(tw_cursor *cursor, tw_opcode opcode, tw_value *mask, tw_value *values, int64_t none) {
    tw_function *function = cursor->function;
    tw_type element = tw_element_type(values->type);
    if (mask)
        values =
            tw_emit_ternary(cursor, TW_OP_SELECT, mask, values, tw_integer_constant(function, element.scalar, none));
    return tw_emit_reduction(cursor, opcode, values, 0);
}

/* The number of threads if none is active. */
static tw_value *first_active(const spreader *self, tw_cursor *cursor, tw_value *mask) {
    return extreme(cursor, TW_OP_MIN, mask, thread_numbers(self, cursor), self->numbers.shape[0]);
}

static tw_value *is_a_thread(const spreader *self, tw_cursor *cursor, tw_value *number) {
    return tw_emit_with_integer(cursor, TW_OP_LT, number, self->numbers.shape[0]);
}

static tw_value *any_active(const spreader *self, tw_cursor *cursor, tw_value *mask) {
    return is_a_thread(self, cursor, first_active(self, cursor, mask));
}

static tw_value *value_in_thread(tw_cursor *cursor, tw_value *values, tw_value *thread) {
    tw_type element = tw_element_type(values->type);
    tw_value *one = tw_emit(cursor, TW_OP_SLICE, tw_tile_type(element, (int32_t[]){1}, 1),
                            (tw_value *[]){values, thread}, 2, &(tw_attributes){.list = {1}});
    return tw_emit_reshape(cursor, one, element);
}

/* ---- Rewriting. The values that vary already have their new types. ---- */

static void rewrite(spreader *self, tw_region *region, tw_value *mask);

/* A loop that carries the next thread, those still to come, and the results so far. The mask must not be empty. */
static void run_in_turn(const spreader *self, tw_op *op, tw_value *mask) {
    tw_function *function = self->function;
    tw_cursor cursor = tw_cursor_before(function, op);
    int count = 2 + op->result_count;
    tw_value **carried = TW_NEW(function->arena, tw_value *, count + 1);
    carried[1] = mask ? mask : spread(self, &cursor, tw_integer_constant(function, TW_BOOL, 1));
    carried[0] = first_active(self, &cursor, carried[1]);
    for (int index = 2; index < count; index++)
        carried[index] = tw_emit_zeros(&cursor, op->results[index - 2]->type);
    tw_op *loop = tw_emit_op(&cursor, TW_OP_REPEAT, carried, count, NULL);
    tw_cursor inside = {function, loop->regions[0], NULL, op->location};
    for (int index = 0; index < count; index++) {
        tw_add_result(function, loop, carried[index]->type);
        carried[index] = tw_add_argument(function, inside.region, carried[index]->type);
    }
    tw_value **operands = TW_NEW(function->arena, tw_value *, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = varies(self, op->operands[index]) ? value_in_thread(&inside, op->operands[index], carried[0])
                                                            : op->operands[index];
    tw_op *single = tw_emit_op(&inside, op->opcode, operands, op->operand_count, &op->attributes);
    tw_value *is_its_turn = tw_emit_binary(&inside, TW_OP_EQ, thread_numbers(self, &inside), carried[0]);
    for (int index = 2; index < count; index++) {
        tw_value *result = tw_add_result(function, single, tw_element_type(carried[index]->type));
        carried[index] = tw_emit_ternary(&inside, TW_OP_SELECT, is_its_turn, result, carried[index]);
        tw_replace(op->results[index - 2], loop->results[index]);
    }
    carried[1] = narrow(&inside, carried[1], negation(&inside, is_its_turn));
    carried[0] = first_active(self, &inside, carried[1]);
    carried[count] = is_a_thread(self, &inside, carried[0]);
    tw_emit_op(&inside, TW_OP_YIELD, carried, count + 1, NULL);
    tw_remove(op);
}

static void rewrite_op(const spreader *self, tw_op *op, tw_value *mask) {
    tw_cursor cursor = tw_cursor_before(self->function, op);
    if (op->opcode == TW_OP_THREAD_ID) {
        op->opcode = TW_OP_IOTA;
        op->attributes = (tw_attributes){0};
    } else if (op->opcode == TW_OP_HINT) {
        tw_replace(op->results[0], op->operands[0]);
        tw_remove(op);
    } else if (tw_op_has(op, TW_OP_IS_ELEMENTWISE) || tw_is_pointer_access(op) || op->opcode == TW_OP_SHUFFLE ||
               (op->opcode == TW_OP_ASSEMBLY && (op->attributes.is_pure || !mask))) {
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = spread(self, &cursor, op->operands[index]);
        if (tw_is_pointer_access(op))
            op->operands[1] = narrow(&cursor, mask, op->operands[1]);
        if (op->opcode == TW_OP_SHUFFLE) {
            op->opcode = TW_OP_GATHER;
            op->operands[1] = tw_emit_with_integer(&cursor, TW_OP_AND, op->operands[1], self->numbers.shape[0] - 1);
        }
    } else {
        run_in_turn(self, op, mask);
    }
}

static void spread_yields(const spreader *self, const tw_op *op, tw_op *yield) {
    tw_cursor cursor = tw_cursor_before(self->function, yield);
    for (int index = 0; index < op->result_count; index++)
        if (varies(self, op->results[index]))
            yield->operands[index] = spread(self, &cursor, yield->operands[index]);
}

/* Each side becomes a branch of its own, which is taken if any thread takes it. */
static void rewrite_divergent_branch(spreader *self, tw_op *op, tw_value *mask) {
    tw_function *function = self->function;
    tw_cursor cursor = tw_cursor_before(function, op);
    tw_op *sides[2];
    for (int side = 0; side < 2; side++) {
        tw_value *takers = narrow(&cursor, mask, side ? negation(&cursor, op->operands[0]) : op->operands[0]);
        tw_value *is_taken = any_active(self, &cursor, takers);
        tw_op *branch = sides[side] = tw_emit_op(&cursor, TW_OP_IF, &is_taken, 1, NULL);
        branch->regions[0] = op->regions[side];
        branch->regions[0]->owner = branch;
        rewrite(self, branch->regions[0], takers);
        spread_yields(self, op, branch->regions[0]->last);
        tw_cursor otherwise = {function, branch->regions[1], NULL, op->location};
        tw_value **zeros = TW_NEW(function->arena, tw_value *, op->result_count);
        for (int index = 0; index < op->result_count; index++)
            zeros[index] = tw_emit_zeros(&otherwise, tw_add_result(function, branch, op->results[index]->type)->type);
        tw_emit_op(&otherwise, TW_OP_YIELD, zeros, op->result_count, NULL);
    }
    for (int index = 0; index < op->result_count; index++)
        tw_replace(op->results[index], tw_emit_ternary(&cursor, TW_OP_SELECT, op->operands[0], sides[0]->results[index],
                                                       sides[1]->results[index]));
    tw_remove(op);
}

/* A thread that has left the loop keeps its values. */
static void rewrite_divergent_loop(spreader *self, tw_op *op, tw_value *mask) {
    tw_function *function = self->function;
    tw_region *body = op->regions[0];
    tw_cursor cursor = tw_cursor_before(function, op);
    tw_value *active = NULL;
    tw_op *first = body->first, *yield = body->last;
    if (op->opcode == TW_OP_FOR) {
        tw_cursor top = tw_cursor_before(function, first);
        active = narrow(&top, mask, tw_emit_binary(&top, TW_OP_LT, body->arguments.items[0], op->operands[0]));
        op->operands[0] = extreme(&cursor, TW_OP_MAX, mask, op->operands[0], 0);
    } else {
        tw_add_operand(function, op, mask ? mask : spread(self, &cursor, tw_integer_constant(function, TW_BOOL, 1)));
        active = tw_add_argument(function, body, op->operands[op->result_count]->type);
    }
    rewrite(self, body, active);
    tw_cursor bottom = tw_cursor_before(function, yield);
    for (int index = 0; index < op->result_count; index++) {
        tw_carried carried = tw_carried_by(op, index);
        *carried.yielded = tw_emit_ternary(&bottom, TW_OP_SELECT, active, *carried.yielded, carried.argument);
    }
    if (op->opcode == TW_OP_REPEAT) {
        tw_value *staying = yield->operands[op->result_count] =
            narrow(&bottom, active, yield->operands[op->result_count]);
        tw_add_operand(function, yield, any_active(self, &bottom, staying));
        tw_add_result(function, op, staying->type);
    }
}

static void rewrite_control(spreader *self, tw_op *op, tw_value *mask) {
    tw_cursor cursor = tw_cursor_before(self->function, op);
    for (int index = 0; tw_is_loop(op) && index < op->result_count; index++)
        if (varies(self, op->results[index]))
            *tw_carried_by(op, index).initial = spread(self, &cursor, *tw_carried_by(op, index).initial);
    if (diverges(self, op)) {
        (tw_is_loop(op) ? rewrite_divergent_loop : rewrite_divergent_branch)(self, op, mask);
        return;
    }
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        rewrite(self, op->regions[side], mask);
        spread_yields(self, op, op->regions[side]->last);
    }
}

static void rewrite(spreader *self, tw_region *region, tw_value *mask) {
    for (tw_op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        if (op->id >= self->op_count)
            continue;
        bool is_each = !is_control(op) && is_for_each_thread(self, op, mask != NULL);
        if (is_control(op)) {
            rewrite_control(self, op, mask);
        } else if (op->opcode == TW_OP_ASSUME && (is_each || mask)) {
            tw_remove(op);
        } else if (is_each) {
            rewrite_op(self, op, mask);
        } else if (op->opcode == TW_OP_SHUFFLE) { /* of a value that all threads share */
            tw_replace(op->results[0], op->operands[0]);
            tw_remove(op);
        }
    }
}

/* 0 if the kernel addresses none. */
static int32_t count_threads(tw_function *function) {
    int32_t count = 0;
    bool shuffles = false;
    TW_WALK (op, function->body) {
        shuffles |= op->opcode == TW_OP_SHUFFLE;
        if (op->opcode == TW_OP_THREAD_ID && count && count != op->attributes.limit)
            tw_fail(function->arena, TW_ERROR_PROGRAM, op->location, "a program cannot have both %d threads and %d",
                    count, op->attributes.limit);
        count = op->opcode == TW_OP_THREAD_ID ? op->attributes.limit : count;
    }
    return count ? count : shuffles;
}

void tw_spread_threads(tw_function *function) {
    int32_t count = count_threads(function);
    if (!count)
        return;
    tw_remove_dead_code(function); /* a tile that a thread's branch assigns, and nothing then uses, is no error */
    spreader self = {function,
                     tw_tile_type(tw_scalar_type(TW_I32), &count, 1),
                     TW_NEW(function->arena, bool, function->value_count),
                     function->value_count,
                     function->op_count,
                     true};
    while (self.has_changed) {
        self.has_changed = false;
        analyse(&self, function->body, false);
    }
    TW_WALK (op, function->body) {
        for (int index = 0; index < op->result_count; index++) {
            tw_value *result = op->results[index];
            result->type = varies(&self, result) ? spread_type(&self, result->type) : result->type;
            if (tw_is_loop(op))
                tw_carried_by(op, index).argument->type = result->type;
        }
    }
    rewrite(&self, function->body, NULL);
    tw_apply_replacements(function);
}
