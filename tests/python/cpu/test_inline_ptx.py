"""Inline PTX on the CPU, against NumPy. With `--target cuda` on a real GPU, the same answers are asked of it."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

COUNT = 512
U8, U16, U32, U64, I32, I64 = np.uint8, np.uint16, np.uint32, np.uint64, np.int32, np.int64
F16, BF16, F32, F64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
LETTERS = {1: "r", 2: "h", 4: "r", 8: "l"}
random = np.random.default_rng(0)
a, b, c = random.integers(0, 2**32, (3, COUNT), U32)
small, other = random.integers(0, 40, (2, COUNT), U32)
x, y, z = (random.standard_normal((3, COUNT)) * 2.0 ** random.integers(-4, 5, (3, COUNT))).astype(F32)
x[:24] = np.arange(-12, 12) / 4
edges = np.concatenate([F32([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e-40, -1e-40, 7e4]), x[8:]])


@tw.jit
def apply(rows: tl.constexpr, inputs, outputs, COUNT: tl.constexpr):
    i = tl.arange(0, COUNT)
    for row in tl.static_range(len(rows)):
        text, constraints, pack = rows[row]
        values = [tl.load(each + i) for each in inputs[row]]
        out = outputs[row]
        tl.store(out + i, tl.inline_asm_elementwise(text, constraints, values, out.dtype.element_ty, True, pack))


@pytest.fixture
def check(target):
    """A row has the text, its inputs, the expected result, and perhaps a pack. They make one kernel."""
    if target.is_emulated:
        pytest.skip("the emulator has only the instructions that the back end writes")

    def check(*rows, tolerance=0.0, architecture=80):
        if target.is_cuda and target.architecture < architecture:
            pytest.skip("this GPU lacks these instructions")
        described = []
        for text, inputs, expected, pack in ((*row, 1)[:4] for row in rows):
            sizes = [each.itemsize * pack for each in (expected, *inputs)]
            letters = [[LETTERS[size] if pack == 1 else "r"] * (1 if pack == 1 else -(-size // 4)) for size in sizes]
            constraints = ["=" + letter for letter in letters[0]] + [one for each in letters[1:] for one in each]
            described.append((text, ",".join(constraints), pack))
        outputs = tuple(target.zeros(COUNT, row[2].dtype) for row in rows)
        apply[(1,)](tuple(described), tuple(tuple(map(target.array, row[1])) for row in rows), outputs, COUNT)
        for (text, _, expected, *_), out in zip(rows, map(target.numpy, outputs), strict=True):
            if expected.dtype.kind in "iu":
                np.testing.assert_array_equal(out, expected, err_msg=text)
            else:
                np.testing.assert_allclose(out.astype(F64), expected.astype(F64), tolerance, tolerance, err_msg=text)

    with np.errstate(all="ignore"):
        yield check


def each(function, dtype, *arrays):
    """With Python's integers, which are wrapped at the end."""
    return U64([function(*map(int, row)) % 2**64 for row in zip(*arrays, strict=True)]).astype(dtype)


def permuted(low, high, selectors):
    data = (high << 32 | low).to_bytes(8, "little")
    picks = [selectors >> 4 * index & 15 for index in range(4)]
    return int.from_bytes(bytes(255 * (data[pick & 7] >> 7) if pick & 8 else data[pick] for pick in picks), "little")


def signed_field(value, start, length):
    field = (value >> start) % 2**length
    return field - 2**length * (field >> (length - 1)) if length else 0


def test_integers_and_bits(check):
    signed, wide = a.view(I32), U64(b) << U64(32) | a
    bytes_product = (a.view(np.int8).astype(I32) * b.view(U8)).reshape(-1, 4).sum(1, I32)
    check(
        ("mad.lo.u32 $0, $1, $2, $3; sub.u32 $0, $0, -7;", [a, b, c], a * b + c + 7),
        ("mul.hi.s32 $0, $1, $2;", [signed, b], I32(I64(signed) * b.view(I32) >> 32)),
        ("mad.wide.u32 $0, $1, $2, $3;", [a, b, wide], U64(a) * b + wide),
        ("min.s32 $0, $1, $2; abs.s32 $0, $0;", [a, b], abs(np.minimum(signed, b.view(I32)))),
        ("shl.b32 $0, $1, $2;", [a, small], each(lambda v, n: v << n, U32, a, small)),
        ("shr.s32 $0, $1, $2;", [a, small], each(lambda v, n: v >> n, I32, signed, small)),
        ("shf.l.wrap.b32 $0, $1, $2, $3;", [a, b, small], each(lambda v, n: v << n % 32 >> 32, U32, wide, small)),
        ("shf.r.clamp.b32 $0, $1, $2, $3;", [a, b, small], each(lambda v, n: v >> min(n, 32), U32, wide, small)),
        ("lop3.b32 $0, $1, 0x0f0f, $2, 0xEA;", [a, b], a & 0x0F0F | b),
        ("lop3.b32 $0, $1, $2, $3, 0b00101101;", [a, b, c], a ^ (b | ~c)),
        ("prmt.b32 $0, $1, $2, $3;", [a, b, c], each(permuted, U32, a, b, c)),
        ("bfe.u32 $0, $1, $2, $3;", [a, small, other], each(lambda v, s, n: (v >> s) % 2**n, U32, a, small, other)),
        ("bfe.s32 $0, $1, $2, $3;", [a, small, other], each(signed_field, I32, signed, small, other)),
        ("bfi.b32 $0, $1, $2, 4, 8;", [a, b], b & ~U32(0xFF0) | a << 4 & 0xFF0),
        ("popc.b64 $0, $1;", [wide], each(int.bit_count, U32, wide)),
        ("clz.b32 $0, $1;", [small], each(lambda v: 32 - v.bit_length(), U32, small)),
        ("brev.b32 $0, $1;", [a], each(lambda v: int(f"{v:032b}"[::-1], 2), U32, a)),
        ("dp4a.s32.u32 $0, $1, $2, 5;", [a, b], bytes_product + 5),
    )


def test_arithmetic_on_floats(check):
    product = F64(x) * y
    nearest = F32(product)
    below = np.where(nearest > product, np.nextafter(nearest, F32(-np.inf)), nearest)
    smaller = np.copysign(np.minimum(abs(edges), abs(y)), edges * y)
    check(
        ("mul.rn.f32 $0, $1, $2; add.rn.f32 $0, $0, $3;", [x, y, z], x * y + z),
        ("mul.rm.f32 $0, $1, $2;", [x, y], below),
        ("add.sat.f32 $0, $1, 0f3E800000;", [edges], np.nan_to_num(edges + F32(0.25)).clip(0, 1)),
        ("abs.ftz.f32 $0, $1;", [edges], np.where(abs(edges) < 1e-38, 0, abs(edges))),
        ("rcp.rn.f64 $0, $1; copysign.f64 $0, -2.5e-1, $0;", [F64(y)], -abs(1 / F64(y))),
        ("max.f32 $0, $1, $2;", [edges, y], np.fmax(edges, y)),
        ("min.NaN.xorsign.abs.f32 $0, $1, $2;", [edges, y], smaller),
        ("sub.f16x2 $0, $1, $2; mul.f16x2 $0, $0, $2;", [F16(x), F16(y)], (F16(x) - F16(y)) * F16(y), 2),
        (
            "fma.rn.relu.bf16x2 $0, $1, $2, $2;",
            [BF16(small), BF16(y)],
            BF16(np.maximum(F32(BF16(y)) * F32(small + 1), 0)),
            2,
        ),
        architecture=86,
    )


def test_approximations_and_predicates(check):
    softplus = """{ .reg .pred p; setp.gt.f32 p, ${1}, 15.;
        @p mov.f32 $0, $1; // too large to exponentiate
        @!p ex2.approx.ftz.f32 $0, $1; @!p add.f32 $0, $0, 1.0; @!p lg2.approx.ftz.f32 $0, $0; }"""
    halves = "{ .reg .pred p, q; .reg .b16 h<2>; setp.lt.f16x2 p|q, $1, $2; /* both */ selp.b16 h0, 1, 2, p;"
    halves += " selp.b16 h1, 1, 2, q; mov.b32 $0, {h0, h1}; }"
    unordered = "{ .reg .pred p; setp.geu.f32 p, $1, $2; { .reg .pred p; setp.eq.u32 p, 0, 0; } selp.u32 $0, 1, 0, p; }"
    check(
        (softplus, [x], F32(np.logaddexp2(0, F64(x)))),
        *((f"{name}.approx.f32 $0, $1;", [x / 16], getattr(np, name)(x / 16)) for name in ("sin", "cos", "tanh")),
        (halves, [F16(x), F16(y)], U16(2 - (F16(x) < F16(y))), 2),
        (unordered, [edges, y], U32(~(edges < y))),
        tolerance=1e-3,
    )


def test_conversions(check):
    unpacked = "{ .reg .b8 t<4>; mov.b32 {t0, t1, t2, t3}, $4;" + "".join(f"cvt.s32.s8 ${i}, t{i};" for i in range(4))
    e4m3 = x.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    check(
        ("cvt.rni.s32.f32 $0, $1;", [edges], I32(np.nan_to_num(F64(edges)).round().clip(-(2**31), 2**31 - 1))),
        ("cvt.rmi.u8.f32 $0, $1;", [edges], U32(np.floor(np.nan_to_num(edges)).clip(0, 255))),
        ("cvt.sat.s8.s32 $0, $1;", [I32(x * 20)], I32(x * 20).clip(-128, 127)),
        ("cvt.rn.f32.u32 $0, $1;", [a], F32(a)),
        ("cvt.rzi.f32.f32 $0, $1;", [edges], np.trunc(edges)),
        ("cvt.rn.bf16x2.f32 $0, $2, $1;", [x], BF16(x), 2),
        ("cvt.rz.bf16.f32 $0, $1;", [x], U16(x.view(U32) >> 16)),
        ("cvt.rn.satfinite.f16.f32 $0, $1;", [edges], F16(edges.clip(-65504, 65504))),
        ("cvt.rna.tf32.f32 $0, $1;", [x], x.view(U32) + 0x1000 & 0xFFFFE000),
        ("cvt.rn.satfinite.e4m3x2.f32 $0, 0f00000000, $1;", [x], U16(e4m3.view(U8))),
        ("{ .reg .b16 t; cvt.u16.u32 t, $1; cvt.rn.f16x2.e4m3x2 $0, t; }", [e4m3], F16(e4m3), 2),
        (unpacked + "}", [a.astype(np.int8)], I32(a.astype(np.int8)), 4),
        architecture=89,
    )


def test_instructions_of_blackwell(check):
    fp4 = ml_dtypes.float4_e2m1fn
    codes = x.astype(fp4).view(U8) << 4 | y.astype(fp4).view(U8)
    pairs = np.stack([y, x], 1).astype(fp4).astype(F16).view(U32).ravel()
    doubled = "{ .reg .b64 r; mov.b64 r, {$2, $3}; add.f32x2 r, r, r; mov.b64 {$0, $1}, r; }"
    noise = a & 0xFFFF
    check(
        ("{ .reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, $1, $2; cvt.u32.u8 $0, t; }", [x, y], U32(codes)),
        ("{ .reg .b8 t; cvt.u8.u32 t, $1; cvt.rn.f16x2.e2m1x2 $0, t; }", [U32(codes)], pairs),
        ("cvt.rs.bf16x2.f32 $0, 0f00000000, $1, $2;", [x, noise], x.view(U32) + noise >> 16),
        (doubled, [x], 2 * x, 2),
        architecture=100,
    )


MOVE_RECORD = tl.constexpr("""{
    .reg .pred odd;
    .reg .b32 word<4>;
    setp.ne.u32 odd, $3, 0;
    mov.b32 $0, 7;
    @odd ld.global.nc.L1::no_allocate.v4.b32 {word0, word1, word2, word3}, [$1];
    @odd st.global.v2.b32 [$2], {word3, word2};
    @odd st.f32 [$2 + 8], 1.5;
    @odd st.global.u8 [$2+12], word1;
    @odd ld.volatile.global.s8 $0, [$1 + 17];
}""")


@tw.jit
def move_records(source, out, last, COUNT: tl.constexpr):
    i = tl.arange(0, COUNT) if COUNT > 1 else 1
    tl.store(out + 4 * i + 3, 0x100)
    # Where the guard is false, the address is one that cannot be read.
    rows = tl.where(i % 2 == 1, source + 8 * (COUNT - i), tl.cast(0, tl.int64).to(source.dtype))
    byte = tl.inline_asm_elementwise(MOVE_RECORD, "=r,l,l,r", [rows, out + 4 * i, i % 2], tl.int32, False, 1)
    tl.inline_asm_elementwise("bar.warp.sync 0xffffffff; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    tl.store(last + i, byte + tl.load(out + 4 * i).to(tl.int32))


@pytest.mark.parametrize("count", [1, 64])
def test_loads_and_stores(target, count):
    if target.is_emulated:
        pytest.skip("the emulator has only the instructions that the back end writes")
    out, last = target.zeros((64, 4), U32), target.zeros(64, I32)
    move_records[(1,)](target.array(a), out, last, count)
    expected, sums = np.zeros((64, 4), U32), np.zeros(64, I32)
    for i in range(count) if count > 1 else [1]:
        row = a[8 * (count - i) :]
        expected[i] = (row[3], row[2], F32(1.5).view(U32), 0x100 | row[1] & 0xFF) if i % 2 else (0, 0, 0, 0x100)
        sums[i] = row.view(I32)[3] + row.view(np.int8)[17] if i % 2 else 7
    np.testing.assert_array_equal(target.numpy(out), expected)
    np.testing.assert_array_equal(target.numpy(last), sums)


@tw.jit
def on_scalar(out, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr = "=r,r"):
    tl.store(out, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(out)], tl.float16, True, 2))


def test_a_scalar_that_does_not_fill_its_pack():
    out = F16([3])
    on_scalar[(1,)](out, "add.f16x2 $0, $1, $1;")
    assert out[0] == 6


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("atom.global.add.u32 $0, [$1], 1;", "it accesses memory"),
        ("mov.b32 $0, [$1];", "it accesses memory"),
        ("ld.global.b32 $0, [$1];", "an address has 64 bits"),
        ("ld.shared.b32 $0, [$1];", "no translation of .shared"),
        ("ld.acquire.gpu.b32 $0, [$1];", "no translation of .acquire"),
        ("ld.v2.b32 $0, [$1];", "and 2 of bits"),
        ("st.b32 $0, $1;", "an address in brackets"),
        ("st.b32 [$0 + ], $1;", "expected a register or a number"),
        ("bar.sync 0;", "only arithmetic"),
        ("mov.u32 $0, %laneid;", "`%laneid` is neither an operand nor"),
        ("mov.u32 $0, $2;", "`$2` is neither"),
        ("again: bra again;", "branches are not translated"),
        ("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "no translation of shfl"),
        ("add.cc.u32 $0, $1, $1;", "no translation of .cc"),
        ("add.u32 $0, $1;", "it takes 3 operands"),
        ("mov.b32 $0, $1", "expected `;`"),
        ("mov.b32 $0, {$1, $1, $1};", "does not have 3 parts"),
        ("cvt.f16.f32 $0, $1;", "no translation of this rounding"),
        (".reg .b32 r<99999>;", "more than 4096 registers"),
        ("}", "expected a register or a number"),
    ],
)
def test_what_is_not_translated_is_refused_at_its_line(text, complaint):
    with pytest.raises(tw.CompilationError) as caught:
        on_scalar[(1,)](F16([3]), text)
    assert complaint in str(caught.value) and "tl.store(out, tl.inline_asm" in str(caught.value)
