import av
import numpy as np
import pytest

from dactylo import DactyloError
from dactylo.spelling.video.pictures import pictures
from tests.helpers import grey, write_video


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("a.MOV", "h264"),
        ("a.webm", "libvpx"),
        ("a.avi", "h264"),
        ("b.avi", "mpeg4"),
    ],
)
@pytest.mark.parametrize(("fps", "kept"), [(10, 10), (25, 25), (30, 30), (50, 30), (60, 30)])
def test_formats_and_rates_give_at_most_thirty_timed_pictures(tmp_path, name, codec, fps, kept):
    video = write_video(tmp_path / name, grey(2 * fps), fps, codec)
    times = [picture.seconds for picture in pictures(video)]
    assert abs(len(times) - 2 * kept) <= 1
    np.testing.assert_allclose(times, np.arange(len(times)) / kept, atol=0.02)


def test_a_varying_rate_keeps_its_timestamps(tmp_path):
    times = [0, 0.04, 0.1, 0.5, 0.55, 1.3]
    video = write_video(tmp_path / "a.mp4", grey(6), times=times)
    assert [picture.seconds for picture in pictures(video)] == pytest.approx(times)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_phone_s_rotation_is_applied(tmp_path, turns, hflip):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :16] = 255
    video = write_video(tmp_path / "a.mp4", [stored], rotation=90 * turns, hflip=hflip)
    shown = np.rot90(stored, turns)
    (picture,) = pictures(video)
    np.testing.assert_array_equal(picture.rgb > 128, (shown[:, ::-1] if hflip else shown) > 128)


def test_a_video_past_the_limit_is_refused_before_any_picture(tmp_path):
    video = write_video(tmp_path / "a.webm", grey(2), codec="libvpx", times=[0, 5 * 3600])
    with pytest.raises(DactyloError, match="longer than 4 hours"):
        next(pictures(video))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tags_that_are_not_utf_8_do_no_harm(tmp_path, name):
    video = tmp_path / name
    with av.open(video, "w") as container:
        stream = container.add_stream("mpeg4", 30, width=64, height=48)
        container.metadata["title"] = "deja vu"
        stream.metadata["title"] = stream.metadata["handler_name"] = "deja vu"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(grey(1)[0], "rgb24")))
        container.mux(stream.encode())
    content = video.read_bytes()
    assert content.count(b"deja vu") >= 2
    video.write_bytes(content.replace(b"deja vu", "déjà vu".encode("latin-1")))
    assert [picture.rgb.shape for picture in pictures(video)] == [(48, 64, 3)]
