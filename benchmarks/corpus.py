"""Measures the time and memory to prepare and train on 2,000 and 20,000 synthetic clips.

It composes one file of 1,000 clips in Kaggle's layout, with noise for the face and the pose, and
links that file under 20 names.
"""

import argparse
import csv
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import ROUNDS, command, heading, row, seconds, spread

import dactylo
from dactylo.spelling.data.augment import augment
from dactylo.spelling.data.cache import ClipCache, load_corpus
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import read_entries
from dactylo.spelling.data.landmarks import HAND_COLUMNS
from dactylo.spelling.models.registry import get_preset
from dactylo.spelling.synth.composer import Composer, random_phrase
from dactylo.spelling.synth.handshapes import read_handshapes
from dactylo.spelling.synth.timeline import smooth_noise

PARTS = {"face": 468, "left_hand": 21, "pose": 33, "right_hand": 21}
CLIPS_PER_FILE = 1000


def like_kaggle(composer: Composer, rng: np.random.Generator) -> Clip:
    """Compose about 160 frames and 18 characters, with no hand in about 41% of frames."""
    phrase = random_phrase(composer.shapes.characters, int(rng.integers(6, 31)), rng)
    clip = composer.spell(phrase, rng, pace=0.3)
    length = min(807, 1 + int(len(phrase) * rng.lognormal(2.12, 0.4)))
    clip = clip.sampled(np.linspace(0, len(clip.frames) - 1, length))
    clip.frames[smooth_noise(length, 1, 0.3, rng)[:, 0] > 0.31] = np.nan
    return clip


def write_file(path: Path, count: int = CLIPS_PER_FILE) -> list[str]:
    composer, rng = Composer(read_handshapes()), np.random.default_rng(0)
    clips = [like_kaggle(composer, rng) for _ in range(count)]
    lengths = [len(clip.frames) for clip in clips]
    values = np.concatenate([clip.columns(HAND_COLUMNS) for clip in clips])
    hands = dict(zip(HAND_COLUMNS, values.T, strict=True))
    columns = {"frame": np.concatenate([np.arange(length) for length in lengths])}
    for name in (f"{a}_{part}_{i}" for a in "xyz" for part in PARTS for i in range(PARTS[part])):
        columns[name] = hands[name] if name in hands else rng.random(len(values), np.float32)
    columns["sequence_id"] = np.repeat(range(count), lengths)
    pq.write_table(pa.table(columns), path)
    return [clip.phrase for clip in clips]


def link_corpus(source: Path, phrases: list[str], files: int) -> Path:
    folder = source.with_name(str(files))
    folder.mkdir()
    with (folder / "train.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "sequence_id", "participant_id", "phrase"])
        for number in range(files):
            (folder / f"{number}.parquet").hardlink_to(source)
            rows.writerows([f"{number}.parquet", i, i % 94, p] for i, p in enumerate(phrases))
    return folder


def main(root: Path) -> None:
    root.mkdir(exist_ok=True)
    source, cache = root / "source.parquet", root / "cache"
    phrases = write_file(source)
    corpora = [link_corpus(source, phrases, files) for files in (2, 20)]

    def prepared(folder: Path) -> object:
        return load_corpus(read_entries(folder), ClipCache(cache))

    def afresh(folder: Path) -> Path:
        shutil.rmtree(cache, ignore_errors=True)
        return folder

    heading("Measure", "2,000 clips", "20,000 clips", "Ratio")
    times = [[seconds(partial(prepared, afresh(each))) for each in corpora] for _ in range(ROUNDS)]
    ratios = [large / small for small, large in times]
    row(
        "Preparing, s",
        *(spread(list(each), 1) for each in zip(*times, strict=True)),
        spread(ratios, 1),
    )
    peaks = [command("inspect", afresh(each), "--cache", cache).megabytes for each in corpora]
    row(
        "Peak memory, preparing",
        *(f"{each:,.0f} MB" for each in peaks),
        f"{peaks[1] / peaks[0]:.2f}",
    )

    flags = [
        "--preset",
        "large",
        "--width",
        32,
        "--batch-size",
        16,
        "--minutes",
        2,
        "--cache",
        cache,
    ]
    prepared(corpora[0])
    peaks = [
        command("train", "spelling", c, "--out", c / "model", *flags).megabytes for c in corpora
    ]
    row(
        "Peak memory, training",
        *(f"{each:,.0f} MB" for each in peaks),
        f"{peaks[1] / peaks[0]:.2f}",
    )

    info, clips, rng = (
        dactylo.inspect(corpora[0], cache=cache),
        prepared(corpora[0]).clips,
        np.random.default_rng(0),
    )
    large = get_preset("large").architecture
    taken = seconds(lambda: sum(len(augment(c.load(large), rng, True).frames) for c in clips))
    print(
        f"\n{info.frames}, {info.phrase_length.mean:.0f} characters, {info.empty_frames:.0%} empty"
    )
    print(f"One worker loads and augments {len(clips) / taken:,.0f} clips a second.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="An empty folder with room for 5 GB.")
    main(**vars(parser.parse_args()))
