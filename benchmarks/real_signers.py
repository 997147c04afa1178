"""Score a fingerspelling model on real signers, on other signs, and on hands it has never seen.

The sentences are semi-synthetic. The composed clips are synthetic, and show what the language prior
costs where it cannot help.
"""

import argparse
import logging
import string
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

import dactylo
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import FPS, POINTS, detected, handedness, palm_size, upper_hand
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.synth.composer import Composer, film
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import POINT_COLUMNS, Handshapes, read_handshapes
from dactylo.spelling.synth.performance import perform
from dactylo.spelling.synth.timeline import raise_and_lower

UPRIGHT = 9 / 16
"""The aspect of Kaggle's pictures, which its files do not state."""
SPLICES = 4
"""How many pairs of signs each word is put between."""
BLEND_FRAMES = 6


def recorded(table: Path, aspect: float | None = None) -> list[Clip]:
    """Load clips in square pixels, or as if their pictures had this `aspect`."""
    entries = read_entries(table)
    clips = dict(read_clips(entries))
    return [
        Clip(preprocess(clips[index], entry.fps, aspect or entry.aspect).frames, entry.phrase)
        for index, entry in enumerate(entries)
    ]


def held(handshapes: Path, aspect: float) -> list[Clip]:
    """Hold each hand of a handshapes file still for half a second."""
    table = pq.read_table(handshapes)
    hands = np.stack([table[name] for name in POINT_COLUMNS], 1).reshape(-1, 3, POINTS)
    return [
        Clip(np.stack([hand.T / (1, aspect, 1)] * (FPS // 2)), label)
        for hand, label in zip(hands, table["label"].to_pylist(), strict=True)
    ]


def between_signs(words: Sequence[Clip], signs: Sequence[Clip]) -> list[Clip]:
    """Splice each word between two signs, as one right hand that is never out of view."""

    def in_view(clip: Clip) -> np.ndarray:
        hand = upper_hand(clip.frames)
        hand = hand[detected(hand)]
        hand = (hand - np.median(hand[:, 0], axis=0)) / np.median(palm_size(hand))
        return 0.5 + 0.1 * hand * (np.sign(handedness(hand - hand[:, :1]).sum()), 1, 1)

    rng, clips = np.random.default_rng(0), []
    for word in SPLICES * list(words):
        before, after = (in_view(signs[index]) for index in rng.choice(len(signs), 2))
        hand = in_view(word)
        rise = np.linspace(before[-1], hand[0], BLEND_FRAMES)
        fall = np.linspace(hand[-1], after[0], BLEND_FRAMES)
        clips.append(Clip(np.concatenate([before, rise, hand, fall, after]), word.phrase))
    return clips


def lone_letters(shapes: Handshapes, count: int) -> list[Clip]:
    """Compose single letters, with the hand rising before and falling after."""
    rng, letters = np.random.default_rng(0), list(filter(str.isalpha, shapes.characters))
    clips = []
    for letter in np.resize(letters, count).tolist():
        hand = Hand(shapes, shapes.pick_signer(rng, letter), rng, varied=False)
        held = perform(letter, hand, rng.uniform(0.5, 1.5), rng, bare=True).render(rng)
        clips.append(Clip(film(raise_and_lower(held, hand, rng), hand, rng), letter))
    return clips


def random_strings(shapes: Handshapes, characters: str, count: int) -> list[Clip]:
    rng, pool = np.random.default_rng(0), sorted(set(characters) & set(shapes.characters))
    texts = ["".join(rng.choice(pool, rng.integers(3, 9))) for _ in range(count)]
    return [Composer(shapes).spell(text, rng, 0.25 * 4 ** rng.random()) for text in texts]


def clip_sets(data: Path, count: int) -> dict[str, list[Clip]]:
    shapes = read_handshapes(data / "handshapes-eval.parquet")
    fluent, signs = recorded(data / "fluent"), recorded(data / "other-signs" / "signs.csv")
    return {
        "sentences": recorded(data / "sentences"),
        "sentences, aspect given": recorded(data / "sentences", UPRIGHT),
        "mid-phrase": held(data / "mid-phrase.parquet", 1),
        "mid-phrase, aspect given": held(data / "mid-phrase.parquet", UPRIGHT),
        "fluent": fluent,
        "fluent, aspect withheld": recorded(data / "fluent", 1),
        "words": recorded(data / "words"),
        "words, aspect withheld": recorded(data / "words", 1),
        "between signs": between_signs(fluent, signs),
        "other signs": signs,
        "lone letters": lone_letters(shapes, count),
        "random letters": random_strings(shapes, string.ascii_lowercase, count),
        "random codes": random_strings(shapes, string.ascii_lowercase + string.digits, count),
        "digit runs": random_strings(shapes, string.digits, count),
    }


def measure(name: str, clips: Sequence[Clip], texts: Sequence[str]) -> float:
    """Return the share that is exactly right for signs and single letters, and else the score."""
    pairs = list(zip((clip.phrase for clip in clips), texts, strict=True))
    if name == "between signs":
        return float(np.mean([phrase in text.split() for phrase, text in pairs]))
    if name.startswith(("other signs", "lone letters", "mid-phrase")):
        return float(np.mean([phrase == text for phrase, text in pairs]))
    return compute_metrics([score_prediction(*pair) for pair in pairs]).score


def mended_by_readings(model: dactylo.Transcriber, clips: Sequence[Clip], language: str) -> str:
    """Count the misread words that the page would offer a true word for."""
    mended = [
        any(f" {each} " in f" {clip.phrase} " for each in word.readings)
        for clip in clips
        for word in model.transcribe(clip.frames, alternatives=5, language=language).words
        if word.text not in clip.phrase.split()
    ]
    return f"{sum(mended)} of {len(mended)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of fluent/, sentences/ and the rest")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--clips", type=int, default=300, help="how many of each kind to compose")
    arguments = parser.parse_args()
    logging.getLogger("dactylo").setLevel(logging.ERROR)  # most signs give a warning
    model = dactylo.load_transcriber(arguments.model)
    sets = clip_sets(arguments.data, arguments.clips)

    for language in "en", "none":
        print(f"--language {language}")
        results, speeds = {}, {}
        for name, clips in sets.items():
            started = time.process_time()
            results[name] = [model.transcribe(clip.frames, language=language) for clip in clips]
            seconds = sum(len(clip.frames) for clip in clips) / FPS
            speeds[name] = seconds / (time.process_time() - started)
            figure = measure(name, clips, [each.text for each in results[name]])
            print(f"  {name:26}{figure:.3f}{speeds[name]:8.0f} times real time")
        clips, read = sets["fluent"] + sets["words"], results["fluent"] + results["words"]
        right = [clip.phrase == each.text for clip, each in zip(clips, read, strict=True)]
        confidences = np.array([each.confidence for each in read])
        print(
            f"  confidence: AUC {roc_auc_score(right, confidences):.3f}, mean "
            f"{confidences[right].mean():.2f} if right, {confidences[~np.array(right)].mean():.2f} "
            "if wrong"
        )
        right, confidences = zip(
            *(
                (word.text in clip.phrase.split(), word.confidence)
                for clip, each in zip(sets["sentences"], results["sentences"], strict=True)
                for word in each.words
            ),
            strict=True,
        )
        print(f"  confidence of a sentence's words: AUC {roc_auc_score(right, confidences):.3f}")
        for name in "sentences", "fluent", "words":
            print(
                f"  mended by a reading, {name}: {mended_by_readings(model, sets[name], language)}"
            )


if __name__ == "__main__":
    main()
