"""Labels a CSV file with model2vec's classifier. `scoring_speed.py` runs this.

The weights are random, as its speed depends only on their shapes, which are model2vec's defaults.
"""

import sys
import time

import numpy as np
import pandas as pd
from model2vec import StaticModel
from model2vec.inference import StaticModelPipeline
from model2vec.inference.mlp import Activation, Layer, MLPHead
from tokenizers import Tokenizer

WIDTH, HIDDEN = 256, 512


def save(folder: str, labels: str) -> None:
    def random(*shape: int) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    model = StaticModel(random(tokenizer.get_vocab_size(), WIDTH), tokenizer, normalize=True)
    sizes = (HIDDEN, WIDTH), (int(labels), HIDDEN)
    layers = [Layer(random(*size), random(size[0])) for size in sizes]
    head = MLPHead(layers, Activation.SOFTMAX, np.arange(int(labels)).astype(str))
    StaticModelPipeline(model, head).save_pretrained(folder)


def file(folder: str, table: str, output: str) -> None:
    model, frame = StaticModelPipeline.from_pretrained(folder), pd.read_csv(table)
    scores = model.predict_proba(frame["text"].tolist())
    frame["prediction"] = model.classes_[scores.argmax(axis=1)]
    frame["confidence"] = scores.max(axis=1).round(4)
    frame.to_csv(output, index=False)


def listed(folder: str, table: str) -> None:
    model, texts = StaticModelPipeline.from_pretrained(folder), pd.read_csv(table)["text"].tolist()
    model.predict(texts)
    start = time.perf_counter()
    model.predict(texts)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"save": save, "file": file, "list": listed}[sys.argv[1]](*sys.argv[2:])
