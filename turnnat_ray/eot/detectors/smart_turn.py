"""Pipecat's Smart Turn v3, run by Pipecat's own analyzer."""

from importlib import metadata
from typing import Any

import numpy as np

from turnnat_ray.eot.context import Heard
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec
from turnnat_ray.eot.frameworks import pipecat_code
from turnnat_ray.eot.policies import Rule
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.libraries import silence_onnx_runtime

PACKAGE = "pipecat-ai"
WEIGHTS = "pipecat/audio/turn/smart_turn/data/smart-turn-v3.2-cpu.onnx"
THRESHOLD = 0.5
REQUEST_COST_S = 0.1


class SmartTurnDetector:
    """Hands the analyzer the user's last 8 s at the recording's rate, for it to resample."""

    context_s = 8.0

    def __init__(self) -> None:
        from loguru import logger

        logger.disable("pipecat")  # Importing it prints a banner.
        silence_onnx_runtime()
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        self._analyzer = LocalSmartTurnAnalyzerV3(cpu_count=1)

    def score(self, heard: Heard) -> float:
        self._analyzer.set_sample_rate(heard.sample_rate)
        # Pipecat carries all audio as 16-bit samples.
        samples = np.clip(np.rint(heard.user * 32768), -32768, 32767) / np.float32(32768)
        return float(self._analyzer._predict_endpoint(samples)["probability"])


class SmartTurnSpec(DetectorSpec):
    """Smart Turn's entry in the table of detectors."""

    limits = (
        "Smart Turn hears the user's last 8 s, here and with the lines to paste. Without those, "
        "Pipecat gives it only the current turn, which moves its scores.",
    )

    def load(self, device: str) -> Detector:
        return SmartTurnDetector()

    def about(self) -> dict[str, Any]:
        installed = next(iter(metadata.distributions(name=PACKAGE)), None)
        if not installed or not storage.exists(weights := str(installed.locate_file(WEIGHTS))):
            raise InputError(
                "--detector smart-turn needs a Pipecat that holds Smart Turn v3.2; install it "
                "with: pip install 'turnnat-ray[smart-turn]'"
            )
        return {
            "model": storage.stem(WEIGHTS),
            "packages": {
                PACKAGE: installed.version,
                "onnxruntime": metadata.version("onnxruntime"),
            },
            "weights_sha256": storage.sha256(weights),
        }

    def threshold(self, language: str) -> float:
        return THRESHOLD

    def code(self, rule: Rule) -> dict[str, str]:
        return pipecat_code(rule)

    def request_cost_s(self) -> float:
        return REQUEST_COST_S
