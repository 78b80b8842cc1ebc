"""The keywords of a launch that are not the kernel's own parameters."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

from tilewright import _core, knobs
from tilewright._frontend.values import unwrap
from tilewright.errors import ArgumentError

from . import _npu
from ._arrays import CPU

_LAUNCH_ONLY = ("stream", "num_cpu_threads")  # in the order of call.h
# Triton's, which either tune what Tilewright does not have or leave the results as they are.
_IGNORED = (
    "arch",
    "enable_reflect_ftz",
    "extern_libs",
    "launch_pdl",
    "ptx_options",
    "ptx_version",
    "sanitize_overflow",
)
# Programs take whatever is not CUDA to be an AMD GPU, and so give these to the CPU.
_AMD_HINTS = ("kpack", "matrix_instr_nonkdim", "waves_per_eu")
_HONOURED = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "launch_cooperative_grid", "debug")
DIALECT_OPTION = "dialect option"
_DOT_PRECISION = "default_dot_input_precision"
OPTION_NAMES = (
    *_LAUNCH_ONLY,
    *_HONOURED,
    _DOT_PRECISION,
    *_IGNORED,
    *_AMD_HINTS,
    "ir_override",
    "check",
    DIALECT_OPTION,
)
_CHECKING_LEVELS = {
    **dict.fromkeys(("0", "false", "no", "off"), _core.TW_CHECK_NOTHING),
    **dict.fromkeys(("1", "true", "yes", "on"), _core.TW_CHECK_ACCESSES),
    "nan": _core.TW_CHECK_NAN,
}


class _WarpCountError(ArgumentError, AssertionError):
    """Triton asserts this rule, so programs may catch either."""


@dataclasses.dataclass(frozen=True)
class Options:
    """All that decides a kernel's code, besides its source and its arguments."""

    device: int
    backend: str
    arch: int
    num_warps: int
    num_stages: int
    num_ctas: int  # a hint: a program is always one block
    maxnreg: int | None
    enable_fp_fusion: bool
    launch_cooperative_grid: bool
    debug: bool
    check: int  # a tw_checking
    default_dot_precision: str
    is_plain: bool = False  # see tw_options
    ptxas: str = ""  # makes the cubin with no help from the driver
    vendor_options: tuple[tuple[str, Any], ...] = ()  # for Huawei's compiler; "target" is the part


def _count(given: dict[str, Any], name: str, default: int, lowest: int) -> int:
    value = given.get(name, default)
    if not hasattr(value, "__index__") or not lowest <= value < 1 << 16:
        raise ArgumentError(f"{name} must be an integer from {lowest} to 65535, not {value!r}")
    return operator.index(value)


def checking_level(asked: Any) -> int:
    """The tw_checking for a launch's `check`, or for the setting if that is None."""
    value = knobs.runtime.check if asked is None else asked
    word = str(value).lower()
    if word not in _CHECKING_LEVELS:
        source = "TILEWRIGHT_CHECK must be 0, 1" if asked is None else "check must be False, True"
        raise ArgumentError(f"{source} or 'nan', not {value!r}")
    return _CHECKING_LEVELS[word]


def _vendor_options(chain: Any, part: str) -> tuple[tuple[str, Any], ...]:
    """`chain` is as the extension's call.h describes it."""
    options = {"target": part}
    while chain:
        name, value, chain = chain
        if unwrap(value) is not None:
            options.setdefault(name, unwrap(value))
    return tuple(sorted(options.items()))


def settle_options(given: dict[str, Any], device: int, debug: bool | None, arch: int = 0, part: str = "") -> Options:
    """`given` with its defaults. `arch` names a GPU that need not be here, and `part` such an NPU."""
    part = part or (_core.npu_part() if device >= _npu.FIRST_DEVICE else "")
    given = {name: unwrap(value) for name, value in given.items() if value is not None}
    if "ir_override" in given:
        raise ArgumentError("ir_override is not supported, since Tilewright does not read Triton's IR")
    num_warps = _count(given, "num_warps", 4, 1)
    if num_warps & (num_warps - 1):
        raise _WarpCountError(f"num_warps must be a power of 2, not {num_warps}")
    is_cpu = device == CPU
    check = checking_level(given.get("check"))
    return Options(
        device=device,
        backend="npu" if part else "cpu" if is_cpu else "cuda",
        arch=_npu.chip_of(part)[1] if part else 0 if is_cpu else arch or _core.describe_gpu(device)["arch"],
        num_warps=num_warps,
        num_stages=_count(given, "num_stages", 3, 0),
        num_ctas=_count(given, "num_ctas", 1, 1),
        maxnreg=_count(given, "maxnreg", 0, 0) or None,
        enable_fp_fusion=bool(given.get("enable_fp_fusion", knobs.language.default_fp_fusion)),
        launch_cooperative_grid=bool(given.get("launch_cooperative_grid")),
        debug=bool(given.get("debug", debug) or knobs.runtime.debug or check),
        check=check,
        default_dot_precision=given.get(_DOT_PRECISION, "ieee" if is_cpu or part else "tf32"),
        vendor_options=_vendor_options(given.get(DIALECT_OPTION), part) if part else (),
    )
