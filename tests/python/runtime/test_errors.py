"""A bad launch or a missing tool gets an error that names the trouble."""

import os

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright import errors
from tilewright.tools.tensor_descriptor import TensorDescriptor


@tw.jit
def scale(x, out, factor, N: tl.constexpr = 4):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)) * factor)


def four():
    return np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("arguments", "keywords", "kind", "message"),
    [
        ((), {}, TypeError, r"scale\(\) missing required argument 'factor'"),
        ((2, 4, 9), {}, TypeError, r"scale\(\) takes 4 positional arguments but 5 were given"),
        ((2,), {"factor": 2}, TypeError, r"multiple values for argument 'factor'"),
        ((2,), {"BLOCK": 2}, KeyError, r"Keyword argument BLOCK was specified but unrecognised"),
        ((2,), {"num_warp": 2}, KeyError, r"did you mean 'num_warps'"),
        (({},), {}, TypeError, r"argument 'factor' of scale\(\): a kernel cannot take dict"),
        ((1j,), {}, TypeError, r"cannot take complex"),
        ((2**64,), {}, OverflowError, r"argument 'factor' of scale\(\): an integer must fit in 64 bits"),
        ((-(2**63) - 1,), {}, OverflowError, r"must fit in 64 bits"),
        (((0,) * 600,), {}, TypeError, r"at most 512 run-time values"),
        ((np.zeros(1, np.complex64),), {}, TypeError, r"'factor'.*no type for elements of complex64"),
        ((np.zeros(1, ">f4"),), {}, TypeError, r"no type for elements of >f4"),
        ((np.zeros(9, np.uint8)[1:].view(np.float32),), {}, TypeError, r"not aligned"),
        ((2, np.zeros(1)), {}, TypeError, r"argument 'N' of scale\(\): an array cannot be a tl.constexpr"),
        ((2,), {"num_warps": 3}, errors.ArgumentError, r"num_warps must be a power of 2, not 3"),
        ((2,), {"num_stages": -1}, errors.ArgumentError, r"num_stages must be an integer from 0"),
        ((2,), {"num_warps": 2.0}, errors.ArgumentError, r"num_warps must be an integer"),
        ((2,), {"num_cpu_threads": -1}, errors.ArgumentError, r"num_cpu_threads cannot be negative"),
    ],
)
def test_bad_arguments(arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        scale[(1,)](four(), four(), *arguments, **keywords)


def test_a_value_that_its_annotation_cannot_hold():
    @tw.jit
    def kernel(n: tl.int32):
        pass

    with pytest.raises(OverflowError, match=r"argument 'n' of kernel\(\): 2147483648 does not fit in i32"):
        kernel[(1,)](2**31)
    with pytest.raises(TypeError, match=r"1\.5 is a float, but the parameter is declared as i32"):
        kernel[(1,)](1.5)


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        scale[(1,)](four(), four(), endless)


@pytest.mark.parametrize("grid", [4, None, (), (1, 1, 1, 2), (-1,), (1.0,), (2**31,), (2**70,), "1", lambda meta: 4])
def test_bad_grids(grid):
    with pytest.raises(errors.ArgumentError, match=r"the grid of scale\(\) must be a tuple of 1 to 3 integers"):
        scale[grid](four(), four(), 2)


def test_a_grid_function_keeps_its_own_error():
    with pytest.raises(KeyError, match="BLOCK"):
        scale[lambda meta: (meta["BLOCK"],)](four(), four(), 2)


@pytest.mark.targets("cuda")
def test_cuda_limits(target):
    x = target.zeros(4)
    with pytest.raises(errors.ArgumentError, match="CUDA limits axes 1 and 2 to 65535"):
        scale[(1, 65536)](x, x, 2)
    with pytest.raises(errors.OutOfResources) as caught:
        scale[(1,)](x, x, 2, num_warps=64)
    assert (caught.value.required, caught.value.limit, caught.value.name) == (2048, 1024, "threads")


def test_a_read_only_array_may_be_read_but_not_written():
    frozen, out = four(), four()
    frozen.flags.writeable = False
    scale[(1,)](frozen, out, 2)
    with pytest.raises(errors.ArgumentError, match=r"scale\(\) stores to 'out', which is a read-only array"):
        scale[(1,)](out, frozen, 2)
    assert (frozen.tolist(), out.tolist()) == ([1] * 4, [2] * 4)


class OnGpu:
    dtype = np.dtype(np.float32)

    def __init__(self, index):
        self.device = f"cuda:{index}"

    def data_ptr(self):
        return 1 << 20


def test_arrays_on_two_gpus():
    with pytest.raises(errors.ArgumentError, match="different devices: 'x' is on cuda:0 and 'out' is on cuda:1"):
        scale[(1,)](OnGpu(0), OnGpu(1), 2)


def test_arrays_on_the_cpu_and_a_gpu():
    with pytest.raises(errors.ArgumentError, match="different devices: 'out' is on cuda:0 and 'x' is on the CPU"):
        scale[(1,)](four(), OnGpu(0), 2)


def test_tensors_with_no_memory():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"argument 'x'.*on 'meta'"):
        scale[(1,)](torch.ones(4, device="meta"), four(), 2)
    with pytest.raises(TypeError, match=r"argument 'x'.*sparse"):
        scale[(1,)](torch.ones(4).to_sparse(), four(), 2)
    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match=r"argument 'x'.*no memory of its own"):
        scale[(1,)](freed, four(), 2)


def test_a_stand_in_for_an_array_cannot_be_launched():
    with pytest.raises(errors.ArgumentError, match="'out' is a MockTensor"):
        scale[(1,)](four(), tw.MockTensor(tl.float32), 2)


def test_bad_descriptors():
    with pytest.raises(errors.ArgumentError, match="last stride of a descriptor must be 1, not 4"):
        TensorDescriptor.from_tensor(np.zeros((4, 4)).T, [2, 2])
    with pytest.raises(errors.ArgumentError, match=r"block_shape \[2\]"):
        TensorDescriptor.from_tensor(np.zeros((4, 4)), [2])


def test_a_fault_in_the_kernel_shows_its_line():
    @tw.jit
    def kernel(out):
        tl.store(out + tl.arange(0, 4), tl.arange(0, 4) + tl.arange(0, 8))

    with pytest.raises(tw.CompilationError) as caught:
        kernel[(1,)](four())
    place, source, caret = str(caught.value).splitlines()[:3]
    assert place.startswith(f"{__file__}:{kernel.fn.__code__.co_firstlineno + 2}:")
    assert source[caret.index("^") :].startswith("tl.arange(0, 4) + tl.arange(0, 8)")


def test_no_c_compiler(monkeypatch, tmp_path):
    kernel, out = tw.jit(scale.fn), four()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        patch.delenv("CC", raising=False)
        patch.delenv("TILEWRIGHT_CC", raising=False)
        with pytest.raises(errors.ToolchainError, match=r"no C compiler.*gcc or clang"):
            kernel[(1,)](four(), out, 2)
        patch.setenv("TILEWRIGHT_CC", "absent --flag")
        with pytest.raises(errors.ToolchainError, match="TILEWRIGHT_CC is 'absent --flag'"):
            kernel[(1,)](four(), out, 2)
    kernel[(1,)](four(), out, 2)
    assert out.tolist() == [2] * 4


def test_a_compiler_that_fails(monkeypatch, tmp_path):
    script = tmp_path / "cc"
    script.write_text("#!/bin/sh\necho out of tea >&2\nexit 1\n")
    script.chmod(0o700)
    monkeypatch.setenv("TILEWRIGHT_CC", str(script))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(errors.ToolchainError, match=r"the C compiler .* failed:\nout of tea"):
        tw.jit(scale.fn)[(1,)](four(), four(), 2)
    assert os.listdir(tmp_path) == ["cc"]


def test_no_driver(run_python, tmp_path):
    program = """
        class OnGpu:
            dtype, device = tl.int32, "cuda:0"
            data_ptr = staticmethod(lambda: 1 << 20)
        try:
            fill[(1,)](OnGpu(), 1)
        except tw.errors.ToolchainError as error:
            print(error)
        print(filled(3))
    """
    message, result = run_python(program, TILEWRIGHT_CUDA_DRIVER=tmp_path / "absent.so").splitlines()
    assert message.startswith("no CUDA driver: ") and "absent.so" in message
    assert result == "[3, 3, 3, 3]"
