/* launch.c: register a binary with the Ascend runtime, and launch it on the calling thread's current device.
 *
 * The block of arguments is laid out as Triton-Ascend's launcher lays it out: the FFTS address on the chips that have
 * one, the lock, the workspace, the kernel's own arguments, and the three extents of the grid.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/ascend/library.h"
#include "runtime/ascend/variant.h"

enum { MOST_PROGRAMS = 65535, LOCK_ALIGNMENT = 512 };

/* Device memory for the lock and then the workspace. Launches on one stream run in order, so they can share it. */
typedef struct tw_scratch {
    struct tw_scratch *next;
    void *stream, *memory;
    int64_t size;
} tw_scratch;

static const tw_ascend_notes *notes_of(const tw_variant *variant) {
    return (const tw_ascend_notes *)variant->notes.data;
}

bool tw_ascend_load(tw_variant *variant, const char *dumped_or_null, tw_error *error) {
    (void)dumped_or_null;
    tw_ascend_variant *self = (tw_ascend_variant *)variant;
    const tw_ascend_notes *notes = notes_of(variant);
    const tw_npu_library *npu = tw_context_npu(variant->kernel->context, error);
    if (!npu || self->module)
        return npu;
    if (notes->prints)
        return tw_set_error(error, TW_ERROR_UNSUPPORTED,
                            "'%s' cannot be launched on an NPU, since it has a device_print or a device_assert",
                            variant->kernel->function->name);
    tw_bytes bytes = variant->stages[TW_STAGE_BINARY];
    tw_npu_binary binary = {notes->uses_cube ? TW_NPU_MIXED_BINARY : TW_NPU_VECTOR_BINARY, 0, bytes.data, bytes.size};
    void *module = NULL;
    if (!tw_npu_check(npu->register_binary(&binary, &module), "register the binary", error))
        return false;
    char unique_name[128];
    snprintf(unique_name, sizeof unique_name, "%.64s_%" PRIxPTR, notes->symbol, (uintptr_t)variant);
    if (tw_npu_check(npu->register_function(module, variant, unique_name, notes->symbol, 0), "register the kernel",
                     error))
        self->module = module;
    else
        npu->unregister_binary(module);
    return self->module;
}

void tw_ascend_release(tw_variant *variant) {
    tw_ascend_variant *self = (tw_ascend_variant *)variant;
    const tw_npu_library *npu = variant->kernel->context->npu;
    for (tw_scratch *scratch = self->scratches, *next; scratch; scratch = next) {
        next = scratch->next;
        npu->wait_for_stream(scratch->stream);
        if (scratch->memory)
            npu->deallocate(scratch->memory);
        free(scratch);
    }
    if (self->module)
        npu->unregister_binary(self->module);
}

/* ---- Scratch memory ---- */

static tw_scratch *scratch_for(tw_ascend_variant *self, void *stream) {
    for (tw_scratch *scratch = self->scratches; scratch; scratch = scratch->next)
        if (scratch->stream == stream)
            return scratch;
    tw_scratch *scratch = malloc(sizeof *scratch);
    if (scratch) {
        *scratch = (tw_scratch){.next = self->scratches, .stream = stream};
        self->scratches = scratch;
    }
    return scratch;
}

static bool reset_lock(const tw_npu_library *npu, const tw_ascend_notes *notes, void *lock, tw_error *error) {
    size_t size = (size_t)notes->lock_words * sizeof(int64_t);
    int64_t *words = malloc(size);
    if (!words)
        return tw_out_of_memory(error);
    for (int64_t index = 0; index < notes->lock_words; index++)
        words[index] = notes->lock_value;
    int result = npu->copy(lock, size, words, size, TW_NPU_HOST_TO_DEVICE);
    free(words);
    return tw_npu_check(result, "set the kernel's lock", error);
}

/* Whatever is still running on the stream may use the memory, so it must end before that is freed or reset. */
static bool prepare_scratch(tw_ascend_variant *self, void *stream, int64_t programs, void **lock, void **workspace,
                            tw_error *error) {
    const tw_npu_library *npu = self->base.kernel->context->npu;
    const tw_ascend_notes *notes = notes_of(&self->base);
    int64_t lock_bytes = tw_round_up(notes->lock_words * (int64_t)sizeof(int64_t), LOCK_ALIGNMENT);
    int64_t size = lock_bytes + notes->workspace_bytes * programs;
    if (!size)
        return true;
    tw_scratch *scratch = scratch_for(self, stream);
    if (!scratch)
        return tw_out_of_memory(error);
    if (scratch->memory && (lock_bytes || scratch->size < size) &&
        !tw_npu_check(npu->wait_for_stream(stream), "wait for the stream", error))
        return false;
    if (scratch->size < size) {
        if (scratch->memory)
            npu->deallocate(scratch->memory);
        *scratch = (tw_scratch){.next = scratch->next, .stream = stream};
        if (!tw_npu_check(npu->allocate(&scratch->memory, (uint64_t)size, TW_NPU_DEVICE_MEMORY, 0),
                          "allocate the kernel's workspace", error))
            return false;
        scratch->size = size;
    }
    *lock = lock_bytes ? scratch->memory : NULL;
    *workspace = notes->workspace_bytes ? (char *)scratch->memory + lock_bytes : NULL;
    return !lock_bytes || reset_lock(npu, notes, *lock, error);
}

/* ---- The arguments ---- */

typedef struct block {
    _Alignas(8) char bytes[8 * (TW_MAX_PARAMETERS + 6)];
    int64_t size;
} block;

/* Nothing is aligned to fewer than 4 bytes. */
static void add(block *arguments, const void *value, int size) {
    arguments->size = tw_round_up(arguments->size, tw_max(size, 4));
    memcpy(arguments->bytes + arguments->size, value, (size_t)size);
    arguments->size += size;
}

static void add_argument(block *arguments, tw_type type, tw_argument argument) {
    if (tw_is_bool(type))
        add(arguments, &(int32_t){argument.boolean}, 4);
    else if (tw_is_float(type) && tw_element_bits(type) == 16)
        add(arguments, &(float){(float)tw_decode_float(type.scalar, argument.u16)}, 4);
    else
        add(arguments, &argument, tw_element_bytes(type));
}

static bool launch_loaded(tw_ascend_variant *self, const tw_argument *given, const tw_launch *launch, int64_t programs,
                          tw_error *error) {
    const tw_kernel *kernel = self->base.kernel;
    const tw_npu_library *npu = kernel->context->npu;
    void *lock = NULL, *workspace = NULL;
    if (!prepare_scratch(self, launch->stream, programs, &lock, &workspace, error))
        return false;
    block arguments = {0};
    if (tw_chip_of(&self->base)->has_ffts) {
        uint64_t address = 0;
        if (!tw_npu_check(npu->get_ffts(&address, &(uint32_t){0}), "find the cores' signals", error))
            return false;
        add(&arguments, &address, sizeof address);
    }
    add(&arguments, (const void *)&lock, sizeof lock);
    add(&arguments, (const void *)&workspace, sizeof workspace);
    for (int index = 0; index < kernel->parameter_count; index++)
        add_argument(&arguments, tw_function_parameter_type(kernel->function, index), given[index]);
    for (int axis = 0; axis < 3; axis++)
        add(&arguments, &(int32_t){(int32_t)launch->grid[axis]}, 4);
    uint32_t size = (uint32_t)tw_round_up(arguments.size, 8);
    return tw_npu_check(npu->launch(self, (uint32_t)programs, arguments.bytes, size, NULL, launch->stream),
                        "launch the kernel", error);
}

bool tw_ascend_launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch, tw_error *error) {
    tw_ascend_variant *self = (tw_ascend_variant *)variant;
    int64_t programs = 1;
    for (int axis = 0; axis < 3; axis++)
        programs = tw_min(programs * launch->grid[axis], INT32_MAX);
    if (programs > MOST_PROGRAMS)
        return tw_set_error(error, TW_ERROR_ARGUMENT,
                            "the grid of '%s' has more than the %d programs that an NPU takes",
                            variant->kernel->function->name, MOST_PROGRAMS);
    if (!self->module && !tw_variant_load(variant, error))
        return false;
    tw_acquire(&variant->lock); /* for the scratch memory */
    bool succeeded = launch_loaded(self, arguments, launch, programs, error);
    tw_release(&variant->lock);
    return succeeded;
}
