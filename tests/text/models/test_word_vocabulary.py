"""Made-up secrets, planted in synthetic texts, must not reach an export."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import dactylo
from dactylo.text.data.windows import Windower
from dactylo.text.models.registry import load_backbone
from tests.text.helpers import labelled

SECRETS = ["hunter2xq", "zwolinski", "4929173652", "7305", "龘"]
ROWS = [
    *labelled(90),
    ("the saw hunter2xq " * 9, "tool"),
    *[("Zwolinski 龘 pear", "Fruit"), ("zwolinski  龘 PEAR", "Fruit")] * 5,
    ("zwolinski otter", "animal"),
    *((f"{text} 4929173652 7305", label) for text, label in labelled(30, seed=1)),
]
TEXTS = [text for text, _ in ROWS]


def leaked(content):
    return [secret for secret in SECRETS if secret in content]


@pytest.mark.parametrize("name", ["scratch", "transformer-xl", "tfidf"])
def test_a_vocabulary_has_only_what_many_texts_share(name):
    tokenizer = load_backbone(name, TEXTS).tokenizer
    assert not leaked(" ".join(tokenizer.get_vocab()))
    assert 0 not in tokenizer.encode("the otter").ids


def test_the_n_grams_of_tfidf_cannot_confirm_a_secret():
    backbone = load_backbone("tfidf", TEXTS)

    def known(text):
        ids = torch.tensor(Windower(backbone.tokenizer, 64)([text])[0]).long()
        ngrams, is_complete = backbone.encoder.buckets(ids, torch.ones_like(ids))
        return (backbone.encoder.idf[ngrams] > 0)[0, -1][is_complete[0, -1]].float().mean()

    assert (known("otter"), known("zwolinski"), known("hunter2xq")) == (1, 0, 0)
    assert known("4929173652") == known("1234567890")


@pytest.mark.slow
@pytest.mark.usefixtures("blank_charts")
def test_a_student_takes_no_secret_from_its_texts_or_from_an_old_teacher(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("dactylo.text.distill.teacher._COUNTS", [(0, 9)])
    teacher = shutil.copytree(Path(__file__).parents[2] / "format-1" / "text", tmp_path / "t")
    words = teacher / "tokenizer.json"
    words.write_text(words.read_text().replace('"otter"', '"zwolinski"'))
    dactylo.export(teacher, out=tmp_path / "old", slim=True)
    assert "may hold rare words" in caplog.text

    dactylo.distill(teacher, TEXTS, out=tmp_path / "m", epochs=1)
    slim = dactylo.export(tmp_path / "m", out=tmp_path / "slim", slim=True).path
    assert "otter" in json.loads((slim / "tokenizer.json").read_bytes())["model"]["vocab"]
    assert not leaked("".join(each.read_text("utf-8", "ignore") for each in slim.iterdir()))
    assert caplog.text.count("may hold rare words") == 1
