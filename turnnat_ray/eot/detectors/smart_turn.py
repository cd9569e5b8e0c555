"""Pipecat's Smart Turn v3, run by Pipecat's own analyzer."""

import platform
import time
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
        from onnxruntime import InferenceSession
        from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

        self._analyzer = analyzer = LocalSmartTurnAnalyzerV3(cpu_count=1)
        # On an x86 processor without VNNI, ONNX Runtime's quickest 8-bit products overflow.
        options = analyzer._session.get_session_options()
        options.add_session_config_entry("session.x64quantprecision", "1")
        analyzer._session = InferenceSession(analyzer._session._model_path, options)
        self.inference_s = 0.0

    def runtime(self) -> dict[str, Any]:
        """Describe the processor, whose rounding still moves the scores a little."""
        extensions = np.show_config(mode="dicts")["SIMD Extensions"]
        return {"machine": platform.machine(), "cpu_features": extensions.get("found", [])}

    def score(self, heard: Heard) -> float:
        self._analyzer.set_sample_rate(heard.sample_rate)
        # Pipecat carries all audio as 16-bit samples.
        samples = np.clip(np.rint(heard.user * 32768), -32768, 32767) / np.float32(32768)
        started = time.perf_counter()
        found = self._analyzer._predict_endpoint(samples)
        self.inference_s += time.perf_counter() - started
        return float(found["probability"])


class SmartTurnSpec(DetectorSpec):
    """Smart Turn's entry in the table of detectors."""

    limits = (
        "Smart Turn hears the user's last 8 s, here and with the lines to paste. Without those, "
        "Pipecat gives it only the current turn, which moves its scores.",
        "Smart Turn's 8-bit model turns the last digits of its input into about 0.03 of a score, "
        "so its figures differ a little between processors.",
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
                **{name: metadata.version(name) for name in ("onnxruntime", "soxr", "numpy")},
            },
            "int8_products": "exact",
            "weights_sha256": storage.sha256(weights),
        }

    def threshold(self, language: str) -> float:
        return THRESHOLD

    def code(self, rule: Rule) -> dict[str, str]:
        return pipecat_code(rule)

    def request_cost_s(self) -> float:
        return REQUEST_COST_S
