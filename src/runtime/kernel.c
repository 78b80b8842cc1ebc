/* kernel.c: choose the variant of a kernel that suits some arguments.
 *
 * A CUDA variant knows which integers are 1 or not negative, and the largest power of two up to 16 that divides each
 * integer and address, since these decide how wide its accesses are. Vector loads on a CPU need no alignment, so there
 * only the ones count (they are the unit strides), and a kernel is compiled few times.
 */
#include "runtime/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/ranks.h"
#include "ascend/ascend.h"
#include "passes/passes.h"
#include "runtime/checking.h"

#include "runtime/cuda/driver.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow argument must lie at the low end of its word");

static tw_probe make_probe(tw_type type, tw_backend backend, unsigned ignored) {
    unsigned wanted = tw_is_integer(type) ? TW_FACT_ONE : 0;
    if (backend == TW_BACKEND_CUDA && (tw_is_integer(type) || tw_is_pointer(type)))
        wanted |= TW_FACT_DIVISOR_LOG2 | (tw_is_signed(type) ? TW_FACT_NON_NEGATIVE : 0);
    if (ignored & TW_IGNORE_ONE)
        wanted &= ~TW_FACT_ONE;
    if (ignored & TW_IGNORE_ALIGNMENT)
        wanted &= ~TW_FACT_DIVISOR_LOG2;
    if (ignored & TW_IGNORE_SIGN)
        wanted &= ~TW_FACT_NON_NEGATIVE;
    return (tw_probe){(uint8_t)wanted, (uint8_t)(64 - 8 * tw_element_bytes(type)), tw_is_signed(type)};
}

static bool settle_cpu_options(tw_kernel *kernel, tw_error *error) {
    tw_cpu_device *device = tw_context_cpu(kernel->context, error);
    if (!device)
        return false;
    kernel->target = &tw_cpu_target;
    kernel->isa = tw_cpu_device_isa(device);
    kernel->options = (tw_options){.separate_multiply_add = kernel->options.separate_multiply_add,
                                   .checking = kernel->options.checking};
    return true;
}

static bool settle_cuda_options(tw_kernel *kernel, tw_error *error) {
    tw_options *options = &kernel->options;
    kernel->target = &tw_cuda_target;
    options->warps = options->warps ? options->warps : 4;
    options->stages = options->stages ? options->stages : 3;
    if (!tw_is_power_of_two(options->warps))
        return tw_set_error(error, TW_ERROR_ARGUMENT, "num_warps must be a power of two, not %d", options->warps);
    if (options->warps > 32)
        return tw_set_error(error, TW_ERROR_RESOURCES, "the kernel asks for %" PRId64 " threads and the limit is 1024",
                            (int64_t)options->warps * 32);
    if (options->stages < 0 || options->register_limit < 0)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "num_stages and maxnreg cannot be negative");
    if (options->is_plain && (options->checking || kernel->rank_needs))
        return tw_set_error(error, TW_ERROR_UNSUPPORTED, "a kernel that %s can be launched only by Tilewright",
                            options->checking ? "checks itself" : "waits or uses ranks");
    if (options->architecture) {
        kernel->shared_limit = tw_shared_limit_of(options->architecture);
    } else {
        tw_device_info info;
        int device = tw_cuda_current_device(kernel->context, error);
        if (device < 0 || !tw_cuda_describe_device(kernel->context, device, &info, error))
            return false;
        options->architecture = info.architecture;
        kernel->shared_limit = info.shared_limit;
    }
    return options->architecture >= 80 ||
           tw_set_error(error, TW_ERROR_UNSUPPORTED, "Tilewright needs a GPU of architecture sm_80 or later, not sm_%d",
                        options->architecture);
}

static bool settle_ascend_options(tw_kernel *kernel, tw_error *error) {
    tw_options options = kernel->options;
    kernel->target = &tw_ascend_target;
    kernel->options = (tw_options){.backend = TW_BACKEND_ASCEND, .architecture = options.architecture};
    if (options.checking)
        return tw_set_error(error, TW_ERROR_UNSUPPORTED, "a kernel for Ascend cannot be checked; check it on the CPU");
    return tw_chip_numbered(options.architecture) ||
           tw_set_error(error, TW_ERROR_ARGUMENT, "an Ascend architecture is 2, 3 or 950, not %d",
                        options.architecture);
}

tw_kernel *tw_kernel_create(tw_context *context, const tw_function *function, const tw_options *options_or_null,
                            tw_error *error) {
    tw_options options = options_or_null ? *options_or_null : (tw_options){0};
    int count = tw_function_parameter_count(function);
    int words = options.checking ? tw_checked_parameter_count(function) : count;
    if (words > TW_MAX_PARAMETERS) {
        tw_set_error(error, TW_ERROR_UNSUPPORTED, "'%s' has %d parameters%s and the limit is %d", function->name, words,
                     options.checking ? ", with those that checking adds," : "", TW_MAX_PARAMETERS);
        return NULL;
    }
    tw_kernel *kernel = calloc(1, sizeof *kernel + (size_t)count * sizeof(tw_probe));
    if (!kernel) {
        tw_out_of_memory(error);
        return NULL;
    }
    kernel->context = context;
    kernel->options = options;
    kernel->options.ignored = NULL;
    kernel->with_lines = tw_is_switched_on("TILEWRIGHT_LINE_INFO");
    kernel->is_unoptimised = tw_is_switched_on("TILEWRIGHT_TEST_UNOPTIMISED");
    kernel->parameter_count = count;
    kernel->word_count = words;
    kernel->rank_needs = tw_rank_needs(function);
    tw_find_grid_limits(function, options.is_plain ? TW_CERTAIN_LIMITS : TW_ALL_LIMITS, kernel->grid_limits);
    for (int i = 0; i < count; i++)
        kernel->probes[i] = make_probe(tw_function_parameter_type(function, i), options.backend,
                                       options.ignored ? options.ignored[i] : 0);
    if ((options.backend == TW_BACKEND_CUDA     ? settle_cuda_options
         : options.backend == TW_BACKEND_ASCEND ? settle_ascend_options
                                                : settle_cpu_options)(kernel, error)) {
        kernel->function = tw_function_copy(function);
        if (kernel->function)
            return kernel;
        tw_out_of_memory(error);
    }
    tw_kernel_destroy(kernel);
    return NULL;
}

void tw_kernel_destroy(tw_kernel *kernel) {
    if (!kernel)
        return;
    for (tw_variant *variant = kernel->variants, *next; variant; variant = next) {
        next = variant->next;
        kernel->target->release(variant);
        for (int stage = 0; stage < TW_STAGE_COUNT; stage++)
            free(variant->stages[stage].data);
        free(variant->notes.data);
        free(variant);
    }
    if (kernel->function)
        tw_function_destroy(kernel->function);
    free(kernel->ptxas);
    free(kernel);
}

bool tw_kernel_could_be_plain(const tw_kernel *kernel) {
    if (kernel->options.backend != TW_BACKEND_CUDA || kernel->options.checking || kernel->rank_needs)
        return false;
    TW_WALK (op, kernel->function->body)
        if (op->opcode == TW_OP_DOT || op->opcode == TW_OP_DOT_SCALED)
            return false;
    int32_t certain[3], narrow[3];
    tw_find_grid_limits(kernel->function, TW_CERTAIN_LIMITS, certain);
    tw_find_grid_limits(kernel->function, TW_NARROW_LIMITS, narrow);
    return memcmp(certain, narrow, sizeof certain) == 0;
}

bool tw_kernel_calls_extern(const tw_kernel *kernel) {
    TW_WALK (op, kernel->function->body)
        if (op->opcode == TW_OP_EXTERN)
            return true;
    return false;
}

const tw_function *tw_kernel_function(const tw_kernel *kernel) {
    return kernel->function;
}

static tw_variant *find_variant(tw_kernel *kernel, const uint8_t *facts, bool takes_any_grid) {
    tw_variant *variant = kernel->variants;
    while (variant && (variant->takes_any_grid != takes_any_grid ||
                       memcmp(variant->facts, facts, (size_t)kernel->parameter_count) != 0))
        variant = variant->next;
    return variant;
}

static tw_variant *add_variant(tw_kernel *kernel, const uint8_t *facts, bool takes_any_grid, tw_error *error) {
    size_t size = kernel->target->variant_size;
    tw_variant *variant = calloc(1, size + (size_t)kernel->parameter_count), *newest = kernel->variants;
    if (!variant) {
        tw_out_of_memory(error);
        return NULL;
    }
    variant->kernel = kernel;
    variant->next = newest;
    variant->takes_any_grid = takes_any_grid;
    variant->number = newest ? newest->number + 1 : 0;
    variant->facts = memcpy((char *)variant + size, facts, (size_t)kernel->parameter_count);
    kernel->variants = variant;
    return variant;
}

static tw_variant *find_or_add_variant(tw_kernel *kernel, const uint8_t *facts, bool takes_any_grid, tw_error *error) {
    tw_variant *variant = find_variant(kernel, facts, takes_any_grid);
    if (!variant) {
        tw_acquire(&kernel->lock);
        variant = find_variant(kernel, facts, takes_any_grid);
        variant = variant ? variant : add_variant(kernel, facts, takes_any_grid, error);
        tw_release(&kernel->lock);
    }
    return variant;
}

tw_variant *tw_variant_with_facts(tw_kernel *kernel, const uint8_t *facts, tw_error *error) {
    return find_or_add_variant(kernel, facts, false, error);
}

static inline uint8_t facts_of(const tw_kernel *kernel, const tw_argument *arguments, int index) {
    int64_t value = tw_argument_integer(kernel, arguments, index);
    int all = __builtin_ctzll((uint64_t)value | 16) | (value == 1 ? TW_FACT_ONE : 0) |
              (value >= 0 ? TW_FACT_NON_NEGATIVE : 0);
    return (uint8_t)(all & kernel->probes[index].wanted);
}

tw_variant *tw_kernel_variant(tw_kernel *kernel, const tw_argument *arguments_or_null, tw_error *error) {
    uint8_t facts[TW_MAX_PARAMETERS];
    for (int i = 0; i < kernel->parameter_count; i++)
        facts[i] = arguments_or_null && kernel->probes[i].wanted ? facts_of(kernel, arguments_or_null, i) : 0;
    return tw_variant_with_facts(kernel, facts, error);
}

bool tw_variant_suits(const tw_variant *variant, const tw_argument *arguments) {
    for (int i = 0; i < variant->kernel->parameter_count; i++) {
        unsigned needed = variant->facts[i], given = needed ? facts_of(variant->kernel, arguments, i) : 0;
        if ((given & TW_FACT_DIVISOR_LOG2) < (needed & TW_FACT_DIVISOR_LOG2) || needed & ~given & ~TW_FACT_DIVISOR_LOG2)
            return false;
    }
    return true;
}

bool tw_variant_launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch, tw_error *error) {
    const int64_t *grid = launch->grid;
    for (int axis = 0; axis < 3; axis++)
        if (grid[axis] < 0 || grid[axis] > INT32_MAX)
            return tw_set_error(error, TW_ERROR_ARGUMENT,
                                "axis %d of the grid of '%s' is %" PRId64 ", but must be from 0 to 2147483647", axis,
                                variant->kernel->function->name, grid[axis]);
    if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
        return true;
    tw_kernel *kernel = variant->kernel;
    if (grid[0] > kernel->grid_limits[0] || grid[1] > kernel->grid_limits[1] || grid[2] > kernel->grid_limits[2])
        variant = find_or_add_variant(kernel, variant->facts, true, error);
    return variant &&
           (kernel->options.checking ? tw_launch_checked : kernel->target->launch)(variant, arguments, launch, error);
}

bool tw_kernel_launch(tw_kernel *kernel, const tw_argument *arguments, const tw_launch *launch, tw_error *error) {
    tw_variant *variant = tw_kernel_variant(kernel, arguments, error);
    return variant && tw_variant_launch(variant, arguments, launch, error);
}
