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


def _secrets() -> list[str]:
    values = (os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name))
    return [value for value in values if len(value) >= MIN_SECRET_LENGTH]


def _without(secrets: list[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(secrets, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without(secrets, inner) for inner in value]
    if not isinstance(value, str):
        return value
    for secret in secrets:
        value = value.replace(secret, HIDDEN)
    return _QUERY.sub(rf"\1{HIDDEN}", _USER_INFO.sub(f"{HIDDEN}@", value))


def redact(text: str) -> str:
    """Hide passwords and signatures in URLs, and the secrets of this process's environment."""
    return _without(_secrets(), text)


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    return _without(_secrets(), value)
