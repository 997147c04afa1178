import json
import random
import re
import shutil

import pytest

import dactylo
from tests.browser import DESKTOP, PHONE, cells
from tests.helpers import refusal, run
from tests.text.helpers import labelled, sentence, write_csv
from tests.traces import real_exporter

MARKUP = '</script><img src=x onerror=alert(1)>"{{ 7*7 }}'
NAMES = {"Fruit": MARKUP, "animal": "حيوان 🦦", "tool": "t" * 400}


def shown(*figures):
    return [f"{x:.3f}" if isinstance(x, float) else f"{x:,}" for x in figures]


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """One epoch and no validation, with labels that are hard to show."""
    folder = tmp_path_factory.mktemp("odd")
    table = write_csv(folder / "t.csv", [(text, NAMES[label]) for text, label in labelled(600)])
    with real_exporter():
        dactylo.train_text(table, out=folder / "<b>m", backbone="tfidf", epochs=1, valid_share=0)
    return folder / "<b>m"


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_every_figure_is_the_json_s(chromium, topics, tmp_path, viewport):
    rows = [*labelled(200, seed=3), *((f"{t} {t}", "tool") for t, _ in labelled(45, seed=4))]
    table, report = write_csv(tmp_path / "t.csv", rows), tmp_path / "r.html"
    figures = json.loads(run("evaluate", topics, table, "--json", "--report", report).stdout)
    page = chromium(viewport=viewport).open_file(report)
    for listed in "by_label", "confusions", "by_length", "mistakes":
        assert figures[listed], listed

    for name in "macro_f1", "accuracy":
        expected = shown(figures[name], *figures["intervals"][name], figures["baseline"][name])
        assert re.findall(r"\d\.\d+", page.inner_text(f"#{name}")) == expected
    assert sorted(cells(page, "#labels")) == sorted(
        [label, *shown(s["rows"], s["precision"], s["recall"], s["f1"])]
        for label, s in figures["by_label"].items()
    )
    pairs = {(each["true"], each["given"]): str(each["rows"]) for each in figures["confusions"]}
    assert [row[1:] for row in cells(page, ".matrix")] == [
        [pairs.get((true, given), "") for given in figures["by_label"]]
        for true in figures["by_label"]
    ]
    assert cells(page, "#pairs") == [[*pair, n] for pair, n in pairs.items() if pair[0] != pair[1]]
    assert [row[1:] for row in cells(page, "#lengths")] == [
        shown(each["rows"], each["accuracy"]) for each in figures["by_length"]
    ]
    assert shown(figures["stored"]["precision"])[0] in page.inner_text("#scores")
    assert page.locator("blockquote").all_inner_texts() == [m["text"] for m in figures["mistakes"]]


def test_a_training_run_reports_on_its_validation_rows(chromium, topics):
    page, info = chromium().open_file(topics / "report.html"), dactylo.inspect(topics)
    assert page.inner_text("#macro_f1 strong") == f"{info.validation['macro_f1']:.3f}"
    score, loss, rate = page.locator("#training svg").all_text_contents()
    for words in "Training", "Validation", f"Kept: epoch {info.training['kept_epoch']}":
        assert words in score
        assert words in loss
    assert "Learning rate" in rate
    assert f"{info.parameters:,} parameters" in page.inner_text("#layers")
    assert page.locator(".diagram code").all_inner_texts()[-3:] == ["[tokens, 300]", "[300]", "[3]"]


@pytest.mark.slow
def test_a_tfidf_model_from_the_real_exporter_scores_each_clue_s_label_higher(odd):
    otter, drill = dactylo.load(odd).classify(["it was the otter", "it was the drill"])
    assert otter.scores[NAMES["animal"]] > drill.scores[NAMES["animal"]]
    assert drill.scores[NAMES["tool"]] > otter.scores[NAMES["tool"]]


def test_one_epoch_without_validation_says_that_there_is_no_score(chromium, odd):
    page = chromium().open_file(odd / "report.html")
    assert "Nothing was held out" in page.inner_text("#answer")
    assert page.inner_text("h1") == "<b>m"
    assert "1 epoch," in page.inner_text("#training")


def test_users_text_stays_text_and_a_label_without_rows_is_named(chromium, odd, tmp_path):
    rows = [(f"apple {MARKUP}", NAMES["tool"]), ("مرحبا saw 😀", "new"), ("saw " * 900, MARKUP)]
    dactylo.evaluate(odd, write_csv(tmp_path / "t.csv", rows), report=tmp_path / "r.html")
    page = chromium(viewport=PHONE).open_file(tmp_path / "r.html")
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.inner_text("#labels table")
    assert f"apple {MARKUP}" in page.inner_text("#mistakes")
    assert NAMES["animal"] in page.inner_text("#absent")
    assert "unknown to the model" in page.inner_text("#labels")
    direction = page.get_by_text("مرحبا").evaluate("quote => getComputedStyle(quote).direction")
    assert direction == "rtl"


def test_very_many_labels_give_a_small_page_and_a_small_matrix(chromium, topics, tmp_path):
    rng = random.Random(0)
    rows = [(sentence(rng, "saw", length=3 if n % 20 else 150), f"{n:0300}") for n in range(3000)]
    table = write_csv(tmp_path / "t.csv", [*rows, *labelled(9)])
    dactylo.evaluate(topics, table, report=tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 500_000
    page = chromium(viewport=PHONE).open_file(tmp_path / "r.html")
    assert len(cells(page, ".matrix")) == 12


def test_a_folder_with_its_graph_alone_still_gets_a_report(topics, tmp_path):
    shutil.copytree(topics, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors", "*l"))
    dactylo.evaluate(tmp_path / "m", topics.with_name("t.csv"), report=tmp_path / "r.html")
    assert 'id="labels"' in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("name", "cause"), [("t.csv", "would replace"), ("no/r.html", "folder")])
def test_a_report_that_cannot_be_written_is_refused_first(topics, tmp_path, name, cause):
    table = write_csv(tmp_path / "t.csv", labelled(3))
    assert cause in refusal("evaluate", topics, table, "--report", tmp_path / name)
