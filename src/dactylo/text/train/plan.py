"""Planning a run: its starting model, and whether it fits a head, fine-tunes, or both."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from dactylo.errors import DactyloError, abbreviate, arg, logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.runtime import Session
from dactylo.text.config import ModelOptions, TextManifest
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.export import trace_to_onnx
from dactylo.text.inference import load_windower
from dactylo.text.models.base import Backbone, Regularization
from dactylo.text.models.model import LinearEncoder, TextModel
from dactylo.text.models.registry import (
    DEFAULT_BACKBONE,
    check_readable,
    choose_backbone,
    load_backbone,
)
from dactylo.text.network import load_model
from dactylo.text.train.few_shot import max_frozen_rows
from dactylo.text.train.fine_tune import is_imbalanced
from dactylo.text.train.linear import MAX_LINEAR_LABELS, MAX_LINEAR_ROWS
from dactylo.training.config import TrainingOptions
from dactylo.training.overrides import Overrides, refuse_overrides
from dactylo.training.run import Identity, Run
from dactylo.training.trainer import Hardware, set_up

_FEW_ROWS_PER_LABEL = 20
_FEW_ROWS = 100
"""A table with fewer rows than either of these is small."""
_MIN_UNLABELLED = 20
"""Fewer unlabelled texts have no near neighbours to learn from."""
_ROWS_TO_KEEP_A_LABEL = 10
"""Fine-tuning would forget an old label with fewer rows, unless it never had many more."""
_MIN_SHARE_OF_LABELS = 0.9
"""The share of the old labels that must be among the held-out rows, to calibrate on them.

In fine-tuning, each label counts as much as its rows.
"""
_HASHED_WEIGHTS = 4096
"""The number of values that are hashed from the start of each frozen tensor."""


@dataclass(frozen=True)
class StartingModel:
    """A backbone with a new head, or a trained model."""

    backbone: Backbone
    model: TextModel
    manifest: TextManifest
    """Describes the model that the run will write."""
    earlier: TextManifest | None = None
    """The trained model's own manifest. `model` still has its labels."""
    earlier_name: str = ""
    weights_hash: str = ""

    @property
    def old_counts(self) -> dict[str, float]:
        """Map each label of the trained model to the rows that it had, or inf if unknown."""
        labels, centroids = self.earlier.labels if self.earlier else (), self.model.centroids
        counts = centroids.counts.tolist() if centroids else [math.inf] * len(labels)
        return dict(zip(labels, counts, strict=True))


class Stages(NamedTuple):
    """What a run does. Without `fits_frozen`, fine-tuning starts from a linear probe."""

    fits_frozen: bool = False
    fine_tunes: bool = True
    calibrates: bool = True
    """False if the held-out rows show too few of an earlier model's labels to calibrate it."""
    samples: bool = False
    """Whether fine-tuning skips most of the easy rows of imbalanced data."""
    holds_out: bool = True
    """False if it also trains on the rows that were held out unasked, and cross-validates."""


@dataclass(frozen=True)
class Plan:
    """All that `fit` needs."""

    run: Run
    hardware: Hardware
    data: TrainingData
    start: StartingModel
    windower: Windower
    stages: Stages
    identity: Identity


def plan_run(data: TrainingData, options: ModelOptions, run: Run) -> Plan:
    """Load the model to start from, choose the stages, and tell the user what they leave out."""
    hardware, stored = set_up(run), run.stored_plan()
    adapts = stored.get("adapts", True)  # whether defaults follow the texts and the checkpoint
    is_small = adapts and _suits_exact_fit(data, options)
    with hardware.processes.main_process_first():
        start = _load_start(data, options, run.options.overrides, adapts, is_small)
    if not (start.backbone.pretrained or data.train):
        raise DactyloError(
            "Only a pretrained backbone can learn from the labels' names. "
            f"Leave out {arg('backbone')}, or give labelled rows."
        )
    remedy = "Train a new model with" if start.earlier else "Use"
    check_readable(start.backbone, data.texts, remedy)
    if not start.backbone.pretrained:
        data, stages = (
            _without_unlabelled(data, "only a pretrained backbone learns from them"),
            Stages(),
        )
        if is_small and isinstance(start.model.encoder, LinearEncoder):
            fine_tunes = bool(options.always_fine_tune or run.options.epochs or run.options.lr)
            holds_out = fine_tunes or not data.is_default_split
            stages = Stages(fits_frozen=True, fine_tunes=fine_tunes, holds_out=holds_out)
    else:
        stored = stored if data.train else {}
        if options.always_fine_tune or not stored.get("fits_frozen", True):
            stages = Stages(samples=is_imbalanced(data.train))
        else:
            data, stages = _choose_stages(data, run.options, start.old_counts)
        stages = stages._replace(**{name: stored[name] for name in stored.keys() & Stages._fields})
    if not stages.fits_frozen:
        data = _without_unlabelled(data, "this run trains on labelled rows alone")
    elif start.backbone.pretrained and not start.earlier:
        start.model.normalize = True
        start = replace(start, manifest=start.manifest.model_copy(update={"normalize": True}))
    if not stages.holds_out:
        data = data.without_validation()
    _check_overrides_act(run.options.overrides, data, start, stages)
    _log_plan(data, stages)
    _check_exportable(start.model, start.manifest)
    identity = Identity(
        data=data.fingerprint,
        start=_hash_of_start(start, data, options.vectors),
        plan=stages._asdict() | {"adapts": adapts},
        is_derived=data.is_derived,
    )
    windower = Windower(start.backbone.tokenizer, start.manifest.window)
    return Plan(run, hardware, data, start, windower, stages, identity)


def _suits_exact_fit(data: TrainingData, options: ModelOptions) -> bool:
    """Return whether a linear backbone could be fitted to the table without gradient descent."""
    is_small = len(data.train) <= MAX_LINEAR_ROWS and len(data.rule.labels) <= MAX_LINEAR_LABELS
    return is_small and options.pooling in {None, "mean"}


def _choose_stages(
    data: TrainingData, options: TrainingOptions, old: Mapping[str, float]
) -> tuple[TrainingData, Stages]:
    """Choose a pretrained model's stages. Return them with the data that they can use.

    `old` maps the labels of a model that the run goes on from to the rows that each had.
    """
    examples = data.train + data.valid if data.is_default_split else data.train
    rows, num_labels = len(examples), len(data.rule.labels)
    counts = Counter(label for example in examples for label in example.labels)
    is_small = rows < max(_FEW_ROWS, _FEW_ROWS_PER_LABEL * num_labels)
    is_small &= rows <= max_frozen_rows(num_labels)
    scarce = [each for each in old if counts[each] < min(_ROWS_TO_KEEP_A_LABEL, old[each] / 2)]
    fine_tunes = bool(data.train) and not scarce and (not is_small or options.epochs is not None)
    if scarce:
        logger.info(
            "The backbone stays frozen, so that the model does not forget "
            f"{abbreviate(list(map(repr, scarce)))}, of which there are few rows here or none."
        )
    if not fine_tunes and (options.epochs or options.lr):
        hint = "" if scarce or not data.train else f" {arg('epochs')} would fine-tune the backbone."
        ignored = arg("epochs") if options.epochs else arg("lr")
        logger.warning(f"{ignored} has no effect, as only the head is fitted.{hint}")

    if data.rule.multi_label:
        data = _without_unlabelled(data, "a multi-label task cannot use them")
    elif len(data.unlabelled) < _MIN_UNLABELLED or (not is_small and len(data.unlabelled) < rows):
        data = _without_unlabelled(data, "they are too few to help")
    holds_out = fine_tunes or not data.is_default_split
    train, valid = (data.train, data.valid) if holds_out else (examples, [])
    adds_labels = 0 < len(old) < num_labels
    if old and not (train or data.unlabelled or adds_labels):
        raise DactyloError("There is nothing new to learn. Give rows, or list a new label.")
    if fine_tunes and not is_small:
        _warn_of_labels_without_rows(data, {*counts, *old})
    scored = valid if valid or fine_tunes else compress(train, data.seen.are_new(train))
    validated = {x for each in scored for x in each.labels if valid or counts[x] > 1}
    weights = {label: counts[label] if fine_tunes else 1 for label in old}
    covered = sum(weights[label] for label in validated & old.keys())
    return data, Stages(
        fits_frozen=is_small or not fine_tunes or adds_labels or bool(data.unlabelled),
        fine_tunes=fine_tunes,
        calibrates=covered >= _MIN_SHARE_OF_LABELS * sum(weights.values()),
        samples=fine_tunes and is_imbalanced(train),
        holds_out=holds_out,
    )


def _check_overrides_act(
    overrides: Overrides | None, data: TrainingData, start: StartingModel, stages: Stages
) -> None:
    if data.rule.multi_label:
        refuse_overrides(overrides, ["label_smoothing"], "a text may have several labels")
    if not stages.fine_tunes:
        hint = f". {arg('epochs')} would fine-tune the backbone" if data.train else ""
        names = ["dropout", *Regularization.setting_names()]
        refuse_overrides(overrides, names, "only the head is fitted" + hint * (not start.earlier))


def _log_plan(data: TrainingData, stages: Stages) -> None:
    if data.valid:
        validation = f"Validating on {len(data.valid):,}."
    elif not stages.fine_tunes and data.train:
        validation = "None is held out."
    else:
        validation = "Nothing is held out to calibrate on."
    finding = f", to find {data.rule.positive!r}" if data.rule.positive else ""
    logger.info(
        f"Training on {pluralize(len(data.train), 'row')} with {len(data.rule.labels):,} labels"
        f"{finding}. {validation}"
    )


def _hash_of_start(start: StartingModel, data: TrainingData, vectors: Path | None) -> str:
    """Hash the starting model, by what stays the same on other machines and library versions."""
    manifest = start.manifest
    choices = [manifest.backbone, manifest.window, manifest.pooling, manifest.labels]
    digest = hashlib.sha256(
        ascii([*choices, manifest.multi_label, vectors and vectors.stat().st_size]).encode()
    )
    # Trainable weights need no hash: a checkpoint holds them, and their shapes are checked.
    for weights in start.model.encoder.parameters():
        if not weights.requires_grad:
            digest.update(weights.flatten()[:_HASHED_WEIGHTS].numpy().tobytes())
    extras = [start.weights_hash, data.descriptions, data.unlabelled]
    if not any(extras):
        return digest.hexdigest()
    return f"{digest.hexdigest()}:{hashlib.sha256(ascii(extras).encode()).hexdigest()}"


def _warn_of_labels_without_rows(data: TrainingData, learned: set[str]) -> None:
    if missing := [repr(label) for label in data.rule.labels if label not in learned]:
        logger.warning(
            f"No row has {abbreviate(missing)}. Beside this many rows, a name counts for little. "
            f"Label some rows, or add such labels afterwards with {arg('from_model')}."
        )


def _without_unlabelled(data: TrainingData, reason: str) -> TrainingData:
    if data.unlabelled:
        logger.warning(f"Skipped {pluralize(len(data.unlabelled), 'unlabelled text')}: {reason}.")
    return replace(data, unlabelled=[])


def _load_start(
    data: TrainingData,
    options: ModelOptions,
    overrides: Overrides | None,
    adapts: bool,
    is_small: bool,
) -> StartingModel:
    if options.start:
        return _from_trained(data, options.start, overrides)
    name = options.backbone or (None if adapts else DEFAULT_BACKBONE)
    name = choose_backbone(name, data.texts + data.unlabelled)
    backbone = load_backbone(
        name, data.texts, options.vectors, len(data.rule.labels), is_small, overrides
    )
    if backbone.pooling == "first" and not adapts:
        backbone = replace(backbone, pooling="mean")
    window = options.max_length or backbone.window
    if window > backbone.max_window:
        raise DactyloError(
            f"{arg('max_length')} is {window:,}, and {backbone.name} takes "
            f"{backbone.max_window:,} tokens at once. "
            "Leave it out: longer texts are read in windows."
        )
    manifest = _manifest(data, backbone, window, options.pooling or backbone.pooling)
    model = TextModel(backbone.encoder, manifest.pooling, len(manifest.labels))
    return StartingModel(backbone, model, manifest)


def _from_trained(
    data: TrainingData, folder: ModelFolder, overrides: Overrides | None
) -> StartingModel:
    earlier, model = folder.read(TextManifest), load_model(folder, overrides)
    backbone = Backbone(
        earlier.backbone,
        earlier.architecture.overridden(overrides),
        model.encoder,
        load_windower(folder, earlier.window).tokenizer,
        pretrained=True,
        lr=earlier.training["lr"],
        window=earlier.window,
        max_window=earlier.window,
    )
    manifest = _manifest(data, backbone, earlier.window, earlier.pooling)
    manifest = manifest.model_copy(
        update={"normalize": earlier.normalize, "has_rare_words": earlier.has_rare_words}
    )
    _warn_of_limits(data, earlier, folder, has_centroids=model.centroids is not None)
    weights_hash = hashlib.sha256(folder.weights.read_bytes()).hexdigest()
    return StartingModel(backbone, model, manifest, earlier, folder.name, weights_hash)


def _manifest(data: TrainingData, backbone: Backbone, window: int, pooling: str) -> TextManifest:
    return TextManifest(
        **data.rule.model_dump(),
        columns=data.columns,
        backbone=backbone.name,
        window=window,
        pooling=pooling,
        architecture=backbone.architecture,
    )


def _warn_of_limits(
    data: TrainingData, earlier: TextManifest, folder: ModelFolder, has_centroids: bool
) -> None:
    if added := data.rule.labels[len(earlier.labels) :]:
        logger.info(f"Adding {abbreviate(list(map(repr, added)))} to the labels of {folder.path}.")
    if described := [repr(each) for each in earlier.labels if data.descriptions.get(each)]:
        logger.warning(
            f"{folder.path} already knows {abbreviate(described)}, so those descriptions are not "
            f"read. A run without {arg('from_model')} reads them."
        )
    if added and earlier.architecture.builds_vocabulary:
        logger.warning(
            f"A {earlier.backbone} model knows only the words of its first table, so it may not "
            "learn new labels. If it does not, train a new one on the old rows and the new."
        )
    if added and not has_centroids:
        logger.warning(
            f"{folder.path} has no class centroids, so its old labels are remembered less well. "
            "Evaluate the result on rows that have them."
        )


def _check_exportable(model: TextModel, manifest: TextManifest) -> None:
    """Find out before training, not after, that an unusual architecture cannot be exported."""
    if not manifest.architecture.known_to_export:
        logger.info("Checking that this architecture exports to ONNX.")
        try:
            Session(trace_to_onnx(model))
        except Exception as error:  # neither the exporter nor the runtime has a narrower base
            raise DactyloError(
                f"{manifest.backbone} cannot be exported to ONNX. Choose another {arg('backbone')}."
            ) from error
