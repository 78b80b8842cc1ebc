/* regions.c: loops, branches, and the tile ops that take a combiner. */
#include "builder/state.h"
#include "builder/walker.h"

static tw_op *open_op(tw_builder *builder, tw_opcode opcode, tw_value *const *operands, int count,
                      const tw_attributes *attributes) {
    if (builder->depth >= TW_MAX_NESTING - 2)
        TW_REFUSE(builder, "loops and branches are nested more than %d deep", TW_MAX_NESTING - 2);
    tw_op *op = tw_emit_op(&builder->cursor, opcode, operands, count, attributes);
    builder->depth++;
    builder->cursor.region = op->regions[0];
    return op;
}

static tw_op *innermost(tw_builder *builder) {
    if (!builder->depth)
        TW_REFUSE(builder, "no region is open");
    return builder->cursor.region->owner;
}

static void close_op(tw_builder *builder) {
    builder->cursor.region = innermost(builder)->parent;
    builder->depth--;
}

static tw_value *as_condition(tw_builder *builder, tw_value *value) {
    value = tw_coerce(builder, value, tw_scalar_type(TW_BOOL));
    if (tw_element_count(value->type) != 1)
        TW_REFUSE(builder, "Boolean value of Tensor with more than one value is ambiguous: the condition is %s",
                  tw_describe(builder, value->type));
    return tw_emit_reshape(&builder->cursor, value, tw_scalar_type(TW_BOOL));
}

/* The bounds of a range in the type that it is counted in, and the type of its index. */
typedef struct range {
    tw_value *start, *stop, *step, *trips;
    tw_scalar index;
} range;

static range count_range(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step) {
    tw_cursor *cursor = &builder->cursor;
    tw_value **bounds = tw_settle_all(builder, (tw_value *[]){start, stop, step}, 3);
    tw_type type = bounds[0]->type;
    for (int index = 0; index < 3; index++) {
        tw_type bound = bounds[index]->type;
        if (tw_element_count(bound) != 1 || tw_is_float(bound) || tw_is_pointer(bound))
            TW_REFUSE(builder, "For loop bounds and step must all be scalar ints, not %s", tw_describe(builder, bound));
        type = tw_scalar_type(tw_promote_integers(type, bound));
    }
    /* An unsigned range may still descend by a signed step. u32 is then counted in a type that holds both. */
    bool may_descend = tw_is_signed(bounds[2]->type);
    tw_scalar wide = tw_element_bits(type) < 32 ? TW_I32 : type.scalar == TW_U32 && may_descend ? TW_I64 : type.scalar;
    for (int index = 0; index < 3; index++)
        bounds[index] = tw_emit_convert(cursor, tw_emit_reshape(cursor, bounds[index], type), wide);
    step = tw_emit_convert(cursor, bounds[2], wide == TW_U64 && may_descend ? TW_I64 : wide);
    tw_value *descends = tw_emit_with_integer(cursor, TW_OP_LT, step, 0);
    tw_value *trips = tw_emit_trip_count(cursor, tw_emit_ternary(cursor, TW_OP_SELECT, descends, bounds[1], bounds[0]),
                                         tw_emit_ternary(cursor, TW_OP_SELECT, descends, bounds[0], bounds[1]),
                                         tw_emit_unary(cursor, TW_OP_ABS, step));
    trips = tw_emit_ternary(cursor, TW_OP_SELECT, tw_emit_with_integer(cursor, TW_OP_EQ, step, 0),
                            tw_constant(cursor->function, trips->type, 0), trips);
    return (range){bounds[0], bounds[1], bounds[2], trips, type.scalar};
}

tw_value *tw_build_trip_count(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step) {
    TW_ENTER(builder, NULL);
    return count_range(builder, start, stop, step).trips;
}

static void carry(tw_builder *builder, tw_op *loop, tw_value *const *initial, int count, tw_value **arguments) {
    tw_value **values = tw_settle_all(builder, initial, count);
    for (int index = 0; index < count; index++) {
        tw_add_operand(builder->cursor.function, loop, values[index]);
        arguments[index] = tw_add_argument(builder->cursor.function, loop->regions[0], values[index]->type);
    }
}

static tw_value *open_counted_loop(tw_builder *builder, range range, int stages) {
    tw_cursor *cursor = &builder->cursor;
    tw_op *loop = open_op(builder, TW_OP_FOR, &range.trips, 1, &(tw_attributes){.stages = (int32_t)tw_max(stages, 0)});
    tw_value *trip = tw_add_argument(cursor->function, loop->regions[0], range.trips->type);
    tw_value *moved =
        tw_emit_binary(cursor, TW_OP_MUL, tw_emit_convert(cursor, trip, range.step->type.scalar), range.step);
    tw_value *index = tw_emit_binary(cursor, TW_OP_ADD, range.start, moved);
    /* With a step that is not constant, as in a grid-stride loop, no analysis would see that the index keeps its sign.
     */
    if (range.step->kind != TW_VALUE_CONSTANT && tw_is_signed(index->type)) {
        tw_value *holds =
            tw_emit_binary(cursor, TW_OP_LE, tw_emit_binary(cursor, TW_OP_MIN, range.start, range.stop), index);
        tw_emit_op(cursor, TW_OP_ASSUME, &holds, 1, NULL);
    }
    return tw_emit_convert(cursor, index, range.index);
}

bool tw_begin_for(tw_builder *builder, tw_value *start, tw_value *stop, tw_value *step, int stages,
                  tw_value *const *initial, int count, tw_value **arguments) {
    TW_ENTER(builder, false);
    arguments[0] = open_counted_loop(builder, count_range(builder, start, stop, step), stages);
    carry(builder, innermost(builder), initial, count, arguments + 1);
    return true;
}

bool tw_begin_repeat(tw_builder *builder, tw_value *const *initial, int count, tw_value **arguments) {
    TW_ENTER(builder, false);
    carry(builder, open_op(builder, TW_OP_REPEAT, NULL, 0, NULL), initial, count, arguments);
    return true;
}

bool tw_set_loop_options(tw_builder *builder, tw_loop_options options) {
    TW_ENTER(builder, false);
    tw_op *loop = innermost(builder);
    if (!tw_is_loop(loop))
        TW_REFUSE(builder, "the innermost open op is not a loop");
    if (options.unroll < 0)
        TW_REFUSE(builder, "a loop cannot be unrolled %d times", options.unroll);
    loop->attributes.unroll = options.unroll;
    loop->attributes.disable_licm = options.disable_licm;
    loop->attributes.flatten = options.flatten;
    loop->attributes.warp_specialise = options.warp_specialise;
    loop->attributes.disallow_acc_multi_buffer = options.disallow_acc_multi_buffer;
    return true;
}

static void open_tile_op(tw_builder *builder, tw_opcode opcode, tw_value *const *tiles, int count,
                         tw_attributes attributes, tw_value **arguments) {
    if (count < 1)
        TW_REFUSE(builder, "%s needs a tile", tw_op_table[opcode].name);
    tw_value **operands = tw_settle_all(builder, tiles, count);
    for (int index = 1; index < count && opcode != TW_OP_MAP; index++)
        if (!tw_same_shape(operands[index]->type, operands[0]->type))
            TW_REFUSE(builder, "all %s inputs must have the same shape", tw_op_table[opcode].name);
    tw_type shaped = tw_broadcast_together(builder, operands, count);
    if (opcode != TW_OP_MAP)
        attributes.axis = tw_checked_axis(builder, shaped, attributes.axis);
    tw_op *op = open_op(builder, opcode, operands, count, &attributes);
    for (int index = 0; index < (opcode == TW_OP_MAP ? count : 2 * count); index++)
        arguments[index] =
            tw_add_argument(builder->cursor.function, op->regions[0], tw_element_type(operands[index % count]->type));
}

bool tw_begin_reduce(tw_builder *builder, tw_value *const *tiles, int count, int axis, tw_value **arguments) {
    TW_ENTER(builder, false);
    open_tile_op(builder, TW_OP_REDUCE, tiles, count, (tw_attributes){.axis = axis}, arguments);
    return true;
}

bool tw_begin_scan(tw_builder *builder, tw_value *const *tiles, int count, int axis, bool reverse,
                   tw_value **arguments) {
    TW_ENTER(builder, false);
    open_tile_op(builder, TW_OP_SCAN, tiles, count, (tw_attributes){.axis = axis, .reverse = reverse}, arguments);
    return true;
}

bool tw_begin_map(tw_builder *builder, tw_value *const *tiles, int count, tw_value **arguments) {
    TW_ENTER(builder, false);
    open_tile_op(builder, TW_OP_MAP, tiles, count, (tw_attributes){0}, arguments);
    return true;
}

/* A yielded value in the place of `argument`; a literal takes its type. */
static tw_value *checked_yield(tw_builder *builder, const tw_op *op, tw_value *value, const tw_value *argument) {
    bool adapts = value && tw_adapts(value) && (tw_is_float(argument->type) || !tw_is_float(value->type));
    value = adapts ? tw_coerce(builder, value, argument->type) : tw_settle(builder, value);
    if (!tw_same_type(value->type, argument->type))
        TW_REFUSE(builder,
                  tw_is_loop(op) ? "a value carried by a loop starts as %s but becomes %s"
                                 : "a combiner takes %s but returns %s",
                  tw_describe(builder, argument->type), tw_describe(builder, value->type));
    return value;
}

static tw_type result_type(const tw_op *op, tw_type yielded) {
    if (tw_is_loop(op))
        return yielded;
    tw_type shaped = op->operands[0]->type;
    return tw_with_shape(yielded, op->opcode == TW_OP_REDUCE ? tw_without_axis(shaped, op->attributes.axis) : shaped);
}

static bool is_used_in(const tw_region *region, const tw_value *value) {
    TW_WALK (op, region)
        for (int index = 0; index < op->operand_count; index++)
            if (op->operands[index] == value)
                return true;
    return false;
}

/* A combiner works on scalars, but may make a tile only to ask for its type, as PyTorch's helpers do. */
static void drop_unused_tiles(tw_region *combiner) {
    for (tw_op *op = combiner->last, *previous; op; op = previous) {
        previous = op->previous;
        if (tw_op_has(op, TW_OP_IS_PURE) && op->results[0]->type.rank && !is_used_in(combiner, op->results[0]))
            tw_remove(op);
    }
}

static void end_region(tw_builder *builder, tw_value *const *yields, int count, tw_value **results) {
    tw_op *op = innermost(builder);
    if (op->opcode == TW_OP_IF)
        TW_REFUSE(builder, "an if is closed by tw_end_if");
    int skipped = tw_first_carried(op), extra = op->opcode == TW_OP_REPEAT;
    int result_count = op->opcode == TW_OP_MAP ? count : op->operand_count - skipped;
    if (count != result_count + extra)
        TW_REFUSE(builder, "this %s must yield %d values, not %d", tw_op_table[op->opcode].name, result_count + extra,
                  count);
    tw_value **values = tw_settle_all(builder, yields, count);
    for (int index = 0; index < result_count; index++) {
        if (op->opcode != TW_OP_MAP)
            values[index] = checked_yield(builder, op, yields[index], op->regions[0]->arguments.items[index + skipped]);
        else if (values[index]->type.rank)
            TW_REFUSE(builder, "an elementwise function must return scalars");
        results[index] = tw_add_result(builder->cursor.function, op, result_type(op, values[index]->type));
    }
    if (extra)
        values[count - 1] = as_condition(builder, values[count - 1]);
    tw_emit_op(&builder->cursor, TW_OP_YIELD, values, count, NULL);
    if (!skipped && !extra)
        drop_unused_tiles(op->regions[0]);
    close_op(builder);
}

bool tw_end(tw_builder *builder, tw_value *const *yields, int count, tw_value **results) {
    TW_ENTER(builder, false);
    end_region(builder, yields, count, results);
    return true;
}

bool tw_begin_if(tw_builder *builder, tw_value *condition) {
    TW_ENTER(builder, false);
    tw_value *test = as_condition(builder, condition);
    open_op(builder, TW_OP_IF, &test, 1, NULL);
    return true;
}

static tw_op *enter_branch(tw_builder *builder, bool taken) {
    tw_op *op = innermost(builder);
    if (op->opcode != TW_OP_IF)
        TW_REFUSE(builder, "the innermost open op is not an if");
    builder->cursor.region = op->regions[!taken];
    return op;
}

bool tw_enter_branch(tw_builder *builder, bool taken) {
    TW_ENTER(builder, false);
    enter_branch(builder, taken);
    return true;
}

static void end_branches(tw_builder *builder, tw_value **taken, tw_value **otherwise, int count, tw_value **results) {
    tw_op *op = enter_branch(builder, true);
    for (int index = 0; index < count; index++) {
        if (!tw_same_type(taken[index]->type, otherwise[index]->type))
            TW_REFUSE(builder, "a value is %s in one branch but %s in the other",
                      tw_describe(builder, taken[index]->type), tw_describe(builder, otherwise[index]->type));
        results[index] = tw_add_result(builder->cursor.function, op, taken[index]->type);
    }
    tw_emit_op(&builder->cursor, TW_OP_YIELD, taken, count, NULL);
    enter_branch(builder, false);
    tw_emit_op(&builder->cursor, TW_OP_YIELD, otherwise, count, NULL);
    close_op(builder);
}

bool tw_end_if(tw_builder *builder, tw_value *const *taken, tw_value *const *otherwise, int count, tw_value **results) {
    TW_ENTER(builder, false);
    end_branches(builder, tw_settle_all(builder, taken, count), tw_settle_all(builder, otherwise, count), count,
                 results);
    return true;
}

bool tw_abandon(tw_builder *builder) {
    TW_ENTER(builder, false);
    tw_remove(innermost(builder));
    close_op(builder);
    return true;
}
