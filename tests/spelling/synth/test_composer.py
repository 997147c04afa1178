from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dactylo import DactyloError
from dactylo.spelling.data.landmarks import detected
from dactylo.spelling.synth.composer import Composer, random_phrase
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES, read_handshapes
from dactylo.spelling.synth.pose import to_points, to_pose
from tests.helpers import composer

seeds = st.integers(0, 10**6)


@given(seeds)
def test_joint_angles_lose_nothing(seed):
    hands = np.random.default_rng(seed).normal(size=(4, 21, 3)).astype(np.float32)
    hands[..., 2] -= hands[:, :1, 2]  # MediaPipe measures depth from the wrist
    np.testing.assert_allclose(to_points(to_pose(hands)), hands, atol=1e-4)


@given(seeds)
def test_frames_are_labelled_with_the_phrase_in_order(seed):
    clip = composer().improvise(np.random.default_rng(seed))
    assert "".join(chr(code) for code, _ in groupby(clip.shown) if code) == clip.phrase
    hands = clip.frames[detected(clip.frames)]
    assert len(hands)
    assert np.isfinite(hands).all()


@given(
    seeds, st.sampled_from(["a", "12", "bcd7", "abcdefghijklmnopqrstuvwxyz"]), st.integers(1, 30)
)
def test_random_phrases_use_only_what_can_be_spelled(seed, characters, length):
    phrase = random_phrase(characters, length, np.random.default_rng(seed))
    assert set(phrase) <= {" ", *characters}
    assert phrase == " ".join(phrase.split())
    assert max(1, length - 1) <= len(phrase) <= length


def saved(tmp_path, change):
    pq.write_table(
        pa.Table.from_pylist(change(pq.read_table(AVERAGE_HANDSHAPES).to_pylist())), tmp_path / "h"
    )
    return read_handshapes(tmp_path / "h")


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row | {name: 1 - row[name] for name in row if name[:2] == "x_"},
        lambda row: row | {name: 2 * row[name] for name in row if name[:2] == "y_"} | {"aspect": 2},
        lambda row: row | {"label": row["label"].upper()},
    ],
    ids=["left hands", "wide pictures", "capitals"],
)
def test_handshapes_are_brought_to_one_form(tmp_path, change):
    shapes = saved(tmp_path, lambda rows: [change(row) for row in reversed(rows)])
    for char, takes in composer().shapes.takes["average"].items():
        np.testing.assert_allclose(shapes.takes["average"][char], takes, atol=1e-3)


def test_one_still_a_letter_is_enough(tmp_path, reader, caplog):
    def stills(rows):
        kept = [row for row in rows if row["label"] in "abcl"]
        kept[2]["x_3"] = None
        return [{k: v for k, v in row.items() if k == "label" or k[1] == "_"} for row in kept]

    shapes = saved(tmp_path, stills)
    assert shapes.characters == "abl"
    assert "skipped 1 row without a hand" in caplog.text
    clip = Composer(shapes).spell("lab", np.random.default_rng(0), pace=0.5)
    assert reader.transcribe(clip.frames).text == "lab"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [{"label": "a"}], "no column 'x_0'"),
        (lambda rows: [row | {"label": "del"} for row in rows], "the label 'del'"),
        (lambda rows: [row | {"x_0": "left"} for row in rows], "x_0 must hold numbers"),
    ],
)
def test_a_table_that_is_not_handshapes_is_refused(tmp_path, change, cause):
    with pytest.raises(DactyloError, match=cause):
        saved(tmp_path, change)
