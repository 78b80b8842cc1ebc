/* ranks.c: what a kernel may ask of other ranks: who they are, where their memory is, and signals to and from them. */
#include "builder/state.h"
#include "ir/world.h"

static tw_value *ask_world(tw_builder *builder, tw_opcode opcode, int axis) {
    if (axis < -1 || axis >= TW_MAX_MESH_AXES)
        TW_REFUSE(builder, "the axis must be -1, for all ranks, or from 0 to %d, not %d", TW_MAX_MESH_AXES - 1, axis);
    return tw_emit(&builder->cursor, opcode, tw_scalar_type(TW_I32), NULL, 0, &(tw_attributes){.axis = axis + 1});
}

tw_value *tw_build_rank(tw_builder *builder, int axis) {
    TW_ENTER(builder, NULL);
    return ask_world(builder, TW_OP_RANK, axis);
}

tw_value *tw_build_rank_count(tw_builder *builder, int axis) {
    TW_ENTER(builder, NULL);
    return ask_world(builder, TW_OP_RANK_COUNT, axis);
}

static tw_value *one_pointer(tw_builder *builder, tw_value *value, const char *role) {
    value = tw_settle(builder, value);
    if (value->type.rank || !tw_is_pointer(value->type))
        TW_REFUSE(builder, "%s must be one pointer, not %s", role, tw_describe(builder, value->type));
    return value;
}

static tw_value *one_integer(tw_builder *builder, tw_value *value, tw_scalar scalar, const char *role) {
    tw_type type = tw_settle(builder, value)->type;
    if (type.rank || !(tw_is_integer(type) || tw_is_bool(type)))
        TW_REFUSE(builder, "%s must be one integer, not %s", role, tw_describe(builder, type));
    return tw_emit_convert(&builder->cursor, tw_settle(builder, value), scalar);
}

tw_value *tw_build_thread_id(tw_builder *builder, int count) {
    TW_ENTER(builder, NULL);
    if (count < 1 || count > TW_MOST_THREADS || !tw_is_power_of_two(count))
        TW_REFUSE(builder, "the number of threads must be a power of 2, up to %d, not %d", TW_MOST_THREADS, count);
    return tw_emit(&builder->cursor, TW_OP_THREAD_ID, tw_scalar_type(TW_I32), NULL, 0,
                   &(tw_attributes){.limit = count});
}

tw_value *tw_build_shuffle(tw_builder *builder, tw_value *value, tw_value *thread) {
    TW_ENTER(builder, NULL);
    tw_value *operands[2] = {tw_settle(builder, value)};
    tw_type type = operands[0]->type;
    if (type.rank || !(tw_is_integer(type) || (tw_is_float(type) && !tw_is_float8(type))))
        TW_REFUSE(builder, "a shuffle takes one number, not %s", tw_describe(builder, type));
    operands[1] = one_integer(builder, thread, TW_I32, "a thread's number");
    return tw_emit(&builder->cursor, TW_OP_SHUFFLE, type, operands, 2, NULL);
}

static tw_value *one_signal(tw_builder *builder, tw_value *value) {
    value = one_pointer(builder, value, "a signal's address");
    tw_type cell = tw_pointee_type(value->type);
    if (!tw_is_integer(cell) || tw_element_bits(cell) < 32)
        TW_REFUSE(builder, "a signal must be an integer of 32 or 64 bits, not %s", tw_describe(builder, cell));
    return value;
}

static tw_op *emit_service(tw_builder *builder, tw_service service, tw_value *const *operands, int count) {
    for (const tw_op *owner = builder->cursor.region->owner; owner; owner = owner->parent->owner)
        if (owner->opcode == TW_OP_REDUCE || owner->opcode == TW_OP_SCAN || owner->opcode == TW_OP_MAP)
            TW_REFUSE(builder, "a function that is applied to each element cannot communicate");
    return tw_emit_op(&builder->cursor, TW_OP_REMOTE, operands, count, &(tw_attributes){.service = service});
}

tw_value *tw_build_peer(tw_builder *builder, tw_value *pointer, tw_value *rank) {
    TW_ENTER(builder, NULL);
    tw_value *operands[2] = {one_pointer(builder, pointer, "a symmetric address")};
    operands[1] = one_integer(builder, rank, TW_I32, "a rank");
    emit_service(builder, TW_SERVICE_REACH, operands, 2);
    return tw_emit(&builder->cursor, TW_OP_PEER, operands[0]->type, operands, 2, NULL);
}

tw_value *tw_build_wait(tw_builder *builder, tw_value *signal, tw_comparison comparison, tw_value *wanted) {
    TW_ENTER(builder, NULL);
    if ((unsigned)comparison > TW_COMPARE_GE)
        TW_REFUSE(builder, "there is no comparison %d", (int)comparison);
    tw_value *operands[2] = {one_signal(builder, signal)};
    operands[1] = one_integer(builder, wanted, operands[0]->type.scalar, "the value to wait for");
    tw_op *op = emit_service(builder, TW_SERVICE_WAIT, operands, 2);
    op->attributes.comparison = comparison;
    return tw_add_result(builder->cursor.function, op, operands[1]->type);
}

bool tw_build_service(tw_builder *builder, tw_service service, tw_value *const *given, int count) {
    TW_ENTER(builder, false);
    tw_value *operands[4];
    if ((service == TW_SERVICE_SET || service == TW_SERVICE_ADD) && (count == 2 || count == 3)) {
        operands[0] = one_signal(builder, given[0]);
        operands[1] = one_integer(builder, given[1], operands[0]->type.scalar, "a signal's value");
    } else if ((service == TW_SERVICE_PUT || service == TW_SERVICE_GET) && count == 4) {
        operands[0] = one_pointer(builder, given[0], "the destination");
        operands[1] = one_pointer(builder, given[1], "the source");
        operands[2] = one_integer(builder, given[2], TW_I64, "the number of bytes");
    } else if (service < TW_SERVICE_QUIET || service > TW_SERVICE_GRID_BARRIER || count) {
        TW_REFUSE(builder, "there is no service %d that takes %d operands", (int)service, count);
    }
    if (count > 2)
        operands[count - 1] = one_integer(builder, given[count - 1], TW_I32, "a rank");
    emit_service(builder, service, operands, count);
    return true;
}
