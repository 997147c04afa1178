"""Chooses the signers, clips or photos that are kept out of training, to validate on."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dactylo.errors import abbreviate, arg, logger, pluralize
from dactylo.spelling.synth.handshapes import Handshapes, Takes

_MIN_TO_HOLD_OUT = 4
"""With fewer people, or photos of a letter, the model needs them all."""

Group = TypeVar("Group", bound=Hashable)


def hold_out(
    groups: Mapping[Group, set[str]], share: float, rng: np.random.Generator
) -> set[Group]:
    """Choose about `share` of the groups for validation, so that training keeps every character.

    `groups` maps each group, such as a signer, to the characters that it has.
    """
    wanted = max(1, round(share * len(groups))) if share else 0
    groups_with = Counter(char for characters in groups.values() for char in characters)
    names, held_out = list(groups), set[Group]()
    for index in rng.permutation(len(names)):
        characters = groups[names[index]]
        if len(held_out) < wanted and all(groups_with[char] > 1 for char in characters):
            held_out.add(names[index])
            groups_with.subtract(characters)
    if wanted and not held_out:
        logger.warning(
            "Nothing can be held out without losing a character, so there is no validation "
            f"and the last epoch is kept. Give other clips with {arg('valid')}."
        )
    return held_out


def hold_out_photos(
    shapes: Handshapes, share: float, rng: np.random.Generator
) -> tuple[Handshapes, Handshapes | None]:
    """Split off about `share` of the people or, if they are few, of each letter's photos."""
    if not share:
        return shapes, None
    complete = {
        name: set(takes)
        for name, takes in shapes.takes.items()
        if len(takes) == len(shapes.characters)
    }
    if len(complete) >= _MIN_TO_HOLD_OUT:
        people = hold_out(complete, share, rng)
        logger.info(
            f"Validating on clips composed from the photos of {abbreviate(sorted(people))}. They "
            "show an unseen person only if the files are named after people."
        )
        return shapes.only(shapes.takes.keys() - people), shapes.only(people)

    spare = set()
    for char in shapes.characters:
        photos = [
            (name, char, number)
            for name, takes in shapes.takes.items()
            for number in range(len(takes.get(char, [])))
        ]
        if len(photos) < _MIN_TO_HOLD_OUT:
            return shapes, None
        count = min(max(1, round(share * len(photos))), len(photos) - 1)
        spare |= {photos[index] for index in rng.permutation(len(photos))[:count]}
    logger.info(
        f"Validating on clips composed from {pluralize(len(spare), 'held-out photo')}, which may "
        "show the same people as the others."
    )

    def part(is_spare: bool) -> Handshapes:
        takes: dict[str, dict[str, Takes]] = {}
        for name, by_char in shapes.takes.items():
            for char, each in by_char.items():
                for number, take in enumerate(each):
                    if ((name, char, number) in spare) == is_spare:
                        takes.setdefault(name, {}).setdefault(char, []).append(take)
        return replace(shapes, takes=takes)

    return part(is_spare=False), part(is_spare=True)
