"""The options with which a user steers decoding, and the restriction to letters or digits."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

import numpy as np

from dactylo.errors import DactyloError, arg
from dactylo.options import Option, takes_options
from dactylo.spelling.alphabet import LOOKALIKES, Alphabet
from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.decoding.decoder import MAX_ALTERNATIVES, Decoder
from dactylo.spelling.decoding.language import LANGUAGES, load_prior
from dactylo.spelling.decoding.vocabulary import Words, as_vocabulary
from dactylo.spelling.models.base import Architecture


class DecodingOptions(TypedDict, total=False):
    """What every function that reads fingerspelling takes. See `docs/spelling.md`."""

    language: Annotated[str | None, Option("The prior: en or none. Default: the model's own.")]
    words: Annotated[
        Words | None,
        Option("Words to prefer, one a line. Others can still be read.", flag_type=Path | None),
    ]
    only_words: Annotated[bool, Option("Read each phrase as one line of the words.", False)]
    characters: Annotated[str, Option("What to read: letters, digits or all.", "all")]


@takes_options
def configure_decoder(
    decoder: Decoder, alternatives: int = 0, **options: Unpack[DecodingOptions]
) -> Decoder:
    """Return a model's decoder with a user's options, or refuse them."""
    words, language, only_words = options["words"], options["language"], options["only_words"]
    if not 0 <= alternatives <= MAX_ALTERNATIVES:
        raise DactyloError(
            f"{arg('alternatives')} is {alternatives}. It must be from 0 to {MAX_ALTERNATIVES}."
        )
    if only_words and words is None:
        raise DactyloError(f"{arg('only_words', True)} needs a list. Give one with {arg('words')}.")
    if language is not None:
        decoder = replace(
            decoder, prior=load_prior(resolve_language(language, decoder.architecture))
        )
    if words is not None:
        require_beam_search(decoder.architecture, "words")
        decoder = replace(decoder, words=as_vocabulary(words, decoder.alphabet))
    characters = _resolve_characters(options["characters"], decoder)
    return replace(decoder, only_words=only_words, characters=characters, alternatives=alternatives)


def _resolve_characters(characters: str, decoder: Decoder) -> str:
    if (name := str(characters).lower()) not in (choices := choices_for(decoder.alphabet)):
        raise DactyloError(
            f"{arg('characters')} is '{characters}'. This model reads: {', '.join(choices)}."
        )
    if name != "all":
        require_beam_search(decoder.architecture, "characters")
    return name


def resolve_language(language: str, architecture: Architecture) -> str | None:
    """Check a user's choice of language. Returns a key of `LANGUAGES`, or None for "none"."""
    if (name := str(language).lower()) == "none":
        return None
    if name not in LANGUAGES:
        choices = ", ".join([*LANGUAGES, "none"])
        raise DactyloError(f"There is no {arg('language')} '{language}'. Choose from: {choices}.")
    require_beam_search(architecture, "language")
    return name


def require_beam_search(architecture: Architecture, argument: str) -> None:
    """Refuse an argument that steers the beam search, for a family that has none."""
    if not architecture.decoder_class().takes_words:
        title = architecture.title.capitalize()
        raise DactyloError(f"{title} cannot take {arg(argument)}. Use a CTC model.")


CHARACTERS = {"letters": str.isalpha, "digits": str.isdigit, "all": str.isalnum}
"""What each choice lets through. Spaces and punctuation always pass."""


def choices_for(alphabet: str) -> list[str]:
    """List the keys of `CHARACTERS` that leave a model something to read."""
    return [name for name in CHARACTERS if name == "all" or any(map(CHARACTERS[name], alphabet))]


def restricted(probs: Floats, alphabet: Alphabet, characters: str) -> Floats:
    """Move the probability of the characters that are ruled out, in `[steps, classes]`.

    That of a lookalike goes to its twin, and the rest to the allowed characters in proportion.
    """
    if characters == "all":
        return probs
    allows, probs = CHARACTERS[characters], probs.astype(np.float64)
    every = alphabet.classes_of("".join(filter(str.isalnum, alphabet)))
    allowed = alphabet.classes_of("".join(filter(allows, alphabet)))
    total = probs[:, every].sum(axis=1, keepdims=True)
    for pair in filter(alphabet.covers, LOOKALIKES):
        twins = alphabet.classes_of(pair)
        probs[:, twins] = probs[:, twins].sum(axis=1, keepdims=True)
    kept = probs[:, allowed] + 1e-30
    probs[:, every] = 0
    probs[:, allowed] = kept * total / kept.sum(axis=1, keepdims=True)
    return probs
