"""Any recording or pair of a scoring run as a report shows it, from its row of `SHOWN_TABLE`."""

from typing import Any

from turnnat_ray.audio.files import File
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, RowsById, table_path
from turnnat_ray.report.edits import find_edit
from turnnat_ray.report.highlights import AGENT_COLUMNS, ScoredClip, ScoredPair, Timeline
from turnnat_ray.scoring.moments import FAULT_NAMES, Moment, across_kinds
from turnnat_ray.scoring.tables import SHOWN_TABLE
from turnnat_ray.scoring.timeline import CURVE_STEP_NATS, NO_VALUE


def scored_clip(shown: Row, side: int = 0, max_moments: int | None = None) -> ScoredClip:
    """Return a recording, or with `side` 1 a pair's edited clip."""
    row, audio = shown["timelines"][side], shown["audio"][side]["reference"]
    curve = {"curve": list(row["curve"]), "curve_step": CURVE_STEP_NATS, "no_value": NO_VALUE}
    speakers = shown["speaker_scores"][2 * side : 2 * side + 2]
    agent = next((one for one in speakers if one["role"] == AGENT), None)
    clip_id, group = speakers[0]["segment_id"], shown["group"]
    place: dict[str, Any] = {"id": shown["id"], "group": group or "", "side": side}
    moments = [Moment(**one | place) for one in shown["moments"] if one["id"] == clip_id]
    of_agent = {column: agent[one.name] for column, one in AGENT_COLUMNS.items()} if agent else {}
    return ScoredClip(
        id=clip_id,
        group=group,
        scores=shown["segments"][side] | of_agent,
        speakers=[one["speaker"] for one in speakers],
        timeline=Timeline.model_validate(row | curve),
        moments=across_kinds(moments)[:max_moments],
        n_faults=sum(one.kind in FAULT_NAMES for one in moments) if agent else None,
        audio=audio and AudioReference.model_validate_json(audio),
    )


def scored_pair(shown: Row, role: str, max_moments: int | None = None) -> ScoredPair:
    """Return a pair. `role` says why it is shown."""
    natural, edited = (scored_clip(shown, side, max_moments) for side in (0, 1))
    sources = [one.audio.source for one in (natural, edited) if one.audio]
    sidecar = File(*shown["sidecar"]) if shown["sidecar"] else None
    edit = find_edit(shown["edit_s"] and tuple(shown["edit_s"]), sidecar, sources)
    return ScoredPair(
        id=shown["id"],
        edit_type=shown["group"],
        role=role,
        edit_span_s=edit and edit.span_s,
        growth_s=edit and edit.growth_s,
        clips=(natural, edited),
    )


def shown_rows(folder: str) -> RowsById | None:
    """Open a run's table. A run that an earlier release stored has none."""
    return (
        RowsById(folder, SHOWN_TABLE) if storage.exists(table_path(folder, SHOWN_TABLE)) else None
    )
