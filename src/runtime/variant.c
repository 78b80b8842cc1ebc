/* variant.c: take a variant through its stages, each made when first needed and then kept.
 *
 * The cache key is taken from the IR as written. So it covers every helper and global that went into the kernel, and a
 * hit runs no pass at all.
 */
#include "runtime/kernel.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ascend/cores.h"
#include "check/check.h"
#include "passes/passes.h"
#include "runtime/cache.h"

static bool print_stage(tw_variant *variant, tw_stage stage, const tw_function *function, tw_error *error) {
    char *text = tw_function_print(function, true);
    variant->stages[stage] = (tw_bytes){text, text ? strlen(text) : 0};
    return text || tw_out_of_memory(error);
}

typedef struct lowering {
    tw_variant *variant;
    tw_stage stage;
    tw_function *function;
    const char *source;
} lowering;

static void optimise(const tw_kernel *kernel, tw_function *function) {
    tw_check_options checks = {.is_observed = kernel->options.backend == TW_BACKEND_CPU,
                               .finds_nan = kernel->options.checking == TW_CHECK_NAN};
    if (kernel->options.backend != TW_BACKEND_ASCEND)
        tw_refuse_ascend_ops(function);
    if (kernel->options.checking)
        tw_optimise_with_checks(function, checks);
    else
        (kernel->is_unoptimised ? tw_prepare_unoptimised : tw_optimise)(function);
}

static void lower_function(void *data) {
    lowering *job = data;
    if (job->stage >= TW_STAGE_OPTIMISED_IR && !job->variant->takes_any_grid)
        tw_limit_grid_to(job->function, job->variant->kernel->grid_limits);
    if (job->stage >= TW_STAGE_OPTIMISED_IR)
        optimise(job->variant->kernel, job->function);
    const tw_target *target = job->variant->kernel->target;
    if (job->stage == TW_STAGE_SOURCE)
        job->source = target->generate(job->variant, job->function);
    else if (job->stage == TW_STAGE_TARGET_IR && target->lower)
        target->lower(job->variant, job->function);
}

/* NULL when memory runs out. */
static tw_function *copy_with_promises(const tw_variant *variant) {
    tw_function *function = tw_function_copy(variant->kernel->function);
    if (function)
        function->arena->interrupt = variant->kernel->context->interrupt;
    for (int i = 0; function && i < variant->kernel->parameter_count; i++) {
        uint8_t facts = variant->facts[i];
        tw_promise *promise = &function->parameters.items[i].promise; /* IR text may bring its own */
        promise->divisor_log2 = (uint8_t)tw_max(promise->divisor_log2, facts & TW_FACT_DIVISOR_LOG2);
        promise->is_one |= (facts & TW_FACT_ONE) != 0;
        promise->is_non_negative |= (facts & TW_FACT_NON_NEGATIVE) != 0;
    }
    return function;
}

tw_function *tw_variant_optimise(tw_variant *variant, tw_error *error) {
    lowering job = {variant, TW_STAGE_OPTIMISED_IR, copy_with_promises(variant), NULL};
    if (job.function ? tw_protect(job.function->arena, error, lower_function, &job) : tw_out_of_memory(error))
        return job.function;
    tw_function_destroy(job.function);
    return NULL;
}

/* Any stage that needs no tool, or that is made already. */
static bool make_text(tw_variant *variant, tw_stage stage, tw_error *error) {
    if (variant->stages[stage].data)
        return true;
    lowering job = {variant, stage, copy_with_promises(variant), NULL};
    if (!job.function)
        return tw_out_of_memory(error);
    bool succeeded = tw_protect(job.function->arena, error, lower_function, &job) &&
                     (job.source ? tw_copy_bytes(&variant->stages[stage], job.source, strlen(job.source), error)
                                 : print_stage(variant, stage, job.function, error));
    tw_function_destroy(job.function);
    return succeeded;
}

static bool make_key(tw_variant *variant, tw_error *error) {
    if (variant->has_key)
        return true;
    const tw_kernel *kernel = variant->kernel;
    const tw_options *options = &kernel->options;
    tw_hasher hasher = tw_start_key(kernel->context, "variant");
    if (!make_text(variant, TW_STAGE_IR, error) || !kernel->target->hash_toolchain(variant, &hasher, error))
        return false;
    int settings[] = {options->backend,   options->separate_multiply_add, options->architecture, options->warps,
                      options->stages,    options->register_limit,        kernel->isa,           kernel->shared_limit,
                      kernel->with_lines, kernel->is_unoptimised,         options->checking,     options->is_plain};
    tw_hash_bytes(&hasher, settings, sizeof settings);
    tw_hash_bytes(&hasher, &variant->takes_any_grid, sizeof variant->takes_any_grid);
    tw_hash_string(&hasher, variant->stages[TW_STAGE_IR].data);
    tw_hash_bytes(&hasher, variant->facts, (size_t)kernel->parameter_count);
    variant->key = tw_hasher_finish(&hasher);
    variant->has_key = true;
    return true;
}

/* ---- The cache entry: the binary, the notes, and the size of the notes ---- */

static bool read_entry(tw_variant *variant) {
    tw_bytes entry;
    if (!tw_cache_read(&variant->key, &entry))
        return false;
    size_t notes_size;
    memcpy(&notes_size, entry.data + entry.size - sizeof notes_size, sizeof notes_size);
    entry.size -= notes_size + sizeof notes_size;
    if (!variant->notes.data && !tw_copy_bytes(&variant->notes, entry.data + entry.size, notes_size, NULL)) {
        free(entry.data);
        return false;
    }
    entry.data[entry.size] = 0;
    variant->stages[TW_STAGE_BINARY] = entry;
    return true;
}

static void write_entry(const tw_variant *variant) {
    tw_bytes binary = variant->stages[TW_STAGE_BINARY], notes = variant->notes;
    size_t size = binary.size + notes.size + sizeof notes.size;
    char *entry = malloc(size);
    if (!entry)
        return;
    memcpy(entry, binary.data, binary.size);
    if (notes.size)
        memcpy(entry + binary.size, notes.data, notes.size);
    memcpy(entry + binary.size + notes.size, &notes.size, sizeof notes.size);
    tw_cache_write(&variant->key, entry, size);
    free(entry);
}

/* ---- Dumps ---- */

bool tw_dump_path(tw_variant *variant, const char *suffix, char path[PATH_MAX]) {
    const char *folder = TW_PATH_SETTING("TILEWRIGHT_DUMP_DIR");
    if (!folder || !tw_make_folder(folder) || !make_key(variant, NULL))
        return false;
    char name[100], hash[TW_DIGEST_TEXT_BYTES];
    snprintf(name, sizeof name, "%s", variant->kernel->function->name);
    for (char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    tw_digest_text(&variant->key, hash);
    return tw_format_path(path, "%s/%s-%.16s.%s", folder, name, hash, suffix);
}

static bool dump_path(tw_variant *variant, tw_stage stage, char path[PATH_MAX]) {
    const tw_target *target = variant->kernel->target;
    const char *lowered = target == &tw_ascend_target ? "ascend.ir" : "gpu.ir";
    const char *suffixes[TW_STAGE_COUNT] = {"ir",    "optimised.ir", target->source_suffix, target->binary_suffix,
                                            lowered, "hivm.mlir"};
    return tw_dump_path(variant, suffixes[stage], path);
}

static void dump(tw_variant *variant, tw_stage stage) {
    char path[PATH_MAX];
    if (dump_path(variant, stage, path) && make_text(variant, stage, NULL))
        tw_publish_file(path, variant->stages[stage].data, variant->stages[stage].size);
}

/* Before the tools run, since dumps are most wanted when one of them fails. */
static void dump_texts(tw_variant *variant) {
    for (int stage = 0; stage < TW_STAGE_BINARY; stage++)
        dump(variant, (tw_stage)stage);
    if (variant->kernel->target->lower)
        dump(variant, TW_STAGE_TARGET_IR);
}

static bool make_vendor_ir(tw_variant *variant, tw_error *error) {
    tw_bytes *text = &variant->stages[TW_STAGE_VENDOR_IR];
    const tw_target *target = variant->kernel->target;
    if (!target->make_vendor_ir)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "only a kernel for Ascend has a vendor's IR");
    if (text->data || !make_key(variant, error))
        return text->data;
    dump_texts(variant);
    tw_hasher hasher = tw_start_key(variant->kernel->context, "vendor's IR");
    tw_hash_bytes(&hasher, &variant->key, sizeof variant->key);
    tw_digest key = tw_hasher_finish(&hasher);
    if (!tw_cache_read(&key, text)) {
        *text = (tw_bytes){0};
        if (!make_text(variant, TW_STAGE_SOURCE, error) || !target->make_vendor_ir(variant, text, error))
            return false;
        tw_cache_write(&key, text->data, text->size);
    }
    text->data[text->size] = 0;
    dump(variant, TW_STAGE_VENDOR_IR);
    return true;
}

static bool make_binary(tw_variant *variant, tw_error *error) {
    tw_bytes *binary = &variant->stages[TW_STAGE_BINARY];
    if (binary->data)
        return true;
    if (!make_key(variant, error))
        return false;
    dump_texts(variant);
    if (!read_entry(variant)) {
        if (!make_text(variant, TW_STAGE_SOURCE, error) || !variant->kernel->target->compile(variant, binary, error))
            return false;
        write_entry(variant);
    }
    if (strncmp(binary->data, "\177ELF", 4) == 0) /* else it is the source again */
        dump(variant, TW_STAGE_BINARY);
    return true;
}

/* ---- The interface ---- */

const char *tw_variant_stage(tw_variant *variant, tw_stage stage, size_t *size_or_null, tw_error *error) {
    if ((unsigned)stage >= TW_STAGE_COUNT) {
        tw_set_error(error, TW_ERROR_ARGUMENT, "there is no stage %d", (int)stage);
        return NULL;
    }
    tw_acquire(&variant->lock);
    /* Without the vendor's tools, the source is as far as a kernel for Ascend goes. */
    if (stage == TW_STAGE_SOURCE && variant->kernel->target->make_vendor_ir)
        dump_texts(variant);
    bool succeeded = stage == TW_STAGE_BINARY      ? make_binary(variant, error)
                     : stage == TW_STAGE_VENDOR_IR ? make_vendor_ir(variant, error)
                                                   : make_text(variant, stage, error);
    tw_bytes bytes = variant->stages[stage];
    tw_release(&variant->lock);
    if (size_or_null)
        *size_or_null = bytes.size;
    return succeeded ? bytes.data : NULL;
}

bool tw_variant_load(tw_variant *variant, tw_error *error) {
    char path[PATH_MAX];
    tw_acquire(&variant->lock);
    bool succeeded =
        make_binary(variant, error) &&
        variant->kernel->target->load(variant, dump_path(variant, TW_STAGE_BINARY, path) ? path : NULL, error);
    tw_release(&variant->lock);
    return succeeded;
}

bool tw_variant_describe(tw_variant *variant, tw_variant_info *info, tw_error *error) {
    *info = (tw_variant_info){0};
    tw_acquire(&variant->lock);
    bool succeeded = make_key(variant, error) &&
                     (variant->stages[TW_STAGE_BINARY].data || make_text(variant, TW_STAGE_SOURCE, error));
    if (succeeded) {
        tw_digest_text(&variant->key, info->hash);
        variant->kernel->target->describe(variant, info);
    }
    tw_release(&variant->lock);
    return succeeded;
}
