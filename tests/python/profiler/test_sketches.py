"""What the summaries of two tensors can tell apart."""

import math

import pytest

from tilewright._profiler import sketches
from tilewright._profiler.comparison import TOLERANCE

torch = pytest.importorskip("torch")


def distance(ours, theirs):
    return sketches.distance_after(*(sketches.sketch(torch.zeros_like(t), t).numpy() for t in (ours, theirs)))


@pytest.mark.parametrize("size", [1, 127, 8192, 100_003])
def test_rounding_passes_and_mistakes_do_not(size):
    x = torch.rand(size, generator=torch.Generator().manual_seed(0)) + 1
    assert distance(x, x) == 0 and distance(x, x.bfloat16()) < TOLERANCE
    assert distance(x, -x) > TOLERANCE and distance(x, x + 0.2) > TOLERANCE
    assert distance(x, torch.cat([x[:-1], x[-1:] * 3])) > TOLERANCE
    assert distance(x, torch.cat([x[:-1], x[-1:] * math.nan])) == math.inf


def test_batches_do_not_change_a_sketch(monkeypatch):
    x = torch.arange(1000.0)
    whole = sketches.sketch(-x, x)
    monkeypatch.setattr(sketches, "_BATCH_ELEMENTS", 50)
    assert torch.equal(sketches.sketch(-x, x), whole)
