"""Packaging a fitted model as a folder: its ONNX graph, its precision and its calibration."""

from dataclasses import replace
from typing import NamedTuple

from safetensors.torch import save

from dactylo.errors import logger
from dactylo.exporting.onnx import check_parity
from dactylo.text.config import TextManifest
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower
from dactylo.text.evaluation import record_validation
from dactylo.text.export import (
    HARMLESS_ERROR,
    PARITY_TEXTS,
    calibrate,
    calibrate_graph,
    parity_inputs,
    quantize_to_int8,
    trace_to_onnx,
)
from dactylo.text.inference import Outputs
from dactylo.text.models.model import TextModel
from dactylo.text.results import TextEvaluation
from dactylo.text.train.few_shot import FrozenResult
from dactylo.text.train.fit import Fitted
from dactylo.training.results import TrainingResult, history_lines

MAX_INT8_SCORE_DROP = 0.005
"""The most validation score that the int8 model may lose and still replace the float32 one."""
MAX_UNVALIDATED_INT8_ERROR = 2 * HARMLESS_ERROR
"""Without validation rows: the most that int8 may move the logits."""


class Exported(NamedTuple):
    manifest: TextManifest
    graph: bytes
    evaluation: TextEvaluation | None = None


def package(fitted: Fitted) -> tuple[TrainingResult, TextEvaluation | None]:
    """Export, calibrate and write a fitted model. Also return its evaluation, if it has one."""
    plan, config, result, frozen = fitted
    if not result.writes:
        return result, None
    start, stages = plan.start, plan.stages
    record = result.record(config, plan.data.name, plan.identity) | (
        frozen.record if frozen else {}
    )
    record |= {"sampled": True} if stages.samples else {}
    record |= {"from": start.earlier_name} if start.earlier else {}
    manifest = start.manifest.model_copy(update={"training": record})
    data = plan.data if stages.calibrates else replace(plan.data, valid=[])
    exported = export_model(start.model, plan.windower, manifest, data, needs_validation=not frozen)
    manifest, graph, evaluation = exported
    if frozen and start.earlier and not stages.calibrates:
        manifest, _, evaluation = _keep_calibration(exported, frozen, start.earlier)
    elif frozen and frozen.out_of_fold and not data.valid:
        outputs = Outputs(*(each.numpy() for each in frozen.out_of_fold))
        manifest, evaluation = calibrate(manifest, outputs, frozen.examples)

    result = replace(result, validation=manifest.validation)
    if frozen and not result.best.validation:  # the trainer had no rows to validate on
        best = replace(result.best, validation=result.validation)
        result = replace(
            result, best=best, history=result.history if stages.fine_tunes else (best,)
        )
    weights, tokenizer = save(start.model.state_dict()), plan.windower.tokenizer.to_str()
    plan.run.folder.finish(manifest, graph, weights, tokenizer, history_lines(result.history))
    return result, evaluation


def export_model(
    model: TextModel,
    windower: Windower,
    manifest: TextManifest,
    data: TrainingData,
    needs_validation: bool,
) -> Exported:
    """Export the model in int8 if that is about as good as float32, calibrated on `data.valid`.

    With `needs_validation`, int8 is tried only if there are such rows.
    """
    logger.info("Exporting to ONNX.")
    graph = trace_to_onnx(model)
    texts = data.texts
    difference = check_parity(model, graph, parity_inputs(windower, texts[:PARITY_TEXTS]))
    logger.info(f"The export agrees with the model to within {difference:.0e}.")
    if needs_validation and not data.valid:
        logger.info("Kept the float32 model, as there are no rows to check an int8 one on.")
        return Exported(manifest, graph)

    fp32, windows = Exported(manifest, graph), windower([example.text for example in data.valid])

    def calibrated(exported: Exported) -> Exported:
        if not data.valid:
            return exported
        fitted, evaluation = calibrate_graph(exported.manifest, exported.graph, windows, data.valid)
        return Exported(fitted, exported.graph, evaluation)

    fp32 = calibrated(fp32)  # each precision gets its own calibration before they compete
    smaller, error = quantize_to_int8(graph, fp32.manifest, windower, texts)
    int8 = calibrated(Exported(manifest.model_copy(update={"precision": "int8"}), smaller))
    # Where the error is harmless, a lower score is only the luck of a few rows.
    is_good, reason = error <= HARMLESS_ERROR, f"int8 moves the logits by {error:.2f}"
    if int8.evaluation and fp32.evaluation:
        is_good |= int8.evaluation.score >= fp32.evaluation.score - MAX_INT8_SCORE_DROP
        reason += f" and scores {int8.evaluation.score:.3f}, against {fp32.evaluation.score:.3f}"
    else:
        is_good = error <= MAX_UNVALIDATED_INT8_ERROR
    logger.info(f"Kept the {'int8' if is_good else 'float32'} model: {reason}.")
    return int8 if is_good else fp32


def _keep_calibration(exported: Exported, frozen: FrozenResult, earlier: TextManifest) -> Exported:
    """Score a model on rows that lack some of its labels, and so cannot calibrate it.

    Its head already has the earlier model's temperature. It gets no precision curve.
    """
    manifest, evaluation = exported.manifest, None
    thresholds = {k: v for k, v in earlier.thresholds.items() if k in manifest.thresholded}
    manifest = manifest.model_copy(update={"thresholds": thresholds})
    if frozen.out_of_fold:
        scores = manifest.scores(frozen.out_of_fold.logits.numpy())
        manifest, evaluation = record_validation(manifest, scores, frozen.examples)
        logger.info("The scores are on this table's labels alone. The calibration stays as it was.")
    kept = {"precision_curves": (), "familiarity_quantiles": earlier.familiarity_quantiles}
    return Exported(manifest.model_copy(update=kept), exported.graph, evaluation)
