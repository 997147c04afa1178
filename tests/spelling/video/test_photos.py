import io

import numpy as np
import pytest
from PIL import ExifTags, Image

import dactylo
from dactylo import DactyloError
from dactylo.spelling.video.tracking import Footage, track_one
from tests.spelling.video.drawn import WIDTH, draw, fingertips

WRIST = 320 + 290j


def hand_in(path):
    with track_one(Footage(path)) as photo:
        return photo.all_frames()[0, 0]


def assert_found(hand, wrist=WRIST, scale=WIDTH):
    tips = hand[4::4, 0] + 1j * hand[4::4, 1]
    assert np.abs(tips * scale - fingertips(wrist, 0)).max() < 25


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270"), (2, "FLIP_LEFT_RIGHT")],
)
def test_exif_turns_a_photo_upright(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(draw((WRIST, 0))).transpose(Image.Transpose[stored])
    image.save(tmp_path / "a.JPG", exif=exif)
    assert_found(hand_in(tmp_path / "a.JPG"))


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGBA"), ("a.webp", "RGB"), ("a.jpg", "CMYK")]
)
def test_other_formats_and_colour_modes_are_read(tmp_path, name, mode):
    Image.fromarray(draw((WRIST, 0))).convert(mode).save(tmp_path / name)
    assert_found(hand_in(tmp_path / name))


def test_a_photo_is_one_letter_with_as_many_alternatives_as_asked(reader, tmp_path):
    Image.fromarray(draw((WRIST, 0))).save(photo := tmp_path / "open hand", "PNG")
    result = reader.transcribe(photo, alternatives=4)
    assert [each.char for each in result.characters] == [result.text] == ["5"]
    assert len({each.text for each in result.alternatives if len(each.text) == 1}) == 4
    assert result.alternatives[0] == dactylo.Alternative("5", result.confidence)
    assert reader.transcribe(photo, words=["5!", "cat"], only_words=True).text == "5!"
    letters = reader.transcribe(photo, characters="letters", alternatives=20).alternatives
    assert "".join(each.text for each in letters).isalpha()


def test_a_gif_of_one_frame_is_a_photo_and_an_animated_webp_a_video(reader, tmp_path):
    first, *others = (Image.fromarray(draw((WRIST + step, 0))) for step in range(8))
    first.save(tmp_path / "a.gif")
    first.save(tmp_path / "a.webp", save_all=True, append_images=others, duration=100)
    assert len(reader.transcribe(tmp_path / "a.gif", alternatives=9).alternatives) == 9
    assert [reader.transcribe(tmp_path / name).text for name in ("a.gif", "a.webp")] == ["5"] * 2
    with pytest.raises(DactyloError, match=r"a\.gif is a photo"):
        dactylo.track([tmp_path / "a.webp", tmp_path / "a.gif"], out=tmp_path / "out")


def test_a_photo_that_cannot_be_read_is_named_with_the_cause(tmp_path):
    Image.fromarray(draw()).save(jpeg := io.BytesIO(), "JPEG")
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    for content, cause in [
        (jpeg.getvalue()[:900], "is not a whole photo"),
        (b"\0\0\0\x18ftypheic", "is a HEIC photo"),
        (huge.getvalue(), "has too many pixels"),
    ]:
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(DactyloError, match=f"a.jpg {cause}"):
            hand_in(tmp_path / "a.jpg")


def test_the_real_photos_are_read(reader, real):
    result = dactylo.evaluate(reader, real / "photos")
    assert (result.clips, set(result.by_signer)) == (71, set())
    assert sum(each.distance == 0 for each in result.predictions) >= 60
