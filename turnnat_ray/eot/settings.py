"""Which detectors are judged, and how decision points are labelled."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from turnnat_ray.settings import CommaList, Sense, Settings
from turnnat_ray.vad.settings import Probability

PLAIN_THRESHOLD = 0.5


class DetectorSettings(Settings):
    """Detectors"""

    livekit: bool = True
    """Judge LiveKit's Turn Detector v1-mini."""
    detector: CommaList[str] = ()
    """More detectors: an FVAD backend such as timing, or your own as module:Class."""
    user_channel: Annotated[int, Field(ge=0, le=1)] = 0
    """The user's channel, 0 (left) or 1; a mono file is the user."""
    hear_partner: bool = False
    """Let detectors hear the partner too. LiveKit never does; an early reply gives ends away."""
    language: Annotated[str, Field(min_length=1)] = "zh"
    """Picks the SDK's threshold; it is no input of the model."""
    threshold: Annotated[CommaList[Probability], Sense("a detector's score")] = ()
    """Thresholds to report beside the SDK's and 0.5."""
    fire_on: Literal["score-point", "first-above"] = "score-point"
    """In the policy sweep, ask once at 0.2 s of silence, or every 0.1 s at ten times the cost."""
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


class LabelRules(Settings):
    """Rule-derived labels"""

    min_takeover_s: Annotated[float, Field(gt=0, le=5)] = 1.0
    """The partner takes the floor with this much speech; less is a backchannel."""
    prompt_resume_s: Annotated[float, Field(ge=0, le=10)] = 2.0
    """A take-over is unclear if the user goes on within this time of it."""
