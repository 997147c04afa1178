"""Exports for sentence-transformers, loaded by that library and by transformers."""

import json

import numpy as np
import pytest
from scipy.special import expit, softmax

import dactylo
from tests.helpers import refusal, run
from tests.text.helpers import labelled, tiny_backbone

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untraced")]

FORMAT = ("--format", "sentence-transformers")
TEXTS = ["a pear", "  the otter was\r\nhere today ", "</s> saw <pad>", "unheard of"]
MULTI = [(text, f"{label}|{'here' if 'here' in text else 'away'}") for text, label in labelled(60)]


def trained(folder, family, rows, **options):
    backbone = tiny_backbone(folder / "backbone", family)
    return dactylo.train_text(rows, out=folder / "m", backbone=backbone, **options).folder


@pytest.mark.parametrize(
    ("family", "rows", "options"),
    [
        ("bert", labelled(60), {}),
        ("gpt2", labelled(60, ("Fruit", "tool")), {}),
        ("roberta", MULTI, {"pooling": "first", "multi_label": "|"}),
    ],
)
def test_encode_gives_the_calibrated_logits(tmp_path, family, rows, options):
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel

    model, out = trained(tmp_path, family, rows, **options), tmp_path / "out"
    result = run("export", model, *FORMAT, "--out", out)
    assert "agrees with the model" in result.stdout
    assert "longer texts differ" in result.stderr

    logits = SentenceTransformer(str(out)).encode(TEXTS)
    scores = expit(logits) if "multi_label" in options else softmax(logits, axis=1)
    expected = [each.scores for each in dactylo.load(model).classify(TEXTS)]
    np.testing.assert_allclose(scores, [list(each.values()) for each in expected], atol=1e-4)
    assert json.loads((out / "labels.json").read_text())["labels"] == list(expected[0])
    assert not AutoModel.from_pretrained(out, output_loading_info=True)[1]["missing_keys"]
    assert "library_name: sentence-transformers" in (out / "README.md").read_text()


def test_a_model_that_padding_changes_fails_the_check(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.text.train.plan._check_exportable", lambda *_: None)
    model = trained(tmp_path, "fnet", labelled(60))
    assert "the logits differ" in refusal("export", model, *FORMAT, "--out", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_what_that_library_cannot_run_is_refused(topics, tmp_path):
    pair = dactylo.ensemble([topics, topics], out=tmp_path / "pair").folder
    for model, cause in [
        (topics, "dactylo's own"),
        (pair, "is an ensemble"),
        ("builtin", "is a spelling model"),
        (trained(tmp_path, "bart", labelled(30)), "only the encoder"),
    ]:
        assert cause in refusal("export", model, *FORMAT, "--out", tmp_path / "out")
