"""Training several backbones alike, to choose among them."""

import gc
import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pydantic import TypeAdapter, ValidationError

from dactylo.api.train import backbone_name, train_backbone
from dactylo.errors import DactyloError, notes, require_extra, require_file
from dactylo.files import has_files, write_atomically
from dactylo.modeldir import ModelFolder
from dactylo.text.architectures import ModelOptions, default_epochs
from dactylo.text.columns import TableFlags, TableOptions
from dactylo.text.comparison import Candidate, Comparison
from dactylo.text.data import TrainingData, load_data
from dactylo.text.score import summarise
from dactylo.text.scorer import Scorer
from dactylo.training.settings import Request

BASELINE = "tfidf"
RECORD, REPORT, HELD_OUT = "comparison.json", "report.html", "held-out.jsonl"

_TIMED_TEXTS, _TIMED_AT_ONCE, _TIMED_SECONDS = 4096, 256, 5


def compare(
    data: str | Path,
    *,
    out: str | Path,
    backbones: Sequence[str | Path],
    vectors: str | Path | None = None,
    valid: str | Path | None = None,
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = 32,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **table: Unpack[TableFlags],
) -> Comparison:
    """Train each backbone and a TF-IDF baseline on one split, each with the same budget.

    Each model gets a folder in `out`. A backbone that fails is named in `failures`, and the rest
    go on. Called again, it keeps the finished models and resumes an unfinished one.
    """
    out, named = Path(out), _folders([backbones] if isinstance(backbones, str) else backbones)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise DactyloError("compare times its models, so it runs in one process, with no launcher.")
    if vectors and "scratch" not in named.values():
        raise DactyloError("--vectors needs --backbone scratch.")
    for path in filter(None, [data, valid, vectors]):
        require_file(Path(path))
    request = Request.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    require_extra("train", "Training")
    rows = load_data(Path(data), Path(valid) if valid else None, TableOptions(**table), request)
    if not rows.valid:
        raise DactyloError("No row is held out to compare on. Give --valid, or a --valid-share.")
    comparison = _begun(out, rows, request, overwrite)

    for name, backbone in named.items():
        folder = ModelFolder(out / name)
        if any(model.name == name for model in comparison.models):
            notes.info(f"{name} is finished.")
            continue
        notes.info(f"Training {name}.")
        own_vectors = Path(vectors) if vectors and backbone == "scratch" else None
        try:
            model = _trained(rows, ModelOptions(backbone, own_vectors), request, folder)
        except Exception as error:  # a backbone's own code may raise anything
            cause = str(error) if isinstance(error, DactyloError) else repr(error)
            notes.warning(f"{name} failed: {cause}")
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
    for backbone in map(backbone_name, [BASELINE, *backbones]):
        name = Path(backbone).resolve().name if Path(backbone).is_dir() else Path(backbone).name
        if name in {"", "..", RECORD, REPORT, HELD_OUT}:
            raise DactyloError(f"{backbone!r} is no name for a backbone.")
        if named.setdefault(name, backbone) != backbone:
            raise DactyloError(
                f"{named[name]} and {backbone} would share the folder {name}. Compare one of them."
            )
    return named


def _begun(out: Path, rows: TrainingData, request: Request, overwrite: bool) -> Comparison:
    """A new comparison, with any models that an earlier call finished."""
    guess = summarise(((example.labels, ()) for example in rows.valid), rows.decision.positive)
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
    if overwrite:
        for checkpoint in (ModelFolder(each).checkpoint for each in out.glob("*/")):
            checkpoint.unlink(missing_ok=True)
    elif has_files(out):
        comparison = replace(comparison, models=_finished(out, comparison))
    out.mkdir(parents=True, exist_ok=True)
    _record(out, comparison)
    several = rows.decision.multi_label
    held_out = ({"text": text, "label": xs if several else xs[0]} for text, xs in rows.valid)
    write_atomically(out / HELD_OUT, "".join(json.dumps(row) + "\n" for row in held_out))
    return comparison


def _finished(out: Path, wanted: Comparison) -> tuple[Candidate, ...]:
    remedy = "Choose another --out, or use --overwrite."
    try:
        stored = TypeAdapter(Comparison).validate_json((out / RECORD).read_bytes())
    except (FileNotFoundError, ValidationError) as error:
        raise DactyloError(f"{out} is not empty, and holds no comparison. {remedy}") from error
    for name, value in wanted.settings.items():
        if (had := stored.settings.get(name)) != value:
            flag = f"--{name.replace('_', '-')}"
            had = f"no {flag}" if had is None else f"{flag} {had}"
            raise DactyloError(f"The comparison in {out} had {had}. {remedy}")
    if stored.fingerprint != wanted.fingerprint:
        raise DactyloError(f"The comparison in {out} had other data. {remedy}")
    return tuple(each for each in stored.models if ModelFolder(out / each.name).manifest.is_file())


def _trained(
    rows: TrainingData, options: ModelOptions, request: Request, folder: ModelFolder
) -> Candidate:
    if options.backbone == BASELINE:
        # A rate or a few epochs that suit a transformer would make the baseline too easy to beat.
        epochs = default_epochs(math.ceil(len(rows.train) / request.batch_size), pretrained=False)
        request = request.model_copy(update={"lr": None, "epochs": epochs})
    result = train_backbone(rows, options, request, folder, folder.checkpoint.is_file())
    model = Scorer.load(folder)
    return Candidate(
        folder.name,
        model.manifest.model_dump()["backbone"],
        result.validation["score"],
        result.intervals["f1" if rows.decision.positive else "macro_f1"],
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
