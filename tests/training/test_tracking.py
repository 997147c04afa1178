import sys

import pytest
from accelerate import PartialState
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dactylo
from tests.helpers import refusal
from tests.text.helpers import labelled, tiny_backbone, write_csv
from tests.training.helpers import stopped_in_second_epoch

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("untraced")]

ROWS = [(f"{text} hunter2", f"secret{label}") for text, label in labelled(60)]


@pytest.fixture(autouse=True)
def local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(PartialState, "_shared_state", {})
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")  # a database needs the whole of mlflow
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())


def train(**options):
    defaults = {"backbone": "scratch", "epochs": 2, "overrides": {"width": 8, "heads": 1}}
    return dactylo.train_text(ROWS, out="m", **defaults | options)


def curve(name):
    return [(e.step, e.value) for e in EventAccumulator("m/tensorboard").Reload().Scalars(name)]


def has_users_words(folder):
    content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return b"hunter2" in content or b"secret" in content


def test_tensorboard_gets_the_whole_history_of_a_resumed_run(tmp_path):
    with stopped_in_second_epoch():
        train()
    assert not PartialState._shared_state
    assert not {"runs", "tensorboard"} & {path.name for path in tmp_path.rglob("*")}

    result = train(resume=True, log_with="tensorboard")
    assert curve("train/loss") == [(e.steps, pytest.approx(e.train_loss)) for e in result.history]
    assert curve("exported/score")[0][1] == pytest.approx(result.validation["score"])
    assert not has_users_words(tmp_path / "m" / "tensorboard")

    train(overwrite=True, epochs=1, log_with="tensorboard")
    assert len(curve("validation/score")) == 2


def test_a_head_alone_is_tracked_too(tmp_path):
    bert = tiny_backbone(tmp_path / "bert", "bert")
    result = train(backbone=bert, epochs=None, overrides=None, log_with="tensorboard")
    assert curve("validation/score") == [(0, pytest.approx(result.validation["score"]))]


def test_mlflow_gets_the_settings_and_the_history_inside_the_caller_s_run(tmp_path):
    import mlflow

    with mlflow.start_run() as own:
        result = train(log_with="mlflow")
        assert mlflow.active_run().info.run_id == own.info.run_id
    (run,) = mlflow.search_runs(experiment_names=["dactylo"], output_format="list")
    assert (run.info.run_name, run.info.status) == ("m", "FINISHED")
    assert run.data.params.items() >= {"backbone": "scratch", "width": "8", "lr": "0.001"}.items()
    sent = mlflow.MlflowClient().get_metric_history(run.info.run_id, "validation/score")
    assert [m.value for m in sent] == [epoch.validation["score"] for epoch in result.history]
    assert not has_users_words(tmp_path / "runs")


def test_a_tracker_that_fails_does_not_cost_the_run(monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nothing://here")
    assert train(log_with="mlflow").validation
    assert caplog.text.count("mlflow failed") == 1


def test_an_unknown_or_missing_tracker_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    command = ["train", "text", write_csv(tmp_path / "t.csv", ROWS), "--out", "m", "--log-with"]
    assert "Choose from: tensorboard, wandb, mlflow" in refusal(*command, "comet")
    assert "pip install wandb" in refusal(*command, "wandb")
