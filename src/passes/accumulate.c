/* accumulate.c: let a dot do the addition that follows it.
 *
 *     add %sum, (dot %a, %b, 0)    becomes    dot %a, %b, %sum
 *
 * `acc += tl.dot(a, b)` then keeps its sum in the matrix unit's registers. A dot's order of summation is unspecified,
 * which allows this. The dot must have no other use, and stand in the same region.
 *
 * A matrix unit may sum 8-bit floats in less than f32, and writing the addition out is how users ask for f32, as in
 * Triton. So such a dot gets `imprecise_terms` of at most its own depth.
 */
#include "ir/emit.h"
#include "passes/passes.h"

void tw_fuse_accumulation(tw_function *function) {
    const int *uses = tw_count_uses(function);
    TW_WALK (op, function->body)
        for (int side = 1; side >= 0 && op->opcode == TW_OP_ADD; side--) {
            tw_op *dot = tw_defined_by(op->operands[side], TW_OP_DOT);
            if (!dot || uses[dot->results[0]->id] != 1 || dot->parent != op->parent || !tw_is_zero(dot->operands[2]))
                continue;
            tw_type left = dot->operands[0]->type;
            int32_t depth = left.shape[left.rank - 1], *terms = &dot->attributes.imprecise_terms;
            if (tw_is_float8(left) && (!*terms || *terms > depth))
                *terms = depth;
            dot->operands[2] = op->operands[1 - side];
            tw_remove(dot);
            tw_insert(op->parent, op, dot);
            tw_replace(op->results[0], dot->results[0]);
            tw_remove(op);
            break;
        }
    tw_apply_replacements(function);
}
