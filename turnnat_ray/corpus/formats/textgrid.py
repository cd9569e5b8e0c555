"""Praat's TextGrid, in its long, short and chronological text forms."""

import re
from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, seconds
from turnnat_ray.corpus.formats.tiers import Level, Tier, draft_of_tiers, person_and_level
from turnnat_ray.errors import InputError

CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|!.*|([^\s"!]+)')
_EXPONENT = re.compile(r"^([ \t]*(?:\w+ ?= ?)?)(-?[\d.]+[eE][-+]?\d+)[ \t]*$", re.MULTILINE)
_STATED_SIZE = re.compile(r'(?:intervals: size =|"IntervalTier"\n".*"\n.*\n.*\n)\s*(\d+)')


def _chronological(text: str) -> dict[str, Any]:
    """Return what praatio returns for the other forms."""
    tokens = iter(
        [m[m.lastindex].replace('""', '"') for m in _TOKEN.finditer(text) if m.lastindex][2:]
    )
    end, tiers = next(tokens), {}
    for number in range(1, int(next(tokens)) + 1):
        kind, name, _, _ = [next(tokens) for _ in range(4)]
        tiers[number] = {"class": kind, "name": name, "entries": list[Any]()}
    for token in tokens:
        tier: Any = tiers[int(token)]
        n_fields = 3 if tier["class"] == "IntervalTier" else 2
        tier["entries"].append([next(tokens) for _ in range(n_fields)])
    return {"xmax": end, "tiers": list(tiers.values())}


def _tier(name: str, intervals: list[Any]) -> Tier:
    # Only in a tier of words might someone have said these.
    is_words = person_and_level(name)[1] == Level.WORDS
    silences = ("",) if is_words else ("", "silent", "silence")
    return Tier(
        name,
        [
            Entry(seconds(start), seconds(end), "" if text == "sounding" else text, number=number)
            for number, (start, end, label) in enumerate(intervals, 1)
            if (text := label.strip()).lower() not in silences
        ],
    )


def read(text: str, name: str) -> Draft:
    """Read the interval tiers."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = "\n".join(text.splitlines()) + "\n"
    try:
        if text.lstrip().startswith(CHRONOLOGICAL):
            grid = _chronological(text)
        else:
            # Praat writes very small times with an exponent, which the parser does not take.
            plain = _EXPONENT.sub(lambda match: f"{match[1]}{float(match[2]):.12f}", text)
            grid = parseTextgridStr(plain, includeEmptyIntervals=True)
    except StopIteration:
        raise InputError(f"{name} breaks off; save it again from Praat") from None
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(f"{name} is not a TextGrid that Praat saved as text ({error})") from None
    tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
    # The parser takes a file that was cut short without a word.
    if sum(len(tier["entries"]) for tier in tiers) < sum(map(int, _STATED_SIZE.findall(text))):
        raise InputError(f"{name} has fewer intervals than it states; save it again from Praat")
    draft = draft_of_tiers([_tier(tier["name"], tier["entries"]) for tier in tiers])
    draft.place, draft.duration = "interval", grid["xmax"]
    return draft
