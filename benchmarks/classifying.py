"""Times `dactylo classify` against transformers' pipeline. `table.py` runs this.

Both run the same weights, each in a new process.
"""

import math
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pipeline
import torch
from measure import ROUNDS, Race, peak_flops, seconds, texts_in
from transformers import AutoConfig, AutoTokenizer

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.tables.options import TableOptions
from dactylo.text.config import TextManifest
from dactylo.text.data.examples import read_examples
from dactylo.text.inference import load_windower
from dactylo.text.metrics import compute_metrics
from dactylo.text.network import load_model


def save_for_peer(model: Path, out: str) -> None:
    """Save the model for transformers, with its calibration and threshold folded into the head."""
    manifest, ours = ModelFolder(model).read(TextManifest), load_model(ModelFolder(model))
    names = dict(enumerate(manifest.labels))
    peer = pipeline.MeanPooled(
        AutoConfig.for_model(**manifest.architecture.config | {"id2label": names})
    )
    peer.bert.load_state_dict(ours.encoder.model.state_dict(), strict=False)
    weight = manifest.scale * ours.head.weight / ours.spread
    bias = manifest.scale * ours.head.bias - weight @ ours.centre
    threshold = manifest.thresholds[manifest.positive]
    shift = manifest.shifts[manifest.positive] - math.log(threshold / (1 - threshold))
    bias = bias + shift * torch.tensor([label == manifest.positive for label in manifest.labels])
    peer.classifier.load_state_dict({"weight": weight, "bias": bias})
    peer.save_pretrained(out)
    AutoTokenizer.from_pretrained(manifest.backbone).save_pretrained(out)


def timed(*arguments: object) -> tuple[float, list[str]]:
    """Run Python with these arguments, and return the seconds taken and the labels printed."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    labels = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).split()
    return time.perf_counter() - start, labels


def race_on_file(model: Path, table: Path) -> Race:
    texts, manifest = texts_in(table), dactylo.load_classifier(model).manifest
    with TemporaryDirectory() as folder:
        save_for_peer(model, folder)
        peer = pipeline.load_pipeline(folder)
        peer(texts[:8])
        best = min(
            (4, 8, 16, 32, 64, 128), key=lambda n: seconds(lambda: peer(texts[:256], batch_size=n))
        )
        rounds = [
            (
                timed("-m", "dactylo", "classify", model, table),
                timed(pipeline.__file__, folder, best, table),
            )
            for _ in range(ROUNDS)
        ]
    truth = [example.labels for example in read_examples(table, manifest, TableOptions())]
    ours, theirs = (
        compute_metrics(zip(truth, zip(labels), strict=True), manifest.positive).f1
        for _, labels in rounds[0]
    )
    taken = min(our_time for (our_time, _), _ in rounds)
    tokens = sum(each.size for each in load_windower(ModelFolder(model), manifest.window)(texts))
    weights = sum(x.parameters for x in dactylo.inspect(model).layers if ".layer." in x.name)
    return Race(
        [their_time / our_time for (our_time, _), (their_time, _) in rounds],
        f"{len(texts) / taken:.0f} rows a second, at "
        f"{2 * weights * tokens / taken / peak_flops():.0%} of the peak FLOPS. "
        f"F1 {ours:.3f} against {theirs:.3f}, at the pipeline's best batch size of {best}.",
    )


def race_on_one_text(model: Path) -> Race:
    text = "Why is the sky blue?"
    with TemporaryDirectory() as folder:
        save_for_peer(model, folder)
        rounds = [
            (
                timed("-m", "dactylo", "classify", model, "--text", text),
                timed(pipeline.__file__, folder, 1, text),
            )
            for _ in range(ROUNDS)
        ]
    if any(ours != theirs for (_, ours), (_, theirs) in rounds):
        raise RuntimeError("The two gave different labels.")
    fastest = min(our_time for (our_time, _), _ in rounds)
    return Race(
        [their_time / our_time for (our_time, _), (their_time, _) in rounds], f"{fastest:.2f} s"
    )
