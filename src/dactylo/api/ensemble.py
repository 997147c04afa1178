"""`ensemble`: join text models into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from dactylo.api.evaluate import write_model_report
from dactylo.api.load import find_model
from dactylo.display import Displayable
from dactylo.errors import DactyloError, arg, has_extra, logger, pluralize
from dactylo.modeldir import ModelFolder
from dactylo.options import takes_options
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.text.config import ClassifierManifest, member_folders
from dactylo.text.data.examples import read_examples
from dactylo.text.data.seen import SeenTexts
from dactylo.text.ensemble import ensemble_manifest, tune_ensemble
from dactylo.text.inference import Scorer
from dactylo.text.results import TextEvaluation
from dactylo.training.run import locks_out_folder


@dataclass(frozen=True)
class Ensemble(Displayable):
    """The folder that `ensemble` wrote, and its members' names."""

    folder: Path
    members: tuple[str, ...]
    validation: TextEvaluation | None
    """Its metrics on `valid`, if that was given."""


@takes_options
@locks_out_folder
def ensemble(
    models: Sequence[str | Path],
    *,
    out: str | Path,
    valid: TableSource | None = None,
    overwrite: bool = False,
    **table: Unpack[TableOptions],
) -> Ensemble:
    """Copy text models with the same labels into the folder `out`, which averages their scores.

    An ensemble among `models` adds its members. `valid` is a labelled table to tune the
    thresholds on, without the rows that any of them learned. `overwrite` replaces what is at `out`.
    """
    if isinstance(models, str) or len(models) < 2:
        raise DactyloError("An ensemble needs two or more models.")
    sources, folder = [find_model(model) for model in models], ModelFolder(Path(out))
    members = [member for source in sources for member in member_folders(source)]
    names = [
        name
        for source in sources
        for name in source.read(ClassifierManifest).members or [source.name]
    ]
    manifest = ensemble_manifest(members, names)
    folder.check_apart_from([*sources, valid])
    refuse_writing_among_texts(folder.path, [valid])
    folder.check_free(resume=False, overwrite=overwrite)

    result = None
    if valid is not None:
        examples = SeenTexts.read(*sources).new_rows(read_examples(valid, manifest, table), valid)
        manifest, result = tune_ensemble(manifest, members, examples)
        if manifest.thresholds:
            logger.info(f"Tuned the thresholds on {pluralize(len(examples), 'row')}.")
    else:
        Scorer(manifest, members)  # raises if a member is damaged
        if manifest.thresholds:
            logger.info(
                f"Kept the stored thresholds, averaged. {arg('valid')} would tune them again."
            )
    folder.finish_ensemble(manifest, members)
    if result and has_extra("report"):
        write_model_report(folder, result)
    return Ensemble(folder.path, manifest.members, result)
