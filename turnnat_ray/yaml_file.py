"""Reading job files and recipes."""

from typing import Any

import yaml

from turnnat_ray import storage
from turnnat_ray.errors import InputError


def read_yaml(location: str) -> dict[str, Any]:
    try:
        document = yaml.safe_load(storage.read_bytes(location))
    except yaml.YAMLError as error:
        raise InputError(f"{location}: not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{location}: expected keys and values at the top level")
    return document
