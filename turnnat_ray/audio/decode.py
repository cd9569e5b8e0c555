"""Decoding of one audio file, by ranges."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import soundfile

from turnnat_ray import storage
from turnnat_ray.arrays import Floats
from turnnat_ray.errors import InputError


class Decoder:
    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self.sample_rate: int = file.samplerate
        self.n_channels: int = file.channels

    def read(self, start: int, stop: int) -> Floats:
        """Return samples [start, stop) as [n, channels], fewer at the file's end."""
        if start >= self._file.frames:
            return np.zeros((0, self.n_channels), np.float32)
        if start != self._file.tell():
            self._file.seek(start)
        samples: Floats = self._file.read(stop - start, dtype="float32", always_2d=True)
        return samples


@contextmanager
def open_decoder(path: str) -> Iterator[Decoder]:
    with storage.open_read(path) as stream:
        try:
            # A descriptor spares libsndfile a Python callback for every read.
            handle = stream if storage.is_uri(path) else stream.fileno()
            with soundfile.SoundFile(handle, closefd=False) as file:
                yield Decoder(file)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path} cannot be decoded: {error.error_string}") from None
