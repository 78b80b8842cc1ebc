"""Random statements, and from them whole kernels."""

import contextlib
import math

from . import addresses, products
from .draft import MAX_ELEMENTS, Counter
from .expressions import convert, leaf, recent, use, value
from .model import summable, widened
from .tensor import BOOL, FLOAT32, INT32, INT64, TYPES, Tensor

MAX_NESTING = 2


def fresh(draft, shape=None):
    dtype, shape = draft.dtype(), draft.shape() if shape is None else shape
    return draft.define(value(draft, dtype, shape), dtype, shape)


def subject(draft, least_rank=0):
    """A variable to work on."""
    found = recent(draft, lambda variable: len(variable.shape) >= least_rank)
    return found if found and draft.chance(0.85) else fresh(draft, draft.shape(max(least_rank, draft.between(1, 2))))


def compute(draft):
    fresh(draft, subject(draft).shape if draft.chance(0.7) else None)


def number(draft, variable):
    dtype = INT32 if variable.dtype.is_bool else variable.dtype
    return convert(draft, use(variable), variable.dtype, dtype), dtype


def paired(draft, function, x, axis, shape, extra=""):
    combiner = "compose" if function == "associative_scan" and draft.chance(0.7) else "extremes"
    types = [TYPES[draft.pick("int32", "int64", "int8")]] * 2 if combiner == "compose" else [FLOAT32, INT32]
    first, second = convert(draft, use(x), x.dtype, types[0]), leaf(draft, types[1], x.shape)
    first = f"{first} | 1" if combiner == "compose" else first
    names = [draft.declare(draft.name("v"), dtype, shape).name for dtype in types]
    draft.emit(f"{', '.join(names)} = tl.{function}(({first}, {second}), {axis}, {combiner}{extra})")


def reduce(draft):
    x = subject(draft, 1)
    axis, keeps = draft.between(0, len(x.shape) - 1), draft.chance(0.15)
    name = draft.pick("sum", "sum", "sum", "max", "max", "min", "argmax", "argmin", "xor_sum", "reduce")
    if name == "reduce" and x.shape[axis] <= 128:
        return paired(draft, name, x, axis, x.shape[:axis] + x.shape[axis + 1 :])
    text, dtype = number(draft, x)
    name = "sum" if name == "reduce" or (name == "xor_sum" and dtype.is_float) else name
    axis = None if name in ("sum", "max", "min") and draft.chance(0.15) else axis
    gone = range(len(x.shape)) if axis is None else [axis]
    shape = [1 if i in gone else extent for i, extent in enumerate(x.shape) if keeps or i not in gone]
    result = {"sum": summable, "max": widened, "min": widened, "xor_sum": lambda x: x}.get(name)
    dtype = result(Tensor(0, dtype)).dtype if result else INT32
    reduced = draft.define(f"tl.{name}({text}, {axis}{', keep_dims=True' * keeps})", dtype, shape)
    if draft.chance(0.4):
        key = f"[{', '.join('None' if i == axis else ':' for i in range(len(x.shape)))}]" if shape and not keeps else ""
        draft.define(f"{convert(draft, x.name, x.dtype, dtype)} - {use(reduced)}{key}", dtype, x.shape)


def scan(draft):
    x = subject(draft, 1)
    axis, reverse = draft.between(0, len(x.shape) - 1), ", reverse=True" * draft.chance(0.3)
    if x.shape[axis] <= 128 and draft.chance(0.4):
        return paired(draft, "associative_scan", x, axis, x.shape, reverse)
    text, dtype = number(draft, x)
    dtype = FLOAT32 if dtype.name == "bfloat16" else summable(Tensor(0, dtype)).dtype
    draft.define(f"tl.cumsum({text}, {axis}{reverse})", dtype, x.shape)


def combine_by_loop(draft):
    """The tile's extents are seldom powers of two, and `gcd` never returns if it is given the zeros of padding."""
    shape = [draft.pick(1, 3, 6, 8, 24, 33, draft.between(2, 100)) for _ in range(draft.between(1, 2))]
    while math.prod(shape) > 600:
        shape[0] //= 2
    combiner, dtype, shape = (
        draft.pick("gcd", "gcd", "carry"),
        TYPES[draft.pick("int32", "int32", "int64")],
        tuple(shape),
    )

    def operand():
        access = addresses.access(draft, shape, False)
        pointers = access.through(draft, draft.pointer(dtype, is_positive=combiner == "gcd"))
        is_masked = access.mask and draft.chance(0.2)  # seldom, since padding then holds `other`
        return f"tl.load({pointers}{access.masking()}, other=48)" if is_masked else f"tl.load({pointers})"

    axis, call = draft.between(0, len(shape) - 1), draft.pick("reduce", "associative_scan", "map_elementwise")
    if call == "map_elementwise":
        draft.define(f"tl.{call}({combiner}, {operand()}, {operand()})", dtype, shape)
    elif call == "reduce":
        draft.define(f"tl.{call}({operand()}, {axis}, {combiner})", dtype, shape[:axis] + shape[axis + 1 :])
    else:
        draft.define(f"tl.{call}({operand()}, {axis}, {combiner}, reverse={draft.chance(0.3)})", dtype, shape)


def factors(draft, size):
    shape = []
    for _ in range(draft.between(0, 3)):
        shape.append(draft.pick(*(n for n in range(1, min(size, 128) + 1) if size % n == 0)))
        size //= shape[-1]
    return (*shape, size)


def rearrange(draft):
    x = subject(draft, 1)
    name, shape, size, rank = use(x), x.shape, math.prod(x.shape), len(x.shape)
    axis, can_grow, is_regular = draft.between(0, rank - 1), size <= MAX_ELEMENTS and rank < 4, size & (size - 1) == 0
    kind = draft.weighted(
        {
            "permute": 5 * (rank > 1),
            "reshape": 4,
            "gather": 2,
            "split": 2 * (shape[-1] % 2 == 0),
            "histogram": rank == 1,
        }
        | dict.fromkeys(("join", "interleave", "cat", "broadcast"), can_grow)
        | {
            "slice": 2,
            "map": 0.5 * (size <= 128 and draft.depth == 0),
            "flip": is_regular,
            "sort": is_regular and size <= 512 and not x.dtype.is_bool,
        }
    )
    if kind == "permute":
        order = tuple(draft.random.sample(range(rank), rank)) if rank > 2 else (1, 0)
        draft.define(f"tl.permute({name}, {order})", x.dtype, [shape[i] for i in order])
    elif kind == "reshape":
        shape = factors(draft, size)
        draft.define(f"tl.reshape({name}, {shape})", x.dtype, shape)
    elif kind == "gather":
        extent = draft.pick(shape[axis], shape[axis], 1, min(draft.pick(*draft.extents), 2 * shape[axis]))
        result = (*shape[:axis], extent, *shape[axis + 1 :])
        index = f"tl.load({addresses.access(draft, result, False).through(draft, draft.pointer(INT32))})"
        draft.define(f"tl.gather({name}, ({index} * 37 & 4095) % {shape[axis]}, {axis})", x.dtype, result)
    elif kind == "split":
        half = (*shape[:-1], shape[-1] // 2)
        names = [draft.declare(draft.name("v"), x.dtype, half).name for _ in range(2)]
        draft.emit(f"{', '.join(names)} = tl.split(tl.reshape({name}, {(*half, 2)}))")
    elif kind == "slice":
        start, step = draft.pick(0, shape[axis] // 2, draft.between(0, shape[axis] - 1)), draft.pick(1, 1, 2, 3)
        end = draft.pick(shape[axis], max(shape[axis] // 2, start + 1), draft.between(start + 1, shape[axis]))
        key, kept = draft.pick((f"{start}:{end}:{step}", [len(range(start, end, step))]), (start, []))
        draft.define(f"{name}[{':, ' * axis}{key}]", x.dtype, (*shape[:axis], *kept, *shape[axis + 1 :]))
    elif kind == "map":
        operands = f"{convert(draft, name, x.dtype, INT32)} & 7, {leaf(draft, INT32, shape)} & 7"
        draft.define(f"tl.map_elementwise(climb, {operands})", INT32, shape)
    elif kind == "histogram":
        bins = draft.pick(2, 8, 32, 64)
        draft.define(f"tl.histogram({convert(draft, name, x.dtype, INT32)} % {bins + 3}, {bins})", INT32, (bins,))
    elif kind == "broadcast":
        shape = (*shape[:axis], draft.pick(1, 2, 4, 8) if size <= 1024 else 2, *shape[axis:])
        draft.define(f"tl.broadcast_to({name}[{':, ' * axis}None], {shape})", x.dtype, shape)
    elif kind in ("flip", "sort"):
        detail = axis if kind == "flip" else f"descending={draft.chance(0.5)}"
        draft.define(f"tl.{kind}({name}, {detail})", x.dtype, shape)
    else:
        grown = {"join": (*shape, 2), "interleave": (*shape[:-1], 2 * shape[-1]), "cat": (2 * shape[0], *shape[1:])}
        draft.define(f"tl.{kind}({name}, {leaf(draft, x.dtype, shape)})", x.dtype, grown[kind])


def store(draft, x=None):
    x = x or subject(draft)
    if x.shape and not x.dtype.is_bool and draft.chance(0.1):
        pointer, extents, strides, corner = addresses.window(draft, x.shape, x.dtype, True)
        geometry, axes = f"{pointer}, {extents}, {strides}", tuple(range(len(x.shape)))
        if x.shape[-1] * x.dtype.bits % 128 == 0 and draft.chance(0.5):
            return draft.emit(f"tl.make_tensor_descriptor({geometry}, {list(x.shape)}).store({corner}, {use(x)})")
        block = f"tl.make_block_ptr({geometry}, {corner}, {x.shape}, {axes[::-1]})"
        return draft.emit(f"tl.store({block}, {use(x)}, boundary_check={axes})")
    dtype = x.dtype
    if dtype is FLOAT32 and draft.chance(0.35):
        dtype = TYPES[draft.pick("float16", "float16", "float16", "bfloat16", "bfloat16", "float8e5", "float8e4nv")]
    access = addresses.access(draft, x.shape, True)
    draft.emit(f"tl.store({access.through(draft, draft.pointer(dtype))}, {use(x)}{access.masking()})")


def store_unused(draft, first):
    for x in draft.variables[first:]:
        if not x.is_used:
            store(draft, x)


def atomic(draft):
    x = subject(draft)
    dtype = TYPES[
        draft.pick(
            "int32", "int32", "float32", "float32", "int64", "uint32", "uint64", "float64", "float16", "bfloat16"
        )
    ]
    fetches = draft.chance(0.3)
    names = (
        ["add"] * 3
        + ["min", "max", *["xchg"] * fetches] * (dtype.bits > 16)
        + ["and", "or", "xor"] * (not dtype.is_float)
    )
    access = addresses.access(draft, x.shape, fetches)
    extras = access.masking() + draft.pick("", "", ", sem='relaxed'")
    pointers = access.through(draft, draft.pointer(dtype))
    call = f"tl.atomic_{draft.pick(*names)}({pointers}, {convert(draft, use(x), x.dtype, dtype)}{extras})"
    if fetches and not dtype.is_float and draft.chance(0.3):
        call = f"tl.atomic_cas({pointers}, tl.full({x.shape}, 1, {dtype}), {convert(draft, x.name, x.dtype, dtype)})"
    if fetches:
        draft.define(call, dtype, x.shape)
    else:
        draft.emit(call)


def revisit(draft):
    """Reads and writes one stretch of memory several times, in different orders and perhaps by two names."""
    x = subject(draft, 1)
    size, rank, first = math.prod(x.shape), len(x.shape), draft.pointer(x.dtype)
    names = [first, draft.pointer(x.dtype, first) if draft.chance(0.4) else first]
    base = f"pid * {draft.integer(addresses.padded(draft, size + 16))}"

    def pointers():
        order, step, terms = draft.pick(range(rank)[::-1], range(rank)[::-1], range(rank)), 1, []
        for axis in order:
            terms.append(f"{addresses.along(f'tl.arange(0, {x.shape[axis]})', axis, rank)} * {step}")
            step *= x.shape[axis]
        offsets = draft.pick("{}", "{}", "{} + 1", "{} + 4", f"{size - 1} - ({{}})").format(" + ".join(terms))
        return f"{draft.pick(*names)} + {base} + ({offsets})"

    for _ in range(draft.between(2, 4)):
        draft.barrier()
        kind = draft.pick("load", "store", "update")
        if kind == "load":
            draft.define(f"tl.load({pointers()})", x.dtype, x.shape)
        elif kind == "store":
            draft.emit(f"tl.store({pointers()}, {leaf(draft, x.dtype, x.shape)})")
        else:
            place = draft.let("q", pointers())
            draft.emit(f"tl.store({place}, tl.load({place}) {'^' if x.dtype.is_bool else '+'} {use(x)})")


def fill(draft, count, carried=()):
    """Writes a block's statements, and makes sure that all they compute ends up in memory or in `carried`."""
    start = len(draft.variables)
    for _ in range(count):
        statement(draft)
    if len(carried) == 2 and carried[0].shape == carried[1].shape and carried[0].dtype is carried[1].dtype:
        draft.emit("{0}, {1} = {1}, {0}".format(*map(use, carried)))
    for x in carried:
        if draft.chance(0.85):
            sign = draft.pick("^", "|") if x.dtype.is_bool else draft.pick("+", "+", "-")
            draft.emit(f"{x.name} {draft.pick(sign, sign, '')}= {value(draft, x.dtype, x.shape, 1)}")
    store_unused(draft, start)


@contextlib.contextmanager
def carrying(draft):
    carried = list({x.name: x for x in (subject(draft) for _ in range(draft.between(0, 3)))}.values())
    yield carried
    for x in carried:
        x.is_used = False


def loop(draft):
    name, count = draft.name("k"), draft.pick(0, 1, 2, 2, 3, 3, 5)
    bound = draft.pick(draft.integer(count), draft.integer(count), f"(pid + {count}) % {count + 1}")
    kind = draft.weighted({"plain": 6, "stepped": 2, "backward": 1, "staged": 2, "while": 2, "static": 1})
    header, index = {
        "plain": (f"for {name} in range({bound})", name),
        "stepped": (f"for {name} in range(1, {bound} * 3, {draft.integer(3)})", f"({name} // 3)"),
        "backward": (f"for {name} in range({bound} - 1, -1, -1)", name),
        "staged": (f"for {name} in tl.range(0, {bound}, num_stages={draft.between(2, 4)})", name),
        "while": (f"while {name} < {bound}", name),
        "static": (f"for {name} in tl.static_range({min(count, 2)})", f"tl.cast({name}, tl.int32)"),
    }[kind]
    with carrying(draft) as carried:
        walker = None
        if carried and carried[0].shape and draft.chance(0.5):
            access = addresses.access(draft, carried[0].shape, False)
            walker = draft.let("q", access.through(draft, draft.pointer(carried[0].dtype)))
        if kind == "while":
            draft.emit(f"{name} = pid * 0")
        with draft.block(header, Counter(index, max(count, 1))):
            if walker:
                loaded = draft.define(f"tl.load({walker}{access.masking()})", carried[0].dtype, carried[0].shape)
                step = draft.pick(
                    draft.integer(draft.pick(1, 4, 16, 64, -16)), index, f"tl.arange(0, {loaded.shape[-1]})"
                )
                draft.emit(f"{walker} += {step}")
            if kind in ("plain", "stepped", "backward") and draft.chance(0.2):
                fill(draft, draft.between(0, 1), carried)
                with draft.block(f"if {condition(draft)}"):
                    draft.emit(draft.pick("break", "break", "continue", "continue", "return"))
            fill(draft, draft.between(0, 3), carried)
            if walker and not loaded.is_used:
                store(draft, loaded)
            if kind == "while":
                draft.emit(f"{name} += 1")
        if walker and draft.chance(0.3):
            draft.define(f"tl.load({walker}{access.masking()})", carried[0].dtype, carried[0].shape)


def drift(draft):
    """A loop carries an int32 offset past 2^31, and an int64 one brings the address back."""
    shape, dtype, name, count = draft.shape(draft.between(0, 2)), draft.dtype(), draft.name("k"), draft.between(2, 5)
    access, step = addresses.access(draft, shape, False), draft.integer(draft.pick(2**30, -(2**30), 2**31 - 16))
    offsets, pointer = draft.let("i", " + ".join(["pid", *access.offsets])), draft.pointer(dtype)
    with draft.block(f"for {name} in range({draft.integer(count)})", Counter(name, count)):
        pointers = f"{pointer} + {offsets} - {name}.to(tl.int64) * {step}"
        store(draft, draft.define(f"tl.load({pointers}{access.masking()})", dtype, shape))
        if draft.chance(0.3):
            store(draft, draft.define(f"{offsets} % 1000 + ({offsets} >> 20).to(tl.int64)", INT64, shape))
        draft.emit(f"{offsets} += {step}")


def condition(draft):
    counter = draft.pick(*draft.counters)
    by_counter = f"{counter.name} {draft.pick('% 2 == 0', '% 2 == 1', '> 0', f'< {draft.integer(counter.count - 1)}')}"
    return by_counter if draft.chance(0.6) else value(draft, BOOL, (), 1)


def branch(draft):
    if draft.depth == 0 and draft.programs > 1 and draft.chance(0.15):
        with draft.block(f"if pid == {draft.integer(draft.programs - 1)}"):
            return draft.emit("return")
    with carrying(draft) as carried:
        for header in [f"if {condition(draft)}", "else"][: draft.between(1, 2)]:
            with draft.block(header):
                fill(draft, draft.between(0, 2), carried)


def matrix_loop(draft):
    def add(count, watched=None):
        if watched:
            store(draft, draft.define(*watched))
        fill(draft, count)

    draft.pick(products.matrix_product, products.tangle, products.tangle, products.attention)(draft, add)


def statement(draft):
    weights = {compute: 8, reduce: 6, scan: 2, rearrange: 6, store: 1, atomic: 2, revisit: 1, products.product: 2}
    weights[combine_by_loop] = 0.3
    weights |= draft.more_statements if draft.depth <= MAX_NESTING else {}
    if draft.depth < MAX_NESTING:
        weights |= {loop: 4, branch: 2, matrix_loop: 0.3, drift: 8 * draft.wrapping}
    draft.weighted(weights)(draft)


def finish(draft, count):
    for _ in range(count):
        statement(draft)
    store_unused(draft, 0)
