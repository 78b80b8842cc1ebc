"""Tell PyTorch which arguments of a user's kernel are read, and which are written.

PyTorch finds that by walking Triton's IR. Our compiler knows it already, so what PyTorch is given to walk is one
function that has nothing in it but a load or a store of each such argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tilewright import _core
from tilewright.compiler import ASTSource, _specialise
from tilewright.errors import CompilationError
from tilewright.runtime import driver
from tilewright.runtime._arrays import ANY_DEVICE, CPU


class _Identified:
    def id(self) -> int:
        return id(self)


class _Body(_Identified):
    """The function's one region, and that region's one block."""

    def __init__(self, argument_count: int) -> None:
        self.arguments = [_Identified() for _ in range(argument_count)]

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, index: int) -> _Identified:
        return self.arguments[index]

    def get_parent(self) -> _Body:
        return self


class _Operation:
    def __init__(
        self, name: str, block: _Body | None, operands: Sequence[_Identified] = (), regions: Sequence[_Body] = ()
    ) -> None:
        self.name, self.block, self.operands, self.regions = name, block, operands, regions
        self.attributes: dict[str, str] = {}

    def get_name(self) -> str:
        return self.name

    def get_block(self) -> _Body | None:
        return self.block

    def get_num_operands(self) -> int:
        return len(self.operands)

    def get_operand(self, index: int) -> _Identified:
        return self.operands[index]

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return len(self.regions)

    def get_region(self, index: int) -> _Body:
        return self.regions[index]

    def get_str_attr(self, name: str) -> str | None:
        return self.attributes.get(name)


class _Module:
    def __init__(self, name: str, accesses: Sequence[int]) -> None:
        body = _Body(len(accesses))
        self._operations = [
            _Operation(kind, body, [argument])
            for argument, bits in zip(body.arguments, accesses, strict=True)
            # Told of exactly one store, PyTorch may rewrite it in the kernel's text. We do not count them, so say two.
            for kind in ["tt.load"] * bool(bits & _core.TW_READS) + ["tt.store"] * 2 * bool(bits & _core.TW_WRITES)
        ]
        self._operations += [_Operation("tt.return", body), _Operation("tt.func", None, regions=[body])]
        self._operations[-1].attributes["sym_name"] = name

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[_Operation], None]) -> None:
        for operation in self._operations:
            visit(operation)


def _access_by_name(source: ASTSource) -> dict[str, int]:
    target = driver.active.get_current_target()
    device, arch = (ANY_DEVICE, target.arch) if target.backend == "cuda" else (CPU, 0)
    made, arguments = _specialise(source, device, arch, None)
    return made.variant_for(arguments)._access()


def _slots(kind: Any, bits: int) -> Iterator[int]:
    """In Triton's IR a descriptor is followed by its extents and strides."""
    yield bits
    if isinstance(kind, str) and kind.startswith("tensordesc<"):
        yield from [0] * 2 * (kind.count(",") + 1)


def make_ir(source: ASTSource, options: Any, context: Any) -> _Module:
    function, kinds = source.fn, source.signature
    # Some versions of PyTorch give every number as a constant, and 2 for one that is not known yet. A store under
    # `if n > 2` must count all the same.
    constants = {path: value for path, value in source.constants.items() if not _is_number(source, path, value)}
    try:
        access = _access_by_name(ASTSource(function, kinds, constants))
    except CompilationError:
        access = _access_by_name(source)
    names = [name for index, name in enumerate(function.arg_names) if (index,) not in source.constants]
    return _Module(source.name, [bits for name in names for bits in _slots(kinds[name], access.get(name, 0))])


def _is_number(source: ASTSource, path: tuple[int, ...], value: Any) -> bool:
    return isinstance(value, int | float) and source.signature[source.fn.arg_names[path[0]]] != "constexpr"
