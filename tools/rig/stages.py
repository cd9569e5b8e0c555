"""Scripted STT, LLM, tool and TTS stages, which both frameworks wrap."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from random import Random

import numpy as np

from tools.rig.line import PACKET_FRAMES, Label, Line, pcm
from tools.rig.script import Script
from tools.rig.speech import FRAME, FRAME_S, Clip
from tools.rig.truth import Utterance

INTERIM_EVERY_S = 0.2
CHUNK_FRAMES = 5


class Stages:
    def __init__(self, script: Script, line: Line) -> None:
        self.script, self.line = script, line
        self.turn = 0
        """The latest turn that has a final transcript. The LLM answers this one."""
        self.unknown_texts: list[str] = []
        """What the framework gave the TTS that is no sentence of the script."""
        self.marks: list[tuple[str, float]] = []
        """When each stage began and gave its first result, by the rig's own watch."""
        self._transcripts: asyncio.Queue[tuple[str, bool]] = asyncio.Queue()
        self._muted_frames: set[int] = set()
        self._tools_done: set[int] = set()
        self._n_said: Counter[str] = Counter()
        self._cold_start_s = script.settings["greeting_s"]
        self._dither = np.random.default_rng(script.seed)

    def note(self, name: str, at: float | None = None) -> None:
        self.marks.append((name, at or time.time()))

    def hear(self, audio: bytes) -> None:
        """Note when the framework gives the STT silence in place of the caller."""
        if not any(audio):
            self._muted_frames.update(range(self.line.n_played - PACKET_FRAMES, self.line.n_played))

    async def transcripts(self) -> AsyncIterator[tuple[str, bool]]:
        """Yield each transcript, and whether it is final."""
        while True:
            yield await self._transcripts.get()

    async def transcribe(self, said: Utterance, clip: Clip, rng: Random) -> None:
        """Follow one utterance as it is spoken. Its words are taken to be evenly spaced."""
        settings, line, words = self.script.settings, self.line, clip.text.split()
        delay_s = self.script.replies[said.turn].stt_s
        miss_rate = settings["stt_miss_rate"] if len(words) == 1 else 0
        if said.act == "murmur":
            miss_rate = 1 - settings["stt_murmur_rate"]
        elif said.act in ("retry", "prompt"):
            miss_rate /= 3
        is_missed, is_late = rng.random() < miss_rate, rng.random() < settings["stt_late_rate"]
        if is_missed or not words:
            return

        def heard(until_s: float) -> list[str]:
            word_s = clip.length_s / len(words)
            middles_s = (said.start_s + (index + 0.5) * word_s for index in range(len(words)))
            return [
                word
                for word, at_s in zip(words, middles_s, strict=True)
                if at_s < min(until_s, said.end_s)
                and round(at_s / FRAME_S) not in self._muted_frames
            ]

        def finalise(final: list[str]) -> None:
            if final:
                self.turn = max(self.turn, said.turn)
                said.finals_s.append(line.now_s)
                self.note("transcript")
                self._transcripts.put_nowait((" ".join(final), True))

        interim: list[str] = []
        while (left_s := said.end_s + delay_s - line.now_s) > 0:
            if (so_far := heard(line.now_s - delay_s)) != interim:
                interim = so_far
                self._transcripts.put_nowait((" ".join(interim), False))
            await asyncio.sleep(min(INTERIM_EVERY_S, left_s))
        final = heard(said.end_s)
        if is_late:
            # The last words of a long utterance come in a final of their own.
            n_on_time = len(final) - 2 if len(final) > 3 else 0
            finalise(final[:n_on_time])
            final = final[n_on_time:]
            await asyncio.sleep(rng.uniform(0.8, 2.5))
        finalise(final)

    def needs_tool(self, turn: int) -> bool:
        return self.script.replies[turn].tool_s is not None and turn not in self._tools_done

    async def generate(self, turn: int, calls_tool: bool) -> AsyncIterator[str]:
        """Yield the words of a turn's reply, or only those that come before its tool."""
        reply = self.script.replies[turn]
        cold_start_s, self._cold_start_s = self._cold_start_s, 0
        self.note("llm")
        await asyncio.sleep(reply.llm_s + cold_start_s)
        n_before = reply.n_before_tool
        for sentence in reply.sentences[:n_before] if calls_tool else reply.sentences[n_before:]:
            for word in sentence.split():
                yield f"{word} "
                await asyncio.sleep(0.008)

    async def call_tool(self, turn: int) -> str:
        self.note("tool")
        await asyncio.sleep(self.script.replies[turn].tool_s)
        self.note("result")
        self._tools_done.add(turn)
        return "found"

    async def synthesise(self, text: str) -> AsyncIterator[bytes]:
        """Stream a sentence and the silence after it, several times faster than it plays."""
        if text not in self.script.takes:
            # Pipecat flushes the start of a sentence when it cancels the LLM, and then drops it.
            if not any(sentence.startswith(text) for sentence in self.script.takes):
                self.unknown_texts.append(text)
            return
        number, reply = next((n, r) for n, r in self.script.replies.items() if text in r.sentences)
        sentence = reply.sentences.index(text)
        is_last = sentence == len(reply.sentences) - 1
        self.note("tts")
        await asyncio.sleep(reply.tts_s)
        self.note("audio")
        takes, n_said = self.script.takes[text], self._n_said[text]
        self._n_said[text] += 1
        # Half of the agents say a sentence again in the very same sound, as a cache would.
        samples = takes[n_said * (self.script.seed // 4 % 2) % len(takes)].samples
        n_frames = len(samples) // FRAME
        samples = np.pad(samples, (0, (6 if is_last else reply.gap_frames) * FRAME))
        # Dither of one bit makes every frame's bytes its own.
        frames = pcm(samples + self._dither.integers(-1, 2, len(samples)) / 32768).reshape(
            -1, FRAME
        )
        for index, frame in enumerate(frames[:n_frames]):
            label = Label(text, number, sentence, is_last, index, n_frames)
            self.line.labels[frame.tobytes()] = label
        stalled, share, stall_s = reply.stall if reply.stall and not n_said else (None, 0, 0)
        for start in range(0, len(frames), CHUNK_FRAMES):
            if stalled == sentence and start <= share * n_frames < start + CHUNK_FRAMES:
                while self.line.from_agent:
                    await self.line.tick()
                await asyncio.sleep(stall_s)
            yield frames[start : start + CHUNK_FRAMES].tobytes()
            await asyncio.sleep(FRAME_S)
