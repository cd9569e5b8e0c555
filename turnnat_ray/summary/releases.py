"""Two stored runs of `score` set against each other: the content of `comparison.json`."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import migrations
from turnnat_ray.arrays import Ints
from turnnat_ray.call import SCORE_FROM_COLUMN, SCORE_UNTIL_COLUMN
from turnnat_ray.corpus.call_times import TIMES_TABLE, in_window
from turnnat_ray.corpus.recording import BLANK
from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES
from turnnat_ray.corpus.window import TimeWindow
from turnnat_ray.errors import InputError
from turnnat_ray.figures import ANY_NAME, Figures, FigureValues, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import read_table, table_path
from turnnat_ray.io.text import parse_number
from turnnat_ray.scoring.measures.catalog import AGENT_FIGURES, FIGURES
from turnnat_ray.scoring.measures.faults import JUDGED_FROM, JUDGED_FROM_PARTS
from turnnat_ray.scoring.measures.kinds import CallMeasure
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.measures.word_source import TRANSCRIPT, WHISPER, WORDS_FROM
from turnnat_ray.scoring.rows import DETAIL_TABLES, SAMPLES_ROW, SAMPLES_TABLE, SEGMENT
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.settings import flag_of, plain_key
from turnnat_ray.stats import NO_ESTIMATE
from turnnat_ray.summary.comparison import Comparison
from turnnat_ray.summary.figure_sets import GroupDifference, GroupFigures, group_rows
from turnnat_ray.summary.gate import Calls, Gate, judge_release
from turnnat_ray.summary.groups import MAX_NAMED_SPEAKERS, Groups
from turnnat_ray.summary.metrics import (
    METRIC_VERSIONS,
    METRICS_FILE,
    RecordingMetrics,
    SpeakerRoles,
)
from turnnat_ray.summary.planned import planned_figures
from turnnat_ray.summary.tally import RANKING_SCORE, UNSCORED_SHARE, Summands
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.vad.settings import VadSettings

SPEECH = "speech"
"""The rule on which every figure rests."""
_SPEECH_SETTINGS = (*VadSettings.model_fields, "suppress_leakage", "allow_mono", "trust_timing")
_BATCH_RECORDINGS = 10_000


def _flags(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {flag_of(name): settings.get(name) for name in names}


@dataclass(frozen=True)
class StoredRun:
    """A run of `score`. `settings` and `models` are those of its `run.json`."""

    folder: str
    settings: Mapping[str, Any]
    models: Mapping[str, Any]
    n_failed: int
    window: str = ""
    """In words, if only the calls of a window of time count."""
    ids: pa.Array | None = None
    """The ids of those calls."""

    def _read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        if not storage.exists(location := table_path(self.folder, name)):
            raise InputError(f"{location} is missing; score those recordings again")
        return read_table(self.folder, name, columns)

    def within(self, window: TimeWindow, has_lost_calls: bool) -> "StoredRun":
        """Return the calls of a window. Those without a time count if it `has_lost_calls`."""
        times = self._read(TIMES_TABLE)
        ids = times["segment_id"].filter(in_window(times, window, has_lost_calls)).combine_chunks()
        run = replace(self, window=str(window), ids=ids)
        return replace(run, n_failed=len(ids) - len(run))

    @cached_property
    def _rows(self) -> Ints:
        """The rows of `segment_scores` that count, in the order of their ids."""
        ids = self._read("segment_scores", ["segment_id"])[0]
        order: Ints = pc.sort_indices(ids).to_numpy().astype(np.int64)
        return order if self.ids is None else order[np.asarray(pc.is_in(ids, self.ids))[order]]

    @cached_property
    def metrics(self) -> RecordingMetrics:
        return RecordingMetrics.read(storage.join(self.folder, METRICS_FILE))

    @cached_property
    def _segments(self) -> pa.Table:
        return self._read("segment_scores").take(self._rows)

    @cached_property
    def segments(self) -> pa.Table:
        """A row for each recording, with today's columns."""
        return migrations.with_columns(self._segments, SEGMENT)

    @cached_property
    def speakers(self) -> pa.Table:
        """Two rows for each recording, with the samples."""
        table = migrations.with_columns(
            self._read("speaker_scores"), DETAIL_TABLES["speaker_scores"]
        )
        has_samples = "latency" not in migrations.unmeasurable_rules(self.metrics.editions)
        stored = self._read(SAMPLES_TABLE) if has_samples else table.select([])
        samples = migrations.with_columns(stored, SAMPLES_ROW)
        both = pa.table(table.columns + samples.columns, table.column_names + samples.column_names)
        return both.take((2 * self._rows[:, None] + np.arange(2)).ravel())

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, column: str) -> list[str | None]:
        """Return a column of the run's manifest, for the recordings that did not fail."""
        names = {plain_key(name): name for name in self._segments.column_names}
        own = {*SEGMENT.names, "condition", "pair_id", "version", "edit_type"}
        carried = {
            key.removeprefix("manifest_"): name for key, name in names.items() if key not in own
        }
        if not (name := ({"id": "segment_id"} | carried).get(plain_key(column))):
            known = ", ".join(carried)
            raise InputError(f"--pair-by: {self.folder} has no column {column!r}; it has {known}")
        return self._segments[name].to_pylist()

    def batches(self) -> Iterator[tuple[np.ndarray, pa.Table, pa.Table]]:
        """Yield some recordings' places, their rows and their speakers' rows."""
        for first in range(0, len(self), _BATCH_RECORDINGS):
            part = self.segments.slice(first, _BATCH_RECORDINGS)
            yield first + np.arange(len(part)), part, self.speakers.slice(2 * first, 2 * len(part))

    def _inputs(self) -> tuple[str | None, str | None]:
        """Say what most recordings were judged from, and whether most had words, if recorded."""
        found = [
            JUDGED_FROM_PARTS[one]
            for one in self.segments[JUDGED_FROM.name].drop_null().to_pylist()
        ]
        if not found:
            return None, None
        sources = Counter(source for source, _ in found)
        has_words = 2 * sum(has_words for _, has_words in found) > len(found)
        return max(sorted(sources), key=sources.__getitem__), "present" if has_words else "absent"

    def per_recording(self, option: str, column: str) -> dict[str, float]:
        """Return an option that a manifest's column outranks, by each recording's id."""
        default, ids = float(self.settings.get(option) or 0), self.cells("id")
        names = [name for name in self._segments.column_names if plain_key(name) == column]
        cells = self._segments[names[0]].to_pylist() if names else [None] * len(ids)
        values = (parse_number(cell) if cell else default for cell in cells)
        return dict(zip(map(str, ids), values, strict=True))

    def _recogniser(self) -> dict[str, str]:
        """Say which Whisper gave any recording its words, and whether it gave most of them."""
        sources = self.segments[WORDS_FROM.name].to_pylist()
        if not (n_heard := sources.count(WHISPER)):
            return {"the recogniser": "none"}
        return {
            "the recogniser": self.models["whisper"]["version"].rpartition("/whisper-")[2],
            "most words": "Whisper's" if n_heard > sources.count(TRANSCRIPT) else "transcripts",
        }

    @cached_property
    def rules(self) -> dict[str, dict[str, Any]]:
        """The settings behind each rule in `CallMeasure.rests_on`, by what users call them."""
        settings, editions, model = self.settings, self.metrics.editions, self.models["fvad"]
        source, transcripts = self._inputs()
        return {
            SPEECH: _flags(settings, *_SPEECH_SETTINGS) | {"the input": source},
            "model": _flags(settings, *ScoreSettings.model_fields)
            | {"the model": model.get("sha256") or model.get("name")},
            "norms": {"the norms": self.metrics.norms.sha256},
            "word model": {"the word model": self.models.get("words", {}).get("sha256")},
            "words": {"the transcripts": transcripts} | self._recogniser(),
            **{name: _flags(settings, name) for name in FaultLimits.model_fields},
            **{n: {f"the rules for {n}": f"edition {editions.get(n, 0)}"} for n in METRIC_VERSIONS},
        }


def _differences(old: StoredRun, new: StoredRun, rules: Sequence[str]) -> Iterator[str]:
    for rule in rules:
        for part, before in old.rules[rule].items():
            after = new.rules[rule].get(part)
            # What an old run does not record is covered by its edition.
            if None not in (before, after) and before != after:
                yield f"{part} ({before!s:.12} in the old run, {after!s:.12} in the new)"


def why_not_comparable(
    old: StoredRun, new: StoredRun, figure: CallMeasure | None = None
) -> str | None:
    """Say how the rules of a figure, or those of all figures, differ between two runs."""
    found = list(_differences(old, new, [SPEECH, *(figure.rests_on if figure else ())]))
    return f"the runs differ in {' and in '.join(found)}" if found else None


def _usual_s(values: Collection[float]) -> str:
    ((commonest, n_times),) = Counter(values).most_common(1)
    return f"{commonest:g} s" if 2 * n_times > len(values) else "various"


def unlike_option(old: StoredRun, new: StoredRun, option: str, column: str) -> str | None:
    """Say how an option in seconds differs in most recordings, by its flag or its column."""
    before, after = (run.per_recording(option, column) for run in (old, new))
    shared = before.keys() & after.keys()
    usual = _usual_s(before.values()), _usual_s(after.values())
    if usual[0] != usual[1]:
        how = f"{usual[0]} in the old run, {usual[1]} in the new"
    elif 2 * (n_changed := sum(before[one] != after[one] for one in shared)) > len(shared):
        how = f"for {n_changed:,} recordings that both have"
    else:
        return None
    return f"the runs differ in {flag_of(option)} ({how})"


COMPARISON_FILE = "comparison.json"
OLD, NEW = "old", "new"


class Side(Document):
    """One of the two runs that are compared."""

    folder: str
    n_failed: int
    n_compared: int
    """Its recordings in the figures, with failed ones unless they are paired."""
    n_unpaired: int
    casts: list[SpeakerRoles]
    window: str = ""
    """Which of its calls are compared, if not all."""


class RunComparison(Document):
    """Each run's figures, and the new one's less the old one's."""

    old: Side
    new: Side
    pair_by: str | None
    figures: FigureValues
    groups: list[GroupFigures]
    """The old, then the new."""
    difference: GroupDifference
    withheld: dict[str, str]
    """The measures that were not subtracted, each with the reason."""
    gate: Gate
    notes: list[str]
    """Other ways in which the runs are unlike."""


def _n_dropped(old: StoredRun, new: StoredRun) -> int:
    """Count the calls that a new run lacks, if its ids show that it repeats the old one's."""
    old_ids, new_ids = set(old.cells("id")), set(new.cells("id"))
    is_repeat = 2 * len(old_ids & new_ids) > len(new_ids)
    return max(0, len(old_ids) - len(new_ids) - new.n_failed) if is_repeat else 0


def _groups(runs: Sequence[StoredRun], pair_by: str | None, n_dropped: int) -> Groups:
    # A failed recording has no row, and so no partner; unpaired, it counts as unscored.
    sizes = [len(run) + (0 if pair_by else run.n_failed) for run in runs]
    labels = [OLD] * sizes[0] + [NEW] * sizes[1]
    prompts = [cell or BLANK for run in runs for cell in run.cells(pair_by)] if pair_by else None
    groups = Groups.of_labels((OLD, NEW), labels, prompts, False, pair_by)
    # Scenarios that were added to a test suite are no loss of the old run's.
    groups = replace(groups, n_absent={NEW: groups.n_absent[NEW] if pair_by else n_dropped})
    for run, first in zip(runs, (0, sizes[0]), strict=True):
        for places, segments, speakers in run.batches():
            groups.add(first + places, Summands(segments, speakers))
    return groups


def _withheld(old: StoredRun, new: StoredRun, has_agent: Sequence[bool]) -> dict[str, str]:
    reasons = {figure.name: why_not_comparable(old, new, figure) for figure in FIGURES}
    for name in (figure.name for figure in AGENT_FIGURES):
        if not any(has_agent):
            del reasons[name]
        elif not all(has_agent):
            reasons[name] = reasons[name] or f"the {NEW if has_agent[0] else OLD} run has no agent"
    return {name: reason for name, reason in reasons.items() if reason}


def _gate(old: StoredRun, new: StoredRun, pair_by: str | None, n_dropped: int) -> Gate:
    """With pairing, every prompt of the old run counts, whether or not the new one has it."""

    def calls_of(run: StoredRun) -> Calls:
        if not pair_by:
            n_lost = run.n_failed + (n_dropped if run is new else 0)
            return Calls.of(run.segments, run.speakers, n_lost)
        places = {cell: n for n, cell in enumerate(dict.fromkeys(filter(None, old.cells(pair_by))))}
        prompts = np.array([places.get(cell or "", -1) for cell in run.cells(pair_by)])
        return Calls.of(run.segments, run.speakers).by_prompt(prompts, len(places))

    return judge_release(calls_of(old), calls_of(new), are_paired=bool(pair_by))


def compare_stored(old: StoredRun, new: StoredRun, pair_by: str | None) -> RunComparison:
    """Subtract every figure that both runs measured by the same rules."""
    prompts = unlike_option(old, new, "score_from", SCORE_FROM_COLUMN)
    if reason := why_not_comparable(old, new) or prompts:
        raise InputError(f"no figure can be compared, as {reason}; score both alike")
    n_dropped = _n_dropped(old, new)
    comparison = Comparison(_groups((old, new), pair_by, n_dropped))
    (difference,), each = comparison.differences(), comparison.figures()
    withheld = _withheld(old, new, [own.agent is not None for own in each])
    withheld |= {
        f.name: difference.withheld[f.name]
        for f in FIGURES
        if f.name in difference.withheld.keys() - withheld
    }
    if pair_by and (old.n_failed or new.n_failed):
        withheld[UNSCORED_SHARE.name] = "recordings that failed cannot be paired"
    for run, own in zip((old, new), each, strict=True):
        lacking = migrations.unmeasurable_rules(run.metrics.editions)
        own.withhold({one.name for one in FIGURES if lacking.intersection(one.rests_on)})
        own.figures[RANKING_SCORE] = NO_ESTIMATE if lacking else own.figures[RANKING_SCORE]
    difference.withhold({*withheld, *([RANKING_SCORE] if withheld else [])})
    sides = [
        Side(
            folder=run.folder,
            n_failed=run.n_failed,
            n_compared=own.n,
            n_unpaired=len(run) - own.n if pair_by else 0,
            casts=run.metrics.casts,
        )
        for run, own in zip((old, new), each, strict=True)
    ]
    if new.window:
        sides[0].window, sides[1].window = old.window, new.window
    effects = {
        unlike_option(old, new, "track_offset_s", "track_offset_s"): "moves every reply time",
        unlike_option(
            old, new, "score_until", SCORE_UNTIL_COLUMN
        ): "sets how much of a call counts",
    }
    unjudged = withheld.get(COST_PER_TURN.name)
    agents = (run.metrics.headline.agent for run in (old, new))
    if any(own and COST_PER_TURN.name not in own for own in agents):
        unjudged = "an earlier version of turnnat-ray scored a run; score its calls again"
    if not any(own.agent for own in each):
        unjudged = "neither run has an agent; name it with --agent or --speakers caller,agent"
    return RunComparison(
        old=sides[0],
        new=sides[1],
        pair_by=pair_by,
        figures=Figures(group_rows(each, [difference])).values(),
        groups=each,
        difference=difference,
        withheld=withheld,
        gate=Gate.unjudged(unjudged) if unjudged else _gate(old, new, pair_by, n_dropped),
        notes=[f"Note that {how}, which {effect}." for how, effect in effects.items() if how],
    )


def planned_comparison(runs: Sequence[StoredRun] | None) -> PlannedFigures:
    """Return the figures that two runs will give. Without the `runs`, any speaker may turn up."""
    speakers = set[str]() if runs else {AGENT, ANY_NAME}
    for table in (run.speakers for run in runs or ()):
        speakers.update(table["speaker"].unique().to_pylist())
        speakers.update({AGENT} & set(table["role"].unique().to_pylist()))
        if len(table["own_name"].drop_null()) or len(speakers) > MAX_NAMED_SPEAKERS:
            speakers.update(CHANNEL_NAMES)
    return planned_figures([OLD, NEW], speakers, has_whole_run=False)._replace(remedies={})
