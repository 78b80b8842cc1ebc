/* verify.c: is this a kernel? Links agree, definitions precede uses, regions end in a yield, and types are legal.
 *
 * Passes and back ends assume all of this without looking, so text from outside must get no further than here.
 */
#include "ir/syntax.h"
#include "ir/verifier.h"
#include "support/text.h"

static bool is_legal_type(tw_type type) {
    if (type.scalar >= TW_SCALAR_COUNT || type.rank > TW_MAX_RANK)
        return false;
    int64_t count = 1;
    for (int axis = 0; axis < TW_MAX_RANK; axis++) {
        if (axis < type.rank ? type.shape[axis] < 1 : type.shape[axis] != 0)
            return false;
        count *= axis < type.rank ? type.shape[axis] : 1;
        if (count > TW_MAX_TILE_ELEMENTS)
            return false;
    }
    return true;
}

static void append_types(tw_text *text, tw_value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        bool has_name = values[i] && values[i]->type.scalar < TW_SCALAR_COUNT && values[i]->type.rank <= TW_MAX_RANK;
        tw_append(text, "%s%s", i ? ", " : "", has_name ? tw_type_name(text->arena, values[i]->type) : "?");
    }
}

void tw_reject(const tw_verifier *verifier, const char *rule) {
    const tw_op *op = verifier->op;
    tw_text text = {.arena = verifier->function->arena};
    tw_append(&text, "%s%s", verifier->status == TW_ERROR_INTERNAL ? "internal error: " : "", rule);
    if (op) {
        tw_append(&text, ", in %s(", tw_op_table[op->opcode].name);
        append_types(&text, op->operands, op->operand_count);
        tw_append(&text, op->result_count ? ") -> " : ")");
        append_types(&text, op->results, op->result_count);
    }
    tw_fail(text.arena, verifier->status, op ? op->location : TW_NOWHERE, "%s", text.data);
}

static bool is_numbered(const tw_verifier *verifier, const tw_value *value) {
    return value->id >= 0 && value->id < verifier->function->value_count;
}

static void define(tw_verifier *verifier, const tw_value *value) {
    tw_require(verifier, is_numbered(verifier, value) && !verifier->is_defined[value->id],
               "a value must be defined once");
    tw_require(verifier, is_legal_type(value->type), "a tile has from 1 to 1048576 elements, on at most 16 axes");
    tw_require(verifier, !value->place || verifier->function->warps, "only a kernel with `warps` has places");
    verifier->is_defined[value->id] = true;
}

static void set_visible(tw_verifier *verifier, tw_value *const *values, int count, bool is_visible) {
    for (int i = 0; i < count; i++)
        verifier->is_visible[values[i]->id] = is_visible;
}

static void check_operand(const tw_verifier *verifier, const tw_value *value) {
    tw_require(verifier, value != NULL, "an operand is missing");
    tw_require(verifier, value->kind != TW_VALUE_LITERAL, "an operand is a literal with no type yet");
    if (value->kind == TW_VALUE_CONSTANT)
        tw_require(verifier, value->type.rank == 0 && is_legal_type(value->type), "a constant must be a scalar");
    else
        tw_require(verifier, is_numbered(verifier, value) && verifier->is_visible[value->id],
                   "an operand must be defined earlier, in this region or one around it");
}

static void check_attributes(const tw_verifier *verifier) {
    for (int attribute = 0; attribute < TW_ATTRIBUTE_COUNT; attribute++) {
        int32_t value = tw_get_attribute(&verifier->op->attributes, attribute);
        if (value == 0)
            continue;
        tw_attribute_syntax syntax = tw_attribute_syntax_of(attribute);
        int32_t highest = syntax.is_flag ? 1 : syntax.choices ? syntax.choice_count - 1 : INT32_MAX;
        if (value < 0 || value > highest || (attribute >= TW_ATTRIBUTE_among && !verifier->function->warps))
            tw_reject(verifier, tw_format(verifier->function->arena, "%s cannot be %d", syntax.name, value));
    }
}

static void check_region(tw_verifier *verifier, const tw_region *region, int depth, bool only_scalars);

static void check_op(tw_verifier *verifier, const tw_op *op, int depth, bool only_scalars) {
    const tw_op_info *info = &tw_op_table[op->opcode];
    if (info->operand_count >= 0 && op->operand_count != info->operand_count)
        tw_reject(verifier, tw_format(verifier->function->arena, "expected %d operand%s", info->operand_count,
                                      info->operand_count == 1 ? "" : "s"));
    tw_require(verifier, op->result_count == 1 || !tw_op_has(op, TW_OP_IS_PURE), "expected one result");
    tw_require(verifier, verifier->function->warps || !tw_op_has(op, TW_OP_IS_GPU),
               "only a kernel with `warps` has this op");
    for (int i = 0; i < op->operand_count; i++) {
        check_operand(verifier, op->operands[i]);
        tw_require(verifier, !only_scalars || op->operands[i]->type.rank == 0, "a combiner may use only scalars");
    }
    for (int i = 0; i < op->result_count; i++) {
        const tw_value *result = op->results[i];
        tw_require(verifier, result->kind == TW_VALUE_RESULT && result->op == op && result->index == i,
                   "a result must point back at its op");
        define(verifier, result);
        tw_require(verifier, !only_scalars || result->type.rank == 0, "a combiner may make only scalars");
    }
    check_attributes(verifier);
    for (int i = 0; i < info->region_count; i++) {
        tw_require(verifier, op->regions[i] && op->regions[i]->owner == op, "a region must point back at its op");
        check_region(verifier, op->regions[i], depth + 1, only_scalars || tw_has_scalar_region(op));
        verifier->op = op;
    }
    tw_check_type_rule(verifier);
    set_visible(verifier, op->results, op->result_count, true);
}

static void check_region(tw_verifier *verifier, const tw_region *region, int depth, bool only_scalars) {
    tw_require(verifier, depth <= TW_MAX_NESTING, "regions nest too deeply");
    tw_require(verifier, region->last && region->last->opcode == TW_OP_YIELD, "a region must end with a yield");
    for (int i = 0; i < region->arguments.count; i++) {
        const tw_value *argument = region->arguments.items[i];
        tw_require(verifier, argument->kind == TW_VALUE_ARGUMENT && argument->region == region && argument->index == i,
                   "an argument must point back at its region");
        define(verifier, argument);
    }
    set_visible(verifier, region->arguments.items, region->arguments.count, true);
    const tw_op *previous = NULL;
    TW_EACH_OP (op, region) {
        verifier->op = op;
        tw_require(verifier, op->parent == region && op->previous == previous && !op->next == (op == region->last),
                   "an op must be linked to its region and neighbours");
        check_op(verifier, op, depth, only_scalars);
        previous = op;
    }
    set_visible(verifier, region->arguments.items, region->arguments.count, false);
    TW_EACH_OP (op, region)
        set_visible(verifier, op->results, op->result_count, false);
}

static void check_parameters(const tw_verifier *verifier) {
    const tw_function *function = verifier->function;
    tw_require(verifier, function->parameters.count == function->body->arguments.count,
               "every argument of the body must be a parameter");
    for (int i = 0; i < function->parameters.count; i++) {
        tw_type type = function->body->arguments.items[i]->type;
        tw_promise promise = function->parameters.items[i].promise;
        const char *fault = NULL;
        if (type.rank)
            fault = "must be a scalar or a pointer, not a tile";
        else if (promise.is_one && (tw_is_pointer(type) || tw_is_float(type) || promise.divisor_log2))
            fault = "cannot be promised to be one";
        if (fault)
            tw_reject(verifier,
                      tw_format(function->arena, "parameter %s %s", function->parameters.items[i].name, fault));
    }
}

void tw_verify(tw_function *function, tw_status status) {
    tw_verifier verifier = {.function = function,
                            .status = status,
                            .is_visible = TW_NEW(function->arena, bool, function->value_count),
                            .is_defined = TW_NEW(function->arena, bool, function->value_count)};
    check_parameters(&verifier);
    check_region(&verifier, function->body, 0, false);
}
