"""Options of the scoring commands."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, NonNegativeFloat, PositiveInt, model_validator

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.perturb.settings import EditType
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.settings import CommaList, Location, Settings
from turnnat_ray.stages.options.command import Command
from turnnat_ray.stages.options.limits import LimitSettings
from turnnat_ray.stages.options.perturb import SplitName
from turnnat_ray.stages.options.report import ReportSettings
from turnnat_ray.vad.settings import VadSettings

CHANNEL_NAMES = ("channel 0", "channel 1")


def two_names(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) != 2 or not all(names) or names[0] == names[1]:
        raise ValueError(
            f"expected two different names such as caller,agent, not {','.join(names)!r}"
        )
    return names


class TimingSettings(Settings):
    """Timing events"""

    speakers: Annotated[CommaList[str], AfterValidator(two_names)] = CHANNEL_NAMES
    """The two channels' names, such as caller,agent. A manifest's `speakers` column outranks it."""
    norms: Location | None = None
    """A norms.json from `turnnat norms`; by default Switchboard, American English phone talk."""
    score_from: NonNegativeFloat = 0
    """The seconds of a prompt, kept as context but out of every figure. A manifest's `score_from_s`
    column outranks it."""


class OutputSettings(Settings):
    """Output"""

    save_frame_scores: bool = False
    """Also write every frame's NLL to frame_scores.csv."""
    score_nll_low: float | None = None
    """With --score-nll-high, adds a score_1_5 column: the DialogNLL that maps to 5."""
    score_nll_high: float | None = None
    """The DialogNLL that maps to 1."""

    @model_validator(mode="after")
    def _scale_is_whole(self) -> Self:
        low, high = self.score_nll_low, self.score_nll_high
        if (low, high) != (None, None) and (low is None or high is None or low >= high):
            raise ValueError("give both score_nll_low and a greater score_nll_high")
        return self


class ScoringOptions(
    TimingSettings,
    LimitSettings,
    ReportSettings,
    ModelSettings,
    OutputSettings,
    ScoreSettings,
    VadSettings,
    InputSettings,
    RunSettings,
):
    """What all scoring commands take."""


class ScoreOptions(ScoringOptions):
    """Score one recording, or a manifest of them."""

    audio: Location | None = None
    """A two-channel audio file."""
    timing: Location | None = None
    """An annotation of who speaks when, in place of audio."""
    manifest: Location | None = None
    """A manifest of recordings."""
    segment_id: str | None = None
    """A single recording's id; by default its file's name."""
    output_dir: Location | None = None
    """The folder for results; by default results/<the input's name>."""
    group_by: str | None = None
    """Compare the systems or versions that this column of the manifest names."""
    pair_by: str | None = None
    """Pair the groups' recordings on this column, such as a shared prompt."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if sum(map(bool, (self.audio, self.timing, self.manifest))) != 1:
            raise ValueError("give exactly one of --audio, --timing and --manifest")
        if self.pair_by and not self.group_by:
            raise ValueError("--pair-by needs --group-by")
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

    manifest: Location
    """The pairs."""
    output_dir: Location
    """The folder for results."""
    group_by: str | None = None
    """Also give the pair metrics for each value of this column of the manifest."""


class PerturbAndScoreOptions(ScoringOptions):
    """Make pairs of one type from natural conversations, then evaluate them."""

    natural_csv: Location
    """The manifest of recordings."""
    output_dir: Location
    """Gets generated/ and scores/."""
    perturbation_type: EditType | Literal["all"] = "late_response"
    """The perturbation to make."""
    per_type: PositiveInt = 1
    """How many pairs to make."""
    split: SplitName = "test"
    """The name of this set of pairs."""
    seed: int = 43
    """Decides the places, amounts and crops."""
    turn_source: Literal["silero", "rms", "metadata", "metadata_vad"] = "silero"
    """Where the perturbation's turns come from."""


COMMANDS = [
    Command("score", ScoreOptions, "score:score_recordings", positional="audio"),
    Command("score-pair", ScorePairOptions, "score:score_pair"),
    Command(
        "evaluate",
        EvaluateOptions,
        "score:evaluate_pairs",
        aliases={"manifest": "--unnatural-manifest"},
    ),
    Command("perturb-and-score", PerturbAndScoreOptions, "perturb_and_score:perturb_and_score"),
]
