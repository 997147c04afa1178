from pathlib import Path
from unittest.mock import patch

import pytest

from dactylo.kinds import Kind, kind_of
from dactylo.text.data.training_data import Sources, load_training_data
from dactylo.training.config import TrainingOptions
from tests.text.helpers import labelled, write_csv


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("a.CSV", b"text,label", Kind.DELIMITED),
        ("a.tsv.gz", b"\x1f\x8b", Kind.DELIMITED),
        ("a.parquet.gz", b"\x1f\x8b", Kind.ARCHIVE),
        ("a.parquet.gzip", b"PAR1\x15", Kind.PARQUET),
        ("a.pq", b"", Kind.PARQUET),
        ("a.txt", b"PAR1 is a gene", Kind.UNKNOWN),
        ("a.mp4", b"\xff\xd8\xff", Kind.PHOTO),
        ("upload", b"\x93NUMPY", Kind.ARRAY),
    ],
)
def test_a_kind_is_told_by_suffix_and_first_bytes(tmp_path, name, start, kind):
    (tmp_path / name).write_bytes(start)
    assert kind_of(tmp_path / name) is kind


def test_a_small_table_is_opened_once(tmp_path):
    table, opened = write_csv(tmp_path / "t.csv", labelled(60)), []
    options = TrainingOptions(
        epochs=None, minutes=None, batch_size=8, lr=None, valid_share=0.1, limit=None, seed=0
    )
    real_open = Path.open
    with patch.object(
        Path, "open", lambda path, *a, **k: opened.append(path) or real_open(path, *a, **k)
    ):
        assert len(load_training_data(Sources(table), {}, options).train) == 54
    assert opened == [table]
