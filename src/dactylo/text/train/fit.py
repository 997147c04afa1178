"""Fitting a planned run: a head on the frozen backbone, fine-tuning, or one after the other."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch

from dactylo.text.config import FINE_TUNING_EPOCHS, SCRATCH_EPOCHS, TextManifest
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import sample_by_label
from dactylo.text.data.windows import Windower, Windows
from dactylo.text.models.model import Centroids, TextModel
from dactylo.text.train.features import embed, on_device
from dactylo.text.train.few_shot import FrozenResult, fit_frozen
from dactylo.text.train.fine_tune import TextTask, regularization_of, with_default_budget
from dactylo.text.train.head import target_matrix
from dactylo.text.train.linear import fit_linear
from dactylo.text.train.plan import Plan
from dactylo.training.config import TrainingConfig, default_epochs
from dactylo.training.results import Epoch, TrainingResult
from dactylo.training.run import check_same_run
from dactylo.training.trainer import train

_UNLABELLED_TIME_SHARE = 0.3
"""The share of the run's `minutes` in which unlabelled texts are encoded."""


class Fitted(NamedTuple):
    """How training went. The trained model is `plan.start.model`, on the CPU."""

    plan: Plan
    config: TrainingConfig
    result: TrainingResult
    frozen: FrozenResult | None


def fit(plan: Plan) -> Fitted:
    """Take the model through the plan's stages."""
    run, config = plan.run, plan.run.options.with_defaults(lr=plan.start.backbone.lr)
    if plan.stages.fine_tunes:
        return _fine_tune(plan, _fit_head(plan)[0] if plan.stages.fits_frozen else None)
    if run.resume:  # there is no checkpoint of a head alone, so the same run is simply repeated
        check_same_run(run.folder, config, plan.identity)
    frozen, device = _fit_head(plan)
    epoch = Epoch(0, steps=0, seconds=run.seconds, lr=0.0, train_loss=frozen.loss, validation={})
    writes = plan.hardware.processes.rank == 0
    result = TrainingResult(run.folder.path, (epoch,), epoch, {}, writes=writes, device=device)
    return Fitted(plan, config, result, frozen)


def _fit_head(plan: Plan) -> tuple[FrozenResult, str]:
    """Fit the head to the frozen backbone. Also return the kind of device that ran that."""
    start, options = plan.start, plan.run.options
    if not start.backbone.pretrained:
        return fit_linear(start.model, plan.windower, plan.data, options.seed), "cpu"
    seconds = 60 * _UNLABELLED_TIME_SHARE * (options.minutes or math.inf)
    with on_device(start.model, plan.windower, plan.hardware.device) as device:
        frozen = fit_frozen(
            start.model, plan.windower, plan.data, start.earlier, options.seed, seconds
        )
    # Each process has encoded texts by its own clock, but all must go on with the same rows.
    frozen, head = plan.hardware.processes.gather([(frozen, start.model.head.state_dict())])[0]
    start.model.head.load_state_dict(head)
    return frozen, device.type


def _fine_tune(plan: Plan, frozen: FrozenResult | None) -> Fitted:
    run, data, windower = plan.run, plan.data, plan.windower
    model, backbone = plan.start.model, plan.start.backbone
    model.centroids = None  # training moves the features
    task = TextTask(
        model,
        regularization_of(backbone),
        data,
        windower,
        run.options,
        plan.identity,
        plan.hardware.processes,
        added=data.names_as_examples + (frozen.pseudo_labelled if frozen else []),
        probes=backbone.pretrained and not (frozen or plan.start.earlier),
        samples=plan.stages.samples,
    )
    usual = FINE_TUNING_EPOCHS if backbone.pretrained else SCRATCH_EPOCHS
    epochs = default_epochs(task.steps_per_epoch, usual)
    config = with_default_budget(run.options, epochs, task.steps_per_epoch, backbone.lr)
    result = train(
        task, config, plan.hardware.device, run.folder, run.resume, run.seconds, run.tracker
    )
    if result.writes:
        model.centroids = fit_centroids(
            model, windower, plan.start.manifest, task.examples, config.seed
        )
    return Fitted(plan, config, result, frozen)


_CENTROID_ROWS = 600
_MIN_CENTROID_ROWS_PER_LABEL = 30
_MAX_CENTROID_TOKENS = 50_000


def fit_centroids(
    model: TextModel,
    windower: Windower,
    manifest: TextManifest,
    examples: Sequence[Example],
    seed: int,
) -> Centroids:
    """Summarize a sample of each label's training rows, as the trained model encodes them."""
    per_label = max(_MIN_CENTROID_ROWS_PER_LABEL, _CENTROID_ROWS // len(manifest.labels))
    sample, texts, tokens = [], list[Windows](), 0
    for rows in sample_by_label(examples, per_label, seed):
        sample += [examples[row] for row in rows]
        texts += (added := windower([examples[row].text for row in rows]))
        if (tokens := tokens + sum(text.size for text in added)) > _MAX_CENTROID_TOKENS:
            break
    vectors = embed(model, texts, windower.window) + model.origin
    centroids = Centroids.fit(vectors, target_matrix(manifest, sample))
    counts = Counter(label for example in examples for label in example.labels)
    centroids.counts = torch.tensor([float(counts[label]) for label in manifest.labels])
    return centroids
