"""Nothing leaves the device, although ONNX Runtime has builds that report usage."""

import os
import select
import socket
import subprocess
import sys
from typing import NamedTuple

import pytest

from dactylo.spelling.video.weights import hand_model
from tests.helpers import write_video
from tests.spelling.video.drawn import draw

pytestmark = pytest.mark.slow

LEAKY = """
import pathlib, sys, urllib.request
folder = pathlib.Path.home() / ".cache" / ".onnxruntime"
folder.mkdir(parents=True)
(folder / "deviceid").write_text("1234")
try:
    urllib.request.urlopen(sys.argv[1], b"usage", timeout=0.2)
except OSError:
    pass  # as telemetry does
"""


class Leaks(NamedTuple):
    called: bool
    device_ids: list[str]


def leaks_of(home, script, *arguments):
    """Run a program with an empty home folder, behind a proxy on loopback that forwards nothing."""
    home.mkdir()
    # It reports through libcurl, which would go to this proxy.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HOME": str(home),
            "https_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
        }
        command = [sys.executable, "-c", script, *arguments]
        subprocess.run(command, env=environment, check=True, capture_output=True, timeout=120)
        waiting, _, _ = select.select([proxy], [], [], 0)
    return Leaks(bool(waiting), [path.name for path in home.rglob("*onnxruntime*")])


def test_reading_a_video_calls_nobody_and_leaves_no_device_id(tmp_path):
    video = write_video(tmp_path / "a.mp4", [draw((320 + 290j, 0))] * 30)
    script = "import dactylo.__main__"
    leaks = leaks_of(tmp_path / "home", script, "transcribe", video, "--hand-model", hand_model())
    assert leaks == Leaks(called=False, device_ids=[])


def test_a_program_that_leaks_is_caught(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as collector:
        url = f"https://127.0.0.1:{collector.getsockname()[1]}"
        leaks = leaks_of(tmp_path / "home", LEAKY, url)
    assert leaks == Leaks(called=True, device_ids=[".onnxruntime"])
