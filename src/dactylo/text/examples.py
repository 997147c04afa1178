"""Labelled texts, from a table."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dactylo.errors import DactyloError, counted, notes
from dactylo.tables.cells import as_text
from dactylo.text.columns import TableOptions, TextTable
from dactylo.text.decision import Decision
from dactylo.text.labels import label_key, labels_in, list_separator


class Example(NamedTuple):
    text: str
    labels: tuple[str, ...]


def examples_in(source: TextTable, separator: str | None) -> Iterator[Example]:
    """The rows that have a text and a label, as typed. The others are counted in a note."""
    assert source.label is not None
    path, no_text, no_label, usable = source.table.path, 0, 0, 0
    for row in source.table.rows():
        text, labels = as_text(row[source.text]), labels_in(row[source.label], separator)
        if not text.strip():
            no_text += 1
            continue
        no_label += not labels
        if labels or separator:
            usable += 1
            yield Example(text, labels)
    if no_text:
        notes.warning(f"{path}: skipped {counted(no_text, 'row')} with a blank text.")
    if no_label and separator:
        notes.warning(
            f"{path}: read the blank label of {counted(no_label, 'row')} as none of them."
        )
    elif no_label:
        notes.warning(f"{path}: skipped {counted(no_label, 'row')} with a blank label.")
    if not usable:
        raise DactyloError(f"{path} has no row with both a text and a label.")


def known_examples(
    source: TextTable, decision: Decision, options: TableOptions
) -> Iterator[Example]:
    """A table's examples with their labels spelled as a model's are, to score that model on."""
    path = source.table.path
    if options.multi_label and not decision.multi_label:
        raise DactyloError("This model gives one label a text. Leave out --multi-label.")
    separator = options.multi_label or decision.multi_label
    own = {label_key(label): label for label in decision.labels}

    # A first pass, so that the wrong column or separator is refused before the model runs.
    typed = Counter(
        label.strip()
        for row in source.table.rows()
        for label in labels_in(row[source.label or 0], separator)
    )
    unknown = [label for label, _ in typed.most_common() if label_key(label) not in own]
    if unknown and len(unknown) == len(typed):
        raise DactyloError(
            f"{path} has labels such as {unknown[0][:60]!r}, and none of the model's, such as "
            f"{decision.labels[0]!r}. Check --label-column."
        )
    if unknown and separator and (mark := list_separator([*unknown, *decision.labels])):
        raise DactyloError(
            f"{path} seems to join its labels with {mark!r}. Use --multi-label '{mark}'."
        )
    if unknown:
        notes.warning(
            f"{path} has {counted(len(unknown), 'label')} that the model never saw, such as "
            f"{unknown[0]!r}, in {counted(sum(typed[label] for label in unknown), 'row')}. "
            "They are scored as wrong."
        )
    for text, labels in examples_in(source, separator):
        yield Example(text, tuple(own.setdefault(label_key(x), x.strip()) for x in labels))
