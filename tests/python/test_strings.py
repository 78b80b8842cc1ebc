"""Names and strings from a kernel stay text, in generated C and PTX and on the compiler's command line."""

import ctypes
import runpy
import shutil
import sys

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import ExecutionError

AWKWARD = '"); */ } \\ ??/ %s %n %d $(touch made) `touch made` {0} \t é \u2028\n#error here\n.reg'
SOURCE = """\
import tilewright as tw, tilewright.language as tl
@tw.jit
def {name}(int, größe, scratch, MESSAGE: tl.constexpr):
    tl.device_assert(größe > 0, MESSAGE)
    tl.store(int, größe + scratch)
"""


@pytest.mark.parametrize("name", ["run", "float", "größe", "vprintf", "_", "WARP_SZ", "A7", "function_name"])
def test_names_and_paths(target, tmp_path, monkeypatch, name):
    folder = tmp_path / '-o a "b" \\ ??\' é $(touch made) *\n'
    folder.mkdir()
    (folder / "k.py").write_text(SOURCE.format(name=name))
    monkeypatch.chdir(tmp_path)
    for variable in ("TMPDIR", "TILEWRIGHT_CACHE_DIR", "TILEWRIGHT_DUMP_DIR"):
        monkeypatch.setenv(variable, str(folder))
    monkeypatch.setenv("TILEWRIGHT_LINE_INFO", "1")
    kernel, out = runpy.run_path(str(folder / "k.py"))[name], target.zeros(1, np.int32)
    kernel[(1,)](out, 2, 3, AWKWARD, debug=True)
    assert target.numpy(out)[0] == 5
    with pytest.raises(ExecutionError) as caught:
        kernel[(1,)](out, -2, 3, AWKWARD, check=True)
    assert str(caught.value).startswith(
        f"{folder}/k.py:4:5: assertion failed in program (0, 0, 0) of '{name}': {AWKWARD}"
    )
    assert not list(tmp_path.rglob("made"))


def test_a_printed_prefix(target, capfd):
    @tw.jit
    def show(x, PREFIX: tl.constexpr):
        tl.device_print(PREFIX, tl.load(x))

    x = target.full(1, 7, np.int32)
    show[(1,)](x, AWKWARD)
    target.numpy(x)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"pid (0, 0, 0) idx () {AWKWARD}: 7\n"


def test_a_tilde_in_a_path_setting_is_the_home(tmp_path, monkeypatch):
    @tw.jit
    def kernel(out):
        tl.store(out, 8642)

    (tmp_path / "cc").symlink_to(shutil.which("cc"))
    settings = {
        "HOME": tmp_path,
        "TILEWRIGHT_CACHE_DIR": "~/cache",
        "TILEWRIGHT_DUMP_DIR": "~/dumps",
        "TILEWRIGHT_CC": "~/cc",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    kernel[(1,)](np.zeros(1))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "cc", "dumps"]


@pytest.mark.filterwarnings("ignore:there is no plot")
def test_the_links_of_a_report_are_quoted(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    benchmark = tw.testing.Benchmark(["n"], [1], "line", ["a"], ["a"], 'run #1 "<50%>"', {})
    tw.testing.perf_report(benchmark)(lambda n, line: 1.0).run(save_path=tmp_path)
    assert 'src="run%20%231%20%22%3C50%25%3E%22.png"' in (tmp_path / "results.html").read_text()
