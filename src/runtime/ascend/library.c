/* library.c: open the Ascend runtime. */
#include "runtime/ascend/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "runtime/files.h"

static const struct {
    const char *symbol;
    size_t offset;
} functions[] = {
    {"rtSetDevice", offsetof(tw_npu_library, set_device)},
    {"rtGetSocVersion", offsetof(tw_npu_library, get_part)},
    {"rtDevBinaryRegister", offsetof(tw_npu_library, register_binary)},
    {"rtDevBinaryUnRegister", offsetof(tw_npu_library, unregister_binary)},
    {"rtFunctionRegister", offsetof(tw_npu_library, register_function)},
    {"rtGetC2cCtrlAddr", offsetof(tw_npu_library, get_ffts)},
    {"rtMalloc", offsetof(tw_npu_library, allocate)},
    {"rtFree", offsetof(tw_npu_library, deallocate)},
    {"rtMemcpy", offsetof(tw_npu_library, copy)},
    {"rtKernelLaunch", offsetof(tw_npu_library, launch)},
    {"rtStreamSynchronize", offsetof(tw_npu_library, wait_for_stream)},
};

static bool open_library(tw_npu_library *library, tw_error *error) {
    const char *path = TW_PATH_SETTING("TILEWRIGHT_NPU_RUNTIME");
    if (!tw_is_switched_on("TILEWRIGHT_NPU"))
        return tw_set_error(
            error, TW_ERROR_ENVIRONMENT,
            "launching on an NPU has never been run on one, so it is off; TILEWRIGHT_NPU=1 turns it on");
    library->handle = dlopen(path ? path : "libruntime.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library->handle)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "no Ascend runtime: %s. Set up the CANN toolkit, or name it in TILEWRIGHT_NPU_RUNTIME",
                            dlerror());
    for (int index = 0; index < TW_COUNT(functions); index++)
        if (!(*(void **)((char *)library + functions[index].offset) = dlsym(library->handle, functions[index].symbol)))
            return tw_set_error(error, TW_ERROR_ENVIRONMENT, "the Ascend runtime has no %s", functions[index].symbol);
    return true;
}

const tw_npu_library *tw_context_npu(tw_context *context, tw_error *error) {
    if (context->npu)
        return context->npu;
    tw_acquire(&context->lock);
    if (!context->npu) {
        tw_npu_library *library = calloc(1, sizeof *library);
        if (library ? open_library(library, error) : tw_out_of_memory(error))
            context->npu = library;
        else
            tw_npu_destroy(library);
    }
    tw_release(&context->lock);
    return context->npu;
}

void tw_npu_destroy(tw_npu_library *library_or_null) {
    if (library_or_null && library_or_null->handle)
        dlclose(library_or_null->handle);
    free(library_or_null);
}

bool tw_npu_check(int result, const char *action, tw_error *error) {
    return !result ||
           tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot %s: the Ascend runtime gave error %d", action, result);
}
