"""Training a word model for a language of one's own, and scoring with it."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from tests.support import read_csv, run, timing_corpus, write_csv, write_timing
from tests.wordings import invented_talk
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.train import train_model
from turnnat_ray.errors import InputError
from turnnat_ray.models.words.model import read_word_model

pytestmark = pytest.mark.ray


def manifest(folder, talks):
    rows = [
        {"id": name, "timing_path": write_timing(folder / f"{name}.json", talk)}
        for name, talk in talks.items()
    ]
    return str(write_csv(folder / f"{next(iter(talks))}.csv", rows))


def recipe_in(folder, **changes):
    arguments = {
        "backbone": "words",
        "corpus": "invented",
        "language": "qaa",
        "train_manifest": manifest(folder, {f"train{n}": invented_talk(n) for n in range(4)}),
        "val_manifest": manifest(folder, {f"val{n}": invented_talk(10 + n) for n in range(2)}),
        "hidden_size": 16,
        "embedding_size": 8,
        "max_steps": 80,
        "eval_every_steps": 40,
        "batch_size": 31,
        "val_batches": 2,
        "lr": 0.02,
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"arguments": arguments | changes}))
    return folder / "recipe.yaml"


def test_a_model_learns_a_new_languages_turns_alike_on_one_worker_and_two(train_here, tmp_path):
    recipe = recipe_in(tmp_path)
    one, states = train_here(recipe, output_dir=tmp_path / "one")
    resumed, _ = train_here(recipe, states[0], output_dir=tmp_path / "resumed")
    two = train_model(TrainOptions(recipe=recipe, output_dir=tmp_path / "two", workers=2))
    alone, again, shared = (read_word_model(o.summary["checkpoint"]) for o in (one, resumed, two))
    assert again.sha256 == alone.sha256
    assert two.summary["val"]["acc"] > 0.99
    np.testing.assert_allclose(shared.weights["embedding"], alone.weights["embedding"], atol=5e-3)

    talks = {"kept": invented_talk(20), "broken": invented_talk(20, keeps_the_rule=False)}
    scoring = "score", "--manifest", manifest(tmp_path, talks), "--output-dir", tmp_path / "scores"
    assert run(*scoring) == 0
    broken, kept = read_csv(tmp_path / "scores" / "segment_scores.csv")
    assert "not in the word model's language" in kept["no_turn_surprise_reason"]
    assert run(*scoring, "--word-model", two.summary["checkpoint"]) == 0
    broken, kept = read_csv(tmp_path / "scores" / "segment_scores.csv")
    assert float(broken["word_surprise"]) > float(kept["word_surprise"]) + 1


def test_a_corpus_without_words_or_without_pauses_is_refused(train_here, tmp_path):
    wordless = recipe_in(tmp_path, train_manifest=str(timing_corpus(tmp_path / "bare", 2)))
    with pytest.raises(InputError, match="no transcript; `turnnat cache transcripts`"):
        train_here(wordless, output_dir=tmp_path / "a")
    talk = invented_talk(0)
    one_word = replace(talk, texts=["sa"] + [""] * (len(talk.texts) - 1))
    sparse = recipe_in(tmp_path, val_manifest=manifest(tmp_path, {"sparse": one_word}))
    with pytest.raises(InputError, match=r"the 1 val recording.* too few reply events"):
        train_here(sparse, output_dir=tmp_path / "b")
