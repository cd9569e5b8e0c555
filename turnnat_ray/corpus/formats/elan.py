"""ELAN's own file, and its export as tab-delimited text without a header."""

import re

from turnnat_ray.corpus.formats.draft import Draft, Entry, end_of, seconds
from turnnat_ray.corpus.formats.tiers import Level, Tier, draft_of_tiers, person_and_level
from turnnat_ray.errors import InputError, shown_cell

_TIME = r"\d+(?::\d\d:\d\d)?(?:\.\d+)?"
# The tier, perhaps its participant, and then each of begin, end and duration in up to three forms.
EXPORT_LINE = re.compile(rf"([^\t]+)\t(?:(?!{_TIME}\t)([^\t]*)\t)?((?:{_TIME}\t){{2,9}})(.*)")


def read(text: str, name: str) -> Draft:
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
            Entry(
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


def read_export(text: str, name: str) -> Draft:
    """Read lines like the first, which matches `EXPORT_LINE`."""
    tiers: dict[str, Tier] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        match = EXPORT_LINE.fullmatch(f"{line}\t")
        begin, *others = match[3].split() if match else [""]
        ends = [
            time for time in others if (":" in time, "." in time) == (":" in begin, "." in begin)
        ]
        if not match or not others:
            raise InputError(f"{name}, line {number}: expected a tier, a begin and an end time")
        tier = tiers.setdefault(match[1], Tier(match[1], [], (match[2] or "").strip()))
        label = match[4].split("\t")[0].strip()
        end = (ends or others)[0] if len(others) > 2 else others[0]
        tier.entries.append(Entry(seconds(begin), seconds(end), label, number=number))
    draft = draft_of_tiers(list(tiers.values()))
    draft.place = "line"
    return draft
