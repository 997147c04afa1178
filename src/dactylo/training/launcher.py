"""What a launcher, such as torchrun or mpirun, tells each process. Reading it needs no torch."""

import os

# The variables that accelerate reads, in its order.
_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_RANK_VARIABLES = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")


def is_launched() -> bool:
    """Return whether a launcher started this process as one of several."""
    return _first_number(_SIZE_VARIABLES) > 1


def launcher_rank() -> int:
    """Return this process's number within its run, which is 0 without a launcher."""
    return _first_number(_RANK_VARIABLES) if is_launched() else 0


def _first_number(variables: tuple[str, ...]) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), 0)
