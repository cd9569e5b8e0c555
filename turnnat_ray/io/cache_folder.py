"""The cache's location, with what one run wants of it."""

import uuid
from typing import Self


class CacheFolder(str):
    """A location like any other, so that it reaches every worker that is handed `cache_dir`."""

    renewal: str = ""
    """Names a run that replaces each entry the first time that it uses it."""

    @classmethod
    def for_run(cls, location: str, recompute: bool) -> Self:
        """Return the folder that all steps of one run share."""
        folder = cls(location)
        folder.renewal = uuid.uuid4().hex if recompute else ""
        return folder
