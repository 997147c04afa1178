"""Checks an installed dactylo by using it as a new user would.

It imports only what the extra installs, so it finds a missing dependency that the test suite's own
packages would hide.
"""

import argparse
import json
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import av

COMMAND = [sys.executable, "-I", "-m", "dactylo"]
TESTS = Path(__file__).parents[1] / "tests"


def dactylo(*arguments: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def write_video(path: Path) -> None:
    """Write a one-second video of a drawn open hand."""
    picture = runpy.run_path(str(TESTS / "spelling" / "video" / "drawn.py"))["draw"](
        (320 + 290j, 0)
    )
    with av.open(path, "w") as container:
        height, width, _ = picture.shape
        stream = container.add_stream("mpeg4", 30, width=width, height=height, bit_rate=4_000_000)
        for _ in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())


def check_video(folder: Path) -> None:
    write_video(folder / "hand.mp4")
    transcript = json.loads(dactylo("transcribe", folder / "hand.mp4", "--json").stdout)
    assert transcript["text"] == "5", transcript

    (folder / "phrases.txt").write_text("black\n", "utf-8")
    dactylo("compose", "--phrases", folder / "phrases.txt", "--out", folder / "clips")
    text = dactylo("transcribe", folder / "clips").stdout
    assert text == "black\n", text
    label = dactylo("classify", TESTS / "format-1" / "text", "--text", "it was the saw").stdout
    assert label == "1\n", label


def check_serve(folder: Path) -> None:
    command = [*COMMAND, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, direct = server.stdout.readline().split()[-1], build_opener(ProxyHandler({}))
            for path, kind in ("", "text/html"), ("static/main.js", "text/javascript"):
                with direct.open(address + path, timeout=60) as reply:
                    assert reply.headers.get_content_type() == kind, reply.headers
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extra", choices=["video", "serve"], help="The extra that is installed.")
    extra = parser.parse_args().extra
    with TemporaryDirectory() as scratch:
        {"video": check_video, "serve": check_serve}[extra](Path(scratch))
    print(f"dactylo[{extra}] works on Python {sys.version.split()[0]}, with PyAV {av.__version__}.")
