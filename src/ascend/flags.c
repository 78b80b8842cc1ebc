/* flags.c: turn Triton-Ascend's launch options into flags of the vendor's compiler.
 *
 * Options that steer Triton-Ascend's own passes, or that this chip's compiler does not have, make no flag.
 */
#include <string.h>

#include "ascend/passes.h"
#include "support/text.h"

enum { BEFORE_950 = 1, ON_950 = 2, ANY = 3 };

static const struct {
    const char *option, *flag;
    int chips;
} flags[] = {
    {"multibuffer", "enable-auto-multi-buffer", ANY},
    {"enable_auto_bind_sub_block", "enable-auto-bind-sub-block", ANY},
    {"enable_hivm_auto_cv_balance", "enable-hivm-auto-cv-balance", ANY},
    {"sync_solver", "enable-hivm-graph-sync-solver", ANY},
    {"sync_solver", "enable-hivm-cross-core-gss", BEFORE_950},
    {"unit_flag", "enable-hivm-unit-flag-sync", ANY},
    {"inject_barrier_all", "enable-hivm-inject-barrier-all-sync", ANY},
    {"inject_block_all", "enable-hivm-inject-block-all-sync", ANY},
    {"disable_auto_inject_block_sync", "disable-auto-inject-block-sync", ANY},
    {"limit_auto_multi_buffer_only_for_local_buffer", "limit-auto-multi-buffer-only-for-local-buffer", ANY},
    {"limit_auto_multi_buffer_of_local_buffer", "limit-auto-multi-buffer-of-local-buffer", ANY},
    {"set_workspace_multibuffer", "set-workspace-multibuffer", ANY},
    {"enable_nd2nz_on_vector", "enable-hivm-nd2nz-on-vector", ANY},
    {"enable_ubuf_saving", "enable-ubuf-saving", BEFORE_950},
    {"tile_mix_vector_loop", "tile-mix-vector-loop", BEFORE_950},
    {"tile_mix_cube_loop", "tile-mix-cube-loop", BEFORE_950},
    {"enable_vf_fusion", "enable-vf-fusion", ON_950},
    {"enable_flatten", "enable-flatten", ON_950},
    {"enable_drop_unit_dims", "enable-drop-unit-dims", ON_950},
    {"enable_auto_vectorize_v2", "enable-auto-vectorize-v2", ON_950},
    {"vf_merge_level", "enable-vf-merge-level", ON_950},
};

/* The last value that the kernel gives this option, or `otherwise`. */
static const char *setting_of(const tw_function *function, const char *option, const char *otherwise) {
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_ANNOTATE || op->operand_count || strcmp(op->attributes.text, option) != 0)
            continue;
        otherwise = op->attributes.constraints;
        if (!otherwise || !*otherwise || otherwise[strspn(otherwise, TW_SYMBOL_LETTERS "-")])
            tw_fail(function->arena, TW_ERROR_ARGUMENT, op->location,
                    "the option %s takes a bool, an integer or one word, not '%s'", option, otherwise ? otherwise : "");
    }
    return otherwise;
}

/* As Triton-Ascend has them. The compiler must not split the work between lanes that the kernel tells apart. */
static const char *default_of(const tw_function *function, const tw_chip *chip, const char *option) {
    if (strcmp(option, "multibuffer") == 0)
        return chip->architecture == 950 ? "false" : "true";
    if (strcmp(option, "enable_auto_bind_sub_block") == 0)
        return tw_tells_lanes_apart(function) ? "false" : "true";
    return NULL;
}

const char *tw_ascend_flags(tw_function *function, const tw_chip *chip) {
    tw_text text = {.arena = function->arena};
    const char *part = setting_of(function, "target", chip->part);
    if (tw_chip_named(part) != chip)
        tw_fail(function->arena, TW_ERROR_ARGUMENT, TW_NOWHERE, "%s is not an Ascend %s", part, chip->title);
    tw_append(&text, " --target=%s --enable-hfusion-compile=true --enable-triton-kernel-compile=true%s", part,
              chip->has_ffts ? "" : " --disable-ffts");
    for (int index = 0; index < TW_COUNT(flags); index++) {
        const char *option = flags[index].option;
        const char *setting = setting_of(function, option, default_of(function, chip, option));
        if (setting && flags[index].chips & (chip->architecture == 950 ? ON_950 : BEFORE_950))
            tw_append(&text, " --%s=%s", flags[index].flag, setting);
    }
    return text.data;
}
