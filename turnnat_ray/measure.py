"""What a reported figure is, and how numbers, times and lists are written."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True)
class Measure:
    """Something that is measured. Tables, limits and views all take their wording from here."""

    name: str
    """The name of its column, and of its `--fail-if` figure."""
    label: str
    meaning: str
    """A sentence, for a reader who does not know the field."""
    _: KW_ONLY
    unit: str = ""
    """With "%", values are shares, and are shown times 100."""
    digits: int = 2
    better: Literal["lower", "higher"] | None = None
    is_count: bool = False
    """Whether it is a plain number of things seen, which grows with the corpus."""

    @property
    def decimals_shown(self) -> int:
        """How many decimals of a stored value are printed. A percentage shows two more."""
        return self.digits + 2 * (self.unit == "%")

    def digits_of(self, value: float, signed: bool = False) -> str:
        """Write a value, without its unit."""
        scaled = 100 * value if self.unit == "%" else value
        commas = "," if self.unit == " ms" else ""
        return f"{scaled:{'+' if signed else ''}z{commas}.{self.digits}f}"

    @property
    def explanation(self) -> str:
        """The meaning, and which way is better."""
        return f"{self.meaning} {self.better.title()} is better." if self.better else self.meaning


MISSING = "-"
LISTED_NAMES = 6


def format_number(value: float | None, digits: int = 3) -> str:
    """Write a bare number, or a dash for a missing one."""
    return MISSING if value is None else f"{value:.{digits}f}"


def format_value(measure: Measure, value: float | None, signed: bool = False) -> str:
    """Write a measure's value with its unit.

    >>> format_value(Measure("share", "Share", "", unit="%", digits=0), 0.25, signed=True)
    '+25%'
    >>> format_value(Measure("share", "Share", "", unit="%", digits=0), 0.003)
    '<1%'
    """
    if measure.unit == "%" and not (signed or measure.digits) and value and 0 < value < 0.005:
        return "<1%"  # Beside a count of one or more, 0% would read as a contradiction.
    return MISSING if value is None else measure.digits_of(value, signed) + measure.unit


def format_count(count: int, noun: str) -> str:
    """Write a count with its noun.

    >>> format_count(1, "pair"), format_count(1200, "pair")
    ('1 pair', '1,200 pairs')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Iterable[str], last_word: str = "and") -> str:
    """Write some names as a sentence lists them, and only count those beyond the first few.

    >>> format_list("abc"), format_list("abcdefghi")
    ('a, b and c', 'a, b, c, d, e and 4 more')
    """
    listed = list(names)
    if len(listed) > LISTED_NAMES:
        listed[LISTED_NAMES - 1 :] = [f"{len(listed) - LISTED_NAMES + 1:,} more"]
    return f" {last_word} ".join(filter(None, (", ".join(listed[:-1]), *listed[-1:])))


def format_share(share: float) -> str:
    """Write a share as a percentage, which must read as none or all only if it is.

    >>> [format_share(share) for share in (0.25, 0.001, 0, 0.999)]
    ['25%', 'under 1%', '0%', 'over 99%']
    """
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def format_size(n_bytes: float) -> str:
    """Write a number of bytes in decimal units.

    >>> format_size(2_500_000)
    '2.5 MB'
    """
    power = min(int(math.log10(max(n_bytes, 1))) // 3, 4)
    return f"{n_bytes / 1000**power:,.1f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def norms_label(name: str, description: str) -> str:
    """Name some norms, with the kind of talk that they hold."""
    return f"{name} ({description})" if description else name


def clock(time_s: float) -> str:
    """Write a time as a player shows it: 83.4 gives `1:23`, and 3723 gives `1:02:03`."""
    minutes, seconds = divmod(int(time_s), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


def capitalised(text: str) -> str:
    """Start a sentence with a capital, leaving its other letters as they are."""
    return text[:1].upper() + text[1:]
