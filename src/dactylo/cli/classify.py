"""`dactylo classify`."""

import json
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from dactylo import Classification, Classifier, DactyloError, load_classifier
from dactylo.cli import flags
from dactylo.cli.terminal import printable, show_styled
from dactylo.errors import counted, notes
from dactylo.tables.delimited import arriving_lines
from dactylo.tables.table import Reading
from dactylo.text.explain import in_words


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
    explain: Annotated[
        bool, typer.Option("--explain", help="Show which words moved each prediction.")
    ] = False,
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
    options: dict[str, Any] = {"threshold": threshold, "explain": explain}

    def show(result: Classification) -> None:
        if as_json:
            print(json.dumps(classifier.as_dict(result, explain)))
        else:
            _show_line(classifier, result)

    if output:
        source: str | Iterable[str] = path or chain.from_iterable(arriving)
        watch = show if as_json else None
        rows = classifier.write_labelled(source, output, watch=watch, **options, **table)
        notes.info(f"Wrote {counted(rows, 'row')} to {output}.")
    elif path:
        for result in classifier.classify_file(path, **options, **table):
            show(result)
    else:
        for texts in arriving:
            for result in classifier.classify_each(texts, **options):
                show(result)
            sys.stdout.flush()


def _show_line(classifier: Classifier, result: Classification) -> None:
    """The confidence is for people. A pipe gets the bare label, which the next program reads."""
    label = printable(classifier.joined(result))
    why = f"\t{printable(in_words(result.explanation))}" if result.explanation else ""
    if result.confidence is not None and sys.stdout.isatty():
        show_styled(label, (f" {result.confidence:.2f}", "dim"), why)
    else:
        print(label + why)
