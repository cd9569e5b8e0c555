"""The file of points, in which a report corrects end-of-turn labels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from turnnat_ray.corpus.marks import RIGHT, WRONG, marked_id
from turnnat_ray.corpus.rows import InputRow
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.mistakes import EARLY_CUT, LONG_WAIT
from turnnat_ray.eot.points import EOT, HOLD, REVIEW_COLUMNS
from turnnat_ray.eot.tables import DERIVED_FILE
from turnnat_ray.io import storage
from turnnat_ray.report.page import Explorer
from turnnat_ray.report.sheets import UNMARKED, Key, Question, Sheet
from turnnat_ray.scoring.moments import Moment


def _about_label(text: str, label: str, other: str) -> Question:
    each = {RIGHT: (label, "yes"), WRONG: (other, "yes"), UNMARKED: (label, "")}
    return Question(text, {m: {"label": one, "checked": done} for m, (one, done) in each.items()})


class LabelSheet(Sheet):
    """The file that `eot --points` takes."""

    key_columns, other_columns = ("id", "time_s"), ("label", *REVIEW_COLUMNS)
    questions: ClassVar[Mapping[str, Question]] = {
        EARLY_CUT: _about_label("Its label says that the user only paused.", HOLD, EOT),
        LONG_WAIT: _about_label("Its label says that the user had finished.", EOT, HOLD),
    }
    next_step = "Evaluate again with --points {} to use the corrected labels."

    def keys(self, explorer: Explorer, rows: Sequence[InputRow]) -> Iterator[tuple[Moment, Key]]:
        """A point that the file has lost since the run cannot be marked."""
        wanted = {marked_id(one.id) for one in explorer.moments}
        keys = {
            (name, round(US_PER_S * row.number_in("time_s"))): self.key_of(row)
            for row in rows
            if (name := marked_id(row.first("id"))) in wanted
        }
        for one, time_s in explorer.point_times_s.items():
            if key := keys.get((marked_id(one.id), round(US_PER_S * time_s))):
                yield one, key


def label_sheet(folder: str, settings: Mapping[str, Any], chosen: str | None = None) -> Sheet:
    """Return the sheet of the end-of-turn run in a folder."""
    taken = settings.get("points") or storage.join(folder, DERIVED_FILE)
    return LabelSheet.of(chosen, taken, storage.join(folder, "corrected-points.csv"))
