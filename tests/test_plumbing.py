"""The shared cache, and a run's tables as Python sees them."""

import json
from dataclasses import replace
from functools import partial
from itertools import count

from turnnat_ray.artefacts import Artefact
from turnnat_ray.corpus.recording import TimingSource
from turnnat_ray.io import storage
from turnnat_ray.io.tables import StoredTables

WORDS = Artefact("words", 1, ".json", lambda words: json.dumps(words).encode(), json.loads)


def test_the_cache_serves_any_artefact_until_what_it_depends_on_changes(tmp_path):
    (file := tmp_path / "talk.json").write_text("{}")
    source, cache_dir, n_computed = TimingSource(str(file)), str(tmp_path / "cache"), count(1)

    def load(artefact=WORDS, model="small"):
        return artefact.load(cache_dir, source, partial(next, n_computed), model)

    assert [load(), load(), load(model="large"), load(replace(WORDS, version=2))] == [1, 1, 2, 3]
    storage.write_bytes(WORDS.location(cache_dir, source, "small"), b"[dama")
    assert [load(), load()] == [4, 4]
    file.write_text("{ }")
    assert load() == 5


def test_asking_whether_a_run_has_a_table_does_not_read_it(tmp_path):
    (tmp_path / "units.parquet").write_text("not Parquet, so reading it would raise")
    tables = StoredTables(str(tmp_path), "units")
    assert ("units" in tables, "events" in tables) == (True, False)
