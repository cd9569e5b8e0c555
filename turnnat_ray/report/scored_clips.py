"""The timelines of scored recordings and pairs, and the lists that lead to them."""

from collections.abc import Sequence

from turnnat_ray.report.excerpts import Span, Wanted
from turnnat_ray.report.page import Clip, Document, Entry, Explorer
from turnnat_ray.report.wording import FIGURES
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.findings import clock

NLL_AXIS_NATS = 16


def _clip(scored: Document, title: str, edit: Span | None = None, **extra: float) -> Clip:
    timeline, scores, names = scored["timeline"], scored["scores"], scored["speakers"]
    start_s, end_s = timeline["start_s"], timeline["end_s"]
    band = None
    if edit:
        band = {"name": "the edit", "span": edit, "is_edit": True}
    elif (prompt_s := min(timeline["judged_from_s"], end_s)) > start_s:
        band = {"name": "prompt, not judged", "span": (start_s, prompt_s), "is_edit": False}
    notes = [
        f"{FIGURES[name].label} {FIGURES[name].text(scores[name])}"
        for name in ("timing_surprise", "dialog_nll")
    ]
    n_hidden = scores["num_findings"] - len(scored["findings"])
    notes += [scores["breakdown"], n_hidden and f"{n_hidden:,} more findings are in events.csv"]
    moments = [
        {
            "start": finding["start_time"],
            "end": finding["end_time"],
            "text": finding["finding"],
            "quote": "  ".join(f"{names[who]}: “{words}”" for who, words in finding["quotes"]),
        }
        for finding in scored["findings"]
    ]
    drawing = {
        "title": title,
        "note": " · ".join(filter(None, notes)),
        "start": start_s,
        "end": end_s,
        "lanes": [
            {"name": name, "frames": frames, "hz": FRAME_HZ}
            for name, frames in zip(names, timeline["speech_frames"], strict=True)
        ],
        "curve_label": "NLL",
        "curve_most": NLL_AXIS_NATS,
        "curves": [
            {
                "name": "the model's NLL of the next 2 s",
                "values": timeline["curve"],
                "hz": timeline["curve_hz"],
                "step": timeline["curve_step"],
                "no_value": timeline["no_value"],
            }
        ],
        "thresholds": [],
        "points": [],
        "band": band,
        "moments_name": "finding",
        "moments": moments,
        "no_moments": "Nothing here stands out from human talk.",
        **extra,
    }
    spans = [*([edit] if edit else []), *((one["start"], one["end"]) for one in moments)]
    return Clip(drawing, Wanted(scored["audio"], (start_s, end_s), spans))


def _number(name: str, value: float | None, signed: bool = False) -> tuple[str, float | None]:
    return FIGURES[name].text(value, signed), value


def recording_explorer(
    recordings: Sequence[Document], n_all: int, group_by: str | None
) -> Explorer:
    names = ("timing_surprise", "human_percentile", "dialog_nll")
    entries = []
    for recording in recordings:
        scores = recording["scores"]
        labels = [recording["id"], *([recording["group"]] if group_by else [])]
        cells = [
            *((text, text) for text in labels),
            (clock(scores["duration_s"]), scores["duration_s"]),
            *(_number(name, scores[name]) for name in names),
            (str(scores["num_findings"]), scores["num_findings"]),
            ((scores["worst_moment"] or "").partition(", ")[0],) * 2,
        ]
        entries.append(Entry(cells, [_clip(recording, recording["id"])]))
    header = ["Recording", *([group_by] if group_by else []), "Length"]
    header += [*(FIGURES[name].label for name in names), "Findings", "Worst moment"]
    if n_all == 1:
        return Explorer(
            "Timeline", "Who speaks when, and the findings, worst first.", header, entries
        )
    shown = f"The worst {len(entries)} of {n_all:,}" if len(entries) < n_all else f"All {n_all}"
    intro = f"{shown}, by timing surprise. Click a row to see it, or a heading to sort."
    return Explorer("Worst recordings", intro, header, entries)


def pair_explorer(pairs: Sequence[Document]) -> Explorer:
    entries = []
    for pair in pairs:
        natural, edited = pair["clips"]
        cells: list[tuple[str, float | str | None]] = [
            (pair[key], pair[key]) for key in ("id", "edit_type", "role")
        ]
        for name in ("dialog_nll", "timing_surprise"):
            before, after = natural["scores"][name], edited["scores"][name]
            cells.append(_number(name, None if None in (before, after) else after - before, True))
        # One scale for both clips lines them up as far as the edit.
        shown_s = max(
            one["timeline"]["end_s"] - one["timeline"]["start_s"] for one in pair["clips"]
        )
        clips = [
            _clip(natural, "Natural", shown_s=shown_s),
            _clip(edited, f"Edited: {pair['edit_type']}", pair["edit_span_s"], shown_s=shown_s),
        ]
        entries.append(Entry(cells, clips))
    intro = "Each type's clearest and least clear pair by DialogNLL. Click a row to see both clips."
    header = ["Pair", "Type", "Case", "Change in DialogNLL", "Change in timing surprise"]
    return Explorer("Pairs", intro if len(pairs) > 1 else "", header, entries)
