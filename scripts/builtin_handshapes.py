"""Join the two open tables that the built-in model trains on into one handshapes file.

docs/benchmarks.md says where they come from, and the model card has the command that follows.
"""

import argparse
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ASPECTS = {"ayspi": 4 / 3, "traduttore": 16 / 9}
"""Of the sources that record no camera, and whose moving hands would mislead dactylo's own guess.
Under these, a palm has the same proportions upright as on its side."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("handshapes", type=Path, help="single hands, and takes of j and z")
    parser.add_argument("takes", type=Path, help="20-frame recordings of letters, idle and signs")
    parser.add_argument("out", type=Path, help="the Parquet file to write")
    arguments = parser.parse_args()

    # A recording's first frame is left over from the one before it.
    takes = pq.read_table(arguments.takes).filter(pc.field("frame") > 0)
    tables = [pq.read_table(arguments.handshapes), takes]
    table = pa.concat_tables(tables, promote_options="permissive")
    aspects = map(ASPECTS.get, table["signer"].to_pylist(), table["aspect"].to_pylist())
    table = table.drop_columns("aspect").append_column("aspect", pa.array(list(aspects)))
    pq.write_table(table, arguments.out)


if __name__ == "__main__":
    main()
