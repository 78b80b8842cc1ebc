/* target.c: a variant on the CPU is C source, built by the system's compiler and opened as a shared object. */
#include "runtime/kernel.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/cpu/observer.h"
#include "runtime/ranks.h"

typedef struct cpu_variant {
    tw_variant base;
    void *library;
    const tw_cpu_kernel *_Atomic code;
} cpu_variant;

tw_cpu_options tw_cpu_options_of(const tw_kernel *kernel) {
    return (tw_cpu_options){.isa = kernel->isa,
                            .separate_multiply_add = kernel->options.separate_multiply_add,
                            .with_lines = kernel->with_lines};
}

bool tw_find_c_compiler(tw_tool *compiler, tw_error *error) {
    const char *chosen = TW_PATH_SETTING("TILEWRIGHT_CC");
    if (chosen)
        return tw_find_tool(chosen, compiler) ||
               tw_set_error(error, TW_ERROR_ENVIRONMENT, "no C compiler: TILEWRIGHT_CC is '%s', which is not a program",
                            chosen);
    const char *names[] = {tw_setting("CC"), "cc", "gcc", "clang"};
    for (int i = 0; i < TW_COUNT(names); i++)
        if (names[i] && tw_find_tool(names[i], compiler))
            return true;
    return tw_set_error(
        error, TW_ERROR_ENVIRONMENT,
        "no C compiler: kernels for the CPU need gcc or clang. Install one, or name it in TILEWRIGHT_CC");
}

static bool hash_toolchain(tw_variant *variant, tw_hasher *hasher, tw_error *error) {
    (void)variant;
    tw_tool compiler;
    if (!tw_find_c_compiler(&compiler, error))
        return false;
    tw_hash_tool(hasher, &compiler);
    return true;
}

static const char *generate(tw_variant *variant, tw_function *function) {
    tw_cpu_options options = tw_cpu_options_of(variant->kernel);
    const tw_cpu_plan *plan = tw_cpu_make_plan(function, &options);
    char path[PATH_MAX];
    if (tw_dump_path(variant, "plan", path)) {
        const char *text = tw_cpu_print_plan(plan);
        tw_publish_file(path, text, strlen(text));
    }
    return tw_cpu_emit(plan);
}

static tw_remarks remark(tw_variant *variant, tw_function *function) {
    tw_cpu_options options = tw_cpu_options_of(variant->kernel);
    return tw_cpu_remarks(tw_cpu_make_plan(function, &options));
}

bool tw_compile_c(const tw_cpu_options *options, tw_interrupt interrupt_or_null, const tw_bytes *source,
                  tw_bytes *binary, tw_error *error) {
    const char *flags[TW_CPU_MAX_FLAGS];
    int count = tw_cpu_compiler_flags(options, flags);
    tw_tool compiler;
    if (!tw_find_c_compiler(&compiler, error))
        return false;
    compiler.interrupt = interrupt_or_null;
    return tw_run_tool(&compiler, "the C compiler", flags, count, "kernel.c", source, binary, error);
}

static bool compile(tw_variant *variant, tw_bytes *binary, tw_error *error) {
    tw_cpu_options options = tw_cpu_options_of(variant->kernel);
    return tw_compile_c(&options, variant->kernel->context->interrupt, &variant->stages[TW_STAGE_SOURCE], binary,
                        error);
}

/* ---- Loading ----
 *
 * The cache's own file is never mapped, since it may be cut short or lie where nothing may run. And dlopen answers a
 * path that it has seen with the object that it has already, so each path below spells out the variant's key. */

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL };

static void *open_through_file(const tw_variant *variant) {
    char folder[PATH_MAX], path[PATH_MAX], hash[TW_DIGEST_TEXT_BYTES];
    if (!tw_make_scratch_folder(folder))
        return NULL;
    tw_digest_text(&variant->key, hash);
    tw_bytes binary = variant->stages[TW_STAGE_BINARY];
    bool is_written = tw_format_path(path, "%s/%s.so", folder, hash) && tw_publish_file(path, binary.data, binary.size);
    void *library = is_written ? dlopen(path, OPEN_FLAGS) : NULL;
    tw_remove_scratch_folder(folder);
    return library;
}

/* For when temporary files may not run either. Debuggers cannot follow such a path, so it is the second choice. */
static void *open_through_memory(const tw_variant *variant) {
    int descriptor = memfd_create("tilewright", MFD_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "/proc/self/fd/");
    for (int bit = 0; bit < 128; bit++) {
        path[length++] = variant->key.bytes[bit / 8] >> bit % 8 & 1 ? '.' : '/';
        path[length++] = '/';
    }
    snprintf(path + length, sizeof path - (size_t)length, "%d", descriptor);
    tw_bytes binary = variant->stages[TW_STAGE_BINARY];
    void *library = tw_write_all(descriptor, binary.data, binary.size) ? dlopen(path, OPEN_FLAGS) : NULL;
    close(descriptor);
    return library;
}

static bool load(tw_variant *variant, const char *dumped_or_null, tw_error *error) {
    cpu_variant *self = (cpu_variant *)variant;
    if (!self->library && dumped_or_null)
        self->library = dlopen(dumped_or_null, OPEN_FLAGS); /* it stays, so that perf and gdb can read it */
    if (!self->library)
        self->library = open_through_file(variant);
    if (!self->library)
        self->library = open_through_memory(variant);
    if (self->library)
        self->code = dlsym(self->library, TW_CPU_KERNEL_SYMBOL);
    if (self->code)
        return true;
    const char *reason = dlerror();
    return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot load the compiled kernel '%s': %s",
                        variant->kernel->function->name, reason ? reason : "there is nowhere to write it");
}

void tw_adopt_cpu_code(tw_variant *variant, const tw_cpu_kernel *code) {
    ((cpu_variant *)variant)->code = code;
}

/* Linux makes a second view of a page, when asked to move none of it, only if the mapping is shared. */
static bool is_in_shared_mapping(uintptr_t address) {
    size_t page = (size_t)getpagesize();
    void *view = mremap((void *)(address & ~(page - 1)), 0, page, MREMAP_MAYMOVE);
    return view != MAP_FAILED && munmap(view, page) == 0;
}

static bool writes_shared_mapping(const tw_kernel *kernel, const tw_argument *arguments) {
    for (int index = 0; index < kernel->function->parameters.count; index++)
        if ((kernel->function->parameters.items[index].access & TW_WRITES) &&
            is_in_shared_mapping((uintptr_t)arguments[index].u64))
            return true;
    return false;
}

static bool launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *request, tw_error *error) {
    cpu_variant *self = (cpu_variant *)variant;
    if (!self->code && !tw_variant_load(variant, error))
        return false;
    uint32_t grid[3] = {(uint32_t)request->grid[0], (uint32_t)request->grid[1], (uint32_t)request->grid[2]};
    const tw_kernel *kernel = variant->kernel;
    if (kernel->context->world || (tw_cpu_has_plain_atomics(self->code) && writes_shared_mapping(kernel, arguments)))
        tw_cpu_device_expect_peers(kernel->context->cpu);
    if (kernel->rank_needs & TW_USES_WORLD) {
        tw_world *world = tw_find_world(kernel->context, kernel->rank_needs, kernel->function->name, error);
        return world &&
               kernel->context->rank_hooks->launch_on_cpu(world, kernel->rank_needs, self->code,
                                                          (const uint64_t *)arguments, grid, request->threads, error);
    }
    return tw_cpu_launch(variant->kernel->context->cpu, self->code, (const uint64_t *)arguments, grid, request->threads,
                         error);
}

static bool watch(tw_variant *variant, tw_argument *words, const tw_launch *request, tw_fault *fault, tw_error *error) {
    const tw_kernel *kernel = variant->kernel;
    int64_t written = 0;
    for (int i = 0; i < kernel->parameter_count; i++)
        if (tw_function_parameter_access(kernel->function, i) & TW_WRITES)
            written += request->extents && request->extents[i].bytes < INT32_MAX ? (int64_t)request->extents[i].bytes
                                                                                 : INT32_MAX;
    tw_observer observer;
    if (!tw_start_observing(&observer, request->grid, written, fault))
        return tw_out_of_memory(error);
    tw_world *world = kernel->context->world;
    int64_t programs = tw_min(request->grid[0] * request->grid[1], INT32_MAX) * request->grid[2];
    if (world && !kernel->context->rank_hooks->watch_peers(world, kernel->rank_needs, programs, &observer.peers)) {
        tw_stop_observing(&observer);
        return tw_out_of_memory(error);
    }
    words[kernel->parameter_count].pointer = &observer;
    bool has_run = launch(variant, words, request, error);
    return tw_stop_observing(&observer) ? has_run : tw_out_of_memory(error);
}

static void describe(tw_variant *variant, tw_variant_info *info) {
    info->function = (void *)((cpu_variant *)variant)->code;
    info->module = ((cpu_variant *)variant)->library;
}

static void release(tw_variant *variant) {
    cpu_variant *self = (cpu_variant *)variant;
    if (self->library)
        dlclose(self->library);
}

const tw_target tw_cpu_target = {
    "c",    "so", sizeof(cpu_variant), hash_toolchain, generate, compile, load, launch, watch, describe, release, NULL,
    remark, NULL};
