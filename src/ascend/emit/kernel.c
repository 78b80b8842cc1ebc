/* kernel.c: the module and the kernel's signature, and which file prints each op.
 *
 * The parameters are a lock and a workspace, which are the vendor's compiler's to use; then the kernel's own; then the
 * grid's three extents and the program's three ids.
 */
#include <string.h>

#include "ascend/cores.h"
#include "ascend/emit/writer.h"

const char *tw_ascend_symbol(tw_arena *arena, const tw_function *function) {
    bool needs_prefix = !function->name[0] || strchr("0123456789", function->name[0]);
    /* The vendor's compiler takes a function whose name begins like its own to be one of them. */
    needs_prefix |= strncmp(function->name, "triton_", strlen("triton_")) == 0;
    char *symbol = tw_format(arena, "%s%s", needs_prefix ? "tw_" : "", function->name);
    for (char *letter = symbol; *letter; letter++)
        if (!strchr(TW_SYMBOL_LETTERS, *letter))
            *letter = '_';
    return symbol;
}

/* NULL if the op has no result, or has named its own. */
static tw_name write_op(tw_mlir_writer *w, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_PROGRAM_ID: return TW_SPELL(w, "%%program%d", op->attributes.axis);
    case TW_OP_PROGRAM_COUNT: return TW_SPELL(w, "%%grid%d", op->attributes.axis);
    case TW_OP_IOTA:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_TRANSPOSE:
    case TW_OP_CONCATENATE:
    case TW_OP_SLICE:
    case TW_OP_INSERT:
    case TW_OP_SORT:
    case TW_OP_GATHER:
    case TW_OP_HISTOGRAM: return tw_write_rearrangement(w, op);
    case TW_OP_DOT: return tw_write_matmul(w, op);
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
    case TW_OP_MAP: tw_write_combination(w, op); return NULL;
    case TW_OP_VIEW_LOAD:
    case TW_OP_VIEW_STORE:
    case TW_OP_VIEW_ATOMIC: return tw_write_access(w, op);
    case TW_OP_FOR:
    case TW_OP_REPEAT:
    case TW_OP_IF: tw_write_control(w, op); return NULL;
    default: return tw_op_has(op, TW_OP_IS_ELEMENTWISE) ? tw_write_elementwise(w, op) : tw_write_vendor_op(w, op);
    }
}

void tw_write_region(tw_mlir_writer *w, const tw_region *region) {
    for (const tw_op *op = region->first; op != region->last; op = op->next) {
        w->location = op->location;
        tw_name name = write_op(w, op);
        if (name && op->result_count)
            w->names[op->results[0]->id] = name;
    }
}

/* A launch passes a bool as an i32 and a float of 16 bits as an f32, as Triton-Ascend's does. */
static const char *declare_parameter(tw_mlir_writer *w, int index) {
    const tw_value *parameter = w->function->body->arguments.items[index];
    tw_type type = parameter->type;
    tw_name name = w->names[parameter->id] = TW_SPELL(w, "%%arg%d", index);
    if (tw_is_bool(type)) {
        tw_name zero = tw_name_of(w, tw_integer_constant(w->function, TW_I32, 0));
        w->names[parameter->id] = tw_write_value(w, "arith.cmpi ne, %s, %s : i32", name, zero);
        return TW_SPELL(w, "%s: i32", name);
    }
    if (tw_is_float(type) && tw_element_bits(type) == 16) {
        tw_type wide = tw_tile_type(tw_scalar_type(TW_F32), (int32_t[]){1}, 1), narrow = tw_with_shape(type, wide);
        tw_name tile = tw_write_value(w, "arith.truncf %s : %s to %s", tw_write_filled(w, wide, name),
                                      tw_mlir_type(w, wide), tw_mlir_type(w, narrow));
        w->names[parameter->id] = tw_write_extract(w, tile, narrow, NULL);
        return TW_SPELL(w, "%s: f32", name);
    }
    return TW_SPELL(w, "%s: %s", name, tw_mlir_type(w, type));
}

const char *tw_ascend_emit(tw_function *function, const tw_chip *chip, bool with_lines) {
    tw_arena *arena = function->arena;
    tw_mlir_writer w = {function,
                        arena,
                        {.arena = arena},
                        {.arena = arena},
                        {.arena = arena},
                        .names = TW_NEW(arena, tw_name, function->value_count),
                        .uses = tw_count_uses(function),
                        .depth = 2,
                        .with_lines = with_lines,
                        .uses_cube = tw_uses_cube(function)};
    tw_append(&w.declarations, TW_ASCEND_FLAGS_LINE "%s\nmodule %s{\n", tw_ascend_flags(function, chip),
              tw_tells_lanes_apart(function) ? "attributes {hivm.disable_auto_tile_and_bind_subblock} " : "");
    tw_text header = {.arena = arena};
    tw_append(&header, "  func.func @%s(%%lock: memref<?xi8>, %%workspace: memref<?xi8>",
              tw_ascend_symbol(arena, function));
    for (int index = 0; index < function->parameters.count; index++)
        tw_append(&header, ", %s", declare_parameter(&w, index));
    tw_append(
        &header,
        ", %%grid0: i32, %%grid1: i32, %%grid2: i32, %%program0: i32, %%program1: i32, %%program2: i32) attributes "
        "{SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = \"local\", mix_mode = \"%s\", "
        "parallel_mode = \"simd\"} {\n",
        w.uses_cube ? "mix" : "aiv");
    tw_write_region(&w, function->body);
    tw_write_op(&w, "return");
    return tw_format(arena, "%s%s%s%s  }\n}\n", w.declarations.data, header.data,
                     w.constants.data ? w.constants.data : "", w.body.data);
}
