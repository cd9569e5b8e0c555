"""Where a pair's edit lies, by its manifest, its sidecar or its samples."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_json
from turnnat_ray.scoring.moments import SpanS

_EDGES_MS = (
    ("edit_start_ms", "edit_end_ms"),
    ("removed_responder_start_ms", "removed_responder_end_ms"),
    ("insert_ms", "insert_end_ms"),
    ("speaker_end_ms", "responder_new_start_ms"),
)
"""The keys of `edit_meta` that bound an edit: ours, and then the published code's by type."""
LEAST_DIFFERENCE = 0.003
"""Samples that differ by less may only have been rounded or dithered."""
LEAST_SHARED_S = 1
"""Clips that differ sooner were cut, scaled or encoded apart, which hides the edit."""


class EditPlace(NamedTuple):
    """An edit in a pair's edited clip."""

    span_s: SpanS
    growth_s: float | None = None
    """How much time it put in, if that is stated. Otherwise the clips' lengths tell."""


def _described(meta: Mapping[str, Any]) -> EditPlace:
    edit = meta["edits"][0]
    each_ms = [(edit[first], edit[last]) for first, last in _EDGES_MS if {first, last} <= {*edit}]
    inserted = edit.get("inserted_backchannels", ())
    edges_ms = (
        each_ms[0] if each_ms else [one[k] for one in inserted for k in ("start_ms", "end_ms")]
    )
    growths_ms = [
        one["length_ms"] - one["end_ms"] + one["start_ms"]
        for one in meta.get("source_splices", ())
        if one["channel"] == 0
    ]
    # An edit on one channel alone puts in no time.
    growth_s = sum(growths_ms) / 1000 if "source_splices" in meta else None
    return EditPlace((min(edges_ms) / 1000, max(edges_ms) / 1000), growth_s)


def _in_sidecar(sidecar: File) -> EditPlace | None:
    """A sidecar need not exist, nor say anything of an edit."""
    with suppress(InputError, AttributeError, LookupError, TypeError, ValueError):
        return _described(parse_json(sidecar.read_text(), str(sidecar))["edit_meta"])
    return None


def _first_difference_s(sources: Sequence[AudioSource]) -> float | None:
    first, second = (replace(one, allow_mono=True) for one in sources)
    with suppress(InputError), open_audio(first) as natural, open_audio(second) as edited:
        n_same = 0
        for one, other in zip(natural.blocks(), edited.blocks(), strict=False):
            n_shared = min(one.shape[1], other.shape[1])
            gaps = np.abs(one[:, :n_shared] - other[:, :n_shared]).max(axis=0, initial=0)
            if len(differing := np.flatnonzero(gaps > LEAST_DIFFERENCE)):
                time_s = (n_same + int(differing[0])) / edited.sample_rate
                return time_s if time_s >= LEAST_SHARED_S else None
            n_same += n_shared
    return None


def find_edit(
    stated_s: SpanS | None, sidecar: File | None, sources: Sequence[AudioSource]
) -> EditPlace | None:
    """Take the manifest's span, the edited clip's sidecar, and any audio of the two clips."""
    described = _in_sidecar(sidecar) if sidecar else None
    if stated_s:
        return EditPlace(stated_s, described.growth_s if described else None)
    if described or len(sources) < 2:
        return described
    start_s = _first_difference_s(sources)
    return None if start_s is None else EditPlace((start_s, start_s), 0)
