"""Keeping credentials out of logs and records."""

import os
import re
from typing import Any

HIDDEN = "***"
# Shorter values, such as RAY_AUTH_MODE's, are switches and would match ordinary words.
MIN_SECRET_LENGTH = 8

_SECRET_VARIABLE = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY|_KEY_ID)$")
_USER_INFO = re.compile(r"(?<=://)[^\s/:@]+:(?!\d+/)\S*?@")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s=]+=[^\s'\"]*")


def redact(text: str) -> str:
    """Hide passwords and signatures in URLs, and the secrets of this process's environment."""
    for name in os.environ:
        if _SECRET_VARIABLE.search(name) and len(os.environ[name]) >= MIN_SECRET_LENGTH:
            text = text.replace(os.environ[name], HIDDEN)
    return _QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", text))


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    if isinstance(value, dict):
        return {key: redact_all(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
