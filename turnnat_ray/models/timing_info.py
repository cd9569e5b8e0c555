"""The timing model's description, readable without loading it."""

import json
from dataclasses import replace
from typing import Any

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.info import ModelInfo

TIMING_FORMAT = "turnnat-timing-v1"
BUILT_IN_WEIGHTS = str(storage.ASSETS / "timing.safetensors")
TIMING_INFO = ModelInfo("timing", "timing", 12.5, "shared-binary", window_s=300, context_s=24)


def _about(checkpoint: str) -> dict[str, Any]:
    with storage.open_read(storage.absolute(checkpoint)) as stream:
        n_header_bytes = int.from_bytes(stream.read(8), "little")
        try:
            header = json.loads(stream.read(min(n_header_bytes, 1 << 20)))
            return json.loads(header["__metadata__"]["turnnat"])
        except (ValueError, KeyError, TypeError):
            return {}


def is_timing_file(checkpoint: str) -> bool:
    """Tell whether a checkpoint holds a timing model."""
    return storage.suffix(checkpoint) == ".safetensors" and bool(_about(checkpoint))


def describe_timing(checkpoint: str | None) -> ModelInfo:
    """Describe a trained file, or the built-in weights."""
    if checkpoint is None:
        return replace(
            TIMING_INFO, name="timing (built in)", sha256=storage.sha256(BUILT_IN_WEIGHTS)
        )
    about = _about(checkpoint)
    if about.get("format") != TIMING_FORMAT:
        raise InputError(f"{checkpoint} is not a timing model in the format {TIMING_FORMAT}")
    return replace(
        TIMING_INFO,
        name=f"timing ({storage.stem(checkpoint)})",
        checkpoint=storage.absolute(checkpoint),
        sha256=storage.sha256(checkpoint),
        global_step=about["global_step"],
    )
