"""Video to text, beside bare MediaPipe on every frame. See `table.py`."""

import time
from pathlib import Path

import av
import numpy as np
from measure import ROUNDS, Race

import dactylo
from dactylo.spelling.read.dataset import read_dataset
from dactylo.spelling.score import compare, summarise
from dactylo.spelling.video.tracker import open_landmarker


def bare_mediapipe(video: Path) -> list[tuple[list, float, float]]:
    """Decode every frame and search it for two hands. Gives the hands, the time and the aspect."""
    import mediapipe

    found = []
    with av.open(video) as container, open_landmarker() as landmarker:
        for frame in container.decode(video=0):
            # MediaPipe ignores strides: padded rows would shear the picture and hide the hand.
            rgb = np.ascontiguousarray(
                np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            )
            image = mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
            hands = landmarker.detect_for_video(image, round(frame.time * 1000)).hand_landmarks
            found.append((hands, frame.time, image.width / image.height))
    return found


def race(videos: Path) -> Race:
    """The peer's landmarks are read by the same model, off its clock."""
    reader, entries, ratios = dactylo.load("builtin"), read_dataset(videos).entries, []
    for _ in range(ROUNDS):
        spent, frames, ours, theirs = np.zeros(2), 0, [], []
        for entry in entries:
            start = time.perf_counter()
            ours.append(compare(entry.phrase, reader.transcribe(entry.path).text))
            between = time.perf_counter()
            found, stream = bare_mediapipe(entry.path), reader.stream()
            spent += between - start, time.perf_counter() - between
            for hands, seconds, aspect in found:
                stream.push([[(p.x, p.y, p.z) for p in h] for h in hands], seconds, aspect=aspect)
            theirs.append(compare(entry.phrase, stream.finish().text))
            frames += len(found)
        ratios.append(spent[1] / spent[0])
    scores = f"Score {summarise(ours).score:.3f} against {summarise(theirs).score:.3f}"
    return Race(ratios, f"{frames / spent[0]:.0f} frames a second. {scores}.")
