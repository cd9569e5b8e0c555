"""Running the model over a scoring run's recordings or pairs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import item_id
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.engine.devices import POOLS, choose_device, map_on_cpus
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Row, Worker, reason_for
from turnnat_ray.errors import InputError
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import load_model
from turnnat_ray.stages.items import AUDIO_COST, activity_cost_s, method_version
from turnnat_ray.stages.options.score import ScoringOptions
from turnnat_ray.stages.score_rows import ITEM, RowMaker
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech, load_speech

if TYPE_CHECKING:
    from turnnat_ray.scoring.frames import FrameNll

Entry = Recording | Pair

# Batches gain little on a CPU, and without them its scores are the same to the last bit.
BATCH_SIZES = {"cpu": 1, "cuda": 16}
# CPU seconds per second of conversation. They only balance shards.
CPU_COSTS = {"vap": 0.05, "dualturn": 0.3}


def clips_of(entry: Entry) -> tuple[Recording, ...]:
    return (entry.natural, entry.edited) if isinstance(entry, Pair) else (entry,)


@dataclass(frozen=True)
class ScoreWorker(Worker[Entry]):
    model: ModelInfo
    vad: VadSettings
    row_maker: RowMaker
    cache_dir: str

    schema = ITEM

    def setup(self) -> None:
        load_model(self.model)

    def _row(self, entry: Entry, heard: Iterable[tuple[Speech, "FrameNll"]]) -> Row:
        row: Row = {name: [] for name in ITEM.names}
        for clip, (speech, nll) in zip(clips_of(entry), heard, strict=True):
            for name, rows in self.row_maker.rows(clip, speech, *nll).items():
                row[name] += rows
        return row

    def process(self, entry: Entry) -> Row:
        from turnnat_ray.scoring.frames import frame_nll

        model, settings = load_model(self.model), self.row_maker.settings
        speeches = [load_speech(clip, self.vad, self.cache_dir) for clip in clips_of(entry)]
        return self._row(entry, [(s, frame_nll(model, s.activity, settings)) for s in speeches])


@dataclass(frozen=True)
class AudioScoreWorker(ScoreWorker):
    """For models that hear audio: a shard's windows are batched across its recordings."""

    device: str = "cpu"
    batch_size: int = 1
    delegates: bool = False
    """Leave decoding and speech detection to CPU tasks."""

    def setup(self) -> None:
        load_model(self.model, self.device)

    def process_all(self, payloads: Sequence[Entry]) -> Iterator[Row | str]:
        from turnnat_ray.scoring.listening import listen

        results = iter(
            listen(
                load_model(self.model, self.device),
                [clip for entry in payloads for clip in clips_of(entry)],
                partial(load_speech, settings=self.vad, cache_dir=self.cache_dir),
                self.row_maker.settings,
                self.batch_size,
                map_on_cpus if self.delegates else map,
            )
        )
        for entry in payloads:
            heard: list[Any] = list(islice(results, len(clips_of(entry))))
            errors = [one for one in heard if isinstance(one, Exception)]
            try:
                yield reason_for(errors[0]) if errors else self._row(entry, heard)
            except Exception as error:
                yield reason_for(error)


def score_entries(
    run: Run,
    entries: Sequence[Entry],
    model: ModelInfo,
    row_maker: RowMaker,
    options: ScoringOptions,
) -> Results:
    """Return one `ITEM` row per entry that did not fail."""
    vad = VadSettings.part_of(options)
    worker, pool, model_cost = ScoreWorker(model, vad, row_maker, run.cache_dir), None, 0.0
    if model.sample_rate:
        if not any(clip.has_audio for entry in entries for clip in clips_of(entry)):
            raise InputError(f"{model.name} needs audio; only the timing model scores bare timing")
        device = run.record["device"] = choose_device(run, options)
        batch_size = options.batch_size or BATCH_SIZES[device]
        delegates = device == "cuda" and not run.in_process
        worker = AudioScoreWorker(
            model, vad, row_maker, run.cache_dir, device, batch_size, delegates
        )
        pool, model_cost = POOLS[device], CPU_COSTS[model.backbone] if device == "cpu" else 0

    version = method_version(model.version(), vad, row_maker.version())
    items = []
    for entry in entries:
        clips = clips_of(entry)
        inputs = [(clip.id, clip.version(), row_maker.row_inputs(clip)) for clip in clips]
        cost_s = sum(map(activity_cost_s, clips)) * (1 + model_cost / AUDIO_COST)
        items.append(Item(item_id(entry), storage.fingerprint(version, inputs), cost_s, entry))
    return run.map("score", items, worker, pool)
