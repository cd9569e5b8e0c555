"""What any reported figure is: its name, its meaning and how it is written."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True)
class Measure:
    """Something that is measured. Tables, limits and views all take their wording from here."""

    name: str
    """Of its column, and its `--fail-if` figure."""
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
        scaled, commas = 100 * value if self.unit == "%" else value, "," * (self.unit == " ms")
        return f"{scaled:{'+' if signed else ''}z{commas}.{self.digits}f}"

    @property
    def explanation(self) -> str:
        """The meaning, and which way is better."""
        return f"{self.meaning} {self.better.title()} is better." if self.better else self.meaning
