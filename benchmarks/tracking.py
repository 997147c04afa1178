"""Compares the LiteRT hand tracker with MediaPipe's, on a data set of videos.

`table.py` also uses this module, to time video to text against plain MediaPipe on every frame.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
from measure import ROUNDS, Race, heading, row, spread

import dactylo
from dactylo.spelling.data.dataset import read_dataset
from dactylo.spelling.data.landmarks import palm_size
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.video import landmarker
from dactylo.spelling.video.landmarker import MediaPipeLandmarker
from dactylo.spelling.video.litert_landmarker import LiteRtLandmarker
from dactylo.spelling.video.pictures import pictures
from dactylo.spelling.video.weights import hand_model

LANDMARKERS = MediaPipeLandmarker, LiteRtLandmarker


def bare_mediapipe(video: Path) -> list[tuple[np.ndarray, float]]:
    """Search every frame for two hands, and return each frame's hands and timestamp."""
    found, weights = [], hand_model().read_bytes()
    with av.open(video) as container, closing(MediaPipeLandmarker(weights, 2)) as peer:
        for frame in container.decode(video=0):
            # MediaPipe ignores strides: padded rows would shear the picture and hide the hand.
            rgb = np.ascontiguousarray(
                np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            )
            found.append((peer.find(rgb), frame.time))
    return found


def race(videos: Path) -> Race:
    """Time dactylo against plain MediaPipe, which is not charged for decoding its landmarks."""
    reader, entries, ratios = dactylo.load("builtin"), read_dataset(videos).entries, []
    for _ in range(ROUNDS):
        spent, frames, ours, theirs = np.zeros(2), 0, [], []
        for entry in entries:
            start = time.perf_counter()
            ours.append(score_prediction(entry.phrase, reader.transcribe(entry.path).text))
            between = time.perf_counter()
            found, stream = bare_mediapipe(entry.path), reader.stream()
            spent += between - start, time.perf_counter() - between
            for hands, seconds in found:
                stream.push(hands, seconds, aspect=1)
            theirs.append(score_prediction(entry.phrase, stream.finish().text))
            frames += len(found)
        ratios.append(spent[1] / spent[0])
    scores = f"Score {compute_metrics(ours).score:.3f} against {compute_metrics(theirs).score:.3f}"
    return Race(ratios, f"{frames / spent[0]:.0f} frames a second. {scores}.")


def agreement(videos: list[Path]) -> None:
    """Run both trackers on every picture, and print how far apart their hands are."""
    weights, same_count, distances = hand_model().read_bytes(), [], []
    for video in videos:
        with (
            closing(LANDMARKERS[0](weights, 2)) as first,
            closing(LANDMARKERS[1](weights, 2)) as second,
        ):
            for picture in pictures(video):
                theirs, ours = first.find(picture.rgb), second.find(picture.rgb)
                same_count.append(len(ours) == len(theirs))
                if same_count[-1]:
                    distances += [
                        np.linalg.norm(ours - hand, axis=-1).mean(axis=-1).min() / palm_size(hand)
                        for hand in theirs
                    ]
    row("Pictures with as many hands", f"{sum(same_count):,} of {len(same_count):,}")
    median, percentile_99 = np.percentile(distances, [50, 99])
    row("Distance in palm lengths", f"median {median:.4f}, 99th percentile {percentile_99:.3f}")


def main(videos: Path) -> None:
    reader, entries, ratios = dactylo.load("builtin"), read_dataset(videos).entries, []
    heading("LiteRT beside MediaPipe", "Figure")
    agreement([entry.path for entry in entries])
    for _ in range(ROUNDS):
        spent, texts = np.zeros(2), ([], [])
        for entry in entries:
            for at, kind in enumerate(LANDMARKERS):
                with patch.object(landmarker, "require_landmarker", return_value=kind):
                    start = time.process_time()
                    texts[at].append(reader.transcribe(entry.path).text)
                    spent[at] += time.process_time() - start
        ratios.append(spent[1] / spent[0])
    phrases = [entry.phrase for entry in entries]
    theirs, ours = (
        compute_metrics(list(map(score_prediction, phrases, each))).score for each in texts
    )
    row("Videos with the same text", f"{sum(map(str.__eq__, *texts))} of {len(entries)}")
    row("Score", f"{ours:.3f} against {theirs:.3f}")
    row("CPU time from video to text, as a ratio", spread(ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "videos", type=Path, help="A data set folder of videos, with their phrases."
    )
    main(**vars(parser.parse_args()))
