/* view.h: the operands of view_load, view_store and view_atomic.
 *
 * Element c of the tile, a coordinate on each axis, lies at
 *
 *     base + sum(stride[axis] * c[axis]) + offsets[c]        (in elements)
 *
 * and is live when begin[axis] <= c[axis] < end[axis] on every axis and mask[c] holds. Dead elements touch no memory.
 *
 * `offsets` and `mask` hold what the strides and intervals could not express, and are kept small: each is a scalar, or
 * a tile of the view's rank whose extent is 1 on every axis that it does not vary along. So rows picked by an index
 * have offsets of shape [rows, 1] and a unit stride on the last axis, and a true gather has strides of 0.
 *
 * `regular` is a run-time promise that every offset is 0, as when `(start + i) % n` does not wrap in this tile. A back
 * end may test it and take the strided path without computing `offsets`, or may ignore it.
 */
#ifndef TW_IR_VIEW_H
#define TW_IR_VIEW_H

#include "ir/ir.h"

typedef struct tw_view {
    tw_type type;       /* of the tile that is read or written; never of bool; rank 0 for a scalar access */
    tw_value *base;     /* scalar pointer */
    tw_value *offsets;  /* i32 or i64 tile, or the scalar constant 0; in bytes if the op says `byte_offsets` */
    tw_value *regular;  /* scalar bool: the constant true exactly when there are no offsets */
    tw_value *mask;     /* bool tile, or the constant true; at rank 0, any scalar */
    tw_value *value;    /* of `type`: what a dead element reads as, or what is written */
    tw_value *expected; /* of `type` for compare-exchange; else the scalar constant false */
    tw_value *stride[TW_MAX_RANK];                   /* i64 scalars */
    tw_value *begin[TW_MAX_RANK], *end[TW_MAX_RANK]; /* i32 scalars from 0 to the extent; begin may exceed end */
} tw_view;

/* The operands come in the order above, with stride, begin and end together for each axis. */
enum { TW_VIEW_BASE, TW_VIEW_OFFSETS, TW_VIEW_REGULAR, TW_VIEW_MASK, TW_VIEW_VALUE, TW_VIEW_EXPECTED, TW_VIEW_AXES };

/* An access through a tile of pointers, which view recovery turns into a view op. */
static inline bool tw_is_pointer_access(const tw_op *op) {
    return op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE || op->opcode == TW_OP_ATOMIC;
}

/* A copy to shared memory has its destination, and a store from there its source, where an atomic has its expected
 * value. */
enum { TW_VIEW_INTO = TW_VIEW_EXPECTED };

static inline bool tw_is_copy(const tw_op *op) {
    return op->opcode == TW_OP_ASYNC_COPY || op->opcode == TW_OP_TMA_COPY;
}

static inline bool tw_is_view_op(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_LOAD || op->opcode == TW_OP_VIEW_STORE || op->opcode == TW_OP_VIEW_ATOMIC ||
           tw_is_copy(op) || op->opcode == TW_OP_TMA_STORE || op->opcode == TW_OP_PREFETCH;
}

static inline tw_view tw_view_of(const tw_op *op) {
    tw_value **operands = op->operands;
    tw_view view = {.type = operands[TW_VIEW_VALUE]->type,
                    .base = operands[TW_VIEW_BASE],
                    .offsets = operands[TW_VIEW_OFFSETS],
                    .regular = operands[TW_VIEW_REGULAR],
                    .mask = operands[TW_VIEW_MASK],
                    .value = operands[TW_VIEW_VALUE],
                    .expected = operands[TW_VIEW_EXPECTED]};
    for (int axis = 0; axis < view.type.rank; axis++) {
        view.stride[axis] = operands[TW_VIEW_AXES + 3 * axis];
        view.begin[axis] = operands[TW_VIEW_AXES + 3 * axis + 1];
        view.end[axis] = operands[TW_VIEW_AXES + 3 * axis + 2];
    }
    return view;
}

#endif
