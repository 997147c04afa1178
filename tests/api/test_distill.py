"""Students of tiny models, on synthetic texts in which one word tells the label."""

import json
import random
import shutil

import pytest

import dactylo
from dactylo import DactyloError
from tests.helpers import refusal, run
from tests.text.helpers import CLUES, labelled, sentence, write_csv
from tests.training.helpers import stopped_in_second_epoch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("blank_charts")]

QUICK = {"epochs": 3, "lr": 0.01}


@pytest.fixture(scope="module", autouse=True)
def few_synthetic_texts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dactylo.text.distill.teacher._COUNTS", [(0, 0), (100, 600)])
        yield


@pytest.fixture(scope="module")
def student(topics, tmp_path_factory):
    """The folder and the command's result, for a teacher's own table and some unlabelled texts."""
    folder = tmp_path_factory.mktemp("distill")
    (folder / "more.txt").write_text("\n".join(text for text, _ in labelled(60, seed=5)))
    arguments = [topics, topics.with_name("t.csv"), "--unlabelled", folder / "more.txt"]
    return folder / "m", run(
        "distill", *arguments, "--out", folder / "m", "--epochs", 3, "--lr", 0.01
    )


def manifest(folder):
    return json.loads((folder / "dactylo.json").read_text())


def altered(model, out, **fields):
    """A copy of a model, with other fields in its manifest."""
    shutil.copytree(model, out)
    (out / "dactylo.json").write_text(json.dumps(manifest(out) | fields))
    return out


def test_it_ends_by_printing_the_student_beside_its_teacher(student, topics):
    folder, result = student
    assert "270 labelled rows and 60 unlabelled texts" in result.stderr
    lines = {
        line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line.strip()
    }
    assert lines["Model"] == ["macro-F1", "Agreement", "Rows", "a", "second", "MB"]
    assert float(lines["Student"][0]) == pytest.approx(
        manifest(folder)["validation"]["score"], abs=1e-3
    )
    assert float(lines["Teacher"][0]) == pytest.approx(
        manifest(topics)["validation"]["score"], abs=1e-3
    )
    assert float(lines["Student"][1].rstrip("%")) > 90


def test_a_student_is_an_ordinary_model(student, topics, tmp_path):
    folder, test = student[0], write_csv(tmp_path / "test.csv", labelled(60, seed=1))
    stored = manifest(folder)
    assert (stored["precision"], stored["columns"]) == ("int8", manifest(topics)["columns"])
    assert stored["precision_curves"]
    assert stored["familiarity_quantiles"]
    assert "student of" in (folder / "report.html").read_text("utf-8")
    assert dactylo.inspect(folder).parameters > 0
    with pytest.raises(DactyloError, match="no attention"):
        dactylo.inspect_attention(folder, "a saw")

    dactylo.export(folder, out=tmp_path / "fp32")
    dactylo.ensemble([folder, topics], out=tmp_path / "both")
    dactylo.train_text(test, from_model=folder, out=tmp_path / "further")
    for model in folder, tmp_path / "fp32", tmp_path / "both", tmp_path / "further":
        assert dactylo.evaluate(model, test).accuracy > 0.9


def test_a_text_s_scores_do_not_depend_on_its_batch(student):
    model = dactylo.load(student[0])
    texts = ["pear", "☃", "so " * 700 + "saw", *(text for text, _ in labelled(300))]
    for text, together in zip(texts[:20], model.classify(texts)[:20], strict=True):
        assert together.scores == pytest.approx(model.classify(text)[0].scores, abs=1e-5)


@pytest.mark.usefixtures("untraced")
def test_a_slim_ensemble_teaches_from_unlabelled_texts_alone(student, topics, tmp_path):
    dactylo.ensemble([topics, student[0]], out=tmp_path / "both")
    dactylo.export(tmp_path / "both", out=tmp_path / "slim", slim=True)
    texts = [text for text, _ in labelled(300, seed=2)]
    result = dactylo.distill(tmp_path / "slim", texts, out=tmp_path / "m", **QUICK)
    assert (result.student.score, result.teacher.score, result.validation) == (None, None, {})
    assert result.agreement > 0.9
    assert dactylo.evaluate(tmp_path / "m", labelled(60, seed=1)).accuracy > 0.9
    with pytest.raises(DactyloError, match="needs a validation curve"):  # agreement is no precision
        dactylo.load(tmp_path / "m").classify("saw", target_precision=0.9)


@pytest.mark.usefixtures("untraced")
def test_a_multi_label_student_has_its_own_thresholds(topics, tmp_path):
    rng = random.Random(0)
    pairs = [rng.sample(sorted(CLUES), rng.randint(1, 2)) for _ in range(300)]
    rows = [
        (sentence(rng, *(rng.choice(CLUES[x]) for x in each)), "|".join(each)) for each in pairs
    ]
    teacher = altered(topics, tmp_path / "teacher", multi_label="|")
    result = dactylo.distill(teacher, rows, out=tmp_path / "m", **QUICK)
    assert set(manifest(tmp_path / "m")["thresholds"]) == set(CLUES)
    assert result.student.score > 0.8


def test_a_binary_student_of_a_character_model_reads_a_script_without_spaces(tmp_path):
    rng, letters = random.Random(0), "กขคงจฉชซ"

    def row(label):
        return "".join(rng.choices(letters, k=rng.randint(5, 60))) + "ฮา" * 2 * label, label

    rows = [row(number % 2) for number in range(240)]
    dactylo.train_text(rows, out=tmp_path / "teacher", backbone="tfidf", epochs=4)
    result = dactylo.distill(tmp_path / "teacher", rows, out=tmp_path / "m", **QUICK)
    assert (result.measure, list(manifest(tmp_path / "m")["thresholds"])) == ("f1", ["1"])
    assert dactylo.evaluate(tmp_path / "m", [row(number % 2) for number in range(60)]).f1 > 0.9


@pytest.mark.usefixtures("untraced")
def test_a_resumed_run_writes_the_weights_of_an_unbroken_one(topics, student, tmp_path):
    rows, options = labelled(90), QUICK | {"valid_share": 0}
    whole = dactylo.distill(topics, rows, out=tmp_path / "whole", **options)
    assert (whole.rows, whole.agreement) == (0, None)
    with stopped_in_second_epoch():
        dactylo.distill(topics, rows, out=tmp_path / "m", **options)
    with pytest.raises(DactyloError, match="another starting point"):
        dactylo.distill(student[0], rows, out=tmp_path / "m", resume=True, **options)
    dactylo.distill(topics, rows, out=tmp_path / "m", resume=True, **options)
    dactylo.distill(topics, rows, out=tmp_path / "m", resume=True, **options)  # now finished
    first, second = (
        (tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "m")
    )
    assert first == second


@pytest.mark.usefixtures("untraced")
def test_no_labelled_row_is_lost_when_the_teacher_runs_out_of_time(topics, tmp_path, caplog):
    rows = [*labelled(1500), ("we saw a tulip", "flower")]
    result = dactylo.distill(topics, rows, out=tmp_path / "m", minutes=1e-4)
    assert "never saw, such as 'flower'" in caplog.text
    assert "score only 1,024" in caplog.text
    assert manifest(result.folder)["labels"] == manifest(topics)["labels"]
    assert manifest(result.folder)["training"]["synthetic_texts"] == 0


def test_mistakes_are_refused_before_any_work(topics, tmp_path):
    table, out = topics.with_name("t.csv"), ["--out", tmp_path / "m"]
    assert "spelling model" in refusal("distill", "builtin", table, *out)
    assert "itself" in refusal("distill", topics, table, "--out", topics, "--overwrite")
    assert "Give a table" in refusal("distill", topics, *out)
    other = write_csv(tmp_path / "other.csv", [("a", "x"), ("b", "y")])
    assert "none of the model's" in refusal("distill", topics, other, *out, notes=1)
    (tmp_path / "blank.jsonl").write_text('{"text": " "}')
    assert "no text" in run("distill", topics, tmp_path / "blank.jsonl", *out).stderr
    shutil.copytree(topics, tmp_path / "taken")
    assert "--overwrite" in refusal("distill", topics, table, "--out", tmp_path / "taken")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("options", [{}, {"top": 2, "threshold": 0.9, "reject_unfamiliar": True}])
def test_a_table_written_in_blocks_holds_what_each_text_gets_alone(student, tmp_path, options):
    model = dactylo.load(student[0])
    model.scorer.chunk_size = 3
    texts = ["", " ", "", "=saw", "so", *(text for text, _ in labelled(9)), ""]
    model.write_labelled({"id": range(15), "text": texts}, tmp_path / "out.jsonl", **options)
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    for text, row, listed in zip(texts, rows, model.classify(texts, **options), strict=True):
        (alone,) = model.classify(text, **options)
        assert (row["text"], row["prediction"], listed.label) == (text, alone.label, alone.label)
        assert row["confidence"] == pytest.approx(alone.confidence, abs=1e-4)
        assert row.get("label_2") == (alone.top[1].label if alone.top else None)
