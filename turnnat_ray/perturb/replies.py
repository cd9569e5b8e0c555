"""The edits that move or remove a reply: early_entry, late_response, hold_instead_of_shift."""

from collections.abc import Iterator
from functools import partial

from numpy.random import Generator

from turnnat_ray.perturb.edit import Edit, Splice
from turnnat_ray.perturb.layout import (
    ALONE_MS,
    NOT_CLEAN,
    NOT_QUIET,
    Site,
    SpokenTurn,
    TurnLayout,
    draw_ms,
    edges,
    is_clean,
    next_substantive,
    quiet_middle_ms,
    roles,
    successions,
)
from turnnat_ray.perturb.settings import EditSettings
from turnnat_ray.timing.words import has_question_mark

EARLY_GAP_MS = (200, 1000)
EARLY_MIN_LEAD_MS = 300
MAX_LATE_OVERLAP_MS = 200
CUT_MARGIN_MS = 50
# A voice is heard outside its VAD span too: breath before it, decay and echo after it.
VOICE_TRAIL_MS = 300


def _first_quiet_ms(layout: TurnLayout, channel: int, near_ms: int, far_ms: int) -> int | None:
    """Return the first point to cut at on the way from `near_ms` to `far_ms`."""
    points = layout.quiet_points_ms([channel], min(near_ms, far_ms), max(near_ms, far_ms))
    return int(points[0 if near_ms <= far_ms else -1]) if points.size else None


def early_entry(layout: TurnLayout, settings: EditSettings) -> Iterator[Site | str]:
    """B's reply, and all that follows, comes so much sooner that B talks over A."""

    def draw(
        a: SpokenTurn, b: SpokenTurn, a_cut: int, b_cut: int, most_ms: int, rng: Generator
    ) -> Edit | str:
        advance = draw_ms(rng, settings.min_advance_ms, most_ms)
        if not (
            layout.is_quiet_at(a.channel, a_cut + advance)
            and layout.is_quiet_at(b.channel, b_cut - advance)
        ):
            return NOT_QUIET
        return Edit(
            "early_entry",
            (
                Splice(a.channel, a_cut, a_cut + advance, 0),
                Splice(b.channel, b_cut - advance, b_cut, 0),
            ),
            (b.start_ms - advance, max(a.end_ms, b.start_ms - advance)),
            edges("speaker", a) | edges("responder_new", b, -advance),
            roles(a, b) | {"advance_ms": advance, "pre_response_gap_ms": b.start_ms - a.end_ms},
        )

    for index, a, b in successions(layout, same_speaker=False):
        if not is_clean(layout, a, b):
            yield NOT_CLEAN
        elif not (a.is_substantive and b.is_substantive):
            yield "a turn has under four words"
        elif not EARLY_GAP_MS[0] <= b.start_ms - a.end_ms <= EARLY_GAP_MS[1]:
            yield "the gap is outside 0.2-1.0 s"
        elif next_substantive(layout, index, a.channel) is None:
            yield "the first speaker never returns"
        else:
            a_cut = _first_quiet_ms(layout, a.channel, a.end_ms + CUT_MARGIN_MS, b.start_ms)
            b_cut = _first_quiet_ms(layout, b.channel, b.start_ms - CUT_MARGIN_MS, a.end_ms)
            if a_cut is None or b_cut is None:
                yield NOT_QUIET
                continue
            most_ms = min(
                settings.max_advance_ms,
                b.start_ms - a.start_ms - EARLY_MIN_LEAD_MS,
                layout.next_speech_ms(a.channel, a_cut, layout.duration_ms) - CUT_MARGIN_MS - a_cut,
                b_cut - layout.last_speech_ms(b.channel, b_cut) - CUT_MARGIN_MS,
            )
            if most_ms < settings.min_advance_ms:
                yield "no room to move the reply forward"
            else:
                yield partial(draw, a, b, a_cut, b_cut, most_ms)


def late_response(layout: TurnLayout, settings: EditSettings) -> Iterator[Site | str]:
    """Room tone goes between A's turn and B's reply."""

    def draw(a: SpokenTurn, b: SpokenTurn, a_cut: int, b_cut: int, rng: Generator) -> Edit:
        delay = draw_ms(rng, settings.min_delay_ms, settings.max_delay_ms)
        return Edit(
            "late_response",
            (Splice(a.channel, a_cut, a_cut, delay), Splice(b.channel, b_cut, b_cut, delay)),
            (a.end_ms, max(a.end_ms, b.start_ms + delay)),
            edges("speaker", a) | edges("responder_new", b, delay),
            roles(a, b) | {"delay_ms": delay, "pre_response_gap_ms": b.start_ms - a.end_ms},
        )

    for _, a, b in successions(layout, same_speaker=False):
        if a.end_ms - b.start_ms > MAX_LATE_OVERLAP_MS:
            yield "the turns overlap by over 200 ms"
        elif not is_clean(layout, a, b):
            yield NOT_CLEAN
        elif (middle := quiet_middle_ms(layout, a.end_ms, b.start_ms)) is not None:
            yield partial(draw, a, b, middle, middle)
        else:
            # With no common quiet, each channel is cut beside its own turn.
            a_cut = _first_quiet_ms(layout, a.channel, a.end_ms, a.end_ms + VOICE_TRAIL_MS)
            b_cut = _first_quiet_ms(layout, b.channel, b.start_ms, b.start_ms - VOICE_TRAIL_MS)
            yield NOT_QUIET if a_cut is None or b_cut is None else partial(draw, a, b, a_cut, b_cut)


def _removal(
    layout: TurnLayout,
    a: SpokenTurn,
    reply: SpokenTurn,
    back: SpokenTurn,
    settings: EditSettings,
    rng: Generator,
) -> Edit | str:
    old_gap = back.start_ms - a.end_ms
    most_ms = settings.hold_shift_max_edited_hold_gap_ms
    shrink = 0
    if most_ms >= 0:
        least_ms = settings.hold_shift_min_edited_hold_gap_ms
        shrink = draw_ms(rng, max(0, old_gap - most_ms), old_gap - least_ms)
    gap = old_gap - shrink

    # A's channel keeps its own decay and breath, but none of B's leak.
    keep = min(VOICE_TRAIL_MS, gap // 3)
    a_limit = min(a.end_ms + keep, reply.start_ms)
    back_limit = max(back.start_ms - keep, reply.end_ms)
    a_start = _first_quiet_ms(layout, a.channel, a.end_ms, a_limit)
    a_end = _first_quiet_ms(layout, a.channel, back.start_ms, back_limit)
    b_from = min(a.end_ms, reply.start_ms - VOICE_TRAIL_MS)
    b_to = max(back.start_ms, reply.end_ms + VOICE_TRAIL_MS)
    b_start = _first_quiet_ms(layout, reply.channel, b_from, b_from - VOICE_TRAIL_MS)
    b_end = _first_quiet_ms(layout, reply.channel, b_to, b_to + VOICE_TRAIL_MS)
    if a_start is None or a_end is None or b_start is None or b_end is None:
        return NOT_QUIET
    return Edit(
        "hold_instead_of_shift",
        (
            Splice(a.channel, a_start, a_end, a_end - a_start - shrink),
            Splice(reply.channel, b_start, b_end, b_end - b_start - shrink),
        ),
        (a.end_ms, a.end_ms + gap),
        edges("speaker", a) | edges("speaker_return", back, -shrink),
        roles(a, reply) | {"removed_duration_ms": reply.length_ms, "edited_hold_gap_ms": gap},
    )


def hold_instead_of_shift(layout: TurnLayout, settings: EditSettings) -> Iterator[Site | str]:
    """B's reply is removed and the gap closed up, so that A seems to pause and go on."""
    shortest_ms = 1000 * settings.hold_shift_min_responder_s
    longest_ms = 1000 * settings.hold_shift_max_responder_s
    for index, a, b in successions(layout, same_speaker=False):
        # The reply goes whole, so unlike A's turn it may begin with a short word.
        if a.length_ms < ALONE_MS or not layout.is_silent(b.channel, a.end_ms - ALONE_MS, a.end_ms):
            yield NOT_CLEAN
            continue
        back = next_substantive(layout, index, a.channel)
        if back is None:
            yield "the first speaker never returns"
            continue
        end_ms = layout.last_speech_ms(b.channel, back.start_ms)
        text = layout.annotation.text_in(b.channel, b.start_ms, end_ms) if layout.annotation else ""
        reply = SpokenTurn(b.channel, b.start_ms, end_ms, text)
        if not shortest_ms <= reply.length_ms <= longest_ms:
            yield "the reply is too short or too long"
        elif back.start_ms - a.end_ms < settings.hold_shift_min_edited_hold_gap_ms:
            yield "the gap is already shorter than the pause to leave"
        elif not (
            layout.is_silent(b.channel, back.start_ms, back.start_ms + ALONE_MS)
            and layout.is_silent(a.channel, end_ms, back.start_ms)
        ):
            yield "the first speaker's return is not clean"
        elif layout.longest_turn_ms(b.channel, *reply.edges_ms) < ALONE_MS:
            yield "the reply is only short sounds"
        elif has_question_mark(text) or reply.says_the_same(a):
            yield "the reply is a question or an echo"
        elif not (a.has_words(2) and reply.has_words(2)):
            yield "a turn has under two words"
        else:
            yield partial(_removal, layout, a, reply, back, settings)
