/* rewrite.c: what the back end's passes share. */
#include "ascend/passes.h"
#include "passes/passes.h"

typedef tw_value *lowering(tw_cursor *cursor, tw_op *op, void *data);

static void rewrite_region(tw_function *function, tw_region *region, lowering *lower, void *data) {
    for (tw_op *op = region->first, *next; op; op = next) {
        next = op->next;
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = tw_resolve(op->operands[index]);
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_value *result = lower(&cursor, op, data);
        if (result) {
            tw_replace(op->results[0], result);
            tw_remove(op);
            continue;
        }
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            rewrite_region(function, op->regions[index], lower, data);
    }
}

void tw_rewrite_ops(tw_function *function, lowering *lower, void *data) {
    rewrite_region(function, function->body, lower, data);
    tw_apply_replacements(function);
    tw_remove_dead_code(function);
}

tw_value *tw_emit_like(tw_cursor *cursor, const tw_op *model, tw_value *const *operands, tw_type type) {
    tw_op *op = tw_emit_op(cursor, model->opcode, operands, model->operand_count, &model->attributes);
    return tw_add_result(cursor->function, op, type);
}

tw_value *tw_emit_combination(tw_cursor *cursor, const tw_op *model, tw_value *tile, tw_opcode combiner) {
    tw_function *function = cursor->function;
    tw_op *op = tw_emit_op(cursor, model->opcode, &tile, 1, &model->attributes);
    tw_cursor inside = {function, op->regions[0], NULL, cursor->location};
    tw_value *left = tw_add_argument(function, inside.region, tw_element_type(tile->type));
    tw_value *right = tw_add_argument(function, inside.region, tw_element_type(tile->type));
    tw_value *combined = tw_emit_binary(&inside, combiner, left, right);
    tw_emit_op(&inside, TW_OP_YIELD, &combined, 1, NULL);
    return tw_add_result(function, op, tw_with_shape(tile->type, model->results[0]->type));
}
