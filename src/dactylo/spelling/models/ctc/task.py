"""Trains a CTC model: its optimizers, loss, batches and decoding."""

from collections.abc import Sequence

from torch import nn
from torch.optim import Optimizer

from dactylo.spelling.data.clip import Clip
from dactylo.spelling.decoding.language import load_prior
from dactylo.spelling.models.ctc.decoder import CtcDecoder
from dactylo.spelling.models.ctc.loss import Batch, ctc_and_frame_loss, make_batch
from dactylo.spelling.models.ctc.model import CtcModel
from dactylo.spelling.models.ctc.splice import splice_batch
from dactylo.spelling.train.task import SpellingTask
from dactylo.training.optimizers import muon_and_adamw
from dactylo.training.task import Loss


class CtcTask(SpellingTask[CtcModel]):
    loss_terms = 3  # one for each head

    def optimizers(self, lr: float) -> list[Optimizer]:
        model = self.model
        return muon_and_adamw(model, [model.shape, model.stem, model.blocks], lr)

    def loss(self, model: nn.Module, batch: Batch) -> Loss:
        if model.training and self.preset.splice_share:
            batch = splice_batch(model, batch, self.preset.splice_share)
        return ctc_and_frame_loss(model, batch)

    def collate(self, clips: Sequence[Clip]) -> Batch:
        return make_batch(clips, self.model.alphabet, self.model.architecture.columns, self.device)

    def transcribe(self, model: nn.Module, clips: Sequence[Clip]) -> list[str]:
        batch = self.collate([Clip(clip.frames, body=clip.body) for clip in clips])
        scores, texts = model(batch.columns, batch.steps), []
        outputs = [each.cpu().numpy() for each in (scores.log_probs, scores.shown.softmax(-1))]
        prior = load_prior(self.preset.language)
        decoder = CtcDecoder(lambda _: (), self.model.architecture, self.model.alphabet, prior)
        for row, (clip, length) in enumerate(zip(clips, batch.steps.tolist(), strict=True)):
            steps = decoder.steps([each[row, :length] for each in outputs], clip)
            texts.append(" ".join(decoder.search(steps).hypotheses[0].text.split()))
        return texts
