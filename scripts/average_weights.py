"""Average the weights of fingerspelling models that were fine-tuned from one start.

Models that were trained apart from the first step cannot be averaged. The model card has the
commands that come before.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import load_file, save

import dactylo
from dactylo.modeldir import ModelFolder
from dactylo.spelling.config import SpellingManifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help="the folders to average")
    parser.add_argument("--out", type=Path, required=True, help="the folder to write")
    arguments = parser.parse_args()

    folders = [ModelFolder(path) for path in arguments.models]
    weights = [load_file(folder.weights) for folder in folders]
    mean = {name: sum(each[name] for each in weights) / len(weights) for name in weights[0]}
    manifest = folders[0].read(SpellingManifest)
    seeds = [folder.read(SpellingManifest).training["seed"] for folder in folders]
    manifest.training["averaged_seeds"] = seeds
    with TemporaryDirectory() as staged:
        # The export makes the graph. The history is the first model's.
        history = folders[0].history.read_text("utf-8")
        ModelFolder(Path(staged)).finish(manifest, b"", save(mean), history=history)
        dactylo.export(staged, out=arguments.out)


if __name__ == "__main__":
    main()
