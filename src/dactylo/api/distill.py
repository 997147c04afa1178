"""`distill`: train a small, fast student on a text model's scores."""

from dataclasses import dataclass
from operator import eq
from pathlib import Path
from statistics import fmean
from typing import Unpack

from dactylo.api.load import find_model
from dactylo.api.train import check_inputs, report_run, warn_if_no_better_than_guessing
from dactylo.errors import DactyloError, require_extra
from dactylo.migrations import upgrade_student_rows
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.options import takes_options
from dactylo.progress import is_launched
from dactylo.tables.memory import TableSource
from dactylo.text.config import member_folders
from dactylo.text.data.seen import SeenTexts
from dactylo.text.data.training_data import (
    Sources,
    TrainingData,
    load_training_data,
    with_held_out_texts,
)
from dactylo.text.inference import Scorer, texts_per_second
from dactylo.text.metrics import compute_metrics
from dactylo.text.models.base import Regularization
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.training.config import (
    TextTrainingArguments,
)
from dactylo.training.overrides import check_overrides
from dactylo.training.results import TrainingResult
from dactylo.training.run import Run, locks_out_folder

STUDENT_BATCH_SIZE = 128


@dataclass(frozen=True)
class ModelFigures:
    """How good, fast and large one model is."""

    score: float | None
    """On the held-out rows, or None if no labelled row was new to the teacher."""
    speed: float
    """Texts scored per second, on this machine."""
    size: int
    """The bytes that inference needs: the graph, the tokenizer and the manifest."""


@dataclass(frozen=True, kw_only=True)
class Distillation(TrainingResult):
    """A student's training run, with the student beside its teacher."""

    student: ModelFigures
    teacher: ModelFigures
    measure: str
    """What `score` is: `f1` in a binary task, and else `macro_f1`."""
    rows: int
    """The number of held-out rows."""
    agreement: float | None
    """The share of those that get exactly the same labels from both, or None if there are none."""


@takes_options
@locks_out_folder
def distill(
    model: str | Path,
    data: TableSource | None = None,
    *,
    out: str | Path,
    unlabelled: TableSource | None = None,
    batch_size: int = STUDENT_BATCH_SIZE,
    **options: Unpack[TextTrainingArguments],
) -> Distillation:
    """Train a small, fast student of the text model `model`, into the model folder `out`.

    The teacher may be an ensemble or a slim folder. `data` is a table of texts, with labels or
    without, and `unlabelled` holds more texts. See `docs/distilling.md`.
    """
    if data is None and unlabelled is None:
        raise DactyloError("Give a table of texts for the student to learn from.")
    if is_launched():
        raise DactyloError("A student is too small to gain from a launcher. Run one process.")
    source = find_model(model)
    teacher = Scorer.load(source)
    check_inputs(out, data, valid := options["valid"], unlabelled)
    run = Run.open(out, batch_size, options, [source, data, unlabelled])
    configs = StudentArchitecture, Regularization  # the teacher's scores are smooth already
    check_overrides(run.options.overrides, "a student", *configs, without=["label_smoothing"])
    require_extra("train", "Distilling")
    seen = SeenTexts.read(source)
    sources = Sources(data, valid, None, unlabelled, teacher.manifest, keeps_labels=True, seen=seen)
    # With the teacher's seed, its own table is split as it was before.
    seed = member_folders(source)[0].read(Manifest).training.get("seed", run.options.seed)
    rows = load_training_data(sources, options, run.options.model_copy(update={"seed": seed}))
    rows, share = upgrade_student_rows(run.stored_plan(), rows, run.options.valid_share)
    rows, held_out = with_held_out_texts(rows, share)
    from dactylo.text.distill.run import run_distillation

    with run.tracker.running({"backbone": "student"}):
        result = report_run(run, *run_distillation(source, rows, held_out, run))
    warn_if_no_better_than_guessing(result)
    return _beside_teacher(result, source, teacher, rows, held_out)


def _beside_teacher(
    result: TrainingResult,
    source: ModelFolder,
    teacher: Scorer,
    rows: TrainingData,
    held_out: list[str],
) -> Distillation:
    def measure(folder: ModelFolder, model: Scorer) -> tuple[ModelFigures, list[list[str]]]:
        rule, score = model.manifest, None
        chosen = (rule.choose(model(chunk)) for chunk in model.chunks(held_out))
        given = [labels for each in chosen for labels in rule.names(each)]
        if rows.valid:
            truth = (example.labels for example in rows.valid)
            score = compute_metrics(zip(truth, given, strict=True), rule.positive).score
        speed = texts_per_second(model, rows.texts)
        return ModelFigures(score, speed, _inference_bytes(folder)), given

    folder = ModelFolder(result.folder)
    student_figures, student_labels = measure(folder, Scorer.load(folder))
    teacher_figures, teacher_labels = measure(source, teacher)
    return Distillation(
        **vars(result),
        student=student_figures,
        teacher=teacher_figures,
        measure="f1" if teacher.manifest.positive else "macro_f1",
        rows=len(held_out),
        agreement=fmean(map(eq, student_labels, teacher_labels)) if held_out else None,
    )


def _inference_bytes(folder: ModelFolder) -> int:
    files = {
        path
        for each in member_folders(folder)
        for path in (each.graph, each.tokenizer, each.manifest)
    }
    return sum(path.stat().st_size for path in files | {folder.manifest})
