import pytest

from tilewright._frontend import dialects
from tilewright.runtime import _npu

from . import upstream


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "ascend-cache"))


@pytest.fixture
def follow():
    """Call it to follow Triton-Ascend's rules until the test ends; with a chip, as under `--ascend`."""
    yield lambda chip=None: dialects.select(_npu.dialect(chip))
    dialects.select(dialects.TRITON)


@pytest.fixture
def vendor(missing_tool):
    return _npu.compiler() or missing_tool("bishengir-compile is not installed")


@pytest.fixture
def no_vendor(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_ASCEND_COMPILER", "0")


@pytest.fixture
def mlir(missing_tool):
    return upstream.is_installed() or missing_tool("MLIR 19 is not installed")
