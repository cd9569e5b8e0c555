"""Each detector's worst moments in an end-of-turn run, to look at and listen to."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.eot.mistakes import CUT_OFF, LONG_WAIT, MAX_LISTED
from turnnat_ray.eot.points import EOT, HOLD
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.talks import TALKS_FILE, Talk, Talks
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.html.page import Clip, Drawing, Explorer, ExplorerRow
from turnnat_ray.report.moments import Kind, Moment, in_turns
from turnnat_ray.timing.findings import clock

SHOWN_RECORDINGS, LEAST_PER_DETECTOR = 20, 5
MAX_TIMELINE_S = 1200
MAX_POINTS = 1000
KINDS = (
    Kind(CUT_OFF, "Cut-offs", "The turn was ended while the user only paused.", is_fault=True),
    Kind(LONG_WAIT, "Long waits", "The user had finished, and had to wait.", is_fault=True),
)


def _rows_of(folder: str, name: str, ids: Sequence[str]) -> Iterator[Row]:
    for rows in read_batches(folder, name):
        yield from rows.filter(pc.is_in(rows["id"], pa.array(ids, pa.string()))).to_pylist()


def _curves(folder: str, recording: Row, start_s: float, end_s: float) -> list[Drawing]:
    if not recording["timeline"]:
        return []
    timeline = storage.read_json(
        storage.join(folder, recording["timeline"]), storage.MAX_WHOLE_FILE_MB
    )
    shown = [n for n, time_s in enumerate(timeline["time_s"]) if start_s <= time_s <= end_s]
    return [
        {
            "name": name,
            "times": [round(timeline["time_s"][n], 2) for n in shown],
            "values": [-1 if scores[n] is None else round(100 * scores[n]) for n in shown],
            "step": 0.01,
            "no_value": -1,
        }
        for name, scores in timeline["p_eot"].items()
    ]


def _moment(mistake: Row) -> Moment:
    """Under a policy a mistake lasts a while; at a bare threshold it is a point."""
    start_s = end_s = mistake["time_s"]
    what = "the turn was ended in a pause" if mistake["kind"] == CUT_OFF else "the end was missed"
    if (acted_s := mistake.get("acted_after_s")) is not None:
        start_s = mistake["silence_start_s"]
        end_s = mistake["silence_end_s"] if mistake["kind"] == CUT_OFF else start_s + acted_s
        what = (
            f"the turn was ended {acted_s:g} s into a pause of {end_s - start_s:.1f} s"
            if mistake["kind"] == CUT_OFF
            else f"the user had finished, and waited {acted_s:g} s"
        )
    text = f"{clock(start_s)} {mistake['kind']}: {what}, at a score of {mistake['p_eot']:.2f}"
    who = mistake["id"], mistake["detector"], mistake["kind"], "user", 0
    return Moment(*who, start_s, end_s, -mistake["rank"], text)


def _threshold_mistakes(folder: str, summary: EotSummary) -> list[Row]:
    """Return the first detector's surest errors, for a run that was stored without a policy."""
    name, worst = next(iter(summary.detectors)), list[Row]()
    for kind, label, order in ((CUT_OFF, HOLD, "descending"), (LONG_WAIT, EOT, "ascending")):
        kept: list[pa.Table] = []
        for points in read_batches(folder, "points", ["id", "time_s", "label", "p_eot"]):
            ends_turn = pc.field("p_eot") >= summary.thresholds[0]
            wrong = points.filter((pc.field("label") == label) & (ends_turn == (label == HOLD)))
            kept = [pa.concat_tables([*kept, wrong]).sort_by([("p_eot", order)])[:MAX_LISTED]]
        rows = (row for table in kept for row in table.to_pylist())
        worst += [r | {"detector": name, "kind": kind, "rank": n} for n, r in enumerate(rows, 1)]
    return worst


def _moments(folder: str, summary: EotSummary) -> list[Moment]:
    """Return them worst first, with kinds and detectors taking turns."""
    if summary.recommendation:
        mistakes = [row for rows in read_batches(folder, "mistakes") for row in rows.to_pylist()]
    else:
        mistakes = _threshold_mistakes(folder, summary)
    return in_turns(map(_moment, mistakes), attrgetter("group", "kind"))


def _shown(folder: str, summary: EotSummary, moments: Sequence[Moment]) -> dict[str, list[str]]:
    """Return for each detector the recordings with its worst moments, and else the first ones."""
    names = list(summary.detectors)[: None if summary.recommendation else 1]
    n_shown = max(LEAST_PER_DETECTOR, SHOWN_RECORDINGS // len(names))
    batch = next(read_batches(folder, "recordings", ["id"]), None)
    first_ids = batch["id"][:n_shown].to_pylist() if batch else []
    return {
        name: list(dict.fromkeys([*(m.id for m in moments if m.group == name), *first_ids]))[
            :n_shown
        ]
        for name in names
    }


def shown_ids(folder: str, summary: EotSummary) -> set[str]:
    """Return the recordings that get a timeline."""
    return set().union(*_shown(folder, summary, _moments(folder, summary)).values())


def _clip(
    folder: str,
    summary: EotSummary,
    name: str,
    recording: Row,
    points: Sequence[Row],
    talk: Talk,
    centre_s: float,
) -> Clip:
    found, column = summary.recommendation, summary.detectors[name].column
    setting = found and found.detectors[name].setting
    duration_s = recording["duration_s"] or max((one["time_s"] for one in points), default=0) + 6
    start_s = max(0, min(centre_s - MAX_TIMELINE_S / 2, duration_s - MAX_TIMELINE_S))
    end_s = min(duration_s, start_s + MAX_TIMELINE_S)
    threshold = (setting or summary.detectors[name].at_threshold[0]).threshold
    plot = {
        "label": "score",
        "most": 1,
        "curves": _curves(folder, recording, start_s, end_s),
        "marks": [] if threshold is None else [threshold],
        "points": [
            (round(point["time_s"], 2), round(point[column], 3), point["label"])
            for point in points
            if point[column] is not None and start_s <= point["time_s"] <= end_s
        ][:MAX_POINTS],
    }
    return Clip(
        recording["id"],
        f"The dots are {name}'s scores, and the dashed line is its threshold",
        (start_s, end_s),
        _audio(recording),
        talk.lanes,
        [one for one in talk.phrases if start_s <= one.start_s <= end_s],
        plot,
        "None of the worst moments is in this recording.",
    )


def _audio(recording: Row) -> AudioReference:
    return AudioReference.model_validate_json(recording["audio_source"])


def eot_explorer(folder: str, summary: EotSummary) -> Explorer:
    """List each detector's worst moments, and the recordings that hold the very worst."""
    shown = _shown(folder, summary, moments := _moments(folder, summary))
    ids = sorted(set().union(*shown.values()))
    every = _rows_of(folder, "recordings", sorted({*ids, *(one.id for one in moments)}))
    recordings = {row["id"]: row for row in every}
    points: dict[str, list[Row]] = {one: [] for one in ids}
    for point in _rows_of(folder, "points", ids):
        points[point["id"]].append(point)
    talks_file = storage.join(folder, TALKS_FILE)
    talks = Talks.read(talks_file).by_id if storage.exists(talks_file) else {}

    def row(name: str, one: str) -> ExplorerRow:
        own = [moment for moment in moments if (moment.id, moment.group) == (one, name)]
        counts = [sum(moment.kind == kind.name for moment in own) for kind in KINDS]
        counts += [recordings[one][key] for key in ("n_hold", "n_eot")]
        talk, centre_s = talks.get(one, Talk(lanes=[])), own[0].start_s if own else 0
        clip = _clip(folder, summary, name, recordings[one], points[one], talk, centre_s)
        return ExplorerRow(
            one, name, [(one, one), (name, name), *((str(n), n) for n in counts)], [clip]
        )

    intro = (
        "under its own settings. A cut-off is worse the sooner it came."
        if summary.recommendation
        else f"at threshold {summary.thresholds[0]}, where it was surest."
    )
    return Explorer(
        "Look and listen",
        f"Up to {MAX_LISTED} of each detector's worst cut-offs and waits, {intro}",
        ["Recording", "Detector", *(f"{kind.label} listed" for kind in KINDS), "Pauses", "Ends"],
        [row(name, one) for name, own in shown.items() for one in own],
        summary.n_recordings * len(shown),
        moments,
        KINDS,
        audio={name: _audio(recording) for name, recording in recordings.items()},
        row_noun="timeline",
        moment_noun="mistake",
        group_noun="detector",
        where_all_rows="recordings.csv",
    )
