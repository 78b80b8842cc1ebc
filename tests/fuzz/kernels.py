"""Whole kernels, of several kinds."""

import random

from . import chunks, forms, overlaps
from .draft import Counter, Draft
from .statements import combine_by_loop, finish, matrix_loop

GRIDS = (1, 1, 1), (1, 1, 1), (2, 1, 1), (3, 1, 1), (2, 2, 1), (1, 2, 2), (10, 1, 1)
# Replicas repeat the grid. Stale shared memory shows only if a block's last program had other data, so the number of
# programs should not divide that of the multiprocessors.
UNEVEN_GRIDS = (5, 1, 1), (5, 1, 1), (5, 1, 1), (1, 5, 1), (2, 1, 1), (3, 1, 1)


def mixed(draft):
    finish(draft, draft.between(1, 7))


def matrices(draft):
    draft.is_tidy, draft.is_heavy = draft.chance(0.7), draft.programs > 1 and draft.chance(0.2)
    if draft.chance(0.2):
        name = draft.name("k")
        with draft.block(f"for {name} in range({draft.integer(2)})", Counter(name, 2)):
            matrix_loop(draft)
            finish(draft, draft.between(0, 1))
    else:
        matrix_loop(draft)
        finish(draft, draft.between(0, 2))


def chunked(draft):
    draft.is_tidy = draft.chance(0.9)
    chunks.Chunk(draft).write()
    finish(draft, int(draft.chance(0.1)))


def overlapping(draft):
    draft.needless_barriers = 0
    overlaps.Region(draft).write(draft.between(2, 4))


def combining(draft):
    combine_by_loop(draft)
    finish(draft, draft.between(0, 2))


def wrapping(draft):
    draft.wrapping = 0.3
    finish(draft, draft.between(1, 3))


def pythonic(draft):
    draft.more_statements = forms.FORMS
    draft.weighted(forms.FORMS)(draft)
    finish(draft, draft.between(1, 3))


KINDS = {  # name: (weight, writer, grids)
    "mixed": (8, mixed, GRIDS),
    "matrices": (3, matrices, GRIDS),
    "chunks": (6, chunked, UNEVEN_GRIDS),
    "overlaps": (3, overlapping, GRIDS[:-1]),
    "combiners": (1, combining, GRIDS[:-1]),
    "wrapping": (3, wrapping, GRIDS[2:]),
    "python": (6, pythonic, GRIDS),
}


def generate(seed, kind=None):
    """A seed gives the same kernel whether its kind is drawn or asked for."""
    source = random.Random(seed)
    [drawn] = source.choices(list(KINDS), [weight for weight, _, _ in KINDS.values()])
    _, write, grids = KINDS[kind or drawn]
    draft = Draft(source, grids)
    write(draft)
    return draft.case()
