"""Programs that ask for "npu", and programs that do not."""

from pathlib import Path

import pytest

pytest.importorskip("torch")

PROGRAMS = Path(__file__).with_name("programs")
EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_program_written_for_an_npu(run):
    assert run(PROGRAMS / "written_for_npu.py").stdout == "OK\n"


def test_a_program_for_cuda_is_told_of_no_npu(run):
    library = """
        try:
            import torch_npu
        except ImportError:
            torch_npu = None
    """
    script = """
        import sys, torch
        sys.path.append("site-packages")
        import library
        print(library.torch_npu, hasattr(torch, "n" + "pu"), torch.ones(1, device="cuda").device.type == "n" + "pu")
    """
    assert run("main.py", files={"site-packages/library.py": library, "main.py": script}).stdout == "None False False\n"


def test_the_example_obeys_the_chips_rules(run):
    assert run("--ascend", "a2", EXAMPLES / "ascend" / "split_product.py").stdout == "OK\n"


def test_the_option_turns_diagnostics_on(run):
    script = """
        import numpy, triton, triton.language as tl

        @triton.jit
        def kernel(x):
            tl.store(x, 1.0)

        kernel[(1,)](numpy.zeros(1))
    """
    run("main.py", files={"main.py": script})
    assert "main.py:6:5: Ascend 950 does not support fp64" in run("--ascend", "950", "main.py", status=1).stderr


def test_torch_npu_may_be_the_first_import(run):
    code = "import pytest; print(pytest.importorskip('torch_npu').npu.is_available())"
    assert run("-c", code).stdout == "True\n"


def test_a_small_overrun_is_harmless_until_it_is_checked_for(run):
    script = """
        import torch, torch_npu, triton, triton.language as tl

        @triton.jit
        def kernel(x):
            tl.store(x + tl.arange(0, 1024), 1.0)

        tensors = [torch.zeros(3).npu() for _ in range(50)]
        for x in tensors[::2]:
            kernel[(1,)](x)
        print(sum(x.sum().item() for x in tensors))
    """
    assert run("main.py", files={"main.py": script}).stdout == "75.0\n"
    assert "out of bounds" in run("--check", "main.py", status=1).stderr


def test_two_ranks_with_hccl_and_two_lanes(run):
    script = """
        import os, torch, torch_npu, triton, shmem
        import torch.distributed as dist
        import triton.language as tl
        import triton_dist.language as dl
        from triton.language.extra.cann.extension import sub_vec_id
        from triton_dist.language.extra import libshmem_device

        @triton.jit
        def kernel(cells, out):
            lane = sub_vec_id()
            tl.store(dl.symm_at(cells, 1 - dl.rank()) + lane, 10 * dl.rank() + lane + 1)
            libshmem_device.barrier_all()
            if lane == 0:
                tl.atomic_add(out, tl.load(cells) * tl.load(cells + 1))

        rank = int(os.environ["LOCAL_RANK"])
        torch.npu.set_device(rank)
        dist.init_process_group("hccl", init_method="file://" + os.path.abspath("store"), rank=rank, world_size=2)
        attributes = shmem.InitAttr(my_rank=rank, n_ranks=2, ip_port=os.getcwd())
        assert shmem.aclshmem_init(attributes) == 0
        out = torch.zeros(1, dtype=torch.int32).npu()
        kernel[(1,)](shmem.aclshmem_create_tensor([2], torch.int32, rank), out)
        dist.all_reduce(out)
        assert out.item() == 1 * 2 + 11 * 12
        shmem.aclshmem_finalize()
    """
    run("-n", "2", "--ascend", "a2", "main.py", files={"main.py": script}, GLOO_SOCKET_IFNAME="lo")


def test_the_vendors_operators_and_back_end(run):
    program = """
        import torch, torch_npu, triton
        import triton.backends.ascend.runtime
        from torch.npu.amp import autocast, custom_bwd, custom_fwd, GradScaler
        from torch.nn.functional import gelu, rms_norm, silu
        from torch.testing import assert_close
        from triton.backends.ascend.testing import do_bench_npu

        x, y, gamma = torch.randn(3, 8).npu(), torch.randn(3, 8).npu(), torch.randn(8).npu()
        result, reciprocal = torch_npu.npu_rms_norm(x, gamma, 1e-5)
        assert_close(result, rms_norm(x, (8,), gamma, 1e-5))
        assert_close(x * reciprocal * gamma, result)
        assert_close(torch_npu.npu_add_rms_norm(x, y, gamma)[::2], (rms_norm(x + y, (8,), gamma, 1e-6), x + y))
        assert_close(torch_npu.npu_gemma_rms_norm(x, gamma)[0], rms_norm(x, (8,), gamma + 1, 1e-6))
        assert_close(torch_npu.npu_swiglu(x), silu(x[:, :4]) * x[:, 4:])
        assert_close(torch_npu.npu_geglu(x, -1, 0, True)[0], gelu(x[:, :4]) * x[:, 4:])
        assert_close(torch_npu.npu_fast_gelu(x), gelu(x), atol=0.03, rtol=0)
        angles = y[:, :4].repeat_interleave(2, 1)
        turned = torch.view_as_complex(x.view(3, 4, 2)) * torch.polar(torch.ones(3, 4), y[:, :4])
        rotated = torch_npu.npu_rotary_mul(x, angles.cos(), angles.sin(), "interleave")
        assert_close(rotated, torch.view_as_real(turned).view(3, 8))

        class Widened(torch.autograd.Function):
            forward = staticmethod(custom_fwd(cast_inputs=torch.float32)(lambda context, a: a @ a.T))
            backward = staticmethod(custom_bwd(lambda context, gradient: None))

        with autocast(dtype=torch.bfloat16):
            assert (x @ x.T).dtype == torch.bfloat16 and Widened.apply(x.bfloat16()).dtype == torch.float32
        assert GradScaler(4.0).scale(torch.ones(())) == 4

        calls = []
        assert do_bench_npu(lambda: calls.append(0), warmup=1, active=3) > 0 and len(calls) == 5
        assert triton.autotune([triton.Config({})], {"x": "n"}, hints={})
        try:
            triton.autotune([], ["n"])
        except triton.TritonError as error:
            print(error)
    """
    assert "does not invent tile sizes" in run("program.py", files={"program.py": program}).stdout


def test_an_installed_torch_npu_is_never_hidden_silently(run):
    files = {
        "installed/torch_npu/__init__.py": "IS_REAL = True",
        "program.py": "import torch_npu\nprint(torch_npu.IS_REAL)",
    }
    used = run("program.py", files=files, TILEWRIGHT_NPU="1")
    assert (used.stdout, used.stderr) == ("True\n", "")
    hidden = run("-c", "import triton", files=files)
    assert hidden.stderr.count("torch_npu is installed but not used") == 1 and "TILEWRIGHT_NPU=1" in hidden.stderr
