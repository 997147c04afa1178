"""A drawn open hand, which the tracker's models take for a real one."""

from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 640, 360

# Pixels from the wrist, as x + iy.
_FINGERS = np.array(
    [
        [0, -32 - 18j, -55 - 42j, -70 - 66j, -88 - 82j],
        [0, -28 - 92j, -38 - 132j, -43 - 157j, -47 - 180j],
        [0, -3 - 97j, -4 - 142j, -4 - 170j, -4 - 195j],
        [0, 19 - 91j, 27 - 132j, 32 - 158j, 35 - 181j],
        [0, 38 - 77j, 55 - 106j, 65 - 125j, 73 - 143j],
    ]
)
_PALM = np.array(
    [-26 + 60j, -30 - 10j, -50 - 40j, -36 - 92j, -3 - 100j, 22 - 92j, 46 - 75j, 40 - 25j, 28 + 60j]
)
_SHADE, _SKIN, _WALL = (170, 120, 95), (224, 172, 140), (235, 235, 235)


def fingertips(wrist, angle):
    return wrist + _FINGERS[:, -1] * np.exp(1j * angle)


def draw(*hands):
    """A picture of hands, each given by its wrist and its clockwise angle."""
    image = Image.new("RGB", (WIDTH, HEIGHT), _WALL)
    pen = ImageDraw.Draw(image)
    for wrist, angle in hands:
        fingers, palm = (wrist + each * np.exp(1j * angle) for each in (_FINGERS, _PALM))
        for radius, colour in (12, _SHADE), (9.5, _SKIN):
            for joints in pairwise(fingers.T):
                for point in np.linspace(*joints, 20).ravel():
                    pen.circle((point.real, point.imag), radius, colour)
        pen.polygon([(point.real, point.imag) for point in palm], _SKIN)
    return np.array(image)
