"""A LiveKit `AgentSession` on the line, with no room and only local models."""

import asyncio
import logging
import os
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool, inference, llm, stt
from livekit.agents.telemetry import set_tracer_provider
from livekit.agents.testing import fake_job_context
from livekit.agents.types import USERDATA_TTS_STARTED_TIME
from livekit.agents.voice import io
from livekit.local_inference import EOT
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tools.rig.caller import Caller
from tools.rig.line import Line
from tools.rig.saving import save_livekit_call, save_spans
from tools.rig.script import PARDON
from tools.rig.speech import FRAME_S, RATE
from tools.rig.stages import Stages
from turnnat_ray.eot.frameworks import livekit_code


def audio_frame(audio: bytes) -> rtc.AudioFrame:
    return rtc.AudioFrame(audio, RATE, 1, len(audio) // 2)


class LineInput(io.AudioInput):
    def __init__(self) -> None:
        super().__init__(label="line")
        self.frames: asyncio.Queue[bytes] = asyncio.Queue()

    async def __anext__(self) -> rtc.AudioFrame:
        return audio_frame(await self.frames.get())


class LineOutput(io.AudioOutput):
    """Play, pause and clear as a room's output does, and report playback in the same way."""

    def __init__(self, line: Line) -> None:
        capabilities = io.AudioOutputCapabilities(pause=True)
        super().__init__(label="line", capabilities=capabilities, sample_rate=RATE)
        self.line = line
        self.n_sent = 0
        self.has_started = self.is_flushed = False

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        self.line.send(bytes(frame.data))
        self.n_sent += round(frame.duration / FRAME_S)

    def flush(self) -> None:
        super().flush()
        self.is_flushed = self.n_sent > 0

    def clear_buffer(self) -> None:
        if self.n_sent:
            super().flush()
            n_played = self.n_sent - len(self.line.from_agent)
            self.line.clear()
            self._finish(n_played, interrupted=True)

    def pause(self) -> None:
        self.line.pause()

    def resume(self) -> None:
        self.line.is_paused = False

    def report(self) -> None:
        if not self.has_started and self.n_sent > len(self.line.from_agent):
            self.has_started = True
            self.on_playback_started(created_at=time.time())
        if self.is_flushed and not self.line.from_agent:
            self._finish(self.n_sent, interrupted=False)

    def _finish(self, n_played: int, interrupted: bool) -> None:
        self.n_sent = 0
        self.has_started = self.is_flushed = False
        self.on_playback_finished(playback_position=n_played * FRAME_S, interrupted=interrupted)


class NoSTT(stt.STT):
    """The session runs an agent's STT and LLM nodes only if it has been given such models."""

    async def _recognize_impl(self, *args: Any, **kwargs: Any) -> stt.SpeechEvent:
        raise NotImplementedError


class NoLLM(llm.LLM):
    def chat(self, **kwargs: Any) -> llm.LLMStream:
        raise NotImplementedError


class ScriptedAgent(Agent):
    def __init__(self, stages: Stages) -> None:
        super().__init__(instructions="Follow the script.")
        self.stages = stages

    @function_tool
    async def look_up(self, turn: int) -> str:
        """Look up what the caller asked for."""
        return await self.stages.call_tool(turn)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.stages.note("decision")

    async def stt_node(self, audio, model_settings):
        async def listen() -> None:
            async for frame in audio:
                self.stages.hear(bytes(frame.data))

        listening, kinds = asyncio.create_task(listen()), stt.SpeechEventType
        try:
            async for text, is_final in self.stages.transcripts():
                kind = kinds.FINAL_TRANSCRIPT if is_final else kinds.INTERIM_TRANSCRIPT
                yield stt.SpeechEvent(kind, alternatives=[stt.SpeechData("en", text, confidence=1)])
        finally:
            listening.cancel()

    async def llm_node(self, chat_ctx, tools, model_settings):
        turn = self.stages.turn
        calls_tool = self.stages.needs_tool(turn)
        async for word in self.stages.generate(turn, calls_tool):
            yield word
        if calls_tool:
            key = uuid.uuid4().hex
            call = llm.FunctionToolCall(
                name="look_up", arguments=f'{{"turn": {turn}}}', call_id=key
            )
            yield llm.ChatChunk(id=key, delta=llm.ChoiceDelta(tool_calls=[call]))

    async def tts_node(self, text, model_settings):
        sentence = ""
        async for piece in text:
            for character in piece:
                sentence += character
                if character in ".?":
                    # LiveKit's own TTS plugins say when they were given the sentence.
                    asked = {USERDATA_TTS_STARTED_TIME: time.perf_counter()}
                    async for audio in self.stages.synthesise(sentence.strip()):
                        (frame := audio_frame(audio)).userdata.update(asked)
                        yield frame
                    sentence = ""


async def hold_call(stages: Stages, folder: Path) -> None:
    """Hold the call, and save the session's own recording, its report and its trace."""
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    set_tracer_provider(provider)
    # This job has no server's address, so it uploads nothing.
    os.environ.pop("LIVEKIT_OBSERVABILITY_URL", None)
    with fake_job_context(job_id=stages.script.id) as ctx:
        await converse(stages)
        save_livekit_call(ctx, folder)
    save_spans(folder / f"{stages.script.id}.trace.json", exporter)


async def converse(stages: Stages) -> None:
    logging.getLogger("livekit.agents").setLevel(logging.ERROR)
    settings, line = stages.script.settings, stages.line
    # The adaptive mode of interruption and the default turn detector can call LiveKit's cloud.
    handling: dict[str, Any] = {"interruption": {"mode": "vad"}, "turn_detection": "vad"}
    if settings["turn_detection"] == "v1-mini":
        handling["turn_detection"] = inference.TurnDetector(version="v1-mini")
        EOT().predict(np.zeros(RATE, np.int16))  # The first prediction loads the model.
    for name, value in settings.items():
        if "." in name:
            group, key = name.split(".")
            handling.setdefault(group, {})[key] = value
    if rule := stages.script.rule:
        pasted = stages.script.paste(livekit_code(rule))["session"]
        handling["turn_detection"] = pasted.turn_detection
        handling["endpointing"] = pasted.options.turn_handling["endpointing"]
    session = AgentSession(
        stt=NoSTT(capabilities=stt.STTCapabilities(streaming=True, interim_results=True)),
        llm=NoLLM(),
        vad=inference.VAD(model="silero"),
        turn_handling=handling,
        aec_warmup_duration=settings["aec_warmup_duration"],
        transcription_timeout=settings["transcription_timeout"],
        session_close_transcript_timeout=0,
    )
    session.input.audio = source = LineInput()
    session.output.audio = sink = LineOutput(line)

    @session.on("user_state_changed")
    def note_quiet(event: Any) -> None:
        if event.old_state == "speaking":
            stages.note("quiet", event.created_at)

    @session.on("user_transcription_timeout")
    def ask_again(event: Any) -> None:
        async def audio():
            async for chunk in stages.synthesise(text):
                yield audio_frame(chunk)

        text = stages.script.replies[PARDON].sentences[0]
        if session.current_speech is None:
            session.say(text, audio=audio())

    async def to_agent(audio: bytes) -> None:
        source.frames.put_nowait(audio)
        sink.report()

    await session.start(ScriptedAgent(stages), record=True)
    session.generate_reply()
    await Caller(stages).call(to_agent)
    await session.interrupt(force=True)
    await session.aclose()
