"""The model that a run starts from: a backbone with a new head, or a trained model."""

import hashlib
import math
from dataclasses import dataclass

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.modeldir import ModelFolder
from dactylo.text.config import ModelOptions, TextManifest
from dactylo.text.data.training_data import TrainingData
from dactylo.text.inference import load_windower
from dactylo.text.models.model import Backbone, TextModel, load_model
from dactylo.text.models.registry import load_backbone


@dataclass(frozen=True)
class Start:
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


def load_start(data: TrainingData, options: ModelOptions) -> Start:
    if options.start:
        return _from_trained(data, options.start)
    backbone = load_backbone(options.backbone, data.texts, options.vectors, len(data.rule.labels))
    window = options.max_length or backbone.window
    if window > backbone.max_window:
        raise DactyloError(
            f"{arg('max_length')} is {window:,}, and {backbone.name} takes "
            f"{backbone.max_window:,} tokens at once. "
            "Leave it out: longer texts are read in windows."
        )
    manifest = _manifest(data, backbone, window, options.pooling or backbone.pooling)
    model = TextModel(backbone.encoder, manifest.pooling, len(manifest.labels))
    return Start(backbone, model, manifest)


def _from_trained(data: TrainingData, folder: ModelFolder) -> Start:
    earlier, model = folder.read(TextManifest), load_model(folder)
    backbone = Backbone(
        earlier.backbone,
        earlier.architecture,
        model.encoder,
        load_windower(folder, earlier.window).tokenizer,
        pretrained=True,
        lr=earlier.training["lr"],
        window=earlier.window,
        max_window=earlier.window,
    )
    manifest = _manifest(data, backbone, earlier.window, earlier.pooling)
    manifest = manifest.model_copy(update={"normalize": earlier.normalize})
    _warn_of_limits(data, earlier, folder, has_centroids=model.centroids is not None)
    weights_hash = hashlib.sha256(folder.weights.read_bytes()).hexdigest()
    return Start(backbone, model, manifest, earlier, folder.name, weights_hash)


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
    if any(label in earlier.labels for each in data.train + data.valid for label in each.labels):
        logger.warning(
            f"If {folder.path} was trained on some of these rows, the validation flatters the "
            f"result. {arg('valid')} with rows that are new to it avoids that."
        )
