/* share_runs.c: compare once for each run of elements that must all give the same answer.
 *
 *     lt (rem %i, 2304), 768 : bool[1024]    gains    vector=256
 *
 * Masks like this one choose among the parts of a concatenation, or the halves of a rotation. A thread then tests the
 * first of its neighbouring elements, and the assembler drops the arithmetic for the others.
 */
#include "gpu/queries.h"

static bool compares_integers(const tw_op *op) {
    return tw_is_comparison(op->opcode) && op->results[0]->type.rank && tw_is_integer(op->operands[0]->type);
}

void tw_share_runs(tw_gpu *gpu) {
    const tw_facts *facts = NULL;
    TW_WALK (op, gpu->function->body) {
        if (!compares_integers(op))
            continue;
        facts = facts ? facts : tw_analyse_facts(gpu->function);
        const tw_value *mask = op->results[0];
        for (int axis = 0; axis < mask->type.rank; axis++) {
            int run = (int)tw_min(facts[mask->id].constancy[axis], mask->type.shape[axis]);
            /* A whole axis is alike only where a row or a column is broadcast, and that takes no more registers. */
            bool is_broadcast = run == mask->type.shape[axis] && mask->type.rank > 1;
            if (run > tw_max(op->attributes.vector, 1) && !is_broadcast) {
                op->attributes.axis = axis;
                op->attributes.vector = run;
            }
        }
    }
}
