/* regular.c: branch on a view's promise of regularity, where its offsets cost a division for each element.
 *
 *     view_store %p[stride=1], %v offsets=%o regular=%r
 *
 * becomes `if %r` around a plain strided store, with the original and the work for %o on the other side. Nearby
 * accesses with the same promise share one branch, so that irregular tiles still compute their offsets once.
 *
 * Loads in loops and kernels with dots are left alone: a back end starts those loads early, which a branch would
 * prevent.
 */
#include "ir/emit.h"
#include "ir/view.h"
#include "passes/passes.h"

/* What a branch holds is written twice, so it must be short. */
enum {
    LONGEST_SPAN = 48, /* in ops, from its first access to its last */
    LARGEST_TILE = 8192
};

typedef struct brancher {
    tw_function *function;
    bool *divides;       /* by value id: a tile computed with a division that is no mere shift */
    bool *is_moved;      /* by value id: defined by an op that went into a branch */
    tw_value **copies;   /* by value id, while one side of a branch is written */
    TW_LIST(int) copied; /* the ids that `copies` holds */
} brancher;

static bool is_index_work(const tw_op *op) {
    return op && tw_op_has(op, TW_OP_IS_PURE) && op->results[0]->type.rank;
}

static bool is_slow_division(const tw_op *op) {
    if (op->opcode != TW_OP_DIV && op->opcode != TW_OP_REM)
        return false;
    const tw_value *constant = tw_uniform_constant(op->operands[1]);
    return !constant || !tw_is_power_of_two((int64_t)constant->bits);
}

static bool gains(const brancher *self, const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_LOAD && op->opcode != TW_OP_VIEW_STORE)
        return false;
    tw_view view = tw_view_of(op);
    const tw_op *loop = tw_enclosing_loop(op);
    return view.regular->kind != TW_VALUE_CONSTANT && self->divides[view.offsets->id] &&
           tw_same_shape(view.offsets->type, view.type) && tw_element_count(view.type) <= LARGEST_TILE &&
           (!loop || (op->opcode == TW_OP_VIEW_STORE && tw_value_is_inside(view.offsets, loop)));
}

static tw_op *copy_op(brancher *self, tw_cursor *cursor, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++)
        TW_PUSH(self->function->arena, self->copied, op->results[index]->id);
    return tw_emit_copy(cursor, op, self->copies);
}

static void copy_offsets(brancher *self, tw_cursor *cursor, const tw_value *value, int depth) {
    if (!is_index_work(value->op) || !self->divides[value->id] || self->copies[value->id] || depth > LONGEST_SPAN)
        return;
    for (int index = 0; index < value->op->operand_count; index++)
        copy_offsets(self, cursor, value->op->operands[index], depth + 1);
    copy_op(self, cursor, value->op);
}

static void write_side(brancher *self, tw_op *branch, int side, tw_op *const *ops, int count) {
    tw_function *function = self->function;
    tw_cursor cursor = {function, branch->regions[side], NULL, branch->location};
    tw_op *yield = tw_op_create(function, TW_OP_YIELD, NULL, 0);
    for (int position = 0; position < count; position++) {
        const tw_op *op = ops[position];
        bool is_promised = tw_is_view_op(op) && op->operands[TW_VIEW_REGULAR] == branch->operands[0];
        if (is_promised && side == 1)
            copy_offsets(self, &cursor, op->operands[TW_VIEW_OFFSETS], 0);
        tw_op *copy = copy_op(self, &cursor, op);
        if (is_promised)
            copy->operands[TW_VIEW_REGULAR] = tw_integer_constant(function, TW_BOOL, side == 0);
        if (is_promised && side == 0)
            copy->operands[TW_VIEW_OFFSETS] = tw_integer_constant(function, TW_I32, 0);
        for (int index = 0; index < op->result_count; index++)
            tw_add_operand(function, yield, copy->results[index]);
    }
    yield->location = branch->location;
    tw_insert(cursor.region, NULL, yield);
    while (self->copied.count)
        self->copies[self->copied.items[--self->copied.count]] = NULL;
}

/* Pure ops that need nothing from the accesses stay before the branch, where a back end can still rematerialise them.
 */
static tw_op *branch_from(brancher *self, tw_op *first) {
    tw_value *promise = first->operands[TW_VIEW_REGULAR];
    tw_op *last = first, *ops[LONGEST_SPAN];
    int count = 0;
    for (tw_op *op = first; op && !op->regions[0] && count++ < LONGEST_SPAN; op = op->next)
        last = gains(self, op) && op->operands[TW_VIEW_REGULAR] == promise ? op : last;
    tw_cursor cursor = {self->function, first->parent, last->next, first->location};
    tw_op *branch = tw_emit_op(&cursor, TW_OP_IF, &promise, 1, NULL);
    count = 0;
    for (tw_op *op = first; op && op != branch; op = op->next) {
        bool moves = !tw_op_has(op, TW_OP_IS_PURE);
        for (int index = 0; index < op->operand_count; index++)
            moves |= self->is_moved[op->operands[index]->id] && !op->operands[index]->replacement;
        for (int index = 0; index < op->result_count; index++)
            self->is_moved[op->results[index]->id] = moves;
        if (moves)
            ops[count++] = op;
    }
    for (int side = 0; side < 2; side++)
        write_side(self, branch, side, ops, count);
    for (int position = 0; position < count; position++) {
        for (int index = 0; index < ops[position]->result_count; index++) {
            tw_value *result = ops[position]->results[index];
            tw_replace(result, tw_add_result(self->function, branch, result->type));
            self->divides[result->id] = false;
        }
        tw_remove(ops[position]);
    }
    return branch;
}

static void branch_in(brancher *self, tw_region *region) {
    TW_EACH_OP (op, region) {
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            branch_in(self, op->regions[side]);
        if (gains(self, op))
            op = branch_from(self, op);
    }
}

void tw_branch_on_regular(tw_function *function) {
    tw_arena *arena = function->arena;
    int count = function->value_count, op_count = function->op_count;
    brancher self = {.function = function,
                     .divides = TW_NEW(arena, bool, count),
                     .is_moved = TW_NEW(arena, bool, count),
                     .copies = TW_NEW(arena, tw_value *, count)};
    TW_WALK (op, function->body) {
        if (op->opcode == TW_OP_DOT)
            return;
        for (int index = 0; index < op->operand_count && is_index_work(op); index++)
            self.divides[op->results[0]->id] |= is_slow_division(op) || self.divides[op->operands[index]->id];
    }
    branch_in(&self, function->body);
    tw_apply_replacements(function);
    if (function->op_count > op_count)
        tw_remove_dead_code(function);
}
