"""What a launch accepts, the type that each argument gets, and when a kernel is compiled again."""

import collections
import dataclasses
import enum

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.tools.tensor_descriptor import TensorDescriptor

SCALE = 2


@tw.jit
def put(out, value):
    tl.store(out, value)


@tw.jit
def copy(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)))


def type_seen(value):
    seen = []

    @tw.jit
    def kernel(out, x, note: tl.constexpr):
        note(x.dtype)

    kernel.warmup(np.zeros(1), value, seen.append, grid=(1,))
    return seen[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, tl.int1),
        (1, tl.int32),
        (-(2**31), tl.int32),
        (2**31, tl.int64),
        (-(2**31) - 1, tl.int64),
        (2**63, tl.uint64),
        (0.5, tl.float32),
        (np.int64(7), tl.int32),
        (np.float64(0.5), tl.float32),
        (np.float16(0.5), tl.float32),
        (np.True_, tl.int1),
        (enum.IntEnum("Mode", "first second").second, tl.int32),
        (np.zeros(1, np.bool_), tl.pointer_type(tl.int1)),
        (np.zeros((), np.uint16), tl.pointer_type(tl.uint16)),
        (np.zeros(1, np.longlong), tl.pointer_type(tl.int64)),
        (tw.reinterpret(np.zeros(1, np.int8), tl.float8e4b15), tl.pointer_type(tl.float8e4b15)),
    ],
)
def test_the_type_follows_the_value(value, expected):
    assert type_seen(value) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bool", tl.int1),
        ("uint8", tl.uint8),
        ("int16", tl.int16),
        ("uint32", tl.uint32),
        ("int64", tl.int64),
        ("float8_e4m3fn", tl.float8e4nv),
        ("float8_e4m3fnuz", tl.float8e4b8),
        ("float8_e5m2", tl.float8e5),
        ("float8_e5m2fnuz", tl.float8e5b16),
        ("float16", tl.float16),
        ("bfloat16", tl.bfloat16),
        ("float64", tl.float64),
    ],
)
def test_libraries_agree_on_element_types(name, expected):
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    tensor = torch.empty(4, dtype=getattr(torch, name))
    subclass = tensor.as_subclass(type("Subclass", (torch.Tensor,), {}))
    for array in (tensor, subclass, tensor[:0], np.zeros(4, getattr(ml_dtypes, name, name))):
        assert type_seen(array) == tl.pointer_type(expected)


def test_integers_arrive_whole(target):
    out = target.zeros(1, np.int64)
    for value in (0, 1, -1, 16, 2**31 - 1, -(2**31), 2**40 + 3, -(2**63), True):
        put[(1,)](out, value)
        assert target.numpy(out)[0] == value
    put[(1,)](out, 2**64 - 1)
    assert target.numpy(out)[0] == -1


def test_annotations_fix_the_type(target):
    @tw.jit
    def kernel(out, a: tl.int64, b: tl.float64, c: "tl.uint8", d: float, e: tl.float16, f: bool, g: tl.int8):
        tl.store(out, a << 40)
        tl.store(out + 1, b)
        tl.store(out + 2, c + c)
        tl.store(out + 3, d / 2)
        tl.store(out + 4, e)
        tl.store(out + 5, f)
        tl.store(out + 6, g)

    out = target.zeros(7, np.float64)
    kernel[(1,)](out, 1, 0.1, 200, 3, 0.1, 5, -3)
    assert target.numpy(out).tolist() == [2**40, 0.1, 144, 1.5, float(np.float16(0.1)), 1, -3]


def test_keywords_defaults_and_none(target):
    @tw.jit
    def kernel(out, bias=None, scale=3, *, STEP: tl.constexpr = 10):
        tl.store(out, scale * STEP + (0 if bias is None else tl.load(bias)))

    out, bias = target.zeros(1, np.int32), target.full(1, 7, np.int32)
    for arguments, keywords, expected in [
        ((out,), {}, 30),
        ((out, bias), {"STEP": 100}, 307),
        ((), {"scale": 5, "out": out}, 50),
    ]:
        kernel[(1,)](*arguments, **keywords)
        assert target.numpy(out)[0] == expected


def test_tuples_nest_and_keep_their_names(target):
    Pair = collections.namedtuple("Pair", "array offset")

    @tw.jit
    def kernel(source, numbers):
        tl.store(source.array + source.offset, numbers[0] * 100 + numbers[1][0] * 10 + numbers[1][1])

    out = target.zeros(3, np.int32)
    kernel[(1,)](Pair(out, 0), (1, (2, 3)))
    kernel[(1,)](Pair(out, 1), (2, (1, 3)))
    kernel[(1,)](Pair(out, 2), [2, [3, tl.constexpr(4)]])
    assert target.numpy(out).tolist() == [123, 213, 234]


def test_constants_that_python_holds_equal_are_different_kernels():
    seen = []

    @dataclasses.dataclass
    class Settings:
        size: int

    @tw.jit
    def kernel(out, VALUE: tl.constexpr, note: tl.constexpr):
        note(VALUE)

    values = [
        1,
        1.0,
        True,
        0.0,
        -0.0,
        "1",
        (1,),
        (True,),
        ((1,), 2),
        (1, (2,)),
        2**70,
        tl.int8,
        Settings(1),
        Settings(2),
    ]
    for value in [*values, *values, Settings(1)]:
        kernel.warmup(np.zeros(1), value, seen.append, grid=(1,))
    assert repr(seen) == repr(values)


def test_a_long_key_is_read_to_its_end():
    seen = []

    @tw.jit
    def kernel(out, VALUES: tl.constexpr, note: tl.constexpr):
        note(VALUES[0], VALUES[-1])

    note = lambda *ends: seen.append(ends)  # noqa: E731
    for first, last in [(0, 0), (0, 1), (1, 0), (0, 0)]:
        kernel.warmup(np.zeros(1), (first, *range(1000), last), note, grid=(1,))
    assert seen == [(0, 0), (0, 1), (1, 0)]


def test_variants_follow_only_the_facts_that_the_target_uses(target):
    @tw.jit
    def free(out, n):
        tl.store(out, n)

    def count(kernel, values):
        out = target.zeros(1, np.int32)
        return len({kernel.warmup(out, value, grid=(1,)) for value in values})

    values = [32, 48, 24, 12, 6, 3, 5, -16, 1]
    assert count(free, values) == (7 if target.is_cuda else 2)
    assert count(tw.jit(free.fn, do_not_specialize_on_alignment=["n"]), values) == (3 if target.is_cuda else 2)
    assert count(tw.jit(free.fn, do_not_specialize=[1]), values) == 1


def test_every_alignment_of_a_view_is_right(target):
    x, out = target.array(np.arange(600, dtype=np.int16)), target.zeros(600, np.int16)
    for offset in (0, 1, 2, 4, 8):
        copy[(1,)](x[offset:], out[8 - offset :], 512)
        assert np.array_equal(target.numpy(out)[8 - offset :][:512], np.arange(512) + offset)


def test_a_changed_global_compiles_again(target, monkeypatch):
    @tw.jit
    def helper(x):
        return x * SCALE + bias

    @tw.jit
    def kernel(out, x):
        tl.store(out, helper(x))

    def result():
        kernel[(1,)](out, 5)
        return target.numpy(out)[0]

    out, bias = target.zeros(1, np.int32), 0
    assert result() == 10
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert result() == 15
    bias = 1000
    assert result() == 1015


def test_torch_tensors_on_the_cpu():
    torch = pytest.importorskip("torch")
    x, out = torch.nn.Parameter(torch.arange(16.0)), torch.zeros(16)
    copy[(1,)](x[4:], out[8:], 8)
    assert out.tolist() == [0] * 8 + list(range(4, 12))
    mixed = np.zeros(8, np.float32)
    copy[(1,)](x[2:].as_subclass(type("Subclass", (torch.Tensor,), {})), mixed, 8)
    assert mixed.tolist() == list(range(2, 10))


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyOldDLPack(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class OnlyDataPointer:
    def __init__(self, array):
        self.dtype, self.device, self.data_ptr = array.dtype, "cpu", lambda: array.ctypes.data


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyOldDLPack, OnlyDataPointer])
def test_other_libraries_arrays(wrap):
    x, out = np.arange(16, dtype=np.float32), np.zeros(8, np.float32)
    copy[(1,)](wrap(x[3:]), wrap(out), 8)
    assert out.tolist() == list(range(3, 11))


@pytest.mark.targets("cuda")
def test_the_cuda_array_interface(target):
    class OnlyInterface:
        def __init__(self, array):
            self.__cuda_array_interface__ = (
                getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
            )

    x, out = target.array(np.arange(16, dtype=np.float32)), target.zeros(8)
    compiled = copy[(1,)](OnlyInterface(x[3:]), OnlyInterface(out), 8)
    assert compiled.metadata.target.backend == "cuda"
    assert target.numpy(out).tolist() == list(range(3, 11))


def test_an_address_for_a_parameter_declared_as_a_pointer():
    @tw.jit
    def kernel(address: tl.pointer_type(tl.int32), out):
        tl.store(out, tl.load(address + 1))

    x, out = np.array([4, 9], np.int32), np.zeros(1, np.int32)
    kernel[(1,)](x.ctypes.data, out)
    assert out[0] == 9


def test_reinterpret(target):
    bits, out = target.array([0x3F800000, 0x40000000], np.int32), target.zeros(2)
    copy[(1,)](tw.reinterpret(bits, tl.float32), out, 2)
    assert target.numpy(out).tolist() == [1, 2]
    assert tw.reinterpret(tw.reinterpret(bits, tl.float32), bits.dtype) is bits


def test_host_descriptors(target):
    @tw.jit
    def kernel(source, destination):
        destination.store([0, 0], source.load([2, 0]))

    values = np.arange(60, dtype=np.float32).reshape(5, 12)
    x, out = target.array(values), target.zeros((4, 16))
    source = TensorDescriptor.from_tensor(x[:, :10], [4, 16], padding="nan")
    kernel[(1,)](source, TensorDescriptor(out, [4, 16], [16, 1], [4, 16]))
    expected = np.full((4, 16), np.nan, np.float32)
    expected[:3, :10] = values[2:, :10]
    assert np.array_equal(target.numpy(out), expected, equal_nan=True)


def test_a_host_descriptor_needs_no_alignment(target):
    @tw.jit
    def kernel(first, second, out):
        source = first if tl.program_id(0) == 0 else second
        tl.store(out + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32), source.load([0, 0]))

    values, out = np.arange(32 * 40, dtype=np.float32), target.zeros((32, 32))
    memory = target.array(values)
    aligned = TensorDescriptor(memory, [32, 32], [36, 1], [32, 32])
    for start, stride in ((0, 36), (0, 35), (1, 36), (4, 32)):
        descriptor = TensorDescriptor(memory[start:], [32, 32], [stride, 1], [32, 32])
        for other in (descriptor, aligned):
            compiled = kernel[(1,)](descriptor, other, out)
            assert np.array_equal(target.numpy(out), values[start:][: 32 * stride].reshape(32, -1)[:, :32])
            assert ("multiple_of" in compiled.asm["ttir"]) == (start % 4 == stride % 4 == 0)


@tw.jit
def add_two(x, y, out):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


def test_a_dlpack_export_lives_until_the_launch_is_over():
    class Temporary:
        def __init__(self, value):
            self.__dlpack_device__ = lambda: (1, 0)
            self.__dlpack__ = lambda stream=None: np.full(4, value, np.float32).__dlpack__()

    out = np.zeros(4, np.float32)
    for _ in range(2):
        add_two[(1,)](Temporary(1), Temporary(10), out)
        assert out.tolist() == [11] * 4


def test_a_negated_view_is_refused():
    torch = pytest.importorskip("torch")
    negated, out = torch.full((4,), 1j).conj().imag, torch.zeros(4)
    for x in negated, negated.as_subclass(type("Derived", (torch.Tensor,), {})):
        with pytest.raises(TypeError, match=r"argument 'y' of add_two\(\): the tensor is a negated view"):
            add_two[(1,)](out, x, out)
    add_two[(1,)](out, negated.resolve_neg().contiguous(), out)
    assert out.tolist() == [-1] * 4


def test_launches_appear_in_the_profiler_of_torch():
    torch = pytest.importorskip("torch")
    x = torch.ones(4)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        add_two[(1,)](x, x, x)
        add_two[(1,)](x, x, x)
    assert [event.name for event in profile.events()].count("add_two") == 2
