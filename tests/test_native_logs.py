import subprocess
import sys

import pytest

from tests.helpers import write_video
from tests.spelling.video.drawn import draw

pytestmark = pytest.mark.slow

READ = """
import os, sys, dactylo
assert dactylo.load("builtin").transcribe(sys.argv[1]).text == "5"
os.write(2, b"later")
"""
QUIETLY = "import os; from dactylo.native_logs import without_startup_logs\n"


def python(script, *arguments):
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )


def test_reading_a_hand_prints_nothing_and_hides_nothing_later(tmp_path):
    video = write_video(tmp_path / "a.mp4", [draw((320 + 290j, 0))])
    assert python(READ, video).stderr == "later"


def test_other_lines_still_show():
    assert python(QUIETLY + "with without_startup_logs(): os.write(2, b'Oh')").stderr == "Oh"
