/* print.c: the plan as text, for people and for the tests in tests/ir. docs/cpu.md explains how to read it.
 *
 * Steps come in the order in which they run, and values have the names that they have in the C. An inline tile comes
 * just before the first op that uses it.
 */
#include <inttypes.h>

#include "cpu/plan/plan.h"
#include "support/text.h"

typedef struct printer {
    const tw_cpu_plan *plan;
    tw_text text;
    bool *is_printed; /* by op id */
    int nests;
} printer;

static void print_value(printer *p, const char *before, const tw_value *value) {
    if (value->kind != TW_VALUE_CONSTANT)
        tw_append(&p->text, "%sv%d", before, value->id);
    else if (tw_is_float(value->type))
        tw_append(&p->text, "%s%g", before, tw_constant_float(value));
    else
        tw_append(&p->text, "%s%" PRId64, before, tw_constant_integer(value));
}

static void print_flag(printer *p, bool is_set, const char *name) {
    if (is_set)
        tw_append(&p->text, " %s", name);
}

static void end_line(printer *p, const tw_op *op) {
    if (op->location.file)
        tw_append(&p->text, " at %d:%d", op->location.line, op->location.column);
    tw_append(&p->text, "\n");
}

static void print_storage(printer *p, tw_value *tile) {
    const tw_placement *placement = tw_placed(p->plan, tile);
    if (placement->storage == TW_INLINE) {
        tw_append(&p->text, " inline");
        return;
    }
    if (placement->storage == TW_IN_PLACE_VIEW)
        tw_append(&p->text, placement->is_copied ? " copied" : " in_place");
    print_flag(p, placement->may_be_copied, "fallback");
    if (placement->alias_of)
        print_value(p, " alias_of=", placement->alias_of);
    else if (tw_needs_buffer(placement))
        tw_append(&p->text, " scratch=%" PRId64, tw_placed(p->plan, tw_buffer_owner(p->plan, tile))->offset);
    else
        print_flag(p, placement->storage == TW_DENSE, "registers");
    if (placement->stored_in)
        print_value(p, " stored_in=", tw_buffer_owner(p->plan, tile));
    print_flag(p, tw_is_elided_copy(p->plan, tile), "elided");
}

/* What was decided about a step's loops. */
static void print_loops(printer *p, const tw_step *step) {
    tw_append(&p->text, " lanes=%d", step->is_split ? step->lanes_if_split : step->lanes);
    if (step->interior_lanes)
        tw_append(&p->text, " interior_lanes=%d", step->interior_lanes);
    for (int index = 0; index < step->divisors.count && step->is_split; index++)
        print_value(p, index ? "," : " split_by=", step->divisors.items[index]);
    print_flag(p, step->bounds && !tw_is_whole(step->bounds), "bounded");
    for (int index = 0; index < step->guarded.count; index++)
        print_value(p, index ? "," : " guards=", step->guarded.items[index]);
    for (int index = 0; index < step->prefetches.count; index++) {
        tw_prefetch prefetch = step->prefetches.items[index];
        print_value(
            p, prefetch.stream < 0 ? " prefetch_store=" : " prefetch_load=", prefetch.access->operands[TW_VIEW_BASE]);
    }
    print_flag(p, step->may_be_non_temporal, "non_temporal");
    if (step->store && tw_is_staged_store(step->store))
        tw_append(&p->text, " staged=%" PRId64, step->staging_offset);
    print_flag(p, step->direct_store && !step->store, "direct");
    print_flag(p, step->is_unrolled, "unrolled");
    print_flag(p, step->is_outlined, "outlined");
}

/* All of an op's line but its end, after the lines of the inline tiles that it is the first to use. */
static void print_op(printer *p, const tw_op *op, int depth) {
    p->is_printed[op->id] = true;
    for (int index = 0; index < op->operand_count; index++) {
        const tw_value *operand = op->operands[index];
        if (operand->op && tw_placed(p->plan, operand)->storage == TW_INLINE && !p->is_printed[operand->op->id]) {
            print_op(p, operand->op, depth);
            end_line(p, operand->op);
        }
    }
    tw_append(&p->text, "%*s", 2 * depth, "");
    for (int index = 0; index < op->result_count; index++)
        print_value(p, index ? ", " : "", op->results[index]);
    tw_append(&p->text, "%s%s", op->result_count ? " = " : "", tw_op_table[op->opcode].name);
    for (int index = 0; index < op->operand_count; index++)
        if (!index || !tw_is_view_op(op) || op->operands[index]->kind != TW_VALUE_CONSTANT)
            print_value(p, index ? ", " : " ", op->operands[index]);
    for (int index = 0; index < op->result_count; index++) {
        tw_append(&p->text, "%s%s", index ? ", " : " : ", tw_type_name(p->text.arena, op->results[index]->type));
        if (op->results[index]->type.rank)
            print_storage(p, op->results[index]);
    }
}

static void print_steps(printer *p, tw_steps steps, int depth);

static void print_regions(printer *p, const tw_step *step, int depth) {
    for (int side = 0; side < 2 && step->inner[side].count; side++) {
        const tw_region *region = step->ops.items[0]->regions[side];
        if (side)
            tw_append(&p->text, "%*selse\n", 2 * depth, "");
        for (int index = 0; index < region->arguments.count; index++) {
            tw_append(&p->text, "%*s", index ? 0 : 2 * (depth + 1), "");
            print_value(p, index ? ", " : "arguments ", region->arguments.items[index]);
            tw_append(&p->text, "%s", index + 1 == region->arguments.count ? "\n" : "");
        }
        print_steps(p, step->inner[side], depth + 1);
    }
}

static void print_nest(printer *p, const tw_step *step, int depth) {
    int number = ++p->nests;
    tw_append(&p->text, "%*snest %d [", 2 * depth, "", number);
    for (int axis = 0; axis < step->shape.rank; axis++)
        tw_append(&p->text, "%s%d", axis ? "," : "", step->shape.shape[axis]);
    tw_append(&p->text, "]");
    print_loops(p, step);
    end_line(p, step->ops.items[step->ops.count - 1]);
    for (int member = 0; member < step->ops.count; member++) {
        print_op(p, step->ops.items[member], depth + 1);
        tw_append(&p->text, " nest=%d", number);
        end_line(p, step->ops.items[member]);
    }
    print_regions(p, step, depth + 1);
}

static void print_steps(printer *p, tw_steps steps, int depth) {
    for (int index = 0; index < steps.count; index++) {
        const tw_step *step = steps.items[index];
        const tw_op *op = step->ops.items[0];
        if (step->is_nest) {
            print_nest(p, step, depth);
        } else if (op->opcode != TW_OP_YIELD || op->operand_count) {
            print_op(p, op, depth);
            if (step->postponed)
                print_value(p, " postpones=", step->postponed->results[0]);
            print_flag(p, step->direct_store, "direct");
            print_flag(p, step->has_unchanged_factor, "keeps");
            print_flag(p, step->may_spin, "spins");
            end_line(p, op);
            print_regions(p, step, depth);
        }
    }
}

const char *tw_cpu_print_plan(const tw_cpu_plan *plan) {
    tw_arena *arena = plan->function->arena;
    printer p = {plan, {.arena = arena}, TW_NEW(arena, bool, plan->function->op_count), 0};
    tw_append(&p.text, "plan isa=%s scratch_bytes=%" PRId64 "\n", tw_isa_name(plan->options->isa), plan->scratch_bytes);
    for (int index = 0; index < plan->function->parameters.count; index++) {
        print_value(&p, "  ", plan->function->body->arguments.items[index]);
        tw_append(&p.text, " = parameter ");
        tw_append_quoted(&p.text, plan->function->parameters.items[index].name);
        tw_append(&p.text, "\n");
    }
    print_steps(&p, plan->body, 1);
    return p.text.data;
}
