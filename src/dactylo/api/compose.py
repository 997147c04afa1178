"""Composing a data set."""

from collections.abc import Sequence
from pathlib import Path

from dactylo.errors import DactyloError, logger, pluralize
from dactylo.files import has_files
from dactylo.spelling.synth.composer import Composer
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES, read_handshapes
from dactylo.spelling.synth.write import parse_phrases, write_synthetic_dataset
from dactylo.tables.delimited import read_text


def compose(
    handshapes: str | Path | None = None,
    *,
    out: str | Path,
    clips: int | None = None,
    phrases: str | Path | Sequence[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """String handshapes into clips with known text, and write them as a data set folder.

    `handshapes` is a Parquet file; without one, the package's average shapes are used.
    `phrases` is a list, or a file with one a line. They are spelled in turn, once each unless
    `clips` says otherwise. Without them, 1,000 random phrases are.
    """
    out = Path(out)
    if clips is not None and clips < 1:
        raise DactyloError(f"--clips is {clips}. It must be 1 or more.")
    if seed < 0:
        raise DactyloError(f"--seed is {seed}. It must be 0 or more.")
    if out.is_file() or (has_files(out) and not overwrite):
        raise DactyloError(
            f"{out} is not an empty folder. Choose another --out, or use --overwrite."
        )

    shapes = read_handshapes(Path(handshapes or AVERAGE_HANDSHAPES))
    wanted = []
    if isinstance(phrases, str | Path):
        wanted = parse_phrases(
            read_text(Path(phrases)).splitlines(), shapes.characters, str(phrases)
        )
    elif phrases is not None:
        wanted = parse_phrases(phrases, shapes.characters, "The list")
    count = clips or len(wanted) or 1000
    if count < len(wanted):
        logger.warning(f"Only the first {count:,} of {len(wanted):,} phrases are composed.")
    write_synthetic_dataset(Composer(shapes), out, count, wanted, seed)
    logger.info(f"Wrote {pluralize(count, 'composed clip')} to {out}.")
    return out
