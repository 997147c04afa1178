"""How a phrase is spelled: the timing of holds, transitions, doubles and spaces."""

import numpy as np

from dactylo.spelling.data.landmarks import Floats
from dactylo.spelling.synth import pose as p
from dactylo.spelling.synth.hand import Hand
from dactylo.spelling.synth.timeline import Timeline

_PACES = {(0.16, 0.4): 0.45, (0.4, 1.0): 0.33, (1.0, 4.0): 0.22}
"""Seconds a letter for fluent signers, everyday spelling and learners, with their shares."""


def random_pace(rng: np.random.Generator) -> float:
    """Seconds a letter."""
    low, high = list(_PACES)[rng.choice(len(_PACES), p=list(_PACES.values()))]
    return float(low * (high / low) ** rng.random())


def perform(phrase: str, hand: Hand, pace: float, rng: np.random.Generator) -> Timeline:
    """Spell a phrase at about `pace` seconds a letter."""
    words = phrase.split()
    forms = [[hand.form(char) for char in word] for word in words]
    performer = _Performer(hand, pace, rng, forms[0][0][0])
    for place, (word, keys) in enumerate(zip(words, forms, strict=True)):
        if place:
            performer.space()
        performer.word(word, keys, final=place == len(words) - 1)
    performer.leave()
    return performer.line


class _Performer:
    def __init__(self, hand: Hand, pace: float, rng: np.random.Generator, first: Floats) -> None:
        self._hand, self._pace, self._rng = hand, pace, rng
        self._travel = min(pace * rng.uniform(0.45, 0.8), rng.uniform(0.2, 0.55))
        self._slur = rng.uniform(0, 1) * np.interp(pace, (0.2, 0.6), (0.4, 0))
        self._hesitancy = rng.uniform(0, 1) * np.interp(pace, (0.5, 1.3), (0, 1))
        self._unevenness = rng.uniform(0.15, 0.45)
        self._restlessness = rng.uniform(0.02, 0.13)
        self._place = np.zeros(2, np.float32)

        if rng.random() < 0.4:  # the recording starts with the first letter already formed
            self.line = Timeline(first)
        else:
            self.line = Timeline(hand.lowered(first) if rng.random() < 0.7 else self._idle(first))
            if rng.random() < 0.6:
                self.line.hide(rng.uniform(0, 0.6))
            if rng.random() < 0.3:
                self.line.move(self.line.pose, rng.uniform(0, 0.7))

    def word(self, word: str, forms: list[Floats], final: bool) -> None:
        rng, line = self._rng, self.line
        for place, (char, keys) in enumerate(zip(word, forms, strict=True)):
            first, last = place == 0, place == len(word) - 1
            travel = self._travel * rng.lognormal(0, 0.2)
            hold = (self._pace - self._travel) * rng.lognormal(0, self._unevenness)
            if first:
                travel = rng.uniform(0.2, 0.6) if (line.pose != keys[0]).any() else 0.01
                hold += rng.uniform(0, 0.35)
            elif char == word[place - 1] and len(keys) == 1:
                keys = forms[place] = forms[place - 1]
                travel = self._repeat()
            else:
                # A fluent hand only half forms the letters inside a word.
                if not last and len(keys) == 1 and word[place + 1] != char:
                    keys = self._slurred(keys[0], forms[place + 1][0])[None]
                if rng.random() < self._hesitancy:
                    self._hesitate(keys[0])
                self._place += rng.normal(0, self._restlessness, 2)
            if last:
                hold += (
                    rng.uniform(0, 0.45)
                    if rng.random() < 0.65 or not final
                    else rng.uniform(0.5, 1.5)
                )
            if 2 * char in word[max(place - 1, 0) : place + 2]:
                hold = max(hold, 0.08)  # both halves of a double are seen, however fast the rest
            self._show(char, keys, travel, hold)

    def space(self) -> None:
        """A dropped hand, a relaxed one, or a pause that is long for this pace."""
        rng, line, hand = self._rng, self.line, self._hand
        seconds = rng.uniform(0.5, 1.0) + self._pace * rng.uniform(0, 0.6)
        kind = rng.random()
        if kind > 0.88 and self._pace < 0.5:
            line.move(line.pose, 0.6 + self._pace * rng.uniform(2, 4))
            start = line.now - 0.3
        elif kind > 0.68 and self._pace < 1:
            line.move(self._idle(line.pose), rng.uniform(0.15, 0.35))
            start = line.now
            line.move(line.pose, seconds * 0.7 + self._pace)
        else:
            if kind > 0.15:
                line.move(hand.lowered(line.pose), rng.uniform(0.2, 0.5))
            start = line.now
            if kind < 0.5:
                line.hide(seconds)
            else:
                line.move(line.pose, seconds * 0.7)
        line.mark(" ", start, line.now)
        self._place = 0.5 * self._place + rng.normal(0, 0.2, 2).astype(np.float32)

    def leave(self) -> None:
        rng, line = self._rng, self.line
        if rng.random() < 0.6:
            rest = self._hand.lowered(line.pose) if rng.random() < 0.8 else self._idle(line.pose)
            line.move(rest, rng.uniform(0.2, 0.7))
            if rng.random() < 0.3:
                line.move(rest, rng.uniform(0, 0.7))
            if rng.random() < 0.6:
                line.hide(rng.uniform(0, 0.8))

    def _show(self, char: str, keys: Floats, travel: float, hold: float) -> None:
        line = self.line
        keys = keys.copy()
        keys[:, p.PLACE] += self._place
        line.move(keys[0], travel)
        start = line.now - 0.15 * travel
        if len(keys) > 1:
            seconds = np.clip(self._pace * 1.2, 0.35, 1.2) * self._rng.uniform(0.8, 1.4)
            spare = max(hold - seconds, 0)
            line.move(keys[0], min(spare * self._rng.random(), 0.8))
            start = line.now
            for key in keys[1:]:
                line.move(key, seconds / (len(keys) - 1))
            if self._rng.random() < 0.35:  # a quick turn of the wrist often loses the tracker
                lost = start + seconds * self._rng.uniform(0.3, 0.7)
                line.lose(lost, lost + self._rng.uniform(0.1, 0.4))
            hold = spare * self._rng.random()
        if hold > 0.8 and self._rng.random() < 0.5:
            steady, shift = hold * self._rng.uniform(0.1, 0.7), self._rng.uniform(0.15, 0.24)
            line.move(keys[-1], steady)
            line.move(self._hand.unsteady(keys[-1]), shift)
            hold -= steady + shift
        line.move(line.pose, hold)
        line.mark(char, start, line.now + 0.1 * self._travel)

    def _slurred(self, pose: Floats, following: Floats) -> Floats:
        """Each part of the hand lags behind, or already heads for the next letter."""
        rng, previous = self._rng, self.line.pose
        lag, lead = (self._slur * rng.uniform(0, 0.8, (2, p.PARTS)))[:, p.PART_OF]
        lag[: p.PLACE.stop] *= 2  # the wrist and arm are slower than the fingers
        return np.asarray(pose + lag * (previous - pose) + lead * (following - pose), np.float32)

    def _repeat(self) -> float:
        """Start a double letter, as a slide or a bounce. Returns the seconds left to travel."""
        rng, line = self._rng, self.line
        seconds = np.clip(self._travel * rng.uniform(1, 2), 0.2, 0.7)
        slides = rng.random() < (0.55 if self._pace < 1 else 0.3)
        slide = slides * rng.uniform(0.35, 0.9) * (-1 if rng.random() < 0.8 else 1)
        self._place[0] += slide
        if slides and rng.random() < 0.65:
            return float(seconds)
        between = self._hand.relaxed(line.pose, rng.uniform(0.1 if slides else 0.3, 0.7))
        between[p.PLACE] += rng.normal((slide / 2, 0), 0.08)
        line.move(between, seconds / 2)
        line.move(between, self._pace * rng.uniform(0, 0.12))
        return float(seconds / 2)

    def _hesitate(self, target: Floats) -> None:
        """A learner opens the hand between letters, or passes through other shapes."""
        rng, line = self._rng, self.line
        if rng.random() < 0.15:  # a false start, too brief to be a double
            held = line.pose
            line.move(self._hand.relaxed(held, rng.uniform(0.1, 0.5)), self._travel / 2)
            line.move(self._hand.unsteady(held), self._travel / 2)
            line.move(line.pose, self._pace * rng.uniform(0, 0.1))
        for _ in range(rng.integers(1, 3)):
            kind = rng.random()
            # Some fingers have already moved on, and some have not.
            pose = line.pose + (rng.random(p.PARTS) < 0.5)[p.PART_OF] * (target - line.pose)
            if kind < 0.4:
                pose = self._hand.relaxed(pose, rng.uniform(0.3, 1))
            elif kind < 0.7:
                pose[p.SHAPE] += rng.uniform(0.5, 1) * (self._hand.other() - pose)[p.SHAPE]
            pose[p.PLACE] = line.pose[p.PLACE] + rng.normal(0, 0.15, 2)
            line.move(pose, self._travel * rng.uniform(0.4, 0.9))
            line.move(pose, self._pace * 0.22 * rng.random() ** 2)

    def _idle(self, pose: Floats) -> Floats:
        idle = self._hand.relaxed(pose, self._rng.uniform(0.7, 1))
        idle[p.Y] -= self._rng.uniform(0, 0.7)
        return idle
