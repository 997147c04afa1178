"""Choosing the rows of each training batch."""

import math

import numpy as np

from dactylo.text.data.batching import batch_by_length


class EpochBatches:
    """Deals rows into batches of similar length, so that a batch has almost no padding.

    `sizes` holds each row's tokens. With `rates`, each row's chance of being in an epoch, every
    epoch is another sample. All epochs have the same number of batches.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        max_tokens: int,
        max_rows: int,
        seed: int,
        rates: np.ndarray | None = None,
    ) -> None:
        self._sizes, self._seed, self._rates = sizes, seed, rates
        longest = self._sample(sizes.argsort(), offset=1)  # no other offset draws longer rows
        self._slices = list(batch_by_length(sizes[longest].tolist(), max_tokens, max_rows))
        self._epoch = -1
        self._batches: list[np.ndarray] = []
        self.weights = np.ones(len(sizes)) if rates is None else rates.mean() / rates
        """The weight of each row's loss, which makes up for its rate. An epoch's mean is 1."""

    def __len__(self) -> int:
        return len(self._slices)

    def rows(self, epoch: int, step: int) -> list[int]:
        if self._epoch != epoch:
            rng = np.random.default_rng([self._seed, epoch])
            # Sort by size with ties in random order, cut into batches, and shuffle the batches.
            order = np.lexsort([rng.random(len(self._sizes)), self._sizes])
            shuffled = rng.permutation(len(self))
            order = self._sample(order, offset=1 - rng.random())
            self._epoch, self._batches = epoch, [order[self._slices[index]] for index in shuffled]
        return list(self._batches[step].tolist())

    def _sample(self, rows: np.ndarray, offset: float) -> np.ndarray:
        """Draw from `rows` in their order, by systematic sampling. `offset` is in (0, 1]."""
        if self._rates is None:
            return rows
        totals, count = self._rates[rows].cumsum(), math.ceil(self._rates.sum())
        drawn: np.ndarray = rows[
            (totals / totals[-1]).searchsorted((np.arange(count) + offset) / count)
        ]
        return drawn
