"""A whole distillation: from a teacher and some texts to the student's model folder."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from safetensors.torch import save

from dactylo.errors import logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.decide import DecisionRule
from dactylo.text.distill.student import (
    CONTINUATION,
    POOLING,
    DistillationTask,
    TrainingStudent,
    principal_components,
    student_tokenizer,
)
from dactylo.text.distill.teacher import Teacher, TeacherOutputs, synthetic_texts, teacher_targets
from dactylo.text.export import calibrate
from dactylo.text.inference import Network
from dactylo.text.models.model import TextModel
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.word_vocabulary import tokens_by_id
from dactylo.text.network import load_model
from dactylo.text.results import TextEvaluation
from dactylo.text.train.fine_tune import with_default_budget
from dactylo.text.train.fit import fit_centroids
from dactylo.text.train.package import Exported, export_model
from dactylo.training.config import TrainingConfig, default_epochs
from dactylo.training.results import TrainingResult, history_lines, read_history
from dactylo.training.run import Identity, Run, check_same_run
from dactylo.training.trainer import set_up, train

_LR = 5e-3
_WINDOW = 256
_EPOCHS = 6
_MIN_STEPS = 1000
_TEACHER_TIME_SHARE = 0.6
"""The share of the run's `minutes` by whose end the teacher stops scoring."""


def run_distillation(
    source: ModelFolder, data: TrainingData, held_out: Sequence[str], run: Run
) -> tuple[TrainingResult, TextEvaluation | None]:
    """Train a student of the model in `source`, and write it. Also return its evaluation.

    `held_out` holds the texts of `data.valid`, or unlabelled ones in their place.
    """
    hardware, options, folder = set_up(run), run.options, run.folder
    logger.info(
        f"Distilling on {pluralize(len(data.train), 'labelled row')} and "
        f"{pluralize(len(data.unlabelled), 'unlabelled text')}. {len(held_out):,} are held out."
    )
    has_rare_words = run.stored_plan().get("has_rare_words", False)
    teacher = Teacher(source, has_rare_words)
    texts = [each.text for each in data.train] + data.unlabelled
    tokenizer = student_tokenizer(texts, teacher.tokenizers, has_rare_words)
    words = [token.removeprefix(CONTINUATION) for token in tokens_by_id(tokenizer)]
    # Always from the graph: a run that resumes on another device must find the same axes.
    tokens = principal_components(torch.from_numpy(teacher(words).vectors).float())
    architecture = StudentArchitecture(vocab_size=len(words)).overridden(options.overrides)
    manifest = _manifest(source, data, architecture)

    synthesize = partial(
        synthetic_texts, tokenizer, tokens[:, : architecture.embedding_width], options.seed
    )
    deadline = run.started + 60 * _TEACHER_TIME_SHARE * (options.minutes or math.inf)
    with teacher.on_device(hardware.device):
        stand_ins = teacher([] if data.valid else held_out)
        targets = teacher_targets(teacher, data, synthesize, options.seed, deadline)

    student = TrainingStudent(architecture, len(manifest.labels), tokens, teacher.width)
    rates = torch.from_numpy(targets.scores.mean(axis=0)).clamp(1e-6, 1 - 1e-6)
    student.set_head(student.head.weight, rates.logit() if manifest.multi_label else rates.log())
    windower = Windower(tokenizer, manifest.window)
    validated = replace(data, rule=manifest, valid=data.valid or stand_ins.examples)
    identity = _identity(source, data, has_rare_words)
    task = DistillationTask(student, validated, windower, options, identity, targets)
    epochs = default_epochs(task.steps_per_epoch, _EPOCHS, _MIN_STEPS)
    config = with_default_budget(options, epochs, task.steps_per_epoch, _LR)
    if run.resume and folder.manifest.is_file() and not folder.checkpoint.is_file():
        model, result = _finished_run(folder, config, task)
    else:
        result = train(task, config, hardware.device, folder, run.resume, run.seconds, run.tracker)
        model = student.finished()

    real = task.examples[: len(task.examples) - targets.synthetic]
    model.centroids = fit_centroids(model, windower, manifest, real, options.seed)
    record = result.record(config, data.name, task.identity)
    record |= {"teacher": source.name, "synthetic_texts": targets.synthetic}
    manifest = manifest.model_copy(update={"training": record, "has_rare_words": has_rare_words})
    exported = export_model(model, windower, manifest, data, needs_validation=False)
    if stand_ins.examples:
        exported = _calibrated_to_teacher(exported, windower, stand_ins)
    manifest, graph, evaluation = exported
    weights, history = save(model.state_dict()), history_lines(result.history)
    folder.finish(
        manifest, graph, weights, tokenizer.to_str(), history, data.seen_record(data.unlabelled)
    )
    return replace(result, validation=manifest.validation), evaluation


def _manifest(
    source: ModelFolder, data: TrainingData, architecture: StudentArchitecture
) -> TextManifest:
    """Describe the student. It learns calibrated scores, so the teacher's thresholds suit it."""
    inherited = set(DecisionRule.model_fields) - {"scale", "shifts", "precision_curves"}
    return TextManifest(
        **source.read(ClassifierManifest).model_dump(include=inherited),
        columns=data.columns,
        backbone="student",
        window=_WINDOW,
        pooling=POOLING,
        architecture=architecture,
    )


def _finished_run(
    folder: ModelFolder, config: TrainingConfig, task: DistillationTask
) -> tuple[TextModel, TrainingResult]:
    """Load this same run from its folder. The trainer cannot, as it lacks the training parts."""
    check_same_run(folder, config, task.identity)
    logger.info("This run had finished training.")
    history = tuple(read_history(folder))
    return load_model(folder), TrainingResult(folder.path, history, history[-1], {})


def _identity(source: ModelFolder, data: TrainingData, has_rare_words: bool) -> Identity:
    """Hash the teacher and the unlabelled texts, which a resumed run must have."""
    digest = hashlib.sha256(ascii(data.unlabelled).encode())
    for member in member_folders(source):
        digest.update(member.graph.read_bytes())
    plan = {"has_rare_words": has_rare_words}
    return Identity(
        data=data.fingerprint, start=digest.hexdigest(), plan=plan, is_derived=data.is_derived
    )


def _calibrated_to_teacher(
    exported: Exported, windower: Windower, held_out: TeacherOutputs
) -> Exported:
    """Fit the calibration to the teacher's scores, and the thresholds to its labels.

    Metrics and precision curves would only measure agreement, and so none is stored.
    """
    manifest, graph, _ = exported
    texts = windower([example.text for example in held_out.examples])
    outputs = Network(graph, manifest.architecture)(texts)
    manifest, _ = calibrate(manifest, outputs, held_out.examples, held_out.scores)
    return Exported(manifest.model_copy(update={"validation": {}, "precision_curves": ()}), graph)
