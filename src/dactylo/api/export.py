"""Exporting a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from dactylo.errors import DactyloError, require_extra
from dactylo.files import write_atomically, write_together
from dactylo.modeldir import PRECISIONS, Manifest, ModelFolder
from dactylo.spelling import kaggle
from dactylo.spelling.manifest import SpellingManifest, find_model
from dactylo.text.columns import TableFlags, TableOptions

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
    **table: Unpack[TableFlags],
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
    _check_destination(out, _files(out), source, overwrite)
    require_extra("train", "Exporting")

    manifest: Manifest
    if is_text:
        from dactylo.text.learn import export as text

        path = Path(valid) if valid else None
        manifest, graph, gap = text.exported(source, precision, path, TableOptions(**table))
    else:
        from dactylo.spelling.learn import export as spelling

        manifest, graph, gap = spelling.exported(source, precision)
    manifest = manifest.model_copy(update={"precision": precision})
    _write(out, source, manifest, graph, source.tokenizer.read_text("utf-8") if is_text else None)
    return Export(out, precision, len(graph), gap, manifest.validation if valid else {})


def _export_tflite(
    source: ModelFolder, out: Path, format: str, precision: str, overwrite: bool
) -> Export:
    if source.read(Manifest).task == "text":
        raise DactyloError(
            f"--format {format} is for fingerspelling. A text model exports to onnx."
        )
    if precision == "int8":
        raise DactyloError(f"--format {format} takes --precision fp32 or fp16.")
    manifest, suffix = source.read(SpellingManifest), ".zip" if format == "kaggle" else ".tflite"
    if out.suffix.lower() != suffix:
        raise DactyloError(f"--format {format} writes a file. Name one that ends in {suffix}.")
    if format == "kaggle":
        kaggle.check_alphabet(manifest)
    files = [out] if format == "kaggle" else [out, out.with_suffix(".json")]
    _check_destination(out, files, source, overwrite)
    require_extra("tflite", "Exporting to TFLite")
    from dactylo.spelling.learn.standalone.export import exported

    model, share = exported(source, kaggle.output_alphabet(manifest), precision)
    if format == "kaggle":
        write_together({out: kaggle.submission(model, manifest)})
    else:
        write_together(dict(zip(files, [model, kaggle.description(manifest)], strict=True)))
    return Export(out, precision, len(model), share, {})


def _files(out: Path) -> list[Path]:
    """The graph, manifest and tokenizer of a bare export. None for a folder."""
    bare = out.suffix.lower() == ".onnx"
    return [out, out.with_suffix(".json"), out.with_suffix(".tokenizer.json")] if bare else []


def _check_destination(out: Path, files: list[Path], source: ModelFolder, overwrite: bool) -> None:
    own = {path.resolve() for path in (source.path, source.graph, source.manifest)}
    if not own.isdisjoint(path.resolve() for path in (out, *files)):
        raise DactyloError(f"{out} is the model itself. Choose another --out.")
    if not files:
        ModelFolder(out).check_free(resume=False, overwrite=overwrite)
    for path in files:
        if path.is_dir():
            raise DactyloError(f"{path} is a folder. Choose another --out.")
        if path.exists() and not overwrite:
            raise DactyloError(f"{path} exists. Choose another --out, or use --overwrite.")


def _write(
    out: Path, source: ModelFolder, manifest: Manifest, graph: bytes, tokenizer: str | None
) -> None:
    if files := _files(out):
        contents = zip(files, [graph, manifest.as_json(), tokenizer], strict=True)
        write_together({path: content for path, content in contents if content})
        return
    folder = ModelFolder(out)
    folder.finish(manifest, graph, source.weights.read_bytes(), tokenizer)
    if source.history.is_file():
        write_atomically(folder.history, source.history.read_bytes())
