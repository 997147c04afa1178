"""Finding the layers that int8 would harm, from their inputs on some sample texts.

In BERT and its relatives, a few channels are tens of times as large as the rest. They set each
token's scale, and leave the other channels only a few of the 256 levels.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from dactylo.exporting.quantize import (
    INPUT_LEVELS,
    WEIGHT_LEVELS,
    Int8Plan,
    Product,
    Smoothing,
    find_products,
    large_tensors,
    to_int8,
)
from dactylo.runtime import Session

_MAX_ROWS = 256
"""The inputs on which each product's error is measured."""


@dataclass(frozen=True)
class Outliers:
    """Each of the dicts is keyed by `Product.matrix_name`."""

    smoothing: dict[str, Smoothing]
    errors: dict[str, float]
    """The mean squared error that remains after smoothing, relative to the output's variance."""
    costs: dict[str, int]
    """The multiplications for each token."""

    def plan(self, float_share: float) -> Int8Plan:
        """Keep the worst products in float, up to this share of all their multiplications."""
        budget, kept = float_share * sum(self.costs.values()), set()
        for name in sorted(self.errors, key=lambda name: -self.errors[name] / self.costs[name]):
            if self.costs[name] <= budget:
                budget -= self.costs[name]
                kept.add(name)
        return Int8Plan(self.smoothing, frozenset(kept))


def find_outliers(graph: bytes, feeds: Iterable[Mapping[str, np.ndarray]]) -> Outliers:
    """Run a float32 graph on `feeds`, which should have no padding, and measure its products."""
    model = onnx.load_from_string(graph)
    tensors, readers = large_tensors(model.graph), defaultdict[str, list[Product]](list)
    for product in find_products(model.graph):
        readers[product.x].append(product)
    inputs = _record(model, list(readers), feeds)

    # Queries, keys and values share one input, and ALBERT's layers share one set of matrices.
    groups = defaultdict[tuple[str, ...], list[str]](list)
    for x, products in readers.items():
        groups[tuple(each.matrix_name for each in products)].append(x)
    found = Outliers({}, {}, {})
    for names, xs in groups.items():
        rows = np.concatenate([inputs[x] for x in xs])
        matrices = [product.matrix(tensors) for product in readers[xs[0]]]
        smoothing = _fit_smoothing(names[0], rows, np.hstack(matrices))
        rows = np.random.default_rng(0).permutation(rows)[:_MAX_ROWS]
        errors = [_error(rows, matrix) for matrix in matrices]
        centred = (rows - smoothing.mean) / smoothing.scale
        smoothed = [_error(centred, smoothing.scale[:, None] * matrix) for matrix in matrices]
        if sum(smoothed) < sum(errors):
            found.smoothing.update(dict.fromkeys(names, smoothing))
            errors = smoothed
        found.errors.update(zip(names, errors, strict=True))
        found.costs.update(zip(names, (len(xs) * each.size for each in matrices), strict=True))
    return found


def _record(
    model: onnx.ModelProto, names: Sequence[str], feeds: Iterable[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Return the named values on all the feeds, each as `[rows, channels]`."""
    if not names:
        return {}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = Session(model.SerializeToString())
    runs = zip(*(session.run(names, dict(feed)) for feed in feeds), strict=True)
    return {
        name: np.concatenate([each.reshape(-1, each.shape[-1]) for each in values])
        for name, values in zip(names, runs, strict=True)
    }


def _fit_smoothing(name: str, rows: np.ndarray, matrix: np.ndarray) -> Smoothing:
    """Share each channel's size equally between `[rows, inputs]` and `[inputs, outputs]`."""
    sizes, weights = rows.std(axis=0), np.sqrt(np.square(matrix).mean(axis=1))
    # A channel that is quiet on the sample may not be on other texts, so none is amplified much.
    sizes = sizes.clip(min=max(np.median(sizes), 1e-6))
    weights = weights.clip(min=max(np.median(weights) / 100, 1e-6))
    return Smoothing(name, rows.mean(axis=0), np.sqrt(sizes / weights).astype(np.float32))


def _error(rows: np.ndarray, matrix: np.ndarray) -> float:
    x = np.multiply(*to_int8(rows, 1, INPUT_LEVELS))
    weights = np.multiply(*to_int8(matrix, 0, WEIGHT_LEVELS))
    exact = rows @ matrix
    # The median leaves out the output's own outliers, beside which any error would look small.
    return float(np.square(x @ weights - exact).mean() / max(np.median(exact.var(axis=0)), 1e-12))
