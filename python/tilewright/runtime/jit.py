"""`jit`, which turns a Python function into a kernel."""

from __future__ import annotations

import ast
import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, Generic, TypeVar, overload

from tilewright import _core
from tilewright._frontend import ConstexprFunction, KernelSource, KnownInteger, dtypes
from tilewright._frontend.values import constexpr
from tilewright.language import const

from . import _arguments
from ._arrays import MockTensor, TensorWrapper, reinterpret
from ._specialiser import Specialiser

__all__ = [
    "ConstexprFunction",
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "constexpr_function",
    "jit",
    "reinterpret",
]

T = TypeVar("T")
constexpr_function = ConstexprFunction

_PYTHON_TYPES = {"int": dtypes.int32, "float": dtypes.float32, "bool": dtypes.int1}


class KernelInterface(Generic[T]):
    """Anything that is launched as `kernel[grid](...)`. A subclass defines `run`."""

    # A chain of our own wrappers down to a jitted function has these, and the extension launches it with no Python.
    _binder: _core.Binder | None = None
    _layers: tuple[tuple[int, Any, Any], ...] = ()

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compile without launching. A dtype of torch or NumPy may stand for an array."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def _through_run(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        binder = self._binder
        return binder.over(self._layers, grid) if binder and self._layers else self._through_run(grid)


def _resolve(annotation: Any, scope: dict[str, Any]) -> Any:
    """What an annotation means, even if it was left as text. None if it means nothing to us."""
    if not isinstance(annotation, str):
        return annotation
    from tilewright import language

    try:
        # As typing.get_type_hints does; `tl` may be local to a function that has returned.
        return eval(annotation, {"tl": language, **scope})
    except Exception:
        try:
            return language.str_to_ty(annotation)
        except ValueError:
            return None


class KernelParam:
    """One parameter of a kernel."""

    def __init__(
        self,
        num: int,
        parameter: inspect.Parameter,
        do_not_specialize: bool,
        do_not_specialize_on_alignment: bool,
        scope: dict[str, Any],
    ) -> None:
        self.num = num
        self.name = parameter.name
        self.default = parameter.default
        self.has_default = parameter.default is not parameter.empty
        self.do_not_specialize = do_not_specialize
        self.do_not_specialize_on_alignment = do_not_specialize_on_alignment
        self._ignored_facts = (
            _core.TW_IGNORE_VALUE if do_not_specialize else _core.TW_IGNORE_ALIGNMENT * do_not_specialize_on_alignment
        )

        written = "" if parameter.annotation is parameter.empty else parameter.annotation
        self.annotation = written.__name__ if type(written) is type else str(written)
        meaning: Any = _resolve(written, scope) if written != "" and "constexpr" not in self.annotation else None
        self.is_constexpr = "constexpr" in self.annotation or meaning is constexpr
        if meaning is int or meaning is float or meaning is bool:
            meaning = _PYTHON_TYPES[meaning.__name__]
        is_typed = isinstance(meaning, dtypes.dtype) and not (meaning.is_block() or meaning.is_void())
        self.is_const = meaning is const or (is_typed and meaning.is_const())
        if self.is_constexpr:
            self._kind = _core.TW_KIND_CONSTANT
        elif is_typed:
            self._kind = _arguments.kind_of_type(meaning)
        else:
            self._kind = _core.TW_KIND_UNSPECIALISED if do_not_specialize else _core.TW_KIND_INFERRED


class JITFunction(KernelSource, KernelInterface[T]):
    """A kernel, or a function that kernels call. It is compiled for each set of argument types and constants."""

    _ptxas = ""  # assembles its launches' kernels in place of the driver
    used_global_vals: Any = None  # PyTorch puts it aside before pickling; here each variant watches its own globals

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(fn)
        self.module = fn.__module__
        self.version = version
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.debug = debug
        self.noinline = noinline
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., Any]] = []
        self._repr = repr
        self._layers = ((_core.TW_LAYER_JIT, self, _RUN),)

    # What follows is worked out at the first use, since a library may define hundreds of kernels and launch three.

    @functools.cached_property
    def params(self) -> list[KernelParam]:
        def is_in(chosen: list[int | str], index: int, name: str) -> bool:
            return index in chosen or name in chosen

        return [
            KernelParam(
                index,
                parameter,
                is_in(self.do_not_specialize, index, name),
                is_in(self.do_not_specialize_on_alignment, index, name),
                self._definition.__globals__,
            )
            for index, (name, parameter) in enumerate(self.signature.parameters.items())
        ]

    @functools.cached_property
    def arg_names(self) -> list[str]:
        return list(self.signature.parameters)

    @property
    def constexprs(self) -> list[int]:
        return [parameter.num for parameter in self.params if parameter.is_constexpr]

    @functools.cached_property
    def _specialisers(self) -> weakref.WeakSet[Specialiser]:
        """Its own, and those that `compile` has made."""
        return weakref.WeakSet()

    @functools.cached_property
    def _specialiser(self) -> Specialiser:
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{self.__name__}() cannot be launched, since it takes {parameter}; take a tuple instead"
                )
        return Specialiser(self, bytes(parameter._kind for parameter in self.params))

    @functools.cached_property
    def _binder(self) -> _core.Binder:  # type: ignore[override]
        return self._specialiser.binder

    @property
    def cache_key(self) -> str:
        """A hash of the source of this function and of those that it names. The kernel cache does not rely on it."""
        import hashlib

        if self._definition is None:
            return str(vars(self)["_cache_key"])
        found: list[KernelSource] = [self]
        for function in found:
            for node in ast.walk(function.definition):
                value = function.find_global(node.id, None) if isinstance(node, ast.Name) else None
                if isinstance(value, KernelSource) and value not in found:
                    found.append(value)
        return hashlib.sha256("\0".join(function.src for function in found).encode()).hexdigest()

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        return (self._binder.warmup if warmup else self._binder.launch)(grid, *args, **kwargs)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Call `hook` with the arguments of each launch, before it."""
        self.pre_run_hooks.append(hook)

    def changed_global(self) -> tuple[str, Any, Any] | None:
        """The name, old value and new value of an outer variable that has changed since it was compiled in."""
        entries = [entry for specialiser in self._specialisers for entry in specialiser.table.values()]
        return next(filter(None, (entry.watched.first_change() for entry in entries)), None)

    def _unsafe_update_src(self, text: str) -> None:
        super()._unsafe_update_src(text)
        for specialiser in self._specialisers:
            specialiser.table.clear()
            specialiser.put_aside.clear()

    def _kernel_name(self, entries: Sequence[Any]) -> str:
        if not self._repr:
            return self.__name__
        named = dict(zip(self.arg_names, entries, strict=True))
        constants = {name: entry.value for name, entry in named.items() if isinstance(entry, constexpr | KnownInteger)}
        signature = {name: dtypes.ty_to_str(e) if isinstance(e, dtypes.dtype) else e for name, e in named.items()}
        signature.update(dict.fromkeys(constants, "constexpr"))
        return self._repr(SimpleNamespace(signature=signature, constants=constants))

    def repr(self, specialization: Any) -> str:
        """The name of the kernel that is compiled for these types and constants."""
        return self._repr(specialization) if self._repr else self.__name__

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickled by name and never copied, as a function is.

        PyTorch's workers send back kernels of modules that the parent has not loaded, and first set `fn` to None. What
        travels then is all that describes the kernel, though it can no longer be compiled.
        """
        if self.fn is not None:
            return self.__qualname__
        state = {name: getattr(self, name) for name in _DESCRIPTION} | dict.fromkeys(_LEFT_BEHIND)
        state |= {"repr": vars(self)["repr"]} if "repr" in vars(self) else {}
        return object.__new__, (JITFunction,), state | {"_cache_key": self.cache_key, "pre_run_hooks": []}

    def __repr__(self) -> str:
        return f"JITFunction({self.module}:{self.__qualname__})"


_RUN = JITFunction.run
_DESCRIPTION = (
    "__name__", "__qualname__", "__module__", "__doc__", "module", "file", "_start", "src", "signature", "params",
    "arg_names", "debug", "noinline", "version", "do_not_specialize", "do_not_specialize_on_alignment",
)  # fmt: skip
_LEFT_BEHIND = ("fn", "__globals__", "_definition", "_repr", "launch_metadata")


@overload
def jit(fn: Callable[..., T], **options: Any) -> JITFunction[T]: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., T]], JITFunction[T]]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a kernel of a function, as `@jit` or `@jit(...)`.

    `do_not_specialize` lists, by name or position, the parameters whose values must not choose a variant;
    `do_not_specialize_on_alignment` those whose alignment must not. `debug` turns assertions on. `repr` names the
    compiled kernel, and `launch_metadata` adds to what launch hooks are told. `noinline` and `version` change nothing.
    """
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
