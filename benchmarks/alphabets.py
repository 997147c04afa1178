"""Train throw-away alphabets on all people's photos but one's, and read that person's.

The letters are ASL's under new names. As the built-in model knows those shapes, a second alphabet
has half as many, each also turned on its side as a letter of its own.
"""

import argparse
import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import dactylo

NAMES = "ñäöüßçéжшюядλξψbadcpqzj5"
UPRIGHT_LETTERS = "abcdfilouvwy"


def sort_photos(photos: Path, shapes: list[tuple[str, int]], tested: str, out: Path) -> None:
    """Copy each `(ASL letter, degrees)` under a new name, into `out/train` and `out/test`."""
    for name, (letter, degrees) in zip(NAMES, shapes, strict=False):
        for photo in (photos / letter).iterdir():
            folder = out / ("test" if photo.stem == tested else "train") / name
            folder.mkdir(parents=True, exist_ok=True)
            with Image.open(photo) as image:
                image.rotate(degrees, expand=True).save(folder / f"{photo.stem}.png")


def read_right(model: str | Path, photos: Path) -> str:
    result = dactylo.evaluate(model, photos)
    assert isinstance(result, dactylo.Evaluation)
    return f"{round(result.exact * result.clips)} of {result.clips}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of LETTER/PERSON.jpg, in ASL")
    photos = parser.parse_args().photos
    logging.getLogger("dactylo").setLevel(logging.ERROR)
    print(f"The built-in model: {read_right('builtin', photos)}", flush=True)
    alphabets = {
        "renamed": [(folder.name, 0) for folder in sorted(photos.iterdir())],
        "half turned": [(letter, degrees) for degrees in (0, -90) for letter in UPRIGHT_LETTERS],
    }
    for name, shapes in alphabets.items():
        for person in sorted({photo.stem for photo in photos.glob("*/*")}):
            with TemporaryDirectory() as temporary:
                folder, started = Path(temporary), time.process_time()
                sort_photos(photos, shapes, person, folder)
                dactylo.train_spelling(folder / "train", out=folder / "model")
                minutes = (time.process_time() - started) / 60
                right = read_right(folder / "model", folder / "test")
            print(f"{name}, person {person}: {right}, after {minutes:.1f} CPU minutes", flush=True)


if __name__ == "__main__":
    main()
