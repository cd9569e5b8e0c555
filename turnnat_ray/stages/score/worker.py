"""Scoring a recording or a pair: its speech, the model's NLL, the judgement, the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from turnnat_ray.corpus.recording import Entry, Recording, clips_of
from turnnat_ray.engine.work import Worker, reason_for
from turnnat_ray.errors import attempt
from turnnat_ray.io.tables import Row
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import load_model
from turnnat_ray.models.timing import load_timing_model
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.conversation import conversation_of
from turnnat_ray.scoring.dialog import FrameNll
from turnnat_ray.scoring.frames import BATCH_WINDOWS, frame_nlls
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.rows import ITEM, item_rows
from turnnat_ray.scoring.settings import TimingSettings
from turnnat_ray.scoring.wording import Wording
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech


@dataclass(frozen=True)
class ScoreWorker(Worker[Entry]):
    """For a model that needs only speech activity."""

    model: ModelInfo
    vad: VadSettings
    timing: TimingSettings
    rules: Rules
    with_frames: bool
    cache_dir: str | None
    wording: Wording

    schema = ITEM

    def setup(self) -> None:
        load_timing_model(self.model)
        self.wording.setup()

    def _row(self, entry: Entry, scored: Sequence[tuple[Speech, FrameNll]]) -> Row:
        row: Row = {name: [] for name in ITEM.names}
        clips, (speeches, nlls) = clips_of(entry), zip(*scored, strict=True)
        plain = list(map(partial(conversation_of, settings=self.timing), clips, speeches))
        worded = self.wording.worded(clips, plain, self.rules)
        for clip, conversation, nll in zip(clips, worded, nlls, strict=True):
            judged = judge(conversation, self.rules, nll)
            for name, rows in item_rows(clip.id, judged, self.with_frames).items():
                row[name] += rows
        return row

    def batch_length(self, payloads: Sequence[Entry]) -> int:
        # Beside decoding, the model's time is too little to give up timing each item alone.
        has_audio = any(clip.has_audio for entry in payloads for clip in clips_of(entry))
        return 1 if has_audio else BATCH_WINDOWS

    def _find_speech(self) -> Callable[[Recording], Speech]:
        return partial(find_speech, settings=self.vad, cache_dir=self.cache_dir)

    def _scored(self, clips: Sequence[Recording]) -> Sequence[tuple[Speech, FrameNll] | Exception]:
        found = [attempt(self._find_speech(), clip) for clip in clips]
        activities = [one.published_activity for one in found if isinstance(one, Speech)]
        nlls = iter(frame_nlls(load_timing_model(self.model), activities, self.rules.settings))
        return [(one, next(nlls)) if isinstance(one, Speech) else one for one in found]

    def process_all(self, payloads: Sequence[Entry]) -> Iterator[Row | str]:
        results = iter(self._scored([clip for entry in payloads for clip in clips_of(entry)]))
        for entry in payloads:
            scored: list[Any] = list(islice(results, len(clips_of(entry))))
            errors = [one for one in scored if isinstance(one, Exception)]
            try:
                yield reason_for(errors[0]) if errors else self._row(entry, scored)
            except Exception as error:
                yield reason_for(error)


@dataclass(frozen=True)
class AudioScoreWorker(ScoreWorker):
    """For models that hear audio: a shard's windows are batched across its recordings."""

    device: str
    batch_size: int
    decoding_map: Callable[..., Iterator[Any]]

    def batch_length(self, payloads: Sequence[Entry]) -> int:
        return len(payloads) if self.batch_size > 1 or self.device == "cuda" else 1

    def setup(self) -> None:
        load_model(self.model, self.device)
        self.wording.setup()

    def _scored(self, clips: Sequence[Recording]) -> Sequence[tuple[Speech, FrameNll] | Exception]:
        from turnnat_ray.scoring.audio_inference import audio_frame_nll

        return audio_frame_nll(
            load_model(self.model, self.device),
            clips,
            self._find_speech(),
            self.rules.settings,
            self.batch_size,
            self.decoding_map,
        )
