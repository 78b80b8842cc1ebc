/* operands.c: bind an `assembly` op's tiles to the registers $0, $1, ..., by its constraints and its pack. */
#include <string.h>

#include "cpu/ptx/ptx.h"
#include "passes/passes.h"

typedef struct binder {
    tw_ptx_reader reader;
    const tw_op *op;
    const char *constraints; /* those not yet used */
    int pack;
    int32_t packs;
    bool repeats; /* the elements do not fill whole packs, so each has a pack to itself */
} binder;

static _Noreturn void refuse(const binder *self, const char *reason) {
    tw_fail(self->reader.arena, TW_ERROR_PROGRAM, self->op->location, "inline assembly with the constraints \"%s\": %s",
            self->op->attributes.constraints, reason);
}

static void declare_next(binder *self, bool is_output, tw_value *value_or_null) {
    const char *text = self->constraints + strspn(self->constraints, ", "), *letters = "bchrfld";
    if (!*text || (*text == '=') != is_output)
        refuse(self, "there must be one for each register, outputs first");
    text += strspn(text, "=&");
    const char *letter = *text ? strchr(letters, *text) : NULL;
    if (!letter)
        refuse(self, "each must be one of b, c, h, r, f, l and d");
    self->constraints = text + 1;
    tw_ptx_declare(&self->reader, tw_format(self->reader.arena, "$%d", self->reader.registers.count),
                   (const int[]){1, 16, 16, 32, 32, 64, 64}[letter - letters], value_or_null);
}

/* How many elements share a register. */
static int group_size(const binder *self, int bits) {
    int size = bits == 1 ? 1 : (int)tw_min(self->pack, tw_max(32 / bits, 1));
    if (!tw_is_power_of_two(size) || self->pack % size)
        refuse(self, "`pack` must fill whole registers");
    return size;
}

static tw_value *reshaped(tw_cursor *cursor, tw_value *value, int32_t rows, int32_t columns_or_0) {
    tw_type type = tw_tile_type(tw_element_type(value->type), (int32_t[]){rows, columns_or_0}, columns_or_0 ? 2 : 1);
    return value->type.rank ? tw_emit_reshape(cursor, value, type) : tw_emit_broadcast(cursor, value, type);
}

/* Element `index` of each pack. */
static tw_value *member(const binder *self, tw_value *tile, int index) {
    tw_cursor *cursor = self->reader.cursor;
    if (self->pack == 1 || self->repeats)
        return tile;
    tw_value *operands[] = {reshaped(cursor, tile, self->packs * self->pack, 0),
                            tw_integer_constant(cursor->function, TW_I32, index)};
    return tw_emit(cursor, TW_OP_SLICE, tw_tile_type(tw_element_type(tile->type), &self->packs, 1), operands, 2,
                   &(tw_attributes){.list = {self->pack}});
}

/* The elements of `members[0]`, `members[step]`, ... in turn. Pairs are the quickest to interleave. */
static tw_value *interleaved(const binder *self, tw_value *const *members, int count, int step) {
    tw_cursor *cursor = self->reader.cursor;
    int ways = count % 2 ? count : 2;
    int32_t rows = self->packs * (count / ways);
    tw_value *whole = NULL;
    for (int way = 0; way < ways; way++) {
        tw_value *const *first = members + (ptrdiff_t)way * step;
        tw_value *part = ways == count ? *first : interleaved(self, first, count / ways, step * ways);
        tw_value *operands[] = {whole, reshaped(cursor, part, rows, 1)};
        tw_type type = tw_tile_type(tw_element_type(part->type), (int32_t[]){rows, way + 1}, 2);
        whole = way ? tw_emit(cursor, TW_OP_CONCATENATE, type, operands, 2, &(tw_attributes){.axis = 1}) : operands[1];
    }
    return whole;
}

static void bind_inputs(binder *self) {
    tw_value *parts[TW_PTX_MOST_PARTS];
    for (int index = 0; index < self->op->operand_count; index++) {
        tw_value *tile = tw_resolve(self->op->operands[index]);
        int bits = tw_element_bits(tile->type), size = group_size(self, bits);
        for (int done = 0; done < self->pack; done += size) {
            for (int part = 0; part < size; part++)
                parts[part] = member(self, tile, done + part);
            declare_next(self, false, tw_ptx_pack(self->reader.cursor, parts, size, bits));
        }
    }
}

static void replace_results(binder *self) {
    tw_cursor *cursor = self->reader.cursor;
    tw_value **members = TW_NEW(self->reader.arena, tw_value *, self->pack);
    const tw_ptx_register *next = self->reader.registers.items;
    for (int index = 0; index < self->op->result_count; index++) {
        tw_type type = self->op->results[index]->type;
        int bits = tw_element_bits(type), size = group_size(self, bits);
        tw_scalar scalar = tw_is_pointer(type) ? TW_U64 : type.scalar;
        for (int done = 0; done < self->pack; done++)
            members[done] = tw_ptx_unpack(cursor, next[done / size].value, done % size, bits, scalar);
        next += self->pack / size;
        tw_value *result = self->pack == 1 || self->repeats
                               ? tw_emit_broadcast(cursor, members[0], type)
                               : tw_emit_reshape(cursor, interleaved(self, members, self->pack, 1), type);
        tw_replace(self->op->results[index], tw_is_pointer(type) ? tw_emit_bitcast(cursor, result, type) : result);
    }
}

/* Whether it accesses memory. */
static bool translate(tw_function *function, const tw_op *op, tw_cursor *cursor) {
    enum { LARGEST_PACK = 256 };
    tw_value *const *any = op->operand_count ? op->operands : op->results;
    int64_t elements = op->operand_count + op->result_count ? tw_element_count(any[0]->type) : 1;
    binder self = {.reader = {.cursor = cursor, .arena = function->arena, .at = op->attributes.text},
                   .op = op,
                   .constraints = op->attributes.constraints,
                   .pack = op->attributes.pack,
                   .packs = (int32_t)(elements / op->attributes.pack),
                   .repeats = elements % op->attributes.pack != 0};
    if (self.pack > LARGEST_PACK)
        refuse(&self, "on the CPU, `pack` is at most 256");
    for (int index = 0; index < op->result_count; index++)
        for (int done = 0; done < self.pack; done += group_size(&self, tw_element_bits(op->results[index]->type)))
            declare_next(&self, true, NULL);
    bind_inputs(&self);
    tw_ptx_run(&self.reader);
    replace_results(&self);
    return self.reader.accesses_memory;
}

void tw_translate_ptx(tw_function *function) {
    TW_LIST(tw_op *) translated = {0};
    bool accesses_memory = false;
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_ASSEMBLY)
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        accesses_memory |= translate(function, op, &cursor);
        TW_PUSH(function->arena, translated, op);
    }
    for (int index = 0; index < translated.count; index++)
        tw_remove(translated.items[index]);
    if (translated.count)
        tw_apply_replacements(function);
    if (accesses_memory)
        tw_recover_views(function);
}
