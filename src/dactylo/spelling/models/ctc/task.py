"""Trains a CTC model: its optimizers, loss, batches and decoding."""

from collections.abc import Sequence

from torch import nn
from torch.optim import Optimizer

from dactylo.spelling.data.clip import Clip
from dactylo.spelling.data.landmarks import detected
from dactylo.spelling.decoding.beam_search import beam_search
from dactylo.spelling.decoding.language import load_prior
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
        log_probs = model(batch.columns, batch.steps).log_probs.cpu().numpy()
        alphabet, prior, texts = self.model.alphabet, load_prior(self.preset.language), []
        for clip, padded, steps in zip(clips, log_probs, batch.steps.tolist(), strict=True):
            has_hand = detected(clip.frames).any()
            spikes = beam_search(padded[:steps], alphabet, prior=prior).spikes if has_hand else []
            texts.append(" ".join("".join(spike.char for spike in spikes).split()))
        return texts
