"""The perturbation stage's two steps: surveying a recording, and rendering a pair."""

from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.perturb.candidates import find_candidates
from turnnat_ray.perturb.edit import CANDIDATE_JSON
from turnnat_ray.perturb.layout import load_layout
from turnnat_ray.perturb.settings import EditSettings, EditType, TurnSettings
from turnnat_ray.perturb.writing import PAIR_ROW, PairWriter, PlannedPair

# A recording's pairs are neighbours in a shard.
_layout_of = lru_cache(maxsize=1)(load_layout)
_OFFER = pa.struct(
    {
        "edit_type": pa.string(),
        "n_candidates": pa.int32(),
        "rejected": pa.map_(pa.string(), pa.int32()),
    }
)


@dataclass(frozen=True)
class SurveyWorker(Worker[Recording]):
    """Finds the edits that a recording allows."""

    types: tuple[EditType, ...]
    turns: TurnSettings
    edits: EditSettings
    seed: int
    max_candidates: int
    cache_dir: str

    # The candidates are large, and are read only once all the offers are known.
    schema = pa.schema(
        {
            "warnings": pa.string(),
            "offers": pa.list_(_OFFER),
            "candidates_json": pa.map_(pa.string(), pa.list_(pa.string())),
        }
    )

    def process(self, recording: Recording) -> Row:
        layout = load_layout(recording, self.turns, self.cache_dir)
        offers, candidates_json = [], {}
        for kind in self.types:
            seed = storage.seed_from(self.seed, recording.id, kind)
            found, rejected = find_candidates(layout, kind, self.edits, seed, self.max_candidates)
            offers.append({"edit_type": kind, "n_candidates": len(found), "rejected": rejected})
            candidates_json[kind] = [CANDIDATE_JSON.dump_json(one).decode() for one in found]
        warnings = "; ".join(layout.warnings)
        return {"warnings": warnings, "offers": offers, "candidates_json": candidates_json}


@dataclass(frozen=True)
class RenderWorker(Worker[PlannedPair]):
    """Writes a pair's clips."""

    writer: PairWriter
    cache_dir: str

    schema = PAIR_ROW

    def setup(self) -> None:
        # The process may outlive a run, and the files may have changed since.
        _layout_of.cache_clear()

    def process(self, pair: PlannedPair) -> Row:
        row = self.writer.write(pair, _layout_of(pair.recording, self.writer.turns, self.cache_dir))
        return row | {"outputs": sorted(set(pair.files(self.writer.split).values()))}
