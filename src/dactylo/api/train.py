"""Training a model."""

from pathlib import Path

from dactylo.errors import DactyloError, require_extra
from dactylo.modeldir import ModelFolder
from dactylo.spelling.manifest import PRESETS, find_model
from dactylo.training.settings import Settings, TrainingResult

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
    settings = Settings.checked(
        epochs=EPOCHS if epochs is None and minutes is None else epochs,
        minutes=minutes,
        batch_size=batch_size,
        lr=(LR_FROM_A_MODEL if from_model else LR) if lr is None else lr,
        valid_share=valid_share,
        limit=limit,
        seed=seed,
    )
    folder = ModelFolder(Path(out))
    folder.check_free(resume=resume, overwrite=overwrite)
    require_extra("train", "Training")
    from dactylo.spelling.learn.run import run_training

    start = find_model(from_model) if from_model else PRESETS[preset]
    return run_training(Path(data), Path(valid) if valid else None, start, settings, folder, resume)
