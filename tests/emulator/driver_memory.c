/* driver_memory.c: device memory, which is host memory. Allocations are listed so that kernels are held to them. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { ALLOCATION_ALIGNMENT = 256, SHAREABLE_BYTES = 1 << 20 };
#define DEVICE_BYTES ((size_t)80 << 30)

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static buffer *buffers;

const buffer *hold_buffers(void) {
    pthread_rwlock_rdlock(&lock);
    return buffers;
}

void release_buffers(void) {
    pthread_rwlock_unlock(&lock);
}

static void *host(uint64_t address) {
    return (void *)(uintptr_t)address;
}

/* A large allocation is a file in memory, which another process can map. */
typedef struct allocation {
    buffer listed;
    int descriptor; /* or -1 */
} allocation;

typedef struct shared_handle {
    int64_t process, descriptor, size, unused[5];
} shared_handle;

static status list(uint64_t *address, size_t size, int descriptor) {
    void *room = NULL;
    size_t bytes = size + 2 * (size_t)BUFFER_MARGIN;
    if (descriptor >= 0)
        room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    else if (posix_memalign(&room, ALLOCATION_ALIGNMENT, bytes) != 0)
        room = MAP_FAILED;
    allocation *added = room == MAP_FAILED ? NULL : malloc(sizeof *added);
    if (!added)
        return refuse(OUT_OF_MEMORY, "out of memory");
    *address = (uintptr_t)room + BUFFER_MARGIN;
    pthread_rwlock_wrlock(&lock);
    *added = (allocation){{buffers, *address, size}, descriptor};
    buffers = &added->listed;
    pthread_rwlock_unlock(&lock);
    return SUCCESS;
}

EXPORT status cuMemAlloc(uint64_t *address, size_t size) {
    if (size == 0)
        return refuse(INVALID_VALUE, "an allocation cannot be empty");
    if (size > DEVICE_BYTES)
        return refuse(OUT_OF_MEMORY, "out of memory");
    int descriptor = size < SHAREABLE_BYTES ? -1 : memfd_create("device", MFD_CLOEXEC);
    if (descriptor >= 0 && ftruncate(descriptor, (off_t)size + 2L * BUFFER_MARGIN) != 0)
        return refuse(OUT_OF_MEMORY, "out of memory");
    return list(address, size, descriptor);
}
ALSO_AS(cuMemAlloc, _v2);

static buffer **find(uint64_t address) {
    buffer **link = &buffers;
    while (*link && (*link)->start != address)
        link = &(*link)->next;
    return link;
}

EXPORT status cuMemFree(uint64_t address) {
    pthread_rwlock_wrlock(&lock);
    buffer **link = find(address);
    allocation *found = (allocation *)*link;
    if (found)
        *link = found->listed.next;
    pthread_rwlock_unlock(&lock);
    if (!found)
        return address ? refuse(INVALID_VALUE, "the address was not allocated") : SUCCESS;
    if (found->descriptor < 0) {
        free(host(address - BUFFER_MARGIN));
    } else {
        munmap(host(address - BUFFER_MARGIN), found->listed.size + 2 * (size_t)BUFFER_MARGIN);
        close(found->descriptor);
    }
    free(found);
    return SUCCESS;
}
ALSO_AS(cuMemFree, _v2);

EXPORT status cuIpcGetMemHandle(shared_handle *handle, uint64_t address) {
    hold_buffers();
    const allocation *found = (allocation *)*find(address);
    *handle = (shared_handle){getpid(), found ? found->descriptor : -1, found ? (int64_t)found->listed.size : 0, {0}};
    release_buffers();
    return handle->descriptor >= 0 ? SUCCESS : refuse(INVALID_VALUE, "only allocations of 1 MiB or more can be shared");
}

EXPORT status cuIpcOpenMemHandle_v2(uint64_t *address, shared_handle handle, unsigned flags) {
    (void)flags;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)handle.process, (int)handle.descriptor);
    int descriptor = handle.process == getpid() ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return refuse(INVALID_VALUE, "the handle is not that of another process's allocation");
    return list(address, (size_t)handle.size, descriptor);
}

EXPORT status cuIpcCloseMemHandle(uint64_t address) {
    return cuMemFree(address);
}

EXPORT status cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    (void)flags;
    uint64_t allocated = 0;
    status result = cuMemAlloc(&allocated, size);
    *address = host(allocated);
    return result;
}

EXPORT status cuMemFreeHost(void *address) {
    return cuMemFree((uintptr_t)address);
}

EXPORT status cuMemHostGetDevicePointer(uint64_t *device, void *address, unsigned flags) {
    (void)flags;
    *device = (uintptr_t)address;
    return SUCCESS;
}
ALSO_AS(cuMemHostGetDevicePointer, _v2);

EXPORT status cuMemcpy(uint64_t to, uint64_t from, size_t size) {
    if (size > 0)
        memmove(host(to), host(from), size);
    return SUCCESS;
}

EXPORT status cuMemcpyAsync(uint64_t to, uint64_t from, size_t size, void *stream) {
    (void)stream;
    if (number_from_environment("TILEWRIGHT_EMULATOR_COPIES_WAIT", 0)) {
        pthread_rwlock_wrlock(&lock); /* which a launch holds until its kernel ends */
        pthread_rwlock_unlock(&lock);
    }
    return cuMemcpy(to, from, size);
}

EXPORT status cuMemcpyHtoD(uint64_t to, const void *from, size_t size) {
    return cuMemcpy(to, (uintptr_t)from, size);
}
ALSO_AS(cuMemcpyHtoD, _v2);

EXPORT status cuMemcpyDtoH(void *to, uint64_t from, size_t size) {
    return cuMemcpy((uintptr_t)to, from, size);
}
ALSO_AS(cuMemcpyDtoH, _v2);

EXPORT status cuMemsetD8(uint64_t to, unsigned char value, size_t size) {
    if (size > 0)
        memset(host(to), value, size);
    return SUCCESS;
}
ALSO_AS(cuMemsetD8, _v2);

EXPORT status cuMemsetD8Async(uint64_t to, unsigned char value, size_t size, void *stream) {
    (void)stream;
    return cuMemsetD8(to, value, size);
}

EXPORT status cuPointerGetAttribute(void *value, int attribute, uint64_t address) {
    enum { MEMORY_TYPE = 2, DEVICE_POINTER = 3, DEVICE_ORDINAL = 9, ON_DEVICE = 2 };
    switch (attribute) {
    case MEMORY_TYPE: *(unsigned *)value = ON_DEVICE; break;
    case DEVICE_POINTER: *(uint64_t *)value = address; break;
    case DEVICE_ORDINAL: *(int *)value = 0; break;
    default: return refuse(INVALID_VALUE, "pointer attribute %d is not modelled", attribute);
    }
    return SUCCESS;
}
