"""The content of a scoring run's `metrics.json`."""

from abc import abstractmethod
from collections import Counter

import pyarrow as pa
from pydantic import ConfigDict, Field

from turnnat_ray import migrations
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.figures import FigureValues
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.stats import MeanEstimate
from turnnat_ray.summary.comparison import Grouping
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.marks import MarksUsed
from turnnat_ray.summary.pairs import PairSummary
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.timing.norms import BUILT_IN_NORMS, Norms

MAX_ROLE_SETS = 20


class SpeakerRoles(Document):
    """Who was on each channel, and who was the agent, in `n` recordings."""

    names: tuple[str, str]
    """By channel."""
    own_names: tuple[str | None, str | None]
    """What the recordings' files call the speakers."""
    agent: int | None
    n: int


_Cast = tuple[tuple[str, str], tuple[str, str], int | None]


class RoleCounter:
    """Counts the first few different `SpeakerRoles`. A corpus of people has no end of them."""

    def __init__(self) -> None:
        self._seen: Counter[_Cast] = Counter()

    def add(self, speakers: pa.Table) -> None:
        """Take rows of `speaker_scores`, two for each recording."""
        names, own, roles = (speakers[c].to_pylist() for c in ("speaker", "own_name", "role"))
        agents = (int(role != AGENT) if role else None for role in roles[::2])
        two_names, two_own = (zip(one[::2], one[1::2], strict=True) for one in (names, own))
        self._count(Counter(zip(two_names, two_own, agents, strict=True)))

    def _count(self, casts: Counter[_Cast]) -> None:
        for cast, n in casts.items():
            if cast in self._seen or len(self._seen) < MAX_ROLE_SETS:
                self._seen[cast] += n

    def merge(self, later: "RoleCounter") -> None:
        """Add what another has counted of later recordings."""
        self._count(later._seen)

    def casts(self) -> list[SpeakerRoles]:
        """Return those that were counted, the commonest first."""
        return [
            SpeakerRoles(names=names, own_names=own, agent=agent, n=n)
            for (names, own, agent), n in self._seen.most_common()
        ]


METRICS_FILE = "metrics.json"
METRIC_VERSIONS = {
    "events": 3,
    "surprise": 1,
    "offset": 1,
    "latency": 5,
    "faults": 6,
    "dialogue": 2,
}
"""Raise a version when its figures change, so that `compare` does not take that for a change in the
calls.
"""


class ScoringModel(Document):
    """The model that scored, under the published code's names."""

    metric: str
    score_backend: str
    model_id: str
    checkpoint: str | None
    objective_type: str
    fvad_target_scheme: str
    frame_nll_reduction: str
    epoch: int | None
    global_step: int
    model_frame_hz: float
    label_frame_hz: float

    @classmethod
    def of(cls, model: ModelInfo, settings: ScoreSettings) -> "ScoringModel":
        """Describe a model as these settings use it."""
        is_categorical = model.scheme == "shared-binary"
        return ScoringModel(
            metric="future_vad_naturalness_5types",
            score_backend=model.backend,
            model_id=model.name,
            checkpoint=model.checkpoint,
            objective_type="categorical256" if is_categorical else "bernoulli8",
            fvad_target_scheme=model.scheme,
            frame_nll_reduction="categorical_ce"
            if is_categorical
            else f"bernoulli_{settings.head_reduction}",
            epoch=model.epoch,
            global_step=model.global_step or 0,
            model_frame_hz=model.frame_hz,
            label_frame_hz=FRAME_HZ,
        )


class NormsUsed(Document):
    """The norms that a run was judged against, without their distributions."""

    name: str
    description: str
    n_recordings: int
    hours: float
    figures: dict[str, float | None]
    sha256: str

    @classmethod
    def of(cls, norms: Norms, location: str | None) -> "NormsUsed":
        """Describe the norms that were read from a location, or the built-in ones."""
        sha256 = storage.sha256(location or BUILT_IN_NORMS)
        return cls.model_validate(dict(norms) | {"figures": norms.figures, "sha256": sha256})


class RunHeader(ScoringModel):
    """What is known of a run before it scores."""

    manifest: str | None
    """None for one file or pair given on the command line."""
    norms: NormsUsed
    editions: dict[str, int] = Field(default_factory=dict)
    """The `METRIC_VERSIONS` that the run was measured by."""
    limits: FaultLimits | None = None
    """None in a run of an earlier release."""


class RunMetrics(RunHeader):
    """What all scoring runs report."""

    upgrade = staticmethod(migrations.scoring_metrics)

    figures: FigureValues
    casts: list[SpeakerRoles] = Field(default_factory=list)
    group_by: str | None = None
    segment_scores: list[Row] | None = None
    """The table's rows, in a run without a manifest."""
    pair_score: Row | None = None

    @property
    @abstractmethod
    def n_clips(self) -> int:
        """How many recordings, or clips of pairs, did not fail."""


class ScoreMeans(Document):
    """The mean of each score, by name. `n` recordings have a DialogNLL."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, MeanEstimate]

    n: int


class RecordingMetrics(RunMetrics, Grouping):
    """The metrics of `score`."""

    num_segments: int
    overall: ScoreMeans
    headline: GroupFigures
    marks: MarksUsed | None = None

    @property
    def n_clips(self) -> int:
        return self.num_segments


class PairMetrics(RunMetrics):
    """The metrics of `evaluate` and `score-pair`."""

    num_pairs: int
    by_type: dict[str, PairSummary]
    overall: PairSummary
    by_group: dict[str, PairSummary] | None = None
    conditions: list[GroupFigures]
    """The natural clips, then the edited ones."""

    @property
    def n_clips(self) -> int:
        return 2 * self.num_pairs
