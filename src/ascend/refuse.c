/* refuse.c: stop at the first op that the chip lacks, and drop the promises that the passes have finished with. */
#include "ascend/passes.h"
#include "ir/world.h"

#define REFUSE(function, op, ...) tw_fail((function)->arena, TW_ERROR_UNSUPPORTED, (op)->location, __VA_ARGS__)

static void check_type(tw_function *function, const tw_chip *chip, const tw_op *op, const tw_value *value) {
    tw_type element = tw_scalar_type(value->type.scalar);
    if (element.scalar == TW_F64)
        REFUSE(function, op, "Ascend %s does not support fp64, which this uses; use float32", chip->title);
    /* Inside a kernel the passes make do with signed integers, as random numbers and 8-bit floats need. */
    bool is_tensor = value->region == function->body && value->type.indirection == 1;
    if (is_tensor && !chip->has_wide_unsigned && tw_is_integer(element) && !tw_is_signed(element) &&
        tw_element_bits(element) > 8)
        REFUSE(function, op, "Ascend %s does not support uint%d, which '%s' points to; use a signed type", chip->title,
               tw_element_bits(element), function->parameters.items[value->index].name);
}

/* Triton-distributed's Ascend path shows a call for each of the others. */
static const char *missing_service(const tw_op *op) {
    switch ((tw_service)op->attributes.service) {
    case TW_SERVICE_WAIT: return op->attributes.comparison == TW_COMPARE_EQ ? NULL : "a wait for anything but equality";
    case TW_SERVICE_SET: return tw_names_rank(op) ? NULL : "notify with comm_scope=\"gpu\"";
    case TW_SERVICE_ADD: return "notify with sig_op=\"add\"";
    case TW_SERVICE_PUT: return "putmem";
    case TW_SERVICE_GET: return "getmem";
    case TW_SERVICE_QUIET: return "quiet or fence";
    case TW_SERVICE_RANK_BARRIER: return "a barrier of one program on each rank";
    default: return NULL;
    }
}

static void check_op(tw_function *function, const tw_chip *chip, const tw_op *op) {
    for (int index = 0; index < op->operand_count; index++)
        check_type(function, chip, op, op->operands[index]);
    for (int index = 0; index < op->result_count; index++)
        check_type(function, chip, op, op->results[index]);
    if (op->opcode == TW_OP_ASSEMBLY)
        REFUSE(function, op, "inline PTX cannot run on Ascend; write the operation in the language");
    if (op->opcode == TW_OP_EXTERN)
        REFUSE(function, op, "extern_call of '%s' cannot be compiled for Ascend", op->attributes.text);
    if (op->opcode == TW_OP_REPORT || tw_op_has(op, TW_OP_IS_GPU))
        REFUSE(function, op, "the Ascend back end does not take `%s`", tw_op_table[op->opcode].name);
    if ((op->opcode == TW_OP_RANK || op->opcode == TW_OP_RANK_COUNT) && op->attributes.axis)
        REFUSE(function, op, "on Ascend, rank and num_ranks take no axis");
    bool names_memory = op->opcode == TW_OP_PEER || (op->opcode == TW_OP_REMOTE && op->operand_count);
    if (names_memory && chip->architecture == 950) /* its compiler lets no custom op take global memory */
        REFUSE(function, op, "symm_at, wait and notify cannot be compiled for Ascend 950");
    if (op->opcode == TW_OP_REMOTE && missing_service(op))
        REFUSE(function, op, "%s cannot be compiled for Ascend", missing_service(op));
}

static tw_value *drop_promise(tw_cursor *cursor, tw_op *op, void *data) {
    (void)cursor, (void)data;
    if (op->opcode == TW_OP_ASSUME || tw_is_service(op, TW_SERVICE_REACH))
        tw_remove(op);
    return op->opcode == TW_OP_HINT || op->opcode == TW_OP_COPY ? op->operands[0] : NULL;
}

/* A literal that is out of an integer's range, such as other=float("-inf"), stays a cast of an f64 constant. */
static tw_value *narrow_literal(tw_cursor *cursor, tw_op *op, void *data) {
    (void)data;
    const tw_value *literal = op->opcode == TW_OP_CAST ? tw_uniform_constant(op->operands[0]) : NULL;
    if (!literal || literal->type.scalar != TW_F64 || !tw_is_integer(op->results[0]->type))
        return NULL;
    tw_value *narrow = tw_float_constant(cursor->function, TW_F32, tw_constant_float(literal));
    return tw_emit_broadcast(cursor, tw_emit_convert(cursor, narrow, op->results[0]->type.scalar),
                             op->results[0]->type);
}

void tw_refuse_unsupported(tw_function *function, const tw_chip *chip) {
    tw_rewrite_ops(function, narrow_literal, NULL);
    TW_WALK (op, function->body)
        check_op(function, chip, op);
    tw_rewrite_ops(function, drop_promise, NULL);
}
