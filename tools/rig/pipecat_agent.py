"""A Pipecat pipeline on the line, with an in-process transport and only local models."""

import asyncio
import sys
import uuid
from dataclasses import fields
from pathlib import Path
from typing import Any

from loguru import logger
from opentelemetry import trace
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.audio.audio_buffer_processor import AudioBufferProcessor
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns import user_start, user_stop
from pipecat.turns.empty_user_turn import EmptyUserTurnConfig
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.time import time_now_iso8601
from pipecat.utils.tracing.service_decorators import traced_llm, traced_stt, traced_tts
from pipecat.utils.tracing.setup import setup_tracing
from pipecat.workers.runner import WorkerRunner

from tools.rig.caller import Caller
from tools.rig.line import Line
from tools.rig.saving import save_audio, save_spans
from tools.rig.script import PARDON
from tools.rig.speech import RATE
from tools.rig.stages import Stages
from turnnat_ray.eot.frameworks import pipecat_code

BUFFER_FRAMES = 5
TRANSPORT = TransportParams(audio_in_enabled=True, audio_out_enabled=True)


class LineInput(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class LineOutput(BaseOutputTransport):
    """Keep a short buffer ahead of the line, and clear it on interruption as a carrier does."""

    def __init__(self, line: Line) -> None:
        super().__init__(TRANSPORT)
        self.line = line

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InterruptionFrame):
            self.line.clear()

    async def write_audio_frame(self, frame) -> bool:
        self.line.send(frame.audio)
        while len(self.line.from_agent) >= BUFFER_FRAMES:
            await self.line.tick()
        return True


class Scripted:
    def __init__(self, stages: Stages, settings: type, **options: Any) -> None:
        unused = {field.name: None for field in fields(settings) if field.name != "extra"}
        super().__init__(settings=settings(**unused | {"model": "script"}), **options)
        self.stages = stages

    def can_generate_metrics(self) -> bool:
        return True


class ScriptedSTT(Scripted, STTService):
    async def run_stt(self, audio):
        yield None

    async def process_frame(self, frame, direction):
        if isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self.stages.note("quiet", frame.timestamp - frame.stop_secs)
        await super().process_frame(frame, direction)

    async def relay(self) -> None:
        async for text, is_final in self.stages.transcripts():
            if is_final:
                frame = frames.TranscriptionFrame(text, "", time_now_iso8601(), finalized=True)
                await self.push_frame(frame)
                await self._handle_transcription(text, True)
            else:
                await self.push_frame(
                    frames.InterimTranscriptionFrame(text, "", time_now_iso8601())
                )

    @traced_stt
    async def _handle_transcription(self, transcript, is_final, language=None):
        """Pipecat's own services record their spans through a method like this."""


class ScriptedLLM(Scripted, LLMService):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            return await self.push_frame(frame, direction)
        await self.push_frame(frames.LLMFullResponseStartFrame())
        try:
            await self._process_context(frame.context)
        finally:
            await self.push_frame(frames.LLMFullResponseEndFrame())

    @traced_llm
    async def _process_context(self, context):
        idle_prompt = self.stages.script.settings["empty_user_turn.idle_prompt"]
        is_empty = idle_prompt and any(
            m.get("content") == idle_prompt for m in context.messages[-1:]
        )
        turn = PARDON if is_empty else self.stages.turn
        calls_tool = self.stages.needs_tool(turn)
        await self.start_ttfb_metrics()
        async for word in self.stages.generate(turn, calls_tool):
            await self.stop_ttfb_metrics()
            await self.push_frame(frames.LLMTextFrame(word))
        if calls_tool:
            call = frames.FunctionCallFromLLM("look_up", uuid.uuid4().hex, {"turn": turn}, context)
            await self.run_function_calls([call])

    async def look_up(self, params):
        await params.result_callback(await self.stages.call_tool(params.arguments["turn"]))


class ScriptedTTS(Scripted, TTSService):
    @traced_tts
    async def run_tts(self, text, context_id):
        async for audio in self.stages.synthesise(text.strip()):
            await self.stop_ttfb_metrics()
            yield frames.TTSAudioRawFrame(audio, RATE, 1, context_id=context_id)


class WatchedSmartTurn(LocalSmartTurnAnalyzerV3):
    stages: Stages

    async def analyze_end_of_turn(self):
        verdict = await super().analyze_end_of_turn()
        self.stages.note("verdict")
        return verdict


def user_params(stages: Stages) -> LLMUserAggregatorParams:
    settings = stages.script.settings
    interrupts = {"enable_interruptions": settings["enable_interruptions"]}
    start = [
        user_start.VADUserTurnStartStrategy(**interrupts),
        user_start.TranscriptionUserTurnStartStrategy(**interrupts),
    ]
    if min_words := settings["min_words"]:
        start = [user_start.MinWordsUserTurnStartStrategy(min_words=min_words, **interrupts)]
    if rule := stages.script.rule:
        params = stages.script.paste(pipecat_code(rule))["user_params"]
        params.user_turn_strategies.start = start
        return params
    if settings["stop_strategy"] == "smart_turn":
        params = SmartTurnParams(stop_secs=settings["smart_turn.stop_secs"])
        analyzer = WatchedSmartTurn(params=params)
        analyzer.stages = stages
        stop = user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=analyzer)
    else:
        timeout = settings["user_speech_timeout"]
        stop = user_stop.SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=timeout)
    vad = {name[4:]: value for name, value in settings.items() if name.startswith("vad.")}
    return LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(params=VADParams(**vad)),
        user_turn_strategies=UserTurnStrategies(start=start, stop=[stop]),
        user_turn_stop_timeout=settings["user_turn_stop_timeout"],
        empty_user_turn=EmptyUserTurnConfig(idle_prompt=settings["empty_user_turn.idle_prompt"]),
    )


async def hold_call(stages: Stages, folder: Path) -> None:
    """Hold the call, and save its recording and spans. Tracing is global, so a process has one."""
    logger.remove()
    logger.add(sys.stderr, level="ERROR")
    setup_tracing(exporter=(exporter := InMemorySpanExporter()))
    params = user_params(stages)
    context = LLMContextAggregatorPair(LLMContext(), user_params=params)
    context.user().add_event_handler("on_user_turn_stopped", lambda *_: stages.note("decision"))
    source = LineInput(TRANSPORT)
    stt = ScriptedSTT(stages, STTSettings, ttfs_p99_latency=1.0)
    llm = ScriptedLLM(stages, LLMSettings)
    llm.register_function("look_up", llm.look_up)
    tts = ScriptedTTS(stages, TTSSettings, push_start_frame=True, push_stop_frames=True)
    sink = LineOutput(stages.line)
    recorder, path = AudioBufferProcessor(num_channels=2), folder / f"{stages.script.id}.wav"
    recorder.add_event_handler("on_audio_data", lambda _, *audio: save_audio(path, *audio))
    worker = PipelineWorker(
        Pipeline([source, stt, context.user(), llm, tts, sink, recorder, context.assistant()]),
        params=PipelineParams(audio_out_sample_rate=RATE, enable_metrics=True),
        conversation_id=stages.script.id,
        enable_tracing=True,
        enable_rtvi=False,
    )
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await asyncio.wait_for(started.wait(), 60)
    await recorder.start_recording()
    relaying = asyncio.create_task(stt.relay())
    await worker.queue_frame(frames.LLMRunFrame())
    await Caller(stages).call(
        lambda audio: source.push_audio_frame(frames.InputAudioRawFrame(audio, RATE, 1))
    )
    relaying.cancel()
    await worker.cancel()
    await running
    trace.get_tracer_provider().force_flush()
    save_spans(path.with_suffix(".json"), exporter)
