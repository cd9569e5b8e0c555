"""LiveKit's Turn Detector v1-mini, entered through LiveKit Agents as its licence demands.

The model is under the LiveKit Model License: its scores must never train or improve another model.
"""

import asyncio
import hashlib
import logging
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray
from packaging.specifiers import SpecifierSet

from turnnat_ray.arrays import Floats
from turnnat_ray.eot.context import Heard
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec
from turnnat_ray.eot.frameworks import livekit_code
from turnnat_ray.eot.policies import Rule
from turnnat_ray.errors import RunError
from turnnat_ray.io import storage

LIVEKIT_RATE = 16_000
WINDOW_SAMPLES = 19_200
# The window and the filter's reach.
CONTEXT_S = 1.25

Pcm = NDArray[np.int16]


@lru_cache(maxsize=8)
def _taps(up: int, down: int) -> Floats:
    """Return `resample_poly`'s default filter, which it would design anew for every window."""
    from scipy.signal import firwin

    widest = max(up, down)
    return firwin(20 * widest + 1, 1 / widest, window=("kaiser", 5.0)).astype(np.float32)


def _resampled_tail(heard: Heard, up: int, down: int) -> Floats:
    """Return samples that end as the whole resampled prefix does, bit for bit.

    The tail holds all that the filter reaches from the window. It is padded back to a multiple of
    `down`, so that every output sample meets the same taps in the same order.
    """
    from scipy.signal import resample_poly

    taps, n_prefix = _taps(up, down), heard.start + len(heard.user)
    first_output = max(0, -(-n_prefix * up // down) - WINDOW_SAMPLES)
    first_input = max(0, -((len(taps) // 2 - first_output * down) // up))
    if first_input < heard.start:
        raise ValueError(f"a window needs {heard.start - first_input} more samples of context")
    tail = np.pad(heard.user[first_input - heard.start :], (first_input % down, 0))
    return resample_poly(tail, up, down, window=taps)


def causal_window(heard: Heard) -> Pcm:
    """Return LiveKit's input: the last 1.2 s of the resampled audio before the decision time.

    It is built from that audio's tail alone, which must reach back `CONTEXT_S`.
    """
    common = math.gcd(LIVEKIT_RATE, heard.sample_rate)
    up, down = LIVEKIT_RATE // common, heard.sample_rate // common
    samples = heard.user if up == down else _resampled_tail(heard, up, down)
    # The filter overshoots on loud audio, which the cast would wrap around.
    return (np.clip(samples[-WINDOW_SAMPLES:], -1, 1) * np.float32(32767)).astype(np.int16)


log = logging.getLogger(__name__)

MODEL = "turn-detector-v1-mini"
REQUEST_COST_S = 0.034
VERSIONS = {"livekit-agents": ">=1.8.8,<1.9", "livekit-local-inference": "==0.2.7"}
"""The second package holds the model."""
REQUESTED_THREADS = dict.fromkeys(
    ("EOT_PARALLELISM", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
)
# An installed package does not keep its wheel, so the wheel is known only by the binary in it.
WHEEL_SHA256_BY_BINARY = {
    # CPython 3.11, macOS arm64
    "7afa5899367957328c9916153b5d672392e191c0bfadf1f49325af2e4f3055b4": (
        "fa4cb2d495c80be6121642dba4def3a88b22a68d52c1b0affccd66c563de6622"
    ),
    # CPython 3.11, Linux x86-64
    "c05bad547ee3b40cd2f036c0e999caee75cad3653b36263d50fb211c4dd3350d": (
        "5b74561b380db6ac646d26f34b38bff97f8a2c461c8b7299f12a9643424dce73"
    ),
}


def _installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _unsupported() -> list[str]:
    found = {name: _installed_version(name) for name in VERSIONS}
    return [
        f"{name}{VERSIONS[name]}, and {version or 'none'} is installed"
        for name, version in found.items()
        if version is None or version not in SpecifierSet(VERSIONS[name])
    ]


def is_installed() -> bool:
    """Tell whether LiveKit's packages are here in supported versions."""
    return not _unsupported()


def require_sdk() -> None:
    """Refuse any other version: later ones hold another model, with another window."""
    if problems := _unsupported():
        pins = " ".join(f"'{name}{wanted}'" for name, wanted in VERSIONS.items())
        raise RunError(
            f"the LiveKit detector needs {problems[0]}; run: pip install {pins}. If your agent "
            "needs other versions, do that in an environment of its own"
        )


def _thresholds() -> Any:
    require_sdk()
    from livekit.agents.inference.eot.languages import ThresholdOptions

    return ThresholdOptions("turn-detector-v1-mini")


def sdk_threshold(language: str) -> float:
    """Return the SDK's threshold for a language; for one it lacks, warn and return English's."""
    thresholds = _thresholds()
    from livekit.agents.language import LanguageCode

    code = LanguageCode(language)
    threshold: float = thresholds.lookup(code)
    # The SDK's own `supports` is true for every language.
    if code.language not in thresholds.thresholds:
        log.warning(
            "The LiveKit SDK does not know the language %r and falls back on English's "
            "threshold, %s. It knows %s",
            language,
            threshold,
            ", ".join(thresholds.thresholds),
        )
    return threshold


def describe_livekit() -> dict[str, Any]:
    """Name the model. Its weights are inside the binary and have no hash of their own."""
    require_sdk()
    from livekit.local_inference import _native

    binary_sha256 = storage.sha256(_native.__file__)
    return {
        "model": MODEL,
        "licence": "LiveKit Model License",
        "packages": {name: _installed_version(name) for name in VERSIONS},
        "entry_point": "_LocalTransport._predict",
        "native_binary_sha256": binary_sha256,
        "wheel_sha256": WHEEL_SHA256_BY_BINARY.get(binary_sha256),
    }


class _Listener(logging.Handler):
    """Takes a request's answers in place of the SDK's stream, and the errors that it logs."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.answers: list[tuple[str, float]] = []
        self.errors: list[str] = []
        self.inference_s = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
        self.errors.append(record.getMessage() + cause)

    def _resolve_prediction(
        self, request_id: str, probability: float, *, inference_duration: float
    ) -> None:
        self.answers.append((request_id, probability))
        self.inference_s += inference_duration


class LiveKitDetector:
    """Answers one request at a time, and raises where the SDK would hand out a fallback score."""

    context_s = CONTEXT_S

    def __init__(self) -> None:
        os.environ.update(REQUESTED_THREADS)
        thresholds = _thresholds()
        from livekit.agents.inference.eot.base import TurnDetectorOptions
        from livekit.agents.inference.eot.transports import _LocalTransport

        self._transport: Any = _LocalTransport(opts=TurnDetectorOptions(LIVEKIT_RATE, thresholds))
        self._loop = asyncio.new_event_loop()
        # The caller's own thread may already run a loop, as a notebook's does.
        self._thread = ThreadPoolExecutor(1)
        self._n_requests = 0
        self.inference_s = 0.0

    def runtime(self) -> dict[str, Any]:
        """Describe the process that holds the model."""
        from livekit.local_inference import _native

        return {
            "native_binary_sha256": storage.sha256(_native.__file__),
            "threads_requested": REQUESTED_THREADS,
            "parallelism_reported": _native._parallelism(),
        }

    def predict(self, window: Pcm) -> float:
        # The SDK converts some other inputs silently, and answers an empty one with 0.
        if window.dtype != np.int16 or window.ndim != 1 or not 0 < len(window) <= WINDOW_SAMPLES:
            raise RunError(
                f"LiveKit takes 1 to {WINDOW_SAMPLES} int16 samples, "
                f"not {window.dtype} of shape {window.shape}"
            )
        self._n_requests += 1
        request_id, listener = str(self._n_requests), _Listener()
        self._transport.attach(listener)
        sdk_log = logging.getLogger("livekit.agents")
        sdk_log.addHandler(listener)
        try:
            request = self._transport._predict(request_id, window)
            self._thread.submit(self._loop.run_until_complete, request).result()
        finally:
            sdk_log.removeHandler(listener)
        self.inference_s += listener.inference_s

        if listener.errors:
            raise RunError(f"LiveKit's native model failed: {listener.errors[0]}")
        if [answered for answered, _ in listener.answers] != [request_id]:
            raise RunError(f"LiveKit answered request {request_id} with {listener.answers}")
        score = listener.answers[0][1]
        if not 0 < score < 1:
            raise RunError(f"LiveKit gave the fallback score {score}, which is no prediction")
        return score

    def score(self, heard: Heard) -> float:
        return self.predict(causal_window(heard))


class LiveKitSpec(DetectorSpec):
    """LiveKit's entry in the table of detectors."""

    limits = (
        "Scores are the model's raw output, not the SDK's endpointing policy.",
        "Resampling differs from eot-bench's and from the live SDK's, so neither is reproduced.",
        "The LiveKit Model License forbids using the model outside LiveKit Agents, and using "
        "its outputs to improve or develop other models.",
    )

    def load(self, device: str) -> Detector:
        return LiveKitDetector()

    def about(self) -> dict[str, Any]:
        return describe_livekit()

    def threshold(self, language: str) -> float:
        return sdk_threshold(language)

    def code(self, rule: Rule) -> dict[str, str]:
        return livekit_code(rule)

    def request_cost_s(self) -> float:
        return REQUEST_COST_S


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
