/* warpgroup.c: wgmma. Four warps each issue their part of a product, which is done when one of them waits for it. */
#include "machine.h"

enum { CHUNK = 16, DEPTH_BYTES = 32, WARP_ROWS = 16, MAX_ACCUMULATORS = 128, LEFT_REGISTERS = 4 };

/* An operand in shared memory. */
typedef struct shared_matrix {
    uint32_t start, leading, stride, span;
    bool is_transposed; /* M or N is contiguous, not K */
} shared_matrix;

typedef struct product {
    const instruction *in;
    int issuers;
    shared_matrix left[4], right;
    bool accumulates[4];
    double left_sign, right_sign;
} product;

static bool has_left_in_registers(const instruction *in) {
    return in->operands[1].kind == LIST;
}

static shared_matrix decode_descriptor(warp *warp, const operand *from, bool is_transposed) {
    static const uint32_t spans[] = {CHUNK, 128, 64, 32};
    uint64_t bits = uniform(warp, from, ALL_LANES, 64);
    if (bits >> 49 & 7)
        fault(warp, ILLEGAL_INSTRUCTION, "a descriptor with a base offset is not modelled");
    return (shared_matrix){(uint32_t)low_bits(bits, 14) << 4, (uint32_t)low_bits(bits >> 16, 14) << 4,
                           (uint32_t)low_bits(bits >> 32, 14) << 4, spans[bits >> 62], is_transposed};
}

/* The address of element (`outer` along M or N, `k`), by the canonical layouts of the PTX manual. */
static uint32_t locate(shared_matrix m, uint32_t outer, uint32_t k, uint32_t element_bytes) {
    uint32_t along = (m.is_transposed ? outer : k) * element_bytes, across = m.is_transposed ? k : outer;
    bool is_exchanged = m.is_transposed && m.span == CHUNK;
    uint32_t next_span = is_exchanged ? m.stride : m.leading, next_eight = is_exchanged ? m.leading : m.stride;
    return swizzle(
        m.start + along % m.span + along / m.span * next_span + across % 8 * m.span + across / 8 * next_eight, m.span);
}

typedef struct region {
    shared_matrix matrix;
    type type;
    int first, count; /* along M or N */
} region;

/* With `values` NULL, claims the region's bytes. Otherwise reads element (outer, k) into
 * values[outer * outer_step + k * depth_step], and gives the bytes back. */
static void visit(warp *warp, region r, double *values, int outer_step, int depth_step) {
    int size = byte_size(r.type), run = CHUNK / size;
    int step = r.matrix.is_transposed ? outer_step : depth_step;
    for (int outer = 0; outer < r.count; outer += r.matrix.is_transposed ? run : 1) {
        for (int k = 0; k < DEPTH_BYTES / size; k += r.matrix.is_transposed ? 1 : run) {
            uint32_t address = locate(r.matrix, (uint32_t)(r.first + outer), (uint32_t)k, (uint32_t)size);
            if (!values) {
                begin_read(warp, reach_shared(warp, window_of(SHARED) + address, CHUNK, CHUNK), CHUNK);
                continue;
            }
            uint32_t words[CHUNK / 4];
            memcpy(words, warp->block->shared + address, CHUNK);
            for (int i = 0; i < run; i++)
                values[outer * outer_step + k * depth_step + i * step] =
                    decode_element(words[i * size / 4] >> i * size % 4 * 8, r.type);
            end_read(warp, FIRST_MATRIX_UNIT + warp->index / 4, address, CHUNK);
        }
    }
}

static region left_region(const product *p, int member) {
    return (region){p->left[member], p->in->form->types[1], member * WARP_ROWS, WARP_ROWS};
}

static region right_region(const product *p) {
    return (region){p->right, p->in->form->types[2], 0, p->in->form->n};
}

static void check_form(warp *warp, const instruction *in, uint32_t lanes) {
    const form *form = in->form;
    int accumulators = form->n / (form->types[0].id == F16 ? 4 : 2);
    int scales = form->types[0].id == SIGNED ? 0 : 2;
    int transposes = form->types[1].bits != 16 ? 0 : has_left_in_registers(in) ? 1 : 2;
    if (form->type_count != 3 || form->m != 64 || form->n < 8 || form->n > MAX_COLUMNS || form->n % 8 != 0 ||
        form->k * form->types[1].bits != 8 * DEPTH_BYTES || form->types[1].bits != form->types[2].bits ||
        form->types[1].bits > 32 || in->operands[0].count != accumulators ||
        in->operand_count != 4 + scales + transposes ||
        (has_left_in_registers(in) && in->operands[1].count != LEFT_REGISTERS))
        fault(warp, ILLEGAL_INSTRUCTION, "malformed wgmma");
    if (lanes != ALL_LANES || (warp->index | 3) >= warp->block->launch->warp_count)
        fault(warp, ILLEGAL_INSTRUCTION, "wgmma needs four whole warps");
    if (warp->fence_period == 1)
        fault(warp, LAUNCH_FAILED, "the first wgmma has no wgmma.fence before it");
}

static void claim_registers(warp *warp, const operand *list, bool is_accumulator) {
    for (const operand *one = list->items; one < list->items + list->count; one++) {
        if (one->kind == CONSTANT && !is_accumulator)
            continue;
        if (one->kind != REGISTER)
            fault(warp, ILLEGAL_INSTRUCTION, "wgmma needs registers here");
        register_state *state = &warp->states[one->index];
        if (state->written_in == warp->fence_period)
            fault(warp, LAUNCH_FAILED, "a register that wgmma uses was written after the last wgmma.fence");
        if (!is_accumulator || !state->written_in)
            source(warp, one); /* poisons it, or faults if it is another product's accumulator */
        state->written_in = state->written_in ? state->written_in : 1;
        state->accumulating += is_accumulator;
        state->feeding += !is_accumulator;
    }
}

static bool is_set(warp *warp, const instruction *in, int index) {
    return index < in->operand_count && uniform(warp, &in->operands[index], ALL_LANES, 1);
}

static double sign_at(warp *warp, const instruction *in, int index) {
    return index < in->operand_count && (int32_t)uniform(warp, &in->operands[index], ALL_LANES, 32) < 0 ? -1 : 1;
}

static outcome run_multiply(warp *warp, const instruction *in, uint32_t lanes) {
    check_form(warp, in, lanes);
    warpgroup *group = &warp->block->warpgroups[warp->index / 4];
    int member = warp->index % 4, position = warp->products_issued++ - group->finished;
    bool in_registers = has_left_in_registers(in);
    shared_matrix right = decode_descriptor(warp, &in->operands[2], is_set(warp, in, in_registers ? 6 : 7));
    if (position == group->products.count)
        *APPEND(warp, group->products) =
            (product){.in = in, .right = right, .left_sign = sign_at(warp, in, 4), .right_sign = sign_at(warp, in, 5)};
    product *p = &group->products.items[position];
    warp->last_product = in;
    if (p->in != in || p->right.start != right.start)
        fault(warp, LAUNCH_FAILED, "the warps of a warpgroup disagree about a wgmma");
    p->accumulates[member] = is_set(warp, in, 3) != in->operands[3].negated;
    claim_registers(warp, &in->operands[0], true);
    if (in_registers) {
        claim_registers(warp, &in->operands[1], false);
    } else {
        p->left[member] = decode_descriptor(warp, &in->operands[1], is_set(warp, in, 6));
        visit(warp, left_region(p, member), NULL, 0, 0);
    }
    if (p->issuers++ == 0) /* any of the four may be the first, so checking that one is enough */
        visit(warp, right_region(p), NULL, 0, 0);
    warp->block->launch->events++;
    return NEXT;
}

static void finish_part(warp *warp, const product *p, const double *right) {
    const instruction *in = p->in;
    int member = warp->index % 4, depth = in->form->k;
    double left[WARP_ROWS * MAX_DEPTH] = {0};
    if (has_left_in_registers(in)) {
        const uint64_t *registers[LEFT_REGISTERS];
        for (int i = 0; i < LEFT_REGISTERS; i++) {
            const operand *one = &in->operands[1].items[i];
            registers[i] = source(warp, one);
            warp->states[one->index].feeding -= one->kind == REGISTER;
        }
        gather_left(registers, in->form->types[1], WARP_ROWS, depth, left);
    } else {
        visit(warp, left_region(p, member), left, depth, 1);
    }
    for (int i = 0; i < WARP_ROWS * depth; i++)
        left[i] *= p->left_sign * p->right_sign;
    uint64_t *sums[MAX_ACCUMULATORS];
    for (int i = 0; i < in->operands[0].count; i++)
        sums[i] = warp->registers[in->operands[0].items[i].index];
    accumulate_product(in->form, WARP_ROWS, left, right, p->accumulates[member] ? (const uint64_t *const *)sums : NULL,
                       sums);
    for (int i = 0; i < in->operands[0].count; i++)
        warp->states[in->operands[0].items[i].index].accumulating--;
}

static outcome run_wait(warp *warp, const instruction *in, uint32_t lanes) {
    warpgroup *group = &warp->block->warpgroups[warp->index / 4];
    int last_group = warp->product_groups.count - 1 - (int)uniform(warp, &in->operands[0], lanes, 16);
    while (last_group >= 0 && group->finished < warp->product_groups.items[last_group]) {
        product *oldest = group->products.items;
        if (oldest->issuers < 4)
            return STALL;
        double right[MAX_DEPTH * MAX_COLUMNS];
        visit(warp, right_region(oldest), right, 1, oldest->in->form->n);
        for (int member = 0; member < 4; member++)
            finish_part(&warp->block->warps[warp->index / 4 * 4 + member], oldest, right);
        memmove(oldest, oldest + 1, (size_t)--group->products.count * sizeof *oldest);
        group->finished++;
    }
    if (last_group >= 0 && warp->products_awaited < warp->product_groups.items[last_group])
        warp->products_awaited = warp->product_groups.items[last_group];
    observe_agent(warp->block->shadow, warp->index, FIRST_MATRIX_UNIT + warp->index / 4);
    return NEXT;
}

/* ptxas takes a first operand that the next trip computes afresh to be dead at the branch, and gives its registers to
 * other values while the wgmma still reads them. A wait at the top of the next trip is too late. */
void note_overlapped_trip(warp *warp, const instruction *first, const instruction *branch) {
    warp->block->launch->overlapped_trips += LANES;
    for (const instruction *in = first; in < branch; in++) {
        bool is_list = in->operands[0].kind == LIST;
        for (int i = 0; i < (is_list ? in->operands[0].count : 1); i++) {
            const operand *to = is_list ? &in->operands[0].items[i] : &in->operands[0];
            if (to->kind == REGISTER && warp->states[to->index].feeding)
                fault(warp, LAUNCH_FAILED, "a loop branches back while wgmma reads registers that the loop writes");
        }
    }
}

static outcome run_commit(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in, (void)lanes;
    *APPEND(warp, warp->product_groups) = warp->products_issued;
    return NEXT;
}

static outcome run_fence(warp *warp, const instruction *in, uint32_t lanes) {
    (void)in, (void)lanes;
    warp->fence_period++;
    return NEXT;
}

const opcode warpgroup_opcodes[] = {
    {"wgmma.mma_async", run_multiply, 4, WHOLE_WARP | HOPPER},
    {"wgmma.fence", run_fence, 0, UNTYPED_OK | WHOLE_WARP | HOPPER},
    {"wgmma.commit_group", run_commit, 0, UNTYPED_OK | WHOLE_WARP | HOPPER},
    {"wgmma.wait_group", run_wait, 1, UNTYPED_OK | WHOLE_WARP | HOPPER},
    {0},
};
