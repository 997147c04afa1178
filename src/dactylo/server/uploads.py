"""Reading the files and pictures that clients send."""

import io
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np
from PIL import Image

from dactylo.errors import DactyloError
from dactylo.kinds import Kind, kind_of
from dactylo.progress import raise_if_cancelled
from dactylo.spelling.data.arrays import check_fps
from dactylo.spelling.data.clip import MAX_SECONDS
from dactylo.spelling.data.dataset import NO_LANDMARKS_IN_CSV
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.decoding.options import DecodingOptions
from dactylo.spelling.results import Transcript
from dactylo.spelling.streaming import MAX_PICTURE_SIDE
from dactylo.spelling.transcriber import Transcriber
from dactylo.tables.parquet import parquet_rows

_MAX_CLIPS = 10_000
_SUFFIXES = {Kind.PARQUET: ".parquet", Kind.ARRAY: ".npy", Kind.POSE: ".pose"}


def transcribe_upload(
    transcriber: Transcriber,
    upload: BinaryIO,
    name: str | None,
    fps: float,
    alternatives: int,
    decoding: DecodingOptions,
) -> list[Transcript]:
    """Transcribe an uploaded video, photo or landmark file.

    The client's `name` for it is never opened: as a path, it could point to the server's own files.
    """
    check_fps(fps)
    name = name or "The file"
    if (kind := kind_of(Path(name), upload.read(128))) is Kind.DELIMITED:
        raise DactyloError(f"{name} is a CSV file. {NO_LANDMARKS_IN_CSV}")
    upload.seek(0)
    # On Windows, a reader that failed may still have the file open, and its error matters more.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        is_table = kind is Kind.PARQUET
        path = Path(folder, "upload" + _SUFFIXES.get(kind, ""))
        with path.open("wb") as file:
            shutil.copyfileobj(upload, file)
        try:
            # A few kilobytes of Parquet can hold gigabytes of rows.
            if is_table and parquet_rows(path) > (max_frames := int(MAX_SECONDS * min(fps, FPS))):
                raise DactyloError(f"{path} has over {max_frames:,} frames. Split it.")
            results = []
            for each in transcriber.transcribe_all(
                path, fps=fps, alternatives=alternatives, **decoding
            ):
                raise_if_cancelled()
                results.append(replace(each, source=name))
                if len(results) > _MAX_CLIPS:
                    raise DactyloError(f"{path} has over {_MAX_CLIPS:,} clips. Split it.")
            return results
        except DactyloError as error:
            raise DactyloError(str(error).replace(str(path), name)) from error


def decode_picture(picture: bytes) -> np.ndarray:
    """Decode a JPEG or PNG to RGB, `[height, width, 3]`."""
    try:
        with Image.open(io.BytesIO(picture), formats=["JPEG", "PNG"]) as image:
            if max(image.size) > MAX_PICTURE_SIDE:
                raise DactyloError(
                    f"A picture's sides may have {MAX_PICTURE_SIDE:,} pixels at most."
                )
            return np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DactyloError("The picture is not a whole JPEG or PNG.") from error
