"""`turnnat_ray.compare_groups`: judged conversations side by side, as `--group-by` sets them."""

from collections.abc import Iterable, Mapping
from html import escape

import pyarrow as pa

from turnnat_ray.errors import InputError
from turnnat_ray.figures import Figures, FigureValues, require_distinct_names
from turnnat_ray.memory.judging import Judged, summed
from turnnat_ray.report.blocks import Table
from turnnat_ray.report.latex import latex
from turnnat_ray.report.markdown import markdown_table
from turnnat_ray.report.pages.dialogue import dialogue_table, distances_table, offsets_table
from turnnat_ray.report.pages.groups import differences_table, groups_answer, groups_table
from turnnat_ray.report.terminal import as_plain_text
from turnnat_ray.summary.comparison import Grouping, require_reference
from turnnat_ray.summary.groups import Groups, in_natural_order


class Compared:
    """Groups' figures with their intervals, ranks and differences."""

    def __init__(self, grouping: Grouping) -> None:
        self.tables: Mapping[str, pa.Table] = grouping.group_tables()
        """`groups`, `differences` and `fto_histogram`, as the command writes them."""
        self.figures: FigureValues = Figures(grouping.group_rows()).values()
        """By their `--fail-if` names."""
        self._answer = groups_answer(grouping)
        self._views = {
            "groups": groups_table(grouping),
            "dialogue": dialogue_table(grouping.groups or ()),
            "fto": offsets_table(grouping.groups or ()),
            "differences": differences_table(grouping, None, by_speaker=False),
        } | ({"distances": distances_table(grouping)} if grouping.reference_group else {})

    def _view(self, name: str) -> Table:
        if name not in self._views:
            raise InputError(f"there is no table {name!r}; there are: {', '.join(self._views)}")
        return self._views[name]

    def to_markdown(self, table: str = "groups") -> str:
        """Return `groups`, `dialogue`, `fto`, `differences` or `distances` as Markdown."""
        return markdown_table(self._view(table))

    def to_latex(self, table: str = "groups") -> str:
        """Return one of the same as LaTeX."""
        return latex(self._view(table))

    def __repr__(self) -> str:
        return as_plain_text([*self._answer, self._view("groups")])

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(' '.join(self._answer))}</p>"]
        for view in map(self._view, ("groups", "dialogue")):
            header = [cell.text for cell in view.header]
            rows = [
                "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
                for tag, row in [("th", header), *(("td", map(str, row)) for row in view.rows)]
            ]
            parts.append(f"<p>{escape(view.full_title)}</p><table><tr>{'<tr>'.join(rows)}</table>")
        return "".join(parts)


def compare_groups(
    groups: Mapping[str, Iterable[Judged]],
    *,
    reference_group: str | None = None,
    paired: bool = False,
) -> Compared:
    """Set the results of `judge` side by side, by the names of their groups.

    With a `reference_group`, such as people, the others are ranked by their distance from it.
    `paired` says that every group lists the same prompts in the same order.
    """
    listed = {
        str(name): [own] if isinstance(own, Judged) else list(own) for name, own in groups.items()
    }
    reference_group = None if reference_group is None else str(reference_group)
    every = [one for own in listed.values() for one in own]
    if not listed or not all(listed.values()) or not all(isinstance(j, Judged) for j in every):
        raise InputError("each group needs a list of results of turnnat_ray.judge")
    if paired and len(sizes := {len(own) for own in listed.values()}) > 1:
        raise InputError(f"paired groups need as many conversations each, not {sorted(sizes)}")
    require_distinct_names((name, f"the group {name!r}") for name in listed)
    labels = [name for name, own in listed.items() for _ in own]
    prompts = [f"{place:09d}" for own in listed.values() for place in range(len(own))]
    names, pair_by = sorted(listed, key=in_natural_order), "their order" if paired else None
    dealt = Groups.of_labels(names, labels, prompts if paired else None, False, pair_by)
    require_reference(dealt, reference_group)
    grouping = Grouping(group_by="group", pair_by=pair_by, reference_group=reference_group)
    grouping.compare(summed(dealt, every))
    return Compared(grouping)
