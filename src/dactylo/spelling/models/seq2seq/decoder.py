"""The encoder-decoder's tokens, and how its exported graph's outputs become characters."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dactylo.spelling.data.clip import MAX_WINDOW_FRAMES, Clip
from dactylo.spelling.data.landmarks import Floats, Ints
from dactylo.spelling.decoding.decoder import Decoded, Decoder, Hypothesis
from dactylo.spelling.results import Character


class Tokens:
    """The decoder's vocabulary: the alphabet's characters from 0, then padding, start and end."""

    def __init__(self, alphabet: str) -> None:
        self._alphabet = alphabet
        self.pad, self.start, self.end, self.size = range(len(alphabet), len(alphabet) + 4)

    def encode(self, text: str) -> list[int]:
        """Return the start token, followed by the text's."""
        return [self.start, *map(self._alphabet.index, text)]

    def decode(self, tokens: Iterable[int]) -> str:
        """Return the text, without the special tokens."""
        return "".join(self._alphabet[token] for token in tokens if token < self.pad)


class GreedyOutputs(NamedTuple):
    """The result of greedy decoding, both `[positions]`."""

    classes: Ints
    """The text's tokens, padded with the end token. The name is that of the graph's output."""
    confidences: Floats


class Seq2SeqDecoder(Decoder):
    """Greedy decoding is inside the graph, so this only looks the tokens up."""

    def accepts(self, outputs: Sequence[Any]) -> bool:
        classes = outputs[0]
        return len(outputs) == 2 and classes.ndim == 1 and classes[0] == Tokens(self.alphabet).end

    def read(self, clip: Clip) -> Decoded:
        """Decode 30 seconds at a time. There is one hypothesis, and it has no times."""
        columns, whole = clip.columns(self.architecture.columns), Decoded()
        for start in range(0, len(columns), MAX_WINDOW_FRAMES):
            outputs = GreedyOutputs(*self.network(columns[start : start + MAX_WINDOW_FRAMES]))
            text = Tokens(self.alphabet).decode(outputs.classes.tolist())
            # The end token's probability counts too. Positions that were not decoded have 0.
            confidences = outputs.confidences[: len(text) + 1].tolist()
            characters = [
                Character(char, None, None, round(confidence, 4))
                for char, confidence in zip(text, confidences, strict=False)
            ]
            log_probability = sum(math.log(each) for each in confidences if each)
            whole = whole.followed_by(Decoded(characters, [Hypothesis(text, log_probability)]))
        return whole
