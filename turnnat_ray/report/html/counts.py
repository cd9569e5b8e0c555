"""The part of a page that counts faults or findings by kind. Every count opens its list."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlencode

from turnnat_ray.report.formats import MISSING, format_rate
from turnnat_ray.report.html.page import Explorer, LinkedTable, Section
from turnnat_ray.report.moments import Kind
from turnnat_ray.report.views import Cell
from turnnat_ray.scoring.figure_sets import GroupFigures
from turnnat_ray.scoring.measures.faults import BY_KIND
from turnnat_ray.scoring.metrics_file import RecordingMetrics
from turnnat_ray.stats import NO_ESTIMATE

_FIGURES = {kind.name: figures for kind, figures in BY_KIND.items()}


def _cell(kind: Kind, n: int, group: GroupFigures | None) -> Cell:
    if not (kind.is_fault and group):
        return Cell(f"{n:,}" if n else "none")
    n_judged, per_min = (
        (group.agent or {}).get(one.name, NO_ESTIMATE).value for one in _FIGURES[kind.name]
    )
    if not n:
        return Cell(MISSING, "not judged") if n_judged is None else Cell("none")
    # Recordings that --pair-by leaves out are listed, but are in no rate.
    return Cell(f"{n:,}", f"{format_rate(per_min)} a minute" if per_min and n == n_judged else "")


def _table(
    title: str, kinds: Sequence[Kind], metrics: RecordingMetrics, explorer: Explorer
) -> LinkedTable:
    """Give a column to all recordings, and one to each group or else to each speaker."""
    columns: list[tuple[str, dict[str, str], GroupFigures | None]] = [("All", {}, metrics.headline)]
    if metrics.groups:
        columns += [(one.name, {"group": one.name}, one) for one in metrics.groups]
    elif not metrics.headline.agent:
        speakers = dict.fromkeys(one.speaker for one in explorer.counts)
        columns += [(name, {"speaker": name}, None) for name in speakers]
    rows, links = [[Cell(kind.label, kind.meaning)] for kind in kinds], {}
    for column, (_, wanted, figures) in enumerate(columns, 1):
        totals: Counter[str] = Counter()
        for count in explorer.counts:
            totals[count.kind] += count.n * (wanted.items() <= count._asdict().items())
        for row, kind in enumerate(kinds):
            rows[row].append(_cell(kind, totals[kind.name], figures))
            if totals[kind.name]:
                links[row, column] = urlencode({"kind": kind.name, **wanted})
    header = [Cell("Kind"), *(Cell(name if columns[1:] else "Count") for name, _, _ in columns)]
    return LinkedTable(title, header, rows, links=links)


def counts_sections(metrics: RecordingMetrics, explorer: Explorer) -> list[Section]:
    """Count an agent's faults or, without an agent, any findings."""
    if metrics.headline.agent:
        noun, kinds = "faults", [kind for kind in explorer.kinds if kind.is_fault]
    else:
        found = {count.kind for count in explorer.counts}
        noun, kinds = "findings", [kind for kind in explorer.kinds if kind.name in found]
    table = _table(f"{noun.title()} by kind", kinds, metrics, explorer)
    return [Section(noun, table.title, tables=[table])] if kinds else []
