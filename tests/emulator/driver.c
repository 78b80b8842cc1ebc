/* driver.c: the device, its context, streams, events and errors. All work is done by the time a call returns. */
#include "driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local struct {
    status code;
    char message[MESSAGE_BYTES];
} latest;

static _Thread_local void *current_context;
static char only_context;

status refuse(status code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(latest.message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    return latest.code = code;
}

double number_from_environment(const char *name, double otherwise) {
    const char *text = getenv(name);
    return text && *text ? strtod(text, NULL) : otherwise;
}

int emulated_architecture(void) {
    return (int)number_from_environment("TILEWRIGHT_EMULATOR_ARCHITECTURE", 90);
}

int shared_limit(void) {
    int architecture = emulated_architecture();
    return (architecture == 90 ? 227 : architecture == 80 ? 163 : 99) << 10;
}

EXPORT status cuGetErrorName(status code, const char **name) {
    switch (code) {
    case SUCCESS: *name = "CUDA_SUCCESS"; break;
    case INVALID_VALUE: *name = "CUDA_ERROR_INVALID_VALUE"; break;
    case OUT_OF_MEMORY: *name = "CUDA_ERROR_OUT_OF_MEMORY"; break;
    case INVALID_DEVICE: *name = "CUDA_ERROR_INVALID_DEVICE"; break;
    case INVALID_PTX: *name = "CUDA_ERROR_INVALID_PTX"; break;
    case NOT_FOUND: *name = "CUDA_ERROR_NOT_FOUND"; break;
    case ILLEGAL_ADDRESS: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; break;
    case OUT_OF_RESOURCES: *name = "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"; break;
    case LAUNCH_TIMEOUT: *name = "CUDA_ERROR_LAUNCH_TIMEOUT"; break;
    case ASSERTION_FAILED: *name = "CUDA_ERROR_ASSERT"; break;
    case ILLEGAL_INSTRUCTION: *name = "CUDA_ERROR_ILLEGAL_INSTRUCTION"; break;
    case MISALIGNED_ADDRESS: *name = "CUDA_ERROR_MISALIGNED_ADDRESS"; break;
    case LAUNCH_FAILED: *name = "CUDA_ERROR_LAUNCH_FAILED"; break;
    default: *name = NULL; return INVALID_VALUE;
    }
    return SUCCESS;
}

EXPORT status cuGetErrorString(status code, const char **text) {
    if (code == SUCCESS || code != latest.code)
        return cuGetErrorName(code, text);
    *text = latest.message;
    return SUCCESS;
}

EXPORT status cuInit(unsigned flags) {
    return flags ? refuse(INVALID_VALUE, "cuInit takes no flags") : SUCCESS;
}

EXPORT status cuDriverGetVersion(int *version) {
    *version = 12080;
    return SUCCESS;
}

static status check_device(int device) {
    return device == 0 ? SUCCESS : refuse(INVALID_DEVICE, "there is no device %d", device);
}

EXPORT status cuDeviceGetCount(int *count) {
    *count = 1;
    return SUCCESS;
}

EXPORT status cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

EXPORT status cuDeviceGetName(char *name, int room, int device) {
    snprintf(name, (size_t)room, "Emulated sm_%d", emulated_architecture());
    return check_device(device);
}

EXPORT status cuDeviceTotalMem(size_t *bytes, int device) {
    *bytes = (size_t)1 << 32;
    return check_device(device);
}
ALSO_AS(cuDeviceTotalMem, _v2);

EXPORT status cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case 1: *value = MAX_THREADS; break;
    case 5: *value = INT32_MAX; break; /* the largest grid along x, y and z */
    case 6:
    case 7: *value = UINT16_MAX; break;
    case 8: *value = DEFAULT_SHARED_LIMIT; break;
    case 10: *value = LANES; break;
    case 12: /* registers of a block, and of a multiprocessor */
    case 82: *value = REGISTERS_PER_MULTIPROCESSOR; break;
    case 13: /* clock rates of the cores and of memory, in kHz */
    case 36: *value = 1000000; break;
    case 16: *value = MULTIPROCESSORS; break;
    case 37: *value = 64; break;      /* width of the memory bus */
    case 38: *value = 1 << 16; break; /* bytes of L2 */
    case 39: *value = THREADS_PER_MULTIPROCESSOR; break;
    case 75: *value = emulated_architecture() / 10; break;
    case 76: *value = emulated_architecture() % 10; break;
    case 81: *value = shared_limit() + SHARED_ORIGIN; break;
    case 97: *value = shared_limit(); break;
    default: return refuse(INVALID_VALUE, "device attribute %d is not modelled", attribute);
    }
    return check_device(device);
}

EXPORT status cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &only_context;
    return check_device(device);
}

EXPORT status cuDevicePrimaryCtxRelease(int device) {
    return check_device(device);
}
ALSO_AS(cuDevicePrimaryCtxRelease, _v2);

EXPORT status cuCtxGetCurrent(void **context) {
    *context = current_context;
    return SUCCESS;
}

EXPORT status cuCtxSetCurrent(void *context) {
    current_context = context;
    return SUCCESS;
}

EXPORT status cuCtxPushCurrent(void *context) {
    return context == &only_context ? SUCCESS : refuse(INVALID_VALUE, "that is not a context");
}
ALSO_AS(cuCtxPushCurrent, _v2);

EXPORT status cuCtxPopCurrent(void **context) {
    if (context)
        *context = &only_context;
    return SUCCESS;
}
ALSO_AS(cuCtxPopCurrent, _v2);

EXPORT status cuCtxGetDevice(int *device) {
    *device = 0;
    return SUCCESS;
}

EXPORT status cuCtxSynchronize(void) {
    return SUCCESS;
}

EXPORT status cuStreamCreate(void **stream, unsigned flags) {
    (void)flags;
    *stream = malloc(1);
    return *stream ? SUCCESS : OUT_OF_MEMORY;
}

EXPORT status cuStreamDestroy(void *stream) {
    free(stream);
    return SUCCESS;
}
ALSO_AS(cuStreamDestroy, _v2);

EXPORT status cuStreamSynchronize(void *stream) {
    (void)stream;
    return SUCCESS;
}

EXPORT status cuStreamIsCapturing(void *stream, int *capture) {
    (void)stream;
    *capture = 0;
    return SUCCESS;
}

EXPORT status cuThreadExchangeStreamCaptureMode(int *mode) {
    static _Thread_local int current;
    int previous = current;
    current = *mode;
    *mode = previous;
    return SUCCESS;
}

/* An event is the time at which it was recorded. */
EXPORT status cuEventCreate(uint64_t **event, unsigned flags) {
    (void)flags;
    *event = calloc(1, sizeof **event);
    return *event ? SUCCESS : OUT_OF_MEMORY;
}

EXPORT status cuEventRecord(uint64_t *event, void *stream) {
    (void)stream;
    *event = nanoseconds_now();
    return SUCCESS;
}

EXPORT status cuEventSynchronize(const uint64_t *event) {
    (void)event;
    return SUCCESS;
}

EXPORT status cuEventElapsedTime(float *milliseconds, const uint64_t *start, const uint64_t *end) {
    *milliseconds = (float)((double)(int64_t)(*end - *start) / 1e6);
    return SUCCESS;
}
ALSO_AS(cuEventElapsedTime, _v2);

EXPORT status cuEventDestroy(uint64_t *event) {
    free(event);
    return SUCCESS;
}
ALSO_AS(cuEventDestroy, _v2);
