import json
import multiprocessing
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import dactylo
from dactylo.progress import is_secondary_process
from dactylo.spelling.train.task import SpellingTask
from dactylo.training import distributed, trainer
from tests.helpers import TINY_SMALL, spelled, with_preset, write_dataset
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training import launched
from tests.training.helpers import without_export

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory, shared_traces):
    """The folders of one process and of two, and what the two printed. Batches split unevenly."""
    data, one, two = (tmp_path_factory.mktemp(name) for name in ("data", "one", "two"))
    words = ["abc", "cab", "bal"]
    write_dataset(data, [(w, seed, spelled(w, 0.4, seed)) for seed in range(5) for w in words])
    # The long text is a batch by itself, which leaves one process without a row.
    write_csv(data / "t.csv", [*labelled(110), ("the saw " * 200, "tool")])
    tiny_backbone(data / "bert", "bert")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # accelerate starts several processes only with this flag, whether or not there is a GPU.
    launch = f"accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port}"
    launch += " --mixed_precision bf16"  # which must change nothing
    command = [sys.executable, "-m", *launch.split(), "-m", launched.__name__]
    command += [shared_traces, data, two]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]
    with without_export():
        launched.main(data, one)
    return one, two, result


@pytest.mark.parametrize("name", ["text", "bert", "ctc", "seq2seq", "composed"])
def test_two_processes_give_the_weights_and_the_figures_of_one(runs, name):
    # L-BFGS, which fits a pretrained backbone's head, magnifies rounding.
    tolerance = 1e-3 if name == "bert" else 1e-4
    folders = [folder / name for folder in runs[:2]]
    weights = [load_file(folder / "model.safetensors") for folder in folders]
    # The single process stops before its export, and so has no class centroids.
    assert all(key.startswith("centroids.") for key in weights[0].keys() ^ weights[1].keys())
    one, two = (torch.cat([each[key].flatten() for key in weights[0]]) for each in weights)
    # Adam turns a gradient that is only rounding error into a whole step, for a few weights.
    assert ((one - two).abs() < tolerance / 5).float().mean() > 0.99
    histories = [(folder / "history.jsonl").read_text().splitlines() for folder in folders]
    assert len(histories[0]) > 1
    for alone, shared in zip(*(map(json.loads, lines) for lines in histories), strict=True):
        assert shared["train_loss"] == pytest.approx(alone["train_loss"], rel=tolerance)
        assert shared["validation"] == pytest.approx(alone["validation"], rel=tolerance)
        assert shared["training"] == pytest.approx(alone["training"], rel=tolerance)


def test_each_process_loads_only_its_share_and_each_clip_counts_once(runs):
    one, two, _ = runs
    alone, first, second = (
        json.loads((folder / f"ctc-loaded-{rank}.json").read_text())
        for folder, rank in [(one, 0), (two, 0), (two, 1)]
    )
    assert sorted(first + second) == sorted(alone)
    assert len(second) <= len(first) < 0.6 * len(alone)


def test_processes_whose_clocks_differ_train_on_the_same_unlabelled_texts(runs):
    first, second = (int((runs[1] / f"steps-{rank}.txt").read_text()) for rank in (0, 1))
    assert first == second > 10  # more than the one chunk of texts that the second had time for


def test_one_process_speaks_and_writes(runs):
    _, two, result = runs
    assert result.stdout.count("Wrote") == 1
    assert result.stderr.count("Epoch 1:") == 1
    assert result.stderr.count("Exporting") == 1
    assert result.stderr.count("Using the CPU in float32, in 2 processes.") == 1
    assert (two / "text" / "report.html").is_file()
    assert not (two / "text" / "checkpoint").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
def test_a_sigterm_that_also_reaches_the_workers_saves_the_run(tmp_path, monkeypatch):
    data = write_dataset(tmp_path / "data", [("ab", 1, spelled("ab", 0.2))] * 90)
    before, batch, workers = set(multiprocessing.active_children()), SpellingTask.batch, []

    def stop_the_job(task, epoch, step):
        if (epoch, step) == (1, 2):
            workers.extend(set(multiprocessing.active_children()) - before)
            pids = " ".join(str(each) for each in [os.getpid(), *(w.pid for w in workers)])
            subprocess.run(["sh", "-c", f"kill -TERM {pids}"], check=True)
            workers[0].join(0.3)
            assert all(each.is_alive() for each in workers)
        return batch(task, epoch, step)

    monkeypatch.setattr(distributed, "num_workers", lambda _: 2)
    monkeypatch.setattr(SpellingTask, "batch", stop_the_job)
    with (
        with_preset("tiny", TINY_SMALL, batch_size=2),
        without_export(),
        pytest.raises(KeyboardInterrupt),
    ):
        dactylo.train_spelling(data, out=tmp_path / "m", preset="tiny")
    with safe_open(tmp_path / "m/checkpoint/state.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["position"])["steps"] == 3
    assert workers
    for worker in workers:  # as Python does at exit, which would otherwise hang
        worker.terminate()
        worker.join(30)
        assert worker.exitcode == 0


def join_on_a_gpu(local_size=2, **variables):
    """Set up mpirun's second process, and return its rank, its GPU and whether it is silent."""

    def accelerator(**_):
        """On GPUs, accelerate and torch read only torchrun's variables."""
        if "LOCAL_RANK" not in os.environ or "MASTER_PORT" not in os.environ:
            return Mock(process_index=0, num_processes=1)
        assert os.environ["MASTER_ADDR"]
        return Mock(
            process_index=int(os.environ["RANK"]), num_processes=int(os.environ["WORLD_SIZE"])
        )

    ranks = {"RANK": 1, "SIZE": 2, "LOCAL_RANK": local_size - 1, "LOCAL_SIZE": local_size}
    variables |= {f"OMPI_COMM_WORLD_{name}": str(value) for name, value in ranks.items()}
    with (
        patch.dict(os.environ, variables),
        patch.object(distributed, "Accelerator", accelerator),
        patch.object(trainer, "check_exporter"),
        patch.object(trainer.DeviceChoice, "verified", lambda choice, _: choice),
        patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 2),
    ):
        is_silent = is_secondary_process()
        choice, processes = trainer.set_up(Mock(device="cuda", options=Mock(seed=0)))
    return processes.rank, str(choice.device), is_silent


def test_under_mpirun_each_process_has_its_own_rank_and_gpu():
    assert join_on_a_gpu() == (1, "cuda:1", True)
    assert join_on_a_gpu(local_size=1, MASTER_ADDR="localhost") == (1, "cuda:0", True)
    with pytest.raises(dactylo.DactyloError, match="Set MASTER_ADDR"):
        join_on_a_gpu(local_size=1)
