"""The tests' ways to spare work, in a form that the processes they start can use too."""

import gc
import pickle
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch

from dactylo.runtime import Session
from tests.traces import shared_traces

_IN_TORCH = b"a torch module, and no ONNX graph:"


class _TorchSession:
    """Runs a module as `Session` runs its graph."""

    def __init__(self, graph):
        self._module, self._example, self._outputs = pickle.loads(graph.removeprefix(_IN_TORCH))

    def get_inputs(self):
        return [SimpleNamespace(shape=each.shape) for each in self._example.values()]

    def get_outputs(self):
        return self._outputs

    @torch.no_grad()
    def run(self, _outputs, inputs):
        tensors = {name: torch.tensor(each) for name, each in inputs.items()}
        return [each.numpy() for each in self._module(**tensors)]


@contextmanager
def without_tracing():
    """Models are calibrated, written and loaded as ever, but their graph is the torch module.

    This is for tests of what a model learns. It is neither exported nor quantized.
    """

    def to_onnx(module, example, _axes, outputs):
        return _IN_TORCH + pickle.dumps((module.eval(), example, outputs))

    def session(graph, **options):
        return _TorchSession(graph) if graph.startswith(_IN_TORCH) else Session(graph, **options)

    stand_ins = {
        "text.export.to_onnx": to_onnx,
        "text.export.quantize": lambda graph, *_: graph,
        "text.inference.Session": session,
        "spelling.export.onnx.to_onnx": to_onnx,
        "spelling.inference.Session": session,
        "spelling.models.seq2seq.export.Session": session,
        "exporting.onnx.Session": session,
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(f"dactylo.{name}", stand_in))
        yield


def without_charts():
    """Reports are still written, but their charts are not rendered, which is most of their time."""
    blank = '<svg viewBox="0 0 1 1"></svg>'
    return patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(blank))


def spare_the_collector():
    """Keep the garbage collector from walking through torch's objects again and again."""
    gc.freeze()
    gc.set_threshold(500_000)


def with_shortcuts(traces, function, *arguments):
    """Call a function in a new process as a test would, with the traces in the folder `traces`."""
    spare_the_collector()
    with shared_traces(traces), without_charts():
        return function(*arguments)
