"""Accesses of one program that overlap in memory. Through one argument, they keep their order with no barrier."""

import contextlib

from .addresses import along
from .draft import Counter
from .expressions import convert, leaf
from .statements import store_unused
from .tensor import FLOAT32, INT32, TYPES

SLACK = 512  # elements after a program's rows, for accesses that slide


class Region:
    """Each program's own matrix. It has twice the rows of a tile, so that scattered rows can be distinct."""

    def __init__(self, draft):
        self.draft = draft
        self.dtype = TYPES[draft.pick("int32", "int32", "float32", "float32", "float16", "bfloat16", "int64", "int8")]
        self.shape = draft.pick(1, 4, 16, 32, 32, 64, 24), draft.pick(4, 16, 32, 32, 64, 128, 20)
        self.size, self.stores = self.shape[0] * self.shape[1], 0
        start = f"{draft.pointer(self.dtype)} + pid * {draft.integer(-(-2 * self.size // 16) * 16 + SLACK)}"
        self.start = draft.let("q", start) if draft.chance(0.5) else start
        self.cursor = draft.let("j", "pid * 0")

    def shift(self):
        draft, counter = self.draft, self.draft.counters[-1]
        step = draft.integer(draft.pick(1, 4, 16, 32, 33, self.shape[1]) % 65)
        moving = f" + {counter.name} * {step}"
        return draft.pick("", "", "", f" + {step}", *[moving] * 5 * (len(draft.counters) > 1))

    def place(self, may_repeat=False):
        """Pointers into the region, and their shape."""
        draft, (m, n) = self.draft, self.shape
        rows, columns = along(f"tl.arange(0, {m})", 0, 2), along(f"tl.arange(0, {n})", 1, 2)
        kinds = {"rows": 6, "columns": 2, "flat": 3, "scattered": 4, "elements": 1, "line": 1, "scalar": 1}
        kind, shape = draft.weighted(kinds | {"repeated": may_repeat}), self.shape
        if kind == "rows":
            offsets = f"{draft.pick(rows, rows, rows, f'({m - 1} - {rows})')} * {draft.integer(n)} + {columns}"
        elif kind == "columns":
            offsets = f"{rows} + {columns} * {draft.integer(m)}"
        elif kind == "scattered":
            picked = f"tl.load({draft.pointer(INT32)} + tl.arange(0, {m}))[:, None]"
            row = draft.pick(f"({m - 1} - {rows}) * 2 + ({picked} & 1)", f"{rows} + ({picked} & 1) * {m}")
            offsets = f"({row}) * {draft.integer(n)} + {columns}"
        elif kind == "repeated":
            offsets = f"{rows} // 2 * {draft.integer(n)} + {columns} // 4"
        elif kind == "scalar":
            offsets, shape = draft.integer(draft.between(0, self.size - 1)), ()
        else:
            shape = (n if kind == "line" else self.size,)
            offsets = f"tl.arange(0, {shape[0]})"
            if kind == "elements":
                offsets = f"({offsets} + (tl.load({draft.pointer(INT32)} + pid) & 63) * 33) % {self.size}"
        return f"{self.start} + ({offsets}){self.shift()}", shape

    def value(self, shape):
        """Differs from store to store and from trip to trip, so that their order shows."""
        self.stores += 1
        mark = f"(({self.draft.counters[-1].name} + {self.stores}) % 7).to({self.dtype})"
        return self.draft.pick(mark, f"{leaf(self.draft, self.dtype, shape)} + {mark}")

    def access(self):
        draft = self.draft
        is_multipliable = self.dtype.is_float and min(self.shape) >= 16
        kinds = {"store": 6, "load": 4, "update": 2, "atomic": self.dtype is INT32, "dot": 2 * is_multipliable}
        kind = draft.weighted(kinds)
        pointers, shape = self.place(may_repeat=kind in ("load", "atomic"))
        mask = f", mask=tl.arange(0, {shape[-1]}) % 5 != 2" if shape and draft.chance(0.15) else ""
        draft.barrier()
        if kind == "store":
            draft.emit(f"tl.store({pointers}, {self.value(shape)}{mask})")
        elif kind == "atomic":
            draft.emit(f"tl.atomic_add({pointers}, {self.value(shape)}{mask}, sem='relaxed')")
        elif kind == "update":
            pointers = draft.let("q", pointers)
            draft.emit(f"tl.store({pointers}, tl.load({pointers}) + ({self.value(shape)}){mask})")
        elif kind == "dot" and len(shape) == 2:
            other = convert(draft, leaf(draft, FLOAT32, (shape[1], 16)), FLOAT32, self.dtype)
            draft.define(f"tl.dot(tl.load({pointers}), {other})", FLOAT32, (shape[0], 16))
        else:
            draft.define(f"tl.load({pointers}{mask})", self.dtype, shape)

    def follow(self):
        """Loads from a table, at an index that a branch may read from the region."""
        draft = self.draft
        if draft.chance(0.6):
            draft.emit(f"{self.cursor} = pid * 0")
        test = f"{draft.counters[-1].name} % 3 != {draft.integer(1)}"
        with draft.block(f"if {test}") if draft.chance(0.8) else contextlib.nullcontext():
            pointers, shape = self.place()
            pointers = draft.let("q", pointers)
            draft.barrier()
            index = f"tl.load({pointers}).to(tl.int32)"
            draft.emit(f"{self.cursor} = {f'tl.sum({index})' if shape else index} & 15")
            if draft.chance(0.7):
                draft.barrier()
                draft.emit(f"tl.store({pointers}, {self.value(shape)})")
        row = f"{draft.pointer(FLOAT32)} + {self.cursor} * 256 + tl.arange(0, 16)"
        if draft.chance(0.3):
            tile = draft.let("t", f"tl.load({row}[None, :] + tl.arange(0, 16)[:, None] * 16).to(tl.float16)")
            draft.define(f"tl.dot({tile}, {tile})", FLOAT32, (16, 16))
        else:
            draft.define(f"tl.load({row})", FLOAT32, (16,))

    def write(self, count):
        draft, first = self.draft, len(self.draft.variables)
        for _ in range(count):
            kind = (
                "access" if draft.depth > 1 else draft.weighted({"access": 6 + 6 * draft.depth, "loop": 3, "branch": 1})
            )
            if kind == "loop":
                name, trips = draft.name("k"), draft.pick(2, 3, 5) if draft.depth == 0 else 2
                with draft.block(f"for {name} in range({draft.integer(trips)})", Counter(name, trips)):
                    self.write(draft.pick(1, 1, 2, 3))
            elif kind == "branch":
                with draft.block(f"if {draft.counters[-1].name} % 2 == 0"):
                    self.write(draft.pick(1, 2))
            elif draft.chance(0.2):
                self.follow()
            else:
                self.access()
        store_unused(draft, first)
