"""Running the model over a scoring run's recordings or pairs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import item_id
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Row, Worker
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import load_model
from turnnat_ray.stages.items import activity_cost_s, method_version
from turnnat_ray.stages.options.score import ScoringOptions
from turnnat_ray.stages.score_rows import ITEM, RowMaker
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech

Clips = tuple[Recording, ...]


def clips_of(entry: Recording | Pair) -> Clips:
    return (entry.natural, entry.edited) if isinstance(entry, Pair) else (entry,)


@dataclass(frozen=True)
class ScoreWorker(Worker[Clips]):
    model: ModelInfo
    vad: VadSettings
    row_maker: RowMaker
    cache_dir: str

    schema = ITEM

    def setup(self) -> None:
        load_model(self.model)

    def process(self, clips: Clips) -> Row:
        from turnnat_ray.scoring.frames import frame_nll

        row: Row = {name: [] for name in ITEM.names}
        for clip in clips:
            speech = load_speech(clip, self.vad, self.cache_dir)
            nll = frame_nll(load_model(self.model), speech.activity, self.row_maker.settings)
            for name, rows in self.row_maker.rows(clip, speech, *nll).items():
                row[name] += rows
        return row


def score_entries(
    run: Run,
    entries: Sequence[Recording | Pair],
    model: ModelInfo,
    row_maker: RowMaker,
    options: ScoringOptions,
) -> Results:
    """Return one `ITEM` row per entry that did not fail."""
    vad = VadSettings.part_of(options)
    version = method_version(asdict(model), vad, row_maker.version())
    items = []
    for entry in entries:
        clips = clips_of(entry)
        inputs = [(clip.id, clip.version(), row_maker.row_inputs(clip)) for clip in clips]
        cost_s = sum(map(activity_cost_s, clips))
        items.append(Item(item_id(entry), storage.fingerprint(version, inputs), cost_s, clips))
    return run.map("score", items, ScoreWorker(model, vad, row_maker, run.cache_dir))
