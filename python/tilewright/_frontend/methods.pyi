# Written by scripts/stubs.
from typing import Any

from typing_extensions import Self

class TileMethods:
    def __array__(self, dtype: Any = ..., copy: Any = ...) -> Any: ...
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any: ...
    def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Self: ...
    def __matmul__(self, right: Any) -> Self: ...
    def __pow__(self, exponent: Any) -> Self: ...
    def __rpow__(self, base: Any) -> Self: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
    def _item_to_update(self, index: Any) -> Self: ...
    def _with_item(self, index: Any, value: Any) -> Self: ...
    def abs(self) -> Self:
        """The absolute value."""
    def argmax(self, axis: Any, tie_break_left: Any = ..., keep_dims: Any = ...) -> Self:
        """The lowest index of the largest element. Over several axes it counts in row-major order."""
    def argmin(self, axis: Any, tie_break_left: Any = ..., keep_dims: Any = ...) -> Self:
        """The lowest index of the smallest element. Over several axes it counts in row-major order."""
    def associative_scan(self, axis: Any, combine_fn: Any, reverse: Any = ...) -> Any:
        """As `reduce`, but keep every partial result. Each includes the element at its own position."""
    def atomic_add(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically add `val` to each element, wherever `mask` is true, and give what it held before."""
    def atomic_and(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically clear the bits of each element that `val` lacks, wherever `mask` is true, and give what it held before."""
    def atomic_cas(self, cmp: Any, val: Any, sem: Any = ..., scope: Any = ...) -> Self:
        """Write `val` to each element whose bits equal `cmp`, atomically, and give what it held before."""
    def atomic_max(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically raise each element to at least `val`, wherever `mask` is true, and give what it held before."""
    def atomic_min(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically lower each element to at most `val`, wherever `mask` is true, and give what it held before."""
    def atomic_or(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically set the bits of `val` in each element, wherever `mask` is true, and give what it held before."""
    def atomic_xchg(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically write `val` to each element, wherever `mask` is true, and give what it held before."""
    def atomic_xor(self, val: Any, mask: Any = ..., sem: Any = ..., scope: Any = ...) -> Self:
        """Atomically flip the bits of `val` in each element, wherever `mask` is true, and give what it held before."""
    def broadcast_to(self, *shape: Any) -> Self:
        """Repeat `input` along its axes of extent 1, and along new leading axes, to fill `shape`."""
    def cast(self, dtype: Any, fp_downcast_rounding: Any = ..., bitcast: Any = ..., _semantic: Any = ...) -> Self:
        """Convert to `dtype`, or with `bitcast` read the same bits as it. Floats narrow by 'rtne' (default) or 'rtz'."""
    def cdiv(self, div: Any) -> Any:
        """`x / div` rounded up, for a positive `div` and an `x` that is not negative."""
    def ceil(self) -> Self:
        """The least whole number that is not below `x`."""
    def cos(self) -> Self:
        """The cosine of an angle in radians."""
    def cumprod(self, axis: Any = ..., reverse: Any = ...) -> Self:
        """The running products along `axis`, each with its own element."""
    def cumsum(self, axis: Any = ..., reverse: Any = ..., dtype: Any = ...) -> Self:
        """The running sums along `axis`, each with its own element. The type is chosen as for `sum`."""
    def erf(self) -> Self:
        """The error function."""
    def exp(self) -> Self:
        """e to the power of `x`. On CUDA it is approximate in float32."""
    def exp2(self) -> Self:
        """2 to the power of `x`."""
    def expand_dims(self, axis: Any) -> Self:
        """Insert axes of extent 1. `axis` counts positions in the result."""
    def flip(self, dim: Any = ...) -> Self:
        """Reverse an axis, by default the last."""
    def floor(self) -> Self:
        """The greatest whole number that is not above `x`."""
    def gather(self, index: Any, axis: Any) -> Self:
        """Pick from `src` along `axis`, as `numpy.take_along_axis` does."""
    def histogram(self, num_bins: Any, mask: Any = ...) -> Self:
        """How often each of `0, 1, ..., num_bins - 1` occurs in a 1-D tile of integers."""
    def item(self) -> Self:
        """The one element of a tile, as a scalar."""
    def log(self) -> Self:
        """The natural logarithm."""
    def log2(self) -> Self:
        """The logarithm to base 2."""
    def max(self, axis: Any = ..., return_indices: Any = ..., return_indices_tie_break_left: Any = ..., keep_dims: Any = ...) -> Any:
        """The largest element that is not a NaN, widened to 32 bits; or that element and the lowest index that has it."""
    def min(self, axis: Any = ..., return_indices: Any = ..., return_indices_tie_break_left: Any = ..., keep_dims: Any = ...) -> Any:
        """As `max`, for the smallest element."""
    def permute(self, *dims: Any) -> Self:
        """Axis `i` of the result is axis `dims[i]` of `input`."""
    def ravel(self, can_reorder: Any = ...) -> Self:
        """The elements in row-major order, on one axis."""
    def reduce(self, axis: Any, combine_fn: Any, keep_dims: Any = ...) -> Any:
        """Combine the elements along `axis`: one axis, several, or None for all."""
    def reduce_or(self, axis: Any, keep_dims: Any = ...) -> Self:
        """The bitwise or of the integers along `axis`."""
    def reshape(self, *shape: Any, can_reorder: Any = ...) -> Self:
        """The same elements, in row-major order, in another shape. One extent may be -1."""
    def rsqrt(self) -> Self:
        """`1 / sqrt(x)`."""
    def sigmoid(self) -> Self:
        """`1 / (1 + exp(-x))`."""
    def sin(self) -> Self:
        """The sine of an angle in radians."""
    def softmax(self, dim: Any = ..., keep_dims: Any = ..., ieee_rounding: Any = ...) -> Self:
        """The softmax along `dim`, by default axis 0. The result has the shape of `x`, whatever `keep_dims` is."""
    def sort(self, dim: Any = ..., descending: Any = ...) -> Self:
        """Sort along `dim`, by default the last axis."""
    def split(self) -> tuple[Self, Self]:
        """The two halves of a last axis of extent 2."""
    def sqrt(self) -> Self:
        """The square root. On CUDA it is approximate in float32."""
    def sqrt_rn(self) -> Self:
        """The square root, correctly rounded."""
    def squeeze(self, dim: Any) -> Self:
        """Remove the axis `dim`, whose extent must be 1."""
    def store(self, value: Any, mask: Any = ..., boundary_check: Any = ..., cache_modifier: Any = ..., eviction_policy: Any = ...) -> None:
        """Write `value`, cast to the element type, wherever `mask` is true."""
    def sum(self, axis: Any = ..., keep_dims: Any = ..., dtype: Any = ...) -> Self:
        """The sum along `axis`: one axis, several, or None for all."""
    def tanh(self) -> Self:
        """The hyperbolic tangent."""
    def to(self, dtype: Any, fp_downcast_rounding: Any = ..., bitcast: Any = ..., _semantic: Any = ...) -> Self:
        """Convert to `dtype`, or with `bitcast` read the same bits as it. Floats narrow by 'rtne' (default) or 'rtz'."""
    def topk(self, k: Any, dim: Any = ..., descending: Any = ...) -> Self:
        """The first `k` elements that `sort` would give."""
    def trans(self, *dims: Any) -> Self:
        """As `permute`; without `dims`, swap the last two axes."""
    def unsqueeze(self, dim: Any) -> Self:
        """Insert an axis of extent 1 at `dim`."""
    def view(self, *shape: Any) -> Self:
        """The same as `reshape`."""
    def xor_sum(self, axis: Any = ..., keep_dims: Any = ...) -> Self:
        """The exclusive or of the integers along `axis`."""
