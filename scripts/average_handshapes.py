"""Rebuild the package's table of average handshapes from an openly licensed table.

python scripts/average_handshapes.py handshapes-open.parquet
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth.handshapes import (
    AVERAGE_HANDSHAPES,
    POINT_COLUMNS,
    Handshapes,
    read_handshapes,
)
from dactylo.spelling.synth.pose import to_points

PALM, WRIST = 0.15, (0.5, 0.7, 0.0)


def average(shapes: Handshapes, char: str) -> Floats:
    """The median of the sources' medians, in joint angles, so that each source counts once."""
    medians = [np.median(own[char], axis=0) for own in shapes.takes.values() if char in own]
    return to_points(np.median(medians, axis=0)) * PALM + WRIST


def main(source: Path) -> None:
    shapes = read_handshapes(source)
    rows = [
        {"signer": "average", "label": char, "take": 0, "frame": frame, "aspect": 1.0}
        | dict(zip(POINT_COLUMNS, hand.T.ravel().astype(np.float32), strict=True))
        for char in shapes.characters
        for frame, hand in enumerate(average(shapes, char))
    ]
    pq.write_table(
        pa.Table.from_pylist(rows), AVERAGE_HANDSHAPES, use_dictionary=False, write_statistics=False
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
