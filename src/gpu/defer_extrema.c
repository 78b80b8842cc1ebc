/* defer_extrema.c: keep a running maximum or minimum for each element, and reduce those once, after the loop.
 *
 *     for { %top = max %top, (reduce %row) }    becomes    for { %tops = max %tops, %row }; %top = reduce %tops
 *
 * That takes the shuffles and the barriers out of every trip, and changes no result. The running value must have no
 * other use in the loop, as it has in an online softmax.
 */
#include "gpu/queries.h"
#include "passes/passes.h"

enum { MOST_BYTES = 128 }; /* of the tile, for each thread */

typedef struct extremum {
    const tw_op *reduce;
    tw_value *tile;
} extremum;

static bool is_extremum(tw_opcode opcode) {
    return opcode == TW_OP_MAX || opcode == TW_OP_MIN || opcode == TW_OP_MAX_NAN || opcode == TW_OP_MIN_NAN;
}

/* The other operand of `op`, if one is `running` or a broadcast of that scalar; else NULL. */
static tw_value *beside(const tw_op *op, const tw_value *running, const int *uses) {
    for (int side = 0; side < 2; side++)
        if (op->operands[side] == running ||
            (tw_uniform_scalar(op->operands[side]) == running && uses[op->operands[side]->id] == 1))
            return op->operands[!side];
    return NULL;
}

/* The running value may join in after the reduction, or before it. */
static bool find_extremum(const tw_op *loop, tw_carried carried, const int *uses, extremum *found) {
    const tw_op *last = (*carried.yielded)->op;
    if (!last || last->parent != loop->regions[0] || uses[carried.argument->id] != 1 ||
        uses[(*carried.yielded)->id] != 1)
        return false;
    bool joins_before = last->opcode == TW_OP_REDUCE;
    const tw_op *join = joins_before ? last->operands[0]->op : last;
    tw_value *other = join && is_extremum(join->opcode) ? beside(join, carried.argument, uses) : NULL;
    const tw_op *reduce = joins_before ? last : other ? tw_defined_by(other, TW_OP_REDUCE) : NULL;
    if (!other || !reduce || reduce->operand_count != 1 || tw_simple_combiner(reduce) != join->opcode ||
        uses[join->results[0]->id] != 1 || uses[reduce->results[0]->id] != 1)
        return false;
    *found = (extremum){reduce, joins_before ? other : reduce->operands[0]};
    return true;
}

static void defer(tw_function *function, tw_op *loop, int index, extremum found) {
    tw_region *body = loop->regions[0];
    tw_type type = found.tile->type, kept = type;
    kept.shape[found.reduce->attributes.axis] = 1;
    tw_cursor before = tw_cursor_before(function, loop), inside = tw_cursor_before(function, body->last),
              after = tw_cursor_before(function, loop->next);
    tw_carried old = tw_carried_by(loop, index);
    tw_value *initial = type.rank > 1 ? tw_emit_reshape(&before, *old.initial, kept) : *old.initial;
    tw_add_operand(function, loop, tw_emit(&before, TW_OP_BROADCAST, type, &initial, 1, NULL));
    tw_value *running = tw_add_argument(function, body, type);
    tw_add_operand(function, body->last,
                   tw_emit_binary(&inside, tw_simple_combiner(found.reduce), running, found.tile));
    tw_value **map = TW_NEW(function->arena, tw_value *, function->value_count);
    map[found.reduce->operands[0]->id] = tw_add_result(function, loop, type);
    tw_replace(old.result, tw_emit_copy(&after, found.reduce, map)->results[0]);
    tw_apply_replacements(function);
}

void tw_defer_extrema(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const int *uses = tw_count_uses(function);
    int known_values = function->value_count;
    TW_WALK (loop, function->body) {
        if (loop->opcode != TW_OP_FOR || !loop->result_count || tw_contains(loop, TW_OP_DOT))
            continue;
        for (int index = 0, count = loop->result_count; index < count; index++) {
            extremum found;
            if (!find_extremum(loop, tw_carried_by(loop, index), uses, &found) ||
                tw_element_count(found.tile->type) * tw_max(tw_element_bytes(found.tile->type), 4) >
                    MOST_BYTES << tw_consumer_threads(gpu).bits)
                continue;
            defer(function, loop, index, found);
            uses = tw_count_uses(function);
        }
    }
    if (function->value_count > known_values)
        tw_remove_dead_code(function);
}
