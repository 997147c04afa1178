"""Attention maps, by layer and head."""

import base64
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dactylo import web
from dactylo.introspection import Attention
from dactylo.report.page import write_page


def write_attention(path: Path, maps: Sequence[Attention], over_frames: bool) -> None:
    drawn = [
        {
            "shape": each.weights.shape,
            "rows": each.rows,
            "columns": each.columns,
            "roots": _roots(each.weights),
        }
        for each in maps
    ]
    write_page(
        path,
        "attention.html",
        [web.REPORT / "attention.js"],
        maps=maps,
        drawn=drawn,
        over_frames=over_frames,
    )


def _roots(weights: np.ndarray) -> str:
    """Square roots, so that one byte each keeps the many small weights apart."""
    return base64.b64encode(np.rint(255 * weights**0.5).astype(np.uint8).tobytes()).decode()
