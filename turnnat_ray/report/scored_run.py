"""The report of a scoring run, from its `metrics.json` and `highlights.json`."""

from collections.abc import Iterator, Mapping, Sequence

from turnnat_ray import storage
from turnnat_ray.report import wording
from turnnat_ray.report.gaps import gap_charts
from turnnat_ray.report.page import (
    Cell,
    Document,
    Page,
    Problem,
    Section,
    Table,
    Tile,
    interval_chart,
)
from turnnat_ray.report.scored_clips import pair_explorer, recording_explorer
from turnnat_ray.report.wording import FIGURES, SPEAKER_FIGURES

PAIR_FIGURES = ("pairwise_accuracy", "c_index")
HEADLINE_FIGURES = (
    "timing_surprise",
    "human_percentile",
    "dialog_nll",
    "gap_p90_s",
    "findings_per_min",
)
DIFFERENCE_FIGURES = (*wording.COMPARED_FIGURES, "interruption_rate", "nll")
MAX_DIFFERENCE_ROWS = 90
_NO_ESTIMATE = dict.fromkeys(("value", "ci95_low", "ci95_high"))


def _speaker_section(scopes: Sequence[Document], metrics: Document, gaps: Document) -> Section:
    norms = metrics["norms"]
    rows = [
        [
            Cell(f"{scope['name']}: {name}" if len(scopes) > 1 else name),
            *(Cell.of(figure, own[figure]) for figure in SPEAKER_FIGURES),
        ]
        for scope in scopes
        for name, own in scope["speakers"].items()
    ]
    human = (Cell(FIGURES[name].text(norms["figures"].get(name))) for name in SPEAKER_FIGURES)
    rows.append([Cell(norms["name"], "human norms"), *human])
    return Section(
        "speakers",
        "Speakers",
        f"Reply gaps and the usual figures, against {wording.norms_label(norms)}.",
        gap_charts(gaps, norms["name"]),
        [Table([Cell("Speaker"), *map(Cell.heading, SPEAKER_FIGURES)], rows)],
    )


def _difference_rows(differences: Sequence[Document]) -> Iterator[list[Cell]]:
    for difference in differences:
        for speaker, figures in (("both", difference["figures"]), *difference["speakers"].items()):
            estimates = {name: figures.get(name, _NO_ESTIMATE) for name in DIFFERENCE_FIGURES}
            note = "" if difference["enough_recordings"] else "too few to decide"
            yield [
                Cell(f"{difference['group']} − {difference['minus']}", note)
                if speaker == "both"
                else Cell(""),
                Cell(speaker),
                *(
                    Cell.of(name, one, signed=True)._replace(
                        strong=wording.is_clear(difference, one)
                    )
                    for name, one in estimates.items()
                ),
            ]


def _group_section(metrics: Document) -> Section:
    groups, norms = metrics["groups"], metrics["norms"]
    speakers = list(dict.fromkeys(name for group in groups for name in group["speakers"]))

    def chart(name: str) -> Document:
        series = {
            speaker: {
                group["name"]: group["speakers"].get(speaker, {}).get(name, _NO_ESTIMATE)
                for group in groups
            }
            for speaker in speakers
        }
        human = norms["figures"].get(name)
        return interval_chart(
            FIGURES[name].label, name, series, reference=human, reference_label=norms["name"]
        )

    tables = [
        Table(
            [
                Cell("Group"),
                Cell("Rank"),
                Cell("Recordings"),
                *map(Cell.heading, wording.GROUP_FIGURES),
            ],
            [
                [Cell(group["name"]), Cell(str(group["rank"] or "-")), Cell(f"{group['n']:,}")]
                + [Cell.of(name, group["figures"][name]) for name in wording.GROUP_FIGURES]
                for group in groups
            ],
        )
    ]
    if rows := list(_difference_rows(metrics["differences"]))[:MAX_DIFFERENCE_ROWS]:
        header = [Cell("Difference"), Cell("Speaker"), *map(Cell.heading, DIFFERENCE_FIGURES)]
        paired = f", paired on {metrics['pair_by']}" if metrics["pair_by"] else ""
        caption = (
            f"Differences{paired}. Shaded ones are clear of zero; differences.csv has them all."
        )
        tables.append(Table(header, rows, 2, caption))
    return Section(
        "groups",
        f"By {metrics['group_by']}",
        "Ranked by timing surprise. An unscored recording counts as worse than any scored one.",
        [chart(name) for name in ("timing_surprise", "gap_p50_s", "gap_p90_s") if speakers],
        tables,
    )


def _scores_of(summary: Document) -> dict[str, Document]:
    return {"DialogNLL": summary, "Timing surprise": summary["timing_surprise"]}


def _pair_section(section_id: str, title: str, summaries: Mapping[str, Document]) -> Section:
    def chart(name: str) -> Document:
        series: dict[str, dict[str, wording.Estimate]] = {}
        for row, summary in summaries.items():
            for score, own in _scores_of(summary).items():
                series.setdefault(score, {})[row] = wording.pair_estimate(own, name)
        return interval_chart(
            FIGURES[name].label, name, series, reference=0.5, reference_label="chance", most=1
        )

    header = [Cell(""), Cell("Pairs")] + [
        Cell(f"{score}: {FIGURES[name].label}", FIGURES[name].meaning)
        for score in ("DialogNLL", "Timing surprise")
        for name in PAIR_FIGURES
    ]
    rows = [
        [Cell(row), Cell(f"{summary['n']:,}")]
        + [
            Cell.of(name, wording.pair_estimate(own, name))
            for own in _scores_of(summary).values()
            for name in PAIR_FIGURES
        ]
        for row, summary in summaries.items()
    ]
    intro = "How often each score finds the edited clip less natural than the original."
    return Section(section_id, title, intro, [*map(chart, PAIR_FIGURES)], [Table(header, rows)])


def _pair_tiles(metrics: Document, highlights: Document) -> list[Tile]:
    if metrics["num_pairs"] == 1:
        return [
            Tile(
                f"{FIGURES[name].label}, {side}",
                Cell(FIGURES[name].text(clip["scores"][name])),
                FIGURES[name].meaning,
            )
            for name in ("dialog_nll", "timing_surprise")
            for side, clip in zip(
                ("natural", "edited"), highlights["pairs"][0]["clips"], strict=True
            )
        ]
    return [
        Tile(
            f"{score}: {FIGURES[name].label}",
            Cell.of(name, wording.pair_estimate(own, name)),
            FIGURES[name].meaning,
        )
        for score, own in _scores_of(metrics["overall"]).items()
        for name in PAIR_FIGURES
    ]


def scored_page(folder: str) -> Page:
    metrics = storage.read_json(storage.join(folder, "metrics.json"))
    highlights = storage.read_json(storage.join(folder, "highlights.json"))
    sections = []
    if "by_type" in metrics:
        counted, scopes = f"{metrics['num_pairs']:,} pair", metrics["conditions"]
        tiles, explorer = _pair_tiles(metrics, highlights), pair_explorer(highlights["pairs"])
        if metrics["num_pairs"] > 1:
            by_type = metrics["by_type"] | {"overall": metrics["overall"]}
            sections.append(_pair_section("types", "By type", by_type))
        if "by_group" in metrics:
            sections.append(
                _pair_section("groups", f"By {metrics['group_by']}", metrics["by_group"])
            )
    else:
        headline, n_recordings = metrics["headline"], metrics["num_segments"]
        counted, scopes = f"{n_recordings:,} recording", metrics.get("groups", [headline])
        tiles = [
            Tile(
                FIGURES[name].label, Cell.of(name, headline["figures"][name]), FIGURES[name].meaning
            )
            for name in HEADLINE_FIGURES
        ]
        explorer = recording_explorer(
            highlights["recordings"], n_recordings, metrics.get("group_by")
        )
        if "groups" in metrics:
            sections.append(_group_section(metrics))

    name = (
        storage.stem(metrics["manifest"])
        if metrics["manifest"]
        else explorer.entries[0].cells[0][0]
    )
    notes = highlights["notes"]
    return Page(
        f"Turn-taking in {name}",
        f"{counted}{'' if counted.startswith('1 ') else 's'} · model: {metrics['model_id']} · "
        f"human norms: {wording.norms_label(metrics['norms'])}",
        tiles,
        sections,
        explorer,
        [_speaker_section(scopes, metrics, highlights["gaps"])],
        [
            Problem(wording.NOTES[kind], row["id"], row["text"])
            for kind, noted in notes.items()
            for row in noted["rows"]
        ],
        sum(noted["n"] for noted in notes.values()),
    )
