"""Statements in the forms that Python has and Triton lacks: types that join, indexing at run time, lists, and so on.

The model runs them as Python does, so a variable has there the type of whichever path it took. After each join the
kernel asserts the type that the language promises, and then converts to it, which only the model needs.
"""

import math

from . import addresses
from .draft import MAX_ELEMENTS, Counter
from .expressions import convert, leaf, literal, use, value
from .model import summable, widened
from .statements import condition, fill, number, subject
from .tensor import FLOAT32, INT32, INT64, TYPES, Tensor

INTEGERS = [dtype for dtype in TYPES.values() if not dtype.is_float and not dtype.is_bool]


def promoted(first, second):
    """From the table in docs/language.md."""
    for name in ("float64", "float32", "float16"):
        if TYPES[name] in (first, second):
            return TYPES[name]
    if first is second or first.is_float or second.is_float:
        return first if first is second else FLOAT32
    return max(first, second, key=lambda dtype: (not dtype.is_bool, dtype.bits, not dtype.is_signed))


def settle(draft, name, dtype, shape):
    draft.emit(f"tl.static_assert({name}.dtype == {dtype} and {name}.shape == {tuple(shape)})")
    return draft.define(f"tl.broadcast_to(tl.cast({name}, {dtype}), {tuple(shape)})", dtype, shape)


def small_shape(draft):
    shape = list(draft.shape())
    while math.prod(shape) > 1024:
        shape[shape.index(max(shape))] //= 2
    return tuple(shape)


def trips(draft, least=0):
    """A loop's bound, and the most that it can be."""
    count = draft.between(1, 4)  # a loop that is known to run no trip need not be compiled, and so joins nothing
    return draft.pick(draft.integer(count), f"pid % {count - least + 1} + {least}"), count


def unknown_condition(draft):
    """One that cannot be folded, for then only one side is compiled and nothing joins."""
    return f"({condition(draft)}) ^ (pid == 1)"


def join(draft):
    dtype, shape, name, index = draft.dtype(), small_shape(draft), draft.name("j"), draft.name("k")
    if is_literal := draft.chance(0.5):
        first, joined = literal(draft, dtype), dtype
    else:
        other = draft.dtype()
        first, joined = value(draft, other, draft.pick(shape, shape, ()), 1), promoted(dtype, other)
        first = first if not other.is_float or joined.bits > 16 or other is joined else f"{first} * 0"
    route = draft.pick("branch", "else", "choice", "for", "while", "nested", "sum")
    if route == "choice":
        sides = draft.random.sample([first, value(draft, dtype, shape, 1)], 2)
        draft.emit(f"{name} = {sides[0]} if {unknown_condition(draft)} else {sides[1]}")
    elif route in ("branch", "else"):
        if route == "branch":
            draft.emit(f"{name} = {first}")
        with draft.block(f"if {unknown_condition(draft)}"):
            draft.emit(f"{name} = {value(draft, dtype, shape, 1)}")
        if route == "else":
            with draft.block("else"):
                draft.emit(f"{name} = {first}")
    else:
        bound, count = trips(draft)
        draft.emit(f"{name}, {index} = {first}, pid * 0 - 1")
        header = f"while ({index} := {index} + 1) < {bound}" if route == "while" else f"for {index} in range({bound})"
        with draft.block(header, Counter(index, count)):
            if route == "nested":
                with draft.block(f"if {unknown_condition(draft)}"):
                    draft.emit(f"{name} = {value(draft, dtype, shape, 1)}")
                    draft.emit(draft.pick("pass", "pass", "break", "continue"))
            else:
                sign = "+" * (route == "sum" and is_literal and dtype in (INT32, INT64, FLOAT32))
                draft.emit(f"{name} {sign}= {value(draft, dtype, shape, 1)}")
    settle(draft, name, joined, shape)


def named_condition(draft):
    """A kernel evaluates both sides of `and` and `or`, so the model must make the loads of both."""
    name = draft.name("j")
    draft.emit(f"{name} = {condition(draft)}")
    return name


def outlive(draft):
    dtype, shape, name, index = draft.dtype(), small_shape(draft), draft.name("j"), draft.name("k")
    (bound, count), is_while = trips(draft, least=1), draft.chance(0.3)
    if is_while:
        draft.emit(f"{index} = pid * 0")
    with draft.block(
        f"while {index} < {bound}" if is_while else f"for {index} in range({bound})", Counter(index, count)
    ):
        if not is_while and draft.chance(0.4):
            with draft.block(f"if {index} > 0 and {named_condition(draft)}"):
                draft.emit(draft.pick("break", "continue"))
        fill(draft, draft.between(0, 1))
        if draft.chance(0.3):
            with draft.block(f"if {index} == 0 or {named_condition(draft)}"):
                draft.emit(f"{name} = {value(draft, dtype, shape, 1)}")
        else:
            draft.emit(f"{name} = {value(draft, dtype, shape, 1)}")
        if is_while:
            draft.emit(f"{index} += 1")
    draft.declare(name, dtype, shape)
    draft.declare(index, INT32, ())


def position(draft, extent, shape=()):
    """Run-time indices in range, some of them counted from the end."""
    dtype = TYPES[draft.pick("int32", "int32", "int32", "int64", "uint32")]
    text = f"(({leaf(draft, INT32, shape)} * 37 & 4095) % {extent})"
    text = f"({text} - {extent})" if dtype.is_signed and draft.chance(0.3) else text
    return text if dtype is INT32 else f"{text}.to({dtype})"


def key(draft, shape):
    """An index, and the shape of the part that it picks."""
    picks = draft.pick(None, None, (draft.pick(1, 3, 8, 32),), (2, draft.pick(4, 5)))
    first = draft.between(0, len(shape) - 1)
    picked = range(first, draft.between(first + 1, len(shape))) if picks else ()
    items, kept = [], []
    for axis, extent in enumerate(shape):
        kind = "tile" if axis in picked else draft.pick("all", "slice", "window", *["scalar"] * 3 * (not picks))
        length = extent if kind == "all" else draft.between(1, extent)
        if kind == "tile":
            if picks == (3,) and draft.chance(0.5):
                items.append(f"[{position(draft, extent)}, -1, {draft.between(0, extent - 1)}]")
            else:
                items.append(position(draft, extent, picks if axis == first else draft.pick(picks, picks[-1:], ())))
            kept += picks if axis == first else ()
        elif kind == "scalar":
            items.append(position(draft, extent))
        elif kind == "window":
            start = draft.let("i", f"({draft.pick(*draft.counters).name} * 5 + 1) % {extent - length + 1}")
            if length < extent and draft.chance(0.3):
                start = draft.let("i", f"{start} % {extent - length} - {extent}")
            items.append(f"{start} : {start} + {length}")
            kept.append(length)
        else:
            items.append(":" if kind == "all" else draft.pick(f"{extent - length}:", f"{length - 1}::-1"))
            kept.append(length)
    return ", ".join(items) + "," * items[0].startswith("["), tuple(kept)  # a list on its own is a tuple


def index(draft):
    x = subject(draft, 1)
    text, shape = key(draft, x.shape)
    if math.prod(shape) > MAX_ELEMENTS or len(shape) > 4:
        return
    if draft.chance(0.4):
        draft.define(f"{use(x)}[{text}]", x.dtype, shape)
        return
    if draft.chance(0.15):
        text, shape = f"{leaf(draft, INT32, x.shape[: draft.between(1, len(x.shape))])} % 2 == 0", ()
    new = draft.pick(literal(draft, x.dtype), *[value(draft, x.dtype, shape[draft.pick(0, 0, 1) :], 1)] * 3)
    name = draft.define(use(x), x.dtype, x.shape).name
    draft.emit(f"{name}[{text}] {draft.pick('', '+') if shape and not x.dtype.is_bool else ''}= {new}")


def listing(draft):
    dtype, shape, count = TYPES[draft.pick("int32", "float32", "int8")], small_shape(draft), draft.between(1, 3)
    name, alias, index = draft.name("items"), draft.name("items"), draft.name("k")
    draft.emit(f"{name} = {alias} = []")
    with draft.block(f"for {index} in {draft.pick('range', 'tl.static_range')}({count})"):
        draft.emit(f"{name}.append({value(draft, dtype, shape, 1)} + tl.cast({index}, {dtype}))")
    bound, most = trips(draft)
    with draft.block(f"for {index} in range({bound})", Counter(index, most)):
        for _ in range(draft.between(1, 2)):
            at, other = (draft.pick(f"{index} % {count}", draft.between(-count, count - 1)) for _ in range(2))
            change = draft.pick(
                f"{name}[{at}] += {{}}",
                f"{alias}[{at}] = {name}[{other}] - {{}}",
                f"{name}.insert(0, {alias}.pop() + {{}})",
            )
            with draft.block(f"if {condition(draft) if draft.chance(0.4) else True}"):
                draft.emit(change.format(value(draft, dtype, shape, 1)))
    if draft.chance(0.3):
        with draft.block(f"while len({name}) > 1"):
            draft.emit(f"{name}.insert(0, {alias}.pop() - {name}.pop())")
        count = 1
    for at in range(count):
        draft.define(f"{draft.pick(name, alias)}[{at}]", dtype, shape)


def table(draft):
    """A list of lists, in which one row may stand twice."""
    dtype, shape = TYPES[draft.pick("int32", "float32", "int8")], small_shape(draft)
    name, row, index, width = draft.name("items"), draft.name("items"), draft.name("k"), draft.between(1, 3)

    def new_row():
        return f"[{', '.join(value(draft, dtype, shape, 0) for _ in range(width))}]"

    draft.emit(f"{row} = {new_row()}")
    rows = [row if draft.chance(0.4) else new_row() for _ in range(draft.between(2, 3))]
    draft.emit(f"{name} = [{', '.join(rows)}]")
    bound, most = trips(draft)

    def item():
        i, j = (draft.pick(f"{index} % {n}", f"({index} + pid) % {n} - {n}", n - 1) for n in (len(rows), width))
        return f"{name}[{i}][{j}]"

    order = draft.pick("range({})", "reversed(range({}))", "reversed(range(0, {}, 2))").format(bound)
    with draft.block(f"for {index} in {order}", Counter(index, most)):
        for _ in range(draft.between(1, 2)):
            with draft.block(f"if {condition(draft) if draft.chance(0.4) else True}"):
                draft.emit(f"{item()} {draft.pick('+=', f'= {item()} -')} {value(draft, dtype, shape, 1)}")
    for each in (row, f"{name}[0]", f"{name}[-1]"):
        draft.define(f"{each}[{draft.between(0, width - 1)}]", dtype, shape)


def unpack(draft):
    x = subject(draft, 1)
    if 2 <= x.shape[0] <= 16:
        first, rest = draft.name("j"), draft.name("items")
        draft.emit(f"{first}, *{rest} = {use(x)}")
        draft.define(draft.pick(first, f"{rest}[len({use(x)}) // 2 - 1]"), x.dtype, x.shape[1:])


def power(draft):
    dtype, shape = draft.pick(*INTEGERS, FLOAT32), small_shape(draft)
    base, exponent = value(draft, dtype, shape, 1), draft.between(0, 4)
    if not dtype.is_float and draft.chance(0.7):
        exponent = f"({value(draft, dtype, shape, 1)} & {draft.pick(3, 127)})"
        base = draft.pick(base, base, 3)
    draft.define(f"({base}) ** {exponent}", dtype, shape)


def either(draft):
    dtype, name = draft.pick(INT32, INT64, FLOAT32), draft.name("j")
    left, right = value(draft, dtype, (), 1), draft.pick(3, 8)
    draft.emit(f"{name} = (({name} := {left}) {draft.pick('or', 'and')} {right}) + {name}")
    settle(draft, name, dtype, ())


def choose(draft):
    first, second, third = (draft.define(value(draft, INT32, (), 1), INT32, ()).name for _ in range(3))
    tests = (
        f"{draft.pick('any', 'all')}(k > 1 for k in ({first}, {second}))",
        f"({first}, 1) in [({second}, 1), (2, 1)]",
    )
    extreme = f"{draft.pick('min', 'max')}({first}, {second}, {third}, key=lambda k: k & 3)"
    draft.define(f"{extreme} if {draft.pick(*tests)} else {third}", INT32, ())


def reduce_axes(draft):
    x = subject(draft, 2)
    axes, keeps = tuple(draft.random.sample(range(len(x.shape)), draft.between(2, len(x.shape)))), draft.chance(0.3)
    name, (text, dtype) = draft.pick("sum", "max", "min"), number(draft, x)
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape) if keeps or axis not in axes]
    dtype = (summable if name == "sum" else widened)(Tensor(0, dtype)).dtype
    draft.define(f"tl.{name}({text}, {axes}{', keep_dims=True' * keeps})", dtype, shape)


def product(draft):
    rows, depth, columns = (draft.pick(16, 16, 32, draft.between(1, 40)) for _ in range(3))
    narrow = [dtype for dtype in INTEGERS if dtype.bits < 64 or draft.chance(0.3)]
    types = draft.pick([draft.pick(*narrow)] * 2, [draft.pick(*narrow) for _ in range(2)], [TYPES["float16"]] * 2)
    dtype = FLOAT32 if types[0].is_float else promoted(INT32, promoted(*types))
    left, right = leaf(draft, types[0], (rows, depth)), leaf(draft, types[1], (depth, columns))
    text = draft.pick(f"{left} @ {right}", f"tl.dot({left}, {right}, {{}})")
    draft.define(text.replace("{}", leaf(draft, dtype, (rows, columns))), dtype, (rows, columns))


def lenient_access(draft):
    x = subject(draft, 1)
    flags = f"({leaf(draft, draft.pick(*INTEGERS), x.shape)} & {draft.pick(2, 3, 96)})"
    kind = draft.pick("mask", "other", "atomic", "atomic", "store")
    if kind in ("mask", "other"):
        pointers = addresses.access(draft, x.shape, False)
        mask = flags if kind == "mask" else None
        if not pointers.mask:
            loaded = f"tl.load({pointers.through(draft, draft.pointer(x.dtype))}, {mask}, {literal(draft, x.dtype)})"
            draft.define(loaded, x.dtype, x.shape)
        return
    shape, dtype = x.shape[draft.between(1, len(x.shape)) :], draft.pick(INT32, INT64)
    pointers = addresses.access(draft, shape, kind == "store").through(draft, draft.pointer(dtype))
    if kind == "atomic":
        operation, values = draft.pick("add", "max", "xor"), convert(draft, use(x), x.dtype, dtype)
        draft.emit(f"tl.atomic_{operation}({pointers}, {values}{draft.pick('', f', mask={flags}')})")
    else:
        line = addresses.along(f"tl.arange(0, {x.shape[0]})", 0, len(x.shape))
        mask = f"{line} == {draft.pick(*draft.counters).name} % {x.shape[0]}"
        draft.emit(f"tl.store({pointers}, {leaf(draft, dtype, shape)}, mask={mask})")


FORMS = {
    join: 6,
    outlive: 3,
    index: 8,
    listing: 3,
    table: 2,
    unpack: 1,
    power: 2,
    either: 1,
    choose: 1,
    reduce_axes: 2,
    product: 3,
    lenient_access: 3,
}
