"""`torch.autocast("cuda")` on the absent GPU.

It sets CUDA's state, which queries read, and the CPU's, which is what casts these tensors. Where CUDA's list of
operators differs from the CPU's, a kernel in Python applies CUDA's rule. The commonest products are on both lists.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from tilewright.compat._imports import after_import
from tilewright.compat._torch import placement, registrations

_KEY = "AutocastCPU"
_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
Rule = Callable[[Any, Any, Any], Any]


def _is_eligible(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _run_in(dtype: Any, operator: Any, arguments: Any, keywords: Any) -> Any:
    arguments, keywords = tree_map(lambda each: each.to(dtype) if _is_eligible(each) else each, (arguments, keywords))
    return operator(*arguments, **keywords)


def _in_half(*call: Any) -> Any:
    return _run_in(torch.get_autocast_dtype("cuda"), *call)


def _in_float32(*call: Any) -> Any:
    return _run_in(torch.float32, *call)


def _in_float32_unless_asked(operator: Any, arguments: Any, keywords: Any) -> Any:
    is_asked = any(isinstance(each, torch.dtype) for each in (*arguments, *keywords.values()))
    return operator(*arguments, **keywords) if is_asked else _in_float32(operator, arguments, keywords)


def _in_widest(operator: Any, arguments: Any, keywords: Any) -> Any:
    types = {each.dtype for each in tree_leaves((arguments, keywords)) if _is_eligible(each)}
    return (_in_float32 if torch.float32 in types else _in_half)(operator, arguments, keywords)


def _as_given(operator: Any, arguments: Any, keywords: Any) -> Any:
    return operator(*arguments, **keywords)


def _refuse(operator: Any, arguments: Any, keywords: Any) -> Any:
    raise RuntimeError("binary_cross_entropy is unsafe to autocast on CUDA: use binary_cross_entropy_with_logits")


RULES: dict[Rule, str] = {
    _in_half: """_convolution convolution addmv addr einsum mv chain_matmul linalg_multi_dot lstm_cell gru_cell
        rnn_tanh_cell rnn_relu_cell""",
    _in_float32: """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar
        pow.Tensor_Tensor pow.Scalar softplus layer_norm native_layer_norm group_norm frobenius_norm.dim nuclear_norm
        nuclear_norm.dim cosine_similarity dist pdist renorm logsumexp norm.Scalar norm.ScalarOpt_dim upsample_nearest1d
        upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
        _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
        _upsample_bilinear2d_aa _upsample_bicubic2d_aa rms_norm""",
    _in_float32_unless_asked: """softmax.int log_softmax.int cumprod cumsum linalg_vector_norm linalg_matrix_norm
        linalg_matrix_norm.str_ord sum sum.dim_IntList""",
    _in_widest: "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add",
    _as_given: """adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d max_pool3d fractional_max_pool2d
        fractional_max_pool3d max_unpool2d max_unpool3d reflection_pad1d reflection_pad2d replication_pad1d
        replication_pad2d replication_pad3d""",
    _refuse: "binary_cross_entropy",
}


def _kernel(name: str, rule: Rule) -> Callable[..., Any]:
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
    has_own = torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", _KEY)
    for_cpu = registrations.existing_kernel(f"aten::{name}", _KEY) if has_own else None

    def kernel(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if torch.is_autocast_enabled("cuda"):
            with torch._C._ExcludeDispatchKeyGuard(_KEYS):
                return rule(operator, arguments, keywords)
        if for_cpu:
            return for_cpu(keys, *arguments, **keywords)
        return operator.redispatch(keys - _KEYS, *arguments, **keywords)

    return kernel


@functools.cache
def _register_rules() -> Any:
    """The kernels last as long as the result."""
    library = torch.library.Library("aten", "IMPL")
    listed = set(torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"))  # versions differ
    for rule, names in RULES.items():
        for name in names.split():
            if (f"aten::{name}" in listed) != (rule is _as_given):
                registrations.override(library, name, _KEY, _kernel(name, rule))
    return library


def imitate() -> None:
    autocast = torch.autocast
    start, enter, leave = autocast.__init__, autocast.__enter__, autocast.__exit__

    @functools.wraps(start)
    def start_either(self: Any, device_type: str, dtype: Any = None, *arguments: Any, **keywords: Any) -> None:
        if not placement.is_gpu(device_type):
            return start(self, device_type, dtype, *arguments, **keywords)
        start(self, "cpu", dtype or torch.get_autocast_dtype("cuda"), *arguments, **keywords)
        self.device, self._cpu_states = "cuda", []

    @functools.wraps(enter)
    def enter_both(self: Any) -> Any:
        if hasattr(self, "_cpu_states"):
            if self._enabled:
                _register_rules()
            self._cpu_states.append((torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")))
            torch.set_autocast_enabled("cpu", self._enabled)
            torch.set_autocast_dtype("cpu", self.fast_dtype)
        return enter(self)

    @functools.wraps(leave)
    def leave_both(self: Any, *exception: Any) -> Any:
        if getattr(self, "_cpu_states", None):
            was_enabled, dtype = self._cpu_states.pop()
            torch.set_autocast_enabled("cpu", was_enabled)
            torch.set_autocast_dtype("cpu", dtype)
        return leave(self, *exception)

    autocast.__init__, autocast.__enter__, autocast.__exit__ = start_either, enter_both, leave_both
    torch.amp.GradScaler.__init__ = placement.on_cpu(torch.amp.GradScaler.__init__, 1, "device")
    # A checkpoint runs its function again under the state of this device, which it cannot tell from the tensors.
    after_import("torch.utils.checkpoint", lambda: torch.utils.checkpoint.DefaultDeviceType.set_device_type("cuda"))
    # Behind `custom_fwd(cast_inputs=...)` and `register_autocast`.
    torch.amp.autocast_mode._cast = placement.on_cpu(torch.amp.autocast_mode._cast, 1, "device_type")
