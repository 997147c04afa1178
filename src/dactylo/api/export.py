"""Exporting a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from dactylo.errors import DactyloError, require_extra
from dactylo.files import write_atomically
from dactylo.modeldir import PRECISIONS, Manifest, ModelFolder
from dactylo.spelling.manifest import find_model
from dactylo.text.columns import TableFlags, TableOptions

FORMATS = ("onnx",)


@dataclass(frozen=True)
class Export:
    """What was written, and how it compares with the model in torch."""

    path: Path
    precision: str
    size: int
    """Of the graph, in bytes."""
    difference: float
    """In `fp32` the largest one between outputs, and else their distance over their size."""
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
    _check_destination(out, source, overwrite)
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


def _files(out: Path) -> list[Path]:
    """The graph, manifest and tokenizer of a bare export. None for a folder."""
    bare = out.suffix.lower() == ".onnx"
    return [out, out.with_suffix(".json"), out.with_suffix(".tokenizer.json")] if bare else []


def _check_destination(out: Path, source: ModelFolder, overwrite: bool) -> None:
    if out.resolve() in {source.path.resolve(), source.graph.resolve()}:
        raise DactyloError(f"{out} is the model itself. Choose another --out.")
    if not _files(out):
        ModelFolder(out).check_free(resume=False, overwrite=overwrite)
    for path in _files(out):
        if path.exists() and not overwrite:
            raise DactyloError(f"{path} exists. Choose another --out, or use --overwrite.")


def _write(
    out: Path, source: ModelFolder, manifest: Manifest, graph: bytes, tokenizer: str | None
) -> None:
    if files := _files(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        for path, content in zip(files, [graph, manifest.as_json(), tokenizer], strict=True):
            if content:
                write_atomically(path, content)
        return
    folder = ModelFolder(out)
    folder.finish(manifest, graph, source.weights.read_bytes(), tokenizer)
    if source.history.is_file():
        write_atomically(folder.history, source.history.read_bytes())
