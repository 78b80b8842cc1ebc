/* target.c: a variant for Ascend is Linalg text, which the vendor's compiler takes to HIVM and then to a binary. */
#include <stdlib.h>
#include <string.h>

#include "ascend/cores.h"
#include "runtime/ascend/compiler.h"
#include "runtime/ascend/variant.h"

static bool find_compiler(const tw_variant *variant, tw_tool *compiler, tw_error *error) {
    return tw_find_ascend_compiler(variant->kernel->context->spare_ascend_compiler, compiler, error);
}

/* The text needs no toolchain, so one that is missing is no error yet. */
static bool hash_toolchain(tw_variant *variant, tw_hasher *hasher, tw_error *error) {
    (void)error;
    tw_tool tool;
    if (find_compiler(variant, &tool, NULL))
        tw_hash_tool(hasher, &tool);
    if (tw_find_tool(tw_chip_of(variant)->architecture == 950 ? "hivmc-a5" : "hivmc", &tool))
        tw_hash_tool(hasher, &tool);
    return true;
}

static void lower(tw_variant *variant, tw_function *function) {
    tw_ascend_lower(function, tw_chip_of(variant));
}

static const char *generate(tw_variant *variant, tw_function *function) {
    lower(variant, function);
    return tw_ascend_emit(function, tw_chip_of(variant), true);
}

static tw_remarks remark(tw_variant *variant, tw_function *function) {
    lower(variant, function);
    return tw_ascend_remarks(function, tw_chip_of(variant));
}

/* ---- The vendor's compiler ---- */

typedef struct verdict {
    tw_variant *variant;
    tw_function *function;
    tw_vendor_output output;
} verdict;

static void explain_refusal(void *data) {
    verdict *job = data;
    lower(job->variant, job->function);
    tw_fail_as_vendor(job->function, tw_chip_of(job->variant), job->output.log.data);
}

/* The compiler adds a function for each of these questions, which returns a constant. 0 if there is none. */
static int64_t answer_of(const char *hivm, const char *question) {
    const char *function = strstr(hivm, question), *constant = function ? strstr(function, "arith.constant ") : NULL;
    return constant ? strtoll(constant + strlen("arith.constant "), NULL, 10) : 0;
}

static void take_notes(void *data) {
    verdict *job = data;
    tw_arena *arena = job->function->arena;
    const char *hivm = job->output.hivm.data, *symbol = tw_ascend_symbol(arena, job->function);
    if (!job->output.binary.data)
        tw_fail(arena, TW_ERROR_ENVIRONMENT, TW_NOWHERE,
                "'%s' reached HIVM, but no binary was made; that takes hivmc, from the CANN toolkit:\n%s",
                job->function->name, job->output.log.data);
    size_t size = sizeof(tw_ascend_notes) + strlen(symbol) + 1;
    tw_ascend_notes *notes = tw_allocate(arena, 1, size);
    notes->workspace_bytes = answer_of(hivm, "_infer_workspace_shape_function(");
    notes->lock_words = answer_of(hivm, "_infer_sync_block_lock_num_function(");
    notes->lock_value = answer_of(hivm, "_infer_sync_block_lock_init_function(");
    notes->uses_cube = tw_uses_cube(job->function);
    TW_WALK (op, job->function->body)
        notes->prints |= op->opcode == TW_OP_PRINT || op->opcode == TW_OP_ASSERT;
    memcpy(notes->symbol, symbol, strlen(symbol) + 1);
    if (!tw_copy_bytes(&job->variant->notes, notes, size, NULL))
        tw_fail(arena, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
}

static bool with_function(verdict *job, void (*body)(void *), tw_error *error) {
    job->function = tw_variant_optimise(job->variant, error);
    bool succeeded = job->function && tw_protect(job->function->arena, error, body, job);
    tw_function_destroy(job->function);
    return succeeded;
}

static bool run_compiler(tw_variant *variant, bool wants_binary, tw_bytes *product, tw_error *error) {
    tw_tool compiler;
    verdict job = {.variant = variant};
    bool succeeded = find_compiler(variant, &compiler, error) &&
                     tw_run_ascend_compiler(&compiler, variant->stages[TW_STAGE_SOURCE].data, &job.output, error) &&
                     (job.output.hivm.data || with_function(&job, explain_refusal, error)) &&
                     (!wants_binary || with_function(&job, take_notes, error));
    tw_bytes *wanted = wants_binary ? &job.output.binary : &job.output.hivm;
    if (succeeded) {
        *product = *wanted;
        *wanted = (tw_bytes){0};
    }
    free(job.output.hivm.data);
    free(job.output.binary.data);
    free(job.output.log.data);
    return succeeded;
}

static bool compile(tw_variant *variant, tw_bytes *binary, tw_error *error) {
    return run_compiler(variant, true, binary, error);
}

static bool make_vendor_ir(tw_variant *variant, tw_bytes *text, tw_error *error) {
    return run_compiler(variant, false, text, error);
}

static void describe(tw_variant *variant, tw_variant_info *info) {
    info->architecture = variant->kernel->options.architecture;
    info->module = ((tw_ascend_variant *)variant)->module;
    info->function = info->module ? variant : NULL;
}

const tw_target tw_ascend_target = {.source_suffix = "mlir",
                                    .binary_suffix = "npubin",
                                    .variant_size = sizeof(tw_ascend_variant),
                                    .hash_toolchain = hash_toolchain,
                                    .generate = generate,
                                    .compile = compile,
                                    .load = tw_ascend_load,
                                    .launch = tw_ascend_launch,
                                    .describe = describe,
                                    .release = tw_ascend_release,
                                    .lower = lower,
                                    .remark = remark,
                                    .make_vendor_ir = make_vendor_ir};
