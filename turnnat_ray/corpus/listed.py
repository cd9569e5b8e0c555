"""A manifest that a program holds: a list of paths, a list of rows, or a table."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from turnnat_ray.io import storage
from turnnat_ray.settings import Location

FROM_A_FILE = "from a file"
"""The context of options that must name their manifests, as they may travel to a cluster."""


class ListedManifest(str):
    """Its text is a name in the working directory, where its relative paths start."""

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
