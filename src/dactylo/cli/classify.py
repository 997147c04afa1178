"""`dactylo classify`."""

import json
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from dactylo import Classification, Classifier, DactyloError, load_classifier
from dactylo.cli import flags
from dactylo.cli.terminal import printable
from dactylo.errors import counted, notes
from dactylo.tables.delimited import arriving_lines
from dactylo.tables.table import Reading


def classify(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A text model's folder.")],
    file: Annotated[
        str | None, typer.Argument(help="A table, a text a line, or - for standard input.")
    ] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text. Repeat it for more.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write the rows here, with prediction and confidence.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The score from which a label is given.")
    ] = None,
    as_json: flags.Json = False,
    text_column: flags.TextColumn = None,
    label_column: flags.LabelColumn = None,
    multi_label: flags.MultiLabel = None,
    no_header: flags.NoHeader = False,
    delimiter: flags.Delimiter = None,
    encoding: flags.Encoding = "utf-8",
) -> None:
    """Label texts, one line for each."""
    if (file is None) == (not text):
        raise DactyloError("Give one of: a FILE, - for standard input, or --text.")
    Reading(no_header, delimiter, encoding)  # refuses a wrong flag, whatever the source
    classifier, table = load_classifier(model), flags.table_flags(context)
    arriving = [text] if text else arriving_lines(sys.stdin.buffer, encoding)
    path = None if file == "-" else file

    def show(result: Classification) -> None:
        print(_json(classifier, result) if as_json else _line(classifier, result))

    if output:
        source: str | Iterable[str] = path or chain.from_iterable(arriving)
        watch = show if as_json else None
        rows = classifier.write_labelled(source, output, threshold=threshold, watch=watch, **table)
        notes.info(f"Wrote {counted(rows, 'row')} to {output}.")
    elif path:
        for result in classifier.classify_file(path, threshold=threshold, **table):
            show(result)
    else:
        for texts in arriving:
            for result in classifier.classify_each(texts, threshold=threshold):
                show(result)
            sys.stdout.flush()


def _json(classifier: Classifier, result: Classification) -> str:
    named = (
        {"labels": result.labels} if classifier.manifest.multi_label else {"label": result.label}
    )
    return json.dumps(named | {"confidence": result.confidence, "scores": result.scores})


def _line(classifier: Classifier, result: Classification) -> str:
    """The confidence is for people. A pipe gets the bare label, which the next program reads."""
    label = printable(classifier.joined(result))
    if result.confidence is None or not sys.stdout.isatty():
        return label
    return f"{label} {typer.style(f'{result.confidence:.2f}', dim=True)}"
