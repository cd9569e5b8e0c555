"""Measure how logs are joined to recordings, and the stages that come of it.

    python -m tools.judge_logs rig results/rig --split test
    python -m tools.judge_logs calls FOLDER

`rig` takes a folder that tools/rig wrote, whose own watch gives the truth. `calls` takes a folder
of recordings with their logs beside them, and lists each match for reading. Both also try every
log on other calls, and without its clock. Rules were chosen on the split `tune`.
"""

import argparse
import json
from collections import Counter, defaultdict
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import numpy as np

from tools.judge_floor import Tally, read_rows, recording_at, rig_calls, share
from turnnat_ray.call import load_call
from turnnat_ray.corpus.manifest import with_log
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.timing.logged.agent_log import AgentLog
from turnnat_ray.timing.logged.joined import join
from turnnat_ray.vad.settings import VadSettings

TOLERANCE_S, SAME_REPLY_S, SLOW_S = 0.05, 0.3, 2
STAGES = "endpointing", "stt", "llm", "tool", "tts"
N_OTHER_CALLS, TRANSCRIPT_ERROR_S = 12, 0.3


def analysed(audio, log=None):
    recording = with_log(recording_at(audio), log and str(log))
    return analyse(load_call(recording, VadSettings(), cache_location(None)), Rules())


def set_timer_s(settings):
    """Return the shortest silence after which the framework was told to end a turn."""
    if "endpointing.min_delay" in settings:
        return max(settings["endpointing.min_delay"], 0.25)  # Its VAD needs that much.
    has_timeout = settings["stop_strategy"] == "speech_timeout"
    return settings["vad.stop_secs"] + has_timeout * settings["user_speech_timeout"]


def true_parts_s(truth, from_s, to_s):
    """Give each millisecond of a wait to the stage that held the reply up, by the rig's marks."""
    marks = truth["marks"]
    ticks_s = np.arange(from_s, to_s, 0.001)
    owners = np.full(len(ticks_s), "", object)

    def times_s(name, after_s=-np.inf, until_s=to_s + TOLERANCE_S):
        return [at_s for own, at_s in marks if own == name and after_s <= at_s <= until_s]

    def give(stage, start_s, end_s):
        owners[(start_s <= ticks_s) & (ticks_s < end_s) & (owners == "")] = stage

    for decided_s in times_s("decision", from_s):
        since_s = max((one for one in times_s("decision") if one < decided_s), default=-np.inf)
        # If the VAD has missed the words, the framework's timer starts with their transcript.
        starts_s = (times_s(name, since_s, decided_s) for name in ("quiet", "transcript"))
        quiet_s = next(filter(None, starts_s), [decided_s])[-1]
        was_held_up = any(abs(one - decided_s) < TOLERANCE_S for one in times_s("transcript"))
        ran_out_s = quiet_s + set_timer_s(truth["settings"]) if was_held_up else decided_s
        ran_out_s = max([ran_out_s, *times_s("verdict", quiet_s, decided_s)[:1]])
        give("endpointing", quiet_s, min(ran_out_s, decided_s))
        give("stt", quiet_s, decided_s)
    for asked_s, again_s in pairwise([*times_s("llm"), to_s]):
        # A request that gave nothing before the next one was cancelled.
        ends_s = times_s("tts", asked_s, again_s) + times_s("tool", asked_s, again_s)
        give("llm", asked_s, min(ends_s, default=asked_s))
    for stage, ending in (("tts", "audio"), ("tool", "result")):
        for start_s, again_s in pairwise([*times_s(stage), to_s + TOLERANCE_S]):
            until_s = again_s if stage == "tts" else to_s  # Tools may run side by side.
            give(stage, start_s, min(times_s(ending, start_s, until_s), default=start_s))
    return {stage: (owners == stage).sum() / 1000 for stage in STAGES}


def count_stages(counts, analysis, truth):
    """Count the true replies that were heard after a silence. One that is unmatched is wrong."""
    account, offset_s = analysis.account, 0
    if joined := analysis.conversation.log:
        offset_s = np.median([one.offset_ms for one in joined.anchors] or [0]) / 1000
        offset_s += truth["started_at"]
    for true in truth["replies"]:
        heard = (one for one in account.replies if one.channel == 1 and one.latency_ms >= 0)
        start_s = true["start_s"] + offset_s
        reply = next((r for r in heard if abs(r.start_ms / 1000 - start_s) < SAME_REPLY_S), None)
        if not reply:
            continue
        wait = account.waits.get(reply)
        found_s = {stage.name: ms / 1000 for stage, ms in wait.parts_ms.items()} if wait else {}
        # After a missed try, the wait runs from that try.
        from_s = min(true["prompt_end_s"], true["start_s"] - reply.latency_ms / 1000)
        true_s = true_parts_s(truth, from_s, true["start_s"])
        verdicts = {"matched": bool(wait)}
        for stage in STAGES:
            verdicts[stage] = (
                bool(wait) and abs(found_s.get(stage, 0) - true_s[stage]) <= TOLERANCE_S
            )
        verdicts["all stages"] = all(verdicts.values())
        if reply.latency_ms > 1000 * SLOW_S:
            true_s["unexplained"] = reply.latency_ms / 1000 - sum(true_s.values())
            verdicts["longest"] = bool(wait) and wait.longest.name == max(true_s, key=true_s.get)
        for name, is_right in verdicts.items():
            counts[name].append(is_right)
        yield reply, found_s, true_s, verdicts


def without_clock(log):
    """Return what Vapi and Retell give: the waits in order, and a loosely timed transcript."""
    replies = [one for one in log.speeches if one.latency_s is not None]
    errors_s = np.random.default_rng(len(replies)).normal(0, TRANSCRIPT_ERROR_S, len(replies))
    starts_s = [one.start_s - log.origin_s for one in replies] + errors_s
    return AgentLog(None, speeches=replies, transcribed_starts_s=starts_s.tolist())


def show_joins(analyses):
    """Try each log on other calls, and on its own call without its clock."""
    calls, counts = [one.conversation for one in analyses if one.conversation.log], Counter()

    def joined(log, call):
        try:
            return join(deepcopy(log), call.log.floor, call.speech.duration_s, call.agent)
        except InputError:
            return None

    for place, call in enumerate(calls):
        log, true = call.log.log, {one.logged_ms: one.heard_ms for one in call.log.anchors}
        for other in (calls * 2)[place + 1 : place + min(len(calls), N_OTHER_CALLS + 1)]:
            counts["others"] += 1
            for name, tried in (("", log), (" without a clock", without_clock(log))):
                found = joined(tried, other)
                counts[f"refused{name}"] += found is None
                counts[f"matched{name}"] += bool(found and found.anchors)
        own = joined(in_order := without_clock(log), call)
        counts["own refused"] += own is None
        counts["waits"] += sum(round(1000 * one.start_s) in true for one in in_order.speeches)
        for anchor in own.anchors if own else ():
            counts["right" if true.get(anchor.logged_ms) == anchor.heard_ms else "wrong"] += 1
    for name in ("refused", "matched", "refused without a clock", "matched without a clock"):
        print(f"  on another call, {name}:", share(counts[name], counts["others"]))
    print("  without a clock, refused on its own call:", share(counts["own refused"], len(calls)))
    print("  without a clock, matched as with it:", share(counts["right"], counts["waits"]), end="")
    print(f"; {counts['wrong']} otherwise")


def rig_inputs(folder, split):
    """Yield each way in which a call was saved: its name, the audio, the log and the truth."""
    for row in read_rows(folder / "calls.csv"):
        if split in (row["split"], "all"):
            name, line, logs = row["id"], folder / row["audio_path"], folder / "logs"
            truth = json.loads((folder / "truth" / f"{name}.json").read_text())
            log = logs / f"{name}.json"
            if row["framework"] == "livekit":
                yield "LiveKit's report, the line", line, log, truth
                yield "LiveKit's report, its own recording", log.with_suffix(".ogg"), log, truth
                yield "LiveKit's trace, the line", line, log.with_suffix(".trace.json"), truth
            else:
                yield "Pipecat's trace, the line", line, log, truth
                yield "Pipecat's trace, its own recording", log.with_suffix(".wav"), log, truth


def show_rig(folder, split, is_verbose):
    counts, analyses = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for form, audio, log, truth in rig_inputs(folder, split):
        try:
            analyses[form].append(analysis := analysed(audio, log))
        except InputError as error:
            counts[form]["accepted"].append(False)
            print(error)
            continue
        if not analysis.conversation.withheld_reason:
            counts[form]["accepted"].append(analysis.conversation.agent == 1)
        for reply, *parts_s, verdicts in count_stages(counts[form], analysis, truth):
            if is_verbose and not all(verdicts.values()):
                rounded = ([round(own.get(one, -1), 2) for one in STAGES] for own in parts_s)
                print(audio.name, log.name, reply, *map(np.array, rounded), verdicts.get("longest"))
    for form, own in sorted(counts.items()):
        print(form, *(f"  {name}: {share(sum(v), len(v))}" for name, v in own.items()), sep="\n")
        show_joins(analyses[form])
    for has_log in (False, True):
        tally = Tally()
        for recording, agent, truths in rig_calls(folder, split):
            log = str(folder / "logs" / f"{recording.id}.json") if has_log else None
            call = load_call(with_log(recording, log), VadSettings(), cache_location(None), agent)
            tally.add(analyse(call, Rules()), truths)
        print("Faults with the log:" if has_log else "Faults by audio alone:")
        tally.show()


def show_calls(folder):
    analyses = [analysed(path) for path in sorted(folder.glob("*.ogg"))]
    for analysis in analyses:
        account, joined = analysis.account, analysis.conversation.log
        places = {one.heard_ms: one.place for one in joined.anchors}
        print(*account.warnings, *analysis.conversation.warnings)
        for reply in (one for one in account.replies if one.channel == joined.channel):
            place = places.get(reply.start_ms)
            print(f"  {reply}:", "unmatched" if place is None else joined.log.speeches[place])
    show_joins(analyses)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("evidence", choices=("rig", "calls"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--split", choices=("tune", "test", "all"), default="test")
    parser.add_argument("--verbose", action="store_true", help="list the replies that are wrong")
    options = parser.parse_args()
    if options.evidence == "rig":
        show_rig(options.path, options.split, options.verbose)
    else:
        show_calls(options.path)


if __name__ == "__main__":
    main()
