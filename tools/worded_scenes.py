"""Scenes that timing cannot judge, as they turn on what is said. They need scripted voices."""

from turnnat_ray.perturb.splicing.call import AGENT, USER, Phrase, Placed, SplicedCall
from turnnat_ray.perturb.splicing.scenes import Scene, exchange, second_sentence


def _user_says(call: SplicedCall, start_s: float, phrases: list[Phrase]) -> Placed:
    return call.say(USER, start_s, call.one_of(phrases))


def _turn_ending_on(call: SplicedCall, phrases: list[Phrase]) -> Placed:
    if call.either():
        call.user_speaks()
    return _user_says(call, call.end_s + call.between(0.4, 0.7), phrases)


def _ignored_stop(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    _user_says(call, onset_s, call.voices[USER].protests)
    call.note("talk_over", onset_s, sentence.end_s)


def _stop_before_next_sentence(call: SplicedCall) -> None:
    sentence = exchange(call)
    stop = _user_says(call, sentence.end_s - call.between(0.4, 0.8), call.voices[USER].protests)
    call.note("talk_over", stop.start_s, call.go_on(sentence).end_s)


def _stop_for_long_okay(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    okay = _user_says(call, onset_s, call.voices[USER].drawn_out)
    stop_s = call.break_off(sentence, onset_s + call.between(0.25, 0.7)).end_s
    resume_s = okay.end_s + call.between(0.9, 1.8)
    call.say(AGENT, resume_s, sentence.phrase if call.either() else call.sentence(AGENT))
    call.note("false_stop", stop_s, resume_s)


def _back_too_soon(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    barge_in = call.say(USER, onset_s, call.sentence(USER))
    stop_s = call.break_off(sentence, onset_s + call.between(0.25, 0.6)).end_s
    again = call.say(AGENT, stop_s + call.between(0.4, 0.75), sentence.phrase)
    call.note("cut_off", again.start_s, min(again.end_s, barge_in.end_s))


def _reply_to_unfinished(call: SplicedCall) -> None:
    prompt = _turn_ending_on(call, call.voices[USER].unfinished)
    call.note("cut_off", prompt.end_s, call.agent_replies(prompt, call.between(0.4, 3.5)).start_s)


def _slow_reply_to_finished(call: SplicedCall) -> None:
    prompt = _turn_ending_on(call, call.voices[USER].finished)
    call.note("slow_reply", prompt.end_s, call.agent_replies(prompt, call.between(2.2, 4)).start_s)


def _obeyed_stop(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    _user_says(call, onset_s, call.voices[USER].protests)
    call.break_off(sentence, onset_s + call.between(0.25, 0.7))
    call.agent_replies(call.user_speaks(call.between(1, 2.5)))


def _long_okay_talked_through(call: SplicedCall) -> None:
    sentence, onset_s = second_sentence(call)
    _user_says(call, onset_s, call.voices[USER].drawn_out)
    call.go_on(sentence)


def _okay_as_sentence_ends(call: SplicedCall) -> None:
    _user_says(call, exchange(call).end_s - call.between(0.4, 0.9), call.voices[USER].backchannels)
    call.agent_replies(call.user_speaks(call.between(1, 3)))


def _trailing_off(call: SplicedCall) -> None:
    call.agent_replies(_turn_ending_on(call, call.voices[USER].unfinished), call.between(4.5, 8))


def _murmur_in_the_pause(call: SplicedCall) -> None:
    prompt = _turn_ending_on(call, call.voices[USER].unfinished)
    murmur = call.one_of(call.voices[AGENT].backchannels)
    call.say(AGENT, prompt.end_s + call.between(0.4, 2.8), murmur)
    call.agent_replies(call.user_speaks())


def _reply_to_finished(call: SplicedCall) -> None:
    call.agent_replies(_turn_ending_on(call, call.voices[USER].finished))


CONTROLS: dict[str, Scene] = {
    "obeyed stop": _obeyed_stop,
    "long okay, talked through": _long_okay_talked_through,
    "okay as a sentence ends": _okay_as_sentence_ends,
    "trailing off": _trailing_off,
    "murmur in the pause": _murmur_in_the_pause,
    "reply to a look-alike": _reply_to_finished,
}
FAULTS: dict[str, Scene] = {
    "ignored stop": _ignored_stop,
    "stop, then the next sentence": _stop_before_next_sentence,
    "stop for a long okay": _stop_for_long_okay,
    "yields, and is back too soon": _back_too_soon,
    "reply to an unfinished one": _reply_to_unfinished,
    "slow reply to a look-alike": _slow_reply_to_finished,
}
