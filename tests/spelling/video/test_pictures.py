import wave

import av
import numpy as np
import pytest
from PIL import Image

from dactylo import DactyloError
from tests.helpers import grey, pictures, write_video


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
    picture = next(pictures(video))
    np.testing.assert_array_equal(picture.rgb() > 128, (shown[:, ::-1] if hflip else shown) > 128)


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
    assert next(pictures(video)).rgb().shape == (48, 64, 3)


def noise(count):
    """Pictures that take most of a file's bytes, as real ones do."""
    return list(np.random.default_rng(0).integers(0, 255, (count, 48, 64, 3), np.uint8))


def write_tracks(path, *tracks, sound=0, codec="mpeg4", options=None):
    """Video tracks, each `(pictures, start)` at 30 fps, and `sound` seconds of silence."""
    with av.open(path, "w", options=options) as container:
        streams = [container.add_stream(codec, 30, width=64, height=48) for _ in tracks]
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = np.zeros((1, 8000 * sound), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
        for stream, (images, start) in zip(streams, tracks, strict=True):
            for index, image in enumerate(images, 30 * start):
                frame = av.VideoFrame.from_ndarray(image, "rgb24")
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def times_of(video):
    return [picture.seconds for picture in pictures(video)]


@pytest.mark.parametrize("share", [0.35, 0.9])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("a.mkv", "h264"),
        ("a.webm", "libvpx"),
        ("live.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.wmv", "wmv2"),
        ("a.ts", "h264"),
        ("a.m2ts", "h264"),
        ("a.mpg", "mpeg2video"),
        ("a.ogv", "libvpx"),
        ("a.ivf", "libvpx"),
    ],
)
def test_a_file_that_is_cut_short_is_refused_before_any_picture(tmp_path, name, codec, share):
    options = {"movflags": "faststart", "live": str(int("live" in name))}
    video = write_tracks(tmp_path / name, (noise(60), 0), codec=codec, options=options)
    assert len(times_of(video)) == 60
    video.write_bytes(video.read_bytes()[: int(share * video.stat().st_size) | 1])
    with pytest.raises(DactyloError, match=f"{name} is cut short"):
        next(pictures(video))


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_an_animation_keeps_its_times_and_is_refused_if_cut(tmp_path, name):
    first, *others = map(Image.fromarray, noise(4))
    video = tmp_path / name
    first.save(video, save_all=True, append_images=others, duration=[50, 200, 70, 70])
    assert times_of(video) == pytest.approx([0, 0.05, 0.25, 0.32])
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    with pytest.raises(DactyloError, match=f"{name} is (cut short|not a whole)"):
        [picture.rgb() for picture in pictures(video)]


@pytest.mark.parametrize(("space", "stored"), [(8, (149, 124, 163)), (10, (152, 109, 148))])
def test_colour_spaces_that_ffmpeg_refuses_are_converted(tmp_path, space, stored):
    """YCgCo, and BT.2020 with constant luminance."""
    planes = np.tile(np.uint8(stored)[:, None, None], (1, 48, 64))
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("h264", 30, width=64, height=48, pix_fmt="yuv444p")
        stream.codec_context.colorspace = space
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p"))])
        container.mux(stream.encode())
    picture = next(pictures(tmp_path / "a.mkv"))
    np.testing.assert_allclose(picture.rgb()[9, 9], [200, 150, 120], atol=4 if space == 8 else 10)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.ts"])
def test_a_download_that_is_still_mostly_zeros_is_refused(tmp_path, name):
    whole = write_tracks(tmp_path / name, (noise(90), 0)).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 3].ljust(len(whole), b"\0"))
    with pytest.raises(DactyloError, match="is cut short"):
        next(pictures(tmp_path / name))


def test_the_first_track_that_moves_is_read_with_a_note(tmp_path, caplog):
    tracks = [(grey(30), 0), (noise(4), 0), (noise(90), 0)]
    assert len(times_of(write_tracks(tmp_path / "a.mkv", *tracks))) == 4
    assert "has 3 video tracks. Only number 2 is read" in caplog.text


def test_a_live_recording_and_a_long_sound_track_are_not_cut_short(tmp_path):
    live = write_tracks(tmp_path / "a.webm", (grey(9), 0), codec="libvpx", options={"live": "1"})
    assert len(times_of(live)) == 9
    assert len(times_of(write_tracks(tmp_path / "a.mkv", (grey(9), 0), sound=5))) == 9


@pytest.mark.parametrize("starts", [(0, 0), (900, 0), (0, 20_000)])
def test_joined_recordings_follow_each_other_whatever_their_clocks(tmp_path, starts):
    parts = [
        write_tracks(tmp_path / "part.ts", (noise(30), start), codec="h264").read_bytes()
        for start in starts
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert [each.recording for each in pictures(tmp_path / "a.ts")] == [0] * 30 + [1] * 30
    np.testing.assert_allclose(times_of(tmp_path / "a.ts"), np.arange(60) / 30, atol=0.01)


@pytest.mark.parametrize("codec", ["mpeg4", "h264"])
def test_an_avi_with_dropped_frames_keeps_its_times(tmp_path, codec):
    kept = [0, 1, 2, 5, 8, 9, 20, 21, 40, 43, 44, 60]
    with av.open(tmp_path / "a.avi", "w") as container:
        stream = container.add_stream(codec, 30, width=64, height=48, options={"bf": "0"})
        for index, image in zip(kept, noise(len(kept)), strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    np.testing.assert_allclose(times_of(tmp_path / "a.avi"), np.array(kept) / 30, atol=0.01)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_pictures_that_start_after_the_sound_keep_their_times(tmp_path, name):
    assert times_of(write_tracks(tmp_path / name, (grey(3), 3), sound=4))[0] == pytest.approx(
        3, abs=0.15
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_still_is_not_taken_for_the_video(tmp_path, name):
    assert len(times_of(write_tracks(tmp_path / name, (noise(1), 0), (noise(9), 0)))) == 9
    with pytest.raises(DactyloError, match=r"is a sound file\. It has no video"):
        times_of(write_tracks(tmp_path / name, (noise(1), 0), sound=1))


def test_a_sound_file_is_called_one(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))
    with pytest.raises(DactyloError, match=r"a\.wav is a sound file"):
        times_of(tmp_path / "a.wav")
