"""The page of attention maps, by layer and head."""

import base64
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dactylo import web
from dactylo.introspection import Attention
from dactylo.report.page import write_page


def write_attention(path: Path, maps: Sequence[Attention], over_frames: bool) -> None:
    """Write the page. `over_frames` says that the keys are a clip's frames, and not tokens."""
    drawn = [
        {
            "shape": each.weights.shape,
            "rows": each.rows,
            "columns": each.columns,
            "roots": _encode_weights(each.weights),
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


def _encode_weights(weights: np.ndarray) -> str:
    """Encode weights in base64 as one byte each. Square roots keep the small ones apart."""
    return base64.b64encode(np.rint(255 * weights**0.5).astype(np.uint8).tobytes()).decode()
