from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import dactylo
from dactylo import DactyloError
from dactylo.training.config import read_overrides
from tests.helpers import refusal, run, spelled, write_dataset
from tests.test_migrations import STORED
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training.helpers import without_export

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_scored_clips")]

TINY = {
    "small": {"width": 8, "stages": 1, "heads": 2},
    "seq2seq": {"width": 12, "heads": 2, "encoder_blocks": 1, "decoder_blocks": 1},
    "scratch": {"width": 8, "heads": 1, "inner": 8},
    "bert": {},
}
SHARED = ["dropout=0.5", "weight_decay=5", "max_grad_norm=1e-9", "ema_epochs=9"]
CHANGES = {
    "small": [*SHARED, "augmentation=none", "drop_path=0.5"],
    "seq2seq": [*SHARED[:2], "attention_dropout=0", "head_dropout=0", "label_smoothing=0"],
    "scratch": [*SHARED[:2], "word_dropout=0", "label_smoothing=0.5"],
    "bert": ["dropout=0"],
}


@pytest.fixture(scope="module")
def weights_after(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    write_dataset(data, [(w, 1, spelled(w, 0.2)) for w in ("ab", "ba")])

    @cache
    def train(name, *changes):
        out = tmp_path_factory.mktemp("m")
        options = {"out": out, "overrides": TINY[name] | (read_overrides(changes) or {})}
        options |= {"epochs": 3, "valid_share": 0, "batch_size": 1, "lr": 0.01}
        with without_export():
            if name in {"small", "seq2seq"}:
                dactylo.train_spelling(data, preset=name, **options)
            else:
                backbone = name if name == "scratch" else tiny_backbone(data / name, name)
                dactylo.train_text(labelled(3), backbone=backbone, **options)
        return torch.cat([each.flatten() for each in load_file(out / "model.safetensors").values()])

    return train


@pytest.mark.parametrize(("name", "change"), [(k, x) for k, each in CHANGES.items() for x in each])
def test_each_setting_changes_what_is_learned(weights_after, name, change):
    assert not torch.equal(weights_after(name), weights_after(name, change))


def test_a_setting_at_its_default_changes_nothing(weights_after):
    assert torch.equal(weights_after("small"), weights_after("small", "dropout=0.08"))


def test_flags_and_a_dict_give_the_same_values():
    flags = ["heads=2", "drop-path = .5", "body=true", "augmentation=none", "epsilon=1e-5"]
    values = {"heads": np.int64(2), "drop_path": 0.5, "body": True, "augmentation": "none"}
    assert repr(read_overrides(flags)) == repr(read_overrides(values | {"epsilon": 1e-5}))
    assert read_overrides("heads=2") == {"heads": 2}


@pytest.mark.usefixtures("untraced")
def test_they_are_stored_and_are_part_of_the_run(tmp_path):
    rows, out = labelled(60), tmp_path / "m"
    options = {"backbone": "scratch", "epochs": 1, "out": out, "resume": True}
    overrides = TINY["scratch"] | {"layers": 2, "weight_decay": 0}
    dactylo.train_text(rows, overrides=overrides, **options)
    model = dactylo.inspect(out)
    assert (model.training["overrides"], model.architecture["layers"]) == (overrides, 2)
    with pytest.raises(DactyloError, match="had `overrides` with width=8, heads=1, inner=8, lay"):
        dactylo.train_text(rows, overrides=overrides | {"weight_decay": 1}, **options)

    more = {"from_model": out, "out": tmp_path / "more", "epochs": 1}
    dactylo.train_text(labelled(120, seed=1), overrides={"dropout": 0.3}, **more)
    assert dactylo.inspect(tmp_path / "more").architecture == model.architecture | {"dropout": 0.3}


@pytest.mark.usefixtures("untraced")
def test_a_student_takes_them_too(tmp_path):
    teacher, table = STORED / "text", write_csv(tmp_path / "t.csv", [["a saw"]] * 9, ["text"])
    command = ["distill", teacher, table, "--out", tmp_path / "s", "--epochs", 1, "--set"]
    assert "a student has no setting" in refusal(*command, "label_smoothing=0")
    assert run(*command, "channels=8").exit_code == 0
    assert dactylo.inspect(tmp_path / "s").architecture["channels"] == 8


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("spelling --set depth=3", "no setting 'depth'. Choose from: width, stages, heads, kernel"),
        ("spelling --set label_smoothing=0", "small has no setting"),
        ("spelling --preset seq2seq --set splice_share=0.5", "seq2seq has no setting"),
        ("spelling --set kind=seq2seq", "has no setting"),
        ("spelling --set heads", "Write KEY=VALUE"),
        ("spelling --set lr=0.1", "use --lr"),
        ("spelling --set stages=0", "stages: Input should be greater than or equal to 1"),
        ("spelling --set stages=1.5", "valid integer"),
        ("spelling --set dropout=nan", "valid number"),
        ("spelling --set augmentation=heavy", "'none', 'light' or 'strong'"),
        ("spelling --set kernel=4", "should be odd"),
        ("spelling --set heads=5", "a multiple of 10"),
        ("spelling --set width=16 --width 32", "--width is given too"),
        ("spelling --from builtin --set heads=2", "keeps its 'heads'. Choose from: drop_path, "),
        ("text --set layers=2", "minilm has no setting 'layers'. Choose from: dropout, weight_"),
        ("text --set word_dropout=0.1", "has no setting"),
        ("text --backbone scratch --set words=9", "has no setting"),
        ("text --backbone scratch --set dropout=1", "less than 1"),
        ("text --backbone scratch --set width=8 --vectors t.csv", "--vectors sets the width"),
        ("text --backbone transformer-xl --set memory=0", "at least 1"),
        ("text --backbone tfidf --set weight_decay=0", "--epochs would fine-tune"),
        ("text --backbone scratch --set label_smoothing=0 --multi-label a", "several labels"),
        ("compare --backbone scratch minilm --set layers=2", "minilm has no setting"),
    ],
)
def test_a_wrong_or_idle_setting_is_refused(tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "t.csv", labelled(30))
    name, *flags = command.split()
    words = [name] if name == "compare" else ["train", name]
    with without_export():
        result = run(*words, "t.csv", "--out", "m", *flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "m").exists()
