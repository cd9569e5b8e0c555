"""The word model as an end-of-turn detector: would someone come in after these words?"""

from functools import cached_property
from typing import Any

import numpy as np

from turnnat_ray.eot.context import Heard
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec
from turnnat_ray.eot.words import SpokenWords
from turnnat_ray.models.words.model import WordModel, read_word_model
from turnnat_ray.models.words.tokens import TokenTimeline
from turnnat_ray.timing.events import EventBoundaries
from turnnat_ray.timing.segments import Segments

REQUEST_COST_S = 0.003
# The user's last tokens, with any of the partner's between them.
RECENT_SPANS = 40


class WordsDetector:
    """Reads the user's last words, laid out as in the model's training."""

    context_s = 0.01

    def __init__(self, model: WordModel) -> None:
        self._model = model

    def score(self, heard: Heard) -> float:
        words = heard.words or ()
        last = max(index for index, word in enumerate(words) if word.is_user)
        recent = words[max(0, last - RECENT_SPANS) : last + 1]
        origin_s = min(word.start_s for word in recent)
        said = Segments.of(
            [
                (int(not w.is_user), w.start_s - origin_s, w.end_s - origin_s, w.text)
                for w in recent
            ],
            duration_s=recent[-1].end_s - origin_s + 1,
        )
        script = TokenTimeline(said.activity(), said, self._model.about.language)
        user, end_ms = np.zeros(1, np.int64), said.speech_ms(0)[-1:, 1]
        return float(
            self._model.entry_chance(script, EventBoundaries(user, end_ms, user, end_ms))[0]
        )


class WordsSpec(DetectorSpec):
    """The entry of `words` in the table of detectors."""

    reads_words = needs_words = True
    can_run_live = False

    @cached_property
    def _word_model(self) -> WordModel:
        return read_word_model(self.settings.word_model)

    def load(self, device: str) -> Detector:
        return WordsDetector(self._word_model)

    def about(self) -> dict[str, Any]:
        return self._word_model.describe()

    def why_it_lacks_points(self) -> str:
        reason = (
            "it could not get or read a recording's words, of which recordings.csv warns, or the "
            "user's last word has no time"
        )
        if self.settings.transcribe == "always":
            return reason
        return f"{reason}; `--transcribe always` gets words and their times"

    def why_unreadable(self, words: SpokenWords) -> str | None:
        script = TokenTimeline(words.activity, words.said, self._word_model.about.language)
        return self._word_model.why_unreadable(script, words.language)

    def request_cost_s(self) -> float:
        return REQUEST_COST_S
