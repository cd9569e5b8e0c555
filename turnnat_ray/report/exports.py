"""A folder of exported files, which users go on to edit."""

import hashlib

from turnnat_ray.io import storage

TEXTGRID_FOLDER, CLIPS_FOLDER = "textgrid", "clips"


class Exports:
    """Replaces and removes only files that are still as an export left them."""

    def __init__(self, run_folder: str, name: str) -> None:
        self._folder = storage.join(run_folder, name)
        self._ledger = storage.join(run_folder, "shards", f"exported-{name}.json")
        self._present = set(storage.list_names(self._folder))
        self._earlier: dict[str, str] = {}
        if storage.exists(self._ledger):
            self._earlier = storage.read_json(self._ledger, storage.MAX_WHOLE_FILE_MB)
        self._written: dict[str, str] = {}
        self.kept: list[str] = []
        """The files that were not replaced, as someone else wrote or changed them."""

    def __len__(self) -> int:
        return len(self._written)

    def _hash_of(self, name: str) -> str | None:
        return storage.sha256(storage.join(self._folder, name)) if name in self._present else None

    def write(self, name: str, content: bytes) -> None:
        sha256 = hashlib.sha256(content).hexdigest()
        if self._hash_of(name) in (None, sha256, self._earlier.get(name)):
            storage.write_bytes(storage.join(self._folder, name), content)
            self._written[name] = sha256
        else:
            self.kept.append(name)

    def finish(self, keeps_earlier: bool = False) -> None:
        """Remove what earlier exports wrote and this one has not, unless that is to be kept."""
        if keeps_earlier:
            self._written = self._earlier | self._written
        for name, sha256 in self._earlier.items():
            if name not in self._written and self._hash_of(name) == sha256:
                storage.remove(storage.join(self._folder, name))
        if self._written:
            storage.write_json(self._ledger, self._written)
        elif self._earlier:
            storage.remove(self._ledger)
