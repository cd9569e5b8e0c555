"""The cache knows a recording by its content, and reads it for that only once."""

import os
import pickle
import shutil
import tarfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.harness import write_corpus
from benchmarks.linked_corpus import linked_corpus
from tests.support import ROOT
from turnnat_ray import artefacts
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.cache_folder import CacheFolder
from turnnat_ray.vad import cache

TEXT = artefacts.Artefact("texts", 1, ".txt", str.encode, bytes.decode)


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Count how often audio is decoded and hashed."""
    cache.weights_sha256()  # It is hashed once in a process, whichever test comes first.
    counts = Counter()

    def counted(owner, name, kind):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([kind]) or real(*given))

    monkeypatch.chdir(tmp_path)
    counted(cache, "measure", "decoded")
    counted(storage, "stream_sha256", "hashed")
    return counts


def write_call(name, loud_from_s=None):
    """Every call has one size and one time, and differs from the others only in its middle."""
    samples = np.zeros((8000 * 30, 2))
    if loud_from_s:
        samples[8000 * loud_from_s :][:160, 0] = np.tile([0.5, 0.5, -0.5, -0.5], 40)
    soundfile.write(name, samples, 8000)
    os.utime(name, (0, 0))
    return name


def profile_of(name, cache_dir="cache", member=""):
    artefacts._sha256.cache_clear()  # As in another process.
    return cache.cached_profile(AudioSource((name,), member=member), cache_dir)


def loud_from_s(name, cache_dir="cache"):
    return round(profile_of(name, cache_dir).levels[0].argmax() / 50)


def make_read_only(monkeypatch):
    def refuse(location, _content):
        raise InputError(f"cannot write {location}")

    monkeypatch.setattr(storage, "write_atomically", refuse)


@pytest.mark.parametrize("move", [os.rename, shutil.copy, os.symlink, os.link])
def test_a_moved_file_is_hashed_once_and_not_decoded(work, move):
    for _ in range(2):
        assert loud_from_s("a.wav" if work else write_call("a.wav", 14)) == 14
    assert work == {"decoded": 1, "hashed": 1}
    move("a.wav", "b")
    assert [loud_from_s("b"), loud_from_s("b")] == [14, 14]
    assert work == {"decoded": 1, "hashed": 2}


def test_members_of_an_archive_are_known_by_their_own_content(work):
    assert loud_from_s(write_call("a.wav", 14)) == 14
    with tarfile.open("calls.tar", "w") as archive:
        archive.add("a.wav")
        archive.add(write_call("b.wav", 15))
    found = [profile_of("calls.tar", member=name).levels[0].argmax() for name in ("a.wav", "b.wav")]
    assert (found, work["decoded"]) == ([14 * 50, 15 * 50], 2)


def test_files_of_one_size_and_time_never_share_an_entry():
    assert [loud_from_s(write_call(f"{s}.wav", s)) for s in (14, 15)] == [14, 15]
    assert loud_from_s(write_call("14.wav", 16)) == 16
    for target in ("14.wav", "15.wav"):
        Path("link").unlink(missing_ok=True)
        os.symlink(target, "link")
        assert loud_from_s("link") == loud_from_s(target)


def test_a_redaction_or_the_order_of_speakers_makes_another_entry(work):
    assert loud_from_s(write_call("a.wav", 14)) == 14
    Path("b.json").write_text('{"redacted_segments": [{"start_sec": 13, "end_sec": 15}]}')
    assert profile_of(shutil.copy("a.wav", "b.wav")).levels.max() == 0
    paths = "a.wav", write_call("c.wav", 15)
    for order in (paths, paths[::-1]):
        assert TEXT.load("cache", AudioSource(order), lambda order=order: order[0]) == order[0]


def test_a_file_that_changes_while_it_is_heard_leaves_no_entry():
    source = AudioSource((write_call("a.wav", 14),))
    with pytest.raises(InputError, match="changed while it was being read"):
        TEXT.load("cache", source, lambda: str(Path("a.wav").write_text("newer")))
    assert TEXT.load("cache", AudioSource((write_call("b.wav", 14),)), lambda: "own") == "own"


def test_a_damaged_note_costs_a_hash(work):
    profile_of(write_call("a.wav"))
    for number, damage in enumerate(["", "[1]", '{"sha'], 2):
        next(Path("cache/hashes").rglob("*.json")).write_text(damage)
        profile_of("a.wav")
        assert work == {"decoded": 1, "hashed": number}


def test_looking_for_an_entry_reads_no_audio(work):
    source = AudioSource((write_call("a.wav"),))
    assert not storage.exists(cache.entry_path(source, "cache"))
    assert not work
    profile_of("a.wav")
    assert storage.exists(cache.entry_path(source, "cache"))
    assert work["hashed"] == 1


def test_a_read_only_cache_serves_a_moved_file(work, monkeypatch):
    profile_of(write_call("a.wav", 14))
    make_read_only(monkeypatch)
    assert loud_from_s(shutil.copy("a.wav", "b.wav")) == 14
    assert work["decoded"] == 1


@pytest.fixture
def released():
    """The entry is of a second of speech, so this silence shows that nothing was measured anew."""
    soundfile.write("call.wav", np.zeros((8000, 2)), 8000)
    os.utime("call.wav", (0, 0))
    shutil.copytree(ROOT / "tests" / "stored" / "cache", "cache")


def test_a_released_entry_survives_a_move_once_it_was_used(released, work):
    assert storage.exists(cache.entry_path(AudioSource(("call.wav",)), "cache"))
    profile_of("call.wav")
    os.rename("call.wav", "moved.wav")
    assert profile_of("moved.wav").probabilities.max() > 0.9
    assert (work["decoded"], len([*Path("cache/profiles").rglob("*.npz")])) == (0, 1)


def test_a_released_cache_that_is_read_only_costs_no_reading(released, work, monkeypatch):
    make_read_only(monkeypatch)
    assert profile_of("call.wav").probabilities.max() > 0.9
    assert not work


def test_a_released_entry_does_not_serve_a_file_that_is_known_to_be_replaced(released):
    TEXT.load("cache", AudioSource(("call.wav",)), str)
    soundfile.write("call.wav", np.full((8000, 2), 0.001), 8000)
    os.utime("call.wav", (0, 0))
    assert profile_of("call.wav").probabilities.max() < 0.5


def test_recomputing_replaces_each_entry_once_in_a_run(released, work):
    source, other = AudioSource(("call.wav",)), replace(TEXT, name="others")
    for artefact in (TEXT, other):
        artefact.load("cache", source, lambda: "old", artefact.name)
    for n_runs in (1, 2):
        folder = CacheFolder.for_run("cache", recompute=True)
        for step in ("first", "second"):
            sent = pickle.loads(pickle.dumps(folder))
            assert profile_of("call.wav", sent).probabilities.max() < 0.5
            assert TEXT.load(sent, source, lambda step=step: step, TEXT.name) == "first"
        assert work["decoded"] == n_runs
    assert profile_of("call.wav").probabilities.max() < 0.5
    assert [one.load("cache", source, str, one.name) for one in (TEXT, other)] == ["first", "old"]


def test_recomputing_catches_a_replacement_that_the_disk_hides(monkeypatch):
    monkeypatch.setattr(storage, "touch_mark", lambda _: "")
    shutil.copy(write_call("a.wav", 14), "kept.wav")
    assert [loud_from_s("a.wav"), loud_from_s(write_call("a.wav", 15))] == [14, 14]
    assert loud_from_s("a.wav", CacheFolder.for_run("cache", recompute=True)) == 15
    assert [loud_from_s("a.wav"), loud_from_s("kept.wav")] == [15, 14]


@pytest.mark.slow
def test_the_benchmarks_links_are_entries_of_their_own(tmp_path):
    for manifest in (linked_corpus(tmp_path / "a", 0.3), write_corpus(tmp_path / "b", 9, 1, 8000)):
        for one in read_recordings(str(manifest), InputSettings()):
            assert TEXT.load("cache", one.source, lambda one=one: one.id) == one.id
    assert cache.cached_profile(one.source, None).warnings == ()
