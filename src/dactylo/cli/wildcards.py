"""Expansion of `*.mp4` and `~`, which Windows' shells leave to the program."""

import os
from collections.abc import Sequence
from glob import glob
from itertools import pairwise

_VERBATIM = {
    "--allow-origin",
    "--delimiter",
    "--label-column",
    "--multi-label",
    "--quote",
    "--sheet",
    "--text",
    "--text-column",
    "--token",
}
"""The flags whose values are not paths. typer's own expansion would rewrite those too."""


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Replace each pattern among the arguments with its sorted matches, if it has any."""
    return [
        word
        for flag, argument in pairwise(["", *arguments])
        for word in ([argument] if flag in _VERBATIM else _matches(argument))
    ]


def _matches(argument: str) -> list[str]:
    path = os.path.expanduser(argument)  # noqa: PTH111 (a Path would alter other arguments)
    # On Windows, brackets are only ever part of a name.
    return sorted(glob(path.replace("[", "[[]"), recursive=True)) or [path]  # noqa: PTH207
