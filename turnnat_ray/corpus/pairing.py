"""Choosing the two speakers of a conversation among the names and channels that a file lists."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnnat_ray.corpus.formats.draft import Span, Transcript
from turnnat_ray.corpus.speakers import GivenSpeaker, is_anonymous, place_of
from turnnat_ray.errors import InputError, listed
from turnnat_ray.settings import name_key

MAX_STRAY_SHARE = 0.05
"""A third speaker with at most this share of all speech is taken for a diariser's slip."""
MAX_STRAY_OF_SECOND = 0.25
MAX_UNLABELLED_SHARE = 0.2

Label = tuple[str, int | None]
"""A span's speaker and channel."""
USUAL_NAME_WORDS = 3
"""A column whose cells mostly have more words than this holds speech, and not names."""


class Pairing(NamedTuple):
    """Which labels are channel 0 and which channel 1. Any others are somebody else's."""

    channel_of: dict[Label, int]
    names: tuple[str, ...]
    """The names by channel; blank for a speaker who never speaks."""
    has_channels: bool
    """Whether the file says which is channel 0, or they are only sorted by name."""
    warnings: tuple[str, ...]


class _Voice(NamedTuple):
    name: str
    labels: list[Label]
    speech_s: float


def seconds_by_label(spans: Sequence[Span]) -> dict[Label, float]:
    """Return how long each combination of speaker and channel speaks."""
    seconds: dict[Label, float] = {}
    for start_s, end_s, _, speaker, channel, _ in spans:
        seconds[speaker, channel] = seconds.get((speaker, channel), 0) + end_s - start_s
    return seconds


def _by_name(seconds: dict[Label, float]) -> list[_Voice]:
    labels: dict[str, list[Label]] = {}
    for label in seconds:
        if label[0]:
            labels.setdefault(name_key(label[0]), []).append(label)
    return [_Voice(own[0][0], own, sum(map(seconds.__getitem__, own))) for own in labels.values()]


def _by_channel(seconds: dict[Label, float]) -> list[_Voice]:
    """Return a voice for each channel, named after its main speaker if that name is on no other."""
    channels = sorted({channel for _, channel in seconds if channel is not None})
    labels = [[label for label in seconds if label[1] == channel] for channel in channels]
    names = [max(own, key=seconds.__getitem__)[0] for own in labels]
    n_named = Counter(map(name_key, names))
    return [
        _Voice(
            name if name and n_named[name_key(name)] == 1 else str(channel),
            own,
            sum(map(seconds.__getitem__, own)),
        )
        for channel, own, name in zip(channels, labels, names, strict=True)
    ]


def _picked(voices: Sequence[_Voice], given: Sequence[GivenSpeaker]) -> list[_Voice]:
    places = {place_of(one, [voice.name for voice in voices]) for one in given}
    return [voices[place] for place in places if place is not None]


def _voices(seconds: dict[Label, float], given: Sequence[GivenSpeaker]) -> list[_Voice]:
    """Return the voices by channel if channels tell them apart, unless names do so more surely."""
    named, by_channel = _by_name(seconds), _by_channel(seconds)
    are_names = not any(is_anonymous(voice.name) for voice in named)
    if len(named) > 2 and len(_picked(named, given)) == 2:
        return named
    if len(named) == 2 and are_names and all(speaker for speaker, _ in seconds):
        return named
    return by_channel if len(by_channel) >= 2 or not named else named


def _chosen(where: str, voices: list[_Voice], given: Sequence[GivenSpeaker]) -> list[_Voice]:
    if len(voices) <= 2:
        return voices
    if len(picked := _picked(voices, given)) == 2:
        return picked
    first, second, *strays = sorted(voices, key=lambda voice: -voice.speech_s)
    stray_s, all_s = (sum(voice.speech_s for voice in some) for some in (strays, voices))
    is_sliver = stray_s <= min(MAX_STRAY_SHARE * all_s, MAX_STRAY_OF_SECOND * second.speech_s)
    if is_sliver and not any(voice in strays for voice in picked):
        return [first, second]
    raise InputError(
        f"{where} has {len(voices)} speaker(s) ({listed(_names_in_order(voices))}), and "
        f"turn-taking needs exactly two; pick them, as in --speakers '{first.name},{second.name}'"
    )


def _names_in_order(voices: Sequence[_Voice]) -> list[str]:
    return sorted((voice.name for voice in voices), key=lambda name: (name.casefold(), name))


def _own_channel(voice: _Voice) -> int | None:
    channels = {channel for _, channel in voice.labels}
    if channels == {None} and voice.name.isdecimal():
        return int(voice.name)
    return channels.pop() if len(channels) == 1 else None


def _in_order(two: Sequence[_Voice]) -> tuple[list[_Voice | None], bool]:
    channels = [*map(_own_channel, two)]
    if None not in channels and channels[0] != channels[1]:
        return [*sorted(two, key=lambda voice: _own_channel(voice) or 0)], True
    return [*sorted(two, key=lambda voice: _names_in_order(two).index(voice.name))], False


def _with_silent_partner(
    where: str, voices: Sequence[_Voice], given: Sequence[GivenSpeaker], is_clip: bool
) -> list[_Voice | None]:
    """Give a lone speaker a channel where that is certain, as in a call that was never answered."""
    if not voices and is_clip:
        return [None, None]
    for voice in voices:
        channel = _own_channel(voice)
        if channel not in (0, 1) or not (is_clip or voice.name.isdecimal()):
            named = [n for n, one in enumerate(given) if place_of(one, [voice.name]) is not None]
            channel = named[0] if len(named) == 1 else None
        if channel is not None:
            return [voice, None] if channel == 0 else [None, voice]
    raise InputError(
        f"{where} has {len(voices)} speaker(s) "
        f"({listed(_names_in_order(voices)) or 'no speech is marked'}), "
        "and turn-taking needs exactly two"
    )


def _warnings(
    two: Sequence[_Voice], voices: Sequence[_Voice], unlabelled_s: float
) -> Iterator[str]:
    if others := [voice for voice in voices if voice not in two]:
        others_s = sum(voice.speech_s for voice in others)
        yield f"{others_s:.1f} s of speech by {listed(_names_in_order(others))} were left out"
    if unlabelled_s:
        yield f"{unlabelled_s:.1f} s of speech have no speaker, and were left out"
    for voice in two:
        names = {name_key(name): name for name, _ in voice.labels if not is_anonymous(name)}
        if len(sharing := [*filter(None, names.values())]) > 1:
            yield f"{listed(sharing)} share a channel, and count as one speaker"


def pair_up(where: str, transcript: Transcript, given: Sequence[GivenSpeaker]) -> Pairing:
    """Choose two speakers: the only two, those `given`, or all but a stray sliver."""
    seconds = seconds_by_label(transcript.spans)
    n_long = sum(len(name.split()) > USUAL_NAME_WORDS for name, _ in seconds)
    if n_long > max(2, len(transcript.spans) / 2):
        # No message may list them, since `--no-quotes` keeps all words out of the results.
        raise InputError(
            f"{where} has sentences in place of its speakers' names; check its columns"
        )
    voices = _voices(seconds, given)
    labelled = {label for voice in voices for label in voice.labels}
    unlabelled_s = sum(own_s for label, own_s in seconds.items() if label not in labelled)
    if unlabelled_s > MAX_UNLABELLED_SHARE * sum(seconds.values()):
        raise InputError(
            f"{where}: {unlabelled_s / sum(seconds.values()):.0%} of its speech needs a channel "
            "or a speaker; transcribe it with speaker labels (diarisation)"
        )
    two = _chosen(where, voices, given)
    if len(two) == 2:
        by_channel, has_channels = _in_order(two)
    else:
        is_clip = transcript.duration_s is not None
        by_channel, has_channels = _with_silent_partner(where, two, given, is_clip), True
    return Pairing(
        {label: c for c, voice in enumerate(by_channel) if voice for label in voice.labels},
        tuple(voice.name if voice else "" for voice in by_channel),
        has_channels,
        tuple(_warnings(two, voices, unlabelled_s)),
    )
