"""The content of a scoring run's `metrics.json`."""

from abc import abstractmethod

from pydantic import ConfigDict, Field

from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row
from turnnat_ray.limits import Figures
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.casts import Cast
from turnnat_ray.scoring.figure_sets import GroupFigures
from turnnat_ray.scoring.grouping import Grouping
from turnnat_ray.scoring.pair_metrics import PairSummary
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.stats import MeanEstimate
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.norms import BUILT_IN_NORMS, Norms

METRICS_FILE = "metrics.json"
EDITIONS = {"events": 3, "latency": 4, "faults": 5, "dialogue": 2}
"""Raise one when its figures change, so that `compare` does not take that for a change in calls."""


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
        return cls.model_validate(dict(norms) | {"figures": norms.true_figures, "sha256": sha256})


class RunHeader(ScoringModel):
    """What is known of a run before it scores."""

    manifest: str | None
    """None for one file or pair given on the command line."""
    norms: NormsUsed
    editions: dict[str, int] = Field(default_factory=dict)
    """The `EDITIONS` that it was measured by."""


class RunMetrics(RunHeader):
    """What all scoring runs report."""

    figures: Figures
    casts: list[Cast] = Field(default_factory=list)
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
    """Of `score`."""

    num_segments: int
    overall: ScoreMeans
    headline: GroupFigures

    @property
    def n_clips(self) -> int:
        return self.num_segments


class PairMetrics(RunMetrics):
    """Of `evaluate` and `score-pair`."""

    num_pairs: int
    by_type: dict[str, PairSummary]
    overall: PairSummary
    by_group: dict[str, PairSummary] | None = None
    conditions: list[GroupFigures]
    """The natural clips, then the edited ones."""

    @property
    def n_clips(self) -> int:
        return 2 * self.num_pairs
