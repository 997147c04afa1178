"""`evaluate`: score a model on labelled data."""

from os import PathLike
from pathlib import Path
from typing import Literal, Unpack, overload

from dactylo.api.load import load
from dactylo.api.report import check_report_path, write_model_report
from dactylo.errors import DactyloError, arg, logger, pluralize
from dactylo.files import refuse_replacing_inputs
from dactylo.progress import progress
from dactylo.spelling.data.dataset import Entry, read_dataset
from dactylo.spelling.decoding.options import DecodingArguments
from dactylo.spelling.decoding.vocabulary import Words, as_spelled, letters_of
from dactylo.spelling.metrics import evaluate_predictions, score_prediction
from dactylo.spelling.replay import choose_replays
from dactylo.spelling.results import Evaluation
from dactylo.spelling.transcriber import Transcriber
from dactylo.tables.folders import refuse_writing_among_texts
from dactylo.tables.memory import TableSource
from dactylo.tables.options import TableArguments, TableOptions
from dactylo.text.classifier import Classifier
from dactylo.text.data.columns import open_texts
from dactylo.text.deciding import DecidingOptions
from dactylo.text.evaluation import evaluate_table
from dactylo.text.results import TextEvaluation

Model = str | Path | Transcriber | Classifier


@overload
def evaluate(
    model: Transcriber | Literal["builtin"],
    data: str | Path,
    *,
    words: Words | None = ...,
    language: str | None = ...,
    only_words: bool = ...,
    characters: str = ...,
    report: str | Path | None = ...,
) -> Evaluation: ...
@overload
def evaluate(
    model: Classifier,
    data: TableSource,
    *,
    threshold: float | None = ...,
    target_precision: float | None = ...,
    reject_unfamiliar: bool = ...,
    report: str | Path | None = ...,
    **table: Unpack[TableArguments],
) -> TextEvaluation: ...
@overload
def evaluate(
    model: Model,
    data: TableSource,
    *,
    words: Words | None = ...,
    language: str | None = ...,
    only_words: bool = ...,
    characters: str = ...,
    threshold: float | None = ...,
    target_precision: float | None = ...,
    reject_unfamiliar: bool = ...,
    report: str | Path | None = ...,
    **table: Unpack[TableArguments],
) -> Evaluation | TextEvaluation: ...
def evaluate(
    model: Model,
    data: TableSource,
    *,
    words: Words | None = None,
    language: str | None = None,
    only_words: bool = False,
    characters: str = "all",
    threshold: float | None = None,
    target_precision: float | None = None,
    reject_unfamiliar: bool = False,
    report: str | Path | None = None,
    **table: Unpack[TableArguments],
) -> Evaluation | TextEvaluation:
    """Score a text model on a labelled table, or a fingerspelling model on a data set folder.

    `model` is a folder, 'builtin' or a loaded model. `report` is an HTML file to draw the result
    in. For fingerspelling, `words`, `language`, `only_words` and `characters` are as for
    `Transcriber.transcribe`. For text, `table` says how to read `data`, as for `train_text`.

    `threshold`, `target_precision` and `reject_unfamiliar` are as for a `Classifier`. They add
    `coverage` and `precision`. In the other metrics, a row that is turned down counts as missed.
    """
    loaded = load(model) if isinstance(model, str | Path) else model
    options = TableOptions(**table)
    deciding = DecidingOptions(threshold, target_precision, reject_unfamiliar)
    decoding = DecodingArguments(language=language, only_words=only_words, characters=characters)
    if report:
        refuse_replacing_inputs(Path(report), [*loaded.folder.files(), data, words])
        check_report_path(Path(report))
    result: Evaluation | TextEvaluation
    replays = []
    if isinstance(loaded, Classifier):
        given = {"words": words is not None, **decoding, "characters": characters != "all"}
        if name := next((name for name in given if given[name]), None):
            raise DactyloError(f"{arg(name)} is for fingerspelling, and this is a text model.")
        if report:
            refuse_writing_among_texts(Path(report).parent, [data])
        decider = loaded.scorer.decider(deciding)
        for note in decider.notes:
            logger.warning(note)
        source = open_texts(data, options, loaded.manifest.columns, labelled=True)
        result = evaluate_table(loaded.scorer, source, options, decider)
        data_name = source.table.name
    else:
        defaults = vars(TableOptions()) | vars(DecidingOptions())
        if name := next(
            (k for k, v in (vars(options) | vars(deciding)).items() if v != defaults[k]), None
        ):
            raise DactyloError(f"{arg(name)} is for text, and this is a fingerspelling model.")
        if not isinstance(data, str | PathLike):
            raise DactyloError("A fingerspelling model is scored on a data set. Name its folder.")
        entries = read_dataset(Path(data), loaded.alphabet).entries
        data_name = Path(data).resolve().name
        if report:
            clip_files = {entry.path for entry in entries}
            refuse_replacing_inputs(Path(report), [entries[0].row.path, *clip_files])
        result = _evaluate_clips(loaded, entries, words, decoding)
        shown = choose_replays(result.predictions) if report else []
        replays = [loaded.replay(entries[index], result.predictions[index]) for index in shown]
    if report:
        write_model_report(loaded.folder, result, replays, path=Path(report), data_name=data_name)
    return result


def _evaluate_clips(
    transcriber: Transcriber,
    entries: list[Entry],
    words: Words | None,
    decoding: DecodingArguments,
) -> Evaluation:
    if unreadable := [
        char for e in entries for char in e.phrase if char not in transcriber.alphabet
    ]:
        logger.warning(
            f"The model's alphabet lacks {''.join(sorted(set(unreadable)))!r}, "
            f"so {pluralize(len(unreadable), 'character')} will be scored as wrong."
        )
    predictions = []
    transcripts = transcriber.transcribe_entries(entries, words, **decoding)
    with progress("Evaluating") as update:
        for entry, transcript in zip(entries, transcripts, strict=True):
            text = transcript.text
            if decoding["only_words"]:
                text = _as_phrase(text, entry.phrase, transcriber.alphabet)
            predictions.append(score_prediction(entry.phrase, text, entry.signer, entry.origin))
            update(len(predictions) / len(entries), "")
    return evaluate_predictions(predictions)


def _as_phrase(listed: str, phrase: str, alphabet: str) -> str:
    """Write an entry of a word list as a phrase is written, so that Mary-Jane equals mary jane."""
    is_match = letters_of(listed, alphabet) == letters_of(phrase, alphabet)
    return phrase if listed and is_match else as_spelled(listed, alphabet)
