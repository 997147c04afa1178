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
from dactylo.text.inference import Network, Outputs
from dactylo.text.models.model import TextModel
from dactylo.text.results import TextEvaluation
from dactylo.text.train.fit import Fitted
from dactylo.text.train.plan import Stages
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
    data = plan.data
    # Fine-tuning leaves behind the head that was cross-validated.
    out_of_fold = frozen.out_of_fold if frozen and not (stages.fine_tunes or data.valid) else None
    outputs = Outputs(*(each.numpy() for each in out_of_fold)) if out_of_fold else None
    examples = frozen.examples if frozen and outputs else data.valid
    if start.earlier and not (stages.calibrates and examples):
        manifest = _with_calibration_of(start.earlier, manifest, stages)
        data = replace(data, valid=[])
    manifest, graph, evaluation = export_model(
        start.model, plan.windower, manifest, data, needs_validation=not (frozen or start.earlier)
    )
    if examples and not stages.calibrates:
        texts = plan.windower([example.text for example in examples])
        logits = (outputs or Network(graph, manifest.architecture)(texts)).logits
        manifest, evaluation = record_validation(manifest, manifest.scores(logits), examples)
        manifest = manifest.model_copy(update={"precision_curves": ()})
        logger.info("The scored rows lack some labels, so the calibration stays as it was.")
    elif outputs:
        manifest, evaluation = calibrate(manifest, outputs, examples)

    result = replace(result, validation=manifest.validation)
    if frozen and not result.best.validation:  # the trainer had no rows to validate on
        best = replace(result.best, validation=result.validation)
        result = replace(
            result, best=best, history=result.history if stages.fine_tunes else (best,)
        )
    weights, tokenizer = save(start.model.state_dict()), plan.windower.tokenizer.to_str()
    history, seen = history_lines(result.history), plan.data.seen_record()
    plan.run.folder.finish(manifest, graph, weights, tokenizer, history, seen)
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


def _with_calibration_of(
    earlier: TextManifest, manifest: TextManifest, stages: Stages
) -> TextManifest:
    """Keep what still holds of an earlier model's calibration. Its precision curves do not."""
    thresholds = {k: v for k, v in earlier.thresholds.items() if k in manifest.thresholded}
    kept: dict[str, object] = {"thresholds": thresholds}
    if not stages.fits_frozen:  # or else the head has taken in the temperature
        kept |= {"scale": earlier.scale, "shifts": earlier.shifts}
    if not stages.fine_tunes:
        kept["familiarity_quantiles"] = earlier.familiarity_quantiles
    return manifest.model_copy(update=kept)
