"""The step that scores every entry: its worker, its pool and its items."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from turnnat_ray.corpus.manifest import item_id
from turnnat_ray.corpus.recording import Entry, clips_of
from turnnat_ray.corpus.transcripts import change_mark, labels_version
from turnnat_ray.engine.devices import POOLS, choose_device, decoding_map
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.info import CPU_COSTS, ModelInfo
from turnnat_ray.models.whisper.heap import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.languages import stated_language
from turnnat_ray.models.whisper.settings import WordSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.models.words.model import read_word_model
from turnnat_ray.report.html.excerpts import Excerpts
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.conversation import cells_read
from turnnat_ray.scoring.settings import OutputSettings, ScoreSettings, TimingSettings
from turnnat_ray.scoring.wording import Wording
from turnnat_ray.stages import costs
from turnnat_ray.stages.planning import method_version
from turnnat_ray.stages.score.options import JudgingSettings, ScoringOptions
from turnnat_ray.stages.score.worker import AudioScoreWorker, ScoreWorker
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.norms import read_norms
from turnnat_ray.vad.settings import VadSettings

# Batches gain little on a CPU, and without them its scores are the same to the last bit.
BATCH_SIZES = {"cpu": 1, "cuda": 16}
# Shards without quotes are kept apart, so that an earlier run's with quotes can be removed.
STEP, UNQUOTED_STEP = "score", "score-unquoted"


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
    vad, timing = VadSettings.part_of(options), TimingSettings.part_of(options)
    wording = Wording(WordSettings.part_of(options), transcriber)
    shared = model, vad, timing, rules, options.save_frame_scores, cache_dir, wording
    if model.sample_rate and device:
        return AudioScoreWorker(*shared, device, options.batch_size or BATCH_SIZES[device], decode)
    return ScoreWorker(*shared)


def score_entries(
    run: Run,
    entries: Sequence[Entry],
    model: ModelInfo,
    rules: Rules,
    transcriber: Transcriber | None,
    options: ScoringOptions,
) -> Results:
    """Return one `ITEM` row per entry that did not fail."""
    vad, timing = VadSettings.part_of(options), TimingSettings.part_of(options)
    require_audio(model, entries)
    device = choose_device(run, options) if model.sample_rate or transcriber else None
    pool = POOLS[device] if device else None
    if transcriber and pool:
        pool = replace(pool, environment=WORKER_ENVIRONMENT)
    decode = decoding_map(run, device or "cpu")
    worker = make_worker(options, model, rules, transcriber, device, run.cache_dir, decode)
    model_rate = CPU_COSTS[model.backbone] + (costs.WHISPER if transcriber else 0)
    model_rate = 0 if device == "cuda" else model_rate

    settings = vad, rules.settings, rules.limits, OutputSettings.part_of(options), rules.norms
    words = options.transcribe, options.quotes, transcriber and transcriber.model.version
    roles = timing.model_dump(exclude={"norms", "word_model"})
    method = method_version(model.version(), rules.word_model.sha256, roles, *settings, words)
    items = []
    for entry in entries:
        clips = clips_of(entry)
        inputs = [
            (
                clip.id,
                clip.version(),
                labels_version(clip),
                cells_read(clip),
                stated_language(clip, options.language),
            )
            for clip in clips
        ]
        cost_s = sum(costs.recording_cost_s(clip, model_rate) for clip in clips)
        fingerprint = storage.fingerprint(method, inputs)
        items.append(Item(item_id(entry), fingerprint, cost_s, entry, change_mark(*clips)))
    if not options.quotes:
        run.discard(STEP)
        Excerpts(run.folder).remove_unused()
    return run.map(STEP if options.quotes else UNQUOTED_STEP, items, worker, pool)
