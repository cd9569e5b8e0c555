"""Keeping credentials out of logs and records."""

import os
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
# Shorter values, such as RAY_AUTH_MODE's, are switches and would match ordinary words.
MIN_SECRET_LENGTH = 8
NAMED_SECRETS = "TURNNAT_SECRETS"
"""The variable that names further secret ones, between commas."""

_SECRET_VARIABLE = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY|_KEY_ID)$", re.IGNORECASE)
_USER_INFO = re.compile(r"(?<=://)[^\s/:@]+:(?!\d+/)\S*?@")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s=]+=[^\s'\"]*")


def _secrets(*others: Mapping[str, str]) -> list[str]:
    values = []
    for variables in (os.environ, *others):
        named = variables.get(NAMED_SECRETS, "").split(",")
        values += [
            variables[one] for one in variables if one in named or _SECRET_VARIABLE.search(one)
        ]
    # The longest go first, or a secret that holds a shorter one would be left half shown.
    return sorted((one for one in values if len(one) >= MIN_SECRET_LENGTH), key=len, reverse=True)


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


def redact(text: str, *others: Mapping[str, str]) -> str:
    """Hide passwords and signatures in URLs, and the secrets of this and `others` environments.

    >>> job = {"A_KEY": "12345678", "PIN": "12345678-9", "TURNNAT_SECRETS": "PIN", "B": "harmless"}
    >>> redact("12345678-9 is not harmless, nor is 12345678", job)
    '*** is not harmless, nor is ***'
    """
    return _without(_secrets(*others), text)


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    return _without(_secrets(), value)
