"""No test has a real GPU, so these train on a simulated one."""

from copy import deepcopy
from functools import cache
from importlib.resources import files

import pytest
import torch
import yaml
from accelerate.utils import send_to_device

import dactylo
from dactylo import DactyloError
from dactylo.spelling.data.clip import Clip
from dactylo.spelling.models.ctc.task import ctc_and_frame_loss, make_batch, splice_batch
from tests.helpers import TINY_LARGE, TINY_SEQ2SEQ, run, spelled, with_preset, write_dataset
from tests.spelling.models.ctc.test_task import MODEL, WORDS
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training.helpers import without_export
from tests.training.simulated_gpu import DEVICE, simulated_gpu

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter"),
]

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


def lacking_on_mps(used):
    names = {operator.name().removeprefix("aten::"): types for operator, types in used.items()}
    return {n for n, types in names.items() if torch.float64 in types or not has_mps_kernel(n)}


def train(family, folder, **options):
    """Two short epochs, with validation and checkpoints."""
    options |= {"out": folder / "m", "epochs": 2, "batch_size": 16}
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
    assert torch.ops.aten.mm.default in used
    assert not lacking_on_mps(used)


def test_splicing_uses_only_what_apple_s_gpus_have():
    batch = make_batch(
        [Clip(spelled(w, 0.4, n), w) for n, w in enumerate(WORDS[:4])], MODEL.alphabet
    )
    with simulated_gpu() as used:
        model = deepcopy(MODEL).to(DEVICE)
        joined = splice_batch(model, send_to_device(batch, DEVICE), share=1)
        ctc_and_frame_loss(model, joined).mean().backward()
        assert joined.targets.tolist() != batch.targets.tolist()
    assert used
    assert not lacking_on_mps(used)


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
    assert not used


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
