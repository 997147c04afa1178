"""Reads a table of handshapes into poses, and samples from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.spelling.alphabet import LOOKALIKES, as_letter
from dactylo.spelling.data.landmarks import POINTS, TIPS, Floats, detected, handedness, palm_size
from dactylo.spelling.synth import pose as p
from dactylo.tables.parquet import numeric_column, read_parquet

AVERAGE_HANDSHAPES = Path(__file__).with_name("average-handshapes.parquet")
POINT_COLUMNS = [f"{axis}_{point}" for axis in "xyz" for point in range(POINTS)]
MOVEMENT_KEYS = 10
"""A movement is kept as this many poses, evenly spaced along its path."""

NOT_SPELLING = ("idle", "sign")
"""The labels of takes that should give no text: a hand that does nothing, and other signs."""

UNKNOWN_SIGNER = "signer"

_MAX_HOLD_TRAVEL = 0.25
"""A character whose takes' fingertips usually stray fewer palm lengths than this is a still."""
_STILLS_PER_HOLD = 3
_MIN_RECORDING_FRAMES = 8
_PALM_WIDTH = 0.72
"""The usual distance from the first knuckle to the last, in palm lengths."""
_ASPECTS = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9)
"""The common aspect ratios of cameras."""
_MAX_WEIGHTED_TAKES = 16
"""More takes per character than this do not make a signer likelier to be sampled."""

T = TypeVar("T")
Takes = list[Floats]
"""The recordings of one character, each `[1, pose.SIZE]` for a still or longer for a movement."""


@dataclass(frozen=True)
class Handshapes:
    """Recorded poses, indexed as `takes[signer][character]`."""

    takes: dict[str, dict[str, Takes]]
    jitter: dict[str, Takes] = field(default_factory=dict)
    """For each signer, how a real tracker's poses strayed during holds, each `[frames, SIZE]`."""
    not_spelling: dict[str, Takes] = field(default_factory=dict)
    """For each signer, recordings of idle hands and of other signs, each `[frames, SIZE]`."""
    is_asl: bool = True
    """Whether a character names ASL's shape, so that ASL's variants of it may be composed too."""

    @cached_property
    def characters(self) -> str:
        return "".join(sorted({char for shapes in self.takes.values() for char in shapes}))

    def only(self, signers: Collection[str]) -> "Handshapes":
        """Return the takes of these signers."""

        def kept(by_signer: dict[str, T]) -> dict[str, T]:
            return {name: each for name, each in by_signer.items() if name in signers}

        return Handshapes(kept(self.takes), kept(self.jitter), kept(self.not_spelling), self.is_asl)

    def limited_to(self, alphabet: str) -> "Handshapes":
        """Return the takes of these characters."""
        kept = {
            signer: {char: takes for char, takes in shapes.items() if char in alphabet}
            for signer, shapes in self.takes.items()
        }
        return replace(self, takes={name: shapes for name, shapes in kept.items() if shapes})

    def pick_signer(self, rng: np.random.Generator, char: str | None = None) -> str:
        """Sample a signer, from those who recorded `char` if it is given."""
        names, cdf = self._signer_distributions[char]
        return names[int(cdf.searchsorted(rng.random()))]

    def pick(self, char: str, signer: str, rng: np.random.Generator) -> Floats:
        """Sample a copy of one of the signer's takes, or another signer's if there is none."""
        if char not in self.takes[signer]:
            signer = self.pick_signer(rng, char)
        takes = self.takes[signer][char]
        return takes[rng.integers(len(takes))].copy()

    def lookalike(self, char: str) -> str:
        """Return the character that shares this one's handshape, or this one if none does."""
        pair = next((pair for pair in LOOKALIKES if char in pair and self.is_asl), char)
        return next((other for other in pair if other != char and other in self.characters), char)

    @cached_property
    def typical_rotation(self) -> dict[str, Floats]:
        """The hand's rotation for each character: the median of the signers' medians."""
        rotations = defaultdict(list)
        for shapes in self.takes.values():
            for char, takes in shapes.items():
                rotations[char].append(np.median([take[0, p.ROTATION] for take in takes], axis=0))
        return {char: np.median(medians, axis=0) for char, medians in rotations.items()}

    @cached_property
    def _signer_distributions(self) -> dict[str | None, tuple[list[str], Floats]]:
        """For each character, and None for any: the signers who have it, and their CDF."""
        # Some signers have a thousand times the takes of others, mostly near-duplicates.
        weight = {
            name: min(sum(map(len, shapes.values())) / len(shapes), _MAX_WEIGHTED_TAKES) ** 0.5
            for name, shapes in self.takes.items()
        }
        distributions = {}
        for char in (None, *self.characters):
            names = [name for name in self.takes if char is None or char in self.takes[name]]
            cumulative = np.cumsum([weight[name] for name in names])
            distributions[char] = names, cumulative / cumulative[-1]
        return distributions


def read_handshapes(path: Path = AVERAGE_HANDSHAPES) -> Handshapes:
    """Read a Parquet file with one hand per row, in the columns that the manual describes."""
    return as_handshapes(read_parquet(path), path)


def as_handshapes(table: pa.Table, path: Path) -> Handshapes:
    """Convert a table with one hand per row to poses. `path` is only for messages."""
    takes: dict[str, dict[str, Takes]] = defaultdict(lambda: defaultdict(list))
    jitter: dict[str, Takes] = defaultdict(list)
    not_spelling: dict[str, Takes] = defaultdict(list)
    for signer, hands, groups in _by_signer(table, path):
        sizes = palm_size(hands)
        sides = handedness((hands - hands[:, :1]) / sizes[:, None, None])
        for rows in groups.values():  # make each take a right hand, in palm lengths
            hands[rows] /= np.median(sizes[rows])
            hands[rows, :, 0] *= 1 if sides[rows].sum() >= 0 else -1
        poses, still = p.to_pose(hands), _still_characters(hands, groups)
        for (label, _), rows in groups.items():
            poses[rows, p.POSITION] -= poses[rows[0], p.POSITION]
            take = poses[rows]
            take[:, p.ROTATION] = np.unwrap(take[:, p.ROTATION], axis=0)
            is_long = len(take) >= _MIN_RECORDING_FRAMES
            if label in NOT_SPELLING:
                not_spelling[signer] += [take] if is_long else []
            elif label in still or len(take) == 1:
                takes[signer][label] += _stills(poses[rows])
                jitter[signer] += [take - np.median(take, axis=0)] if is_long else []
            else:
                takes[signer][label].append(_movement_keys(take))
    if not takes:
        raise DactyloError(f"{path} has no row that is labelled with a character.")
    by_signer = {signer: dict(shapes) for signer, shapes in takes.items()}
    return Handshapes(by_signer, dict(jitter), dict(not_spelling))


def with_average_shapes(shapes: Handshapes, characters: str) -> Handshapes:
    """Add the package's average ASL shapes of these characters, as one more signer."""
    average = read_handshapes().limited_to(characters).takes
    return replace(
        shapes, takes={f"average {name}": average[name] for name in average} | shapes.takes
    )


def _still_characters(hands: Floats, groups: dict[tuple[str, object], list[int]]) -> set[str]:
    """Find the characters whose takes of several frames are holds, and not movements."""
    travel = defaultdict(list)
    for (label, _), rows in groups.items():
        if len(rows) > 1:
            tips = hands[rows][:, TIPS, :2]
            distances = np.linalg.norm(tips - np.median(tips, axis=0), axis=-1).max(axis=1)
            travel[label].append(np.quantile(distances, 0.9))
    return {label for label, each in travel.items() if np.median(each) < _MAX_HOLD_TRAVEL}


def _stills(hold: Floats) -> Takes:
    """Pick a few poses from the middle of a hold, each `[1, SIZE]` with the wrist at 0."""
    hold[:, p.POSITION] = 0
    frames = np.linspace(0, len(hold), _STILLS_PER_HOLD + 2)[1:-1].astype(int)
    return [hold[frame, None] for frame in np.unique(frames)]


def _by_signer(
    table: pa.Table, path: Path
) -> Iterator[tuple[str, Floats, dict[tuple[str, object], list[int]]]]:
    """Yield each signer, their hands in square pixels, and the rows of each character and take."""
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    if missing := [name for name in ["label", *POINT_COLUMNS] if name not in table.column_names]:
        raise DactyloError(
            f"{path} is not a handshapes table: it has no column '{missing[0]}'. "
            "It needs label, x_0..x_20, y_0..y_20 and z_0..z_20."
        )
    if "frame" in table.column_names:
        table = table.sort_by("frame")

    def column(name: str, default: object) -> list[object]:
        if name not in table.column_names:
            return [default] * len(table)
        return list(table[name].to_pylist())

    values = np.stack([numeric_column(path, table, name) for name in POINT_COLUMNS], 1)
    points = values.astype(np.float32).reshape(-1, 3, POINTS).transpose(0, 2, 1)
    hands = np.nan_to_num(points)
    usable = detected(points) & (palm_size(hands) > 0)
    if not usable.any():
        raise DactyloError(f"{path} has no row with a hand in it.")
    if not usable.all():
        logger.warning(f"{path}: skipped {pluralize(int((~usable).sum()), 'row')} without a hand.")

    labels = list(map(str, column("label", "")))
    as_char = {label: as_letter(label) or label.strip().lower() for label in set(labels)}
    chars = [as_char[label] for label in labels]
    if invalid := [char for char in chars if len(char) != 1 and char not in NOT_SPELLING]:
        raise DactyloError(
            f"{path} has the label {invalid[0]!r}. Each label must be one character, or "
            f"{' or '.join(map(repr, NOT_SPELLING))} for a hand that is not spelling."
        )
    signers = np.array([str(signer) for signer in column("signer", UNKNOWN_SIGNER)])
    aspects = (
        numeric_column(path, table, "aspect")
        if "aspect" in table.column_names
        else np.zeros(len(table))
    )
    take_of = column("take", None)
    for signer in np.unique(signers[usable]):
        rows = np.flatnonzero(usable & (signers == signer))
        groups = defaultdict(list)
        for index, row in enumerate(rows):
            take = index if take_of[row] is None else take_of[row]
            groups[chars[row], take].append(index)
        signer_hands = hands[rows]
        aspect = np.where(aspects[rows] > 0, aspects[rows], _guess_aspect(signer_hands))
        signer_hands[..., 1] /= aspect[:, None]
        yield str(signer), signer_hands, groups


def _guess_aspect(hands: Floats) -> float:
    """Return the common aspect ratio under which these palms have natural proportions."""

    def error(aspect: float) -> float:
        square = hands / np.array([1, aspect, 1])
        width = np.linalg.norm(square[:, 5] - square[:, 17], axis=-1) / palm_size(square)
        return abs(float(np.median(width)) - _PALM_WIDTH)

    return min(_ASPECTS, key=error)


def _movement_keys(poses: Floats) -> Floats:
    """Smooth a movement and resample it by distance travelled, which drops the holds around it."""
    padded = np.pad(poses, ((1, 1), (0, 0)), mode="edge")
    poses = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    travelled = np.linalg.norm(np.diff(poses[:, : p.POSITION.stop], axis=0), axis=1).cumsum()
    stops = np.linspace(0, 0.95 * travelled[-1], MOVEMENT_KEYS)
    return np.asarray(poses[np.r_[0, travelled].searchsorted(stops)])


@cache
def alphabet_chart() -> dict[str, Floats]:
    """Return each character's average right hand as a viewer sees it, `[poses, 21, 2]`."""
    (shapes,) = read_handshapes().takes.values()
    return {char: p.to_points(takes[0])[..., :2].astype(float) for char, takes in shapes.items()}
