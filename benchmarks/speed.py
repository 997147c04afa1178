"""Measures the built-in model's speed and memory. Linux only, because it pins a core."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
from measure import command, seconds, spread

import dactylo
from dactylo.spelling.data.dataset import read_clips, read_entries

ROUNDS = 5
LIVE_STRIDE = 20
"""Only one clip in so many is streamed."""
COMMAND = [sys.executable, "-m", "dactylo", "transcribe"]


def landmarks(data: Path) -> None:
    """Measure how many times faster than real time clips are read, including their files."""
    entries = read_entries(data)
    length = sum(len(clip.frames) / entries[place].fps for place, clip in read_clips(entries))
    reader = dactylo.load()
    times = [seconds(lambda: list(reader.transcribe_all(data))) for _ in range(ROUNDS)]
    print("landmarks, times real time:", spread([length / each for each in times], 0))


def live(data: Path) -> None:
    """Time a stream that is read after every frame, with the prior and without."""
    clips = [clip.frames for _, clip in read_clips(read_entries(data))][::LIVE_STRIDE]
    reader = dactylo.load()

    def frame_seconds(language: str) -> float:
        started = time.perf_counter()
        for frames in clips:
            stream = reader.stream(language=language, alternatives=3)
            for number, frame in enumerate(frames):
                stream.push(frame, number / 30)
                stream.read()
        return (time.perf_counter() - started) / sum(map(len, clips))

    pairs = [(frame_seconds("en"), frame_seconds("none")) for _ in range(ROUNDS)]
    print("a live frame's text, ms:", spread([1000 * ours for ours, _ in pairs]))
    print("  times that without the prior:", spread([ours / plain for ours, plain in pairs]))


def start_up(data: Path) -> None:
    """Time a new process to its first line, beside one that only imports ONNX Runtime and Arrow."""

    def first_line(arguments: list[str]) -> float:
        start = time.perf_counter()
        with subprocess.Popen(
            arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            if not process.stdout.readline():
                raise RuntimeError(f"{arguments} printed nothing")
            taken = time.perf_counter() - start
            process.kill()
        return taken

    # This process inherits the variable with which dactylo turns off ONNX Runtime's telemetry.
    peer = [sys.executable, "-uc", "import onnxruntime, pyarrow.parquet; print()"]
    pairs = [(first_line([*COMMAND, str(data)]), first_line(peer)) for _ in range(ROUNDS)]
    print("start to first result, seconds:", spread([ours for ours, _ in pairs]))
    print("  times the bare imports:", spread([ours / bare for ours, bare in pairs]))


def looped(video: Path, length: int, out: Path) -> Path:
    """Write the video in a loop for `length` seconds, at 10 frames a second to save time."""
    with av.open(video) as source:
        stride = max(1, round(source.streams.video[0].average_rate / 10))
        frames = list(source.decode(video=0))[::stride]
    with av.open(out, "w") as container:
        stream = container.add_stream("mpeg4", 10, width=frames[0].width, height=frames[0].height)
        for index in range(length * 10):
            frame = frames[index % len(frames)]
            frame.pts, frame.time_base = index, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return out


def video_memory(video: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        videos = [looped(video, length, Path(folder, f"{length}.mp4")) for length in (40, 400)]
        short, long = (command("transcribe", path).megabytes for path in videos)
    print(
        f"peak memory: {short:.0f} MB for 40 s, {long:.0f} MB for 400 s, ratio {long / short:.2f}"
    )


def main(data: Path, video: Path) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    landmarks(data)
    live(data)
    start_up(data)
    os.sched_setaffinity(0, cores)
    video_memory(video)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A data set folder of landmark files.")
    parser.add_argument("video", type=Path, help="A video of a spelling hand.")
    main(**vars(parser.parse_args()))
