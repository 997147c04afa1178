"""Writing a model's report. Its libraries are slow to import, so they are imported late."""

from collections.abc import Sequence
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.modeldir import ModelFolder
from dactylo.spelling.replay import Replay
from dactylo.spelling.results import Evaluation
from dactylo.text.results import TextEvaluation


def check_report_path(path: Path) -> None:
    """Check that a report can be written to `path`, before any work is spent on it."""
    if not path.parent.is_dir():
        raise DactyloError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.is_dir() or (path.exists() and path.suffix.lower() not in {".html", ".htm"}):
        raise DactyloError(f"{arg('report')} would replace {path}. Name a .html file.")
    require_extra("report", "A report")


def write_model_report(
    folder: ModelFolder,
    result: Evaluation | TextEvaluation | None,
    replays: Sequence[Replay] = (),
    *,
    path: Path | None = None,
    data_name: str | None = None,
) -> None:
    """Write a model's report on the named data to `path`, or on its validation into its folder."""
    from dactylo.report.model import write_report

    path = path or folder.report
    write_report(path, folder, result, data_name, replays)
    logger.info(f"The report is {path}.")
