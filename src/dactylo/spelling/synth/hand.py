"""One simulated person's hand: how it forms each character, and how it rests."""

import numpy as np

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.handshapes import Handshapes
from dactylo.spelling.synth.variants import apply_variants

# The fingers of a relaxed, open hand.
_OPEN_BENDS = np.tile([0.3, 0.65, 0.9], 4)
_OPEN_SPREADS = np.repeat([0.12, 0.0, -0.1, -0.25], 3)
_ZIGZAG = np.array([[0, 0], [-1, 0], [0, -1], [-1, -1]])
"""The wrist's positions at the four corners of a z."""
_TRACED_WITH = {"j": "i", "z": "d"}
"""For each moving letter, the still letter that has the same fingers."""
_MAX_ROTATION_NOISE = 0.8
"""A take that is more radians than this from the usual is another way to form the letter."""


class Hand:
    """Draws poses from a signer's takes, and adds the habits of one random person.

    With `varied` the shapes are also perturbed, to stand for people who are not in the table.
    `laxness` then scales how often a letter takes another form.
    """

    def __init__(
        self,
        shapes: Handshapes,
        signer: str,
        rng: np.random.Generator,
        varied: bool,
        laxness: float = 1.0,
    ) -> None:
        self._shapes, self._signer, self._rng, self.varied = shapes, signer, rng, varied
        self._laxness = laxness
        # One "signer" of a table may mix people and camera angles. A real wrist varies less.
        self._steadiness = rng.uniform(0.3, 1)
        self._habit = np.zeros(p.SIZE, np.float32)
        if varied:
            self._habit[p.ROTATION] = rng.normal(0, (0.2, 0.2, 0.33))
            self._habit[p.LENGTH] = rng.normal(0, 0.012, 12) + rng.normal(0, 0.012)
            self._habit[p.PALM] = rng.normal(0, 0.012, 12)
        # Rotating the hand moves the wrist too.
        self._wrist_offset = rng.normal(0, (0.3, 0.3, 0.2), (2, 3))
        # Some people show the digits 1 to 5 with the palm towards themselves.
        self._counts_palm_in = varied and shapes.is_asl and rng.random() < 0.25
        # Some spell with the palm turned to the side and the fingers tipped forwards.
        posture = rng.random(2) * (rng.random(2) < 0.35) if varied else np.zeros(2)
        self._turn, self._lean = float(posture[0]), float(posture[1])

    def form(self, char: str) -> Floats:
        """Return a character's key poses, `[keys, SIZE]`: one for a still, more for a movement."""
        rng = self._rng
        keys = self._pick_take(char)
        if len(keys) > 1:
            return self._perturb_movement(char, keys) + self._habit if self.varied else keys
        if self.varied:
            self._perturb_still(keys[0], char)
        if self._counts_palm_in and char in "12345":
            keys[0, p.TWIST] += rng.uniform(2.4, 3.1)
        keys[0, p.POSITION] += self._wrist_offset @ keys[0, p.ROTATION]
        return keys + self._habit

    def blurred(self, pose: Floats) -> Floats:
        """Return the pose part of the way to another letter's shape, so that it is ambiguous."""
        blurred = pose.copy()
        blurred[p.SHAPE] += self._rng.uniform(0.25, 0.55) * (self.random_still() - pose)[p.SHAPE]
        return blurred

    def shifted(self, pose: Floats) -> Floats:
        """Return the pose after a small shift, as happens during a long hold."""
        rng, shifted = self._rng, pose.copy()
        shifted[p.ROTATION] += rng.normal(0, (0.08, 0.08, 0.15))
        shifted[p.POSITION] += rng.normal(0, 0.1, 2)
        shifted[p.BEND] += rng.normal(0, 0.12, 4).repeat(3)
        return shifted

    def random_still(self) -> Floats:
        """Return the first pose of a random character."""
        characters = self._shapes.characters
        return np.asarray(self.form(characters[self._rng.integers(len(characters))])[0])

    def relaxed(self, pose: Floats, amount: float) -> Floats:
        """Return the pose blended towards an open hand, by an `amount` from 0 to 1."""
        rng = self._rng
        loose = pose.copy()
        loose[p.THUMB_POINTS] = p.OPEN_THUMB + rng.normal(0, 0.03, 12)
        loose[p.BEND] = _OPEN_BENDS * (rng.uniform(0.3, 1.9) + rng.normal(0, 0.2, 4).repeat(3))
        loose[p.SPREAD] = _OPEN_SPREADS * rng.uniform(0.3, 1.3)
        return pose + amount * (loose - pose)

    def lowered(self, pose: Floats) -> Floats:
        """Return the pose at rest, on its way out of the picture or in the lap."""
        rng = self._rng
        rest = self.relaxed(pose, rng.uniform(0.5, 1))
        fallen = rng.uniform(0.1, 1)
        rest[p.ROTATION] += fallen * (
            rng.normal((1.6, 0.4, 2.2), (0.4, 0.4, 0.9)) - rest[p.ROTATION]
        )
        rest[p.POSITION] += rng.normal(0.3, 0.5), -rng.uniform(1, 3.5)
        return rest

    def _pick_take(self, char: str, any_signer: bool = False) -> Floats:
        """Pick a take, and pull its rotation towards the one that is usual for the character."""
        shapes, rng = self._shapes, self._rng
        if self.varied and rng.random() < (0.5 if char.isdigit() else 0.15):
            char = shapes.lookalike(char)
        keys = shapes.pick(char, shapes.pick_signer(rng, char) if any_signer else self._signer, rng)
        deviation = keys[0, p.ROTATION] - shapes.typical_rotation[char]
        if np.abs(deviation).max() < _MAX_ROTATION_NOISE:
            keys[:, p.ROTATION] -= self._steadiness * deviation
        return keys

    def _perturb_still(self, pose: Floats, char: str) -> None:
        """Blend a still with any signer's, apply the letter's variants and add noise, in place."""
        rng = self._rng
        if rng.random() < 0.5:
            other = self._pick_take(char, any_signer=True)[0]
            pose[p.SHAPE] += rng.uniform(-0.2, 0.7) * (other[p.SHAPE] - pose[p.SHAPE])
        if self._shapes.is_asl:
            apply_variants(pose, char, self._laxness, rng)
        facing = np.clip(1 - abs(pose[p.TWIST]) / 1.5, 0, 1)  # g and h are turned already
        pose[p.ROTATION] += facing * self._turn * np.array([0.35, 0.1, 1.0])
        is_straight = pose[p.BEND][2::3] < 1
        pose[p.BEND] += self._lean * np.outer(is_straight, (0.4, 0.55, 0.6)).ravel()
        pose[p.BEND] += rng.normal(0, 0.09, 12) + rng.normal(0, 0.08, 4).repeat(3)
        pose[p.SPREAD] += rng.normal(0, 0.03, 12)
        pose[p.THUMB_POINTS] += np.outer([0.2, 0.5, 0.8, 1], rng.normal(0, 0.045, 3)).ravel()
        pose[p.ROTATION] += rng.normal(
            0, (0.1, 0.1, 0.2) if rng.random() < 0.75 else (0.2, 0.25, 0.6)
        )

    def _perturb_movement(self, char: str, keys: Floats) -> Floats:
        """Vary a movement's fingers, size and path, because few people recorded movements."""
        rng = self._rng
        asl_letter = char if self._shapes.is_asl else ""
        still = _TRACED_WITH.get(asl_letter, " ")
        if still in self._shapes.characters and rng.random() < 0.6:
            fingers = self._pick_take(still)[0]
            keys[:, p.PALM.start :] += rng.uniform(0.5, 1) * (fingers - keys)[:, p.PALM.start :]
        if asl_letter == "z" and rng.random() < 0.6:
            keys = keys[[1, 1, 1, 1]]
            keys[:, p.POSITION] = _ZIGZAG * rng.uniform(0.25, 1.1, 2) + rng.normal(0, 0.05, (4, 2))
            keys[:, p.ROLL] += _ZIGZAG[:, 0] * rng.uniform(0, 0.5)
            keys[:, p.PITCH] += rng.uniform(0, 0.6) - _ZIGZAG[:, 1] * rng.uniform(0, 0.5)
            return keys
        keys[:, p.ROTATION] -= rng.uniform(0, 0.4) * (keys[:, p.ROTATION] - keys[0, p.ROTATION])
        keys[:, p.POSITION] *= rng.uniform(0.5, 1.5)
        if asl_letter == "j":
            path = np.linspace(0, 1, len(keys))
            keys[:, p.ROLL] += rng.uniform(0, 1) * (1 - path)
            keys[:, p.PITCH] += rng.uniform(0, 0.9) * np.sin(np.pi * path)
            keys[:, p.TWIST] -= rng.uniform(0, 0.8) * np.sin(np.pi * path)
            keys[:, p.X] += rng.uniform(0, 0.5) * path**2
            keys[:, p.Y] -= rng.uniform(0, 0.6) * np.sin(2.4 * path)
        return keys
