/* services.c: the statements that leave generated code: the services of the ranks, and calls into users' libraries. */
#include "analysis/ranks.h"
#include "cpu/emit/writer.h"

static const char *type_of(const tw_value *scalar) {
    return tw_scalar_name(tw_carrier(scalar->type));
}

const char *tw_world_expression(tw_writer *writer, const tw_op *op, const char *const *operands) {
    if (op->opcode == TW_OP_PEER)
        return TW_TEXT(writer, "%s + context->world[%d + (%s & %d)]", operands[0], TW_WORLD_DISTANCES, operands[1],
                       TW_MAX_WORLD_SIZE - 1);
    return TW_TEXT(writer, "context->world[%d]",
                   (op->opcode == TW_OP_RANK ? TW_WORLD_RANK : TW_WORLD_SIZE) + op->attributes.axis);
}

/* Opens a block in which `site` describes the op. */
static void open_site(tw_writer *writer, const tw_op *op, const char *name) {
    tw_type cell = op->operand_count > 1 ? op->operands[1]->type : tw_scalar_type(TW_I64);
    for (int index = 0; index < op->result_count; index++)
        tw_line(writer, "%s v%d;", type_of(op->results[index]), op->results[index]->id);
    tw_line(writer, "{\nstatic const tw_cpu_site site = {%s, %s, %d, %d, %d, %d, %d, %d, %d};", tw_quoted(writer, name),
            tw_quoted(writer, op->location.file), op->location.line, op->location.column, op->attributes.service,
            op->attributes.comparison, tw_element_bytes(cell), tw_is_signed(cell), tw_names_rank(op));
}

void tw_write_service(tw_writer *writer, const tw_op *op) {
    tw_function *function = writer->plan->function;
    if (!writer->origins)
        writer->origins = tw_analyse_origins(function);
    open_site(writer, op, tw_service_name(function, writer->origins, op));
    tw_append(writer->out, "u64 words[] = {");
    for (int index = 0; index < op->operand_count; index++)
        tw_append(writer->out, "%s, ", tw_scalar_text(writer, op->operands[index]));
    tw_line(writer, "0};\nif (context->serve(context, &site, words)) return;");
    if (op->result_count)
        tw_line(writer, "v%d = words[0];", op->results[0]->id);
    tw_line(writer, "}");
    writer->pauses |= op->attributes.service == TW_SERVICE_WAIT || op->attributes.service > TW_SERVICE_QUIET;
}

/* Several results come back as a struct. */
void tw_write_extern(tw_writer *writer, const tw_op *op) {
    tw_text types = {.arena = writer->arena}, values = {.arena = writer->arena}, fields = {.arena = writer->arena};
    for (int index = 0; index < op->operand_count; index++) {
        tw_append(&types, "%s%s", index ? ", " : "", type_of(op->operands[index]));
        tw_append(&values, "%s%s", index ? ", " : "", tw_scalar_text(writer, op->operands[index]));
    }
    for (int index = 0; index < op->result_count; index++)
        tw_append(&fields, "%s r%d; ", type_of(op->results[index]), index);
    open_site(writer, op, op->attributes.text);
    tw_line(writer, "static void *found;\nvoid *callee = __atomic_load_n(&found, __ATOMIC_ACQUIRE);");
    tw_line(writer, "if (!callee) {\nif (!(callee = context->resolve(context, &site, %s))) return;",
            tw_quoted(writer, op->attributes.constraints));
    tw_line(writer, "__atomic_store_n(&found, callee, __ATOMIC_RELEASE);\n}");
    tw_line(writer, "typedef %s result;",
            op->result_count > 1 ? TW_TEXT(writer, "struct { %s}", fields.data)
            : op->result_count   ? type_of(op->results[0])
                                 : "void");
    tw_line(writer, "%s((result (*)(%s))callee)(%s);", op->result_count ? "result given = " : "",
            types.data ? types.data : "void", values.data ? values.data : "");
    for (int index = 0; index < op->result_count; index++)
        tw_line(writer, "v%d = given%s;", op->results[index]->id,
                op->result_count > 1 ? TW_TEXT(writer, ".r%d", index) : "");
    tw_line(writer, "}");
}
