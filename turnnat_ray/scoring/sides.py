"""Checking a run's sides: its calls' voice prints, their table in the cache, and the verdicts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.call import Basis, Call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import NO_AGENT, SWAPPED_SIDES
from turnnat_ray.errors import InputError, attempt
from turnnat_ray.io import storage
from turnnat_ray.io.cache_folder import write_entry
from turnnat_ray.io.documents import npz_bytes, parse_npz
from turnnat_ray.io.tables import Row
from turnnat_ray.timing.activity import speaks_alone
from turnnat_ray.voices.changes import MIN_VOICE_FRAMES
from turnnat_ray.voices.encoder import N_DIMENSIONS
from turnnat_ray.voices.prints import print_of, unit
from turnnat_ray.voices.sides import count_votes, recurring_side, witnesses_among

VOICES = "voices"
"""The name of the step, of its entry in `run.json`, and of its folder in the cache."""
PRINTS_ROW = pa.schema({"agent": pa.int64(), "prints": pa.list_(pa.float32())})
"""The prints are channel 0's and then channel 1's. They are missing if the call did not load."""
UNDECIDED = (
    "--agent auto cannot tell which voice is the agent's, as that takes several calls with one "
    "agent and different callers; add --speakers caller,agent in the order that most calls have"
)


def prints_row(recording: Recording, load: Callable[[Recording], Call]) -> Row:
    """Return a recording's `PRINTS_ROW`. What is wrong with it is for scoring to report."""
    if isinstance(call := attempt(load, recording), Exception):
        return {"agent": NO_AGENT, "prints": None}
    speech, prints = call.speech, np.zeros((2, N_DIMENSIONS), np.float32)
    for channel, alone in enumerate(speaks_alone(speech.activity)):
        if speech.profile and alone.sum() >= MIN_VOICE_FRAMES and not call.lacks(Basis.EDGES):
            prints[channel] = unit(print_of(speech.profile.prints[channel], alone))
    agent = NO_AGENT if call.agent is None else call.agent
    return {"agent": agent, "prints": prints.ravel().tolist()}


class RunVoices(NamedTuple):
    """The voices of a run's calls. The cache keeps them, for the next run and for `compare`."""

    keys: Sequence[str]
    """What each call's prints depend on."""
    prints: Floats
    """[calls, channels, dimensions]."""
    agents: Ints
    """Each agent's channel, as it was stated."""
    judged_agents: Ints
    """The same as the call was judged."""

    @staticmethod
    def location(cache_dir: str, name: str) -> str:
        """Return where the cache keeps the table of this name."""
        return storage.join(cache_dir, VOICES, f"{storage.safe_name(name)}.npz")

    @classmethod
    def read(cls, cache_dir: str, name: str) -> "RunVoices | None":
        """Return a stored table, if this cache has it."""
        with suppress(InputError, ValueError):
            stored = parse_npz(storage.read_bytes(cls.location(cache_dir, name)), cls._fields)
            keys, prints, *agents = stored.values()
            return cls(keys.astype(str).tolist(), prints.astype(np.float32), *agents)
        return None

    def write(self, cache_dir: str, name: str) -> None:
        """Store the table, unless the cache is read-only."""
        small = {"keys": np.array(self.keys, bytes), "prints": self.prints.astype(np.float16)}
        write_entry(cache_dir, self.location(cache_dir, name), npz_bytes(**self._asdict() | small))

    def witnesses(self) -> Floats:
        """Return the user's and the agent's prints in some of the calls that were judged."""
        return witnesses_among(by_role(self.prints, self.judged_agents))


def by_role(prints: Floats, agents: Ints) -> Floats:
    """Put the user's print before the agent's, and leave out the calls that have no agent."""
    return np.where(agents[:, None, None] == 0, prints[:, ::-1], prints)[agents >= 0]


def _check_stated_agents(prints: Floats, agents: Ints, may_turn: bool) -> Ints:
    """Withhold or turn the calls whose stated agents the others contradict."""
    places, roles, judged = np.flatnonzero(agents >= 0), by_role(prints, agents), agents.copy()
    votes = count_votes(roles, witnesses_among(roles))
    turned = places[votes.are_outvoted & may_turn]
    judged[places[votes.are_swapped]] = SWAPPED_SIDES
    judged[turned] = 1 - agents[turned]
    return judged


def judge_sides(prints: Floats, agents: Ints, may_turn: bool) -> Ints:
    """Return each agent's channel by the voices, or `SWAPPED_SIDES` for a call to be withheld.

    `may_turn` is `--agent auto`. It also finds the agent of calls that state none.
    """
    is_unstated = (agents == NO_AGENT) & may_turn
    if is_unstated.all():
        judged = _check_stated_agents(prints, np.ones_like(agents), may_turn)
        if (side := recurring_side(by_role(prints, judged))) is None:
            raise InputError(UNDECIDED)
        return np.where((judged < 0) | (side == 1), judged, 1 - judged)
    judged = _check_stated_agents(prints, agents, may_turn)
    votes = count_votes(prints[is_unstated], witnesses_among(by_role(prints, judged)))
    channels = np.where(votes.straight > votes.crossed, 1, 0)
    judged[is_unstated] = np.where(votes.straight == votes.crossed, NO_AGENT, channels)
    return judged
