"""What Inductor does only with a real GPU: CUDA graphs, timing its candidates, and a whole AOTInductor package.

test_inductor.py runs this under `tilewright run`.
"""

import math
import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.utils import counters
from torch._inductor import cudagraph_trees, select_algorithm
from torch._inductor.utils import is_big_gpu, run_and_get_code
from torch.utils import cpp_extension

TEMPLATES = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 4}
CLOSE = {"atol": 2e-2, "rtol": 2e-2}


@triton.jit
def triple(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 3 * tl.load(x + i, mask=i < n), mask=i < n)


class Model(torch.nn.Module):
    """A product, a reduction, a pointwise kernel and a kernel of the program's own."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(256, 256, bias=False, device="cuda", dtype=torch.float16)

    def forward(self, x):
        hidden = torch.nn.functional.layer_norm(self.layer(x).relu(), (256,))
        out = torch.empty_like(hidden)
        triple[(triton.cdiv(hidden.numel(), 512),)](hidden, out, hidden.numel(), BLOCK=512)
        return out.sin()


def batch(rows=256):
    return torch.randn(rows, 256, device="cuda", dtype=torch.float16)


def need_templates():
    if not is_big_gpu():
        pytest.skip("Inductor writes no matrix templates for a GPU this small")


@pytest.fixture(autouse=True)
def afresh():
    torch._dynamo.reset()
    counters.clear()
    torch.manual_seed(0)


def assert_replayed():
    manager = cudagraph_trees.get_manager(0, create_if_none_exists=False)
    assert not counters["inductor"]["cudagraph_skips"] and manager and list(manager.get_roots())
    assert manager.path_state == cudagraph_trees.ExecutionState.EXECUTION


@pytest.mark.parametrize("has_templates", [False, True])
@torch.no_grad()
def test_a_cuda_graph_is_replayed_on_new_inputs(has_templates):
    """A template is launched by `CompiledKernel.run`, with tensor maps that the graph must keep."""
    if has_templates:
        need_templates()
    model = Model()
    options = {"triton.cudagraphs": True, **(TEMPLATES if has_templates else {})}
    compiled = torch.compile(model, fullgraph=True, options=options)
    for _ in range(4):  # a warm-up, the recording, and two replays
        x = batch()
        torch.testing.assert_close(compiled(x), model(x), **CLOSE)
    assert_replayed()


def test_cuda_graphs_of_a_training_step():
    def loss(x, scale):
        return (x * scale).softmax(-1).square().sum()

    compiled = torch.compile(loss, mode="reduce-overhead", fullgraph=True)
    scale = torch.nn.Parameter(torch.randn(256, device="cuda"))
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        x = batch().float()
        got, expected = (torch.autograd.grad(each(x, scale), scale)[0].clone() for each in (compiled, loss))
        torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
    assert_replayed()


@torch.no_grad()
def test_max_autotune_times_each_template_and_each_is_right(monkeypatch):
    need_templates()
    times = {}
    monkeypatch.setattr(select_algorithm, "VERIFY", CLOSE)  # compares each candidate with the first, which is cuBLAS
    monkeypatch.setattr(
        select_algorithm.get_algorithm_selector_cache(),
        "feedback_saver_fns",
        [lambda timings, *_: times.update(timings)],
    )
    a, b = batch(384), batch()
    options = {**TEMPLATES, "max_autotune_gemm_backends": "ATEN,TRITON"}
    torch.testing.assert_close(torch.compile(torch.mm, options=options)(a, b), a @ b, **CLOSE)
    ours = [time for choice, time in times.items() if isinstance(choice, select_algorithm.TritonTemplateCaller)]
    assert len(ours) > 1 and all(0 < time < math.inf for time in ours)  # a candidate that fails is given infinity


def test_max_autotune_searches_the_configurations_of_a_reduction():
    x = torch.randn(64, 3000, device="cuda")
    got, code = run_and_get_code(torch.compile(lambda x: x.exp().sum(-1), mode="max-autotune-no-cudagraphs"), x)
    torch.testing.assert_close(got, x.exp().sum(-1), atol=0, rtol=1e-4)
    assert "@triton.jit" in code[0] and counters["inductor"]["coordesc_tuning_bench"] > 1


LOAD_AND_RUN = """
import sys, torch, torch._inductor
model = torch._inductor.aoti_load_package(sys.argv[1])
torch.save([model(x) for x in torch.load(sys.argv[2])], sys.argv[2])
assert "tilewright" not in sys.modules
"""


@pytest.mark.skipif(not cpp_extension.CUDA_HOME, reason="AOTInductor needs the CUDA toolkit's headers")
@pytest.mark.parametrize("has_templates", [False, True])
@torch.no_grad()
def test_an_aot_inductor_package_runs_without_tilewright(tmp_path, has_templates):
    if has_templates:
        need_templates()
    model, rows = Model(), torch.export.Dim("rows", min=2, max=1024)
    exported = torch.export.export(model, (batch(),), dynamic_shapes=({0: rows},), strict=True)  # to see the launch
    package = torch._inductor.aoti_compile_and_package(
        exported, package_path=str(tmp_path / "model.pt2"), inductor_configs=dict(TEMPLATES) if has_templates else {}
    )
    inputs = [batch(), batch(37)]
    torch.save(inputs, tmp_path / "tensors")
    command = [sys.executable, "-I", "-c", LOAD_AND_RUN, package, tmp_path / "tensors"]  # -I drops the start-up hook
    subprocess.run(command, check=True, env={**os.environ, "TILEWRIGHT_ENABLE": "0"})
    torch.testing.assert_close(torch.load(tmp_path / "tensors"), [model(x) for x in inputs], **CLOSE)
