import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import read_csv, write_csv
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError

ROWS = [
    {"id": "b", "audio_path": "b.wav", "site": "x"},
    {"id": "007", "audio_path": "a.wav", "site": ""},
]


def read(path, **settings):
    return read_recordings(str(path), InputSettings(**settings))


def test_formats_agree_and_order_is_by_id(tmp_path):
    (tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "m.parquet")
    recordings = read(write_csv(tmp_path / "m.csv", ROWS))
    assert [(r.id, r.paths, r.columns["site"]) for r in recordings] == [
        ("007", (str(tmp_path / "a.wav"),), ""),
        ("b", (str(tmp_path / "b.wav"),), "x"),
    ]
    assert read(tmp_path / "m.jsonl") == read(tmp_path / "m.parquet") == recordings


def test_relative_paths_start_at_either_folder_but_never_both(tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    monkeypatch.chdir(tmp_path)
    manifest = write_csv(tmp_path / "lists" / "m.csv", ROWS[:1])
    (tmp_path / "b.wav").touch()
    assert read(manifest)[0].paths == (str(tmp_path / "b.wav"),)
    (tmp_path / "lists" / "b.wav").touch()
    with pytest.raises(InputError, match=r"row 2: b\.wav could be"):
        read(manifest)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROWS[0], ROWS[0]], "rows 2 and 3 have the same id"),
        ([{"id": "", "audio_path": "a.wav"}], "id is blank"),
        ([{"id": "a", "where": "a.wav"}], "needs audio_path"),
        ([{"id": "a", "participant1_relpath_abs": "a.wav"}], "fill both"),
    ],
)
def test_bad_rows_are_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(write_csv(tmp_path / "m.csv", rows))


def test_a_pair_needs_its_natural_clip(tmp_path):
    with pytest.raises(InputError, match="natural_audio_path"):
        read_pairs(str(write_csv(tmp_path / "m.csv", ROWS)), InputSettings())


def test_a_file_of_spans_is_a_corpus_with_disjoint_partitions(tmp_path):
    spans = [
        {
            "conversation": f"c{number}",
            "channel": channel,
            "start": 1.0 + channel,
            "end": 3.0 + number,
        }
        for channel in (0, 1)
        for number in range(40)
    ]
    pq.write_table(pa.Table.from_pylist(spans), tmp_path / "spans.parquet", row_group_size=25)
    parts = [read(tmp_path / "spans.parquet", partition=name) for name in ("train", "dev", "test")]
    recordings = {recording.id: recording for part in parts for recording in part}
    assert len(recordings) == sum(map(len, parts)) == 40
    annotation = read_annotation(recordings["c30"].source)
    assert annotation.spans_ms.tolist() == [[1000, 33000], [2000, 33000]]


def test_seamless_sidecars_are_found_beside_each_speakers_audio(tmp_path):
    words = [{"word": "hi", "start": 1, "end": 1.2}, {"word": "there", "start": 1.2, "end": 2}]
    timed = {
        "metadata:transcript": [{"start": 1, "end": 2, "transcript": "hi there", "words": words}]
    }
    untimed = {
        "start": 3,
        "end": 4,
        "transcript": "oh hello",
        "words": [{"word": "oh", "start": None}],
    }
    (tmp_path / "a.json").write_text(json.dumps(timed))
    (tmp_path / "b.json").write_text(json.dumps({"metadata": {"transcript": [untimed]}}))
    row = {"participant1_relpath_abs": "a.wav", "participant2_relpath_abs": "b.wav"}
    transcript = read_transcript(read(write_csv(tmp_path / "m.csv", [row]))[0])
    assert (transcript.text_in(0, 1300, 5000), transcript.text_in(1, 0, 5000)) == (
        "there",
        "oh hello",
    )


def test_a_spreadsheets_manifest_keeps_its_own_column_names(tmp_path):
    text = "Calls;;\nID;Audio Path;Duration_Sec;agentVersion\n007;in\\a.wav;12,5;v2\n"
    (tmp_path / "m.csv").write_text(text, "utf-16")
    (recording,) = read(tmp_path / "m.csv")
    assert recording.paths == (str(tmp_path / "in" / "a.wav"),)
    assert recording.stated_duration_s == 12.5
    assert recording.columns == {"id": "007", "duration_sec": "12,5", "agentVersion": "v2"}
    assert pickle.loads(pickle.dumps(recording)).columns["AgentVersion"] == "v2"


def test_a_folder_stands_in_for_a_manifest(tmp_path):
    for name in ("a.WAV", "a.json", "._a.wav", "day 2/b.c.m4a", "out/run.json", "out/clip.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day 2" / "loop").symlink_to(tmp_path)
    assert [recording.id for recording in read(tmp_path)] == ["a", "day 2/b.c"]
    (tmp_path / "a.mp3").touch()
    with pytest.raises(InputError, match=r"files a\.WAV and a\.mp3 have the same id"):
        read(tmp_path)


def test_a_folder_without_audio_gives_its_annotations(tmp_path):
    with pytest.raises(InputError, match="no audio or annotation"):
        read(tmp_path)
    (tmp_path / "a.rttm").touch()
    assert [(r.id, r.has_audio) for r in read(tmp_path)] == [("a", False)]


def test_the_longest_mapped_folder_wins(tmp_path):
    paths = ["/old/a.wav", "/old/deep/b.wav", "/older/c.wav", "C:\\calls\\d.wav"]
    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": path} for path in paths])
    moved = read(manifest, path_map=["/old=/new", "/old/deep/=s3://b/k", "C:\\calls=/mnt"])
    assert [r.paths[0] for r in moved] == ["/new/a.wav", "s3://b/k/b.wav", paths[2], "/mnt/d.wav"]
    with pytest.raises(ValueError, match="OLD=NEW"):
        InputSettings(path_map="/old")


def test_a_generated_pair_manifest_is_completed_from_the_clips_json(tmp_path):
    clip = {
        "augmentation_type": "late_response",
        "source_natural_stem": "talk__1",
        "natural_reference_wav": "/old/natural.wav",
    }
    (tmp_path / "a.json").write_text(json.dumps(clip))
    (tmp_path / "b.json").write_text(json.dumps(clip | {"natural_reference_wav": "n/b.wav"}))
    rows = [
        {
            "id": n,
            "source_type": "file",
            "audio_path": f"/old/{n}.wav",
            "json_path": f"/old/{n}.json",
        }
        for n in "abc"
    ]
    manifest = str(write_csv(tmp_path / "m.csv", rows))
    with pytest.raises(InputError, match="--path-map"):
        read_pairs(manifest, InputSettings())
    first, second, lost = read_pairs(manifest, InputSettings(path_map=f"/old={tmp_path}"))
    assert (first.edit_type, first.source_id) == ("late_response", "talk__1")
    assert first.natural.paths == (str(tmp_path / "natural.wav"),)
    assert second.natural.paths == (str(tmp_path / "n" / "b.wav"),)
    with pytest.raises(InputError, match=r"c\.json: no such file"):
        read_annotation(lost.natural.source)


@pytest.mark.parametrize("audio_path", ["mix.wav", ""])
def test_a_sessions_json_may_name_the_speakers_files(tmp_path, audio_path):
    speakers = (str(tmp_path / "1.wav"), str(tmp_path / "2.wav"))
    (tmp_path / "1.wav").touch()
    session = dict(zip(("participant1_abs", "participant2_abs"), speakers, strict=True))
    (tmp_path / "s.json").write_text(json.dumps(session))
    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": audio_path, "json_path": "s.json"}])
    assert read(manifest)[0].paths == speakers


def test_a_clip_is_never_swapped_for_the_speakers_that_it_was_cut_from(tmp_path):
    (tmp_path / "1.wav").touch()
    clip = {"participant1_abs": "1.wav", "participant2_abs": "1.wav", "augmentation_type": "x"}
    (tmp_path / "s.json").write_text(json.dumps(clip))
    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": "clip.wav", "json_path": "s.json"}])
    assert read(manifest)[0].paths == (str(tmp_path / "clip.wav"),)


def test_the_samples_json_gives_what_their_manifests_columns_do(tmp_path, shared):
    (tmp_path / "samples").symlink_to(shared / "data" / "samples")
    rows = read_csv(shared / "data" / "pairs.csv")
    bare = [{key: row[key] for key in ("session_id", "audio_path", "json_path")} for row in rows]
    stated, completed = (
        read_pairs(str(write_csv(tmp_path / "m.csv", one)), InputSettings()) for one in (rows, bare)
    )
    assert [pair.natural.paths for pair in completed] == [pair.natural.paths for pair in stated]
    # One sample comes from a sweep, whose name its JSON adds to the type.
    types = [pair.edit_type.removesuffix("_insert_time_sweep") for pair in completed]
    assert types == [pair.edit_type for pair in stated]
