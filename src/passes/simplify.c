/* simplify.c: fold every op again, share equal ones, and inline loops and branches whose conditions are constant.
 *
 *     %a = add %x, 0           every use of %a becomes %x
 *     if true { A } else { B }    becomes A
 *
 * Other passes expose such cases by replacing values. What becomes unused is left for dead-code removal.
 */
#include <string.h>

#include "ir/emit.h"
#include "ir/view.h"
#include "passes/passes.h"

typedef struct entry {
    tw_op *op;
    struct entry *next;
} entry;

typedef struct simplifier {
    tw_function *function;
    entry **buckets;
    unsigned mask;
} simplifier;

static unsigned hash_of(const tw_op *op) {
    unsigned hash = op->opcode * 40503U + (unsigned)tw_element_count(op->results[0]->type);
    for (int index = 0; index < op->operand_count; index++)
        hash += (unsigned)op->operands[index]->id * 2654435761U; /* a sum, so that operands may commute */
    return hash ^ hash >> 15;
}

static bool same_attributes(const tw_attributes *first, const tw_attributes *second) {
    bool same = first->text == second->text && first->constraints == second->constraints &&
                !memcmp(first->list, second->list, sizeof first->list);
#define ATTRIBUTE(name) same &= first->name == second->name;
#include "ir/attributes.def"
#undef ATTRIBUTE
    return same;
}

static bool same_op(const tw_op *first, const tw_op *second) {
    if (first->opcode != second->opcode || first->operand_count != second->operand_count ||
        !tw_same_type(first->results[0]->type, second->results[0]->type) ||
        !same_attributes(&first->attributes, &second->attributes))
        return false;
    if (tw_op_has(first, TW_OP_COMMUTES) && first->operands[0] == second->operands[1])
        return first->operands[1] == second->operands[0];
    for (int index = 0; index < first->operand_count; index++)
        if (first->operands[index] != second->operands[index])
            return false;
    return true;
}

/* An equal, earlier op's result; or NULL, and this op is remembered. */
static tw_value *find_twin(simplifier *self, tw_op *op) {
    entry **bucket = &self->buckets[hash_of(op) & self->mask];
    for (entry **link = bucket; *link; link = &(*link)->next) {
        tw_op *known = (*link)->op;
        if (!same_op(known, op))
            continue;
        if (tw_region_encloses(known->parent, op->parent))
            return known->results[0];
        /* Its region is finished, so this op takes its place. Or else a thousand like loops would make a long chain. */
        *link = (*link)->next;
        break;
    }
    entry *added = TW_NEW(self->function->arena, entry, 1);
    *added = (entry){op, *bucket};
    *bucket = added;
    return NULL;
}

/* Put the ops of `region` in the place of its owner, to run once on `arguments`. */
static void inline_region(tw_region *region, tw_value *const *arguments) {
    tw_op *owner = region->owner;
    for (int index = 0; index < region->arguments.count; index++)
        tw_replace(region->arguments.items[index], arguments[index]);
    for (int index = 0; index < owner->result_count; index++)
        tw_replace(owner->results[index], region->last->operands[index]);
    while (region->first != region->last) {
        tw_op *op = region->first;
        tw_remove(op);
        tw_insert(owner->parent, owner, op);
    }
}

static bool resolve_control(tw_function *function, tw_op *op) {
    if (op->opcode == TW_OP_REPEAT) {
        if (!tw_is_zero(tw_resolve(op->regions[0]->last->operands[op->result_count])))
            return false;
        inline_region(op->regions[0], op->operands);
        return true;
    }
    if (op->operands[0]->kind != TW_VALUE_CONSTANT)
        return false;
    int64_t number = tw_constant_integer(op->operands[0]);
    if (op->opcode == TW_OP_IF) {
        inline_region(op->regions[!number], op->operands);
    } else if (number == 1) {
        op->operands[0] = tw_constant(function, op->operands[0]->type, 0);
        inline_region(op->regions[0], op->operands);
    } else if (number < 1) {
        for (int index = 0; index < op->result_count; index++)
            tw_replace(op->results[index], *tw_carried_by(op, index).initial);
    }
    return number <= 1;
}

/* Replace each result that both branches yield alike, or that a loop carries unchanged. */
static void forward_results(tw_op *op) {
    for (int index = 0; index < op->result_count; index++) {
        tw_value *yielded = tw_resolve(op->regions[0]->last->operands[index]);
        if (op->opcode == TW_OP_IF) {
            if (yielded == tw_resolve(op->regions[1]->last->operands[index]))
                tw_replace(op->results[index], yielded);
            continue;
        }
        tw_carried carried = tw_carried_by(op, index);
        tw_value *argument = carried.argument, *initial = *carried.initial;
        if (yielded == argument || yielded == initial) {
            tw_replace(argument, initial);
            tw_replace(op->results[index], initial);
        }
    }
}

static bool resolve_dead_access(tw_op *op) {
    bool is_view = tw_is_view_op(op);
    if (!tw_is_zero(op->operands[is_view ? TW_VIEW_MASK : 1]))
        return false;
    if (op->result_count)
        tw_replace(op->results[0], op->operands[is_view ? TW_VIEW_VALUE : 2]);
    return true;
}

/* A masked copy of an access for a trip past its loop's end may fold to bounds that lie outside the tile. */
static void clamp_intervals(tw_function *function, tw_op *op) {
    tw_type type = op->operands[TW_VIEW_VALUE]->type;
    for (int axis = 0; axis < type.rank; axis++) {
        for (int side = 1; side <= 2; side++) {
            tw_value **bound = &op->operands[TW_VIEW_AXES + 3 * axis + side];
            if ((*bound)->kind == TW_VALUE_CONSTANT)
                *bound = tw_integer_constant(function, TW_I32,
                                             tw_min(tw_max(tw_constant_integer(*bound), 0), type.shape[axis]));
        }
    }
}

static void simplify_region(simplifier *self, tw_region *region);

/* True if the op is no longer needed. */
static bool simplify_op(simplifier *self, tw_op *op) {
    for (int index = 0; index < op->operand_count; index++)
        op->operands[index] = tw_resolve(op->operands[index]);
    if (tw_op_has(op, TW_OP_IS_PURE)) {
        tw_cursor cursor = tw_cursor_before(self->function, op);
        tw_value *simpler =
            tw_fold(&cursor, op->opcode, op->results[0]->type, op->operands, op->operand_count, &op->attributes);
        simpler = simpler ? simpler : find_twin(self, op);
        if (simpler)
            tw_replace(op->results[0], simpler);
        return simpler;
    }
    if (tw_is_view_op(op))
        clamp_intervals(self->function, op);
    if (tw_is_pointer_access(op) || (tw_is_view_op(op) && tw_op_has(op, TW_OP_READS | TW_OP_WRITES)))
        return resolve_dead_access(op);
    if (op->opcode == TW_OP_ASSERT || op->opcode == TW_OP_REPORT)
        return tw_is_integer_constant(op->operands[0], op->opcode == TW_OP_ASSERT);
    bool is_control = tw_is_loop(op) || op->opcode == TW_OP_IF;
    if (is_control && resolve_control(self->function, op))
        return true;
    if (is_control)
        forward_results(op);
    for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
        simplify_region(self, op->regions[index]);
    if (is_control)
        forward_results(op);
    return false;
}

static void simplify_region(simplifier *self, tw_region *region) {
    for (tw_op *op = region->first; op;) {
        tw_op *previous = op->previous;
        if (!simplify_op(self, op)) {
            op = op->next;
            continue;
        }
        /* Any replacement ops were inserted just before this one, so continue with the first of them. */
        tw_remove(op);
        op = previous ? previous->next : region->first;
    }
}

void tw_simplify(tw_function *function) {
    unsigned size = 1U << tw_log2(function->op_count + 1);
    simplifier self = {function, TW_NEW(function->arena, entry *, size), size - 1};
    simplify_region(&self, function->body);
    tw_apply_replacements(function);
}
