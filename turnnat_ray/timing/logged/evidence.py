"""What a log adds to the account of the floor, once the call has been walked."""

from collections.abc import Iterator, Sequence

from turnnat_ray.timing.floor.chances import Chance, ChanceKind, Reply, excused, unclear
from turnnat_ray.timing.logged.joined import JoinedLog
from turnnat_ray.timing.logged.stages import Wait

DROPPED = excused("its log shows a reply that was begun, and dropped before it was heard")


def doubt_contradicted_gaps(log: JoinedLog, chances: Sequence[Chance]) -> list[Chance]:
    """Make each gap unclear that the recorder stretched or shrank, and return those.

    The user is taken to have waited as long as the log says.
    """
    doubted = []
    for chance in (one for one in chances if one.is_silence and one.owner == log.channel):
        if (logged_ms := log.contradicting_ms(chance.end_ms)) is not None:
            heard_s = (chance.end_ms - chance.start_ms) / 1000
            chance.verdict = unclear(
                f"the recording has a gap of {heard_s:.1f} s and the log one of "
                f"{logged_ms / 1000:.1f} s; the recording slips against the log here"
            )
            chance.wait_ms = chance.wait_ms and logged_ms
            doubted.append(chance)
    return doubted


def add_causes(log: JoinedLog, chances: Sequence[Chance]) -> None:
    """Note what the agent was doing in each fault that is a wait for it."""
    for chance in chances:
        if chance.fault and chance.is_silence and not chance.fault.needs_both_voices:
            chance.cause = log.work_in(chance.start_ms, chance.end_ms)


def explained_waits(log: JoinedLog, replies: Sequence[Reply]) -> dict[Reply, Wait]:
    """Return the stages before each reply that follows a silence and has a match in the log."""
    own = (one for one in replies if one.channel == log.channel and one.latency_ms >= 0)
    found = {one: log.wait_for_speech(one.prompt_end_ms, one.start_ms) for one in own}
    return {reply: wait for reply, wait in found.items() if wait}


def dropped_replies(log: JoinedLog, agent: int, from_ms: int, until_ms: int) -> Iterator[Chance]:
    """Yield a row for each reply that made no sound. The user lost nothing by it."""
    for start_ms, end_ms in log.dropped_ms():
        if from_ms <= start_ms < until_ms:
            yield Chance(ChanceKind.DROPPED_REPLY, agent, start_ms, end_ms, DROPPED)
