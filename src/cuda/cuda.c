/* cuda.c: the steps of the CUDA back end, and the search for a way to fit in shared memory. */

#include "ir/emit.h"
#include "passes/passes.h"

#include "cuda/generator.h"

enum {
    MOST_THREAD_BITS = 10,
    ELEMENTS_PER_THREAD_BITS = 8, /* more than this could only spill, and makes the code long */
    SUMS_PER_THREAD_BITS = 7,
    ROOMY_SCRATCH = 32768,
    TIGHT_SCRATCH = 8192,
    SHALLOWEST_RING = 2,  /* a dot that runs on into the next trip holds one slot while it waits for the next */
    LATENCY_BYTES = 65536 /* in flight, to cover the time that memory takes to answer */
};

/* The warps that the user asked for, or more if their registers could not hold the tiles. */
static int choose_thread_bits(const tw_function *function, const tw_cuda_options *options) {
    int64_t bits = TW_LANE_BITS + tw_log2(options->warps);
    TW_WALK (op, function->body) {
        const tw_value *tile = op->result_count    ? op->results[0]
                               : tw_is_view_op(op) ? op->operands[TW_VIEW_VALUE]
                                                   : NULL;
        if (tile && op->opcode == TW_OP_DOT)
            bits = tw_max(bits, tw_min(tw_index_bits(tile->type) - SUMS_PER_THREAD_BITS, MOST_THREAD_BITS - 2));
        if (tile)
            bits = tw_max(bits, tw_index_bits(tile->type) - ELEMENTS_PER_THREAD_BITS);
    }
    return (int)tw_min(bits, MOST_THREAD_BITS);
}

static void analyse(tw_plan *plan) {
    plan->facts = tw_analyse_facts(plan->function);
    plan->origins = tw_analyse_origins(plan->function);
    plan->uses = tw_count_uses(plan->function);
}

static tw_plan make_plan(tw_function *function, const tw_cuda_options *options, bool with_producer) {
    tw_plan plan = {.function = function,
                    .options = options,
                    .consumer = function->body,
                    .thread_bits = choose_thread_bits(function, options)};
    analyse(&plan);
    TW_WALK (op, function->body)
        if (tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES))
            plan.written |= tw_origins_of_view(&plan, op);
    if (with_producer && plan.thread_bits < MOST_THREAD_BITS)
        tw_stage_loads(&plan);
    if (!plan.producer)
        tw_add_prefetches(function);
    analyse(&plan);
    plan.staged_of = TW_NEW(function->arena, tw_staged *, function->op_count);
    for (int index = 0; index < plan.staged.count; index++)
        plan.staged_of[plan.staged.items[index]->load->id] = plan.staged_of[plan.staged.items[index]->fill->id] =
            plan.staged.items[index];
    tw_plan_dots(&plan);
    tw_plan_staged_loads(&plan);
    tw_plan_layouts(&plan);
    return plan;
}

static bool fits(const tw_plan *plan, tw_thrift thrift, bool is_persistent, tw_cuda_output *output) {
    tw_write_kernel(plan, thrift, is_persistent, output);
    return output->launch.shared_bytes <= plan->options->shared_limit;
}

static bool fits_with_rings(const tw_plan *plan, tw_cuda_output *output) {
    int spare = plan->options->shared_limit - plan->ring_bytes - plan->barrier_bytes;
    if (spare < 0)
        return false;
    /* A block that has its multiprocessor to itself has no other to hide its start and its end behind. So it loops over
     * the programs, and its producer loads for the next while its consumers finish the last. */
    bool is_alone = tw_blocks_that_fit(plan, plan->ring_bytes) < 2 || plan->thread_bits > 7;
    for (int limit = ROOMY_SCRATCH; is_alone && plan->programs_are_alike && limit >= TIGHT_SCRATCH; limit /= 2)
        if (limit <= spare && fits(plan, (tw_thrift){.scratch_limit = limit}, true, output))
            return true;
    /* Scratch is not worth a block of the multiprocessor. */
    int most_blocks = tw_blocks_that_fit(plan, plan->ring_bytes + plan->barrier_bytes + TIGHT_SCRATCH);
    if (fits(plan, (tw_thrift){.scratch_limit = ROOMY_SCRATCH, .scratch_in_rings = true}, false, output) &&
        tw_blocks_that_fit(plan, output->launch.shared_bytes) >= most_blocks)
        return true;
    return fits(plan, (tw_thrift){.scratch_limit = TIGHT_SCRATCH, .scratch_in_rings = true}, false, output);
}

/* Rings of small tiles are made deeper than was asked, while they stay small. */
static void plan_rings(tw_plan *plan, int deepest) {
    for (int shallowest = TW_DEEPEST_RING / 2; shallowest >= SHALLOWEST_RING; shallowest--) {
        tw_plan_rings(plan, shallowest, deepest);
        if (plan->ring_bytes <= tw_min(LATENCY_BYTES, plan->options->shared_limit / 3))
            return;
    }
}

/* Returns the stages used, or 0 if even two do not fit. */
static int write_with_rings(tw_plan *plan, tw_cuda_output *output) {
    int wanted = SHALLOWEST_RING;
    for (int index = 0; index < plan->staged.count; index++)
        wanted = (int)tw_max(wanted, tw_stages_wanted(plan, plan->staged.items[index]));
    for (int depth = (int)tw_min(wanted, TW_DEEPEST_RING); depth >= SHALLOWEST_RING; depth--) {
        plan_rings(plan, depth);
        if (fits_with_rings(plan, output))
            return depth == tw_min(wanted, TW_DEEPEST_RING) ? (int)tw_max(plan->options->stages, 1) : depth;
    }
    return 0;
}

static void write_without_rings(const tw_plan *plan, tw_cuda_output *output) {
    if (fits(plan, (tw_thrift){.scratch_limit = ROOMY_SCRATCH}, false, output) ||
        fits(plan, (tw_thrift){.scratch_limit = TIGHT_SCRATCH, .no_residents = true}, false, output))
        return;
    tw_fail(plan->function->arena, TW_ERROR_RESOURCES, plan->function->body->first->location,
            "the kernel needs %d bytes of shared memory, but the device has %d: use smaller tiles",
            output->launch.shared_bytes, plan->options->shared_limit);
}

/* Splitting into roles rewrites the body, so a copy is kept in case the rings do not fit. */
static tw_region *copy_body(tw_function *function) {
    tw_region *original = TW_NEW(function->arena, tw_region, 1);
    tw_value **map = TW_NEW(function->arena, tw_value *, function->value_count);
    tw_cursor cursor = {.function = function, .region = original};
    TW_EACH_OP (op, function->body)
        tw_emit_copy(&cursor, op, map);
    return original;
}

static void restore(tw_function *function, tw_region *spare) {
    function->body->first = spare->first;
    function->body->last = spare->last;
    TW_EACH_OP (op, function->body)
        op->parent = function->body;
}

void tw_cuda_generate(tw_function *function, const tw_cuda_options *options, tw_cuda_output *output) {
    if (options->architecture < 80)
        tw_fail(function->arena, TW_ERROR_UNSUPPORTED, TW_NOWHERE,
                "Tilewright needs a GPU of compute capability 8.0 or later, and this one has %d.%d",
                options->architecture / 10, options->architecture % 10);
    tw_legalise(function, options);
    tw_load_ahead(function, 1 << choose_thread_bits(function, options));
    tw_region *spare = copy_body(function);
    tw_plan plan = make_plan(function, options, true);
    int stages = plan.producer ? write_with_rings(&plan, output) : options->stages;
    if (plan.producer && !stages) {
        restore(function, spare);
        plan = make_plan(function, options, false);
    }
    if (!plan.producer)
        write_without_rings(&plan, output);
    output->launch.stages = (int)tw_max(stages, 1);
}
