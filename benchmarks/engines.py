"""Runs the jobs of docs/pipelines.md on a local Ray and a local Spark, with one worker and two.

Each run's labels must be those of `classify`. Every worker must load the model once, without its
folder, and keep to one core. Both engines stay on loopback.
"""

import argparse
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from measure import heading, row, seconds, texts_in

import dactylo

SHARDS = 8
MAX_CORES = 1.2
Job = Callable[[Callable, Path, Path], None]


@contextmanager
def on_ray(workers: int, home: Path) -> Iterator[Job]:
    # Without this file, Ray calls the clouds' metadata servers, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
    )
    import ray

    def job(model: Callable, source: Path, out: Path) -> None:
        rows = ray.data.read_parquet(source).repartition(SHARDS)
        rows.map_batches(model, batch_format="pyarrow").write_parquet(out)

    ray.init("local", num_cpus=workers, include_dashboard=False, logging_level="ERROR")
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    try:
        yield job
    finally:
        ray.shutdown()


@contextmanager
def on_spark(workers: int, home: Path) -> Iterator[Job]:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession

    def job(model: Callable, source: Path, out: Path) -> None:
        rows = spark.read.parquet(str(source))
        schema = f"{rows.schema.toDDL()}, prediction string, confidence double"
        rows.mapInArrow(model, schema).write.parquet(str(out))

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.files.minPartitionNum": SHARDS,
    }
    with (
        SparkSession.builder.master(f"local[{workers}]").config(map=settings).getOrCreate() as spark
    ):
        yield job


def numbered(texts: list[str], count: int) -> list[str]:
    """Repeat texts, each with a number of its own, because dactylo runs a repeated text once."""
    return [f"{text} {number}" for number, text in zip(range(count), cycle(texts))]


def sharded(texts: list[str], folder: Path) -> Path:
    folder.mkdir()
    whole = pa.table({"id": range(len(texts)), "text": texts})
    for number, shard in enumerate(whole.to_batches(1 + len(texts) // SHARDS)):
        pq.write_table(pa.table(shard), folder / f"{number}.parquet")
    return folder


def watched(model: dactylo.Classifier, log: Path) -> Callable:
    """Wrap a model to record, for each task, its process, its loaded model and its cores."""

    def label(batch: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        start, used = time.perf_counter(), time.process_time()
        labelled = model(batch)
        cores = (time.process_time() - used) / (time.perf_counter() - start)
        loaded_at = vars(model.scorer).setdefault("first_used", start)
        with log.open("a") as file:
            print(os.getpid(), loaded_at, cores, file=file)
        return labelled

    return lambda rows: map(label, rows) if isinstance(rows, Iterator) else label(rows)


def check_workers(log: Path, workers: int) -> None:
    calls = [line.split() for line in log.read_text().splitlines()]
    if len(pids := {pid for pid, *_ in calls}) < workers:
        raise RuntimeError("A worker got no task.")
    if len({(pid, loaded_at) for pid, loaded_at, _ in calls}) > len(pids):
        raise RuntimeError("A worker loaded the model again.")
    if (cores := median(float(cores) for *_, cores in calls)) > MAX_CORES:
        raise RuntimeError(f"A worker used {cores:.1f} cores.")


def main(model: Path, table: Path, rows: int, engine: list[str] | None) -> None:
    with TemporaryDirectory() as name:
        folder, texts = Path(name), numbered(texts_in(table), rows)
        loaded = dactylo.load_classifier(shutil.copytree(model, folder / "model"))
        shutil.rmtree(folder / "model")
        source, sample = sharded(texts, folder / "texts"), sharded(texts[::SHARDS], folder / "few")
        expected = [each.label for each in loaded.classify(texts)]

        def rate(name: str, workers: int) -> str:
            (run := folder / f"{name}-{workers}").mkdir()
            with ENGINES[name](workers, folder) as job:
                job(watched(loaded, run / "log"), sample, run / "first")  # starts the workers
                taken = seconds(lambda: job(loaded, source, run / "out"))
            check_workers(run / "log", workers)
            if pq.read_table(run / "out").sort_by("id")["prediction"].to_pylist() != expected:
                raise RuntimeError(f"{name}'s labels are not those of classify.")
            return f"{rows / taken:,.0f}"

        heading("Rows a second", "One worker", "Two workers")
        for name in engine or ENGINES:
            row(name, rate(name, 1), rate(name, 2))


ENGINES = {"Ray": on_ray, "Spark": on_spark}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A text model that gives one label a text.")
    parser.add_argument("table", type=Path, help="Texts, which are numbered and repeated.")
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="Default: both.")
    main(**vars(parser.parse_args()))
