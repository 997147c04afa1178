import os
import subprocess
import sys

import pytest

from tests.helpers import write_video
from tests.spelling.video.drawn import draw

pytestmark = pytest.mark.slow

READ = """
import os, sys, numpy, pathlib
from dactylo.spelling.video.tracker import open_video
with open_video(pathlib.Path(sys.argv[1])) as video:
    assert numpy.isfinite(numpy.concatenate(list(video.frames()))).any()
os.write(2, b"later")
"""
QUIETLY = "import os; from dactylo.native_logs import without_startup_logs\n"


def python(script, *arguments, debug=""):
    command, environment = [sys.executable, "-c", script, *arguments], {"DACTYLO_DEBUG": debug}
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The hand comes late, as MediaPipe warns when it first sees one."""
    return write_video(
        tmp_path_factory.mktemp("v") / "a.mp4", [draw()] + [draw((320 + 290j, 0))] * 3
    )


@pytest.mark.parametrize("start", ["", "import sys; sys.modules['mediapipe'] = None"])
def test_reading_a_hand_prints_nothing_and_hides_nothing_later(video, start):
    assert python(start + READ, video).stderr == "later"


def test_debugging_shows_the_logs(video):
    assert "XNNPACK" in python(READ, video, debug="1").stderr


def test_other_lines_and_a_crash_in_the_filtered_moment_still_show():
    script = """
import faulthandler; faulthandler.enable()
with without_startup_logs():
    os.write(2, b"50%W0000 00:00:1.5  84 inference_feedback_manager.cc:114] Chatter.\\n")
    os.write(2, b"E0000 00:00:1.5  84 graph.cc:1] Trouble.\\n")
    faulthandler._sigsegv()
"""
    shown = python(QUIETLY + script).stderr
    assert shown.startswith("50%E0000 00:00:1.5  84 graph.cc:1] Trouble.\nFatal Python error")


def test_a_program_without_standard_error_is_left_alone():
    script = """
import sys
os.close(2)
with without_startup_logs():
    sys.stderr = sys.__stderr__ = None
assert os.open(os.devnull, os.O_WRONLY) == 2
before = os.fstat(2)
with without_startup_logs():
    print(os.path.samestat(before, os.fstat(2)))
"""
    assert python(QUIETLY + script).stdout == "True\n"
