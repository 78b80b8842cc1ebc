/* talking_driver.c: a driver that prints what it is asked to do with contexts and streams, and runs no kernel. It is
 * linked against the emulator, which supplies every other function. DRIVER_VERSION, such as 12020, makes it an old one.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAY(...) (printf(__VA_ARGS__), fflush(stdout))

enum { UNSUPPORTED_PTX_VERSION = 222, INVALID_IMAGE = 200 };

static uintptr_t current, recorded;
static unsigned long long context_id;

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

int cuDriverGetVersion(int *version) {
    *version = setting("DRIVER_VERSION", 13000);
    return 0;
}

/* CUDA 12.x reads PTX up to 8.x, for x up to 5. A cubin is the word "cubin", a digit for its release, and PTX. */
int cuModuleLoadDataEx(void **module, const char *image, unsigned count, int *names, void **values) {
    int (*load)(void **, const char *, unsigned, int *, void **) = NULL, version = setting("DRIVER_VERSION", 13000);
    *(void **)&load = dlsym(RTLD_NEXT, "cuModuleLoadDataEx");
    if (strncmp(image, "cubin", strlen("cubin")) == 0) {
        if (10 + image[strlen("cubin")] - '0' > version / 1000)
            return INVALID_IMAGE;
        SAY("load a cubin\n");
        return load(module, image + strlen("cubin") + 1, count, names, values);
    }
    if (image[0] != '/') /* a real cubin, which the emulator cannot run */
        return INVALID_IMAGE;
    const char *number = strstr(image, ".version ") + strlen(".version ");
    if (1000 * (number[0] - '0' + 4) + 10 * (number[2] - '0') > version)
        return UNSUPPORTED_PTX_VERSION;
    SAY("load PTX\n");
    return load(module, image, count, names, values);
}

int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) {
    *context = 1;
    return SAY("make a context on %d\n", device);
}

int cuCtxSetCurrent(uintptr_t context) {
    current = context;
    return 0;
}

int cuCtxGetCurrent(uintptr_t *context) {
    *context = current;
    return 0;
}

int cuCtxGetDevice(int *device) {
    enum { INVALID_CONTEXT = 201 };
    *device = 0;
    return current ? 0 : INVALID_CONTEXT;
}

int cuCtxGetId(void *context, unsigned long long *id) {
    (void)context;
    *id = context_id;
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device) {
    (void)device;
    context_id++;
    return 0;
}

int cuEventRecord(void *event, uintptr_t stream) {
    (void)event;
    recorded = stream;
    return 0;
}

int cuStreamWaitEvent(uintptr_t stream, void *event, unsigned flags) {
    (void)event, (void)flags;
    return SAY("%d waits for %d\n", (int)stream, (int)recorded);
}

int cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, uintptr_t stream, void **parameters, void **extra) {
    (void)function, (void)x, (void)y, (void)z, (void)threads, (void)block_y, (void)block_z, (void)shared_bytes;
    (void)parameters, (void)extra;
    return SAY("launch on %d\n", (int)stream);
}
