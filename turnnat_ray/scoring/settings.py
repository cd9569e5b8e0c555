"""How frame NLL is pooled into a score, who the speakers are, and what is written."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from turnnat_ray.corpus.settings import SpeakerSettings
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WordSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings

Share = Annotated[float, Field(ge=0, le=1)]


class ScoreSettings(Settings):
    """Units and pooling"""

    context_s: NonNegativeFloat = 3.0
    """The start of a clip that the model hears but is not scored on."""
    unit_pre_s: NonNegativeFloat = 2.0
    """How far a unit reaches before an utterance's edge."""
    unit_post_s: NonNegativeFloat = 0.0
    """How far it reaches after."""
    unit_mode: Literal["boundaries", "spans", "both"] = "boundaries"
    """A unit for each edge of an utterance, for its whole span, or all three."""
    min_utterance_s: NonNegativeFloat = 0.2
    """Shorter utterances get no units."""
    min_unit_frames: PositiveInt = 5
    """Units with fewer scored frames are dropped."""
    utterance_merge_gap_s: NonNegativeFloat = 1.0
    """One speaker's runs this close can be one utterance."""
    utterance_merge_other_max_ratio: Share = 0.2
    """They are if the partner speaks in at most this share of the gap."""
    tail_gamma: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of the worst units that make TailNLL."""
    lambda_mean: Share = 0.5
    """MeanNLL's weight in DialogNLL; TailNLL has the rest."""
    unit_vad_rate: Literal["label", "model"] = "label"
    """Find utterances in the 50 Hz activity, or at the model's frame rate."""
    vad_downsample_threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of its 50 Hz frames that makes a slower frame active."""
    boundary_fallback: bool = True
    """Without units, score the frames near changes of activity before trying all frames."""
    head_reduction: Literal["sum", "mean"] = "sum"
    """How a native-8 head's eight cross-entropies make a frame's NLL."""


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


class TimingSettings(SpeakerSettings):
    """Timing events"""

    agent: Annotated[str | None, BeforeValidator(_number_as_text)] = None
    """The speaker or channel (0 or 1) that is a voice agent, if not named agent, assistant or
    bot. With auto, the voices of all the calls decide, and swapped sides are turned round."""
    norms: Location | None = None
    """A norms.json from `turnnat norms`; by default Switchboard, American English phone talk."""
    word_model: Location | None = None
    """A words.safetensors from `turnnat train`; by default the built-in one, for English."""
    score_from: NonNegativeFloat = 0
    """The seconds of a prompt, kept as context but out of every figure. A manifest's `score_from_s`
    column outranks it."""
    score_until: PositiveFloat | None = None
    """The second at which scoring ends, as at a transfer to a person. A manifest's `score_until_s`
    column outranks it."""


class MarkSettings(Settings):
    """Your marks"""

    marks: Location | None = None
    """A CSV of faults that you marked right or wrong in the report. The wrong ones then leave
    every count, limit and list."""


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

    @property
    def nll_scale(self) -> tuple[float, float] | None:
        """The DialogNLLs that map to 5 and to 1, if they were given."""
        low, high = self.score_nll_low, self.score_nll_high
        return None if low is None or high is None else (low, high)


class JudgingSettings(
    TimingSettings,
    FaultLimits,
    MonoSettings,
    WordSettings,
    ModelSettings,
    OutputSettings,
    ScoreSettings,
    VadSettings,
):
    """What a conversation's results depend on."""
