"""Which GPU, stream and architecture a launch uses."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilewright as tw
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")

ARRAYS = """
from tilewright.runtime import driver
driver.set_active_to_gpu()

class On:
    dtype = tl.int32
    data_ptr = staticmethod(lambda: 1 << 20)
    def __init__(self, index):
        self.device = f"cuda:{index}"

class Queued:
    __cuda_array_interface__ = {"data": (1 << 20, False), "typestr": "<i4", "shape": (4,), "stream": 7, "version": 3}
"""


@pytest.fixture
def on_two_gpus(target, build_driver, run_python):
    if not target.is_emulated:
        pytest.skip("needs the emulator")
    library = build_driver("two_gpus")
    settings = {"TILEWRIGHT_CUDA_DRIVER": library, "TILEWRIGHT_CUDA_ARCH": None, "PYTHONUNBUFFERED": 1}
    return lambda program: run_python(ARRAYS + textwrap.dedent(program), **settings).splitlines()


def test_a_launch_visits_the_device_of_its_arrays(on_two_gpus):
    program = """
        print(fill[(3,)](On(1), 5).metadata.target.arch, driver.active.get_current_device())
        driver.active.set_current_device(1)
        print(fill[(3,)](On(0), 5, num_warps=2).metadata.target.arch, driver.active.get_current_device())
    """
    assert on_two_gpus(program) == [
        "device 1, stream 0, 3 blocks of 32",
        "80 0",
        "device 0, stream 0, 3 blocks of 32",
        "90 1",
    ]


def test_the_stream_comes_from_the_option_then_the_array_then_the_framework(on_two_gpus):
    program = """
        tw._core.set_stream_getter(lambda device: 20 + device)
        fill[(1,)](Queued(), 5, stream=3)
        fill[(1,)](Queued(), 5)
        fill[(1,)](On(1), 5)[(1,)](On(1), stream=4)
    """
    assert [line.split(", ")[1] for line in on_two_gpus(program)] == ["stream 3", "stream 7", "stream 21", "stream 4"]


def put(out):
    tl.store(out + tl.arange(0, 4), 6)


def test_an_earlier_architecture_can_be_forced(target, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CUDA_ARCH", "80")
    out = target.zeros(4)
    assert ".target sm_80" in tw.jit(put)[(1,)](out).asm["ptx"]
    assert target.numpy(out).tolist() == [6] * 4
    monkeypatch.setenv("TILEWRIGHT_CUDA_ARCH", "ampere")
    with pytest.raises(tw.errors.ArgumentError, match="TILEWRIGHT_CUDA_ARCH is 'ampere'"):
        tw.jit(put)[(1,)](out)


@pytest.mark.parametrize("way", ["link", "load"])
def test_each_way_of_assembling(target, cache, monkeypatch, way):
    monkeypatch.setenv("TILEWRIGHT_CUDA_ASSEMBLER", way)
    out = target.zeros(4)
    tw.jit(put)[(1,)](out)
    assert target.numpy(out).tolist() == [6] * 4


def test_kernels_that_compile_together(target, cache):
    @tw.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out + VALUE, VALUE)

    out = target.zeros(8)
    with ThreadPoolExecutor(8) as pool, tw.AsyncCompileMode(pool):
        for value in range(8):
            kernel.warmup(out, value, grid=(1,))
    for value in range(8):
        kernel[(1,)](out, value)
    assert target.numpy(out).tolist() == list(range(8))


def test_bad_inline_assembly(target):
    @tw.jit
    def kernel(out):
        tl.store(out, tl.inline_asm_elementwise("nonsense $0, $1;", "=f,f", [tl.load(out)], tl.float32, True, 1))

    with pytest.raises(tw.errors.PTXASError, match="nonsense"):
        kernel[(1,)](target.zeros(1))


def test_too_many_stages_run_as_fewer_with_a_notice(target):
    @tw.jit
    def product(a, b, out, trips):
        rows, depth = tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((128, 128), tl.float32)
        for trip in range(trips):
            left = tl.load(a + trip * 8192 + rows[:, None] * 64 + depth[None, :])
            total = tl.dot(left, tl.load(b + trip * 8192 + depth[:, None] * 128 + rows[None, :]), total)
        tl.store(out + rows[:, None] * 128 + rows[None, :], total)

    ones, out = target.full(2 * 8192, 1, "float16"), target.zeros((128, 128))
    with pytest.warns(RuntimeWarning, match=r"'product' runs with num_stages=\d, since 12 would not fit"):
        compiled = product[(1,)](ones, ones, out, 2, num_stages=12)
    assert 1 < compiled.metadata.num_stages < 12 and (target.numpy(out) == 128).all()
