"""Finding the transcripts beside audio, and putting their words on its channels."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.annotations import annotation_of, read_annotation, transcript_in
from turnnat_ray.corpus.formats.catalog import SUFFIXES, read_vad_spans
from turnnat_ray.corpus.formats.draft import TRANSFER_TARGET, Span, Transcript, UnknownFormatError
from turnnat_ray.corpus.logs.finding import is_json_log, log_file, named_logs
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES, USER, names_by_channel
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.settings import name_key
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.line_ends import with_heard_ends
from turnnat_ray.timing.segments import Segments

NOBODY = -1
CLEAR_SHARE = 0.75


def _annotation(
    spans: Sequence[Span], channels: Sequence[int], source: AudioSource, warnings: Sequence[str]
) -> Segments | None:
    """Shift the spans with their tracks, and name each channel after whoever has it alone."""
    rows, targets_ms, delays_s = [], [], source.delays_s
    seconds: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
    for span, channel in zip(spans, channels, strict=True):
        if channel != NOBODY:
            delay_s = delays_s[channel]
            rows.append((channel, span.start_s + delay_s, span.end_s + delay_s, span.text))
            if span.speaker == TRANSFER_TARGET:
                targets_ms.append(round(1000 * (span.start_s + delay_s)))
            else:
                seconds[channel][span.speaker] += span.end_s - span.start_s  # type: ignore[assignment]
    names = tuple(
        next((name for name, own_s in own.items() if own_s > CLEAR_SHARE * own.total()), "")
        for own in seconds
    )
    speakers = names if len(set(map(name_key, names))) == 2 else ()
    if not rows:
        return None
    transfer_ms = min(targets_ms, default=None)
    return replace(
        Segments.of(rows), speakers=speakers, transfer_ms=transfer_ms, warnings=(*warnings,)
    )


def one_per_speaker(
    transcripts: Sequence[Transcript | None], source: AudioSource
) -> Segments | None:
    """Join the transcripts of two speakers' own files."""
    found = [(channel, one) for channel, one in enumerate(transcripts) if one]
    return _annotation(
        [span for _, one in found for span in one.spans],
        [channel for channel, one in found for _ in one.spans],
        source,
        [warning for _, one in found for warning in one.warnings],
    )


def _frames_spoken(spans: Sequence[Span], source: AudioSource, activity: Bools) -> Ints:
    """Return [2, spans]: for how long each channel speaks in each."""
    times_s = np.array([span[:2] for span in spans]) + np.reshape(source.delays_s, (2, 1, 1))
    bounds = np.minimum((times_s * FRAME_HZ).astype(np.int64) + np.arange(2), activity.shape[1])
    totals = np.pad(np.cumsum(activity, axis=1), ((0, 0), (1, 0)))
    return np.stack([np.diff(totals[c, bounds[c]])[:, 0] for c in (0, 1)])


def _heard_channels(transcript: Transcript, source: AudioSource, activity: Bools) -> Ints:
    """Give each span the channel that clearly speaks under its label, or else in the span."""
    spoken = _frames_spoken(spans := transcript.spans, source, activity)
    lead = spoken[1] - spoken[0]
    channels = np.where(lead == 0, NOBODY, lead > 0)
    labels = np.array([f"{span.channel} {name_key(span.speaker)}" for span in spans])
    if len(distinct := set(labels.tolist())) == 2 and not transcript.has_ends:
        # One line's extent is only a guess, so each label takes a channel as a whole.
        is_first = labels == labels[0]
        return (is_first == (lead[is_first].sum() > lead[~is_first].sum())).astype(np.int64)
    # A lone label may cover both voices, as when a recogniser mixed the channels.
    for label in distinct if len(distinct) > 1 else ():
        own = labels == label
        votes = [np.abs(lead[own & (channels == channel)]).sum() for channel in (0, 1)]
        if max(votes) > CLEAR_SHARE * sum(votes):
            channels[own] = np.argmax(votes)
    return channels


def _stated_channels(spans: Sequence[Span], source: AudioSource) -> Ints:
    stated = {span.channel for span in spans} - {None}
    taken = source.channels or ((1, 2) if stated == {1, 2} else (0, 1))
    if not source.channels and (others := stated - set(taken)):
        raise InputError(f"its transcript has a channel {others.pop()}, and the audio only 0 and 1")
    places: dict[int | None, int] = {channel: place for place, channel in enumerate(taken)}
    return np.array([places.get(span.channel, NOBODY) for span in spans])


def on_channels(
    transcript: Transcript, source: AudioSource, activity: Bools | None
) -> Segments | None:
    """Put a transcript on the audio's channels, by its own numbers or else by who is heard."""
    spans, warnings = transcript.spans, list(transcript.warnings)
    channels = _stated_channels(spans, source)
    n_stated = len({span.channel for span in spans} - {None})
    if activity is not None:
        heard = _heard_channels(transcript, source, activity)
        are_known = (heard != NOBODY) & (channels != NOBODY)
        n_at_odds = (heard != channels)[are_known].sum()
        if n_stated > 1 and n_at_odds > CLEAR_SHARE * are_known.sum():
            warnings.append("the transcript has the channels the other way round, and was turned")
            channels = np.where(channels == NOBODY, NOBODY, 1 - channels)
        elif n_stated <= 1 and (
            not are_known.any() or n_at_odds > (1 - CLEAR_SHARE) * are_known.sum()
        ):
            channels = heard
        channels = np.where([span.channel is None for span in spans], heard, channels)
    seated = _annotation(spans, channels.tolist(), source, warnings)
    names = {name_key(span.speaker) for span in spans}
    if seated and len(names - {""}) == 2 and not (seated.speakers and all(seated.speakers)):
        misfit = (
            "the transcript's two speakers do not each fit a channel, so their names may be lost; "
            "check that it is this call's, and starts when the audio does"
        )
        return replace(seated, warnings=(*seated.warnings, misfit))
    return seated


_TIME_KEY = re.compile(r'"(start|begin|offset)\w*"\s*:', re.IGNORECASE)
_OWN_KEY = re.compile(r'"(augmentation_type|redacted_segments|participant1_abs|(metadata:)?vad)"')
MIN_TIME_KEYS = 4


def candidate_files(recording: Recording) -> list[list[File]]:
    """Return, for each audio file, those that may hold its transcript, the likeliest first."""
    if not isinstance(source := recording.source, AudioSource):
        return []
    if recording.reading.transcript_path:
        return [[File(recording.reading.transcript_path)]]
    found = []
    for audio, sidecar in zip(source.files, source.sidecars, strict=False):
        stem = storage.with_suffix(audio.member or audio.path, "")
        twins = (
            File(audio.path, stem + suffix) if audio.member else File(stem + suffix, is_guess=True)
            for suffix in SUFFIXES
            if suffix != ".json"
        )
        found.append([file for file in (sidecar, *twins) if file.exists()])
    # The logs of Vapi and Retell are transcripts too, of both speakers.
    log = File(recording.reading.log_path)
    is_transcript = not any(found) and storage.suffix(log.path) == ".json" and log.exists()
    return [[log]] if is_transcript else found


def _label_files(recording: Recording) -> list[File]:
    source = recording.source
    if isinstance(source, AudioSource) and source.member and not recording.reading.transcript_path:
        # The archive's stamp covers its members, and planning opens no recording's file.
        transcripts = source.files
    else:
        transcripts = [file for own in candidate_files(recording) for file in own]
    return [*transcripts, *named_logs(recording)]


def labels_version(recording: Recording) -> list[Any]:
    """Return what must be unchanged for training to reuse a recording's words and speakers."""
    stamps = [[str(file), file.stamp()] for file in _label_files(recording)]
    return [stamps, storage.stated_fields(recording.reading)]


def _is_only_notes(file: File) -> bool:
    """Tell whether a JSON file only describes the call, and is not a transcript in an unknown
    format.
    """
    if storage.suffix(file.member or file.path) != ".json":
        return False
    text = file.read_text()
    return len(_TIME_KEY.findall(text)) < MIN_TIME_KEYS or bool(_OWN_KEY.search(text))


def readable_transcripts(
    recording: Recording, files: list[File]
) -> Iterator[tuple[File, Transcript]]:
    """Yield the files that hold speech, with their transcripts. Then raise for an unknown one."""
    stems = (storage.stem(path) for path in recording.paths)
    names, unknown = (recording.id, *stems), []
    for file in files:
        try:
            if (transcript := transcript_in(file, *names)).spans:
                yield file, transcript
        except UnknownFormatError as error:
            is_named = bool(recording.reading.transcript_path)
            if not is_json_log(file) and (is_named or not _is_only_notes(file)):
                unknown.append(error)
    if unknown:
        raise unknown[0]


def joined_transcripts(
    recording: Recording, transcripts: list[Transcript | None], activity: Bools | None
) -> Segments | None:
    """Put what `transcripts_of` found on the recording's channels."""
    source = recording.source
    if not isinstance(source, AudioSource) or not any(transcripts):
        return None
    if len(transcripts) == 2:
        joined = one_per_speaker(transcripts, source)
    else:
        assert transcripts[0]
        joined = on_channels(transcripts[0], source, activity)
    if not joined or all(one.has_ends for one in transcripts if one):
        return joined
    return None if activity is None else with_heard_ends(joined, activity)


def transcripts_of(recording: Recording) -> list[Transcript | None]:
    """Return what is written beside each of a recording's audio files."""
    return [
        next(readable_transcripts(recording, own), (None, None))[1]
        for own in candidate_files(recording)
    ]


def read_transcript(recording: Recording, activity: Bools | None = None) -> Segments | None:
    """Return the recording's timed words or utterances, on its channels, if it has any.

    Where the file names no channels, its words need `activity`.
    """
    return joined_transcripts(recording, transcripts_of(recording), activity)


def read_labels(recording: Recording) -> Segments | None:
    """Return who speaks when by the transcript alone, for audio that has both in one channel.

    Return None if no file tells speakers apart. Reading the words reports one that is unreadable.
    """
    found: list[tuple[File, Transcript]] = []
    for own in candidate_files(recording):
        with suppress(InputError):
            for one in readable_transcripts(recording, own):
                found.append(one)
    refusals = []
    for file, transcript in found:
        if (
            transcript.has_ends
            and len({(span.speaker, span.channel) for span in transcript.spans}) > 1
        ):
            try:
                labels = annotation_of(str(file), transcript, recording.given_speakers)
            except InputError as error:
                refusals.append(error)
                continue
            if len(set(labels.channels.tolist())) == 2:
                return labels
    if refusals:
        raise refusals[0]
    return None


def read_sidecar_vad(recording: Recording) -> Segments | None:
    """Return the speech spans that the sidecars list under `vad`, if any."""
    sidecars = recording.source.sidecars if isinstance(recording.source, AudioSource) else []
    return joined_transcripts(
        recording, [read_vad_spans(f) if f.exists() else None for f in sidecars], None
    )


def _names(recording: Recording, files: list[File]) -> set[str]:
    source, given = recording.source, recording.given_speakers
    if isinstance(source, TimingSource):
        return {*names_by_channel([], read_annotation(source, given, recording.id).speakers, True)}
    names = set(recording.reading.file_names)
    for file, transcript in readable_transcripts(recording, files):
        names.update(span.speaker for span in transcript.spans)
        with suppress(InputError):  # Only mono audio needs them to be two.
            labels = annotation_of(str(file), transcript, given)
            names.update(names_by_channel([], labels.speakers, True))
    return names


def own_names(recording: Recording, can_read: Callable[[str], bool]) -> set[str] | None:
    """Return every name that a speaker may take from the files; None if they cannot be read."""
    with suppress(InputError):
        files = [file for own in candidate_files(recording) for file in own]
        if all(
            can_read(one.path) and one.exists() for one in (*map(File, recording.paths), *files)
        ):
            roles = {AGENT, USER} if log_file(recording) else set()
            return _names(recording, files) - {"", *CHANNEL_NAMES} | roles
    return None
