"""Each detector's worst cut-offs and longest waits, and the speech around them for the report."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter

import pyarrow as pa
from pydantic import Field

from turnnat_ray.audio.source import open_audio
from turnnat_ray.call import load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.point_table import user_audio
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.policies import Rule, ScoredSilence
from turnnat_ray.errors import InputError
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.scoring.moments import in_turns
from turnnat_ray.scoring.timeline import Caption, captions, speech_frames
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings

EARLY_CUT, LONG_WAIT = "cut-off", "long wait"
MAX_MISTAKES = 100
"""How many mistakes of each kind are listed for a detector."""
MISTAKES = pa.schema(
    {"detector": pa.string(), "kind": pa.string(), "rank": pa.int64(), "id": pa.string()}
    | dict.fromkeys(("time_s", "p_eot", "acted_after_s", "silence_start_s"), pa.float64())
    | dict.fromkeys(("silence_end_s", "turn_s"), pa.float64())
)


def _worst(rows: list[Row], kind: str) -> list[Row]:
    """The worst cut-off came soonest and at the highest score, and the worst wait the reverse."""
    sign = 1 if kind == EARLY_CUT else -1
    rows = sorted(rows, key=lambda row: (sign * row["acted_after_s"], -sign * row["p_eot"]))
    return rows[:MAX_MISTAKES]


class Mistakes:
    """Keeps one detector's worst mistakes under a rule, as the silences pass."""

    def __init__(self, detector: str, rule: Rule) -> None:
        self._detector, self._rule = detector, rule
        self._rows: dict[str, list[Row]] = {EARLY_CUT: [], LONG_WAIT: []}

    def add(self, recording_id: str, point: Point, silence: ScoredSilence) -> None:
        acted_us, start_us = self._rule.acts_after_us(silence), point.silence_start_us or 0
        if silence.is_eot:
            kind, is_mistake = LONG_WAIT, acted_us > (self._rule.delay_us or 0)
        else:
            kind, is_mistake = EARLY_CUT, silence.length_us > acted_us
        if is_mistake:
            asked = zip(silence.asked_us, silence.scores, strict=True)
            row = {
                "id": recording_id,
                "time_s": point.time_us / US_PER_S,
                "p_eot": max((s for at_us, s in asked if at_us <= acted_us), default=0.0),
                "acted_after_s": acted_us / US_PER_S,
                "silence_start_s": start_us / US_PER_S,
                "silence_end_s": (start_us + silence.length_us) / US_PER_S,
                "turn_s": point.turn_us and point.turn_us / US_PER_S,
            }
            self._rows[kind].append(row)
            if len(self._rows[kind]) >= 2 * MAX_MISTAKES:
                self._rows[kind] = _worst(self._rows[kind], kind)

    def merge(self, later: "Mistakes") -> None:
        """Add what another has kept of later recordings."""
        self._rows = {k: _worst(own + later._rows[k], k) for k, own in self._rows.items()}

    def rows(self) -> Iterator[Row]:
        """Yield rows of `MISTAKES`."""
        for kind, own in self._rows.items():
            for rank, row in enumerate(_worst(own, kind), 1):
                yield {"detector": self._detector, "kind": kind, "rank": rank} | row


SHOWN_RECORDINGS = 20


def worst_first(mistakes: Iterable[Row]) -> list[Row]:
    """Order rows of `MISTAKES` so that detectors and kinds take turns, from their worst on."""
    return in_turns(mistakes, itemgetter("detector", "kind"))


def shown_recordings(folder: str, mistakes: Iterable[Row]) -> list[str]:
    """Return the recordings with the detectors' worst mistakes, and else the first ones."""
    batch = next(read_batches(folder, "recordings", ["id"]), None)
    first_ids = batch["id"][:SHOWN_RECORDINGS].to_pylist() if batch else []
    worst_ids = (row["id"] for row in worst_first(mistakes))
    return list(dict.fromkeys([*worst_ids, *first_ids]))[:SHOWN_RECORDINGS]


TIMELINES_FILE = "talks.json"


class SpeechLanes(Document):
    """One recording's speech."""

    lanes: list[tuple[str, list[int]]]
    """By channel: a role, and the frames at which its speech starts and ends, in turn."""
    phrases: list[Caption] = Field(default_factory=list)


class Timelines(Document):
    """The speech of the few recordings that a report shows, without any that cannot be trusted."""

    by_id: dict[str, SpeechLanes] = Field(default_factory=dict)

    @classmethod
    def of(
        cls,
        recordings: Iterable[Recording],
        user_channel: int,
        vad: VadSettings,
        cache_dir: str,
        with_words: bool,
    ) -> "Timelines":
        """Find the recordings' speech, which is cached already where a rule derived the points."""
        by_id = {}
        for recording in recordings:
            with suppress(InputError):
                user = recording.user_channel(user_channel)
                by_id[recording.id] = _lanes(recording, user, vad, cache_dir, with_words)
        return cls(by_id=by_id)


def _lanes(
    recording: Recording, user_channel: int, vad: VadSettings, cache_dir: str, with_words: bool
) -> SpeechLanes:
    with open_audio(source := user_audio(recording)) as audio:
        if audio.is_mono:
            alone = load_speech(replace(recording, source=source), vad, cache_dir)
            own = speech_frames(alone.published_activity, 0, alone.duration_s)[0]
            return SpeechLanes(lanes=[("user", own)])
    call = load_call(recording, vad, cache_dir)
    call.speech.require_two_channels()
    roles = ["partner", "user"] if user_channel else ["user", "partner"]
    frames = speech_frames(call.speech.activity, 0, call.speech.duration_s)
    return SpeechLanes(
        lanes=list(zip(roles, frames, strict=True)),
        phrases=captions(call.words if with_words else None, 0, call.speech.duration_s),
    )
