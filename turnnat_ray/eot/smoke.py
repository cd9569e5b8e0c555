"""Proof that LiveKit's real model runs here."""

import hashlib
from typing import Any

import numpy as np

from turnnat_ray.eot.detectors.livekit import LiveKitDetector, describe_livekit
from turnnat_ray.eot.window import WINDOW_SAMPLES
from turnnat_ray.errors import RunError

SEED = 42
AMPLITUDE = 3000


def witness() -> dict[str, Any]:
    """Score seeded noise twice, demand the same score, and return it with the model's hashes."""
    detector = LiveKitDetector()
    window = np.random.default_rng(SEED).integers(-AMPLITUDE, AMPLITUDE, WINDOW_SAMPLES, np.int16)
    score, second = detector.predict(window), detector.predict(window)
    if score != second:
        raise RunError(f"the same input scored {score} and then {second}")
    return {
        "p_eot": score,
        "window_sha256": hashlib.sha256(window.astype("<i2").tobytes()).hexdigest(),
        **describe_livekit(),
        **detector.runtime(),
    }
