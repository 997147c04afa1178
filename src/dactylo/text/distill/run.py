"""A whole distillation: from a teacher and some texts to the student's model folder."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from safetensors.torch import save

from dactylo.errors import logger, pluralize
from dactylo.exporting.onnx import check_exporter
from dactylo.modeldir import ModelFolder
from dactylo.text.calibration import DecisionRule
from dactylo.text.config import TextManifest, member_folders
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.distill.augmentation import synthetic_texts
from dactylo.text.distill.embeddings import token_embeddings
from dactylo.text.distill.targets import TeacherLabelled, label_with_teacher, teacher_targets
from dactylo.text.distill.task import DistillationTask
from dactylo.text.distill.vocabulary import CONTINUATION, student_tokenizer, tokens_by_id
from dactylo.text.export import calibrate
from dactylo.text.inference import Network, Scorer, load_windower
from dactylo.text.models.model import Backbone, Regularization, TextModel
from dactylo.text.models.student.config import StudentArchitecture
from dactylo.text.models.student.model import StudentEncoder
from dactylo.text.results import TextEvaluation
from dactylo.text.train import finish
from dactylo.text.train.budget import default_epochs, with_default_budget
from dactylo.text.train.fingerprint import Origin
from dactylo.training.config import TrainingOptions
from dactylo.training.devices import choose_device
from dactylo.training.results import TrainingResult, history_lines
from dactylo.training.trainer import train

_LR = 3e-3
_WINDOW = 256
_EPOCHS = 4
_MIN_STEPS = 1000
_TEACHER_TIME_SHARE = 0.6
"""The share of the run's `minutes` by whose end the teacher stops scoring."""
_REGULARIZATION = Regularization(weight_decay=0.01, ema_epochs=0, word_dropout=0)


def run_distillation(
    source: ModelFolder,
    teacher: Scorer,
    data: TrainingData,
    held_out: Sequence[str],
    options: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
    started: float,
) -> tuple[TrainingResult, TextEvaluation | None]:
    """Train a student of `teacher`, the model in `source`, and write it to `folder`.

    `held_out` holds the texts of `data.valid`, or unlabelled ones in their place. The other
    arguments and the results are as for `run_training`.
    """
    device_choice = choose_device(device)
    check_exporter()
    torch.manual_seed(options.seed)
    logger.info(
        f"Distilling on {pluralize(len(data.train), 'labelled row')} and "
        f"{pluralize(len(data.unlabelled), 'unlabelled text')}. {len(held_out):,} are held out."
    )
    backbone, embeddings = _student_backbone(
        source, [each.text for each in data.train] + data.unlabelled
    )
    manifest = _manifest(teacher, data, backbone)
    windower = Windower(backbone.tokenizer, backbone.window)

    stand_ins = label_with_teacher(teacher, [] if data.valid else held_out)
    synthesize = partial(synthetic_texts, backbone.tokenizer, embeddings, options.seed)
    deadline = started + 60 * _TEACHER_TIME_SHARE * (options.minutes or math.inf)
    targets = teacher_targets(teacher, data, synthesize, options.seed, deadline)

    model = TextModel(backbone.encoder, backbone.pooling, len(manifest.labels))
    rates = torch.from_numpy(targets.scores.mean(axis=0)).clamp(1e-6, 1 - 1e-6)
    model.set_head(model.head.weight, rates.logit() if manifest.multi_label else rates.log())
    validated = replace(data, rule=manifest, valid=data.valid or stand_ins.examples)
    task = DistillationTask(
        model, backbone, validated, windower, options, _origin(source, data), targets
    )
    epochs = default_epochs(task.steps_per_epoch, _EPOCHS, _MIN_STEPS)
    config = with_default_budget(options, epochs, task.steps_per_epoch, backbone.lr)
    result = train(task, config, device_choice, folder, resume, time.monotonic() - started)

    real = task.examples[: len(task.examples) - targets.synthetic]
    model.centroids = finish.fit_centroids(model, windower, manifest, real, options.seed)
    record = result.record(config, data.name, task.fingerprint)
    record |= {"teacher": source.name, "synthetic_texts": targets.synthetic}
    manifest = manifest.model_copy(update={"training": record})
    exported = finish.export_model(model, windower, manifest, data, needs_validation=False)
    if stand_ins.examples:
        exported = _calibrated_to_teacher(exported, windower, stand_ins)
    manifest, graph, evaluation = exported
    weights, tokenizer = save(model.state_dict()), windower.tokenizer.to_str()
    folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
    return replace(result, validation=manifest.validation), evaluation


def _student_backbone(source: ModelFolder, texts: Sequence[str]) -> tuple[Backbone, torch.Tensor]:
    """Build the untrained student, and also return its embeddings, `[tokens, width]`."""
    members = member_folders(source)
    windowers = [load_windower(each, each.read(TextManifest).window) for each in members]
    tokenizer = student_tokenizer(texts, [each.tokenizer for each in windowers])
    words = [token.removeprefix(CONTINUATION) for token in tokens_by_id(tokenizer)]
    architecture = StudentArchitecture(vocab_size=len(words))
    embeddings = token_embeddings(members, words, architecture.embedding_width)
    encoder = StudentEncoder(architecture)
    encoder.embeddings.load_state_dict({"weight": embeddings})
    backbone = Backbone(
        "student",
        architecture,
        encoder,
        tokenizer,
        pretrained=False,
        lr=_LR,
        window=_WINDOW,
        max_window=_WINDOW,
        pooling="first",  # of the one step that the encoder returns
        regularization=_REGULARIZATION,
    )
    return backbone, embeddings


def _manifest(teacher: Scorer, data: TrainingData, backbone: Backbone) -> TextManifest:
    """Describe the student. It learns calibrated scores, so the teacher's thresholds suit it."""
    rule = teacher.manifest.model_dump(include=set(DecisionRule.model_fields) - {"scale", "shifts"})
    return TextManifest(
        **rule,
        columns=data.columns,
        backbone=backbone.name,
        window=backbone.window,
        pooling=backbone.pooling,
        architecture=backbone.architecture,
    )


def _origin(source: ModelFolder, data: TrainingData) -> Origin:
    """Hash the teacher and the unlabelled texts, so that only the same run resumes."""
    digest = hashlib.sha256(ascii(data.unlabelled).encode())
    for member in member_folders(source):
        digest.update(member.graph.read_bytes())
    return Origin(digest.hexdigest())


def _calibrated_to_teacher(
    exported: finish.Exported, windower: Windower, held_out: TeacherLabelled
) -> finish.Exported:
    """Fit the calibration to the teacher's scores, and the thresholds to its labels.

    Metrics and precision curves would only measure agreement, and so none is stored.
    """
    manifest, graph, _ = exported
    texts = windower([example.text for example in held_out.examples])
    outputs = Network(graph, manifest.architecture)(texts)
    manifest, _ = calibrate(manifest, outputs, held_out.examples, held_out.scores)
    return finish.Exported(
        manifest.model_copy(update={"validation": {}, "precision_curves": ()}), graph
    )
