"""What the scoring commands print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnnat_ray.report import wording
from turnnat_ray.report.wording import FIGURES
from turnnat_ray.stages.outcome import Display, figure

SHOWN_ROWS = 5
SHOWN_DIFFERENCES = 10

Document = Mapping[str, Any]
Lines = Iterator[Display | str]


def _pair_metrics(title: str, first: str, summaries: Mapping[str, Document]) -> Display:
    def both(summary: Document) -> list[str]:
        names = ("pairwise_accuracy", "c_index")
        return [FIGURES[n].with_interval(wording.pair_estimate(summary, n)) for n in names]

    return Display(
        title,
        [first, "pairs", "DialogNLL accuracy", "C-index", "DeltaNLL",
         "timing_surprise accuracy", "C-index"],
        [
            [name, f"{one['n']:,}", *both(one), figure(one["delta_nll"]["mean"]),
             *both(one["timing_surprise"])]
            for name, one in summaries.items()
        ],
    )  # fmt: skip


def _pairs(metrics: Document) -> Lines:
    title = f"Does the perturbed clip score worse? (model: {metrics['model_id']}; 95% intervals)"
    yield _pair_metrics(title, "type", metrics["by_type"] | {"overall": metrics["overall"]})
    if "by_group" in metrics:
        yield _pair_metrics(f"By {metrics['group_by']}", "group", metrics["by_group"])


def _scores(metrics: Document, clips: Sequence[Document]) -> Display:
    shown, n_all = clips[:SHOWN_ROWS], metrics.get("num_segments", len(clips))
    title = f"{len(shown)} worst of {n_all:,}" if len(shown) < n_all else "Scores"
    columns = {
        "duration_s": ("seconds", 0),
        "timing_surprise": ("timing_surprise", 2),
        "human_percentile": ("human percentile", 0),
        "mean_nll": ("MeanNLL", 3),
        "tail_nll": ("TailNLL", 3),
        "dialog_nll": ("DialogNLL", 3),
    }
    return Display(
        f"{title} (model: {metrics['model_id']}); lower is more natural",
        ["recording", *(label for label, _ in columns.values())],
        [
            [clip["id"], *(figure(clip["scores"][name], n) for name, (_, n) in columns.items())]
            for clip in shown
        ],
    )


def _speakers(metrics: Document) -> Display:
    speakers, norms = metrics["headline"]["speakers"], metrics["norms"]
    return Display(
        "Speakers",
        ["", *speakers, norms["name"]],
        [
            [
                FIGURES[name].label,
                *(FIGURES[name].with_interval(own[name]) for own in speakers.values()),
                FIGURES[name].text(norms["figures"].get(name)),
            ]
            for name in wording.SPEAKER_FIGURES
        ],
    )


def _groups(metrics: Document) -> Lines:
    yield Display(
        f"By {metrics['group_by']}, best first (95% intervals)",
        ["group", "rank", "recordings", *(FIGURES[name].label for name in wording.GROUP_FIGURES)],
        [
            [group["name"], str(group["rank"] or "-"), f"{group['n']:,}"]
            + [FIGURES[n].with_interval(group["figures"][n]) for n in wording.GROUP_FIGURES]
            for group in metrics["groups"]
        ],
    )

    def cell(difference: Document, name: str) -> str:
        estimate = difference["figures"][name]
        mark = "* " if wording.is_clear(difference, estimate) else ""
        return mark + FIGURES[name].with_interval(estimate, signed=True)

    if differences := metrics["differences"]:
        paired = f", paired on {metrics['pair_by']}" if metrics["pair_by"] else ""
        yield Display(
            f"Differences{paired} (* is clear of zero; all are in differences.csv)",
            ["groups", *(FIGURES[name].label for name in wording.COMPARED_FIGURES), ""],
            [
                [
                    one["name"],
                    *(cell(one, name) for name in wording.COMPARED_FIGURES),
                    "" if one["enough_recordings"] else "too few to decide",
                ]
                for one in differences[:SHOWN_DIFFERENCES]
            ],
        )


def _moments(clips: Sequence[Document]) -> Lines:
    """List one recording's worst moments, or the worst of each of a few."""
    if len(clips) == 1:
        moments = clips[0]["timeline"]["worst_moments"]
    else:
        worst = ((clip["id"], clip["scores"]["worst_moment"]) for clip in clips[:SHOWN_ROWS])
        moments = [f"{name}: {moment}" for name, moment in worst if moment]
    if moments:
        yield "Worst moments (all events are in events.csv):"
        yield from (f"  {moment}" for moment in moments)


def _notes(notes: Document) -> Lines:
    for column, noted in notes.items():
        for row in noted["rows"][:SHOWN_ROWS]:
            yield f"{wording.NOTES[column]}: {row['id']}: {row['text']}"
        if noted["n"] > SHOWN_ROWS:
            yield f"...and {noted['n'] - SHOWN_ROWS:,} more in segment_scores.csv"


def score_display(metrics: Document, highlights: Document) -> list[Display | str]:
    lines: list[Display | str] = []
    clips = highlights["recordings"]
    if metrics["manifest"] is None and highlights["pairs"]:
        clips = highlights["pairs"][0]["clips"]
    if clips:
        lines.append(_scores(metrics, clips))
    if "by_type" in metrics:
        lines += _pairs(metrics)
    elif "groups" in metrics:
        lines += _groups(metrics)
    elif clips:
        lines.append(_speakers(metrics))
    lines += _moments(clips)
    lines.append(f"Human norms: {wording.norms_label(metrics['norms'])}; --norms takes your own.")
    return [*lines, *_notes(highlights["notes"])]
