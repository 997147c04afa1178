"""`dactylo classify` and `review`: the commands that label a table's texts."""

import io
import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain, tee
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, cast

import typer

import dactylo
from dactylo import Classification, Classifier, DactyloError, load_classifier
from dactylo.api.review import DEFAULT_ROWS
from dactylo.cli import flags
from dactylo.cli.terminal import printable, show_styled
from dactylo.errors import logger, pluralize
from dactylo.files import file_id, named_paths, refuse_replacing_inputs
from dactylo.tables.delimited import TextFile, stream_lines
from dactylo.tables.options import TableOptions, check_table_options, encoding_of, named_columns
from dactylo.text.data.columns import starts_table
from dactylo.text.decide import DecidingOptions
from dactylo.text.explain import format_explanation
from dactylo.training.config import DEFAULT_DEVICE, DEVICES


def classify(
    model: Annotated[str, typer.Argument(help="A text model's folder.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(help="A table in one file or several, a text a line, or - for stdin."),
    ] = None,
    text: Annotated[list[str] | None, typer.Option(help="A text. Repeat it for more.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write the rows here, with prediction and confidence.")
    ] = None,
    output_columns: Annotated[
        str | None, typer.Option(help="Write only these, as in qid,prediction.", metavar="A,B")
    ] = None,
    top: Annotated[int, typer.Option(help="Add this many of the likeliest labels.")] = 0,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show which words moved each prediction.")
    ] = False,
    as_json: flags.Json = False,
    device: flags.Device = "auto",
    *,
    deciding: DecidingOptions,
    table: TableOptions,
) -> None:
    """Label texts, one line for each."""
    if bool(files) == bool(text) or (files and "-" in files and len(files) > 1):
        raise DactyloError("Give one of: a FILE, - for standard input, or --text.")
    if output_columns is not None and not output:
        raise DactyloError("--output-columns needs --output, the file to write them to.")
    check_table_options(table)  # even with --text
    paths = [Path(each) for each in files or () if each != "-"]
    _check_streams(paths if text or paths else sys.stdin, output, prints=as_json or not output)
    classifier = load_classifier(model, device=device)

    def show(result: Classification) -> None:
        if as_json:
            print(json.dumps(classifier.as_dict(result, explain, top)))
        else:
            _show_line(classifier, result)

    with ExitStack() as stack:
        batches: Iterable[list[str]] = [text] if text else []
        source: list[Path] | TextFile = paths
        if not (text or paths):
            piped = _standard_input(classifier, table, stack)
            source, batches = (piped, []) if isinstance(piped, TextFile) else ([], piped)
        if output:
            rows = classifier.write_labelled(
                source or chain.from_iterable(batches),
                output,
                output_columns=output_columns,
                watch=show if as_json else None,
                top=top,
                explain=explain,
                **deciding,
                **table,
            )
            logger.info(f"Wrote {pluralize(rows, 'row')} to {output}.")
        elif source:
            for result in classifier.classify_file(
                source, top=top, explain=explain, **deciding, **table
            ):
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
    if (
        prints
        and (printed := file_id(sys.stdout))
        and printed in map(file_id, named_paths(source) or (source,))
    ):
        raise DactyloError("Standard output goes to the input. Redirect it to another file.")


def _standard_input(
    classifier: Classifier, options: TableOptions, stack: ExitStack
) -> TextFile | Iterable[list[str]]:
    """Return its lines in batches as they arrive, or a copy that `stack` keeps if it is a table."""
    read = partial(cast(io.BufferedReader, sys.stdin.buffer).read1, 1 << 16)
    (blocks, ahead), encoding = tee(iter(read, b"")), encoding_of(options)
    named = named_columns(options, "text")
    is_split = options.get("delimiter") or options.get("quote") or any(map(str.isdigit, named))
    lines = filter(None, stream_lines(ahead, encoding))
    names = [*named, *classifier.manifest.columns.texts]
    if not is_split and (options.get("no_header") or not starts_table(lines, names)):
        return filter(None, stream_lines(blocks, encoding))
    del ahead, lines  # `tee` would hold every block for them
    copy = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "input.csv")
    with copy.open("wb") as file:
        file.writelines(blocks)
    return TextFile(Path("Standard input"), encoding, copy=copy)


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
    data: Annotated[
        list[Path], typer.Argument(help="A table of texts. Any of its labels may be blank.")
    ],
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
