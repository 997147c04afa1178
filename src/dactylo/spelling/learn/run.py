"""A whole training run: from data and a starting point to a finished model folder."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from dactylo.errors import notes
from dactylo.modeldir import ModelFolder
from dactylo.spelling.learn.data import load_data
from dactylo.spelling.learn.export import checked_graph, load_model
from dactylo.spelling.learn.model import CtcModel
from dactylo.spelling.learn.task import SpellingTask
from dactylo.spelling.manifest import CtcArchitecture, SpellingManifest
from dactylo.training.settings import Settings, TrainingResult
from dactylo.training.trainer import train


def run_training(
    data_path: Path,
    valid_path: Path | None,
    start: CtcArchitecture | ModelFolder,
    settings: Settings,
    folder: ModelFolder,
    resume: bool,
) -> TrainingResult:
    """Train a new model of an architecture, or the one in a folder further."""
    torch.manual_seed(settings.seed)
    if isinstance(start, ModelFolder):
        model, known = load_model(start)
        origin = hashlib.sha256(start.weights.read_bytes()).hexdigest()
        data = load_data(data_path, valid_path, settings)
        architecture, added = (
            known.architecture,
            "".join(sorted(data.characters - {*known.alphabet})),
        )
        alphabet = known.alphabet + added
        if added:
            notes.info(f"Adding {added!r} to the model's alphabet.")
            model.extend(alphabet)
    else:
        data = load_data(data_path, valid_path, settings)
        architecture, alphabet, origin = start, data.alphabet, start.model_dump_json()
        model = CtcModel(architecture, alphabet)

    result = train(SpellingTask(model, alphabet, data, settings, origin), settings, folder, resume)
    manifest = SpellingManifest(
        architecture=architecture,
        alphabet=alphabet,
        training=result.record(settings, data_path),
        validation=result.best.validation,
    )
    notes.info("Exporting to ONNX.")
    rng = np.random.default_rng(0)
    graph, gap = checked_graph(model, [data.draw(i, rng).frames for i in range(min(data.size, 8))])
    notes.info(f"The export agrees with the model to within {gap:.0e}.")
    folder.finish(manifest, graph, save(model.state_dict()))
    return result
