"""Rebuilds the package's table of average handshapes from an openly licensed handshapes file."""

import argparse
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

PALM = 0.15
WRIST = (0.5, 0.7, 0.0)
"""The palm's length and the wrist's position in the picture, in picture widths."""


def average(shapes: Handshapes, char: str) -> Floats:
    """Return the median of the sources' median joint angles, so that each source counts once."""
    medians = [np.median(takes[char], axis=0) for takes in shapes.takes.values() if char in takes]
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", type=Path, help="The handshapes file that the built-in model's card describes."
    )
    main(**vars(parser.parse_args()))
