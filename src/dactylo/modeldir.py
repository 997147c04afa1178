"""The model folder and its manifest. `docs/export.md` describes the files."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from dactylo.errors import DactyloError, arg, overwrite_advice
from dactylo.files import (
    has_files,
    is_within,
    keeping_backup,
    refuse_replacing_inputs,
    remove_partials,
    write_all_atomically,
    write_atomically,
)
from dactylo.migrations import upgrade_manifest

_IN_HUB_CACHE = re.compile(r"/models--([^/]+?)--([^/]+)/snapshots/\w+$")

FORMAT = 1
"""The version of the folder's layout. A folder with a higher one is refused."""
STATISTICS_PREFIX = "centroids."
"""Starts the names of stored tensors that describe the training data, and are not parameters."""
PRECISIONS = ("fp32", "fp16", "int8")


class Manifest(BaseModel):
    """What `dactylo.json` holds for every task. Each task adds its own fields."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    task: str
    precision: str = "fp32"
    """The precision of `model.onnx`. The weights for torch are always in float32."""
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
    """A model on disk. The manifest is written last, so a folder that has one is finished."""

    path: Path

    def __str__(self) -> str:
        """What messages call it: its path, or the address of a download in the hub's cache."""
        found = _IN_HUB_CACHE.search(self.path.as_posix())
        return f"hf://{found[1]}/{found[2]}" if found else str(self.path)

    @property
    def name(self) -> str:
        found = _IN_HUB_CACHE.search(self.path.as_posix())
        return found[2] if found else self.path.resolve().name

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
    def seen(self) -> Path:
        return self.path / "seen.safetensors"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def card(self) -> Path:
        return self.path / "README.md"

    @property
    def shared_files(self) -> list[Path]:
        """The files that make up the model, the manifest first. The report quotes its data."""
        return [self.manifest, self.graph, self.weights, self.tokenizer, self.history, self.seen]

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint" / "state.safetensors"

    def member(self, index: int) -> "ModelFolder":
        """Return an ensemble member's folder. `index` counts from 0, and the names from 1."""
        return ModelFolder(self.path / "members" / str(index + 1))

    def files(self) -> list[Path]:
        """Return the paths of the model's own files, and of its members'. Some may not exist."""
        own = [*self.shared_files, self.checkpoint]
        return own + [path for member in self._members() for path in member.files()]

    def read(self, schema: type[ManifestT]) -> ManifestT:
        """Read the manifest, and validate it against a task's schema."""
        if not self.manifest.is_file():
            if self.checkpoint.is_file():
                raise DactyloError(
                    f"{self.path} is an unfinished run. Finish it with {arg('resume', True)}."
                )
            cause = "has no dactylo.json" if self.path.exists() else "does not exist"
            raise DactyloError(
                f"{self} {cause}. Name a model folder, hf://OWNER/NAME or 'builtin'."
            )
        try:
            stored = json.loads(self.manifest.read_bytes())
            version = stored.get("format") if isinstance(stored, dict) else None
            if isinstance(version, int) and version > FORMAT:
                raise DactyloError(
                    f"{self} has format {version}, which is newer than this dactylo reads "
                    f"(format {FORMAT}). Upgrade dactylo."
                )
            task, expected = Manifest.model_validate(stored).task, schema.model_fields["task"]
            if not expected.is_required() and task != expected.default:
                raise DactyloError(f"{self} is a {task} model. Name a {expected.default} one.")
            return schema.model_validate(upgrade_manifest(stored))
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise DactyloError(f"Cannot use {self.manifest}: {field}: {first['msg']}.") from error
        except ValueError as error:
            raise DactyloError(f"{self.manifest} is damaged: {error}.") from error

    def require_weights(self) -> None:
        """Raise an error if the folder has only what inference needs."""
        if not self.weights.is_file():
            raise DactyloError(
                f"{self} has no weights: a slim export leaves out {self.weights.name}. "
                "Name the folder that it was exported from."
            )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight by its name, without loading the weights."""
        self.require_weights()
        try:
            with safe_open(self.weights, "numpy") as file:
                names = [name for name in file.keys() if not name.startswith(STATISTICS_PREFIX)]  # noqa: SIM118
                return {name: tuple(file.get_slice(name).get_shape()) for name in names}
        except SafetensorError as error:
            raise DactyloError(f"{self.weights} is damaged. Copy or train it again.") from error

    def check_apart_from(self, inputs: Iterable[object]) -> None:
        """Check that writing a model here would replace none of a command's inputs.

        Each is a `ModelFolder`, or as for `refuse_replacing_inputs`.
        """
        files: list[object] = []
        for each in inputs:
            if isinstance(each, ModelFolder):
                self.check_no_overlap(each)
            files += each.files() if isinstance(each, ModelFolder) else [each]
        refuse_replacing_inputs([*self.files(), self.report], files)

    def check_no_overlap(self, source: "ModelFolder") -> None:
        """Check that this folder is not `source`, and that neither is a member of the other."""
        here, there = self.path, source.path
        if here.exists() and there.exists() and here.samefile(there):
            raise DactyloError(f"{self.path} is the model itself. Choose another {arg('out')}.")
        if is_within(here, there / "members") or is_within(there, here / "members"):
            raise DactyloError(f"{self.path} overlaps {source.path}. Choose another {arg('out')}.")

    def check_free(self, *, resume: bool, overwrite: bool) -> None:
        """Check that the folder is empty, or that the caller may resume or replace its content."""
        if overwrite or not has_files(self.path):
            return
        if self.checkpoint.is_file():
            if not resume:
                raise DactyloError(
                    f"{self.path} holds an unfinished run. "
                    f"Go on with {arg('resume', True)}, "
                    f"or start again with {arg('overwrite', True)}."
                )
        elif self.manifest.is_file():
            if not resume:
                raise DactyloError(f"{self.path} holds a finished model. {overwrite_advice()}")
        elif [entry.name for entry in self.path.glob("[!.]*")] != [self.checkpoint.parent.name]:
            raise DactyloError(f"{self.path} is not empty. {overwrite_advice()}")

    def finish(
        self,
        manifest: Manifest,
        graph: bytes,
        weights: bytes | None,
        tokenizer: str | None = None,
        history: str | bytes | None = None,
        seen: bytes | None = None,
    ) -> None:
        """Write the model. If this is cut short, the checkpoint is still there to resume."""
        optional = {self.weights: weights, self.tokenizer: tokenizer, self.history: history}
        optional[self.seen] = seen
        present = {path: content for path, content in optional.items() if content}
        self.replace_with({self.graph: graph, **present, self.manifest: manifest.as_json()})

    def finish_ensemble(self, manifest: Manifest, members: Sequence["ModelFolder"]) -> None:
        """Copy in the members."""
        copies = {
            self.member(index).path / path.name: path
            for index, source in enumerate(members)
            for path in filter(Path.is_file, source.shared_files)
        }
        self.replace_with({**copies, self.manifest: manifest.as_json()})

    def replace_with(self, files: Mapping[Path, bytes | str | Path]) -> None:
        """Write a model's files. An earlier model stays whole until all of them are on the disk."""
        write_all_atomically(files, before_replace=self._remove_model)
        self.checkpoint.unlink(missing_ok=True)
        for folder in self.path, self.checkpoint.parent:
            remove_partials(folder)
        with suppress(OSError):  # there is none, or the user keeps files of their own there
            self.checkpoint.parent.rmdir()

    def write_card(self, card: str) -> None:
        """Add the model card. One that the user has edited or written is kept as a backup."""
        with keeping_backup(self.card):
            write_atomically(self.card, _sealed(card.encode()))

    def _members(self) -> Iterator["ModelFolder"]:
        return takewhile(lambda each: each.path.is_dir(), map(self.member, count()))

    def _remove_model(self) -> None:
        """Remove an earlier model, its manifest first. The user's own files stay."""
        for path in *self.shared_files, self.report:
            path.unlink(missing_ok=True)
        card = self.card.read_bytes() if self.card.is_file() else b""
        if card == _sealed(card.rpartition(b"<!--")[0]):
            self.card.unlink()
        for member in self._members():
            member._remove_model()
            with suppress(OSError):
                member.path.rmdir()
                member.path.parent.rmdir()


def _sealed(card: bytes) -> bytes:
    """End a card with its checksum, which later tells whether anybody has edited it."""
    return card + b"<!-- Written by dactylo: %08x -->\n" % zlib.crc32(card)
