"""Keeping files that are named after ids apart, on disks that ignore case and Unicode form."""

from collections.abc import Iterable
from unicodedata import normalize

from turnnat_ray.io import storage


def marked(one_id: str) -> str:
    """Return what stands for an id in file names, if another id could take its file."""
    return f"{one_id}-{storage.fingerprint(one_id)[:10]}"


def clashing(ids: Iterable[str]) -> frozenset[str]:
    """Return the ids that would share a file on a Mac, so on every system results can be copied.

    >>> sorted(clashing(["A", "a", "B"]))
    ['A', 'a']
    """
    first_by_name: dict[str, str] = {}
    found: set[str] = set()
    for one_id in ids:
        name = normalize("NFD", normalize("NFD", storage.safe_name(one_id)).casefold())
        if (first := first_by_name.setdefault(name, one_id)) != one_id:
            found |= {first, one_id}
    return frozenset(found)


def file_id(one_id: str, clashes: frozenset[str]) -> str:
    """Return what to name an id's files after, given the run's `clashing` ids."""
    return marked(one_id) if one_id in clashes else one_id
