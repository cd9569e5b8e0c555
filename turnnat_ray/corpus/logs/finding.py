"""Finding a recording's log, and choosing its reader."""

import re
from collections.abc import Callable
from functools import lru_cache

from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.catalog import TABLE_SUFFIXES, laid_out_as
from turnnat_ray.corpus.formats.draft import Json, UnknownFormatError
from turnnat_ray.corpus.logs import platforms
from turnnat_ray.corpus.logs.livekit import read_session_report
from turnnat_ray.corpus.logs.table import COLUMNS, read_stage_table
from turnnat_ray.corpus.logs.traces import read_trace
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.rows import rows_in
from turnnat_ray.io import storage
from turnnat_ray.io.text import parse_json
from turnnat_ray.timing.logged.agent_log import AgentLog

BESIDE = (".log.json", ".log.jsonl", ".log.csv")
"""What takes the place of the audio's suffix in its log's name. So may `.json` alone."""
READERS: dict[str, Callable[[Json], AgentLog | None]] = {
    "LiveKit's session report": read_session_report,
    "ElevenLabs Agents' conversation": platforms.read_elevenlabs_agents,
    "Vapi's call with turnLatencies": platforms.read_vapi_latencies,
    "Retell's call with latency": platforms.read_retell_latencies,
}
TRACE = "a trace of LiveKit or Pipecat as OTLP JSON"
_LOG_KEY = re.compile(
    r'"(chat_history|resource_?spans|time_?in_?call_?secs|turn_?latencies|e2e)"\s*:', re.IGNORECASE
)


@lru_cache(maxsize=4)
def _has_log_keys(file: File, *_state: object) -> bool:
    return bool(_LOG_KEY.search(file.read_text("replace")))


def is_json_log(file: File) -> bool:
    """Tell by its keys whether a file that may well be a transcript is a log, or is both."""
    is_there = storage.suffix(file.member or file.path) == ".json" and file.exists()
    return is_there and _has_log_keys(file, file.status())


def named_logs(recording: Recording) -> list[File]:
    """Return the log that the user gave, or else those beside the audio that are named as logs."""
    if recording.reading.log_path:
        return [File(recording.reading.log_path)]
    if not isinstance(source := recording.source, AudioSource) or source.member:
        return []
    names = (storage.with_suffix(path, suffix) for path in source.paths for suffix in BESIDE)
    return [file for name in names if (file := File(name, is_guess=True)).exists()]


def own_documents(recording: Recording) -> list[File]:
    """Return a recording's transcript and sidecars, any of which may be absent."""
    source = recording.source
    others = source.sidecars if isinstance(source, AudioSource) else [File(source.path)]
    return [File(recording.reading.transcript_path), *others]


def log_file(recording: Recording) -> File | None:
    """Return a recording's log: one that is named so, or else a transcript that is also one."""
    if named := named_logs(recording):
        return named[0]
    return next(filter(is_json_log, own_documents(recording)), None)


def _read_documents(text: str) -> AgentLog | None:
    lines = [line for line in text.split("\n") if line.strip()]
    are_many = all(line.startswith("{") for line in lines)
    documents = [parse_json(one, "it") for one in (lines if are_many else [text])]
    with laid_out_as(TRACE, "it"):
        log = read_trace(documents)
    for name, read in READERS.items():
        with laid_out_as(name, "it"):
            log = log or read(documents[0])
    return log


def read_log(file: File) -> AgentLog:
    """Read a log in any format. An error's text calls the file "it", or names one of its rows."""
    text, suffix = file.read_text().strip(), storage.suffix(file.member or file.path)
    if text.startswith("{") and (log := _read_documents(text)):
        return log
    if suffix in (*TABLE_SUFFIXES, ".txt") or text.startswith("["):
        with file.open() as stream:
            rows = list(rows_in(stream, "the table", suffix, *COLUMNS))
        if rows and "stage" in rows[0].cells:
            return read_stage_table(rows)
    raise UnknownFormatError(
        f"it is in no known format of logs. These are read: {', '.join(READERS)}, {TRACE}, "
        "and a table with the columns stage, start and end"
    )
