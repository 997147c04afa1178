import json
import re

import numpy as np
import pytest

import dactylo
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.dataset import Entry
from dactylo.spelling.data.landmarks import no_hands
from dactylo.spelling.decoding.decoder import StepOutputs
from dactylo.spelling.metrics import score_prediction
from dactylo.tables.open import Row
from tests.browser import DESKTOP, PHONE, cells
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ, run, spelled, untrained, write_dataset


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    clips = [
        ("black", "<i>ann", spelled("black")),
        ("cot", "<i>ann", spelled("cat")),
        ("bud", "bo", spelled("buds")),
        ("flip", "bo", spelled("lip")),
        ("gone", "bo", no_hands(20)),
    ]
    data = write_dataset(folder / "data", clips)
    printed = run("evaluate", "builtin", data, "--json", "--report", folder / "r.html").stdout
    return json.loads(printed), folder / "r.html"


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_every_figure_is_the_json_s(chromium, evaluated, viewport):
    figures, report = evaluated
    page = chromium(viewport=viewport).open_file(report)
    assert len(figures["by_signer"]) == 2
    assert figures["by_length"]
    for name in "score", "exact":
        expected = [figures[name], *figures["intervals"][name], figures["baseline"][name]]
        assert re.findall(r"-?\d\.\d+", page.inner_text(f"#{name}")) == [
            f"{each:.3f}" for each in expected
        ]
    assert sorted(cells(page, "#signers")) == [
        [signer, str(figures["signer_clips"][signer]), f"{score:.3f}"]
        for signer, score in sorted(figures["by_signer"].items())
    ]
    assert [row[1:] for row in cells(page, "#lengths")] == [
        [str(each["clips"]), f"{each['score']:.3f}"] for each in figures["by_length"]
    ]
    weakest = sorted(figures["by_character"].items(), key=lambda each: each[1])
    shown = cells(page, "#by-character")
    assert [score for _, score in shown] == [f"{score:.3f}" for _, score in weakest[: len(shown)]]
    assert ["o", "0.000"] in shown
    headings = page.locator("#letters h3").all_inner_texts()
    assert headings[1:] == ["Confused: 1", "Added: 1", "Dropped: 5"]
    assert ["o read as a", "1"] in cells(page, "#letters")
    assert page.locator("#mistakes .aligned").first.get_attribute("aria-label") == (
        "gone was read as nothing"
    )
    assert [figures["worst"][0][key] for key in ("row", "path", "id")] == [5, "1.parquet", 5]
    assert "4 clips of 5 were misread" in page.inner_text("#mistakes")
    for first in "#mistakes li", "#players li":
        assert "4 edits, row 5, 1.parquet, clip 5" in page.locator(first).first.inner_text()
    assert "No hand was found" in page.locator("#players li").first.inner_text()


def test_the_player_moves_the_hand_and_the_probabilities(chromium, evaluated):
    watched = chromium()
    player = watched.open_file(evaluated[1]).locator(".player").last
    assert player.locator(".strips code").all_inner_texts()[:2] == ["b", "l"]
    chance, hand = player.locator(".strips span").first, player.locator(".hand")
    assert int(chance.inner_text().rstrip("%")) > 80
    before = hand.inner_html()
    assert "polyline" in before
    player.get_by_role("button", name="Play").click()
    player.get_by_role("button", name="Play").wait_for()  # it has played to the end
    assert (chance.inner_text(), watched.errors) == ("0%", [])
    assert hand.inner_html() != before


@pytest.mark.usefixtures("blank_charts")
def test_a_word_list_is_named_beside_the_score(evaluated, tmp_path):
    (tmp_path / "mine.txt").write_text("cot")
    flags = "--words", tmp_path / "mine.txt", "--only-words", "--report", tmp_path / "r.html"
    printed = run("evaluate", "builtin", evaluated[1].with_name("data"), *flags).stdout
    for text in printed, (tmp_path / "r.html").read_text("utf-8"):
        assert "options (words: mine.txt; only words)" in text
    assert evaluated[0]["options"] == {}


def test_a_head_that_learned_nothing_gives_no_letter_a_probability():
    sure = np.log(np.array([[1, 1e-9, 1e-9, 1e-9]]))
    assert StepOutputs(sure, np.full((1, 4), 0.25)).probabilities[0, 1:].max() < 1e-6


def test_a_clip_without_frames_is_replayed(reader, tmp_path):
    data = write_dataset(tmp_path, [("gone", 1, no_hands(0)), ("cat", 1, spelled("cat"))])
    replay = dactylo.watch(data, row=1, model=reader)
    assert (len(replay.hand), replay.letters) == (0, {})


def test_a_clip_that_no_table_lists_is_named_by_its_file_alone(tmp_path):
    entry = Entry(Row(tmp_path, 3, {}), tmp_path / "a" / "ann.jpg", None, "a", None, 30, 1)
    prediction = score_prediction("a", "e", origin=entry.origin)
    assert (prediction.path, prediction.row) == ("a/ann.jpg", None)


def test_attention_is_drawn_for_each_character(chromium, evaluated, tmp_path):
    data = evaluated[1].with_name("data")
    (found,) = dactylo.inspect_attention("builtin", data, report=tmp_path / "a.html")
    assert found.weights.shape[:3] == (2, 4, 5)
    assert found.weights.sum(axis=-1) == pytest.approx(1, abs=1e-4)
    page = chromium(viewport=PHONE).open_file(tmp_path / "a.html")
    assert page.locator(".rows bdi").all_inner_texts() == list("black")
    assert "clip 1 of 1.parquet, in row 1" in page.inner_text(".note")
    run("inspect", "builtin", "--attention", data, "--id", 2, "--report", tmp_path / "a.html")
    assert "in row 2, whose phrase is “cot”" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("architecture", [TINY_LARGE, TINY_SEQ2SEQ])
def test_a_diagram_accounts_for_every_weight(architecture):
    weights = untrained(architecture).state_dict()
    manifest = SpellingManifest(architecture=architecture, alphabet="abc ", columns=())
    drawn = manifest.diagram({name: each.shape for name, each in weights.items()})
    assert sum(each.parameters for each in drawn) == sum(w.numel() for w in weights.values())
    assert all(each.parameters for each in drawn[1:])
