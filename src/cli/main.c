/* main.c: twc, the compiler as a command. IR text in; IR after any pass, C, PTX, Linalg or a shared object out.
 *
 * It trusts the promises that the text makes of its parameters, as the runtime trusts those that it reads off a
 * launch's arguments. So a dumped variant compiles here to the code that it had there.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/effects.h"
#include "ascend/cores.h"
#include "cli/options.h"
#include "gpu/remarks.h"
#include "runtime/ascend/compiler.h"
#include "runtime/kernel.h"
#include "support/text.h"

typedef struct job {
    twc_options options;
    tw_arena arena;
    tw_text input;
    tw_function *function;
    const char *source; /* any product that is text but not IR, in the function's arena */
    tw_vendor_output vendor;
} job;

static bool is_standard_stream(const char *path) {
    return strcmp(path, "-") == 0;
}

static void read_input(void *data) {
    job *j = data;
    const char *path = j->options.input;
    FILE *file = is_standard_stream(path) ? stdin : fopen(path, "rb");
    char block[1 << 14];
    tw_append_bytes(&j->input, "", 0);
    for (size_t size; file && (size = fread(block, 1, sizeof block, file)) > 0;)
        tw_append_bytes(&j->input, block, size);
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause)
        tw_fail(&j->arena, TW_ERROR_ARGUMENT, TW_NOWHERE, "cannot read %s: %s", path, strerror(cause));
}

static bool write_output(const char *path, const void *bytes, size_t size, tw_error *error) {
    FILE *file = is_standard_stream(path) ? stdout : fopen(path, "wb");
    bool is_written = file && fwrite(bytes, 1, size, file) == size;
    if (file && fclose(file) != 0)
        is_written = false;
    return is_written || tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot write %s: %s", path, strerror(errno));
}

static void trace(const job *j, const char *pass) {
    char *text = tw_function_print(j->function, j->options.with_lines);
    fprintf(stderr, "; after %s\n%s\n", pass, text ? text : "; out of memory");
    free(text);
}

static bool after_gpu_pass(void *data, const tw_gpu_pass *pass) {
    const job *j = data;
    if (j->options.traces)
        trace(j, pass->name);
    return pass != j->options.last_gpu_pass;
}

static void run_pass(const job *j, twc_pass pass) {
    if (pass.gpu) {
        tw_gpu gpu = tw_cuda_start(j->function, &j->options.cuda);
        tw_gpu_run(&gpu, pass.gpu);
    } else if (j->function->warps) {
        tw_fail(j->function->arena, TW_ERROR_ARGUMENT, TW_NOWHERE,
                "%s cannot run at the GPU level: name GPU passes with --passes", pass.neutral->name);
    } else {
        pass.neutral->run(j->function);
    }
    if (j->options.traces)
        trace(j, pass.gpu ? pass.gpu->name : pass.neutral->name);
    tw_verify(j->function, TW_ERROR_INTERNAL);
}

static void compile_for_ascend(job *j) {
    const twc_options *options = &j->options;
    for (const tw_ascend_pass *pass = tw_ascend_pipeline; pass->name; pass++) {
        pass->run(j->function, options->chip);
        if (options->traces)
            trace(j, pass->name);
        tw_verify(j->function, TW_ERROR_INTERNAL);
    }
    j->source = tw_ascend_emit(j->function, options->chip, options->with_lines || options->product == TWC_HIVM);
    tw_remarks remarks = tw_ascend_remarks(j->function, options->chip);
    for (int i = 0; options->product == TWC_LINALG && i < remarks.list.count; i++) {
        tw_location at = remarks.list.items[i].location;
        fprintf(stderr, "%s:%d:%d: warning: %s\n", at.file ? at.file : options->input, at.line, at.column,
                remarks.list.items[i].text);
    }
}

static void explain_refusal(void *data) {
    job *j = data;
    tw_fail_as_vendor(j->function, j->options.chip, j->vendor.log.data);
}

static bool write_hivm(job *j, tw_error *error) {
    tw_tool compiler;
    bool is_written = tw_find_ascend_compiler(NULL, &compiler, error) &&
                      tw_run_ascend_compiler(&compiler, j->source, &j->vendor, error) &&
                      (j->vendor.hivm.data || tw_protect(j->function->arena, error, explain_refusal, j)) &&
                      write_output(j->options.output, j->vendor.hivm.data, j->vendor.hivm.size, error);
    free(j->vendor.hivm.data);
    free(j->vendor.binary.data);
    free(j->vendor.log.data);
    return is_written;
}

static void compile(void *data) {
    job *j = data;
    const twc_options *options = &j->options;
    tw_record_parameter_access(j->function);
    for (int i = 0; i < options->pass_count; i++)
        run_pass(j, options->passes[i]);
    if (options->product != TWC_IR && options->product < TWC_ASCEND_IR)
        tw_refuse_ascend_ops(j->function);
    if (options->product >= TWC_ASCEND_IR) {
        compile_for_ascend(j);
    } else if (options->product == TWC_PTX || options->product == TWC_GPU_IR) {
        tw_gpu gpu = tw_cuda_start(j->function, &options->cuda);
        tw_gpu_lower(&gpu, after_gpu_pass, j);
        j->source = options->product == TWC_PTX ? tw_cuda_emit(&gpu).ptx : NULL;
    } else if (options->product == TWC_GPU_REMARKS) {
        tw_gpu gpu = tw_cuda_start(j->function, &options->cuda);
        tw_remarks remarks = tw_gpu_lower_with_remarks(&gpu);
        j->source = tw_print_remarks(&remarks);
    } else if (options->product == TWC_CPU_REMARKS) {
        tw_remarks remarks = tw_cpu_remarks(tw_cpu_make_plan(j->function, &options->cpu));
        j->source = tw_print_remarks(&remarks);
    } else if (options->product != TWC_IR) {
        const tw_cpu_plan *plan = tw_cpu_make_plan(j->function, &options->cpu);
        j->source = options->product == TWC_CPU_PLAN ? tw_cpu_print_plan(plan) : tw_cpu_emit(plan);
    }
}

static bool write_ir(const job *j, tw_error *error) {
    char *text = tw_function_print(j->function, j->options.with_lines);
    bool is_written = text ? write_output(j->options.output, text, strlen(text), error)
                           : tw_set_error(error, TW_ERROR_MEMORY, "out of memory");
    free(text);
    return is_written;
}

static bool write_shared_object(const job *j, tw_error *error) {
    tw_bytes source = {(char *)j->source, strlen(j->source)}, binary = {0};
    bool is_written = tw_compile_c(&j->options.cpu, NULL, &source, &binary, error) &&
                      write_output(j->options.output, binary.data, binary.size, error);
    free(binary.data);
    return is_written;
}

static bool run(job *j, tw_error *error) {
    const twc_options *options = &j->options;
    if (!tw_protect(&j->arena, error, read_input, j))
        return false;
    const char *name = is_standard_stream(options->input) ? "<stdin>" : options->input;
    j->function = tw_parse(j->input.data, j->input.length, name, error);
    if (!j->function || !tw_protect(j->function->arena, error, compile, j))
        return false;
    switch (options->product) {
    case TWC_IR:
    case TWC_ASCEND_IR:
    case TWC_GPU_IR: return write_ir(j, error);
    case TWC_HIVM: return write_hivm(j, error);
    case TWC_SHARED_OBJECT: return write_shared_object(j, error);
    default: return write_output(options->output, j->source, strlen(j->source), error);
    }
}

/* The line of the input that an error names, with a caret under its column. */
static void show_line(const tw_text *input, int line, int column) {
    const char *start = input->data;
    for (int i = 1; i < line && start; i++)
        start = (start = strchr(start, '\n')) ? start + 1 : NULL;
    if (!start)
        return;
    int length = (int)strcspn(start, "\r\n");
    fprintf(stderr, "%.*s\n", length, start);
    for (int i = 0; i < tw_min(column - 1, length); i++)
        if (((unsigned char)start[i] & 0xc0) != 0x80) /* one space for each UTF-8 character */
            fputc(start[i] == '\t' ? '\t' : ' ', stderr);
    fputs("^\n", stderr);
}

static void report(const job *j, const tw_error *error) {
    if (!error->line) {
        fprintf(stderr, "twc: %s\n", error->message);
        return;
    }
    fprintf(stderr, "%s:%d:%d: error: %s\n", error->file, error->line, error->column, error->message);
    if (strcmp(error->file, j->options.input) == 0 || strcmp(error->file, "<stdin>") == 0)
        show_line(&j->input, error->line, error->column);
}

int main(int count, char **words) {
    job j = {.options = twc_parse_options(count, words)};
    j.input.arena = &j.arena;
    tw_error error;
    bool succeeded = run(&j, &error);
    if (!succeeded)
        report(&j, &error);
    tw_function_destroy(j.function);
    tw_arena_free(&j.arena);
    return succeeded ? 0 : 1;
}
