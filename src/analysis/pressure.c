/* pressure.c: a backward walk finds each value's share of elements and its last use; a forward one adds them up. */
#include "analysis/pressure.h"

enum {
    BLOCK_REGISTERS = 65536,
    THREAD_REGISTERS = 255,
    UNSEEN_REGISTERS = 16, /* for the thread's coordinates and addresses, which are no values of the IR */
    USUAL_RUN = 4          /* adjacent elements of the last axis that a thread holds */
};

typedef struct estimator {
    tw_pressure result;
    int threads, count;
    int *first, *last; /* by op id: its position in the walk, and that of the last op in its regions */
    int *dies;         /* by value id: the position of its last use */
    int *change;       /* by position: in the registers in use */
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
           op->opcode == TW_OP_HINT;
}

/* How many elements of `operand` a thread needs for its share of the op's result. */
static int64_t needed_of(const estimator *self, const tw_op *op, const tw_value *operand) {
    if (!renames(op) && !tw_op_has(op, TW_OP_IS_ELEMENTWISE))
        return 1;
    int held = self->result.elements[op->results[0]->id];
    tw_type type = operand->type;
    bool is_row = op->opcode == TW_OP_BROADCAST && type.rank && type.shape[type.rank - 1] == tw_element_count(type);
    return is_row ? tw_min(held, USUAL_RUN) : held;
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
    bool is_free = value->op && (renames(value->op) || value->op->opcode == TW_OP_IOTA);
    if (is_free || tw_is_bool(value->type) || self->dies[value->id] <= position)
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
                      .change = TW_NEW(arena, int, function->op_count + 1)};
    number(&self, function->body);
    find_lifetimes(&self, function->body);
    int in_use = UNSEEN_REGISTERS;
    self.result.peak = add_up(&self, function->body, &in_use);
    return self.result;
}
