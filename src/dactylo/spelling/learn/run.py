"""A whole training run: from data and a starting point to a finished model folder."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from dactylo.errors import DactyloError, notes, require_file
from dactylo.export.onnx import check_parity, to_onnx
from dactylo.modeldir import ModelFolder
from dactylo.spelling.clip import LONGEST_WINDOW
from dactylo.spelling.landmarks import HAND_COLUMNS, no_hands, to_columns
from dactylo.spelling.learn.data import TrainingData, load_data
from dactylo.spelling.learn.model import CtcModel, SingleClip
from dactylo.spelling.learn.task import SpellingTask
from dactylo.spelling.manifest import CtcArchitecture, SpellingManifest
from dactylo.spelling.network import Outputs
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
        training=settings.model_dump()
        | {
            "data": data_path.resolve().name,
            "kept_epoch": result.best.epoch,
            "steps": result.best.steps,
        },
        validation=result.best.validation,
    )
    folder.finish(manifest, _checked_graph(model, data), save(model.state_dict()))
    return result


def load_model(folder: ModelFolder) -> tuple[CtcModel, SpellingManifest]:
    """A finished model's network, in torch."""
    manifest = folder.read(SpellingManifest)
    require_file(folder.weights)
    model = CtcModel(manifest.architecture, manifest.alphabet)
    try:
        model.load_state_dict(load(folder.weights.read_bytes()))
    except (SafetensorError, RuntimeError) as error:
        raise DactyloError(f"{folder.weights} is damaged, or is another model's.") from error
    return model.eval(), manifest


def _checked_graph(model: CtcModel, data: TrainingData) -> bytes:
    """Export, and compare on training clips and on the lengths and gaps that break graphs."""
    notes.info("Exporting to ONNX.")
    module = SingleClip(model)
    example = {"landmarks": torch.zeros(64, len(HAND_COLUMNS))}
    graph = to_onnx(module, example, {"landmarks": {0: "frames"}}, Outputs._fields)

    rng = np.random.default_rng(0)
    clips = [data.draw(index, rng).frames for index in range(min(data.size, 8))]
    clips += [no_hands(0), no_hands(7), clips[0][:1], np.concatenate(clips)[:LONGEST_WINDOW]]
    inputs = ({"landmarks": torch.tensor(to_columns(c), dtype=torch.float32)} for c in clips)
    gap = check_parity(module, graph, inputs)
    notes.info(f"The export agrees with the model on {len(clips)} clips, to within {gap:.0e}.")
    return graph
