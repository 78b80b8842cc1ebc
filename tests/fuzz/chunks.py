"""Kernels like those of chunked linear attention: several dots before, inside and after loops, on computed operands."""

import contextlib
import dataclasses

from .addresses import overflowing
from .draft import Counter
from .expressions import load
from .tensor import FLOAT32, TYPES

LARGEST_OPERAND = 100  # a typical magnitude beyond which the sums of another dot might not be exact
MAX_DOTS = 5


@dataclasses.dataclass
class Tile:
    name: str
    shape: tuple
    size: float  # the typical magnitude of its elements
    is_sum: bool = False


class Chunk:
    def __init__(self, draft):
        self.draft, self.tiles, self.dots = draft, [], 0
        self.dtype = TYPES[draft.weighted({"bfloat16": 6, "float16": 3, "float32": 1})]
        # The commonest loop only adds a computed tile times a loaded one to its sum, so dots run on across trips.
        self.is_plain = draft.chance(0.4)
        if self.is_plain:
            draft.options["num_warps"] = draft.pick(2, 4, 4, 4, 4, 8, 8, 16)
        # Few warps seldom get large tiles, since the assembler would take most of the fuzzer's time.
        warps = draft.options["num_warps"]
        sizes = {16: 2, 32: 3, 64: 5 if warps > 1 else 1, 128: 2 if warps > 2 else 0.2}
        self.rows = draft.weighted({16: 1, 32: 1, 64: 12, 128: 2} if warps > 2 else sizes)
        self.extents = [self.rows, draft.weighted(sizes), draft.weighted(sizes)]

    def addressed(self, dtype, shape):
        """Loads a tile that differs for each program and trip. The innermost counter moves along either axis."""
        draft = self.draft
        if draft.chance(0.06):
            return load(draft, dtype, shape)
        counters = [c for c in draft.counters if draft.chance(0.92)]
        starts, counts = ["0", "0"], [1, 1]
        for counter in counters:
            axis = int(counter is counters[-1] and counter is not draft.counters[0] and draft.chance(0.5))
            starts[axis] = f"({starts[axis]} * {counter.count} + {counter.name})" if counts[axis] > 1 else counter.name
            counts[axis] *= counter.count
        corner = [f"{start} * {extent}" for start, extent in zip(starts, shape, strict=True)]
        height, width = (count * extent for count, extent in zip(counts, shape, strict=True))
        step = width + (0 if draft.is_tidy else draft.pick(0, 1, 8))
        pitch = draft.integer(step, 0.6)
        height = draft.integer(height - draft.pick(0, 0, draft.between(1, shape[0] - 1)))
        pointer = draft.pointer(dtype)
        style = draft.weighted({"whole": 5, "masked": 2, "block": 3, "descriptor": draft.is_tidy * 0.5})
        geometry, place = f"{pointer}, [{height}, {width}], [{pitch}, 1]", f"[{', '.join(corner)}]"
        if style == "descriptor":
            return f"tl.make_tensor_descriptor({geometry}, {list(shape)}).load({place})"
        if style == "block":
            return f"tl.load(tl.make_block_ptr({geometry}, {place}, {shape}, (1, 0)), boundary_check=(0, 1))"
        rows = draft.let("i", f"{corner[0]} + tl.arange(0, {shape[0]})")
        columns = draft.let("i", f"{corner[1]} + tl.arange(0, {shape[1]})")
        mask = f", mask=({rows} < {height})[:, None], other=0.0" * (style == "masked")
        down = f"{rows}[:, None]"
        down = overflowing(draft, down, step) if draft.chance(draft.wrapping) else f"{down} * {pitch}"
        return f"tl.load({pointer} + {down} + {columns}[None, :]{mask})"

    def loaded(self, shape, dtype=None):
        dtype = dtype or self.draft.pick(self.dtype, FLOAT32)
        if self.draft.chance(0.15):
            return f"tl.trans({self.addressed(dtype, shape[::-1])})"
        return self.addressed(dtype, shape)

    def line(self, shape):
        """A loaded row or column of signs, where a real kernel has decays."""
        draft, axis = self.draft, self.draft.pick(0, 0, 1)
        index = f"{draft.counters[-1].name} * {shape[axis]} + tl.arange(0, {shape[axis]})"
        signs = f"tl.where(tl.load({draft.pointer(FLOAT32)} + {index}) < 0.0, -1.0, 1.0)"
        return signs + ("[None, :]" if axis else "[:, None]")

    def altered(self, text, shape, size):
        """Elementwise work in float32."""
        text = f"{text}.to(tl.float32)"
        kind = self.draft.weighted({"product": 4, "causal": 3, "scaled": 2, "shifted": 1, "cast": 2})
        if kind == "product":
            return f"({text} * {self.loaded(shape)}.to(tl.float32))", 2 * size
        if kind == "causal":
            return f"tl.where(tl.arange(0, {shape[0]})[:, None] >= tl.arange(0, {shape[1]}), {text}, 0.0)", size
        if kind == "scaled":
            return f"({text} * {self.line(shape)})", size
        return f"({text} - 1.0)" if kind == "shifted" else text, size

    def operand(self, shape, is_left):
        draft = self.draft
        earlier = [tile for tile in self.tiles if shape in (tile.shape, tile.shape[::-1])]
        is_plain = self.is_plain and draft.depth > 0
        if earlier and not is_plain and draft.chance(0.4):
            tile = draft.pick(*earlier)
            is_turned = tile.shape != shape or (shape[0] == shape[1] and draft.chance(0.3))
            text, size, is_computed = f"tl.trans({tile.name})" if is_turned else tile.name, tile.size, draft.chance(0.3)
        else:
            is_computed = is_left if is_plain else draft.chance(0.6 if is_left else 0.3)
            text, size = self.loaded(shape, None if is_computed else self.dtype), 2
        if is_computed:
            text, size = self.altered(text, shape, size)
        if size > LARGEST_OPERAND:
            whole = draft.let("t", f"{text}.to(tl.float32)")
            text, size = f"({whole} - tl.floor({whole} * 0.125) * 8.0 - 4.0)", 2
        self.tiles.append(Tile(draft.let("t", f"{text}.to({self.dtype})"), shape, size))
        return self.tiles[-1]

    def new_sum(self):
        draft = self.draft
        shape = (draft.pick(self.rows, self.rows, *self.extents), draft.pick(*self.extents))
        start = f"{self.loaded(shape)}.to(tl.float32)" if draft.chance(0.15) else f"tl.full({shape}, 0, tl.float32)"
        self.tiles.append(Tile(draft.let("v", start), shape, 2 * LARGEST_OPERAND, True))
        draft.declare(self.tiles[-1].name, FLOAT32, shape)

    def sums(self):
        return [tile for tile in self.tiles if tile.is_sum]

    def dot(self):
        draft, sums = self.draft, self.sums()
        total = sums[self.dots] if self.dots < len(sums) else draft.pick(*sums)
        (m, n), k = total.shape, draft.pick(*self.extents)
        self.dots += 1
        if self.dots < MAX_DOTS and not (self.is_plain and draft.depth) and draft.chance(0.3):
            a, b = self.chained(m, n, k)
        else:
            a, b = self.operand((m, k), True).name, self.operand((k, n), False).name
        forms = {"{0} += tl.dot({1}, {2})": 6, "{0} = tl.dot({1}, {2}, {0})": 3, "{0} -= tl.dot({1}, {2})": 0.5}
        draft.emit(draft.weighted(forms).format(total.name, a, b))

    def chained(self, m, n, k):
        """Operands of which one, on either side, is the result of another dot."""
        draft, is_left, depth = self.draft, self.draft.chance(0.6), self.draft.pick(*self.extents)
        shape = (m, k) if is_left else (k, n)
        a, b = self.operand((shape[0], depth), True), self.operand((depth, shape[1]), False)
        text = draft.let("t", f"tl.dot({a.name}, {b.name})")
        if max(a.size, b.size) > 4:
            text = f"({text} - tl.floor({text} * 0.125) * 8.0 - 4.0)"
        text = self.altered(text, shape, 0)[0]
        self.tiles.append(Tile(draft.let("t", f"{text}.to({self.dtype})"), shape, LARGEST_OPERAND))
        self.dots += 1
        result, other = self.tiles[-1].name, self.operand((k, n) if is_left else (m, k), not is_left).name
        return (result, other) if is_left else (other, result)

    def snapshot(self):
        """Stores a sum as it stands, as a recurrence does with its state."""
        draft, total = self.draft, self.draft.pick(*self.sums())
        (m, n), place = total.shape, "0"
        for counter in draft.counters:
            place = f"({place} * {counter.count} + {counter.name})"
        offsets = f"({place} * {m} + tl.arange(0, {m}))[:, None] * {n} + tl.arange(0, {n})[None, :]"
        draft.emit(f"tl.store({draft.pointer(draft.pick(self.dtype, FLOAT32))} + {offsets}, {total.name})")

    def decay(self):
        total = self.draft.pick(*self.sums())
        self.draft.emit(f"{total.name} *= {self.line(total.shape)}")

    @contextlib.contextmanager
    def block(self, header, counter=None):
        count = len(self.tiles)
        with self.draft.block(header, counter):
            yield
        del self.tiles[count:]

    def loop(self):
        draft, name = self.draft, self.draft.name("k")
        count = draft.pick(1, 2, 2, 3, 4, 4, 6) if len(draft.counters) == 1 else draft.pick(1, 2, 2)
        bound = draft.pick(count, count, draft.integer(count, 0), draft.integer(count, 0), f"(pid + 1) % {count + 1}")
        header = draft.pick(*[f"range({bound})"] * 6, f"range({bound} - 1, -1, -1)")
        with self.block(f"for {name} in {header}", Counter(name, count)):
            self.steps(draft.pick(1, 1, 1, 1, 2) if self.is_plain else draft.pick(1, 2, 2, 3))

    def branch(self):
        draft = self.draft
        headers = f"if {draft.pick(*draft.counters).name} % {draft.pick(2, 3)} != 1", "else"
        for header in headers[: draft.pick(1, 1, 2)]:
            with self.block(header):
                draft.pick(self.dot, self.dot, self.loop if len(draft.counters) < 3 else self.dot)()

    def steps(self, count):
        """The first is a dot, or holds one."""
        for index in range(count):
            has_room, can_nest = index == 0 or self.dots < MAX_DOTS, self.draft.depth < 2
            weights = {self.dot: 10 * has_room} | dict.fromkeys((self.loop, self.branch), has_room * can_nest)
            self.draft.weighted(weights | dict.fromkeys((self.snapshot, self.decay), 3 * (index > 0)))()

    def write(self):
        draft = self.draft
        for _ in range(draft.pick(1, 1, 1, 2)):
            self.new_sum()
        if draft.chance(0.25):  # an operand that stays for the whole kernel
            self.operand((self.sums()[0].shape[0], draft.pick(*self.extents)), True)
        self.steps(draft.pick(0, 0, 0, 1))
        self.loop()
        self.steps(draft.pick(0, 1, 1, 1, 1, 2))
