"""Fitting a planned run with the shared trainer."""

from typing import NamedTuple

from dactylo.spelling.train.plan import Plan
from dactylo.training.config import TrainingConfig
from dactylo.training.results import TrainingResult
from dactylo.training.trainer import train


class Fitted(NamedTuple):
    """How training went. The trained model is `plan.model`, on the CPU."""

    plan: Plan
    config: TrainingConfig
    result: TrainingResult


def fit(plan: Plan) -> Fitted:
    """Train the model with its family's task."""
    run, preset, (device, processes) = plan.run, plan.recipe.preset, plan.hardware
    config = run.options.with_defaults(epochs=preset.epochs, lr=preset.lr)
    task_class = plan.model.architecture.torch_classes().task
    task = task_class(plan.model, plan.data, preset, config, plan.identity, processes)
    result = train(task, config, device, run.folder, run.resume, tracker=run.tracker)
    return Fitted(plan, config, result)
