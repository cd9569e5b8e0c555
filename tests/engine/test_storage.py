"""Storage and folder locks, on a disk and on a real S3 server."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from ray import cloudpickle

from tests.engine.servers import SECRET_KEY
from tests.support import DEMO_CALL
from turnnat_ray import artefacts
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.cli.main import main
from turnnat_ray.corpus.lookup import look_up, look_up_together
from turnnat_ray.corpus.manifest import audio_recording
from turnnat_ray.corpus.row_reader import list_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine import lock
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import buckets, storage
from turnnat_ray.io.redaction import redact

TEXT = artefacts.Artefact("texts", 1, ".txt", str.encode, bytes.decode)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.cluster)])
def folder(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture
def long_call(bucket, tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, (16_000 * 200, 2), np.int16)
    soundfile.write(tmp_path / "long.wav", samples, 16_000)
    buckets.upload(str(tmp_path / "long.wav"), f"{bucket}/long.wav")
    return AudioSource((f"{bucket}/long.wav",)), samples.T / 32768


def test_files_are_listed_stamped_and_removed(folder):
    for name in ("a.txt", "inner/b é.txt"):
        storage.write_bytes(f"{folder}/{name}", b"one")
    assert storage.list_names(folder) == ["a.txt", "inner"]
    assert storage.list_folders(folder) == ["inner"]
    assert storage.list_names(f"{folder}/absent") == []
    before = storage.stamp(f"{folder}/a.txt")
    storage.write_bytes(f"{folder}/a.txt", b"")
    assert storage.stamp(f"{folder}/a.txt") != before
    assert storage.read_bytes(f"{folder}/a.txt") == b""
    storage.remove(f"{folder}/a.txt")
    with pytest.raises(InputError, match="no such file"):
        storage.read_bytes(f"{folder}/a.txt")


def test_a_failed_write_leaves_the_old_file(folder):
    def write_and_fail():
        with storage.write_atomically(f"{folder}/a.txt") as stream:
            stream.write(b"half")
            raise KeyError

    storage.write_bytes(f"{folder}/a.txt", b"old")
    with pytest.raises(KeyError):
        write_and_fail()
    assert storage.list_names(folder) == ["a.txt"]
    assert storage.read_bytes(f"{folder}/a.txt") == b"old"


def test_an_excerpt_fetches_only_its_range(s3, long_call):
    source, samples = long_call
    s3.requests.clear()
    with open_audio(source) as audio:
        assert np.array_equal(audio.read(1_600_000, 1_616_000), samples[:, 1_600_000:1_616_000])
    # Looking for a sidecar lists the folder, which is a GET too.
    fetch = f"GET /{source.paths[0].removeprefix('s3://')}"
    ranges = [span[6:].split("-") for request, span in s3.requests if request == fetch]
    assert 0 < sum(int(last) - int(first) for first, last in ranges) < samples.size * 2 / 3


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_lasting_outage_never_passes_for_the_end_of_a_file(s3, long_call, monkeypatch):
    def read_through_outage():
        with open_audio(long_call[0]) as audio, s3.away():
            list(audio.blocks())

    monkeypatch.setenv("TURNNAT_STORAGE_PATIENCE_S", "0.3")
    with pytest.raises(RunError, match="storage did not answer"):
        read_through_outage()


@pytest.mark.parametrize(
    ("layout", "n_requests"), [("{}.wav", 1), ("call-{}.wav", 1), ("{}/audio.wav", 30)]
)
def test_looking_up_calls_takes_at_most_a_request_for_each(s3, bucket, layout, n_requests):
    paths = [f"{bucket}/{layout.format(number)}" for number in range(30)]
    for path in [*paths[1:], *(storage.with_suffix(paths[7], end) for end in (".srt", ".log.csv"))]:
        storage.write_bytes(path, path.encode())
    calls = [audio_recording(path, path, InputSettings()) for path in paths]
    one_by_one = [*map(look_up, calls)]
    s3.requests.clear()
    found = look_up_together(calls)
    assert repr(found) == repr(one_by_one)
    assert len(s3.requests) == n_requests
    assert [one.may_have_log for one in found] == [number == 7 for number in range(30)]
    assert [one.size_bytes for one in found] == [0, *map(len, paths[1:])]
    assert found[1].recorded_s == pytest.approx(time.time(), abs=600)
    storage.write_bytes(storage.with_suffix(paths[7], ".srt"), b"corrected")
    changed = [a.version != b.version for a, b in zip(found, look_up_together(calls), strict=True)]
    assert changed == [number == 7 for number in range(30)]


def test_a_listing_covers_only_the_names_near_those_that_are_asked_for(s3, bucket, monkeypatch):
    monkeypatch.setattr(buckets, "MAX_NAMES_PER_LISTING", 15)
    paths = [f"{bucket}/{start}{number:02d}.wav" for start in "ab" for number in range(12)]
    for path in (*paths, other := f"{bucket}/c.wav"):
        storage.write_bytes(path, b"sound")
    s3.requests.clear()
    with buckets.listed_ahead(paths):
        assert all(map(storage.exists, paths))
        assert len(s3.requests) == 2
        assert storage.exists(other)
        assert len(s3.requests) == 3


def test_a_folder_of_folders_in_a_bucket_is_listed_at_once(s3, bucket):
    for name in ("a/1.wav", "b/c/2.wav", ".hidden/3.wav", "out/run.json", "out/clips/4.wav"):
        storage.write_bytes(f"{bucket}/{name}", b"sound")
    s3.requests.clear()
    assert list_recordings(bucket) == ["a/1.wav", "b/c/2.wav"]
    assert len(s3.requests) == 1


def test_bad_uris_are_explained(s3, capsys):
    for output, advice in [
        ("s3://absent-bucket/out", "no such bucket"),
        ("s3://key:pass/word@turnnat/out", "not in the URI"),
        ("s4://turnnat/out", "s4"),
    ]:
        assert main(["score", str(DEMO_CALL), "--output-dir", output]) == 2
        message = capsys.readouterr().err
        assert advice in message
        assert "pass/word" not in message


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://me:pa/ss@host/a.wav: gone", "ftp://***@host/a.wav: gone"),
        ("https://host/a.wav?X-Amz-Signature=abc&b=c failed", "https://host/a.wav?*** failed"),
        (f"key {SECRET_KEY} refused", "key *** refused"),
        ("s3://calls/me@example.org/why?.wav", None),
        ("http://127.0.0.1:9000/me@home.wav", None),
    ],
)
def test_credentials_are_hidden_and_paths_are_not(s3, text, shown):
    assert redact(text) == (shown or text)


def test_the_record_holds_no_credentials(s3, tmp_path):
    options = RunSettings(cache_dir="https://host/cache?signature=abcdef")
    with pytest.raises(RunError), Run("test", str(tmp_path), options, {}):
        raise RunError(f"refused {SECRET_KEY}")
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["error"] == "refused ***"
    assert record["settings"]["cache_dir"] == "https://host/cache?***"


def test_runs_on_one_folder_take_turns(folder, monkeypatch):
    monkeypatch.setattr(lock, "RETRY_EVERY_S", 0.2)
    together = threading.Barrier(3)

    def count(_):
        together.wait()
        with Run("test", folder, RunSettings(), {}):
            before = storage.read_json(f"{folder}/count.json")
            time.sleep(0.1)
            storage.write_json(f"{folder}/count.json", before + 1)

    storage.write_json(f"{folder}/count.json", 0)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(count, range(3)))
    assert storage.read_json(f"{folder}/count.json") == 3
    assert not lock.is_taken(folder)


def test_a_killed_holder_frees_its_folder_at_once(folder):
    script = (
        "import sys; from turnnat_ray.engine.lock import locked\n"
        "with locked(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as holder:
        holder.stdout.readline()
        assert lock.is_taken(folder)
        holder.kill()
    assert not lock.is_taken(folder)


def test_a_run_that_lost_its_lease_writes_no_more(bucket, monkeypatch):
    def another_run():
        with Run("second", bucket, RunSettings(), {}):
            pass

    monkeypatch.setattr(lock, "LEASE_S", 0.5)
    with (
        pytest.raises(RunError, match="another has taken over"),
        Run("first", bucket, RunSettings(), {}),
        ThreadPoolExecutor(1) as thread,
    ):
        thread.submit(another_run).result()
    assert storage.read_json(f"{bucket}/run.json")["command"] == "second"


def test_half_written_files_of_a_killed_run_are_removed(tmp_path, monkeypatch):
    (tmp_path / "run.json").write_text('{"format_version": 1, "steps": {}, "state": "running"}')
    abandoned, growing, mine = (
        tmp_path / f".{name}.partial" for name in ("a" * 32, "b" * 32, "my")
    )
    for file in (abandoned, growing, mine):
        file.touch()
    # Another run, which shares a cache in this folder, writes on between the two looks.
    monkeypatch.setattr(
        "turnnat_ray.engine.ownership.time.sleep", lambda _: growing.write_text("on")
    )
    with Run("test", str(tmp_path), RunSettings(), {}):
        assert [file.exists() for file in (abandoned, growing, mine)] == [False, True, True]


def test_an_object_that_is_replaced_while_it_is_read_gives_its_new_content(bucket, monkeypatch):
    storage.write_bytes(location := f"{bucket}/run.json", b"old")
    client = buckets.filesystem(location)
    real, waiting = client._call_s3, [b"a longer one"]

    async def replacing(method, *arguments, **options):
        if method == "get_object" and waiting:
            await client._pipe_file(location, waiting.pop())
        return await real(method, *arguments, **options)

    monkeypatch.setattr(client, "_call_s3", replacing)
    assert storage.read_bytes(location) == b"a longer one"


def test_a_large_document_is_refused_unread(folder):
    storage.write_bytes(f"{folder}/a.json", bytes(1_500_000))
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        storage.read_json(f"{folder}/a.json", max_mb=1)


def test_ray_trains_folders_need_no_right_to_the_bucket(s3, bucket):
    filesystem, path = pickle.loads(cloudpickle.dumps(buckets.for_arrow(f"{bucket}/train")))
    s3.requests.clear()
    filesystem.create_dir(path)
    assert s3.requests == []
    with filesystem.open_output_stream(f"{path}/a") as stream:
        stream.write(b"one")
    assert storage.read_bytes(f"{bucket}/train/a") == b"one"


@pytest.mark.slow
def test_gcs_gets_the_client_that_needs_no_grpc():
    pytest.importorskip("gcsfs")
    # The class is looked up, and no client made: that would look for credentials.
    script = (
        "import fsspec; from turnnat_ray.io import buckets\n"
        "fsspec.filesystem = lambda scheme, **_: fsspec.get_filesystem_class(scheme)\n"
        "print(buckets.filesystem('gs://bucket').__name__)"
    )
    variables = {k: v for k, v in os.environ.items() if not k.startswith("GCSFS_")}
    found = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert found.strip() == "GCSFileSystem"


def test_audio_that_moves_to_a_bucket_is_fetched_once_and_not_decoded(s3, bucket, tmp_path):
    def load(path, value):
        return TEXT.load(str(tmp_path), AudioSource((path,)), lambda: value)

    buckets.upload(str(DEMO_CALL), uri := f"{bucket}/call.ogg")
    assert [load(str(DEMO_CALL), "first"), load(uri, "second")] == ["first", "first"]
    artefacts._sha256.cache_clear()
    s3.requests.clear()
    assert load(uri, "third") == "first"
    assert f"GET /{uri.removeprefix('s3://')}" not in dict(s3.requests)
