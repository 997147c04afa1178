import json

import pytest

import dactylo
from dactylo import DactyloError
from dactylo.text.models.pretrained.config import CHECKPOINTS
from dactylo.text.models.registry import choose_backbone, load_backbone, normalize_backbone_name
from tests.text.helpers import labelled, tiny_backbone
from tests.training.helpers import without_export

THAI = [(f"พัสดุของฉันยังไม่มา{'ก' * n}", "ab"[n % 2]) for n in range(60)]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone") / "bert", "bert")


@pytest.mark.parametrize(
    ("texts", "chosen"),
    [
        (["My café bill is wrong 😡", "It’s £5"], "minilm"),  # noqa: RUF001
        (["أين طردي؟"], "minilm-multilingual"),
        (["Die Rechnung für März stimmt nicht"] * 5, "minilm-multilingual"),
    ],
)
def test_the_default_backbone_follows_the_texts_and_a_named_one_stays(texts, chosen):
    assert (choose_backbone(None, texts), choose_backbone("minilm", texts)) == (chosen, "minilm")


@pytest.mark.slow
def test_a_backbone_that_cannot_read_the_texts_is_refused(bert, tmp_path, monkeypatch):
    for name in bert, "scratch":
        with pytest.raises(DactyloError, match="cannot read these texts"):
            dactylo.train_text(THAI, out=tmp_path / "m", backbone=name)
    monkeypatch.setitem(CHECKPOINTS, "minilm-multilingual", str(bert))
    with pytest.raises(DactyloError, match="bert cannot read"):
        dactylo.review(THAI)
    with pytest.raises(DactyloError, match="bert cannot read"):
        dactylo.train_text(THAI, out=tmp_path / "m")
    with without_export() as results:
        dactylo.train_text(THAI, out=tmp_path, backbone="tfidf")
    assert results


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "pooling"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, "first"),
        ({"pooling_mode": "lasttoken", "include_prompt": True}, "last"),
        ({"pooling_mode": "max"}, "mean"),
    ],
)
def test_a_sentence_transformer_keeps_its_pooling(tmp_path, config, pooling):
    (tiny_backbone(tmp_path, "bert") / "pool").mkdir()
    modules = [{"path": "pool", "type": "sentence_transformers.models.Pooling"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    (tmp_path / "pool" / "config.json").write_text(json.dumps(config))
    assert load_backbone(str(tmp_path)).pooling == pooling


@pytest.mark.slow
def test_a_tokenizer_in_python_alone_is_refused(tmp_path):
    (tiny_backbone(tmp_path, "bert") / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    with pytest.raises(DactyloError, match="only a tokenizer in Python"):
        load_backbone(str(tmp_path))


@pytest.mark.slow
def test_deberta_loads_from_its_sentencepiece_file(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    (tiny_backbone(tmp_path, "deberta-v2") / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"vocab_type": "spm"}')
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for text, _ in labelled(90)),
        model_prefix=str(tmp_path / "spm"),
        vocab_size=28,
        minloglevel=2,
    )
    assert "".join(load_backbone(str(tmp_path)).tokenizer.encode("saw").tokens).count("saw") == 1


@pytest.mark.slow
@pytest.mark.usefixtures("blank_charts")
def test_a_backbone_that_ignores_the_padding_mask_scores_a_text_alike_in_any_batch(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("dactylo.text.train.plan._check_exportable", lambda *_: None)  # one trace
    backbone = tiny_backbone(tmp_path / "b", "convbert")
    dactylo.train_text(labelled(60), out=tmp_path / "m", backbone=backbone)
    model, texts = dactylo.load(tmp_path / "m"), ["pear", "a saw", "we it was so"]
    for text, together in zip(texts, model.classify(texts), strict=True):
        assert together.scores == pytest.approx(model.classify(text)[0].scores, abs=1e-5)


def test_a_backbone_may_be_named_as_a_model_on_the_hub_is():
    assert normalize_backbone_name("hf://Owner/Name") == "Owner/Name"
