"""Upgrades of what earlier releases stored. No other module knows of those releases.

Each upgrade takes the JSON of a file that has just been loaded, and returns it in today's form.
Caches and takes need no upgrade. `tests/format-1` has a file of every kind that must open.
"""

import hashlib
import json
import re
import string
from collections import Counter
from dataclasses import replace
from typing import Any

from dactylo.errors import arg, logger

Json = dict[str, Any]

_BUILTIN_WIDTHS = {
    "d63b5f5d875ea3f83dc8ec9166cf22a7c71a97fff4ee82d738f682576903cec7": 128,
    "171d9279d9e113ed26377e6bc3b2555e840f37149aa42a6dadea3aa9b33725c7": 160,
}
"""0.1.0 named the built-in model that a run started from by the hash of its weights."""
_WARM_UP_MARKS = {None: "", "double": " 2.0", "tenfold": " 10.0"}
_OWN_VOCABULARIES = ("scratch", "transformer-xl", "tfidf", "student")


def upgrade_manifest(manifest: Json) -> Json:
    """Upgrade a `dactylo.json`.

    0.1.0 stored a text model's single column without a list, and put any word in a vocabulary.
    """
    if not isinstance(columns := manifest.get("columns"), dict):
        return manifest
    lists = {k: [v] if isinstance(v, str) else v or [] for k, v in columns.items()}
    has_rare_words = manifest.get("backbone") in _OWN_VOCABULARIES
    return {"has_rare_words": has_rare_words} | manifest | {"columns": lists}


def upgrade_run(run: Json, current: Json | None = None, is_derived: bool = False) -> Json:
    """Give a checkpoint's state, or a manifest's `training`, the `identity` that 0.1.0 lacked.

    0.1.0 stored a `fingerprint`: "DATA START" in a checkpoint, and a hash of that in a manifest.
    If it fits the `current` identity, the run gets that one. Otherwise it gets only what can be
    read from it. `is_derived` is as in `Identity`.
    """
    if current and run.get("identity") == _without_dropout(current):
        return run | {"identity": current}
    if not isinstance(fingerprint := run.get("fingerprint"), str):
        return run
    run = {name: value for name, value in run.items() if name != "fingerprint"}
    data, _, start = fingerprint.partition(" ")
    if current and not start:
        known = (f"{current['data']} {each}".encode() for each in _starts(current))
        if fingerprint in (hashlib.sha256(each).hexdigest()[:16] for each in known):
            return run | {"identity": current}
    elif current and data == current["data"] and _is_same_start(start, current):
        return run | {"identity": current}
    elif current and is_derived:  # the hash cannot tell other data from another reading of it
        is_text = "architecture" not in current["plan"]
        if _is_same_start(start, current):
            logger.warning(
                "This run was begun by dactylo 0.1.0, which may have read its data differently. "
                "It goes on with the data as it is read now."
            )
            return run | {"identity": current, "may_restart": is_text}
        if is_text and data != current["data"]:  # the hash of its start covers the labels
            return run | {"identity": current, "must_restart": True}
    return run | {"identity": _readable_part(start, run)}


def upgrade_student_rows(plan: Json, rows: Any, share: float) -> tuple[Any, float]:
    """Return the `TrainingData` of a student with this stored plan, and the share to hold out.

    0.1.0 took the vocabulary from the split as given, whatever the teacher had learned.
    """
    if not (plan.get("has_rare_words") and rows.given_split):
        return rows, share
    train, valid = rows.given_split
    return replace(rows, train=train), 0 if valid else share


def rare_vocabulary(counts: Counter[str]) -> tuple[list[str], list[str], set[str]]:
    """Return the words and the letters that 0.1.0 gave a student, from its texts' word counts.

    Also return the letters of which a teacher's token had to consist, to be inherited.
    """
    letters = Counter[str]()
    for word, count in counts.items():
        for letter in word:
            letters[letter] += count
    words = [word for word, count in counts.most_common(18_000) if count > 1]
    common = [letter for letter, _ in letters.most_common(6000)]
    return words, common, {*common, *string.printable}


def _without_dropout(identity: Json) -> Json:
    """Leave out a fingerspelling network's dropout rates, which were constants at first."""
    if not (architecture := identity["plan"].get("architecture")):
        return identity
    former = {name: value for name, value in architecture.items() if "dropout" not in name}
    return identity | {"plan": identity["plan"] | {"architecture": former}}


def _starts(identity: Json) -> list[str]:
    """List the ways in which 0.1.0 may have written an identity's starting point."""
    start, plan = identity["start"], _without_dropout(identity)["plan"]
    if "architecture" in plan:  # fingerspelling
        start = start or json.dumps(plan["architecture"], separators=(",", ":"))
        starts = _BUILTIN_WIDTHS if start == "builtin" else [start]
        return [each + _WARM_UP_MARKS[plan["warm_up"]] for each in starts]
    if "fits_frozen" in plan:  # text
        return [f"2:{start}" + ":sampled" * plan["samples"] + ":frozen" * plan["fits_frozen"]]
    return [start]  # a student


def _is_same_start(start: str, current: Json) -> bool:
    plan = _without_dropout(current)["plan"]
    if start.startswith("{") and not current["start"]:  # an architecture, in any order of fields
        architecture, end = json.JSONDecoder().raw_decode(start)
        is_same = architecture == plan.get("architecture")
        return bool(is_same and start[end:] == _WARM_UP_MARKS[plan["warm_up"]])
    is_plain_text = "fits_frozen" in plan and ":" not in current["start"]
    if is_plain_text and re.fullmatch("[0-9a-f]{64}", start):
        # Its first form hashed random weights and transformers' version, and cannot be checked.
        logger.warning(
            f"This run was begun by dactylo 0.1.0. Make sure that its {arg('backbone')}, "
            f"{arg('pooling')} and {arg('max_length')} are as they were."
        )
        return True
    return start in _starts(current)


def _readable_part(start: str, run: Json) -> Json:
    """Return what a run needs to know in order to plan as 0.1.0 did."""
    if width := _BUILTIN_WIDTHS.get(start):
        return {"start": "builtin", "plan": {"architecture": {"width": width}}}
    plan = {"samples": ":sampled" in start or "sampled" in run, "adapts": False}
    if not (start.endswith(":frozen") or "names" in run):
        plan |= {"fits_frozen": False, "fine_tunes": True, "calibrates": True, "holds_out": True}
    elif "folds" in run or (run.get("history") and not run["history"][0]["validation"]):
        plan["holds_out"] = False  # it fine-tuned on every row of a small table
    return {"plan": plan | {"has_rare_words": True}}  # a student's weights are for those words
