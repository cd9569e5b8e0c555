"""The names that a run's figures can have, as far as they are known before it starts."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import product
from typing import NamedTuple

from turnnat_ray.errors import InputError, listed
from turnnat_ray.limits import WORSE, Limit, figure_name
from turnnat_ray.measure import Measure
from turnnat_ray.settings import name_key

log = logging.getLogger(__name__)

N_NEAREST = 3
_NO_MATCH = "(?!)"


class Legend(NamedTuple):
    """What `turnnat figures` says of one kind of run."""

    file: str
    """Holds a finished run's `figures`."""
    forms: Mapping[str, str]
    """Each way to build a name, with what it is about."""
    measures: Mapping[str, Sequence[Measure]]
    """Under their headings."""


class Part(NamedTuple):
    """One place in a name, and the words that may stand there. The word "" leaves it out."""

    words: Collection[str]
    is_open: bool = False
    """Whether the run may bring other words."""
    before: str = ""
    after: str = "."

    @classmethod
    def of(cls, measures: Iterable[Measure]) -> "Part":
        """Return the place of the measure itself."""
        return cls([one.name for one in measures], after="")

    def spelt(self, word: str) -> str:
        return word and self.before + figure_name(word) + self.after

    def pattern(self, takes_others: bool) -> str:
        choices = [re.escape(name_key(self.spelt(word))) for word in self.words]
        if takes_others and self.is_open:
            choices.append(f"{re.escape(self.before)}.+{re.escape(self.after)}")
        return f"(?:{'|'.join(choices)})" if choices else _NO_MATCH

    def likeliest(self, pieces: Sequence[str]) -> list[str]:
        """Return a few words that are like some piece of a name, as all together are millions."""

        def likeness(word: str) -> float:
            return max(SequenceMatcher(None, word, one).ratio() for one in pieces) if word else 1

        words = sorted(sorted(self.words), key=likeness, reverse=True)[: N_NEAREST + 1]
        return [*map(self.spelt, words + ([*pieces[:-1]] if self.is_open and not words else []))]


Form = Sequence[Part]


class Names(NamedTuple):
    """A run's forms, and what a user who gets one wrong should know."""

    forms: Sequence[Form]
    words: Mapping[str, Collection[str]] = {}
    """Such as its speakers, by a noun in the plural."""
    remedies: Mapping[str, str] = {}
    """By a word that it lacks, how to get it."""

    def has(self, name: str, or_may_have: bool = False) -> bool:
        """Tell whether a name is built of known words, or else has others only in open places."""
        patterns = ("".join(part.pattern(or_may_have) for part in form) for form in self.forms)
        return any(re.fullmatch(pattern, name_key(name)) for pattern in patterns)

    def _with_nearest(self, problem: str, name: str) -> str:
        pieces = re.split("[.@]", name)
        near = {
            "".join(words)
            for form in self.forms
            for words in product(*(part.likeliest(pieces) for part in form))
        }
        nearest = ", ".join(get_close_matches(name, near, N_NEAREST, cutoff=0.5))
        return f"--fail-if: {problem} {name}" + (f"; the nearest are {nearest}" if nearest else "")

    def _advice(self, names: Sequence[str]) -> Iterator[str]:
        for noun, words in self.words.items():
            if shown := sorted(map(figure_name, filter(None, words))):
                yield f"Its {noun}: {listed(shown)}."
        pieces = {piece for name in names for piece in name_key(name).split(".")}
        yield from {self.remedies[piece] for piece in pieces & self.remedies.keys()}
        yield "`turnnat figures` lists the names."

    def require(self, limits: Iterable[str], warns: bool = True) -> None:
        """Raise for the limits that the run cannot test. `warns` of those that it may not."""
        names = dict.fromkeys(Limit.parse(text).figure for text in limits if text != WORSE)
        unknown = [name for name in names if not self.has(name)]
        if wrong := [name for name in unknown if not self.has(name, or_may_have=True)]:
            lines = [self._with_nearest("this run can have no figure", name) for name in wrong]
            raise InputError("\n".join([*lines, " ".join(self._advice(wrong))]))
        for name in unknown if warns else ():
            log.warning("%s", self._with_nearest("only the run can show whether it has", name))
