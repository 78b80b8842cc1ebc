"""A short seeded run on each target, the cases that once failed, and checks that the fuzzer itself can fail."""

import dataclasses
import math
import os
from pathlib import Path

import pytest

from ..ascend import upstream
from . import trial
from .arrays import Array
from .case import Case
from .kernels import generate
from .model import evaluate
from .placement import HostMemory
from .shrink import shrink
from .tensor import TYPES, Tensor

SEEDS = {"cpu": range(40), "sm_80": range(40, 70), "sm_90": range(70, 120), "gpu": range(100), "ascend": range(12)}
SAVED = sorted(Path(__file__).with_name("found").glob("*.txt"))
QUOTIENTS = Case(
    "i = tl.arange(0, 4)\ntl.store(p + i, 12 // i + tl.load(q + i) * 0)",
    (1, 1, 1),
    {"p": ("int32", 1), "q": ("int32", 2)},
    {"p": ("p", 0), "q": ("q", 0)},
    {},
    {},
)


@pytest.fixture(scope="module", autouse=True)
def workers_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(trial.ROOT)  # a worker imports this package afresh
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="module", params=SEEDS)
def tester(request):
    if request.param == "gpu" and not os.path.exists("/dev/nvidiactl"):
        pytest.skip("no GPU")
    if request.param.startswith("sm_") and not trial.find_emulator():
        request.getfixturevalue("missing_tool")("the emulator is not built")
    if request.param == "ascend" and not upstream.is_installed():
        request.getfixturevalue("missing_tool")("MLIR 19 is not installed")
    with trial.Tester(trial.Settings(request.param)) as opened:
        yield opened


def test_random_kernels(tester):
    verdicts = {seed: tester(generate(seed)) for seed in SEEDS[tester.settings.target]}
    assert {seed: verdict for seed, verdict in verdicts.items() if verdict.is_failure} == {}
    assert sum(verdict.kind == "passed" for verdict in verdicts.values()) > 0.8 * len(verdicts)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_replicated_kernels(target, monkeypatch, missing_tool):
    """With the emulator as its driver, the code for a GPU's memory runs here too."""
    if target == "gpu" and not trial.find_emulator():
        missing_tool("the emulator is not built")
    monkeypatch.setenv("TILEWRIGHT_CUDA_DRIVER", str(trial.find_emulator()))
    cases = [generate(seed, "mixed") for seed in range(1, 9)]
    assert any(case.grid[2] > 1 for case in cases)  # replicas share this axis
    with trial.Tester(trial.Settings(target, replicas=3, launches=2)) as test:
        verdicts = [test(case) for case in cases]
    assert verdicts == [trial.Verdict("passed")] * len(cases)
    assert [verdict.programs for verdict in verdicts] == [3 * math.prod(case.grid) for case in cases]


@pytest.mark.parametrize(
    ("mistake", "report"),
    [
        ("tl.store(p + 2, 7, mask=replica == 3)", "in 1 of 5 copies, 1 elements of p are wrong, at [2]: [7] for [6]"),
        ("tl.store(p + 1, 0, mask=inputs == 1)", "in 5 of 5 copies, 1 elements of p are wrong, at [1]: [0] for [12]"),
        ("tl.store(q + 1, 9, mask=replica == 4)", "in 2 of 5 copies, 1 elements of q are wrong, at [1]: [9]"),
        ("tl.store(p, 7)", ""),
    ],
    ids=["one replica", "one launch", "an input", "an open element"],
)
def test_a_mistake_in_a_replica_is_noticed(mistake, report, tmp_path):
    mistaken = dataclasses.replace(QUOTIENTS, body=f"{QUOTIENTS.body}\n{mistake}")
    settings = trial.Settings("cpu", replicas=5, launches=3)
    verdict = trial.run(mistaken, evaluate(QUOTIENTS), settings, HostMemory(), tmp_path)
    assert verdict.kind == ("wrong result" if report else "passed")
    assert verdict.detail.startswith(report)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_kernels_that_once_failed(tester, path):
    assert tester(Case.parse(path.read_text())) == trial.Verdict("passed")


def test_a_wrong_element_is_noticed_and_an_open_one_is_not():
    array = Array(QUOTIENTS, "p", evaluate(QUOTIENTS)["p"])
    found = array.initial.copy()
    found[-array.first :] = 99, 12, 6, 4
    assert array.mismatch(found) is None
    found[-1] = 5
    assert array.mismatch(found) == "1 elements of p are wrong, at [3]: [5] for [4]"


@pytest.mark.parametrize(
    ("store", "wanted"),
    [
        ("p + i - far, i", [2**31 - 2, 2**31 - 1, -(2**31), 1 - 2**31]),
        ("p + i - far, 9, mask=(i < 2147483647) | (j == 3)", [9, 0, 0, 9]),
        ("p + i - far, i > 0", [1, 1, 0, 0]),
        ("p + j, 9, mask=i > 0", [9, 9, 0, 0]),
        ("p + i % 3 + 2, 9, mask=j == 2", [9, 0, 0, 0]),
    ],
)
def test_the_model_is_exact_only_in_an_address_and_its_mask(store, wanted):
    start = "j = tl.arange(0, 4)\ntl.store(p + j, 0)\ni = j + 2147483646\nfar = tl.cast(2147483646, tl.int64)"
    buffer = evaluate(QUOTIENTS.with_body(f"{start}\ntl.debug_barrier()\ntl.store({store})"))["p"]
    assert buffer.cells_between(0, 4)["value"].tolist() == wanted


@pytest.mark.parametrize(
    ("total", "is_open"),
    [("large + product", True), ("product + large", True), ("large + 16", False), ("product + 16", False)],
)
def test_adding_a_product_is_open_only_where_the_sum_may_be_rounded(total, is_open):
    start = "ones = tl.full((16, 16), 1, tl.float16)\nproduct = tl.dot(ones, ones)\n"
    start += "large = tl.full((16, 16), 2**25, tl.float32)"
    buffer = evaluate(QUOTIENTS.with_body(f"{start}\ntl.store(p, tl.max({total}).to(tl.int32))"))["p"]
    assert buffer.cells_between(0, 1)["open"].tolist() == [is_open]


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails_on_xor(case):
        return trial.Verdict("wrong result" if "^" in case.body else "passed")

    case = QUOTIENTS.with_body(QUOTIENTS.body + "\nif tl.max(i) > 0:\n    x = tl.abs(-(5 ^ 3) + 2)")
    small, _ = shrink(case, fails_on_xor(case), fails_on_xor)
    assert small.body == "x = 5 ^ 3"
    assert Case.parse(small.text()) == small


@pytest.mark.parametrize(
    ("source", "value", "wanted"),
    [
        ("int32", 2**30 + 2**22 + 3, 2**30 + 2**23),
        ("int32", -(2**30 + 3 * 2**22 - 3), -(2**30 + 2**23)),
        ("int32", 2**30 + 2**22, 2**30),
        ("int64", 2**60 + 2**52 + 1, 2**60 + 2**53),
        ("float64", 1 + 2**-8 + 2**-40, 1 + 2**-7),
    ],
)
def test_the_model_narrows_in_one_rounding(source, value, wanted):
    assert Tensor(value, TYPES[source]).to(TYPES["bfloat16"]).data == wanted
