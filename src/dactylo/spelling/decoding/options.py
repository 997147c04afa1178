"""The options with which a user steers decoding."""

from dataclasses import replace
from typing import TypedDict

from dactylo.errors import DactyloError, arg
from dactylo.spelling.decoding.characters import choices_for
from dactylo.spelling.decoding.decoder import Decoder
from dactylo.spelling.decoding.hypotheses import MAX_ALTERNATIVES
from dactylo.spelling.decoding.language import LANGUAGES, load_prior
from dactylo.spelling.decoding.vocabulary import Words, as_vocabulary
from dactylo.spelling.models.base import Architecture


class DecodingArguments(TypedDict, total=False):
    """The keyword arguments, beside `words`, of every function that reads fingerspelling."""

    language: str | None
    """The language prior: "en", "none", or None for the model's own."""
    only_words: bool
    """Whether each phrase must be one line of `words`, which is then returned as it is listed."""
    characters: str
    """What to read: "letters", "digits" or "all"."""
    alternatives: int
    """How many of the likeliest texts to list, the best one included."""


def configure_decoder(
    decoder: Decoder,
    words: Words | None = None,
    language: str | None = None,
    only_words: bool = False,
    characters: str = "all",
    alternatives: int = 0,
) -> Decoder:
    """Return a model's decoder with a user's options, or refuse them."""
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
    characters = _resolve_characters(characters, decoder)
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
