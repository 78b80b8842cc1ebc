"""`tilewright run` and `install()`: the command line, what `import triton` gives, and child processes."""

import os
import signal

import pytest

KERNEL = """
import numpy as np
import triton
import triton.language as tl

@triton.jit
def square(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.arange(0, N) * tl.arange(0, N))

def squares(_=None):
    out = np.zeros(4, np.int32)
    square[(1,)](out, 4)
    return out.tolist()
"""
SQUARES = "[0, 1, 4, 9]\n"
ANOTHER_TRITON = {
    "installed/triton/__init__.py": "WHOSE = 'theirs'",
    "installed/triton/only_theirs.py": "",
    "installed/triton-1.2.3.dist-info/METADATA": "Name: triton\nVersion: 1.2.3\n",
}
without_gpu = pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")


@pytest.mark.parametrize("form", [("a b/show.py",), ("--", "a b/show.py"), ("-m", "a b.show")])
def test_the_program_gets_its_own_arguments(run, form):
    show = {"a b/show.py": "import sys; print(__name__, sys.argv[1:])"}
    result = run(*form, "--device", "x y", "-m", "-h", "--", "z", files=show)
    assert result.stdout == "__main__ ['--device', 'x y', '-m', '-h', '--', 'z']\n"
    assert result.stderr == ""


def test_a_script_imports_its_neighbours(run):
    files = {"folder/kernel.py": KERNEL, "folder/main.py": "import kernel; print(kernel.squares())"}
    assert run("folder/main.py", files=files).stdout == SQUARES


def test_the_program_ends_as_under_python(run):
    run("-c", "raise SystemExit(7)", status=7)
    run("-c", "import os, signal; os.kill(os.getpid(), signal.SIGTERM)", status=-signal.SIGTERM)
    traceback = run("fail.py", files={"fail.py": "import triton\n1 / 0"}, status=1).stderr
    assert traceback.count('File "') == 1 and 'fail.py", line 2' in traceback


def test_interpreter_options_are_kept(python):
    result = python("-O", "-m", "tilewright", "run", "--device", "cpu", "-c", "print(__debug__)")
    assert result.stdout == "False\n"


@pytest.mark.parametrize(
    "words, message",
    [
        ((), "name a script"),
        (("absent.py",), "no file 'absent.py'"),
        (("-m",), "-m needs"),
        (("pytest", "-q"), "say `tilewright run -m pytest -q`"),
    ],
)
def test_a_bad_command_line(run, words, message):
    assert message in run(*words, status=2).stderr


def test_a_bad_device_in_the_environment(python):
    result = python("-m", "tilewright", "run", "-c", "pass", status=1, TILEWRIGHT_DEVICE="tpu")
    assert result.stderr == "tilewright: TILEWRIGHT_DEVICE must be 'cpu' or 'cuda', not 'tpu'\n"


@without_gpu
def test_cuda_without_a_driver(python):
    result = python("-m", "tilewright", "run", "--device", "cuda", "-c", "pass", status=1, TILEWRIGHT_CUDA_DRIVER="")
    assert "needs an NVIDIA driver" in result.stderr


def test_the_chosen_device_is_announced_once(python):
    program = "import triton, subprocess, sys; subprocess.run([sys.executable, '-c', 'import triton'], check=True)"
    (notice,) = python("-m", "tilewright", "run", "-c", program).stderr.splitlines()
    assert notice.startswith("tilewright: ") and "running on the" in notice


@pytest.mark.parametrize("others", [{}, ANOTHER_TRITON], ids=["alone", "beside_another_triton"])
def test_what_import_triton_gives(run, others):
    program = """
        import importlib.metadata, importlib.util
        import triton.language.extra.cuda.libdevice
        import triton.runtime.driver
        import tilewright, tilewright.errors, tilewright.language
        from triton.compiler.errors import CompilationError
        from triton.runtime import driver
        from triton.runtime.errors import OutOfResources
        from triton.runtime.jit import JITFunction

        assert triton.jit is tilewright.jit and triton.language is tilewright.language
        assert JITFunction is triton.JITFunction is triton.runtime.JITFunction
        assert CompilationError is tilewright.errors.CompilationError and OutOfResources is triton.OutOfResources
        assert isinstance(driver.active.get_current_target(), triton.backends.compiler.GPUTarget)
        assert triton.__version__.startswith("3.") and importlib.metadata.version("triton") == triton.__version__
        assert not tilewright.__version__.startswith("3.") and tilewright.language.__name__ == "tilewright.language"
        assert not hasattr(triton, "WHOSE")
        for absent in ("only_theirs", "compat", "_frontend", "language.absent"):
            assert importlib.util.find_spec("triton." + absent) is None, absent
        print("checked")
    """
    assert run("main.py", files={**others, "main.py": program}).stdout == "checked\n"


def test_importing_tilewright_leaves_triton_alone(python):
    program = "import sys, tilewright, triton; print(triton.WHOSE, 'tilewright.compat' in sys.modules)"
    assert python("-c", program, files=ANOTHER_TRITON).stdout == "theirs False\n"


def test_install(python):
    program = """
        import pytest, tilewright
        tilewright.install("cpu")
        tilewright.install()
        with pytest.raises(ValueError, match="already installed for 'cpu'"):
            tilewright.install("cuda")
        import kernel
        print(kernel.squares())
    """
    assert python("main.py", files={"main.py": program, "kernel.py": KERNEL}).stdout == SQUARES


def test_installing_late_warns(python):
    program = "import triton, tilewright; tilewright.install('cpu'); import triton; print(triton.jit is tilewright.jit)"
    result = python("-c", program, files=ANOTHER_TRITON)
    assert result.stdout == "True\n"
    assert result.stderr.startswith("<string>:1: UserWarning: triton was imported before tilewright.install()")


@pytest.mark.parametrize("by_command", [True, False], ids=["run", "install"])
def test_child_processes(python, run, by_command):
    program = """
        import multiprocessing, subprocess, sys
        if sys.argv[1:] and __name__ == "__main__":
            import tilewright
            tilewright.install("cpu")
        import kernel

        if __name__ == "__main__":
            kernel.squares()
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(kernel.squares), flush=True)
            subprocess.run([sys.executable, "-c", "import kernel; print(kernel.squares())"], check=True)
    """
    files = {**ANOTHER_TRITON, "main.py": program, "kernel.py": KERNEL}
    result = run("main.py", files=files) if by_command else python("main.py", "install", files=files)
    assert result.stdout == 4 * SQUARES


def test_other_programs_pay_nothing_and_keep_their_sitecustomize(run):
    program = "import sys, sitecustomize; print(sitecustomize.WHOSE, {'tilewright', 'numpy'} & set(sys.modules))"
    assert run("-c", program, files={"installed/sitecustomize.py": "WHOSE = 'theirs'"}).stdout == "theirs set()\n"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=without_gpu)])
def test_what_libraries_use(python, device):
    program = os.path.join(os.path.dirname(__file__), "programs/library.py")
    words = ("run", "--device", device, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", program)
    assert (
        " passed" in python("-m", "tilewright", *words, TILEWRIGHT_TEST_HOST_AS_CUDA=str(int(device == "cuda"))).stdout
    )
