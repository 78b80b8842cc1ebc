/* pipeline.c: the order of the back end's passes. */
#include "ascend/passes.h"
#include "passes/passes.h"

/* The text has no 8-bit float: such a tile is one of bytes, and its conversions are integer arithmetic. */
static void expand_casts(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_expand_casts(function, 0);
}

static void tidy(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_simplify(function);
    tw_remove_dead_code(function);
}

/* Nothing simplifies after `tidy`, since that would undo the rest. */
const tw_ascend_pass tw_ascend_pipeline[] = {{"refuse_unsupported", tw_refuse_unsupported},
                                             {"expand_library", tw_expand_library},
                                             {"expand_casts", expand_casts},
                                             {"shape_views", tw_shape_views},
                                             {"lower_pointers", tw_lower_pointers},
                                             {"tidy", tidy},
                                             {"share_loops", tw_share_loops},
                                             {"separate_sums", tw_separate_sums},
                                             {"legalise_integers", tw_legalise_integers},
                                             {"legalise_tiles", tw_legalise_tiles},
                                             {0}};

void tw_ascend_lower(tw_function *function, const tw_chip *chip) {
    for (const tw_ascend_pass *pass = tw_ascend_pipeline; pass->name; pass++)
        pass->run(function, chip);
    tw_verify(function, TW_ERROR_INTERNAL);
}
