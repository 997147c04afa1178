"""`evaluate`: score a model on labelled data, and write its report."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from dactylo.api.load import load
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.files import refuse_replacing_inputs
from dactylo.modeldir import ModelFolder
from dactylo.options import given_options, takes_options
from dactylo.spelling.data.dataset import name_of, read_dataset
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.spelling.replay import Replay, choose_replays, make_replay
from dactylo.spelling.results import Evaluation
from dactylo.spelling.transcriber import Transcriber, open_reader
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableOptions
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.text.classifier import Classifier
from dactylo.text.data.columns import open_texts
from dactylo.text.decide import DecidingOptions
from dactylo.text.evaluation import evaluate_table
from dactylo.text.results import TextEvaluation

Model = str | Path | Transcriber | Classifier


class EvaluateOptions(DecodingOptions, DecidingOptions, TableOptions, total=False):
    """A fingerspelling model takes the decoding options, and a text model the others."""


@overload
def evaluate(
    model: Transcriber | Literal["builtin"],
    data: TableSource,
    *,
    report: str | Path | None = ...,
    **options: Unpack[DecodingOptions],
) -> Evaluation: ...
@overload
def evaluate(
    model: Classifier,
    data: TableSource,
    *,
    report: str | Path | None = ...,
    **options: Unpack[EvaluateOptions],
) -> TextEvaluation: ...
@overload
def evaluate(
    model: Model,
    data: TableSource,
    *,
    report: str | Path | None = ...,
    **options: Unpack[EvaluateOptions],
) -> Evaluation | TextEvaluation: ...
@takes_options
def evaluate(
    model: Model,
    data: TableSource,
    *,
    report: str | Path | None = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation | TextEvaluation:
    """Score a text model on a labelled table, or a fingerspelling model on a data set.

    A data set is a folder, or a frame with the columns of its `train.csv`.
    `model` is a folder, 'builtin' or a loaded model. `report` is an HTML file to draw the result
    in. The options that can turn a text down add `coverage` and `precision`. In the other metrics,
    a row that is turned down counts as missed.
    """
    loaded = load(model) if isinstance(model, str | Path) else model
    path = Path(report) if report else None
    if path:
        refuse_replacing_inputs(path, [*loaded.folder.files(), data, options["words"]])
        check_report_path(path)
    if isinstance(loaded, Classifier):
        return _evaluate_texts(loaded, data, path, options)
    return _evaluate_clips(loaded, data, path, options)


def _evaluate_texts(
    model: Classifier, data: TableSource, report: Path | None, options: EvaluateOptions
) -> TextEvaluation:
    for name in given_options(DecodingOptions, options):
        raise DactyloError(f"{arg(name)} is for fingerspelling, and this is a text model.")
    if report:
        refuse_writing_among_texts(report.parent, [data])
    decider = model.scorer.decider(options)
    for note in decider.notes:
        logger.warning(note)
    source = open_texts(data, options, model.manifest.columns, labelled=True)
    result = evaluate_table(model.scorer, source, options, decider)
    result = replace(result, options={**decider.options, **given_options(TableOptions, options)})
    if report:
        write_model_report(model.folder, result, path=report, data_name=source.table.name)
    return result


def _evaluate_clips(
    model: Transcriber, data: TableSource, report: Path | None, options: EvaluateOptions
) -> Evaluation:
    for name in (*given_options(TableOptions, options), *given_options(DecidingOptions, options)):
        raise DactyloError(f"{arg(name)} is for text, and this is a fingerspelling model.")
    source = Path(data) if isinstance(data, str | PathLike) else data
    entries = read_dataset(source, model.alphabet).entries
    if report:
        refuse_replacing_inputs(report, [entries[0].row.path, *{each.path for each in entries}])
    given: dict[str, Any] = dict(given_options(DecodingOptions, options))
    with open_reader(model, **given) as reader:
        result = reader.evaluate(entries)
    if (words := options["words"]) is not None:
        given["words"] = Path(words).name if isinstance(words, str | PathLike) else "a list"
    result = replace(result, options=given)
    if report:
        with open_reader(model) as reader:
            shown = choose_replays(result.predictions)
            clips = dict(reader.sources_of([entries[index] for index in shown]))
            replays = [
                make_replay(reader.decoder, reader.load(clips[at]), result.predictions[index])
                for at, index in enumerate(shown)
            ]
        name = name_of(source).resolve().name
        write_model_report(model.folder, result, replays, path=report, data_name=name)
    return result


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
    from dactylo.report.pages import write_report

    if result and not path:  # the command that trained it prints the scores alone
        for note in result.notes:
            logger.info(note)
    path = path or folder.report
    write_report(path, folder, result, data_name, replays)
    logger.info(f"The report is {path}.")
