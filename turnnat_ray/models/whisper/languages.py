"""The language that a recording is said to be in."""

import re

from turnnat_ray.corpus.recording import Recording

LANGUAGE_COLUMN = "language"
_UNSTATED = ("", "auto", "und", "unknown", "na", "n/a", "none", "null")
_AS_WHISPER_HAS_IT = {"nb": "no", "fil": "tl", "jv": "jw", "cmn": "zh", "iw": "he"}


def language_code(stated: str | None) -> str | None:
    """Return a language tag's short code, or None if it names no language.

    >>> language_code("en-US"), language_code("ZH_cn"), language_code("unknown")
    ('en', 'zh', None)
    """
    code = re.split("[-_]", (stated or "").strip().lower())[0]
    if code in _UNSTATED:
        return None
    if re.fullmatch("[a-z]{3}", code):  # As ElevenLabs writes them.
        from langcodes import Language

        code = Language.get(code).language or code
    return _AS_WHISPER_HAS_IT.get(code, code)


def stated_language(recording: Recording, option: str | None) -> str | None:
    """Return the code in a recording's row or, failing that, the option's."""
    return language_code(recording.columns.get(LANGUAGE_COLUMN)) or language_code(option)
