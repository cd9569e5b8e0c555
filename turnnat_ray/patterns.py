"""Regular expressions for text, which a call without a transcript should not pay to compile."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, text: str, flags: int) -> None:
        self.pattern, self._flags = text, flags

    def __getattr__(self, name: str) -> Any:
        # Python asks here only for what the object lacks, so each method is looked up once.
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return regex, (self.pattern, self._flags)


def regex(text: str, flags: int = 0) -> re.Pattern[str]:
    """Stand in for `re.compile`, but compile on first use."""
    return cast(re.Pattern[str], _Deferred(text, flags))
