"""Results in a notebook, through IPython's own formatter."""

import base64
import io
import pickle
import re
from dataclasses import asdict
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.spelling.data.landmarks import detected, no_hands
from dactylo.training.results import read_history
from tests.browser import cells
from tests.helpers import spelled, write_dataset
from tests.text.helpers import labelled

MARKUP = "<script>alert(1)</script> $5 or $6"
PLAIN_TAGS = {
    *["div", "p", "b", "i", "code", "bdi", "br", "table", "thead", "tbody", "tr", "th", "td", "img"]
}


def shown(result, plots=0, tags=PLAIN_TAGS):
    """Return a result's HTML, which is small and has nothing that restyles a notebook."""
    bundle, _ = DisplayFormatter().format(result)
    html = bundle["text/html"]
    assert len(bundle["text/plain"]) < 1500
    assert len(html) < 50_000
    assert set(re.findall(r"<(\w+)", html)) <= tags
    pictures = re.findall(r'src="data:image/png;base64,(.*?)"', html)
    assert len(pictures) == plots
    for picture in pictures:
        assert len(Image.open(io.BytesIO(base64.b64decode(picture))).getcolors()) > 9
    return html


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    rows = [("black", 1, spelled("black")), ("cot", 2, spelled("cat")), ("no", 2, no_hands(9))]
    return write_dataset(tmp_path_factory.mktemp("clips"), rows)


@pytest.fixture(scope="module")
def evaluation(topics):
    wrong = [(f"{text} {MARKUP}", "tool") for text, _ in labelled(30, seed=4)]
    frame = pd.DataFrame([*labelled(90, seed=3), *wrong], columns=["Remark", "kind"])
    return dactylo.evaluate(topics, frame)


def test_a_text_evaluation_shows_its_scores_and_its_mistakes(chromium, evaluation):
    page = chromium().page
    page.set_content(shown(evaluation, plots=2))
    figures = [evaluation.macro_f1, *evaluation.intervals["macro_f1"], evaluation.guessed]
    assert cells(page, "table")[0] == "macro-F1|{:.3f}|{:.3f} to {:.3f}|{:.3f}".format(
        *figures
    ).split("|")
    page.set_content(shown(evaluation.mistakes[1:4]))
    assert [(row[0], row[-1]) for row in cells(page, "table")] == [
        (each.text, str(each.row)) for each in evaluation.mistakes[1:4]
    ]
    assert MARKUP in page.inner_text(".mathjax_ignore")
    assert f"50 of {len(evaluation.curve)} rows" in shown(evaluation.curve)


def test_a_result_s_records_are_still_a_tuple(evaluation):
    assert evaluation.mistakes[:2] == (evaluation.mistakes[0], evaluation.mistakes[1])
    assert pickle.loads(pickle.dumps(evaluation)) == evaluation
    assert asdict(evaluation)["mistakes"][0]["row"] == pd.DataFrame(evaluation.mistakes).row[0]


def test_without_the_extra_a_result_is_a_short_line(evaluation, monkeypatch):
    monkeypatch.setattr("dactylo.api.notebook.has_extra", lambda _: False)
    assert DisplayFormatter().format(evaluation)[0] == {"text/plain": repr(evaluation)}
    assert repr(evaluation).startswith("TextEvaluation(rows=120, accuracy=0.")
    assert len(repr(evaluation)) < 800


def test_runs_comparisons_and_models_show_themselves(topics, evaluation):
    history, info = tuple(read_history(ModelFolder(topics))), dactylo.inspect(topics)
    run = topics, history, history[-1], info.validation, evaluation.intervals
    assert f"{info.validation['accuracy']:.3f}" in shown(dactylo.TrainingResult(*run), plots=2)
    assert shown(dactylo.TrainingResult(*run).history).count("<tr>") == 1 + len(history)
    spelling = tuple(read_history(dactylo.load("builtin").folder))
    scores = {"score": 0.5, "exact": 0.25}, {"score": (0.4, 0.6), "exact": (0.2, 0.3)}
    assert "0.250" in shown(
        dactylo.TrainingResult(topics, spelling, spelling[-1], *scores), plots=2
    )
    figures = dactylo.ModelFigures(None, 900.0, 10**6)
    student = {"student": figures, "teacher": figures, "measure": "f1", "rows": 0, "agreement": 0}
    untrained = dactylo.Distillation(Path(MARKUP), history[:1], history[0], {}, **student)
    assert "Nothing was held out" in shown(untrained)
    model = dactylo.Candidate(MARKUP, "tfidf", 0.5, (0.4, 0.6), 100.0, 1000, "int8", 1.0)
    comparison = dactylo.Comparison("t.csv", 9, "f1", 0.1, {}, "", (model,))
    assert escape(MARKUP) in shown(comparison, plots=1)
    assert "averages" in shown(dactylo.Ensemble(topics, ("a", "b"), None))
    assert str(info.parameters) in shown(info)


def test_attention_lists_the_tokens_that_a_plot_cannot_write(topics):
    assert "the saw" in shown(dactylo.inspect_attention(topics, "the saw"), plots=1)
    tokens, weights = ("a", "你好"), np.full((2, 3, 2, 2), 0.5, np.float32)
    assert "2&nbsp;<bdi>你好" in shown(dactylo.Attention("m", "", tokens, tokens, weights), plots=1)


def test_a_misread_clip_is_found_and_watched(chromium, clips, reader):
    result = dactylo.evaluate(reader, clips)
    assert f"{result.score:.3f}" in shown(result, plots=1)
    assert "cot" in shown(result.worst)
    assert "<bdi>least</bdi>:&nbsp;<bdi>9" in shown(dactylo.inspect(clips))
    assert "No hand was found" in shown(dactylo.watch(clips, row=result.worst[0].row))
    replay = dactylo.watch(clips, id=result.worst[1].id, model=reader)
    assert replay.prediction == result.worst[1]
    assert [name for name, _ in replay.stills()] == list("cat")

    watched = chromium()
    watched.page.set_content(shown(replay, plots=1, tags=PLAIN_TAGS | {"iframe"}))
    frame = watched.page.frame_locator("iframe")
    frame.get_by_role("button", name="Play").click()
    frame.get_by_role("button", name="Pause").wait_for()
    assert frame.locator("html").evaluate("page => page.scrollHeight <= innerHeight")
    assert watched.errors == []


@pytest.mark.usefixtures("blank_charts")
def test_a_frame_stands_for_a_data_set_s_table(clips, reader, tmp_path):
    frame = pd.read_csv(clips / "train.csv").assign(path=str(clips / "1.parquet"))[1:]
    result = dactylo.evaluate(reader, frame, report=tmp_path / "r.html")
    assert "the DataFrame" in (tmp_path / "r.html").read_text("utf-8")
    misread = result.predictions[0]
    assert (misread.phrase, misread.text, dactylo.inspect(frame).clips) == ("cot", "cat", 2)
    assert dactylo.watch(frame, row=misread.row, model=reader).prediction == misread
    hands = dactylo.load_clip(frame.to_dict("records"), id=2, model=reader)
    flat = pd.DataFrame(hands.reshape(len(hands), -1))
    assert dactylo.watch(flat, model=reader).prediction.text == "cat"
    with pytest.raises(dactylo.DactyloError, match="names path"):
        dactylo.watch(frame.drop(columns="path"), model=reader)


def test_a_loaded_clip_reads_as_its_file_does(clips, reader):
    hands = dactylo.load_clip(clips / "1.parquet", id="2", fps=15)
    assert hands.shape == (2 * len(spelled("cat")), 2, 21, 3)
    assert reader.transcribe(hands).text == dactylo.watch(hands).prediction.text == "cat"
    assert dactylo.watch(hands, words=["cut"], only_words=True).prediction.text != "cat"


@pytest.mark.parametrize(
    ("choice", "cause"),
    [({"id": 9}, "ids are 1, 2, 3"), ({"row": 0}, "1 to 3"), ({"id": 1, "row": 1}, "not by both")],
)
def test_a_clip_that_is_not_there_is_refused(clips, reader, choice, cause):
    with pytest.raises(dactylo.DactyloError, match=cause):
        dactylo.load_clip(clips, model=reader, **choice)


def test_the_player_follows_a_small_hand_that_travels(reader):
    frames = spelled("black")
    travel = np.linspace(0, 1, len(frames))[:, None, None, None] * [1, 1, 0]
    hand = dactylo.watch(frames / 5 + travel, model=reader).framed_hand()
    hand = hand[detected(hand)]
    assert 0 < hand.min() < hand.max() < 1
    assert np.median(np.ptp(hand, axis=1).max(axis=1)) > 0.5
