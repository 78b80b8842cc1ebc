"""Each operator that PyTorch describes in an OpInfo, compiled by Inductor, against the same operator uncompiled.

A case is skipped, with the reason, if Inductor writes no Triton kernel for it or fails before it comes to one.
"""

import itertools
import os
import traceback

import pytest
import torch
from torch._inductor import config, metrics
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

DEVICE = "cpu" if os.environ.get("TILEWRIGHT_DEVICE") == "cpu" else "cuda"
TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 3e-2}
SAMPLES_SEEN = 12


def cases():
    for operator, dtype in itertools.product(op_db, TOLERANCES):
        if dtype in operator.supported_dtypes(DEVICE):
            yield pytest.param(operator, dtype, id=f"{operator.full_name}-{str(dtype).removeprefix('torch.')}")


def size_of(sample):
    leaves = _pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
    return sum(leaf.numel() for leaf in leaves if isinstance(leaf, torch.Tensor))


def run(function, sample, copy=torch.clone):
    """On copies, since some operators write to their arguments."""
    given = (sample.input, sample.args, sample.kwargs)
    first, rest, keywords = _pytree.tree_map_only(torch.Tensor, copy, given)
    torch.manual_seed(0)
    return function(first, *rest, **keywords)


def compare(got, expected, dtype):
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(got, expected, atol=tolerance, rtol=tolerance, equal_nan=True)


def is_ours(error):
    """Whether it was raised while Tilewright compiled or ran a kernel."""
    text = "".join(traceback.format_exception(error))
    return any(sign in text for sign in ("tilewright.errors", "tilewright/runtime", "tilewright/compat/_triton"))


@pytest.mark.parametrize("operator, dtype", list(cases()))
@config.patch({"fallback_random": True, "fx_graph_cache": False, "triton.autotune_pointwise": False})
def test_operator(operator, dtype):
    if "empty" in operator.name:
        pytest.skip("its result is not defined")
    torch.manual_seed(0)
    sample = max(itertools.islice(operator.sample_inputs(DEVICE, dtype), SAMPLES_SEEN), key=size_of, default=None)
    if sample is None:
        pytest.skip("it has no sample")
    function = operator.get_op()
    try:
        expected = run(function, sample)
    except (AssertionError, NotImplementedError):
        pytest.skip("it does not run uncompiled")
    torch._dynamo.reset()
    metrics.reset()
    try:
        got = run(torch.compile(lambda *arguments, **keywords: function(*arguments, **keywords)), sample)
    except Exception as error:
        if is_ours(error):
            raise
        pytest.skip(f"Inductor cannot compile it: {type(error).__name__}: {str(error)[:200]}")
    if not metrics.generated_kernel_count:
        pytest.skip("Inductor writes no kernel for it")
    try:
        compare(got, expected, dtype)
    except AssertionError:
        if dtype != torch.bfloat16:
            raise
        # Inductor computes in float32 and rounds once, where the operator may round at each step.
        wide = run(function, sample, lambda tensor: tensor.float() if tensor.dtype == dtype else tensor.clone())
        compare(got, _pytree.tree_map(lambda exact, narrow: exact.to(narrow.dtype), wide, expected), dtype)
