"""Options of the `cache` commands."""

from typing import Annotated

from pydantic import BeforeValidator

from turnnat_ray.corpus.listed import Manifest
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.settings import MimiSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.settings import DeviceSettings, Location, as_list
from turnnat_ray.stages.command import Command
from turnnat_ray.vad.settings import VadSettings


class CacheVadOptions(VadSettings, InputSettings, RunSettings):
    """Cache each recording's speech probabilities and levels, and write its activity."""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """Gets an <id>.npz of activity each and, unless --cache-dir is set, the cache itself."""
    skip_existing: bool = True
    """Accepted for compatibility: finished recordings are always skipped."""


Manifests = Annotated[tuple[Location, ...], BeforeValidator(as_list)]


class CacheSignalsOptions(VadSettings, InputSettings, RunSettings):
    """Write DualTurn's six training signals for each recording."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets an <id>.npz each."""
    vad_cache_dir: Location | None = None
    """The output of `cache vad`, to take activity from."""
    skip_existing: bool = True
    """Accepted for compatibility: finished recordings are always skipped."""


class CacheMimiOptions(MimiSettings, DeviceSettings, InputSettings, RunSettings):
    """Write Mimi's features for each recording, so that DualTurn trains without running it."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets <id>/mimi_feat_ch0.npy and mimi_feat_ch1.npy."""


class CacheTranscriptsOptions(
    WhisperSettings, DeviceSettings, VadSettings, InputSettings, RunSettings
):
    """Transcribe each recording with Whisper, for later runs with --transcribe and for reading."""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """Gets the tables of utterances and of words."""


_RUNNING = "limit cache_dir address workers"
COMMANDS = [
    Command(
        "cache vad",
        CacheVadOptions,
        "cache_vad",
        "vad_needs",
        aliases={"silero_threshold": "--threshold"},
        examples={"Decode a corpus once": "--manifest calls.csv --output-dir results/vad"},
        common=f"manifest output_dir channels silero_threshold {_RUNNING}",
        unused="skip_existing",
    ),
    Command(
        "cache transcripts",
        CacheTranscriptsOptions,
        "cache_transcripts",
        "transcripts_needs",
        examples={
            "Words for English calls": "--manifest calls.csv --language en --output-dir text"
        },
        common=f"manifest output_dir whisper_model language speakers device {_RUNNING}",
    ),
    Command(
        "cache signals",
        CacheSignalsOptions,
        "cache_signals",
        "signals_needs",
        examples={"For both splits": "--manifest train.csv val.csv --output-dir results/signals"},
        common=f"manifest output_dir vad_cache_dir {_RUNNING}",
        unused="skip_existing",
    ),
    Command(
        "cache mimi",
        CacheMimiOptions,
        "cache_mimi",
        "mimi_needs",
        examples={"For both splits": "--manifest train.csv val.csv --output-dir results/mimi"},
        common=f"manifest output_dir mimi_model mimi_attention device {_RUNNING}",
    ),
]
