import sys
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dactylo
from dactylo.spelling.data.dataset import read_clips, read_dataset, read_entries
from dactylo.spelling.data.folders import signers_of
from dactylo.spelling.data.landmarks import upper_hand
from dactylo.spelling.synth.handshapes import read_handshapes
from dactylo.spelling.video.landmarker import Landmarker
from tests.helpers import grey, refusal, run, write_video
from tests.spelling.video.drawn import HEIGHT, WIDTH, draw

WRIST = 320 + 290j


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(name, *hands):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw(*hands)).save(name)


def test_videos_become_a_data_set_with_their_phrases_and_no_pictures():
    Path("in/b").mkdir(parents=True)
    write_video(Path("in/a.mp4"), [draw((WRIST, 0))] * 4, fps=10)
    write_video(Path("in/b/a.mp4"), grey(3))
    Path("in/cut.mp4").write_text("junk")
    index = "path,phrase,participant_id,sequence_id,age\na.mp4,+49 ñ,ana,9001,30\n"
    index += "cut.mp4,x,,,\nb/a.mp4,by,,,\n"
    Path("in/train.csv").write_text(index, encoding="utf-8")
    result = run("track", "in", "--out", "out")
    assert result.exit_code == 2
    assert "cut.mp4 is not a video" in result.stderr
    assert "a.mp4: no hand was found" in result.stderr

    assert {path.suffix for path in Path("out").rglob("*.*")} == {".csv", ".json", ".parquet"}
    first, second = entries = read_dataset(Path("out")).entries
    assert (first.phrase, first.signer, first.aspect) == ("+49 ñ", "ana", WIDTH / HEIGHT)
    assert (second.phrase, second.path.name) == ("by", "a-2.parquet")
    assert (first.id, first.row["age"]) == (9001, "30")
    frames = dict(read_clips(entries))[0].frames
    assert len(frames) == 10
    np.testing.assert_allclose(
        upper_hand(frames)[-1, 0, :2], [320 / WIDTH, 290 / HEIGHT], atol=0.06
    )
    assert "--overwrite" in refusal("track", "in", "--out", "out")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_any_name_is_listed_as_a_file_that_exists(caplog):
    caplog.set_level("ERROR", "dactylo")  # xdist cannot pass on a log that has such names
    names = "caf\udce9.mp4", "caf\udce8.mp4", "a\\b.mp4"  # two are Latin-1
    for name in names:
        write_video(Path("a.mp4"), grey(2)).rename(name)
    entries = read_entries(dactylo.track(names, out="out"))
    assert [each.path.stem for each in entries] == ["caf_", "caf_-2", "a_b"]
    assert all(each.path.is_file() for each in entries)


@pytest.mark.parametrize(
    ("out", "cause"), [("out", "Another run is writing"), ("out.parquet", "already exists")]
)
def test_of_two_runs_into_one_place_one_is_refused(monkeypatch, out, cause):
    Path("z").mkdir()
    video, results, find = write_video(Path("z/a.mp4"), [draw((WRIST, 0))] * 2), [], Landmarker.find

    def start_another(*arguments):
        monkeypatch.setattr(Landmarker, "find", find)
        results.append(run("track", video, "--out", out))
        return find(*arguments)

    monkeypatch.setattr(Landmarker, "find", start_another)
    results.append(run("track", video, "--out", out))
    done, refused = sorted(results, key=lambda each: each.exit_code)
    assert (done.exit_code, refused.exit_code) == (0, 2)
    assert cause in refused.stderr


def test_a_tracked_real_video_reads_as_the_video_does(reader, real):
    out = dactylo.track(real / "videos" / "clip6.mp4", out="out")
    (file,) = out.glob("landmarks/*")
    assert reader.transcribe(out) == reader.transcribe(file)
    assert reader.transcribe(out).text == "bear"
    table = pq.read_table(file)  # the signer is right-handed
    assert [np.isfinite(table[f"x_{s}_hand_0"]).any() for s in ("left", "right")] == [False, True]
    assert read_entries(out)[0].row["source"] == "clip6.mp4"


def test_photos_and_videos_of_letters_become_handshapes():
    tilde = unicodedata.normalize("NFD", "Ñ")
    for name in f"in/{tilde}/ana.png", "in/ä/Ana (2).png":
        photograph(name, (WRIST, 0))
    photograph("in/ä/empty.png")
    Path("in/z").mkdir()
    write_video(Path("in/z/ana.mp4"), [draw((WRIST + 25 * step, 0)) for step in range(6)])
    result = run("track", "in", "--out", "hands.parquet")
    assert "Skipped 1 file in which no hand was found" in result.stderr
    (shapes,) = read_handshapes(Path("hands.parquet")).takes.values()
    assert {char: len(takes[0]) > 1 for char, takes in shapes.items()} == {
        "ñ": False,
        "ä": False,
        "z": True,
    }
    for command in ["transcribe"], ["evaluate", "builtin"]:
        assert "holds handshapes" in refusal(*command, "hands.parquet")
    row = pq.read_table("hands.parquet").to_pylist()[0]
    assert (row["signer"], row["aspect"]) == ("ana", WIDTH / HEIGHT)
    assert row["y_0"] == pytest.approx(290 / HEIGHT, abs=0.06)


def test_numbered_folders_of_videos_are_not_digits():
    Path("people/1").mkdir(parents=True)
    Path("people/1/cat.mp4").touch()
    assert "is not a data set" in refusal("evaluate", "builtin", "people")


@pytest.mark.parametrize(
    ("names", "signers"),
    [
        ("a/0.jpg a/1.jpg b/0.jpg b/1.jpg", [None] * 4),
        ("a/me_001.jpg a/me_002.jpg b/me_001.jpg b/me_002.jpg", ["me"] * 4),
        ("a/1-ana.jpg a/2-ben.jpg b/3-ana.jpg b/4-ben.jpg", ["ana", "ben"] * 2),
        ("a/jos\udce9.jpg b/jos\udce9.jpg", ["jos_"] * 2),
        ("a/ana-1.jpg a/Ana(2).jpg b/ana.jpg", ["ana"] * 3),
        ("a/IMG_2041.jpg b/IMG_2042.jpg", [None, None]),
        ("ana/a/1.jpg ben/a/1.jpg", ["ana", "ben"]),
    ],
)
def test_people_are_told_from_the_names(names, signers):
    assert signers_of([Path(name) for name in names.split()]) == signers


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photos --out out", "--out out.parquet"),
        ("photos --out out.parquet", "the folder 'sch', which is not one letter"),
        ("a.mp4 --out out.parquet", "--out out"),
        ("a.npy --out out", "already holds landmarks"),
        ("a.mp4 --out a.mp4 --overwrite", "would replace the input"),
        ("gone --out out", "gone does not exist"),
    ],
)
def test_a_mistake_is_refused_before_any_tracking(arguments, cause):
    for name in "photos/a/1.jpg", "photos/sch/1.jpg", "a.mp4", "a.npy":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("never opened")
    assert cause in refusal("track", *arguments.split())
    assert not list(Path().glob("out*"))
