"""Showing a number or a date as Excel does, for the formats that change what it says.

openpyxl gives a cell's format but does not apply it. Month and day names are in English.
"""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from typing import Any

_LOCAL_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""Excel shows these two built-in formats in its user's local order, which no file records."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|am/pm|y+|m+|d+|h+|s+|(?<=s)\.0+|.', re.I | re.S)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_LARGEST_EXACT = 1e15


def format_cell(value: Any, number_format: str) -> str | None:
    """Return a date, a percentage or a zero-padded number as it is shown, and else None."""
    tokens = _tokens(number_format)
    if isinstance(value, date | time | timedelta):
        return _format_time(value, tokens)
    if isinstance(value, bool) or not abs(value) < _LARGEST_EXACT:
        return None
    if "%" in tokens:
        places = tokens[tokens.index(".") :].count("0") if "." in tokens else 0
        percent = Decimal(f"{value:.15g}") * 100
        rounded = percent.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)
        return f"{rounded:.{places}f}%"
    if tokens.count("0") > 1 and not {*"#?.,/e"} & {*tokens} and value == int(value):
        return _padded(int(value), tokens)
    return None


@cache
def _tokens(number_format: str) -> list[str]:
    """Split a format's first section. Codes are lower-cased, and literals keep their marks."""
    tokens = _TOKEN.findall(_LOCAL_FORMATS.get(number_format, number_format))
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    return [token if token[0] in '"\\' else token.lower() for token in tokens]


def _literal(token: str) -> str:
    if token[0] in "[_*@":  # a colour, a locale, padding, or the place of a text
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _padded(value: int, tokens: list[str]) -> str:
    """Fill the zeros of a format such as `00000-0000`. The first takes any digits to spare."""
    digits = str(abs(value)).zfill(tokens.count("0"))
    spare = len(digits) - tokens.count("0") + 1
    fill = iter([digits[:spare], *digits[spare:]])
    return "-" * (value < 0) + "".join(next(fill) if x == "0" else _literal(x) for x in tokens)


def _format_time(value: date | time | timedelta, tokens: list[str]) -> str:
    day_zero = datetime(1899, 12, 31)
    if isinstance(value, timedelta):
        sign, length = "-" * (value < timedelta()), abs(value)
        moment = day_zero + length % timedelta(days=1)
    else:
        sign, length = "", timedelta()
        moment = datetime.combine(day_zero, value) if isinstance(value, time) else _at(value)
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in tokens else moment.hour
    units = [token.lstrip("[")[0] if re.match(r"\[?[ymdhs]+]?$", token) else "" for token in tokens]
    shown = []
    for index, (token, unit) in enumerate(zip(tokens, units, strict=True)):
        size = len(token.strip("[]"))
        before, after = "".join(units[:index]), "".join(units[index + 1 :])
        if unit and token[0] == "[":  # the elapsed hours, minutes or seconds
            seconds = {"h": 3600, "m": 60}.get(unit, 1)
            shown.append(f"{length // timedelta(seconds=seconds):0{size}}")
        elif unit == "m" and size <= 2 and (before.endswith("h") or after.startswith("s")):
            shown.append(f"{moment.minute:0{size}}")
        elif unit in {"m", "d"} and size > 2:
            name = (
                _MONTHS.split()[moment.month - 1]
                if unit == "m"
                else _DAYS.split()[moment.weekday()]
            )
            shown.append(name[:3] if size == 3 else name)
        elif unit == "y":
            shown.append(f"{moment.year:04}"[0 if size > 2 else 2 :])
        elif unit:
            number = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}[unit]
            shown.append(f"{number:0{min(size, 2)}}")
        elif token == "am/pm":
            shown.append("AM" if moment.hour < 12 else "PM")
        elif token.startswith(".0"):
            shown.append(f".{moment.microsecond:06}"[:size])
        elif token.isascii() and token.isalpha() and token != "t":  # an era, or another calendar
            return str(value)
        else:
            shown.append(_literal(token.upper() if token == "t" else token))
    return sign + "".join(shown)


def _at(day: date) -> datetime:
    return day if isinstance(day, datetime) else datetime.combine(day, time())
