"""Windows neither replaces nor deletes a file that is open."""

import errno
import os
import threading
from pathlib import Path

import pytest

from dactylo import DactyloError
from dactylo.files import write_atomically
from dactylo.spelling.data.takes import TakeStore
from dactylo.tables.open import open_table, temporary_table
from dactylo.tables.write import check_output
from tests.helpers import take_of
from tests.text.helpers import write_csv


def deny(*_):
    raise PermissionError(errno.EACCES, "Access is denied")


def test_spooled_texts_are_closed_before_they_are_deleted(monkeypatch):
    files, closed, open_file, remove = [], [], Path.open, os.unlink

    def opening(*arguments, **options):
        files.append(open_file(*arguments, **options))
        return files[-1]

    def removing(*arguments, **options):
        closed.extend(file.closed for file in files)
        remove(*arguments, **options)

    monkeypatch.setattr(Path, "open", opening)
    monkeypatch.setattr(os, "unlink", removing)
    with temporary_table(["a", "b"]) as table:
        rows = table.rows()
        assert next(rows) == ["a"]
    assert closed == [True, True]


def test_an_output_that_is_locked_is_refused_before_the_work(tmp_path, monkeypatch):
    table = open_table(write_csv(tmp_path / "in.csv", [["a", "b"]]), ["text"])
    (tmp_path / "out.csv").touch()
    monkeypatch.setattr(Path, "rename", deny)
    with pytest.raises(DactyloError, match=r"out\.csv\. If a program has it open"):
        check_output(table, tmp_path / "out.csv")


def test_a_name_that_the_system_refuses_is_told_as_the_user_gave_it(tmp_path):
    path = tmp_path / ("a" * 300)
    with pytest.raises(OSError, match="too long") as error:
        write_atomically(path, "text")
    assert error.value.filename == str(path)


def test_a_take_that_a_locked_table_cannot_list_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("dactylo.spelling.data.takes.write_atomically", deny)
    with pytest.raises(PermissionError):
        TakeStore(tmp_path).add("a", take_of("a"))
    assert not list(tmp_path.rglob("*.parquet"))


def test_the_table_of_takes_is_not_read_while_it_is_replaced(tmp_path, monkeypatch):
    takes, counts = TakeStore(tmp_path), []
    reader = threading.Thread(target=lambda: counts.append(takes.counts()))

    def write(*arguments):
        reader.start()
        reader.join(0.1)
        write_atomically(*arguments)

    monkeypatch.setattr("dactylo.spelling.data.takes.write_atomically", write)
    takes.add("a", take_of("a"))
    reader.join()
    assert counts == [{"a": 1}]
