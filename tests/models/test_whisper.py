"""Packing speech into windows and hanging words on it, and then the real model's guards."""

import logging
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DEMO, drawn
from turnnat_ray.audio.source import AudioSource, open_audio, read_excerpt
from turnnat_ray.errors import InputError
from turnnat_ray.io.downloads import in_repository, local_file
from turnnat_ray.models.whisper import weights
from turnnat_ray.models.whisper.decoding import (
    SAMPLE_RATE,
    load_whisper,
    transcribe_pieces,
    window_samples,
)
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.models.whisper.windows import (
    CONTEXT_MS,
    WINDOW_MS,
    HeardWord,
    SpeechPiece,
    align_words,
    assign,
    doubted_pieces,
    is_loop,
    is_skipped,
    pack,
    pieces_of,
    speech_around,
    whole_words,
)
from turnnat_ray.timing.activity import FRAME_MS, fill, runs
from turnnat_ray.timing.segments import Segment

TINY = WhisperSettings(whisper_model="tiny")


def pieces(activity, mixed=None):
    return pieces_of(activity, np.ones(activity.shape, np.float32), mixed)


def piece(start_ms, end_ms, channel=0):
    return SpeechPiece(channel, start_ms, end_ms, start_ms, end_ms)


@st.composite
def activities(draw):
    """Runs and silences from one frame to more than two windows."""
    lengths = st.lists(st.one_of(st.integers(1, 60), st.integers(1, 4000)), max_size=20)
    edges = [np.cumsum(draw(lengths), dtype=np.int64) - 1 for _ in range(2)]
    n_frames = 1 + max(own.max(initial=0) for own in edges)
    return np.stack([fill(own[: len(own) // 2 * 2].reshape(-1, 2), n_frames) for own in edges])


@given(activities(), st.booleans())
def test_windows_hold_all_speech_once_and_are_full(activity, is_mono):
    windows = pack(pieces(activity, activity if is_mono else None))
    n_spoken, n_heard = np.zeros((2, 2, activity.shape[1] * 2 + 100), int)
    for window in windows:
        end_ms = 0
        for one, shift_ms in window:
            assert end_ms <= one.heard_from_ms + shift_ms
            assert 0 <= one.heard_from_ms <= one.start_ms < one.end_ms <= one.heard_to_ms
            end_ms = one.heard_to_ms + shift_ms
            n_spoken[one.channel, one.start_ms // 10 : one.end_ms // 10] += 1
            n_heard[one.channel, one.heard_from_ms // 10 : one.heard_to_ms // 10] += 1
        assert end_ms <= WINDOW_MS
    own = activity & ~activity[::-1] if is_mono else activity
    assert np.array_equal(n_spoken[:, :-100], own.repeat(2, axis=1))
    assert (n_heard.sum(axis=0) if is_mono else n_heard).max() <= 1
    for window, following in pairwise(windows):
        assert len(pack([slot.piece for slot in (*window, following[0])])) == 2


def test_a_run_too_long_for_a_window_is_cut_where_it_is_quietest():
    activity, levels = drawn("#" * 40, "." * 40, frames_per_mark=50), np.ones((2, 2000), np.float32)
    levels[0, 1100:1105] = 0.01
    levels[0, 900] = 0  # The closure of a consonant is no pause.
    assert [one[1:3] for one in pieces_of(activity, levels)] == [(0, 22_040), (22_040, 40_000)]


def test_a_window_has_each_speakers_own_sound_and_nothing_from_the_silences(tmp_path):
    activity = drawn(".#......", ".....#..", frames_per_mark=50)
    samples = np.full((8 * 8000, 2), 0.9, np.float32)
    samples[6000:18_000, 0], samples[38_000:50_000, 1] = 0.25, -0.5
    soundfile.write(tmp_path / "call.wav", samples, 8000)
    (window,) = pack(pieces(activity))
    with open_audio(AudioSource((str(tmp_path / "call.wav"),))) as audio:
        sound = window_samples(audio, window)
    assert len(sound) == 30 * SAMPLE_RATE
    assert set(sound.round(2).tolist()) == {0, 0.25, -0.5}
    for (one, shift_ms), level in zip(window, (0.25, -0.5), strict=True):
        own = sound[16 * (one.start_ms + shift_ms) : 16 * (one.end_ms + shift_ms)]
        assert own == pytest.approx(level, abs=0.005)


def test_excerpts_take_the_runs_that_reach_a_stretch_and_cut_long_ones():
    activity = drawn("#.#.##########", "##############", frames_per_mark=50)
    kept = speech_around(activity, [Segment(-500, 500, 0), Segment(4000, 6000, 0)])
    assert (FRAME_MS * runs(kept[0])).tolist() == [[0, 1000], [4000, 6000 + CONTEXT_MS]]
    assert not kept[1].any()


def test_a_number_is_parted_only_where_its_reader_paused():
    (window,) = pack([piece(1000, 2000), piece(4000, 5000)])
    second_ms = window[1].piece.start_ms + window[1].shift_ms
    ends_ms = {" 7": 300, "15": 900, "-": 1100, "13": second_ms + 500, "9": second_ms + 900}
    assigned = assign(window, [HeardWord(text, 0, end_ms) for text, end_ms in ends_ms.items()])
    assert [[word.text for word in own] for own in assigned.values()] == [["715-"], ["139"]]


def test_a_word_whose_time_spills_over_a_silence_stays_on_its_side():
    (window,) = pack([piece(5000, 6000), piece(20_000, 21_000), piece(3000, 3400, channel=1)])
    second_ms, third_ms = (one.start_ms + shift_ms for one, shift_ms in window[1:])
    words = [
        HeardWord(" my", 0, 50),
        HeardWord(" number", 50, 1050),
        HeardWord(" is", 1050, second_ms + 40),
        HeardWord(" Yes.", third_ms + 900, third_ms + 1000),
    ]
    assigned = assign(window, words)
    assert [[word.text for word in own] for own in assigned.values()] == [
        ["my", "number"], ["is"], ["Yes."],
    ]  # fmt: skip
    assert assigned[piece(20_000, 21_000)][0].end_ms == 20_040


@given(activities(), st.data())
def test_words_fill_their_runs_in_order_whatever_whispers_times(activity, data):
    times_ms = st.lists(st.integers(-30_000, 30_000), max_size=5)
    heard = {
        one: [HeardWord(f"{one.start_ms}:{n}", one.start_ms + ms, 0) for n, ms in enumerate(own)]
        for one in pieces(activity)
        for own in [data.draw(times_ms)]
    }
    words = align_words(heard, activity, activity.shape[1] / 50)
    for channel in (0, 1):
        own = words.channels == channel
        texts = [word.text for one in heard if one.channel == channel for word in heard[one]]
        assert np.array(words.texts, str)[own].tolist() == texts
        starts, ends = words.spans_ms[own].T
        assert (starts < ends).all()
        assert (starts[1:] >= ends[:-1]).all()
        filled = runs(fill(words.spans_ms[own], FRAME_MS * activity.shape[1])).tolist()
        assert all(run in (FRAME_MS * runs(activity[channel])).tolist() for run in filled)


def test_words_within_a_run_keep_whispers_times():
    heard = {
        piece(1000, 3000): [
            HeardWord("a", 1200, 1500),
            HeardWord("b", 1500, 2000),
            HeardWord("c", 2400, 2600),
        ]
    }
    words = align_words(heard, drawn(".##.", "....", frames_per_mark=50), 4)
    assert words.spans_ms.tolist() == [[1000, 1500], [1500, 2400], [2400, 3000]]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([" drop", "-", "off", ",", " -", " yes"], ["drop-off,", "yes"]),
        (["你", "好", "。", "OK"], ["你", "好。", "OK"]),
        ([" 안", "녕", " Vi", "ệt"], ["안녕", "Việt"]),
        ([" Да", ",", " кто", "-", "то"], ["Да,", "кто-то"]),
        (["...", " "], []),
    ],
)
def test_marks_go_with_their_words(parts, expected):
    assert [word.text for word in whole_words(HeardWord(part, 0, 0) for part in parts)] == expected


def test_fast_talk_passes_the_guards_and_a_loop_does_not():
    def said(text):
        return [HeardWord(word, 0, 0) for word in text.split()]

    assert not is_loop(piece(0, 1000), said("is there anything else I can help you with?"))
    assert is_loop(piece(0, 1000), said("no, " * 20))
    assert is_loop(piece(0, 1000), said("0-" * 50))
    assert is_loop(piece(0, 28_000), said("I don't know. " * 20))
    assert is_skipped(piece(0, 5000), said("I"))
    assert [is_skipped(piece(0, end_ms), []) for end_ms in (300, 3000)] == [False, True]


def test_a_skipped_piece_is_heard_again_with_the_one_whose_word_it_took():
    lengths_ms = (2000, 3000, 2000, 300, 1500, 900)
    texts = ("How can I help?", "I'm", "so sorry for that.", "", "", "Bye.")
    window = {
        piece(10_000 * n, 10_000 * n + length_ms): [HeardWord(word, 0, 0) for word in text.split()]
        for n, (length_ms, text) in enumerate(zip(lengths_ms, texts, strict=True))
    }
    assert [one.start_ms for one in doubted_pieces(window)] == [10_000, 20_000, 40_000]


def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(InputError, match=r"pip install 'turnnat-ray\[whisper\]'"):
        weights.describe_whisper(TINY)


def heard_in(path, samples, activity, language="en"):
    soundfile.write(path, np.stack([samples, 0 * samples], axis=1), SAMPLE_RATE)
    whisper = load_whisper(weights.describe_whisper(TINY))
    with open_audio(AudioSource((str(path),))) as audio:
        heard, _ = transcribe_pieces(whisper, audio, pieces(activity), language)
    return [word.text for own in heard.values() for word in own]


@pytest.mark.large_model
def test_a_loop_costs_no_other_speech(tmp_path):
    call = read_excerpt(AudioSource((str(DEMO / "synthetic_train.ogg"),)), SAMPLE_RATE, 0, 240_000)
    stutter, sentence = np.tile(call[1, 202_400:209_600], 12), call[1, 48_000:82_500]
    samples = np.r_[stutter, np.zeros(8000), sentence]
    activity = np.zeros((2, len(samples) // 320), bool)
    activity[0, :272] = activity[0, 293:] = True
    whisper = load_whisper(weights.describe_whisper(TINY))
    window = np.pad(stutter, (0, 30 * SAMPLE_RATE - len(stutter)))
    (unguarded,) = whisper.tokens([whisper.encode(window)], [5400], "en", may_repeat=True)
    assert len(unguarded) > 100
    assert len(heard_in(tmp_path / "a.wav", stutter, activity[:, :270])) < 20
    heard = " ".join(heard_in(tmp_path / "b.wav", samples, activity))
    assert heard.endswith("need to change a ticket for Friday.")


@pytest.mark.large_model
@pytest.mark.parametrize("level", [0, 0.02])
def test_noise_that_passed_for_speech_yields_no_text(tmp_path, level):
    noise = np.random.default_rng(0).normal(0, level, 8 * SAMPLE_RATE)
    assert not heard_in(tmp_path / "a.wav", noise, drawn(".#.##.#.", "." * 8, frames_per_mark=50))


@pytest.mark.large_model
def test_a_folder_is_converted_once_by_several_processes(tmp_path, monkeypatch):
    published, folder = weights.describe_whisper(TINY), tmp_path / "own"
    folder.mkdir()
    for name in weights.FILES:
        shutil.copy(local_file(in_repository(published.source, name)), folder / name)
    monkeypatch.setenv("TURNNAT_WEIGHTS_DIR", str(tmp_path / "weights"))
    own = weights.describe_whisper(WhisperSettings(whisper_model=folder, local_files_only=True))
    with ProcessPoolExecutor(2, get_context("spawn")) as processes:
        (converted,) = set(processes.map(weights.converted_folder, [own, own]))
    assert [path for path in Path(converted).parent.iterdir() if path.is_dir()] == [Path(converted)]
    assert load_whisper(own)

    (folder / "model.safetensors").write_bytes(b"broken")
    broken = weights.describe_whisper(WhisperSettings(whisper_model=folder))
    with pytest.raises(InputError, match="cannot convert"):
        load_whisper(broken)
    assert [path for path in Path(converted).parent.iterdir() if path.is_dir()] == [Path(converted)]


@pytest.mark.large_model
def test_whisper_falls_back_to_the_cpu_unless_a_gpu_is_insisted_on(caplog, monkeypatch):
    import ctranslate2

    if ctranslate2.get_cuda_device_count():
        pytest.skip("needs a machine on which CTranslate2 cannot use a GPU")
    monkeypatch.setattr(logging.getLogger("turnnat_ray"), "propagate", True)
    Transcriber.of(TINY).on("cuda", asked_for="auto").setup()
    assert "It runs on the CPU" in caplog.text
    with pytest.raises(InputError, match="nvidia-cublas-cu12"):
        Transcriber.of(TINY).on("cuda", asked_for="cuda").setup()
