/* nvrtc.c: NVRTC is large and optional, so it is opened only for a kernel that calls the library, and its results are
 * cached: many kernels call the same few functions. */
#include "runtime/cuda/nvrtc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cache.h"
#include "runtime/cuda/driver.h"

enum { LATEST_MAJOR = 13 };

typedef struct product {
    int (*measure)(void *program, size_t *size);
    int (*fetch)(void *program, char *bytes);
} product;

struct tw_nvrtc {
    int version; /* counted as the driver's is */
    int (*create)(void **program, const char *source, const char *name, int header_count, const char *const *headers,
                  const char *const *header_names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*destroy)(void **program);
    product ptx, cubin, log;
};

#define FIND(library, function, symbol) (*(void **)&(function) = dlsym(library, symbol))

/* NVRTC opens this library by its bare name, which does not lead to the folder of a pip package. */
static void open_builtins(const void *function_of_nvrtc, int major, int minor) {
    Dl_info found;
    char path[PATH_MAX];
    const char *slash = dladdr(function_of_nvrtc, &found) ? strrchr(found.dli_fname, '/') : NULL;
    if (slash && tw_format_path(path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - found.dli_fname),
                                found.dli_fname, major, minor))
        dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static tw_nvrtc *open_nvrtc(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    tw_nvrtc *nvrtc = library ? calloc(1, sizeof *nvrtc) : NULL;
    int (*get_version)(int *major, int *minor) = NULL, major = 0, minor = 0;
    if (nvrtc && FIND(library, get_version, "nvrtcVersion") && get_version(&major, &minor) == 0 &&
        FIND(library, nvrtc->create, "nvrtcCreateProgram") && FIND(library, nvrtc->compile, "nvrtcCompileProgram") &&
        FIND(library, nvrtc->destroy, "nvrtcDestroyProgram") && FIND(library, nvrtc->ptx.measure, "nvrtcGetPTXSize") &&
        FIND(library, nvrtc->ptx.fetch, "nvrtcGetPTX") && FIND(library, nvrtc->cubin.measure, "nvrtcGetCUBINSize") &&
        FIND(library, nvrtc->cubin.fetch, "nvrtcGetCUBIN") &&
        FIND(library, nvrtc->log.measure, "nvrtcGetProgramLogSize") &&
        FIND(library, nvrtc->log.fetch, "nvrtcGetProgramLog")) {
        nvrtc->version = 1000 * major + 10 * minor;
        open_builtins((const void *)get_version, major, minor);
        return nvrtc;
    }
    free(nvrtc);
    return NULL;
}

void tw_nvrtc_destroy(tw_nvrtc *nvrtc) {
    free(nvrtc);
}

static tw_nvrtc *try_path(tw_context *context, const char *path) {
    tw_acquire(&context->lock);
    if (!context->nvrtc)
        context->nvrtc = open_nvrtc(path);
    tw_nvrtc *nvrtc = context->nvrtc;
    tw_release(&context->lock);
    return nvrtc;
}

bool tw_offer_nvrtc(tw_context *context, const char *path) {
    return try_path(context, path) != NULL;
}

static tw_nvrtc *find_nvrtc(tw_context *context) {
    const char *chosen = TW_PATH_SETTING("TILEWRIGHT_NVRTC"), *home = TW_PATH_SETTING("CUDA_HOME");
    if (chosen)
        return try_path(context, chosen);
    char path[PATH_MAX];
    tw_nvrtc *nvrtc = NULL;
    /* A release later than the driver's makes code that the driver cannot link. */
    for (int major = context->driver ? (int)tw_max(context->driver->version / 1000, 12) : LATEST_MAJOR;
         major >= 12 && !nvrtc; major--)
        if (tw_format_path(path, "libnvrtc.so.%d", major))
            nvrtc = try_path(context, path);
    if (!nvrtc && tw_format_path(path, "%s/lib64/libnvrtc.so", home ? home : "/usr/local/cuda"))
        nvrtc = try_path(context, path);
    return nvrtc;
}

static bool fetch(product kind, void *program, tw_bytes *bytes) {
    size_t size = 0;
    char *data = kind.measure(program, &size) == 0 ? calloc(1, size + 1) : NULL;
    if (data && kind.fetch(program, data) == 0) {
        *bytes = (tw_bytes){data, size};
        return true;
    }
    free(data);
    return false;
}

bool tw_compile_library(tw_context *context, const char *source, int capability, tw_bytes *code, bool *is_cubin,
                        tw_error *error) {
    tw_nvrtc *nvrtc = find_nvrtc(context);
    if (!nvrtc)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "no NVRTC: this kernel calls CUDA's mathematics library, which needs libnvrtc. Install the "
                            "package nvidia-cuda-nvrtc, or name the library in TILEWRIGHT_NVRTC");
    *is_cubin = capability && nvrtc->version > context->driver->version && !context->driver->is_substitute;
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s_%d", *is_cubin ? "sm" : "compute",
             *is_cubin ? capability : 80);

    tw_hasher hasher = tw_start_key(context, "library");
    tw_hash_integer(&hasher, nvrtc->version);
    tw_hash_string(&hasher, architecture);
    tw_hash_string(&hasher, source);
    tw_digest key = tw_hasher_finish(&hasher);
    if (tw_cache_read(&key, code))
        return true;

    void *program = NULL;
    if (nvrtc->create(&program, source, "library.cu", 0, NULL, NULL) != 0)
        return tw_out_of_memory(error);
    const char *options[] = {architecture, "--relocatable-device-code=true"};
    bool succeeded = nvrtc->compile(program, TW_COUNT(options), options) == 0 &&
                     fetch(*is_cubin ? nvrtc->cubin : nvrtc->ptx, program, code);
    if (succeeded) {
        tw_cache_write(&key, code->data, code->size);
    } else {
        tw_bytes log = {0};
        fetch(nvrtc->log, program, &log);
        tw_set_error(error, TW_ERROR_ENVIRONMENT,
                     "NVRTC cannot compile the library functions that the kernel calls:\n%s", log.data ? log.data : "");
        free(log.data);
    }
    nvrtc->destroy(&program);
    return succeeded;
}
