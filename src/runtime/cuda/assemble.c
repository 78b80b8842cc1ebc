/* assemble.c: turn PTX into something that the driver can load. There are three ways, and TILEWRIGHT_CUDA_ASSEMBLER
 * can choose one:
 *
 *     load    The driver assembles the PTX as it loads it, and keeps the cubin in a cache of its own. The usual way.
 *     link    The driver's linker, which can add a user's library, and hands back the cubin. It treats a kernel as
 *             one unit among several, and so spends more registers and drops `setmaxnreg`.
 *     ptxas   The toolkit's program, for a machine with no driver. And since the driver loads one kernel at a time,
 *             it takes the place of `load` while another thread is assembling, if it is there and the driver accepts
 *             its work. It also serves a driver that is too old for the kernel's version of PTX, since any driver of a
 *             major release of CUDA runs that release's cubins.
 */
#include "runtime/cuda/variant.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/nvrtc.h"
#include "runtime/tool.h"

enum { JIT_ERROR_LOG = 5, JIT_ERROR_LOG_SIZE = 6, JIT_TARGET = 9, JIT_LINE_INFO = 13 };
enum { INPUT_CUBIN = 0, INPUT_PTX = 1, SPECIFIC_TARGET = 0x10000, INVALID_PTX = 218 };

typedef enum method { BY_DEFAULT, BY_LOADING, BY_LINKING, BY_PTXAS } method;

typedef struct assembler {
    method method;
    int capability; /* of the device that the cubin is for */
    tw_tool ptxas;
} assembler;

static bool find_ptxas(tw_context *context, tw_tool *ptxas) {
    return tw_find_tool("ptxas", ptxas) || tw_find_tool("/usr/local/cuda/bin/ptxas", ptxas) ||
           (context->spare_ptxas && tw_find_tool(context->spare_ptxas, ptxas));
}

static method method_named(const char *name) {
    if (!name)
        return BY_DEFAULT;
    return strcmp(name, "load") == 0 ? BY_LOADING : strcmp(name, "link") == 0 ? BY_LINKING : BY_PTXAS;
}

static bool choose_assembler(const tw_kernel *kernel, assembler *chosen, tw_error *error) {
    const char *setting = TW_PATH_SETTING("TILEWRIGHT_CUDA_ASSEMBLER");
    int architecture = kernel->options.architecture;
    if (kernel->ptxas) {
        chosen->method = BY_PTXAS;
        chosen->capability = architecture;
        return tw_find_tool(kernel->ptxas, &chosen->ptxas) ||
               tw_set_error(error, TW_ERROR_ENVIRONMENT, "there is no program '%s' to assemble PTX", kernel->ptxas);
    }
    int device = tw_peek_device(kernel->context, error);
    int capability = device < 0 ? 0 : kernel->context->driver->devices[device].capability;
    bool runs_here =
        tw_is_specific_architecture(architecture) ? capability == architecture : capability >= architecture;
    chosen->capability = runs_here ? capability : architecture;
    chosen->method = method_named(setting);
    if (chosen->method == BY_PTXAS)
        return tw_find_tool(setting, &chosen->ptxas) ||
               tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "TILEWRIGHT_CUDA_ASSEMBLER is '%s', but must be 'link', 'load' or a ptxas program",
                            setting);
    if (runs_here)
        return true;
    chosen->method = BY_PTXAS;
    if (find_ptxas(kernel->context, &chosen->ptxas))
        return true;
    return tw_set_error(error, TW_ERROR_ENVIRONMENT, "no ptxas: a cubin for sm_%d needs ptxas, since there is no %s",
                        architecture, device < 0 ? "CUDA driver" : "such GPU here");
}

/* The first call into each of the user's libraries, in turn; start with NULL. */
static const tw_op *next_library(const tw_function *function, const tw_op *after) {
    for (const tw_op *op = after ? tw_walk_next(function->body, after) : function->body->first; op;
         op = tw_walk_next(function->body, op)) {
        const tw_op *first = op->opcode == TW_OP_EXTERN ? function->body->first : NULL;
        while (first && (first->opcode != TW_OP_EXTERN || first->attributes.constraints != op->attributes.constraints))
            first = tw_walk_next(function->body, first);
        if (first == op)
            return op;
    }
    return NULL;
}

static bool read_library(const tw_op *call, tw_bytes *contents, tw_error *error) {
    if (tw_read_file(call->attributes.constraints, contents))
        return true;
    return tw_set_error(error, TW_ERROR_ENVIRONMENT, "%s:%d: cannot call %s: %s: %s",
                        call->location.file ? call->location.file : "<kernel>", call->location.line,
                        call->attributes.text, call->attributes.constraints, strerror(errno));
}

bool tw_hash_assembler(tw_variant *variant, tw_hasher *hasher, tw_error *error) {
    for (const tw_op *call = NULL; (call = next_library(variant->kernel->function, call));) {
        tw_bytes contents;
        if (!read_library(call, &contents, error))
            return false;
        tw_hash_bytes(hasher, contents.data, contents.size);
        free(contents.data);
    }
    assembler chosen;
    if (!choose_assembler(variant->kernel, &chosen, NULL))
        return true; /* the PTX can be had all the same */
    const tw_driver *driver = variant->kernel->ptxas ? NULL : variant->kernel->context->driver;
    int settings[] = {chosen.method, chosen.capability, driver ? driver->version : 0, driver && driver->is_substitute};
    tw_hash_bytes(hasher, settings, sizeof settings);
    if (chosen.method == BY_PTXAS)
        tw_hash_tool(hasher, &chosen.ptxas);
    return true;
}

/* ---- The driver's assembler ---- */

typedef struct jit_options {
    unsigned count;
    int names[4];
    void *values[4];
    char log[1536];
} jit_options;

static void add_option(jit_options *options, int name, uintptr_t value) {
    options->names[options->count] = name;
    options->values[options->count++] = (void *)value; // NOLINT(performance-no-int-to-ptr): the driver's convention
}

static void start_options(jit_options *options, const tw_kernel *kernel) {
    *options = (jit_options){0};
    add_option(options, JIT_ERROR_LOG, (uintptr_t)options->log);
    add_option(options, JIT_ERROR_LOG_SIZE, sizeof options->log - 1);
    if (kernel->with_lines)
        add_option(options, JIT_LINE_INFO, 1);
}

static bool check_jit(const tw_kernel *kernel, int result, const jit_options *options, tw_error *error) {
    if (result == INVALID_PTX || (result != 0 && options->log[0]))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "the PTX assembler refused '%s':\n%s", kernel->function->name,
                            options->log);
    return tw_driver_check(kernel->context->driver, result, "assemble the kernel", error);
}

bool tw_load_image(const tw_variant *variant, void **module, tw_error *error) {
    jit_options options;
    start_options(&options, variant->kernel);
    tw_driver *driver = variant->kernel->context->driver;
    driver->assembling++;
    int result = driver->load_module(module, variant->stages[TW_STAGE_BINARY].data, options.count, options.names,
                                     options.values);
    driver->assembling--;
    return check_jit(variant->kernel, result, &options, error);
}

static bool link_once(const tw_variant *variant, tw_bytes library, bool is_cubin, int target_or_zero, tw_bytes *cubin,
                      tw_error *error) {
    const tw_driver *driver = variant->kernel->context->driver;
    tw_bytes ptx = variant->stages[TW_STAGE_SOURCE];
    jit_options options;
    start_options(&options, variant->kernel);
    if (target_or_zero)
        add_option(&options, JIT_TARGET, (uintptr_t)target_or_zero);
    void *link = NULL, *linked = NULL;
    size_t size = 0;
    int result = driver->start_link(options.count, options.names, options.values, &link);
    if (result != 0)
        return check_jit(variant->kernel, result, &options, error);
    result = driver->add_to_link(link, INPUT_PTX, ptx.data, ptx.size + 1, "kernel", 0, NULL, NULL);
    if (result == 0 && library.data)
        result = driver->add_to_link(link, is_cubin ? INPUT_CUBIN : INPUT_PTX, library.data, library.size, "library", 0,
                                     NULL, NULL);
    for (const tw_op *call = NULL; result == 0 && (call = next_library(variant->kernel->function, call));) {
        tw_bytes contents;
        if (!read_library(call, &contents, error)) {
            driver->destroy_link(link);
            return false;
        }
        bool is_text = strncmp(contents.data, "\177ELF", 4) != 0;
        result = driver->add_to_link(link, is_text ? INPUT_PTX : INPUT_CUBIN, contents.data, contents.size + is_text,
                                     call->attributes.constraints, 0, NULL, NULL);
        free(contents.data);
    }
    if (result == 0)
        result = driver->complete_link(link, &linked, &size);
    bool succeeded = check_jit(variant->kernel, result, &options, error) && tw_copy_bytes(cubin, linked, size, error);
    driver->destroy_link(link);
    return succeeded;
}

static bool link_kernel(const tw_cuda_variant *self, int capability, tw_bytes *cubin, tw_error *error) {
    const tw_kernel *kernel = self->base.kernel;
    tw_bytes library = {0};
    bool is_cubin = false;
    if (self->library_source.data &&
        !tw_compile_library(kernel->context, self->library_source.data, capability, &library, &is_cubin, error))
        return false;
    /* A link's target is that of the context, which not every driver takes to include the instructions of sm_90a. */
    bool succeeded = (tw_is_specific_architecture(kernel->options.architecture) &&
                      link_once(&self->base, library, is_cubin, SPECIFIC_TARGET + capability, cubin, NULL)) ||
                     link_once(&self->base, library, is_cubin, 0, cubin, error);
    free(library.data);
    return succeeded;
}

/* ---- ptxas ---- */

/* The kernel's module with the library's functions in place of their declarations. Unlike linking this needs no
 * driver, and it lets the assembler inline them. */
static bool merge_library(const tw_cuda_variant *self, tw_bytes *merged, tw_error *error) {
    static const char header_end[] = ".address_size 64\n", declaration[] = ".extern .func ";
    tw_bytes library = {0}, ptx = self->base.stages[TW_STAGE_SOURCE];
    bool is_cubin = false;
    if (!tw_compile_library(self->base.kernel->context, self->library_source.data, 0, &library, &is_cubin, error))
        return false;
    const char *functions = strstr(library.data, header_end);
    functions = functions ? functions + strlen(header_end) : "";
    char *end = merged->data = malloc(ptx.size + strlen(functions) + 1);
    for (const char *line = ptx.data; end && *line;) {
        size_t length = strcspn(line, "\n");
        length += line[length] != 0;
        if (strncmp(line, declaration, strlen(declaration)) != 0 || !memmem(line, length, " tw_", strlen(" tw_")))
            end = mempcpy(end, line, length);
        if (strncmp(line, header_end, length) == 0)
            end = stpcpy(end, functions);
        line += length;
    }
    free(library.data);
    if (!end)
        return tw_out_of_memory(error);
    *end = 0;
    merged->size = (size_t)(end - merged->data);
    return true;
}

static bool run_ptxas(const tw_variant *variant, const assembler *chosen, tw_bytes *cubin, tw_error *error) {
    const tw_cuda_variant *self = (const tw_cuda_variant *)variant;
    char architecture[32];
    snprintf(architecture, sizeof architecture, "-arch=sm_%d%s", chosen->capability,
             tw_is_specific_architecture(variant->kernel->options.architecture) ? "a" : "");
    const char *flags[3] = {architecture};
    int count = 1;
    if (variant->kernel->with_lines)
        flags[count++] = "-lineinfo";
    /* A kernel that names its assembler is to be loaded as it comes out. Any other's cubin may be only for show. */
    tw_bytes merged = {0};
    if (self->library_source.data && !merge_library(self, &merged, error) && variant->kernel->ptxas)
        return false;
    if ((self->library_source.data && !merged.data) || next_library(variant->kernel->function, NULL))
        flags[count++] = "--compile-only";
    tw_tool ptxas = chosen->ptxas;
    ptxas.interrupt = variant->kernel->context->interrupt;
    bool succeeded = tw_run_tool(&ptxas, "the PTX assembler", flags, count, "kernel.ptx",
                                 merged.data ? &merged : &variant->stages[TW_STAGE_SOURCE], cubin, error);
    free(merged.data);
    return succeeded;
}

/* Frees a cubin that the driver will not load. */
static bool is_accepted(const tw_driver *driver, tw_bytes *cubin) {
    void *module = NULL;
    if (driver->load_module(&module, cubin->data, 0, NULL, NULL) == 0)
        return driver->unload_module(module), true;
    free(cubin->data);
    *cubin = (tw_bytes){0};
    return false;
}

/* The release of CUDA that brought the module's version of PTX, counted as a driver's version is. */
static int release_needed(const char *ptx) {
    char *end = NULL;
    int major = (int)strtol(strstr(ptx, ".version ") + strlen(".version "), &end, 10);
    int minor = (int)strtol(end + 1, NULL, 10);
    return 1000 * (major + 4) + 10 * (minor + (major == 8 && minor > 6));
}

/* A toolkit's ptxas may be too old for the PTX, or too new for the driver, so each one is tried. */
static bool assemble_for_old_driver(const tw_variant *variant, assembler *chosen, int needed, tw_bytes *cubin,
                                    tw_error *error) {
    tw_context *context = variant->kernel->context;
    const char *candidates[] = {"ptxas", "/usr/local/cuda/bin/ptxas", context->spare_ptxas};
    const tw_cuda_variant *self = (const tw_cuda_variant *)variant;
    tw_bytes merged = {0};
    if (self->library_source.data && !merge_library(self, &merged, error)) /* a lack of NVRTC is the better account */
        return false;
    free(merged.data);
    for (int index = 0; index < TW_COUNT(candidates); index++)
        if (candidates[index] && tw_find_tool(candidates[index], &chosen->ptxas) &&
            run_ptxas(variant, chosen, cubin, NULL) && is_accepted(context->driver, cubin))
            return true;
    int version = context->driver->version;
    return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                        "no ptxas: '%s' needs CUDA %d.%d and the driver has %d.%d. Update the driver, or install the "
                        "package nvidia-cuda-nvcc-cu%d for its ptxas",
                        variant->kernel->function->name, needed / 1000, needed % 1000 / 10, version / 1000,
                        version % 1000 / 10, version / 1000);
}

/* False if it is better to leave the work to the driver, which will also give the better account of any error. */
static bool assemble_aside(const tw_variant *variant, assembler *chosen, tw_bytes *cubin) {
    tw_driver *driver = variant->kernel->context->driver;
    bool is_made = driver->assembling++ > 0 && find_ptxas(variant->kernel->context, &chosen->ptxas) &&
                   run_ptxas(variant, chosen, cubin, NULL) && is_accepted(driver, cubin);
    driver->assembling--;
    return is_made;
}

bool tw_assemble(tw_variant *variant, tw_bytes *image, tw_error *error) {
    const tw_cuda_variant *self = (tw_cuda_variant *)variant;
    tw_bytes ptx = variant->stages[TW_STAGE_SOURCE];
    assembler chosen;
    if (!choose_assembler(variant->kernel, &chosen, error))
        return false;
    const tw_driver *driver = variant->kernel->ptxas ? NULL : variant->kernel->context->driver;
    int device = driver ? tw_cuda_current_device(variant->kernel->context, NULL) : -1;
    int needed = release_needed(ptx.data);
    if (device >= 0 && chosen.method == BY_DEFAULT && needed > driver->version)
        return assemble_for_old_driver(variant, &chosen, needed, image, error);
    if (next_library(variant->kernel->function, NULL) && device >= 0 &&
        driver->devices[device].capability == chosen.capability)
        return link_kernel(self, chosen.capability, image, error);
    if (chosen.method == BY_PTXAS)
        return run_ptxas(variant, &chosen, image, error);
    if (chosen.method == BY_DEFAULT && assemble_aside(variant, &chosen, image))
        return true;
    if (chosen.method == BY_LINKING)
        return link_kernel(self, chosen.capability, image, error);
    return self->library_source.data ? merge_library(self, image, error)
                                     : tw_copy_bytes(image, ptx.data, ptx.size, error);
}
