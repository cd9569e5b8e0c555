"""The edits that add speech from elsewhere in the recording: a turn, or backchannels."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from turnnat_ray.perturb.edit import Edit, Splice
from turnnat_ray.perturb.layout import (
    NOT_CLEAN,
    NOT_QUIET,
    Site,
    SpokenTurn,
    TurnLayout,
    draw_ms,
    edges,
    is_clean,
    quiet_middle_ms,
    roles,
    successions,
)
from turnnat_ray.perturb.settings import EditSettings
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.words import is_backchannel_phrase

MIN_DONOR_DISTANCE_MS = 15_000
MAX_DONOR_MARGIN_MS = 200
MAX_DONOR_BACKCHANNEL_MS = 1000
SILENT_BEFORE_BACKCHANNEL_MS = 1000
SILENT_AFTER_BACKCHANNEL_MS = 2000
# Any closer, and a VAD hears two backchannels as one.
MIN_BACKCHANNEL_SILENCE_MS = 240


def _with_margins(layout: TurnLayout, turn: SpokenTurn, channels: list[int]) -> SpokenTurn | None:
    """Widen a donor to the nearest quiet points, so that it starts and ends on no sound."""
    before = layout.quiet_points_ms(channels, turn.start_ms - MAX_DONOR_MARGIN_MS, turn.start_ms)
    after = layout.quiet_points_ms(channels, turn.end_ms, turn.end_ms + MAX_DONOR_MARGIN_MS)
    if not (before.size and after.size):
        return None
    return SpokenTurn(turn.channel, int(before[-1]), int(after[0]), turn.text)


def _donor_turns(layout: TurnLayout, settings: EditSettings) -> list[SpokenTurn]:
    shortest_ms = 1000 * settings.shift_hold_min_insert_s
    longest_ms = 1000 * settings.shift_hold_max_insert_s
    return [
        donor
        for turn in layout.turns
        if turn.length_ms >= shortest_ms
        and turn.has_words(3)
        and not turn.is_backchannel_like
        and (donor := _with_margins(layout, turn, [0, 1]))
        and donor.length_ms <= longest_ms
        and layout.is_silent(1 - turn.channel, *donor.edges_ms)
    ]


def shift_instead_of_hold(layout: TurnLayout, settings: EditSettings) -> Iterator[Site | str]:
    """A turn of B's from elsewhere goes into a pause of A's."""

    def draw(
        a: SpokenTurn, resumed: SpokenTurn, at_ms: int, donors: list[SpokenTurn], rng: Generator
    ) -> Edit:
        donor = donors[rng.integers(len(donors))]
        length = donor.length_ms
        # A's channel comes along, so the inserted turn has its own room tone and crosstalk.
        gains = {donor.channel: settings.shift_insert_gain, a.channel: 1.0}
        return Edit(
            "shift_instead_of_hold",
            tuple(Splice(c, at_ms, at_ms, length, donor.start_ms, gains[c]) for c in (0, 1)),
            (at_ms, at_ms + length),
            edges("speaker", a) | edges("speaker_return", resumed, length),
            roles(a, donor)
            | {"insert_duration_ms": length, "hold_gap_ms": resumed.start_ms - a.end_ms},
        )

    all_donors = _donor_turns(layout, settings)
    for _, a, resumed in successions(layout, same_speaker=True):
        gap_ms = resumed.start_ms - a.end_ms
        if not settings.shift_hold_min_gap_ms <= gap_ms <= settings.shift_hold_max_gap_ms:
            yield "the pause is too short or too long"
        elif not (
            is_clean(layout, a, resumed)
            and layout.is_silent(1 - a.channel, a.end_ms, resumed.start_ms)
        ):
            yield NOT_CLEAN
        elif not (a.has_words(2) and resumed.has_words(2)) or a.says_the_same(resumed):
            yield "a turn has under two words or repeats the other"
        elif (at_ms := quiet_middle_ms(layout, a.end_ms, resumed.start_ms)) is None:
            yield NOT_QUIET
        elif donors := [
            donor
            for donor in all_donors
            if donor.channel != a.channel
            and max(a.start_ms - donor.end_ms, donor.start_ms - resumed.end_ms)
            > MIN_DONOR_DISTANCE_MS
        ]:
            yield partial(draw, a, resumed, at_ms, donors)
        else:
            yield "the partner has no turn to insert from over 15 s away"


def _is_backchannel_donor(layout: TurnLayout, turn: SpokenTurn, needs_text: bool) -> bool:
    if turn.length_ms > MAX_DONOR_BACKCHANNEL_MS or not turn.is_backchannel_like:
        return False
    before_ms = turn.start_ms - SILENT_BEFORE_BACKCHANNEL_MS
    return (
        bool(turn.text or not needs_text)
        and layout.is_silent(turn.channel, before_ms, turn.start_ms)
        and layout.is_silent(turn.channel, turn.end_ms, turn.end_ms + SILENT_AFTER_BACKCHANNEL_MS)
        and not layout.is_silent(1 - turn.channel, before_ms, turn.start_ms)
        # Unless its words say so, only the partner talking on shows that it was no answer.
        and (
            is_backchannel_phrase(turn.text)
            or not layout.is_silent(1 - turn.channel, *turn.edges_ms)
        )
    )


def _distinct(donors: list[SpokenTurn], count: int) -> list[SpokenTurn]:
    """Take the first donors whose words differ; without words, other spans differ enough."""
    chosen: list[SpokenTurn] = []
    for donor in donors:
        if len(chosen) < count and not any(donor.says_the_same(other) for other in chosen):
            chosen.append(donor)
    return chosen


def _backchannel_run(
    layout: TurnLayout,
    host: SpokenTurn,
    donors: list[SpokenTurn],
    settings: EditSettings,
    rng: Generator,
) -> Edit | str:
    chosen = _distinct([donors[i] for i in rng.permutation(len(donors))], settings.bc_insert_count)
    offsets = [0]
    for donor in chosen[:-1]:
        spacing_ms = max(
            settings.bc_insert_min_gap_ms, donor.length_ms + MIN_BACKCHANNEL_SILENCE_MS
        )
        offsets.append(offsets[-1] + -(-spacing_ms // FRAME_MS) * FRAME_MS)
    total_ms = offsets[-1] + chosen[-1].length_ms
    if total_ms > host.length_ms:
        return "the turn is too short to hold the backchannels"
    first = draw_ms(rng, host.start_ms, host.end_ms - total_ms)
    listener, margin = 1 - host.channel, MIN_BACKCHANNEL_SILENCE_MS
    if not layout.is_silent(listener, first - margin, first + total_ms + margin):
        return "the listener already speaks there"
    splices = tuple(
        Splice(listener, at, at + d.length_ms, d.length_ms, d.start_ms, settings.bc_insert_gain)
        for d, at in zip(chosen, (first + offset for offset in offsets), strict=True)
    )
    if not all(layout.is_quiet_at(listener, t) for s in splices for t in (s.start_ms, s.end_ms)):
        return NOT_QUIET
    return Edit(
        "excessive_backchannel",
        splices,
        (first, first + total_ms),
        edges("speaker", host),
        roles(host, chosen[0]) | {"inserted_backchannels": [donor.text for donor in chosen]},
    )


def excessive_backchannel(layout: TurnLayout, settings: EditSettings) -> Iterator[Site | str]:
    """Several of B's backchannels from elsewhere go close together into one turn of A's."""
    for listener in (0, 1):
        own = [turn for turn in layout.turns if turn.channel == listener]
        needs_text = any(turn.text for turn in own) and not settings.allow_empty_bc_text
        donors = [
            donor
            for turn in own
            if _is_backchannel_donor(layout, turn, needs_text)
            and (donor := _with_margins(layout, turn, [listener]))
        ]
        if len(_distinct(donors, settings.bc_insert_count)) < settings.bc_insert_count:
            yield f"a listener has under {settings.bc_insert_count} distinct backchannels"
            continue
        for host in layout.turns:
            if host.channel != listener and host.is_substantive:
                yield partial(_backchannel_run, layout, host, donors, settings)
