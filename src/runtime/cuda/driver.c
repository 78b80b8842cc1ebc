/* driver.c: open the CUDA driver, describe its devices, and keep track of which one a thread is on. */
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cuda.h"
#include "runtime/files.h"

enum { OUT_OF_MEMORY = 2, OUT_OF_RESOURCES = 701, COOPERATIVE_LAUNCH_TOO_LARGE = 720 };
enum { POINTER_MEMORY_TYPE = 2, POINTER_ON_DEVICE = 3, HOST_MEMORY = 1 };

enum {
    WARP_SIZE = 10,
    REGISTERS_PER_BLOCK = 12,
    CLOCK_RATE = 13,
    MULTIPROCESSORS = 16,
    MEMORY_CLOCK_RATE = 36,
    MEMORY_BUS_WIDTH = 37,
    L2_CACHE_SIZE = 38,
    CAPABILITY_MAJOR = 75,
    CAPABILITY_MINOR = 76,
    SHARED_PER_BLOCK_OPT_IN = 97
};

static tw_status status_of(int result) {
    if (result == OUT_OF_MEMORY)
        return TW_ERROR_MEMORY;
    if (result == OUT_OF_RESOURCES || result == COOPERATIVE_LAUNCH_TOO_LARGE)
        return TW_ERROR_RESOURCES;
    return result >= 700 && result < 800 ? TW_ERROR_EXECUTION : TW_ERROR_ENVIRONMENT; /* these are kernels' faults */
}

bool tw_driver_check(const tw_driver *driver, int result, const char *action, tw_error *error) {
    if (result == 0)
        return true;
    const char *text = NULL;
    driver->explain(result, &text);
    return tw_set_error(error, status_of(result), "cannot %s: %s (CUDA error %d)", action, text ? text : "unknown",
                        result);
}

int tw_shared_limit_of(int architecture) {
    if (architecture == 80 || architecture == 87)
        return 163 * 1024;
    return (architecture >= 90 && architecture < 120 ? 227 : 99) * 1024;
}

/* ---- Opening ---- */

static bool find_functions(tw_driver *driver, void *library, tw_error *error) {
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define CALL(member, symbol, ...) {symbol, offsetof(tw_driver, member)},
#include "runtime/cuda/driver.def"
#undef CALL
    };
    for (int i = 0; i < TW_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].symbol);
        if (!function)
            return tw_set_error(error, TW_ERROR_ENVIRONMENT, "the CUDA driver is too old: it has no %s",
                                functions[i].symbol);
        memcpy((char *)driver + functions[i].offset, (void *)&function, sizeof function);
    }
    driver->library = library;
    *(void **)&driver->enable_peer_access = dlsym(library, "cuCtxEnablePeerAccess");
    *(void **)&driver->allocate_host = dlsym(library, "cuMemHostAlloc");
    *(void **)&driver->make_stream_wait = dlsym(library, "cuStreamWaitEvent");
    *(void **)&driver->get_context_id = dlsym(library, "cuCtxGetId");
    *(void **)&driver->encode_tensor_map = dlsym(library, "cuTensorMapEncodeTiled");
    return true;
}

/* Zero for an attribute that this driver no longer reports. */
static int attribute_of(const tw_driver *driver, int device, int attribute) {
    int value = 0;
    return driver->get_device_attribute(&value, attribute, device) == 0 ? value : 0;
}

static void describe_device(tw_driver *driver, int index) {
    tw_device *device = &driver->devices[index];
    device->capability =
        10 * attribute_of(driver, index, CAPABILITY_MAJOR) + attribute_of(driver, index, CAPABILITY_MINOR);
    device->info = (tw_device_info){.architecture = device->capability,
                                    .multiprocessors = attribute_of(driver, index, MULTIPROCESSORS),
                                    .warp_size = attribute_of(driver, index, WARP_SIZE),
                                    .shared_limit = attribute_of(driver, index, SHARED_PER_BLOCK_OPT_IN),
                                    .register_limit = attribute_of(driver, index, REGISTERS_PER_BLOCK),
                                    .clock_khz = attribute_of(driver, index, CLOCK_RATE),
                                    .memory_clock_khz = attribute_of(driver, index, MEMORY_CLOCK_RATE),
                                    .memory_bus_bits = attribute_of(driver, index, MEMORY_BUS_WIDTH),
                                    .cache_bytes = attribute_of(driver, index, L2_CACHE_SIZE)};
    driver->get_device_name(device->info.name, sizeof device->info.name - 1, index);
}

static tw_driver *open_driver(tw_error *error) {
    const char *substitute = TW_PATH_SETTING("TILEWRIGHT_CUDA_DRIVER");
    /* Never closed: the driver has threads of its own. */
    void *library = dlopen(substitute ? substitute : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        tw_set_error(error, TW_ERROR_ENVIRONMENT, "no CUDA driver: %s", dlerror());
        return NULL;
    }
    tw_driver *driver = calloc(1, sizeof *driver);
    if (!driver) {
        tw_out_of_memory(error);
        return NULL;
    }
    const char *action = "start the CUDA driver";
    if (!find_functions(driver, library, error) || !tw_driver_check(driver, driver->initialise(0), action, error) ||
        !tw_driver_check(driver, driver->get_version(&driver->version), action, error) ||
        !tw_driver_check(driver, driver->count_devices(&driver->device_count), action, error)) {
        free(driver);
        return NULL;
    }
    driver->is_substitute = substitute != NULL;
    driver->device_count = (int)tw_min(driver->device_count, TW_MAX_DEVICES);
    for (int i = 0; i < driver->device_count; i++)
        describe_device(driver, i);
    pthread_mutex_init(&driver->lock, NULL);
    return driver;
}

tw_driver *tw_context_driver(tw_context *context, tw_error *error) {
    if (!context->driver) {
        tw_acquire(&context->lock);
        if (!context->driver)
            context->driver = open_driver(error);
        tw_release(&context->lock);
    }
    return context->driver;
}

void tw_driver_destroy(tw_driver *driver) {
    if (!driver)
        return;
    void *current = NULL;
    driver->get_context(&current);
    for (tw_module *module = driver->modules, *next; module; module = next) {
        next = module->next;
        if (driver->set_context(module->context) == 0 && tw_context_identity(driver) == module->context_identity &&
            driver->synchronize() == 0) {
            driver->unload_module(module->module);
            if (module->fault_record)
                driver->deallocate(module->fault_record);
            if (module->owns_anchor)
                driver->deallocate(module->anchor);
        }
        free(module);
    }
    driver->set_context(current);
    for (int i = 0; i < driver->device_count; i++)
        if (driver->devices[i].primary)
            driver->release_primary(i);
    pthread_mutex_destroy(&driver->lock);
    free(driver);
}

/* ---- The current device ---- */

static bool has_device(const tw_driver *driver, int device, tw_error *error) {
    return (device >= 0 && device < driver->device_count) ||
           tw_set_error(error, TW_ERROR_ARGUMENT, "there is no CUDA device %d: the driver has %d", device,
                        driver->device_count);
}

static bool use_primary(tw_driver *driver, int index, tw_error *error) {
    if (!has_device(driver, index, error))
        return false;
    tw_device *device = &driver->devices[index];
    void *context = NULL;
    pthread_mutex_lock(&driver->lock);
    int result = device->primary ? 0 : driver->retain_primary(&context, index);
    if (context && result == 0)
        device->primary = context;
    pthread_mutex_unlock(&driver->lock);
    return tw_driver_check(driver, result ? result : driver->set_context(device->primary), "use the GPU", error);
}

bool tw_enter_device(tw_driver *driver, int device, tw_visit *visit, tw_error *error) {
    int current = -1;
    *visit = (tw_visit){0};
    if (driver->get_device(&current) == 0 && current == device)
        return true;
    driver->get_context(&visit->home);
    /* To CUDA's runtime, a thread with no context is on device 0 already. */
    visit->must_return = visit->home || device != 0;
    return use_primary(driver, device, error);
}

void tw_leave_device(const tw_driver *driver, tw_visit visit) {
    if (visit.must_return)
        driver->set_context(visit.home);
}

bool tw_device_can_reach(const tw_driver *driver, const void *address) {
    uint64_t mapped = 0;
    unsigned type = 0;
    return driver->get_pointer_attribute(&type, POINTER_MEMORY_TYPE, (uintptr_t)address) == 0 && type == HOST_MEMORY &&
           driver->get_pointer_attribute(&mapped, POINTER_ON_DEVICE, (uintptr_t)address) == 0 &&
           mapped == (uintptr_t)address;
}

int tw_cuda_device_count(tw_context *context, tw_error *error) {
    tw_driver *driver = tw_context_driver(context, error);
    return driver ? driver->device_count : -1;
}

uint64_t tw_context_identity(const tw_driver *driver) {
    void *context = NULL;
    unsigned long long id = 0;
    if (driver->get_context_id) /* of the current one, since it is given none */
        return driver->get_context_id(NULL, &id) == 0 ? id + 1 : 0;
    return driver->get_context(&context) == 0 ? (uintptr_t)context : 0;
}

bool tw_order_streams(const tw_driver *driver, void *earlier, void *later, tw_error *error) {
    enum { WITHOUT_TIMING = 2 };
    const char *action = "follow an array's stream";
    if (!driver->make_stream_wait)
        return tw_driver_check(driver, driver->wait_for_stream(earlier), action, error);
    void *event = NULL;
    int result = driver->create_event(&event, WITHOUT_TIMING);
    result = result ? result : driver->record_event(event, earlier);
    result = result ? result : driver->make_stream_wait(later, event, 0);
    if (event)
        driver->destroy_event(event); /* the driver keeps it until it has happened */
    return tw_driver_check(driver, result, action, error);
}

int tw_peek_device(tw_context *context, tw_error *error) {
    tw_driver *driver = tw_context_driver(context, error);
    void *current = NULL;
    if (driver && driver->get_context(&current) == 0 && !current)
        return has_device(driver, 0, error) ? 0 : -1;
    return driver ? tw_cuda_current_device(context, error) : -1;
}

int tw_cuda_current_device(tw_context *context, tw_error *error) {
    tw_driver *driver = tw_context_driver(context, error);
    void *current = NULL;
    int device = 0;
    const char *action = "find the current GPU";
    if (!driver || !tw_driver_check(driver, driver->get_context(&current), action, error))
        return -1;
    if (!current)
        return use_primary(driver, 0, error) ? 0 : -1;
    return tw_driver_check(driver, driver->get_device(&device), action, error) && has_device(driver, device, error)
               ? device
               : -1;
}

bool tw_cuda_set_device(tw_context *context, int device, tw_error *error) {
    tw_driver *driver = tw_context_driver(context, error);
    return driver && use_primary(driver, device, error);
}

bool tw_cuda_describe_device(tw_context *context, int device, tw_device_info *info, tw_error *error) {
    tw_driver *driver = tw_context_driver(context, error);
    if (!driver || !has_device(driver, device, error))
        return false;
    *info = driver->devices[device].info;
    const char *forced = tw_setting("TILEWRIGHT_CUDA_ARCH");
    if (forced) {
        char *end = NULL;
        long architecture = strtol(forced, &end, 10);
        if (*end || architecture < 80 || architecture > info->architecture)
            return tw_set_error(error, TW_ERROR_ARGUMENT,
                                "TILEWRIGHT_CUDA_ARCH is '%s', but must be a number from 80 to this GPU's own %d",
                                forced, info->architecture);
        if (architecture != info->architecture && tw_is_specific_architecture((int)architecture))
            return tw_set_error(error, TW_ERROR_ARGUMENT,
                                "TILEWRIGHT_CUDA_ARCH is %ld, whose code runs on no other GPU, and this one is sm_%d",
                                architecture, info->architecture);
        info->architecture = (int)architecture;
        info->shared_limit = (int)tw_min(info->shared_limit, tw_shared_limit_of(info->architecture));
    }
    return true;
}

bool tw_cuda_synchronize(tw_context *context, tw_error *error) {
    return tw_cuda_current_device(context, error) >= 0 &&
           tw_driver_check(context->driver, context->driver->synchronize(), "finish the GPU's work", error);
}
