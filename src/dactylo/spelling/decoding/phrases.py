"""Cuts the frames of a video or a camera into phrases, and decodes each as it arrives."""

from collections.abc import Sequence
from dataclasses import replace

from dactylo.spelling.data.clip import PAUSE_FRAMES, Clip
from dactylo.spelling.data.landmarks import Floats, detected, no_hands
from dactylo.spelling.decoding.decoder import (
    Decoded,
    Decoder,
    Hypothesis,
    PhraseDecoder,
    collapse_spaces,
    text_of,
)
from dactylo.spelling.results import Character

_SPACE = Decoded(hypotheses=[Hypothesis(" ", 0.0)])


class PhraseSegmenter:
    """Starts a phrase when a hand appears, and ends it after `PAUSE_FRAMES` without one.

    Its memory does not grow with the number of frames.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._phrase: PhraseDecoder | None = None
        self._new_characters: list[Character] = []
        self._new_hypotheses = Decoded()
        self.last_decoded = Decoded()
        """The latest settled stretch that has any text, or to which no listed entry fitted."""
        self._new_phrases: list[str] = []
        self._phrase_text = ""
        self._last_settled: Character | None = None
        self._pending_space: list[Character] = []  # held back until a letter follows it
        self._frames_without_hand = 0
        self.frames = 0
        self.saw_a_hand = False

    def push(self, frames: Floats) -> None:
        """Add `[frames, 2, 21, 3]` at 30 fps, with each hand in a stable slot."""
        for frame in frames:
            seen = detected(frame).any()
            self._frames_without_hand = 0 if seen else self._frames_without_hand + 1
            if seen and self._phrase is None:
                self._phrase = self._decoder.start_phrase(self.frames)
                self.saw_a_hand = True
            if self._phrase:
                self._phrase.push(Clip(frame[None]))
                self._settle(self._phrase.pop_settled())
            if self._frames_without_hand == PAUSE_FRAMES:
                self.end_phrase()
            self.frames += 1

    def skip(self, frames: int) -> None:
        """Add a number of frames without a hand, in constant time."""
        self.push(no_hands(min(frames, PAUSE_FRAMES)))
        self.frames += max(frames - PAUSE_FRAMES, 0)

    def end_phrase(self) -> None:
        self._settle(self._phrase.tail() if self._phrase else Decoded())
        self._new_hypotheses = self._new_hypotheses.followed_by(_SPACE)
        if self._phrase_text:
            self._new_phrases.append(self._phrase_text.strip())
        self._phrase, self._phrase_text, self._pending_space = None, "", []

    def finish(self) -> Decoded:
        """End the current phrase, and return all that has not been popped."""
        self.end_phrase()
        return self.pop_settled()[0]

    def pop_settled(self) -> tuple[Decoded, list[str]]:
        """Return the text that settled, and the phrases that ended, since the last call."""
        settled = replace(self._new_hypotheses, characters=self._new_characters), self._new_phrases
        self._new_characters, self._new_hypotheses, self._new_phrases = [], Decoded(), []
        return settled

    def tail(self) -> Decoded:
        """Estimate the text that would settle if the phrase ended here."""
        tail = self._phrase.tail(approximate=True) if self._phrase else Decoded()
        return replace(tail, characters=self._join(tail.characters))

    def _settle(self, decoded: Decoded) -> None:
        if decoded == Decoded():  # as after most frames
            return
        characters = decoded.characters
        self._new_hypotheses = self._new_hypotheses.followed_by(replace(decoded, characters=()))
        if joined := self._join(characters):
            self._new_characters += joined
            self._phrase_text += text_of(joined)
            self._last_settled, self._pending_space = joined[-1], []
        if joined or (self._decoder.only_words and decoded.is_rejected):
            self.last_decoded = decoded
        if self._phrase_text and characters and characters[-1].char == " ":
            self._pending_space = self._pending_space or [characters[-1]]

    def _join(self, characters: Sequence[Character]) -> list[Character]:
        """Fit new characters to the settled text, with one space between words and phrases."""
        last = self._last_settled
        if last and self._phrase_text:
            return collapse_spaces([last, *self._pending_space, *characters])[1:]
        new = collapse_spaces(characters)
        return [Character(" ", last.end, new[0].start, 1.0), *new] if last and new else new
