/* vendor_ops.c: the ops that have no form in upstream MLIR: hints, events, printing and the ranks. */
#include <stdio.h>
#include <string.h>

#include "ascend/emit/writer.h"
#include "ir/world.h"
#include "passes/library_calls.h"

#define REFUSE(w, ...) tw_fail((w)->arena, TW_ERROR_PROGRAM, (w)->location, __VA_ARGS__)

/* ---- Hints and events ---- */

/* Whether all of `text` is an integer, or with `is_list` integers and commas in brackets. */
static bool is_integers(const char *text, bool is_list) {
    if (is_list && *text++ != '[')
        return false;
    for (;; text++) {
        text += *text == '-';
        size_t digits = strspn(text, "0123456789");
        text += digits;
        if (!digits || !is_list || *text != ',')
            return digits && strcmp(text, is_list ? "]" : "") == 0;
    }
}

static void write_annotation(tw_mlir_writer *w, const tw_op *op) {
    const char *setting = op->attributes.constraints ? op->attributes.constraints : "", *value;
    if (!*setting)
        value = "";
    else if (!strcmp(setting, "true") || !strcmp(setting, "false") || is_integers(setting, true))
        value = TW_SPELL(w, " = %s", setting);
    else
        value = is_integers(setting, false) ? TW_SPELL(w, " = %s : i32", setting)
                                            : TW_SPELL(w, " = %s", tw_mlir_string(w, setting));
    tw_write_op(w, "annotation.mark %s {%s%s} : %s", tw_name_of(w, op->operands[0]),
                tw_mlir_string(w, op->attributes.text), value, tw_mlir_type(w, op->operands[0]->type));
}

static void write_meeting(tw_mlir_writer *w, const char *units, int64_t number) {
    static const char *const cube = " tcube_pipe = <PIPE_ALL>", *const vector = " tvector_pipe = <PIPE_ALL>";
    static const char *const modes[][2] = {
        {"all", "ALL"}, {"all_cube", "ALL_CUBE"}, {"all_vector", "ALL_VECTOR"}, {"all_sub_vector", "ALL_SUB_VECTOR"}};
    for (int mode = 0; mode < TW_COUNT(modes); mode++)
        if (strcmp(units, modes[mode][0]) == 0) {
            tw_write_op(w, "hivm.hir.sync_block[<%s>, %d : index]%s%s", modes[mode][1], (int)number,
                        mode < 2 ? cube : "", mode != 1 ? vector : "");
            return;
        }
    REFUSE(w, "'%s' does not name units that can meet", units);
}

static void write_event(tw_mlir_writer *w, const tw_op *op) {
    static const char pipes[] = "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_FIX ";
    const char *action = op->attributes.text;
    const tw_value *number = op->operands[0];
    if (strcmp(action, "all") == 0) {
        if (number->kind != TW_VALUE_CONSTANT)
            REFUSE(w, "the event_id of sync_block_all must be known at compile time");
        write_meeting(w, op->attributes.constraints, tw_constant_integer(number));
        return;
    }
    char sender[16], from[16], to[16];
    if (sscanf(op->attributes.constraints, "%15s %15s %15s", sender, from, to) != 3 ||
        !tw_is_among(action, "set wait ") || !tw_is_among(sender, "cube vector ") || !tw_is_among(from, pipes) ||
        !tw_is_among(to, pipes))
        REFUSE(w, "an event is \"set\" or \"wait\", with a sender and two pipes");
    bool is_on_cube = (sender[0] == 'c') == (action[0] == 's');
    tw_name flag = tw_write_value(w, "arith.extsi %s : i32 to i64", tw_name_of(w, number));
    tw_write_op(w, "hivm.hir.sync_block_%s[<%s>, <%s>, <%s>] flag = %s", action, is_on_cube ? "CUBE" : "VECTOR", from,
                to, flag);
}

/* ---- Printing ---- */

static void call_debugger(tw_mlir_writer *w, const char *stem, tw_value *const *values, int count,
                          const char *attributes) {
    const char *types = tw_mlir_types(w, values, count);
    tw_name symbol = tw_declare_function(w, stem, TW_SPELL(w, "(%s) attributes {%s}", types, attributes));
    tw_write_op(w, "func.call %s(%s) : (%s) -> ()", symbol, tw_names_of(w, values, count), types);
}

/* ---- The ranks, as Triton-distributed calls ACL SHMEM ---- */

static const char *shmem_type(tw_mlir_writer *w, tw_type type) {
    if (tw_is_float(type) && !tw_is_float8(type))
        return type.scalar == TW_F32 ? "float" : type.scalar == TW_F16 ? "half" : "bfloat16";
    return TW_SPELL(w, "int%d", 8 * tw_element_bytes(type));
}

/* `symbol` follows "aclshmem". */
static const char *shmem_call(tw_mlir_writer *w, const char *symbol, bool is_pure) {
    return TW_SPELL(w,
                    "hivm.hir.custom {hivm.is_distributed, hivm.pipe = #hivm.pipe<PIPE_S>, hivm.tcore_type = "
                    "#hivm.tcore_type<%s>, hivm.vf_mode = #hivm.vf_mode<SIMD>, %ssymbol = \"aclshmem%s\"} "
                    "\"dist.aclshmem%s\"",
                    w->uses_cube ? "CUBE_AND_VECTOR" : "VECTOR", is_pure ? "no_side_effect, " : "", symbol, symbol);
}

/* Upstream ties later loads to a wait with a token. Our waits order every access, which barriers see to. */
static tw_name write_rank_op(tw_mlir_writer *w, const tw_op *op) {
    const char *cell_type = NULL, *element = shmem_type(w, tw_pointee_type(op->operands[0]->type));
    tw_name cell = tw_write_cell(w, op->operands[0], &cell_type), value = tw_name_of(w, op->operands[1]);
    const char *value_type = tw_mlir_element(op->operands[1]->type);
    if (op->opcode == TW_OP_PEER)
        return tw_write_value(w, "%s ins(%s, %s : %s, i32) -> %s", shmem_call(w, TW_SPELL(w, "_ptr_%s", element), true),
                              cell, value, cell_type, tw_mlir_type(w, op->results[0]->type));
    if (tw_is_service(op, TW_SERVICE_SET)) {
        tw_write_op(w, "gpu.barrier");
        tw_write_op(w, "%s ins(%s, %s, %s : %s, %s, i32)", shmem_call(w, TW_SPELL(w, "_%s_p", element), false), cell,
                    value, tw_name_of(w, op->operands[2]), cell_type, value_type);
        return NULL;
    }
    tw_write_value(w, "%s ins(%s, %s, %s : %s, i32, %s) -> i32", shmem_call(w, TW_SPELL(w, "_wait_%s", element), false),
                   cell, tw_name_of(w, tw_integer_constant(w->function, TW_I32, 1)), value, cell_type, value_type);
    tw_write_op(w, "gpu.barrier");
    return value;
}

tw_name tw_write_vendor_op(tw_mlir_writer *w, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_LANE:
        return tw_write_value(w, "arith.trunci %s : i64 to i32",
                              tw_write_value(w, "hivm.hir.get_sub_block_idx -> i64"));
    case TW_OP_RANK: return tw_write_value(w, "%s -> i32", shmem_call(w, "_my_pe", true));
    case TW_OP_RANK_COUNT: return tw_write_value(w, "%s -> i32", shmem_call(w, "_n_pes", true));
    case TW_OP_BARRIER: tw_write_op(w, "gpu.barrier"); return NULL;
    case TW_OP_EVENT: write_event(w, op); return NULL;
    case TW_OP_ANNOTATE:
        if (op->operand_count) /* else it is a flag */
            write_annotation(w, op);
        return NULL;
    case TW_OP_PRINT:
        call_debugger(w, "triton_print", op->operands, op->operand_count,
                      TW_SPELL(w, "hex = %s, prefix = %s", op->attributes.hex ? "true" : "false",
                               tw_mlir_string(w, op->attributes.text)));
        return NULL;
    case TW_OP_ASSERT:
        call_debugger(w, "triton_assert", op->operands, 1,
                      TW_SPELL(w, "msg = %s", tw_mlir_string(w, op->attributes.text)));
        return NULL;
    default:
        if (tw_is_service(op, TW_SERVICE_GRID_BARRIER))
            write_meeting(w, w->uses_cube ? "all" : "all_vector", 0);
        else if (tw_is_service(op, TW_SERVICE_WORLD_BARRIER))
            tw_write_op(w, "%s", shmem_call(w, w->uses_cube ? "_barrier_all" : "x_barrier_all_vec", false));
        else
            return write_rank_op(w, op);
        return NULL;
    }
}
