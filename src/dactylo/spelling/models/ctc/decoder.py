"""Decodes a CTC model's outputs, with a sliding window over input of any length."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.spelling.decoding.beam_search import BeamSearch, SearchResult, add_times
from dactylo.spelling.decoding.decoder import Decoded, Decoder, Hypothesis, collapse_spaces
from dactylo.spelling.decoding.language import loosened
from dactylo.spelling.decoding.only_words import restrict_to_entries
from dactylo.spelling.decoding.options import restricted
from dactylo.spelling.results import Character

_CONTEXT_FRAMES = 6 * FPS
"""Frames at each end of a window that only give context. Their outputs come from its neighbour."""
_REFRESHED_STEPS = 4 * FPS // FRAMES_PER_STEP
"""An approximate tail recomputes this many final steps, with as many again for context."""
_LOWERED_STEPS = FPS // 3 // FRAMES_PER_STEP
"""A live tail's words are searched for their readings only after so long without a hand."""
_MAX_UNSETTLED_STEPS = 2 * MAX_WINDOW_FRAMES // FRAMES_PER_STEP
"""A word that runs longer than this is cut between two letters."""
_MAX_ENTRY_STEPS = 2 * _MAX_UNSETTLED_STEPS
"""With `only_words`, a phrase must be decoded whole, and is cut only if it is longer than this."""


class _Steps(NamedTuple):
    """What is decoded: `StepOutputs` as probabilities, and whether a hand is `seen`, `[steps]`."""

    probs: Floats
    shown: Floats
    seen: NDArray[np.bool_]


class CtcDecoder(Decoder):
    takes_words = True
    aligns = True

    def accepts(self, outputs: Sequence[Any]) -> bool:
        return [each.shape[1:] for each in outputs] == [(self.alphabet.num_classes,)] * 2

    def read(self, clip: Clip) -> Decoded:
        phrase = self.start_phrase(0)
        phrase.push(clip)
        whole = phrase.pop_settled().followed_by(phrase.tail())
        return replace(whole, characters=collapse_spaces(whole.characters))

    def read_letter(self, held: Clip) -> Decoded:
        """Rank the characters by their probability at any step, given that there is one."""
        totals = self.alphabet.without_blank(self.steps(self.run(held), held).probs).sum(axis=0)
        scores = {
            char: math.log(total)
            for char, total in zip(self.alphabet, totals, strict=True)
            if char != " " and total
        }
        for prior in self.prior, self.words:
            if prior:
                scores = {char: score + prior.bonus(char, True) for char, score in scores.items()}
        total = np.logaddexp.reduce(list(scores.values()))
        ranked = sorted(
            (Hypothesis(char, float(score - total)) for char, score in scores.items()),
            key=lambda each: -each.log_probability,
        )
        confidence = round(math.exp(ranked[0].log_probability), 4)
        decoded = Decoded(
            [Character(ranked[0].text, 0.0, len(held.frames) / FPS, confidence)], ranked
        )
        if self.only_words and self.words:
            one_step = np.zeros((1, self.alphabet.num_classes))
            for char, log_probability in ranked:
                one_step[0, self.alphabet.class_of(char)] = math.exp(log_probability)
            listed = restrict_to_entries(decoded, one_step, self.alphabet, self.words)
            return replace(listed, characters=collapse_spaces(listed.characters))
        return decoded

    def start_phrase(self, first_frame: int) -> "SlidingWindowPhrase":
        return SlidingWindowPhrase(self, first_frame)

    def steps(self, outputs: Sequence[Floats], clip: Clip) -> _Steps:
        """Prepare the network's outputs for a clip to be decoded."""
        log_probs, shown = outputs
        probs, seen = np.exp(log_probs.astype(np.float64)), np.zeros(len(shown), bool)
        seen[np.flatnonzero(detected(clip.frames).any(axis=1)) // FRAMES_PER_STEP] = True
        if not seen.any():  # there are no letters then, whatever the network makes of it
            probs[:] = np.eye(self.alphabet.num_classes)[self.alphabet.space_class]
        probs, shown = (restricted(each, self.alphabet, self.characters) for each in (probs, shown))
        return _Steps(probs, shown, seen)

    def new_search(self) -> BeamSearch:
        # One wider, as the empty text may be among the alternatives.
        return BeamSearch(self.alphabet, self.words, self.prior, self.alternatives + 1)

    def search(self, steps: _Steps, reused: BeamSearch | None = None) -> SearchResult:
        """Find the likeliest texts. A `reused` search is quicker, but may differ a little."""
        probs = loosened(*steps, self.alphabet) if self.prior else steps.probs
        return (reused or self.new_search()).search(probs)

    def decode(self, steps: _Steps, frames: range, reused: BeamSearch | None = None) -> Decoded:
        """Read the steps, which cover `frames`, as characters with their times."""
        search = reused or self.new_search()
        spikes, hypotheses = self.search(steps, search)
        characters = list(add_times(spikes, steps.probs, steps.shown, self.alphabet, frames))
        decoded = Decoded(characters, hypotheses)
        if self.only_words and self.words:
            return restrict_to_entries(decoded, steps.probs, self.alphabet, self.words)
        if not self.alternatives:
            return decoded
        is_spelling = bool(reused and steps.seen[-_LOWERED_STEPS:].any())
        found = search.readings(spikes, only_known=is_spelling)
        readings = {characters[at].start: texts[: self.alternatives] for at, texts in found.items()}
        return replace(decoded, readings=readings)


class SlidingWindowPhrase:
    """One phrase, decoded in overlapping windows once it outgrows one. It settles word by word."""

    def __init__(self, decoder: CtcDecoder, first_frame: int) -> None:
        self._decoder = decoder
        self._window = [np.empty((0, len(decoder.architecture.columns)), np.float32)]
        self._window_frames = 0
        self._context_steps = 0  # at the window's start, whose outputs the last window gave
        self._window_outputs: _Steps | None = None  # as `tail` last computed them
        self._search = decoder.new_search()  # which approximate tails share
        self._unsettled: list[_Steps] = []  # final outputs that are not yet decoded
        self._start = self._end = first_frame  # of the frames that are not settled
        self._settled = Decoded()

    def push(self, clip: Clip) -> None:
        columns = clip.columns(self._decoder.architecture.columns)
        self._window.append(columns)
        self._window_frames += len(columns)
        self._end += len(columns)
        if self._window_frames <= MAX_WINDOW_FRAMES:
            return
        window = np.concatenate(self._window)
        while len(window) > MAX_WINDOW_FRAMES:
            until = (MAX_WINDOW_FRAMES - _CONTEXT_FRAMES) // FRAMES_PER_STEP
            new = _slice(self._run(window[:MAX_WINDOW_FRAMES]), self._context_steps, until)
            self._settle(_concatenate(*self._unsettled, new))
            window = window[MAX_WINDOW_FRAMES - 2 * _CONTEXT_FRAMES :]
            self._context_steps = _CONTEXT_FRAMES // FRAMES_PER_STEP
        self._window, self._window_frames = [window], len(window)

    def pop_settled(self) -> Decoded:
        settled, self._settled = self._settled, Decoded()
        return settled

    def tail(self, approximate: bool = False) -> Decoded:
        window = np.concatenate(self._window)
        self._window, cached = [window], self._window_outputs if approximate else None
        reused = len(cached.probs) - _REFRESHED_STEPS if cached else 0
        if cached and reused > _REFRESHED_STEPS:
            recent = self._run(window[(reused - _REFRESHED_STEPS) * FRAMES_PER_STEP :])
            outputs = _concatenate(_slice(cached, 0, reused), _slice(recent, _REFRESHED_STEPS))
        else:
            outputs = self._run(window)
        self._window_outputs = outputs

        steps = _concatenate(*self._unsettled, _slice(outputs, self._context_steps))
        search = self._search if approximate else None
        return self._decoder.decode(steps, range(self._start, self._end), search)

    def _run(self, window: Floats) -> _Steps:
        return self._decoder.steps(self._decoder.network(window), Clip.of_columns(window))

    def _settle(self, steps: _Steps) -> None:
        """Decode the first steps for good, without splitting a word or, at worst, a letter."""
        decoder, (probs, shown, _), count = self._decoder, steps, 0
        if not decoder.only_words or len(probs) >= _MAX_ENTRY_STEPS:
            if spaces := [each.step for each in decoder.search(steps).spikes if each.char == " "]:
                count = spaces[-1] + 1
                # The prior may have found this space by the word after it, which is now cut off.
                probs[count - 1] = np.eye(probs.shape[1])[decoder.alphabet.space_class]
            if len(probs) - count >= _MAX_UNSETTLED_STEPS:
                half = (count + len(probs)) // 2
                count = half + int((probs[half:, BLANK] + shown[half:, BLANK]).argmax())
        frames = range(self._start, self._start + count * FRAMES_PER_STEP)
        self._settled = self._settled.followed_by(decoder.decode(_slice(steps, 0, count), frames))
        self._unsettled, self._start = [_slice(steps, count)], frames.stop
        self._window_outputs, self._search = None, decoder.new_search()


def _slice(steps: _Steps, start: int, stop: int | None = None) -> _Steps:
    probs, shown, seen = steps
    return _Steps(probs[start:stop], shown[start:stop], seen[start:stop])


def _concatenate(*parts: _Steps) -> _Steps:
    return _Steps(*map(np.concatenate, zip(*parts, strict=True)))
