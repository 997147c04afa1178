"""Decodes a CTC model's outputs, with a sliding window over input of any length."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from dactylo.spelling.alphabet import BLANK
from dactylo.spelling.data.clip import FRAMES_PER_STEP, MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import FPS, Floats, detected
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.decoding.decoder import Decoder, StepOutputs
from dactylo.spelling.decoding.hypotheses import Decoded, Hypothesis, collapse_spaces
from dactylo.spelling.decoding.only_words import restrict_to_entries
from dactylo.spelling.decoding.timing import add_times
from dactylo.spelling.results import Character

_CONTEXT_FRAMES = 6 * FPS
"""Frames at each end of a window that only give context. Their outputs come from its neighbour."""
_REFRESHED_STEPS = 4 * FPS // FRAMES_PER_STEP
"""An approximate tail recomputes this many final steps, with as many again for context."""
_MAX_UNSETTLED_STEPS = 2 * MAX_WINDOW_FRAMES // FRAMES_PER_STEP
"""A word that runs longer than this is cut between two letters."""
_MAX_ENTRY_STEPS = 2 * _MAX_UNSETTLED_STEPS
"""With `only_words`, a phrase must be decoded whole, and is cut only if it is longer than this."""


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
        log_probs = StepOutputs(*self.run(held)).log_probs.astype(np.float64)
        totals = np.logaddexp.reduce(self.alphabet.without_blank(log_probs), axis=0)
        scores = {
            char: total for char, total in zip(self.alphabet, totals, strict=True) if char != " "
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
            one_step = np.full((1, self.alphabet.num_classes), -np.inf)
            for char, log_probability in ranked:
                one_step[0, self.alphabet.class_of(char)] = log_probability
            listed = restrict_to_entries(decoded, one_step, self.alphabet, self.words)
            return replace(listed, characters=collapse_spaces(listed.characters))
        return decoded

    def start_phrase(self, first_frame: int) -> "SlidingWindowPhrase":
        return SlidingWindowPhrase(self, first_frame)

    def decode(self, outputs: StepOutputs, frames: range) -> Decoded:
        """Search the network's outputs, which cover `frames`, for the likeliest texts."""
        width = self.alternatives + 1  # the empty text may be among them
        spikes, hypotheses = beam_search(
            outputs.log_probs, self.alphabet, self.words, self.prior, width
        )
        decoded = Decoded(list(add_times(spikes, outputs, self.alphabet, frames)), hypotheses)
        if self.only_words and self.words:
            return restrict_to_entries(decoded, outputs.log_probs, self.alphabet, self.words)
        return decoded


class SlidingWindowPhrase:
    """One phrase, decoded in overlapping windows once it outgrows one. It settles word by word."""

    def __init__(self, decoder: CtcDecoder, first_frame: int) -> None:
        self._decoder = decoder
        self._window = [np.empty((0, len(decoder.architecture.columns)), np.float32)]
        self._window_frames = 0
        self._context_steps = 0  # at the window's start, whose outputs the last window gave
        self._window_outputs: StepOutputs | None = None  # as `tail` last computed them
        self._unsettled: list[StepOutputs] = []  # final outputs that are not yet decoded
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
            self._unsettled, self._window_outputs = [_concatenate(*self._unsettled, new)], None
            self._settle(self._word_boundary())
            window = window[MAX_WINDOW_FRAMES - 2 * _CONTEXT_FRAMES :]
            self._context_steps = _CONTEXT_FRAMES // FRAMES_PER_STEP
        self._window, self._window_frames = [window], len(window)

    def pop_settled(self) -> Decoded:
        settled, self._settled = self._settled, Decoded()
        return settled

    def tail(self, approximate: bool = False) -> Decoded:
        window = np.concatenate(self._window)
        self._window, cached = [window], self._window_outputs if approximate else None
        reused = len(cached.log_probs) - _REFRESHED_STEPS if cached else 0
        if cached and reused > _REFRESHED_STEPS:
            recent = self._run(window[(reused - _REFRESHED_STEPS) * FRAMES_PER_STEP :])
            outputs = _concatenate(_slice(cached, 0, reused), _slice(recent, _REFRESHED_STEPS))
        else:
            outputs = self._run(window)
        self._window_outputs = outputs

        ended = copy(self)
        ended._settled = Decoded()
        ended._unsettled = [_concatenate(*self._unsettled, _slice(outputs, self._context_steps))]
        ended._settle(len(ended._unsettled[0].log_probs))
        return ended._settled

    def _run(self, window: Floats) -> StepOutputs:
        outputs = StepOutputs(*self._decoder.network(window))
        # A window without a hand has no letters, whatever the network makes of it.
        if not detected(Clip.of_columns(window).frames).any():
            outputs.log_probs[:] = -np.inf
            outputs.log_probs[:, self._decoder.alphabet.space_class] = 0
        return outputs

    def _word_boundary(self) -> int:
        """Count the steps that can be decoded without splitting a word or, at worst, a letter."""
        log_probs, shown = self._unsettled[0]
        if self._decoder.only_words and len(log_probs) < _MAX_ENTRY_STEPS:
            return 0
        space = self._decoder.alphabet.space_class
        spaces = np.flatnonzero(log_probs.argmax(axis=1) == space)
        if space != BLANK and len(spaces):
            return int(spaces[-1]) + 1
        if len(log_probs) < _MAX_UNSETTLED_STEPS:
            return 0
        half = len(log_probs) // 2
        return half + int((log_probs[half:, BLANK] + shown[half:, BLANK]).argmax())

    def _settle(self, steps: int) -> None:
        """Decode the first `steps` unsettled steps for good."""
        decoder, outputs = self._decoder, self._unsettled[0]
        settled = _slice(outputs, 0, steps)
        frames = range(self._start, min(self._start + steps * FRAMES_PER_STEP, self._end))
        self._settled = self._settled.followed_by(decoder.decode(settled, frames))
        self._unsettled = [_slice(outputs, steps)]
        self._start = frames.stop


def _slice(outputs: StepOutputs, start: int, stop: int | None = None) -> StepOutputs:
    return StepOutputs(*(each[start:stop] for each in outputs))


def _concatenate(*parts: StepOutputs) -> StepOutputs:
    return StepOutputs(*map(np.concatenate, zip(*parts, strict=True)))
