"""Matrix products for the tests of this folder. Small integers make every product exact."""

import numpy as np

import tilewright
import tilewright.language as tl


def integers(*shape, dtype=np.float16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@tilewright.jit
def matmul(a, b, c, M, N, K, am, ak, bk, bn, TILE: tl.constexpr, WRAP: tl.constexpr, PRODUCER: tl.constexpr):
    BM: tl.constexpr = TILE[0]
    BN: tl.constexpr = TILE[1]
    BK: tl.constexpr = TILE[2]
    i = tl.program_id(0) * BM + tl.arange(0, BM)
    j = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    pa = a + (i % M if WRAP else i)[:, None] * am + k[None, :] * ak
    pb = b + k[:, None] * bk + (j % N if WRAP else j)[None, :] * bn
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in tl.range(0, K, BK, warp_specialize=PRODUCER):
        left_mask, right_mask = k[None, :] < K - start, k[:, None] < K - start
        if not WRAP:
            left_mask, right_mask = left_mask & (i[:, None] < M), right_mask & (j[None, :] < N)
        total += tl.dot(tl.load(pa, mask=left_mask, other=0), tl.load(pb, mask=right_mask, other=0))
        pa += BK * ak
        pb += BK * bk
    tl.store(c + i[:, None] * N + j[None, :], total, mask=(i[:, None] < M) & (j[None, :] < N))


def run_matmul(target, sizes, tile, dtype=np.float16, transposed="", wrap=False, producer=True, **options):
    """Tiles this small get a producer only if they ask for one."""
    m, n, k = sizes
    a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype, seed=1)
    stored = [np.ascontiguousarray(x.T) if name in transposed else x for name, x in (("a", a), ("b", b))]
    strides = (*((1, m) if "a" in transposed else (k, 1)), *((1, k) if "b" in transposed else (n, 1)))
    c = np.zeros((m, n), np.int32 if dtype == np.int8 else np.float32)
    grid = (tilewright.cdiv(m, tile[0]), tilewright.cdiv(n, tile[1]))
    target.run(matmul, grid, *stored, c, m, n, k, *strides, tile, wrap, producer, **options)
    np.testing.assert_array_equal(c, product(a, b))
    return target.executed()


@tilewright.jit
def tile_product(a, b, K, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in tl.range(0, K, BLOCK, warp_specialize=True):
        left = tl.load(a + i[:, None] * K + start + i[None, :])
        total = tl.dot(left, tl.load(b + (start + i[:, None]) * BLOCK + i[None, :]), total)
    return total
