/* context.c: a context costs nothing to create, so that a program pays only for the target that it uses. */
#include "runtime/context.h"

#include <link.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/ascend/library.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/files.h"
#include "runtime/ranks.h"

/* A callback of dl_iterate_phdr: hashes the linker's build id of the object that holds this very function. */
static int hash_build_id(struct dl_phdr_info *object, size_t size, void *hasher) {
    (void)size;
    bool is_ours = false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)hash_build_id - object->dlpi_addr - segment->p_vaddr;
        is_ours |= segment->p_type == PT_LOAD && offset < segment->p_memsz;
    }
    for (int i = 0; is_ours && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const char *notes = (const char *)(object->dlpi_addr + segment->p_vaddr); // NOLINT(performance-no-int-to-ptr)
        int64_t alignment = segment->p_align == 8 ? 8 : 4;
        for (int64_t at = 0; segment->p_type == PT_NOTE && at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
            const ElfW(Nhdr) *note = (const void *)(notes + at);
            at = tw_round_up(at + (int64_t)sizeof *note + note->n_namesz, alignment);
            if (note->n_type == NT_GNU_BUILD_ID) {
                tw_hash_bytes(hasher, notes + at, note->n_descsz);
                return 1;
            }
            at = tw_round_up(at + note->n_descsz, alignment);
        }
    }
    return 0;
}

static tw_digest identify_build(void) {
    tw_hasher hasher = tw_hasher_start();
    if (!dl_iterate_phdr(hash_build_id, &hasher)) {
        /* Linked without an id, we cannot tell our entries from another build's, and so share none. */
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        tw_hash_bytes(&hasher, &now, sizeof now);
    }
    return tw_hasher_finish(&hasher);
}

tw_context *tw_context_create(tw_error *error) {
    tw_context *context = calloc(1, sizeof *context);
    if (!context) {
        tw_out_of_memory(error);
        return NULL;
    }
    context->build = identify_build();
    return context;
}

void tw_context_destroy(tw_context *context) {
    if (!context)
        return;
    if (context->lone_world)
        context->rank_hooks->destroy(context->lone_world);
    if (context->cpu)
        tw_cpu_device_destroy(context->cpu);
    tw_driver_destroy(context->driver);
    tw_nvrtc_destroy(context->nvrtc);
    tw_npu_destroy(context->npu);
    free(context->spare_ptxas);
    free(context->spare_ascend_compiler);
    free(context);
}

tw_cpu_device *tw_context_cpu(tw_context *context, tw_error *error) {
    if (!context->cpu) {
        tw_acquire(&context->lock);
        tw_cpu_device *device = context->cpu ? NULL : tw_cpu_device_create(NULL, 0, error);
        if (device) {
            tw_cpu_device_set_interrupt(device, context->interrupt);
            context->cpu = device;
        }
        tw_release(&context->lock);
    }
    return context->cpu;
}

tw_hasher tw_start_key(const tw_context *context, const char *kind) {
    tw_hasher hasher = tw_hasher_start();
    tw_hash_bytes(&hasher, &context->build, sizeof context->build);
    tw_hash_string(&hasher, kind);
    return hasher;
}
