"""PTX from Triton's compiler must give NumPy's answers on the emulator.

Triton's code is known to be right on the hardware, so these tests tie the emulator's reading of fragments, descriptors
and swizzles to something other than our own compiler's. They need Triton installed, but no GPU.
"""

import importlib
import os

import ml_dtypes
import numpy as np
import pytest

if os.environ.get("TILEWRIGHT_TEST_REQUIRE_TOOLS") == "1":
    triton = importlib.import_module("triton")
else:
    triton = pytest.importorskip("triton", minversion="3.6")
tl = triton.language

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}
MAP_TYPES = {1: 0, 2: 1, 4: 2}


class Descriptor:
    def __init__(self, array, block):
        self.array, self.block = array, list(block)

    def arguments(self, device, layout):
        array = self.array
        geometry = (array.shape[::-1], array.strides[-2::-1], layout["block_size"][::-1], layout["swizzle"])
        tensor_map = device.tensor_map(array.ctypes.data, MAP_TYPES[array.itemsize], *geometry)
        strides = (np.int64(stride // array.itemsize) for stride in array.strides)
        return [tensor_map, *map(np.int32, array.shape), *strides]


def type_of(argument):
    if isinstance(argument, Descriptor):
        return f"tensordesc<{NAMES[argument.array.dtype]}{argument.block}>"
    return "*" + NAMES[argument.dtype] if isinstance(argument, np.ndarray) else "i32"


def launch(device, architecture, kernel, grid, *arguments, num_warps=4, num_stages=3, **constants):
    """Compiles with Triton, runs on the emulator, and returns the PTX."""
    from triton.backends.compiler import GPUTarget

    signature = dict(zip(kernel.arg_names, map(type_of, arguments), strict=False)) | dict.fromkeys(
        constants, "constexpr"
    )
    aligned = [i for i, a in enumerate(arguments) if isinstance(a, np.ndarray) or (isinstance(a, int) and a % 16 == 0)]
    source = triton.compiler.ASTSource(kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned})
    options = {"num_warps": num_warps, "num_stages": num_stages}
    compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
    layouts = iter(compiled.metadata.tensordesc_meta or ())
    values = []
    for argument in arguments:
        if isinstance(argument, Descriptor):
            values += argument.arguments(device, next(layouts))
        else:
            values.append(np.int32(argument) if isinstance(argument, int) else argument)
    scratch = [np.uint64(0)] * 2
    threads, ptx = 32 * compiled.metadata.num_warps, compiled.asm["ptx"]
    device.launch(ptx, values + scratch, compiled.name, grid, threads, compiled.metadata.shared)
    return ptx


def small_integers(device, shape, name, seed=0):
    """Their products and sums are exact in every type, so results can be compared for equality."""
    return device.array(np.random.default_rng(seed).integers(-3, 4, shape).astype(TYPES[name]))


@triton.jit
def matmul(a, b, c, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ORDER: tl.constexpr):
    rows, columns, steps = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, depth, K):
        k = start + steps
        left = k[None, :] * M + rows if ORDER[0] == "t" else rows * depth + k[None, :]
        right = columns * depth + k[:, None] if ORDER[1] == "t" else k[:, None] * N + columns
        x, y = tl.load(a + left, k[None, :] < depth, 0.0), tl.load(b + right, k[:, None] < depth, 0.0)
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * N + columns, total)


def check_matmul(device, architecture, name, result, shape, order, **options):
    (m, n, k), depth = shape, 4 * shape[2] + 16
    a = small_integers(device, (depth, m) if order[0] == "t" else (m, depth), name, 1)
    b = small_integers(device, (n, depth) if order[1] == "t" else (depth, n), name, 2)
    c = small_integers(device, (m, n), result)
    ptx = launch(device, architecture, matmul, (1,), a, b, c, depth, M=m, N=n, K=k, ORDER=order, **options)
    left, right = (x.T if letter == "t" else x for x, letter in zip((a, b), order, strict=True))
    np.testing.assert_array_equal(c, left.astype(np.float64) @ right.astype(np.float64))
    return ptx


@pytest.mark.parametrize("order", ["nn", "nt", "tn", "tt"])
@pytest.mark.parametrize("shape", [(64, 16, 16), (64, 32, 32), (64, 64, 64), (128, 256, 128)], ids=str)
def test_wgmma_swizzles_and_transposes(device, shape, order):
    ptx = check_matmul(device, 90, "fp16", "fp32", shape, order, num_warps=shape[0] // 16, num_stages=2)
    assert "wgmma" in ptx


@pytest.mark.parametrize("order", ["nt", "tn"])
@pytest.mark.parametrize(
    ("types", "architectures"),
    [
        ("fp16 fp16", [80]),  # on sm_90 Triton repacks sums that are in flight, and relies on ptxas to drop the moves
        ("bf16 fp32", [80, 90]),
        ("fp32 fp32", [80, 90]),
        ("fp64 fp64", [80, 90]),
        ("i8 i32", [80, 90]),
        ("fp8e4nv fp32", [89, 90]),
        ("fp8e5 fp32", [89, 90]),
    ],
)
def test_products_of_every_type(device, types, architectures, order):
    for architecture in architectures:
        assert "mma" in check_matmul(device, architecture, *types.split(), (64, 32, 32), order)


@triton.jit
def attention(q, k, v, out, length, D: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + tile)
    peak, weight, total = tl.full((64,), -1e30, tl.float32), tl.zeros((64,), tl.float32), tl.zeros((64, D), tl.float32)
    for start in range(0, length, 64):
        scores = tl.dot(queries, tl.load(k + start * D + tile).T)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = tl.dot(shares.to(tl.float16), tl.load(v + start * D + tile), total * decay[:, None])
        peak, weight = higher, weight * decay + tl.sum(shares, 1)
    tl.store(out + tile, total / weight[:, None])


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("width", [32, 128])
def test_left_operand_in_registers(device, architecture, width):
    """With more stages, Triton leaves that operand in flight at the loop's branch, which the emulator refuses."""
    random = np.random.default_rng(0)
    q, k, v, out = (device.array(random.normal(0, 0.5, (n, width)).astype(np.float16)) for n in (64, 256, 256, 64))
    launch(device, architecture, attention, (1,), q, k, v, out, 256, num_stages=1, D=width)
    shares = np.exp(q.astype(np.float64) @ k.T.astype(np.float64))
    np.testing.assert_allclose(out, shares / shares.sum(1, keepdims=True) @ v.astype(np.float64), atol=2e-3)


@triton.jit
def bulk_matmul(a, b, c, depth, SIDE: tl.constexpr):
    row, column = tl.program_id(0) * 64, tl.program_id(1) * SIDE
    total = tl.zeros((64, SIDE), tl.float32)
    for k in range(0, depth, SIDE):
        total = tl.dot(a.load([row, k]), b.load([k, column]), total)
    c.store([row, column], total.to(c.dtype))


@pytest.mark.parametrize("name", ["fp16", "fp32"])
@pytest.mark.parametrize("side", [16, 32, 64, 128])
def test_bulk_copies_feed_wgmma(device, name, side):
    a, b, c = (small_integers(device, shape, name, i) for i, shape in enumerate([(70, 200), (200, 136), (70, 136)]))
    maps = Descriptor(a, (64, side)), Descriptor(b, (side, side)), Descriptor(c, (64, side))
    ptx = launch(device, 90, bulk_matmul, (2, -(-136 // side)), *maps, 200, num_stages=2, SIDE=side)
    np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))
    assert "cp.async.bulk.tensor" in ptx


@triton.jit
def bulk_window(source, out, row, column):
    tile = source.load([row, column])
    tl.store(out + tl.arange(0, tile.shape[0])[:, None] * tile.shape[1] + tl.arange(0, tile.shape[1])[None, :], tile)


@pytest.mark.parametrize("width", [16, 32, 64, 128])
def test_bulk_load_beyond_every_edge(device, width):
    source, out = small_integers(device, (9, 48), "i8"), small_integers(device, (16, width), "i8")
    column = -16 if width > 16 else 0
    launch(device, 90, bulk_window, (1,), Descriptor(source, out.shape), out, -3, column)
    np.testing.assert_array_equal(out, np.pad(source, ((3, 16), (-column, 128)))[:16, :width])


@triton.jit
def rearrange(x, transposed, sums, running, ordered, total, N: tl.constexpr):
    i = tl.arange(0, N)
    offsets = i[:, None] * N + i[None, :]
    tile = tl.load(x + offsets)
    tl.store(transposed + offsets, tile.T)
    tl.store(sums + i, tl.sum(tile, 0) + tl.argmax(tile, 1))
    tl.store(running + offsets, tl.cumsum(tile, 0))
    tl.store(ordered + offsets, tl.sort(tile))
    tl.atomic_add(total + offsets, tile)


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("name", ["fp16", "fp32", "i32", "i64"])
def test_exchanges_between_lanes_and_warps(device, architecture, name):
    x, transposed, running, ordered, total = (small_integers(device, (32, 32), name) for _ in range(5))
    sums = small_integers(device, 32, name)
    launch(device, architecture, rearrange, (2,), x, transposed, sums, running, ordered, total, N=32)
    expected = (x.T, x.sum(0) + x.argmax(1), x.cumsum(0), np.sort(x), 3 * x)
    for found, wanted in zip((transposed, sums, running, ordered, total), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@triton.jit
def convert(x, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))


@pytest.mark.parametrize("name", ["fp16", "bf16", "fp64", "fp8e4nv", "fp8e5", "i32", "i64"])
def test_conversions(device, name):
    random = np.random.default_rng(0)
    x = device.array((random.uniform(-1, 1, 1024) * 2.0 ** random.integers(-20, 9, 1024)).astype(np.float32))
    there, back = small_integers(device, 1024, name), small_integers(device, 1024, "fp32")
    launch(device, 90, convert, (1,), x, there)
    launch(device, 90, convert, (1,), there, back)
    np.testing.assert_array_equal(back, x.astype(TYPES[name]).astype(np.float32))


@triton.jit
def functions(x, out):
    i = tl.arange(0, 256)
    value = tl.load(x + i)
    tl.store(out + i, tl.sin(value) + tl.log(value) + tl.sqrt(value) + tl.floor(value) + tl.sigmoid(value))


def test_inlined_library_functions(device):
    x = device.array(np.geomspace(1e-3, 1e5, 256).astype(np.float32))
    out = device.array(x)
    launch(device, 90, functions, (1,), x, out)
    x = x.astype(np.float64)
    np.testing.assert_allclose(out, np.sin(x) + np.log(x) + np.sqrt(x) + np.floor(x) + 1 / (1 + np.exp(-x)), 1e-6, 1e-6)


@triton.jit
def locked_sum(lock, total):
    i = tl.arange(0, 512)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + i, tl.load(total + i) + i)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock_orders_blocks(device):
    lock, total = device.array(np.zeros(1, np.int32)), device.array(np.zeros(512, np.int32))
    launch(device, 90, locked_sum, (5,), lock, total)
    np.testing.assert_array_equal(total, 5 * np.arange(512))


@triton.jit
def bulk_sum(source, out):
    total = source.load([0, 0]) + source.load([32, 0])
    for row in range(64, 192, 32):
        total += source.load([row, 0])
    tl.store(out + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :], total)


def test_bulk_loads_overwrite_what_threads_have_read(device):
    source, out = small_integers(device, (192, 32), "fp32"), small_integers(device, (32, 32), "fp32")
    launch(device, 90, bulk_sum, (1,), Descriptor(source, out.shape), out)
    np.testing.assert_array_equal(out, source.reshape(6, 32, 32).sum(0))
