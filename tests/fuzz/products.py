"""Random dots: alone, in the loop of a matrix product, and chained as in attention."""

from . import addresses
from .draft import Counter
from .expressions import convert, leaf, load, value
from .tensor import FLOAT32, INT32, TYPES

OPERAND_WEIGHTS = {"float16": 8, "bfloat16": 4, "float32": 4, "int8": 2, "float8e5": 1, "float8e4nv": 1, "float64": 1}


def operand_types(draft):
    dtype = TYPES[draft.weighted(OPERAND_WEIGHTS)]
    result = dtype if dtype.bits == 64 else FLOAT32 if dtype.is_float else INT32
    precision = draft.pick("", "", "", "ieee", "ieee", "tf32x3")
    return dtype, result, f", input_precision='{precision}'" if dtype is FLOAT32 and precision else ""


def extents(draft):
    if draft.is_heavy:
        return draft.pick((128, 128, 64), (128, 128, 64), (128, 64, 64), (64, 128, 128), (256, 32, 64), (128, 256, 32))
    if draft.chance(0.06):
        return draft.pick((128, 256, 64), (256, 128, 32), (256, 64, 128), (64, 512, 16), (512, 16, 32), (16, 64, 256))
    if draft.chance(0.15):
        return [draft.pick(1, 2, 4, 8, 16, draft.between(1, 70)) for _ in range(3)]
    return draft.pick(16, 32, 64, 64, 64, 128, 128), draft.pick(8, 16, 32, 64, 64, 128), draft.pick(16, 32, 32, 64)


def operand(draft, dtype, shape):
    if draft.chance(0.25):
        return f"tl.trans({operand(draft, dtype, (*shape[:-2], shape[-1], shape[-2]))})"
    if draft.chance(0.6):
        return load(draft, dtype, shape)
    computed = FLOAT32 if dtype.is_float and dtype.bits == 8 else dtype
    return convert(draft, value(draft, computed, shape, 1), computed, dtype)


def product(draft):
    dtype, result, precision = operand_types(draft)
    m, n, k = extents(draft)
    earlier = [variable.shape for variable in draft.variables if len(variable.shape) == 2]
    if earlier and draft.chance(0.5):
        m, k = draft.pick(*earlier)
        n = min(n, 16384 // max(m, k))
    batch = (draft.pick(1, 2, 4),) if m * n <= 1024 and draft.chance(0.2) else ()
    a, b = operand(draft, dtype, (*batch, m, k)), operand(draft, dtype, (*batch, k, n))
    total = f", {leaf(draft, result, (*batch, m, n))}" if draft.chance(0.4) else ""
    draft.define(f"tl.dot({a}, {b}{total}{precision})", result, (*batch, m, n))


class Stream:
    """An operand that a loop walks along its depth. The constructor writes what comes before the loop."""

    def __init__(self, draft, dtype, width, step, depth, depth_axis):
        self.draft, self.step, self.depth, self.axis = draft, step, draft.integer(depth, 0.15), depth_axis
        self.style = draft.weighted({"advanced": 5, "recomputed": 3, "block": 2, "descriptor": 1})
        is_deep = draft.chance(0.7 if depth_axis == 1 else 0.3)  # whether the depth is the contiguous axis
        if self.style == "descriptor":
            is_deep = depth_axis == 1
            self.style = self.style if (step if is_deep else width) * dtype.bits % 128 == 0 else "block"
        extent = max(addresses.limit_near(draft, 2 * width), 1)
        pitch = addresses.padded(draft, max(depth, 1) if is_deep else extent)
        pitch += 128 // dtype.bits if draft.is_heavy and draft.chance(0.5) else 0  # rows that straddle cache lines
        pitch = draft.integer(-(-pitch // 16) * 16 if self.style == "descriptor" else pitch, 0.15)
        across, self.along = (pitch, draft.integer(1)) if is_deep else (draft.integer(1), pitch)
        pointer, limit = draft.pointer(dtype, is_aligned=self.style == "descriptor"), draft.integer(extent, 0.15)
        self.start = draft.pick("pid % 2", "pid // 2 % 2", "0") + f" * {width}"
        if self.style in ("block", "descriptor"):
            geometry = f"{pointer}, {self.pair(limit, self.depth)}, {self.pair(across, self.along)}"
            shape = self.pair(width, step)
            made = f"make_block_ptr({geometry}, {self.pair(self.start, 0)}, {shape}, (1, 0))"
            self.name = draft.let(
                "q", "tl." + (made if self.style == "block" else f"make_tensor_descriptor({geometry}, {shape})")
            )
            return
        edge = draft.pick("masked", "masked", "masked", "wrapped", "wrapped", "whole", "whole", "gathered")
        index = f"{self.start} + tl.arange(0, {width})"
        if edge == "gathered":
            index = f"tl.load({draft.pointer(INT32)} + {index}) * 9 & 63"
        index = addresses.along(
            draft.let("i", f"({index}) % {limit}" if edge == "wrapped" else index), 1 - depth_axis, 2
        )
        self.steps = addresses.along(draft.let("i", f"tl.arange(0, {step})"), depth_axis, 2)
        self.conditions = [f"({index} < {limit})"] if edge in ("masked", "gathered") else []
        self.has_tail = draft.chance(0.8 if depth % step else 0.4)
        self.name = draft.let("q", f"{pointer} + ({index} * {across} + {self.steps} * {self.along})")

    def pair(self, across, along):
        return f"[{across}, {along}]" if self.axis == 1 else f"[{along}, {across}]"

    def load(self, position):
        if self.style == "descriptor":
            return self.draft.let("t", f"{self.name}.load({self.pair(self.start, position)})")
        if self.style == "block":
            return self.draft.let("t", f"tl.load({self.name}, boundary_check={self.draft.pick((0, 1), (0, 1), ())})")
        tail = self.draft.pick(
            f"({self.steps} < {self.depth} - {position})", f"({position} + {self.steps} < {self.depth})"
        )
        mask = " & ".join(self.conditions + [tail] * self.has_tail)
        pointers = self.name if self.style == "advanced" else f"{self.name} + {position} * {self.along}"
        other = self.draft.pick("", *[", other=0.0"] * 6, ", other=1.0")
        return self.draft.let("t", f"tl.load({pointers}{f', mask={mask}{other}' if mask else ''})")

    def advance(self):
        if self.style == "advanced":
            self.draft.emit(f"{self.name} += {self.step} * {self.along}")
        elif self.style == "block":
            self.draft.emit(f"{self.name} = tl.advance({self.name}, {self.pair(0, self.step)})")


def depth_loop(draft, depth, step):
    """The header, its counter, and the position along the depth."""
    name, bound = draft.name("k"), draft.integer(depth, 0.15)
    trips = max(-(-depth // step), 1)
    if draft.chance(0.5):
        return f"for {name} in range(0, tl.cdiv({bound}, {step}))", Counter(name, trips), f"{name} * {step}"
    start = draft.pick("0", "0", "0", f"pid % 3 * {step}")
    return f"for {name} in range({start}, {bound}, {step})", Counter(f"({name} // {step})", trips), name


def random_depth(draft, step):
    depth = step * draft.pick(0, 1, 2, 3, 4, 5, 7) + draft.pick(0, 0, 16, draft.between(1, step))
    return depth // 16 * 16 if draft.is_tidy else depth


def matrix_product(draft, fill):
    """`fill` adds so many unrelated statements to the loop, after storing the value that it may also be given."""
    dtype, result, precision = operand_types(draft)
    m, n, k = extents(draft)
    depth = random_depth(draft, k)
    is_turned = draft.chance(0.25)
    streams = Stream(draft, dtype, m, k, depth, 1), Stream(draft, dtype, n, k, depth, int(is_turned))
    start = leaf(draft, result, (m, n)) if draft.chance(0.15) else f"tl.full({(m, n)}, 0, {result})"
    total = draft.let("v", start)
    header, counter, position = depth_loop(draft, depth, k)
    with draft.block(header, counter):
        a, b = (stream.load(position) for stream in streams)
        b = f"tl.trans({b})" if is_turned else b
        if dtype.bits > 8 and draft.chance(0.25):
            draft.declare(a, dtype, (m, k)).is_used = draft.chance(0.6)
            a, b = draft.pick((a, b), (f"({a} * 2.0)", b), (a, f"({b} - 1.0)"), (value(draft, dtype, (m, k), 1), b))
        if draft.chance(0.6):
            draft.emit(f"{total} = tl.dot({a}, {b}, {total}{precision})")
        else:
            draft.emit(f"{total} += tl.dot({a}, {b}{precision}){draft.pick('', '', '', ' * 2')}")
        fill(draft.pick(0, 0, 0, 1))
        for stream in streams:
            stream.advance()
    draft.declare(total, result, (m, n))


class Tangle:
    """A loop in which several sums and operands are used in every way that could upset a pipeline."""

    def __init__(self, draft, fill):
        self.draft, self.fill = draft, fill
        self.dtype, self.result, self.precision = operand_types(draft)
        self.m, self.n, self.k = extents(draft)
        self.depth, self.shape = random_depth(draft, self.k), (self.m, self.n)
        self.sums = [draft.let("v", f"tl.full({self.shape}, {i}, {self.result})") for i in range(draft.between(1, 2))]
        self.shapes = (self.m, self.k), (self.k, self.n)
        self.kept = [draft.let("t", load(draft, self.dtype, shape)) for shape in self.shapes]
        self.streams = [
            (side, Stream(draft, self.dtype, self.shape[side], self.k, self.depth, 1 - side))
            for side in (0, 1, draft.pick(0, 1))[: draft.between(2, 3)]
        ]
        self.tiles = [], []

    def operand(self, side, position):
        draft = self.draft
        if draft.chance(0.15):
            return self.kept[side]
        if not self.tiles[side] or draft.chance(0.3):
            self.tiles[side].append(draft.pick(*(s for own, s in self.streams if own == side)).load(position))
        return draft.pick(*self.tiles[side])

    def dot(self, position, start=None):
        operands = [self.operand(side, position) for side in (0, 1)]
        return f"tl.dot({', '.join(operands + [start] * bool(start))}{self.precision})"

    def nested(self, header, position, counter=None):
        counts = [len(tiles) for tiles in self.tiles]
        with self.draft.block(header, counter):
            for _ in range(self.draft.between(1, 2)):
                self.step(position)
        for tiles, count in zip(self.tiles, counts, strict=True):
            del tiles[count:]

    def step(self, position):
        draft = self.draft
        total, other = draft.pick(*self.sums), draft.pick(*self.sums)
        kinds = {"sum": 8, "chain": 2, "cross": 2, "scale": 2, "swap": 1, "keep": 2, "watch": 2, "share": 1}
        kind = draft.weighted(kinds | dict.fromkeys(("if", "for"), 2 * (draft.depth < 3)))
        if kind in ("sum", "chain", "cross"):
            start = (
                self.dot(position, total) if kind == "chain" else total if kind == "sum" else draft.pick(other, None)
            )
            draft.emit(f"{total} = {self.dot(position, start)}")
        elif kind == "scale":
            scale = load(draft, self.result, (self.m,)) + "[:, None]"
            draft.emit(draft.pick(f"{total} += {self.dot(position)} * {scale}", f"{total} = {scale} - {total}"))
        elif kind == "swap":
            draft.emit(f"{total}, {other} = {other}, {total}")
        elif kind == "keep":
            side = draft.pick(0, 1)
            draft.emit(f"{self.kept[side]} = {self.operand(side, position)}")
        elif kind == "watch":
            self.fill(0, draft.pick((total, self.result, self.shape), (f"tl.max({total}, 1)", self.result, (self.m,))))
        elif kind == "share":
            side = draft.pick(0, 1)
            self.fill(0, (f"{self.operand(side, position)}.to({self.result})", self.result, self.shapes[side]))
        elif kind == "if":
            self.nested(f"if {draft.pick(*draft.counters).name} % {draft.pick(2, 3)} != 1", position)
            if draft.chance(0.4):
                self.nested("else", position)
        else:
            name = draft.name("k")
            self.nested(f"for {name} in range({draft.integer(draft.pick(0, 1, 2, 2))})", position, Counter(name, 2))


def tangle(draft, fill):
    loop = Tangle(draft, fill)
    header, counter, position = depth_loop(draft, loop.depth, loop.k)
    with draft.block(header, counter):
        for _ in range(draft.between(1, 4)):
            loop.step(position)
        for _, stream in loop.streams:
            stream.advance()
    for total in loop.sums:
        draft.declare(total, loop.result, loop.shape)


def score_mask(draft, m, n, position):
    """Causal, windowed or cut short; so true throughout on some trips. Its sums may wrap."""
    width = draft.pick("", "", ".to(tl.int64)")
    shift = draft.integer(draft.pick(0, 0, 1, n, 2 * n - 1, 2**31 - 1 - m - n, 2**31 - 1 - m // 2), 0.3)
    rows = f"(tl.arange(0, {m}) + pid * {m} + {shift}){width}[:, None]"
    columns = f"({position} + tl.arange(0, {n})){width}[None, :]"
    terms = [
        f"({rows} {draft.pick('>=', '>')} {columns})",
        f"({rows} - {columns} {draft.pick('<', '<=')} {draft.integer(draft.pick(m, m + n, 3 * m - 1), 0.3)})",
        f"({columns} < {draft.integer(draft.pick(n - 1, n, 2 * n + 3), 0.3)})",
    ]
    return " & ".join(draft.pick(*terms) for _ in range(draft.pick(1, 1, 2)))


def attention(draft, fill):
    """Scores become the left operand of a second dot. Whole-number weights stand in for the exponentials."""
    dtype = TYPES[draft.pick("float16", "float16", "bfloat16", "float32")]
    m, n, k = extents(draft)
    depth, is_turned = random_depth(draft, n), draft.chance(0.5)
    queries = draft.let("t", operand(draft, dtype, (m, k)))
    streams = Stream(draft, dtype, k, n, depth, int(not is_turned)), Stream(draft, dtype, k, n, depth, 0)
    peak, weight = (draft.let("v", f"tl.full(({m},), {start}, tl.float32)") for start in (-99.0, 0.0))
    total = draft.let("v", f"tl.full({(m, k)}, 0, tl.float32)")
    for _ in range(draft.pick(1, 1, 2)):
        header, counter, position = depth_loop(draft, depth, n)
        with draft.block(header, counter):
            keys = streams[0].load(position)
            scores = draft.let("t", f"tl.dot({queries}, {f'tl.trans({keys})' if is_turned else keys})")
            if draft.chance(0.5):
                draft.emit(f"{scores} = tl.where({score_mask(draft, m, n, position)}, {scores}, -99.0)")
            higher = draft.let("t", f"tl.maximum({peak}, tl.max({scores}, 1))")
            shares = draft.let("t", f"tl.maximum({scores} - {higher}[:, None] + 9.0, -1.0)")
            if draft.chance(0.3):  # as in the backward pass, a dot that need not wait for the first
                others = streams[0].load(position)
                gradient = f"tl.dot({queries}, {f'tl.trans({others})' if is_turned else others})"
                shares = draft.let("t", f"tl.where({gradient} > 0, {shares}, 1.0)")
            decay = draft.let("t", f"tl.where({higher} > {peak}, -1.0, 1.0)")
            draft.emit(f"{weight} = {weight} * {decay} + tl.sum({shares}, 1)")
            values = streams[1].load(position)
            draft.emit(f"{total} = tl.dot({shares}.to({dtype}), {values}, {total} * {decay}[:, None])")
            draft.emit(f"{peak} = {higher}")
            fill(draft.pick(0, 0, 0, 0, 1))
            for stream in streams:
                stream.advance()
    draft.declare(peak, FLOAT32, (m,))
    draft.define(f"{total} + {weight}[:, None]", FLOAT32, (m, k))
