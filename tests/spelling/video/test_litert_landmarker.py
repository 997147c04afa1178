import numpy as np
import pytest

from dactylo.spelling.video.litert_landmarker import Region, hand_region, is_duplicate, weighted_nms
from tests.helpers import one_hand


@pytest.fixture(scope="module")
def hand():
    frames = one_hand("b")
    return frames[len(frames) // 2]


def moved(hand, factor, shift):
    points = (hand[:, :2] @ [1, 1j]) * factor + shift
    return np.stack([points.real, points.imag, hand[:, 2]], axis=1)


def test_a_crop_shows_what_its_region_projects_to():
    rows, columns = np.mgrid[:100, :200]
    ramps = np.stack([columns, rows, rows * 0], axis=-1).astype(np.uint8)
    region, steps = Region(0.5 + 0.25j, 0.2 + 0.1j), np.arange(8) / 8
    seen = region.crop(ramps, 8, "edge") @ [255, 255j, 0]
    error = seen - 200 * region.project(steps + 1j * steps[:, None])
    assert np.abs([error.real, error.imag]).max() <= 0.501  # levels are whole numbers


@pytest.mark.parametrize(("border", "rows"), [("zero", [0, 1, 1, 0]), ("edge", [1, 1, 1, 1])])
def test_a_crop_is_padded_outside_the_picture(border, rows):
    crop = Region(0.5 + 0.25j, 1).crop(np.full((2, 4, 3), 255, np.uint8), 4, border)
    np.testing.assert_allclose(crop.mean(axis=(1, 2)), rows)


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
