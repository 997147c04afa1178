"""`dactylo classify` and `review`: the commands that label a table's texts."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import dactylo
from dactylo import Classification, Classifier, DactyloError, load_classifier
from dactylo.api.review import DEFAULT_ROWS
from dactylo.cli import flags
from dactylo.cli.terminal import printable, show_styled
from dactylo.errors import logger, pluralize
from dactylo.files import file_id, refuse_replacing_inputs
from dactylo.tables.delimited import stream_lines
from dactylo.tables.options import TableOptions, check_table_options, encoding_of, named_columns
from dactylo.text.data.columns import is_header
from dactylo.text.decide import DecidingOptions
from dactylo.text.explain import format_explanation
from dactylo.training.config import DEFAULT_DEVICE, DEVICES


def classify(
    model: Annotated[str, typer.Argument(help="A text model's folder.")],
    file: Annotated[
        str | None, typer.Argument(help="A table, a text a line, or - for standard input.")
    ] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text. Repeat it for more.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write the rows here, with prediction and confidence.")
    ] = None,
    top: Annotated[int, typer.Option(help="Add this many of the likeliest labels.")] = 0,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show which words moved each prediction.")
    ] = False,
    as_json: flags.Json = False,
    *,
    deciding: DecidingOptions,
    table: TableOptions,
) -> None:
    """Label texts, one line for each."""
    if (file is None) == (not text):
        raise DactyloError("Give one of: a FILE, - for standard input, or --text.")
    check_table_options(table)  # even with --text
    path = None if file == "-" else file
    _check_streams(sys.stdin if file == "-" else path, output, prints=as_json or not output)
    classifier = load_classifier(model)
    batches = [text] if text else _standard_input(classifier, table)

    def show(result: Classification) -> None:
        if as_json:
            print(json.dumps(classifier.as_dict(result, explain, top)))
        else:
            _show_line(classifier, result)

    if output:
        source: str | Iterable[str] = path or chain.from_iterable(batches)
        watch = show if as_json else None
        rows = classifier.write_labelled(
            source, output, watch=watch, top=top, explain=explain, **deciding, **table
        )
        logger.info(f"Wrote {pluralize(rows, 'row')} to {output}.")
    elif path:
        for result in classifier.classify_file(path, top=top, explain=explain, **deciding, **table):
            show(result)
    else:
        for texts in batches:
            for result in classifier.classify_each(texts, top=top, explain=explain, **deciding):
                show(result)
            sys.stdout.flush()


def _check_streams(source: object, output: Path | None, prints: bool) -> None:
    """Check that the shell has not redirected the input from, or the results to, the wrong file."""
    if output:
        refuse_replacing_inputs(output, [source])
    if prints and (printed := file_id(sys.stdout)) and printed == file_id(source):
        raise DactyloError("Standard output goes to the input. Redirect it to another file.")


def _standard_input(classifier: Classifier, options: TableOptions) -> Iterator[list[str]]:
    """Yield its lines in batches, with a note if the first looks like a table's header."""
    batches = filter(None, stream_lines(sys.stdin.buffer, encoding_of(options)))
    if not (first := next(batches, None)):
        return
    if is_header(first[0], [*named_columns(options, "text"), *classifier.manifest.columns.texts]):
        logger.warning(
            "Standard input is read as one text a line, but its first line looks like a header. "
            "To read it as a table, save it as a .csv file, and name that file in place of -."
        )
    yield first
    yield from batches


def _show_line(classifier: Classifier, result: Classification) -> None:
    """Print a label. Only a terminal gets the confidence too: a pipe's reader wants the label."""
    label = printable(classifier.joined(result))
    ranking = ", ".join(f"{each.label} {each.score:.3f}" for each in result.top)
    details = filter(None, [ranking, format_explanation(result.explanation)])
    rest = "".join(f"\t{printable(detail)}" for detail in details)
    if result.confidence is not None and sys.stdout.isatty():
        show_styled(label or ("no label", "dim"), (f" {result.confidence:.2f}", "dim"), rest)
    else:
        print(label + rest)


def review(
    data: Annotated[Path, typer.Argument(help="A table of texts. Any of its labels may be blank.")],
    output: Annotated[Path, typer.Option(help="The table to write the chosen rows to.")],
    model: Annotated[
        str | None, typer.Option(help="A model that suggests labels for the unlabelled rows.")
    ] = None,
    rows: Annotated[int, typer.Option(help="The most rows to write.")] = DEFAULT_ROWS,
    backbone: Annotated[
        str | None, typer.Option(help="What reads the texts. Default: the model's, or minilm.")
    ] = None,
    device: Annotated[str, typer.Option(help=f"One of: {', '.join(DEVICES)}.")] = DEFAULT_DEVICE,
    *,
    table: TableOptions,
) -> None:
    """Write the rows that most need a person: suspect labels, and doubtful unlabelled texts."""
    items = dactylo.review(
        data, output=output, model=model, rows=rows, backbone=backbone, device=device, **table
    )
    suspect = sum(item.reason == "suspect" for item in items)
    print(
        f"Wrote {pluralize(len(items), 'row')} to {output}: {suspect:,} with a suspect label, "
        f"and {len(items) - suspect:,} unlabelled."
    )
