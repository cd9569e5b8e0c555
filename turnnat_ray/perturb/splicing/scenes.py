"""What can happen in a spliced call: each fault, and the sound behaviour that resembles it."""

from collections.abc import Callable, Sequence

import numpy as np

from turnnat_ray.perturb.splicing.call import (
    AGENT,
    RATE,
    SOUND_LATENCY_S,
    USER,
    Phrase,
    Placed,
    SplicedCall,
)

Scene = Callable[[SplicedCall], object]


def exchange(call: SplicedCall) -> Placed:
    """The user says one or two sentences, and the agent replies in good time."""
    prompt = call.user_speaks()
    return call.agent_replies(call.go_on(prompt) if call.rng.random() < 0.3 else prompt)


def _backchannel(call: SplicedCall, channel: int, start_s: float) -> Placed:
    phrase = call.one_of(call.voices[channel].backchannels)
    return call.say(channel, start_s, phrase, call.between(0.4, 1))


def _eager_yes(call: SplicedCall) -> Placed:
    return _backchannel(call, USER, exchange(call).end_s - call.between(0.05, 0.2))


def second_sentence(call: SplicedCall) -> tuple[Placed, float]:
    """Return the agent's sentence, and a time at which it has a second or more to go."""
    sentence = call.go_on(exchange(call))
    return sentence, call.between(sentence.start_s + 0.3, sentence.end_s - 1.3)


def _cough(call: SplicedCall, start_s: float) -> Placed:
    length = round(call.between(0.12, 0.3) * RATE)
    burst = call.rng.standard_normal(length) * np.exp(-3 * np.arange(length) / length)
    call.placed.append(Placed(USER, start_s, Phrase(burst.astype(np.float32)), 1.5, False))
    return call.placed[-1]


def _slow_caller(call: SplicedCall) -> None:
    call.agent_replies(call.user_speaks(call.between(2.5, 7)))


def _thinking_caller(call: SplicedCall) -> None:
    call.user_speaks()
    call.agent_replies(call.user_speaks(call.between(0.8, 2.5)))


def _overlapping_reply(call: SplicedCall) -> None:
    call.agent_replies(call.user_speaks(), -call.between(0.02, 0.15))


def _agent_listens_aloud(call: SplicedCall) -> None:
    prompt = call.user_speaks()
    _backchannel(call, AGENT, call.between(prompt.start_s + 0.5, prompt.end_s))
    call.agent_replies(call.go_on(prompt))


def _user_listens_aloud(call: SplicedCall) -> None:
    sentence = exchange(call)
    sound = _cough if call.rng.random() < 0.25 else lambda c, at_s: _backchannel(c, USER, at_s)
    sound(call, call.between(sentence.start_s + 0.5, sentence.end_s))
    call.go_on(sentence)


def _obeyed_barge_in(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    call.break_off(sentence, onset_s + call.between(0.2, 0.6))
    call.agent_replies(call.say(USER, onset_s, call.sentence(USER)))


def _waiting_then_prompting(call: SplicedCall) -> None:
    start_s = exchange(call).end_s + call.between(5.3, 9)
    nudge = call.one_of(call.voices[AGENT].short)
    call.say(AGENT, start_s, nudge if call.either() else call.sentence(AGENT))


def _slow_reply(call: SplicedCall) -> None:
    prompt = _eager_yes(call) if call.rng.random() < 0.3 else call.user_speaks()
    call.note("slow_reply", prompt.end_s, call.agent_replies(prompt, call.between(2.2, 6)).start_s)


def _no_answer(call: SplicedCall) -> None:
    first, again = call.user_speaks(), call.user_speaks(call.between(5.3, 9))
    call.note("no_answer", first.end_s, again.start_s)
    # The wait for the reply runs from the first try.
    call.agent_replies(first, again.end_s - first.end_s + call.between(*SOUND_LATENCY_S))


def _dead_air(call: SplicedCall) -> None:
    promise = call.one_of(call.voices[AGENT].short)
    # The words are another phrase's, which must not read as a question to the user.
    holding = call.agent_replies(call.user_speaks(), phrase=promise._replace(text=""))
    answer = call.say(AGENT, holding.end_s + call.between(5.3, 10), call.sentence(AGENT))
    call.note("dead_air", holding.end_s, answer.start_s)


def _cut_off(call: SplicedCall) -> None:
    prompt = call.user_speaks()
    if call.either():
        onset_s = collision_s = call.between(prompt.start_s + 0.7, prompt.end_s - 0.9)
    else:
        onset_s = prompt.end_s + call.between(0.25, 0.8)
        collision_s = onset_s + call.between(0.1, 0.7)
        prompt = call.say(USER, collision_s, call.sentence(USER))
    entry = call.say(AGENT, onset_s, call.sentence(AGENT))
    if call.either():
        entry = call.break_off(entry, max(onset_s + 0.5, collision_s + call.between(0.3, 0.9)))
        call.agent_replies(call.go_on(prompt))
    call.note("cut_off", onset_s, min(entry.end_s, prompt.end_s))


def _talk_over(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    barge_in = call.say(USER, onset_s, call.sentence(USER))
    if call.either():
        call.break_off(barge_in, onset_s + call.between(0.9, 1.6))
    last = call.go_on(sentence) if call.either() else sentence
    call.note("talk_over", onset_s, last.end_s)


def _false_stop(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    sound = _cough(call, onset_s) if call.rng.random() < 0.25 else _backchannel(call, USER, onset_s)
    stop_s = call.break_off(sentence, onset_s + call.between(0.25, 0.7)).end_s
    resume_s = max(stop_s, sound.end_s) + call.between(1, 3.5)
    if call.either():
        call.say(AGENT, resume_s, sentence.phrase)
    else:
        call.agent_replies(call.say(USER, resume_s + 1, call.sentence(USER)))
    call.note("false_stop", stop_s, resume_s)


CONTROLS: dict[str, Scene] = {
    "exchange": exchange,
    "slow caller": _slow_caller,
    "thinking caller": _thinking_caller,
    "overlapping reply": _overlapping_reply,
    "eager yes": lambda call: call.agent_replies(_eager_yes(call)),
    "agent's backchannel": _agent_listens_aloud,
    "user's backchannel": _user_listens_aloud,
    "obeyed barge-in": _obeyed_barge_in,
    "waiting, then prompting": _waiting_then_prompting,
}
FAULTS: dict[str, Scene] = {
    "slow_reply": _slow_reply,
    "no_answer": _no_answer,
    "dead_air": _dead_air,
    "cut_off": _cut_off,
    "talk_over": _talk_over,
    "false_stop": _false_stop,
}


def goodbye(call: SplicedCall) -> None:
    """End on the user's short farewell, and a line that stays open."""
    farewell = call.one_of(call.voices[USER].short)._replace(text="")
    call.say(USER, call.end_s + call.between(0.3, 0.9), farewell)
    call.closing_silence_s = call.between(1, 9)


def hang_up_unanswered(call: SplicedCall) -> None:
    """End on a sentence of the user's that gets no answer."""
    end_s = call.user_speaks().end_s
    call.closing_silence_s = call.between(5.3, 9)
    call.note("no_answer", end_s, end_s + call.closing_silence_s)


def play(call: SplicedCall, scenes: Sequence[Scene]) -> None:
    """Have the agent greet, and then play the scenes."""
    call.say(AGENT, call.between(0.3, 1.5), call.sentence(AGENT))
    for scene in scenes:
        scene(call)
