/* records.c: merge the strided accesses to the fields of an array of records into one dense access.
 *
 *     load (p + 2 * i), load (p + 2 * i + 1)        become        load (p + j), and its even and odd elements
 *
 * The accesses must differ only by constants in their bases, and together cover every field. If a record is aligned and
 * fits one vector, a thread holds it whole, and parting or joining its fields moves no data. Other records are only
 * stored this way, through a gather: a cache absorbs strided loads, but each strided store writes part of every sector.
 *
 * Loads merge at the first and stores at the last, never across an op that might see the difference. Kernels with dots
 * are left alone, since their layouts are not free to follow the records.
 */
#include <string.h>

#include "analysis/facts.h"
#include "ir/emit.h"
#include "ir/view.h"
#include "passes/passes.h"

enum {
    MOST_FIELDS = 16,
    VECTOR_BYTES = 16,
    FEWEST_RECORDS = 32,
    MOST_ELEMENTS = 16384,
    MOST_GATHERED_BYTES = 16384,
    LONGEST_SEARCH = 512, /* in ops */
    DEEPEST_SUM = 6
};

typedef struct record {
    int axis, count;
    tw_op *fields[MOST_FIELDS]; /* in the order of their addresses */
    tw_op *first, *last;        /* in the order of the program */
} record;

/* Whether `value` is a pointer plus an integer, or a sum of integers that cannot wrap before an address does. */
static bool is_exact_sum(const tw_facts *facts, const tw_value *value) {
    if (!tw_defined_by(value, TW_OP_ADD))
        return tw_defined_by(value, TW_OP_OFFSET);
    const tw_facts *left = &facts[value->op->operands[0]->id], *right = &facts[value->op->operands[1]->id];
    return tw_element_bits(value->type) == 64 ||
           (tw_is_scalar(value->type, TW_I32) && left->lowest + right->lowest >= INT32_MIN &&
            left->highest + right->highest <= INT32_MAX);
}

/* A sum of scalars, as its terms in order and a constant. */
typedef struct terms {
    const tw_value *items[1 << DEEPEST_SUM];
    int count;
    uint64_t constant;
} terms;

static void add_terms(const tw_facts *facts, const tw_value *value, int depth, terms *sum) {
    if (tw_defined_by(value, TW_OP_CAST) && tw_is_scalar(value->op->operands[0]->type, TW_I32) &&
        tw_element_bits(value->type) == 64)
        value = value->op->operands[0];
    if (value->kind == TW_VALUE_CONSTANT && !tw_is_pointer(value->type)) {
        sum->constant += (uint64_t)tw_constant_integer(value);
    } else if (depth < DEEPEST_SUM && is_exact_sum(facts, value)) {
        add_terms(facts, value->op->operands[0], depth + 1, sum);
        add_terms(facts, value->op->operands[1], depth + 1, sum);
    } else {
        sum->items[sum->count++] = value;
    }
}

/* How many elements the access `other` lies beyond `op`, if that is all that differs; else INT64_MAX. */
static int64_t distance_between(const tw_facts *facts, const tw_op *op, const tw_op *other) {
    if (other->opcode != op->opcode || tw_is_volatile(other) || other->attributes.cache != op->attributes.cache ||
        other->attributes.eviction != op->attributes.eviction ||
        !tw_same_type(op->operands[TW_VIEW_VALUE]->type, other->operands[TW_VIEW_VALUE]->type))
        return INT64_MAX;
    for (int index = TW_VIEW_OFFSETS; index < op->operand_count; index++)
        if (op->operands[index] != other->operands[index] && (index != TW_VIEW_VALUE || op->result_count))
            return INT64_MAX;
    terms from = {0}, to = {0};
    add_terms(facts, op->operands[TW_VIEW_BASE], 0, &from);
    add_terms(facts, other->operands[TW_VIEW_BASE], 0, &to);
    return memcmp(from.items, to.items, sizeof from.items) != 0 ? INT64_MAX : (int64_t)(to.constant - from.constant);
}

static bool find_fields(const tw_facts *facts, record *found) {
    tw_op *first = found->first, *nearby[2 * MOST_FIELDS] = {[MOST_FIELDS] = first};
    int64_t lowest = 0, highest = 0;
    int seen = 1, budget = LONGEST_SEARCH;
    for (tw_op *op = first->next; op && seen < found->count && budget; op = op->next, budget--) {
        if (tw_op_has(op, TW_OP_IS_PURE))
            continue;
        int64_t distance = distance_between(facts, first, op);
        if (distance > highest - found->count && distance < lowest + found->count && !nearby[MOST_FIELDS + distance]) {
            found->last = nearby[MOST_FIELDS + distance] = op;
            lowest = tw_min(lowest, distance);
            highest = tw_max(highest, distance);
            seen++;
        } else if (first->opcode != TW_OP_VIEW_LOAD || op->opcode != TW_OP_VIEW_LOAD || tw_is_volatile(op)) {
            return false;
        }
    }
    for (int index = 0; index < found->count; index++)
        found->fields[index] = nearby[MOST_FIELDS + lowest + index];
    return seen == found->count;
}

static bool is_multiple(const tw_facts *facts, const tw_value *value, int factor) {
    return (value->kind == TW_VALUE_CONSTANT ? tw_constant_integer(value) : facts[value->id].divisor) % factor == 0;
}

/* Whether `axis` steps from record to record, and everything else moves by whole records. No two fields then overlap,
 * so the order of their stores does not matter. */
static bool steps_by_records(const tw_facts *facts, const tw_view *view, int axis) {
    const tw_value *stride = view->stride[axis];
    if (stride->kind != TW_VALUE_CONSTANT || stride->bits < 2 || stride->bits > MOST_FIELDS)
        return false;
    int count = (int)stride->bits;
    for (int other = 0; other < view->type.rank; other++)
        if (!tw_is_power_of_two(view->type.shape[other]) || !is_multiple(facts, view->stride[other], count))
            return false;
    return view->type.shape[axis] > 1 && is_multiple(facts, view->offsets, count) &&
           (!view->offsets->type.rank || view->offsets->type.shape[axis] == 1) &&
           (!view->mask->type.rank || view->mask->type.shape[axis] == 1);
}

/* `count` is a power of two. */
static tw_value *concatenated(tw_cursor *cursor, tw_value *const *tiles, int count, int axis) {
    if (count == 1)
        return tiles[0];
    tw_value *halves[2];
    for (int side = 0; side < 2; side++)
        halves[side] = concatenated(cursor, tiles + side * count / 2, count / 2, axis);
    tw_type type = halves[0]->type;
    type.shape[axis] *= 2;
    return tw_emit(cursor, TW_OP_CONCATENATE, type, halves, 2, &(tw_attributes){.axis = axis});
}

static tw_value *field_of(tw_cursor *cursor, tw_value *dense, const record *group, int index) {
    tw_value *operands[1 + TW_MAX_RANK] = {dense};
    tw_attributes steps = {0};
    for (int axis = 0; axis < dense->type.rank; axis++) {
        operands[1 + axis] = tw_integer_constant(cursor->function, TW_I32, axis == group->axis ? index : 0);
        steps.list[axis] = axis == group->axis ? group->count : 1;
    }
    return tw_emit(cursor, TW_OP_SLICE, group->first->results[0]->type, operands, 1 + dense->type.rank, &steps);
}

static tw_value *interleaved(tw_cursor *cursor, const record *group, tw_type dense) {
    tw_value *tiles[MOST_FIELDS];
    int32_t shape[3] = {1, 1, 1};
    for (int axis = 0; axis < dense.rank; axis++)
        shape[axis <= group->axis ? 0 : 2] *= dense.shape[axis];
    shape[0] /= group->count;
    for (int index = 0; index < group->count; index++)
        tiles[index] =
            tw_emit_reshape(cursor, group->fields[index]->operands[TW_VIEW_VALUE], tw_tile_type(dense, shape, 3));
    return tw_emit_reshape(cursor, concatenated(cursor, tiles, group->count, 1), dense);
}

/* With the fields end to end, dense element j is at j % count * records + j / count. */
static tw_value *gathered(tw_cursor *cursor, const record *group, tw_type dense) {
    tw_value *tiles[MOST_FIELDS];
    for (int index = 0; index < MOST_FIELDS; index++)
        tiles[index] = group->fields[tw_min(index, group->count - 1)]->operands[TW_VIEW_VALUE];
    int extent = dense.shape[group->axis];
    tw_value *position = tw_emit_coordinate(cursor, dense, group->axis);
    tw_value *number = tw_emit_with_integer(cursor, TW_OP_DIV, position, group->count);
    tw_value *scaled = tw_emit_with_integer(cursor, TW_OP_MUL, position, extent / group->count);
    tw_value *index =
        tw_emit_binary(cursor, TW_OP_ADD, scaled, tw_emit_with_integer(cursor, TW_OP_MUL, number, 1 - extent));
    tw_value *operands[2] = {concatenated(cursor, tiles, 1 << tw_log2(group->count), group->axis)};
    operands[1] = tw_emit_broadcast(cursor, index, dense);
    return tw_emit(cursor, TW_OP_GATHER, dense, operands, 2, &(tw_attributes){.axis = group->axis});
}

static void merge(tw_function *function, const record *group, const tw_facts *facts, bool fits_vector) {
    bool is_load = group->first->opcode == TW_OP_VIEW_LOAD;
    const tw_op *lowest = group->fields[0];
    tw_cursor cursor = tw_cursor_before(function, is_load ? group->first : group->last);
    tw_type dense = lowest->operands[TW_VIEW_VALUE]->type;
    dense.shape[group->axis] *= group->count;
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK] = {0}, **along = &operands[TW_VIEW_AXES + 3 * group->axis];
    for (int index = 0; index < lowest->operand_count; index++)
        operands[index] = lowest->operands[index];
    if (is_load && lowest != group->first) {
        /* The lowest field's base may not have been computed yet. */
        tw_value *back = tw_integer_constant(function, TW_I32, distance_between(facts, group->first, lowest));
        tw_value *base = tw_emit_binary(&cursor, TW_OP_OFFSET, group->first->operands[TW_VIEW_BASE], back);
        tw_attributes hint = {.hint = TW_HINT_MULTIPLE_OF,
                              .is_binding = true,
                              .list = {facts[lowest->operands[TW_VIEW_BASE]->id].divisor}};
        operands[TW_VIEW_BASE] = tw_emit(&cursor, TW_OP_HINT, base->type, &base, 1, &hint);
    }
    along[0] = tw_integer_constant(function, TW_I64, 1);
    for (int bound = 1; bound <= 2; bound++)
        along[bound] = tw_emit_with_integer(&cursor, TW_OP_MUL, along[bound], group->count);
    operands[TW_VIEW_VALUE] = is_load ? tw_emit_broadcast(&cursor, tw_uniform_scalar(operands[TW_VIEW_VALUE]), dense)
                              : fits_vector ? interleaved(&cursor, group, dense)
                                            : gathered(&cursor, group, dense);
    tw_op *access = tw_emit_op(&cursor, lowest->opcode, operands, lowest->operand_count, &lowest->attributes);
    tw_value *loaded = is_load ? tw_add_result(function, access, dense) : NULL;
    for (int index = 0; index < group->count && is_load; index++)
        tw_replace(group->fields[index]->results[0], field_of(&cursor, loaded, group, index));
}

static void merge_from(tw_function *function, const tw_facts *facts, tw_op *op, bool *is_merged) {
    tw_view view = tw_view_of(op);
    record group = {.axis = view.type.rank - 1, .first = op};
    while (group.axis >= 0 && !steps_by_records(facts, &view, group.axis))
        group.axis--;
    if (group.axis < 0)
        return;
    group.count = (int)view.stride[group.axis]->bits;
    int64_t elements = tw_element_count(view.type) << tw_log2(group.count);
    int bytes = tw_element_bytes(view.type);
    if (elements > MOST_ELEMENTS || !find_fields(facts, &group))
        return;
    bool fits_vector = tw_is_power_of_two(group.count) && group.count * bytes <= VECTOR_BYTES &&
                       is_multiple(facts, group.fields[0]->operands[TW_VIEW_BASE], group.count * bytes);
    if (!fits_vector && (op->opcode == TW_OP_VIEW_LOAD || group.count == 2 || elements * bytes > MOST_GATHERED_BYTES))
        return;
    merge(function, &group, facts, fits_vector);
    for (int index = 0; index < group.count; index++) {
        is_merged[group.fields[index]->id] = true;
        tw_remove(group.fields[index]);
    }
}

static bool is_candidate(const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_LOAD && op->opcode != TW_OP_VIEW_STORE)
        return false;
    tw_view view = tw_view_of(op);
    bool is_strided = false;
    for (int axis = 0; axis < view.type.rank; axis++)
        is_strided |= view.stride[axis]->bits > 1 && view.stride[axis]->bits <= MOST_FIELDS;
    return is_strided && tw_element_count(view.type) >= FEWEST_RECORDS && !tw_is_volatile(op) &&
           !op->attributes.byte_offsets && (op->opcode == TW_OP_VIEW_STORE || tw_uniform_scalar(view.value));
}

void tw_merge_records(tw_function *function) {
    TW_LIST(tw_op *) candidates = {0};
    TW_WALK (op, function->body) {
        if (op->opcode == TW_OP_DOT)
            return;
        if (is_candidate(op))
            TW_PUSH(function->arena, candidates, op);
    }
    if (!candidates.count)
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    bool *is_merged = TW_NEW(function->arena, bool, function->op_count);
    for (int index = 0; index < candidates.count; index++)
        if (!is_merged[candidates.items[index]->id])
            merge_from(function, facts, candidates.items[index], is_merged);
    tw_apply_replacements(function);
}
