import json
import os

import numpy as np
import pyarrow.parquet as pq
import pytest

import dactylo
from dactylo.spelling.data import cache as caching
from dactylo.spelling.data.arrays import as_clip
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.files import read_parquet_clips, write_landmarks
from dactylo.spelling.data.landmarks import COLUMNS
from tests.helpers import grey, write_video


def opened(cache, source):
    (result,) = ClipCache(cache).open_all({source: 30})
    return result


def frames(seed):
    return np.random.default_rng(seed).random((9, 2, 21, 3), np.float32)


@pytest.fixture
def source(tmp_path):
    write_landmarks(tmp_path / "1.parquet", {5: frames(0), 3: frames(1)})
    return tmp_path / "1.parquet"


def third(source):
    file, spans = opened(source.with_name("cache"), source)
    return file.clip(spans[3]).frames


def test_a_file_is_read_once(source, monkeypatch):
    third(source)
    monkeypatch.setattr(caching, "read_landmark_file", None)
    np.testing.assert_equal(third(source), frames(1))


def test_a_change_that_keeps_the_size_and_the_date_is_noticed(source):
    third(source)
    before = source.stat()
    write_landmarks(source, {5: frames(1), 3: frames(0)})
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.stat().st_size == before.st_size
    np.testing.assert_equal(third(source), frames(0))
    assert len([*source.with_name("cache").iterdir()]) == 2


@pytest.mark.parametrize("damaged", ["*.f32", "*.json"])
def test_a_damaged_cache_is_made_again(source, damaged):
    third(source)
    (path,) = source.with_name("cache").glob(damaged)
    path.write_bytes(path.read_bytes()[:40])
    np.testing.assert_equal(third(source), frames(1))


def test_a_video_that_an_earlier_tracker_saw_is_tracked_again(tmp_path):
    video = write_video(tmp_path / "a.avi", grey(2))
    opened(tmp_path / "cache", video)
    (index,) = (tmp_path / "cache").glob("*.json")
    stored = json.loads(index.read_text())
    index.write_text(json.dumps(stored | {"stamp": stored["stamp"][:4], "digest": "old"}))
    assert opened(tmp_path / "cache", video)[0].digest == stored["digest"]


def test_real_full_width_files_give_their_named_columns_by_every_road(real, tmp_path):
    path = real / "words/train_landmarks/1.parquet"
    table = pq.read_table(path, filters=[("sequence_id", "=", 1001)])
    named = np.stack([table[name].to_numpy() for name in COLUMNS], 1)
    whole = np.stack([table[n].to_numpy() for n in table.column_names if n[1] == "_"], 1)
    file, spans = opened(tmp_path, path)
    for clip in file.clip(spans[1001]), read_parquet_clips(path, body=True)[1001], as_clip(whole):
        np.testing.assert_equal(clip.columns(COLUMNS), named)
    assert dactylo.inspect(real / "words").with_body == 32
