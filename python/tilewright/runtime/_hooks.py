"""Tell those who have asked, the hooks in `knobs.runtime` and torch's profiler, of launches and compilations."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tilewright import _core, knobs

_PROFILER, _PROFILER_FLAG = "torch.autograd.profiler", "_is_profiler_enabled"


class LaunchMetadata:
    """What a launch hook is given. `get()` adds what the kernel's own `launch_metadata` function has to say."""

    def __init__(self, data: dict[str, Any], find_more: Callable[[], dict[str, Any]] | None) -> None:
        self.data = data
        self._find_more = find_more

    def get(self) -> dict[str, Any]:
        find_more, self._find_more = self._find_more, None
        if find_more:
            self.data = self.data | find_more()
        return self.data


def follow_profiler() -> None:
    """Have the extension announce launches while torch is profiling."""
    if profiler := sys.modules.get(_PROFILER):
        _core.watch_profiler(vars(profiler), _PROFILER_FLAG)


def announce(name: str, metadata: LaunchMetadata) -> Callable[[], None]:
    """Say that a launch begins. Returns what says that it is over."""
    if enter := knobs.runtime.launch_enter_hook:
        enter(metadata)
    span = None
    if getattr(sys.modules.get(_PROFILER), _PROFILER_FLAG, False):
        span = sys.modules["torch"]._C._profiler._RecordFunctionFast(name)
        span.__enter__()

    def finish() -> None:
        if span:
            span.__exit__(None, None, None)
        if leave := knobs.runtime.launch_exit_hook:
            leave(metadata)

    return finish


def tell_of_compilation(compiled: Any, is_warmup: bool) -> None:
    if not (hook := knobs.runtime.jit_post_compile_hook):
        return
    source, options = compiled.src, compiled._options
    function, key = source.fn, compiled.hash
    settings = ("num_warps", "num_ctas", "num_stages", "enable_fp_fusion", "launch_cooperative_grid", "device")
    details = {name: getattr(options, name) for name in settings}
    details |= {"key": key, "signature": source.signature, "constants": source.constants, "is_warmup": is_warmup}
    hook(
        key=key,
        repr=f"{function.__qualname__}({', '.join(f'{name}: {kind}' for name, kind in source.signature.items())})",
        fn=SimpleNamespace(module=function.module, name=function.__qualname__, jit_function=function),
        compile=details,
        is_manual_warmup=is_warmup,
        already_compiled=False,
    )
