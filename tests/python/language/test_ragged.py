"""Ragged descriptors keep each access inside its batch of rows."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.tools.ragged_tma import atomic_add_ragged, create_ragged_descriptor, load_ragged, store_ragged


@tw.jit
def copy_batch(source, target, seen, offset, size, ADDS: tl.constexpr):
    block = load_ragged(source, offset, size, [1, 2, 0], ragged_dim=1)
    tl.store(seen + tl.arange(0, 64), block.reshape(64))
    (atomic_add_ragged if ADDS else store_ragged)(target, offset, size, [1, 2, 0], block + 100, ragged_dim=1)


@pytest.mark.parametrize("adds", [False, True])
def test_accesses_stop_at_the_end_of_the_batch(target, adds):
    values = np.arange(2 * 20 * 8, dtype=np.float32).reshape(2, 20, 8)
    arrays, seen = (target.array(values), target.full(values.shape, 1)), target.zeros((8, 8))
    copy_batch[(1,)](*(create_ragged_descriptor(array, [1, 8, 8], 1) for array in arrays), seen, 4, 5, adds)
    expected = np.ones_like(values)
    expected[1, 6:9] = values[1, 6:9] + 100 + adds
    np.testing.assert_array_equal(target.numpy(arrays[1]), expected)
    np.testing.assert_array_equal(target.numpy(seen), np.pad(values[1, 6:9], ((0, 5), (0, 0))))


def test_the_last_axis_cannot_be_ragged():
    with pytest.raises(tw.errors.ArgumentError, match="the last is not ragged: got axis -1 of 2"):
        create_ragged_descriptor(np.zeros((4, 4)), [4, 4], -1)
