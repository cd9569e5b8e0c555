"""`demo`: two versions of a synthetic agent, the other stages, and one screen on them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.source import write_wav
from turnnat_ray.commands.command import all_commands
from turnnat_ray.commands.job_file import Stage
from turnnat_ray.commands.jobs import run_stages
from turnnat_ray.commands.options.running import DemoOptions
from turnnat_ray.commands.outcome import Outcome, joined_outcomes
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.detectors import livekit
from turnnat_ray.io import storage
from turnnat_ray.io.tables import write_csv
from turnnat_ray.perturb.splicing import scenes
from turnnat_ray.perturb.splicing.call import (
    AGENT,
    RATE,
    USER,
    LineSound,
    SplicedCall,
    Voice,
    voices_of,
)
from turnnat_ray.report.blocks import Block, ListItem
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.pages.comparison import gate_figures
from turnnat_ray.report.pages.priorities import advice_blocks, advice_on
from turnnat_ray.summary.gate import Gate
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, TTS

N_CALLS = 6
CASTS = (0, 1), (3, 2), (4, 1), (6, 7)
"""Callers and agents, by their places among the demo's channels. The agent has one voice."""
SCENES_PER_CALL = 2
NEW_FAULTS = ("cut_off", "talk_over", "slow_reply")
"""What the second version does in every call."""
ENDPOINTING_S, TTS_S = 0.3, 0.1


def _write_log(location: str, call: SplicedCall) -> None:
    """Write the log of an agent whose language model takes what its other stages leave."""
    rows = []
    spoken = sorted((one for one in call.placed if one.is_speech), key=lambda one: one.start_s)
    for prompt, reply in pairwise(spoken):
        wait_s = reply.start_s - prompt.end_s
        if (prompt.channel, reply.channel) == (USER, AGENT) and wait_s > 0:
            deciding_s, voicing_s = min(ENDPOINTING_S, wait_s / 2), min(TTS_S, wait_s / 4)
            edges_s = prompt.end_s + np.array([0, deciding_s, wait_s - voicing_s, wait_s])
            for stage, (start_s, end_s) in zip(
                (ENDPOINTING, LLM, TTS), pairwise(edges_s.round(3)), strict=True
            ):
                rows.append({"stage": stage.name, "start": start_s, "end": end_s})
    write_csv(location, pa.Table.from_pylist(rows))


def write_calls(folder: str, voices: Sequence[Voice], has_faults: bool) -> str:
    """Write one version's calls, and return their manifest. Equal scenarios have equal callers."""
    rows, controls = [], cycle(scenes.CONTROLS.values())
    for number in range(N_CALLS):
        user, agent = CASTS[number % len(CASTS)]
        call = SplicedCall((voices[user], voices[agent]), np.random.default_rng(number))
        changed = [scenes.FAULTS[kind] if has_faults else scenes.exchange for kind in NEW_FAULTS]
        scenes.play(call, [*islice(controls, SCENES_PER_CALL), *changed])
        name = f"call_{number + 1}"
        write_wav(
            storage.join(folder, f"{name}.wav"), call.render((LineSound(), LineSound())), RATE
        )
        _write_log(storage.join(folder, log := f"logs/{name}.csv"), call)
        rows.append(
            {"id": name, "audio_path": f"{name}.wav", "speakers": "caller,agent", "log_path": log}
        )
    write_csv(manifest := storage.join(folder, "calls.csv"), pa.Table.from_pylist(rows))
    return manifest


DEMO_MANIFEST = str(storage.ASSETS / "demo" / "synthetic.csv")
PAIRS_PER_TYPE = 6
OPENING = f"Two versions of a synthetic agent took {N_CALLS} calls each; the second has faults."
NOTICE = "The demo's conversations are synthetic (voiced by Piper), so its figures only illustrate."
NO_LIVEKIT = "The end-of-turn stage was skipped. It needs: pip install 'turnnat-ray[eot]'"

Step = tuple[str, str, dict[str, Any]]
"""The folder that it fills, the command, and its other options."""


def _steps(top: str, cache_dir: str) -> Iterator[Step]:
    """Yield each step once those before it have run."""
    yield "vad", "cache vad", {"manifest": DEMO_MANIFEST}
    recordings = read_recordings(DEMO_MANIFEST, InputSettings())
    voices = [voice for recording in recordings for voice in voices_of(recording, cache_dir)]
    for version in ("v1", "v2"):
        manifest = write_calls(storage.join(top, "audio", version), voices, version == "v2")
        yield version, "score", {"manifest": manifest}
    runs = {"old": storage.join(top, "v1"), "new": storage.join(top, "v2")}
    yield "comparison", "compare", runs | {"pair_by": "id"}
    yield "calls", "score", {"manifest": DEMO_MANIFEST}
    pairs = {"natural_csv": DEMO_MANIFEST, "split": "synthetic", "per_type": PAIRS_PER_TYPE}
    yield "pairs", "perturb", pairs
    manifest = storage.join(top, "pairs", "manifests", "synthetic.csv")
    yield "scores", "evaluate", {"manifest": manifest}
    if livekit.is_installed():
        points = {"manifest": DEMO_MANIFEST, "limit": 1, "language": "en", "checks": "sample"}
        # Its page would blame the detector for what only synthetic voices do to it.
        yield "eot", "eot evaluate", points | {"report": False}


def _said(outcome: Outcome, n_sentences: int) -> list[Block]:
    return [*map(ListItem, outcome.answer[:n_sentences])]


def _end_of_turn(outcome: Outcome) -> str:
    return (
        f"LiveKit's detector ran, and scored {outcome.summary['n_points']} silences. Its error "
        "rates are not shown, as it cannot tell pauses from ends in these synthetic voices; "
        "judge it on calls with people."
    )


def _story(done: dict[str, Outcome]) -> Iterator[Block]:
    highlights = Highlights.read(storage.join(done["v2"].output_dir, HIGHLIGHTS_FILE))
    faults, _, stages, *_ = done["v2"].answer
    yield from (OPENING, "", "The second version (turnnat score):")
    yield from (ListItem(faults), ListItem(stages))
    first, *_ = advice_on(highlights, done["v2"].summary["num_segments"])
    yield from advice_blocks([first._replace(examples=first.examples[:1])])
    yield from ("", "Against the first version (turnnat compare):", *_said(done["comparison"], 2))
    yield from gate_figures(Gate.model_validate(done["comparison"].summary["gate"]))
    yield from (
        "",
        "Perturbed conversations (turnnat perturb, evaluate):",
        *_said(done["scores"], 1),
    )
    yield from ("", "End of turn (turnnat eot evaluate):")
    yield ListItem(_end_of_turn(done["eot"]) if "eot" in done else NO_LIVEKIT)
    yield from ("", NOTICE)


def run_demo(options: DemoOptions) -> Outcome:
    """Compare two versions of a synthetic agent, then perturb, evaluate and find turn ends."""
    cache_dir = storage.absolute(options.cache_dir or storage.join(options.output_dir, "vad"))
    shared = RunSettings.part_of(options).model_dump() | {"cache_dir": cache_dir}

    def stage(name: str, command: str, values: dict[str, Any]) -> Stage:
        kind, folder = all_commands()[command].options, storage.join(options.output_dir, name)
        common = shared | {"output_dir": folder, "out_root": folder}
        taken = {key: value for key, value in common.items() if key in kind.model_fields}
        return Stage(all_commands()[command], kind.model_validate(values | taken))

    outcomes = run_stages(stage(*step) for step in _steps(options.output_dir, cache_dir))
    outcome = joined_outcomes(outcomes)
    done = {storage.stem(one.output_dir): one for one in outcomes}
    return outcome if outcome.exit_code else replace(outcome, display=list(_story(done)))
