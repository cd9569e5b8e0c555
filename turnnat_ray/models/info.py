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
    """The longest stretch that the model takes at once."""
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
    """Qwen's configuration as JSON text, which keeps this class hashable."""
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


VAP_URL = "https://github.com/ErikEkstedt/VAP/raw/main/example/checkpoints/VAP_state_dict.pt"
VAP_CLONE_PATH = "VAP-main/example/checkpoints/VAP_state_dict.pt"

DUALTURN_ID = "anyreach-ai/dualturn-qwen2.5-mimi-0.5B"
DUALTURN_REVISION = "d7abba2c0c8d1ab8e992879c6a186384e00f94cb"
MIMI_ID = "kyutai/mimi"
QWEN_ID = "Qwen/Qwen2.5-0.5B"
# Held here, so that a full-size checkpoint needs nothing from Qwen's repository.
QWEN_CONFIG = {
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "max_position_embeddings": 32768,
}
QWEN_N_TOKENS = 151_936

TURNNAT_EXPERIMENT = "turnnat-dualturn-fvad256"
TURNNAT_ARGS = {
    "backbone": "dualturn",
    "train_mode": "full",
    "dualturn_fvad_head": "categorical256",
    "dualturn_losses": "all",
}
TURNNAT_PATH = f"checkpoints/{TURNNAT_EXPERIMENT}.pt"
TURNNAT_URL = "https://figshare.com/s/65e5bf5290085220ee88"
TURNNAT_SHA256 = "96472553406762c662adae1197941d42347b6ada93bb8bccb80479a72b66ba97"
EXPERIMENTS = (
    f"{TURNNAT_EXPERIMENT}: DualTurn, fully trained, with a 256-state head and all six losses. "
    f"Download it from {TURNNAT_URL} to {TURNNAT_PATH}"
)
