"""Score a fingerspelling model on real signers, on other signs, and on hands it has never seen.

The composed clips are synthetic. They show what the language prior costs where it cannot help.
"""

import argparse
import logging
import string
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import dactylo
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.synth.arm import raise_and_lower
from dactylo.spelling.synth.composer import Composer, film
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import Handshapes, read_handshapes
from dactylo.spelling.synth.performance import perform


def recorded(table: Path) -> list[Clip]:
    entries = read_entries(table)
    clips = dict(read_clips(entries))
    return [
        Clip(preprocess(clips[index], entry.fps, entry.aspect).frames, entry.phrase)
        for index, entry in enumerate(entries)
    ]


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


def clip_sets(arguments: argparse.Namespace) -> dict[str, list[Clip]]:
    shapes, count = read_handshapes(arguments.handshapes), arguments.clips
    return {
        "fluent": recorded(arguments.fluent),
        "words": recorded(arguments.words),
        "other signs": recorded(arguments.signs),
        "lone letters": lone_letters(shapes, count),
        "random letters": random_strings(shapes, string.ascii_lowercase, count),
        "random codes": random_strings(shapes, string.ascii_lowercase + string.digits, count),
        "digit runs": random_strings(shapes, string.digits, count),
    }


def measure(name: str, clips: Sequence[Clip], texts: Sequence[str]) -> float:
    """Return the share that is exactly right for signs and lone letters, and else the score."""
    pairs = list(zip((clip.phrase for clip in clips), texts, strict=True))
    if name in {"other signs", "lone letters"}:
        return float(np.mean([phrase == text for phrase, text in pairs]))
    return compute_metrics([score_prediction(*pair) for pair in pairs]).score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--fluent", type=Path, required=True, help="a data set of fluent signers")
    parser.add_argument("--words", type=Path, required=True, help="a second data set")
    parser.add_argument("--signs", type=Path, required=True, help="a table of clips of other signs")
    parser.add_argument("--handshapes", type=Path, required=True, help="of people not trained on")
    parser.add_argument("--clips", type=int, default=300, help="how many of each kind to compose")
    arguments = parser.parse_args()
    logging.getLogger("dactylo").setLevel(logging.ERROR)  # most signs give a warning
    model, sets = dactylo.load_transcriber(arguments.model), clip_sets(arguments)

    for language in "en", "none":
        print(f"--language {language}")
        results, speeds = {}, {}
        for name, clips in sets.items():
            started = time.process_time()
            results[name] = [model.transcribe(clip.frames, language=language) for clip in clips]
            seconds = sum(len(clip.frames) for clip in clips) / FPS
            speeds[name] = seconds / (time.process_time() - started)
            figure = measure(name, clips, [each.text for each in results[name]])
            print(f"  {name:16}{figure:.3f}{speeds[name]:8.0f} times real time")
        clips, read = sets["fluent"] + sets["words"], results["fluent"] + results["words"]
        right = [clip.phrase == each.text for clip, each in zip(clips, read, strict=True)]
        confidences = np.array([each.confidence for each in read])
        print(
            f"  confidence: AUC {roc_auc_score(right, confidences):.3f}, mean "
            f"{confidences[right].mean():.2f} if right, {confidences[~np.array(right)].mean():.2f} "
            "if wrong"
        )


if __name__ == "__main__":
    main()
