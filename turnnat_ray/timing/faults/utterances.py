"""What an utterance is and how it ends, by the best evidence: words, then sound, then timing."""

from turnnat_ray.timing.faults import endings, phrases
from turnnat_ray.timing.faults.evidence import CUT_WITHIN_DB, Evidence
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Span
from turnnat_ray.timing.words import words

AGENT_BACKCHANNEL_MS = 600
MIN_ABANDONED_MS, ABANDONED_WITHIN_DB = 450, 9
"""A crisp "okay" ends fast too, but further below the usual level than speech that is stopped."""
SURE_BACKCHANNEL_MS, USER_BACKCHANNEL_MS = 600, 800
"""Between these, the user's sound may be either, so the agent may stop for it or talk on."""
OVERRULING_WITHIN_DB = 6
"""Where the words could end a sentence, only a stop at nearly full level shows that they do not."""
ECHO_MS = 500
MIN_SENTENCE_WORDS = 2
"""A lone "and" or "the" is as often a murmur that was misheard."""


def bids_for_floor(call: Evidence, said: Span) -> bool:
    """Tell the user's barge-in from a backchannel."""
    if call.is_assent(said):
        return False
    return said.length_ms > USER_BACKCHANNEL_MS or phrases.is_protest(call.text(said))


def unheard_halts(call: Evidence) -> list[tuple[Span, str]]:
    """Return each "stop" of the user's that was too brief or faint to count as speech."""
    if not call.words:
        return []
    return [
        (span, text)
        for span, text in call.sayings[1 - call.agent_channel].unheard.items()
        if phrases.is_bare_halt(text)
        # Or it is the echo of the agent's own "please wait".
        and set(words(text)).isdisjoint(
            words(call.words.text_in(call.agent_channel, span.start_ms - ECHO_MS, span.end_ms))
        )
    ]


def is_users_backchannel(call: Evidence, said: Span) -> bool:
    """Tell whether the user's sound is surely no reason to stop."""
    is_brief = said.length_ms <= SURE_BACKCHANNEL_MS or call.is_assent(said)
    return is_brief and not bids_for_floor(call, said)


def is_agents_backchannel(call: Evidence, said: Span) -> bool:
    """Tell whether the agent only shows that it listens."""
    if call.is_assent(said):
        return True
    if phrases.says_something(call.text(said)) or said.length_ms > AGENT_BACKCHANNEL_MS:
        return False
    return said.length_ms < MIN_ABANDONED_MS or not call.ends_abruptly(said, ABANDONED_WITHIN_DB)


def breaks_off(call: Evidence, said: Span) -> bool | None:
    """Tell the agent's stop in mid-sentence from a sentence's end; None if nothing shows it."""
    text, again = call.saying(said).ending, call.agent.following(said.start_ms)
    if endings.is_unfinished(text):
        return True
    if phrases.is_farewell(call.text(said)):
        return False
    if again and not call.is_assent(said) and phrases.restarts(text, call.text(again)):
        return True
    if endings.is_finished(text):
        return False
    if not text:
        return call.ends_abruptly(said)
    # A recogniser may put a full stop after anything, so the sound can overrule it.
    within_db = CUT_WITHIN_DB if endings.seldom_ends_so(text) else OVERRULING_WITHIN_DB
    is_abrupt = call.ends_abruptly(said, within_db)
    return bool(is_abrupt or not endings.ends_sentence(text)) if call.is_punctuated else is_abrupt


def is_left_unfinished(call: Evidence, said: Span) -> bool:
    """Tell whether the user's words stop in mid-sentence, be there an "um" after them."""
    earlier = call.user.latest(said.start_ms)
    while earlier and said.start_ms - earlier.end_ms <= SENTENCE_PAUSE_MS:
        said = said._replace(start_ms=earlier.start_ms)
        earlier = call.user.latest(said.start_ms)
    text = call.saying(said).ending
    return endings.count_words(text) >= MIN_SENTENCE_WORDS and endings.is_unfinished(text)
