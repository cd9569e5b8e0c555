"""A manifest's own columns in a result table."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.settings import plain_key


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
