"""A call: one recording's speech, speakers, words and scored region, from one loader."""

import math
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.draft import UnknownFormatError
from turnnat_ray.corpus.logs.finding import log_file, named_logs, read_log
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import (
    AGENT,
    CHANNEL_NAMES,
    SPEAKERS_COLUMN,
    SWAPPED_SIDES,
    USER,
    resolve_speakers,
)
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_number
from turnnat_ray.measure import clock
from turnnat_ray.settings import name_key
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.floor.marks import FaultMark
from turnnat_ray.timing.line_ends import MisfitError
from turnnat_ray.timing.logged.agent_log import AgentLog
from turnnat_ray.timing.logged.joined import JoinedLog, join
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.turns import Floor
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speakers import first_turns
from turnnat_ray.vad.speech import Speech, distrust
from turnnat_ray.voices.settings import MonoSettings

SCORE_FROM_COLUMN, SCORE_UNTIL_COLUMN = "score_from_s", "score_until_s"


class Basis(Flag):
    """What must be known of a call for a figure to be right."""

    NOTHING = 0
    EDGES = auto()
    """When each speaker starts and stops, where they speak alone."""
    OVERLAP = auto()
    """Who makes a sound while the other speaks."""
    MODEL = auto()
    """Two channels as the published method takes them."""
    TIMING = EDGES | OVERLAP


MONO = (
    "it is mono, so figures that need both voices at once are missing (overlaps, backchannels, "
    "the faults of both speaking, and the scores); record each speaker on a channel for those"
)
DOUBLED = (
    "it is mono and was doubled, which gives no figure but DialogNLL; "
    "leave out --allow-mono to have its speakers found"
)
SWAPPED = (
    "its voices have the other roles in the run's other calls, so its sides seem to be swapped; "
    "correct its speakers in the manifest, or let --agent auto turn round the fewer calls"
)
TURNED = "its sides were turned round, as its voices have the other roles in most calls"


@dataclass(frozen=True)
class Call:
    """Who speaks when, who they are, what they say, and from when it counts."""

    speech: Speech
    speakers: Sequence[str] = CHANNEL_NAMES
    """Their names, by channel."""
    score_from_s: float = 0
    """What comes before this is a prompt: it is context, and enters no figure."""
    agent: int | None = None
    """The channel of a voice agent, whose faults are then found."""
    words: Segments | None = None
    """All that is said, if that is known. Any words that are shown come from `quotable`."""
    own_names: Sequence[str] = ()
    """What the recording's files call the speakers, by channel."""
    transcript_error: str | None = None
    """Why a transcript that lies beside the audio could not be read."""
    file_warnings: tuple[str, ...] = ()
    """What is amiss with the transcript or the log, or why Whisper could not hear the call."""
    is_transcribed: bool = False
    """Whether Whisper heard all of it, in place of any transcript."""
    language: str | None = None
    """A code such as `en`, if it was stated or Whisper detected it."""
    excerpts: Segments | None = None
    """What Whisper heard around the faults or findings, which serves only for quotes."""
    may_quote: bool = True
    score_until_s: float = math.inf
    """What comes after this enters no figure."""
    redactions_ms: Sequence[tuple[int, int]] = ()
    """The stretches that were silenced, in which either may have spoken."""
    log: JoinedLog | None = None
    """The agent's own account of the call."""
    marks: Sequence[FaultMark] = ()

    @property
    def quotable(self) -> Segments | None:
        """The only words that may reach an output. With `--no-quotes` there are none."""
        return (self.words or self.excerpts) if self.may_quote else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that a user should know about the audio and the words."""
        return self.speech.warnings + self.found_speakers + self.file_warnings

    @property
    def found_speakers(self) -> tuple[str, ...]:
        """When each speaker of a mono call first speaks, so that a user can check their names."""
        speech = self.speech
        if not (speech.is_diarised and speech.profile) or speech.doubts:
            return ()
        firsts = first_turns(speech.profile.prints[0], speech.activity)
        if max(firsts) == speech.activity.shape[1]:
            return ()
        first, second = (
            f"{name} at {clock(frame / FRAME_HZ)}"
            for name, frame in zip(self.speakers, firsts, strict=True)
        )
        return (f"its speakers were told apart by voice, and first speak: {first}, {second}",)

    @property
    def agent_and_user(self) -> tuple[str, str]:
        """What sentences call the two speakers, where one is an agent."""
        if self.agent is None or tuple(self.speakers) == CHANNEL_NAMES:
            return "the agent", "the user"
        return self.speakers[self.agent], self.speakers[1 - self.agent]

    @cached_property
    def _missing(self) -> tuple[Basis, str | None]:
        speech = self.speech
        lacks_channels = speech.is_mono and not speech.allows_doubling
        of_model = Basis.MODEL if speech.clock_doubts or lacks_channels else Basis.NOTHING
        if speech.doubts:
            return Basis.TIMING | of_model, distrust(speech.doubts)
        if speech.is_mono and speech.annotation:
            return Basis.OVERLAP | of_model, MONO
        if speech.is_mono and not speech.is_taken_on_trust:
            return Basis.TIMING, DOUBLED
        return Basis.NOTHING, None

    @property
    def withheld_reason(self) -> str | None:
        """Why some or all of the call's figures are missing, if any are."""
        return self._missing[1]

    def lacks(self, basis: Basis) -> bool:
        """Tell whether a figure with this basis must be withheld."""
        return self.withheld_reason is not None and bool(self._missing[0] & basis)

    def is_theirs_alone(self, starts_ms: Ints | int, ends_ms: Ints | int) -> Bools:
        """Tell which stretches hold no third speaker, whose turn is no silence of the two."""
        if not (annotation := self.speech.annotation):
            return np.ones(np.shape(starts_ms), bool)
        first, last = annotation.others_ms.T
        return first.searchsorted(ends_ms) <= last.searchsorted(starts_ms, "right")


def _time_s(recording: Recording, column: str, default_s: float) -> float:
    if not (cell := recording.columns.get(column)):
        return default_s
    with suppress(ValueError):
        if 0 <= (time_s := parse_number(cell)) < math.inf:
            return time_s
    raise InputError(f"{column}: {cell!r} is not a time in seconds")


def _redactions_ms(recording: Recording) -> list[tuple[int, int]]:
    if not isinstance(source := recording.source, AudioSource):
        return []
    return [
        (round(1000 * (start_s + source.delays_s[c])), round(1000 * (end_s + source.delays_s[c])))
        for c, start_s, end_s in source.redactions()
    ]


def call_version(recording: Recording) -> list[str | None]:
    """Return what `load_call` goes by beside the recording's files, for a fingerprint."""
    columns = SPEAKERS_COLUMN, SCORE_FROM_COLUMN, SCORE_UNTIL_COLUMN
    return [repr(recording.reading), *map(recording.columns.get, columns)]


def _with_heard_sides(call: Call, agent: int | None) -> Call:
    """Apply what the voices of the whole run say of a call's sides."""
    if agent is None or (agent == SWAPPED_SIDES and call.speech.is_taken_on_trust):
        return call
    if agent == SWAPPED_SIDES:
        doubts = (*call.speech.line_doubts, SWAPPED)
        return replace(call, speech=replace(call.speech, line_doubts=doubts))
    if call.agent is None:
        return replace(call, agent=agent, speakers=_named_by_role(call.speakers, agent))
    warnings = (*call.file_warnings, TURNED)
    return replace(call, agent=agent, speakers=call.speakers[::-1], file_warnings=warnings)


def _named_by_role(speakers: Sequence[str], agent: int) -> Sequence[str]:
    """Call speakers who have no names the agent and the user."""
    if tuple(speakers) != CHANNEL_NAMES:
        return speakers
    return (USER, AGENT) if agent else (AGENT, USER)


def _with_log(call: Call, log: AgentLog) -> Call:
    """Tie a log to a call, and take the agent's channel and the words from it if need be."""
    if call.lacks(Basis.EDGES):
        return call
    joined = join(log, Floor.of(call.speech.turn_edges_ms), call.speech.duration_s, call.agent)
    speakers = call.speakers
    if call.agent is None and joined.channel is not None:
        speakers = _named_by_role(speakers, joined.channel)
    return replace(
        call,
        speakers=speakers,
        agent=joined.channel,
        # A log's words are too loosely timed to leave out those that were redacted.
        words=call.words or (None if call.redactions_ms else joined.words()),
        file_warnings=(*call.file_warnings, *joined.warnings),
        log=joined,
    )


def load_call(
    recording: Recording,
    vad: VadSettings,
    cache_dir: str | None,
    agent: str | None = None,
    score_from_s: float = 0,
    score_until_s: float | None = None,
    mono: MonoSettings | None = None,
) -> Call:
    """Find a recording's speech, read its transcript and its log, and work out who is who.

    `agent` is `--agent`. A manifest's row outranks `score_from_s` and `score_until_s`.
    """
    from_s = _time_s(recording, SCORE_FROM_COLUMN, score_from_s)
    if (until_s := _time_s(recording, SCORE_UNTIL_COLUMN, score_until_s or math.inf)) <= from_s:
        raise InputError(f"scoring would end at {until_s:g} s, and it starts at {from_s:g} s")
    speech = find_speech(recording, vad, cache_dir, mono)
    labels = None if speech.is_diarised else speech.annotation
    transcript, error_text, warnings = labels, None, tuple[str, ...]()
    if not labels:
        try:
            transcript = read_transcript(recording, speech.activity)
            warnings = transcript.warnings if transcript else ()
        except InputError as error:
            # The user asked for this very file. If only its times are off, the audio still counts.
            if recording.reading.transcript_path and not isinstance(error, MisfitError):
                raise
            error_text, warnings = str(error), (f"it was judged without words, as {error}",)

    own_names = transcript.speakers if transcript else ()
    if not labels:
        own_names = recording.reading.file_names or own_names
    has_channels = labels is None or labels.has_channels
    if (file := log_file(recording)) and name_key(agent or "") == AGENT:
        agent = None  # That is the name which the log gives it, if nothing else does.
    names, agent_channel = resolve_speakers(
        recording.given_speakers, own_names, has_channels, agent
    )
    call = Call(
        speech,
        names,
        from_s,
        agent_channel,
        words=transcript if transcript and any(transcript.texts) else None,
        own_names=own_names,
        transcript_error=error_text,
        file_warnings=warnings,
        score_until_s=until_s,
        redactions_ms=_redactions_ms(recording),
        marks=recording.reading.marks,
    )
    call = _with_heard_sides(call, recording.reading.heard_agent)
    if not file:
        return call
    try:
        return _with_log(call, read_log(file))
    except InputError as error:
        if recording.reading.log_path:  # The user asked for this very file.
            raise InputError(f"the log {file} cannot be used: {error}") from None
        if isinstance(error, UnknownFormatError) and not named_logs(recording):
            return call  # It only shares a key with some format of logs.
        unused = f"the log {posixpath.basename(file.member or file.path)} was not used: {error}"
        return replace(call, file_warnings=(*call.file_warnings, unused))
