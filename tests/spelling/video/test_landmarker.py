import platform
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from dactylo import DactyloError
from dactylo.spelling.video.landmarker import (
    NO_HANDS,
    Landmarker,
    Region,
    hand_region,
    is_duplicate,
    require_landmarker,
    weighted_nms,
)
from dactylo.spelling.video.weights import hand_model
from tests.helpers import grey, one_hand, refusal, write_video
from tests.spelling.video.drawn import WIDTH, draw, fingertips

LEFT, RIGHT = (150 + 290j, 0), (440 + 270j, 0.6)
PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
VIDEO = [Requirement(each) for each in PROJECT["project"]["optional-dependencies"]["video"]]


@pytest.fixture(scope="module")
def landmarker():
    return Landmarker()


def test_hands_are_found_followed_and_lost(landmarker):
    hands = NO_HANDS
    for scene in [], [LEFT], [(160 + 285j, 0.1)], [LEFT, RIGHT], [RIGHT], [], [(340 + 180j, -1.5)]:
        hands = landmarker.find(draw(*scene), hands)
        assert hands.shape == (len(scene), 21, 3)
        for drawn, hand in zip(scene, hands, strict=True):
            assert np.abs(hand[4::4, :2] @ [WIDTH, WIDTH * 1j] - fingertips(*drawn)).max() < 12


def test_without_a_search_another_hand_is_found_only_once_the_first_is_lost(landmarker):
    left = landmarker.find(draw(LEFT))
    for scene, wrist in ([LEFT, RIGHT], LEFT[0]), ([RIGHT], RIGHT[0]):
        (hand,) = landmarker.find(draw(*scene), left, search=False)
        assert hand[0, 0] * WIDTH == pytest.approx(wrist.real, abs=30)


def test_a_task_file_may_be_padded_as_the_official_one_is(landmarker, tmp_path):
    (padded := tmp_path / "a.task").write_bytes(b"\0\0" + hand_model().read_bytes())
    np.testing.assert_array_equal(Landmarker(padded).find(draw(LEFT)), landmarker.find(draw(LEFT)))


@pytest.mark.parametrize("order", [[1, 0], [2, 2]])
def test_a_bundle_of_other_models_or_of_junk_is_named(tmp_path, order):
    with (
        zipfile.ZipFile(hand_model()) as bundle,
        zipfile.ZipFile(tmp_path / "a.task", "w") as other,
    ):
        members = [*map(bundle.read, bundle.namelist()), b"junk" * 9]
        for name, at in zip(bundle.namelist(), order, strict=True):
            other.writestr(name, members[at])
    video = write_video(tmp_path / "a.mp4", grey(1))
    message = refusal("transcribe", video, "--hand-model", tmp_path / "a.task")
    assert "a.task is not MediaPipe's" in message


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("darwin", "x86_64", False),
    ],
)
def test_the_extra_is_advised_only_where_it_helps(monkeypatch, system, machine, has_wheel):
    (litert,) = [each for each in VIDEO if each.name == "ai-edge-litert"]
    assert (
        litert.marker.evaluate({"sys_platform": system, "platform_machine": machine}) == has_wheel
    )
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(DactyloError, match="pip install" if has_wheel else "darwin on x86_64"):
        require_landmarker("This")


@pytest.fixture(scope="module")
def hand():
    frames = one_hand("b")
    return frames[len(frames) // 2]


def moved(hand, factor, shift):
    points = (hand[:, :2] @ [1, 1j]) * factor + shift
    return np.stack([points.real, points.imag, hand[:, 2]], axis=1)


@given(st.complex_numbers(max_magnitude=2), st.complex_numbers(min_magnitude=0.01, max_magnitude=2))
def test_a_crop_shows_what_its_region_projects_to_or_else_the_nearest_edge(centre, side):
    rows, columns = np.mgrid[:100, :200]
    ramps = np.stack([columns, rows, rows * 0], axis=-1).astype(np.uint8)
    region, steps = Region(centre, side), np.arange(224) / 224
    points = 200 * region.project(steps + 1j * steps[:, None])
    expected = np.stack([points.real.clip(0, 199), points.imag.clip(0, 99)], axis=-1)
    seen = region.crop(ramps, 224, "edge")[..., :2]
    np.testing.assert_allclose(seen, expected, atol=1.1)  # levels are whole numbers


@pytest.mark.parametrize(("border", "rows"), [("zero", [0, 1, 1, 0]), ("edge", [1, 1, 1, 1])])
def test_a_crop_is_padded_outside_the_picture(border, rows):
    crop = Region(0.5 + 0.25j, 1).crop(np.full((2, 4, 3), 255, np.uint8), 4, border)
    np.testing.assert_allclose(crop.mean(axis=(1, 2)) / 255, rows)


def test_a_region_moves_turns_and_grows_with_its_hand(hand):
    factor, shift = 1.5 * np.exp(2j), 0.3 - 0.1j
    before, after = hand_region(hand), hand_region(moved(hand, factor, shift))
    assert after.centre == pytest.approx(before.centre * factor + shift, abs=1e-5)
    assert after.side == pytest.approx(before.side * factor, abs=1e-5)


def test_a_hand_seen_twice_is_a_duplicate_and_its_neighbour_is_not(hand):
    palm = np.linalg.norm(hand[5, :2] - hand[0, :2])
    assert is_duplicate(hand, moved(hand, 1, 0.1 * palm))
    assert not is_duplicate(hand, moved(hand, 1, 0.3j * palm))


def test_overlapping_detections_are_averaged_by_score():
    boxes = np.array([[5, 6 + 1j], [0, 1 + 1j], [0.3, 1.3 + 1j], [9, 9]])
    scores = np.array([0.7, 1, 0.5, 0.6])
    merged = [[0.1, 1.1 + 1j], [5, 6 + 1j], [9, 9]]
    np.testing.assert_allclose(weighted_nms(boxes, scores, 4), merged)
    np.testing.assert_allclose(weighted_nms(boxes, scores, 1), merged[:1])
