"""One table in several files: finding a folder's shards and their Hive partitions, and joining.

Each shard is opened as any table is. pyarrow's datasets would read CSV by other rules.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from dactylo.errors import DactyloError, abbreviate, arg, logger
from dactylo.files import is_hidden
from dactylo.kinds import Kind, kind_of
from dactylo.tables.cells import Block, Record, name_key

if TYPE_CHECKING:
    from dactylo.tables.open import Table

Partition = Mapping[str, str | None]
"""The cells that all of a shard's rows have, from folders such as `language=en`."""

_TABLES = {Kind.DELIMITED, Kind.JSON_LINES, Kind.PARQUET, Kind.ARROW, Kind.WORKBOOK}
_BOOKKEEPING = re.compile(r"_.*|(dataset_info|dataset_dict|state)\.json|cache-\w+\.arrow")
"""What Spark and `datasets` keep beside the shards."""
_SPLIT = re.compile(r"(?<![a-z])(train|test|dev|val)(?:ing|id|idation)?(?![a-z])")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def _is_table(path: Path) -> bool:
    kind = kind_of(path, b"")
    is_part = path.name.startswith("part-") or "=" in path.parent.name  # Spark's JSON Lines
    return kind in _TABLES or (kind is Kind.JSON and is_part)


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        is_partition = "=" in entry.name
        if not is_hidden(entry) and (is_partition or not _BOOKKEEPING.fullmatch(entry.name)):
            yield from _files_in(entry) if entry.is_dir() else [entry]


def holds_shards(folder: Path) -> bool:
    """Return whether a folder holds tables, and not a folder of texts for each label."""
    files = list(_files_in(folder))
    nested = [file for file in files if file.parent != folder]
    return any(map(_is_table, files)) and 2 * sum(map(_is_table, nested)) >= len(nested)


def find_shards(paths: Sequence[Path]) -> dict[Path, Partition]:
    """List the tables that some files and folders stand for, in order, with their partitions."""
    paths = [path for path in paths if path.name != "_SUCCESS"] or paths  # which `*` matches too
    files = [file for path in paths for file in (_shards_in(path) if path.is_dir() else [path])]
    parents = [(path if path.is_dir() else path.parent).absolute().parts for path in paths]
    depth = len(os.path.commonprefix(parents))  # noqa: RUF071 (they are split into parts)
    return {file: _partition(file.absolute().parent.parts[depth:]) for file in files}


def _shards_in(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise DactyloError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Save it as Parquet."
        )
    files = list(_files_in(folder))
    if not (tables := list(filter(_is_table, files))):
        raise DactyloError(f"{folder} has no table in it. Name it alone if it holds texts.")
    names = ((path.relative_to(folder).as_posix().lower(), path) for path in tables)
    splits = {found[1]: path for name, path in names if (found := _SPLIT.search(name))}
    if len(splits) > 1:  # a model must never learn its test rows by accident
        raise DactyloError(
            f"{folder} holds several splits, such as {abbreviate(list(splits.values()))}. "
            "Name the files or the folder of one."
        )
    if others := [file.name for file in files if not _is_table(file)]:
        logger.warning(f"{folder}: skipped what is no table: {abbreviate(others)}.")
    # Spark writes an empty file for a task that had no rows.
    return [path for path in tables if path.stat().st_size] or tables[:1]


def _partition(folders: Sequence[str]) -> Partition:
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def join_shards(
    source: Path, tables: Sequence["Table"], partitions: Sequence[Partition]
) -> "Table":
    """Put tables end to end. They get the widest one's columns, and then the partitions' keys."""
    widest = max(tables, key=lambda table: len(table.columns))
    columns = list(widest.columns)
    keys = dict.fromkeys(key for partition in partitions for key in partition)
    columns += [key for key in keys if name_key(key) not in map(name_key, widest.columns)]
    shards = [
        (table, _positions(table, widest, columns), list(map(partition.get, columns)))
        for table, partition in zip(tables, partitions, strict=True)
    ]

    def rows() -> Iterator[Record]:
        for table, positions, fixed in shards:
            picks = list(zip(positions, fixed, strict=True))
            yield from ([x if at is None else row[at] for at, x in picks] for row in table.rows())

    def blocks(max_rows: int) -> Iterator[Block]:
        for table, positions, fixed in shards:
            for block in table.blocks(max_rows):
                yield [
                    pa.repeat(pa.scalar(cell, pa.string()), len(block[0]))
                    if at is None
                    else block[at]
                    for at, cell in zip(positions, fixed, strict=True)
                ]

    def types() -> list[pa.DataType]:
        found: list[set[pa.DataType]] = [set() for _ in columns]
        for table, positions, _ in shards:
            own = table.types() if table.types else ()
            for kinds, at in zip(found, positions, strict=True):
                kinds.update(() if at is None else [own[at]])
        return list(map(_common_type, found))

    return replace(
        widest,
        source=source,
        columns=columns,
        rows=rows,
        size=sum(table.size for table in tables),
        types=types if all(table.types for table in tables) else None,
        stored_blocks=blocks,
        class_names=_class_names(tables),
    )


def _positions(table: "Table", widest: "Table", columns: Sequence[str]) -> list[int | None]:
    """Return where a shard has each of `columns`. One without a header has them in order."""
    # Only a shard that is written like the widest is short because its last columns are blank.
    is_unlike = widest.has_header or table.delimiter != widest.delimiter
    if is_unlike and not table.has_header and len(table.columns) < len(widest.columns):
        raise DactyloError(
            f"{table.source} has no header, and fewer columns than {widest.source}. Name only "
            f"files with the same columns. If they have, give their {arg('delimiter')}."
        )
    if not table.has_header or table.columns == widest.columns:
        return [at if at < len(table.columns) else None for at in range(len(columns))]
    own = {name_key(name): at for at, name in enumerate(table.columns)}
    if len(own) < len(table.columns) or own.keys() - map(name_key, columns):
        in_doubt = table.header_in_doubt or widest.header_in_doubt or not widest.has_header
        raise DactyloError(
            f"{table.source} has the columns {abbreviate(table.columns, 10)}, and {widest.source} "
            f"has {abbreviate(widest.columns, 10)}. Name only files with the same columns."
            + f" If they have no header, use {arg('no_header', True)}."
            * in_doubt
        )
    return [own.get(name_key(name)) for name in columns]


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"": kind}) for kind in kinds or [pa.string()]]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _class_names(tables: Sequence["Table"]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for table in tables:
        for column, names in table.class_names.items():
            if found.setdefault(column, names) != names:
                raise DactyloError(
                    f"{table.source} numbers the classes of {column!r} unlike the files before it. "
                    "Save them all with one ClassLabel."
                )
    return found
