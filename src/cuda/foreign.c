/* foreign.c: code from elsewhere: library functions, inline PTX, and the driver's printing and assertions. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/emitter.h"
#include "ir/format.h"

bool tw_needs_declaring(tw_emitter *self, const char *name) {
    for (int index = 0; index < self->needs->declared.count; index++)
        if (!strcmp(self->needs->declared.items[index], name))
            return false;
    TW_PUSH(self->arena, self->needs->declared, name);
    return true;
}

/* Opens a block, in which the caller reads `$result`, declared as `result` says, and which it then closes. */
static void open_call(tw_emitter *self, const char *name, const char *result, const tw_register *arguments,
                      const int *widths, int count) {
    tw_ptx *ptx = self->ptx;
    tw_text parameters = {.arena = self->arena}, names = {.arena = self->arena};
    tw_append(&ptx->body, "\t{\n");
    for (int index = 0; index < count; index++) {
        tw_append(&parameters, "%s.param .b%d $argument%d", index ? ", " : "", widths[index], index);
        tw_append(&names, "%s$argument%d", index ? ", " : "", index);
        tw_put(ptx, ".param .b%d $argument%d", widths[index], index);
        tw_put(ptx, "st.param.b%d [$argument%d], %s", widths[index], index, arguments[index]);
    }
    if (tw_needs_declaring(self, name))
        tw_append(&ptx->declarations, ".extern .func %s%s(%s);\n",
                  result ? tw_format(self->arena, "(%s) ", result) : "", name, count ? parameters.data : "");
    if (result)
        tw_put(ptx, "%s", result);
    tw_put(ptx, "call %s%s, (%s)", result ? "($result), " : "", name, count ? names.data : "");
}

/* `result_width` is 0 for a function that returns nothing. */
static tw_register call(tw_emitter *self, const char *name, int result_width, const tw_register *arguments,
                        const int *widths, int count) {
    open_call(self, name, result_width ? tw_format(self->arena, ".param .b%d $result", result_width) : NULL, arguments,
              widths, count);
    tw_register result =
        result_width ? tw_compute(self->ptx, result_width, "ld.param.b%d [$result]", result_width) : NULL;
    tw_append(&self->ptx->body, "\t}\n");
    return result;
}

/* As in CUDA C: narrow integers travel in 32 bits, and several results are a struct. */
static void call_library(tw_emitter *self, const tw_op *op, tw_register *arguments, const tw_tile *results) {
    tw_ptx *ptx = self->ptx;
    int *widths = TW_NEW(self->arena, int, op->operand_count), *offsets = TW_NEW(self->arena, int, op->result_count);
    for (int index = 0; index < op->operand_count; index++) {
        tw_type type = op->operands[index]->type;
        char sign = tw_is_signed(type) ? 's' : 'u';
        widths[index] = (int)tw_max(tw_element_bits(type), 32);
        if (tw_element_bits(type) < 32)
            arguments[index] =
                tw_compute(ptx, 32, "cvt.%c32.%c%d %s", sign, sign, tw_element_bits(type), arguments[index]);
    }
    int size = 0, alignment = 1;
    for (int index = 0; index < op->result_count; index++) {
        int bytes = results[index].width / 8;
        offsets[index] = (int)tw_round_up(size, bytes);
        size = offsets[index] + bytes;
        alignment = (int)tw_max(alignment, bytes);
    }
    const char *result = op->result_count > 1 ? tw_format(self->arena, ".param .align %d .b8 $result[%d]", alignment,
                                                          (int)tw_round_up(size, alignment))
                                              : tw_format(self->arena, ".param .b%d $result", size > 4 ? 64 : 32);
    open_call(self, op->attributes.text, op->result_count ? result : NULL, arguments, widths, op->operand_count);
    for (int index = 0; index < op->result_count; index++)
        if (op->result_count == 1 && size < 4)
            tw_put(ptx, "cvt.u16.u32 %s, %s", results->registers[0], tw_compute(ptx, 32, "ld.param.b32 [$result]"));
        else
            tw_put(ptx, "ld.param.b%d %s, [$result+%d]", results[index].width, results[index].registers[0],
                   offsets[index]);
    tw_append(&ptx->body, "\t}\n");
}

/* Every thread makes a pure call. Any other is made by one. */
void tw_emit_extern(tw_emitter *self, const tw_op *op) {
    bool is_single = !op->attributes.is_pure && !self->is_divergent;
    tw_register *arguments = TW_NEW(self->arena, tw_register, op->operand_count);
    tw_tile *results = TW_NEW(self->arena, tw_tile, op->result_count);
    for (int index = 0; index < op->operand_count; index++)
        arguments[index] = tw_scalar_of(self, op->operands[index]);
    for (int index = 0; index < op->result_count; index++)
        results[index] = tw_fresh_tile(self, &(tw_layout){0}, tw_element_bits(op->results[index]->type));
    int done = tw_skip_unless(self->ptx, is_single ? tw_is_leader(self) : NULL);
    call_library(self, op, arguments, results);
    tw_place_label(self->ptx, done);
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], results[index]);
}

static const char *c_type(tw_emitter *self, const tw_op *op, tw_type type) {
    if (tw_element_bits(type) < 32)
        tw_fail(self->arena, TW_ERROR_UNSUPPORTED, op->location, "the library function %s cannot take or return %s",
                op->attributes.text, tw_type_name(self->arena, tw_element_type(type)));
    if (tw_is_pointer(type) || !tw_is_float(type))
        return tw_element_bits(type) == 32 ? "int" : "long long";
    return type.scalar == TW_F32 ? "float" : "double";
}

static void define_wrapper(tw_emitter *self, const tw_op *op) {
    tw_text parameters = {.arena = self->arena}, names = {.arena = self->arena};
    for (int index = 0; index < op->operand_count; index++) {
        tw_append(&parameters, "%s%s x%d", index ? ", " : "", c_type(self, op, op->operands[index]->type), index);
        tw_append(&names, "%sx%d", index ? ", " : "", index);
    }
    const char *result = c_type(self, op, op->results[0]->type), *name = op->attributes.text;
    tw_append(&self->needs->library, "extern \"C\" __device__ %s __nv_%s(%s);\n", result, name, parameters.data);
    tw_append(&self->needs->library, "extern \"C\" __device__ %s tw_%s(%s) { return __nv_%s(%s); }\n", result, name,
              parameters.data, name, names.data);
}

/* Library functions on 32 bits that are one instruction, and so need no library. */
static const struct {
    const char *name, *instruction;
    int count;
} instructions[] = {{"rintf", "cvt.rni.f32.f32", 1},
                    {"nearbyintf", "cvt.rni.f32.f32", 1},
                    {"truncf", "cvt.rzi.f32.f32", 1},
                    {"popc", "popc.b32", 1},
                    {"clz", "clz.b32", 1},
                    {"brev", "brev.b32", 1},
                    {"fast_sinf", "sin.approx.f32", 1},
                    {"fast_cosf", "cos.approx.f32", 1},
                    {"fast_log2f", "lg2.approx.f32", 1},
                    {"fast_tanhf", "tanh.approx.f32", 1},
                    {"frcp_rn", "rcp.rn.f32", 1},
                    {"float2int_rn", "cvt.rni.s32.f32", 1},
                    {"fast_fdividef", "div.approx.f32", 2}};

static bool is_named(const tw_op *op, const char *name, int count) {
    for (int index = 0; index < op->operand_count; index++)
        if (tw_element_bits(op->operands[index]->type) != 32)
            return false;
    return op->operand_count == count && tw_element_bits(op->results[0]->type) == 32 &&
           !strcmp(op->attributes.text, name);
}

static const char *instruction_for(const tw_op *op) {
    for (int index = 0; index < TW_COUNT(instructions); index++)
        if (is_named(op, instructions[index].name, instructions[index].count))
            return instructions[index].instruction;
    return NULL;
}

bool tw_expands_inline(const tw_op *call) {
    return instruction_for(call) || is_named(call, "fast_expf", 1) || is_named(call, "expf", 1);
}

tw_register tw_emit_call(tw_emitter *self, const tw_op *op, const tw_register *operands) {
    const char *name = op->attributes.text;
    int count = op->operand_count, width = tw_element_bits(op->results[0]->type),
        *widths = TW_NEW(self->arena, int, count);
    if (is_named(op, "fast_expf", 1))
        return tw_emit_function(self, TW_OP_EXP2, tw_compute(self->ptx, 32, "mul.rn.f32 %s, 0f3FB8AA3B", operands[0]));
    if (is_named(op, "expf", 1))
        return tw_emit_precise_exp(self->ptx, operands[0]);
    if (instruction_for(op))
        return tw_compute(self->ptx, 32, "%s %s%s%s", instruction_for(op), operands[0], count > 1 ? ", " : "",
                          count > 1 ? operands[1] : "");
    for (int index = 0; index < count; index++)
        widths[index] = tw_element_bits(op->operands[index]->type);
    if (tw_needs_declaring(self, tw_format(self->arena, "__nv_%s", name)))
        define_wrapper(self, op);
    return call(self, tw_format(self->arena, "tw_%s", name), width, operands, widths, count);
}

/* ---- Inline PTX ---- */

typedef struct bindings {
    tw_emitter *emitter;
    const tw_op *op;
    const char *constraints; /* those not yet used */
    TW_LIST(tw_register) registers;
} bindings;

static _Noreturn void refuse_assembly(const bindings *self, const char *reason) {
    tw_fail(self->emitter->arena, TW_ERROR_PROGRAM, self->op->location,
            "inline assembly with the constraints \"%s\": %s", self->op->attributes.constraints, reason);
}

/* The width of the register that the next constraint asks for. */
static int next_constraint(bindings *self, bool is_output) {
    const char *text = self->constraints + strspn(self->constraints, ", ");
    if ((*text == '=') != is_output)
        refuse_assembly(self, "there must be one for each register, outputs first");
    text += strspn(text, "=&");
    const char *letters = "bchrfld", *letter = *text ? strchr(letters, *text) : NULL;
    if (!letter)
        refuse_assembly(self,
                        *text ? "each must be one of b, c, h, r, f, l and d" : "there must be one for each register");
    self->constraints = text + 1;
    return (const int[]){1, 16, 16, 32, 32, 64, 64}[letter - letters];
}

static tw_register resized(const bindings *self, tw_register value, int from, int to) {
    tw_ptx *ptx = self->emitter->ptx;
    if (!strcmp(tw_bits_type(from), tw_bits_type(to)))
        return value;
    if (from == 1)
        return tw_choose(ptx, to, value, "1", "0");
    if (to == 1)
        return tw_compute(ptx, 1, "setp.ne.b%d %s, 0", from, value);
    return tw_compute(ptx, to, "cvt.u%d.u%d %s", (int)tw_max(to, 16), from, value);
}

/* How many elements share a register. */
static int group_size(const bindings *self, int width) {
    int pack = self->op->attributes.pack, size = width == 1 ? 1 : (int)tw_min(pack, tw_max(32 / width, 1));
    if (!tw_is_power_of_two(size) || pack % size)
        refuse_assembly(self, "`pack` must fill whole registers");
    return size;
}

static void write_assembly(const bindings *self) {
    tw_text *body = &self->emitter->ptx->body;
    tw_append(body, "\t{\n");
    for (const char *text = self->op->attributes.text; *text; text++) {
        bool is_braced = text[0] == '$' && text[1] == '{';
        if (text[0] != '$' || !isdigit((unsigned char)text[1 + is_braced])) {
            text += text[0] == '$' && text[1] == '$';
            tw_append_bytes(body, text, 1);
            continue;
        }
        char *end;
        long position = strtol(text + 1 + is_braced, &end, 10);
        if (position >= self->registers.count)
            refuse_assembly(self, "the text names an operand past the last");
        tw_append(body, "%s", self->registers.items[position]);
        text = is_braced && strchr(end, '}') ? strchr(end, '}') : end - 1;
    }
    tw_append(body, "\n\t}\n");
}

static void assemble_pack(tw_emitter *emitter, const tw_op *op, const tw_tile *operands, tw_tile *results, int first) {
    bindings self = {emitter, op, op->attributes.constraints, {0}};
    int pack = op->attributes.pack, *widths = TW_NEW(emitter->arena, int, (size_t)pack * op->result_count);
    tw_register parts[4];
    for (int index = 0; index < op->result_count; index++)
        for (int done = 0; done < pack; done += group_size(&self, results[index].width)) {
            int width = widths[self.registers.count] = next_constraint(&self, true);
            TW_PUSH(emitter->arena, self.registers, tw_new_register(emitter->ptx, width));
        }
    for (int index = 0; index < op->operand_count; index++) {
        int width = operands[index].width, size = group_size(&self, width);
        for (int done = 0; done < pack; done += size) {
            for (int part = 0; part < size; part++)
                parts[part] = operands[index].registers[(first + done + part) % operands[index].count];
            tw_register packed =
                resized(&self, tw_pack(emitter->ptx, parts, size, width), size * width, next_constraint(&self, false));
            TW_PUSH(emitter->arena, self.registers, packed);
        }
    }
    write_assembly(&self);
    TW_CHECK(emitter->arena, self.registers.items || !op->result_count);
    for (int index = 0, position = 0; index < op->result_count; index++) {
        int width = results[index].width, size = group_size(&self, width);
        for (int done = 0; done < pack; done += size, position++) {
            tw_unpack(emitter->ptx, resized(&self, self.registers.items[position], widths[position], size * width),
                      parts, size, width);
            for (int part = 0; part < size && first + done + part < results[index].count; part++)
                results[index].registers[first + done + part] = parts[part];
        }
    }
}

void tw_emit_assembly(tw_emitter *self, const tw_op *op) {
    tw_layout layout = tw_working_layout(op);
    tw_tile *operands = tw_operand_tiles(self, op), *results = TW_NEW(self->arena, tw_tile, op->result_count);
    for (int index = 0; index < op->result_count; index++)
        results[index] = tw_empty_tile(self, &layout, tw_element_bits(op->results[index]->type));
    for (int first = 0; first < tw_register_count(&layout); first += op->attributes.pack)
        assemble_pack(self, op, operands, results, first);
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], results[index]);
}

/* ---- Printing and assertions ---- */

tw_register tw_string_address(tw_emitter *self, const char *text) {
    int label = tw_new_label(self->ptx);
    tw_append(&self->ptx->declarations, ".global .align 1 .b8 $string%d[%zu] = {", label, strlen(text) + 1);
    for (; *text; text++)
        tw_append(&self->ptx->declarations, "%d, ", (unsigned char)*text);
    tw_append(&self->ptx->declarations, "0};\n");
    return tw_compute(self->ptx, 64, "cvta.global.u64 %s", tw_compute(self->ptx, 64, "mov.u64 $string%d", label));
}

enum { MAX_PRINTED = TW_MAX_RANK + 3 + TW_MAX_FORMATTED };

/* Every argument of vprintf takes 8 bytes here. */
static void call_vprintf(tw_emitter *self, tw_register format, const tw_register *arguments, int count) {
    tw_ptx *ptx = self->ptx;
    if (tw_needs_declaring(self, "$printed"))
        tw_append(&ptx->prologue, "\t.local .align 8 .b8 $printed[%d];\n", 8 * MAX_PRINTED);
    tw_register buffer = tw_compute(ptx, 64, "mov.u64 $printed");
    for (int index = 0; index < count; index++)
        tw_put(ptx, "st.local.b64 [%s+%d], %s", buffer, 8 * index, arguments[index]);
    call(self, "vprintf", 32, (tw_register[]){format, tw_compute(ptx, 64, "cvta.local.u64 %s", buffer)},
         (int[]){64, 64}, 2);
}

static tw_register printable(tw_ptx *ptx, tw_type type, bool hex, tw_register value) {
    int width = tw_element_bits(type);
    if (width == 1)
        return tw_choose(ptx, 64, value, "1", "0");
    if (width == 64)
        return value;
    if (hex || !tw_is_float(type))
        return tw_compute(ptx, 64, tw_is_signed(type) && !hex ? "cvt.s64.s%d %s" : "cvt.u64.u%d %s", width, value);
    return tw_compute(ptx, 64, "cvt.f64.f32 %s",
                      width == 32 ? value : tw_compute(ptx, 32, "cvt.f32.%s %s", tw_number_type(type), value));
}

static const char *print_format(tw_emitter *self, const tw_op *op, int operand) {
    tw_text format = {.arena = self->arena};
    tw_append(&format, "pid (%%llu, %%llu, %%llu)");
    if (op->attributes.is_format && !(op->operand_count && op->operands[0]->type.rank))
        return tw_format(self->arena, "%s %s\n", format.data, op->attributes.text);
    if (!op->operand_count)
        return tw_format(self->arena, "%s%%s\n", format.data);
    tw_type type = op->operands[operand]->type;
    tw_append(&format, " idx (");
    for (int axis = 0; axis < type.rank; axis++)
        tw_append(&format, "%s%%%zullu", axis ? ", " : "",
                  strlen(tw_format(self->arena, "%d", op->attributes.list[axis] - 1)));
    if (op->attributes.is_format)
        return tw_format(self->arena, "%s) %s\n", format.data, op->attributes.text);
    tw_append(&format, ")%%s");
    if (op->operand_count > 1)
        tw_append(&format, "(operand %d) ", operand);
    if (op->attributes.hex)
        tw_append(&format, "0x%%0%dllx\n", (tw_element_bits(type) + 3) / 4);
    else
        tw_append(&format, "%s\n",
                  tw_is_pointer(type)  ? "0x%llx"
                  : tw_is_float(type)  ? "%f"
                  : tw_is_signed(type) ? "%lld"
                                       : "%llu");
    return format.data;
}

/* The prefix, with one space before it and, if values follow, one colon after. */
static const char *print_label(tw_emitter *self, const tw_op *op) {
    const char *label = op->attributes.text + (op->attributes.text[0] == ' ');
    if (!op->operand_count)
        return tw_format(self->arena, " %s", label);
    int length = (int)strlen(label);
    length -= length && label[length - 1] == ' ';
    length -= length && label[length - 1] == ':';
    return tw_format(self->arena, "%s%.*s: ", length ? " " : "", length, label);
}

/* The op's `list` holds the shape from before padding. */
void tw_emit_print(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_type type = op->operand_count ? op->operands[0]->type : tw_scalar_type(TW_BOOL);
    tw_layout layout = tw_working_layout(op);
    tw_tile *tiles = tw_operand_tiles(self, op);
    tw_register arguments[MAX_PRINTED], is_first = tw_is_first_holder(self, &layout);
    for (int axis = 0; axis < 3; axis++)
        arguments[axis] = tw_compute(ptx, 64, "cvt.u64.u32 %s", tw_program_id(self, axis));
    arguments[3 + type.rank] = tw_string_address(self, print_label(self, op));
    bool is_format = op->attributes.is_format;
    for (int operand = 0; operand < (is_format ? 1 : tw_max(op->operand_count, 1)); operand++) {
        tw_register format = tw_string_address(self, print_format(self, op, operand));
        TW_EACH_SUBSET (index, tw_register_mask(&layout)) {
            tw_register prints = is_first;
            for (int axis = 0; axis < type.rank; axis++) {
                uint32_t mask = tw_axis_mask(type, axis);
                tw_register coordinate = tw_compute(ptx, 32, "add.s32 %s, %u", tw_thread_bits(self, &layout, mask),
                                                    tw_extract_bits(index, mask));
                prints = tw_both(ptx, prints,
                                 tw_compute(ptx, 1, "setp.lt.u32 %s, %d", coordinate, op->attributes.list[axis]));
                arguments[3 + axis] = tw_compute(ptx, 64, "cvt.u64.u32 %s", coordinate);
            }
            int done = tw_skip_unless(ptx, prints);
            for (int each = 0; is_format && each < op->operand_count; each++)
                arguments[3 + type.rank + each] = *tw_element(&tiles[each], index);
            if (op->operand_count && !is_format)
                arguments[4 + type.rank] = printable(ptx, op->operands[operand]->type, op->attributes.hex,
                                                     *tw_element(&tiles[operand], index));
            call_vprintf(self, format, arguments,
                         3 + type.rank + (is_format ? op->operand_count : 1 + (op->operand_count > 0)));
            tw_place_label(ptx, done);
        }
    }
}

void tw_emit_assert(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_tile tile = tw_tile_of(self, op->operands[0]);
    tw_register holds = NULL;
    for (int slot = 0; slot < tile.count; slot++)
        holds = tw_both(ptx, holds, tile.registers[slot]);
    int done = tw_skip_unless(
        ptx, tw_both(ptx, tw_compute(ptx, 1, "not.pred %s", holds), tw_is_first_holder(self, &tile.layout)));
    tw_register arguments[5] = {tw_string_address(self, op->attributes.text)};
    arguments[1] = tw_string_address(self, op->location.file ? op->location.file : "unknown");
    arguments[2] = tw_compute(ptx, 32, "mov.b32 %d", op->location.line);
    arguments[3] = tw_string_address(self, self->gpu->function->name);
    arguments[4] = tw_compute(ptx, 64, "mov.b64 1");
    call(self, "__assertfail", 0, arguments, (int[]){64, 64, 32, 64, 64}, 5);
    tw_place_label(ptx, done);
}
