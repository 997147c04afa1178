"""`review`: find the rows of a table that are most worth a person's time."""

from pathlib import Path
from typing import Unpack

import pyarrow as pa

from dactylo.api.load import load_classifier
from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.files import keeping_backup, refuse_replacing_inputs
from dactylo.options import takes_options
from dactylo.tables.cells import Record, to_blocks
from dactylo.tables.memory import TableSource
from dactylo.tables.open import Table
from dactylo.tables.options import TableOptions
from dactylo.tables.records import refuse_writing_among_texts
from dactylo.tables.write import check_output, write_with_columns
from dactylo.text.classifier import SCORE_DIGITS, Classifier
from dactylo.text.data.columns import Columns, open_partly_labelled
from dactylo.text.data.examples import label_separator
from dactylo.text.models.registry import DEFAULT_BACKBONE, backbone_files, normalize_backbone_name
from dactylo.text.results import ReviewItem
from dactylo.training.config import DEFAULT_DEVICE, DEFAULT_SEED, check_device_name

DEFAULT_ROWS = 100
_MAX_ROWS = 10_000

_LEXICAL_BACKBONE = "tfidf"
_ADDED_COLUMNS = {
    "row": pa.int64(),
    "reason": pa.string(),
    "suggestion": pa.string(),
    "confidence": pa.float64(),
}


@takes_options
def review(
    data: TableSource,
    *,
    output: str | Path | None = None,
    model: str | Path | Classifier | None = None,
    rows: int = DEFAULT_ROWS,
    backbone: str | Path | None = None,
    device: str = DEFAULT_DEVICE,
    **options: Unpack[TableOptions],
) -> list[ReviewItem]:
    """Return up to `rows` rows of a table, the most useful first, and write them to `output`.

    They are labels that are probably wrong, and unlabelled texts that are doubtful and unlike each
    other. `model` suggests labels for the latter. `backbone` reads the texts, and is by default the
    model's own. See `docs/routing.md`.

    A file at `output` is kept as `NAME.bak`, because a person may have typed labels into it.
    """
    if not 1 <= rows <= _MAX_ROWS:
        raise DactyloError(f"{arg('rows')} is {rows}. It must be from 1 to {_MAX_ROWS:,}.")
    device = check_device_name(device)
    require_extra("train", "Reviewing")
    loaded = load_classifier(model) if isinstance(model, str | Path) else model
    if output:
        inputs = [data, *(loaded.folder.files() if loaded else ())]
        inputs += backbone_files(normalize_backbone_name(backbone)) if backbone else ()
        refuse_replacing_inputs(Path(output), inputs)
        refuse_writing_among_texts(Path(output).parent, [data])
    manifest = loaded.manifest if loaded else None
    columns, labels = (manifest.columns, manifest.labels) if manifest else (Columns(), ())
    source = open_partly_labelled(data, options, columns, labels)
    if output:
        check_output(source.table, Path(output))
    from dactylo.text.review import read_rows, run_review

    found = read_rows(source, label_separator(source, options, manifest), DEFAULT_SEED)
    if not (found.rule or found.unlabelled):
        raise DactyloError(
            f"{source.table.source} has nothing to review: no unlabelled text, and fewer than two "
            "labels."
        )

    name = normalize_backbone_name(backbone) if backbone else _backbone_of(loaded)
    items = run_review(found, loaded.scorer if loaded else None, name, rows, device, DEFAULT_SEED)
    if output:
        _write(source.table, items, Path(output))
    return items


def _backbone_of(model: Classifier | None) -> str | None:
    """Return the backbone that a model was trained from, if that can be had again."""
    if not model:
        return None
    if hub_names := [name for name in model.scorer.backbones if "/" in name]:
        return hub_names[0]
    logger.info(
        f"{model.folder.path} did not start from a model on the hub, so texts are compared by "
        f"their characters. {arg('backbone', DEFAULT_BACKBONE)} compares their meanings."
    )
    return _LEXICAL_BACKBONE


def _write(table: Table, items: list[ReviewItem], path: Path) -> None:
    wanted = {item.row for item in items}
    cells = {number: row for number, row in enumerate(table.rows(), 1) if number in wanted}
    rows = ([*cells[item.row], *_added_cells(item)] for item in items)
    with keeping_backup(path):
        write_with_columns(table, _ADDED_COLUMNS, to_blocks(rows), path)


def _added_cells(item: ReviewItem) -> Record:
    confidence = item.confidence and round(item.confidence, SCORE_DIGITS)
    return [item.row, item.reason, item.suggestion, confidence]
