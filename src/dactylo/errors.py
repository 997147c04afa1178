"""The errors that a user can fix, the library's logger, and helpers to word messages."""

import importlib.util
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import get_ident
from typing import Any

logger = logging.getLogger("dactylo")
"""The library's logger. The command line prints its messages on standard error."""

# The modules that each extra installs.
_REPORT = ("jinja2", "matplotlib")
_TRAIN = (*_REPORT, "torch", "accelerate", "onnx", "onnxscript", "transformers")
_EXTRAS = {
    "report": _REPORT,
    "train": _TRAIN,
    "tflite": (*_TRAIN, "ai_edge_litert"),
    "sentence-transformers": (*_TRAIN, "sentence_transformers"),
    "pose": ("pose_format",),
    "sklearn": ("sklearn",),  # a fitted estimator needs no torch
    "video": ("av", "PIL", "ai_edge_litert"),
    "serve": ("fastapi", "uvicorn", "websockets", "python_multipart", "PIL"),
}


class DactyloError(Exception):
    """A problem with the input or the installation. Its message names the cause and the remedy."""


@contextmanager
def without_logs() -> Iterator[None]:
    """Drop what this thread logs until the block ends."""
    thread = get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_from_another_thread)


def _as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


argument_style: ContextVar[Callable[[str, object], str]] = ContextVar("style", default=_as_keyword)
"""How `arg` writes an argument. The command line sets it, to write flags."""


def arg(name: str, value: object = None) -> str:
    """Name an argument of the public API in a message, in the way that the user would write it.

    `arg("batch_size", 8)` is "`batch_size=8`" in Python and "--batch-size 8" on the command line,
    and `arg("resume", True)` is "`resume=True`" or "--resume". Call it only when making a message.
    """
    return argument_style.get()(name, value)


def overwrite_advice() -> str:
    """Return the sentence that ends an error about an output that already exists."""
    return f"Choose another {arg('out')}, or use {arg('overwrite', True)}."


def has_extra(extra: str) -> bool:
    """Return whether an extra's packages are installed, without importing them."""
    return all(importlib.util.find_spec(module) for module in _EXTRAS[extra])


def require_extra(extra: str, purpose: str) -> None:
    """Raise an error that says what to install, if an extra's packages are missing."""
    if not has_extra(extra):
        raise DactyloError(
            f"{purpose} needs the '{extra}' extra. "
            f'In a clone of dactylo, run: pip install ".[{extra}]"'
        )


def require_file(path: Path) -> None:
    """Raise an error unless `path` is a file."""
    if not path.is_file():
        raise DactyloError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")


def first_sentence(error: BaseException) -> str:
    """Return the start of another library's error message, to quote as a cause."""
    return str(error).strip().split("\n")[0].split(". ")[0].rstrip(".") or type(error).__name__


def first_error(errors: Any) -> str:
    """Describe pydantic's first error, without the input, which may be huge."""
    first = errors[0]
    location = ".".join(map(str, first["loc"]))[:80]
    message = first["msg"].removeprefix("Value error, ")
    return f"{location}: {message}." if location else f"{message}."


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun: '1 clip', '2 clips'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def abbreviate(items: Sequence[object], limit: int = 3) -> str:
    """List the first few items: '1, 2', or '1, 2, 3 and 7 more'."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest
