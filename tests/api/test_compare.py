"""A comparison, and ensembles of its models."""

import json
import os
import random
import shutil
import subprocess
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import dactylo
from dactylo.api.isolation import call_isolated
from dactylo.runtime import Session
from tests.browser import PHONE, cells
from tests.helpers import refusal, run
from tests.shortcuts import with_shortcuts
from tests.text.helpers import labelled, tiny_backbone, write_csv

pytestmark = pytest.mark.slow

TEXTS = ["the saw", "an otter was here", "drill " * 300]


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    """A new process takes seconds to import torch, so only the test of isolation starts one."""
    with patch("dactylo.api.compare.call_isolated", lambda call: call()):
        yield


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """The command's arguments and result, on two labels of which a tenth are wrong."""
    folder, rng = tmp_path_factory.mktemp("compare"), random.Random(0)
    rows = [(t, "yes" if (x == "tool") != (rng.random() < 0.1) else "no") for t, x in labelled(600)]
    (folder / "broken").mkdir()
    backbones = [folder / "broken", tiny_backbone(folder / "tiny", "bert")]
    arguments = ["compare", write_csv(folder / "t.csv", rows), "--out", folder / "out"]
    arguments += ["--epochs", 4, "--lr", 0.003, "--backbone", *backbones]
    return folder / "out", arguments, run(*arguments, "--json")


@pytest.fixture(scope="module")
def members(compared):
    return [compared[0] / "tiny", compared[0] / "tfidf"]


@pytest.fixture(scope="module")
def joined(compared, members):
    out = compared[0].with_name("joined")
    return dactylo.ensemble(members, out=out, valid=compared[0] / "held-out.jsonl")


def altered(model, out, **fields):
    shutil.copytree(model, out)
    manifest = json.loads((out / "dactylo.json").read_text())
    (out / "dactylo.json").write_text(json.dumps(manifest | {"shifts": {}} | fields))
    return out


def scores(model):
    return np.array([[each.scores["yes"]] for each in dactylo.load(model).classify(TEXTS)])


def test_a_failure_stops_nothing_and_every_model_is_kept_with_its_score(compared):
    out, _, result = compared
    figures = json.loads(result.stdout)
    assert result.exit_code == 2
    assert list(figures["failures"]) == ["broken"]
    assert {model["name"] for model in figures["models"]} == {"tiny", "tfidf"}
    for model in figures["models"]:
        own = dactylo.evaluate(dactylo.load(out / model["name"]), out / "held-out.jsonl")
        assert (own.f1, list(own.intervals["f1"])) == (model["score"], model["interval"])
        assert own.f1 > figures["guessed"] + 0.1


def test_the_page_has_the_table_and_both_plots(chromium, compared):
    page = chromium(viewport=PHONE).open_file(compared[0] / "report.html")
    models = json.loads(compared[2].stdout)["models"]
    assert [row[1] for row in cells(page, "#answer")] == [f"{m['score']:.3f}" for m in models]
    assert page.locator("#costs svg").count() == 2
    assert "broken failed" in page.inner_text("#answer")
    epochs = {each["name"]: each["epochs"] for each in models}
    assert epochs["tiny"] == 4 < epochs["tfidf"]
    assert f"{epochs['tfidf']} epochs" in page.inner_text("#models")
    page.get_by_role("link", name="tfidf").click()
    assert "Stored threshold" in page.text_content("#scores")


def test_a_rerun_skips_what_is_finished_and_refuses_other_settings(compared):
    out, arguments, first = compared
    written = (out / "tiny" / "model.onnx").stat().st_mtime_ns
    assert run(*arguments, "--json").stdout == first.stdout
    assert (out / "tiny" / "model.onnx").stat().st_mtime_ns == written
    assert run(*arguments, "--json", "--overwrite", "--resume").stdout == first.stdout
    assert "is tiny" in refusal(*arguments[:-1], "elsewhere/tiny", notes=1)
    assert "had --seed 0" in refusal(*arguments, "--seed", 1, notes=1)
    assert "--valid" in refusal(*arguments, "--valid-share", 0, notes=1)


def test_the_page_of_a_stopped_comparison_names_what_is_unfinished(compared, tmp_path):
    out, arguments = shutil.copytree(compared[0], tmp_path / "out"), compared[1]
    with patch("dactylo.api.compare.call_isolated", side_effect=KeyboardInterrupt):
        run(*arguments, "--out", out)
    assert "broken has not finished" in (out / "report.html").read_text("utf-8")
    assert json.loads(compared[2].stdout)["unfinished"] == []


def test_a_backbone_whose_process_is_killed_ends_no_other(monkeypatch, tmp_path, shared_traces):
    def kill_the_first(call):
        is_first = call.args[1].backbone == "tfidf"
        whole = partial(with_shortcuts, shared_traces, call)
        return call_isolated(partial(os._exit, 137) if is_first else whole)

    monkeypatch.setattr("dactylo.api.compare.call_isolated", kill_the_first)
    table = write_csv(tmp_path / "t.csv", labelled(90))
    result = dactylo.compare(table, out=tmp_path / "out", backbones=["scratch"], epochs=1)
    assert [model.name for model in result.models] == ["scratch"]
    assert "status 137" in result.failures["tfidf"]
    assert "memory" in result.failures["tfidf"]


def test_an_ensemble_averages_its_members_and_has_its_own_threshold(compared, members, joined):
    assert scores(joined.folder) == pytest.approx(np.mean([scores(m) for m in members], axis=0))
    again = dactylo.evaluate(joined.folder, compared[0] / "held-out.jsonl")
    assert (again.f1, again.stored) == (joined.validation.f1, joined.validation.stored)
    assert dactylo.inspect(joined.folder).size == sum(dactylo.inspect(m).size for m in members)
    assert "averages the scores" in (joined.folder / "report.html").read_text("utf-8")

    everything = write_csv(compared[0].with_name("yes.csv"), [(t, "yes") for t, _ in labelled(90)])
    eager = dactylo.ensemble(members, out=compared[0].with_name("eager"), valid=everything)
    assert dactylo.load(eager.folder).classify("the pear")[0].label == "yes"


def test_without_rows_the_thresholds_are_averaged_and_no_torch_is_needed(members, tmp_path):
    other = altered(
        members[1], tmp_path / "b", labels=["NO", "Yes"], positive="NO", thresholds={"NO": 0.9}
    )
    program = "import sys; sys.modules.update(torch=None); import dactylo.__main__"
    command = [
        sys.executable,
        "-c",
        program,
        "ensemble",
        members[0],
        other,
        "--out",
        tmp_path / "e",
    ]
    assert "Kept the stored" in subprocess.run(command, capture_output=True, text=True).stderr
    shutil.rmtree(other)
    stored = dactylo.load(members[0]).manifest.thresholds["yes"]
    thresholds = dactylo.load(tmp_path / "e").manifest.thresholds
    assert thresholds == pytest.approx({"yes": (stored + 0.1) / 2})


def test_an_ensemble_exports_to_a_folder_and_to_one_graph(compared, joined, tmp_path):
    valid = compared[0] / "held-out.jsonl"
    dactylo.export(joined.folder, out=tmp_path / "half", precision="fp16", valid=valid)
    assert scores(tmp_path / "half") == pytest.approx(scores(joined.folder), abs=0.05)

    dactylo.export(joined.folder, out=tmp_path / "e.onnx", precision="fp16")
    both, fed, alone = Session((tmp_path / "e.onnx").read_bytes()), {}, []
    for number in 1, 2:
        ids = np.arange(4 + 3 * number)[None]
        own = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        fed |= {f"{number}/{name}": value for name, value in own.items()}
        graph = tmp_path / "half" / "members" / str(number) / "model.onnx"
        alone += Session(graph.read_bytes()).run(["logits"], own)
        assert (tmp_path / f"e.{number}.tokenizer.json").is_file()
    np.testing.assert_allclose(both.run(["1/logits", "2/logits"], fed), alone, atol=1e-5)


def test_only_members_with_attention_are_drawn(joined, members):
    assert [each.model for each in dactylo.inspect_attention(joined.folder, "a saw")] == ["tiny"]
    with pytest.raises(dactylo.DactyloError, match="no attention"):
        dactylo.inspect_attention(members[1], "a saw")


def test_what_cannot_be_joined_is_refused_by_name(members, joined, tmp_path):
    other = altered(members[1], tmp_path / "b", labels=["nay", "yes"])
    several = altered(members[1], tmp_path / "c", multi_label="|", positive=None)
    out = ["--out", tmp_path / "e"]
    assert "only tiny has 'no', and only b has 'nay'" in refusal(
        "ensemble", members[0], other, *out
    )
    assert "c gives a text several" in refusal("ensemble", members[0], several, *out)
    assert "two or more" in refusal("ensemble", members[0], *out)
    assert "spelling model" in refusal("ensemble", members[0], "builtin", *out)
    assert "itself" in refusal("ensemble", *members, "--out", members[0], "--overwrite")
    inner = joined.folder / "members" / "1"
    assert "overlaps" in refusal("ensemble", inner, inner, "--out", joined.folder, "--overwrite")
    assert not (tmp_path / "e").exists()


def test_a_smaller_ensemble_leaves_nothing_of_the_one_it_replaces(members, joined, tmp_path):
    larger = dactylo.ensemble([joined.folder, members[0]], out=tmp_path)
    assert larger.members == ("tiny", "tfidf", "tiny")
    dactylo.ensemble(members, out=tmp_path, overwrite=True)
    assert sorted(path.name for path in (tmp_path / "members").iterdir()) == ["1", "2"]


def test_backbones_whose_folders_differ_only_in_case_are_refused(tmp_path):
    backbones = ["--backbone", "one/Model", "two/model"]
    assert "share the folder" in refusal("compare", "t.csv", "--out", tmp_path, *backbones)
