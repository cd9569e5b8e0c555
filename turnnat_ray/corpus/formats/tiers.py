"""Praat's TextGrid and ELAN's files, and which of their tiers are people."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from statistics import median
from typing import Any, NamedTuple

from turnnat_ray.corpus.formats.draft import (
    Draft,
    RawSpan,
    end_of,
    inherit_voices,
    seconds,
    take_labels_as_names,
)
from turnnat_ray.errors import InputError, shown_cell
from turnnat_ray.patterns import regex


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
    entries: list[RawSpan]
    person: str = ""
    """The speaker, if the file names one apart from the tier's name."""


_LEVEL_NAMES = {
    Level.WORDS: "word",
    Level.UTTERANCES: "utterance|utt|sentence|phrase|ipu|transcript|transcription|text|tx|speech",
    Level.PHONES: "phone|phoneme|syllable",
    Level.NOTES: "comment|note|remark|translation|gloss|event|noise|topic|gesture|gaze|fault",
}
_APART = r"[\s_\-.:/@\[\]()]"
_PATTERNS = [
    (level, regex(shape.format(names), re.IGNORECASE))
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
    """Tell by its long intervals that a tier named `phone` holds a caller, not speech sounds."""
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


CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
_TOKEN = regex(r'"((?:[^"]|"")*)"|!.*|([^\s"!]+)')
_EXPONENT = regex(r"^([ \t]*(?:\w+ ?= ?)?)(-?[\d.]+[eE][-+]?\d+)[ \t]*$", re.MULTILINE)
_STATED_SIZE = regex(r'(?:intervals: size =|"IntervalTier"\n".*"\n.*\n.*\n)\s*(\d+)')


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
            RawSpan(seconds(start), seconds(end), "" if text == "sounding" else text, number=number)
            for number, (start, end, label) in enumerate(intervals, 1)
            if (text := label.strip()).lower() not in silences
        ],
    )


def read_textgrid(text: str, name: str) -> Draft:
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


_TIME = r"\d+(?::\d\d:\d\d)?(?:\.\d+)?"
# The tier, perhaps its participant, and then each of begin, end and duration in up to three forms.
ELAN_EXPORT_LINE = regex(rf"([^\t]+)\t(?:(?!{_TIME}\t)([^\t]*)\t)?((?:{_TIME}\t){{2,9}})(.*)")


def read_elan(text: str, name: str) -> Draft:
    """Read the independent tiers, or in their place the words that are aligned under them."""
    from xml.etree import ElementTree

    if "<!DOCTYPE" in text:  # Only there can entities be declared, and ELAN writes none.
        raise InputError(f"{name} declares a document type; save it again from ELAN")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{name} is not an ELAN file ({error})") from None
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"{name} is not an ELAN file: its root is <{root.tag}>")
    # The annotations' clock starts this far into the media.
    media = sorted(
        root.iter("MEDIA_DESCRIPTOR"), key=lambda m: "audio" not in m.get("MIME_TYPE", "")
    )
    origin_s = seconds(media[0].get("TIME_ORIGIN", 0) if media else 0, 1000)
    if not isinstance(origin_s, float):
        raise InputError(f"{name}: TIME_ORIGIN must be milliseconds, not {shown_cell(origin_s)}")
    times = {
        slot.get("TIME_SLOT_ID"): end_of(origin_s, seconds(slot.get("TIME_VALUE"), 1000))
        for slot in root.iter("TIME_SLOT")
    }
    tiers: dict[str, Tier] = {}
    for element in sorted(root.iter("TIER"), key=lambda tier: "PARENT_REF" in tier.attrib):
        entries = [
            RawSpan(
                times.get(annotation.get("TIME_SLOT_REF1")),
                times.get(annotation.get("TIME_SLOT_REF2")),
                annotation.findtext("ANNOTATION_VALUE", "").strip(),
                number=number,
            )
            for number, annotation in enumerate(element.iter("ALIGNABLE_ANNOTATION"), 1)
        ]
        tier = Tier(element.get("TIER_ID", ""), entries, element.get("PARTICIPANT", "").strip())
        if "PARENT_REF" not in element.attrib:
            tiers[tier.name] = tier
        elif (
            (parent := tiers.get(element.attrib["PARENT_REF"]))
            and person_and_level(tier.name)[1] == Level.WORDS
            and all(entry.is_timed for entry in entries)
        ):
            person = parent.person or person_and_level(parent.name)[0] or parent.name
            tiers[parent.name] = parent._replace(person=person)
            tiers[tier.name] = tier._replace(person=person)
    draft = draft_of_tiers(list(tiers.values()))
    draft.place, draft.is_unit_certain = "annotation", True
    return draft


def read_elan_export(text: str, name: str) -> Draft:
    """Read lines like the first, which matches `ELAN_EXPORT_LINE`."""
    tiers: dict[str, Tier] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        match = ELAN_EXPORT_LINE.fullmatch(f"{line}\t")
        begin, *others = match[3].split() if match else [""]
        ends = [
            time for time in others if (":" in time, "." in time) == (":" in begin, "." in begin)
        ]
        if not match or not others:
            raise InputError(f"{name}, line {number}: expected a tier, a begin and an end time")
        tier = tiers.setdefault(match[1], Tier(match[1], [], (match[2] or "").strip()))
        label = match[4].split("\t")[0].strip()
        end = (ends or others)[0] if len(others) > 2 else others[0]
        tier.entries.append(RawSpan(seconds(begin), seconds(end), label, number=number))
    draft = draft_of_tiers(list(tiers.values()))
    draft.place = "line"
    return draft
