/* mock_runtime.c: a libruntime with no NPU behind it, which keeps what it was last given. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct binary {
    uint32_t magic, version;
    const char *data;
    uint64_t size;
};

struct {
    uint32_t device, magic, blocks, size, waits, failure;
    void *stream;
    uint64_t allocated;
    char symbol[64], binary[64];
    unsigned char arguments[512];
} seen;

static const void *registered;

int rtSetDevice(int32_t device) {
    seen.device = (uint32_t)device;
    return 0;
}

int rtGetSocVersion(char *name, uint32_t size) {
    snprintf(name, size, "%s", getenv("MOCK_NPU_PART") ? getenv("MOCK_NPU_PART") : "Ascend910B3");
    return 0;
}

int rtDevBinaryRegister(const struct binary *binary, void **module) {
    seen.magic = binary->magic;
    snprintf(seen.binary, sizeof seen.binary, "%.*s", (int)binary->size, binary->data);
    *module = &seen;
    return 0;
}

int rtDevBinaryUnRegister(void *module) {
    return module != &seen;
}

int rtFunctionRegister(void *module, const void *stub, const char *stub_name, const void *symbol, uint32_t mode) {
    registered = stub;
    snprintf(seen.symbol, sizeof seen.symbol, "%s", (const char *)symbol);
    return module != &seen || !*stub_name || mode;
}

int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *size) {
    *address = 0x1122334455667788, *size = 8;
    return 0;
}

int rtMalloc(void **address, uint64_t size, uint32_t kind, uint16_t owner) {
    *address = memset(malloc(size), 0xff, size);
    seen.allocated = size;
    return kind != 2 || owner;
}

int rtFree(void *address) {
    free(address);
    return 0;
}

int rtMemcpy(void *to, uint64_t room, const void *from, uint64_t size, int kind) {
    memcpy(to, from, size);
    return size > room || kind != 1;
}

int rtKernelLaunch(const void *stub, uint32_t blocks, void *arguments, uint32_t size, void *unused, void *stream) {
    if (stub != registered || unused || size > sizeof seen.arguments)
        return 1;
    seen.blocks = blocks, seen.size = size, seen.stream = stream;
    memcpy(seen.arguments, arguments, size);
    return (int)seen.failure;
}

int rtStreamSynchronize(void *stream) {
    seen.waits += stream == seen.stream;
    return 0;
}
