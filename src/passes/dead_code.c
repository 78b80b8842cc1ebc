/* dead_code.c: remove what no effect depends on.
 *
 * Liveness spreads backward from the effects, so a value that a loop carries only to compute its own next value dies,
 * as do unused results of branches.
 */
#include "analysis/effects.h"
#include "passes/passes.h"

typedef struct liveness {
    tw_arena *arena;
    bool *values, *ops;
    TW_LIST(tw_value *) pending;
} liveness;

static void need_value(liveness *self, tw_value *value) {
    if (!self->values[value->id])
        TW_PUSH(self->arena, self->pending, value);
    self->values[value->id] = true;
}

static void need_op(liveness *self, tw_op *op) {
    for (; op && !self->ops[op->id]; op = op->parent->owner) {
        self->ops[op->id] = true;
        if (op->opcode == TW_OP_REPEAT) {
            need_value(self, op->regions[0]->last->operands[op->result_count]);
            continue;
        }
        for (int index = 0; index < (tw_is_loop(op) ? tw_first_carried(op) : op->operand_count); index++)
            need_value(self, op->operands[index]);
        if (op->regions[0] && op->opcode != TW_OP_FOR && op->opcode != TW_OP_IF)
            for (int index = 0; index < op->result_count; index++)
                need_value(self, op->regions[0]->last->operands[index]);
    }
}

static void need_sources(liveness *self, const tw_value *value) {
    tw_op *op = value->op ? value->op : value->region ? value->region->owner : NULL;
    if (!op)
        return;
    need_op(self, op);
    if (op->opcode == TW_OP_IF)
        for (int side = 0; side < 2; side++)
            need_value(self, op->regions[side]->last->operands[value->index]);
    if (tw_is_loop(op) && tw_carried_index(value) >= 0) {
        tw_carried carried = tw_carried_by(op, tw_carried_index(value));
        need_value(self, carried.result);
        need_value(self, *carried.initial);
        need_value(self, *carried.yielded);
    }
}

/* Drop from `values`, after the first `skipped`, those that stand in the places of the op's dead results. */
static void compact(const liveness *self, const tw_op *op, tw_value **values, int *count, int skipped, bool renumber) {
    int kept = skipped, total = *count;
    for (int index = skipped; index < total; index++) {
        if (index - skipped < op->result_count && !self->values[op->results[index - skipped]->id])
            continue;
        if (renumber)
            values[index]->index = kept;
        values[kept++] = values[index];
    }
    *count = kept;
}

static void drop_dead_results(const liveness *self, tw_op *op) {
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        tw_op *yield = op->regions[side]->last;
        compact(self, op, yield->operands, &yield->operand_count, 0, false);
    }
    if (tw_is_loop(op)) {
        tw_region *body = op->regions[0];
        compact(self, op, body->arguments.items, &body->arguments.count, tw_first_carried(op), true);
        compact(self, op, op->operands, &op->operand_count, tw_first_carried(op), false);
    }
    compact(self, op, op->results, &op->result_count, 0, true);
}

static void sweep(const liveness *self, tw_region *region) {
    TW_EACH_OP (op, region) {
        if (!self->ops[op->id] && op->opcode != TW_OP_YIELD) {
            tw_remove(op);
            continue;
        }
        if (tw_is_loop(op) || op->opcode == TW_OP_IF)
            drop_dead_results(self, op);
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            sweep(self, op->regions[side]);
    }
}

void tw_remove_dead_code(tw_function *function) {
    tw_arena *arena = function->arena;
    liveness self = {arena, TW_NEW(arena, bool, function->value_count), TW_NEW(arena, bool, function->op_count), {0}};
    TW_WALK (op, function->body)
        if (!op->regions[0] && tw_has_effect(op))
            need_op(&self, op);
    while (self.pending.count)
        need_sources(&self, self.pending.items[--self.pending.count]);
    sweep(&self, function->body);
}
