"""The language that a recording is said to be in."""

import re

from turnnat_ray.corpus.recording import Recording

LANGUAGE_COLUMN = "language"
_UNSTATED = ("", "auto", "und", "unknown", "na", "n/a", "none", "null")


def language_code(stated: str | None) -> str | None:
    """Return a language tag's first part, or None if it names no language.

    >>> language_code("en-US"), language_code("ZH_cn"), language_code("unknown")
    ('en', 'zh', None)
    """
    code = re.split("[-_]", (stated or "").strip().lower())[0]
    return None if code in _UNSTATED else code


def stated_language(recording: Recording, option: str | None) -> str | None:
    """Return the code in a recording's row or, failing that, the option's."""
    return language_code(recording.columns.get(LANGUAGE_COLUMN)) or language_code(option)
