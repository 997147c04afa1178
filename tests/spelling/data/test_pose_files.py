from pathlib import Path

import numpy as np
import pytest
from pose_format import Pose
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions

import dactylo
from dactylo.spelling.data.files import read_landmark_file
from dactylo.spelling.data.landmarks import BODY_COLUMNS
from tests.helpers import one_hand, refusal, run

WIDTH, HEIGHT = 1280, 720
HAND = one_hand("black")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_pose(name, parts, fps=30, names=None):
    """Write parts `[frames, people, points, axes]` with the library, which has 0 for NaN."""
    components = [
        PoseHeaderComponent(
            part,
            (names or {}).get(part, list(map(str, range(points.shape[2])))),
            [(0, 1)],
            [(0, 0, 0)],
            "XYZ"[: points.shape[3]] + "C",
        )
        for part, points in parts.items()
    ]
    data = np.concatenate(list(parts.values()), axis=2)
    body = NumPyPoseBody(fps, np.nan_to_num(data), np.isfinite(data[..., 0]).astype(float))
    with Path(name).open("wb") as file:
        Pose(PoseHeader(0.2, PoseHeaderDimensions(WIDTH, HEIGHT), components), body).write(file)
    return Path(name)


@pytest.mark.parametrize("depth_unit", [1, WIDTH])
def test_pixels_and_depth_in_either_unit_become_picture_widths(depth_unit):
    pixels = HAND[:, None] * [WIDTH, WIDTH, depth_unit]
    path = write_pose("a.pose", {"RIGHT_HAND_LANDMARKS": pixels})
    left, right = read_landmark_file(path)[None].frames.swapaxes(0, 1)
    np.testing.assert_allclose(right, HAND - HAND[:, :1] * [0, 0, 1], atol=1e-5)
    assert np.isnan(left).all()


def test_its_own_rate_counts_wherever_it_is_read(reader):
    write_pose("a.pose", {"LEFT_HAND_LANDMARKS": HAND[::2, None] * WIDTH}, fps=15)
    in_folder = reader.transcribe(".", fps=60, aspect=4)
    assert in_folder.text == "black"
    end = reader.transcribe(HAND).characters[-1].end
    assert in_folder.characters[-1].end == pytest.approx(end, abs=0.15)
    Path("train.csv").write_text("path,phrase,fps,width,height\na.pose,black,60,400,100\n")
    assert reader.transcribe(".").characters == in_folder.characters
    assert dactylo.inspect(".").frames.most == pytest.approx(len(HAND), abs=1)
    assert run("transcribe", "a.pose", "--output", "a.srt").exit_code == 0


def test_of_openpose_s_people_the_one_with_hands_is_read(reader):
    people = np.stack([HAND * np.nan, HAND], axis=1)[..., :2] * WIDTH
    parts = {"pose_keypoints_2d": people[:, :, :5], "hand_right_keypoints_2d": people}
    assert reader.transcribe(write_pose("a.pose", parts)).text == "black"


def test_lips_and_arms_are_found_by_name_in_a_reduced_file():
    points = np.tile([[128.0, 256, 0], [640, 384, 0]], (len(HAND), 1, 1, 1))
    parts = {"POSE_LANDMARKS": points, "FACE_LANDMARKS": points, "LEFT_HAND": HAND[:, None]}
    names = {"POSE_LANDMARKS": ["NOSE", "RIGHT_ELBOW"], "FACE_LANDMARKS": ["61", "1"]}
    clip = read_landmark_file(write_pose("a.pose", parts, names=names), body=True)[None]
    values = zip(BODY_COLUMNS, clip.columns(BODY_COLUMNS)[0], strict=True)
    assert {name: value for name, value in values if np.isfinite(value)} == pytest.approx(
        {"x_face_61": 0.1, "y_face_61": 0.2, "x_pose_14": 0.5, "y_pose_14": 0.3}
    )


def test_a_file_that_cannot_be_read_is_named_with_the_cause():
    write_pose("a.pose", {"POSE_LANDMARKS": HAND[:, None]})
    assert "a.pose has POSE_LANDMARKS, and no hand" in refusal("transcribe", "a.pose")
    write_pose("a.pose", {"LEFT_HAND": HAND[:, None]}, fps=0)
    assert "a.pose: The frame rate" in refusal("transcribe", "a.pose")
    whole = Path("a.pose").read_bytes()
    for content in b"", b"junk" * 99, whole[:50], whole[:-50]:
        Path("a.pose").write_bytes(content)
        assert "a.pose is not a whole .pose file" in refusal("transcribe", "a.pose")


def test_the_real_files_are_read(reader, real):
    assert [each.text for each in reader.transcribe_all(real / "pose")] == ["b", "r", "z"]
