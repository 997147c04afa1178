import io
import platform
import sys
import tomllib
import zipfile
from contextlib import closing
from importlib import metadata
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from dactylo import DactyloError
from dactylo.spelling.data.landmarks import palm_size
from dactylo.spelling.video.landmarker import (
    MediaPipeLandmarker,
    open_landmarker,
    require_landmarker,
)
from dactylo.spelling.video.litert_landmarker import LiteRtLandmarker
from dactylo.spelling.video.pictures import pictures
from dactylo.spelling.video.weights import hand_model
from tests.helpers import grey, refusal, write_video
from tests.spelling.video.drawn import WIDTH, draw, fingertips

LEFT, RIGHT = (150 + 290j, 0), (440 + 270j, 0.6)
PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
VIDEO = [Requirement(each) for each in PROJECT["project"]["optional-dependencies"]["video"]]


@pytest.fixture(params=["mediapipe", "litert"])
def either(request, monkeypatch):
    if request.param == "mediapipe":
        pytest.importorskip("mediapipe")
    else:
        monkeypatch.setitem(sys.modules, "mediapipe", None)


def found(shown, hands=2):
    with closing(open_landmarker(hands=hands)) as landmarker:
        return [landmarker.find(each) for each in shown]


def test_hands_are_found_followed_and_lost(either):
    scenes = [[], [LEFT], [(160 + 285j, 0.1)], [LEFT, RIGHT], [RIGHT], [], [(340 + 180j, -1.5)]]
    for scene, hands in zip(scenes, found(draw(*each) for each in scenes), strict=True):
        assert hands.shape == (len(scene), 21, 3)
        for drawn, hand in zip(scene, hands, strict=True):
            assert np.abs(hand[4::4, :2] @ [WIDTH, WIDTH * 1j] - fingertips(*drawn)).max() < 12


def test_no_more_hands_are_found_than_asked_for(either):
    assert [len(each) for each in found([draw(LEFT, RIGHT)] * 2, hands=1)] == [1, 1]


def test_a_wrong_hand_model_is_named(either, tmp_path):
    video = write_video(tmp_path / "a.mp4", grey(1))
    assert "is not MediaPipe's" in refusal("transcribe", video, "--hand-model", video)


def test_litert_refuses_a_bundle_of_other_models():
    swapped = io.BytesIO()
    with zipfile.ZipFile(hand_model()) as bundle, zipfile.ZipFile(swapped, "w") as other:
        for name, member in zip(bundle.namelist(), reversed(bundle.namelist()), strict=True):
            other.writestr(name, bundle.read(member))
    with pytest.raises(ValueError, match="another model"):
        LiteRtLandmarker(swapped.getvalue(), 2)


def distances(shown, monkeypatch):
    """For each hand, how far LiteRT's landmarks are from MediaPipe's, in palm lengths."""
    pytest.importorskip("mediapipe")
    theirs = np.concatenate(found(shown))
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    ours = np.concatenate(found(shown))
    assert len(ours) == len(theirs) >= len(shown) / 2
    return np.linalg.norm(ours - theirs, axis=-1).mean(axis=-1) / palm_size(theirs)


def test_litert_agrees_with_mediapipe_at_the_edge_of_a_portrait_picture(monkeypatch):
    shown = [np.ascontiguousarray(np.rot90(draw((120 + 4 * at + 330j, 0)))) for at in range(2)]
    assert distances(shown, monkeypatch).max() < 0.01


def test_litert_agrees_with_mediapipe_on_a_real_video(real, monkeypatch):
    shown = [each.rgb for each in islice(pictures(real / "videos" / "clip6.mp4"), 0, 60, 3)]
    apart = distances(shown, monkeypatch)
    assert np.median(apart) < 0.002
    assert apart.max() < 0.05


def test_litert_reads_a_real_video(reader, real, monkeypatch):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    assert reader.transcribe(real / "videos" / "clip6.mp4").text == "bear"


@pytest.mark.parametrize("release", ["0.10.21", "0.10.32", "0.10.33", "0.10.35", "1.0.0"])
def test_only_the_mediapipe_releases_of_the_extra_are_taken(tmp_path, monkeypatch, release):
    info = tmp_path / f"mediapipe-{release}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: mediapipe\nVersion: {release}")
    (tmp_path / "mediapipe.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.version("mediapipe") == release
    (allowed,) = [each.specifier for each in VIDEO if each.name == "mediapipe"]
    kind = MediaPipeLandmarker if release in allowed else LiteRtLandmarker
    assert require_landmarker("This") is kind


@pytest.mark.parametrize(
    ("system", "machine", "brought"),
    [
        ("linux", "x86_64", {"mediapipe"}),
        ("darwin", "arm64", {"mediapipe"}),
        ("win32", "AMD64", {"mediapipe"}),
        ("linux", "aarch64", {"ai-edge-litert"}),
        ("win32", "ARM64", {"ai-edge-litert"}),
        ("darwin", "x86_64", set()),
        ("linux", "armv7l", set()),
    ],
)
def test_the_extra_is_advised_only_where_it_helps(monkeypatch, system, machine, brought):
    here = {"sys_platform": system, "platform_machine": machine}
    assert {each.name for each in VIDEO if each.marker and each.marker.evaluate(here)} == brought
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(DactyloError, match="pip install" if brought else f"{system} on {machine}"):
        require_landmarker("This")
