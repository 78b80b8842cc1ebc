"""The kernel language, imported as `tl`. docs/language.md describes it."""

from tilewright._frontend.methods import TileMethods as _TileMethods

from . import _indexing, _numpy, _operators, _shapes, core, extra, libdevice, math, random, standard, target_info
from .core import *  # noqa: F403
from .core import _experimental_make_tensor_descriptor as _experimental_make_tensor_descriptor
from .core import _experimental_tensor_descriptor as _experimental_tensor_descriptor
from .math import *  # noqa: F403
from .random import *  # noqa: F403
from .standard import *  # noqa: F403

__all__ = ["core", "extra", "libdevice", "math", "random", "standard", "target_info"]
__all__ += core.__all__
__all__ += math.__all__
__all__ += random.__all__
__all__ += standard.__all__

# The functions that are also methods of their first argument. scripts/stubs lists them for editors.
_METHODS = """
    abs argmax argmin associative_scan atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg
    atomic_xor broadcast_to cast cdiv ceil cos cumprod cumsum erf exp exp2 expand_dims flip floor gather histogram log
    log2 max min permute ravel reduce reduce_or reshape rsqrt sigmoid sin softmax sort split sqrt sqrt_rn squeeze store
    sum tanh topk trans unsqueeze view xor_sum
"""
_OTHER_METHODS = {
    "to": core.cast,
    "item": _shapes.item,
    "__getitem__": _indexing.get_item,
    "__setitem__": _indexing.refuse_assignment,
    "_item_to_update": _indexing.item_to_update,
    "_with_item": _indexing.with_item,
    "__pow__": _operators.power,
    "__rpow__": _operators.reflected_power,
    "__matmul__": _operators.matmul,
    "__array__": _numpy.to_array,
    "__array_function__": _numpy.apply_function,
    "__array_ufunc__": _numpy.apply_ufunc,
}
for _name, _method in ({name: globals()[name] for name in _METHODS.split()} | _OTHER_METHODS).items():
    setattr(_TileMethods, _name, _method)
