import json
import shutil

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import dactylo


def test_a_slim_folder_has_a_card_with_its_labels_scores_and_use(topics, tmp_path):
    dactylo.export(topics, out=tmp_path, slim=True)
    card, info = ModelCard.load(tmp_path / "README.md"), dactylo.inspect(topics)
    assert card.data.pipeline_tag == "text-classification"
    scores = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert scores["accuracy"] == pytest.approx(info.validation["accuracy"], abs=1e-3)
    assert all(f"| {label} |" in card.text for label in info.classes)
    assert "dactylo classify MODEL" in card.text
    assert not any(private in card.content for private in ("otter", "Remark", "t.csv"))


def test_labels_stay_text(topics, tmp_path):
    labels = ["a | b\n# c", "<img src=x> *d* &lt;", "[e](f) _g_ h_i \\"]
    manifest = shutil.copytree(topics, tmp_path / "m") / "dactylo.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"labels": labels}))
    dactylo.export(tmp_path / "m", out=tmp_path / "slim", slim=True)
    tokens = (
        MarkdownIt("commonmark")
        .enable("table")
        .parse(ModelCard.load(tmp_path / "slim" / "README.md").text)
    )
    cells = [
        [(part.type, part.content) for part in each.children] for each in tokens if each.children
    ]
    assert all([("text", " ".join(label.split()))] in cells for label in labels)


def test_a_card_goes_with_its_model_unless_somebody_edited_it(topics, tmp_path):
    card = tmp_path / "README.md"
    dactylo.export(topics, out=tmp_path, slim=True)
    dactylo.export("builtin", out=tmp_path, slim=True, overwrite=True)
    assert "dactylo transcribe" in card.read_text()
    assert not list(tmp_path.glob("*.bak"))

    card.write_text(edited := card.read_text().replace("tags:", "license: mit\ntags:"))
    dactylo.export(topics, out=tmp_path, slim=True, overwrite=True)
    assert (tmp_path / "README.md.bak").read_text() == edited
    dactylo.ensemble([topics, topics], out=tmp_path, overwrite=True)
    assert not card.exists()


def test_a_fingerspelling_card_has_the_score(tmp_path):
    manifest = dactylo.export("builtin", out=tmp_path / "m", slim=True).path / "dactylo.json"
    validation = {"validation": {"score": 0.75, "exact": 0.5}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | validation))
    dactylo.export(tmp_path / "m", out=tmp_path / "slim", slim=True)
    results = ModelCard.load(tmp_path / "slim" / "README.md").data.eval_results
    assert {each.metric_type: each.metric_value for each in results} == validation["validation"]
