"""The page of `evaluate` and `score-pair`: which perturbations are caught."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from turnnat_ray.figures import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.measure import (
    Measure,
    capitalised,
    format_count,
    format_list,
    format_number,
    format_value,
)
from turnnat_ray.report.blocks import Block, Cell, Table
from turnnat_ray.report.charts import Chart, interval_chart
from turnnat_ray.report.highlights import Highlights, ScoredPair
from turnnat_ray.report.page import Explorer, ExplorerRow, Page, Section, Tile
from turnnat_ray.report.pages.scored import (
    SHOWN_SCORES,
    closing_notes,
    norms_note,
    page_title,
    scores_table,
    sortable,
    timeline_view,
    with_run_facts,
    word_findings,
    worst_findings,
)
from turnnat_ray.report.picking import CLEAREST
from turnnat_ray.scoring.measures.catalog import HEADLINE, TIMING_SCORE
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.kinds import Score
from turnnat_ray.scoring.measures.word_surprise import NO_WORDS_BASELINE, WORD_SURPRISE
from turnnat_ray.scoring.moments import SCORED_KINDS, Moment, SpanS, across_kinds
from turnnat_ray.summary.metrics import PairMetrics
from turnnat_ray.summary.pairs import ACCURACY, C_INDEX, PAIR_MEASURES, Discrimination, PairSummary

CHANCE = 0.5
NO_INTERVAL = (
    "Pairs from one recording say nothing of others, so their figures get no interval and are the "
    "least certain."
)
SHORTCUT_LIMIT = 0.6
_JUDGES: Mapping[Score, str] = {
    DIALOG_NLL: DIALOG_NLL.label,
    **{one: one.label.lower() for one in (TIMING_SCORE, HEADLINE)},
}
"""Each by its name in a sentence. The first that a run has is the one that is answered for."""


def _judged(summary: PairSummary) -> dict[Score, Discrimination]:
    each = summary.by_score()
    return {score: each[score] for score in _JUDGES if score in each and each[score].n}


def _n_caught(found: Discrimination) -> int:
    return round(found.n * (found.pairwise_accuracy or 0))


def _tally(found: Discrimination) -> str:
    return f"{_n_caught(found):,} of {found.n:,}"


def _can_decide(found: Discrimination) -> bool:
    return found.n_sources >= MIN_RECORDINGS_TO_COMPARE


def _is_caught(found: Discrimination) -> bool:
    return _can_decide(found) and (found.pairwise_accuracy_ci95_low or 0) > CHANCE


def _is_below_chance(found: Discrimination) -> bool:
    high = found.pairwise_accuracy_ci95_high
    return high is not None and high < CHANCE


def _one_pair(judged: Mapping[Score, Discrimination]) -> Iterator[str]:
    caught, missed = (
        format_list(_JUDGES[score] for score, own in judged.items() if bool(_n_caught(own)) is side)
        for side in (True, False)
    )
    if caught:
        yield f"The perturbation is caught: the edited clip is less natural by {caught}."
    if missed:
        lead = "It is missed" if caught else "The perturbation is missed"
        yield f"{lead} by {missed}, by which the edited clip is no less natural."
    yield "One pair is too few to say how often such an edit is caught."


def _overall(judged: Mapping[Score, Discrimination]) -> str:
    (score, first), *others = judged.items()
    rest = "".join(f"; {_JUDGES[one]} catches {_tally(own)}" for one, own in others)
    return (
        f"{capitalised(_JUDGES[score])} catches the edit in {_tally(first)} pairs, by finding the "
        f"edited clip less natural than its original{rest}."
    )


def _by_type(metrics: PairMetrics, score: Score) -> Iterator[str]:
    each = {name: _judged(one) for name, one in metrics.by_type.items()}
    own = {name: judged[score] for name, judged in each.items() if score in judged}
    caught = [name for name, found in own.items() if _is_caught(found)]
    unsure = [name for name, found in own.items() if not _can_decide(found)]
    missed = [name for name in own if name not in (*caught, *unsure)]

    def listed(names: list[str]) -> str:
        counts = (f"{_n_caught(own[n]):,} of {format_count(own[n].n, 'pair')}" for n in names)
        return format_list(f"{name} ({count})" for name, count in zip(names, counts, strict=True))

    subject = capitalised(_JUDGES[score])
    if caught:
        yield f"{subject} clearly catches {listed(caught)}."
    if missed:
        rescued = [name for name in missed if any(map(_is_caught, each[name].values()))]
        but = f"; another score does catch {format_list(rescued)}" if rescued else ""
        worse = [name for name in missed if _is_below_chance(own[name])]
        verdicts = {
            "does clearly worse than chance": worse,
            "does not clearly beat chance": [name for name in missed if name not in worse],
        }
        said = (f"{verdict} on {listed(names)}" for verdict, names in verdicts.items() if names)
        yield f"{subject} {', and '.join(said)}{but}."
    if unsure:
        mostly = [name for name in unsure if (own[name].pairwise_accuracy or 0) > CHANCE]
        others = [name for name in unsure if name not in mostly]
        verdicts = {"catches": mostly, "does not beat chance on": others}
        said = (f"{verdict} {listed(names)}" for verdict, names in verdicts.items() if names)
        yield f"So far, {_JUDGES[score]} {', and '.join(said)}."
        yield f"It takes pairs from {MIN_RECORDINGS_TO_COMPARE} recordings to be sure of a type."


def pairs_answer(metrics: PairMetrics, highlights: Highlights) -> list[str]:
    """Say how many of the perturbations are caught, and of which types."""
    # The conditions count the planned clips, whether or not they failed.
    n_planned = max(metrics.num_pairs, *(one.n for one in metrics.conditions))
    if not (judged := _judged(metrics.overall)):
        notes = highlights.notes.get("unscored_reason")
        return [
            "The pair could not be scored."
            if n_planned == 1
            else f"None of the {n_planned:,} pairs could be scored.",
            f"The reason for {notes.rows[0].id}: {notes.rows[0].text}."
            if notes and notes.rows
            else "That takes two clips that can each be read and judged.",
        ]
    score, first = next(iter(judged.items()))
    if n_planned == 1:
        return list(_one_pair(judged))
    sentences = [_overall(judged), *_by_type(metrics, score)]
    if n_lacking := n_planned - first.n:
        sentences.append(f"That leaves out {format_count(n_lacking, 'pair')} without that score.")
    return sentences


def by_type(metrics: PairMetrics) -> list[tuple[str, PairSummary]]:
    """Return each type's summary, and then that of all pairs."""
    return [*metrics.by_type.items(), ("overall", metrics.overall)]


def scores_in_pairs(overall: PairSummary) -> list[Score]:
    """Return the scores to show for a run's pairs, the headline first."""
    had = [score for score, own in overall.by_score().items() if own.n or not score.needs_words]
    return sorted(had, key=lambda score: not score.needs_words)


def _why_no_interval(found: Discrimination) -> str:
    return "" if found.n_sources != 1 else "(one pair)" if found.n == 1 else "(one recording)"


def pair_cell(found: Discrimination, measure: Measure) -> Cell:
    """Show one of the `PAIR_MEASURES` with its interval, or with the reason that it has none."""
    cell = Cell.of(measure, found.estimate(measure))
    return cell._replace(note=cell.note or _why_no_interval(found))


def _intervals_caption(summaries: Sequence[tuple[str, PairSummary]]) -> str:
    each = (found for _, summary in summaries for found in summary.by_score().values())
    return (
        f"With 95% intervals. {NO_INTERVAL}"
        if any(map(_why_no_interval, each))
        else "With 95% intervals."
    )


def _metrics_cells(summary: PairSummary, scores: Sequence[Score]) -> list[Cell]:
    each = summary.by_score()
    return [pair_cell(each[score], one) for score in scores for one in PAIR_MEASURES]


def _metrics_header(scores: Sequence[Score]) -> list[Cell]:
    return [Cell.heading(one, f"{score.label}: ") for score in scores for one in PAIR_MEASURES]


def _shortcut_caption(overall: PairSummary) -> str:
    checks = {one: overall.shortcut_check_of(one) for one in (HEADLINE, WORD_SURPRISE)}
    if None in checks.values():
        return "There are too few clips for the shortcut check."
    listed = ", ".join(f"{score.label.lower()} {value:.2f}" for score, value in checks.items())
    return (
        f"Shortcut check: {listed}. From {SHORTCUT_LIMIT:.2f} on, a score may only be counting "
        "changes of speaker."
    )


def _words_table(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Table:
    parts = (WORD_SURPRISE, NO_WORDS_BASELINE)

    def row(name: str, summary: PairSummary) -> list[Cell]:
        each = summary.by_score()
        both = (
            Cell(
                ", ".join(pair_cell(each[part], one).text for one in PAIR_MEASURES),
                _why_no_interval(each[part]),
            )
            for part in parts
        )
        counted = Cell(name), Cell(f"{each[HEADLINE].n:,}")
        return [*counted, *_metrics_cells(summary, [HEADLINE]), *both]

    return Table(
        f"By {column}, with words",
        [Cell(column), Cell("Pairs"), *map(Cell.heading, PAIR_MEASURES)]
        + [Cell(one.label, f"The accuracy and the C-index of {one.name} alone.") for one in parts],
        [row(*one) for one in summaries],
        caption=f"Does the perturbed clip have the higher {HEADLINE.name}? Then the same two "
        f"figures of each part. {_intervals_caption(summaries)} {_shortcut_caption(overall)}",
    )


def pairs_tables(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> list[Table]:
    """Return a row for each named summary: of any scores that read words, and of the others."""
    had = scores_in_pairs(overall)
    timed = [score for score in had if not score.needs_words]
    caption = f"Does the perturbed clip score worse? {_intervals_caption(summaries)}"
    delta = Cell("DeltaNLL", "The mean change in DialogNLL.")
    rows = [
        [
            *map(Cell, (name, f"{one.n:,}", format_number(one.delta_nll.mean))),
            *_metrics_cells(one, timed),
        ]
        for name, one in summaries
    ]
    header = [Cell(column), Cell("Pairs"), delta, *_metrics_header(timed)]
    by_timing = Table(f"By {column}", header, rows, caption=caption)
    if HEADLINE not in had:
        return [by_timing]
    return [_words_table(column, summaries, overall), by_timing]


def caught_table(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Table:
    """Return the gist of `pairs_tables`: each score's accuracy alone."""
    scores = scores_in_pairs(overall)
    rows = [
        [Cell(name), Cell(f"{max(found.n for found in one.by_score().values()):,}")]
        + [pair_cell(one.by_score()[score], ACCURACY) for score in scores]
        for name, one in summaries
    ]
    counts = {overall.by_score()[score].n for score in scores}
    caption = (
        "The share of pairs whose edited clip scores worse; chance gives 0.50. "
        + (
            f"Not every score has every pair: the fewest is {min(counts):,}. "
            if len(counts) > 1
            else ""
        )
        + _intervals_caption(summaries)
        + (f" {_shortcut_caption(overall)}" if HEADLINE in scores else "")
    )
    header = [Cell(column), Cell("Pairs"), *(Cell(one.label) for one in scores)]
    return Table(f"Accuracy by {column}", header, rows, caption=caption)


def _edits(pair: ScoredPair) -> list[SpanS | None]:
    """Return the edit's place in each clip. The natural one lacks any time that was put in."""
    if not pair.edit_span_s:
        return [None, None]
    (start_s, end_s), growth_s = pair.edit_span_s, pair.growth_s
    if growth_s is None:
        growth_s = pair.clips[1].scores["duration_s"] - pair.clips[0].scores["duration_s"]
    return [(start_s, max(start_s, end_s - growth_s)), (start_s, end_s)]


def pair_explorer(metrics: PairMetrics, pairs: Sequence[ScoredPair]) -> Explorer:
    """List a few of a run's pairs, each with both its clips."""
    had = metrics.overall.by_score()
    measures = [one for one in SHOWN_SCORES if not one.needs_words or (one in had and had[one].n)]
    rows, moments, n_all = [], list[Moment](), metrics.num_pairs
    for pair in pairs:
        natural, edited = pair.clips
        role = (
            "the only one"
            if metrics.by_type[pair.edit_type].n == 1 and pair.role == CLEAREST
            else pair.role
        )
        cells: list[tuple[str, float | str | None]] = [
            (text, text) for text in (pair.id, pair.edit_type, role)
        ]
        for score in measures:
            before, after = natural.scores.get(score.name), edited.scores.get(score.name)
            change = None if before is None or after is None else after - before
            cells.append(sortable(score, change, signed=True))
        titles = "Natural", f"Edited: {pair.edit_type}"
        clips = [
            timeline_view(clip, title)._replace(focus_s=edit_s, is_edit=bool(edit_s))
            for clip, title, edit_s in zip(pair.clips, titles, _edits(pair), strict=True)
        ]
        unknown = "" if pair.edit_span_s else "nothing shows where the edit is"
        clips = [
            clip._replace(note=" · ".join(filter(None, (note, clip.note))))
            for clip, note in zip(clips, (pair.id, unknown), strict=True)
        ]
        rows.append(ExplorerRow(pair.id, pair.edit_type, cells, clips))
        moments += natural.moments + edited.moments
    intro = (
        f"Of {format_count(n_all, 'pair')}, each type's clearest and least clear one by DialogNLL. "
        "A positive change means that the edit was caught."
    )
    return Explorer(
        "Look and listen",
        intro if n_all > 1 else "",
        ["Pair", "Type", "Case", *(f"{score.label}: change" for score in measures)],
        rows,
        n_all,
        across_kinds(moments),
        SCORED_KINDS,
        row_noun="pair",
        group_noun="type",
        where_all_rows="pair_scores.csv",
        sides=("natural", "edited"),
    )


def _featured(overall: PairSummary) -> list[Score]:
    """Return the scores that get tiles and charts; the tables have their parts and checks too."""
    return [score for score in scores_in_pairs(overall) if "groups" in score.shown_in]


def _pair_section(
    section_id: str, column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Section:
    def chart(measure: Measure) -> Chart:
        series = defaultdict(list)
        for name, summary in summaries:
            for score in _featured(overall):
                series[score.label].append((name, summary.by_score()[score].estimate(measure)))
        return interval_chart(measure, series, ("chance", 0.5), most=1)

    intro = "How often each score finds the edited clip less natural than the original."
    tables = pairs_tables(column, summaries, overall)
    return Section(section_id, f"By {column}", intro, [*map(chart, PAIR_MEASURES)], tables)


def _pair_tiles(metrics: PairMetrics, highlights: Highlights) -> list[Tile]:
    if metrics.num_pairs == 1:
        return [
            Tile(
                f"{score.label}, {side}",
                Cell(format_value(score, clip.scores.get(score.name))),
                score.explanation,
            )
            for score in _featured(metrics.overall)
            for side, clip in zip(("natural", "edited"), highlights.pairs[0].clips, strict=True)
        ]
    each = metrics.overall.by_score()
    return [
        Tile(
            f"{score.label}: {one.label}", Cell.of(one, each[score].estimate(one)), one.explanation
        )
        for score in _featured(metrics.overall)
        for one in PAIR_MEASURES
    ]


def _over_pairs(metrics: PairMetrics) -> Iterator[Block]:
    overall = metrics.overall
    yield caught_table("type", by_type(metrics), overall).explaining(scores_in_pairs(overall))
    if metrics.group_by and metrics.by_group:
        yield caught_table(metrics.group_by, list(metrics.by_group.items()), overall)
    if overall.n:
        yield (
            f"With the model {metrics.model_id}, DialogNLL has a C-index of "
            f"{pair_cell(overall, C_INDEX)} and a DeltaNLL of "
            f"{format_number(overall.delta_nll.mean)}; metrics.csv has each type's."
        )


def _brief(metrics: PairMetrics, highlights: Highlights) -> Iterator[Block]:
    if not metrics.manifest:
        clips = list(zip(("natural", "edited"), highlights.pairs[0].clips, strict=True))
        yield from worst_findings(clips, is_alone=False)
        named = (one._replace(id=name) for name, clip in clips for one in clip.moments)
        yield from word_findings(named, is_alone=False)
        yield from scores_table(metrics, clips, len(clips))
    elif metrics.num_pairs:
        yield from _over_pairs(metrics)
    yield from ("", norms_note(metrics), *closing_notes(metrics, highlights))


def pairs_page(metrics: PairMetrics, highlights: Highlights, manifest: str | None) -> Page:
    """Return the page of `evaluate` or `score-pair`."""
    sections, overall = [], metrics.overall
    if metrics.num_pairs > 1:
        sections.append(_pair_section("types", "type", by_type(metrics), overall))
    if metrics.group_by and metrics.by_group:
        groups = list(metrics.by_group.items())
        sections.append(_pair_section("groups", metrics.group_by, groups, overall))
    explorer = pair_explorer(metrics, highlights.pairs)
    page = Page(
        page_title(manifest or metrics.manifest, explorer),
        pairs_answer(metrics, highlights),
        list(_brief(metrics, highlights)),
        tiles=_pair_tiles(metrics, highlights),
        sections=sections,
        explorer=explorer,
    )
    counted = format_count(metrics.num_pairs, "pair")
    return with_run_facts(page, metrics, highlights, metrics.conditions, counted)
