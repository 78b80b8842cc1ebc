/* shapes.c: the ops that make, rearrange or pick from tiles. */
#include "ascend/emit/writer.h"

static const char *numbers(tw_mlir_writer *w, const int32_t *items, int count) {
    const char *spelt[TW_MAX_RANK];
    for (int index = 0; index < count; index++)
        spelt[index] = TW_SPELL(w, "%d", items[index]);
    return TW_SPELL(w, "[%s]", tw_joined(w, spelt, count));
}

static tw_name write_iota(tw_mlir_writer *w, tw_type type) {
    tw_name empty = tw_write_empty(w, type), result = tw_new_name(w);
    const char *spelt = tw_mlir_type(w, type);
    tw_open_region(w,
                   "%s = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = [\"parallel\"]} "
                   "outs(%s : %s)",
                   result, empty, spelt);
    tw_write_label(w, TW_SPELL(w, "^bb0(%s: i32):", tw_new_name(w)));
    tw_name index = tw_write_value(w, "linalg.index 0 : index");
    tw_write_op(w, "linalg.yield %s : i32", tw_write_value(w, "arith.index_cast %s : index to i32", index));
    tw_close_region(w, TW_SPELL(w, "-> %s", spelt));
    return result;
}

/* ---- Reshapes ---- */

/* The axes of `fine` that make up each axis of `coarse`. Extents of 1 join the group before them. */
static const char *grouping(tw_mlir_writer *w, tw_type fine, tw_type coarse) {
    const char *groups[TW_MAX_RANK];
    for (int group = 0, axis = 0; group < coarse.rank; group++) {
        int32_t members[TW_MAX_RANK], count = 0;
        for (int64_t product = 1; axis < fine.rank && (product < coarse.shape[group] || fine.shape[axis] == 1);
             axis++) {
            product *= fine.shape[axis];
            members[count++] = axis;
        }
        groups[group] = numbers(w, members, count);
    }
    return TW_SPELL(w, "[%s]", tw_joined(w, groups, coarse.rank));
}

/* The finest shape that both collapse to. It has no extent of 1, unless it is [1]. */
static tw_type common_coarsening(tw_type from, tw_type to) {
    int32_t shape[TW_MAX_RANK] = {1}, rank = 0;
    int64_t before = 1, product = 1;
    for (int axis = 0; axis < from.rank; axis++) {
        product *= from.shape[axis];
        int64_t other = 1;
        for (int each = 0; each < to.rank && other < product; each++)
            other *= to.shape[each];
        if (other == product && product > before) {
            shape[rank++] = (int32_t)(product / before);
            before = product;
        }
    }
    return tw_tile_type(tw_element_type(from), shape, (int)tw_max(rank, 1));
}

static tw_name write_reshape(tw_mlir_writer *w, tw_name tile, tw_type from, tw_type to) {
    if (!to.rank)
        return tw_write_element(w, tw_make_readable(w, tile, from), NULL);
    if (!from.rank)
        return tw_write_filled(w, to, tile);
    tw_type middle = common_coarsening(from, to);
    if (middle.rank < from.rank)
        tile = tw_write_value(w, "tensor.collapse_shape %s %s : %s into %s", tile, grouping(w, from, middle),
                              tw_mlir_type(w, from), tw_mlir_type(w, middle));
    if (middle.rank < to.rank)
        tile =
            tw_write_value(w, "tensor.expand_shape %s %s output_shape %s : %s into %s", tile, grouping(w, to, middle),
                           numbers(w, to.shape, to.rank), tw_mlir_type(w, middle), tw_mlir_type(w, to));
    return tile;
}

static tw_name write_broadcast(tw_mlir_writer *w, tw_name tile, tw_type from, tw_type to) {
    if (tw_element_count(from) == 1)
        return tw_write_filled(w, to, tw_write_element(w, tw_make_readable(w, tile, from), NULL));
    int32_t kept[TW_MAX_RANK], added[TW_MAX_RANK], kept_count = 0, added_count = 0;
    for (int axis = 0; axis < to.rank; axis++)
        if (from.shape[axis] == to.shape[axis])
            kept[kept_count++] = to.shape[axis];
        else
            added[added_count++] = axis;
    tw_type source = tw_tile_type(tw_element_type(from), kept, kept_count);
    tile = write_reshape(w, tile, from, source);
    return tw_write_value(w, "linalg.broadcast ins(%s : %s) outs(%s : %s) dimensions = %s", tile,
                          tw_mlir_type(w, source), tw_write_empty(w, to), tw_mlir_type(w, to),
                          numbers(w, added, added_count));
}

/* ---- Parts ---- */

/* "[starts] [sizes] [steps]" of a slice or an insert. */
static const char *part_of(tw_mlir_writer *w, const tw_op *op, tw_type part) {
    const char *starts[TW_MAX_RANK];
    int32_t steps[TW_MAX_RANK];
    for (int axis = 0; axis < part.rank; axis++) {
        starts[axis] = tw_index_or_number(w, op->operands[op->operand_count - part.rank + axis]);
        steps[axis] = part.shape[axis] == 1 ? 1 : op->attributes.list[axis];
    }
    return TW_SPELL(w, "[%s] %s %s", tw_joined(w, starts, part.rank), numbers(w, part.shape, part.rank),
                    numbers(w, steps, part.rank));
}

static bool steps_forward(const tw_op *slice) {
    tw_type type = slice->results[0]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] > 1 && slice->attributes.list[axis] <= 0)
            return false;
    return true;
}

/* A gather, or a slice that does not step forward, one element at a time. */
static tw_name write_picks(tw_mlir_writer *w, const tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_name at[TW_MAX_RANK], from[TW_MAX_RANK];
    tw_mlir_nest nest = tw_nest_of(w, 1);
    tw_nest_carry(w, &nest, 0, tw_write_empty(w, type), type);
    tw_nest_axes(w, &nest, type, -1, at);
    for (int axis = 0; axis < type.rank; axis++) {
        from[axis] = at[axis];
        if (op->opcode == TW_OP_SLICE) {
            tw_name step = tw_index_constant(w, op->attributes.list[axis]);
            tw_name distance = tw_write_value(w, "arith.muli %s, %s : index", at[axis], step);
            from[axis] =
                tw_write_value(w, "arith.addi %s, %s : index", tw_as_index(w, op->operands[1 + axis]), distance);
        } else if (axis == op->attributes.axis) {
            tw_name index = tw_write_extract(w, tw_name_of(w, op->operands[1]), op->operands[1]->type, at);
            from[axis] = tw_write_value(w, "arith.index_cast %s : i32 to index", index);
        }
    }
    tw_name element = tw_write_extract(w, tw_name_of(w, op->operands[0]), op->operands[0]->type, from);
    nest.carried[0] = tw_write_insert(w, element, nest.carried[0], type, at);
    tw_nest_end(w, &nest);
    return nest.carried[0];
}

static tw_name write_histogram(tw_mlir_writer *w, const tw_op *op) {
    tw_type type = op->results[0]->type, source = op->operands[0]->type;
    tw_name at[1], zero = tw_name_of(w, tw_integer_constant(w->function, TW_I32, 0));
    tw_name one = tw_name_of(w, tw_integer_constant(w->function, TW_I32, 1));
    tw_name bins = tw_name_of(w, tw_integer_constant(w->function, TW_I32, type.shape[0]));
    tw_mlir_nest nest = tw_nest_of(w, 1);
    tw_nest_carry(w, &nest, 0, tw_write_filled(w, type, zero), type);
    tw_nest_axes(w, &nest, source, -1, at);
    tw_name value = tw_write_extract(w, tw_name_of(w, op->operands[0]), source, at);
    tw_nest_branch(w, &nest, tw_write_value(w, "arith.cmpi ult, %s, %s : i32", value, bins));
    tw_name bin = tw_write_value(w, "arith.index_cast %s : i32 to index", value);
    tw_name count = tw_write_value(w, "arith.addi %s, %s : i32", tw_write_extract(w, nest.carried[0], type, &bin), one);
    nest.carried[0] = tw_write_insert(w, count, nest.carried[0], type, &bin);
    tw_nest_end(w, &nest);
    return nest.carried[0];
}

/* The vendor's compiler knows its own functions by the start of their names. */
static tw_name call_along(tw_mlir_writer *w, const char *stem, const tw_op *op, tw_value *const *more, int count) {
    const char *signature = TW_SPELL(w, "(%s, %s) -> %s", tw_mlir_type(w, op->operands[0]->type),
                                     tw_mlir_types(w, more, count), tw_mlir_type(w, op->results[0]->type));
    return tw_write_value(w, "func.call %s(%s, %s) : %s", tw_declare_function(w, stem, signature),
                          tw_name_of(w, op->operands[0]), tw_names_of(w, more, count), signature);
}

static tw_name write_gather(tw_mlir_writer *w, const tw_op *op) {
    tw_type type = op->results[0]->type;
    if (!tw_is_float(type) || tw_is_float8(type) || op->attributes.axis != type.rank - 1)
        return write_picks(w, op);
    tw_value *more[] = {op->operands[1], tw_integer_constant(w->function, TW_I32, op->attributes.axis)};
    return call_along(w, "triton_gather", op, more, 2);
}

tw_name tw_write_rearrangement(tw_mlir_writer *w, const tw_op *op) {
    tw_type to = op->results[0]->type;
    if (op->opcode == TW_OP_IOTA)
        return write_iota(w, to);
    tw_type from = op->operands[0]->type;
    tw_name tile = tw_name_of(w, op->operands[0]);
    const char *source = tw_mlir_type(w, from), *result = tw_mlir_type(w, to);
    switch (op->opcode) {
    case TW_OP_BROADCAST: return write_broadcast(w, tile, from, to);
    case TW_OP_RESHAPE: return write_reshape(w, tile, from, to);
    case TW_OP_TRANSPOSE:
        return tw_write_value(w, "linalg.transpose ins(%s : %s) outs(%s : %s) permutation = %s", tile, source,
                              tw_write_empty(w, to), result, numbers(w, op->attributes.list, to.rank));
    case TW_OP_CONCATENATE:
        return tw_write_value(w, "tensor.concat dim(%d) %s : (%s) -> %s", op->attributes.axis,
                              tw_names_of(w, op->operands, 2), tw_mlir_types(w, op->operands, 2), result);
    case TW_OP_SLICE:
        if (!steps_forward(op))
            return write_picks(w, op);
        return tw_write_value(w, "tensor.extract_slice %s%s : %s to %s", tile, part_of(w, op, to), source, result);
    case TW_OP_INSERT: {
        const tw_value *part = op->operands[1];
        return tw_write_value(w, "tensor.insert_slice %s into %s%s : %s into %s", tw_name_of(w, part), tile,
                              part_of(w, op, part->type), tw_mlir_type(w, part->type), result);
    }
    case TW_OP_SORT: {
        tw_value *more[] = {tw_integer_constant(w->function, TW_I64, to.rank - 1),
                            tw_integer_constant(w->function, TW_BOOL, op->attributes.reverse)};
        return call_along(w, "triton_sort", op, more, 2);
    }
    case TW_OP_GATHER: return write_gather(w, op);
    default: return write_histogram(w, op);
    }
}
