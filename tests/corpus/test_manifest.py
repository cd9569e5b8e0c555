import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import write_csv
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
