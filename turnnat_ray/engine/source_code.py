"""Which of the package's source files a result depends on, and their hash."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from turnnat_ray.io import storage

_ROOT = str(storage.PACKAGE.parent)
_NAMED = re.compile(r"(turnnat_ray[\w.]*)(?: import (\([^)]*\)|.*))?")


def _file_of(module: str) -> str:
    return os.path.join(_ROOT, *module.split(".")) + ".py"


@cache
def _scan(module: str) -> tuple[str, frozenset[str]]:
    """Return a module's hash, and the modules that it imports or names in a table.

    Searching the text takes a tenth of the time of parsing it, and at worst finds one too many.
    """
    text, named = Path(_file_of(module)).read_text("utf-8"), set[str]()
    for package, members in _NAMED.findall(text):
        named |= {package, *(f"{package}.{one}" for one in re.findall(r"\w+", members))}
    return hashlib.sha256(text.encode()).hexdigest(), frozenset(filter(_is_module, named))


@cache
def _is_module(name: str) -> bool:
    return name.startswith("turnnat_ray.") and os.path.isfile(_file_of(name))


def source_hashes(modules: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of these modules of ours, and of all that they use, by module.

    Each file is read once in a process, as it is imported once.
    """
    hashes: dict[str, str] = {}
    waiting = set(filter(_is_module, modules))
    while waiting:
        module = waiting.pop()
        hashes[module], used = _scan(module)
        waiting |= used - hashes.keys()
    return dict(sorted(hashes.items()))
