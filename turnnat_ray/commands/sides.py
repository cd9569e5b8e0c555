"""The step before `score` that sets the calls' voices against each other, to find swapped sides."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from turnnat_ray.call import Call, call_version
from turnnat_ray.commands.options.judging import ScoringOptions
from turnnat_ray.commands.planning import method_version, recording_items
from turnnat_ray.corpus.recording import Entry, Recording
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


def _can_be_heard(recording: Recording) -> bool:
    # A pipe can be read only once.
    return recording.has_audio and not any(map(storage.is_pipe, recording.paths))


def _run_voices(
    run: Run,
    recordings: Sequence[Recording],
    load: Callable[[Recording], Call],
    method: str,
    earlier: RunVoices | None,
) -> RunVoices:
    """Take each call's prints from the earlier run's table, or else from a worker."""
    worker = FunctionWorker[Recording](partial(prints_row, load=load), PRINTS_ROW)
    items = recording_items(recordings, method + worker.code_fingerprint(), call_version)
    keys = [item.fingerprint + item.change_mark for item in items]
    prints, agents = (
        np.zeros((len(keys), 2, N_DIMENSIONS), np.float16),
        np.full(len(keys), NO_AGENT),
    )
    known = {key: place for place, key in enumerate(earlier.keys)} if earlier else {}
    places = np.array([known.get(key, -1) for key in keys])
    if earlier:
        prints[places >= 0] = earlier.prints[places[places >= 0]]
        agents[places >= 0] = earlier.agents[places[places >= 0]]
    missing = np.flatnonzero(places < 0).tolist()
    unheard = set(missing)
    with run.temporary_step(VOICES):  # Prints must not stay in a folder that people share.
        for number, row in run.map(VOICES, [items[n] for n in missing], worker).rows(
            PRINTS_ROW.names
        ):
            if row["prints"]:
                unheard.remove(place := missing[number])
                prints[place], agents[place] = np.reshape(row["prints"], (2, -1)), row["agent"]
    keys = ["" if place in unheard else key for place, key in enumerate(keys)]
    return RunVoices(keys, prints.astype(np.float32), agents, agents)


def with_checked_sides(
    run: Run, entries: Sequence[Entry], options: ScoringOptions
) -> tuple[Sequence[Entry], ScoringOptions]:
    """Note in each recording whose voices contradict its stated sides what they show.

    Also return the options to score with, in which `--agent auto` is settled.
    """
    if len(recordings := [one for one in entries if isinstance(one, Recording)]) < len(entries):
        return entries, options
    may_turn, checked = options.agent == AUTO, list(recordings)
    has_agent = AGENT in with_agent(stated_speakers(recordings, options.agent)[0], options.agent)
    places = [n for n, one in enumerate(recordings) if has_agent and _can_be_heard(one)]
    if not places or (options.trust_timing and not may_turn):
        if may_turn:
            raise InputError("--agent auto goes by voices, and so needs files of audio")
        run.discard(VOICES)  # A run that was stopped may have left some.
        return entries, options

    options = options.model_copy(update={"agent": None}) if may_turn else options
    load = call_loader(options, run.cache_dir)
    earlier_name = run.earlier_models.get(VOICES, {}).get("table", "")
    earlier = None if options.recompute else RunVoices.read(run.cache_dir, earlier_name)
    method = method_version(VadSettings.part_of(options), edition(), options.agent)
    voices = _run_voices(run, [recordings[n] for n in places], load, method, earlier)
    judged = judge_sides(voices.prints, voices.agents, may_turn)

    name = storage.fingerprint(voices.keys, may_turn)
    if name != earlier_name or not earlier:
        voices._replace(judged_agents=judged).write(run.cache_dir, name)
    run.record.models[VOICES] = {"encoder": edition(), "table": name}
    for place, stated, heard in zip(places, voices.agents.tolist(), judged.tolist(), strict=True):
        if heard != stated:
            reading = replace(recordings[place].reading, heard_agent=heard)
            checked[place] = replace(recordings[place], reading=reading)
    return checked, options
