/* mathematics.c: the f32 functions that are expanded inline.
 *
 * exp and exp2 are the hardware's, as in Triton, where only exp2 flushes results below 2^-126 to zero. The others are
 * within 2 ulp everywhere. Their polynomials are minimax fits, highest power first, on the intervals in the comments.
 */
#include <inttypes.h>
#include <math.h>

#include "cuda/emitter.h"

enum { ANGLES_AT_ONCE = 4, FURTHEST_PARTNER = 64 /* ops */, LARGE_ANGLE = 1 << 17 };

static const char *literal(tw_ptx *ptx, double number) {
    return tw_format(ptx->arena, "0f%08" PRIX64, tw_encode_float(TW_F32, number));
}

static tw_register times(tw_ptx *ptx, tw_register first, tw_register second) {
    return tw_compute(ptx, 32, "mul.rn.f32 %s, %s", first, second);
}

static tw_register fused(tw_ptx *ptx, tw_register first, tw_register second, tw_register addend) {
    return tw_compute(ptx, 32, "fma.rn.f32 %s, %s, %s", first, second, addend);
}

static tw_register polynomial(tw_ptx *ptx, tw_register x, const float *coefficients, int count) {
    tw_register sum = literal(ptx, coefficients[0]);
    for (int index = 1; index < count; index++)
        sum = fused(ptx, x, sum, literal(ptx, coefficients[index]));
    return sum;
}

static tw_register power_of_two(tw_ptx *ptx, tw_register x) {
    return tw_compute(ptx, 32, "ex2.approx.ftz.f32 %s", x);
}

static tw_register choose_below(tw_ptx *ptx, tw_register x, double limit, tw_register below, tw_register otherwise) {
    return tw_choose(ptx, 32, tw_compute(ptx, 1, "setp.ltu.f32 %s, %s", x, literal(ptx, limit)), below, otherwise);
}

/* The register bits along which the tile's elements are the same register. */
static uint32_t repeated_bits(const tw_tile *tile) {
    uint32_t repeated = tile->register_mask;
    for (uint32_t rest = repeated; rest; rest &= rest - 1)
        TW_EACH_SUBSET (index, tile->register_mask)
            if (*tw_element(tile, index) != *tw_element(tile, index & ~tw_lowest_bit(rest)))
                repeated &= ~tw_lowest_bit(rest);
    return repeated;
}

/* These are the steps of `div.full`, which scales both operands so that the reciprocal is a normal number. ptxas tries
 * each scale on each dividend under a predicate; choosing it once halves the work, and keeps every bit. */
bool tw_divide_by_shared(tw_emitter *self, const tw_op *op, tw_tile *result) {
    tw_ptx *ptx = self->ptx;
    const tw_tile *tiles = tw_operand_tiles(self, op);
    uint32_t repeated = repeated_bits(&tiles[1]);
    if (!repeated || tw_uniform_constant(op->operands[1]))
        return false;
    TW_EACH_SUBSET (first, result->register_mask & ~repeated) {
        tw_register divisor = *tw_element(&tiles[1], first), size = tw_compute(ptx, 32, "abs.f32 %s", divisor);
        tw_register is_huge = tw_compute(ptx, 1, "setp.gt.f32 %s, %s", size, literal(ptx, 0x1p126));
        tw_register scale = choose_below(ptx, size, 0x1p-126, literal(ptx, 0x1p24),
                                         tw_choose(ptx, 32, is_huge, literal(ptx, 0.25), literal(ptx, 1)));
        tw_register reciprocal = tw_compute(ptx, 32, "rcp.approx.ftz.f32 %s", times(ptx, divisor, scale));
        TW_EACH_SUBSET (offset, repeated)
            *tw_element(result, first | offset) = tw_compute(
                ptx, 32, "mul.f32 %s, %s", times(ptx, *tw_element(&tiles[0], first | offset), scale), reciprocal);
    }
    return true;
}

/* The library's expf: 2^n * 2^f, where n + f = x * log2(e). Rounding that product as a whole would cost up to 60 ulp,
 * so n is taken off inside the multiplication, and the constant comes in two parts. */
tw_register tw_emit_precise_exp(tw_ptx *ptx, tw_register x) {
    /* Adding this leaves an integer with the exponent's bias in the low bits. n is kept from -126 to 126, so that 2^n
     * is a normal number, by mapping that range to the one at which an instruction can saturate. */
    double bias = 0x1.8p23 + 127;
    tw_register shifter = literal(ptx, bias), high = literal(ptx, M_LOG2E);
    tw_register share =
        tw_compute(ptx, 32, "fma.rn.sat.f32 %s, %s, %s", x, literal(ptx, M_LOG2E / 252), literal(ptx, 0.5));
    tw_register shifted =
        tw_compute(ptx, 32, "fma.rm.f32 %s, %s, %s", share, literal(ptx, 252), literal(ptx, bias - 126));
    tw_register fraction = fused(ptx, x, high, tw_compute(ptx, 32, "sub.rn.f32 %s, %s", shifter, shifted));
    fraction = fused(ptx, x, literal(ptx, M_LOG2E - (float)M_LOG2E), fraction);
    return times(ptx, power_of_two(ptx, fraction), tw_compute(ptx, 32, "shl.b32 %s, 23", shifted));
}

static tw_register logarithm(tw_ptx *ptx, tw_register x, bool is_binary) {
    /* (log(1 + f) - f) / f^2 from -1/3 to 1/3 */
    static const float tail[] = {-1.331004947e-01F, 1.400487274e-01F,  -1.207863167e-01F,
                                 1.400113106e-01F,  -1.668945551e-01F, 2.001075000e-01F,
                                 -2.499950975e-01F, 3.333320916e-01F,  -5.000000000e-01F};
    tw_register is_tiny = tw_compute(ptx, 1, "setp.lt.f32 %s, 0f00800000", x);
    tw_register normal = tw_choose(ptx, 32, is_tiny, times(ptx, x, literal(ptx, 0x1p23)), x);
    tw_register excess =
        tw_compute(ptx, 32, "and.b32 %s, 0xff800000", tw_compute(ptx, 32, "sub.s32 %s, 0x3f2aaaab", normal));
    tw_register f =
        tw_compute(ptx, 32, "sub.rn.f32 %s, 0f3F800000", tw_compute(ptx, 32, "sub.s32 %s, %s", normal, excess));
    tw_register exponent = fused(ptx, tw_compute(ptx, 32, "cvt.rn.f32.s32 %s", excess), literal(ptx, 0x1p-23),
                                 tw_choose(ptx, 32, is_tiny, literal(ptx, -23), literal(ptx, 0)));
    tw_register curve = times(ptx, polynomial(ptx, f, tail, TW_COUNT(tail)), f), result;
    if (is_binary) {
        /* What rounding takes from the leading sum joins the small terms, as does what f32 lacks of log2(e). */
        tw_register high = literal(ptx, M_LOG2E), low = literal(ptx, M_LOG2E - (float)M_LOG2E);
        tw_register leading = fused(ptx, f, high, exponent);
        tw_register lost = fused(ptx, f, high, tw_compute(ptx, 32, "sub.rn.f32 %s, %s", exponent, leading));
        result = tw_compute(ptx, 32, "add.rn.f32 %s, %s", leading, fused(ptx, fused(ptx, curve, high, low), f, lost));
    } else {
        result = fused(ptx, exponent, literal(ptx, M_LN2), fused(ptx, curve, f, f));
    }
    /* The hardware's logarithm is exact for all that is not positive and finite. */
    tw_register is_ordinary = tw_compute(ptx, 1, "setp.lt.u32 %s, 0x7f7fffff", tw_compute(ptx, 32, "sub.s32 %s, 1", x));
    return tw_choose(ptx, 32, is_ordinary, result, tw_compute(ptx, 32, "lg2.approx.ftz.f32 %s", normal));
}

static tw_register hyperbolic_tangent(tw_ptx *ptx, tw_register x) {
    /* (tanh(x) / x - 1) / x^2, in x^2, up to x = 0.6 */
    static const float tail[] = {-5.910618231e-03F, 2.080980688e-02F, -5.378813297e-02F, 1.333197802e-01F,
                                 -3.333330154e-01F};
    tw_register size = tw_compute(ptx, 32, "abs.f32 %s", x), square = times(ptx, x, x);
    tw_register near = fused(ptx, times(ptx, polynomial(ptx, square, tail, TW_COUNT(tail)), square), size, size);
    tw_register sum = tw_compute(ptx, 32, "add.rn.f32 %s, 0f3F800000",
                                 power_of_two(ptx, times(ptx, size, literal(ptx, 2 * M_LOG2E))));
    tw_register far = fused(ptx, tw_compute(ptx, 32, "rcp.approx.ftz.f32 %s", sum), literal(ptx, -2), literal(ptx, 1));
    return tw_compute(ptx, 32, "copysign.f32 %s, %s", x, choose_below(ptx, size, 0.6, near, far));
}

static tw_register error_function(tw_ptx *ptx, tw_register x) {
    /* erf(x) / x - 1, in x^2, up to x = 1; and log2(erfc(x)) from 1 to 4 */
    static const float inner[] = {7.889119297e-05F, -8.020841051e-04F, 5.189535208e-03F, -2.685444430e-02F,
                                  1.128360033e-01F, -3.761262596e-01F, 1.283791661e-01F};
    static const float outer[] = {2.404698607e-04F,  -3.982706461e-03F, 3.046030737e-02F, -1.466357410e-01F,
                                  -9.230105281e-01F, -1.624665618e+00F, -8.228865336e-04F};
    tw_register size = tw_compute(ptx, 32, "abs.f32 %s", x),
                bounded = tw_compute(ptx, 32, "min.f32 %s, 0f40800000", size);
    tw_register near = fused(ptx, polynomial(ptx, times(ptx, x, x), inner, TW_COUNT(inner)), size, size);
    tw_register far = tw_compute(ptx, 32, "sub.rn.f32 0f3F800000, %s",
                                 power_of_two(ptx, polynomial(ptx, bounded, outer, TW_COUNT(outer))));
    return tw_compute(ptx, 32, "copysign.f32 %s, %s", x, choose_below(ptx, size, 1, near, far));
}

/* Row k is 2^(8k) * 2 / pi modulo 4, as the sum of two doubles. */
static const double quarter_turns[][2] = {
    {0x1.45f306dc9c883p-1, -0x1.6b01ec5417056p-55}, {0x1.7cc1b727220a9p+1, 0x1.3f84eafa3ea6ap-53},
    {0x1.836e4e44152a0p+0, -0x1.ec54170565912p-55}, {0x1.b727220a94fe1p+1, 0x1.d5f47d4d37703p-54},
    {0x1.27220a94fe13bp+1, -0x1.05c1596447e49p-53}, {0x1.220a94fe13abfp+1, -0x1.c1596447e493bp-53},
    {0x1.529fc2757d1f5p-4, 0x1.a6ee06db14acdp-59},  {0x1.29fc2757d1f53p+0, 0x1.377036d8a5665p-54},
    {0x1.fc2757d1f534ep+0, -0x1.1f924eb53361ep-55}, {0x1.3abe8fa9a6ee0p-3, 0x1.b6c52b3278872p-57},
    {0x1.abe8fa9a6ee07p+1, -0x1.275a99b0ef1bfp-54}, {0x1.e8fa9a6ee06dbp+1, 0x1.4acc9e21c8210p-55},
    {0x1.f534ddc0db629p+0, 0x1.664f10e4107f9p-54},  {0x1.34ddc0db6295ap+0, -0x1.b0ef1bef806bap-54}};

/* An angle as a number of quarter turns, of which only the low bits count, and the rest. */
typedef struct angle {
    tw_register quadrant, rest;
} angle;

/* Cody and Waite's way, with pi / 2 in three parts. */
static angle reduce_small_angle(tw_ptx *ptx, tw_register x) {
    static const float parts[] = {0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
    tw_register shifter = literal(ptx, 0x1.8p23), shifted = fused(ptx, x, literal(ptx, M_2_PI), shifter);
    tw_register turns = tw_compute(ptx, 32, "sub.rn.f32 %s, %s", shifted, shifter);
    for (int index = 0; index < TW_COUNT(parts); index++)
        x = fused(ptx, turns, literal(ptx, -parts[index]), x);
    return (angle){shifted, x};
}

/* A large x is an integer times 2^(8k), so whole turns can be dropped from the constant beforehand, and the reduction
 * is exact for every float. It works in f64, which most GPUs are slow at. */
static angle reduce_any_angle(tw_emitter *self, tw_register x) {
    tw_ptx *ptx = self->ptx;
    if (tw_needs_declaring(self, "$quarter_turns")) {
        tw_append(&ptx->declarations, ".const .align 16 .b64 $quarter_turns[%d] = {", 2 * TW_COUNT(quarter_turns));
        for (int index = 0; index < 2 * TW_COUNT(quarter_turns); index++)
            tw_append(&ptx->declarations, "%s0x%" PRIx64, index ? ", " : "",
                      tw_encode_float(TW_F64, quarter_turns[index / 2][index % 2]));
        tw_append(&ptx->declarations, "};\n");
    }
    tw_register exponent = tw_compute(ptx, 32, "sub.s32 %s, 150", tw_compute(ptx, 32, "bfe.u32 %s, 23, 8", x));
    tw_register row = tw_compute(ptx, 32, "shr.u32 %s, 3", tw_compute(ptx, 32, "max.s32 %s, 0", exponent));
    tw_register scale = tw_compute(ptx, 32, "mad.lo.s32 %s, %d, 0x3f800000", row, -(8 << 23));
    tw_register whole = tw_compute(ptx, 64, "cvt.f64.f32 %s", times(ptx, x, scale));
    tw_register high = tw_new_register(ptx, 64), low = tw_new_register(ptx, 64);
    tw_put(ptx, "ld.const.v2.b64 {%s, %s}, [%s]", high, low,
           tw_compute(ptx, 64, "mad.wide.u32 %s, 16, %s", row, tw_compute(ptx, 64, "mov.u64 $quarter_turns")));
    /* Adding 1.5 * 2^52 rounds to an integer, and leaves that integer in the low bits. */
    tw_register shifted = tw_compute(ptx, 64, "fma.rn.f64 %s, %s, 0d4338000000000000", whole, high);
    tw_register fraction = tw_compute(ptx, 64, "fma.rn.f64 %s, %s, %s", whole, high,
                                      tw_compute(ptx, 64, "sub.rn.f64 0d4338000000000000, %s", shifted));
    fraction = tw_compute(ptx, 64, "fma.rn.f64 %s, %s, %s", whole, low, fraction);
    tw_register rest = tw_compute(ptx, 64, "mul.rn.f64 %s, 0d3FF921FB54442D18", fraction);
    return (angle){tw_compute(ptx, 32, "cvt.u32.u64 %s", shifted), tw_compute(ptx, 32, "cvt.rn.f32.f64 %s", rest)};
}

/* One branch serves several angles, so that their arithmetic can overlap. */
static void reduce_angles(tw_emitter *self, const tw_register *angles, angle *reduced, int count) {
    tw_ptx *ptx = self->ptx;
    tw_register sizes[ANGLES_AT_ONCE], largest = NULL, limit = literal(ptx, LARGE_ANGLE);
    for (int index = 0; index < count; index++) {
        sizes[index] = tw_compute(ptx, 32, "abs.f32 %s", angles[index]);
        largest = largest ? tw_compute(ptx, 32, "max.f32 %s, %s", largest, sizes[index]) : sizes[index];
        angle small = reduce_small_angle(ptx, sizes[index]);
        reduced[index] = (angle){tw_new_register(ptx, 32), tw_new_register(ptx, 32)};
        tw_move(ptx, 32, reduced[index].quadrant, small.quadrant);
        tw_move(ptx, 32, reduced[index].rest, small.rest);
    }
    int done = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.ge.f32 %s, %s", largest, limit));
    for (int index = 0; index < count; index++) {
        int next = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.ge.f32 %s, %s", sizes[index], limit));
        /* A register of its own keeps this work inside the branch, even where the angle is the same on every trip. */
        tw_register size = tw_new_register(ptx, 32);
        tw_move(ptx, 32, size, sizes[index]);
        angle large = reduce_any_angle(self, size);
        tw_move(ptx, 32, reduced[index].quadrant, large.quadrant);
        tw_move(ptx, 32, reduced[index].rest, large.rest);
        tw_place_label(ptx, next);
    }
    tw_place_label(ptx, done);
}

static tw_register sine(tw_ptx *ptx, tw_register x, angle reduced, int extra_quarters) {
    /* (sin(r) / r - 1) / r^2 and cos(r), in r^2, up to r = pi / 4 */
    static const float odd[] = {-1.951074082e-04F, 8.332131431e-03F, -1.666665375e-01F};
    static const float even[] = {2.438217962e-05F, -1.388667850e-03F, 4.166661948e-02F, -5.000000000e-01F, 1};
    tw_register r = reduced.rest, square = times(ptx, r, r);
    tw_register quadrant = tw_compute(ptx, 32, "add.s32 %s, %d", reduced.quadrant, extra_quarters);
    tw_register is_cosine = tw_compute(ptx, 1, "setp.ne.u32 %s, 0", tw_compute(ptx, 32, "and.b32 %s, 1", quadrant));
    tw_register cosine = polynomial(ptx, square, even, TW_COUNT(even));
    tw_register result = tw_choose(ptx, 32, is_cosine, cosine,
                                   fused(ptx, times(ptx, polynomial(ptx, square, odd, TW_COUNT(odd)), square), r, r));
    tw_register sign = tw_compute(ptx, 32, "shl.b32 %s, 30", quadrant);
    if (!extra_quarters)
        sign = tw_compute(ptx, 32, "xor.b32 %s, %s", sign, x);
    return tw_compute(ptx, 32, "xor.b32 %s, %s", result, tw_compute(ptx, 32, "and.b32 %s, 0x80000000", sign));
}

/* The nearby cosine of the same angles as a sine, or the reverse; or NULL. */
static const tw_op *partner_of(const tw_op *op) {
    const tw_op *other = op->next;
    for (int distance = 0; other && distance < FURTHEST_PARTNER; other = other->next, distance++)
        if (other->opcode == (op->opcode == TW_OP_SIN ? TW_OP_COS : TW_OP_SIN) && other->operands[0] == op->operands[0])
            return other;
    return NULL;
}

/* A sine and a cosine share nearly all their work, so the first of the two makes both. */
void tw_emit_sine(tw_emitter *self, const tw_op *op) {
    if (op == self->made_early) {
        self->made_early = NULL;
        return;
    }
    const tw_op *ops[] = {op, self->made_early ? NULL : partner_of(op)};
    self->made_early = ops[1] ? ops[1] : self->made_early;
    tw_tile angles = tw_tile_of(self, op->operands[0]), results[2];
    for (int side = 0; side < 2 && ops[side]; side++)
        tw_hold(self, ops[side]->results[0], results[side] = tw_empty_tile(self, &angles.layout, 32));
    for (int first = 0; first < angles.count; first += ANGLES_AT_ONCE) {
        angle reduced[ANGLES_AT_ONCE];
        int count = (int)tw_min(angles.count - first, ANGLES_AT_ONCE);
        reduce_angles(self, angles.registers + first, reduced, count);
        for (int index = 0; index < count; index++)
            for (int side = 0; side < 2 && ops[side]; side++)
                results[side].registers[first + index] =
                    sine(self->ptx, angles.registers[first + index], reduced[index], ops[side]->opcode == TW_OP_COS);
    }
}

tw_register tw_emit_function(tw_emitter *self, tw_opcode opcode, tw_register operand) {
    tw_ptx *ptx = self->ptx;
    switch (opcode) {
    case TW_OP_EXP: return tw_compute(ptx, 32, "ex2.approx.f32 %s", times(ptx, operand, literal(ptx, M_LOG2E)));
    case TW_OP_EXP2: return power_of_two(ptx, operand);
    case TW_OP_LOG: return logarithm(ptx, operand, false);
    case TW_OP_LOG2: return logarithm(ptx, operand, true);
    case TW_OP_TANH: return hyperbolic_tangent(ptx, operand);
    default: TW_CHECK(self->arena, opcode == TW_OP_ERF); return error_function(ptx, operand);
    }
}
