"""The VAD cache: one profile per recording."""

import json
from dataclasses import replace
from functools import partial

import numpy as np

from turnnat_ray.artefacts import Artefact
from turnnat_ray.audio.source import AudioSource, mono_error
from turnnat_ray.io.npz import npz_bytes, parse_npz
from turnnat_ray.vad.leakage import Leak
from turnnat_ray.vad.profile import Profile, measure, measure_without_leaks
from turnnat_ray.vad.weights import weights_sha256

FORMAT_VERSION = 1
_ARRAYS = ("probabilities", "levels")


def _to_bytes(profile: Profile) -> bytes:
    facts = dict(vars(profile))
    arrays = {name: facts.pop(name) for name in _ARRAYS}
    encoded = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    return npz_bytes(format_version=FORMAT_VERSION, facts=encoded, **arrays)


def _from_bytes(content: bytes) -> Profile:
    entry = parse_npz(content, ("facts", *_ARRAYS))
    facts = json.loads(entry["facts"].tobytes())
    facts["warnings"] = tuple(facts["warnings"])
    facts["doubts"] = tuple(facts.get("doubts", ()))
    facts["leaks"] = tuple(leak and Leak(*leak) for leak in facts["leaks"])
    return Profile(entry["probabilities"], entry["levels"], **facts)


PROFILE = Artefact("profiles", FORMAT_VERSION, ".npz", _to_bytes, _from_bytes)


def entry_path(source: AudioSource, cache_dir: str) -> str:
    """Return where the cache keeps this audio's profile."""
    return PROFILE.location(cache_dir, source, weights_sha256())


def cached_profile(source: AudioSource, cache_dir: str | None) -> Profile:
    """Return the audio's profile, measuring and storing it if the cache has none."""
    as_it_is = replace(source, suppress_leakage=False)
    profile = PROFILE.load(cache_dir, as_it_is, partial(measure, source), weights_sha256())
    if profile.is_one_signal and not source.allow_mono:
        raise mono_error(f"{source.name}: both channels carry the same sound")
    if source.suppress_leakage and any(profile.leaks):
        without_leaks = partial(measure_without_leaks, source, profile)
        return PROFILE.load(cache_dir, source, without_leaks, weights_sha256())
    return profile
