/* choose_warps.c: decide how many warps compute. `num_warps` is the user's guess, and is kept unless it is clearly off.
 *
 * It is raised when a thread could only spill: a 256x256 tile on 4 warps would be 512 elements a thread. Large tiles
 * with no dot get more threads too, since such programs are often too few to fill the GPU.
 *
 * It is lowered when warps would only repeat one another's work, or would split a small dot and meet at a barrier after
 * each. It is also lowered in a short program until each thread has whole vectors to load. Such programs come in large
 * grids, so the multiprocessor fills up with more of them. A long loop keeps its threads, since its grid may be small,
 * and so does a kernel that never asks which program it is.
 *
 * Convolutions, poolings and resamplings read a window for each element, and are mostly addressing. If the window is
 * unrolled, a thread holds an address for each element at each place in it, and so gets few elements. If it is a loop
 * of unknown length, every warp repeats that loop's scalars, so there are fewer warps.
 */
#include "analysis/facts.h"
#include "analysis/pressure.h"
#include "gpu/queries.h"

/* How much a thread holds, as powers of two. */
enum {
    FEWEST_ELEMENTS_BITS = 3, /* or half as many in a loop whose threads need not meet on each trip */
    FEWEST_COMBINED_BITS = 4, /* where there is little to do but reduce or scan them */
    AMPLE_ELEMENTS_BITS = 5,  /* with no dot, more threads serve better than more than these */
    MOST_ELEMENTS_BITS = 8,
    WINDOW_ELEMENTS_BITS = 2, /* or half as many, if the user asks for that and one warp will not do */
    FEWEST_SUMS_BITS = 3,     /* of the smallest dot */
    AMPLE_SUMS_BITS = 6,      /* of the largest dot: threads are never taken away beyond this */
    RECURRENT_SUMS_BITS = 4,  /* the same, where each trip's dots wait for the last trip's */
    MOST_SUMS_BITS = 7
};
enum {
    FULL_THREAD_BITS = 8, /* so many threads can have all of a multiprocessor's registers, and more only share them */
    CALM_REGISTERS = 160, /* beyond which fewer threads would leave too few warps resident */
    CROWDED_REGISTERS = 320, /* by the estimate, which does not see that ops go a few elements at a time */
    WARPGROUP_BITS = 7,
    WARPGROUP_DOT_BITS = 12,
    SHORT_LOOP = 64,  /* trips */
    LITTLE_WORK = 48, /* ops on each element */
    MUCH_SCALAR_WORK = 25,
    SMALLEST_WINDOW = 4 /* in gathers for each element */
};

/* What a kernel is like. Sizes are powers of two. */
typedef struct survey {
    int64_t largest_tile, largest_dot, smallest_dot;
    int work, scalar_work;
    bool has_loop, has_long_loop, combines, is_recurrent, is_fixed;
    bool has_no_staged_dot, has_grid, combines_in_loop, combines_rows_in_loop;
    const tw_facts *facts; /* NULL unless it has a loop */
} survey;

/* Inline assembly may ask which thread it is, and a rank's copy is as quick as it has threads. */
static bool depends_on_threads(const tw_op *op) {
    return op->opcode == TW_OP_ASSEMBLY || op->opcode == TW_OP_EXTERN || op->opcode == TW_OP_REMOTE;
}

static bool is_carried(const tw_value *factor) {
    while (factor->op && (factor->op->opcode == TW_OP_CAST || factor->op->opcode == TW_OP_TRANSPOSE))
        factor = factor->op->operands[0];
    return !factor->op && factor->region->owner;
}

static survey take_survey(tw_function *function) {
    survey found = {.smallest_dot = INT32_MAX, .has_no_staged_dot = true};
    TW_WALK (op, function->body) {
        const tw_value *tile = tw_is_view_op(op)  ? op->operands[TW_VIEW_VALUE]
                               : op->result_count ? op->results[0]
                                                  : NULL;
        int bits = tile ? tw_index_bits(tile->type) : 0;
        found.largest_tile = tw_max(found.largest_tile, bits);
        if (op->opcode == TW_OP_DOT) {
            found.largest_dot = tw_max(found.largest_dot, bits);
            found.smallest_dot = tw_min(found.smallest_dot, bits);
            found.has_no_staged_dot &= !tw_defined_by(tw_before_rearranging(op->operands[1]), TW_OP_VIEW_LOAD);
            found.is_recurrent |= is_carried(op->operands[0]) || is_carried(op->operands[1]);
        }
        if (tw_is_loop(op)) {
            found.facts = found.facts ? found.facts : tw_analyse_facts(function);
            found.has_loop = true;
            found.has_long_loop |= op->opcode != TW_OP_FOR || found.facts[op->operands[0]->id].highest > SHORT_LOOP;
        }
        found.work += bits && tw_op_has(op, TW_OP_IS_ELEMENTWISE);
        found.scalar_work += !bits;
        bool combines = op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN;
        found.combines |= combines;
        found.combines_in_loop |= combines && tw_enclosing_loop(op);
        found.combines_rows_in_loop |= combines && op->operands[0]->type.rank > 1 && tw_enclosing_loop(op);
        found.has_grid |= op->opcode == TW_OP_PROGRAM_ID;
        found.is_fixed |= depends_on_threads(op);
    }
    return found;
}

typedef enum window { NO_WINDOW, UNROLLED_WINDOW, LOOPED_WINDOW } window;

/* Whether each element has an address of its own, with no neighbour's beside it. */
static bool gathers_elements(const tw_facts *facts, const tw_op *load) {
    tw_view view = tw_view_of(load);
    int last = view.type.rank - 1;
    if (view.offsets->type.shape[last] == 1)
        return false;
    const tw_facts *known = &facts[view.offsets->id];
    int run = tw_is_integer_constant(view.stride[last], 1) ? known->constancy[last] : known->contiguity[last];
    return run == 1 || tw_constancy_along(facts, view.mask, last) == 1;
}

/* A lone loop in a grid of one axis is taken for a sum of columns, whose few programs need all their threads. */
static window window_of(tw_function *function, const survey *kernel) {
    if (kernel->largest_dot || kernel->combines || kernel->is_fixed || !kernel->has_grid)
        return NO_WINDOW;
    const tw_facts *facts = kernel->facts;
    int64_t gathers = 0;
    bool is_looped = false, is_nested = false, has_second_axis = false;
    TW_WALK (op, function->body) {
        const tw_op *loop = tw_enclosing_loop(op);
        has_second_axis |= op->opcode == TW_OP_PROGRAM_ID && op->attributes.axis > 0;
        if (loop && tw_op_has(op, TW_OP_WRITES))
            return NO_WINDOW;
        if (op->opcode != TW_OP_VIEW_LOAD || tw_index_bits(op->results[0]->type) != kernel->largest_tile)
            continue;
        int64_t trips = loop ? tw_constant_trips(loop) : 1;
        is_looped |= trips < 0;
        is_nested |= trips < 0 && tw_enclosing_loop(loop);
        if (!op->operands[TW_VIEW_OFFSETS]->type.rank)
            continue;
        facts = facts ? facts : tw_analyse_facts(function);
        if (gathers_elements(facts, op))
            gathers += loop && tw_enclosing_loop(loop) ? SMALLEST_WINDOW : tw_min(trips, SMALLEST_WINDOW);
    }
    if (is_looped)
        return is_nested || has_second_axis ? LOOPED_WINDOW : NO_WINDOW;
    return gathers >= SMALLEST_WINDOW ? UNROLLED_WINDOW : NO_WINDOW;
}

static int64_t most_useful_bits(const survey *kernel, int lane_bits) {
    if (kernel->largest_dot)
        return tw_max(kernel->smallest_dot - FEWEST_SUMS_BITS - (!kernel->has_long_loop || kernel->has_no_staged_dot),
                      kernel->largest_dot - (kernel->is_recurrent ? RECURRENT_SUMS_BITS : AMPLE_SUMS_BITS));
    if (kernel->has_long_loop || !kernel->has_grid)
        return kernel->largest_tile;
    int64_t bits = kernel->largest_tile - FEWEST_ELEMENTS_BITS + (kernel->has_loop && !kernel->combines_in_loop);
    /* Two warps give way to one, since only programs of one warp can share a block. Every warp repeats the scalars. */
    if (!kernel->has_loop && kernel->work <= LITTLE_WORK &&
        (kernel->combines || bits == lane_bits + 1 || kernel->scalar_work >= MUCH_SCALAR_WORK))
        bits = kernel->largest_tile - FEWEST_COMBINED_BITS;
    return bits;
}

/* The work after such a loop goes through its sums a few at a time, which the estimate does not see. More threads
 * would cost the second block of the multiprocessor, whose dots hide that work. */
static int peak_in_loops_of_dots(const tw_function *function, const tw_pressure *pressure) {
    int64_t peak = 0;
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_DOT)
            peak = tw_max(peak, tw_enclosing_loop(op) ? pressure->live[tw_enclosing_loop(op)->id] : pressure->peak);
    return peak ? (int)peak : pressure->peak;
}

static int64_t most_sums_in_a_loop(const tw_function *function) {
    int64_t most = 0;
    TW_WALK (loop, function->body) {
        int64_t sums = 0;
        if (!tw_is_loop(loop))
            continue;
        TW_WALK (op, loop->regions[0])
            if (op->opcode == TW_OP_DOT && !tw_defined_by(op->operands[2], TW_OP_DOT))
                sums += tw_element_count(op->results[0]->type);
        most = tw_max(most, sums);
    }
    return most;
}

/* One warpgroup that is a little short of registers leaves room for a second block, and two warpgroups do not. */
static bool try_crowding(tw_gpu *gpu, const survey *kernel, int peak) {
    gpu->is_crowded = kernel->largest_dot && peak <= CROWDED_REGISTERS &&
                      most_sums_in_a_loop(gpu->function) >> WARPGROUP_BITS <= 1 << MOST_SUMS_BITS;
    return gpu->is_crowded;
}

static bool needs_more(tw_gpu *gpu, const survey *kernel, int64_t bits, int64_t asked) {
    const tw_gpu_target *target = gpu->target;
    /* More threads bring no relief once each would hold a copy of the same small tiles. */
    if (kernel->largest_dot && bits + FEWEST_SUMS_BITS >= tw_max(kernel->largest_dot, kernel->largest_tile - 2))
        return false;
    bool is_cheap =
        kernel->largest_dot ? kernel->largest_dot >= WARPGROUP_DOT_BITS && bits < WARPGROUP_BITS : bits < asked;
    tw_pressure pressure = tw_estimate_pressure(gpu->function, 1 << bits);
    int peak = bits >= WARPGROUP_BITS ? peak_in_loops_of_dots(gpu->function, &pressure) : pressure.peak;
    return peak > (is_cheap ? CALM_REGISTERS : target->thread_registers) &&
           !(bits == WARPGROUP_BITS && try_crowding(gpu, kernel, peak));
}

void tw_choose_warps(tw_gpu *gpu) {
    const tw_gpu_target *target = gpu->target;
    survey kernel = take_survey(gpu->function);
    int64_t asked = tw_consumer_threads(gpu).bits;
    int64_t bits = kernel.is_fixed ? asked : tw_min(asked, most_useful_bits(&kernel, target->lane_bits));
    window kind = window_of(gpu->function, &kernel);
    int64_t for_window = kernel.largest_tile - WINDOW_ELEMENTS_BITS;
    if (kind == UNROLLED_WINDOW)
        bits =
            tw_max(tw_min(asked, for_window + (for_window > target->lane_bits)), tw_min(for_window, FULL_THREAD_BITS));
    if (kind == LOOPED_WINDOW)
        bits = tw_min(bits, tw_max(asked - 1, for_window));
    /* With no producer to hide behind, the threads must hold a dot's factors on their way to shared memory. */
    if (kernel.largest_dot && !kernel.has_long_loop)
        bits = tw_max(bits, tw_min(asked, kernel.largest_tile - AMPLE_SUMS_BITS));
    if (!kernel.largest_dot && !kernel.is_fixed && !kernel.combines_rows_in_loop)
        bits = tw_max(bits, tw_min(FULL_THREAD_BITS, kernel.largest_tile - AMPLE_ELEMENTS_BITS));
    bits = tw_max(bits, tw_min(kernel.largest_dot - MOST_SUMS_BITS, FULL_THREAD_BITS));
    bits = tw_max(bits, tw_max(kernel.largest_tile - MOST_ELEMENTS_BITS, target->lane_bits));
    while (!kernel.is_fixed && bits < tw_max(asked, FULL_THREAD_BITS) && needs_more(gpu, &kernel, bits, asked))
        bits++;
    bits = tw_max(tw_min(bits, target->thread_bits), target->lane_bits);
    gpu->function->warps = 1 << (bits - target->lane_bits);
}
