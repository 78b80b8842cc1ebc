/* variant.h: what the two halves of the Ascend target share. target.c compiles, and launch.c loads and launches. */
#ifndef TW_RUNTIME_ASCEND_VARIANT_H
#define TW_RUNTIME_ASCEND_VARIANT_H

#include "ascend/ascend.h"
#include "runtime/kernel.h"

/* The variant's `notes`: what a launch must know of the binary. */
typedef struct tw_ascend_notes {
    int64_t workspace_bytes; /* for each program */
    int64_t lock_words, lock_value;
    bool uses_cube, prints;
    char symbol[]; /* with its terminator */
} tw_ascend_notes;

typedef struct tw_ascend_variant {
    tw_variant base;
    void *_Atomic module;         /* the variant's own address is the function's handle */
    struct tw_scratch *scratches; /* one for each stream; see launch.c */
} tw_ascend_variant;

static inline const tw_chip *tw_chip_of(const tw_variant *variant) {
    return tw_chip_numbered(variant->kernel->options.architecture);
}

bool tw_ascend_load(tw_variant *variant, const char *dumped_or_null, tw_error *error);
bool tw_ascend_launch(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch, tw_error *error);
void tw_ascend_release(tw_variant *variant);

#endif
