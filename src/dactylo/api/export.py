"""`export`: write a model in a form that other programs run."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from dactylo.api.card import model_card
from dactylo.api.load import find_model, load
from dactylo.api.site import check_site_folder, code_files, write_site
from dactylo.errors import DactyloError, arg, logger, overwrite_advice, pluralize, require_extra
from dactylo.files import is_within, refuse_replacing_inputs, write_all_atomically
from dactylo.migrations import upgrade_run
from dactylo.modeldir import PRECISIONS, Manifest, ModelFolder
from dactylo.options import takes_options
from dactylo.spelling.config import SpellingManifest
from dactylo.spelling.export import kaggle
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.text.config import ClassifierManifest, TextManifest, member_folders
from dactylo.text.data.examples import Example, read_examples
from dactylo.text.data.seen import SeenTexts
from dactylo.text.ensemble import tune_ensemble
from dactylo.text.models.pretrained.config import PretrainedArchitecture
from dactylo.training.run import locked_folder

FORMATS = ("onnx", "tflite", "kaggle", "web", "sentence-transformers")


@dataclass(frozen=True)
class Export:
    """What was written, and how it compares with the model in torch."""

    path: Path
    precision: str
    size: int
    """The size in bytes of the graph, or for sentence-transformers of the folder."""
    difference: float
    """How far the export is from the model in torch.

    It is the largest absolute difference between outputs in `fp32`, and the relative RMS error in
    `fp16` and `int8`. For an encoder-decoder it is always the largest difference between
    confidences. For TFLite, it is the share of the checked clips on which two texts nearly tied,
    and the file returns the other one. It is 0 for a stored graph that was copied.
    """
    validation: dict[str, float]
    """The metrics on `valid`, if that was given."""
    site_size: int = 0
    """For a site, the size of all its files in bytes."""


@takes_options
def export(
    model: str | Path,
    *,
    out: str | Path,
    format: str = "onnx",
    precision: str | None = None,
    valid: TableSource | None = None,
    slim: bool = False,
    with_model: str | Path | None = None,
    hand_model: str | Path | None = None,
    overwrite: bool = False,
    **table: Unpack[TableOptions],
) -> Export:
    """Export a model from its weights, and check the result against torch. See `docs/export.md`.

    With `format='onnx'`, an `out` that ends in `.onnx` gets the graph, with its manifest and
    tokenizer beside it. Any other `out` becomes a whole model folder. A fingerspelling model can
    also become a 'tflite' file, with its columns and alphabet in a JSON file beside it, or a
    'kaggle' submission.

    With `format='web'`, `out` becomes a static site that runs the model in a browser. This needs
    npm. `with_model` adds a model of the other task as it is stored, and `hand_model` is a
    MediaPipe `.task` file to track hands with, so that none is fetched. See `docs/web.md`.

    With `format='sentence-transformers'`, a text model on a pretrained backbone becomes a folder
    for that library, whose `encode` returns a calibrated logit for each label.

    `precision` is 'fp32', which is the default, 'fp16' or 'int8'. `slim` writes only what inference
    needs, and a model card. Without `precision`, it and a site copy the stored graph, which needs
    no torch.

    `valid` is a labelled table on which to calibrate a text model and tune its thresholds. Rows
    that the model learned are left out. `overwrite` replaces what is at `out`.
    """
    asked = "fp32" if precision is None else precision
    for name, value, choices in ("format", format, FORMATS), ("precision", asked, PRECISIONS):
        if value not in choices:
            raise DactyloError(
                f"There is no {arg(name)} '{value}'. Choose from: {', '.join(choices)}."
            )
    source, out = find_model(model), Path(out)
    is_text = source.read(Manifest).task == "text"
    if valid is not None and not is_text:
        raise DactyloError(
            f"A fingerspelling model has no thresholds to tune. Leave out {arg('valid')}."
        )
    refuse_writing_among_texts(out.parent if _onnx_files(out) else out, [valid])
    if format == "web":
        sources = [source, find_model(with_model)] if with_model else [source]
        with locked_folder(out):
            check_site_folder(out, sources, [valid, hand_model], overwrite)
            return _export_site(sources, out, precision, valid, hand_model, table)
    for name, path in ("with_model", with_model), ("hand_model", hand_model):
        if path is not None:
            raise DactyloError(f"{arg(name)} is for {arg('format', 'web')}. Leave it out.")
    if format == "sentence-transformers":
        with locked_folder(out):
            return _export_sentence_transformer(source, out, asked, valid, overwrite, table)
    if format != "onnx":
        return _export_tflite(source, out, format, asked, overwrite)
    with nullcontext() if _onnx_files(out) else locked_folder(out):
        precision = precision if slim else asked
        result = _export_onnx(source, out, precision, valid, slim, overwrite, table)
        if slim and not _onnx_files(out):
            ModelFolder(out).write_card(model_card(ModelFolder(out)))
        return result


def _export_onnx(
    source: ModelFolder,
    out: Path,
    precision: str | None,
    valid: TableSource | None,
    slim: bool,
    overwrite: bool,
    table: TableOptions,
) -> Export:
    """Export to ONNX. Without `precision`, the stored graph is copied."""
    is_text = source.read(Manifest).task == "text"
    members = len(source.read(ClassifierManifest).members) if is_text else 0
    _check_destination(out, _onnx_files(out, members), source, overwrite, valid)
    if precision:
        for each in member_folders(source) if is_text else [source]:
            each.require_weights()
    else:
        load(source.path)  # raises if the graph that is to be copied is damaged
    if precision or valid is not None or (members and _onnx_files(out)):
        require_extra("train", "Exporting")

    if is_text:
        return _export_text(source, out, precision, _held_out(source, valid, table), slim)
    if precision:
        from dactylo.spelling.export.onnx import export_onnx

        spelling, graph, difference = export_onnx(source, precision)
        spelling = spelling.model_copy(update={"precision": precision})
    else:
        spelling, graph, difference = source.read(SpellingManifest), source.graph.read_bytes(), 0.0
    _write_model(out, source, spelling, graph, slim)
    return Export(out, spelling.precision, len(graph), difference, {})


def _held_out(source: ModelFolder, valid: TableSource | None, table: TableOptions) -> list[Example]:
    """Read the rows of `valid` that the model has not learned."""
    if valid is None:
        return []
    given = read_examples(valid, source.read(ClassifierManifest), table)
    return SeenTexts.read(source).new_rows(given, valid)


def _export_sentence_transformer(
    source: ModelFolder,
    out: Path,
    precision: str,
    valid: TableSource | None,
    overwrite: bool,
    table: TableOptions,
) -> Export:
    manifest = _sentence_transformer_manifest(source)
    if precision != "fp32":
        raise DactyloError(f"sentence-transformers gets fp32. Leave out {arg('precision')}.")
    _check_destination(out, [], source, overwrite, valid)
    source.require_weights()
    require_extra("sentence-transformers", "Exporting to sentence-transformers")
    from dactylo.text.sentence_transformers import write_sentence_transformer

    if examples := _held_out(source, valid, table):
        manifest = _text_graph(source, precision, examples)[0]
    with TemporaryDirectory() as temporary:
        difference = write_sentence_transformer(source, manifest, Path(temporary))
        staged = filter(Path.is_file, Path(temporary).rglob("*"))
        files = {out / path.relative_to(temporary): path for path in staged}
        ModelFolder(out).replace_with(files)
    ModelFolder(out).write_card(model_card(ModelFolder(out), manifest))
    logger.info(
        f"sentence-transformers reads only a text's first {manifest.window:,} tokens, where "
        "dactylo reads all of it in windows. The scores of longer texts differ."
    )
    size = sum(path.stat().st_size for path in files)
    return Export(out, precision, size, difference, manifest.validation if examples else {})


def _sentence_transformer_manifest(source: ModelFolder) -> TextManifest:
    """Read a model's manifest, and refuse a model that is not made of that library's modules."""
    if source.read(ClassifierManifest).members:
        cause = "is an ensemble"
    elif not isinstance(
        (manifest := source.read(TextManifest)).architecture, PretrainedArchitecture
    ):
        cause = f"has the backbone {manifest.backbone}, which is dactylo's own"
    elif manifest.architecture.is_encoder_decoder:
        cause = f"has only the encoder of {manifest.backbone}"
    elif manifest.pooling == "attention":
        cause = "pools by attention"
    else:
        return manifest
    raise DactyloError(
        f"{source} {cause}, so sentence-transformers cannot run it. Use {arg('format', 'onnx')}."
    )


def _export_site(
    sources: list[ModelFolder],
    out: Path,
    precision: str | None,
    valid: TableSource | None,
    hand_model: str | Path | None,
    table: TableOptions,
) -> Export:
    """Build a site around a slim export of each model. `precision` and `valid` are the first's."""
    tasks = [source.read(Manifest).task for source in sources]
    if len(set(tasks)) < len(tasks):
        raise DactyloError(
            f"Both are {tasks[0]} models, and a site has one of each task. "
            f"Leave out {arg('with_model')}."
        )
    code = code_files(tasks, Path(hand_model) if hand_model else None)
    with TemporaryDirectory() as temporary:
        first, *others = (Path(temporary, "models", task) for task in tasks)
        result = _export_onnx(
            sources[0], first, precision, valid, slim=True, overwrite=False, table=table
        )
        for source, folder in zip(sources[1:], others, strict=True):
            _export_onnx(source, folder, None, None, slim=True, overwrite=False, table=table)
        names = {task: source.name for task, source in zip(tasks, sources, strict=True)}
        return replace(result, path=out, site_size=write_site(out, code, Path(temporary), names))


def _export_text(
    source: ModelFolder, out: Path, precision: str | None, examples: list[Example], slim: bool
) -> Export:
    manifest = source.read(ClassifierManifest)
    if not manifest.members:
        manifest, graph, difference = _text_graph(source, precision, examples)
        _write_model(out, source, manifest, graph, slim)
        size = len(graph)
    else:
        with TemporaryDirectory() as temporary:
            members, difference = [], 0.0
            for index, member in enumerate(member_folders(source)):
                member_manifest, graph, member_difference = _text_graph(member, precision, examples)
                members.append(ModelFolder(Path(temporary)).member(index))
                _write_model(members[-1].path, member, member_manifest, graph, slim)
                difference = max(difference, member_difference)
            manifest = manifest.model_copy(update={"precision": precision or manifest.precision})
            manifest = tune_ensemble(manifest, members, examples)[0] if examples else manifest
            _write_ensemble(out, manifest, members)
            size = sum(member.graph.stat().st_size for member in members)
    if examples:
        rows = pluralize(len(examples), "row")
        logger.info(f"Calibrated the scores and tuned the thresholds on {rows}.")
    elif precision:
        logger.info(
            f"Kept the stored calibration and thresholds. {arg('valid')} would tune them again."
        )
    return Export(
        out, manifest.precision, size, difference, manifest.validation if examples else {}
    )


def _text_graph(
    folder: ModelFolder, precision: str | None, examples: list[Example]
) -> tuple[TextManifest, bytes, float]:
    """Build a model's graph, or without `precision` take the stored one, and calibrate it."""
    if precision:
        from dactylo.text.export import export_onnx

        manifest, graph, difference = export_onnx(folder, precision, examples)
    else:
        manifest, graph, difference = folder.read(TextManifest), folder.graph.read_bytes(), 0.0
    if examples:
        from dactylo.text.export import recalibrate

        manifest = recalibrate(folder, manifest, graph, examples)
    if manifest.has_rare_words:
        logger.warning(
            f"The vocabulary of {folder} may hold rare words of its texts, such as names and "
            "numbers. If those are private, train or distil a new model to share."
        )
    # The run's identity is a hash of the table, with which a guess at it could be confirmed.
    training = {k: v for k, v in upgrade_run(manifest.training).items() if k != "identity"}
    return manifest.model_copy(update={"training": training}), graph, difference


def _export_tflite(
    source: ModelFolder, out: Path, format: str, precision: str, overwrite: bool
) -> Export:
    if source.read(Manifest).task == "text":
        raise DactyloError(
            f"{arg('format', format)} is for fingerspelling. A text model exports to onnx, web "
            "or sentence-transformers."
        )
    manifest, suffix = source.read(SpellingManifest), ".zip" if format == "kaggle" else ".tflite"
    if out.suffix.lower() != suffix:
        raise DactyloError(
            f"{arg('format', format)} writes a file. Name one that ends in {suffix}."
        )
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


def _onnx_files(out: Path, members: int = 0) -> list[Path]:
    """Return the paths that an export to a `.onnx` file writes, or none if `out` is a folder.

    They are the graph and the manifest, then the tokenizer or each member's manifest and tokenizer.
    """
    if out.suffix.lower() != ".onnx":
        return []
    suffixes = [".json"] if members else [".json", ".tokenizer.json"]
    for number in range(1, members + 1):
        suffixes += [f".{number}.json", f".{number}.tokenizer.json"]
    return [out, *map(out.with_suffix, suffixes)]


def _check_destination(
    out: Path,
    files: list[Path],
    source: ModelFolder,
    overwrite: bool,
    valid: TableSource | None = None,
) -> None:
    if any(is_within(path, used) for path in files for used in (source.graph, source.manifest)):
        raise DactyloError(f"{out} is the model itself. Choose another {arg('out')}.")
    refuse_replacing_inputs(files, [*source.files(), valid])
    ModelFolder(out).check_apart_from([source, valid])
    if not files:
        ModelFolder(out).check_free(resume=False, overwrite=overwrite)
    for path in files:
        if path.is_dir():
            raise DactyloError(f"{path} is a folder. Choose another {arg('out')}.")
        if path.exists() and not overwrite:
            raise DactyloError(f"{path} exists. {overwrite_advice()}")


def _write_model(
    out: Path, source: ModelFolder, manifest: Manifest, graph: bytes, slim: bool
) -> None:
    tokenizer = source.tokenizer.read_text("utf-8") if manifest.task == "text" else None
    if files := _onnx_files(out):
        contents = zip(files, [graph, manifest.as_json(), tokenizer], strict=True)
        write_all_atomically({path: content for path, content in contents if content})
        return
    weights, history, seen = (
        path.read_bytes() if path.is_file() and not slim else None
        for path in (source.weights, source.history, source.seen)
    )
    ModelFolder(out).finish(manifest, graph, weights, tokenizer, history, seen)


def _write_ensemble(out: Path, manifest: Manifest, members: list[ModelFolder]) -> None:
    if not (files := _onnx_files(out, len(members))):
        ModelFolder(out).finish_ensemble(manifest, members)
        return
    from dactylo.exporting.graphs import merge_graphs

    graph = merge_graphs([member.graph.read_bytes() for member in members])
    member_files = [
        path.read_bytes() for each in members for path in (each.manifest, each.tokenizer)
    ]
    write_all_atomically(
        dict(zip(files, [graph, manifest.as_json().encode(), *member_files], strict=True))
    )
