/* emit.h: add well-typed ops at a position, simplifying as they are built. Passes and the public builder use it.
 *
 * Nothing here promotes. A result may be an existing value or a constant rather than a new op.
 */
#ifndef TW_IR_EMIT_H
#define TW_IR_EMIT_H

#include "ir/ir.h"

typedef struct tw_cursor {
    tw_function *function;
    tw_region *region;
    tw_op *before; /* NULL for the end of the region */
    tw_location location;
} tw_cursor;

static inline tw_cursor tw_cursor_before(tw_function *function, tw_op *op) {
    return (tw_cursor){function, op->parent, op, op->location};
}

/* Insert an op as it stands; the caller adds its results and fills its regions. `attributes` may be NULL. */
tw_op *tw_emit_op(tw_cursor *cursor, tw_opcode opcode, tw_value *const *operands, int count,
                  const tw_attributes *attributes);
/* A pure op, folded if it can be. */
tw_value *tw_emit(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands, int count,
                  const tw_attributes *attributes);
/* A simpler value for such an op, perhaps built at the cursor; NULL if there is none. */
tw_value *tw_fold(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands, int count,
                  const tw_attributes *attributes);

/* Elementwise ops. The operands' elements must already agree, but their shapes are broadcast together. */
tw_value *tw_emit_unary(tw_cursor *cursor, tw_opcode opcode, tw_value *operand);
tw_value *tw_emit_binary(tw_cursor *cursor, tw_opcode opcode, tw_value *left, tw_value *right);
tw_value *tw_emit_ternary(tw_cursor *cursor, tw_opcode opcode, tw_value *first, tw_value *second, tw_value *third);
/* `left op number`, with the number in the type of `left`. */
tw_value *tw_emit_with_integer(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number);
tw_value *tw_emit_with_float(tw_cursor *cursor, tw_opcode opcode, tw_value *left, double number);
/* Between any two number types, in as many steps as `cast` needs. */
tw_value *tw_emit_convert(tw_cursor *cursor, tw_value *value, tw_scalar scalar);
tw_value *tw_emit_bitcast(tw_cursor *cursor, tw_value *value, tw_type element);

/* Only the shape of `shaped` is used. */
tw_value *tw_emit_broadcast(tw_cursor *cursor, tw_value *value, tw_type shaped);
tw_value *tw_emit_reshape(tw_cursor *cursor, tw_value *value, tw_type shaped);
tw_value *tw_emit_transpose(tw_cursor *cursor, tw_value *value, const int32_t *order);
/* A `reduce` whose combiner is one binary op. */
tw_value *tw_emit_reduction(tw_cursor *cursor, tw_opcode opcode, tw_value *tile, int axis);
tw_value *tw_emit_zeros(tw_cursor *cursor, tw_type type);
/* The length of range(low, high, stride) for a positive stride: an i32 for bounds of that type, and else an i64. */
tw_value *tw_emit_trip_count(tw_cursor *cursor, tw_value *low, tw_value *high, tw_value *stride);
/* The coordinate along `axis` of a tile shaped like `shaped`, with extent 1 on the other axes. */
tw_value *tw_emit_coordinate(tw_cursor *cursor, tw_type shaped, int axis);
/* The shape that both broadcast to, as in NumPy, with the element of `first`. Fails if there is none. */
tw_type tw_common_shape(tw_cursor *cursor, tw_type first, tw_type second);

/* Copy `op` and its regions to the cursor. `map`, by value id, gives each operand's stand-in (NULL keeps it), and
 * receives the copies of the values that `op` defines. `op` may belong to another function. */
tw_op *tw_emit_copy(tw_cursor *cursor, const tw_op *op, tw_value **map);

#endif
