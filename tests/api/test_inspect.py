import json

import numpy as np

import dactylo
from dactylo.api.load import find_model
from dactylo.spelling.alphabet import KAGGLE_ALPHABET
from dactylo.spelling.data.landmarks import mirrored, no_hands
from dactylo.spelling.network import load_model
from tests.helpers import refusal, run, spelled, write_dataset


def test_a_model_s_layers_add_up_to_its_parameters():
    info = json.loads(run("inspect", "builtin", "--json").stdout)
    parameters = sum(each.numel() for each in load_model(find_model("builtin")).parameters())
    assert (info["task"], info["parameters"]) == ("spelling", parameters)
    assert [layer["name"] for layer in info["layers"]][:2] == ["blocks.0", "blocks.1"]
    assert info["training"]["data"] == "handshapes.parquet"
    assert f"{parameters:,} parameters" in run("inspect", "builtin").stdout


def test_a_text_model_shows_its_labels(topics):
    info = dactylo.inspect(topics)
    assert info.classes == tuple(dactylo.load(topics).labels)
    assert info.classes[0] in run("inspect", topics).stdout


def test_a_data_set_is_counted_and_its_faults_are_named(tmp_path):
    right = spelled("black", seed=1)
    clips = [("black", "a", right), ("black", "a", right), ("black", "b", mirrored(right))]
    clips += [
        ("", "b", right),
        ("é", "b", right),
        ("no", "c", no_hands(20)),
        ("hi" * 9, "c", right[40:44]),
    ]
    write_dataset(tmp_path, clips)
    with (tmp_path / "train.csv").open("a") as file:
        file.write("1.parquet,1,a,black\n1.parquet,99,a,x\ngone.parquet,98,a,x\n")
    info = dactylo.inspect(tmp_path)
    assert (info.clips, info.files, info.by_signer) == (10, 2, {"a": 5, "b": 3, "c": 2})
    assert (info.frames.least, info.frames.most, info.phrase_length.most) == (4, len(right), 18)
    assert info.handedness == {"right": 6, "left": 1, "none": 1}
    every = np.concatenate([frames for _, _, frames in clips] + [right])
    assert info.empty_frames == np.isnan(every).all(axis=(1, 2, 3)).mean()
    assert [(each.cause.split()[-1], each.clips) for each in info.problems] == [
        ("for", ("99",)),
        ("exist", ("98",)),
        ("phrase", ("4",)),
        ("alphabet", ("5",)),
        ("once", ("1", "1")),
        ("hand", ("6",)),
        ("phrase", ("7",)),
    ]
    assert "1 clip too short for the phrase (7)" in run("inspect", tmp_path).stdout


def test_all_of_kaggle_s_characters_come_through(tmp_path):
    phrases = [f"{char}0{char}".strip() for char in KAGGLE_ALPHABET] + ["1 2"]
    write_dataset(tmp_path, [(phrase, 1, spelled("abc")) for phrase in phrases])
    info = json.loads(run("inspect", tmp_path, "--json").stdout)
    assert "".join(info["characters"]) == KAGGLE_ALPHABET
    assert info["problems"] == []


def test_something_else_is_refused(tmp_path):
    assert "no dactylo.json and no train.csv" in refusal("inspect", tmp_path)
    assert "does not exist" in refusal("inspect", tmp_path / "none")
