"""How frame NLL is pooled into a score."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from turnnat_ray.settings import Settings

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
