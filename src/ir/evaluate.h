/* evaluate.h: elementwise ops on constants, computed as every target would. */
#ifndef TW_IR_EVALUATE_H
#define TW_IR_EVALUATE_H

#include "ir/ir.h"

/* The constant result, or NULL where targets may differ: unspecified values and approximate functions. */
tw_value *tw_evaluate(tw_function *function, tw_opcode opcode, tw_type type, tw_value *const *constants);
/* The same for arithmetic and comparisons on integers of `type`, extended to 64 bits. The result is not yet wrapped. */
bool tw_evaluate_integer(tw_opcode opcode, tw_type type, uint64_t left, uint64_t right, uint64_t *result);

#endif
