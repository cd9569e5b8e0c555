"""The settings for training VAP or DualTurn, named as the published code's trainer names them."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from turnnat_ray.corpus.settings import Partition
from turnnat_ray.models.info import BIN_TIMES_S, TargetScheme, dualturn_scheme
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.scoring.settings import ScoreSettings, Share
from turnnat_ray.settings import CommaList, Device, Location, Settings
from turnnat_ray.timing.labels import TASKS
from turnnat_ray.vad.settings import VadSettings

Part = TypeVar("Part", bound=Settings)
UnitMode = Literal["boundaries", "spans", "both"]
LORA_TARGETS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
# Changing these continues a run instead of starting another.
RESUMABLE = {
    "output_dir", "epochs", "checkpoint_every_steps", "device", "num_workers", "pin_memory",
    "local_files_only", "environment",
}  # fmt: skip


class _Model(MimiSettings):
    backbone: Literal["vap", "dualturn"]
    train_mode: Literal["head", "adapter", "full"] = "head"
    vap_ckpt: Location | None = None
    dualturn_model_id: Location | None = None
    resume_ckpt: Location | None = None
    """A last.pt to continue from, at its next epoch."""
    dualturn_fvad_head: Literal["native8", "categorical256"] = "native8"
    fvad_target_scheme: Literal["auto", "shared-binary", "native-soft"] = "auto"
    head_init: Literal["auto", "pretrained", "random"] = "auto"
    head_hidden_dim: NonNegativeInt = 0
    head_dropout: Share = 0.1
    dropout: Share | None = None
    """Replaces every dropout rate in the model."""
    dualturn_lora_r: PositiveInt = 16
    dualturn_lora_alpha: PositiveFloat = 32
    dualturn_lora_dropout: Share = 0.05
    dualturn_lora_targets: CommaList[str] = LORA_TARGETS


class _Data(VadSettings):
    train_manifest: Location
    train_partition: Partition = "all"
    val_manifest: Location
    val_partition: Partition = "all"
    test1_manifest: Location | None = None
    """Evaluated after the last epoch."""
    vad_cache_dir: Location | None = None
    signal_label_cache_dir: Location | None = None
    mimi_feature_root: Location | None = None
    chunk_seconds: Annotated[float, Field(ge=1)] = 12.0
    eval_chunk_seconds: Annotated[float, Field(ge=1)] | None = None
    train_batch_size: PositiveInt = 4
    """Over all workers together."""
    eval_batch_size: PositiveInt | None = None
    num_workers: NonNegativeInt = 4
    """Threads that read audio for each training worker."""
    pin_memory: bool = True


class _Loss(Settings):
    dualturn_losses: Literal["fvad", "all"] = "fvad"
    weight_fvad: NonNegativeFloat = 1.0
    weight_vad: NonNegativeFloat = 1.0
    weight_eot: NonNegativeFloat = 1.0
    weight_hold: NonNegativeFloat = 1.0
    weight_bot: NonNegativeFloat = 1.0
    weight_bc: NonNegativeFloat = 1.0
    vap_vad_loss_weight: NonNegativeFloat = 0.0
    eot_alpha: Share = 0.75
    hold_alpha: Share = 0.6
    bot_alpha: Share = 0.8
    bc_alpha: Share = 0.8
    event_focal_gamma: NonNegativeFloat = 2.0
    vap_bin_times: CommaList[float] = BIN_TIMES_S
    threshold_ratio: Share = 0.5
    context_seconds: NonNegativeFloat = 0.0
    """The start of each chunk that has no FVAD loss."""
    event_weight_alpha: PositiveFloat = 1.0
    event_weight_unit_pre_s: NonNegativeFloat = 2.0
    event_weight_unit_post_s: NonNegativeFloat = 0.0
    event_weight_min_utterance_s: NonNegativeFloat = 0.5
    event_weight_utterance_merge_gap_s: NonNegativeFloat = 1.0
    event_weight_utterance_merge_other_max_ratio: Share = 0.2
    event_weight_unit_mode: UnitMode = "boundaries"


class _Naturalness(Settings):
    naturalness_manifest: Location | None = None
    """Pairs to score during training."""
    naturalness_output_dir: Location | None = None
    naturalness_eval_every_steps: NonNegativeInt = 0
    naturalness_eval_at_start: bool = False
    naturalness_checkpoint_metric: Literal["none", "c_index", "pairwise_accuracy"] = "none"
    naturalness_batch_size: PositiveInt = 4
    naturalness_limit: PositiveInt | None = None
    naturalness_bernoulli_reduction: Literal["sum", "mean"] = "sum"
    naturalness_vad_source: Literal["silero", "rms"] = "silero"
    naturalness_rms_threshold: PositiveFloat = 0.015
    naturalness_context_s: NonNegativeFloat = 3.0
    naturalness_tail_gamma: Annotated[float, Field(gt=0, le=1)] = 0.25
    naturalness_lambda_mean: Share = 0.5
    naturalness_unit_pre_s: NonNegativeFloat = 2.0
    naturalness_unit_post_s: NonNegativeFloat = 0.0
    naturalness_min_unit_frames: PositiveInt = 5
    naturalness_min_utterance_s: NonNegativeFloat = 0.5
    naturalness_utterance_merge_gap_s: NonNegativeFloat = 1.0
    naturalness_utterance_merge_other_max_ratio: Share = 0.2
    naturalness_unit_mode: UnitMode = "boundaries"


class _Wandb(Settings):
    """Accepted so that the published code's recipes load. Curves go to TensorBoard."""

    wandb_project: str | None = None
    wandb_run_name: str | None = None
    wandb_mode: str = "disabled"
    wandb_log_every: int = 20


class AudioRecipe(_Model, _Data, _Loss, _Naturalness, _Wandb):
    """The settings for training a VAP or DualTurn model."""

    output_dir: Location
    seed: int = 42
    epochs: PositiveInt = 5
    lr: PositiveFloat = 1e-4
    """For heads other than FVAD's, and the fallback of the two below."""
    fvad_head_lr: PositiveFloat | None = None
    backbone_lr: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.01
    grad_clip: NonNegativeFloat = 1.0
    """The most that the gradient's norm may be; 0 for no limit."""
    max_train_batches: PositiveInt | None = None
    max_val_batches: PositiveInt | None = None
    max_mid_eval_batches: PositiveInt | None = None
    eval_every_steps: NonNegativeInt = 0
    checkpoint_every_steps: PositiveInt = 1000
    device: Device = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto is bf16 on a GPU that has it, and otherwise fp32."""
    matmul_precision: Literal["highest", "high", "medium"] = "highest"
    environment: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        is_vap = self.backbone == "vap"
        if self.fvad_target_scheme == "native-soft" and self.scheme != "native-soft":
            raise ValueError("fvad_target_scheme native-soft needs DualTurn's native8 head")
        if self.vap_bin_times != BIN_TIMES_S:
            raise ValueError(f"vap_bin_times must be {list(BIN_TIMES_S)}, the bins that are scored")
        if is_vap and self.dualturn_losses == "all":
            raise ValueError("dualturn_losses all needs backbone dualturn")
        if self.head_hidden_dim and not is_vap:
            raise ValueError("head_hidden_dim needs backbone vap")
        if self.context_seconds >= min(self.chunk_seconds, self.eval_chunk_seconds or 1e9):
            raise ValueError("context_seconds must be shorter than a chunk")
        if self.naturalness_checkpoint_metric != "none" and not self.naturalness_manifest:
            raise ValueError("naturalness_checkpoint_metric needs naturalness_manifest")
        return self

    @property
    def scheme(self) -> TargetScheme:
        if self.backbone == "vap":
            return "shared-binary"
        return dualturn_scheme(self.dualturn_fvad_head, self.fvad_target_scheme)

    @property
    def loss_weights(self) -> dict[str, float]:
        """By task, for the tasks that are trained."""
        if self.dualturn_losses == "all":
            return {task: getattr(self, f"weight_{task}") for task in TASKS}
        has_vad = self.backbone == "vap" and self.vap_vad_loss_weight
        return {"fvad": 1.0} | ({"vad": self.vap_vad_loss_weight} if has_vad else {})

    def settings_with_prefix(self, prefix: str, part: type[Part], **others: Any) -> Part:
        """Gather the keys `<prefix><name>` into the settings that have `<name>`."""
        own = {name: prefix + name for name in part.model_fields if hasattr(self, prefix + name)}
        return part(**{name: getattr(self, key) for name, key in own.items()} | others)

    def event_units(self) -> ScoreSettings:
        return self.settings_with_prefix("event_weight_", ScoreSettings)

    def start_model(self) -> ModelSettings:
        """Say which weights training starts from."""
        mimi = MimiSettings.part_of(self).model_dump()
        given = self.resume_ckpt or (self.vap_ckpt if self.backbone == "vap" else None)
        if not given and (self.dualturn_model_id or "").endswith(".pt"):
            return ModelSettings(checkpoint=self.dualturn_model_id, **mimi)
        backend: Any = None if given else f"official-{self.backbone}"
        return ModelSettings(
            score_backend=backend, checkpoint=given, model_id=self.dualturn_model_id, **mimi
        )
