"""No test has a real GPU, so these train on a simulated one."""

from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib.resources import files
from unittest.mock import patch

import pytest
import torch
import yaml

import dactylo
from dactylo import DactyloError
from dactylo.modeldir import ModelFolder
from dactylo.text.distill.teacher import Teacher
from dactylo.text.models.registry import load_backbone
from dactylo.training import devices
from dactylo.training.step import Stepper
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ, run, spelled, with_preset, write_dataset
from tests.test_migrations import STORED
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training.helpers import without_export
from tests.training.simulated_gpu import DEVICE, simulated_gpu

pytestmark = pytest.mark.slow

OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nSearch for..."
NETWORKS = {"large": TINY_LARGE, "seq2seq": TINY_SEQ2SEQ}
PRETRAINED = ["bert", "distilbert", "roberta", "albert", "gpt2", "bart"]


@cache
def torch_s_kernels():
    """The table from which this version of torch was built, by operator."""
    table = files("torchgen") / "packaged" / "ATen" / "native" / "native_functions.yaml"
    entries = yaml.load(table.read_bytes(), yaml.CSafeLoader)
    made = {name: each for each in entries for name in each.get("autogen", "").split(", ")}
    return made | {each["func"].partition("(")[0]: each for each in entries}


def has_mps_kernel(name):
    entry = torch_s_kernels()[name]
    devices = ", ".join(entry.get("dispatch", {}))
    if "MPS" in devices.split(", ") or "Composite" in devices.replace("NestedTensor", ""):
        return True
    # An operator with no kernels of its own runs its delegate's, or is made of other operators.
    delegate = entry.get("structured_delegate")
    return has_mps_kernel(delegate) if delegate else not devices


def lacking_on_mps(record):
    used = record.types
    names = {operator.name().removeprefix("aten::"): types for operator, types in used.items()}
    return {n for n, types in names.items() if torch.float64 in types or not has_mps_kernel(n)}


def train(family, folder, **options):
    """Two short epochs, with validation and checkpoints."""
    options = {"out": folder / "m", "epochs": 2, "batch_size": 16} | options
    with without_export() as results:
        if family in NETWORKS:
            clips = [(w, n, spelled(w, 0.2, n)) for n in range(4) for w in ("ab", "ba")]
            with with_preset("tiny", NETWORKS[family], lr=1e-3):
                dactylo.train_spelling(
                    write_dataset(folder / "data", clips), preset="tiny", **options
                )
        else:
            backbone = tiny_backbone(folder / "b", family) if family in PRETRAINED else family
            rows = [*labelled(14), ("so " * 20, "tool")]
            table = write_csv(folder / "t.csv", rows)
            dactylo.train_text(table, backbone=backbone, max_length=12, **options)
    return results[0]


@pytest.mark.parametrize("family", [*NETWORKS, *PRETRAINED, "scratch", "transformer-xl", "tfidf"])
def test_a_run_uses_only_what_apple_s_gpus_have(tmp_path, family):
    with simulated_gpu() as used:
        assert train(family, tmp_path).device == DEVICE.type
    assert torch.ops.aten.mm.default in used.types
    assert not lacking_on_mps(used)


T4, A100 = (7, 5), (8, 0)


@contextmanager
def waits_by_step(record):
    """Lists each step's waits, from the copy of its batch to the update."""
    waits, step = [], Stepper.step

    def counted(*arguments, **keywords):
        before = record.waits.copy()
        step(*arguments, **keywords)
        waits.append(record.waits - before)

    with patch.object(Stepper, "step", counted):
        yield waits


@pytest.mark.parametrize(
    ("family", "gpu"), [("large", T4), ("seq2seq", A100), ("bert", T4), ("gpt2", A100)]
)
def test_on_cuda_no_step_waits(tmp_path, family, gpu):
    with simulated_gpu(cuda=gpu) as record, waits_by_step(record) as waits:
        assert train(family, tmp_path).device == DEVICE.type
    assert len(waits) > 2
    assert not any(waits)
    assert (torch.ops.aten._amp_update_scale_.default in record.types) == (gpu == T4)


@pytest.mark.parametrize("family", PRETRAINED)
def test_fused_attention_on_cuda_gives_the_states_of_the_plain_one(tmp_path, family):
    encoder = load_backbone(str(tiny_backbone(tmp_path, family))).encoder
    ids = torch.tensor([[0, 7, 9, 2], [0, 5, 2, 1]])
    mask, attend = ids != 1, torch.nn.functional.scaled_dot_product_attention
    with patch("torch.nn.functional.scaled_dot_product_attention", wraps=attend) as fused:
        with simulated_gpu(cuda=T4) as record, torch.no_grad():
            inputs = devices.to_device((ids, mask.long()), DEVICE)
            states = (moved := deepcopy(encoder)).to(DEVICE)(*inputs)
            assert sum(record.waits.values()) == len([*moved.parameters(), *moved.buffers()])
            states = states.cpu()
            moved.cpu()
        plain = moved(ids, mask.long())
    assert fused.call_count == 1  # back on the CPU, it is the plain one again
    torch.testing.assert_close(states[mask], plain[mask])


def test_each_gpu_has_its_own_precision(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: [A100, T4][gpu.index])
    types = [devices.training_dtype(torch.device("cuda", index)) for index in (0, 1)]
    assert types == [torch.bfloat16, torch.float16]


def test_a_teacher_on_a_gpu_gives_what_its_graph_does():
    teacher, texts = Teacher(ModelFolder(STORED / "text")), ["a saw", "so " * 99 + "otter"]
    with simulated_gpu(cuda=T4) as record, teacher.on_device(devices.DeviceChoice(DEVICE)):
        before = record.operators.total()
        on_gpu = teacher(texts)
        assert record.operators.total() > before
    for ours, plain in zip(on_gpu[1:], teacher(texts)[1:], strict=True):
        assert ours == pytest.approx(plain, abs=0.03)  # the graph is int8


def test_running_out_of_memory_later_gives_advice_that_works(tmp_path):
    def fails(_):
        return (tmp_path / "m" / "history.jsonl").exists() and "CUDA out of memory. Tried to"

    advice = "lower `batch_size` than 16 and `overwrite=True`, or .* `resume=True`"
    with simulated_gpu(fails), pytest.raises(DactyloError, match=advice):
        train("scratch", tmp_path)
    assert len(train("scratch", tmp_path, resume=True).history) == 3


def test_the_check_finds_each_kind_of_wait():
    with simulated_gpu(cuda=T4) as record:
        x = devices.to_device(torch.eye(3), DEVICE)
        x[1:].sum()
        assert not record.waits
        x.sum().item(), x.cpu(), x[[0, 2]], x[x > 0], torch.ones(3).to(DEVICE)
    assert record.waits.total() == 5


def test_the_check_finds_a_missing_kernel_a_missing_type_and_a_tensor_left_on_the_cpu():
    with simulated_gpu() as used:
        x = torch.eye(3, device=DEVICE)
        x.relu().double()
        with pytest.raises(RuntimeError, match="same device"):
            x + torch.ones(3)
    assert lacking_on_mps(used) == {"_to_copy"}
    assert not has_mps_kernel("_cudnn_ctc_loss")


def test_auto_gives_way_to_the_cpu_before_the_data_is_read(tmp_path, caplog):
    with (
        simulated_gpu(fails=lambda _: OLD_GPU),
        without_export(),
        pytest.raises(DactyloError, match="not exist"),
    ):
        dactylo.train_spelling(tmp_path / "nothing", out=tmp_path / "m")
    (warning,) = caplog.messages
    assert "(CUDA error: no kernel image is available for execution on the device)" in warning
    assert "Using the CPU" in warning


@pytest.mark.parametrize("kernel", ["convolution_backward", "_fused_adamw_"])
def test_a_device_that_fails_in_the_real_step_leaves_no_trace(tmp_path, caplog, kernel):
    (gave_way := tmp_path / "a").mkdir()
    with simulated_gpu(fails=lambda operator: kernel in operator.name() and "out of memory"):
        result = train("large", gave_way)
    assert result.device == "cpu"
    assert "A lower `batch_size`" in caplog.text
    plain = train("large", tmp_path, device="CPU")
    assert [e.train_loss for e in result.history] == [e.train_loss for e in plain.history]


def test_a_run_says_which_device_it_took_and_cpu_leaves_the_gpu_alone(tmp_path, caplog):
    caplog.set_level("INFO", "dactylo")
    with simulated_gpu() as used:
        train("scratch", tmp_path, device="cpu")
    assert "Using the CPU in " in caplog.text
    assert not used.types


def test_a_run_resumes_on_another_device(tmp_path):
    with simulated_gpu():
        first = train("scratch", tmp_path)
    assert train("scratch", tmp_path, resume=True).history == first.history


@pytest.mark.parametrize(
    "command", ["train text t.csv", "train spelling t.csv", "compare t.csv --backbone tfidf"]
)
def test_a_device_that_is_asked_for_never_gives_way(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "t.csv", labelled(30))
    arguments = [*command.split(), "--out", tmp_path / "m"]
    assert "Choose from: auto, cpu, cuda, mps, xla" in run(*arguments, "--device", "tpu").stderr
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "finds no such device" in run(*arguments, "--device", "cuda").stderr
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    result = run(*arguments, "--device", "cuda:99")
    assert result.exit_code == 2
    assert "Cannot train on cuda:99" in result.stderr
    assert not (tmp_path / "m").exists()
