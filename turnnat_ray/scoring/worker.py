"""Scoring a recording or a pair: its call, the model's NLL, the judgement and the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from turnnat_ray.call import Call, load_call
from turnnat_ray.corpus.recording import Entry, Recording, clips_of
from turnnat_ray.errors import InputError, attempt
from turnnat_ray.io.tables import Row
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import load_model
from turnnat_ray.models.timing import load_timing_model
from turnnat_ray.models.whisper.settings import WordSettings
from turnnat_ray.models.whisper.transcriber import (
    Transcriber,
    stated_language,
    why_not_transcribable,
)
from turnnat_ray.models.words.model import read_word_model
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.scoring.dialog_nll import FrameNll
from turnnat_ray.scoring.frames import BATCH_WINDOWS, frame_nlls
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.moments import quoted_segments
from turnnat_ray.scoring.rows import ITEM, item_rows
from turnnat_ray.scoring.settings import JudgingSettings, ScoreSettings
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.timing.norms import read_norms
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings
from turnnat_ray.work import Worker, reason_for


@dataclass(frozen=True)
class ScoreWorker(Worker[Entry]):
    """Scores with a model that needs only speech activity."""

    model: ModelInfo
    load: Callable[[Recording], Call]
    """`load_call`, with the run's settings."""
    rules: Rules
    with_frames: bool
    words: WordSettings
    transcriber: Transcriber | None

    schema = ITEM

    def setup(self) -> None:
        self._load_model()
        if self.transcriber:
            self.transcriber.setup()

    def _load_model(self) -> Any:
        return load_timing_model(self.model)

    def batch_length(self, payloads: Sequence[Entry]) -> int:
        # Batching saves little beside decoding, and alone each item has a time limit of its own.
        has_audio = any(clip.has_audio for entry in payloads for clip in clips_of(entry))
        return 1 if has_audio else BATCH_WINDOWS

    def _with_nll(self, clips: Sequence[Recording]) -> Sequence[tuple[Call, FrameNll] | Exception]:
        calls = [attempt(self.load, clip) for clip in clips]
        activities = [one.speech.published_activity for one in calls if isinstance(one, Call)]
        nlls = iter(frame_nlls(self._load_model(), activities, self.rules.settings))
        return [(one, next(nlls)) if isinstance(one, Call) else one for one in calls]

    def _with_words(self, clip: Recording, call: Call, lacks_words: bool) -> Call:
        """Give a call its language, and as many of Whisper's words as the settings ask for."""
        mode, language = self.words.transcribe, stated_language(clip, self.words.language)
        call = replace(call, language=language, may_quote=self.words.quotes)
        wants_all = mode == "always" or (mode == "missing" and lacks_words)
        wants_excerpts = mode == "findings" and not call.words
        if not self.transcriber or not (wants_all or wants_excerpts):
            return call
        if reason := why_not_transcribable(call.speech):
            warning = f"it was not transcribed, as {reason}"
            return replace(call, file_warnings=(*call.file_warnings, warning))

        around = None if wants_all else quoted_segments(analyse(call, self.rules))
        heard, language = self.transcriber.transcribe(clip, call.speech, around)
        words = heard if heard.texts else None
        if wants_all:
            return replace(call, words=words, is_transcribed=True, language=language)
        return replace(call, excerpts=words)

    def _row(self, entry: Entry, loaded: Sequence[tuple[Call, FrameNll]]) -> Row:
        row: Row = {name: [] for name in ITEM.names}
        # If one clip of a pair lacks words, both get Whisper's, so that only the edit differs.
        lacks_words = not all(call.words for call, _ in loaded)
        for clip, (call, nll) in zip(clips_of(entry), loaded, strict=True):
            judged = judge(self._with_words(clip, call, lacks_words), self.rules, nll)
            audio = clip.audio_reference() if self.words.quotes else None
            for name, rows in item_rows(clip.id, judged, self.with_frames, audio).items():
                row[name] += rows
        return row

    def process_all(self, payloads: Sequence[Entry]) -> Iterator[Row | str]:
        results = iter(self._with_nll([clip for entry in payloads for clip in clips_of(entry)]))
        for entry in payloads:
            loaded: list[Any] = list(islice(results, len(clips_of(entry))))
            errors = [one for one in loaded if isinstance(one, Exception)]
            try:
                yield reason_for(errors[0]) if errors else self._row(entry, loaded)
            except Exception as error:
                yield reason_for(error)


@dataclass(frozen=True)
class AudioScoreWorker(ScoreWorker):
    """Scores with a model that hears audio, batching a shard's windows across its recordings."""

    device: str
    batch_size: int
    decoding_map: Callable[..., Iterator[Any]]

    def _load_model(self) -> Any:
        return load_model(self.model, self.device)

    def batch_length(self, payloads: Sequence[Entry]) -> int:
        return len(payloads) if self.batch_size > 1 or self.device == "cuda" else 1

    def _with_nll(self, clips: Sequence[Recording]) -> Sequence[tuple[Call, FrameNll] | Exception]:
        from turnnat_ray.scoring.audio_inference import audio_frame_nll

        model, settings = self._load_model(), self.rules.settings
        return audio_frame_nll(
            model, clips, self.load, settings, self.batch_size, self.decoding_map
        )


# Batches gain little on a CPU, and without them its scores are the same to the last bit.
BATCH_SIZES = {"cpu": 1, "cuda": 16}


def rules_of(options: JudgingSettings) -> Rules:
    """Read the norms and the word model that the options name."""
    return Rules(
        ScoreSettings.part_of(options),
        read_norms(options.norms),
        options.nll_scale,
        FaultLimits.part_of(options),
        read_word_model(options.word_model),
    )


def require_audio(model: ModelInfo, entries: Sequence[Entry]) -> None:
    """Raise if the model hears audio and there is none."""
    have_audio = (clip.has_audio for entry in entries for clip in clips_of(entry))
    if model.sample_rate and not any(have_audio):
        raise InputError(f"{model.name} needs audio; only the timing model scores bare timing")


def call_loader(options: JudgingSettings, cache_dir: str | None) -> Callable[[Recording], Call]:
    """Return `load_call` with a run's settings."""
    return partial(
        load_call,
        vad=VadSettings.part_of(options),
        cache_dir=cache_dir,
        agent=options.agent,
        score_from_s=options.score_from,
        score_until_s=options.score_until,
        mono=MonoSettings.part_of(options),
    )


def make_worker(
    options: JudgingSettings,
    model: ModelInfo,
    rules: Rules,
    transcriber: Transcriber | None,
    device: str | None,
    cache_dir: str | None,
    decode: Callable[..., Iterator[Any]],
) -> ScoreWorker:
    """Return what scores entries. `device` is None if no model hears audio."""
    if transcriber and device:
        transcriber = replace(transcriber, cache_dir=cache_dir, keeps_words=options.quotes)
        transcriber = transcriber.on(device, options.device)
    load = call_loader(options, cache_dir)
    words = WordSettings.part_of(options)
    shared = model, load, rules, options.save_frame_scores, words, transcriber
    if model.sample_rate and device:
        return AudioScoreWorker(*shared, device, options.batch_size or BATCH_SIZES[device], decode)
    return ScoreWorker(*shared)
