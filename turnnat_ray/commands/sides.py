"""The step before `score` that sets the calls' voices against each other, to find swapped sides."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from turnnat_ray.call import Call, call_version
from turnnat_ray.commands.options.judging import ScoringOptions
from turnnat_ray.commands.planning import LookedUp, method_version
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import AGENT, AUTO, NO_AGENT
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.scoring.sides import (
    PRINTS_ROW,
    VOICES,
    RunVoices,
    judge_sides,
    prints_row,
)
from turnnat_ray.scoring.worker import call_loader
from turnnat_ray.summary.planned import stated_speakers, with_agent
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.encoder import N_DIMENSIONS, edition
from turnnat_ray.work import FunctionWorker


def _run_voices(
    run: Run,
    found: LookedUp[Recording],
    load: Callable[[Recording], Call],
    method: str,
    earlier: RunVoices | None,
) -> RunVoices:
    """Take each call's prints from the earlier run's table, or else from a worker."""
    worker = FunctionWorker[Recording](partial(prints_row, load=load), PRINTS_ROW)
    items = found.items(method + worker.code_fingerprint(), call_version)
    keys = [item.fingerprint + item.change_mark for item in items]
    prints, agents = (
        np.zeros((len(keys), 2, N_DIMENSIONS), np.float16),
        np.full(len(keys), NO_AGENT),
    )
    known = {key: place for place, key in enumerate(earlier.keys)} if earlier else {}
    places = np.array([known.get(key, -1) for key in keys])
    is_heard = places >= 0
    if earlier:
        prints[is_heard] = earlier.prints[places[is_heard]]
        agents[is_heard] = earlier.agents[places[is_heard]]
    missing = np.flatnonzero(~is_heard)
    # Prints must not stay in a folder that people share.
    with run.preparatory_step(VOICES, keeps_rows=False):
        results = run.map(VOICES, [items[n] for n in missing.tolist()], worker)
        for positions, rows in results.batches(PRINTS_ROW.names):
            has_prints = rows["prints"].is_valid().to_numpy()
            own = missing[positions[has_prints]]
            prints[own] = pc.list_flatten(rows["prints"]).to_numpy().reshape(-1, 2, N_DIMENSIONS)
            agents[own], is_heard[own] = rows["agent"].to_numpy()[has_prints], True
    keys = [key if heard else "" for key, heard in zip(keys, is_heard.tolist(), strict=True)]
    return RunVoices(keys, prints.astype(np.float32), agents, agents)


def with_checked_sides(
    run: Run, found: LookedUp[Recording], options: ScoringOptions
) -> tuple[LookedUp[Recording], ScoringOptions]:
    """Note in each recording whose voices contradict its stated sides what they show.

    Also return the options to score with, in which `--agent auto` is settled.
    """
    recordings = found.entries
    may_turn, checked = options.agent == AUTO, list(recordings)
    has_agent = AGENT in with_agent(stated_speakers(recordings, options.agent)[0], options.agent)
    each = enumerate(zip(recordings, found.facts, strict=True))
    # A pipe has no size, and can be read only once.
    places = [n for n, (one, facts) in each if has_agent and one.has_audio and facts.size_bytes]
    if not places or (options.trust_timing and not may_turn):
        if may_turn:
            raise InputError("--agent auto goes by voices, and so needs files of audio")
        run.discard(VOICES)  # A run that was stopped may have left some.
        return found, options

    options = options.model_copy(update={"agent": None}) if may_turn else options
    load = call_loader(options, run.cache_dir)
    earlier_name = run.earlier_models.get(VOICES, {}).get("table", "")
    earlier = None if options.recompute else RunVoices.read(run.cache_dir, earlier_name)
    method = method_version(VadSettings.part_of(options), edition(), options.agent)
    voices = _run_voices(run, found.take(places), load, method, earlier)
    judged = judge_sides(voices.prints, voices.agents, may_turn)

    name = storage.fingerprint(voices.keys, may_turn)
    if name != earlier_name or not earlier:
        voices._replace(judged_agents=judged).write(run.cache_dir, name)
    if earlier and name != earlier_name:
        with suppress(InputError):  # The cache may be read-only.
            storage.remove(RunVoices.location(run.cache_dir, earlier_name))
    run.record.models[VOICES] = {"encoder": edition(), "table": name}
    for place, stated, heard in zip(places, voices.agents.tolist(), judged.tolist(), strict=True):
        if heard != stated:
            reading = replace(recordings[place].reading, heard_agent=heard)
            checked[place] = replace(recordings[place], reading=reading)
    return replace(found, entries=checked), options
