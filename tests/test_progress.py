import os
import subprocess
import sys
from unittest.mock import Mock

from dactylo import progress


def test_a_notebook_gets_one_bar_for_long_work_which_is_then_taken_away(monkeypatch):
    monkeypatch.setattr(progress.console, "is_jupyter", True)
    monkeypatch.setattr("IPython.core.display_functions.display", display := Mock())
    with progress.progress("Quick") as update:
        update(0.5, "")
    assert not display.called
    monkeypatch.setattr(progress, "_NOTEBOOK_SECONDS", 0)
    with progress.progress("<b>.mp4") as update:
        update(0.25, "")
        update(0.5, "1 of 2")
    assert [(c.args[0]["text/plain"], "update" in c.kwargs) for c in display.call_args_list] == [
        ("<b>.mp4: 25% ", False),
        ("<b>.mp4: 50% 1 of 2", True),
        ("", True),
    ]
    assert "<b>" not in display.call_args_list[0].args[0]["text/html"]


def test_a_pipe_is_no_terminal_even_in_a_notebook_s_child_process():
    command = [sys.executable, "-c", "import dactylo.progress as p; exit(p.console.is_terminal)"]
    subprocess.run(command, env=os.environ | {"FORCE_COLOR": "1"}, capture_output=True, check=True)
