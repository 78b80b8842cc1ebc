/* library.h: the Ascend runtime, libruntime, opened when it is first needed.
 *
 * These are the calls that Triton-Ascend's driver makes. They have been tested against a mock, and never on an NPU.
 */
#ifndef TW_RUNTIME_ASCEND_LIBRARY_H
#define TW_RUNTIME_ASCEND_LIBRARY_H

#include "runtime/context.h"

enum { TW_NPU_VECTOR_BINARY = 0x41415246, TW_NPU_MIXED_BINARY = 0x43554245 };
enum { TW_NPU_DEVICE_MEMORY = 2, TW_NPU_HOST_TO_DEVICE = 1 };

typedef struct tw_npu_binary {
    uint32_t magic, version;
    const void *data;
    uint64_t size;
} tw_npu_binary;

/* Each returns 0, or the runtime's code for an error. */
typedef struct tw_npu_library {
    void *handle;
    int (*set_device)(int32_t device);
    int (*get_part)(char *name, uint32_t size);
    int (*register_binary)(const tw_npu_binary *binary, void **module);
    int (*unregister_binary)(void *module);
    int (*register_function)(void *module, const void *stub, const char *stub_name, const void *symbol, uint32_t mode);
    int (*get_ffts)(uint64_t *address, uint32_t *size);
    int (*allocate)(void **address, uint64_t size, uint32_t kind, uint16_t owner);
    int (*deallocate)(void *address);
    int (*copy)(void *to, uint64_t room, const void *from, uint64_t size, int kind);
    int (*launch)(const void *stub, uint32_t blocks, void *arguments, uint32_t size, void *unused, void *stream);
    int (*wait_for_stream)(void *stream);
} tw_npu_library;

/* Fails unless TILEWRIGHT_NPU is switched on. TILEWRIGHT_NPU_RUNTIME may name the library. */
const tw_npu_library *tw_context_npu(tw_context *context, tw_error *error);
void tw_npu_destroy(tw_npu_library *library_or_null);
/* False, with "cannot `action`", unless `result` is 0. */
bool tw_npu_check(int result, const char *action, tw_error *error);

#endif
