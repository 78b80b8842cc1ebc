/* pressure.c: a backward walk finds each value's share of elements and its last use; a forward one adds them up. */
#include "analysis/pressure.h"

#include "ir/view.h"

enum {
    BLOCK_REGISTERS = 65536,
    THREAD_REGISTERS = 255,
    UNSEEN_REGISTERS = 16, /* for the thread's coordinates and addresses, which are no values of the IR */
    USUAL_RUN = 4,         /* adjacent elements that a thread holds of a tile that is loaded or stored */
    ROW_THREADS = 4,       /* that share a row of a dot's result */
    SHAPE_BITS = 16
};
enum { IS_ACCESSED = 1, IS_PRODUCT = 2 };

typedef struct estimator {
    tw_pressure result;
    int threads, count;
    int *first, *last; /* by op id: its position in the walk, and that of the last op in its regions */
    int *dies;         /* by value id: the position of its last use */
    int *change;       /* by position: in the registers in use */
    bool *is_staged;   /* by value id: a dot reads it from shared memory */
    bool *is_index;    /* by value id */
    unsigned shapes[SHAPE_BITS][SHAPE_BITS];
} estimator;

static void number(estimator *self, const tw_region *region) {
    TW_EACH_OP (op, region) {
        self->first[op->id] = self->count++;
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            number(self, op->regions[side]);
        self->last[op->id] = self->count - 1;
    }
}

static int hold(estimator *self, const tw_value *value, int64_t elements) {
    int64_t count = tw_element_count(value->type);
    int *held = &self->result.elements[value->id];
    return *held = (int)tw_max(tw_max(*held, tw_min(elements, count)), (count + self->threads - 1) / self->threads);
}

/* Such an op's result is its operand's registers under another name. */
static bool renames(const tw_op *op) {
    return op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_TRANSPOSE ||
           op->opcode == TW_OP_SLICE || op->opcode == TW_OP_HINT;
}

bool tw_is_held_for_free(const tw_value *value) {
    return tw_is_bool(value->type) || (value->op && (renames(value->op) || value->op->opcode == TW_OP_IOTA));
}

/* Tiles of one shape tend to share a layout, so a matrix is known by the logarithms of its extents. */
static unsigned *uses_of_shape(estimator *self, tw_type type) {
    int columns = type.rank ? tw_log2(type.shape[type.rank - 1]) : 0;
    int rows = tw_log2(tw_element_count(type)) - columns;
    return &self->shapes[tw_min(tw_max(rows, 0), SHAPE_BITS - 1)][tw_min(columns, SHAPE_BITS - 1)];
}

/* A tile of indices is computed again where it is needed. */
static bool makes_indices(const estimator *self, const tw_op *op) {
    if (op->opcode != TW_OP_IOTA && op->opcode != TW_OP_ADD && op->opcode != TW_OP_SUB && op->opcode != TW_OP_CAST &&
        !renames(op))
        return false;
    for (int index = 0; index < op->operand_count; index++)
        if (op->operands[index]->type.rank && !self->is_index[op->operands[index]->id])
            return false;
    return op->results[0]->type.rank && tw_is_integer(op->results[0]->type);
}

static void note_shapes(estimator *self, const tw_op *op) {
    if (makes_indices(self, op))
        self->is_index[op->results[0]->id] = true;
    if (tw_is_view_op(op))
        *uses_of_shape(self, op->operands[TW_VIEW_VALUE]->type) |= IS_ACCESSED;
    if (op->opcode != TW_OP_DOT)
        return;
    *uses_of_shape(self, op->results[0]->type) |= IS_PRODUCT;
    for (int side = 0; side < 2; side++) {
        const tw_value *operand = op->operands[side];
        while (operand->op && renames(operand->op))
            operand = operand->op->operands[0];
        self->is_staged[operand->id] = tw_defined_by(operand, TW_OP_VIEW_LOAD);
    }
}

/* How many of a tile's rows a thread has elements in. A tile that is neither multiplied nor accessed has no runs. */
static int64_t rows_held(estimator *self, const tw_value *tile) {
    int64_t held = self->result.elements[tile->id], columns = tile->type.shape[tile->type.rank - 1];
    unsigned uses = *uses_of_shape(self, tile->type);
    int64_t run = uses & IS_PRODUCT ? columns / ROW_THREADS : uses & IS_ACCESSED ? USUAL_RUN : 1;
    return tw_max(held / tw_max(tw_max(run, columns / self->threads), 1), tw_min(held, uses & IS_PRODUCT ? 2 : 1));
}

/* How many elements of `operand` a thread needs for its share of the op's result. */
static int64_t needed_of(estimator *self, const tw_op *op, const tw_value *operand) {
    tw_type type = operand->type;
    if (!type.rank || (!renames(op) && !tw_op_has(op, TW_OP_IS_ELEMENTWISE)))
        return 1;
    int held = self->result.elements[op->results[0]->id];
    if (op->opcode != TW_OP_BROADCAST)
        return held;
    int64_t rows = rows_held(self, op->results[0]), columns = type.shape[type.rank - 1];
    return columns == 1 ? rows : columns == tw_element_count(type) ? held / rows : held;
}

/* A value that a loop uses, but that is made outside it, lasts until that loop ends. */
static int end_of_use(const estimator *self, const tw_op *op, const tw_value *operand) {
    int end = renames(op) ? self->dies[op->results[0]->id] : self->first[op->id];
    const tw_region *home = operand->op ? operand->op->parent : operand->region;
    for (; home && op->parent != home && op->parent->owner; op = op->parent->owner)
        if (tw_is_loop(op->parent->owner))
            end = (int)tw_max(end, self->last[op->parent->owner->id]);
    return end;
}

static void define(estimator *self, const tw_value *value, int position) {
    hold(self, value, 1);
    if (tw_is_held_for_free(value) || self->is_staged[value->id] || self->is_index[value->id] ||
        self->dies[value->id] <= position)
        return;
    self->change[position + 1] += tw_registers_of(&self->result, value);
    self->change[self->dies[value->id] + 1] -= tw_registers_of(&self->result, value);
}

static void find_lifetimes(estimator *self, const tw_region *region) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int index = 0; index < op->result_count; index++)
            define(self, op->results[index], self->last[op->id]);
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            find_lifetimes(self, op->regions[side]);
        for (int index = 0; index < op->operand_count; index++) {
            const tw_value *operand = op->operands[index];
            hold(self, operand, needed_of(self, op, operand));
            self->dies[operand->id] = (int)tw_max(self->dies[operand->id], end_of_use(self, op, operand));
        }
    }
    for (int index = 0; region->owner && index < region->arguments.count; index++)
        define(self, region->arguments.items[index], self->first[region->owner->id]);
}

static int add_up(estimator *self, const tw_region *region, int *in_use) {
    int most = 0;
    TW_EACH_OP (op, region) {
        int *live = &self->result.live[op->id];
        *live = *in_use += self->change[self->first[op->id]];
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            *live = (int)tw_max(add_up(self, op->regions[side], in_use), *live);
        most = (int)tw_max(most, *live);
    }
    return most;
}

tw_pressure tw_estimate_pressure(tw_function *function, int threads) {
    tw_arena *arena = function->arena;
    estimator self = {.result = {.elements = TW_NEW(arena, int, function->value_count),
                                 .live = TW_NEW(arena, int, function->op_count),
                                 .limit = (int)tw_min(BLOCK_REGISTERS / threads, THREAD_REGISTERS)},
                      .threads = threads,
                      .first = TW_NEW(arena, int, function->op_count),
                      .last = TW_NEW(arena, int, function->op_count),
                      .dies = TW_NEW(arena, int, function->value_count),
                      .is_staged = TW_NEW(arena, bool, function->value_count),
                      .is_index = TW_NEW(arena, bool, function->value_count),
                      .change = TW_NEW(arena, int, function->op_count + 1)};
    number(&self, function->body);
    TW_WALK (op, function->body)
        note_shapes(&self, op);
    find_lifetimes(&self, function->body);
    int in_use = UNSEEN_REGISTERS;
    self.result.peak = add_up(&self, function->body, &in_use);
    return self.result;
}
