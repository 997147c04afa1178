"""Join the two open tables that the built-in model trains on into one handshapes file.

docs/benchmarks.md says where they come from, and the model card has the command that follows.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

TAKES_ASPECT = 4 / 3
"""A guess, as the source does not record its camera."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path, help="single hands, and takes of j and z")
    parser.add_argument("takes", type=Path, help="20-frame recordings of letters, idle and signs")
    parser.add_argument("out", type=Path, help="the Parquet file to write")
    arguments = parser.parse_args()

    # A recording's first frame is left over from the one before it.
    takes = pq.read_table(arguments.takes).filter(pc.field("frame") > 0)
    aspect = pa.array(np.full(len(takes), TAKES_ASPECT))
    takes = takes.set_column(takes.column_names.index("aspect"), "aspect", aspect)
    tables = [pq.read_table(arguments.handshapes), takes]
    pq.write_table(pa.concat_tables(tables, promote_options="permissive"), arguments.out)


if __name__ == "__main__":
    main()
