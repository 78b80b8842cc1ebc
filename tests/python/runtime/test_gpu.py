"""What only a real GPU can show: streams, graphs, pinned memory and other libraries' arrays."""

import threading

import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.language.extra import libdevice

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.targets("cuda")


@pytest.fixture(autouse=True)
def real_gpu(target):
    if target.is_emulated:
        pytest.skip("needs a real GPU")


def increment(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) + 1)


def tuned():
    return tw.autotune([tw.Config({"BLOCK": 64}), tw.Config({"BLOCK": 128})], [])(tw.jit(increment))


def grid(meta):
    return (128 // meta["BLOCK"],)


def test_a_launch_joins_the_current_stream():
    kernel, x, stream = tw.jit(increment), torch.zeros(128, device="cuda"), torch.cuda.Stream()
    kernel[grid](x, x, 128)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        x.fill_(10)
        kernel[grid](x, x, 128)
    kernel[grid](x, x, 128, stream=stream)
    stream.synchronize()
    assert x.tolist() == [12] * 128


def test_a_graph_captures_even_a_first_launch(cache):
    x, graph = torch.zeros(128, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tw.jit(increment)[grid](x, x, 32)
        tuned()[grid](x, x)
    assert not x.any()
    graph.replay()
    graph.replay()
    assert x.tolist() == [4] * 128


def test_a_new_thread_needs_no_context():
    x = torch.zeros(128, device="cuda")
    thread = threading.Thread(target=tw.jit(increment)[grid], args=(x, x, 64))
    thread.start()
    thread.join()
    assert x.tolist() == [1] * 128


def test_only_pinned_host_memory_may_join_a_gpu_launch():
    kernel, out = tw.jit(increment), torch.zeros(128, device="cuda")
    kernel[grid](torch.ones(128).pin_memory(), out, 128)
    assert out.tolist() == [2] * 128
    with pytest.raises(tw.errors.ArgumentError, match="'x' is on the CPU"):
        kernel[grid](torch.ones(128), out, 128)


def test_cupy_arrays_on_their_own_stream(cache):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(128, dtype=cupy.float32)
        tuned()[grid](x, x)
        assert x.tolist() == list(range(1, 129))


def test_dlpack_alone():
    class Wrapped:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    x = torch.zeros(128, device="cuda")
    tw.jit(increment)[grid](Wrapped(x), Wrapped(x), 128)
    assert x.tolist() == [1] * 128


def test_library_functions_are_found():
    @tw.jit
    def kernel(x):
        tl.store(x + tl.arange(0, 8), libdevice.lgamma(tl.load(x + tl.arange(0, 8))))

    x = torch.arange(1.0, 9.0, device="cuda")
    expected = torch.lgamma(x)
    kernel[(1,)](x)
    torch.testing.assert_close(x, expected)


def test_the_device_is_described_as_torch_describes_it():
    ours, theirs = tw.runtime.driver.active.utils.get_device_properties(0), torch.cuda.get_device_properties(0)
    assert (ours["name"], ours["multiprocessor_count"]) == (theirs.name, theirs.multi_processor_count)
    assert tw.testing.get_dram_gbps() > 100
