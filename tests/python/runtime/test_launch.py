"""Grids, threads, hooks and what a launch returns."""

import concurrent.futures
import copy
import gc
import pickle
import shutil
import sys
import threading
import weakref

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.compiler import ASTSource, CompiledKernel


@tw.jit
def number(out):
    index = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.store(out + index, index + 1)


@tw.jit
def add(x, out, amount, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)) + amount)


@pytest.mark.parametrize(
    ("grid", "count"),
    [
        ((5,), 5),
        ([2, 3], 6),
        ((2, 3, 4), 24),
        ((np.int64(3), True), 3),
        ((0,), 0),
        ((4, 0, 2), 0),
        (np.array([2, 2]), 4),
    ],
)
def test_grids(target, grid, count):
    out = target.zeros(25, np.int32)
    number[grid](out)
    assert target.numpy(out).tolist() == [*range(1, count + 1)] + [0] * (25 - count)


def test_a_grid_function_sees_every_argument():
    @tw.jit
    def kernel(out, n, BLOCK: tl.constexpr, unused=5):
        pass

    seen, out = [], np.zeros(1)
    kernel[lambda meta: seen.append(meta) or (1,)](out, BLOCK=8, n=3, num_warps=2)
    assert seen == [{"out": out, "n": 3, "BLOCK": 8, "unused": 5, "num_warps": 2}]


def test_an_option_may_also_be_a_parameter(target):
    @tw.jit
    def kernel(out, num_warps: tl.constexpr):
        tl.store(out, num_warps)

    out = target.zeros(1, np.int32)
    assert kernel[(1,)](out, num_warps=2).metadata.num_warps == 2
    assert target.numpy(out)[0] == 2


def test_a_launch_with_no_arrays_runs_on_the_active_device(target):
    @tw.jit
    def kernel(n):
        pass

    assert kernel[(1,)](3).metadata.target == tw.runtime.driver.active.get_current_target()
    assert tw.runtime.driver.active.get_current_target().backend == target.name


def test_python_runs_while_a_cpu_kernel_does():
    @tw.jit
    def wait(flags):
        tl.atomic_xchg(flags, 1)
        trips = tl.zeros((), tl.int64)
        while tl.atomic_add(flags + 1, 0) == 0 and trips < 10**9:
            trips += 1
        tl.store(flags + 2, trips < 10**9)

    flags = np.zeros(3, np.int32)
    thread = threading.Thread(target=wait[(1,)], args=(flags,))
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert flags[2] == 1


def test_threads_share_a_kernel_from_its_first_launch(target):
    kernel = tw.jit(add.fn)

    def work(amount):
        x = target.zeros(8, np.int32)
        for _ in range(20):
            kernel[(1,)](x, x, amount, 8)
        return target.numpy(x).tolist()

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [[20 * amount] * 8 for amount in range(6)]


def test_a_cached_launch_runs_no_python_of_ours():
    tuned = tw.autotune([tw.Config({"N": 4}), tw.Config({"N": 8})], ["amount"])(add)
    kernel = tw.heuristics({"amount": len})(tuned)
    x, calls = np.zeros(8, np.int32), []
    kernel[(1,)](x, x)
    kernel[(1,)](x, x)
    launch = kernel[(1,)]
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    launch(x, x)
    sys.setprofile(None)
    assert calls == []


def test_launches_keep_no_references():
    tuned = tw.heuristics({"amount": lambda _: 5})(tw.autotune([tw.Config({"N": 4})], [])(add))
    x, grid = np.zeros(8, np.int32), (1,)

    def launch():
        add[grid](x, x, 2, N=8)
        tuned[lambda meta: grid](x, x)
        with pytest.raises(TypeError):
            add[grid](x, x, {}, 8)

    launch()
    gc.collect()
    before = sys.getrefcount(x), sys.getrefcount(grid), sys.getallocatedblocks()
    for _ in range(2000):
        launch()
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(grid)) == before[:2]
    assert sys.getallocatedblocks() < before[2] + 1000


def test_a_dropped_kernel_is_unloaded(cache):
    def mapped():
        with open("/proc/self/maps") as maps:
            return digest in maps.read()

    kernel, x = tw.jit(add.fn), np.zeros(2, np.int16)
    digest, reference = kernel[(1,)](x, x, 2, 2).hash, weakref.ref(kernel)
    assert mapped()
    del kernel
    gc.collect()
    assert reference() is None and not mapped()


def test_hooks_and_replaced_runs_see_every_launch(monkeypatch):
    class Counting(tw.JITFunction):
        def run(self, *args, **kwargs):
            seen.append("subclass")
            return super().run(*args, kwargs.pop("extra"), 4, **kwargs)

    seen, x = [], np.zeros(4, np.int32)
    Counting(add.fn)[(1,)](x, x, extra=2)
    kernel = tw.jit(add.fn)
    wrapped = tw.heuristics({"N": lambda _: 4})(kernel)
    wrapped[(1,)](x, x, 2)
    kernel.add_pre_run_hook(lambda *args, **kwargs: seen.append(kwargs))
    wrapped[(1,)](x, x, 2)
    monkeypatch.setattr(kernel, "run", lambda *args, **kwargs: seen.append(kwargs["grid"]))
    wrapped[(3,)](x, x, 2)
    assert seen == ["subclass", {"N": 4}, (3,)]
    assert x.tolist() == [6] * 4


def test_rewriting_the_source():
    kernel, x = tw.jit(add.fn), np.full(4, 5, np.int32)
    kernel[(1,)](x, x, 2, 4)
    before = kernel.cache_key
    kernel._unsafe_update_src(kernel.src.replace("+ amount", "* amount"))
    kernel[(1,)](x, x, 2, 4)
    assert x.tolist() == [14] * 4 and kernel.cache_key != before


def test_kernels_are_pickled_by_name():
    assert pickle.loads(pickle.dumps(add)) is add is copy.deepcopy(add)


def test_the_description_of_a_function():
    @tw.jit(do_not_specialize=["n"], repr=lambda kernel: f"tiled_{kernel.constants['BLOCK']}")
    def kernel(x: tl.const, n, BLOCK: "tl.constexpr" = 16):
        pass

    assert (kernel.arg_names, kernel.constexprs) == (["x", "n", "BLOCK"], [2])
    assert [(p.num, p.is_const, p.do_not_specialize, p.has_default) for p in kernel.params] == [
        (0, True, False, False),
        (1, False, True, False),
        (2, False, False, True),
    ]
    assert kernel.warmup(np.zeros(1), 1, grid=(1,)).name == "tiled_16"


def test_warmup_compiles_what_a_launch_then_uses(target):
    kernel, x = tw.jit(add.fn), target.zeros(8)
    compiled = kernel.warmup(x.dtype, x, 2.5, N=8, grid=(1,))
    assert isinstance(compiled, CompiledKernel) and not target.numpy(x).any()
    assert kernel[(1,)](x, x, 2.5, N=8) is compiled


def test_a_compiled_kernel_shows_its_stages_and_resources(target):
    x = target.zeros(64)
    compiled = add[(1,)](x, x, 2.5, 64, num_warps=2)
    source, binary = ("ptx", "cubin") if target.is_cuda else ("c", "so")
    assert list(compiled.asm) == ["ir", "optimised_ir", source, binary]
    assert "kernel @add(" in compiled.asm["ir"] == compiled.asm["ttir"]
    assert "view_store" in compiled.asm["optimised_ir"]
    assert (".entry" if target.is_cuda else "tilewright_kernel") in compiled.asm[source]
    if not target.is_cuda or shutil.which("ptxas"):
        assert compiled.asm[binary].startswith(b"\x7fELF")
    assert (compiled.name, compiled.metadata.num_warps, len(compiled.hash)) == ("add", 2, 64)
    assert compiled.n_regs > 0 and compiled.n_spills == 0 and compiled.n_max_threads >= 64 and compiled.function


@pytest.mark.targets("cpu")
def test_programs_that_plan_for_a_gpu_run_on_the_cpu(target):
    x = target.zeros(8, np.int32)
    compiled = add[(1,)](x, x, 3, 8, waves_per_eu=2, matrix_instr_nonkdim=16, kpack=2)
    assert x.tolist() == [3] * 8 and compiled.metadata.shared > 0


def test_relaunching_with_a_parameter_named_like_an_option(target):
    @tw.jit
    def store_warps(out, num_warps: tl.constexpr):
        tl.store(out, num_warps)

    out = target.zeros(1, np.int32)
    compiled = store_warps.warmup(out, num_warps=2, grid=(1,))
    compiled[(1,)](out, 2)
    assert target.numpy(out).tolist() == [2] and len(compiled._specialisation.owner.table) == 1


def test_relaunching_is_right_for_any_arguments(target):
    x = target.zeros(9, np.int32)
    compiled = add.warmup(x, x, 1, 8, grid=(1,))
    compiled[(1, 1, 1)](x, x, 1, 8)
    compiled[(1,)](x[1:], x[1:], 10)
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x, x, 100, 8)
    assert target.numpy(x).tolist() == [101] + [111] * 7 + [10]
    with pytest.raises(TypeError, match=r"add\(\) takes 4 arguments but 1 were given"):
        compiled[(1,)](x)


def test_compiling_from_a_signature(target):
    source = ASTSource(add, {"x": "*i64", "out": "*i64", "amount": "i64", "N": "constexpr"}, {"N": 4})
    compiled = tw.compile(source, options={"num_warps": 1})
    x = target.zeros(4, np.int64)
    compiled[(1, 1, 1)](x, x, 3, 4)
    assert "%amount: i64" in compiled.asm["ir"] and target.numpy(x).tolist() == [3] * 4


def test_compiling_in_the_background():
    kernel, x = tw.jit(add.fn), np.zeros(8, np.int32)
    with concurrent.futures.ThreadPoolExecutor(2) as pool, tw.AsyncCompileMode(pool):
        pending = [kernel.warmup(x, x, 2, size, grid=(1,)) for size in (4, 8)]
    assert [future.result() for future in pending] == [kernel[(1,)](x, x, 2, size) for size in (4, 8)]


@pytest.mark.targets("cpu")
def test_assertions_run_only_in_debug_mode(target):
    def kernel(n):
        tl.device_assert(n > 5, "too small")

    tw.jit(kernel)[(1,)](2)
    for jitted, options in [(tw.jit(kernel), {"debug": True}), (tw.jit(kernel, debug=True), {})]:
        with pytest.raises(tw.errors.ExecutionError, match=r"test_launch\.py:\d+.*too small"):
            jitted[(1,)](2, **options)
    with tw.knobs.runtime.scope(), pytest.raises(tw.errors.ExecutionError):
        tw.knobs.runtime.debug = True
        tw.jit(kernel)[(1,)](2)
    assert not tw.knobs.runtime.debug


def test_arithmetic_helpers():
    assert [tw.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    assert [tw.next_power_of_2(n) for n in (0, 1, 2, 3, np.int32(17), 2**40 + 1)] == [0, 1, 2, 4, 32, 2**41]


@pytest.mark.parametrize("grid", [(2, 3, 1, 1), [2, 3, 1, 1, 1], lambda meta: (2, 3, 1, 1)])
def test_a_grid_may_end_in_extra_ones(target, grid):
    out, expected = target.zeros(64, np.int32), target.zeros(64, np.int32)
    number[grid](out)
    number[2, 3](expected)
    assert target.numpy(out).any() and np.array_equal(target.numpy(out), target.numpy(expected))
