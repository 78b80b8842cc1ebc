/* verifier.h: what the two halves of the verifier share. verify.c checks structure, and type_rules.c each op's types.
 */
#ifndef TW_IR_VERIFIER_H
#define TW_IR_VERIFIER_H

#include "ir/ir.h"

typedef struct tw_verifier {
    tw_function *function;
    tw_status status;
    const tw_op *op;               /* being checked */
    bool *is_visible, *is_defined; /* by value id */
} tw_verifier;

/* Fail with the op's name and types, and `rule` as the reason. */
_Noreturn void tw_reject(const tw_verifier *verifier, const char *rule);

static inline void tw_require(const tw_verifier *verifier, bool condition, const char *rule) {
    if (!condition)
        tw_reject(verifier, rule);
}

/* The op's structure, and that of its regions, must have been checked. */
void tw_check_type_rule(const tw_verifier *verifier);
void tw_check_gpu_rule(const tw_verifier *v);

#endif
