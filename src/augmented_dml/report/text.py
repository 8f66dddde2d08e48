"""What every report is made of: tables of text, and numbers rounded to their errors."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Section:
    """A titled table. Without a header, it is a list of labelled values."""

    title: str
    caption: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def printable(text: str) -> str:
    """The text with control characters, which a terminal would obey, turned into spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def number(value: float, scale: float) -> str:
    """The value to the three significant digits of ``scale``."""
    digits = 2 - math.floor(math.log10(scale)) if 0 < scale < math.inf else 3
    if digits > 8 or abs(value) >= 1e12:
        return f"{value:.3e}"
    return f"{round(value, max(digits, 0)) + 0.0:,.{max(digits, 0)}f}"


def time_text(time: object) -> str:
    """A period, without the midnight of a date."""
    return str(time).removesuffix(" 00:00:00")


def joined(names: list[str]) -> str:
    """The names as a phrase, such as ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    """Such as ``1 split`` or ``2,000 rows``."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def grouped(readings: Iterable[tuple[str, str, str]]) -> list[tuple[str, ...]]:
    """Rows of (role, columns, how they were read), from each column's (name, role, how)."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, role, how in readings:
        names.setdefault((role, how), []).append(name)
    return [(role, ", ".join(some), how) for (role, how), some in names.items()]
