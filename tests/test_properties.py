"""What must hold for any input. The examples are generated, and the same on every run."""

import csv
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support import scripted_talk
from turnnat_ray.audio.resample import read_resampled, resample, resample_blocks
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.io import storage
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.perturb.candidates import find_candidates
from turnnat_ray.perturb.edit import render_timing
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.perturb.render import render_audio
from turnnat_ray.perturb.settings import EDIT_TYPES, EditSettings, LevelSettings
from turnnat_ray.scoring.dialog_nll import find_units
from turnnat_ray.scoring.frames import windows
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.activity import FRAME_MS, clean, fill, runs

quick = settings(max_examples=40, derandomize=True, database=None, deadline=None)
rates = st.sampled_from([8000, 11_025, 16_000, 24_000, 44_100, 48_000])


@st.composite
def activities(draw):
    n_frames = draw(st.integers(1, 600))
    edges = st.lists(st.integers(0, n_frames), max_size=40)
    switches = [np.bincount(draw(edges), minlength=n_frames + 1)[:-1] for _ in range(2)]
    return np.cumsum(switches, axis=1) % 2 == 1


@quick
@given(activities(), st.integers(0, 400), st.integers(0, 400))
def test_cleaning_leaves_nothing_short_and_keeps_all_long_speech(activity, speech_ms, silence_ms):
    cleaned, n_frames = clean(activity, speech_ms, silence_ms), activity.shape[1]
    assert np.array_equal(clean(cleaned, speech_ms, silence_ms), cleaned)
    for before, after in zip(activity, cleaned, strict=True):
        for state, min_ms in ((after, speech_ms), (~after, silence_ms)):
            assert all(b - a >= min_ms // FRAME_MS or b == n_frames for a, b in runs(state))
        assert all(after[a:b].all() for a, b in runs(before) if b - a >= speech_ms // FRAME_MS)


@quick
@given(activities(), st.sampled_from(["boundaries", "spans", "both"]))
def test_units_lie_in_the_clip_at_real_edges_whoever_has_which_channel(activity, mode):
    duration_s, chosen = activity.shape[1] / 50, ScoreSettings(unit_mode=mode)
    units, swapped = (find_units(one, 50, duration_s, chosen) for one in (activity, activity[::-1]))
    assert [unit.start_s for unit in units] == sorted(unit.start_s for unit in units)
    for unit in units:
        assert 0 <= unit.start_s < unit.end_s <= duration_s
        assert round(50 * unit.end_s) in runs(activity[unit.utterance.speaker])
    assert {(u.start_s, u.end_s, u.unit_type, u.utterance.speaker) for u in units} == {
        (u.start_s, u.end_s, u.unit_type, 1 - u.utterance.speaker) for u in swapped
    }


@quick
@given(st.integers(0, 10_000), st.sampled_from(EDIT_TYPES), st.sampled_from(["content", "length"]))
def test_an_edits_audio_and_timing_agree(seed, edit_type, pair_crop):
    # At 1 kHz a sample is a millisecond, and speech is a constant far above the noise.
    talk = scripted_talk(seed, duration_s=90)
    speaks = np.stack([fill(talk.spans_ms[talk.channels == c], talk.duration_ms) for c in (0, 1)])
    samples = (speaks + np.random.default_rng(seed).normal(0, 1e-3, speaks.shape)).astype("f4")
    frames = samples[:, : talk.duration_ms // FRAME_MS * FRAME_MS].reshape(2, -1, FRAME_MS)
    levels = np.sqrt(np.square(frames).mean(axis=2))
    layout = TurnLayout((talk.speech_ms(0), talk.speech_ms(1)), talk.duration_ms, talk, levels)
    audio = SimpleNamespace(sample_rate=1000, read=lambda start, stop: samples[:, start:stop])
    candidates, _ = find_candidates(layout, edit_type, EditSettings(pair_crop=pair_crop), seed, 2)
    assume(candidates)
    for candidate in candidates:
        *clips, _ = render_audio(candidate, layout, audio, LevelSettings(normalize_audio=False), 0)
        for clip, timing in zip(clips, render_timing(candidate, talk), strict=True):
            said = [fill(timing.spans_ms[timing.channels == c], timing.duration_ms) for c in (0, 1)]
            assert np.array_equal(clip > 0.5, said)


@quick
@given(st.integers(0, 5000), st.integers(0, 20), st.integers(1, 40))
def test_windows_count_each_frame_once_with_its_context(n_frames, context_s, fresh_s):
    info = describe_model(ModelSettings())
    info = replace(info, context_s=context_s, window_s=context_s + fresh_s)
    found = list(windows(n_frames, info))
    assert [f for w in found for f in range(w.first_kept, w.stop)] == list(range(n_frames))
    for window in found:
        assert window.stop - window.start <= round(info.window_s * info.frame_hz)
        assert window.start in (0, window.first_kept - round(context_s * info.frame_hz))


@quick
@given(rates, rates, st.lists(st.integers(0, 3000), min_size=2, max_size=6))
def test_resampling_by_blocks_or_ranges_equals_the_whole(from_rate, to_rate, cuts):
    samples, cuts = np.random.default_rng(0).normal(size=(2, 3000)).astype("f4"), sorted(cuts)
    whole = resample(samples, from_rate, to_rate)
    blocks = resample_blocks(np.split(samples, cuts, axis=1), from_rate, to_rate)
    np.testing.assert_allclose(np.concatenate(list(blocks), axis=1), whole, atol=1e-5)
    part = read_resampled(lambda a, b: samples[:, a:b], from_rate, to_rate, cuts[0], cuts[-1])
    np.testing.assert_allclose(part, whole[:, cuts[0] : cuts[-1]], atol=1e-5)


ids = st.text(st.characters(exclude_categories=("Cc", "Cs")) | st.sampled_from(',;\t"\n/.='))
id_lists = st.lists(
    ids.map(str.strip).filter(lambda text: text and text[0] != "'"),
    min_size=1,
    max_size=12,
    unique=True,
)


@quick
@given(id_lists, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]), st.randoms())
def test_a_manifest_means_the_same_in_any_order_or_dialect(
    tmp_path_factory, names, delimiter, encoding, random
):
    folder = tmp_path_factory.getbasetemp()
    rows = [{"id": name, "audio_path": f"{number}.wav"} for number, name in enumerate(names)]
    (folder / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    (folder / "m.csv").write_bytes(text.getvalue().encode(encoding))

    def read(name, **chosen):
        return read_recordings(str(folder / name), InputSettings(**chosen))

    assert [recording.id for recording in read("m.csv")] == sorted(names)
    assert read("m.csv") == read("m.jsonl")
    assert read("m.csv", sample=3) == read("m.jsonl", sample=3)
    assert len(read("m.csv", sample=3)) == min(3, len(names))
    assert set(read("m.csv", sample=2)) <= set(read("m.csv", sample=3))


@quick
@given(id_lists)
def test_ids_become_distinct_plain_file_names(names):
    files = {storage.safe_name(name) for name in names}
    assert len(files) == len(names)
    assert not any(
        "/" in file or file.startswith(".") or len(file.encode()) > 140 for file in files
    )
