"""A manifest's own columns in a result table."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import SPEAKERS_COLUMN
from turnnat_ray.settings import plain_key
from turnnat_ray.timing.words import words

log = logging.getLogger(__name__)

_SPEECH_WORD = re.compile(
    r"(?<!con)text|transcri|utterance|content|annotation|said|says|sentence|(?<![a-z])words?|caption"
    r"|message|quote|summary|answer|question|reply|response"
)
MAX_LABEL_WORDS = 3


def _is_sentence(cell: str) -> bool:
    """Tell running text, of any script, from a label, a date or a path."""
    return len(cell.split() if cell.isascii() else words(cell)) > MAX_LABEL_WORDS


def may_hold_words(recordings: Sequence[Recording], needed: Collection[str | None]) -> list[str]:
    """Return the columns that may hold what was said, by their names or their cells, and say which.

    The `needed` ones, which name groups or pairs, and paths are never among them.
    """
    found = {
        key
        for recording in recordings
        for name, cell in recording.columns.items()
        if _SPEECH_WORD.search(key := plain_key(name)) or _is_sentence(cell)
    }
    kept = {"id", SPEAKERS_COLUMN, *map(plain_key, filter(None, needed))}
    left_out = sorted(key for key in found - kept if not key.endswith(("path", "_abs")))
    if others := sorted({plain_key(name) for name in recordings[0].columns} - {*left_out}):
        dropped = f", and leaves out {', '.join(left_out)}" if left_out else ""
        log.info("--no-quotes keeps the manifest's columns %s%s", ", ".join(others), dropped)
    return left_out


class CarriedColumns:
    """A manifest's own columns, carried into a result table as text."""

    def __init__(
        self, recordings: Iterable[Recording], own: pa.Schema, skip: Sequence[str] = ()
    ) -> None:
        found = {name: None for recording in recordings for name in recording.columns}
        names = [name for name in found if name and plain_key(name) not in skip]
        # A table of ours may be the manifest, and have both `version` and `manifest_version`.
        taken = {*own.names, *map(plain_key, names)}
        self._names = dict(zip(names, names, strict=True))
        for name in (name for name in names if plain_key(name) in own.names):
            while plain_key(self._names[name]) in taken:
                self._names[name] = f"manifest_{self._names[name]}"
            taken.add(plain_key(self._names[name]))
        self.schema = pa.schema([*own, *((name, pa.string()) for name in self._names.values())])

    def added_to(self, table: pa.Table, recordings: Sequence[Recording]) -> pa.Table:
        """Return `table`, which has a row per recording, with the columns appended."""
        for name, shown_as in self._names.items():
            cells = [recording.columns.get(name) for recording in recordings]
            table = table.append_column(shown_as, pa.array(cells, pa.string()))
        return table
