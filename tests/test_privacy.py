"""Nothing leaves the device, although two of the libraries have builds that report usage."""

import os
import select
import socket
import subprocess
import sys

from dactylo.spelling.video.weights import hand_model
from tests.helpers import grey, write_video


def test_reading_a_video_calls_nobody_and_leaves_no_device_id(tmp_path):
    video, home = write_video(tmp_path / "a.mp4", grey(30)), tmp_path / "home"
    home.mkdir()
    # Both report through libcurl, which would go to this proxy.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "https_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
        }
        command = [sys.executable, "-m", "dactylo", "transcribe", video]
        command += ["--hand-model", hand_model()]
        subprocess.run(command, env=environment, check=True, capture_output=True, timeout=120)
        called, _, _ = select.select([proxy], [], [], 0)
    assert not called
    assert not list(home.rglob("*onnxruntime*"))
