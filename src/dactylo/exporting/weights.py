"""A finished model's weights, back in torch."""

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from dactylo.errors import DactyloError, require_file
from dactylo.modeldir import ModelFolder


def load_weights(model: nn.Module, folder: ModelFolder) -> None:
    """Fill `model`, and leave it ready to run."""
    require_file(folder.weights)
    try:
        model.eval().load_state_dict(load_file(folder.weights))
    except (SafetensorError, RuntimeError) as error:
        raise DactyloError(f"{folder.weights} is damaged, or is another model's.") from error
