import json
import random
import shutil
from pathlib import Path

import onnx
import pytest

import dactylo
from dactylo import DactyloError
from tests.helpers import refusal, run
from tests.text.helpers import CLUES, labelled, narrow_scratch, sentence, tiny_backbone, write_csv
from tests.training.helpers import stopped_in_second_epoch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]

FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "albert", "gpt2", "bart", "electra"]
TICKETS = Path(__file__).parents[2] / "examples" / "synthetic-tickets.csv"
XL = Path(__file__).parents[1] / "text" / "models" / "xl_reference" / "like_wt103"


def manifest(folder):
    return json.loads((folder / "dactylo.json").read_text())


def assert_batches_change_nothing(model, texts):
    for text, together in zip(texts, model.classify(texts), strict=True):
        assert together.scores == pytest.approx(model.classify(text)[0].scores, abs=1e-4)


def assert_runs_in_int8(folder):
    """Check that the large matrices are really stored in 8 bits, and not only called so."""
    tensors = onnx.load(folder / "model.onnx").graph.initializer
    large = [each.data_type for each in tensors if len(each.dims) == 2 and min(each.dims) >= 48]
    assert set(large) == {onnx.TensorProto.INT8}


@pytest.mark.parametrize("family", [*FAMILIES, "transformer-xl"])
def test_each_family_trains_saves_exports_and_classifies(tmp_path, family):
    backbone = tiny_backbone(tmp_path / "b", family) if family in FAMILIES else family
    table = write_csv(tmp_path / "t.csv", labelled(240))
    dactylo.train_text(table, out=tmp_path / "m", backbone=backbone, epochs=12, lr=3e-3)
    assert manifest(tmp_path / "m")["pooling"] == ("last" if family == "gpt2" else "mean")
    assert str(tmp_path) not in (tmp_path / "m" / "dactylo.json").read_text()

    assert_runs_in_int8(tmp_path / "m")

    shutil.rmtree(tmp_path / "b", ignore_errors=True)  # a model folder needs nothing else
    dactylo.export(tmp_path / "m", out=tmp_path / "again", precision="fp16")
    test = write_csv(tmp_path / "test.csv", labelled(60, seed=1))
    for model in dactylo.load(tmp_path / "m"), dactylo.load(tmp_path / "again"):
        assert dactylo.evaluate(model, test).accuracy > 0.9
        assert_batches_change_nothing(model, ["pear", "a </s> saw </s>", "so " * 700, "we it was"])


def test_real_minilm_learns_from_sixty_rows_with_no_flag_but_the_length(tmp_path):
    result = run("train", "text", TICKETS, "--out", tmp_path / "m", "--epochs", 2)
    assert "Always guessing the commonest label" in result.stdout
    assert "Validating on 6." in result.stderr
    assert "Epoch 2" in result.stderr
    dactylo.export(tmp_path / "m", out=tmp_path / "int8", precision="int8")
    texts = ["You billed me too much", "Nothing came in the post", "I can't log in to my profile"]
    for name in "m", "int8":
        model = dactylo.load(tmp_path / name)
        assert [each.label for each in model.classify(texts)] == ["billing", "delivery", "account"]
        assert_batches_change_nothing(model, texts)
    sizes = [
        (tmp_path / "int8" / name).stat().st_size for name in ("model.onnx", "model.safetensors")
    ]
    assert sizes[0] < sizes[1] / 3


@pytest.mark.usefixtures("real_exporter")
def test_transformer_xl_starts_from_a_folder(tmp_path):
    rows = [(f"w{n % 9} w{n // 9 % 9} w{20 + n % 2}", "ab"[n % 2]) for n in range(162)]
    table = write_csv(tmp_path / "t.csv", rows)
    dactylo.train_text(table, out=tmp_path / "m", backbone=XL, epochs=10, lr=0.01)
    assert [r.label for r in dactylo.load(tmp_path / "m").classify(["w3 w20", "w3 w21"])] == [*"ab"]


@pytest.mark.usefixtures("untraced")
def test_the_only_clue_is_found_at_the_end_of_a_long_text(tmp_path):
    rng = random.Random(0)

    def text(length, label):
        return f"{sentence(rng, length=length)} {rng.choice(CLUES[label])}"

    # The short texts teach the clues, and the long ones which window to heed.
    rows = [(text(rng.choice([3, 10, 30, 150]), label), label) for label in list(CLUES) * 80]
    table = write_csv(tmp_path / "t.csv", rows)
    dactylo.train_text(table, out=tmp_path / "m", epochs=8, lr=3e-3, **narrow_scratch(tmp_path))
    # Fifty windows: a plain mean would drown the one that matters.
    results = dactylo.load(tmp_path / "m").classify([text(600, label) for label in CLUES])
    assert [each.label for each in results] == list(CLUES)
    assert min(each.confidence for each in results) > 0.8


@pytest.mark.usefixtures("untraced")
def test_several_labels_are_learned_with_a_threshold_each(tmp_path):
    rng = random.Random(0)
    chosen = [rng.sample(list(CLUES), rng.randint(0, 2)) for _ in range(400)]
    rows = [(sentence(rng, *(rng.choice(CLUES[x]) for x in xs)), ";".join(xs)) for xs in chosen]
    table, out = write_csv(tmp_path / "t.csv", rows), tmp_path / "m"
    assert '--multi-label ";"' in refusal("train", "text", table, "--out", out, notes=2)
    dactylo.train_text(
        table, out=out, multi_label=";", epochs=10, lr=3e-3, **narrow_scratch(tmp_path)
    )
    assert set(manifest(out)["thresholds"]) == set(CLUES)

    printed = run("classify", out, "--json", "--text", "the apple saw", "--text", "we it was")
    both, neither = map(json.loads, printed.stdout.splitlines())
    assert (sorted(both["labels"]), neither["labels"]) == (["Fruit", "tool"], [])
    assert sum(both["scores"].values()) > 1.5
    assert json.loads(run("evaluate", out, table, "--json").stdout)["macro_f1"] > 0.95


def test_a_binary_model_stores_its_threshold_and_export_tunes_it_again(tmp_path):
    rows = [(text, int(label == "tool")) for text, label in labelled(300)]
    table, out = write_csv(tmp_path / "t.csv", rows), tmp_path / "m"
    result = dactylo.train_text(table, out=out, epochs=8, lr=3e-3, **narrow_scratch(tmp_path))
    stored = manifest(out)
    assert (stored["positive"], stored["precision"], result.validation["f1"]) == ("1", "int8", 1)
    model = dactylo.load(out)
    assert model.classify("the saw")[0].label == "1"
    assert model.classify("the pear", threshold=0)[0].label == "1"

    kept = run("export", out, "--format", "onnx", "--out", tmp_path / "a.onnx")
    assert "Kept the stored" in kept.stderr
    assert json.loads((tmp_path / "a.json").read_text())["thresholds"] == stored["thresholds"]
    assert (tmp_path / "a.tokenizer.json").read_bytes() == (out / "tokenizer.json").read_bytes()
    assert "--overwrite" in refusal("export", out, "--out", tmp_path / "a.onnx")

    everything = write_csv(tmp_path / "v.csv", [(text, 1) for text, _ in rows])
    dactylo.export(out, out=tmp_path / "b", precision="int8", valid=everything)
    assert dactylo.load(tmp_path / "b").classify("the pear")[0].label == "1"


def test_float32_is_kept_when_int8_is_worse(tmp_path, monkeypatch, caplog):
    def ruined(graph, *_):
        model = onnx.load_from_string(graph)
        (head,) = (each for each in model.graph.initializer if each.name == "head.weight")
        head.raw_data = bytes(len(head.raw_data))
        return model.SerializeToString()

    monkeypatch.setattr("dactylo.text.export.quantize", ruined)
    table = write_csv(tmp_path / "t.csv", labelled(300))
    caplog.set_level("INFO", "dactylo")
    dactylo.train_text(table, out=tmp_path / "m", epochs=8, lr=3e-3, **narrow_scratch(tmp_path))
    assert "Kept the float32 model" in caplog.text
    assert manifest(tmp_path / "m")["precision"] == "fp32"
    assert dactylo.evaluate(tmp_path / "m", table).accuracy > 0.9


@pytest.mark.usefixtures("untraced")
def test_a_resumed_run_writes_the_weights_of_an_unbroken_one(tmp_path):
    table = write_csv(tmp_path / "t.csv", labelled(90))
    options = {"backbone": tiny_backbone(tmp_path / "b", "bert"), "epochs": 3, "valid_share": 0}
    dactylo.train_text(table, out=tmp_path / "whole", **options)
    with stopped_in_second_epoch():
        dactylo.train_text(table, out=tmp_path / "m", **options)
    with pytest.raises(DactyloError, match="another starting point"):
        dactylo.train_text(table, out=tmp_path / "m", resume=True, pooling="first", **options)
    dactylo.train_text(table, out=tmp_path / "m", resume=True, **options)
    whole, resumed = (tmp_path / name / "model.safetensors" for name in ("whole", "m"))
    assert whole.read_bytes() == resumed.read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"backbone": "not a model"}, "short names are: minilm"),
        ({"backbone": "."}, "config.json"),
        ({"backbone": "b", "max_length": 39}, "takes 38 tokens"),
        ({"vectors": "t.csv"}, "`backbone='scratch'`"),
        ({"max_length": 2}, "8 or more"),
        ({"pooling": "max"}, "first, mean"),
        ({"encoding": "klingon"}, "`encoding`"),
    ],
)
def test_a_wrong_option_is_refused_before_training(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    tiny_backbone(tmp_path / "b", "roberta")
    with pytest.raises(DactyloError, match=cause):
        dactylo.train_text(write_csv(tmp_path / "t.csv", labelled(9)), out="m", **flags)
    assert not (tmp_path / "m").exists()


@pytest.mark.usefixtures("untraced")
def test_an_imbalanced_table_is_sampled_and_a_run_that_began_unsampled_goes_on_so(
    tmp_path, monkeypatch
):
    rows = labelled(2400, ["Fruit"] * 19 + ["tool"])
    options = {"backbone": tiny_backbone(tmp_path / "b", "bert"), "epochs": 2, "lr": 3e-3}
    sampled = dactylo.train_text(rows, out=tmp_path / "sampled", **options)
    with monkeypatch.context() as earlier_release, stopped_in_second_epoch():
        earlier_release.setattr("dactylo.text.train.plan.is_imbalanced", lambda _: False)
        dactylo.train_text(rows, out=tmp_path / "m", **options)
    whole = dactylo.train_text(rows, out=tmp_path / "m", resume=True, **options)
    assert sampled.history[-1].steps < whole.history[-1].steps / 3
    assert sampled.validation["f1"] > 0.9
