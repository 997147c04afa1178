"""Nothing leaves the device, although two of the libraries have builds that report usage."""

import os
import select
import socket
import subprocess
import sys

import pytest

from dactylo.spelling.video.weights import hand_model
from tests.helpers import write_video
from tests.spelling.video.drawn import draw


@pytest.mark.parametrize("absent", ["ai_edge_litert", "mediapipe"])
def test_reading_a_video_calls_nobody_and_leaves_no_device_id(tmp_path, absent):
    if absent == "ai_edge_litert":
        pytest.importorskip("mediapipe")
    video, home = write_video(tmp_path / "a.mp4", [draw((320 + 290j, 0))] * 30), tmp_path / "home"
    home.mkdir()
    # Both report through libcurl, which would go to this proxy.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HOME": str(home),
            "https_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
        }
        script = f"import sys; sys.modules['{absent}'] = None; import dactylo.__main__"
        command = [sys.executable, "-c", script, "transcribe", video]
        command += ["--hand-model", hand_model()]
        subprocess.run(command, env=environment, check=True, capture_output=True, timeout=120)
        called, _, _ = select.select([proxy], [], [], 0)
    assert not called
    assert not list(home.rglob("*onnxruntime*"))
