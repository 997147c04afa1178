"""Times video to text beside bare MediaPipe, and compares the two trackers' hands.

MediaPipe is only the reference here. Install a release that reports no usage, and on Linux the
libraries that it loads:

    pip install mediapipe==0.10.33
    sudo apt install libegl1 libgles2 libgl1 libglib2.0-0
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from measure import ROUNDS, Race, heading, row, spread
from PIL import Image, ImageOps

import dactylo
from dactylo.spelling.data.dataset import read_dataset
from dactylo.spelling.data.landmarks import FPS, POINTS, palm_size
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.video.landmarker import NO_HANDS, Landmarker
from dactylo.spelling.video.pictures import open_video
from dactylo.spelling.video.weights import hand_model

_READ = """
import json, sys, time, dactylo
reader, start = dactylo.load("builtin"), time.perf_counter()
texts = [each.text for each in reader.transcribe_all(sys.argv[1])]
print(json.dumps([time.perf_counter() - start, texts]))
"""


def bare_mediapipe(video: Path) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Search every frame for two hands, and yield it with its hands and its time."""
    import mediapipe
    from mediapipe.tasks.python import BaseOptions, vision

    weights = BaseOptions(str(hand_model()))
    options = vision.HandLandmarkerOptions(weights, vision.RunningMode.VIDEO, num_hands=2)
    with av.open(video) as container, vision.HandLandmarker.create_from_options(options) as peer:
        for frame in container.decode(video=0):
            # MediaPipe ignores strides: padded rows would shear the picture and hide the hand.
            rgb = np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90).copy()
            image = mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
            found = peer.detect_for_video(image, round(1000 * frame.time)).hand_landmarks
            height = rgb.shape[0] / rgb.shape[1]
            points = [(point.x, point.y * height, point.z) for hand in found for point in hand]
            yield rgb, np.reshape(points, (-1, POINTS, 3)), frame.time


def read_with_mediapipe(videos: list[Path]) -> tuple[float, list[str]]:
    """Return the seconds and the texts. It is not charged for turning landmarks into text."""
    import mediapipe  # noqa: F401, nor for this

    reader, start = dactylo.load("builtin"), time.perf_counter()
    found = [[each[1:] for each in bare_mediapipe(video)] for video in videos]
    spent, texts = time.perf_counter() - start, []
    for frames in found:
        stream = reader.stream()
        for hands, seconds in frames:
            stream.push(hands, seconds)
        texts.append(stream.finish().text)
    return spent, texts


def read_with_dactylo(source: Path, checkout: Path | None = None) -> tuple[float, list[str]]:
    """Return the seconds and the texts, from a new process that may use another checkout."""
    environment = os.environ | ({"PYTHONPATH": str(checkout / "src")} if checkout else {})
    command = [sys.executable, "-c", _READ, source]
    return json.loads(subprocess.check_output(command, env=environment))


def race(videos: Path) -> Race:
    """Time a data set of videos against bare MediaPipe, for `table.py`."""
    entries, ratios = read_dataset(videos).entries, []
    for _ in range(ROUNDS):
        ours, theirs = read_with_dactylo(videos), read_with_mediapipe([e.path for e in entries])
        ratios.append(theirs[0] / ours[0])
    phrases = [entry.phrase for entry in entries]
    scores = (compute_metrics(list(map(score_prediction, phrases, t))) for _, t in (ours, theirs))
    return Race(ratios, "Score {.score:.3f} against {.score:.3f}.".format(*scores))


def write_minute(videos: list[Path], path: Path) -> None:
    """Join the videos' pictures into a minute of 720p, with x264's usual gap between key frames."""
    pictures = (picture for video in cycle(videos) for picture in open_video(video).pictures())
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", FPS, {"preset": "veryfast"}, width=1280, height=720)
        for picture in islice(pictures, 60 * FPS):
            image = ImageOps.pad(Image.fromarray(picture.rgb()), (1280, 720), Image.BILINEAR)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def speed(name: str, source: Path, files: list[Path], before: Path | None, rounds: int) -> None:
    ours, theirs, earlier = [], [], []
    for _ in range(rounds):
        ours.append(read_with_dactylo(source)[0])
        theirs.append(read_with_mediapipe(files)[0] / ours[-1])
        earlier += [read_with_dactylo(source, before)[0] / ours[-1]] if before else []
    row(name, spread(ours, 1), spread(theirs), spread(earlier) if before else "")


def agreement(videos: list[Path]) -> None:
    """Run both trackers on every picture, and print how far apart their hands are."""
    landmarker, same_count, distances = Landmarker(), [], []
    for video in videos:
        ours = NO_HANDS
        for rgb, theirs, _ in bare_mediapipe(video):
            ours = landmarker.find(rgb, ours)
            same_count.append(len(ours) == len(theirs))
            distances += [
                np.linalg.norm(ours - hand, axis=-1).mean(axis=-1).min() / palm_size(hand)
                for hand in (theirs if same_count[-1] else ())
            ]
    row("Pictures with as many hands", f"{sum(same_count):,} of {len(same_count):,}")
    median, percentile_99 = np.percentile(distances, [50, 99])
    row("Distance in palm lengths", f"median {median:.4f}, 99th percentile {percentile_99:.3f}")


def main(videos: Path, before: Path | None, rounds: int) -> None:
    files = [entry.path for entry in read_dataset(videos).entries]
    heading("Input", "Seconds", "Beside bare MediaPipe", "Beside the other checkout")
    with TemporaryDirectory() as folder:
        write_minute(files, minute := Path(folder, "minute.mp4"))
        speed("A minute of 720p", minute, [minute], before, rounds)
    speed("The short videos", videos, files, before, rounds)
    heading("Beside MediaPipe", "Figure")
    agreement(files)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("videos", type=Path, help="A data set folder of videos.")
    parser.add_argument("--before", type=Path, help="Another checkout of dactylo to time too.")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    main(**vars(parser.parse_args()))
