/* contract.c: fuse a product of 16-bit floats into each sum or difference that uses it.
 *
 *     %p = mul %a, %b ; sub %c, %p    becomes    fma (neg %a), %b, %c
 *
 * Triton does this even when the product has other uses, and ptxas and C compilers do not. With 8 or 11 bits of
 * precision, the rounding that it saves decides whether programs meet their tolerances. The product must stand in the
 * same region, so that no work moves into a loop.
 */
#include "ir/emit.h"
#include "passes/passes.h"

/* Of two products, the one with fewer uses is fused, since it is the likelier to become dead. -1 if there is none. */
static int product_side(const tw_op *sum, const int *uses) {
    int chosen = -1;
    for (int side = 0; side < 2; side++) {
        const tw_value *term = sum->operands[side];
        if (tw_defined_by(term, TW_OP_MUL) && term->op->parent == sum->parent &&
            (chosen < 0 || uses[term->id] < uses[sum->operands[chosen]->id]))
            chosen = side;
    }
    return chosen;
}

void tw_contract_halves(tw_function *function) {
    const int *uses = tw_count_uses(function);
    TW_WALK (op, function->body) {
        bool is_sum = (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB) && tw_is_narrow_float(op->results[0]->type);
        int side = is_sum ? product_side(op, uses) : -1;
        if (side < 0)
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        const tw_op *product = op->operands[side]->op;
        tw_value *factor = product->operands[0], *addend = op->operands[1 - side];
        if (op->opcode == TW_OP_SUB) {
            tw_value **subtracted = side ? &factor : &addend;
            *subtracted = tw_emit_unary(&cursor, TW_OP_NEG, *subtracted);
        }
        tw_replace(op->results[0], tw_emit_ternary(&cursor, TW_OP_FMA, factor, product->operands[1], addend));
    }
    tw_apply_replacements(function);
}
