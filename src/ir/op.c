/* op.c: the op table, and making, linking and walking ops. */
#include <string.h>

#include "ir/ir.h"

enum {
    PURE = TW_OP_IS_PURE,
    ELEMENTWISE = TW_OP_IS_ELEMENTWISE,
    COMMUTES = TW_OP_COMMUTES,
    READS = TW_OP_READS,
    WRITES = TW_OP_WRITES,
    EFFECT = TW_OP_HAS_EFFECT,
    GPU = TW_OP_IS_GPU,
    ASCEND = TW_OP_IS_ASCEND,
    ONE_REGION = 256,
    TWO_REGIONS = 2 * ONE_REGION
};

const tw_op_info tw_op_table[TW_OPCODE_COUNT] = {
#define OP(id, text, operands, rule, properties) {text, operands, (properties) / ONE_REGION, (properties) % ONE_REGION},
#include "ir/ops.def"
#undef OP
};

static tw_value *create_value(tw_function *function, tw_value_kind kind, tw_type type, int index) {
    tw_value *value = TW_NEW(function->arena, tw_value, 1);
    *value = (tw_value){.type = type, .kind = kind, .id = function->value_count++, .index = index};
    return value;
}

/* Operand and result arrays hold a power-of-two number of slots, so they need no stored capacity. */
static tw_value **append(tw_arena *arena, tw_value **values, int *count, tw_value *value) {
    if (!*count || tw_is_power_of_two(*count)) {
        tw_value **larger = TW_NEW(arena, tw_value *, *count ? 2 * *count : 1);
        values = *count ? memcpy(larger, values, (size_t)*count * sizeof(tw_value *)) : larger;
    }
    values[(*count)++] = value;
    return values;
}

tw_op *tw_op_create(tw_function *function, tw_opcode opcode, tw_value *const *operands, int count) {
    tw_op *op = TW_NEW(function->arena, tw_op, 1);
    op->opcode = opcode;
    op->id = function->op_count++;
    op->operands = TW_NEW(function->arena, tw_value *, 1 << tw_log2(count));
    for (; op->operand_count < count; op->operand_count++)
        op->operands[op->operand_count] = operands[op->operand_count];
    for (int index = 0; index < tw_op_table[opcode].region_count; index++) {
        op->regions[index] = TW_NEW(function->arena, tw_region, 1);
        op->regions[index]->owner = op;
    }
    return op;
}

tw_value *tw_add_result(tw_function *function, tw_op *op, tw_type type) {
    tw_value *result = create_value(function, TW_VALUE_RESULT, type, op->result_count);
    result->op = op;
    op->results = append(function->arena, op->results, &op->result_count, result);
    return result;
}

void tw_add_operand(tw_function *function, tw_op *op, tw_value *operand) {
    op->operands = append(function->arena, op->operands, &op->operand_count, operand);
}

tw_value *tw_add_argument(tw_function *function, tw_region *region, tw_type type) {
    tw_value *argument = create_value(function, TW_VALUE_ARGUMENT, type, region->arguments.count);
    argument->region = region;
    TW_PUSH(function->arena, region->arguments, argument);
    return argument;
}

void tw_insert(tw_region *region, tw_op *before, tw_op *op) {
    op->parent = region;
    op->next = before;
    op->previous = before ? before->previous : region->last;
    *(op->previous ? &op->previous->next : &region->first) = op;
    *(before ? &before->previous : &region->last) = op;
}

/* The op keeps its own links, so a loop over the region may remove the op that it stands on. */
void tw_remove(tw_op *op) {
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
}

void tw_replace(tw_value *old, tw_value *replacement) {
    replacement = tw_resolve(replacement);
    if (old != replacement)
        old->replacement = replacement;
}

tw_value *tw_resolve(tw_value *value) {
    while (value->replacement)
        value = value->replacement;
    return value;
}

void tw_apply_replacements(tw_function *function) {
    TW_WALK (op, function->body)
        for (int index = 0; index < op->operand_count; index++)
            op->operands[index] = tw_resolve(op->operands[index]);
}

static bool region_is_inside(const tw_region *region, const tw_op *ancestor) {
    while (region && region->owner && region->owner != ancestor)
        region = region->owner->parent;
    return region && region->owner;
}

tw_op *tw_enclosing_loop(const tw_op *op) {
    tw_op *owner = op->parent->owner;
    while (owner && (!tw_is_loop(owner) || owner->attributes.trips != TW_TRIPS_ORDINARY))
        owner = owner->parent->owner;
    return owner;
}

bool tw_region_encloses(const tw_region *outer, const tw_region *region) {
    while (region != outer && region->owner)
        region = region->owner->parent;
    return region == outer;
}

bool tw_op_is_inside(const tw_op *op, const tw_op *ancestor) {
    return region_is_inside(op->parent, ancestor);
}

bool tw_value_is_inside(const tw_value *value, const tw_op *ancestor) {
    return region_is_inside(value->op ? value->op->parent : value->region, ancestor);
}

tw_opcode tw_simple_combiner(const tw_op *op) {
    const tw_region *region = op->regions[0];
    const tw_op *only = region->first;
    if (op->operand_count != 1 || only->next != region->last || !tw_op_has(only, TW_OP_COMMUTES) ||
        region->last->operands[0] != only->results[0])
        return TW_OPCODE_COUNT;
    bool takes_both = only->operands[0]->region == region && only->operands[1]->region == region &&
                      only->operands[0] != only->operands[1];
    return takes_both ? only->opcode : TW_OPCODE_COUNT;
}

int *tw_count_uses(tw_function *function) {
    int *uses = TW_NEW(function->arena, int, function->value_count);
    TW_WALK (op, function->body)
        for (int index = 0; index < op->operand_count; index++)
            uses[op->operands[index]->id]++;
    return uses;
}

tw_op *tw_walk_next(const tw_region *root, const tw_op *op) {
    if (op->regions[0] && op->regions[0]->first)
        return op->regions[0]->first;
    while (!op->next && op->parent != root) {
        const tw_op *owner = op->parent->owner;
        if (op->parent == owner->regions[0] && owner->regions[1] && owner->regions[1]->first)
            return owner->regions[1]->first;
        op = owner;
    }
    return op->next;
}
