"""Records of values that kernels can build, pass to functions, and carry through loops and branches."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from tilewright._frontend.context import active
from tilewright._frontend.conversions import to_run_time
from tilewright._frontend.source import KernelSource
from tilewright._frontend.values import Composite, is_run_time, unwrap


class _Aggregate(Composite):
    _annotations: dict[str, Any]

    def _parts(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._annotations)

    def _from_parts(self, parts: Sequence[Any]) -> _Aggregate:
        copy = object.__new__(type(self))
        vars(copy).update(zip(self._annotations, parts, strict=True))
        return copy

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._annotations:
            raise AttributeError(f"{type(self).__name__} has no field '{name}'")
        value = unwrap(value)
        if "constexpr" not in str(self._annotations[name]):
            value = to_run_time(value) if active.get() else value
        elif is_run_time(value):
            raise TypeError(f"the field '{name}' of {type(self).__name__} needs a compile-time value")
        vars(self)[name] = value


def aggregate(cls: type) -> type:
    """Make a class usable in kernels. Its annotations are its fields, and its `@jit` functions its methods."""
    annotations = {name: note for base in cls.__mro__[::-1] for name, note in inspect.get_annotations(base).items()}
    annotations.pop("_annotations", None)
    own = inspect.getattr_static(cls, "__init__")
    if isinstance(own, KernelSource):
        raise TypeError(f"{cls.__name__}.__init__ runs at compile time, so it cannot be a @jit function")
    is_custom = own is not object.__init__ and not hasattr(own, "_is_generated")
    empty, kind = inspect.Parameter.empty, inspect.Parameter.POSITIONAL_OR_KEYWORD

    def initialise(self: _Aggregate, *args: Any, **kwargs: Any) -> None:
        fields = [inspect.Parameter(name, kind, default=getattr(cls, name, empty)) for name in annotations]
        bound = inspect.Signature(fields).bind(*args, **kwargs)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            setattr(self, name, value)

    vars(initialise)["_is_generated"] = True
    namespace = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    namespace |= {"_annotations": annotations, "__init__": own if is_custom else initialise}
    return type(cls.__name__, (cls,) if issubclass(cls, _Aggregate) else (cls, _Aggregate), namespace)


def aggregate_replace(instance: Any, **changes: Any) -> Any:
    """A copy of an aggregate with some fields changed."""
    if not isinstance(instance, _Aggregate):
        raise TypeError(f"expected an aggregate, but got {instance!r}")
    copy = instance._from_parts(instance._parts())
    for name, value in changes.items():
        setattr(copy, name, value)
    return copy
