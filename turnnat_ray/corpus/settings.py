"""Which rows of a manifest to take, and how to read their audio."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from turnnat_ray.corpus.speakers import CHANNEL_NAMES, two_names
from turnnat_ray.io import storage
from turnnat_ray.settings import CommaList, Location, Settings, TextList

FROM_A_FILE = "from a file"
"""The validation context of a job file, whose manifests must be locations and not lists."""


class ListedManifest(str):
    """A manifest that a program gave as a list or a table.

    Its text is a made-up file name in the working directory, where its relative paths start.
    """

    rows: list[dict[str, Any]]


def _path_rows(paths: list[str]) -> list[dict[str, Any]]:
    """Name the files as a folder's are named: by their paths from the folder that holds all."""
    from turnnat_ray.corpus.formats.catalog import is_annotation

    paths = [*map(storage.absolute, paths)]
    n_shared = len(os.path.commonprefix([path.split("/")[:-1] for path in paths]))  # noqa: RUF071
    return [
        {"id": storage.with_suffix(path.split("/", n_shared)[-1], "")}
        | {"timing_path" if is_annotation(path) else "audio_path": path}
        for path in paths
    ]


def _plain(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _rows(table: Any) -> list[dict[str, Any]]:
    if hasattr(table, "iloc") and table.ndim == 2:  # Arrow takes no column of pandas' Path objects.
        table = table.astype(object).where(table.notna(), None).to_dict("records")
    elif isinstance(table, Mapping):
        if any(
            isinstance(cells, str) or not isinstance(cells, Iterable) for cells in table.values()
        ):
            raise ValueError("each column needs a list of cells")
        table = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    elif hasattr(table, "to_pylist"):
        table = table.to_pylist()
    items = list(table)
    if all(isinstance(item, Mapping) for item in items):
        return [{str(name): _plain(cell) for name, cell in item.items()} for item in items]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return _path_rows([*map(os.fspath, items)])
    raise ValueError("list paths, or rows as dicts; turnnat_ray.judge takes arrays")


def _listed(value: Any, as_location: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if isinstance(value, ListedManifest):
        return value
    is_table = isinstance(value, Iterable) or hasattr(value, "to_pylist")
    if isinstance(value, str | bytes) or not is_table or info.context == FROM_A_FILE:
        return as_location(value)
    rows = _rows(value)
    # Two lists then have two default folders for their results.
    manifest = ListedManifest(f"listed-{storage.fingerprint(repr(rows))[:8]}")
    manifest.rows = rows
    return manifest


Manifest = Annotated[Location, WrapValidator(_listed)]
"""A manifest's or a folder's location. In Python, also a list of paths or of rows, or a table."""


Partition = Literal["all", "train", "dev", "test"]
MAX_OFFSET_S = 3600


class SpeakerSettings(Settings):
    """Speakers"""

    speakers: Annotated[CommaList[str], AfterValidator(two_names)] = CHANNEL_NAMES
    """The two speakers, such as caller,agent: by channel, by a file's own names, or as
    caller=A,agent=B. A manifest's `speakers` column outranks it."""


class ReadingSettings(SpeakerSettings):
    """Channels"""

    channels: Annotated[CommaList[NonNegativeInt], Field(min_length=2, max_length=2)] | None = None
    """The two channels to use, as I,J from 0, for files with more than two."""
    allow_mono: bool = False
    """Double a mono file, as the published code does, for its DialogNLL alone."""
    track_offset_s: Annotated[float, Field(ge=-MAX_OFFSET_S, le=MAX_OFFSET_S)] = 0
    """How much later the second speaker's track began than the first's; negative if earlier. A
    manifest's `track_offset_s` column outranks it."""
    trust_timing: bool = False
    """Take the speech activity exactly as it is: leave nothing out, and withhold no figure."""
    suppress_leakage: bool = False
    """Keep the partner's echo out of DialogNLL's activity too, as it is out of other figures."""

    @field_validator("channels")
    @classmethod
    def _two_channels(cls, channels: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if channels and channels[0] == channels[1]:
            raise ValueError("name two different channels")
        return channels


class InputSettings(ReadingSettings):
    """Input"""

    limit: PositiveInt | None = None
    """Take only the first N rows."""
    sample: PositiveInt | None = None
    """Take N rows at random; the choice depends only on their ids and --sample-seed."""
    sample_seed: int = 0
    """Seeds --sample."""
    partition: Partition = "all"
    """Take a fixed share by CRC-32 of the id: test and dev are a tenth each, train the rest."""
    path_map: TextList = ()
    """OLD=NEW: read the manifest's paths under the folder OLD from NEW. May be repeated."""

    @property
    def has_window(self) -> bool:
        """Whether calls are chosen by their times, which only some commands can do."""
        return False

    @property
    def is_subset(self) -> bool:
        """Whether some of the manifest's rows may be left out."""
        return bool(self.limit or self.sample or self.partition != "all" or self.has_window)

    @field_validator("path_map", check_fields=False)
    @classmethod
    def _old_and_new(cls, moves: tuple[str, ...]) -> tuple[str, ...]:
        for move in moves:
            if not all(move.partition("=")):
                raise ValueError(f"write OLD=NEW, not {move!r}")
        return moves


class NamedFiles(InputSettings):
    """Files"""

    audio: Location | None = None
    """A two-channel or mono audio file, or the first speaker's."""
    second_audio: Location | None = None
    """The second speaker's audio, if each has a file."""
    timing: Location | None = None
    """An annotation or transcript, in place of audio or to go with it."""
    second_timing: Location | None = None
    """The second speaker's annotation, if each has a file and there is no audio."""
    log: Location | None = None
    """The voice agent's own log of the call, which says why its replies were slow. A manifest
    names logs in a `log_path` column."""
    manifest: Manifest | None = None
    """A manifest of recordings, or a folder of them."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if bool(self.manifest) == bool(self.audio or self.timing):
            raise ValueError(
                "give exactly one of --manifest and a recording (--audio, --timing or both)"
            )
        if self.log and self.manifest:
            raise ValueError("--log is for one recording; in a manifest, fill a log_path column")
        if self.second_audio and not self.audio:
            raise ValueError("--second-audio needs --audio")
        if self.second_timing and (self.audio or not self.timing):
            raise ValueError("a second annotation needs a first, and goes with no audio")
        return self

    @property
    def locations(self) -> list[str]:
        """The inputs that were given."""
        files = self.audio, self.second_audio, self.timing, self.second_timing
        return [*filter(None, (self.manifest, *files))]

    @property
    def location(self) -> str:
        """The input that the results are named after."""
        return self.locations[0]
