#include "runtime/export.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/variant.h"

enum { PART_IR, PART_FACTS, PART_NOTES, PART_BINARY, PART_COUNT };

/* The parts follow it in order. */
typedef struct heading {
    tw_options options;
    tw_isa isa;
    tw_digest key;
    size_t sizes[PART_COUNT];
} heading;

bool tw_export_variant(tw_variant *variant, tw_bytes *image, tw_error *error) {
    const tw_kernel *kernel = variant->kernel;
    tw_variant_info info;
    if (!tw_variant_stage(variant, TW_STAGE_SOURCE, NULL, error) || !tw_variant_describe(variant, &info, error))
        return false;
    tw_bytes parts[PART_COUNT] = {
        variant->stages[TW_STAGE_IR], {(char *)variant->facts, (size_t)kernel->parameter_count}, variant->notes};
    if (kernel->options.backend == TW_BACKEND_CUDA) {
        /* PTX suits later GPUs too, but library functions have to be linked now. */
        bool is_linked = ((tw_cuda_variant *)variant)->library_source.data;
        if (is_linked && tw_cuda_current_device(kernel->context, NULL) < 0)
            return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                                "'%s' calls libdevice, so it can be exported only where its GPU is",
                                kernel->function->name);
        if (is_linked && !tw_variant_stage(variant, TW_STAGE_BINARY, NULL, error))
            return false;
        parts[PART_BINARY] = variant->stages[is_linked ? TW_STAGE_BINARY : TW_STAGE_SOURCE];
    }
    heading head = {kernel->options, kernel->isa, variant->key, {0}};
    image->size = sizeof head;
    for (int part = 0; part < PART_COUNT; part++)
        image->size += head.sizes[part] = parts[part].size;
    char *end = image->data = malloc(image->size);
    if (!end)
        return tw_out_of_memory(error);
    end = mempcpy(end, &head, sizeof head);
    for (int part = 0; part < PART_COUNT; part++)
        end = parts[part].size ? mempcpy(end, parts[part].data, parts[part].size) : end;
    return true;
}

/* ---- In the exported library. Threads may race to set a thing up; the losers discard theirs. ---- */

static tw_context *open_context(tw_context *_Atomic *shared, tw_error *error) {
    if (*shared)
        return *shared;
    tw_context *context = tw_context_create(error), *none = NULL;
    if (context && !atomic_compare_exchange_strong(shared, &none, context))
        tw_context_destroy(context);
    return *shared;
}

/* The device refuses an instruction set that this machine lacks. */
static bool open_cpu(tw_context *context, tw_isa isa, tw_error *error) {
    tw_acquire(&context->lock);
    if (!context->cpu)
        context->cpu = tw_cpu_device_create(tw_isa_name(isa), 0, error);
    tw_release(&context->lock);
    return context->cpu;
}

static tw_variant *import_variant(tw_context *context, tw_exported *exported, tw_error *error) {
    heading head;
    memcpy(&head, exported->image, sizeof head);
    const char *parts[PART_COUNT] = {exported->image + sizeof head};
    for (int part = 1; part < PART_COUNT; part++)
        parts[part] = parts[part - 1] + head.sizes[part - 1];
    if (exported->code && !open_cpu(context, head.isa, error))
        return NULL;
    tw_function *function = tw_function_parse(parts[PART_IR], head.sizes[PART_IR], "", error);
    tw_kernel *kernel = function ? tw_kernel_create(context, function, &head.options, error) : NULL;
    tw_function_destroy(function);
    tw_variant *variant = kernel ? tw_variant_with_facts(kernel, (const uint8_t *)parts[PART_FACTS], error) : NULL;
    if (!variant || !tw_copy_bytes(&variant->notes, parts[PART_NOTES], head.sizes[PART_NOTES], error) ||
        !tw_copy_bytes(&variant->stages[TW_STAGE_BINARY], parts[PART_BINARY], head.sizes[PART_BINARY], error)) {
        tw_kernel_destroy(kernel);
        return NULL;
    }
    variant->key = head.key;
    variant->has_key = true;
    if (exported->code)
        tw_adopt_cpu_code(variant, exported->code);
    tw_variant *none = NULL;
    if (!atomic_compare_exchange_strong(&exported->imported, &none, variant))
        tw_kernel_destroy(kernel);
    return exported->imported;
}

const char *tw_launch_exported(tw_context *_Atomic *context, tw_exported *variants, const tw_argument *arguments,
                               const int64_t grid[3], void *stream, int threads, char *message) {
    tw_error error = {0};
    tw_variant *variant = NULL;
    for (tw_exported *each = variants; each->image; each++) {
        variant = each->imported;
        if (!variant && open_context(context, &error))
            variant = import_variant(*context, each, &error);
        if (!variant || tw_variant_suits(variant, arguments))
            break;
    }
    tw_launch launch = {.grid = {grid[0], grid[1], grid[2]}, .stream = stream, .threads = threads};
    if (variant && tw_variant_launch(variant, arguments, &launch, &error))
        return NULL;
    if (error.line)
        snprintf(message, TW_EXPORTED_MESSAGE_BYTES, "%s:%d: %s", error.file, error.line, error.message);
    else
        snprintf(message, TW_EXPORTED_MESSAGE_BYTES, "%s", error.message);
    return message;
}
