"""Saving a call's recording and log. The guide on slow replies shows these very functions."""

import json
import shutil
import wave
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans


def save_livekit_call(ctx, folder: Path) -> None:
    report = ctx.make_session_report()
    shutil.copy(report.audio_recording_path, folder / f"{report.job_id}.ogg")
    (folder / f"{report.job_id}.json").write_text(json.dumps(report.to_dict(), default=str))


def save_audio(path: Path, audio: bytes, sample_rate: int, n_channels: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((n_channels, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(audio)


def save_spans(path: Path, exporter) -> None:
    path.write_text(MessageToJson(encode_spans(exporter.get_finished_spans())))
