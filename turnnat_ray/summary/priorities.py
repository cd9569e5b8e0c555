"""A voice agent's kinds of fault, ranked by what they cost its callers."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.io.documents import Document
from turnnat_ray.timing.floor.chances import FAULT_KINDS, ChanceOutcome, FaultKind

MIN_FAULTS_AFTER = 3
MIN_TIMES_AS_OFTEN = 1.5
"""What a fault follows is named only if it is this much more frequent there than overall."""
COST_STEPS = 10**6
"""Costs are summed in whole steps, so that their order does not matter."""


class Follows(Document):
    """What a kind of fault follows more often than chance would have it."""

    what: str
    n_faults: int
    n_chances: int


class Priority(Document):
    """One kind of fault in a whole run."""

    kind: str
    n_faults: int
    n_chances: int
    n_calls: int
    """The calls that have it."""
    cost_share: float
    """Its part of what all the agent's faults cost."""
    follows: Follows | None
    longest_stages: dict[str, int] = Field(default_factory=dict)
    """In how many of the faults each stage took longest, the commonest first."""


class PriorityCounter:
    """Counts a run's chances and faults as they pass, in memory that does not grow."""

    def __init__(self) -> None:
        self._chances: Counter[tuple[str, str | None, str | None]] = Counter()
        """By the kind of chance, any fault, and what it follows."""
        self._costs: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._stages: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, chances: pa.Table, faults: pa.Table) -> None:
        """Take these two tables of a `ScoredBatch`."""
        is_judged = pc.field("outcome").isin([ChanceOutcome.FINE.value, ChanceOutcome.FAULT.value])
        for row in chances.filter((pc.field("role") == AGENT) & is_judged).to_pylist():
            self._chances[row["chance"], row["fault"], row["follows"]] += row["count_all"]
        costs = np.rint(COST_STEPS * faults["severity"].to_numpy()).astype(np.int64)
        by_kind = faults.append_column("cost", pa.array(costs)).group_by("fault", use_threads=False)
        totals = [("segment_id", "count_distinct"), ("cost", "sum"), ("longest_stage", "list")]
        for row in by_kind.aggregate(totals).to_pylist():
            self._calls[row["fault"]] += row["segment_id_count_distinct"]
            self._costs[row["fault"]] += row["cost_sum"]
            self._stages[row["fault"]].update(filter(None, row["longest_stage_list"]))

    def merge(self, later: "PriorityCounter") -> None:
        """Add what another has counted of other calls."""
        self._chances.update(later._chances)
        self._costs.update(later._costs)
        self._calls.update(later._calls)
        for kind, stages in later._stages.items():
            self._stages[kind].update(stages)

    def _priority(self, kind: FaultKind) -> Priority:
        faults, chances = Counter[str | None](), Counter[str | None]()
        for (chance, fault, follows), n in self._chances.items():
            faults[follows] += n * (fault == kind.name)
            chances[follows] += n * (chance in kind.chances)

        least_rate = MIN_TIMES_AS_OFTEN * faults.total() / chances.total()
        telling = [
            Follows(what=what, n_faults=faults[what], n_chances=chances[what])
            for what in sorted(filter(None, faults))
            if faults[what] >= max(MIN_FAULTS_AFTER, least_rate * chances[what])
        ]
        return Priority(
            kind=kind.name,
            n_faults=faults.total(),
            n_chances=chances.total(),
            n_calls=self._calls[kind.name],
            cost_share=self._costs[kind.name] / max(1, self._costs.total()),
            follows=max(telling, key=lambda one: one.n_faults, default=None),
            longest_stages=dict(sorted(self._stages[kind.name].items(), key=lambda n: (-n[1], n))),
        )

    def priorities(self) -> list[Priority]:
        """Return each kind that was found, the costliest first."""
        found = [self._priority(kind) for kind in FAULT_KINDS if self._calls[kind.name]]
        return sorted(found, key=lambda one: -one.cost_share)
