"""Where a run's conversations get their words, and whether those may be quoted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.models.whisper.languages import stated_language
from turnnat_ray.models.whisper.settings import WordSettings
from turnnat_ray.models.whisper.transcriber import Transcriber, why_not_transcribable
from turnnat_ray.scoring.analysis import Analysis, Rules
from turnnat_ray.scoring.conversation import Conversation
from turnnat_ray.scoring.quotes import quoted_stretches


def _warned(conversation: Conversation, reason: str) -> Conversation:
    warnings = (*conversation.speech.warnings, f"it was not transcribed, as {reason}")
    return replace(conversation, speech=replace(conversation.speech, warnings=warnings))


@dataclass(frozen=True)
class Wording:
    """Applies `WordSettings` to conversations that have what their transcripts say."""

    settings: WordSettings
    transcriber: Transcriber | None = None
    """None if the settings need none."""

    def setup(self) -> None:
        """Load Whisper if it is needed."""
        if self.transcriber:
            self.transcriber.setup()

    def _with_whispers(self, clip: Recording, conversation: Conversation) -> Conversation:
        assert self.transcriber
        words, language = self.transcriber.transcribe(clip, conversation.speech)
        own = words if words.texts else None
        return replace(conversation, words=own, is_transcribed=True, language=language)

    def _with_excerpts(
        self, clip: Recording, conversation: Conversation, rules: Rules
    ) -> Conversation:
        assert self.transcriber
        around = quoted_stretches(Analysis(conversation, rules))
        words = self.transcriber.transcribe(clip, conversation.speech, around).words
        return replace(conversation, excerpts=words if words.texts else None)

    def worded(
        self, clips: Sequence[Recording], conversations: Sequence[Conversation], rules: Rules
    ) -> list[Conversation]:
        """Take one recording, or both clips of a pair.

        If either of those lacks a transcript both get Whisper's words, so that they differ by the
        edit alone.
        """
        mode, worded = self.settings.transcribe, []
        lacks_words = not all(one.words for one in conversations)
        for clip, one in zip(clips, conversations, strict=True):
            language = stated_language(clip, self.settings.language)
            one = replace(one, language=language, may_quote=self.settings.quotes)
            wants_all = mode == "always" or (mode == "missing" and lacks_words)
            wants_excerpts = mode == "findings" and not one.words
            if (wants_all or wants_excerpts) and (reason := why_not_transcribable(one.speech)):
                one = _warned(one, reason)
            elif wants_all:
                one = self._with_whispers(clip, one)
            elif wants_excerpts:
                one = self._with_excerpts(clip, one, rules)
            worded.append(one)
        return worded
