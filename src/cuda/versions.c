/* versions.c: the least version of PTX in which a kernel can be written. A driver refuses a version later than its own,
 * whatever the text holds, so a kernel that claims no more than it needs runs on more machines. */
#include <string.h>

#include "cuda/emitter.h"

/* The instructions that we write and PTX 8.0 lacks, latest first: how each starts, and a later part of its name. */
static const struct {
    const char *start, *part, *version;
    int only_on; /* the architecture that got it late, or 0 */
} late_instructions[] = {
    {"mma.", ".e4m3", "8.4", 0},  {"mma.", ".e5m2", "8.4", 0}, {"cvt.", ".e4m3", "8.1", 89},
    {"cvt.", ".e5m2", "8.1", 89}, {"atom.", ".v", "8.1", 0},   {"red.", ".v", "8.1", 0},
};

static bool has_instruction(const char *text, const char *start, const char *part) {
    for (const char *found = text; (found = strstr(found, start)); found++)
        if ((found == text || strchr(" \t\n", found[-1])) && memmem(found, strcspn(found, " \t\n"), part, strlen(part)))
            return true;
    return false;
}

static const char *later_of(const char *first, const char *second) {
    return strverscmp(first, second) < 0 ? second : first;
}

const char *tw_isa_version(const tw_gpu *gpu, const char *body) {
    const tw_gpu_target *target = gpu->target;
    /* There is no knowing what inline assembly needs. */
    TW_WALK (op, gpu->function->body)
        if (op->opcode == TW_OP_ASSEMBLY && target->architecture >= 89)
            return later_of(target->isa_version, "8.4");
    for (int index = 0; index < TW_COUNT(late_instructions); index++) {
        int only_on = late_instructions[index].only_on;
        if ((!only_on || only_on == target->architecture) &&
            has_instruction(body, late_instructions[index].start, late_instructions[index].part))
            return later_of(target->isa_version, late_instructions[index].version);
    }
    return target->isa_version;
}
