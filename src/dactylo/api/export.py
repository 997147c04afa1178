"""Exporting a model."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from dactylo.api.load import find_model
from dactylo.errors import DactyloError, logger, require_extra
from dactylo.files import is_within, write_all_atomically
from dactylo.modeldir import PRECISIONS, Manifest, ModelFolder
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.export import kaggle
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.text.config import ClassifierManifest, member_folders
from dactylo.text.data.examples import read_examples
from dactylo.text.ensemble import tune_ensemble

FORMATS = ("onnx", "tflite", "kaggle")


@dataclass(frozen=True)
class Export:
    """What was written, and how it compares with the model in torch."""

    path: Path
    precision: str
    size: int
    """Of the graph, in bytes."""
    difference: float
    """In `fp32` the largest one between outputs, and else their distance over their size.
    An encoder-decoder's is always the largest between confidences.

    For TFLite, the share of the checked clips on which the model was torn between two texts and
    the file gives the other.
    """
    validation: dict[str, float]
    """The figures on `valid`, if that was given."""


def export(
    model: str | Path,
    *,
    out: str | Path,
    format: str = "onnx",
    precision: str = "fp32",
    valid: str | Path | None = None,
    overwrite: bool = False,
    **table: Unpack[TableArguments],
) -> Export:
    """Export a model's weights afresh, and check the graph against torch.

    An `out` that ends in `.onnx` gets the graph, with its manifest and tokenizer beside it. Any
    other becomes a whole model folder. `valid` tunes a text model's thresholds for the new graph.

    A fingerspelling model can also become a `tflite` file, with its columns and alphabet in a JSON
    file beside it, or a `kaggle` submission.
    """
    for flag, value, choices in ("format", format, FORMATS), ("precision", precision, PRECISIONS):
        if value not in choices:
            raise DactyloError(
                f"There is no --{flag} '{value}'. Choose from: {', '.join(choices)}."
            )
    source, out = find_model(model), Path(out)
    is_text = source.read(Manifest).task == "text"
    if valid and not is_text:
        raise DactyloError("A fingerspelling model has no thresholds to tune. Leave out --valid.")
    if format != "onnx":
        return _export_tflite(source, out, format, precision, overwrite)
    members = len(source.read(ClassifierManifest).members) if is_text else 0
    _check_destination(out, _files(out, members), source, overwrite)
    require_extra("train", "Exporting")

    if is_text:
        return _export_text(source, out, precision, valid, TableOptions(**table))
    from dactylo.spelling.export.onnx import export_onnx

    manifest, graph, gap = export_onnx(source, precision)
    _write(out, source, manifest.model_copy(update={"precision": precision}), graph)
    return Export(out, precision, len(graph), gap, {})


def _export_text(
    source: ModelFolder, out: Path, precision: str, valid: str | Path | None, options: TableOptions
) -> Export:
    whole = source.read(ClassifierManifest)
    examples = read_examples(Path(valid), whole, options) if valid else []
    from dactylo.text.export import export_onnx

    if not whole.members:
        whole, graph, gap = export_onnx(source, precision, examples)
        _write(out, source, whole, graph)
        size = len(graph)
    else:
        with TemporaryDirectory() as temporary:
            members, gap = [], 0.0
            for place, member in enumerate(member_folders(source)):
                manifest, graph, own_gap = export_onnx(member, precision, examples)
                members.append(ModelFolder(Path(temporary)).member(place))
                _write(members[-1].path, member, manifest, graph)
                gap = max(gap, own_gap)
            whole = whole.model_copy(update={"precision": precision})
            whole = tune_ensemble(whole, members, examples)[0] if examples else whole
            _write_ensemble(out, whole, members)
            size = sum(member.graph.stat().st_size for member in members)
    if valid:
        logger.info(f"Calibrated the scores and tuned the thresholds on {valid}.")
    else:
        logger.info("Kept the stored calibration and thresholds. --valid would tune them again.")
    return Export(out, precision, size, gap, whole.validation if valid else {})


def _export_tflite(
    source: ModelFolder, out: Path, format: str, precision: str, overwrite: bool
) -> Export:
    if source.read(Manifest).task == "text":
        raise DactyloError(
            f"--format {format} is for fingerspelling. A text model exports to onnx."
        )
    manifest, suffix = source.read(SpellingManifest), ".zip" if format == "kaggle" else ".tflite"
    if out.suffix.lower() != suffix:
        raise DactyloError(f"--format {format} writes a file. Name one that ends in {suffix}.")
    if format == "kaggle":
        kaggle.check_alphabet(manifest)
    files = [out] if format == "kaggle" else [out, out.with_suffix(".json")]
    _check_destination(out, files, source, overwrite)
    require_extra("tflite", "Exporting to TFLite")
    from dactylo.spelling.export.tflite import export_tflite

    model, share = export_tflite(source, kaggle.output_alphabet(manifest), precision)
    if format == "kaggle":
        write_all_atomically({out: kaggle.submission(model, manifest)})
    else:
        write_all_atomically(dict(zip(files, [model, kaggle.description(manifest)], strict=True)))
    return Export(out, precision, len(model), share, {})


def _files(out: Path, members: int = 0) -> list[Path]:
    """A bare export's graph and manifest, then a tokenizer or members' files. A folder has none."""
    owners = [f".{number}" for number in range(1, members + 1)]
    rest = [f"{owner}{end}" for owner in owners for end in (".json", ".tokenizer.json")]
    files = [out, *map(out.with_suffix, [".json", *(rest or [".tokenizer.json"])])]
    return files if out.suffix.lower() == ".onnx" else []


def _check_destination(out: Path, files: list[Path], source: ModelFolder, overwrite: bool) -> None:
    if any(is_within(path, own) for path in files for own in (source.graph, source.manifest)):
        raise DactyloError(f"{out} is the model itself. Choose another --out.")
    ModelFolder(out).check_apart_from(source)
    if not files:
        ModelFolder(out).check_free(resume=False, overwrite=overwrite)
    for path in files:
        if path.is_dir():
            raise DactyloError(f"{path} is a folder. Choose another --out.")
        if path.exists() and not overwrite:
            raise DactyloError(f"{path} exists. Choose another --out, or use --overwrite.")


def _write(out: Path, source: ModelFolder, manifest: Manifest, graph: bytes) -> None:
    tokenizer = source.tokenizer.read_text("utf-8") if manifest.task == "text" else None
    if files := _files(out):
        contents = zip(files, [graph, manifest.as_json(), tokenizer], strict=True)
        write_all_atomically({path: content for path, content in contents if content})
        return
    history = source.history.read_bytes() if source.history.is_file() else None
    ModelFolder(out).finish(manifest, graph, source.weights.read_bytes(), tokenizer, history)


def _write_ensemble(out: Path, manifest: Manifest, members: list[ModelFolder]) -> None:
    if not (files := _files(out, len(members))):
        ModelFolder(out).finish_ensemble(manifest, members)
        return
    from dactylo.exporting.graphs import merge_graphs

    graph = merge_graphs([member.graph.read_bytes() for member in members])
    own = [path.read_bytes() for each in members for path in (each.manifest, each.tokenizer)]
    write_all_atomically(dict(zip(files, [graph, manifest.as_json().encode(), *own], strict=True)))
