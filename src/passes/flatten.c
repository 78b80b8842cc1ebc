/* flatten.c: turn cheap branches into selects.
 *
 *     %r = if %c { yield add %x, 1 } else { yield %x }    becomes    %r = select %c, (add %x, 1), %x
 *
 * The analyses can then follow the index arithmetic. A branch that works on tiles of data stays, since skipping that
 * work is its purpose. In a combiner every pure branch goes, whatever it costs, so that the combiner can run on
 * vectors.
 */
#include "ir/emit.h"
#include "passes/passes.h"

enum { CHEAP_OP_COUNT = 24 };

static bool can_flatten(const tw_op *branch, bool in_combiner) {
    int count = 0;
    for (int side = 0; side < 2; side++)
        for (const tw_op *op = branch->regions[side]->first; op->next; op = op->next, count++) {
            if (!tw_op_has(op, TW_OP_IS_PURE))
                return false;
            if (op->results[0]->type.rank && (tw_is_float(op->results[0]->type) || op->opcode == TW_OP_DOT))
                return false;
        }
    for (int index = 0; index < branch->result_count; index++)
        if (branch->results[index]->type.rank && tw_is_float(branch->results[index]->type))
            return false;
    return in_combiner || count <= CHEAP_OP_COUNT;
}

static void flatten(tw_function *function, tw_op *branch) {
    for (int side = 0; side < 2; side++)
        while (branch->regions[side]->first->next) {
            tw_op *op = branch->regions[side]->first;
            tw_remove(op);
            tw_insert(branch->parent, branch, op);
        }
    tw_cursor cursor = tw_cursor_before(function, branch);
    for (int index = 0; index < branch->result_count; index++)
        tw_replace(branch->results[index], tw_emit_ternary(&cursor, TW_OP_SELECT, branch->operands[0],
                                                           branch->regions[0]->last->operands[index],
                                                           branch->regions[1]->last->operands[index]));
    tw_remove(branch);
}

static void flatten_region(tw_function *function, tw_region *region, bool in_combiner) {
    TW_EACH_OP (op, region) {
        bool combines = op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN || op->opcode == TW_OP_MAP;
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            flatten_region(function, op->regions[side], in_combiner || combines);
        if (op->opcode == TW_OP_IF && can_flatten(op, in_combiner))
            flatten(function, op);
    }
}

void tw_flatten_branches(tw_function *function) {
    flatten_region(function, function->body, false);
    tw_apply_replacements(function);
}
