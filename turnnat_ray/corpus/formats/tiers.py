"""Which tiers of a Praat or ELAN file are people, and which of a person's tiers is read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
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
    (level, re.compile(pattern, re.IGNORECASE))
    for shape in (
        rf"(?:(.*?){_APART}+)?(?:{{}})s?{_APART}*",
        rf"(?:{{}})s?{_APART}+(.*?){_APART}*",
    )
    for level, names in _LEVEL_NAMES.items()
    for pattern in [shape.format(names)]
]
_SPEAKER_TIER = re.compile(r"speakers?|spk|who|turns?|diari[sz]ation", re.IGNORECASE)


def person_and_level(name: str) -> tuple[str, Level]:
    """Split a name such as `Ann - words` or `words@Ann`. A bare `words` names nobody."""
    name = name.strip()
    for level, pattern in _PATTERNS:
        if match := pattern.fullmatch(name):
            return match[1] or "", level
    return name, Level.PHONES if name.lower().endswith("phones") else Level.UNNAMED


def _chosen(tiers: Sequence[Tier]) -> tuple[list[tuple[str, Level, Tier]], list[str]]:
    """Return the tier to read for each person, and the names of tiers whose loss may surprise."""
    people: dict[str, list[tuple[Level, Tier]]] = defaultdict(list)
    for tier in tiers:
        person, level = person_and_level(tier.name)
        if tier.entries:
            people[tier.person or person].append((level, tier))
    chosen, left_out = [], []
    for person, own in people.items():
        best = min(level for level, _ in own)
        left_out += [tier.name for level, tier in own if level == Level.NOTES]
        equals = [tier for level, tier in own if level == best]
        # With no other tier beside it, `phone` is someone on the telephone.
        if best == Level.PHONES and equals[0].name.lower().endswith("phone"):
            person, best = equals[0].name, Level.UNNAMED
        if best >= Level.PHONES:
            continue
        if equals[0].person or len({tier.name for tier in equals}) > 1:
            left_out += [tier.name for tier in equals[1:]]
            equals = equals[:1]
        for number, tier in enumerate(equals, 1):
            name = person or tier.name.strip()
            chosen.append((f"{name} {number}" if equals[1:] else name, best, tier))
    return chosen, left_out


def draft_of_tiers(tiers: Sequence[Tier]) -> Draft:
    """Name each entry's speaker, by its tier or, where one tier holds everyone, by its label."""
    chosen, left_out = _chosen(tiers)
    warnings = [f"the tier {name!r} was left out, as it is no speaker's own" for name in left_out]
    are_words = bool(chosen) and all(level == Level.WORDS for _, level, _ in chosen)
    owned = [(level, tier) for _, level, tier in chosen if person_and_level(tier.name)[0]]
    if len(owned) == 1 and not owned[0][1].person and owned[0][0] == Level.UNNAMED:
        turns = owned[0][1]
        may_hold_names = len(chosen) == 1 or _SPEAKER_TIER.fullmatch(turns.name.strip())
        if may_hold_names and take_labels_as_names(turns.entries):
            texts = [(level, tier) for _, level, tier in chosen if tier is not turns]
            if not texts:
                return Draft(turns.entries, warnings=warnings)
            level, tier = texts[0]
            inherit_voices(tier.entries, turns.entries)
            return Draft(tier.entries, warnings=warnings, are_words=level == Level.WORDS)
    for name, _, tier in chosen:
        for entry in tier.entries:
            entry.speaker = name
    entries = [entry for _, _, tier in chosen for entry in tier.entries]
    return Draft(entries, warnings=warnings, are_words=are_words)
