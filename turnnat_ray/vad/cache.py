"""The VAD cache: one profile per recording, found by the fingerprint of its files."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.errors import InputError
from turnnat_ray.vad.leakage import Leak
from turnnat_ray.vad.profile import Profile, measure, measure_without_leaks
from turnnat_ray.vad.weights import weights_sha256

FORMAT_VERSION = 1


def write_npz(location: str, **arrays: Any) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    storage.write_bytes(location, buffer.getvalue())


def entry_path(source: AudioSource, cache_dir: str) -> str:
    """Of the sidecars only the redactions count, so an edited transcript costs no decoding."""
    key = storage.fingerprint(
        storage.stated_fields(replace(source, stated_sidecars=(), session_json="")),
        [storage.stamp(path) for path in source.paths],
        source.redactions(),
        weights_sha256(),
        FORMAT_VERSION,
    )
    return storage.join(cache_dir, "profiles", key[:2], f"{key}.npz")


def _read(location: str) -> Profile | None:
    """Return None for an entry that is absent or damaged, so that it is measured again."""
    try:
        with np.load(io.BytesIO(storage.read_bytes(location))) as entry:
            facts = json.loads(entry["facts"].tobytes())
            facts["warnings"] = tuple(facts["warnings"])
            facts["leaks"] = tuple(leak and Leak(*leak) for leak in facts["leaks"])
            return Profile(entry["probabilities"], entry["levels"], **facts)
    except (InputError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
        return None


def _write(location: str, profile: Profile) -> None:
    facts = dict(vars(profile))
    arrays = {name: facts.pop(name) for name in ("probabilities", "levels")}
    encoded = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    write_npz(location, format_version=FORMAT_VERSION, facts=encoded, **arrays)


def _stored(source: AudioSource, cache_dir: str | None, make: Callable[[], Profile]) -> Profile:
    if cache_dir is None:
        return make()
    location = entry_path(source, cache_dir)
    if (profile := _read(location)) is None:
        _write(location, profile := make())
    return profile


def cached_profile(source: AudioSource, cache_dir: str | None) -> Profile:
    """Return the audio's profile, measuring and storing it if the cache has none."""
    as_it_is = replace(source, suppress_leakage=False)
    profile = _stored(as_it_is, cache_dir, lambda: measure(source))
    if profile.is_one_signal and not source.allow_mono:
        raise InputError(
            f"{source.name}: both channels carry the same sound, and turn-taking needs one speaker "
            "per channel (--allow-mono takes it as it is)"
        )
    if source.suppress_leakage and any(profile.leaks):
        return _stored(source, cache_dir, lambda: measure_without_leaks(source, profile))
    return profile
