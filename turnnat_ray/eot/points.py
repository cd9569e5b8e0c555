"""Decision points: deriving them from the speech by rule, or reading them from a file."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.corpus.rows import InputRow, read_rows
from turnnat_ray.eot.context import US_PER_S, excerpt_activity, read_around
from turnnat_ray.eot.settings import LabelRules
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import FRAME_HZ, join_close, runs
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE

COLUMNS = ("id", "time_s", "label")
EOT, HOLD, UNCLEAR = "eot", "hold", "unclear"
# The SDK asks its model after this much silence.
SCORE_POINT_US = 200_000
SCAN_STEP_US = 100_000
LONGEST_TIMEOUT_US = 3_500_000
LONGEST_HOLD_US = 5_000_000
MIN_TIME_S, MAX_TIME_S = 0.001, 1e9


class Point(NamedTuple):
    """A time at which a detector is asked whether the turn has ended, with the right answer."""

    time_us: int
    label: str
    silence_start_us: int | None = None
    """The start of the user's silence that the point lies in, if any."""
    silence_end_us: int | None = None
    rule_label: str | None = None
    reason: str | None = None
    """Why the rule's label is unclear."""
    turn_us: int | None = None
    """How long the user had held the turn when the silence began, pauses included."""

    def silence_us(self, time_us: int) -> int | None:
        """Return how long the silence has lasted at a time; None if that is outside it."""
        start, end = self.silence_start_us, self.silence_end_us
        if start is None or end is None or not start <= time_us <= end:
            return None
        return time_us - start

    def scored_times_us(self, scan: bool, with_end: bool = True) -> list[int]:
        """Return its own time, those that policies need and its silence's end, in order."""
        times, start, end = {self.time_us}, self.silence_start_us, self.silence_end_us
        if start is not None and end is not None:
            times |= {start + SCORE_POINT_US, *([end] if with_end else [])}
            if scan:
                # After the longest timeout, no score can change what a policy does.
                times |= {*range(start, min(end, start + LONGEST_TIMEOUT_US + 1), SCAN_STEP_US)}
        return sorted(times)


def _time_us(row: InputRow, name: str) -> int:
    time_s = row.number_in(name)
    if not MIN_TIME_S <= time_s <= MAX_TIME_S:
        raise row.error(f"{name} must be a time after the recording's start, not {time_s}")
    return round(time_s * US_PER_S)


def _point(row: InputRow, label: str) -> Point:
    time_us = _time_us(row, "time_s")
    if row.first("silence_start_s", "silence_end_s"):
        start, end = _time_us(row, "silence_start_s"), _time_us(row, "silence_end_s")
        # Someone who moves a derived point need not move its silence too.
        if start <= time_us <= end and end - start >= SCORE_POINT_US:
            return Point(time_us, label, start, end)
    return Point(time_us, label)


class KnownIds:
    """Finds a manifest's ids. Those from macOS's file names are decomposed, and typed ones not."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._by_composed = {normalize("NFC", one): one for one in ids}

    def find(self, typed: str) -> str | None:
        return typed if typed in self._ids else self._by_composed.get(normalize("NFC", typed))


def require_columns(row: InputRow, names: Sequence[str]) -> None:
    """Raise unless a row has all these columns."""
    if missing := [name for name in names if name not in row.cells]:
        raise InputError(
            f"{row.table.path} needs the columns {', '.join(names[:-1])} and {names[-1]}; it "
            f"lacks {', '.join(missing)} and has {', '.join(row.cells)}"
        )


def read_points(path: str, ids: Collection[str], skip_others: bool) -> dict[str, list[Point]]:
    """Return each recording's points in order of time, without those labelled unclear."""
    points: dict[str, list[Point]] = {}
    row_numbers: dict[tuple[str, int], int] = {}
    known = KnownIds(ids)
    for row in read_rows(path, *COLUMNS):
        require_columns(row, COLUMNS)
        label, recording_id = row.first("label").lower(), known.find(row.first("id"))
        if label not in (EOT, HOLD, UNCLEAR):
            raise row.error(f"label must be eot, hold or unclear, not {row.first('label')!r}")
        if recording_id is None and not skip_others:
            raise row.error(f"the manifest has no recording with the id {row.first('id')!r}")
        if label == UNCLEAR or recording_id is None:
            continue
        point = _point(row, label)
        earlier = row_numbers.setdefault((recording_id, point.time_us), row.number)
        if earlier != row.number:
            raise row.error(f"row {earlier} already has this id and time")
        points.setdefault(recording_id, []).append(point)
    if not points:
        raise InputError(f"{path} has no eot or hold point for the chosen recordings")
    return {key: sorted(own, key=lambda point: point.time_us) for key, own in points.items()}


FRAME_US = US_PER_S // FRAME_HZ
# Pauses that do not end an utterance, and that do not give up the floor.
UTTERANCE_PAUSE_US = 500_000
FLOOR_PAUSE_US = 1_000_000
# Replies often start this far ahead of a turn's end; an earlier one is an interruption.
USUAL_OVERLAP_US = 500_000
# Long enough to show that a silence is too long to be a hold.
FOLLOWED_US = LONGEST_HOLD_US + US_PER_S
# People mark the end of a word, and the VAD's speech ends a little later.
EARLY_MARK_US = 200_000
LEAD_IN_S = 12
# Whole samples at any rate, and the same Silero windows and frames as in the whole recording.
ALIGNMENT_S = 4


class _Partner:
    def __init__(self, active: Bools, rules: LabelRules) -> None:
        speech = runs(active) * FRAME_US
        utterances = join_close(speech, UTTERANCE_PAUSE_US)
        spoken_us = np.r_[0, np.cumsum(active)][utterances // FRAME_US] * FRAME_US
        self._turns = utterances[np.diff(spoken_us)[:, 0] >= rules.min_takeover_s * US_PER_S]
        self._floors = join_close(speech, FLOOR_PAUSE_US)

    @staticmethod
    def _next_start(spans: Ints, time_us: int) -> float:
        """Return the start of the first span that lasts beyond a time."""
        index = np.searchsorted(spans[:, 1], time_us, side="right")
        return float(spans[index, 0]) if index < len(spans) else np.inf

    def takeover_us(self, silence_start_us: int) -> float:
        return self._next_start(self._turns, silence_start_us)

    def talks_through(self, start_us: int, end_us: int) -> bool:
        return self._next_start(self._floors, end_us) <= start_us


def _label(
    speech_start: int, start: int, resume: float, partner: _Partner, rules: LabelRules
) -> tuple[str, str | None]:
    """Label the silence from `start` until the user resumes, which may be never."""
    takeover = partner.takeover_us(start)
    if partner.talks_through(speech_start, start):
        return UNCLEAR, "partner_had_the_floor"
    if takeover < start - USUAL_OVERLAP_US:
        return UNCLEAR, "user_was_interrupted"
    if min(takeover, resume) - start > LONGEST_HOLD_US:
        return UNCLEAR, "nobody_went_on"
    if resume <= takeover:
        return HOLD, None
    # Otherwise a bot that barges into every pause would earn its labels.
    if resume - max(takeover, start) <= rules.prompt_resume_s * US_PER_S:
        return UNCLEAR, "user_went_on_after_takeover"
    return EOT, None


def derive_points(
    activity: Bools, rules: LabelRules, offset_us: int = 0, partner_dead_from_s: float | None = None
) -> Iterator[Point]:
    """Yield a point 0.2 s into each silence of the user's, who is row 0 of `activity`."""
    speech, partner = (runs(activity[0]) * FRAME_US).tolist(), _Partner(activity[1], rules)
    # The last frame may reach a sample or two beyond the audio.
    last_us = (activity.shape[1] - 1) * FRAME_US
    turn_start = None
    for index, (speech_start, start) in enumerate(speech, 1):
        turn_start = speech_start if turn_start is None else turn_start
        resume = speech[index][0] if index < len(speech) else np.inf
        end = int(min(resume, last_us, start + FOLLOWED_US))
        if end - start >= SCORE_POINT_US:
            label, reason = _label(speech_start, start, resume, partner, rules)
            if partner_dead_from_s is not None and start >= partner_dead_from_s * US_PER_S:
                label, reason = UNCLEAR, "partner_line_was_dead"
            turn_us, start, end = start - turn_start, start + offset_us, end + offset_us
            yield Point(start + SCORE_POINT_US, label, start, end, label, reason, turn_us)
            turn_start = turn_start if label == HOLD else None


def matched(point: Point, derived: Sequence[Point], has_partner: bool = True) -> Point:
    """Give someone's point the silence and the rule's label of the derived point that it means."""
    index = bisect_left(derived, point.time_us, key=lambda other: other.silence_end_us or 0)
    if index == len(derived):
        return point
    match = derived[index]
    if (match.silence_start_us or 0) > point.time_us + EARLY_MARK_US:
        return point
    if point.silence_start_us is None:
        point = point._replace(
            silence_start_us=match.silence_start_us, silence_end_us=match.silence_end_us
        )
    if not has_partner:
        return point
    return point._replace(rule_label=match.label, reason=match.reason, turn_us=match.turn_us)


def place_points(
    audio: ConversationAudio,
    user_channel: int,
    points: Sequence[Point],
    rules: LabelRules,
    vad: VadSettings,
) -> Iterator[Point]:
    """Yield the points `matched`, having read only the audio around them."""
    by_time = {point.time_us: point for point in points}
    follow_s = FOLLOWED_US / US_PER_S + rules.prompt_resume_s + rules.min_takeover_s
    excerpts = read_around(audio, user_channel, list(by_time), LEAD_IN_S, follow_s, ALIGNMENT_S)
    for times_us, excerpt in excerpts:
        samples = resample(excerpt.samples, excerpt.sample_rate, SAMPLE_RATE)
        offset_us = excerpt.start * US_PER_S // excerpt.sample_rate
        derived = list(derive_points(excerpt_activity(samples, vad), rules, offset_us))
        yield from (matched(by_time[t], derived, not audio.is_mono) for t in times_us)
