"""Windows of time, by which calls are chosen, and the ways in which people write a time."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeFloat, model_validator

from turnnat_ray.settings import Settings

EPOCH_FROM_S = 10**9
"""A greater time counts from 1970, and not from the start of a call."""
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?([{''.join(_UNITS_S)}])")
EPOCH_TIME = re.compile(r"(\d{10}|(\d{13}))(\.\d*)?")


def epoch_s(text: str) -> float:
    """Read ISO 8601, which is local time unless it has a zone, or Unix seconds or milliseconds.

    >>> epoch_s("2026-03-31T14:00Z") == epoch_s("1774965600") == epoch_s("1774965600000")
    True
    """
    if number := EPOCH_TIME.fullmatch(text):
        return float(text) / (1000 if number[2] else 1)
    try:
        return datetime.fromisoformat(text.upper().replace(" UTC", "Z")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text[:40]!r} is not a time like 2026-03-31T14:00Z") from None


def time_before(end_s: float, text: str) -> float:
    """Read a time, or a length of time that counts back from `end_s`.

    >>> time_before(100_000, "24h")
    13600.0
    """
    if ago := _AGO.fullmatch(text):
        return end_s - float(ago[1]) * _UNITS_S[ago[2]]
    return epoch_s(text)


def _as_text(value: Any) -> Any:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    return str(value) if isinstance(value, date | int | float) else value


def _checked(text: str) -> str:
    try:
        time_before(0, text)
    except ValueError as error:
        raise ValueError(f"{error}, or a length of time like 30m, 24h or 7d") from None
    return text


Time = Annotated[str, BeforeValidator(_as_text), AfterValidator(_checked)]


def _shown(time_s: float) -> str:
    shown_s = min(max(time_s, 0), datetime(9999, 1, 1, tzinfo=UTC).timestamp())
    return f"{datetime.fromtimestamp(shown_s, UTC).astimezone():%Y-%m-%d %H:%M %Z}"


class TimeWindow(NamedTuple):
    """From one time until just before another, in seconds since the epoch."""

    since_s: float
    until_s: float

    @property
    def bounds_s(self) -> tuple[float | None, float | None]:
        """Its ends as JSON takes them, with None for no bound."""
        since_s, until_s = (one if math.isfinite(one) else None for one in self)
        return since_s, until_s

    def within(self, since_s: float | None, until_s: float | None) -> "TimeWindow":
        """Return the part of it that lies between other `bounds_s`."""
        return TimeWindow(
            max(self.since_s, since_s or -math.inf), min(self.until_s, until_s or math.inf)
        )

    def __str__(self) -> str:
        if self.until_s == math.inf:
            return f"since {_shown(self.since_s)}"
        until = f"before {_shown(self.until_s)}"
        return until if self.since_s == -math.inf else f"since {_shown(self.since_s)} and {until}"


class WindowSettings(Settings):
    """Time"""

    since: Time | None = None
    """Take the calls from this time on: a date, with or without a time, or 24h or 7d ago."""
    until: Time | None = None
    """Take the calls before this time."""

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        since_s, until_s = self.window()
        if since_s >= until_s:
            raise ValueError(f"--since {self.since} must be earlier than --until {self.until}")
        return self

    @property
    def has_window(self) -> bool:
        return bool(self.since or self.until)

    def window(self) -> TimeWindow:
        """Return the window as it is now."""
        now_s = datetime.now(UTC).timestamp()
        return TimeWindow(
            time_before(now_s, self.since) if self.since else -math.inf,
            time_before(now_s, self.until) if self.until else math.inf,
        )


class ArrivalSettings(WindowSettings):
    """Calls that are still arriving"""

    settle_s: NonNegativeFloat = 60
    """With --since or --until, a call waits for the next run if one of its files was written to
    within so many seconds, as it may still be arriving."""
