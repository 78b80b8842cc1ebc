/* places.c: where tiles lie, and the code that copies an in-place view to scratch.
 *
 * A view that may be copied has its address and strides in C variables. The copy changes those variables and nothing
 * else, so the same loops read the view on the fast path and on the fallback.
 */
#include <string.h>

#include "cpu/emit/writer.h"

const char *tw_begin_text(const tw_cpu_place *place, int axis) {
    return place->begin[axis] ? place->begin[axis] : "0";
}

const char *tw_end_text(tw_writer *writer, const tw_cpu_place *place, int axis) {
    return place->end[axis] ? place->end[axis] : TW_TEXT(writer, "%d", place->type.shape[axis]);
}

tw_cpu_place tw_scratch_place(tw_writer *writer, tw_type type, int64_t offset) {
    const char *address = TW_TEXT(writer, "scratch + %lld", (long long)offset);
    tw_cpu_place place = {.type = type, .data = tw_capture(writer, NULL, "u64", address), .is_scratch = true};
    for (int axis = 0; axis < type.rank; axis++)
        place.stride[axis] = TW_TEXT(writer, "%lld", (long long)tw_dense_stride(type, axis));
    return place;
}

tw_cpu_place tw_view_intervals(tw_writer *writer, const tw_op *access) {
    tw_view view = tw_view_of(access);
    tw_cpu_place place = {.type = view.type};
    for (int axis = 0; axis < view.type.rank; axis++) {
        if (!tw_is_integer_constant(view.begin[axis], 0))
            place.begin[axis] = tw_scalar_text(writer, view.begin[axis]);
        if (!tw_is_integer_constant(view.end[axis], view.type.shape[axis]))
            place.end[axis] = tw_scalar_text(writer, view.end[axis]);
    }
    return place;
}

tw_cpu_place tw_view_place(tw_writer *writer, const tw_op *access) {
    tw_view view = tw_view_of(access);
    tw_cpu_place place = tw_view_intervals(writer, access);
    place.data = tw_scalar_text(writer, view.base);
    for (int axis = 0; axis < view.type.rank; axis++) {
        const tw_value *stride = view.stride[axis];
        place.stride[axis] = stride->kind == TW_VALUE_CONSTANT
                                 ? TW_TEXT(writer, "%lld", (long long)tw_constant_integer(stride))
                                 : tw_scalar_text(writer, stride);
    }
    if (!tw_is_whole(access))
        place.other = tw_uniform_scalar(view.value);
    return place;
}

/* An in-place view as its op makes it, before any copy. */
static tw_cpu_place original_place(tw_writer *writer, const tw_op *op) {
    if (op->opcode == TW_OP_VIEW_LOAD)
        return tw_view_place(writer, op);
    tw_cpu_place source = tw_place_of(writer, op->operands[0]), place = source;
    place.type = op->results[0]->type;
    for (int axis = 0; axis < place.type.rank; axis++) {
        int from = op->attributes.list[axis];
        place.stride[axis] = source.stride[from];
        place.begin[axis] = source.begin[from];
        place.end[axis] = source.end[from];
    }
    return place;
}

static tw_cpu_place viewed_place(tw_writer *writer, const tw_value *tile) {
    const tw_placement *placement = tw_placed(writer->plan, tile);
    tw_cpu_place place = original_place(writer, tile->op);
    if (placement->is_copied) {
        tw_cpu_place copy = tw_scratch_place(writer, tile->type, placement->offset);
        memcpy((void *)place.stride, (const void *)copy.stride, sizeof place.stride);
        place.data = copy.data;
        place.is_scratch = true;
    } else if (placement->may_be_copied) {
        place.data = tw_capture(writer, tile, "u64", TW_TEXT(writer, "v%d", tile->id));
        for (int axis = 0; axis < tile->type.rank; axis++)
            if (axis != placement->unit_axis && tile->type.shape[axis] > 1)
                place.stride[axis] = tw_capture(writer, tile, "long", TW_TEXT(writer, "v%d_stride%d", tile->id, axis));
    }
    return place;
}

tw_cpu_place tw_place_of(tw_writer *writer, tw_value *tile) {
    const tw_placement *placement = tw_placed(writer->plan, tile);
    if (placement->storage == TW_IN_PLACE_VIEW)
        return viewed_place(writer, tile);
    const tw_op *whole = placement->part_of;
    int64_t offset = tw_placed(writer->plan, tw_buffer_owner(writer->plan, tile))->offset;
    if (!whole)
        return tw_scratch_place(writer, tile->type, offset);
    tw_type type = whole->results[0]->type;
    int axis = whole->attributes.axis;
    if (tile == whole->operands[1])
        offset += whole->operands[0]->type.shape[axis] * tw_dense_stride(type, axis) * tw_carrier_bytes(type);
    tw_cpu_place place = tw_scratch_place(writer, type, offset);
    place.type = tile->type;
    return place;
}

void tw_write_copy(tw_writer *writer, const tw_cpu_place *to, const tw_cpu_place *from, const tw_cpu_place *limits) {
    tw_append(writer->out, "context->copy(context, %s, %s, %d, %d, (tw_cpu_axis[]){", to->data, from->data,
              tw_carrier_bytes(to->type), to->type.rank);
    for (int axis = 0; axis < to->type.rank; axis++)
        tw_append(writer->out, "%s{%s, %s, %s, %s}", axis ? ", " : "", tw_begin_text(limits, axis),
                  tw_end_text(writer, limits, axis), to->stride[axis], from->stride[axis]);
    tw_line(writer, "});");
}

/* Set the variables of a view that may be copied. The first call `declares` them. */
static void point_at(tw_writer *writer, const tw_value *tile, const tw_cpu_place *target, bool declares) {
    tw_cpu_place variables = viewed_place(writer, tile);
    tw_line(writer, "%s%s = %s;", declares ? "u64 " : "", variables.data, target->data);
    for (int axis = 0; axis < tile->type.rank; axis++)
        if (axis != tw_placed(writer->plan, tile)->unit_axis && tile->type.shape[axis] > 1)
            tw_line(writer, "%s%s = %s;", declares ? "long " : "", variables.stride[axis], target->stride[axis]);
}

void tw_write_in_place_view(tw_writer *writer, const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    const tw_value *tile = op->results[0];
    const tw_placement *placement = tw_placed(writer->plan, tile);
    tw_cpu_place original = original_place(writer, op), copy = tw_scratch_place(writer, tile->type, placement->offset);
    if (placement->may_be_copied)
        point_at(writer, tile, &original, true);
    bool may_gather = op->opcode == TW_OP_VIEW_LOAD && tw_has_offsets(op);
    if (may_gather) {
        tw_line(writer, "if (__builtin_expect(!%s, 0)) {", tw_scalar_text(writer, op->operands[TW_VIEW_REGULAR]));
        tw_write_nest(writer, step);
        if (placement->may_be_copied)
            point_at(writer, tile, &copy, false);
        tw_line(writer, placement->is_copied ? "} else" : "}");
    }
    if (placement->is_copied)
        tw_write_copy(writer, &copy, &original, &original);
}

/* ---- Guards ---- */

/* The lowest address of a tile, or the one past its highest. Dead elements count too: that only costs a copy. */
static const char *extreme_address(tw_writer *writer, const tw_cpu_place *place, bool is_highest) {
    int bytes = tw_carrier_bytes(place->type);
    const char *text = is_highest ? TW_TEXT(writer, "%s + %d", place->data, bytes) : place->data;
    for (int axis = 0; axis < place->type.rank; axis++)
        if (place->type.shape[axis] > 1)
            text = TW_TEXT(writer, "%s + %s(%s, 0) * %dl", text, is_highest ? "MAX" : "MIN", place->stride[axis],
                           (place->type.shape[axis] - 1) * bytes);
    return TW_TEXT(writer, "(long)(%s)", text);
}

/* A test that the store puts each element just where the view's came from, and no two in one place; or NULL. */
static const char *overwrites_elementwise(tw_writer *writer, const tw_cpu_place *tile, const tw_cpu_place *target) {
    if (!tw_same_shape(tile->type, target->type) || tw_carrier_bytes(tile->type) != tw_carrier_bytes(target->type))
        return NULL;
    const char *text = TW_TEXT(writer, "%s == %s", tile->data, target->data), *span = "1";
    for (int axis = target->type.rank - 1; axis >= 0; axis--) {
        const char *stride = target->stride[axis];
        if (target->type.shape[axis] == 1)
            continue;
        text = TW_TEXT(writer, "%s && %s == %s && %s >= %s", text, tile->stride[axis], stride, stride, span);
        span = TW_TEXT(writer, "(long)%s * %s", stride, tw_end_text(writer, target, axis));
    }
    return text;
}

void tw_write_guards(tw_writer *writer, const tw_step *step) {
    for (int index = 0; index < step->guarded.count; index++) {
        const tw_value *tile = step->guarded.items[index];
        const tw_placement *placement = tw_placed(writer->plan, tile);
        tw_cpu_place source = viewed_place(writer, tile),
                     target = tw_view_place(writer, step->store ? step->store : step->ops.items[0]);
        tw_cpu_place copy = tw_scratch_place(writer, tile->type, placement->offset);
        bool ends_here = placement->last_read == step->position && tw_reads_only_aligned(writer->plan, step, tile);
        const char *harmless = ends_here ? overwrites_elementwise(writer, &source, &target) : NULL;
        tw_line(writer, "if (__builtin_expect(%s < %s && %s < %s && !(%s), 0)) {",
                extreme_address(writer, &source, false), extreme_address(writer, &target, true),
                extreme_address(writer, &target, false), extreme_address(writer, &source, true),
                harmless ? harmless : "0");
        tw_write_copy(writer, &copy, &source, &source);
        point_at(writer, tile, &copy, false);
        tw_line(writer, "}");
    }
}
