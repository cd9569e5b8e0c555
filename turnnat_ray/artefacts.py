"""The cache that stages share: anything that is computed once for a recording."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import TimingSource, source_version
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

T = TypeVar("T")


def _identity(source: AudioSource | TimingSource) -> list[Any]:
    if isinstance(source, TimingSource):
        return source_version(source)
    # Of the sidecars only the redactions count, so an edited transcript costs no decoding.
    return [
        storage.stated_fields(replace(source, stated_sidecars=(), session_json="")),
        [storage.stamp(path) for path in source.paths],
        source.redactions(),
    ]


@dataclass(frozen=True)
class Artefact(Generic[T]):
    """A kind of cache entry, found by a recording's files and by what else it depends on."""

    name: str
    """Of its folder in the cache."""
    version: int
    """Raise it when the same inputs would give another content."""
    suffix: str
    to_bytes: Callable[[T], bytes]
    from_bytes: Callable[[bytes], T]
    """Raises `ValueError` for a damaged entry, which is then computed again."""

    def location(self, cache_dir: str, source: AudioSource | TimingSource, *depends_on: Any) -> str:
        """Return where the entry is, or will be. `depends_on` are JSON-like: models, settings."""
        key = storage.fingerprint(*_identity(source), *depends_on, self.version)
        return storage.join(cache_dir, self.name, key[:2], key + self.suffix)

    def load(
        self,
        cache_dir: str | None,
        source: AudioSource | TimingSource,
        compute: Callable[[], T],
        *depends_on: Any,
    ) -> T:
        """Return the entry, computing and storing it if need be. Without a cache, compute it."""
        if cache_dir is None:
            return compute()
        location = self.location(cache_dir, source, *depends_on)
        with suppress(InputError, ValueError):
            return self.from_bytes(storage.read_bytes(location))
        value = compute()
        storage.write_bytes(location, self.to_bytes(value))
        return value
