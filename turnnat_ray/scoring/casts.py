"""Who was who in a run's recordings."""

from collections import Counter

import pyarrow as pa

from turnnat_ray.io.documents import Document
from turnnat_ray.scoring.roles import AGENT

MAX_CASTS = 20


class Cast(Document):
    """The speakers of `n` recordings."""

    names: tuple[str, str]
    """By channel."""
    own_names: tuple[str | None, str | None]
    """What an annotation calls them."""
    agent: int | None
    n: int


class CastCounter:
    """Counts the first few different casts, since a corpus of people has no end of them."""

    def __init__(self) -> None:
        self._seen: Counter[tuple[tuple[str, str], tuple[str, str], int | None]] = Counter()

    def add(self, speakers: pa.Table) -> None:
        """Take rows of `speaker_scores`, two for each recording."""
        names, own, roles = (speakers[c].to_pylist() for c in ("speaker", "own_name", "role"))
        for row in range(0, len(names), 2):
            agent = int(roles[row] != AGENT) if roles[row] else None
            cast = (names[row], names[row + 1]), (own[row], own[row + 1]), agent
            if cast in self._seen or len(self._seen) < MAX_CASTS:
                self._seen[cast] += 1

    def casts(self) -> list[Cast]:
        """Return them, the commonest first."""
        return [
            Cast(names=names, own_names=own, agent=agent, n=n)
            for (names, own, agent), n in self._seen.most_common()
        ]
