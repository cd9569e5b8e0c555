"""Where the published weights are."""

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
