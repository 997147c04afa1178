"""The end of a run: class centroids, the ONNX graph, its precision and its calibration."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from dactylo.errors import logger
from dactylo.exporting.parity import check_parity
from dactylo.text.config import TextManifest
from dactylo.text.data.examples import Example
from dactylo.text.data.splits import sample_by_label
from dactylo.text.data.training_data import TrainingData
from dactylo.text.data.windows import Windower, Windows
from dactylo.text.evaluation import record_validation
from dactylo.text.export import (
    PARITY_TEXTS,
    calibrate,
    calibrate_graph,
    parity_inputs,
    trace_to_onnx,
)
from dactylo.text.inference import Outputs
from dactylo.text.int8 import HARMLESS_ERROR, quantize_to_int8
from dactylo.text.models.centroids import Centroids, leave_one_out_similarity
from dactylo.text.models.model import TextModel
from dactylo.text.results import TextEvaluation
from dactylo.text.train.features import embed
from dactylo.text.train.frozen import FrozenResult
from dactylo.text.train.loss import target_matrix

MAX_INT8_SCORE_DROP = 0.005
"""The most validation score that the int8 model may lose and still replace the float32 one."""
MAX_UNVALIDATED_INT8_ERROR = 2 * HARMLESS_ERROR
"""Without validation rows: the most that int8 may move the logits."""

_CENTROID_ROWS = 600
_MIN_CENTROID_ROWS_PER_LABEL = 30
_MAX_CENTROID_TOKENS = 50_000


class Exported(NamedTuple):
    manifest: TextManifest
    graph: bytes
    evaluation: TextEvaluation | None = None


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


def with_new_similarities(
    frozen: FrozenResult, model: TextModel, windower: Windower, manifest: TextManifest
) -> FrozenResult:
    """Measure the cross-validated rows' similarities again, as fine-tuning moves them a lot."""
    if not frozen.out_of_fold:
        return frozen
    texts = windower([example.text for example in frozen.examples])
    vectors = embed(model, texts, windower.window) + model.origin
    similarity = leave_one_out_similarity(vectors, target_matrix(manifest, frozen.examples))
    return replace(frozen, out_of_fold=frozen.out_of_fold._replace(similarity=similarity))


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


def calibrate_out_of_fold(exported: Exported, frozen: FrozenResult) -> Exported:
    """Calibrate and score a model by the cross-validation of its head."""
    if not frozen.out_of_fold:
        return exported
    outputs = Outputs(*(each.numpy() for each in frozen.out_of_fold))
    manifest, evaluation = calibrate(exported.manifest, outputs, frozen.examples)
    return Exported(manifest, exported.graph, evaluation)


def keep_calibration(exported: Exported, frozen: FrozenResult, earlier: TextManifest) -> Exported:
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
