"""What became of a listener's marks in a run."""

from collections import Counter
from collections.abc import Iterable, Sequence

from turnnat_ray.corpus.marks import Marks
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row
from turnnat_ray.stats import Estimate, wilson
from turnnat_ray.timing.floor.chances import FAULT_KINDS


class MarkCounts(Document):
    """How many of a run's faults were marked each way."""

    n_right: int
    n_wrong: int
    precision: Estimate
    """The share that is right. Its interval takes the faults as independent."""

    @classmethod
    def of(cls, n_right: int, n_wrong: int) -> "MarkCounts":
        """Take counts of which at least one is not 0."""
        low, high = wilson(share := n_right / (n_right + n_wrong), n_right + n_wrong)
        precision = Estimate(value=share, ci95_low=low, ci95_high=high)
        return cls(n_right=n_right, n_wrong=n_wrong, precision=precision)


class MarksUsed(Document):
    """The marks of `--marks`."""

    overall: MarkCounts | None
    """None if no mark matches a fault."""
    by_kind: dict[str, MarkCounts]
    unmatched: list[str]
    """The ids of marked faults that are no longer found in their recordings."""
    n_of_other_recordings: int
    """The marks on recordings that the run lacks, or failed to score."""

    @classmethod
    def of(cls, marks: Marks, scored: Iterable[tuple[Recording, Sequence[Row]]]) -> "MarksUsed":
        """`scored` has each marked recording with its item's `marks`."""
        counts, unmatched = Counter[tuple[str, bool]](), []
        for recording, rows in scored:
            for mark, row in zip(recording.reading.marks, rows, strict=True):
                if row["is_matched"]:
                    counts[mark.place.kind, mark.is_right] += 1
                else:
                    unmatched.append(mark.place.id_in(recording.id))
        each = {one.name: (counts[one.name, True], counts[one.name, False]) for one in FAULT_KINDS}
        return cls(
            overall=MarkCounts.of(*map(sum, zip(*each.values(), strict=True))) if counts else None,
            by_kind={kind: MarkCounts.of(*both) for kind, both in each.items() if any(both)},
            unmatched=sorted(unmatched),
            n_of_other_recordings=sum(map(len, marks.values())) - counts.total() - len(unmatched),
        )
