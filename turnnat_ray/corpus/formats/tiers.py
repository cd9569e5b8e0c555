"""Which tiers of a Praat or ELAN file are people, and which of a person's tiers is read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from statistics import median
from typing import NamedTuple

from turnnat_ray.corpus.formats.draft import Draft, Entry
from turnnat_ray.corpus.formats.voices import inherit_voices, take_labels_as_names


class Level(IntEnum):
    """What a tier holds, the best for timing first."""

    WORDS = 0
    UTTERANCES = 1
    UNNAMED = 2
    PHONES = 3
    NOTES = 4


class Tier(NamedTuple):
    """A tier's labelled intervals."""

    name: str
    entries: list[Entry]
    person: str = ""
    """Whose it is, if the file says so apart from its name."""


_LEVEL_NAMES = {
    Level.WORDS: "word",
    Level.UTTERANCES: "utterance|utt|sentence|phrase|ipu|transcript|transcription|text|tx|speech",
    Level.PHONES: "phone|phoneme|syllable",
    Level.NOTES: "comment|note|remark|translation|gloss|event|noise|topic|gesture|gaze|fault",
}
_APART = r"[\s_\-.:/@\[\]()]"
_PATTERNS = [
    (level, re.compile(shape.format(names), re.IGNORECASE))
    for shape in (
        rf"(?:(.*?){_APART}+)?(?:{{}})s?{_APART}*",
        rf"(?:{{}})s?{_APART}+(.*?){_APART}*",
    )
    for level, names in _LEVEL_NAMES.items()
]
MAX_PHONE_S = 0.25


def person_and_level(name: str) -> tuple[str, Level]:
    """Split a name such as `Ann - words` or `words@Ann`. A bare `words` names nobody."""
    name = name.strip()
    for level, pattern in _PATTERNS:
        if match := pattern.fullmatch(name):
            return match[1] or "", level
    return name, Level.PHONES if name.lower().endswith("phones") else Level.UNNAMED


class _Choice(NamedTuple):
    speaker: str
    level: Level
    tier: Tier
    is_anonymous: bool
    """Its name says only what it holds, such as `words`."""


def _is_on_the_phone(tier: Tier) -> bool:
    """Tell a person whose tier is called `phone` from phones, which are short."""
    lengths_s = [entry.end - entry.start for entry in tier.entries if entry.is_timed]
    return not tier.name.lower().endswith("phones") and median(lengths_s or [0]) > MAX_PHONE_S


def _choose(tiers: Sequence[Tier], left_out: list[str]) -> list[_Choice]:
    """Return the best tier of each person. Tiers whose loss may surprise go to `left_out`."""
    people: dict[str, list[tuple[Level, Tier]]] = defaultdict(list)
    for tier in tiers:
        person, level = person_and_level(tier.name)
        if tier.entries:
            people[tier.person or person].append((level, tier))
    chosen = []
    for person, own in people.items():
        best = min(level for level, _ in own)
        left_out += [tier.name for level, tier in own if level == Level.NOTES]
        equals = [tier for level, tier in own if level == best]
        if best == Level.PHONES and _is_on_the_phone(equals[0]):
            person, best = equals[0].name, Level.UNNAMED
        if best >= Level.PHONES:
            continue
        # Tiers of one name are Praat's for each channel; of several, one person's.
        if equals[0].person or len({tier.name for tier in equals}) > 1:
            left_out += [tier.name for tier in equals[1:]]
            equals = equals[:1]
        for number, tier in enumerate(equals, 1):
            name = person or tier.name.strip()
            chosen.append(
                _Choice(f"{name} {number}" if equals[1:] else name, best, tier, not person)
            )
    return chosen


def _by_labels(named: _Choice, anonymous: Sequence[_Choice]) -> _Choice | None:
    """Return the tier to read, with its speakers set, if the named one's labels are speakers."""
    turns = named.tier
    if named.level != Level.UNNAMED or turns.person or not take_labels_as_names(turns.entries):
        return None
    if not anonymous:
        return named
    inherit_voices(anonymous[0].tier.entries, turns.entries)
    return anonymous[0]


def draft_of_tiers(tiers: Sequence[Tier]) -> Draft:
    """Name each entry's speaker, by its tier or, where one tier holds everyone, by its label."""
    left_out: list[str] = []
    chosen = _choose(tiers, left_out)
    named = [choice for choice in chosen if not choice.is_anonymous]
    anonymous = [choice for choice in chosen if choice.is_anonymous]
    if len(named) == 1 and (labelled := _by_labels(named[0], anonymous)):
        chosen = [labelled]
    else:
        # Beside people's own tiers, one such as `words` is a second view of their speech.
        left_out += [choice.tier.name for choice in anonymous if named]
        chosen = named or anonymous
        for choice in chosen:
            for entry in choice.tier.entries:
                entry.speaker = choice.speaker
    return Draft(
        [entry for choice in chosen for entry in choice.tier.entries],
        warnings=[f"the tier {name!r} was not taken for a speaker" for name in left_out],
        are_words=all(choice.level == Level.WORDS for choice in chosen),
    )
