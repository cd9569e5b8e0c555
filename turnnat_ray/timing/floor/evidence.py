"""A call with a voice agent, and the questions that its timing, sound and words can answer.

Each answer takes the best evidence that there is: words, then sound, then timing alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from turnnat_ray.timing.floor import english
from turnnat_ray.timing.floor.aligned import AlignedWords, SpokenText
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.timing.floor.sound import Sound
from turnnat_ray.timing.logged.joined import JoinedLog
from turnnat_ray.timing.logged.stages import UNEXPLAINED
from turnnat_ray.timing.segments import Segment, Segments
from turnnat_ray.timing.turns import Floor, Utterances
from turnnat_ray.timing.words import ends_sentence, words

SURELY_CHOPPED, LIKELY_CHOPPED, MAYBE_CHOPPED = 0.95, 0.6, 0.1
"""Most ends are natural ones. So the less else points to a cut, the surer the sound must be."""
PUNCTUATED_SHARE = 0.5
MAX_MURMUR_MS, PER_FURTHER_WORD_MS = 3000, 1000
"""Nobody draws out a word for longer. A recogniser has then written "Okay." for something else."""
MIN_ABANDONED_MS, AGENT_BACKCHANNEL_MS = 450, 600
SURE_BACKCHANNEL_MS, USER_BACKCHANNEL_MS = 600, 800
"""Between these, the user's sound may be either, so the agent may stop for it or talk on."""
ECHO_MS = 500
MIN_SENTENCE_WORDS = 2
"""A lone "and" or "the" is as often a murmur that was misheard."""


@dataclass(frozen=True)
class AgentCall:
    """The speech of a voice agent and its user, with its sound and words where those are known."""

    floor: Floor
    agent_channel: int
    end_ms: int
    limits: FaultLimits = field(default_factory=FaultLimits)
    sounds: Sequence[Sound] | None = None
    """By channel. None without audio that has each voice on a channel of its own."""
    words: Segments | None = None
    language: str | None = None
    hears_both: bool = True
    """False for mono audio, which hides whoever speaks under the other."""
    is_cut_short: bool = False
    """Whether the call goes on after `end_ms`, so that its last silence is no hang-up."""
    log: JoinedLog | None = None
    _known_texts: dict[Segment, SpokenText] = field(default_factory=dict, init=False, compare=False)

    @property
    def agent(self) -> Utterances:
        return self.floor.speakers[self.agent_channel]

    @property
    def user(self) -> Utterances:
        return self.floor.speakers[1 - self.agent_channel]

    @cached_property
    def unread_channels(self) -> list[int]:
        """The speakers whose words decide nothing, as they are not English."""
        if not self.words:
            return []
        spoken = [words(self.words.text_in(c, 0, self.end_ms)) for c in (0, 1)]
        is_foreign = len(stated := self.language or "") == 2 and stated != "en"
        return [
            c
            for c in (0, 1)
            if spoken[c] and (is_foreign or not english.speaks_english(spoken[c], spoken[1 - c]))
        ]

    @cached_property
    def aligned_words(self) -> tuple[AlignedWords, ...]:
        """Each channel's words, which are empty without an English transcript."""
        return tuple(
            AlignedWords.of(self.words, c, own.utterances)
            if self.words and c not in self.unread_channels
            else AlignedWords()
            for c, own in enumerate(self.floor.speakers)
        )

    def spoken(self, span: Segment) -> SpokenText:
        """Return the words of an utterance, or of several in a row."""
        if (found := self._known_texts.get(span)) is None:
            found = self._known_texts[span] = self.aligned_words[span.channel].within(span)
        return found

    def text(self, span: Segment | None) -> str:
        """Return what is said in a span; nothing without an English transcript."""
        return self.spoken(span).text if span and self.words else ""

    def passage(self, said: Segment) -> Segment:
        """Return an utterance with those that lead up to it without a pause between sentences."""
        return said._replace(start_ms=self.floor.speakers[said.channel].passage_of(said).start_ms)

    def passage_from(self, said: Segment) -> Segment:
        """Return an utterance with those that follow it without a pause between sentences."""
        return said._replace(end_ms=self.floor.speakers[said.channel].passage_of(said).end_ms)

    def core(self, said: Segment) -> Segment:
        """Return an utterance without any faint lead-in or fading tail."""
        return self.sounds[said.channel].core(said) if self.sounds else said

    def next_speech_ms(self, time_ms: int) -> int:
        """Return when either next starts to speak, from a time on, or else the call's end."""
        following = (own.following(time_ms - 1) for own in self.floor.speakers)
        return min((one.start_ms for one in following if one), default=self.end_ms)

    def is_at_work(self, start_ms: int, end_ms: int) -> bool:
        """Tell whether the agent's log shows it preparing its words for most of a silence."""
        work = self.log.work_in(start_ms, end_ms) if self.log else None
        return work is not None and 2 * work.parts_ms[UNEXPLAINED] < work.length_ms

    def chopped(self, said: Segment) -> float:
        """Return how much an utterance sounds chopped off, from 0 to 1; 0 without audio."""
        return self.sounds[said.channel].chopped(said) if self.sounds else 0

    def is_assent(self, span: Segment) -> bool:
        """Tell whether words show that all of a span is a listener's murmur."""
        text, is_whole, _ = self.spoken(span)
        longest_ms = MAX_MURMUR_MS + PER_FURTHER_WORD_MS * (len(text.split()) - 1)
        is_believable = not self.sounds or span.length_ms <= longest_ms
        return is_whole and english.is_assent(text) and is_believable

    def bids_for_floor(self, said: Segment) -> bool:
        """Tell the user's barge-in from a backchannel."""
        if self.is_assent(said):
            return False
        return said.length_ms > USER_BACKCHANNEL_MS or english.is_protest(self.text(said))

    def is_users_backchannel(self, said: Segment) -> bool:
        """Tell whether the user's sound is surely no reason to stop."""
        is_brief = said.length_ms <= SURE_BACKCHANNEL_MS or self.is_assent(said)
        return is_brief and not self.bids_for_floor(said)

    def is_agents_backchannel(self, said: Segment) -> bool:
        """Tell whether the agent only shows that it listens."""
        if self.is_assent(said):
            return True
        if english.says_something(self.text(said)) or said.length_ms > AGENT_BACKCHANNEL_MS:
            return False
        # A crisp "okay" ends fast too, but it is shorter than a sentence that is given up.
        is_long = said.length_ms >= MIN_ABANDONED_MS
        return self.chopped(said) < (LIKELY_CHOPPED if is_long else SURELY_CHOPPED)

    @cached_property
    def unheard_halts(self) -> dict[Segment, str]:
        """Each "stop" of the user's that was too brief or faint to count as speech."""
        if not (transcript := self.words):
            return {}
        return {
            span: text
            for span, text in self.aligned_words[1 - self.agent_channel].unheard.items()
            if english.is_bare_halt(text)
            # Or it is the echo of the agent's own "please wait".
            and set(words(text)).isdisjoint(
                words(transcript.text_in(self.agent_channel, span.start_ms - ECHO_MS, span.end_ms))
            )
        }

    @cached_property
    def _is_punctuated(self) -> bool:
        """Whether the transcript marks where the agent's sentences end."""
        texts = list(filter(None, (self.spoken(said).ending for said in self.agent.utterances)))
        return bool(texts) and sum(map(ends_sentence, texts)) >= PUNCTUATED_SHARE * len(texts)

    def breaks_off(self, said: Segment, least_chopped: float = SURELY_CHOPPED) -> bool | None:
        """Tell the agent's stop in mid-sentence from a sentence's end; None if nothing shows it.

        `least_chopped` is how chopped it must sound, which is less if there was a cause to stop.
        """
        text, again = self.spoken(said).ending, self.agent.following(said.start_ms)
        if not text:
            return self.chopped(said) >= least_chopped if self.sounds else None
        if english.is_unfinished(text):
            return True
        if english.is_farewell(text):
            return False
        if not self.is_assent(said) and english.restarts(text, self.text(again)):
            return True
        # A recogniser may add or drop a full stop, and may complete a question. So the sound can
        # overrule the words, but the more they look like an ending, the surer it must be.
        is_uncaused = least_chopped >= SURELY_CHOPPED
        if english.is_finished(text):
            return not is_uncaused and self.chopped(said) >= SURELY_CHOPPED
        if not english.seldom_ends_so(text):
            least_chopped = max(least_chopped, LIKELY_CHOPPED)
        if self.chopped(said) >= least_chopped:
            return True
        if self._is_punctuated and not ends_sentence(text):
            return not (self.sounds and is_uncaused and self.chopped(said) < MAYBE_CHOPPED)
        return False if self.sounds or self._is_punctuated else None

    def is_left_unfinished(self, said: Segment) -> bool:
        """Tell whether the user's words stop in mid-sentence, be there an "um" after them."""
        if not self.words:
            return False
        passage = self.passage(said)
        if english.count_words(text := self.spoken(passage).ending) < MIN_SENTENCE_WORDS:
            return False
        question = self.agent.latest(passage.start_ms)
        if question and english.asks_for_phone_number(self.text(question)):
            answer = passage._replace(start_ms=question.start_ms)
            if english.is_half_a_phone_number(self.spoken(answer).ending):
                return True
        return english.is_unfinished(text)
