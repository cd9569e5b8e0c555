"""Which detectors are judged, and what a policy may cost."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from turnnat_ray.models.whisper.settings import DEFAULT_MODEL, switch_as_mode
from turnnat_ray.settings import Bare, CommaList, Location, Sense, Settings
from turnnat_ray.vad.settings import Probability

PLAIN_THRESHOLD = 0.5
DEFAULT_LANGUAGE = "zh"


class DetectorSettings(Settings):
    """Detectors"""

    livekit: bool = True
    """Judge LiveKit's Turn Detector v1-mini."""
    detector: CommaList[str] = ()
    """More detectors: smart-turn, words, an FVAD backend such as timing, or your own as
    module:Class."""
    scores: Location | None = None
    """A table of logged scores: id, time_s and a column for each detector."""
    user_channel: Annotated[int, Field(ge=0, le=1)] = 0
    """The user's channel, 0 (left) or 1, where no `speakers` column or --speakers names an agent or
    a user. A mono file is the user."""
    hear_partner: bool = False
    """Let detectors hear the partner too. LiveKit never does; an early reply gives ends away."""
    language: Annotated[str, Field(min_length=1)] = DEFAULT_LANGUAGE
    """Picks the SDK's threshold, and is no input of the model. A manifest's `language` column
    outranks it."""
    threshold: Annotated[CommaList[Probability], Sense("a detector's score")] = ()
    """Thresholds to report beside the SDK's and 0.5."""
    fire_on: Literal["score-point", "first-above"] = "score-point"
    """In the policy sweep, ask once at 0.2 s of silence, or every 0.1 s at ten times the cost."""
    checks: Literal["all", "sample"] = "all"
    """Check that a score repeats and ignores later audio at every point, or at a seeded 2% of
    them for a third of the cost."""
    word_model: Location | None = None
    """For --detector words, a words.safetensors from `turnnat train`; by default the built-in one,
    for English."""
    transcribe: Annotated[
        Literal["never", "missing", "always"], BeforeValidator(switch_as_mode), Bare("missing")
    ] = "never"
    """Get detectors their words from Whisper: where a transcript is missing, which the flag alone
    means, or always."""
    whisper_model: Annotated[Location, Field(min_length=1)] = DEFAULT_MODEL
    """A size such as small, a Hugging Face id or a folder."""
    pin_cores: bool = True
    """Keep each actor on a core of its own, where the system allows."""

    @model_validator(mode="after")
    def _livekit_is_not_both_in_and_out(self) -> Self:
        if "livekit" in self.detector and not self.livekit:
            raise ValueError("--detector livekit contradicts --no-livekit")
        return self

    @property
    def scans(self) -> bool:
        """Whether detectors are asked all through each silence."""
        return self.fire_on == "first-above"

    @property
    def asks_at_silence_ends(self) -> bool:
        """A score there changes no figure unless detectors are asked all through."""
        return self.scans or self.checks == "all"

    @property
    def given_language(self) -> str | None:
        """The language, unless it is only the default."""
        return self.language if "language" in self.model_fields_set else None


def _as_percentage(value: object) -> str:
    """Take 10 for 10%, but not 0.1, which may mean either."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", str(value).strip())
    if not found or (percent := float(found[1])) >= 100:
        raise ValueError(f"write a percentage under 100, such as 10%, not {value!r}")
    if 0 < percent < 1 and not found[2]:
        raise ValueError(f"{value} could be {100 * percent:g}% or {percent:g}%; write one of those")
    return f"{percent:g}%"


class AdviceSettings(Settings):
    """Recommendation and slices"""

    max_cutoffs: Annotated[str, BeforeValidator(_as_percentage)] | None = None
    """Recommend the shortest wait that cuts off at most this share of holds; by default 10%."""
    max_wait_ms: Annotated[int, Field(ge=200)] | None = None
    """Instead, recommend the fewest cut-offs within this mean wait."""
    group_by: str | None = None
    """Also give the figures for each value of this column of the manifest."""

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if self.max_cutoffs and self.max_wait_ms:
            raise ValueError("give either --max-cutoffs or --max-wait-ms; the other is minimised")
        return self
