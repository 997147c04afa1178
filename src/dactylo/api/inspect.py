"""`inspect` and `inspect_attention`: describe a model or a data set, and draw attention."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from dactylo.api.clips import ClipInput, choose_clip
from dactylo.api.evaluate import check_report_path
from dactylo.api.load import find_model, load_transcriber
from dactylo.display import Displayable, DrawnList
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.files import refuse_replacing_inputs
from dactylo.introspection import Attention
from dactylo.modeldir import Manifest, ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.data.cache import ClipCache
from dactylo.spelling.data.dataset import INDEX_FILE, Entry, is_dataset, is_letter_folder
from dactylo.spelling.data.survey import DataSetInfo, survey
from dactylo.spelling.transcriber import Source, open_reader
from dactylo.tables.memory import TableSource
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders


@dataclass(frozen=True)
class Layer:
    """One of a network's blocks, or a layer outside the blocks."""

    name: str
    parameters: int
    shapes: dict[str, tuple[int, ...]]
    """The shapes of its weights, by name."""


@dataclass(frozen=True)
class ModelInfo(Displayable):
    """What `inspect` returns for a model."""

    task: str
    architecture: dict[str, Any]
    classes: tuple[str, ...]
    """The alphabet's characters, or the labels."""
    parameters: int | None
    """None for a slim export, which has no weights, and so no `layers`."""
    layers: tuple[Layer, ...]
    precision: str
    size: int
    """The size of the ONNX graph, in bytes."""
    training: dict[str, Any]
    validation: dict[str, float]


def inspect(
    source: TableSource, *, cache: str | Path | None = None, hand_model: str | Path | None = None
) -> ModelInfo | DataSetInfo:
    """Describe a model folder, the 'builtin' model, or a fingerspelling data set or frame.

    A data set's clips are prepared in the folder `cache`, which training uses too. `hand_model` is
    a MediaPipe `.task` file to track its videos with, so that none is fetched.
    """
    if not isinstance(source, str | PathLike):
        return survey(source, ClipCache.at(cache, hand_model))
    folder, path = find_model(source if isinstance(source, str) else Path(source)), Path(source)
    if folder.manifest.is_file() or folder.checkpoint.is_file():
        return _describe_model(folder)
    if path.is_dir() and not (is_dataset(path) or is_letter_folder(path)):
        raise DactyloError(
            f"{path} has no {folder.manifest.name} and no {INDEX_FILE}. Name a model or a data set."
        )
    return survey(path, ClipCache.at(cache, hand_model))


def _describe_model(folder: ModelFolder) -> ModelInfo:
    manifest: ClassifierManifest | SpellingManifest
    architecture: dict[str, Any]
    if folder.read(Manifest).task == "text":
        manifest, members = folder.read(ClassifierManifest), member_folders(folder)
        classes = manifest.labels
        configs = [each.read(TextManifest).architecture.model_dump(mode="json") for each in members]
        architecture = {"kind": "ensemble", "members": configs} if manifest.members else configs[0]
    else:
        manifest, members = folder.read(SpellingManifest), [folder]
        classes = tuple(manifest.alphabet)
        architecture = manifest.architecture.summary()
    has_weights = all(member.weights.is_file() for member in members)
    layers = tuple(
        replace(layer, name=f"{number}/{layer.name}") if len(members) > 1 else layer
        for number, member in enumerate(members, 1)
        if has_weights
        for layer in _group_layers(member.weight_shapes())
    )
    return ModelInfo(
        manifest.task,
        architecture,
        classes,
        sum(layer.parameters for layer in layers) if has_weights else None,
        layers,
        manifest.precision,
        sum(member.graph.stat().st_size for member in members),
        manifest.training,
        manifest.validation,
    )


def _group_layers(shapes: dict[str, tuple[int, ...]]) -> tuple[Layer, ...]:
    """Group weights into layers, in natural order: block 2 comes before block 10."""
    layers: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in sorted(shapes, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name)):
        # A layer's name ends at the first number, as in encoder.blocks.3, or before .weight.
        layers[re.sub(r"(?<=\d)\..*|\.(weight|bias)$", "", name)][name] = shapes[name]
    return tuple(
        Layer(name, sum(map(math.prod, weights.values())), weights)
        for name, weights in layers.items()
    )


def inspect_attention(
    model: str | Path,
    source: ClipInput,
    *,
    id: int | str | None = None,
    row: int | None = None,
    report: str | Path | None = None,
    hand_model: str | Path | None = None,
) -> list[Attention]:
    """Return a model's attention weights by layer and head, or each ensemble member's.

    `source` is a text for a text model. For fingerspelling it is a clip, which `id` or `row`
    chooses as for `load_clip`. `report` is an HTML file to draw the maps in. `hand_model` is a
    MediaPipe `.task` file to track hands with, so that none is fetched.
    """
    folder = find_model(model)
    is_text = folder.read(Manifest).task == "text"
    if is_text and (id, row) != (None, None):
        raise DactyloError(f"{arg('id')} and {arg('row')} choose a clip, and this is a text model.")
    if report:
        is_file = not is_text and isinstance(source, str | PathLike)
        inputs = [*folder.files(), source if is_file else None, hand_model]
        refuse_replacing_inputs(Path(report), inputs)
        check_report_path(Path(report))
    require_extra("train", "Attention")
    if is_text:
        maps = _text_attention(folder, str(source))
    else:
        with open_reader(load_transcriber(folder.path, hand_model=hand_model)) as reader:
            chosen, entry = choose_clip(reader, source, id, row)
            clip = reader.load(chosen)
        from dactylo.spelling.network import attention_map

        found = attention_map(folder, folder.name, clip)
        maps = [replace(found, note=f"{_name_clip(chosen, entry)} {found.note}".strip())]
    for note in dict.fromkeys(each.note for each in maps if each.note):
        logger.info(note)
    if report:
        from dactylo.report.pages import write_attention

        write_attention(Path(report), maps, over_frames=not is_text)
    return DrawnList(maps)


def _name_clip(source: Source, entry: Entry | None) -> str:
    if not source.path:
        return ""
    name = source.path.name if source.id is None else f"clip {source.id} of {source.path.name}"
    row = f", in row {entry.origin.row}" if entry and entry.origin.row else ""
    phrase = f", whose phrase is “{entry.phrase}”" if entry and entry.phrase else ""
    return f"This is {name}{row}{phrase}."


def _text_attention(folder: ModelFolder, text: str) -> list[Attention]:
    if not text.strip():
        raise DactyloError(f"{arg('source')} is empty. Give a text.")
    from dactylo.text.network import attention_map

    names, maps = folder.read(ClassifierManifest).members or [folder.name], []
    for name, member in zip(names, member_folders(folder), strict=True):
        if attention := attention_map(member, name, text):
            maps.append(attention)
        elif len(names) > 1:
            logger.warning(f"{name} has no attention to draw.")
    if not maps:
        raise DactyloError(
            f"{folder} has no attention to draw. Try classify with {arg('explain', True)}."
        )
    return maps
