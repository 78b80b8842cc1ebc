"""A kernel that `compile` has made: running it, sending it to another process, and letting others launch it."""

import ctypes
import os
import pickle

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.compiler import ASTSource, GPUTarget

ALIGNED = [["tt.divisibility", 16]]


@tw.jit(launch_metadata=lambda grid, metadata, arguments: {"bytes": 8 * arguments["n"], "grid": grid})
def add(x, n, amount, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) + amount, mask=i < n)


@tw.jit
def product(a, b, c, K):
    i, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    rows = tl.program_id(0) * 128 + i
    for k in range(0, K, 128):
        total = tl.dot(tl.load(a + rows[:, None] * K + k + i), tl.load(b + i * K + k + i[:, None]), total)
    tl.store(c + rows[:, None] * 128 + i, total)


def compile_add(block=8, **keywords):
    types = {"x": "*i32", "n": "i32", "amount": "i32", "BLOCK": "constexpr"}
    return tw.compile(ASTSource(add, types, {"BLOCK": block}, {0: ALIGNED}), **keywords)


def run(compiled, programs, *arguments, hooks=(None, None)):
    compiled.run(programs, 1, 1, 0, compiled.function, compiled.packed_metadata, None, *hooks, *arguments)


@pytest.fixture
def hooks():
    """The names of the kernels whose launches have begun, and have ended, in order."""
    told = []
    with tw.knobs.runtime.scope():
        tw.knobs.runtime.launch_enter_hook = lambda metadata: told.append(metadata.get())
        tw.knobs.runtime.launch_exit_hook = tw.knobs.HookChain()
        tw.knobs.runtime.launch_exit_hook.add(lambda metadata: told.append("over"))
        yield told


def test_running_compiles_nothing_for_arguments_that_keep_the_promises(target, compiler_runs):
    compiled, x = compile_add(), target.zeros(17, np.int32)
    runs = compiler_runs()
    for n, amount in (1, 1), (16, 16), (3, -4):
        run(compiled, 2, x, n, amount, 8)
    compiled[(2,)](x, 1, 100)
    assert target.numpy(x).tolist() == [113, 12, 12] + [16] * 13 + [0]
    assert compiler_runs() == runs and len(compiled._specialisation.loaded) == 1
    run(compiled, 2, x[1:], 16, 1, 8)  # which is not aligned
    assert target.numpy(x).tolist() == [113, 13, 13] + [17] * 13 + [1]


def test_a_bad_call_of_run(target):
    compiled, x = compile_add(), target.zeros(8, np.int32)
    with pytest.raises(TypeError, match="three extents"):
        compiled.run(1, 1, 1, 0)
    with pytest.raises(TypeError, match=r"add\(\) takes 4 arguments but 1 were given"):
        run(compiled, 1, x)
    with pytest.raises(TypeError, match=r"argument 'amount' of add\(\): 0.5 is a float"):
        run(compiled, 1, x, 8, 0.5, 8)


def test_a_pickled_kernel_runs_from_the_disk_cache(target, compiler_runs, cache):
    compiled, x = compile_add(), target.zeros(8, np.int32)
    run(compiled, 1, x, 8, 2, 8)
    runs, copy = compiler_runs(), pickle.loads(pickle.dumps(compiled))
    run(copy, 1, x, 8, 3, 8)
    assert target.numpy(x).tolist() == [5] * 8 and compiler_runs() == runs
    assert copy._variant.describe()["hash"] == compiled.hash and copy._access() == compiled._access()


def test_hooks_are_told_of_every_kind_of_launch(target, hooks):
    x = target.zeros(8, np.int32)
    compiled = add[(1,)](x, 8, 2, 8)
    compiled[(1,)](x, 8, 2)
    run(compiled, 1, x, 8, 2, 8, hooks=(tw.knobs.runtime.launch_enter_hook, tw.knobs.runtime.launch_exit_hook))
    run(compiled, 1, x, 8, 2, 8)  # whose caller passes no hooks
    told = {"name": "add", "function": compiled.function, "stream": 0, "bytes": 64, "grid": (1, 1, 1)}
    assert hooks == [told, "over"] * 3 and target.numpy(x).tolist() == [8] * 8


@pytest.mark.targets("cpu")
def test_the_exit_hook_follows_a_launch_that_fails(target, hooks):
    with pytest.raises(tw.errors.ExecutionError, match="out of bounds"):
        add[(1,)](np.zeros(4, np.int32), 8, 2, 8, check=True)
    assert hooks[1:] == ["over"]


def test_a_hook_is_told_of_each_compilation(target):
    kernel, x, told = tw.jit(add.fn), target.zeros(8, np.int32), []
    with tw.knobs.runtime.scope():
        tw.knobs.runtime.jit_post_compile_hook = lambda **details: told.append(details)
        kernel.warmup(x, 8, 2, 8, grid=(1,))
        for block in 8, 8, 16:
            kernel[(1,)](x, 8, 2, block)
    assert [(each["fn"].name, each["is_manual_warmup"], each["compile"]["constants"]) for each in told] == [
        ("add", True, {(3,): 8}),
        ("add", False, {(3,): 16}),
    ]
    assert tw.knobs.runtime.jit_post_compile_hook is None


def launch_elsewhere(compiled, programs, *arguments):
    """The driver's status, when it is given only what the metadata says."""
    cuda = ctypes.CDLL(os.environ["TILEWRIGHT_CUDA_DRIVER"])
    function, metadata = ctypes.c_void_p(compiled.function), compiled.metadata
    values = [
        ctypes.c_uint64(each.ctypes.data) if hasattr(each, "ctypes") else ctypes.c_int32(each) for each in arguments
    ]
    addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    return cuda.cuLaunchKernel(
        function, programs, 1, 1, 32 * metadata.num_warps, 1, 1, metadata.shared, None, addresses, None
    )


@pytest.fixture
def emulated(target):
    if not target.is_emulated:
        pytest.skip("launches through the emulator's own functions")
    return target


@pytest.mark.targets("cuda")
def test_anyone_can_launch_a_plain_kernel(emulated):
    source = ASTSource(
        product, {"a": "*fp16", "b": "*fp16", "c": "*fp32", "K": "i32"}, attrs=dict.fromkeys(range(4), ALIGNED)
    )
    usual, plain = (tw.compile(source, options={"num_warps": 8}, plain=plain) for plain in (False, True))
    assert usual.asm["ptx"].count("\t.param ") > 4 == plain.asm["ptx"].count("\t.param ")
    a, b = (emulated.array(np.random.default_rng(rows).integers(-3, 4, (rows, 256)), np.float16) for rows in (384, 128))
    c = emulated.zeros((384, 128))
    assert launch_elsewhere(plain, 3, a, b, c, 256) == 0
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)


@pytest.mark.targets("cuda")
def test_a_plain_kernel_traps_on_a_grid_whose_indices_would_wrap(emulated):
    compiled, x = compile_add(1 << 14, plain=True), emulated.zeros(8, np.int32)
    assert launch_elsewhere(compiled, 1, x, 8, 5) == 0
    assert launch_elsewhere(compiled, (1 << 17) + 1, x, 8, 5) != 0
    assert x.tolist() == [5] * 8


def test_what_cannot_be_plain():
    with pytest.raises(tw.errors.ArgumentError, match="only a kernel for CUDA can be plain"):
        compile_add(target=GPUTarget("cpu", 0, 0), plain=True)
    with pytest.raises(tw.CompilationError, match="a kernel that checks itself can be launched only by Tilewright"):
        compile_add(target=GPUTarget("cuda", 80, 32), options={"check": True}, plain=True)


def test_exactly_one_driver_is_active(target):
    from tilewright.runtime.driver import CpuDriver, CudaDriver

    assert CpuDriver.is_active() != CudaDriver.is_active() and (CudaDriver.is_active() or not target.is_cuda)


@pytest.mark.targets("cuda")
def test_a_limit_on_registers_allows_for_the_warps_that_are_added(target):
    a, b, c = target.full((128, 256), 1, np.float16), target.full((128, 256), 2, np.float16), target.zeros((128, 128))
    product[(1,)](a, b, c, 256, num_warps=8, maxnreg=256)
    assert (target.numpy(c) == 512).all()
