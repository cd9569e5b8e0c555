"""Groups side by side: what a run stores of them, and what their tables are made from."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from turnnat_ray.errors import InputError
from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Figures
from turnnat_ray.scoring.compare import Comparison
from turnnat_ray.scoring.figure_sets import GroupDifference, GroupFigures, comparison_tables
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.dialogue import OFFSETS

OFFSETS_TABLE = "fto_histogram"
_EDGES_MS = np.arange(-3000, 3001, 200)
OFFSET_EDGES_S: list[float] = (_EDGES_MS / 1000).tolist()
"""The first and the last bin also take all that lies beyond them."""
_OFFSETS = pa.schema(
    {"group": pa.string(), "from_s": pa.float64(), "to_s": pa.float64()}
    | {"count": pa.int64(), "share": pa.float64()}
)


def offset_counts(groups: Groups) -> dict[str, list[int]]:
    """Bin each group's floor-transfer offsets."""
    tallies = zip(groups.names, groups.tallies, strict=True)
    return {name: tally.lengths(OFFSETS).binned(_EDGES_MS) for name, tally in tallies}


def require_reference(groups: Groups, reference: str | None) -> None:
    """Raise unless any reference is one of several groups."""
    if reference is not None and reference not in groups.names:
        known = ", ".join(groups.names)
        raise InputError(f"--reference-group: there is no group {reference!r}; there are: {known}")
    if [reference] == groups.names:
        raise InputError(f"--reference-group: {reference!r} is the only group")


class Grouping(Document):
    """Without `--group-by` it has only the offsets, of one group of all recordings."""

    group_by: str | None = None
    pair_by: str | None = None
    reference_group: str | None = None
    groups: list[GroupFigures] | None = None
    """Any reference, and then the best first."""
    unranked_reason: str | None = None
    differences: list[GroupDifference] | None = None
    fto_counts: dict[str, list[int]] = Field(default_factory=dict)
    """By group, in the bins of `OFFSET_EDGES_S`."""

    def compare(self, groups: Groups) -> None:
        """Fill it in from groups that have seen all their rows."""
        self.fto_counts = offset_counts(groups)
        if self.group_by:
            comparison = Comparison(groups, self.reference_group)
            self.groups = comparison.figures() if self.unranked_reason else comparison.ranked()
            self.differences = comparison.differences()

    def group_figures(self) -> Figures:
        """Return the groups' figures and their differences, by their `--fail-if` names."""
        figures: Figures = {}
        for group in self.groups or ():
            figures |= group.named(group.name)
        for difference in self.differences or ():
            figures |= difference.named_both_ways()
        return figures

    def group_tables(self) -> dict[str, pa.Table]:
        """Return `fto_histogram`, and with groups also `groups` and `differences`."""
        edges_s = [None, *OFFSET_EDGES_S[1:-1], None]
        rows = [
            {"group": name, "from_s": edges_s[place], "to_s": edges_s[place + 1], "count": count}
            | {"share": count / sum(counts) if any(counts) else None}
            for name, counts in self.fto_counts.items()
            for place, count in enumerate(counts)
        ]
        compared = comparison_tables(self.groups, self.differences or ()) if self.groups else {}
        return compared | {OFFSETS_TABLE: pa.Table.from_pylist(rows, _OFFSETS)}
