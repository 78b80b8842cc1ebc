/* atomics.c: atomic operations on global memory. gpu/insert_fences.c has added what orders them. */
#include <inttypes.h>

#include "cuda/emitter.h"

static const char *const operations[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};

const char *tw_scope_name(const tw_op *op) {
    return (const char *const[]){"gpu", "cta", "sys"}[op->attributes.scope];
}

/* The operation and type of the instruction, for `length` elements at once; NULL if there is none. */
static const char *native_form(tw_emitter *self, const tw_op *op, int length) {
    tw_type type = op->operands[TW_VIEW_VALUE]->type;
    int width = tw_element_bits(type), kind = op->attributes.atomic;
    if (kind == TW_ATOMIC_ADD && tw_is_float(type)) {
        int words = length * width / 32;
        if (type.scalar == TW_BF16 && !self->gpu->target->has_vector_atomics)
            return NULL;
        return tw_format(self->arena, "add%s%s.%s%s", width == 16 ? ".noftz" : "",
                         length == 1 || words == 1 ? ""
                         : words == 2              ? ".v2"
                                                   : ".v4",
                         tw_number_type(type), width == 16 && length > 1 ? "x2" : "");
    }
    if (width < 32)
        return NULL;
    char letter = kind > TW_ATOMIC_MAX ? 'b' : kind != TW_ATOMIC_ADD && tw_is_signed(type) ? 's' : 'u';
    return tw_format(self->arena, "%s.%c%d", operations[kind], letter, width);
}

/* Both operands are extended to 32 bits. */
static tw_register combine_narrow(tw_ptx *ptx, const tw_op *op, tw_register old, tw_register value,
                                  tw_register expected) {
    int kind = op->attributes.atomic;
    if (kind == TW_ATOMIC_EXCHANGE)
        return value;
    if (kind == TW_ATOMIC_COMPARE_EXCHANGE)
        return tw_choose(ptx, 32, tw_compute(ptx, 1, "setp.eq.u32 %s, %s", old, expected), value, old);
    if (tw_is_float(op->operands[TW_VIEW_VALUE]->type))
        return tw_compute(ptx, 32, "fma.rn.bf16x2 %s, %s, %s", old, tw_compute(ptx, 32, "mov.b32 0x3f80"), value);
    return tw_compute(ptx, 32, "%s.%c32 %s, %s", operations[kind], kind > TW_ATOMIC_MAX ? 'b' : 's', old, value);
}

/* What the hardware lacks is a compare-and-swap loop on the word around the element. */
static void emulate(tw_emitter *self, const tw_op *op, tw_register live, tw_register address, tw_register value,
                    tw_register expected, tw_register result) {
    tw_ptx *ptx = self->ptx;
    int width = tw_element_bits(op->operands[TW_VIEW_VALUE]->type), done = tw_skip_unless(ptx, live),
        again = tw_new_label(ptx);
    char sign = tw_is_signed(op->operands[TW_VIEW_VALUE]->type) ? 's' : 'u';
    tw_register word = tw_compute(ptx, 64, "and.b64 %s, -4", address);
    tw_register shift =
        tw_compute(ptx, 32, "and.b32 %s, 24",
                   tw_compute(ptx, 32, "shl.b32 %s, 3", tw_compute(ptx, 32, "cvt.u32.u64 %s", address)));
    value = tw_compute(ptx, 32, "cvt.%c32.%c%d %s", sign, sign, width, value);
    expected = expected ? tw_compute(ptx, 32, "cvt.%c32.%c%d %s", sign, sign, width, expected) : NULL;
    tw_register seen = tw_compute(ptx, 32, "ld.relaxed.%s.global.b32 [%s]", tw_scope_name(op), word);
    tw_place_label(ptx, again);
    tw_register assumed = tw_compute(ptx, 32, "mov.b32 %s", seen),
                old = tw_compute(ptx, 32, "bfe.%c32 %s, %s, %d", sign, assumed, shift, width);
    tw_register wanted = tw_compute(ptx, 32, "bfi.b32 %s, %s, %s, %d", combine_narrow(ptx, op, old, value, expected),
                                    assumed, shift, width);
    tw_put(ptx, "atom.relaxed.%s.global.cas.b32 %s, [%s], %s, %s", tw_scope_name(op), seen, word, assumed, wanted);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ne.u32 %s, %s", seen, assumed), "bra $L%d", again);
    tw_put(ptx, "cvt.u16.u32 %s, %s", result, old);
    tw_place_label(ptx, done);
}

/* An acquire empties the multiprocessor's L1 cache, even if the result is ignored. Triton's own tests take a lock with
 * no acquire, and rely on that from the exchange with which the last holder gave it up. */
static bool unlocks_with_acquire(const tw_op *op) {
    return op->attributes.atomic >= TW_ATOMIC_EXCHANGE && !op->operands[TW_VIEW_VALUE]->type.rank &&
           op->attributes.ordering == TW_ACQUIRE_RELEASE;
}

static const char *ordering_of(const tw_op *op) {
    bool releases = tw_releases(op) && op->previous && op->previous->attributes.by_atomic;
    bool acquires = tw_acquires(op) ? op->next->attributes.by_atomic : unlocks_with_acquire(op);
    return releases ? acquires ? "acq_rel" : "release" : acquires ? "acquire" : "relaxed";
}

void tw_emit_atomic(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_addresses addresses = tw_address_view(self, op);
    tw_tile values = tw_tile_of(self, addresses.view.value), old = tw_empty_tile(self, &values.layout, values.width);
    tw_register acts = tw_is_first_holder(self, &values.layout);
    uint32_t run_mask = tw_vector_mask(op, op->attributes.vector, &values.layout);
    int length = 1 << __builtin_popcount(run_mask), kind = op->attributes.atomic;
    const char *form = native_form(self, op, length), *ordering = ordering_of(op);
    tw_tile expectations =
        kind == TW_ATOMIC_COMPARE_EXCHANGE ? tw_tile_of(self, addresses.view.expected) : (tw_tile){0};
    TW_EACH_SUBSET (index, values.register_mask & ~run_mask) {
        tw_register expected = expectations.registers ? *tw_element(&expectations, index) : NULL;
        tw_vector given = tw_pack_run(self, &values, index, run_mask), found = tw_new_vector(ptx, length, values.width);
        int64_t constant;
        tw_register address = tw_address_of(self, &addresses, index, &constant),
                    live = tw_both(ptx, acts, tw_is_live(self, &addresses, index, -1));
        for (int word = 0; word < found.count && op->result_count; word++)
            tw_move(ptx, found.width, found.words[word], "0");
        if (!form)
            emulate(self, op, live, tw_compute(ptx, 64, "add.s64 %s, %" PRId64, address, constant), given.text,
                    expected, found.text);
        else if (!op->result_count && kind < TW_ATOMIC_EXCHANGE)
            tw_put_if(ptx, live, "red.%s.%s.global.%s [%s+%" PRId64 "], %s", ordering, tw_scope_name(op), form, address,
                      constant, given.text);
        else
            tw_put_if(ptx, live, "atom.%s.%s.global.%s %s, [%s+%" PRId64 "], %s%s%s", ordering, tw_scope_name(op), form,
                      found.text, address, constant, expected ? expected : "", expected ? ", " : "", given.text);
        if (op->result_count)
            tw_unpack_run(self, &old, index, run_mask, &found);
    }
    if (op->result_count)
        tw_hold(self, op->results[0], old);
}
