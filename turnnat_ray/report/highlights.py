"""The content of `highlights.json`: the few recordings that a scoring run shows in detail."""

from typing import Literal, NamedTuple

from pydantic import Field

from turnnat_ray import migrations
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.io.documents import CompactDocument, Document
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.measures.faults import ALL_KINDS
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.moments import FAULT_NAMES, TIMING_FINDINGS, Moment
from turnnat_ray.scoring.timeline import Caption, StageMark
from turnnat_ray.summary.priorities import Priority
from turnnat_ray.summary.trend import Trend

HIGHLIGHTS_FILE = "highlights.json"
MAX_LISTED_PROBLEMS = 200
BIN_S = 0.2
N_BINS = 21
NOTE_LABELS = {
    "unscored_reason": "Not scored",
    "breakdown": "No whole conversation",
    "withheld": "Withheld",
    "warnings": "Warning",
}
"""By column of `segment_scores`."""
AGENT_COLUMNS = {f"agent.{one.name}": one for one in (USUAL_GAP, ALL_KINDS.rate, COST_PER_TURN)}
"""The agent's figures in the list of recordings, by their keys among a recording's scores."""


class Timeline(Document):
    """Who speaks when, and the model's NLL, from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    judged_from_s: float
    speech_frames: list[list[int]]
    """Per channel, the start and the end of each run of speech, in turn."""
    phrases: list[Caption] = Field(default_factory=list)
    stages: list[StageMark] = Field(default_factory=list)
    curve_hz: float
    curve: list[int]
    """In steps of `curve_step` nats, or `no_value`."""
    curve_step: float
    no_value: int


class ScoredClip(Document):
    """One recording, or one clip of a pair."""

    id: str
    scores: Row
    """By column of `segment_scores`."""
    speakers: list[str]
    timeline: Timeline
    audio: AudioReference | None
    group: str | None = None
    n_faults: int | None = None
    """None if it has no agent."""
    moments: list[Moment]
    """All its moments, or the worst few of each kind."""

    @property
    def worst_moments(self) -> list[Moment]:
        """Its agent's faults or, without an agent, the findings of its timing, the worst first."""
        kinds = TIMING_FINDINGS if self.n_faults is None else FAULT_NAMES
        own = (one for one in self.moments if one.kind in kinds)
        return sorted(own, key=lambda one: (-one.severity, one.start_s - one.end_s))


class ScoredPair(Document):
    """A pair, and the reason that it is shown."""

    id: str
    edit_type: str
    role: str
    edit_span_s: tuple[float, float] | None
    """In the edited clip."""
    growth_s: float | None = None
    """How much time the edit put in, if the clips' lengths do not tell."""
    clips: tuple[ScoredClip, ScoredClip]
    """The natural one first."""


class Note(Document):
    """What is wrong with a recording."""

    id: str
    text: str


class Notes(Document):
    """The first few of `n` notes of one kind."""

    n: int
    rows: list[Note]


class GapCounts(Document):
    """Histograms of reply gaps."""

    human: list[int]
    groups: dict[str, dict[str, list[int]]]
    """By group, then by speaker."""


class ListedRecording(NamedTuple):
    """A row of the report's list."""

    id: str
    group: str
    scores: Row
    has_agent: bool
    n_moments: int | None
    """Faults where it has an agent, and else findings; None if nothing was judged."""
    worst: str
    worst_severity: float | None


class MomentCount(NamedTuple):
    """How many moments of a sort the whole run has."""

    kind: str
    speaker: str
    group: str
    n: int


class RunIndex(Document):
    """What a report searches and filters. Of a large run, the lists hold only the worst."""

    recordings: list[ListedRecording] = Field(default_factory=list)
    moments: list[Moment] = Field(default_factory=list)
    """In the order of `across_kinds`."""
    counts: list[MomentCount] = Field(default_factory=list)
    """These cover the whole run."""
    by_channel: bool = False
    """Whether there are too many speakers to go by their names."""
    audio: dict[str, AudioReference] = Field(default_factory=dict)
    """By recording."""
    is_partial: bool = False
    """Whether it has the moments of only some recordings, and so may lack the run's worst."""


class Highlights(CompactDocument):
    """All that a report needs beside the run's metrics."""

    upgrade = staticmethod(migrations.highlights)

    format_version: Literal[2]

    recordings: list[ScoredClip]
    pairs: list[ScoredPair]
    notes: dict[str, Notes]
    gaps: GapCounts
    without_turn_surprise: dict[str, int] = Field(default_factory=dict)
    """How many scored clips lack it, by reason."""
    index: RunIndex
    """It is empty for pairs."""
    trends: list[Trend] = Field(default_factory=list)
    priorities: list[Priority] = Field(default_factory=list)
    """An agent's kinds of fault, the costliest first."""
    agent_settings: dict[str, bool | float] = Field(default_factory=dict)
    """Those that most of the agent's logs agree on."""
