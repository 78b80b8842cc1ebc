/* statements.c: the steps that are not nests: scalars, control flow, printing and assertions. */
#include "cpu/emit/writer.h"
#include "ir/report.h"

static const char *type_of(const tw_value *scalar) {
    return tw_scalar_name(tw_carrier(scalar->type));
}

static const char *address_of(tw_writer *writer, tw_value *tile) {
    return tw_place_of(writer, tile).data;
}

static void write_scalar(tw_writer *writer, const tw_op *op) {
    const char **operands = TW_NEW(writer->arena, const char *, op->operand_count), *text;
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = tw_scalar_text(writer, op->operands[index]);
    if (op->opcode == TW_OP_PROGRAM_ID || op->opcode == TW_OP_PROGRAM_COUNT)
        text = TW_TEXT(writer, "context->%s[%d]", op->opcode == TW_OP_PROGRAM_ID ? "id" : "grid", op->attributes.axis);
    else if (op->opcode == TW_OP_RANK || op->opcode == TW_OP_RANK_COUNT || op->opcode == TW_OP_PEER)
        text = tw_world_expression(writer, op, operands);
    else
        text = tw_expression(writer, op, operands, 1);
    tw_line(writer, "%s v%d = %s;", type_of(op->results[0]), op->results[0]->id, text);
}

/* ---- Control flow ---- */

/* Copy the yielded values to the results of the region's op, unless they were computed there. */
static void write_yield(tw_writer *writer, const tw_region *region) {
    const tw_op *owner = region->owner;
    for (int index = 0; index < owner->result_count; index++) {
        tw_value *result = owner->results[index], *next = region->last->operands[index];
        if (!result->type.rank) {
            tw_line(writer, "v%d = %s;", result->id, tw_scalar_text(writer, next));
        } else if (tw_buffer_owner(writer->plan, result) != tw_buffer_owner(writer->plan, next)) {
            tw_cpu_place to = tw_place_of(writer, result), from = tw_place_of(writer, next);
            tw_write_copy(writer, &to, &from, &to);
        }
    }
}

static void write_branch(tw_writer *writer, const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    for (int index = 0; index < op->result_count; index++)
        if (!op->results[index]->type.rank)
            tw_line(writer, "%s v%d;", type_of(op->results[index]), op->results[index]->id);
    tw_line(writer, "if (%s) {", tw_scalar_text(writer, op->operands[0]));
    for (int side = 0; side < 2; side++) {
        tw_write_steps(writer, step->inner[side]);
        write_yield(writer, op->regions[side]);
        tw_line(writer, side ? "}" : "} else {");
    }
}

/* Carried scalars live in the results' variables. Each trip starts by copying them to the arguments' variables, so
 * that the yield can assign the results in any order. */
static void write_loop(tw_writer *writer, const tw_step *step) {
    const tw_op *op = step->ops.items[0], *outer = writer->postponed, *dot = step->postponed;
    const tw_region *body = op->regions[0];
    for (int index = 0; index < op->result_count; index++)
        if (!op->results[index]->type.rank)
            tw_line(writer, "%s v%d = %s;", type_of(op->results[index]), op->results[index]->id,
                    tw_scalar_text(writer, *tw_carried_by(op, index).initial));
    if (dot)
        tw_line(writer, "tw_cpu_product pending_%d;\npending_%d.sum = 0;", dot->id, dot->id);
    if (op->opcode == TW_OP_FOR) {
        const tw_value *trip = body->arguments.items[0];
        tw_line(writer, "for (%s v%d = 0; v%d < %s; v%d++) {", type_of(trip), trip->id, trip->id,
                tw_scalar_text(writer, op->operands[0]), trip->id);
    } else {
        tw_line(writer, "for (;;) {");
    }
    for (int index = 0; index < op->result_count; index++)
        if (!op->results[index]->type.rank)
            tw_line(writer, "%s v%d = v%d;", type_of(op->results[index]), tw_carried_by(op, index).argument->id,
                    op->results[index]->id);
    writer->postponed = dot;
    tw_write_steps(writer, step->inner[0]);
    writer->postponed = outer;
    write_yield(writer, body);
    if (op->opcode == TW_OP_REPEAT) {
        tw_line(writer, "if (!%s) break;", tw_scalar_text(writer, body->last->operands[op->result_count]));
        if (step->may_spin)
            tw_line(writer, "if (context->pause(context)) return;");
        writer->pauses |= step->may_spin;
    }
    if (step->poll_cycles)
        tw_line(writer, "POLL(%lld);", (long long)step->poll_cycles);
    tw_line(writer, "}");
    if (dot)
        tw_line(writer, "if (pending_%d.sum) context->multiply(context, &pending_%d);", dot->id, dot->id);
}

/* ---- The rest ---- */

static void write_histogram(tw_writer *writer, const tw_op *op) {
    int bins = op->results[0]->type.shape[0];
    tw_line(writer, "{\nu32 *counts = (u32 *)(%s), *samples = (u32 *)(%s);", address_of(writer, op->results[0]),
            address_of(writer, op->operands[0]));
    tw_line(writer, "for (long l = 0; l < %d; l++) counts[l] = 0;", bins);
    tw_line(writer, "for (long l = 0; l < %d; l++) if (samples[l] < %d) counts[samples[l]]++;\n}",
            op->operands[0]->type.shape[0], bins);
}

static void write_print(tw_writer *writer, const tw_op *op) {
    tw_type shaped = op->operand_count ? op->operands[0]->type : (tw_type){0};
    tw_append(writer->out, "context->print(context, %s, %d, %d, (int[]){", tw_quoted(writer, op->attributes.text),
              op->attributes.is_format ? -1 : op->attributes.hex, shaped.rank);
    for (int axis = 0; axis < shaped.rank; axis++)
        tw_append(writer->out, "%d, ", shaped.shape[axis]);
    tw_append(writer->out, "0}, %d, (tw_cpu_printed[]){", op->operand_count);
    for (int index = 0; index < op->operand_count; index++) {
        tw_value *operand = op->operands[index];
        const char *data = shaped.rank
                               ? address_of(writer, operand)
                               : TW_TEXT(writer, "(u64)&(%s){%s}", type_of(operand), tw_scalar_text(writer, operand));
        tw_append(writer->out, "{%s, %d}, ", data, tw_is_pointer(operand->type) ? -1 : operand->type.scalar);
    }
    tw_line(writer, "{0}});");
}

static void write_assertion(tw_writer *writer, const tw_op *op) {
    tw_value *condition = op->operands[0];
    if (condition->type.rank)
        tw_line(writer, "if (!%s(%s, %lld)) {",
                tw_helper(writer, "all_hold", TW_I32, tw_vector_bytes(writer->options->isa) / 4),
                address_of(writer, condition), (long long)tw_element_count(condition->type));
    else
        tw_line(writer, "if (!%s) {", tw_scalar_text(writer, condition));
    tw_line(writer, "context->fail(context, %s, %s, %d, %d);\nreturn;\n}", tw_quoted(writer, op->attributes.text),
            tw_quoted(writer, op->location.file), op->location.line, op->location.column);
}

static void write_report(tw_writer *writer, const tw_op *op) {
    tw_line(writer, "if (%s) {", tw_scalar_text(writer, op->operands[TW_REPORT_WHEN]));
    tw_line(writer, "tw_cpu_observer *observer = (tw_cpu_observer *)%s;",
            tw_scalar_text(writer, op->operands[TW_REPORT_RECIPIENT]));
    tw_append(writer->out, "tw_cpu_report report = {%s, %s, %d, %d, %d, (long[]){",
              tw_quoted(writer, op->attributes.text), tw_quoted(writer, op->location.file), op->location.line,
              op->location.column, op->operand_count - TW_REPORT_KIND);
    for (int index = TW_REPORT_KIND; index < op->operand_count; index++) {
        tw_value *word = op->operands[index];
        tw_append(writer->out, "%s, ", word->type.rank ? address_of(writer, word) : tw_scalar_text(writer, word));
    }
    tw_line(writer, "}};\nif (observer->observe(observer, context, &report)) {");
    tw_line(writer, "context->fail(context, \"\", \"\", 0, 0);\nreturn;\n}\n}");
}

static void write_statement(tw_writer *writer, const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    switch (op->opcode) {
    case TW_OP_YIELD: return;
    case TW_OP_IF: write_branch(writer, step); return;
    case TW_OP_FOR:
    case TW_OP_REPEAT: write_loop(writer, step); return;
    case TW_OP_DOT: tw_write_dot(writer, op); return;
    case TW_OP_HISTOGRAM: write_histogram(writer, op); return;
    case TW_OP_PRINT: write_print(writer, op); return;
    case TW_OP_REPORT: write_report(writer, op); return;
    case TW_OP_PEER: write_scalar(writer, op); return;
    case TW_OP_REMOTE: tw_write_service(writer, op); return;
    case TW_OP_EXTERN: tw_write_extern(writer, op); return;
    case TW_OP_ASSERT: write_assertion(writer, op); return;
    /* One thread runs the whole program, so only the compiler could reorder its accesses. */
    case TW_OP_BARRIER: tw_line(writer, "__atomic_signal_fence(__ATOMIC_SEQ_CST);"); return;
    default: break;
    }
    tw_storage storage = tw_placed(writer->plan, op->results[0])->storage;
    if (storage == TW_IN_PLACE_VIEW)
        tw_write_in_place_view(writer, step);
    else if (storage == TW_IN_VARIABLE && (tw_op_has(op, TW_OP_IS_ELEMENTWISE) || !op->operand_count))
        write_scalar(writer, op);
    else if (storage == TW_IN_VARIABLE)
        tw_write_nest(writer, step);
}

void tw_write_steps(tw_writer *writer, tw_steps steps) {
    for (int index = 0; index < steps.count; index++) {
        const tw_step *step = steps.items[index];
        tw_location location = step->ops.items[step->ops.count - 1]->location;
        if (writer->options->with_lines && location.file && location.line > 0)
            tw_line(writer, "#line %d %s", location.line, tw_quoted(writer, location.file));
        if (step->direct_store && !step->store)
            tw_line(writer, "u64 %s = 0;", tw_direct_address(writer, step));
        if (step->is_nest)
            tw_write_nest(writer, step);
        else
            write_statement(writer, step);
    }
}
