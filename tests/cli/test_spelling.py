"""What `transcribe` takes, and the files that it writes."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pympi import Eaf

import dactylo
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from tests.helpers import refusal, run, spelled, write_dataset


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips/more").mkdir(parents=True)
    for name, phrase in ("2", "black"), ("10", "lady"), ("more/=1+1", "wolf cab"):
        np.save(f"clips/{name}.npy", spelled(phrase))


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_plain_folder_is_read_in_order_and_a_bad_file_stops_no_other():
    for name in "3.mp4", "notes.txt", "._2.npy", "Thumbs.db":
        Path("clips", name).write_text("junk")
    result = run("transcribe", "clips")
    assert (result.exit_code, result.stdout) == (2, "black\nlady\nwolf cab\n")
    skipped, error = result.stderr.splitlines()
    assert "skipped 1 file" in skipped
    assert "(notes.txt)" in skipped
    assert "3.mp4 is not a video" in error


def test_one_csv_holds_every_clip_as_text():
    Path("clips/more/=1+1.npy").rename("=1+1.npy")
    assert (
        run("transcribe", "clips", "=1+1.npy", "--output", "a.CSV", "--alternatives", 1).exit_code
        == 0
    )
    rows = rows_of("a.CSV")
    assert [(row["text"], row["text_1"]) for row in rows] == [
        2 * (t,) for t in ("black", "lady", "wolf cab")
    ]
    assert rows[2]["source"] == "'=1+1.npy"
    assert 0 <= float(rows[0]["start"]) < float(rows[0]["end"])


def test_name_stands_for_each_input_and_each_clip_of_a_file():
    write_dataset(Path("data"), [("", 1, spelled("cab")), ("", 1, spelled("by"))])
    assert run("transcribe", "clips", "data", "--output", "out/{name}.srt").exit_code == 0
    texts = {path.name: path.read_text().splitlines()[2] for path in Path("out").iterdir()}
    assert texts.pop("=1+1.srt").startswith("wolf")
    assert texts == {"2.srt": "black", "10.srt": "lady", "1-1.srt": "cab", "1-2.srt": "by"}


def test_inputs_of_one_name_are_told_apart_and_linked_folders_are_read():
    Path("other").mkdir()
    np.save("other/2.npy", spelled("by"))
    Path("clips/linked").symlink_to(Path("other").absolute())
    Path("other/back").symlink_to(Path("clips").absolute())
    assert run("transcribe", "clips", "--output", "out/{name}.vtt").exit_code == 0
    names = {path.stem for path in Path("out").iterdir()}
    assert names == {"2", "linked-2", "10", "=1+1"}
    same = dactylo.Transcript("a.mp4", 1, "", 0, ())
    with pytest.raises(dactylo.DactyloError, match="Two clips have one name"):
        dactylo.write_transcripts([same, same], "{name}.srt")


def test_aspect_describes_landmarks():
    np.save("wide.npy", spelled("black") * [1, 4, 1])
    square, wide, corrected = (
        json.loads(run("transcribe", "--json", *arguments).stdout)["characters"]
        for arguments in (["clips/2.npy"], ["wide.npy"], ["wide.npy", "--aspect", 4])
    )
    assert wide != corrected == square


def test_elan_gets_words_and_their_letters():
    result = json.loads(run("transcribe", "clips/more", "--output", "a.eaf", "--json").stdout)
    document = Eaf("a.eaf", suppress_version_warning=True)
    letters = [
        (round(1000 * each["start"]), round(1000 * each["end"]), each["char"])
        for each in result["characters"]
        if each["char"] != " "
    ]
    assert [each[:3] for each in document.get_annotation_data_for_tier("letters")] == letters
    assert document.get_annotation_data_for_tier("words") == [
        (letters[0][0], letters[3][1], "wolf"),
        (letters[4][0], letters[6][1], "cab"),
    ]
    assert document.get_child_tiers_for("words") == ["letters"]


def test_an_elan_file_links_its_video_and_has_no_empty_annotation():
    Path("a&b.mp4").touch()
    characters = (dactylo.Character("<", 1, 1, 0), dactylo.Character("ñ", 1, 2, 1))
    dactylo.write_transcripts(
        dactylo.Transcript("a&b.mp4", None, "<ñ", 1, characters), "clips/a.eaf"
    )
    document = Eaf("clips/a.eaf", suppress_version_warning=True)
    assert document.get_annotation_data_for_tier("letters") == [
        (1000, 1001, "<"),
        (1001, 2000, "ñ"),
    ]
    assert document.get_linked_files()[0]["RELATIVE_MEDIA_URL"] == "../a&b.mp4"


def test_a_file_with_other_content_is_kept_and_a_repeat_leaves_no_copy():
    Path("a.eaf").write_text("my annotations")
    for _ in range(2):
        run("transcribe", "clips/2.npy", "--output", "a.eaf")
    assert {path.name: path.read_text() for path in Path().glob("*.bak")} == {
        "a.eaf.bak": "my annotations"
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("clips --output a.txt", "End its name in one of: .srt"),
        ("clips --output a.srt", "{name}.srt"),
        ("clips --output gone/a.csv", "the folder gone does not exist"),
        ("2.mp4 --output {name}.mp4", "would replace the input 2.mp4"),
        ("data --output data/train.csv", "would replace the input"),
        ("wide.csv", "wide.csv holds landmarks"),
        ("long.csv", "long.csv holds landmarks"),
        ("objects.npy", "objects.npy is not a whole array of numbers"),
        ("shape.npy", "shape.npy: Cannot read landmarks of shape [9, 7]"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_read(arguments, cause):
    Path("2.mp4").write_text("mine")
    write_dataset(Path("data"), [("", 1, spelled("cab"))])
    Path("wide.csv").write_text(",".join(HAND_COLUMNS) + "\n" + ",".join(["0.5"] * 126))
    Path("long.csv").write_text("frame,landmark,X,Y,Z\n0,0,0.5,0.5,0\n")
    np.save("objects.npy", np.array([None, [1]], object))
    np.save("shape.npy", np.zeros((9, 7)))
    assert cause in refusal("transcribe", *arguments.split())


@pytest.mark.parametrize("name", ["a.npy", "a.parquet", "ids.parquet"])
def test_too_long_a_clip_is_refused_by_name_before_it_is_loaded(name):
    # Loading any of these would fail for another reason.
    frames = 4 * 3600 * 2 + 1
    np.save("a.npy", np.zeros((frames, 1), np.uint8))
    pq.write_table(pa.table({"x": pa.nulls(frames)}), "a.parquet")
    pq.write_table(pa.table({"sequence_id": [1, *[2] * frames]}), "ids.parquet")
    assert f"{name} has a clip of over 28,800 frames" in refusal("transcribe", name, "--fps", 2)
    pq.write_table(pa.table({"sequence_id": [1, *[2] * (frames - 1)]}), "ids.parquet")
    assert "no hand columns" in refusal("transcribe", "ids.parquet", "--fps", 2)
