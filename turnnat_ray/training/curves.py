"""TensorBoard curves, on any storage."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

from turnnat_ray.io import storage

CURVES_FOLDER = "tensorboard"


class Curves:
    """Each flush is a file of its own, named by its last step, as buckets cannot append."""

    def __init__(self, output_dir: str) -> None:
        self._folder = storage.join(output_dir, CURVES_FOLDER)
        self._points: list[tuple[str, float, int, float]] = []

    def add(self, step: int, group: str, values: Mapping[str, Any]) -> None:
        self._points += [
            (f"{group}/{name}", value, step, time.time())
            for name, value in values.items()
            if isinstance(value, float)
        ]

    def flush(self) -> None:
        if not self._points:
            return
        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for point in self._points:
                    writer.add_scalar(*point)
            events = next(Path(scratch).iterdir()).read_bytes()
        name = f"events.out.tfevents.{self._points[-1][2]:010d}"
        storage.write_bytes(storage.join(self._folder, name), events)
        self._points = []
