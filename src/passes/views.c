/* views.c: rewrite every access through a tile of pointers and a mask as an access through a strided view.
 *
 *     load (x + i[:, None] * stride + j[None, :]), (i[:, None] < rows) & (j[None, :] < columns)
 *
 * becomes a view_load with a scalar base, the strides (stride, 1), and an interval on each axis: see ir/view.h. What
 * is not affine remains in the view's offsets and mask, so the rewrite always succeeds.
 *
 * It works best once loops carry no pointers. The tiles that it makes unnecessary are left for dead-code removal.
 */
#include "ir/view.h"
#include "passes/forms.h"
#include "passes/passes.h"

static void mark_addressing(const tw_region *region, bool *wanted) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            mark_addressing(op->regions[side], wanted);
        bool spreads = tw_op_has(op, TW_OP_IS_PURE) && wanted[op->results[0]->id];
        for (int index = 0; index < (tw_is_pointer_access(op) ? 2 : spreads ? op->operand_count : 0); index++)
            wanted[op->operands[index]->id] = op->operands[index]->type.rank > 0;
    }
}

/* The form of `i // n` rests on a test that the tile does not reach a multiple of n. It takes a scalar division and a
 * subtraction from every element, and those are wasted on a row of addresses that is irregular for another reason. */
static tw_form form_of_address(tw_forms *hopeful, tw_forms *cautious_or_null, tw_value *pointers) {
    tw_form form = tw_form_of(hopeful, pointers);
    bool is_hopeless = pointers->type.rank == 1 && form.rest && tw_is_zero(form.regular);
    return cautious_or_null && is_hopeless ? tw_form_of(cautious_or_null, pointers) : form;
}

static bool divides_by_variable(const tw_function *function, const bool *wanted) {
    TW_WALK (op, function->body)
        if ((op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM) && wanted[op->results[0]->id] &&
            op->results[0]->type.rank == 1 && !tw_uniform_constant(op->operands[1]))
            return true;
    return false;
}

static void rewrite(tw_forms *self, tw_op *op, tw_form form) {
    tw_function *function = self->cursor.function;
    tw_cursor *cursor = &self->cursor;
    tw_type type = op->operands[2]->type;
    tw_box box = tw_box_of(self, op->operands[1]);
    tw_value *yes = tw_integer_constant(function, TW_BOOL, 1), *no = tw_integer_constant(function, TW_BOOL, 0);
    tw_value *zero = tw_integer_constant(function, TW_I32, 0);
    if (!form.base) {
        form = (tw_form){.base = tw_constant(function, op->operands[0]->type, 0), .regular = no};
        form.rest = tw_emit_bitcast(cursor, op->operands[0], tw_scalar_type(TW_I64));
        op->attributes.byte_offsets = true;
    }
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK] = {
        [TW_VIEW_BASE] = form.base,
        [TW_VIEW_OFFSETS] = form.rest ? tw_before_broadcast(form.rest) : zero,
        [TW_VIEW_REGULAR] = form.rest ? form.regular : yes,
        [TW_VIEW_MASK] = !type.rank ? op->operands[1]
                         : box.rest ? tw_before_broadcast(box.rest)
                                    : yes,
        [TW_VIEW_VALUE] = op->operands[2],
        [TW_VIEW_EXPECTED] = op->operand_count > 3 ? op->operands[3] : no};
    for (int axis = 0; axis < type.rank; axis++) {
        tw_value **parts = &operands[TW_VIEW_AXES + 3 * axis];
        parts[0] = tw_emit_convert(cursor, form.stride[axis] ? form.stride[axis] : zero, TW_I64);
        parts[1] = box.begin[axis] ? box.begin[axis] : zero;
        parts[2] = box.end[axis] ? box.end[axis] : tw_integer_constant(function, TW_I32, type.shape[axis]);
        if (axis == 0 && box.condition)
            parts[2] = tw_emit_ternary(cursor, TW_OP_SELECT, box.condition, parts[2], zero);
    }
    op->opcode = op->opcode == TW_OP_LOAD    ? TW_OP_VIEW_LOAD
                 : op->opcode == TW_OP_STORE ? TW_OP_VIEW_STORE
                                             : TW_OP_VIEW_ATOMIC;
    op->operand_count = 0;
    for (int index = 0; index < TW_VIEW_AXES + 3 * type.rank; index++)
        tw_add_operand(function, op, operands[index]);
}

void tw_recover_views(tw_function *function) {
    tw_arena *arena = function->arena;
    int count = function->value_count;
    tw_forms self = {.facts = tw_analyse_facts(function),
                     .known_count = count,
                     .forms = TW_NEW(arena, tw_form *, count),
                     .boxes = TW_NEW(arena, tw_box *, count)};
    bool *wanted = TW_NEW(arena, bool, count);
    mark_addressing(function->body, wanted);
    tw_forms cautious = self;
    cautious.is_cautious = divides_by_variable(function, wanted);
    cautious.forms = cautious.is_cautious ? TW_NEW(arena, tw_form *, count) : NULL;
    TW_WALK (op, function->body) {
        if (tw_is_pointer_access(op)) {
            cautious.cursor = self.cursor = tw_cursor_before(function, op);
            rewrite(&self, op, form_of_address(&self, cautious.forms ? &cautious : NULL, op->operands[0]));
        } else if (tw_op_has(op, TW_OP_IS_PURE) && op->results[0]->id < count && wanted[op->results[0]->id]) {
            self.cursor = (tw_cursor){function, op->parent, op->next, op->location};
            (tw_is_bool(op->results[0]->type) ? tw_describe_box : tw_describe_form)(&self, op);
            cautious.cursor = self.cursor;
            if (cautious.forms)
                tw_describe_form(&cautious, op);
        }
    }
}
