"""Training on one TPU chip through torch_xla, which compiles a program for every new shape.

Only the network runs on the chip, on sizes that are padded to powers of two. Batches and losses,
whose shapes vary freely, stay on the CPU.
"""

import os
from collections.abc import Callable
from importlib import import_module, util
from typing import Any

import torch
from accelerate.utils import recursively_apply
from torch import Tensor

from dactylo.errors import DactyloError, arg, first_sentence

ONE_CHIP_MESSAGE = "On a TPU, dactylo trains on one chip. Run it without a launcher."
_INSTALL_HINT = (
    "In a clone of dactylo, on Linux with Python 3.11 to 3.13, run: "
    'pip install ".[train-base]" "torch==2.9.*" "torch_xla[tpu]==2.9.*"'
)


def has_tpu() -> bool:
    """Return whether torch_xla is installed and finds a TPU. Importing it sets `PJRT_DEVICE`."""
    try:
        return bool(_torch_xla()) and os.environ.get("PJRT_DEVICE") == "TPU"
    except DactyloError:
        return False


def xla_device() -> torch.device:
    torch_xla = _torch_xla()
    if torch_xla.runtime.process_count() > 1:
        raise DactyloError(ONE_CHIP_MESSAGE)
    device: torch.device = torch_xla.device()
    return device


def padded_size(size: int, device: torch.device) -> int:
    """Round `size` up to a power of two on a TPU, and leave it unchanged elsewhere."""
    return 1 << (size - 1).bit_length() if device.type == "xla" else size


def mark_step(device: torch.device) -> None:
    """On a TPU, compile and run the operations that have been queued."""
    if device.type == "xla":
        _torch_xla().sync()


def call_padded(function: Callable[..., Any], device: torch.device, *inputs: Tensor | None) -> Any:
    """Run a network on a TPU, with the batch size padded to a power of two.

    Inputs and outputs are `[rows, ...]` on the CPU. The rows must not affect each other.
    """
    count = next(len(tensor) for tensor in inputs if tensor is not None)
    # Pad by repeating rows, since zeros may be invalid input. Their outputs are dropped below.
    rows = torch.arange(padded_size(count, device)) % count
    mark_step(device)
    _torch_xla().manual_seed(int(torch.randint(2**31, ())))  # its dropout ignores torch's seed
    padded = [None if tensor is None else tensor[rows].to(device) for tensor in inputs]
    outputs = function(*padded)
    mark_step(device)
    return recursively_apply(lambda output: output.cpu()[:count], outputs)


def _torch_xla() -> Any:
    if not util.find_spec("torch_xla"):
        raise DactyloError(f"{arg('device', 'xla')} needs torch_xla. {_INSTALL_HINT}")
    try:
        return import_module("torch_xla")
    except ImportError as error:
        raise DactyloError(
            f"torch_xla does not load beside torch {torch.__version__} ({first_sentence(error)}). "
            f"Their versions must be the same. {_INSTALL_HINT}"
        ) from error
