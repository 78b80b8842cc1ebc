/* plan.c: the stages of planning in order, and the decisions that are too small for a file of their own. */
#include "cpu/plan/stages.h"

enum { MOST_NESTS_INLINE = 20 };
enum { NESTS_OF_A_LONG_KERNEL = 32, STEPS_OF_A_HUGE_KERNEL = 4000, MOST_OPS = 500000 };

/* A C compiler's time grows faster than a function's length, so a kernel of many nests gives each a function. A nest
 * with statements inside stays, since those may return from the kernel. */
static void choose_outlining(tw_cpu_plan *plan) {
    int nests = 0;
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        nests += step->shape.rank > 0;
        for (int index = 1; index < step->ops.count; index++) /* a gather is as much text as a nest */
            nests += step->ops.items[index]->opcode == TW_OP_VIEW_LOAD;
    }
    plan->is_long = nests > NESTS_OF_A_LONG_KERNEL;
    plan->is_huge = plan->all.count > STEPS_OF_A_HUGE_KERNEL;
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        step->is_outlined = (nests > MOST_NESTS_INLINE || plan->is_huge) && step->shape.rank && !step->inner[0].count;
    }
}

static bool may_spin(const tw_op *loop) {
    TW_WALK (op, loop->regions[0])
        if (op->opcode == TW_OP_VIEW_ATOMIC || op->attributes.is_volatile ||
            (op->opcode == TW_OP_VIEW_LOAD && op->attributes.cache == TW_CACHE_VOLATILE))
            return true;
    return false;
}

static void find_spin_loops(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        step->may_spin = step->ops.items[0]->opcode == TW_OP_REPEAT && may_spin(step->ops.items[0]);
    }
}

/* So that Ctrl-C can stop them, loops count their cycles and poll the launch after every so many. */
static void find_long_loops(const tw_cpu_plan *plan) {
    enum { MOST_CYCLES_UNPOLLED = 100000 };
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        const tw_op *op = step->ops.items[0];
        if (!tw_is_loop(op))
            continue;
        int64_t cycles = tw_region_cycles(op->regions[0]) + 1;
        bool is_short = op->opcode == TW_OP_FOR && op->operands[0]->kind == TW_VALUE_CONSTANT &&
                        tw_constant_integer(op->operands[0]) <= MOST_CYCLES_UNPOLLED / cycles;
        step->poll_cycles = is_short ? 0 : tw_min(cycles, MOST_CYCLES_UNPOLLED);
    }
}

static void refuse_too_many_ops(const tw_function *function) {
    int count = 0;
    TW_WALK (op, function->body)
        if (++count > MOST_OPS)
            tw_fail(function->arena, TW_ERROR_UNSUPPORTED, op->location,
                    "a kernel for the CPU has at most %d operations once it is unrolled; use `range` in place of "
                    "`static_range`",
                    MOST_OPS);
}

const tw_cpu_plan *tw_cpu_make_plan(tw_function *function, const tw_cpu_options *options) {
    tw_cpu_plan *plan = TW_NEW(function->arena, tw_cpu_plan, 1);
    *plan = (tw_cpu_plan){.function = function, .options = options};
    refuse_too_many_ops(function);
    tw_cpu_legalise(function, options);
    tw_verify(function, TW_ERROR_INTERNAL);
    tw_cpu_choose_storage(plan);
    tw_cpu_fuse(plan);
    tw_cpu_find_liveness(plan);
    tw_cpu_guard_views(plan);
    tw_cpu_reuse_buffers(plan);
    tw_cpu_bound_nests(plan);
    tw_cpu_allocate_scratch(plan);
    tw_cpu_plan_streams(plan);
    tw_cpu_split_loops(plan);
    tw_cpu_postpone_products(plan);
    tw_cpu_choose_lanes(plan);
    choose_outlining(plan);
    tw_cpu_find_direct_stores(plan);
    find_spin_loops(plan);
    find_long_loops(plan);
    tw_cpu_classify_atomics(plan);
    return plan;
}
