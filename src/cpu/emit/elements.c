/* elements.c: the elements of a tile at an index, as C. An inline tile is evaluated from its operands. */
#include <string.h>

#include "cpu/emit/nest.h"

static const tw_coordinate origin = {"0", 0};

static const char *find(const tw_block *block, const char *declaration) {
    for (int index = block->definitions.count - 1; index >= 0; index--)
        if (!strcmp(block->definitions.items[index].declaration, declaration))
            return block->definitions.items[index].name;
    return NULL;
}

tw_term tw_define(tw_nest *nest, tw_scalar carrier, bool varies, const char *expression) {
    tw_writer *writer = nest->writer;
    tw_block *block = varies ? nest->body : &nest->row;
    const char *type = tw_c_type(writer, carrier, varies ? nest->lanes : 1);
    const char *declaration = TW_TEXT(writer, "%s %s", expression, type), *name = find(block, declaration);
    if (!name) {
        name = tw_fresh_name(writer, "t");
        tw_append(&block->text, "%s %s = %s;\n", type, name, expression);
        TW_PUSH(writer->arena, block->definitions, (tw_definition){declaration, name});
    }
    return (tw_term){name, varies};
}

void tw_declare_variable(tw_nest *nest, tw_block *block, const char *name, tw_scalar carrier, const char *initial) {
    tw_writer *writer = nest->writer;
    if (find(block, name))
        return;
    tw_append(&block->text, "%s %s = %s;\n", tw_c_type(writer, carrier, nest->lanes), name,
              tw_splat(writer, carrier, nest->lanes, initial));
    TW_PUSH(writer->arena, block->definitions, (tw_definition){name, name});
}

const char *tw_vector_of(tw_nest *nest, tw_term term, tw_scalar carrier) {
    return term.varies ? term.text : tw_splat(nest->writer, carrier, nest->lanes, term.text);
}

void tw_bind_term(tw_nest *nest, const tw_value *value, tw_term term) {
    TW_PUSH(nest->writer->arena, nest->bindings, (tw_binding){value, term});
}

/* ---- Indices ---- */

/* Give the coordinates of the axes longer than 1, in order, to those of `type`. */
static tw_index unsqueezed(const tw_coordinate *coordinates, tw_type type) {
    tw_index index = {0};
    for (int axis = 0; axis < type.rank; axis++)
        index.at[axis] = type.shape[axis] == 1 ? origin : *coordinates++;
    return index;
}

tw_index tw_current_index(const tw_nest *nest, tw_type type) {
    tw_coordinate coordinates[TW_MAX_RANK] = {0};
    int rank = nest->step->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        coordinates[axis] = (tw_coordinate){nest->counters[axis], axis == rank - 1};
    return unsqueezed(coordinates, type);
}

tw_index tw_broadcast_index(const tw_index *index, tw_type operand) {
    tw_index result = {0};
    for (int axis = 0; axis < operand.rank; axis++)
        result.at[axis] = operand.shape[axis] == 1 ? origin : index->at[axis];
    return result;
}

static tw_index sliced_index(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_index result = *index;
    for (int axis = 0; axis < op->results[0]->type.rank; axis++) {
        tw_value *start = op->operands[1 + axis];
        int step = op->attributes.list[axis];
        if (step != 1 || !tw_is_integer_constant(start, 0))
            result.at[axis] = (tw_coordinate){TW_TEXT(nest->writer, "(%s + %dl * %s)",
                                                      tw_scalar_text(nest->writer, start), step, index->at[axis].text),
                                              step * index->at[axis].step};
    }
    return result;
}

/* The index in the first operand of an op that only moves elements. */
static tw_index source_index(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_type type = op->results[0]->type, source = op->operands[0]->type;
    tw_index result = {0};
    if (op->opcode == TW_OP_BROADCAST)
        return tw_broadcast_index(index, source);
    if (op->opcode == TW_OP_SLICE)
        return sliced_index(nest, op, index);
    for (int axis = 0, count = 0; axis < type.rank; axis++) {
        if (op->opcode == TW_OP_TRANSPOSE)
            result.at[op->attributes.list[axis]] = index->at[axis];
        else if (type.shape[axis] != 1)
            result.at[count++] = index->at[axis];
    }
    return op->opcode == TW_OP_TRANSPOSE ? result : unsqueezed(result.at, source);
}

/* ---- Inline tiles ---- */

static tw_term iota(tw_nest *nest, tw_coordinate coordinate) {
    tw_writer *writer = nest->writer;
    const char *first = TW_TEXT(writer, "(i32)%s", coordinate.text);
    nest->varies_in_padding |= coordinate.step != 0;
    if (coordinate.step && nest->lanes > 1)
        first = TW_TEXT(writer, "%s + %d * %s()", first, (int)coordinate.step,
                        tw_helper(writer, "lanes", TW_I32, nest->lanes));
    return tw_define(nest, TW_I32, coordinate.step != 0, first);
}

/* If `value` is the innermost counter plus something that the row shares, that addend as a long; else NULL. */
static const char *ramp_start(tw_nest *nest, tw_value *value, const tw_index *index) {
    const tw_op *op = value->op;
    if (tw_placed(nest->writer->plan, value)->storage != TW_INLINE)
        return NULL;
    if (op->opcode == TW_OP_IOTA)
        return index->at[0].text == nest->inner ? "0l" : NULL;
    if (op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE) {
        tw_index source = source_index(nest, op, index);
        return ramp_start(nest, op->operands[0], &source);
    }
    for (int side = 0; side < 2 && op->opcode == TW_OP_ADD; side++) {
        const tw_value *addend = tw_uniform_scalar(op->operands[side]);
        const char *start = addend ? ramp_start(nest, op->operands[1 - side], index) : NULL;
        if (start)
            return TW_TEXT(nest->writer, "%s + %s", start, tw_scalar_text(nest->writer, addend));
    }
    return NULL;
}

/* Whether `op` is `start + counter < limit`, which is false from some point on unless the sum wraps. If so, that
 * point is noted as a start of the padding. */
static bool note_padding_start(tw_nest *nest, const tw_op *op, const tw_index *index) {
    const tw_value *limit = op->opcode == TW_OP_LT ? tw_uniform_scalar(op->operands[1]) : NULL;
    const char *start = limit && nest->is_edge ? ramp_start(nest, op->operands[0], index) : NULL;
    if (start)
        TW_PUSH(nest->writer->arena, nest->padding_starts,
                TW_TEXT(nest->writer, "(%s + %s > 0x7fffffff || %s < -0x80000000l ? %s : %s - (%s))", start, nest->stop,
                        start, nest->stop, tw_scalar_text(nest->writer, limit), start));
    return start != NULL;
}

static tw_term elementwise(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_writer *writer = nest->writer;
    tw_term *terms = TW_NEW(writer->arena, tw_term, op->operand_count);
    const char **operands = TW_NEW(writer->arena, const char *, op->operand_count);
    bool varies = false, varied_in_padding = nest->varies_in_padding;
    tw_interval interval = tw_segment_interval(nest, op, index);
    if (interval.begin || interval.end)
        return tw_interval_mask(nest, interval);
    for (int position = 0; position < op->operand_count; position++) {
        terms[position] = tw_nest_element(nest, op->operands[position], index);
        varies |= terms[position].varies;
    }
    if (op->opcode == TW_OP_COPY)
        return terms[0];
    if (note_padding_start(nest, op, index))
        nest->varies_in_padding = varied_in_padding;
    for (int position = 0; position < op->operand_count; position++)
        operands[position] = varies ? tw_vector_of(nest, terms[position], tw_carrier(op->operands[position]->type))
                                    : terms[position].text;
    return tw_define(nest, tw_carrier(op->results[0]->type), varies,
                     tw_expression(writer, op, operands, varies ? nest->lanes : 1));
}

/* The distance of a gather at `iota ^ distance`, a power of two that stays within the tile; or 0. */
static int64_t butterfly_distance(const tw_op *gather) {
    const tw_op *positions = tw_defined_by(gather->operands[1], TW_OP_XOR);
    for (int side = 0; positions && side < 2; side++) {
        const tw_value *constant = tw_uniform_constant(positions->operands[side]);
        int64_t distance = constant ? tw_constant_integer(constant) : 0;
        if (distance > 0 && tw_is_power_of_two(distance) && tw_defined_by(positions->operands[1 - side], TW_OP_IOTA) &&
            gather->operands[0]->type.shape[0] % (2 * distance) == 0)
            return distance;
    }
    return 0;
}

static tw_term gather(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_writer *writer = nest->writer;
    tw_cpu_place place = tw_place_of(writer, op->operands[0]);
    bool is_aligned = nest->lanes > 1 && !nest->may_overrun && index->at[0].text == nest->inner;
    int64_t distance = is_aligned ? butterfly_distance(op) : 0;
    if (!distance)
        return tw_gather_from_place(nest, &place, index, op->attributes.axis,
                                    tw_nest_element(nest, op->operands[1], index));
    if (distance >= nest->lanes)
        return tw_load_from_place(nest, &place,
                                  &(tw_index){{{TW_TEXT(writer, "(%s ^ %d)", nest->inner, (int)distance), 1}}});
    int picks[TW_MAX_LANES];
    for (int lane = 0; lane < nest->lanes; lane++)
        picks[lane] = lane ^ (int)distance;
    tw_scalar carrier = tw_carrier(place.type);
    const char *own = tw_load_from_place(nest, &place, index).text;
    return tw_define(nest, carrier, true, tw_shuffle(writer, carrier, nest->lanes, own, own, picks));
}

tw_term tw_evaluate_op(tw_nest *nest, const tw_op *op, const tw_index *index) {
    if (tw_op_has(op, TW_OP_IS_ELEMENTWISE))
        return elementwise(nest, op, index);
    if (op->opcode == TW_OP_IOTA)
        return iota(nest, index->at[0]);
    if (op->opcode == TW_OP_GATHER)
        return gather(nest, op, index);
    tw_index source = source_index(nest, op, index);
    return tw_nest_element(nest, op->operands[0], &source);
}

tw_term tw_nest_element(tw_nest *nest, tw_value *value, const tw_index *index) {
    for (int position = nest->bindings.count - 1; position >= 0; position--)
        if (nest->bindings.items[position].value == value)
            return nest->bindings.items[position].term;
    switch (tw_placed(nest->writer->plan, value)->storage) {
    case TW_IN_VARIABLE: return (tw_term){tw_scalar_text(nest->writer, value), false};
    case TW_INLINE: {
        tw_term term;
        return tw_segment_element(nest, value, index, &term) ? term : tw_evaluate_op(nest, value->op, index);
    }
    default: {
        tw_cpu_place place = tw_place_of(nest->writer, value);
        return tw_load_from_place(nest, &place, index);
    }
    }
}
