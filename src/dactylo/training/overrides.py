"""The settings of an architecture and of its recipe, and a user's changes to them."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationError

from dactylo.errors import DactyloError, arg, first_error
from dactylo.modeldir import StoredConfig

Count = Annotated[int, Field(ge=1, le=128)]
"""Of layers or heads."""
Width = Annotated[int, Field(ge=1, le=16_384)]
Rate = Annotated[float, Field(ge=0, lt=1)]

Overrides = Mapping[str, Any]
"""New values for settings, by the names under which those are stored."""


class Settings(StoredConfig):
    """A config whose fields a user may override."""

    fixed: ClassVar[tuple[str, ...]] = ("kind",)
    """The fields that follow from the family or the data."""

    @classmethod
    def setting_names(cls) -> list[str]:
        fields = cls.model_fields.items()
        return [field.alias or name for name, field in fields if name not in cls.fixed]

    @classmethod
    def shape_names(cls) -> list[str]:
        """Name the settings that trained weights depend on, which are all but the dropout rates."""
        return [name for name in cls.setting_names() if "drop" not in name]

    @classmethod
    def check_values(cls, overrides: Overrides) -> None:
        """Check those of the overrides that are for this config, before the rest of it is known."""
        cls._validated(cls._own(overrides))

    def overridden(self, overrides: Overrides | None) -> Self:
        """Return a copy with those of the overrides that are for this config."""
        return self._validated(self.model_dump() | self._own(overrides or {})) or self

    @classmethod
    def _own(cls, overrides: Overrides) -> dict[str, Any]:
        return {name: overrides[name] for name in cls.setting_names() if name in overrides}

    @classmethod
    def _validated(cls, values: Overrides) -> Self | None:
        """Return the config, or None if the values are right but not complete."""
        try:
            return cls.model_validate(values, strict=True)
        except ValidationError as error:
            if wrong := [each for each in error.errors() if each["type"] != "missing"]:
                raise DactyloError(f"{arg('overrides')}: {first_error(wrong)}") from error
            return None


class Regularization(Settings):
    """The part of a recipe that every task has, besides the options with arguments of their own."""

    weight_decay: float = Field(0.05, ge=0)
    max_grad_norm: float = Field(1.0, gt=0)
    """The limit for gradient clipping, on the norm over all parameters."""
    ema_epochs: float = Field(0, ge=0)
    """The horizon of the EMA of the weights, which is validated and kept. 0 turns the EMA off."""


def check_overrides(
    overrides: Overrides | None,
    subject: str,
    architecture: type[Settings],
    regularization: type[Regularization],
    is_trained: bool = False,
    without: Iterable[str] = (),
) -> None:
    """Raise an error unless each override is a valid setting of one of the two configs.

    `subject` names the model. A trained one keeps its shape. It lacks the settings in `without`.
    """
    shape = architecture.shape_names() if is_trained else []
    names = architecture.setting_names() + regularization.setting_names()
    names = [name for name in names if name not in {*shape, *without}]
    for key in overrides or ():
        if key not in names:
            cause = "is trained, and keeps its" if key in shape else "has no setting"
            raise DactyloError(
                f"{arg('overrides')}: {subject} {cause} '{key}'. Choose from: {', '.join(names)}."
            )
    for config in architecture, regularization:
        config.check_values(overrides or {})


def refuse_overrides(overrides: Overrides | None, names: Iterable[str], reason: str) -> None:
    """Raise an error if any of `names` is overridden, as it would do nothing for this `reason`."""
    for name in names:
        if name in (overrides or ()):
            raise DactyloError(f"{arg('overrides')}: {name} would have no effect, as {reason}.")
