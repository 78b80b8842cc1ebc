/* races.c: hand every store to the host, and tell it of every op that may order programs.
 *
 * The host makes the store as it records who wrote what: see runtime/cpu/races.c.
 */
#include "check/checker.h"
#include "ir/view.h"

/* Make a scalar a tile of one element, since the host receives tiles by address. */
static tw_value *in_memory(tw_cursor *cursor, tw_value *value) {
    return value->type.rank ? value : tw_emit_broadcast(cursor, value, tw_tile_type(value->type, (int32_t[]){1}, 1));
}

/* The distance between neighbours along `axis`, in a dense tile that is broadcast along its extents of 1. */
static tw_value *step_along(tw_cursor *cursor, tw_type type, int axis) {
    int64_t step = type.shape[axis] > 1;
    for (int later = axis + 1; later < type.rank; later++)
        step *= type.shape[later];
    return tw_wide_constant(cursor, step);
}

static void announce_store(const tw_checker *self, tw_cursor *cursor, tw_op *op) {
    tw_view view = tw_view_of(op);
    int bytes = tw_element_bytes(view.type);
    tw_value *none = tw_wide_constant(cursor, 0), *offsets = none, *mask = none;
    if (!tw_is_zero(view.offsets))
        offsets =
            in_memory(cursor, tw_emit_with_integer(cursor, TW_OP_MUL, tw_emit_convert(cursor, view.offsets, TW_I64),
                                                   op->attributes.byte_offsets ? 1 : bytes));
    if (view.mask->type.rank)
        mask = tw_emit_convert(cursor, view.mask, TW_I8);
    tw_value *details[TW_STORE_AXES + TW_AXIS_SIZE * TW_MAX_RANK] = {
        [TW_STORE_BASE] = tw_emit_bitcast(cursor, view.base, none->type),
        [TW_STORE_VALUES] = in_memory(cursor, view.value),
        [TW_STORE_OFFSETS] = offsets,
        [TW_STORE_MASK] = mask,
        [TW_STORE_BYTES] = tw_wide_constant(cursor, bytes),
        [TW_STORE_RANK] = tw_wide_constant(cursor, view.type.rank)};
    for (int axis = 0; axis < view.type.rank; axis++) {
        tw_value **parts = &details[TW_STORE_AXES + TW_AXIS_SIZE * axis];
        parts[TW_AXIS_EXTENT] = tw_wide_constant(cursor, view.type.shape[axis]);
        parts[TW_AXIS_STRIDE] = tw_emit_with_integer(cursor, TW_OP_MUL, view.stride[axis], bytes);
        parts[TW_AXIS_BEGIN] = view.begin[axis];
        parts[TW_AXIS_END] = view.end[axis];
        parts[TW_AXIS_OFFSET_STEP] = step_along(cursor, view.offsets->type, axis);
        parts[TW_AXIS_MASK_STEP] = step_along(cursor, view.mask->type, axis);
    }
    tw_value *when = view.mask->type.rank ? tw_integer_constant(self->function, TW_BOOL, 1) : view.mask;
    tw_emit_report(self, cursor, when, TW_EVENT_STORE, "", details, TW_STORE_AXES + TW_AXIS_SIZE * view.type.rank);
    /* The host has made the store. A barrier takes its place, so that the back end moves no load across it. */
    op->opcode = TW_OP_BARRIER;
    op->operand_count = 0;
    op->attributes = (tw_attributes){0};
}

/* An atomic whose result is unused, as in a sum, releases but does not acquire. */
static int ordering_of(const tw_op *op, const int *uses) {
    if (op->opcode == TW_OP_VIEW_ATOMIC)
        return TW_ORDER_RELEASES | (uses[op->results[0]->id] ? TW_ORDER_ACQUIRES : 0);
    if (op->opcode == TW_OP_EXTERN && !op->attributes.is_pure)
        return TW_ORDER_RELEASES | TW_ORDER_POLLS;
    if (op->opcode == TW_OP_REMOTE && op->attributes.service != TW_SERVICE_REACH)
        return TW_ORDER_RELEASES | (op->result_count || !op->operand_count ? TW_ORDER_POLLS : 0);
    bool is_volatile = op->attributes.is_volatile || op->attributes.cache == TW_CACHE_VOLATILE;
    return op->opcode == TW_OP_VIEW_LOAD && is_volatile ? TW_ORDER_POLLS : 0;
}

void tw_announce_stores(const tw_checker *self) {
    const int *uses = tw_count_uses(self->function);
    TW_WALK (op, self->function->body) {
        tw_cursor cursor = tw_cursor_before(self->function, op);
        tw_value *ordering = tw_wide_constant(&cursor, ordering_of(op, uses));
        if (op->opcode == TW_OP_VIEW_STORE)
            announce_store(self, &cursor, op);
        else if (!tw_is_zero(ordering))
            tw_emit_report(self, &cursor, tw_integer_constant(self->function, TW_BOOL, 1), TW_EVENT_ORDER, "",
                           &ordering, 1);
    }
}
