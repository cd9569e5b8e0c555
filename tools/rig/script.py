"""The script of a call: its settings, what each side will say, and each stage's delays."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random
from typing import Any

import numpy as np
from scipy.signal import butter, sosfilt

from tools.rig.speech import FRAME, RATE, SENTENCES, Clip, Speech
from turnnat_ray.eot.policies import Rule

FRAMEWORKS = ("livekit", "pipecat")
N_TURNS = 8
PARDON = -1
"""The number of the reply that asks the caller to say it again."""

# A setting's first value is the well-tuned one. Other agents draw from all of its values.
COMMON = {
    "stt_s": (0.2, 0.15, 0.3, 0.45),
    "llm_s": (0.35, 0.25, 0.3, 0.5, 0.7, 1.3),
    "tts_s": (0.15, 0.1, 0.2, 0.35),
    "tool_s": (1.2, 3.0, 6.0, 8.0),
    "greeting_s": (0.0, 0.0, 0.5, 1.0, 3.0, 5.0, 5.5, 7.0),
    "tool_rate": (0.15, 0.25, 0.35),
    "stt_miss_rate": (0.0, 0.4, 0.8),
    "stt_late_rate": (0.0, 0.0, 0.15, 0.3),
    "stt_murmur_rate": (0.3, 0.8, 1.0, 1.0),
    "tts_stall_rate": (0.0, 0.0, 0.2, 0.4),
}
OWN = {
    "livekit": {
        "turn_detection": ("v1-mini", "v1-mini", "vad", "vad"),
        "endpointing.min_delay": (0.7, 0.2, 0.3, 0.5, 0.5, 1.8),
        "endpointing.max_delay": (1.1, 2.5, 3.0, 6.0),
        "interruption.enabled": (True, True, True, True, True, False),
        "interruption.min_duration": (0.5, 0.2, 0.5, 0.8, 1.5),
        "interruption.min_words": (2, 0, 0, 0, 3, 5),
        "interruption.resume_false_interruption": (True, True, False),
        "interruption.false_interruption_timeout": (1.0, 2.0, 2.0),
        "interruption.discard_audio_if_uninterruptible": (True, False),
        "preemptive_generation.enabled": (True, False),
        "aec_warmup_duration": (0.0, 3.0),
        "transcription_timeout": (None, None, None, 1.0),
    },
    "pipecat": {
        "vad.confidence": (0.7, 0.5, 0.7, 0.85),
        "vad.start_secs": (0.2, 0.1, 0.2, 0.4),
        "vad.stop_secs": (0.2, 0.2, 0.2, 0.5, 0.8),
        "stop_strategy": ("smart_turn", "speech_timeout"),
        "smart_turn.stop_secs": (0.8, 3.0, 3.0),
        "user_speech_timeout": (0.6, 0.2, 0.6, 1.8),
        "min_words": (2, 0, 0, 0, 0, 3, 5),
        "enable_interruptions": (True, True, True, False, False),
        "user_turn_stop_timeout": (5.0, 5.0, 2.0),
        "empty_user_turn.idle_prompt": (None, None, None, "Ask the user to say that again."),
    },
}
# The line and the caller vary for well-tuned agents too.
SURROUNDINGS = {
    "noise_db": (None, -65, -55, -45),
    "echo_db": (None,) * 10 + (-32, -22),
    "telephone_band": (False, True),
    "pause_rate": (0.45,),
    "answer_rate": (0.35,),
    "barge_in_rate": (0.25,),
    "murmur_rate": (0.5,),
    "length_s": (32, 36, 40),
}
ONLY_ON_REQUEST = {"silent_tools": False, "policy": None}
"""A `policy` is `[threshold, delay_s, timeout_s]`, as `turnnat eot` recommends them."""


@dataclass
class Reply:
    """What the agent says to one turn."""

    sentences: list[str]
    stt_s: float
    llm_s: float
    tts_s: float
    tool_s: float | None = None
    n_before_tool: int = 0
    """1 if its first sentence asks the caller to wait for the tool."""
    gap_frames: int = 15
    stall: tuple[int, float, float] | None = None
    """The sentence at which the TTS stream stalls, the share that comes first, and seconds."""


@dataclass
class Turn:
    """What the caller says, and what they do while the reply to it plays."""

    act: str
    clips: tuple[Clip, ...]
    gap_s: float
    pause_s: float
    gives_up_after_s: float | None
    patience_s: float
    prompt: Clip | None
    reaction: tuple[str, Clip] | None
    reaction_share: float


@dataclass
class Script:
    """Reply n answers turn n. Turn 0 is silent, and the last turn closes the call."""

    framework: str
    seed: int
    settings: dict[str, Any]
    turns: list[Turn] = field(default_factory=list)
    replies: dict[int, Reply] = field(default_factory=dict)
    takes: dict[str, list[Clip]] = field(default_factory=dict)
    goodbye: Clip | None = None

    @property
    def id(self) -> str:
        return f"{self.framework}-{self.seed:04d}"

    @property
    def rule(self) -> Rule | None:
        if not (policy := self.settings["policy"]):
            return None
        threshold, *times_s = policy
        return Rule(threshold, *(time_s and round(1e6 * time_s) for time_s in times_s))

    @staticmethod
    def paste(code: dict[str, str]) -> dict[str, Any]:
        """Run the lines that `turnnat eot` gives its users, and return the names that they set."""
        (lines,), names = code.values(), {}
        exec(lines, names)
        return names


def draw_settings(framework: str, seed: int, overrides: dict[str, Any]) -> dict[str, Any]:
    rng = Random(f"{seed} settings")
    is_tuned = rng.random() < 0.2
    settings = {"well_tuned": is_tuned} | {k: rng.choice(v) for k, v in SURROUNDINGS.items()}
    is_tuned = overrides.get("well_tuned", is_tuned)
    for name, values in (COMMON | OWN[framework]).items():
        settings[name] = values[0] if is_tuned else rng.choice(values)
    settings |= ONLY_ON_REQUEST
    if unknown := overrides.keys() - settings.keys():
        raise ValueError(
            f"{framework} has no setting {min(unknown)}. It has {', '.join(settings)}."
        )
    return settings | overrides


def noise(rng: Random) -> Clip:
    """Make a knock, a rustle or a cough-like burst, by its band and its decay."""
    n_samples = rng.randint(6, 22) * FRAME
    low_hz = rng.uniform(120, 700)
    band = butter(2, (low_hz, low_hz * rng.uniform(2, 5)), "bandpass", fs=RATE, output="sos")
    burst = sosfilt(band, np.random.default_rng(rng.getrandbits(32)).standard_normal(n_samples))
    burst *= np.exp(-np.linspace(0, rng.uniform(1.5, 3.5), n_samples))
    return Clip((burst * rng.uniform(0.03, 0.09) / burst.std()).astype(np.float32), "")


def write_script(
    framework: str,
    seed: int,
    speech: Speech,
    voices: list[dict[str, list[Clip]]],
    overrides: dict[str, Any],
) -> Script:
    """Draw a call. Each turn draws alone, so that a changed setting leaves the rest as it was."""
    settings = draw_settings(framework, seed, overrides)
    script, cast = Script(framework, seed, settings), Random(f"{seed} cast")
    speaker, level = cast.choice(speech["turn"])[0].speaker, 10 ** cast.uniform(-0.3, 0.15)
    unsaid = {use: cast.sample(texts, len(texts)) for use, texts in SENTENCES.items()}
    band = butter(4, (300, 3400), "bandpass", fs=RATE, output="sos")
    said: set[str] = set()

    def on_line(clip: Clip, gain: float = 1) -> Clip:
        samples = sosfilt(band, clip.samples) if settings["telephone_band"] else clip.samples
        gain *= clip.samples.std() / samples.std()
        return replace(clip, samples=(samples * gain).astype(np.float32))

    def pick(rng: Random, use: str, least_s: float = 0, gain: float = 1) -> tuple[Clip, ...]:
        """Prefer what is new to the call, and then the call's own speaker."""
        entries = [e for e in speech.get(use) or speech["turn"] if e[0].length_s >= least_s]
        entries = rng.sample(entries, len(entries))
        entry = min(entries, key=lambda e: (e[-1].text[-12:] in said, e[0].speaker != speaker))
        if use in ("turn", "paused", "answer"):
            said.add(entry[-1].text[-12:])
        return tuple(on_line(clip, level * gain) for clip in entry)

    acts = ["silence", "turn"]
    for _ in range(N_TURNS - 2):
        is_barge_in, is_answer = (
            cast.random() < settings[f"{a}_rate"] for a in ("barge_in", "answer")
        )
        acts.append("barge_in" if is_barge_in else "answer" if is_answer else "turn")
    acts += ["closing", "goodbye"]

    for number, (act, next_act) in enumerate(pairwise(acts)):
        rng = Random(f"{seed} turn {number}")
        pauses, reacts, calls_tool, stalls = (
            rng.random() < settings[f"{name}_rate"]
            for name in ("pause", "murmur", "tool", "tts_stall")
        )
        reacts &= next_act not in ("barge_in", "goodbye")
        if act == "barge_in":
            clips = pick(rng, "turn", least_s=1.4)
        else:
            clips = () if number == 0 else pick(rng, "paused" if act == "turn" and pauses else act)
        reaction = ("murmur", pick(rng, "murmur", gain=rng.uniform(0.5, 1))[0])
        if rng.random() < 0.25 or not speech.get("murmur"):
            reaction = ("noise", on_line(noise(rng)))
        turn = Turn(
            act,
            clips,
            gap_s=min(1.5, 0.15 + rng.lognormvariate(-0.8, 0.5)),
            pause_s=rng.uniform(0.4, 1.6),
            gives_up_after_s=rng.uniform(0.25, 0.6) if rng.random() < 0.25 else None,
            patience_s=rng.uniform(3.5, 7) if number else rng.uniform(5.5, 7),
            prompt=pick(rng, "prompt")[0] if number == 0 or rng.random() < 0.5 else None,
            reaction=reaction if reacts else None,
            reaction_share=rng.random(),
        )
        script.turns.append(turn)

        if number == 0:
            uses = ["greeting", "opening"]
        elif act == "closing":
            uses = ["farewell"]
        else:
            n_statements = (
                2 if next_act == "barge_in" else rng.choice((1, 1, 2) if reacts else (0, 1))
            )
            uses = ["hold"] * (calls_tool and bool(unsaid["hold"])) + ["statement"] * n_statements
            if not n_statements or rng.random() < 0.9:
                uses.append("short_question" if next_act == "answer" else "question")
        has_tool = "hold" in uses
        uses = uses[has_tool and settings["silent_tools"] :]
        reply = Reply(
            [unsaid[use].pop() for use in uses],
            *(
                round(settings[f"{s}_s"] * rng.lognormvariate(0, 0.2), 3)
                for s in ("stt", "llm", "tts")
            ),
            tool_s=round(settings["tool_s"] * rng.uniform(0.8, 1.2), 3) if has_tool else None,
            n_before_tool=uses.count("hold"),
            gap_frames=rng.randint(10, 24),
        )
        if stalls and len(uses) > 1 and rng.random() < 0.15:
            reply.stall = (len(uses) - 1, 0, rng.uniform(2, 7))
        elif stalls:
            sentence = rng.randrange("hold" in uses, len(uses))
            reply.stall = (sentence, rng.uniform(0.25, 0.7), rng.uniform(0.6, 3))
        script.replies[number] = reply

    script.replies[PARDON] = Reply(
        unsaid["pardon"], *(settings[f"{s}_s"] for s in ("stt", "llm", "tts"))
    )
    script.goodbye = pick(cast, "goodbye")[0]
    voice = cast.choice(voices)
    for reply in script.replies.values():
        script.takes |= {text: [on_line(take) for take in voice[text]] for text in reply.sentences}
    return script
