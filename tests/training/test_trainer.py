import json
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState
from torch import nn

from dactylo import DactyloError
from dactylo.modeldir import ModelFolder
from dactylo.training import devices, trainer
from dactylo.training.config import TrainingConfig
from dactylo.training.devices import DeviceChoice
from dactylo.training.optimizers import LookaheadRAdam, muon_and_adamw
from dactylo.training.overrides import Regularization
from dactylo.training.run import Identity
from dactylo.training.step import Stepper
from dactylo.training.task import Loss, Task
from tests.training.simulated_gpu import DEVICE, simulated_gpu


class Summing(Task):
    """A task that is not fingerspelling: add up four numbers."""

    identity = Identity(data="sums")
    steps_per_epoch = 5

    def __init__(self, scores=None, stop_at=None, nan_at=None):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(4, 16), nn.Dropout(0.1), nn.Linear(16, 1))
        self.scores, self.stop_at, self.nan_at, self.weights = scores, stop_at, nan_at, []

    def prepare(self):
        self.model[2].bias.detach().add_(0.5)

    def optimizers(self, lr):
        return muon_and_adamw(self.model, [self.model[0]], lr, 0.05)

    def batch(self, epoch, step):
        if (epoch, step) == self.stop_at:
            raise KeyboardInterrupt
        x = torch.randn(16, 4, generator=torch.Generator().manual_seed(epoch * 100 + step))
        return x * torch.nan if (epoch, step) == self.nan_at else x

    def loss(self, model, batch):
        return Loss.of(((model(batch)[:, 0] - batch.sum(1)).square().sum(), len(batch)))

    def validate(self, model):
        self.weights.append(self.model[0].weight.cpu().clone())
        return {"score": self.scores.pop(0)} if self.scores else {}


def train(task, path, resume=False, device=devices.CPU, **changes):
    values = {"epochs": 4, "minutes": None, "batch_size": 16, "lr": 0.05, "valid_share": 0}
    settings = TrainingConfig.checked(**values | {"limit": None, "seed": 0} | changes)
    return trainer.train(task, settings, DeviceChoice(device), ModelFolder(path), resume)


def test_it_learns_and_records_every_epoch_from_the_untrained_one(tmp_path):
    result = train(Summing(), tmp_path, epochs=10)
    lines = [json.loads(line) for line in (tmp_path / "history.jsonl").read_text().splitlines()]
    assert [(line["epoch"], line["steps"]) for line in lines] == [(n, 5 * n) for n in range(11)]
    assert lines[-1]["train_loss"] < lines[0]["train_loss"] / 10
    assert result.best.epoch == 10


@pytest.mark.parametrize(("scores", "best"), [([0, 0.5, 0.9, 0.7, 0.8], 2), ([1, 0, 0, 0, 0], 0)])
def test_the_best_epoch_is_kept(tmp_path, scores, best):
    task = Summing(scores=list(scores))
    assert train(task, tmp_path).best.epoch == best
    assert torch.equal(task.model[0].weight, task.weights[best])
    assert not torch.equal(task.weights[best], task.weights[-1])


@pytest.mark.parametrize(
    ("checkpoint_seconds", "changes"),
    [
        (0, {}),
        (1000, {}),
        (0, {"regularization": Regularization(ema_epochs=10)}),
        (0, {"optimizers": lambda task, lr: [LookaheadRAdam(task.model.parameters(), lr, 0.05)]}),
    ],
)
@pytest.mark.parametrize("stop_at", [(1, 0), (2, 3), (4, 4)])
def test_a_resumed_run_ends_as_an_unbroken_one(
    tmp_path, monkeypatch, stop_at, checkpoint_seconds, changes
):
    for name, value in changes.items():
        monkeypatch.setattr(Summing, name, value)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", checkpoint_seconds)
    unbroken = Summing()
    expected = train(unbroken, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(Summing(stop_at=stop_at), tmp_path / "broken")
    resumed = Summing()
    resumed.prepare = None  # starting afresh would call it
    result = train(resumed, tmp_path / "broken", resume=True)
    torch.testing.assert_close(
        resumed.model.state_dict(), unbroken.model.state_dict(), atol=0, rtol=0
    )
    assert [e.train_loss for e in result.history] == [e.train_loss for e in expected.history]


@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_a_run_and_the_caller_s_own_accelerator_leave_each_other_alone(
    tmp_path, monkeypatch, precision
):
    for state in AcceleratorState, GradientState:
        monkeypatch.setattr(state, "_shared_state", {})
    before, during = Summing(), Summing()
    train(before, tmp_path / "before")
    own = Accelerator(mixed_precision=precision, gradient_accumulation_steps=4)
    with own.accumulate():
        train(during, tmp_path / "during")
    assert torch.equal(during.model[0].weight, before.model[0].weight)
    assert (own.mixed_precision, own.gradient_accumulation_steps) == (precision, 4)


def test_resuming_with_other_settings_or_data_or_a_damaged_checkpoint_is_refused(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(Summing(stop_at=(2, 0)), tmp_path)
    with pytest.raises(DactyloError, match="had `epochs=4`"):
        train(Summing(), tmp_path, resume=True, epochs=5)
    other = Summing()
    other.identity = Identity(data="products")
    with pytest.raises(DactyloError, match="other data"):
        train(other, tmp_path, resume=True)
    ModelFolder(tmp_path).checkpoint.write_bytes(b"junk")
    with pytest.raises(DactyloError, match="damaged"):
        train(Summing(), tmp_path, resume=True)


def test_minutes_fit_the_schedule_to_the_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=count().__next__))
    history = train(Summing(), tmp_path, epochs=None, minutes=5).history
    assert 290 <= history[-1].seconds <= 303
    assert max(epoch.lr for epoch in history) == 0.05
    assert history[-1].lr < 0.001


def test_a_loss_that_is_no_number_stops_the_run_and_spares_the_checkpoint(tmp_path):
    with pytest.raises(DactyloError, match="stopped being a number at step 7"):
        train(Summing(nan_at=(2, 2)), tmp_path)
    assert train(Summing(), tmp_path, resume=True).best.train_loss < 5


@pytest.fixture
def float16(monkeypatch):
    monkeypatch.setattr(devices, "training_dtype", lambda _: torch.float16)


@pytest.mark.usefixtures("float16")
@pytest.mark.parametrize("lookahead", [False, True])
@pytest.mark.parametrize("layer", [0, 2], ids=["Muon's", "AdamW's"])
def test_one_overflowing_gradient_skips_the_whole_step(layer, lookahead):
    def weights_after(*overflows):
        task = Summing()
        if lookahead:
            task.optimizers = lambda lr: [LookaheadRAdam(task.model.parameters(), lr, 0.05)]
        stepper = Stepper(task, 0.05, seed=0)
        for overflows_now in overflows:
            factor = torch.inf if overflows_now else 1
            with task.model[layer].weight.register_hook(partial(torch.mul, other=factor)):
                stepper.step(task.batch(1, 0) / 16, steps=0, lr_multiplier=1)
        return task.model.state_dict()

    skipped, plain = weights_after(False, True, False), weights_after(False, False)
    torch.testing.assert_close(skipped, plain, atol=1e-4, rtol=0)
    assert not torch.equal(plain["0.weight"], weights_after(False)["0.weight"])


@pytest.mark.usefixtures("float16")
def test_float16_learns_past_a_loss_that_is_no_number(tmp_path, caplog):
    history = train(Summing(nan_at=(3, 2)), tmp_path, epochs=10).history
    assert history[-1].train_loss < history[0].train_loss / 10
    assert history[3].train_loss < 2 * history[0].train_loss
    assert "float32" not in caplog.text


@pytest.mark.usefixtures("float16")
def test_a_network_that_always_overflows_float16_goes_on_in_float32(tmp_path, caplog):
    task = Summing()
    task.model[1].register_forward_hook(lambda _module, _inputs, output: output * 1e9 / 1e9)
    history = train(task, tmp_path, epochs=15).history
    assert caplog.text.count("goes on in float32") == 1
    assert history[-1].train_loss < history[0].train_loss / 5


def test_a_gpu_is_awaited_only_now_and_then(tmp_path):
    def waits(steps):
        task = Summing()
        task.steps_per_epoch, task.regularization = steps, Regularization(ema_epochs=1)
        with simulated_gpu(cuda=(7, 5)) as record:
            train(task, tmp_path, device=DEVICE, epochs=1)
        return record.waits.total()

    assert waits(32) == waits(17) > waits(16)


@pytest.mark.parametrize("change", [{"epochs": 0}, {"minutes": -1}, {"valid_share": 1}, {"lr": 0}])
def test_a_setting_out_of_range_names_its_argument(tmp_path, change):
    with pytest.raises(DactyloError, match=f"`{next(iter(change))}`"):
        train(Summing(), tmp_path, **change)
