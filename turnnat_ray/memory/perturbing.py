"""`turnnat_ray.perturb_clip`: one pair, as `turnnat perturb` would make it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.libraries import one_numpy_thread
from turnnat_ray.memory.inputs import HeldSettings, recording_of
from turnnat_ray.perturb.candidates import ChosenPair, find_candidates
from turnnat_ray.perturb.edit import describe_edit, render_timing
from turnnat_ray.perturb.layout import load_layout
from turnnat_ray.perturb.render import render_audio
from turnnat_ray.perturb.settings import (
    DEFAULT_SEED,
    EditSettings,
    EditType,
    LevelSettings,
    TurnSettings,
)
from turnnat_ray.perturb.writing import pair_name

SHOWN_REASONS = 3


class PerturbClipOptions(HeldSettings, EditSettings, TurnSettings, LevelSettings):
    """What `perturb_clip` takes as keywords."""

    edit_type: EditType
    """The perturbation to make."""
    seed: int = DEFAULT_SEED
    """Decides the place, the amount and the crop."""


@dataclass(frozen=True, eq=False)
class PerturbedClip:
    """A stretch of a conversation before and after an edit. `judge` takes either as it is."""

    natural: Any = field(repr=False)
    """float32 [2, samples]; from spans, a list of dicts with channel, start, end and text."""
    edited: Any = field(repr=False)
    sample_rate: int | None
    edit_type: str
    edit_span_s: tuple[float, float]
    """Where the edit lies in the edited clip."""
    durations_s: tuple[float, float]
    """The lengths of the natural clip and the edited one."""
    edit_meta: Mapping[str, Any] = field(repr=False)
    """The record that the command writes into the clip's JSON."""


def perturb_clip(
    audio: Any,
    second_audio: Any = None,
    *,
    edit_type: str,
    sample_rate: float | None = None,
    **options: Any,
) -> PerturbedClip:
    """Make one natural and perturbed pair of anything that `judge` takes, with no file written.

    `options` are those of `PerturbClipOptions`; another `seed` gives another pair. Raises
    `InputError`, with the reasons, if the conversation has no place for this edit.
    """
    settings = PerturbClipOptions.model_validate(options | {"edit_type": edit_type})
    recording, kind = recording_of(audio, second_audio, sample_rate, settings), settings.edit_type
    with one_numpy_thread():
        layout = load_layout(recording, settings, None)
    seed = storage.seed_from(settings.seed, recording.id, kind)
    candidates, rejected = find_candidates(layout, kind, settings, seed, limit=1)
    if not candidates:
        reasons = "; ".join(reason for reason, _ in rejected.most_common(SHOWN_REASONS))
        raise InputError(f"{recording.id} has no place for {kind}: {reasons}")
    (candidate,), rate = candidates, None
    clips: list[Any]
    if isinstance(recording.source, AudioSource):
        seed = storage.seed_from(settings.seed, pair_name(ChosenPair(recording.id, kind, 0)))
        with open_audio(recording.source) as opened:
            *clips, _ = render_audio(candidate, layout, opened, settings, seed)
            rate = opened.sample_rate
    else:
        assert layout.annotation
        clips = [one.to_json() for one in render_timing(candidate, layout.annotation)]
    start_s, end_s = ((time_ms - candidate.start_ms) / 1000 for time_ms in candidate.edit.span_ms)
    durations_s = candidate.natural_length_ms / 1000, candidate.edited_length_ms / 1000
    return PerturbedClip(
        clips[0], clips[1], rate, kind, (start_s, end_s), durations_s, describe_edit(candidate)
    )
