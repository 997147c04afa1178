"""Cuts the frames of a video or a camera into phrases, and decodes each as it arrives."""

from dactylo.spelling.data.clip import PAUSE_FRAMES, Clip
from dactylo.spelling.data.landmarks import Floats, detected, no_hands
from dactylo.spelling.decoding.decoder import Decoder, PhraseDecoder, collapse_spaces, text_of
from dactylo.spelling.results import Character


class PhraseSegmenter:
    """Starts a phrase when a hand appears, and ends it after `PAUSE_FRAMES` without one.

    Its memory does not grow with the number of frames.
    """

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._phrase: PhraseDecoder | None = None
        self._new_characters: list[Character] = []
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
        self._settle(self._phrase.tail() if self._phrase else [])
        if self._phrase_text:
            self._new_phrases.append(self._phrase_text.strip())
        self._phrase, self._phrase_text, self._pending_space = None, "", []

    def finish(self) -> list[Character]:
        """End the current phrase, and return every character that has not been popped."""
        self.end_phrase()
        return self.pop_settled()[0]

    def pop_settled(self) -> tuple[list[Character], list[str]]:
        """Return the characters that settled, and the phrases that ended, since the last call."""
        settled = self._new_characters, self._new_phrases
        self._new_characters, self._new_phrases = [], []
        return settled

    def tail(self) -> list[Character]:
        """Estimate the characters that would settle if the phrase ended here."""
        return self._join(self._phrase.tail(approximate=True) if self._phrase else [])

    def _settle(self, characters: list[Character]) -> None:
        if joined := self._join(characters):
            self._new_characters += joined
            self._phrase_text += text_of(joined)
            self._last_settled, self._pending_space = joined[-1], []
        if self._phrase_text and characters and characters[-1].char == " ":
            self._pending_space = self._pending_space or characters[-1:]

    def _join(self, characters: list[Character]) -> list[Character]:
        """Fit new characters to the settled text, with one space between words and phrases."""
        last = self._last_settled
        if last and self._phrase_text:
            return collapse_spaces([last, *self._pending_space, *characters])[1:]
        new = collapse_spaces(characters)
        return [Character(" ", last.end, new[0].start, 1.0), *new] if last and new else new
