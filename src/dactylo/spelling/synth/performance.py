"""Simulates the timing of a spelled phrase: holds, transitions, doubled letters and spaces."""

from itertools import accumulate

import numpy as np

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.timeline import Timeline

_PACES = {(0.16, 0.4): 0.45, (0.4, 1.0): 0.33, (1.0, 4.0): 0.22}
"""Ranges of seconds per letter (fluent, everyday, learner), with their probabilities."""
_LONG_HOLD_SECONDS = 0.5
_BLUR_PROBABILITY = 0.08
_LONG_PAUSE_PROBABILITY = 0.2
"""Some pauses outlast the attention window, or a model would need to see both words for a space."""
_RUN_ON_PROBABILITY = 0.85
_HELD_DOUBLE_PROBABILITY = 0.3
"""In a sentence, a double letter may be no more than a longer hold."""


def random_pace(rng: np.random.Generator) -> float:
    """Sample a pace in seconds per letter, log-uniformly within one of the ranges."""
    low, high = list(_PACES)[rng.choice(len(_PACES), p=list(_PACES.values()))]
    return float(low * (high / low) ** rng.random())


def perform(
    phrase: str,
    hand: Hand,
    pace: float,
    rng: np.random.Generator,
    bare: bool = False,
    run_on: bool = False,
) -> Timeline:
    """Spell a phrase at about `pace` seconds per letter.

    A `bare` timeline starts on the first letter and ends on the last, for the arm to extend. With
    `run_on`, most words follow each other without a pause, as a fluent signer's do.
    """
    runs: list[list[str]] = []
    for word in phrase.split():
        if runs and run_on and rng.random() < _RUN_ON_PROBABILITY:
            runs[-1].append(word)
        else:
            runs.append([word])
    forms = [[hand.form(char) for char in "".join(run)] for run in runs]
    performer = _Performer(hand, pace, rng, forms[0][0][0], bare)
    for index, (run, keys) in enumerate(zip(runs, forms, strict=True)):
        if index:
            performer.add_space()
        performer.add_words(run, keys, final=index == len(runs) - 1)
    if not bare:
        performer.finish()
    return performer.timeline


class _Performer:
    """Appends letters and spaces to a timeline, in one random person's style."""

    def __init__(
        self, hand: Hand, pace: float, rng: np.random.Generator, first: Floats, bare: bool
    ) -> None:
        self._hand, self._pace, self._rng = hand, pace, rng
        # The usual seconds from one letter's shape to the next.
        self._transition = min(pace * rng.uniform(0.45, 0.8), rng.uniform(0.2, 0.55))
        # Fast signers blend neighbouring letters, and slow ones hesitate between them.
        self._slur = rng.uniform(0, 1) * np.interp(pace, (0.2, 0.6), (0.4, 0))
        self._hesitancy = rng.uniform(0, 1) * np.interp(pace, (0.5, 1.3), (0, 1))
        self._unevenness = rng.uniform(0.15, 0.45)  # how much the holds differ in length
        self._restlessness = rng.uniform(0.02, 0.13)  # how far the wrist wanders per letter
        self._position = np.zeros(2, np.float32)
        self._poise = 1.0  # how much of its usual extra hold a word's first letter gets
        if hand.varied:
            # On Kaggle's corpus a letter lasts 3, 6 and 12 frames (10th, 50th and 90th
            # percentile), and the gap after it 1, 2 and 6: uneven holds, and quick transitions.
            self._transition *= rng.uniform(0.6, 1.1)
            self._unevenness = rng.uniform(0.2, 0.65)
            self._restlessness *= rng.uniform(1, 2)
            self._poise = min(rng.uniform(0, 2), 1)
            # How much longer a word's last letter is held if no pause follows, in letters.
            self._lingering = 1.6 * rng.random() ** 1.5

        if bare or rng.random() < 0.4:  # the recording starts with the first letter already formed
            self.timeline = Timeline(first)
        else:
            rest = hand.lowered(first) if rng.random() < 0.7 else self._idle(first)
            self.timeline = Timeline(rest)
            if rng.random() < 0.6:
                self.timeline.hide(rng.uniform(0, 0.6))
            if rng.random() < 0.3:
                self.timeline.move(self.timeline.pose, rng.uniform(0, 0.7))

    def add_words(self, words: list[str], forms: list[Floats], final: bool) -> None:
        """Spell words with no pause, from their letters' key poses. `final` ends the phrase."""
        rng, timeline, word = self._rng, self.timeline, "".join(words)
        starts = set(accumulate(map(len, words[:-1])))
        for index, (char, keys) in enumerate(zip(word, forms, strict=True)):
            first, last = index == 0, index == len(word) - 1
            transition = self._transition * rng.lognormal(0, 0.2)
            hold = (self._pace - self._transition) * rng.lognormal(0, self._unevenness)
            if first:
                transition = rng.uniform(0.2, 0.6) if (timeline.pose != keys[0]).any() else 0.01
                hold += rng.uniform(0, 0.35) * self._poise
            elif char == word[index - 1] and len(keys) == 1:
                keys = forms[index] = forms[index - 1]
                if not (starts and rng.random() < _HELD_DOUBLE_PROBABILITY):
                    transition = self._start_double()
            else:
                # A fluent hand only half forms the letters inside a word.
                if not last and len(keys) == 1 and word[index + 1] != char:
                    keys = self._slurred(keys[0], forms[index + 1][0])[None]
                if rng.random() < self._hesitancy:
                    self._hesitate(keys[0])
                self._position += rng.normal(0, self._restlessness, 2)
                if index in starts and rng.random() < 0.25:  # the arm marks the new word
                    self._position += rng.normal(0, 0.25, 2)
                    transition *= rng.uniform(1, 2)
            if index + 1 in starts:
                hold += self._pace * self._lingering * rng.lognormal(0, 0.4)
            if last:
                is_brief = rng.random() < 0.65 or not final
                hold += rng.uniform(0, 0.45) if is_brief else rng.uniform(0.5, 1.5)
            if 2 * char in word[max(index - 1, 0) : index + 2]:
                hold = max(hold, 0.08)  # both halves of a double are seen, however fast the rest
            if self._hand.varied and len(keys) == 1 and 2 * char not in word:
                keys = self._misformed(
                    keys[0], hold, forms[index + 1][0] if first and not last else None
                )[None]
            self._add_letter(char, keys, transition, hold)

    def add_space(self) -> None:
        """Separate two words by a long pause, a relaxed hand, or a dropped one."""
        rng, timeline, hand = self._rng, self.timeline, self._hand
        seconds = rng.uniform(0.5, 1.0) + self._pace * rng.uniform(0, 0.6)
        kind = rng.random()
        if kind > 0.88 and self._pace < 0.5:
            timeline.move(timeline.pose, 0.6 + self._pace * rng.uniform(2, 4))
            start = timeline.now - 0.3
        elif kind > 0.68 and self._pace < 1:
            timeline.move(self._idle(timeline.pose), rng.uniform(0.15, 0.35))
            start = timeline.now
            timeline.move(timeline.pose, seconds * 0.7 + self._pace)
        else:
            if kind > 0.15:
                timeline.move(hand.lowered(timeline.pose), rng.uniform(0.2, 0.5))
            start = timeline.now
            if hand.varied and rng.random() < _LONG_PAUSE_PROBABILITY:
                timeline.hide(rng.uniform(2.5, 9))
            elif kind < 0.5:
                timeline.hide(seconds)
            else:
                timeline.move(timeline.pose, seconds * 0.7)
        timeline.mark(" ", start, timeline.now)
        self._position = 0.5 * self._position + rng.normal(0, 0.2, 2).astype(np.float32)

    def finish(self) -> None:
        """Usually end with the hand at rest, or out of the picture."""
        rng, timeline = self._rng, self.timeline
        if rng.random() < 0.6:
            last = timeline.pose
            rest = self._hand.lowered(last) if rng.random() < 0.8 else self._idle(last)
            timeline.move(rest, rng.uniform(0.2, 0.7))
            if rng.random() < 0.3:
                timeline.move(rest, rng.uniform(0, 0.7))
            if rng.random() < 0.6:
                timeline.hide(rng.uniform(0, 0.8))

    def _add_letter(self, char: str, keys: Floats, transition: float, hold: float) -> None:
        """Move to a letter in `transition` seconds, trace any movement, and hold it."""
        timeline = self.timeline
        keys = keys.copy()
        keys[:, p.POSITION] += self._position
        timeline.move(keys[0], transition)
        start = timeline.now - 0.15 * transition
        if len(keys) > 1:
            fastest = 0.22 if self._hand.varied and char == "j" else 0.35
            seconds = np.clip(self._pace * 1.2, fastest, 1.2) * self._rng.uniform(0.8, 1.4)
            spare = max(hold - seconds, 0)
            timeline.move(keys[0], min(spare * self._rng.random(), 0.8))
            start = timeline.now
            for key in keys[1:]:
                timeline.move(key, seconds / (len(keys) - 1))
            if self._rng.random() < 0.35:  # a quick turn of the wrist often loses the tracker
                lost = start + seconds * self._rng.uniform(0.3, 0.7)
                timeline.lose_tracking(lost, lost + self._rng.uniform(0.1, 0.4))
            hold = spare * self._rng.random()
        if hold > 0.8 and self._rng.random() < 0.5:  # the hand shifts during a long hold
            steady, shift = hold * self._rng.uniform(0.1, 0.7), self._rng.uniform(0.15, 0.24)
            timeline.move(keys[-1], steady)
            timeline.move(self._hand.shifted(keys[-1]), shift)
            hold -= steady + shift
        timeline.move(timeline.pose, hold)
        timeline.mark(char, start, timeline.now + 0.1 * self._transition)

    def _misformed(self, pose: Floats, hold: float, following: Floats | None) -> Floats:
        """Now and then blur a long hold, and let a word's first letter lean to the `following`."""
        if following is not None:
            lead = self._slur * self._rng.uniform(0, 0.7, p.NUM_PARTS)[p.PART_OF]
            pose = (pose + lead * (following - pose)).astype(np.float32)
        # This teaches that a long hold is some letter, even when it is unclear which.
        is_blurred = hold > _LONG_HOLD_SECONDS and self._rng.random() < _BLUR_PROBABILITY
        return self._hand.blurred(pose) if is_blurred else pose

    def _slurred(self, pose: Floats, following: Floats) -> Floats:
        """Return the pose with each part blended towards the previous letter and the next."""
        rng, previous = self._rng, self.timeline.pose
        lag, lead = (self._slur * rng.uniform(0, 0.8, (2, p.NUM_PARTS)))[:, p.PART_OF]
        lag[: p.POSITION.stop] *= 2  # the wrist and arm are slower than the fingers
        return np.asarray(pose + lag * (previous - pose) + lead * (following - pose), np.float32)

    def _start_double(self) -> float:
        """Start a doubled letter with a slide or a bounce. Returns the seconds left to arrive."""
        rng, timeline = self._rng, self.timeline
        seconds = np.clip(self._transition * rng.uniform(1, 2), 0.2, 0.7)
        slides = rng.random() < (0.55 if self._pace < 1 else 0.3)
        slide = slides * rng.uniform(0.35, 0.9) * (-1 if rng.random() < 0.8 else 1)
        self._position[0] += slide
        if slides and rng.random() < 0.65:
            return float(seconds)
        between = self._hand.relaxed(timeline.pose, rng.uniform(0.1 if slides else 0.3, 0.7))
        between[p.POSITION] += rng.normal((slide / 2, 0), 0.08)
        timeline.move(between, seconds / 2)
        timeline.move(between, self._pace * rng.uniform(0, 0.12))
        return float(seconds / 2)

    def _hesitate(self, target: Floats) -> None:
        """Open the hand or pass through other shapes on the way to `target`, as learners do."""
        rng, timeline = self._rng, self.timeline
        if rng.random() < 0.15:  # a false start, too brief to be a double
            current = timeline.pose
            timeline.move(self._hand.relaxed(current, rng.uniform(0.1, 0.5)), self._transition / 2)
            timeline.move(self._hand.shifted(current), self._transition / 2)
            timeline.move(timeline.pose, self._pace * rng.uniform(0, 0.1))
        for _ in range(rng.integers(1, 3)):
            kind = rng.random()
            # Some fingers have already moved on, and some have not.
            has_moved = (rng.random(p.NUM_PARTS) < 0.5)[p.PART_OF]
            pose = timeline.pose + has_moved * (target - timeline.pose)
            if kind < 0.4:
                pose = self._hand.relaxed(pose, rng.uniform(0.3, 1))
            elif kind < 0.7:
                pose[p.SHAPE] += rng.uniform(0.5, 1) * (self._hand.random_still() - pose)[p.SHAPE]
            pose[p.POSITION] = timeline.pose[p.POSITION] + rng.normal(0, 0.15, 2)
            timeline.move(pose, self._transition * rng.uniform(0.4, 0.9))
            timeline.move(
                pose, self._pace * (0.13 if self._hand.varied else 0.22) * rng.random() ** 2
            )

    def _idle(self, pose: Floats) -> Floats:
        """Return the pose opened and a little lower."""
        idle = self._hand.relaxed(pose, self._rng.uniform(0.7, 1))
        idle[p.Y] -= self._rng.uniform(0, 0.7)
        return idle
