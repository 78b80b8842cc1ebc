"""A buffer of the model as an array to allocate: what it holds before the launch, and what it must hold after."""

import numpy as np

from .memory import initial_values
from .placement import GRAIN

MARGIN = 64


class Array:
    """It is a whole number of vectors long. One side has a margin, and the other may have a guard page."""

    def __init__(self, case, name, buffer):
        self.name, self.buffer, self.at_end = name, buffer, buffer.seed % 4 > 0
        grain = GRAIN // buffer.dtype.storage.itemsize
        high = max(buffer.high, *(offset + 1 for home, offset in case.pointers.values() if home == name))
        self.first = buffer.low // grain * grain - MARGIN * self.at_end
        end = -(-high // grain) * grain + MARGIN * (not self.at_end)
        self.wanted = self.initial = initial_values(buffer.dtype, buffer.seed, self.first, end)
        self.is_open = np.zeros(end - self.first, bool)
        if buffer.is_written:
            cells = buffer.cells_between(self.first, end)
            with np.errstate(over="ignore"):  # only in elements that are open
                self.wanted, self.is_open = cells["value"].astype(buffer.dtype.storage), cells["open"]

    def mismatch(self, found):
        wrong = np.flatnonzero((found != self.wanted) & ~self.is_open)
        if len(wrong) == 0:
            return None
        shown = wrong[:8]
        values = f"{found[shown].tolist()} for {self.wanted[shown].tolist()}"
        return f"{len(wrong)} elements of {self.name} are wrong, at {(self.first + shown).tolist()}: {values}"
