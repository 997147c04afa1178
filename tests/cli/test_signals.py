"""A command that is told to stop leaves none of the user's rows behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.text.helpers import labelled, write_csv

pytestmark = pytest.mark.slow

MODEL = Path(__file__).parents[1] / "format-1" / "text"


def signalled(folder, number, on_hangup=signal.SIG_DFL):
    """Send a signal twice to `classify` while it writes a workbook, and return its exit status."""
    table = write_csv(folder / "t.csv", labelled(2000))
    command = [sys.executable, "-m", "dactylo", "classify", MODEL, table, "--json"]
    with subprocess.Popen(
        [*command, "--output", folder / "o.xlsx"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup),
        env=os.environ | {"TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)},
    ) as process:
        process.stdout.readline()  # the rest is more than a pipe holds, so the command waits
        assert list(folder.glob(".*.partial"))
        process.send_signal(number)
        process.send_signal(number)
        process.stdout.read()
    return process.returncode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_leaves_the_old_file_and_no_other(tmp_path, number):
    (tmp_path / "o.xlsx").write_text("my notes")
    assert signalled(tmp_path, number) == -number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o.xlsx", "t.csv"]
    assert (tmp_path / "o.xlsx").read_text() == "my notes"


def test_under_nohup_a_command_outlives_its_terminal(tmp_path):
    assert signalled(tmp_path, signal.SIGHUP, on_hangup=signal.SIG_IGN) == 0
    assert (tmp_path / "o.xlsx").is_file()
