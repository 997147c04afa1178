"""Training a model."""

import time
from pathlib import Path
from typing import Unpack

from dactylo.errors import DactyloError, require_extra, require_file
from dactylo.modeldir import ModelFolder
from dactylo.spelling.manifest import PRESETS, find_model
from dactylo.text.architectures import POOLINGS, SHORT_NAMES
from dactylo.text.columns import TableFlags, TableOptions
from dactylo.text.data import load_data
from dactylo.text.manifest import SHORTEST_WINDOW
from dactylo.training.settings import Request, TrainingResult

EPOCHS = 30
LR = 4e-3
LR_FROM_A_MODEL = 5e-4


def train_spelling(
    data: str | Path,
    *,
    out: str | Path,
    preset: str = "small",
    from_model: str | Path | None = None,
    valid: str | Path | None = None,
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = 16,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a fingerspelling model on a data set folder or a handshapes file, into `out`.

    The arguments are the flags of `dactylo train spelling`, which `docs/training.md` explains.
    """
    if preset not in PRESETS:
        raise DactyloError(f"There is no preset '{preset}'. Choose from: {', '.join(PRESETS)}.")
    settings = Request.checked(
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    ).settled(epochs=EPOCHS, lr=LR_FROM_A_MODEL if from_model else LR)
    folder = ModelFolder(Path(out))
    folder.check_free(resume=resume, overwrite=overwrite)
    require_extra("train", "Training")
    from dactylo.spelling.learn.run import run_training

    start = find_model(from_model) if from_model else PRESETS[preset]
    return run_training(Path(data), Path(valid) if valid else None, start, settings, folder, resume)


def train_text(
    data: str | Path,
    *,
    out: str | Path,
    backbone: str | Path = "minilm",
    vectors: str | Path | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    valid: str | Path | None = None,
    valid_share: float = 0.1,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int = 32,
    lr: float | None = None,
    limit: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    **table: Unpack[TableFlags],
) -> TrainingResult:
    """Train a classifier on a table of texts and labels, into `out`.

    The arguments are the flags of `dactylo train text`, which `docs/text-training.md` explains.
    """
    started = time.monotonic()
    backbone = str(backbone).lower() if str(backbone).lower() in SHORT_NAMES else str(backbone)
    if vectors and backbone != "scratch":
        raise DactyloError(
            f"{backbone} has its own embeddings. --vectors needs --backbone scratch."
        )
    if max_length is not None and max_length < SHORTEST_WINDOW:
        raise DactyloError(f"--max-length is {max_length}. It must be {SHORTEST_WINDOW} or more.")
    if pooling not in {None, *POOLINGS}:
        raise DactyloError(
            f"There is no --pooling '{pooling}'. Choose from: {', '.join(POOLINGS)}."
        )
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
    folder = ModelFolder(Path(out))
    folder.check_free(resume=resume, overwrite=overwrite)
    require_extra("train", "Training")
    # The table is read before torch is imported, so that a mistake in it is told at once.
    rows = load_data(Path(data), Path(valid) if valid else None, TableOptions(**table), request)
    from dactylo.text.learn.run import ModelOptions, run_training

    options = ModelOptions(backbone, Path(vectors) if vectors else None, max_length, pooling)
    return run_training(rows, options, request, folder, resume, started)
