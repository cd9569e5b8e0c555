"""Limits on a run's figures, for CI jobs."""

import operator
import re
from typing import NamedTuple, Self

from pydantic import field_validator

from turnnat_ray.settings import Settings, TextList

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_LIMIT = re.compile(r"\s*(\S.*?)\s*([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")


class Limit(NamedTuple):
    figure: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _LIMIT.fullmatch(text)):
            raise ValueError(
                f"{text!r} is not a limit; write a figure, one of > >= < <= and a number, "
                "in quotes, such as 'agent.gap_p90_s>1.2'"
            )
        return cls(match[1], match[2], float(match[3]))

    def is_crossed_by(self, value: float) -> bool:
        return _COMPARISONS[self.comparison](value, self.bound)


class LimitSettings(Settings):
    """Limits"""

    fail_if: TextList = ()
    """Exit with code 4 if any of these holds or its figure is missing, e.g. 'FIGURE>1.2'."""

    @field_validator("fail_if")
    @classmethod
    def _are_limits(cls, limits: tuple[str, ...]) -> tuple[str, ...]:
        for limit in limits:
            Limit.parse(limit)
        return limits
