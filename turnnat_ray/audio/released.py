"""Which cached results of earlier releases' decoders may differ from what is decoded now."""

from collections.abc import Sequence

# Their wording, which must not follow today's.
_SIGNS = ("the audio's clock starts at", "is truncated or damaged", "damaged packet(s)")
_GAP = "without packets were filled"


def may_be_misread(encoding: str, warnings: Sequence[str]) -> bool:
    """Tell whether a cached profile shows a sign of a fault that has since been mended.

    A joined file that was read without a warning shows none.
    """
    signs = (*_SIGNS, _GAP) if "ogg " in encoding else _SIGNS
    return any(sign in warning for warning in warnings for sign in signs)


def has_needless_doubt(doubts: Sequence[str]) -> bool:
    """Tell whether a cached profile is distrusted for an Ogg gap that is now tolerated."""
    return any("speech may be up to 0.1" in doubt for doubt in doubts)
