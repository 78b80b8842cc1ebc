/* races.c: hand every store to the host, and tell it of every op that may order programs.
 *
 * The host makes the store as it records who wrote what: see runtime/cpu/races.c. Among ranks it is told of loads and
 * services too: see dist/ordering.c.
 */
#include "check/checker.h"
#include "ir/view.h"
#include "ir/world.h"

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

static void announce_access(const tw_checker *self, tw_cursor *cursor, const tw_op *op) {
    bool is_store = op->opcode == TW_OP_VIEW_STORE;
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
        [TW_STORE_VALUES] = is_store ? in_memory(cursor, view.value) : none,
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
    tw_emit_report(self, cursor, when, is_store ? TW_EVENT_STORE : TW_EVENT_LOAD, "", details,
                   TW_STORE_AXES + TW_AXIS_SIZE * view.type.rank);
}

static void announce_store(const tw_checker *self, tw_cursor *cursor, tw_op *op) {
    announce_access(self, cursor, op);
    /* The host has made the store. A barrier takes its place, so that the back end moves no load across it. */
    op->opcode = TW_OP_BARRIER;
    op->operand_count = 0;
    op->attributes = (tw_attributes){0};
}

/* In a branch, so that a process with no peers does not pay for the details. */
static void announce_load(const tw_checker *self, tw_cursor *cursor, const tw_op *op, tw_value *has_peers) {
    tw_op *branch = tw_emit_op(cursor, TW_OP_IF, &has_peers, 1, NULL);
    for (int side = 0; side < 2; side++) {
        tw_cursor inside = {self->function, branch->regions[side], NULL, cursor->location};
        if (side == 0)
            announce_access(self, &inside, op);
        tw_emit_op(&inside, TW_OP_YIELD, NULL, 0, NULL);
    }
}

static void announce_service(const tw_checker *self, tw_op *op, tw_value *has_peers) {
    bool waits = tw_is_service(op, TW_SERVICE_WAIT);
    tw_cursor cursor = {self->function, op->parent, waits ? op->next : op, op->location};
    tw_value *none = tw_wide_constant(&cursor, -1);
    tw_value *details[] = {tw_wide_constant(&cursor, op->attributes.service),
                           tw_names_rank(op) ? op->operands[op->operand_count - 1] : none, none, none, none};
    for (int index = 0; index < tw_min(op->operand_count, 3); index++) {
        tw_value *operand = waits && index ? op->results[0] : op->operands[index];
        details[TW_SERVICE_OPERANDS + index] =
            tw_is_pointer(operand->type) ? tw_emit_bitcast(&cursor, operand, none->type) : operand;
    }
    tw_emit_report(self, &cursor, has_peers, TW_EVENT_SERVICE, "", details, TW_COUNT(details));
}

static tw_value *ask_for_peers(const tw_checker *self) {
    tw_function *function = self->function;
    tw_cursor cursor = tw_cursor_before(function, function->body->first);
    tw_value *word = tw_emit_with_integer(&cursor, TW_OP_ADD, self->recipient, 8);
    tw_value *yes = tw_integer_constant(function, TW_BOOL, 1), *zero = tw_wide_constant(&cursor, 0);
    tw_value *operands[TW_VIEW_AXES] = {[TW_VIEW_BASE] = tw_emit_bitcast(&cursor, word, tw_pointer_type(TW_I64)),
                                        [TW_VIEW_OFFSETS] = tw_integer_constant(function, TW_I32, 0),
                                        [TW_VIEW_REGULAR] = yes,
                                        [TW_VIEW_MASK] = yes,
                                        [TW_VIEW_VALUE] = zero,
                                        [TW_VIEW_EXPECTED] = tw_integer_constant(function, TW_BOOL, 0)};
    tw_op *read = tw_emit_op(&cursor, TW_OP_VIEW_LOAD, operands, TW_VIEW_AXES, NULL);
    return tw_emit_binary(&cursor, TW_OP_NE, tw_add_result(function, read, zero->type), zero);
}

/* An atomic whose result is unused, as in a sum, releases but does not acquire. */
static int ordering_of(const tw_op *op, const int *uses) {
    if (op->opcode == TW_OP_VIEW_ATOMIC)
        return TW_ORDER_RELEASES | (uses[op->results[0]->id] ? TW_ORDER_ACQUIRES : 0);
    if (op->opcode == TW_OP_EXTERN && !op->attributes.is_pure)
        return TW_ORDER_RELEASES | TW_ORDER_POLLS;
    if (op->opcode == TW_OP_REMOTE && op->attributes.service != TW_SERVICE_REACH)
        return TW_ORDER_RELEASES | (op->result_count || !op->operand_count ? TW_ORDER_POLLS : 0);
    return op->opcode == TW_OP_VIEW_LOAD && tw_is_volatile(op) ? TW_ORDER_POLLS : 0;
}

void tw_announce_stores(const tw_checker *self) {
    tw_function *function = self->function;
    const int *uses = tw_count_uses(function);
    int op_count = function->op_count;
    tw_value *has_peers = ask_for_peers(self);
    TW_WALK (op, function->body) {
        if (op->id >= op_count)
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        int flags = ordering_of(op, uses);
        flags |= op->opcode != TW_OP_REMOTE && flags & (TW_ORDER_ACQUIRES | TW_ORDER_POLLS) ? TW_ORDER_LEARNS : 0;
        tw_value *ordering = tw_wide_constant(&cursor, flags);
        if (op->opcode == TW_OP_VIEW_STORE)
            announce_store(self, &cursor, op);
        else if (flags)
            tw_emit_report(self, &cursor, tw_integer_constant(function, TW_BOOL, 1), TW_EVENT_ORDER, "", &ordering, 1);
        else if (op->opcode == TW_OP_VIEW_LOAD && uses[op->results[0]->id])
            announce_load(self, &cursor, op, has_peers);
        if (op->opcode == TW_OP_REMOTE && flags && !tw_is_service(op, TW_SERVICE_QUIET))
            announce_service(self, op, has_peers);
    }
}
