"""Reads and writes the model folder. `docs/models.md` describes its files."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from dactylo.errors import DactyloError, require_file
from dactylo.files import has_files, is_within, remove_partials, write_all_atomically

FORMAT = 1
PRECISIONS = ("fp32", "fp16", "int8")


class Manifest(BaseModel):
    """What `dactylo.json` holds for every task. Each task adds its own fields."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    task: str
    precision: str = "fp32"
    """Of `model.onnx`. The weights for torch are always in float32."""
    training: dict[str, Any] = {}
    validation: dict[str, float] = {}

    def as_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


class StoredConfig(BaseModel):
    """A frozen part of a manifest. A field's alias is the name under which it is stored."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


def parse_by_kind(families: Mapping[str, type[BaseModel]]) -> BeforeValidator:
    """Make a validator that parses a stored architecture with the class that its `kind` names."""

    def parse(stored: object) -> object:
        if not isinstance(stored, dict):
            return stored
        if (kind := str(stored.get("kind"))) not in families:
            raise ValueError(f"its kind is {kind!r}, and this dactylo knows {', '.join(families)}")
        return families[kind].model_validate(stored)

    return BeforeValidator(parse)


ManifestT = TypeVar("ManifestT", bound=Manifest)


@dataclass(frozen=True)
class ModelFolder:
    """A model on disk. It is finished exactly when it has its manifest."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def manifest(self) -> Path:
        return self.path / "dactylo.json"

    @property
    def graph(self) -> Path:
        return self.path / "model.onnx"

    @property
    def weights(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def tokenizer(self) -> Path:
        return self.path / "tokenizer.json"

    @property
    def history(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.safetensors"

    def member(self, place: int) -> "ModelFolder":
        """An ensemble's model, counted from 0."""
        return ModelFolder(self.path / "members" / str(place + 1))

    def read(self, kind: type[ManifestT]) -> ManifestT:
        """The manifest, checked against a task's schema."""
        if not self.manifest.is_file():
            if self.checkpoint.is_file():
                raise DactyloError(f"{self.path} is an unfinished run. Finish it with --resume.")
            cause = "has no dactylo.json" if self.path.exists() else "does not exist"
            raise DactyloError(f"{self.path} {cause}. Name a model folder, or 'builtin'.")
        try:
            stored = json.loads(self.manifest.read_bytes())
            version = stored.get("format") if isinstance(stored, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise DactyloError(
                    f"{self.path} has format {version}, which is newer than this dactylo reads "
                    f"(format {FORMAT}). Upgrade dactylo."
                )
            task, wanted = Manifest.model_validate(stored).task, kind.model_fields["task"]
            if not wanted.is_required() and task != wanted.default:
                raise DactyloError(f"{self.path} is a {task} model. Name a {wanted.default} one.")
            return kind.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise DactyloError(f"Cannot use {self.manifest}: {field}: {first['msg']}.") from error
        except ValueError as error:
            raise DactyloError(f"{self.manifest} is damaged: {error}.") from error

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        require_file(self.weights)
        try:
            with safe_open(self.weights, "numpy") as file:
                return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise DactyloError(f"{self.weights} is damaged. Copy or train it again.") from error

    def check_apart_from(self, source: "ModelFolder") -> None:
        """Refuse to write over a model that is being read."""
        own, other = self.path, source.path
        if own.exists() and own.samefile(other):
            raise DactyloError(f"{self.path} is the model itself. Choose another --out.")
        if any(is_within(a, b / "members") for a, b in ((own, other), (other, own))):
            raise DactyloError(f"{self.path} overlaps {source.path}. Choose another --out.")

    def check_free(self, *, resume: bool, overwrite: bool) -> None:
        """Refuse to train into a folder whose contents the run was not allowed to replace."""
        if self.path.exists() and not self.path.is_dir():
            raise DactyloError(f"{self.path} is a file. Name a folder for --out.")
        if overwrite or not has_files(self.path):
            return
        if self.checkpoint.is_file():
            if not resume:
                raise DactyloError(
                    f"{self.path} holds an unfinished run. "
                    "Go on with --resume, or start again with --overwrite."
                )
        elif self.manifest.is_file():
            if not resume:
                raise DactyloError(
                    f"{self.path} holds a finished model. Choose another --out, or use --overwrite."
                )
        elif [entry.name for entry in self.path.iterdir()] != [self.checkpoint.parent.name]:
            raise DactyloError(
                f"{self.path} is not empty. Choose another --out, or use --overwrite."
            )

    def finish(
        self,
        manifest: Manifest,
        graph: bytes,
        weights: bytes,
        tokenizer: str | None = None,
        history: str | bytes | None = None,
    ) -> None:
        """Write the model. If this is cut short, the checkpoint is still there to resume."""
        others = {self.tokenizer: tokenizer, self.history: history}
        given = {path: content for path, content in others.items() if content}
        self._replace_with({self.graph: graph, self.weights: weights, **given}, manifest)

    def finish_ensemble(self, manifest: Manifest, members: Sequence["ModelFolder"]) -> None:
        """Copy in the members, without their reports, which quote their data."""
        copies = {
            self.member(place).path / path.name: path
            for place, source in enumerate(members)
            for path in filter(Path.is_file, [*source._parts, source.manifest])
        }
        self._replace_with(copies, manifest)

    def _replace_with(self, files: Mapping[Path, bytes | str | Path], manifest: Manifest) -> None:
        """An earlier model stays whole until all of the new one is on the disk."""
        write_all_atomically({**files, self.manifest: manifest.as_json()}, first=self._vacate)
        self.checkpoint.unlink(missing_ok=True)
        for folder in self.path, self.checkpoint.parent:
            remove_partials(folder)
        with suppress(OSError):  # there is none, or the user keeps files of their own there
            self.checkpoint.parent.rmdir()

    @property
    def _parts(self) -> list[Path]:
        return [self.graph, self.weights, self.tokenizer, self.history]

    def _vacate(self) -> None:
        """Remove an earlier model, its manifest first. The user's own files stay."""
        for path in self.manifest, self.report, *self._parts:
            path.unlink(missing_ok=True)
        for member in takewhile(lambda each: each.path.is_dir(), map(self.member, count())):
            member._vacate()
            with suppress(OSError):
                member.path.rmdir()
                member.path.parent.rmdir()
