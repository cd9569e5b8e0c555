"""Telling English from other text, in which "no", "was" and "an" mean something else."""

from collections.abc import Sequence

MIN_TELLING_SHARE = 0.1
"""Of English talk, about half is of the words below."""
MIN_OWN_WORDS = 12
"""A speaker with fewer is taken to speak the call's language."""

# Frequent in English, and rare in other languages that are written in Latin letters.
_TELLING = frozenset(
    """
    the and you your that this it they them their there what when where which who why how with
    from about have has had are were been would could should can does did not just but because or
    if like know think need want get got going right well good please thank thanks yes yeah wait
    hold hello help one two three four five seven eight nine number name today our she his here
    some any out up now then very much really see let go ahead
    people more time things mean guess something too little other thing work years down way
    probably say even than year pretty back those into take home school actually doing said these
    went sure around money maybe make most never anything only him off always different many still
    day feel last done used getting being everything through thought same every house course first
    pay another family trying look before find try quite better whole new enough having else after
    few keep made away give able tell might usually while remember week since once again call
    understand next exactly coming wanted each month together until
    i'm i'll i'd i've it's that's don't can't didn't we're you're what's there's
    """.split()  # noqa: SIM905
)
# Said in many languages, so they count for none.
_BORROWED = frozenset(
    "ok okay stop sorry no oh ah eh uh um er huh hum hm hmm mm mhm wow cool".split()  # noqa: SIM905
)


def _counted(words: Sequence[str]) -> list[str]:
    return [w.replace("’", "'") for w in words if w not in _BORROWED and not w.isdigit()]


def speaks_english(own_words: Sequence[str], partners_words: Sequence[str]) -> bool:
    """Tell whether a speaker's lower-case words are English.

    >>> speaks_english(["stop"], "we open at nine".split())
    True
    >>> speaks_english(["stop"], "wir öffnen um neun".split())
    False
    """
    if len(counted := _counted(own_words)) < MIN_OWN_WORDS:
        counted += _counted(partners_words)
    return sum(word in _TELLING for word in counted) >= MIN_TELLING_SHARE * len(counted)
