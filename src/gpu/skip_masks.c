/* skip_masks.c: in a loop, branch around a `select` on the trips where its mask is true throughout.
 *
 *     %r = select %rows >= %columns, %x, %y    becomes    %r = if <least row >= greatest column> { yield %x }
 *                                                              else { yield select %rows >= %columns, %x, %y }
 *
 * Attention masks every tile of scores, though only those on the diagonal or at the end need it. A comparison and a
 * select for each element are a sixth of such a loop, and a few scalar tests replace them.
 */
#include "analysis/facts.h"
#include "gpu/queries.h"
#include "passes/passes.h"

enum {
    FEWEST_PER_THREAD = 16, /* elements, that repay a branch */
    WIDEST_SPAN = 1 << 24,
    MOST_STEPS = 96 /* through the ops that make one mask */
};

typedef struct bounder {
    tw_cursor cursor;
    const tw_facts *facts;
    tw_value *test; /* that must hold, so far */
    int steps;
} bounder;

/* Each element of a tile is `least` plus at most `span`, wrapping as its type does. `least` is NULL if unknown. */
typedef struct interval {
    tw_value *least;
    int64_t span;
} interval;

static void require(bounder *self, tw_opcode comparison, tw_value *left, tw_value *right) {
    self->test =
        tw_emit_binary(&self->cursor, TW_OP_AND, self->test, tw_emit_binary(&self->cursor, comparison, left, right));
}

/* Requires that the interval does not wrap. */
static tw_value *greatest_of(bounder *self, interval bounds) {
    if (!bounds.span)
        return bounds.least;
    tw_value *greatest = tw_emit_with_integer(&self->cursor, TW_OP_ADD, bounds.least, bounds.span);
    require(self, TW_OP_LT, bounds.least, greatest);
    return greatest;
}

static tw_value *before_renaming(tw_value *value) {
    while (value->type.rank && value->op &&
           (value->op->opcode == TW_OP_BROADCAST || value->op->opcode == TW_OP_RESHAPE ||
            value->op->opcode == TW_OP_TRANSPOSE || value->op->opcode == TW_OP_HINT))
        value = value->op->operands[0];
    return value;
}

static interval interval_of(bounder *self, tw_value *value) {
    tw_cursor *cursor = &self->cursor;
    value = before_renaming(value);
    if ((value->type.scalar != TW_I32 && value->type.scalar != TW_I64) || !tw_is_integer(value->type))
        return (interval){0};
    if (!value->type.rank)
        return (interval){value, 0};
    const tw_facts *known = &self->facts[value->id];
    if ((__int128)known->highest - known->lowest < WIDEST_SPAN && value->op && value->op->opcode != TW_OP_ADD &&
        value->op->opcode != TW_OP_SUB && value->op->opcode != TW_OP_CAST)
        return (interval){tw_integer_constant(cursor->function, value->type.scalar, known->lowest),
                          known->highest - known->lowest};
    const tw_op *op = value->op;
    if (!op || ++self->steps > MOST_STEPS ||
        (op->opcode != TW_OP_CAST && op->opcode != TW_OP_ADD && op->opcode != TW_OP_SUB))
        return (interval){0};
    interval left = interval_of(self, op->operands[0]);
    if (left.least && op->opcode == TW_OP_CAST) {
        greatest_of(self, left);
        return (interval){tw_emit_convert(cursor, left.least, value->type.scalar), left.span};
    }
    interval right = left.least ? interval_of(self, op->operands[1]) : left;
    if (!right.least || left.span + right.span >= WIDEST_SPAN)
        return (interval){0};
    if (op->opcode == TW_OP_SUB)
        right.least = tw_emit_with_integer(cursor, TW_OP_ADD, right.least, right.span);
    return (interval){tw_emit_binary(cursor, op->opcode, left.least, right.least), left.span + right.span};
}

/* Requires what makes every element of the mask true. Returns false if that cannot be said in scalars. */
static bool require_all(bounder *self, tw_value *mask) {
    mask = before_renaming(mask);
    if (!mask->type.rank) {
        self->test = tw_emit_binary(&self->cursor, TW_OP_AND, self->test, mask);
        return true;
    }
    const tw_op *op = mask->op;
    if (!op || ++self->steps > MOST_STEPS)
        return false;
    if (op->opcode == TW_OP_AND)
        return require_all(self, op->operands[0]) && require_all(self, op->operands[1]);
    if (op->opcode != TW_OP_LT && op->opcode != TW_OP_LE)
        return false;
    interval left = interval_of(self, op->operands[0]), right = interval_of(self, op->operands[1]);
    if (!left.least || !right.least)
        return false;
    greatest_of(self, right);
    require(self, op->opcode, greatest_of(self, left), right.least);
    return true;
}

static void branch_around(tw_function *function, const tw_facts *facts, tw_op *select) {
    bounder self = {tw_cursor_before(function, select), facts, tw_integer_constant(function, TW_BOOL, 1), 0};
    if (!require_all(&self, select->operands[0]) || self.test->kind == TW_VALUE_CONSTANT)
        return;
    tw_cursor taken;
    tw_op *branch = tw_build_if(&self.cursor, self.test, &taken);
    tw_cursor otherwise = {function, branch->regions[1], branch->regions[1]->last, select->location};
    tw_add_operand(function, taken.before, select->operands[1]);
    tw_add_operand(function, otherwise.before,
                   tw_build(&otherwise, TW_OP_SELECT, select->results[0]->type, NULL, select->operands, 3, NULL));
    tw_replace(select->results[0], tw_add_result(function, branch, select->results[0]->type));
    tw_remove(select);
}

static bool is_candidate(const tw_gpu *gpu, const tw_op *op) {
    const tw_op *loop = tw_enclosing_loop(op);
    if (op->opcode != TW_OP_SELECT || !loop || !tw_is_float(op->results[0]->type) ||
        tw_element_count(op->results[0]->type) >> tw_consumer_threads(gpu).bits < FEWEST_PER_THREAD)
        return false;
    const tw_value *mask = before_renaming(op->operands[0]);
    return mask->type.rank && tw_value_is_inside(mask, loop) && tw_contains(loop, TW_OP_MMA);
}

void tw_skip_masks(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    TW_LIST(tw_op *) selects = {0};
    TW_WALK (op, function->body)
        if (is_candidate(gpu, op))
            TW_PUSH(gpu->arena, selects, op);
    if (!selects.count)
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    for (int index = 0; index < selects.count; index++)
        branch_around(function, facts, selects.items[index]);
    tw_apply_replacements(function);
    tw_hoist_invariants(function);
    tw_remove_dead_code(function);
}
