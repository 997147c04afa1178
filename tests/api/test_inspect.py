import json

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from safetensors.torch import save

import dactylo
from dactylo.api.load import find_model
from dactylo.modeldir import ModelFolder
from dactylo.spelling.alphabet import KAGGLE_ALPHABET
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import mirrored, no_hands
from dactylo.spelling.network import attention_map, load_model
from dactylo.text.models.registry import load_backbone
from tests.browser import PHONE
from tests.helpers import TINY_SEQ2SEQ, one_hand, refusal, run, spelled, untrained, write_dataset
from tests.text.helpers import tiny_backbone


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


IDS = torch.tensor([[0, 5, 6, 7, 2]])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "distilbert", "albert", "gpt2", "bart"])
def test_the_weights_are_those_that_transformers_gives(tmp_path, family):
    encoder = load_backbone(str(tiny_backbone(tmp_path, family)), [], None).encoder
    own = encoder.model(input_ids=IDS, output_attentions=True).attentions
    assert len(own) == 1
    torch.testing.assert_close(encoder.attention(IDS, torch.ones_like(IDS)), list(own))


def test_the_page_shows_a_chosen_head_s_weights(chromium, topics, tmp_path):
    text, report = "the otter </script> saw", tmp_path / "a.html"
    assert run("inspect", topics, "--attention", text, "--report", report).exit_code == 0
    (found,) = dactylo.inspect_attention(topics, text)
    watched = chromium(viewport=PHONE)
    page = watched.open_file(report)
    assert page.inner_text("blockquote") == text
    page.get_by_role("button", name="Layer 1, head 3").click()
    large = page.locator(".map canvas")
    cell = large.bounding_box()["width"] / len(found.columns)
    large.hover(position={"x": 1.5 * cell, "y": 0.5 * cell})

    def check_read_out(head, row, column):
        ends, share = page.inner_text("output").rstrip("%").split(": ")
        assert ends == f"{found.rows[row]} to {found.columns[column]}"
        assert float(share) == pytest.approx(100 * found.weights[0, head, row, column], abs=0.5)

    check_read_out(2, 0, 1)
    page.get_by_role("button", name="Layer 1, head 3").press("ArrowRight")
    assert abs(found.weights[0, 3, 0, 1] - found.weights[0, 2, 0, 1]) > 0.01
    check_read_out(3, 0, 1)
    for key in "Tab", "ArrowDown", "End", "ArrowRight":
        page.keyboard.press(key)
    check_read_out(3, 1, -1)
    assert watched.errors == []


def test_a_long_text_is_cut_with_a_note_and_fits_a_phone(chromium, topics, tmp_path):
    (found,) = dactylo.inspect_attention(topics, "the saw " * 200, report=tmp_path / "a.html")
    assert len(found.rows) == 96
    page = chromium(viewport=PHONE).open_file(tmp_path / "a.html")
    assert "first 96 tokens" in page.inner_text(".note")
    whole = page.locator(".map canvas").bounding_box()
    assert whole["x"] + whole["width"] <= PHONE["width"]

    page.get_by_label("Zoom in").check()
    for key in "Tab", "PageDown", "End":
        page.keyboard.press(key)
    for each in ".cursor", ".rows :last-child", ".columns :last-child":
        expect(page.locator(each)).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".map .skipped")).to_have_count(0)


def test_the_decoder_s_characters_look_at_the_frames_that_have_a_hand(tmp_path):
    model, folder = untrained(TINY_SEQ2SEQ, "abcdefgh"), ModelFolder(tmp_path)
    model.decoder.head.weight.detach()[-3:] = 0  # so that it says something
    manifest = SpellingManifest(architecture=TINY_SEQ2SEQ, alphabet="abcdefgh", columns=())
    folder.finish(manifest, b"", save(model.state_dict()))
    hand = one_hand("ab")
    frames = no_hands(90)
    frames[30:60, 1] = hand[np.isfinite(hand).all(axis=(1, 2))][:30]
    found = attention_map(folder, "m", Clip(frames))
    assert found.weights.shape == (1, 4, len(found.text), 30)
    assert (found.columns[0], found.columns[15]) == ("1.0 s", "1.5 s")
    assert found.weights.sum(axis=-1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--attention", "a"], "go together"),
        (["--attention", " ", "--report", "a.html"], "empty"),
        (["--row", "2"], "choose the clip"),
        (["--attention", "a", "--report", "a.html", "--id", "2"], "a text model"),
    ],
)
def test_a_mistake_gets_one_message(topics, flags, cause):
    assert cause in refusal("inspect", topics, *flags)
