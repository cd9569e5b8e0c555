"""NumPy's archives of named arrays."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def npz_bytes(**arrays: Any) -> bytes:
    """Return the content of an .npz file that holds these arrays."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def parse_npz(content: bytes, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Return the named arrays of an .npz file; raise `ValueError` if it is damaged or lacks one."""
    try:
        with np.load(io.BytesIO(content)) as archive:
            return {name: archive[name] for name in names}
    except (zipfile.BadZipFile, EOFError, KeyError) as error:
        raise ValueError(str(error)) from error
