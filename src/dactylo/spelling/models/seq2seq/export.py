"""The encoder-decoder's exported graph, and its parity check."""

from collections.abc import Sequence

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from torch import Tensor

from dactylo.errors import DactyloError
from dactylo.runtime import Session
from dactylo.spelling.models.model import NEAR_TIE_LOG_ODDS, ExportedGraph
from dactylo.spelling.models.seq2seq.decoder import GreedyOutputs
from dactylo.spelling.models.seq2seq.model import Seq2SeqModel


class Seq2SeqGraph(ExportedGraph[Seq2SeqModel]):
    output_names = GreedyOutputs._fields

    def forward(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        classes, confidences = self.model.generate(landmarks[None])
        return classes[0], confidences[0]

    def decode(self, landmarks: Tensor) -> tuple[Tensor, Tensor]:
        classes, _ = self(landmarks)
        characters = len(self.model.alphabet)
        return classes.clamp(max=characters - 1), classes < characters

    @torch.no_grad()
    def is_near_tie(self, landmarks: Tensor, text: str, other: str, precision: str) -> bool:
        """Compare the logits at the first position where the two texts differ."""
        tokens, shared = self.model.tokens, Prefix.similarity(text, other)
        start, *others = tokens.encode(other)
        logits = self.model(landmarks[None], torch.tensor([[start, *others[:shared]]]))[0, -1]
        # Any special token ends a text.
        chosen = logits[others[shared]] if shared < len(other) else logits[tokens.pad :].max()
        return float(logits.max() - chosen) <= NEAR_TIE_LOG_ODDS[precision]

    def check(self, graph: bytes, inputs: Sequence[Tensor], precision: str) -> float:
        """Return the largest difference in a confidence. Texts may differ only at a near tie."""
        session, tokens, largest = Session(graph), self.model.tokens, 0.0
        for landmarks in inputs:
            with torch.no_grad():
                expected = GreedyOutputs(*(each.numpy() for each in self(landmarks)))
            actual = GreedyOutputs(*session.run(None, {"landmarks": landmarks.numpy()}))
            text, other = (tokens.decode(each.classes.tolist()) for each in (expected, actual))
            if text == other:
                difference = np.abs(actual.confidences - expected.confidences).max()
                largest = max(largest, float(difference))
            elif not self.is_near_tie(landmarks, text, other, precision):
                raise DactyloError(
                    f"The {precision} ONNX graph reads {other!r} where the trained model reads "
                    f"{text!r}, so it was not written. The weights are kept."
                )
        return largest
