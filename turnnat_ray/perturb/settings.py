"""What to edit, by how much, and how clips are cut and levelled."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from turnnat_ray.settings import Sense, Settings
from turnnat_ray.vad.settings import Probability

EditType = Literal[
    "early_entry",
    "late_response",
    "shift_instead_of_hold",
    "hold_instead_of_shift",
    "excessive_backchannel",
]
DEFAULT_SEED = 43
EDIT_TYPES: tuple[EditType, ...] = get_args(EditType)


class TurnSettings(Settings):
    """Turns"""

    turn_source: Literal["silero", "rms", "metadata", "metadata_vad"] = "silero"
    """Where turns come from: the audio, the transcript's times or the sidecar's VAD spans."""
    silero_threshold: Probability = 0.5
    """The probability at which speech starts."""
    silero_min_speech_ms: NonNegativeInt = 120
    """Silero drops shorter speech."""
    silero_min_silence_ms: NonNegativeInt = 120
    """Silero bridges shorter silence."""
    silero_speech_pad_ms: NonNegativeInt = 40
    """Added to both ends of speech."""
    silero_merge_gap_ms: NonNegativeInt = 180
    """One speaker's spans this close make one turn."""
    threshold: Annotated[PositiveFloat, Sense("a sound level")] = 0.015
    """The rms source's speech level. Changing it scales the limits of what counts as quiet."""
    transcripts: bool = True
    """Use transcripts where they exist; without them, turns qualify by timing."""


class EditSettings(Settings):
    """Edits"""

    min_advance_ms: PositiveInt = 1200
    """early_entry: the least that a reply is moved forward."""
    max_advance_ms: PositiveInt = 2500
    """early_entry: the most."""
    min_delay_ms: PositiveInt = 1200
    """late_response: the least that a reply is delayed."""
    max_delay_ms: PositiveInt = 2000
    """late_response: the most."""
    shift_hold_min_gap_ms: PositiveInt = 300
    """shift_instead_of_hold: the shortest pause to insert a turn into."""
    shift_hold_max_gap_ms: PositiveInt = 1000
    """shift_instead_of_hold: the longest."""
    shift_hold_min_insert_s: PositiveFloat = 1.0
    """shift_instead_of_hold: the shortest turn to insert."""
    shift_hold_max_insert_s: PositiveFloat = 4.0
    """shift_instead_of_hold: the longest."""
    shift_insert_gain: PositiveFloat = 1.0
    """shift_instead_of_hold: the inserted turn's gain."""
    hold_shift_min_responder_s: PositiveFloat = 1.2
    """hold_instead_of_shift: the shortest reply to remove."""
    hold_shift_max_responder_s: PositiveFloat = 8.0
    """hold_instead_of_shift: the longest."""
    hold_shift_min_edited_hold_gap_ms: PositiveInt = 500
    """hold_instead_of_shift: the shortest pause to leave."""
    hold_shift_max_edited_hold_gap_ms: Annotated[int, Field(ge=-1)] = 1500
    """hold_instead_of_shift: the longest; -1 leaves the gap uncompacted."""
    bc_insert_count: PositiveInt = 2
    """excessive_backchannel: how many distinct backchannels to insert."""
    bc_insert_min_gap_ms: PositiveInt = 800
    """excessive_backchannel: the spacing of their onsets, where their lengths allow."""
    bc_insert_gain: PositiveFloat = 1.0
    """excessive_backchannel: their gain."""
    allow_empty_bc_text: bool = False
    """excessive_backchannel: in a transcribed recording, also use sounds that have no text."""
    min_context_s: PositiveFloat = 20.0
    """The shortest clip."""
    max_context_s: PositiveFloat = 25.0
    """The longest clip."""
    pair_crop: Literal["content", "length"] = "content"
    """What a pair's clips share: their content (as in the paper) or their exact length."""

    @model_validator(mode="after")
    def _ranges_are_ordered(self) -> Self:
        self.require_order("min_advance_ms", "max_advance_ms")
        self.require_order("min_delay_ms", "max_delay_ms")
        self.require_order("shift_hold_min_gap_ms", "shift_hold_max_gap_ms")
        self.require_order("shift_hold_min_insert_s", "shift_hold_max_insert_s")
        self.require_order("hold_shift_min_responder_s", "hold_shift_max_responder_s")
        if self.hold_shift_max_edited_hold_gap_ms != -1:
            self.require_order(
                "hold_shift_min_edited_hold_gap_ms", "hold_shift_max_edited_hold_gap_ms"
            )
        self.require_order("min_context_s", "max_context_s")
        return self


class LevelSettings(Settings):
    """Level"""

    normalize_audio: bool = True
    """Give both clips of a pair one gain toward the target level."""
    target_rms_dbfs: Annotated[float, Field(lt=0)] = -20.0
    """The target level."""
    peak_dbfs: Annotated[float, Field(le=0)] = -1.0
    """The gain is lowered to keep every peak under this."""
