"""The VAD cache: one profile per recording."""

import json
from dataclasses import replace
from functools import partial

import numpy as np

from turnnat_ray import migrations
from turnnat_ray.artefacts import Artefact
from turnnat_ray.audio.source import AudioSource, mono_error
from turnnat_ray.io.documents import npz_bytes, parse_npz
from turnnat_ray.vad.crosstalk import Leak
from turnnat_ray.vad.profile import (
    AudioProfile,
    measure,
    measure_without_leaks,
    with_crosstalk,
    with_prints,
)
from turnnat_ray.vad.silero import weights_sha256
from turnnat_ray.voices.encoder import edition

FORMAT_VERSION = 1
_ARRAYS = ("probabilities", "levels")


def _to_bytes(profile: AudioProfile) -> bytes:
    facts = dict(vars(profile))
    arrays = {name: facts.pop(name) for name in _ARRAYS}
    has_print = (prints := facts.pop("prints")).any(axis=2)
    arrays |= {"has_print": has_print, "prints": prints[has_print].astype(np.float16)}
    encoded = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    return npz_bytes(format_version=FORMAT_VERSION, facts=encoded, **arrays)


def _from_bytes(content: bytes) -> AudioProfile:
    entry = parse_npz(content, ("facts", *_ARRAYS))
    facts = json.loads(entry["facts"].tobytes())
    facts["warnings"] = tuple(facts["warnings"])
    facts["doubts"] = tuple(facts.get("doubts", ()))
    facts["leaks"] = tuple(leak and Leak(*leak) for leak in facts["leaks"])
    facts["leak_steps"] = tuple(tuple(map(tuple, own)) for own in facts.get("leak_steps", [(), ()]))
    if facts.get("prints_edition"):
        entry |= parse_npz(content, ("has_print", "prints"))
        facts["prints"] = np.zeros(
            (*entry["has_print"].shape, entry["prints"].shape[1]), np.float32
        )
        facts["prints"][entry["has_print"]] = entry["prints"]
    return AudioProfile(entry["probabilities"], entry["levels"], **facts)


PROFILE = Artefact("profiles", FORMAT_VERSION, ".npz", _to_bytes, _from_bytes)


def entry_path(source: AudioSource, cache_dir: str) -> str:
    """Return where the cache keeps this audio's profile, without reading the audio."""
    return PROFILE.location(cache_dir, source, weights_sha256())


def _with_prints(source: AudioSource, entry: AudioProfile) -> AudioProfile:
    return entry if entry.prints_edition == edition() else with_prints(source, entry)


def _up_to_date(source: AudioSource, entry: AudioProfile) -> AudioProfile:
    """Give an earlier release's entry the facts that it lacks, from its levels if they suffice."""
    if migrations.must_measure_again(vars(entry)):
        return measure(source)
    entry = _with_prints(source, entry)
    if entry.has_offset is not None:
        return entry
    entry = replace(entry, has_offset=False)
    return entry if entry.n_channels == 1 else with_crosstalk(entry)


def _centred(source: AudioSource, cache_dir: str | None) -> AudioProfile:
    as_it_is, compute = replace(source, suppress_leakage=False), partial(measure, source, True)
    amend = partial(_with_prints, source)
    return PROFILE.load(cache_dir, as_it_is, compute, weights_sha256(), "centred", amend=amend)


def _without_leaks(
    source: AudioSource, profile: AudioProfile, cache_dir: str | None
) -> AudioProfile:
    if not any(profile.leaks) or profile.leaks_are_suppressed:
        return profile
    compute = partial(measure_without_leaks, source, profile)

    def amend(entry: AudioProfile) -> AudioProfile:
        is_same = (entry.leaks, entry.leak_steps) == (profile.leaks, profile.leak_steps)
        return entry if is_same and np.array_equal(entry.levels, profile.levels) else compute()

    suppressed = replace(source, suppress_leakage=True)
    depends_on = [weights_sha256(), "centred"] if profile.is_centred else [weights_sha256()]
    entry = PROFILE.load(cache_dir, suppressed, compute, *depends_on, amend=amend)
    return replace(profile, probabilities=entry.probabilities, leaks_are_suppressed=True)


def cached_profile(source: AudioSource, cache_dir: str | None) -> AudioProfile:
    """Return the audio's profile, measuring and storing it if the cache has none."""
    as_it_is = replace(source, suppress_leakage=False)
    compute, amend = partial(measure, source), partial(_up_to_date, source)
    profile = PROFILE.load(cache_dir, as_it_is, compute, weights_sha256(), amend=amend)
    if profile.has_offset and profile.n_channels > 1:
        # An offset flattens the levels: it hides a leak, and makes two channels look alike.
        own = _centred(source, cache_dir)
        profile = replace(
            profile, leaks=own.leaks, leak_steps=own.leak_steps, is_one_signal=own.is_one_signal
        )
    if profile.is_one_signal and not source.allow_mono:
        raise mono_error(f"{source.name}: both channels carry the same sound")
    return _without_leaks(source, profile, cache_dir) if source.suppress_leakage else profile


def own_profile(source: AudioSource, profile: AudioProfile, cache_dir: str | None) -> AudioProfile:
    """Return the profile without DC offset and crosstalk, or `profile` if it has neither."""
    centred = _centred(source, cache_dir) if profile.has_offset else profile
    return _without_leaks(source, centred, cache_dir)
