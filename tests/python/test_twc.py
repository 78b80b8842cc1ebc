"""twc, and the library as a C programmer gets it: installed, and found through pkg-config or CMake."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
KERNEL = re.search(r"```text\n(tilewright 1\n.*?)```", (ROOT / "docs/ir.md").read_text(), re.DOTALL)[1]
MATMUL = (ROOT / "tests/ir/kernels/matmul.tw").read_text()

pytestmark = pytest.mark.skipif(not (BUILD / "twc").exists(), reason="there is no CMake build in build/")


def call(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def twc(*words, text=KERNEL, **options):
    return call(BUILD / "twc", *words, input=text, **options)


def test_ir_after_any_pass():
    assert "view_load %x[stride=1 end=%" in twc("-").stdout
    as_written = twc("-", "--passes", "").stdout
    assert " load " in as_written and twc("-", "--passes", "", text=as_written).stdout == as_written
    assert "view_load" not in twc("-", "--after", "close_inductions").stdout
    traced = twc("-", "--passes", "recover_views,remove_dead_code", "--trace")
    assert re.findall("^; after (.*)", traced.stderr, re.MULTILINE) == ["recover_views", "remove_dead_code"]
    assert traced.stderr.endswith(traced.stdout + "\n")


def test_c_and_a_shared_object(tmp_path):
    folder = tmp_path / "a b"
    folder.mkdir()
    twc("-", "-o", folder / "kernel.c", "--isa", "portable")
    call("cc", "-fsyntax-only", folder / "kernel.c")
    twc("-", "-o", folder / "kernel.so")
    assert hasattr(ctypes.CDLL(str(folder / "kernel.so")), "tilewright_kernel")


def test_the_cpu_plan_uses_the_names_of_the_c():
    plan, c = (twc("-", "--emit", kind, "--isa", "avx2").stdout for kind in ("plan", "c"))
    assert re.search(r"nest 1 \[\d+\] lanes=8 bounded", plan)
    scalars = re.findall(r"(v\d+) = .* : (i32|i64) at", plan)
    assert scalars and all(f"{kind} {name} = " in c for name, kind in scalars)


@pytest.mark.parametrize("architecture, name", [("80", "sm_80"), ("90", "sm_90a")])
def test_ptx(architecture, name):
    ptx = twc("-", "--emit", "ptx", "--architecture", architecture, "--warps", "2").stdout
    assert f".target {name}\n" in ptx and re.search(r"ntid 64\b", ptx)


def gpu_passes():
    return re.search("^GPU passes: (.*)", twc("--help").stdout, re.MULTILINE)[1].split()


def test_ir_after_a_gpu_pass():
    def after(name, *words):
        return twc("-", "--after", name, *words, text=MATMUL).stdout

    assert " = dot " in after("legalise") and " = mma " not in after("legalise")
    assert "unit=warpgroup" in after("select_mma") and "ring_alloc" not in after("select_mma")
    assert "unit=warp " in after("select_mma", "--architecture", "80")
    assert "ring_alloc" in after("pipeline_loads") and "warp_specialise" not in after("pipeline_loads")
    assert "mma_async" in after("schedule_mma") and "fence" not in after("schedule_mma")


@pytest.mark.parametrize("architecture, instruction", [("80", "async_copy"), ("90", "tma_copy")])
def test_the_gpu_level(architecture, instruction):
    options = ("--architecture", architecture, "--warps", "8")
    final = twc("-", "--emit", "gpu", *options, text=MATMUL).stdout
    assert ") warps=8 {" in final and instruction in final and "barrier" in final
    assert twc("-", "--after", gpu_passes()[-1], *options, text=MATMUL).stdout == final
    assert twc("-", "--passes", "check_order", *options, text=final).stdout == final


def test_the_gpu_passes_go_on_from_a_dump():
    names = gpu_passes()
    placed = twc("-", "--after", "assign_layouts", text=MATMUL).stdout
    rest = ",".join(names[names.index("assign_layouts") + 1 :])
    assert twc("-", "--passes", rest, text=placed).stdout == twc("-", "--emit", "gpu", text=MATMUL).stdout


def test_a_trace_shows_every_gpu_pass():
    traced = twc("-", "--emit", "gpu", "--trace", text=MATMUL)
    shown = re.findall("^; after (.*)", traced.stderr, re.MULTILINE)
    assert "recover_views" in shown and shown[-len(gpu_passes()) :] == gpu_passes()
    assert traced.stderr.endswith(traced.stdout + "\n")
    stopped = twc("-", "--after", "coalesce", "--trace", text=MATMUL)
    assert stopped.stderr.endswith(f"; after coalesce\n{stopped.stdout}\n")


def test_every_gpu_pass_has_a_file_of_tests():
    lines = [line for path in (ROOT / "tests/ir").rglob("*.tw") for line in path.read_text().splitlines()]
    tested = {word.removeprefix("gpu=") for line in lines if line.startswith("; passes:") for word in line.split()}
    assert gpu_passes() and set(gpu_passes()) <= tested


def test_what_the_gpu_level_refuses():
    final = twc("-", "--emit", "gpu", text=MATMUL).stdout
    assert "cannot run at the GPU level" in twc("-", "--emit", "ptx", text=final, status=1).stderr
    assert "pad cannot run here" in twc("-", "--passes", "pad", text=final, status=1).stderr
    unready = final.replace("  barrier among=block\n", "", 1)
    assert "before its mbarriers are ready" in twc("-", "--passes", "check_order", text=unready, status=1).stderr


def test_the_library_does_not_take_the_gpu_level_as_a_kernel():
    library = ctypes.CDLL(str(BUILD / "libtilewright.so"))
    library.tw_function_parse.restype = ctypes.c_void_p
    error = ctypes.create_string_buffer(1 << 16)  # room for a tw_error

    def parse(text):
        return library.tw_function_parse(text.encode(), ctypes.c_size_t(len(text)), b"kernel.tw", error)

    optimised = parse(twc("-").stdout)
    assert optimised
    library.tw_function_destroy(ctypes.c_void_p(optimised))
    assert parse(twc("-", "--emit", "gpu").stdout) is None
    assert b"this is a dump of the GPU level" in error.raw


def test_ttgir_and_its_dump(target, tmp_path, monkeypatch):
    @tw.jit
    def total(x, out):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, 1024))))

    monkeypatch.setenv("TILEWRIGHT_DUMP_DIR", str(tmp_path / "dumps"))
    compiled = total[(1,)](target.zeros(1024, np.int32), target.zeros(1, np.int32), num_warps=2)
    text, dumps = compiled.asm["ttgir"], list((tmp_path / "dumps").glob("*.gpu.ir"))
    if not target.is_cuda:
        assert text == compiled.asm["optimised_ir"] and not dumps
        return
    assert ") warps=2 {" in text and "warp_reduce" in text and "barrier" in text
    assert [dump.read_text() for dump in dumps] == [text]
    options = ("--warps", "2", "--architecture", str(target.architecture), "--lines")
    assert twc("-", "--emit", "gpu", *options, text=compiled.asm["ttir"]).stdout == text


def test_it_reads_what_python_compiles():
    @tw.jit
    def negate(x):
        tl.store(x + tl.arange(0, 4), -tl.load(x + tl.arange(0, 4)))

    text = negate[(1,)](np.ones(4, np.float32)).asm["ttir"]
    assert "view_store %x[stride=1]" in twc("-", text=text).stdout


def test_a_bad_kernel_is_shown_at_its_place(tmp_path):
    (tmp_path / "bad.tw").write_bytes(b"tilewright 1\r\nkernel @k() {\r\n\t%x = neg %y\r\n}\r\n")
    result = twc("bad.tw", "-o", "out.c", cwd=tmp_path, status=1)
    assert result.stderr == "bad.tw:3:11: error: %y is not defined here\n\t%x = neg %y\n\t         ^\n"
    assert not (tmp_path / "out.c").exists()


@pytest.mark.parametrize(
    "words, status, message",
    [
        ((), 2, "name one file"),
        (("-", "--emit", "rust"), 2, "cannot emit 'rust'"),
        (("-", "--passes", "simplify,polish"), 2, "no pass 'polish'"),
        (("-", "--after", "polish"), 2, "no pass 'polish'"),
        (("-", "--after", "simplify", "--emit", "c"), 2, "needs the whole pipeline"),
        (("-", "--isa", "vax"), 2, "no instruction set 'vax'"),
        (("-", "--warps", "3"), 2, "power of two"),
        (("-", "--architecture", "sm_90"), 2, "takes a number"),
        (("absent.tw",), 1, "cannot read absent.tw: No such file"),
        ((".",), 1, "cannot read .: Is a directory"),
        (("-", "-o", "absent/out.c"), 1, "cannot write absent/out.c"),
    ],
)
def test_bad_commands(words, status, message, tmp_path):
    assert message in twc(*words, status=status, cwd=tmp_path).stderr


def test_no_c_compiler(tmp_path):
    result = twc("-", "-o", tmp_path / "kernel.so", status=1, env={"PATH": str(tmp_path)})
    assert "no C compiler" in result.stderr


@pytest.fixture
def prefix(tmp_path):
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    return tmp_path / "prefix"


def test_the_c_example_through_pkg_config(prefix, tmp_path, missing_tool):
    if not shutil.which("pkg-config"):
        missing_tool("pkg-config is not installed")
    (folder,) = prefix.glob("**/pkgconfig")
    environment = {**os.environ, "PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}
    flags = call("pkg-config", "--cflags", "--libs", "tilewright", env=environment).stdout.split()
    call("cc", "-Wall", "-Wextra", "-Werror", ROOT / "examples/c/saxpy.c", *flags, "-o", tmp_path / "saxpy")
    assert call(tmp_path / "saxpy", env=environment).stdout == "1000003 of 1000003 elements are right\n"


def test_the_c_example_through_cmake(prefix, tmp_path):
    call("cmake", "-S", ROOT / "examples/c", "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "build")
    assert call(tmp_path / "build/saxpy").stdout == "1000003 of 1000003 elements are right\n"
