import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dactylo import DactyloError
from dactylo.spelling.data.files import read_parquet_clips, write_landmarks

CLIPS = {key: np.random.default_rng(key).random((key, 2, 21, 3), np.float32) for key in (9, 4)}


@pytest.fixture
def changed(tmp_path):
    def read(change):
        path = tmp_path / "clips.parquet"
        write_landmarks(path, CLIPS)
        pq.write_table(change(pq.read_table(path)), path)
        return {name: clip.frames for name, clip in read_parquet_clips(path).items()}

    return read


def without(prefixes):
    return lambda table: table.select([n for n in table.column_names if not n.startswith(prefixes)])


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.select(table.column_names[::-1]),
        lambda table: table.rename_columns([name.upper() for name in table.column_names]),
        lambda table: table.take([8, 12, 0, 3, 9, 1, 2, 11, 10, 7, 6, 5, 4]),
        lambda table: table.set_column(0, "sequence_id", table["sequence_id"].cast(pa.float64())),
        lambda table: table.append_column("x_face_0", pa.array(["unread"] * 13)),
        without("frame"),
    ],
)
def test_clips_come_back_by_name_and_in_order(changed, change):
    clips = changed(change)
    assert list(clips) == [9, 4]
    np.testing.assert_equal(clips, CLIPS)


def test_columns_mean_what_their_names_say(changed):
    clips = changed(
        lambda t: t.drop(["y_right_hand_3"]).append_column("y_right_hand_3", [[7] * 13])
    )
    assert clips[4][0, 1, 3, 1] == 7


def test_depth_and_one_hand_are_optional(changed):
    clip = changed(without(("z_", "x_left", "y_left")))[4]
    np.testing.assert_equal(clip[:, 1, :, :2], CLIPS[4][:, 1, :, :2])
    assert np.isnan(clip[:, 0]).all()


def test_a_file_without_ids_or_rows_is_one_clip(changed):
    assert len(changed(without("sequence_id"))[None]) == 13
    assert len(changed(lambda table: table.slice(0, 0))[None]) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without(("x_", "y_", "z_")), "no hand columns"),
        (without("y_left_hand_20"), "no column y_left_hand_20"),
        (lambda t: t.set_column(2, "x_left_hand_0", [["?"] * 13]), "must hold numbers"),
    ],
)
def test_wrong_columns_are_named(changed, change, cause):
    with pytest.raises(DactyloError, match=cause):
        changed(change)
