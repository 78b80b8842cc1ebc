/* state.h: what the files of the public builder share. */
#ifndef TW_BUILDER_STATE_H
#define TW_BUILDER_STATE_H

#include "ir/emit.h"

struct tw_builder {
    tw_cursor cursor; /* its function is NULL once the kernel has been handed over */
    tw_trap trap;
    tw_error error;
    int depth;      /* of open regions */
    tw_value *lane; /* see ascend/cores.h, for the next too */
    bool is_for_ascend;
};

/* Opens every public call: refuses to go on after an error, and catches the next one. */
#define TW_ENTER(builder, failure)                                                         \
    do {                                                                                   \
        if (!(builder) || (builder)->error.status != TW_OK || !(builder)->cursor.function) \
            return failure;                                                                \
        if (setjmp((builder)->trap.target))                                                \
            return failure;                                                                \
    } while (0)

/* The program is wrong at the current position. */
#define TW_REFUSE(builder, ...) \
    tw_fail((builder)->cursor.function->arena, TW_ERROR_PROGRAM, (builder)->cursor.location, __VA_ARGS__)

static inline const char *tw_describe(tw_builder *builder, tw_type type) {
    return tw_type_name(builder->cursor.function->arena, type);
}

/* Whether `value` is a literal that takes the type of the operand beside it. */
static inline bool tw_adapts(const tw_value *value) {
    return value->kind == TW_VALUE_LITERAL && !value->keeps_type;
}

/* A value from the caller, ready to be an operand: a literal becomes a constant of its own type. */
tw_value *tw_settle(tw_builder *builder, tw_value *value);
tw_value **tw_settle_all(tw_builder *builder, tw_value *const *values, int count);
/* `value` with the element type of `type`; a literal converts directly. */
tw_value *tw_coerce(tw_builder *builder, tw_value *value, tw_type type);
/* The language's cast, between numbers and pointers. */
tw_value *tw_cast_value(tw_builder *builder, tw_value *value, tw_type type);
tw_scalar tw_promote_integers(tw_type first, tw_type second);
/* A mask from the caller, as bools: an integer counts where it is not zero. */
tw_value *tw_checked_mask(tw_builder *builder, tw_value *mask);
/* `total` + `left` @ `right`, for integers of any types, in the type of `total`. There is at most one batch axis. */
tw_value *tw_emit_integer_product(tw_builder *builder, tw_value *left, tw_value *right, tw_value *total);

/* `type`, after checking that it is well formed and within the limits. */
tw_type tw_checked_type(tw_builder *builder, tw_type type);
tw_type tw_checked_tile(tw_builder *builder, tw_type element, const int32_t *shape, int rank);
/* An axis of `type`, counted from the end if negative. */
int tw_checked_axis(tw_builder *builder, tw_type type, int axis);
/* The starts and the steps of a part of `whole`, checked and clamped as for tw_build_slice. */
tw_attributes tw_place_part(tw_builder *builder, tw_type whole, tw_type part, tw_value *const *starts,
                            const int32_t *steps, tw_value **clamped);
/* Broadcast the values together, in place, and return their shape. */
tw_type tw_broadcast_together(tw_builder *builder, tw_value **values, int count);
/* Broadcast to exactly this shape, or refuse in the name of `role`. */
tw_value *tw_broadcast_to(tw_builder *builder, tw_value *value, tw_type shaped, const char *role);

#endif
