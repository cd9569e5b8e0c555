"""The agent's faults, from the script and the line's record of playback. No audio is read."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

MARGIN_S = 0.15
"""An event this near to a time limit is borderline."""
SENTENCE_GAP_S = 0.7
"""The agent's speech goes on across a silence of up to this length."""
FADE_S = 0.1
"""A sentence that lost no more than this was said in full."""


@dataclass
class Utterance:
    """A sound of the caller's. A `continuation` or `given_up` is the rest of the turn before it."""

    start_s: float
    end_s: float
    act: str
    text: str = ""
    turn: int = 0
    finals_s: list[float] = field(default_factory=list)

    @property
    def is_aside(self) -> bool:
        return self.act in ("murmur", "noise")


@dataclass
class Run:
    """An unbroken stretch of an agent's sentence, and how much of that lies before and after."""

    start_s: float
    end_s: float
    text: str = ""
    reply: int = 0
    sentence: int = 0
    is_last_sentence: bool = True
    offset_s: float = 0
    left_s: float = 0

    @property
    def is_cut(self) -> bool:
        return self.left_s > FADE_S

    @property
    def ends_reply(self) -> bool:
        return self.is_last_sentence and not self.is_cut

    def continues(self, before: "Run") -> bool:
        return self.reply == before.reply and (self.offset_s > 0 or self.sentence > before.sentence)


@dataclass
class Record:
    caller: list[Utterance] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    stops_s: list[float] = field(default_factory=list)
    """When the framework paused or cleared playback."""
    end_s: float = 0
    has_echo: bool = False

    @property
    def speech(self) -> list[Utterance]:
        return [said for said in self.caller if not said.is_aside]

    def turns(self) -> list[list[Utterance]]:
        turns: list[list[Utterance]] = []
        for said in self.speech:
            if said.act not in ("continuation", "given_up"):
                turns.append([])
            turns[-1].append(said)
        return turns

    def sayings(self) -> list[list[Run]]:
        """Group the runs by each time that the agent began a reply."""
        sayings: list[list[Run]] = []
        for run in self.runs:
            if not (sayings and run.continues(sayings[-1][-1])):
                sayings.append([])
            sayings[-1].append(run)
        return sayings

    def stop_of(self, run: Run, until_s: float) -> float | None:
        """Return when the framework stopped playback, if that is why silence follows the run."""
        until_s = min(until_s, run.end_s + (0.06 if run.is_cut else SENTENCE_GAP_S))
        return next((at_s for at_s in self.stops_s if run.end_s - 0.03 <= at_s <= until_s), None)

    def spells(self) -> list[list[Run]]:
        """Group the runs of a saying that follow each other without a stop or a long silence."""
        spells = [[run] for run in self.runs[:1]]
        for before, run in pairwise(self.runs):
            gap_s = run.start_s - before.end_s
            was_stopped = gap_s > 0.3 and self.stop_of(before, run.start_s)
            if gap_s > SENTENCE_GAP_S or was_stopped or not run.continues(before):
                spells.append([])
            spells[-1].append(run)
        return spells

    def silence_after(self, at_s: float) -> tuple[float, str]:
        """Return when the silence from `at_s` ends, and by whom: agent, caller or hang-up."""
        ends = [(run.start_s, "agent") for run in self.runs if run.end_s > at_s]
        ends += [(said.start_s, "caller") for said in self.speech if said.end_s > at_s]
        end_s, by = min([*ends, (self.end_s, "hang-up")])
        return max(at_s, end_s), by


@dataclass
class Fault:
    kind: str
    start_s: float
    end_s: float
    why: str
    limit_s: float | None = None
    """The length that makes this stretch a fault, for a kind that has one."""
    by_sound: bool = True

    @property
    def excess_s(self) -> float:
        return 1 if self.limit_s is None else round(self.end_s - self.start_s - self.limit_s, 3)


def late_greeting(record: Record) -> Iterator[Fault]:
    end_s, by = record.silence_after(0)
    yield Fault("late_greeting", 0, end_s, f"The {by} ended the opening silence.", 5)


def cause_of_stop(record: Record, run: Run, at_s: float) -> str | None:
    """Name what stopped a run: speech, a murmur, a noise, the echo, or nothing on that side.

    Speech that was over before the agent began is no cause, even if its transcript comes late.
    """
    began_s = next(spell[0].start_s for spell in record.spells() if run in spell)
    idle_s = {
        index: at_s - max([said.end_s, *said.finals_s])
        for index, said in enumerate(record.caller)
        if said.start_s <= at_s and said.end_s > began_s - 0.1
    }
    if any(not record.caller[index].is_aside and s <= 1 for index, s in idle_s.items()):
        return "speech"
    # A framework may stop only when it takes the sound's turn to have ended.
    sounds = [record.caller[index] for index, s in idle_s.items() if s <= 3]
    transcribed = [s for s in record.caller if any(0 <= at_s - f < 0.1 for f in s.finals_s)]
    if sounds := sounds or [said for said in transcribed if said.is_aside]:
        return sounds[-1].act if sounds[-1].is_aside else "speech"
    return "echo" if record.has_echo and not transcribed else None


def own_silences(record: Record) -> Iterator[Fault]:
    """Yield the false stops, stalls and dead air within unfinished replies."""
    for run in record.runs:
        end_s, by = record.silence_after(run.end_s)
        if run.ends_reply or end_s == run.end_s:
            continue
        stop_s = record.stop_of(run, end_s)
        cause = stop_s and cause_of_stop(record, run, stop_s)
        if cause == "speech":
            continue
        why = "The framework stopped for a late transcript." if stop_s else "A stage was slow."
        if cause:
            is_audible = run.is_cut and (by != "agent" or end_s - run.end_s > 0.3)
            why = f"The framework stopped for the {cause}, and the {by} ended the silence."
            yield Fault("false_stop", run.end_s, end_s, why, by_sound=is_audible)
        elif run.is_cut:
            yield Fault("stall", run.end_s, end_s, why, 1)
        else:
            yield Fault("dead_air", run.end_s, end_s, why, 5 if by == "agent" else 3)


def waits(record: Record) -> Iterator[tuple[Utterance, float, float, str]]:
    """Yield each turn's last utterance, the start and end of the wait, and who ended it."""
    for *_, said in record.turns():
        start_s = said.end_s
        over = next((s for s in record.spells() if s[0].start_s < start_s < s[-1].end_s), None)
        if over:
            # The caller waits only if the agent, who was still speaking, then stopped for them.
            start_s = over[-1].end_s
            stop_s = record.stop_of(over[-1], record.end_s)
            if (
                over[-1].ends_reply
                or not stop_s
                or cause_of_stop(record, over[-1], stop_s) != "speech"
            ):
                continue
        if said.act != "goodbye":
            yield said, start_s, *record.silence_after(start_s)


def slow_answers(record: Record) -> Iterator[Fault]:
    for said, start_s, end_s, by in waits(record):
        stt = "" if said.finals_s else " The STT gave no final for it."
        if by == "agent":
            yield Fault(
                "slow_reply", start_s, end_s, f"The caller waited after a {said.act}.{stt}", 2
            )
        else:
            yield Fault(
                "no_answer", start_s, end_s, f"The {by} ended the wait after a {said.act}.{stt}", 3
            )


def cut_offs(record: Record) -> Iterator[Fault]:
    for turn in record.turns():
        for spell in record.spells():
            onset_s, end_s = spell[0].start_s, spell[-1].end_s
            if not turn[0].start_s <= onset_s < turn[-1].end_s:
                continue
            before = [said for said in turn if said.start_s <= onset_s][-1]
            goes_on_s = next(said.start_s for said in turn if said.end_s > onset_s)
            why = "The agent began " + (
                "in a pause." if goes_on_s > onset_s else "over the caller."
            )
            is_audible = goes_on_s < end_s or goes_on_s - onset_s <= 1
            start_s = min(onset_s, before.end_s)
            yield Fault("cut_off", start_s, min(end_s, turn[-1].end_s), why, by_sound=is_audible)


def talk_overs(record: Record) -> Iterator[Fault]:
    for said in record.caller:
        for spell in record.spells():
            if said.act == "barge_in" and spell[0].start_s < said.start_s <= spell[-1].end_s:
                yield Fault("talk_over", said.start_s, spell[-1].end_s, "The agent spoke on.", 1)


def repeats(record: Record) -> Iterator[Fault]:
    for first, second in pairwise(record.sayings()):
        if not (first[-1].ends_reply and second[0].reply == first[-1].reply):
            continue
        if any(s.end_s > first[-1].end_s and s.start_s < second[0].start_s for s in record.speech):
            continue
        is_audible = second[-1].ends_reply or sum(run.end_s - run.start_s for run in second) >= 1.5
        why = (
            "The agent said "
            + ("all" if second[-1].ends_reply else "part")
            + " of its reply again."
        )
        yield Fault("repeat", second[0].start_s, second[-1].end_s, why, by_sound=is_audible)


def judge(record: Record) -> tuple[list[Fault], list[Fault]]:
    """Return the faults and the borderline events. Time that two share goes to the earlier rule."""
    kept: list[Fault] = []
    for rule in (late_greeting, slow_answers, own_silences, cut_offs, talk_overs, repeats):
        for fault in rule(record):
            if fault.excess_s < -MARGIN_S:
                continue
            for other in sorted(kept, key=lambda other: other.start_s):
                if other.start_s < fault.end_s and fault.start_s < other.end_s:
                    is_first = fault.start_s < other.start_s
                    fault = replace(
                        fault, **{"end_s": other.start_s} if is_first else {"start_s": other.end_s}
                    )
            if fault.start_s < fault.end_s and fault.excess_s >= -MARGIN_S:
                kept.append(fault)
    kept.sort(key=lambda fault: fault.start_s)
    return [f for f in kept if f.excess_s > MARGIN_S], [f for f in kept if f.excess_s <= MARGIN_S]
