"""Training several backbones alike, to choose among them."""

import gc
import json
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pydantic import TypeAdapter, ValidationError

from dactylo.api.train import check_device, open_output_folder, train_backbone
from dactylo.errors import DactyloError, logger, require_extra, require_file
from dactylo.files import has_files, write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.text.config import ModelOptions, default_epochs
from dactylo.text.data.splits import TrainingData, load_training_data
from dactylo.text.inference import Scorer
from dactylo.text.metrics import compute_metrics
from dactylo.text.models.registry import names_taking_vectors, normalize_backbone_name, short_names
from dactylo.text.results import Candidate, Comparison
from dactylo.training.config import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_DEVICE,
    DEFAULT_SEED,
    DEFAULT_VALID_SHARE,
    TrainingOptions,
    differing_option,
)

BASELINE = "tfidf"
RECORD, REPORT, HELD_OUT = "comparison.json", "report.html", "held-out.jsonl"

_REMEDY = "Choose another --out, or use --overwrite."
_TIMED_TEXTS, _TIMED_AT_ONCE, _TIMED_SECONDS = 4096, 256, 5


def compare(
    data: str | Path,
    *,
    out: str | Path,
    backbones: Sequence[str | Path],
    vectors: str | Path | None = None,
    valid: str | Path | None = None,
    valid_share: float = DEFAULT_VALID_SHARE,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = DEFAULT_SEED,
    resume: bool = False,
    overwrite: bool = False,
    device: str = DEFAULT_DEVICE,
    **table: Unpack[TableArguments],
) -> Comparison:
    """Train each backbone and a TF-IDF baseline on one split, each with the same budget.

    Each model gets a folder in `out`. A backbone that fails is named in `failures`, and the rest
    go on. Called again, it keeps the finished models and resumes an unfinished one. `overwrite`
    trains them again, unless `resume` is given too.
    """
    out, named = Path(out), _folders([backbones] if isinstance(backbones, str) else backbones)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise DactyloError("compare times its models, so it runs in one process, with no launcher.")
    takers = names_taking_vectors()
    if vectors and not set(takers) & set(named.values()):
        raise DactyloError(f"--vectors needs --backbone {takers[0]}.")
    for path in filter(None, [data, valid, vectors]):
        require_file(Path(path))
    request = TrainingOptions.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    require_extra("train", "Training")
    rows = load_training_data(
        Path(data), Path(valid) if valid else None, TableOptions(**table), request
    )
    if not rows.valid:
        raise DactyloError("No row is held out to compare on. Give --valid, or a --valid-share.")
    device, afresh = check_device(device), overwrite and not resume
    comparison = _begun(out, rows, request, overwrite, afresh)
    wanted = {
        name: ModelOptions(backbone, Path(vectors) if vectors and backbone in takers else None)
        for name, backbone in named.items()
    }
    finished = {model.name: model.backbone for model in comparison.models}
    for name, options in wanted.items():
        if finished.get(name, _described(options)) != _described(options):
            raise DactyloError(f"{out / name} is {finished[name]}. {_REMEDY}")
    _record(out, comparison)
    _write_held_out(out / HELD_OUT, rows)

    # One that was begun goes last: it may have run out of memory, which ends the whole process.
    for name in sorted(wanted, key=lambda name: not afresh and (out / name).exists()):
        if name in finished:
            logger.info(f"{name} is finished.")
            continue
        logger.info(f"Training {name}.")
        try:
            folder, resumed = open_output_folder(out / name, not afresh, overwrite)
            folder.path.mkdir(exist_ok=True)
            model = _trained(rows, wanted[name], request, device, folder, resumed)
        except Exception as error:  # a backbone's own code may raise anything
            cause = str(error) if isinstance(error, DactyloError) else repr(error)
            logger.warning(f"{name} failed: {cause}")
            with suppress(OSError):
                (out / name).rmdir()  # only if it is empty
            comparison = replace(comparison, failures=comparison.failures | {name: cause})
        else:
            models = sorted([*comparison.models, model], key=lambda each: -each.score)
            comparison = replace(comparison, models=tuple(models))
        _record(out, comparison)
        gc.collect()  # so that the next backbone has this one's memory
    return comparison


def _folders(backbones: Sequence[str | Path]) -> dict[str, str]:
    """Each backbone by the name of its model's folder. The quick baseline comes first."""
    if not backbones:
        raise DactyloError("Name at least one --backbone.")
    named: dict[str, str] = {}
    for backbone in map(normalize_backbone_name, [BASELINE, *backbones]):
        name = Path(backbone).resolve().name if Path(backbone).is_dir() else Path(backbone).name
        # On macOS and Windows, names that differ only in case are one folder.
        name = next((each for each in named if each.casefold() == name.casefold()), name)
        if name.casefold() in {"", "..", RECORD, REPORT, HELD_OUT}:
            raise DactyloError(f"{backbone!r} is no name for a backbone.")
        if named.setdefault(name, backbone) != backbone:
            raise DactyloError(
                f"{named[name]} and {backbone} would share the folder {name}. Compare one of them."
            )
    return named


def _begun(
    out: Path, rows: TrainingData, request: TrainingOptions, overwrite: bool, afresh: bool
) -> Comparison:
    """A new comparison, with any models that an earlier call finished."""
    guess = compute_metrics(((example.labels, ()) for example in rows.valid), rows.rule.positive)
    comparison = Comparison(
        rows.path.resolve().name,
        len(rows.valid),
        guess.measure,
        guess.guessed,
        request.model_dump(),
        rows.fingerprint,
    )
    if out.exists() and not out.is_dir():
        raise DactyloError(f"{out} is a file. Name a folder for --out.")
    if afresh or not has_files(out):
        return comparison
    try:
        return replace(comparison, models=_finished(out, comparison, request))
    except DactyloError:
        if overwrite:
            return comparison
        raise


def _finished(out: Path, wanted: Comparison, request: TrainingOptions) -> tuple[Candidate, ...]:
    try:
        stored = TypeAdapter(Comparison).validate_json((out / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError) as error:
        raise DactyloError(f"{out} is not empty, and holds no comparison. {_REMEDY}") from error
    had = differing_option(stored.settings, request)
    if had or stored.fingerprint != wanted.fingerprint:
        raise DactyloError(f"The comparison in {out} had {had or 'other data'}. {_REMEDY}")
    return tuple(each for each in stored.models if ModelFolder(out / each.name).manifest.is_file())


def _described(options: ModelOptions) -> str:
    name = options.backbone
    name = Path(name).resolve().name if name not in short_names() and Path(name).is_dir() else name
    return name + (f" with {options.vectors.name}" if options.vectors else "")


def _write_held_out(path: Path, rows: TrainingData) -> None:
    several = rows.rule.multi_label
    held_out = ({"text": text, "label": xs if several else xs[0]} for text, xs in rows.valid)
    write_atomically(path, "".join(json.dumps(row) + "\n" for row in held_out))


def _trained(
    rows: TrainingData,
    options: ModelOptions,
    request: TrainingOptions,
    device: str,
    folder: ModelFolder,
    resume: bool,
) -> Candidate:
    if options.backbone == BASELINE:
        # A rate or a few epochs that suit a transformer would make the baseline too easy to beat.
        epochs = default_epochs(math.ceil(len(rows.train) / request.batch_size), pretrained=False)
        request = request.model_copy(update={"lr": None, "epochs": epochs})
    result = train_backbone(
        rows, options, request, device, folder, resume and has_files(folder.path)
    )
    model = Scorer.load(folder)
    return Candidate(
        folder.name,
        _described(options),
        result.validation["score"],
        result.intervals["f1" if rows.rule.positive else "macro_f1"],
        _speed(model, [example.text for example in rows.valid]),
        folder.graph.stat().st_size,
        model.manifest.precision,
        result.history[-1].seconds / 60,
    )


def _speed(model: Scorer, texts: list[str]) -> float:
    """Texts a second, on a spread of the texts, as they may be sorted by label."""
    texts = list(dict.fromkeys(texts))
    texts = texts[:: 1 + len(texts) // _TIMED_TEXTS]
    parts = 1 + len(texts) // _TIMED_AT_ONCE
    started, done = time.perf_counter(), 0
    for part in range(parts):
        done += len(model(texts[part::parts]))
        if time.perf_counter() - started > _TIMED_SECONDS:
            break
    return done / (time.perf_counter() - started)


def _record(out: Path, comparison: Comparison) -> None:
    from dactylo.report.comparison import write_comparison

    write_atomically(out / RECORD, TypeAdapter(Comparison).dump_json(comparison, indent=2))
    write_comparison(out / REPORT, comparison)
