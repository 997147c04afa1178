"""A whole training run: from data and a starting point to a finished model folder."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from safetensors.torch import save

from dactylo.errors import DactyloError, notes
from dactylo.exporting.onnx import check_exporter
from dactylo.modeldir import ModelFolder
from dactylo.progress import tracked
from dactylo.spelling.analysis import analyse
from dactylo.spelling.compose.handshapes import is_handshapes
from dactylo.spelling.learn.ctc.model import CtcModel
from dactylo.spelling.learn.ctc.task import CtcTask
from dactylo.spelling.learn.data import DataOptions, TrainingData, load_data
from dactylo.spelling.learn.export import checked_graph
from dactylo.spelling.learn.models import Model, load_model
from dactylo.spelling.learn.personal import MOST_RECORDINGS, personalised
from dactylo.spelling.learn.seq2seq.frames import standardised
from dactylo.spelling.learn.seq2seq.model import Seq2SeqModel
from dactylo.spelling.learn.seq2seq.task import Seq2SeqTask
from dactylo.spelling.learn.task import padded
from dactylo.spelling.manifest import Architecture, SpellingManifest
from dactylo.spelling.network import Graph, Network
from dactylo.spelling.presets import WARM_UPS
from dactylo.spelling.read.dataset import with_kaggle_first
from dactylo.spelling.reading import Reader, text_of
from dactylo.spelling.replay import Replay, replay, worth_replaying
from dactylo.spelling.results import Evaluation
from dactylo.spelling.score import compare
from dactylo.training.devices import choose_device
from dactylo.training.processes import join_processes
from dactylo.training.settings import Settings, TrainingResult, history_lines
from dactylo.training.task import Task
from dactylo.training.trainer import train


@dataclass(frozen=True)
class ModelOptions:
    architecture: Architecture
    start: ModelFolder | None
    """A finished model of that architecture, to train further."""
    warm_up: str


def run_training(
    source: DataOptions,
    options: ModelOptions,
    settings: Settings,
    device: str,
    folder: ModelFolder,
    resume: bool,
) -> tuple[TrainingResult, Evaluation | None, list[Replay]]:
    """Gives also what a report shows of the validation clips, if there are any."""
    placement = choose_device(device)
    check_exporter()
    processes = join_processes(placement.device)
    torch.manual_seed(settings.seed)
    known = load_model(options.start) if options.start else None
    with processes.first_then_others():
        data = load_data(source, settings, options.architecture)
    is_few = data.size <= MOST_RECORDINGS and not is_handshapes(source.path)
    if options.start and isinstance(known, CtcModel) and is_few:
        data = personalised(data, Network(options.start))
    model = _extended(known, data) if known else _new(options.architecture, data)
    origin = options.architecture.model_dump_json()
    if options.start:
        origin = hashlib.sha256(options.start.weights.read_bytes()).hexdigest()

    task: Task
    recipe: dict[str, object]
    if isinstance(model, CtcModel):
        task, recipe = CtcTask(model, data, settings, origin, processes), {}
    else:
        task = Seq2SeqTask(model, data, settings, origin, WARM_UPS[options.warm_up], processes)
        recipe = {"warm_up": options.warm_up}
    result = train(task, settings, placement, folder, resume)
    if not result.writes:
        return result, None, []
    notes.info("Exporting to ONNX.")
    rng = np.random.default_rng(0)
    graph, gap = checked_graph(model, [data.draw(i, rng) for i in range(min(data.size, 8))])
    notes.info(f"The export agrees with the model to within {gap:.0e}.")
    evaluation, replays = _validated(Reader(Graph(graph), model.architecture, model.alphabet), data)
    if evaluation:
        own = {"score": evaluation.score, "exact": evaluation.exact}
        result = replace(result, validation=result.validation | own)
    if options.start:
        recipe["from"] = options.start.name
    if source.supplemental:
        recipe["supplemental"] = True
    manifest = SpellingManifest(
        architecture=model.architecture,
        alphabet=model.alphabet,
        columns=model.architecture.columns,
        training=result.record(settings, source.path, task.fingerprint) | recipe,
        validation=result.validation,
    )
    folder.finish(manifest, graph, save(model.state_dict()), history=history_lines(result.history))
    return result, evaluation, replays


def _validated(reader: Reader, data: TrainingData) -> tuple[Evaluation | None, list[Replay]]:
    """What `evaluate` would say of the exported graph, on the validation clips."""
    valid = partial(data.shortest_first, data.valid)
    predictions = [compare(c.phrase, text_of(reader.read(c)), c.signer) for c in valid()]
    if not predictions:
        return None, []
    places = worth_replaying(predictions)
    clips = {at: clip for at, clip in enumerate(valid()) if at in places}
    return analyse(predictions), [replay(reader, clips[at], predictions[at]) for at in places]


def _new(architecture: Architecture, data: TrainingData) -> Model:
    if architecture.kind == "ctc":
        return CtcModel(architecture, data.alphabet)
    rng = np.random.default_rng(0)
    clips = tracked((data.draw(i, rng) for i in range(data.size)), data.size, "Standardising")
    architecture = standardised(architecture, (padded([c], architecture.columns) for c in clips))
    # Its classes are Kaggle's whatever the data holds, as the specification numbers them.
    return Seq2SeqModel(architecture, with_kaggle_first(data.alphabet))


def _extended(model: Model, data: TrainingData) -> Model:
    if added := "".join(sorted(data.characters - {*model.alphabet})):
        if not isinstance(model, CtcModel):
            raise DactyloError(
                f"The data has {added!r}, and an encoder-decoder's alphabet cannot grow. "
                "Train a new one, without --from."
            )
        notes.info(f"Adding {added!r} to the model's alphabet.")
        model.extend(model.alphabet + added)
    return model
