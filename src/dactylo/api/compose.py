"""`compose`: write a synthetic fingerspelling data set."""

from collections.abc import Sequence
from pathlib import Path

from dactylo.errors import DactyloError, arg, logger, overwrite_advice, pluralize
from dactylo.files import has_files, refuse_replacing_inputs
from dactylo.spelling.data.dataset import ALPHABET_FILE, INDEX_FILE
from dactylo.spelling.synth.composer import Composer, parse_phrases, write_synthetic_dataset
from dactylo.spelling.synth.handshapes import AVERAGE_HANDSHAPES, read_handshapes
from dactylo.tables.delimited import read_text

_DEFAULT_CLIPS = 1000


def compose(
    handshapes: str | Path | None = None,
    *,
    out: str | Path,
    clips: int | None = None,
    phrases: str | Path | Sequence[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """String handshapes into clips with known text, and write them to the data set folder `out`.

    `handshapes` is a Parquet file. Without one, the package's average shapes are used. `phrases`
    is a list, or a file with one phrase a line. They are spelled in turn, once each unless `clips`
    gives another number. Without them, the phrases are random, and there are 1,000 by default.
    The same `seed` makes the same clips. `overwrite` allows a folder that is not empty.
    """
    out = Path(out)
    if clips is not None and clips < 1:
        raise DactyloError(f"{arg('clips')} is {clips}. It must be 1 or more.")
    if seed < 0:
        raise DactyloError(f"{arg('seed')} is {seed}. It must be 0 or more.")
    written = [out / INDEX_FILE, out / ALPHABET_FILE, *out.glob("train_landmarks/[0-9]*.parquet")]
    refuse_replacing_inputs(written, [handshapes, phrases])
    if out.is_file() or (has_files(out) and not overwrite):
        raise DactyloError(f"{out} is not an empty folder. {overwrite_advice()}")

    shapes = read_handshapes(Path(handshapes or AVERAGE_HANDSHAPES))
    parsed = []
    if isinstance(phrases, str | Path):
        parsed = parse_phrases(
            read_text(Path(phrases)).splitlines(), shapes.characters, str(phrases)
        )
    elif phrases is not None:
        parsed = parse_phrases(phrases, shapes.characters, "The list")
    count = clips or len(parsed) or _DEFAULT_CLIPS
    if count < len(parsed):
        logger.warning(f"Only the first {count:,} of {len(parsed):,} phrases are composed.")
    write_synthetic_dataset(Composer(shapes), out, count, parsed, seed)
    logger.info(f"Wrote {pluralize(count, 'composed clip')} to {out}.")
    return out
