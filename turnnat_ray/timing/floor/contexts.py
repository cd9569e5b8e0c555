"""What a chance follows, in a few fixed phrases, so that faults can be counted by their setting."""

from turnnat_ray.timing.floor import english
from turnnat_ray.timing.floor.chances import Chance, ChanceKind
from turnnat_ray.timing.floor.evidence import AgentCall
from turnnat_ray.timing.turns import BRIEF_MS

LONG_TURN_MS = 8000
EARLY_IN_SPEECH_MS = 1500
_AT_AGENTS_START = (ChanceKind.PAUSE, ChanceKind.BOTH_START)
_IN_AGENTS_SPEECH = (ChanceKind.BARGE_IN, ChanceKind.BACKCHANNEL)


def what_it_follows(call: AgentCall, chance: Chance) -> str:
    """Return what the agent had asked for or, failing that, how the talk before a chance went."""
    agents, users = (one.latest(chance.start_ms + 1) for one in (call.agent, call.user))
    if chance.kind in _IN_AGENTS_SPEECH and agents:
        is_early = chance.start_ms - agents.start_ms <= EARLY_IN_SPEECH_MS
        return "the first words of a sentence of the agent's" if is_early else ""
    if agents and chance.kind in _AT_AGENTS_START and not chance.is_silence:
        users = call.user.latest(agents.start_ms + 1)
    if chance.kind is ChanceKind.GREETING or users is None:
        return ""
    if chance.kind is ChanceKind.OWN_TURN and english.asks_for_time(call.text(agents)):
        return "a request to wait"
    said = call.passage(users)
    question = call.agent.latest(said.start_ms)
    if question and (asked := english.what_is_asked_for(call.text(call.passage(question)))):
        return f"the request for {asked}"
    if question and question.end_ms > said.start_ms:
        return "an interruption by the user"
    if said.length_ms <= BRIEF_MS:
        return "a very short turn of the user's"
    return "a long turn of the user's" if said.length_ms >= LONG_TURN_MS else ""
