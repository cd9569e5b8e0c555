"""A plain table of `stage`, `start` and `end`, for any other stack."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from turnnat_ray.corpus.rows import InputRow
from turnnat_ray.corpus.window import EPOCH_FROM_S
from turnnat_ray.errors import InputError
from turnnat_ray.measure import format_list
from turnnat_ray.settings import plain_key
from turnnat_ray.timing.logged.agent_log import AgentLog, LoggedSpeech
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STAGES, STT, TTS

COLUMNS = "stage", "start", "end"
SPEECH = "speech"
_NAMES = [*(one.name for one in STAGES), SPEECH]


def _time_s(row: InputRow, column: str) -> float:
    if ":" in (cell := row.first(column, f"{column}_s")):
        with suppress(ValueError):
            time = datetime.fromisoformat(cell)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return row.number_in(column, f"{column}_s")


def read_stage_table(rows: Iterable[InputRow]) -> AgentLog:
    """The agent speaks at each `speech` row or, if there are none, at the end of each `tts` row."""
    spans: dict[str, list[tuple[float, float]]] = {name: [] for name in _NAMES}
    for row in rows:
        if (name := plain_key(row.first("stage"))) not in spans:
            raise row.error(f"stage must be {format_list(_NAMES, 'or')}, not {name!r}")
        start_s = _time_s(row, "start")
        if row.first("end", "end_s") or name == SPEECH:  # A stage that was cancelled has no end.
            spans[name].append((start_s, start_s if name == SPEECH else _time_s(row, "end")))
    log = AgentLog()
    for stage in STAGES:
        for start_s, end_s in spans[stage.name]:
            if stage is LLM:  # The user waits for the model only until synthesis has begun.
                end_s = min([end_s, *(at_s for at_s, _ in spans[TTS.name] if at_s > start_s)])
            log.add_from(start_s, stage, end_s - start_s)
    if log.n_absurd > len(log.stages):
        raise InputError("most of its stages end before they start or last minutes; give seconds")
    if log.stages and not (spans[SPEECH] or spans[TTS.name]):
        raise InputError(f"it needs rows of {TTS.name} or {SPEECH}, to show when the agent spoke")
    first_s = min((start_s for own in spans.values() for start_s, _ in own), default=0)
    log.origin_s = first_s if first_s > EPOCH_FROM_S else 0

    starts_s = [one for one, _ in spans[SPEECH]] or [one for _, one in spans[TTS.name]]
    stops_s = [one for one, _ in spans[ENDPOINTING.name] or spans[STT.name]]
    previous_s = -float("inf")
    for start_s in sorted(starts_s):
        stop_s = max((one for one in stops_s if previous_s < one < start_s), default=None)
        latency_s = None if stop_s is None else log.delay_s(start_s - stop_s)
        log.speeches.append(LoggedSpeech(previous_s := start_s, latency_s))
    return log
