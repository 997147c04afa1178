"""The model that ships, on real signers."""

from collections import Counter

import numpy as np

import dactylo
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import mirrored
from dactylo.spelling.decoding.language import LANGUAGES
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import read_handshapes


def test_it_is_small_and_reads_letters_digits_and_spaces(reader):
    assert sum(path.stat().st_size for path in [*BUILTIN.iterdir(), LANGUAGES["en"]]) < 9_000_000
    assert reader.alphabet == " 0123456789abcdefghijklmnopqrstuvwxyz"


def test_real_words_reach_the_development_targets(reader, real):
    result = dactylo.evaluate(reader, real / "words")
    clips = Counter(each.signer for each in result.predictions)
    assert (result.clips, result.characters) == (32, 118)
    assert result.score >= 0.93
    assert min(result.by_signer[signer] for signer in clips if clips[signer] >= 5) >= 0.70


def test_fluent_signers_are_read_and_better_with_the_prior(reader, real):
    plain = dactylo.evaluate(reader, real / "fluent", language="none")
    assert plain.score >= 0.77
    assert dactylo.evaluate(reader, real / "fluent").score >= plain.score + 0.03


def test_most_other_signs_give_no_text(reader, real):
    results = list(reader.transcribe_entries(read_entries(real / "other-signs" / "signs.csv")))
    assert len(results) == 200
    assert sum(not each.text for each in results) >= 120


def test_real_clips_read_the_same_in_a_mirror(reader, real):
    entries = read_entries(real / "words")
    clips = list(read_clips(entries))
    assert len(clips) == 32
    for place, clip in clips:
        frames = preprocess(clip, entries[place].fps, entries[place].aspect).frames
        assert reader.transcribe(mirrored(frames)).text == reader.transcribe(frames).text


def test_clips_composed_from_unseen_signers_are_read(reader, real):
    composer = Composer(read_handshapes(real / "handshapes-eval.parquet"))
    clips = [composer.improvise(np.random.default_rng(seed)) for seed in range(100)]
    assert (
        compute_metrics(
            [score_prediction(c.phrase, reader.transcribe(c.frames).text) for c in clips]
        ).score
        > 0.85
    )
