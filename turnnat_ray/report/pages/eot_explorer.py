"""Each detector's worst moments in an end-of-turn run, to look at and listen to."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import migrations
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.eot.mistakes import (
    EARLY_CUT,
    LONG_WAIT,
    MAX_MISTAKES,
    TIMELINES_FILE,
    SpeechLanes,
    Timelines,
    shown_recordings,
    worst_first,
)
from turnnat_ray.eot.policies import BASELINE
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.page import Drawing, Explorer, ExplorerRow, TimelineView
from turnnat_ray.scoring.moments import Moment, MomentKind

MAX_SHOWN_S = 1200
MAX_POINTS = 1000
N_EXAMPLES = 20
MISTAKE_KINDS = (
    MomentKind(
        EARLY_CUT, "Cut-offs", "The turn was ended while the user only paused.", is_fault=True
    ),
    MomentKind(LONG_WAIT, "Long waits", "The user had finished, and had to wait.", is_fault=True),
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
    """Describe a mistake, which lasts a while under a policy and is a point at a bare threshold."""
    start_s = end_s = mistake["time_s"]
    what = "the turn was ended in a pause" if mistake["kind"] == EARLY_CUT else "the end was missed"
    if (acted_s := mistake["acted_after_s"]) is not None:
        start_s = mistake["silence_start_s"]
        end_s = mistake["silence_end_s"] if mistake["kind"] == EARLY_CUT else start_s + acted_s
        what = (
            f"the turn was ended {acted_s:g} s into a pause of {end_s - start_s:.1f} s"
            if mistake["kind"] == EARLY_CUT
            else f"the user had finished, and waited {acted_s:g} s"
        )
    action = f"{mistake['kind']}: {what}"
    action += "" if mistake["detector"] == BASELINE else f", at a score of {mistake['p_eot']:.2f}"
    who = mistake["id"], mistake["detector"], mistake["kind"], "user", 0
    return Moment(*who, start_s, end_s, -mistake["rank"], action)


def _clip(
    folder: str,
    summary: EotSummary,
    name: str,
    recording: Row,
    points: Sequence[Row],
    talk: SpeechLanes,
    centre_s: float,
) -> TimelineView:
    found, results = summary.recommendation, summary.detectors.get(name)
    setting = found.detectors[name].setting if name in found.detectors else None
    duration_s = recording["duration_s"] or max((one["time_s"] for one in points), default=0) + 6
    start_s = max(0, min(centre_s - MAX_SHOWN_S / 2, duration_s - MAX_SHOWN_S))
    end_s = min(duration_s, start_s + MAX_SHOWN_S)
    threshold = (setting or results.at_threshold[0]).threshold if results else None
    scored = [(point, point[results.column] if results else 0) for point in points]
    plot = {
        "label": "score",
        "most": 1,
        "curves": _curves(folder, recording, start_s, end_s),
        "marks": [] if threshold is None else [threshold],
        "points": [
            (round(point["time_s"], 2), round(score, 3), point["label"])
            for point, score in scored
            if score is not None and start_s <= point["time_s"] <= end_s
        ][:MAX_POINTS],
    }
    return TimelineView(
        recording["id"],
        f"The dots are {name}'s scores, and the dashed line is its threshold"
        if results
        else "Waiting for silence uses no scores",
        (start_s, end_s),
        _audio(recording),
        talk.lanes,
        [one for one in talk.phrases if start_s <= one.start_s <= end_s],
        plot,
        "None of the worst moments is in this recording.",
    )


def _audio(recording: Row) -> AudioReference:
    return AudioReference.model_validate_json(recording["audio_source"])


def eot_explorer(folder: str, summary: EotSummary, only: Collection[str] | None = None) -> Explorer:
    """List each detector's worst moments, and the recordings that hold the very worst.

    The recommended detector comes first. With `only`, just those recordings are listed.
    """
    found, first = summary.recommendation, next(iter(summary.detectors))
    mistakes = migrations.eot_mistakes(folder, first, summary.thresholds[0], MAX_MISTAKES)
    ids = shown_recordings(folder, mistakes) if only is None else [*only]
    listed = {*summary.detectors, found.choice}  # Plain silence, only if it is recommended.
    mistakes = [
        m for m in mistakes if m["detector"] in listed and (only is None or m["id"] in only)
    ]
    mistakes.sort(key=lambda row: row["detector"] != found.choice)
    point_times_s = {_moment(row): row["time_s"] for row in worst_first(mistakes)}
    moments, has_settings = [*point_times_s], bool(found.detectors)
    names = [*dict.fromkeys([*(one.group for one in moments), *summary.detectors])]
    names = names if has_settings else [first]
    every = _rows_of(folder, "recordings", sorted({*ids, *(one.id for one in moments)}))
    recordings = {row["id"]: row for row in every}
    points: dict[str, list[Row]] = {one: [] for one in ids}
    for point in _rows_of(folder, "points", ids):
        points[point["id"]].append(point)
    talks_file = storage.join(folder, TIMELINES_FILE)
    talks = Timelines.read(talks_file).by_id if storage.exists(talks_file) else {}

    def row(name: str, one: str) -> ExplorerRow:
        own = [moment for moment in moments if (moment.id, moment.group) == (one, name)]
        counts = [sum(moment.kind == kind.name for moment in own) for kind in MISTAKE_KINDS]
        counts += [recordings[one][key] for key in ("n_hold", "n_eot")]
        talk, centre_s = talks.get(one, SpeechLanes(lanes=[])), own[0].start_s if own else 0
        clip = _clip(folder, summary, name, recordings[one], points[one], talk, centre_s)
        return ExplorerRow(
            one, name, [(one, one), (name, name), *((str(n), n) for n in counts)], [clip]
        )

    intro = (
        "under its own settings. A cut-off is worse the sooner it came."
        if has_settings
        else f"at threshold {summary.thresholds[0]}, where it was surest."
    )
    return Explorer(
        "Look and listen",
        f"Up to {MAX_MISTAKES} of each detector's worst cut-offs and waits, {intro}",
        [
            "Recording",
            "Detector",
            *(f"{kind.label} listed" for kind in MISTAKE_KINDS),
            "Pauses",
            "Ends",
        ],
        [row(name, one) for one in ids if one in recordings for name in names],
        summary.n_recordings * len(names),
        moments,
        MISTAKE_KINDS,
        audio={name: _audio(recording) for name, recording in recordings.items()},
        row_noun="timeline",
        moment_noun="mistake",
        group_noun="detector",
        where_all_rows="recordings.csv",
        examples=[one for one in moments if one.group == found.choice][:N_EXAMPLES],
        point_times_s=point_times_s,
    )
