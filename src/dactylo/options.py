"""Keyword arguments that several functions share.

A group is declared once, as a TypedDict whose keys carry an `Option`. Functions take it as
`**options: Unpack[Group]`, and the command line makes its flags from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, wraps
from inspect import Parameter, signature
from typing import Any, ParamSpec, TypeVar, cast, get_args, get_type_hints


@dataclass(frozen=True)
class Option:
    """What a group says of one keyword, besides its type."""

    help: str
    default: Any = None
    metavar: str | None = None
    flag_type: object = None
    """What the command line takes, if that is less than Python does."""
    parse_flag: Callable[[Any], object] | None = None
    """Turns what the flag was given into what Python takes."""


P = ParamSpec("P")
T = TypeVar("T")


@cache
def options_of(group: type) -> dict[str, tuple[Any, Option]]:
    """Return the type and the `Option` of each of a group's keywords."""
    hints = get_type_hints(group, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


def takes_options(function: Callable[P, T]) -> Callable[P, T]:
    """Give a function's `**options` their defaults, and refuse others as Python would."""
    *own, rest = signature(function).parameters.values()
    options = options_of(get_args(rest.annotation)[0])
    defaults = {name: option.default for name, (_, option) in options.items()}
    known = {*options, *(each.name for each in own)}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        if unknown := next((name for name in kwargs if name not in known), None):
            raise TypeError(
                f"{function.__qualname__}() got an unexpected keyword argument {unknown!r}"
            )
        return cast(Callable[..., T], function)(*args, **defaults | kwargs)

    # So that `help` and a notebook's completion list the keywords.
    own += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=kind)
        for name, (kind, option) in options.items()
    ]
    call.__signature__ = signature(function).replace(parameters=own)  # type: ignore[attr-defined]
    return call


def given_options(group: type[T], options: Mapping[str, object]) -> T:
    """Return those of `options` that belong to a group and differ from its defaults."""
    defaults = {name: each.default for name, (_, each) in options_of(cast(type, group)).items()}
    return cast(T, {k: v for k, v in options.items() if k in defaults and _differs(v, defaults[k])})


def _differs(value: object, default: object) -> bool:
    return value is not None if default is None else value != default
