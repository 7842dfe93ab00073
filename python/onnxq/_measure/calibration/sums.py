"""Running statistics of tensors. Their size does not depend on how many have been added."""

from __future__ import annotations

import numpy as np

from ..runtime import Array

# A product with fewer rows spends its time on reading and writing the sums.
SMALL_BATCH, LARGE_BATCH = 1024, 4096
# On a narrower feature map, a filter reads mostly padding, whose mean is zero.
_LEAST_SIDE = 4


class Channels:
    """The range and the energy of each channel."""

    def __init__(self, depth: int) -> None:
        self.rows = 0
        self.low, self.high = np.full(depth, np.inf), np.full(depth, -np.inf)
        self._squares = np.zeros(depth)

    def add(self, rows: Array) -> None:
        self.rows += len(rows)
        self.low, self.high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))
        self._squares += np.einsum("ij,ij->j", rows, rows)

    @property
    def energy(self) -> Array:
        return self._squares / self.rows


class Hessian:
    """The mean of the outer product of each row with itself."""

    def __init__(self, depth: int, batch: int) -> None:
        self._sums = np.zeros((depth, depth), np.float32)
        self._batch = np.empty((batch, depth), np.float32)
        self._rows = self._waiting = 0

    @staticmethod
    def held_bytes(depth: int, batch: int = SMALL_BATCH) -> int:
        return 4 * depth * (depth + batch)

    def add(self, rows: Array) -> None:
        self._rows += len(rows)
        while len(rows):
            taken, rows = np.split(rows, [len(self._batch) - self._waiting])
            self._batch[self._waiting : self._waiting + len(taken)] = taken
            self._waiting += len(taken)
            if self._waiting == len(self._batch):
                self._multiply()

    def lower_triangle(self) -> Array:
        self._multiply()
        return np.concatenate([row[: index + 1] for index, row in enumerate(self._sums)]) / np.float32(self._rows)

    def _multiply(self) -> None:
        if self._waiting:
            batch, self._waiting = self._batch[: self._waiting], 0
            self._sums += batch.T @ batch


class Histogram:
    """A bin for each value of the upper 16 bits of a float32, so that no range need be known beforehand."""

    def __init__(self) -> None:
        self._counts = np.zeros(1 << 16, np.int64)

    def add(self, values: Array) -> None:
        self._counts += np.bincount(values.ravel().view(np.uint32) >> 16, minlength=len(self._counts))

    def bins(self) -> Array:
        """The middle and the count of each bin that is not empty. That of zero has zero for its middle."""
        used = np.flatnonzero(self._counts).astype(np.uint32)
        middles = np.where(used & 0x7FFF, used << 16 | 0x8000, 0).astype(np.uint32).view(np.float32)
        bins = np.stack([middles, self._counts[used].astype(np.float32)], axis=1)
        return bins[np.isfinite(middles)]


class ChannelMeans:
    """Of feature maps, [batch, channels, ...]. Other tensors have none."""

    def __init__(self) -> None:
        self._sums: dict[int, tuple[Array, int]] = {}  # with their count, by the number of channels

    def add(self, values: Array) -> None:
        if values.size and min(values.shape[2:], default=0) >= _LEAST_SIDE:
            channels = values.shape[1]
            sums, count = self._sums.get(channels, (np.zeros(channels), 0))
            own = values.reshape(len(values), channels, -1).sum(axis=(0, 2))
            self._sums[channels] = sums + own, count + values.size // channels

    def means(self) -> Array | None:
        if len(self._sums) != 1:
            return None
        ((sums, count),) = self._sums.values()
        return sums / count
