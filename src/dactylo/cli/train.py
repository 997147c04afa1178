"""`dactylo train`."""

from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo.errors import notes
from dactylo.modeldir import ModelFolder

Out = Annotated[Path, typer.Option(help="The model folder to write.")]
Valid = Annotated[Path | None, typer.Option(help="Data to validate on. Default: held out.")]
ValidShare = Annotated[float, typer.Option(help="The share to hold out, or 0 for none.")]
Epochs = Annotated[int | None, typer.Option(help="Passes over the data. Default: 30.")]
Minutes = Annotated[float | None, typer.Option(help="Fit the whole schedule into this time.")]
BatchSize = Annotated[int, typer.Option(help="Examples in each step.")]
Lr = Annotated[float | None, typer.Option(help="The peak learning rate.")]
Limit = Annotated[int | None, typer.Option(help="Use only this many shuffled examples.")]
Seed = Annotated[int, typer.Option(help="With --epochs, the same seed gives the same model.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on with an unfinished run.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")]


def spelling(
    data: Annotated[Path, typer.Argument(help="A data set folder, or a handshapes Parquet file.")],
    out: Out,
    preset: Annotated[str, typer.Option(help="The architecture.")] = "small",
    from_model: Annotated[
        str | None, typer.Option("--from", help="Start from this model folder, or 'builtin'.")
    ] = None,
    valid: Valid = None,
    valid_share: ValidShare = 0.1,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch_size: BatchSize = 16,
    lr: Lr = None,
    limit: Limit = None,
    seed: Seed = 0,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a fingerspelling model."""
    try:
        result = dactylo.train_spelling(
            data,
            out=out,
            preset=preset,
            from_model=from_model,
            valid=valid,
            valid_share=valid_share,
            epochs=epochs,
            minutes=minutes,
            batch_size=batch_size,
            lr=lr,
            limit=limit,
            seed=seed,
            resume=resume,
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        if ModelFolder(out).checkpoint.is_file():
            notes.warning("Stopped. To go on from the last checkpoint, add --resume.")
        raise
    score = result.best.validation.get("score")
    scored = "no validation" if score is None else f"validation score {score:.3f}"
    print(
        f"Wrote {result.folder}: epoch {result.best.epoch} of {len(result.history) - 1}, {scored}."
    )
