"""The content of `highlights.json`: the few recordings that a scoring run shows in detail."""

import json

from pydantic import Field

from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row
from turnnat_ray.report.index import RunIndex
from turnnat_ray.report.moments import Moment
from turnnat_ray.scoring.timeline import Phrase
from turnnat_ray.scoring.trend import Trend

HIGHLIGHTS_FILE = "highlights.json"
MAX_LISTED_PROBLEMS = 200
NOTE_LABELS = {
    "unscored_reason": "Not scored",
    "breakdown": "No whole conversation",
    "withheld": "Withheld",
    "warnings": "Warning",
}
"""By column of `segment_scores`."""


class Timeline(Document):
    """Who speaks when, and the model's NLL, from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    judged_from_s: float
    speech_frames: list[list[int]]
    """Per channel, the start and the end of each run of speech, in turn."""
    phrases: list[Phrase] = Field(default_factory=list)
    curve_hz: float
    curve: list[int]
    """In steps of `curve_step` nats, or `no_value`."""
    curve_step: float
    no_value: int
    worst_moments: list[str]
    worst_quotes: list[str] = Field(default_factory=list)
    """What is said at each of those."""
    worst_event: str | None = None
    """The first moment, without its comparison with the norms."""


class Finding(Document):
    """An event that is worth a listen."""

    kind: str
    channel: int
    start_time: float
    end_time: float
    finding: str
    quotes: list[tuple[int, str]]
    """The channel and the words that lead up to it, and that follow."""
    severity: float = 0


class ScoredClip(Document):
    """One recording, or one clip of a pair."""

    id: str
    scores: Row
    """By column of `segment_scores`."""
    speakers: list[str]
    timeline: Timeline
    findings: list[Finding]
    """The worst first."""
    word_findings: list[Finding] = Field(default_factory=list)
    audio: AudioReference | None
    group: str | None = None
    n_faults: int | None = None
    """Where there is an agent, its faults take the place of the findings."""
    moments: list[Moment] | None = None
    """All of a recording's, or its worst few of each kind; None in a pair."""


class ScoredPair(Document):
    """A pair, and the reason that it is shown."""

    id: str
    edit_type: str
    role: str
    edit_span_s: tuple[float, float] | None
    clips: tuple[ScoredClip, ScoredClip]
    """The natural one first."""


class Note(Document):
    """What is wrong with a recording."""

    id: str
    text: str
    quote: str = ""


class Notes(Document):
    """The first few of `n` notes of one kind."""

    n: int
    rows: list[Note]


class GapCounts(Document):
    """Histograms of reply gaps."""

    human: list[int]
    groups: dict[str, dict[str, list[int]]]
    """By group, then by speaker."""


class Highlights(Document):
    """All that a report needs beside the run's metrics."""

    recordings: list[ScoredClip]
    pairs: list[ScoredPair]
    notes: dict[str, Notes]
    gaps: GapCounts
    worst_faults: list[Note] = Field(default_factory=list)
    """One of each kind that occurs, the worst first."""
    word_findings: list[Note] = Field(default_factory=list)
    """The few worst."""
    without_turn_surprise: dict[str, int] = Field(default_factory=dict)
    """How many scored clips lack it, by reason."""
    index: RunIndex | None = None
    """None for pairs."""
    trends: list[Trend] = Field(default_factory=list)

    def write(self, location: str) -> None:
        """Write it on one line, as its curves would take one for each number."""
        storage.write_bytes(location, json.dumps(self.to_json()).encode())
