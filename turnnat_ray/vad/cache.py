"""The VAD cache: one profile per recording, found by the fingerprint of its files."""

import io
import zipfile
from typing import Any

import numpy as np

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import source_version
from turnnat_ray.errors import InputError
from turnnat_ray.vad.profile import Profile, measure
from turnnat_ray.vad.weights import weights_sha256

FORMAT_VERSION = 1


def write_npz(location: str, **arrays: Any) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    storage.write_bytes(location, buffer.getvalue())


def entry_path(source: AudioSource, cache_dir: str) -> str:
    key = storage.fingerprint(source_version(source), weights_sha256(), FORMAT_VERSION)
    return storage.join(cache_dir, "profiles", key[:2], f"{key}.npz")


def _read(location: str) -> Profile | None:
    """Return None for an entry that is absent or damaged, so that it is measured again."""
    try:
        with np.load(io.BytesIO(storage.read_bytes(location))) as entry:
            return Profile(
                entry["probabilities"],
                entry["levels"],
                int(entry["sample_rate"]),
                int(entry["n_samples"]),
                tuple(entry["warnings"].tolist()),
            )
    except (InputError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
        return None


def cached_profile(source: AudioSource, cache_dir: str | None) -> Profile:
    """Return the audio's profile, measuring and storing it if the cache has none."""
    if cache_dir is None:
        return measure(source)
    location = entry_path(source, cache_dir)
    if (profile := _read(location)) is None:
        profile = measure(source)
        write_npz(location, format_version=FORMAT_VERSION, **vars(profile))
    return profile
