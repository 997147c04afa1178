"""The model that ships, on real signers."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest

import dactylo
from dactylo.spelling.config import BUILTIN
from dactylo.spelling.data.arrays import preprocess
from dactylo.spelling.data.dataset import read_clips, read_entries
from dactylo.spelling.data.landmarks import mirrored
from dactylo.spelling.decoding.language import LANGUAGES
from dactylo.spelling.metrics import compute_metrics, score_prediction
from dactylo.spelling.synth.composer import Composer, film
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.handshapes import read_handshapes
from dactylo.spelling.synth.performance import perform
from dactylo.spelling.synth.scenes import random_sign
from dactylo.spelling.synth.timeline import Motion, blend
from tests.helpers import composer, spelled


def test_it_is_small_and_reads_letters_digits_and_spaces(reader):
    assert sum(path.stat().st_size for path in [*BUILTIN.iterdir(), LANGUAGES["en"]]) < 12_000_000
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


def test_sentences_are_read_as_words_with_no_aspect_given(reader, real):
    assert dactylo.evaluate(reader, real / "sentences").score >= 0.85


def run_on(text, pace, seed):
    """A synthetic clip of words that have no pause between them."""
    return spelled(text.replace(" ", ""), pace, seed)


@pytest.mark.parametrize("aspect", [9 / 16, 1, 16 / 9])
def test_a_quick_sentence_is_read_in_a_picture_of_any_unstated_shape(reader, aspect):
    text = "my neighbor plays the violin"
    read = [reader.transcribe(run_on(text, 0.24, seed) * [1, aspect, 1]).text for seed in range(5)]
    assert compute_metrics([score_prediction(text, each) for each in read]).score > 0.92


@pytest.mark.parametrize("text", ["xkcd", "nguyen", "okafor", "johnston", "annlee", "4711", "q"])
def test_a_clearly_spelled_string_stays_as_it_was_spelled(reader, text):
    assert [reader.transcribe(spelled(text, pace)).text for pace in (0.5, 1)] == [text] * 2


def test_other_signing_ends_a_word_and_its_cue(reader):
    shapes, found = composer().shapes, 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        hand = Hand(shapes, shapes.pick_signer(rng), rng, varied=False)
        first, last = (
            perform(word, hand, 0.3, rng, bare=True).render(rng) for word in ("black", "bird")
        )
        signs = [Motion.without_text(random_sign(hand, rng)) for _ in range(4)]
        motion = reduce(lambda a, b: blend(a, b, 0.3), [first, *signs, last])
        result = reader.transcribe(film(motion, hand, rng))
        found += (result.words[0].text, result.words[-1].text) == ("black", "bird")
        assert dactylo.to_vtt(result).count("-->") >= 2
    assert found >= 8


def test_most_other_signs_give_no_text(reader, real):
    results = list(reader.transcribe_all(real / "other-signs" / "signs.csv"))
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
