"""`in`, and the items of a dict, where a key is known only at run time.

Python would hash such a key by its identity and so never find it. Here it is compared with each candidate in turn.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

from .iterators import unrolled
from .logic import truth
from .python_builtins import device_assert
from .structure import Mismatch, select
from .values import is_run_time, tensor, unwrap


def _equal(first: Any, second: Any) -> Any:
    """A mask, or a bool if the answer does not depend on a run-time value."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and functools.reduce(operator.and_, map(_equal, first, second), True)
    if is_run_time((first, second)) and not all(isinstance(each, tensor | int | float) for each in (first, second)):
        return first is second
    return first == second


def contains(item: Any, items: Any) -> Any:
    if not is_run_time((item, items)):
        return item in items
    found: Any = False
    for candidate in items:
        found = _equal(item, unwrap(candidate)) | found
    return found if isinstance(item, tensor) else truth(found)


def _first_match(table: Mapping[Any, Any], key: Any, otherwise: Any) -> Any:
    for candidate, value in unrolled(table.items()):
        matches, value = truth(_equal(key, unwrap(candidate))), unwrap(value)
        if matches is True:
            return value
        if matches is False:
            continue
        if otherwise is None:
            raise TypeError("`get` with a run-time key needs a default, of the same kind as the dict's values")
        try:
            otherwise = select(matches, value, otherwise)
        except Mismatch as mismatch:
            raise TypeError(f"a dict with a run-time key must hold values of one kind, not {mismatch}") from None
    return otherwise


def get(table: Mapping[Any, Any], key: Any, default: Any = None) -> Any:
    return _first_match(table, key, default) if is_run_time(key) else table.get(key, default)


def value_at(table: Mapping[Any, Any], key: Any) -> Any:
    """A key that turns out to be missing gives one of the values. Debug mode stops there."""
    is_present = truth(contains(key, table))
    if is_present is False:
        raise KeyError(key._folded if isinstance(key, tensor) else key)
    device_assert(is_present, "a key is not in the dict")
    return _first_match(table, key, unwrap(next(iter(table.values()))))
