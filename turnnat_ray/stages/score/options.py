"""Options of the scoring commands."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from turnnat_ray.corpus.listed import Manifest
from turnnat_ray.corpus.settings import InputSettings, NamedFiles
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.limits import LimitSettings
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WordSettings
from turnnat_ray.scoring.settings import OutputSettings, ScoreSettings, TimingSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.report.options import ReportSettings
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.vad.settings import VadSettings


class JudgingSettings(
    TimingSettings,
    FaultLimits,
    WordSettings,
    ModelSettings,
    OutputSettings,
    ScoreSettings,
    VadSettings,
):
    """What a conversation's results depend on."""


class ScoringOptions(JudgingSettings, LimitSettings, ReportSettings, InputSettings, RunSettings):
    """What all scoring commands take."""


class ScoreOptions(NamedFiles, ScoringOptions):
    """Score one recording, or a manifest of them."""

    segment_id: str | None = None
    """A single recording's id; by default its file's name."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the input's name>."""
    group_by: str | None = None
    """Compare the systems or versions that this column of the manifest names."""
    pair_by: str | None = None
    """Pair the groups' recordings on this column, such as a shared prompt."""
    reference_group: Annotated[str | None, Field(coerce_numbers_to_str=True, min_length=1)] = None
    """Subtract this group, such as the humans, from the others, and rank them by their distance."""

    @model_validator(mode="after")
    def _can_be_grouped(self) -> Self:
        if self.pair_by and not self.group_by:
            raise ValueError("--pair-by needs --group-by")
        if self.reference_group and not self.group_by:
            raise ValueError("--reference-group needs --group-by")
        if self.group_by and not self.manifest:
            raise ValueError("--group-by needs --manifest")
        return self


class ScorePairOptions(ScoringOptions):
    """Score one natural clip against its perturbed twin."""

    natural_audio: Location
    """The natural clip."""
    perturbed_audio: Location
    """The perturbed clip."""
    pair_id: str | None = None
    """By default the perturbed file's name."""
    perturbation_type: str = "unknown"
    """A label for the edit."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the perturbed file's name>."""


class EvaluateOptions(ScoringOptions):
    """Score a manifest of pairs and report how well the model tells them apart."""

    manifest: Manifest
    """The pairs."""
    output_dir: Location
    """The folder for results."""
    group_by: str | None = None
    """Also give the pair metrics for each value of this column of the manifest."""


COMMANDS = [
    Command(
        "score",
        ScoreOptions,
        "score_recordings",
        "score_needs",
        page="recordings_page",
        legend="score.names:RECORDINGS",
        positionals=("audio", "second_audio"),
        examples={
            "One call, with the agent on the right channel": "call.wav --speakers caller,agent",
            "A transcript alone": "--timing call.json",
            "Compare the versions in a manifest": "--manifest calls.csv --group-by version",
            "Fail a CI job if the agent is slow": (
                "--manifest calls/ --agent 1 --fail-if 'agent.gap_p90_s>1.2'"
            ),
        },
        common=(
            "manifest timing output_dir speakers agent slow_reply_s transcribe group_by pair_by "
            "reference_group fail_if sample address"
        ),
    ),
    Command(
        "score-pair",
        ScorePairOptions,
        "score_pair",
        "score_pair_needs",
        page="pairs_page",
        legend="score.names:PAIRS",
        examples={"Which scores worse?": "--natural-audio natural.wav --perturbed-audio late.wav"},
        common=(
            "natural_audio perturbed_audio output_dir perturbation_type score_backend checkpoint "
            "transcribe fail_if"
        ),
        # It reads no manifest, and stays in this process.
        unused="limit sample sample_seed partition path_map address workers max_failed",
    ),
    Command(
        "evaluate",
        EvaluateOptions,
        "evaluate_pairs",
        "evaluate_needs",
        page="pairs_page",
        legend="score.names:PAIRS",
        aliases={"manifest": "--unnatural-manifest"},
        examples={
            "The built-in models": "--manifest pairs.csv --output-dir results/scores",
            "Fail a CI job if your model misses late replies": (
                "--manifest pairs.csv --output-dir results/mine --checkpoint mine.pt "
                "--fail-if 'late_response.pairwise_accuracy<0.9'"
            ),
        },
        common=(
            "manifest output_dir score_backend checkpoint device transcribe group_by fail_if "
            "sample address workers"
        ),
    ),
]
