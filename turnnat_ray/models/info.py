"""What is known of a model without loading it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

TargetScheme = Literal["shared-binary", "native-soft", "shared-bits"]
MimiAttention = Literal["window", "full"]
Backbone = Literal["timing", "vap", "dualturn"]
Precision = Literal["fp32", "bf16"]
BIN_TIMES_S = (0.2, 0.4, 0.6, 0.8)


def dualturn_scheme(head: str, target_scheme: str | None) -> TargetScheme:
    """Read a trainer's `dualturn_fvad_head` and `fvad_target_scheme`."""
    if head == "categorical256":
        return "shared-binary"
    return "shared-bits" if target_scheme == "shared-binary" else "native-soft"


@dataclass(frozen=True)
class MimiInfo:
    """Which Mimi encoder to load, and how it attends."""

    source: str
    """A folder, or a Hugging Face id with its commit."""
    sha256: str
    attention: MimiAttention
    local_files_only: bool = False

    def version(self) -> list[str]:
        return [self.sha256, self.attention]


@dataclass(frozen=True)
class ModelInfo:
    """What planning needs to know of an FVAD model, without building it."""

    backend: str
    name: str
    frame_hz: float
    scheme: TargetScheme
    """shared-binary: 256 logits, one per state. native-soft: 8, one per speaker and bin.
    shared-bits: 8, one per bit of the state."""
    window_s: float
    """The most that the model takes at once."""
    context_s: float
    """How much of the previous window each later one hears again."""
    sample_rate: int | None = None
    """The rate of the audio it hears; None if it needs only speech activity."""
    checkpoint: str | None = None
    """A location from which any node can get the weights."""
    sha256: str | None = None
    global_step: int | None = None
    """Set for a trained checkpoint file, whose tables go to `step_<8 digits>/`."""
    epoch: int | None = None
    backbone: Backbone = "timing"
    state_threshold: float = 0.5
    """The share of a bin that must be speech for its bit to be on."""
    precision: Precision = "fp32"
    released: bool | None = None
    """For a trained DualTurn: whether its hash is that of TurnNat's published checkpoint."""
    mimi: MimiInfo | None = None
    qwen_config: str | None = None
    """As JSON, which keeps this class hashable."""
    task_weights: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """DualTurn's layer weights by task, for a checkpoint that leaves them to its base model."""
    local_files_only: bool = False

    @property
    def samples_per_frame(self) -> int:
        return round((self.sample_rate or 0) / self.frame_hz)

    def version(self) -> dict[str, Any]:
        """Return what the model's outputs depend on, which is not where its files are."""
        places = ("name", "checkpoint", "local_files_only")
        own = {key: value for key, value in asdict(self).items() if key not in places}
        return own | {"mimi": self.mimi and self.mimi.version()}


CPU_COSTS: dict[Backbone, float] = {"timing": 0.0001, "vap": 0.05, "dualturn": 0.3}
"""CPU-seconds to score a second of conversation whose speech activity is known."""
