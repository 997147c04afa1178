"""The student's first embeddings: the teacher's vector for each token alone, reduced by PCA.

The vectors come from the teacher's ONNX graph, which every folder has, a slim one too.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional as F

from dactylo.modeldir import ModelFolder
from dactylo.progress import with_progress
from dactylo.tables.blocks import chunked
from dactylo.text.config import TextManifest
from dactylo.text.inference import Network, load_windower

_STD = 0.3
_PADDING_STD = 0.1
"""For the channels beyond the teacher's own width, which start at random."""
_CHUNK_TOKENS = 2048


def token_embeddings(members: Sequence[ModelFolder], tokens: Sequence[str], width: int) -> Tensor:
    """Return `[tokens, width]`. Each of an ensemble's `members` counts alike."""
    vectors = torch.cat([_vectors(member, tokens) for member in members], dim=1)
    vectors -= vectors.mean(dim=0)
    components = torch.linalg.eigh(vectors.T @ vectors).eigenvectors.flip(1)[:, :width]
    reduced = vectors @ components
    padding = _PADDING_STD * torch.randn(len(tokens), width - reduced.shape[1])
    return torch.cat([_STD * reduced / reduced.std().clamp(min=1e-6), padding], dim=1)


def _vectors(folder: ModelFolder, tokens: Sequence[str]) -> Tensor:
    """Return one model's centred unit vectors, `[tokens, its width]`."""
    manifest = folder.read(TextManifest)
    windower = load_windower(folder, manifest.window)
    network = Network(_without_head(folder.graph.read_bytes()), manifest.architecture)
    shown = with_progress(tokens, len(tokens), "Embedding the vocabulary")
    chunks = [network(windower(chunk)).logits for chunk in chunked(shown, _CHUNK_TOKENS, len)]
    vectors = torch.from_numpy(np.concatenate(chunks))
    return F.normalize(vectors - vectors.mean(dim=0), dim=1)


def _without_head(graph: bytes) -> bytes:
    """Make a graph return its pooled features in place of its logits."""
    model = onnx.load_from_string(graph)
    producers = {name: node for node in model.graph.node for name in node.output}
    # In every precision, `relevance` is a sum over the product of the features and a query.
    features = producers[producers["relevance"].input[0]].input[0]
    producers["logits"].output[0] = "unused.logits"
    model.graph.node.append(onnx.helper.make_node("Identity", [features], ["logits"]))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    shapes = [each for each in model.graph.value_info if each.name != "logits"]
    del model.graph.value_info[:]
    model.graph.value_info.extend(shapes)
    return bytes(model.SerializeToString())
