"""Random addresses and masks, written the many ways that people write them."""

import dataclasses
import math

from .tensor import INT32, TYPES


def along(expression, axis, rank):
    """A vector, placed on one axis of a tile."""
    return expression if rank == 1 else f"{expression}[{', '.join(':' if i == axis else 'None' for i in range(rank))}]"


@dataclasses.dataclass
class Axis:
    index: str  # names a vector
    span: int  # about how many different indices all programs and trips reach
    conditions: list


@dataclasses.dataclass
class Access:
    offsets: list
    mask: str
    shape: tuple

    def through(self, draft, pointer):
        if not self.offsets:
            return pointer
        pointers = f"{pointer} + " + draft.pick("{}", "({})").format(" + ".join(self.offsets))
        if not self.shape or draft.chance(0.88):
            return pointers
        stored = TYPES[draft.buffers[draft.pointers[pointer][0]][0]]
        pointers, flat = draft.let("q", pointers), (math.prod(self.shape),)
        return draft.pick(
            f"tl.where({draft.pick(*draft.counters).name} % 2 == 0, {pointers}, {pointers} + {draft.integer(1 << 15)})",
            f"tl.where(tl.arange(0, {self.shape[-1]}) < 3, {pointers}, {pointers} + {draft.integer(1 << 15)})",
            f"tl.reshape(tl.reshape({pointers}, {flat}), {self.shape})",
            f"{pointers}.to(tl.int64).to(tl.pointer_type({stored}))",
            f"({pointers} + {draft.integer(5)}) - {draft.integer(5)}",
        )

    def masking(self):
        return f", mask={self.mask}" if self.mask else ""


def limit_near(draft, span):
    limit = draft.pick(span, span - 1, span + 3, draft.between(0, span), draft.between(span // 2, span))
    return max(limit // 16 * 16, 16) if draft.is_tidy and draft.chance(0.7) else limit


def bounds(draft, span, is_shifted):
    limit = draft.integer(limit_near(draft, span))
    upper = draft.pick(*[f"{{}} < {limit}"] * 5, f"{limit} > {{}}", f"{{}} <= {limit}", f"{{}} + 1 < {limit}")
    lower = draft.pick("{} >= 0", "{} >= 0", "{} > 0", f"{draft.integer(draft.between(-2, 9))} <= {{}}")
    return [upper] * draft.chance(0.6) + [lower] * draft.chance(0.7 if is_shifted else 0.08)


def distort(draft, index, span):
    """Forms that several elements may share, so that only loads and atomics use them."""
    limit = draft.integer(max(limit_near(draft, span), 1))
    small = draft.integer(draft.pick(2, 2, 3, 4, 8, 16), 0.7)
    return draft.pick(
        *[f"{index} % {limit}"] * 4,
        f"{index} % {small}",
        f"{index} // {small}",
        f"{index} // {small} * {draft.integer(draft.between(8, 32))} + {index} % {small}",
        f"tl.minimum({index}, {limit})",
        f"tl.maximum({index}, 0)",
        f"tl.where({index} < {limit}, {index}, 0)",
        f"{index} & {draft.between(1, 63)}",
        f"{index} >> 1",
        f"({index} * 1103515245 + 12345) % 64",
        f"({index} - {limit}) % {small}",
        f"({index} - {limit}) // {small}",
        f"tl.load({draft.pointer(INT32)} + {index}) & 31",
    )


def axis(draft, extent, counter, is_distinct):
    index, span = f"tl.arange(0, {extent})", extent
    if counter:
        start = f"{counter.name} * {draft.integer(extent, 0.85)}"
        if draft.chance(0.1):
            start = f"tl.multiple_of({start}, {extent & -extent})"
        index, span = draft.pick(f"{start} + {index}", f"{index} + {start}"), extent * counter.count
    is_shifted = draft.chance(0.08 if draft.is_tidy else 0.25)
    if is_shifted:
        index += f" {draft.pick('+', '-')} {draft.integer(draft.pick(1, 2, 3, 4, 8, 16, 16), 0.5)}"
    if draft.chance(0.04 if draft.is_tidy else 0.12):
        index = draft.pick(f"{draft.integer(span)} - 1 - ({index})", f"({index}) ^ 1", f"({index}) * 2")
        span *= 2
    elif not is_shifted and extent & (extent - 1) == 0 and draft.chance(0.08):
        index = f"tl.max_contiguous(tl.multiple_of({index}, {extent}), {extent})"
    if draft.chance(0.1):
        index = f"({index}).to(tl.int64)"
    name = draft.let("i", index)
    conditions = [condition.format(name) for condition in bounds(draft, span, is_shifted)]
    if not is_distinct and draft.chance(0.2):
        name = draft.let("i", distort(draft, name, span))
        conditions += [condition.format(name) for condition in bounds(draft, span, False) if draft.chance(0.3)]
    return Axis(name, span + 16 * is_shifted, conditions)


def padded(draft, size):
    if draft.is_tidy:
        return -(-size // 16) * 16
    return size + draft.pick(0, 0, 1, 3, -size % 2, -size % 4, -size % 8, -size % 16)


def strides(draft, spans):
    """Strides that keep the elements apart, and the room that they take."""
    order = list(range(len(spans)))[::-1]
    if draft.chance(0.3):
        draft.random.shuffle(order)
    result, size = [0] * len(spans), draft.pick(*[1] * 12, 2, 3)
    for position in order:
        result[position] = size
        size = padded(draft, size * spans[position])
    return result, size


def unusual_condition(draft, axes):
    rank, counter = len(axes), draft.pick(*draft.counters)
    choices = [f"{counter.name} {draft.pick('<', '!=', '>=')} {draft.integer(draft.between(0, counter.count))}"]
    if axes:
        first, last = along(axes[0].index, 0, rank), along(axes[-1].index, rank - 1, rank)
        choices += [f"{first} >= {last}", f"{last} % 3 != 1", f"{first} + {last} < {draft.integer(axes[0].span)}"]
        choices += [f"tl.load({draft.pointer(INT32)} + {index}) > 0" for index in (first, last, f"{first} + {last}")]
    return f"({draft.pick(*choices)})"


def hashed_condition(draft, axes):
    """Wraps from program to program, and perhaps within a tile."""
    terms = [f"{draft.pick(*draft.counters).name} * {draft.integer(draft.pick(1103515245, 2**31 - 1, 2**30), 0.7)}"]
    if axes:
        position = draft.between(0, len(axes) - 1)
        factor = draft.pick("", "", "", " * 3", " * 1103515245", f" * {draft.integer(1 << 26)}")
        terms.append(along(axes[position].index, position, len(axes)) + factor)
    terms += [draft.integer(2**31 - draft.between(1, 40))] * draft.chance(0.3)
    threshold = draft.integer(draft.pick(0, 2**30, -(2**30), 2**31 - 9))
    return f"({' + '.join(terms)} {draft.pick('<', '<', '<=', '>', '>=')} {threshold})"


def overflowing(draft, index, step):
    """`index * step`, from parts that pass 2^31 when they are multiplied."""
    brink = 2**31 // max(abs(step), 1) - draft.between(1, 8)
    far = min(draft.pick(brink, brink, 2 * brink, draft.between(2**20, 2**31)), 2**31 - 2**20)
    ids, start, width = f"({index} + {draft.integer(far)})", draft.integer(far), draft.integer(step)
    if draft.chance(0.6):
        ids = f"tl.maximum({ids}, 1)"  # as opaque as if it were loaded
    return draft.pick(
        f"({ids} - {start}) * {width}",
        f"({ids} - {start}) * {width}",
        f"{ids} * {width} - tl.cast({start}, tl.int32) * {width}",
        f"{ids} * {width} - tl.cast({start}, tl.int64) * {width}",
    )


def scaled(draft, index, step):
    if draft.chance(draft.wrapping):
        return overflowing(draft, index, step)
    if step > 1 and step % 2 == 0 and draft.chance(0.15):
        twos = (step & -step).bit_length() - 1
        rest = draft.integer(step >> twos)
        return draft.pick(f"({index} * {rest} << {twos})", f"{index} * {rest} * {draft.integer(1 << twos)}")
    return draft.pick("{0} * {1}", "{0} * {1}", "{1} * {0}").format(index, draft.integer(step))


def rearranged_access(draft, shape, is_distinct):
    """The offsets and the mask are made in another shape."""
    order = tuple(draft.random.sample(range(len(shape)), len(shape)))
    if draft.chance(0.5):
        source, form = tuple(shape[order.index(i)] for i in range(len(shape))), f"tl.permute({{}}, {order})"
    else:
        source, form = draft.pick((math.prod(shape),), (shape[0], math.prod(shape[1:]))), f"tl.reshape({{}}, {shape})"
    inner = access(draft, source, is_distinct)
    mask = inner.mask and form.format(f"tl.broadcast_to({inner.mask}, {source})")
    return Access([form.format(" + ".join(inner.offsets))], mask, shape)


def access(draft, shape, is_distinct):
    """With `is_distinct`, no two elements of any program or trip are meant to have the same address."""
    if len(shape) > 1 and draft.chance(0.1):
        return rearranged_access(draft, shape, is_distinct)
    free = draft.random.sample(draft.counters, len(draft.counters))
    small = math.prod(shape) <= 512 or len(shape) < 3
    axes = [axis(draft, n, free.pop() if free and small and draft.chance(0.5) else None, is_distinct) for n in shape]
    steps, size = strides(draft, [one.span for one in axes])
    offsets, conditions = [], []
    for position, (one, step) in enumerate(zip(axes, steps, strict=True)):
        step = step if is_distinct or draft.chance(0.92) else draft.pick(0, 1, -step)
        scale = step != 1 or draft.chance(0.3)
        index = along(one.index, position, len(shape))
        if step > 0 and draft.chance(draft.wrapping / 3):  # the mask compares an offset that passes 2^31 in mid-tile
            far = draft.integer((2**31 - 1) // step - draft.between(0, one.span))
            offset = draft.let("i", f"({index} + {far}) * {draft.integer(step)}")
            offsets.append(f"({offset} - tl.cast({far}, tl.int64) * {step})")
            conditions.append(f"({offset} {draft.pick(f'< {draft.integer(2**31 - 1)}', '>= 0')})")
        else:
            offsets.append(scaled(draft, index, step) if scale else index)
        conditions += [along(f"({condition})", position, len(shape)) for condition in one.conditions]
    for counter in free:
        if draft.chance(0.97 if is_distinct else 0.5):
            offsets.insert(0, f"{counter.name} * {draft.integer(size)}")
            size *= counter.count
    if draft.chance(0.12):
        conditions.append(unusual_condition(draft, axes))
    if draft.chance(draft.wrapping):
        conditions.append(hashed_condition(draft, axes))
    if axes and draft.chance(draft.wrapping / 4):  # only the elements that are masked off are far away
        index, kept = along(axes[0].index, 0, len(shape)), draft.integer(draft.between(0, shape[0] - 1))
        offsets.append(f"({index} - {kept}) * {draft.integer(draft.pick(2**27, 2**30, 2**31 - 1))}")
        conditions += [f"({index} >= {kept})", f"({index} <= {kept})"]
    mask = (" | " if draft.chance(0.04) else " & ").join(conditions)
    return Access(offsets, f"~({mask})" if mask and draft.chance(0.03) else mask, shape)


def window(draft, shape, dtype, is_distinct):
    """The pointer, extents, strides and corner of a block pointer or descriptor, aligned as the latter needs."""
    counters = [draft.pick(*draft.counters, None) for _ in shape]
    spans = [extent * (counter.count if counter else 1) for extent, counter in zip(shape, counters, strict=True)]
    extents = [max(limit_near(draft, span), 1) for span in spans]
    steps = [1]
    for extent in extents[::-1]:
        steps.insert(0, -(-steps[0] * extent // 16) * 16)
    pointer = draft.pointer(dtype, is_aligned=True)
    if is_distinct and draft.counters[0] not in counters:
        pointer += f" + pid * {draft.integer(steps[0])}"
    corner = [f"{c.name} * {extent}" if c else "0" for extent, c in zip(shape, counters, strict=True)]
    if not is_distinct:
        corner = [start + draft.pick("", "", "", " - 16", " + 16") for start in corner]
    listed = [map(draft.integer, extents), [*map(draft.integer, steps[1:-1]), "1"], corner]
    return pointer, *(f"[{', '.join(items)}]" for items in listed)
