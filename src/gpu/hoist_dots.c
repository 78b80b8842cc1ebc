/* hoist_dots.c: in a loop, start a warpgroup's dot before the arithmetic that it does not depend on.
 *
 *     %s = mma %k, %q; %p = exp %s        becomes    %s = mma %k, %q; %dp = mma %v, %do
 *     %dp = mma %v, %do                              %p = exp %s
 *
 * The second dot then runs while the warps work on the result of the first, as attention's backward pass allows. Its
 * sums take registers for longer, so it moves only where those are free.
 */
#include "gpu/motion.h"

enum { MOST_SUMS = 128 }; /* of all the loop's dots, in one thread */

/* Whether the factor is the same on every trip, or is a load that has now moved in front of `place`. */
static bool make_ready(tw_function *function, tw_value *factor, tw_op *place) {
    tw_value *source = tw_before_rearranging(factor);
    if (!tw_value_is_inside(source, place->parent->owner))
        return true;
    tw_op *load = tw_defined_by(source, TW_OP_VIEW_LOAD);
    if (!load || load->parent != place->parent || tw_is_volatile(load))
        return false;
    for (const tw_op *op = place; op; op = op->next) {
        if (op != load)
            continue;
        const tw_origins *origins = tw_analyse_origins(function);
        if (tw_earliest_place(function, load, load, place, origins, tw_origins_of_view(origins, load)) != place)
            return false;
        if (load != place)
            tw_move_up(function, load, load, place);
        break;
    }
    return true;
}

/* The first op after `first` that works on its result. */
static tw_op *first_user(const tw_op *first, const tw_op *end) {
    for (tw_op *op = first->next; op != end; op = op->next)
        for (int index = 0; index < op->operand_count; index++)
            if (op->operands[index] == first->results[0])
                return op;
    return NULL;
}

static int64_t count_sums(const tw_op *loop) {
    int64_t sums = 0;
    TW_WALK (op, loop->regions[0])
        sums += op->opcode == TW_OP_MMA ? tw_element_count(op->results[0]->type) : 0;
    return sums;
}

static void hoist_in(tw_function *function, const tw_op *loop) {
    tw_op *first = loop->regions[0]->first;
    while (first && !tw_is_warpgroup_dot(first))
        first = first->next;
    for (tw_op *op = first ? first->next : NULL; op; op = op->next) {
        if (!tw_is_warpgroup_dot(op) || !tw_uniform_constant(op->operands[2]))
            continue;
        tw_op *place = first_user(first, op);
        if (place && make_ready(function, op->operands[0], place) && make_ready(function, op->operands[1], place) &&
            tw_earliest_place(function, op, op, place, NULL, 0) == place)
            tw_move_up(function, op, op, place);
        return;
    }
}

void tw_hoist_dots(tw_gpu *gpu) {
    TW_WALK (op, gpu->function->body)
        if (op->opcode == TW_OP_FOR && count_sums(op) >> tw_consumer_threads(gpu).bits <= MOST_SUMS)
            hoist_in(gpu->function, op);
}
