"""The telephone line: it plays both sides in real time, and keeps a record of what it played."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from tools.rig.script import Script
from tools.rig.speech import FRAME, FRAME_S
from tools.rig.truth import Record, Run

LONGEST_CALL_S = 80
ECHO_DELAY_FRAMES = 8
PACKET_FRAMES = 2
"""The agent hears 40 ms at a time, which costs the frameworks half the work of 20 ms."""


@dataclass(frozen=True)
class Label:
    """Where a frame of the agent's speech lies in the script."""

    text: str
    reply: int
    sentence: int
    is_last_sentence: bool
    frame: int
    n_frames: int


def pcm(samples: np.ndarray) -> np.ndarray:
    return np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)


class Line:
    """Time on the line is counted in frames, so the record and the recording cannot disagree."""

    def __init__(self, script: Script) -> None:
        n_frames = round(LONGEST_CALL_S / FRAME_S)
        self.audio = np.zeros((2, n_frames, FRAME), np.float32)
        if (noise_db := script.settings["noise_db"]) is not None:
            white = np.random.default_rng(script.seed).standard_normal((n_frames, FRAME))
            hiss = lfilter([1], [1, -0.9], white.ravel()).reshape(white.shape)
            self.audio[0] = hiss * 10 ** (noise_db / 20) / hiss.std()
        echo_db = script.settings["echo_db"]
        self.echo_gain = 0 if echo_db is None else 10 ** (echo_db / 20)
        self.record = Record(has_echo=echo_db is not None)
        self.labels: dict[bytes, Label] = {}
        """The frameworks pass on only samples, so a frame of speech is known by its bytes."""
        self.from_agent: deque[bytes] = deque()
        self.from_caller: deque[np.ndarray] = deque()
        self.is_paused = False
        self.is_hung_up = False
        self.n_played = 0
        self.started_at = 0.0
        self.lags_s: list[float] = []
        self._ticked = asyncio.Event()

    @property
    def now_s(self) -> float:
        return round(self.n_played * FRAME_S, 2)

    async def tick(self) -> None:
        """Wait until the next frame has been played."""
        await self._ticked.wait()

    def send(self, audio: bytes) -> None:
        self.from_agent.extend(audio[i : i + 2 * FRAME] for i in range(0, len(audio), 2 * FRAME))

    def pause(self) -> None:
        if not self.is_paused:
            self.record.stops_s.append(self.now_s)
        self.is_paused = True

    def clear(self) -> None:
        self.record.stops_s.append(self.now_s)
        self.from_agent.clear()

    async def run(self, to_agent: Callable[[bytes], Awaitable[None]]) -> None:
        """Answer the call, and play it until the caller hangs up."""
        self.started_at, origin = time.time(), time.monotonic()
        while not self.is_hung_up and self.n_played < self.audio.shape[1]:
            due = origin + (self.n_played + 1) * FRAME_S
            # A late clock still sleeps, so that the framework can keep up with it.
            await asyncio.sleep(max(0.003, due - time.monotonic()))
            self.lags_s.append(time.monotonic() - due)
            caller, agent = self.audio[:, self.n_played]
            label = None
            if self.from_agent and not self.is_paused:
                frame = self.from_agent.popleft()
                agent[:] = np.frombuffer(frame, np.int16) / 32768
                label = self.labels.get(frame)
            if self.from_caller:
                caller += self.from_caller.popleft()
            caller += self.echo_gain * self.audio[1, max(0, self.n_played - ECHO_DELAY_FRAMES)]
            start_s = self.now_s
            self.n_played += 1
            if label:
                self._note(label, start_s)
            if self.n_played % PACKET_FRAMES == 0:
                packet = self.audio[0, self.n_played - PACKET_FRAMES : self.n_played]
                await to_agent(pcm(packet).tobytes())
            self._ticked.set()
            self._ticked.clear()
        self.record.end_s = self.now_s

    def _note(self, label: Label, start_s: float) -> None:
        runs = self.record.runs
        if not (runs and label.frame and runs[-1].end_s == start_s and runs[-1].text == label.text):
            place = (label.reply, label.sentence, label.is_last_sentence)
            runs.append(Run(start_s, start_s, label.text, *place, offset_s=label.frame * FRAME_S))
        runs[-1].end_s = self.now_s
        runs[-1].left_s = (label.n_frames - label.frame - 1) * FRAME_S

    def recording(self) -> np.ndarray:
        """Return the call as 16-bit samples, of shape (n_samples, 2)."""
        return pcm(self.audio[:, : self.n_played].reshape(2, -1).T)
