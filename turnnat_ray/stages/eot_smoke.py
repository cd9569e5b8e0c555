"""`eot smoke`: proof that LiveKit's real model runs here, without Ray."""

import hashlib

import numpy as np

from turnnat_ray import storage
from turnnat_ray.eot.livekit import LiveKitDetector, describe_livekit
from turnnat_ray.eot.window import WINDOW_SAMPLES
from turnnat_ray.errors import RunError
from turnnat_ray.stages.options.eot import EotSmokeOptions
from turnnat_ray.stages.outcome import Outcome

SEED = 42
AMPLITUDE = 3000


def smoke_test(options: EotSmokeOptions) -> Outcome:
    """Score seeded noise twice and demand the same score."""
    detector = LiveKitDetector()
    window = np.random.default_rng(SEED).integers(-AMPLITUDE, AMPLITUDE, WINDOW_SAMPLES, np.int16)
    score, second = detector.predict(window), detector.predict(window)
    if score != second:
        raise RunError(f"the same input scored {score} and then {second}")
    summary = {
        "p_eot": score,
        "window_sha256": hashlib.sha256(window.astype("<i2").tobytes()).hexdigest(),
        **describe_livekit(),
        **detector.runtime(),
    }
    if options.output_dir:
        storage.write_json(storage.join(options.output_dir, "smoke.json"), summary)
    line = f"WITNESS p_eot={score} twice, from the binary {summary['native_binary_sha256']}"
    return Outcome(options.output_dir or "", summary=summary, display=[line])
