"""Reads the letter and the signer of each file from its place, as in `LETTER/PERSON.jpg`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from dactylo.errors import DactyloError
from dactylo.spelling.alphabet import as_letter
from dactylo.spelling.data.file_kinds import is_photo

_TAKE_NUMBER = re.compile(r"(?<=[^\W\d_])[\s_-]*\(?\d{1,2}\)?$")
"""What follows the name in `ana2`, `ana-2` and `ana (2)`."""


def letter_of(path: Path) -> str | None:
    """Return the letter that a file's folder is named after, if it is."""
    return as_letter(path.absolute().parent.name)


def require_letter(path: Path) -> str:
    if (letter := letter_of(path)) is None:
        raise DactyloError(
            f"{path} is in the folder {path.absolute().parent.name!r}, which is not one letter. "
            "Name each folder after the one character that it shows, or move the file out."
        )
    return letter


def has_letter_folders(folder: Path) -> bool:
    """Return whether a folder holds `LETTER/` or `PERSON/LETTER/` folders.

    A number alone more often names a participant, so it counts only if its folder has photos.
    """
    subfolders = chain(folder.glob("*/"), folder.glob("*/*/"))
    return any(
        each.is_dir() and (not letter.isdigit() or any(map(is_photo, each.iterdir())))
        for each in subfolders
        if (letter := as_letter(each.name))
    )


def signers_of(paths: Sequence[Path]) -> list[str | None]:
    """Name the person in each file, where the names tell.

    In `PERSON/LETTER/*`, that is the outer folder. Otherwise it is the file's own name, without a
    take's number, if that name recurs for half of the letters. `IMG_2041.jpg` names nobody.
    """
    outer = [path.absolute().parent.parent for path in paths]
    if len(set(outer)) > 1:
        return [folder.name for folder in outer]
    names = [_TAKE_NUMBER.sub("", path.stem).lower() for path in paths]
    letters = defaultdict(set)
    for name, path in zip(names, paths, strict=True):
        letters[name].add(letter_of(path))
    needed = max(2, len({letter_of(path) for path in paths}) / 2)
    return [name if len(letters[name]) >= needed else None for name in names]
