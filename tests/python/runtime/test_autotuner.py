"""The autotuner and heuristics. Timings come from a stand-in wherever a test depends on them."""

import io
import math
import time

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.runtime import _progress

pytestmark = pytest.mark.usefixtures("cache")


@tw.jit
def increment(x, out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 8)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + 1, mask=i < n)


def grid(meta):
    return (tw.cdiv(meta["n"], meta["BLOCK"]),)


def blocks(*sizes, **options):
    return [tw.Config({"BLOCK": size}, **options) for size in sizes]


def tuned(kernel=increment, sizes=(16, 32), **options):
    return tw.autotune(blocks(*sizes), ["n"], warmup=0, rep=0, **options)(kernel)


class Clock:
    """A `do_bench` that runs each trial twice and gives out `times` in turn."""

    def __init__(self, *times):
        self.times, self.count = times, 0

    def __call__(self, trial, quantiles):
        trial()
        trial()
        self.count += 1
        return [self.times[(self.count - 1) % len(self.times)]] * len(quantiles)


def test_the_fastest_is_chosen_once_for_each_key(target):
    clock = Clock(3, 1, 2)
    kernel, x, y = tuned(sizes=(16, 32, 64), do_bench=clock), target.zeros(64), target.zeros(64, np.int32)
    for array, n, count in [(x, 64, 3), (x, 64, 3), (x, 48, 6), (y, 64, 9), (x, 64, 9)]:
        kernel[grid](array, array, n)
        assert (clock.count, kernel.best_config.kwargs) == (count, {"BLOCK": 32})
    assert target.numpy(x).tolist() == [4] * 48 + [3] * 16
    assert [times[0] for times in kernel.configs_timings.values()] == [3, 1, 2]
    kernel.cache.clear()
    kernel[grid](x, x, 64)
    assert clock.count == 12


def test_one_configuration_is_not_timed():
    clock, x = Clock(1), np.zeros(64)
    kernel = tuned(sizes=[16], do_bench=clock)
    for n in (64, 32, 32):
        kernel[grid](x, x, n)
    assert (clock.count, len(kernel.cache), x[0], x[-1]) == (0, 1, 3, 1)


def test_an_update_in_place_happens_once(target):
    x = target.array(np.arange(100, dtype=np.float32))
    tuned()[grid](x[10:], x[10:], 80)
    assert target.numpy(x).tolist() == [i + (10 <= i < 90) for i in range(100)]


def test_every_trial_meets_the_same_counters(target):
    @tw.jit
    def append(state, n, BLOCK: tl.constexpr):
        counter, out = state
        tl.store(out + tl.atomic_add(counter, 1), 7)

    counter, room = target.zeros(1, np.int32), target.zeros(64, np.int32)
    tuned(append, do_bench=Clock(1))[(2,)]((counter, room[:2]), 0)
    assert (target.numpy(counter)[0], target.numpy(room).tolist()) == (2, [7, 7] + [0] * 62)


def test_a_loser_leaves_nothing_in_an_output(target):
    @tw.jit
    def mark(out, n, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), BLOCK)

    out = target.zeros(32, np.int32)
    tuned(mark, do_bench=Clock(1, 2))[(1,)](out, 0)
    assert target.numpy(out).tolist() == [16] * 16 + [0] * 16


def test_a_view_that_runs_backwards_is_restored():
    @tw.jit
    def backwards(x, n, BLOCK: tl.constexpr):
        tl.atomic_add(x - tl.arange(0, BLOCK), 1, mask=tl.arange(0, BLOCK) < n)

    x = np.zeros(8, np.int32)
    tuned(backwards)[(1,)](x[::-1], 8)
    assert x.tolist() == [1] * 8


def test_arrays_are_restored_when_a_trial_fails():
    def failing(trial, quantiles):
        trial()
        raise KeyboardInterrupt

    x = np.zeros(16)
    with pytest.raises(KeyboardInterrupt):
        tuned(do_bench=failing)[grid](x, x, 16)
    assert not x.any()


def test_reset_to_zero(target):
    x = target.full(16, 5)
    tuned(reset_to_zero=["out"])[grid](x, x, 16)
    assert target.numpy(x).tolist() == [1] * 16


def test_hooks():
    events, x = [], np.zeros(16)
    kernel = tw.autotune(
        blocks(16, 32, pre_hook=lambda values: events.append(("config", values["BLOCK"], values["n"]))),
        ["n"],
        pre_hook=lambda values, reset_only=False: events.append(("reset" if reset_only else "before", values["BLOCK"])),
        post_hook=lambda values, exception: events.append(("after", exception)),
        do_bench=Clock(2, 1),
    )(increment)
    kernel[grid](x, x, 16)
    trial = [("config", 32, 16), ("before", 32), ("after", None)]
    assert events[-8:] == [*trial, *trial, ("reset", 32), ("config", 32, 16)]
    events.clear()
    kernel[grid](x, x, n=16)
    assert events == [("config", 32, 16)]


def test_pruning():
    def early(configs, named_args, **kwargs):
        return [config for config in configs if config.kwargs["BLOCK"] <= named_args["n"]]

    pruning = {"early_config_prune": early, "perf_model": lambda BLOCK, **_: -BLOCK, "top_k": 2}
    kernel, x = tuned(sizes=(8, 16, 32, 64), prune_configs_by=pruning), np.zeros(32)
    kernel[grid](x, x, 32)
    assert [config.kwargs["BLOCK"] for config in kernel.configs_timings] == [32, 16]
    with pytest.raises(tw.errors.AutotunerError, match="after pruning"):
        kernel[grid](x, x, 4)


def test_a_configuration_that_cannot_run_is_passed_over(target):
    kernel, x = tuned(sizes=(4, 16)), target.zeros(16)
    kernel[grid](x, x, 16)
    assert kernel.configs_timings[kernel.configs[0]][0] == math.inf and kernel.best_config is kernel.configs[1]
    with pytest.raises(tw.errors.CompileTimeAssertionFailure):
        tuned(sizes=(2, 4))[grid](x, x, 16)


def test_a_launch_may_not_set_what_is_tuned():
    kernel, x = tuned(), np.zeros(16)
    for _ in range(2):
        with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
            kernel[grid](x, x, 16, BLOCK=16)
        kernel[grid](x, x, 16)


def test_choices_persist(monkeypatch):
    def is_timed(sizes=(16, 32), n=16):
        kernel, x = tuned(sizes=sizes), np.zeros(64)
        kernel[grid](x, x, n)
        assert x.sum() == n and kernel.best_config is min(kernel.configs, key=kernel.configs_timings.get)
        return kernel.bench_time > 0

    assert [is_timed(), is_timed(), is_timed(n=32), is_timed((16, 64))] == [True, False, True, True]
    monkeypatch.setenv("TILEWRIGHT_CACHE_AUTOTUNING", "0")
    assert is_timed()


def test_one_switch_skips_tuning(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_AUTOTUNE", "0")
    clock, x = Clock(1), np.zeros(16)
    kernel = tuned(sizes=(4, 32, 16), do_bench=clock)
    kernel[grid](x, x, 16)
    assert (clock.count, kernel.best_config.kwargs, x.sum()) == (0, {"BLOCK": 32}, 16)


def test_candidates_compile_together(tmp_path, monkeypatch):
    # Each run of this compiler waits until the other has started.
    script = tmp_path / "cc"
    script.write_text(
        f'#!/bin/sh\ntouch "{tmp_path}/started-$$"\nfor try in $(seq 300); do\n'
        f'[ $(ls "{tmp_path}" | grep -c started) = 2 ] && exec cc "$@"\nsleep 0.1\ndone\nexit 1\n'
    )
    script.chmod(0o700)
    monkeypatch.setenv("TILEWRIGHT_CC", str(script))
    monkeypatch.setattr("os.sched_getaffinity", lambda process: {0, 1})
    x = np.zeros(16)
    tuned(tw.jit(increment.fn))[grid](x, x, 16)
    assert x.sum() == 16


def test_warps_and_stages_are_not_searched_on_the_cpu(compiler_runs):
    configs = [config for warps in (1, 2, 4) for config in blocks(16, 32, num_warps=warps, num_stages=warps)]
    kernel, x = tw.autotune(configs, [], warmup=0, rep=0)(tw.jit(increment.fn)), np.zeros(16)
    kernel[grid](x, x, 16)
    assert compiler_runs() == len(set(map(id, kernel.configs_timings.values()))) == 2


@pytest.mark.parametrize("is_terminal", [False, True])
def test_long_tuning_shows_progress(monkeypatch, is_terminal):
    screen, x = io.StringIO(), np.zeros(16)
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setitem(_progress._QUIET_SECONDS, is_terminal, 0)
    monkeypatch.setitem(_progress._SECONDS_BETWEEN, is_terminal, 0.002)

    def wait_for_a_line(trial, quantiles):
        for _ in range(2000):
            if "timing" not in screen.getvalue():
                time.sleep(0.01)
        return 1.0

    tuned(do_bench=wait_for_a_line)[grid](x, x, 16)
    shown = screen.getvalue()
    assert "tilewright: tuning increment: timing 0/2 (" in shown
    assert shown.endswith("\r\x1b[K") if is_terminal else shown.endswith(" s)\n") and "\r" not in shown


def test_warmup_gives_a_kernel_for_each_configuration():
    x = np.zeros(16)
    assert len({kernel.hash for kernel in tuned().warmup(x.dtype, x, 16, grid=grid)}) == 2 and not x.any()


@pytest.mark.parametrize("is_outermost", [False, True])
def test_heuristics_nest_either_way(target, is_outermost):
    @tw.jit
    def kernel(out, n, BLOCK: tl.constexpr, TWICE: tl.constexpr, MORE: tl.constexpr, extra=5):
        tl.store(out, MORE)

    derive = tw.heuristics(
        {"TWICE": lambda known: 2 * known["n"], "MORE": lambda known: known["TWICE"] + known["extra"]}
    )
    wrapped = derive(tuned(kernel)) if is_outermost else tuned(derive(kernel))
    out = target.zeros(1, np.int32)
    for n in (3, 3, 4, 3):
        wrapped[(1,)](out, n)
        assert target.numpy(out)[0] == 2 * n + 5
    assert wrapped.arg_names == kernel.arg_names and wrapped.fn.fn is kernel


def test_a_wrapper_of_the_users_may_sit_in_the_chain():
    class Doubling(tw.KernelInterface):
        fn, arg_names = increment, increment.arg_names

        def run(self, x, out, n, **kwargs):
            return self.fn.run(x, out, 2 * n, **kwargs)

    kernel, x = tuned(Doubling()), np.zeros(16)
    for _ in range(2):
        kernel[(1,)](x, x, 4)
    assert x.tolist() == [2] * 8 + [0] * 8


def test_configurations():
    config = tw.Config({"BLOCK": 8, "SHAPE": [1, 2]}, num_warps=2)
    assert config.all_kwargs() == {"BLOCK": 8, "SHAPE": [1, 2], "num_warps": 2, "num_ctas": 1, "num_stages": 3}
    assert str(config) == "BLOCK: 8, SHAPE: [1, 2], num_warps: 2, num_ctas: 1, num_stages: 3, maxnreg: None"
    assert len({config, tw.Config(dict(config.kwargs), 2), tw.Config(config.kwargs, 4)}) == 2


def test_decorators_in_the_wrong_order():
    with pytest.raises(TypeError, match="put @jit below @autotune"):
        tuned(increment.fn)
