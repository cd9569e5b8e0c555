"""A caller who follows the script and reacts to what the line plays."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random

from tools.rig.script import PARDON, Turn
from tools.rig.speech import FRAME, Clip
from tools.rig.stages import Stages
from tools.rig.truth import Utterance

N_TRIES = 3


class Caller:
    def __init__(self, stages: Stages) -> None:
        self.stages, self.script, self.line = stages, stages.script, stages.line
        self.runs, self.said = self.line.record.runs, self.line.record.caller
        self._transcribing: list[asyncio.Task] = []

    async def call(self, to_agent: Callable[[bytes], Awaitable[None]]) -> None:
        """Hold the whole call, and pass each frame of the caller's side to the agent."""
        talking = asyncio.create_task(self._talk())
        talking.add_done_callback(lambda _: setattr(self.line, "is_hung_up", True))
        await self.line.run(to_agent)
        for task in (talking, *self._transcribing):
            if not task.cancel():
                task.result()

    async def _talk(self) -> None:
        turns, number, outcome = self.script.turns, 0, ""
        while True:
            turn = turns[number]
            act = "turn" if turn.act == "barge_in" else turn.act
            await self._take_turn(number, "barge_in" if outcome == "barged" else act)
            for n_tries in range(1, N_TRIES + 1):
                outcome = await self._listen(number)
                if outcome in ("replied", "barged"):
                    break
                if n_tries == N_TRIES:
                    return
                has_heard_some = any(run.reply == number for run in self.runs)
                if not turn.clips or (outcome == "ignored" and (turn.prompt or has_heard_some)):
                    await self._say(turn.prompt or turns[0].prompt, "prompt", number)
                else:
                    await self._take_turn(number, "retry")
            if turn.act == "closing":
                await self._say(self.script.goodbye, "goodbye", number)
                await self._wait(0.5)
                return
            is_late = self.line.now_s > self.script.settings["length_s"] and outcome != "barged"
            number = len(turns) - 1 if is_late else number + 1

    async def _take_turn(self, number: int, act: str) -> None:
        turn = self.script.turns[number]
        for index, clip in enumerate(turn.clips):
            if index:
                await self._wait(turn.pause_s if act != "retry" else 0.2)
            gives_up_after_s = turn.gives_up_after_s if index and self._is_agent_heard() else None
            await self._say(clip, "continuation" if index else act, number, gives_up_after_s)

    async def _say(self, clip: Clip, act: str, number: int, most_s: float | None = None) -> None:
        line, frames = self.line, clip.samples.reshape(-1, FRAME)
        if most_s is not None and most_s < clip.length_s:
            frames = frames[: round(len(frames) * most_s / clip.length_s)].copy()
            frames[-3:] *= [[0.7], [0.4], [0.15]]
            words = clip.text.split()
            n_words = max(1, round(len(words) * most_s / clip.length_s))
            clip, act = Clip(frames.ravel(), " ".join(words[:n_words])), "given_up"
        said = Utterance(line.now_s, round(line.now_s + clip.length_s, 2), act, clip.text, number)
        n_earlier = sum((other.turn, other.act) == (number, act) for other in self.said)
        rng = Random(f"{self.script.seed} {number} {act} {n_earlier}")
        self.said.append(said)
        line.from_caller.extend(frames)
        if act != "goodbye":
            self._transcribing.append(asyncio.create_task(self.stages.transcribe(said, clip, rng)))
        while line.from_caller:
            await line.tick()

    async def _listen(self, number: int) -> str:
        """Listen until it is time to speak, and return why: replied, barged, pardon or ignored."""
        line, turns = self.line, self.script.turns
        turn, following = turns[number], turns[min(number + 1, len(turns) - 1)]
        since_s, barges_in = line.now_s, following.act == "barge_in"
        while True:
            await line.tick()
            last = self.runs[-1] if self.runs else None
            quiet_s = line.now_s - max(since_s, last.end_s if last else 0)
            if last and last.end_s > since_s and last.ends_reply and quiet_s >= following.gap_s:
                return "pardon" if last.reply == PARDON else "replied"
            if quiet_s >= turn.patience_s:
                return "ignored"
            if barges_in and quiet_s == 0 and self._has_reached(number, turn, since_s, 2.5):
                return "barged"
            has_reacted = any(said.turn == number and said.is_aside for said in self.said)
            is_due = quiet_s < 0.2 and self._has_reached(number, turn, since_s, 0.8)
            if turn.reaction and is_due and not has_reacted:
                await self._say(turn.reaction[1], turn.reaction[0], number)

    def _has_reached(self, number: int, turn: Turn, since_s: float, margin_s: float) -> bool:
        """Tell whether the reply is at the point of reaction, with `margin_s` of it to come."""
        last, reply = self.runs[-1] if self.runs else None, self.script.replies[number]
        if not last or last.reply != number or self.line.now_s < since_s + 1:
            return False
        lengths_s = [self.script.takes[text][0].length_s for text in reply.sentences]
        first_s = 0.7 + sum(lengths_s[: reply.n_before_tool])
        last_s = sum(lengths_s) - margin_s
        due_s = first_s + turn.reaction_share * max(0, last_s - first_s)
        return due_s <= sum(lengths_s[: last.sentence + 1]) - last.left_s <= last_s + 0.1

    def _is_agent_heard(self) -> bool:
        return bool(self.runs) and self.runs[-1].end_s == self.line.now_s

    async def _wait(self, length_s: float) -> None:
        end_s = self.line.now_s + length_s
        while self.line.now_s < end_s:
            await self.line.tick()
