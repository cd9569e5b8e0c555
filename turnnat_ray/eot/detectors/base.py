"""The interface of an end-of-turn detector; describing and questioning one."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, Protocol, runtime_checkable

from turnnat_ray.eot.context import US_PER_S, Excerpt, Heard, Word
from turnnat_ray.eot.policies import Rule
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.words import SpokenWords
from turnnat_ray.errors import RunError
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.vad.settings import VadSettings

# How much later audio is read, for the check to zero.
FUTURE_S = 0.2


class Detector(Protocol):
    """Made once per actor, with no arguments. It must carry no state between requests."""

    context_s: float
    """How much audio it hears before a decision time."""

    def score(self, heard: Heard) -> float:
        """Return the probability that the user's turn has ended."""


@runtime_checkable
class Instrumented(Protocol):
    """A detector that also accounts for itself, for a run's provenance."""

    inference_s: float
    """The time that its model has taken so far."""

    def runtime(self) -> dict[str, Any]:
        """Describe the process that holds the model."""


@dataclass
class DetectorSpec:
    """A detector that is not loaded yet. Each kind overrides `load`, and what else differs.

    Making one must download nothing, as a dry run makes them too.
    """

    name: str
    model: ModelSettings
    """The run's model options, for a detector that has a use for them."""
    vad: VadSettings
    settings: DetectorSettings = field(default_factory=DetectorSettings)

    limits: ClassVar[tuple[str, ...]] = ()
    """What a reader of its figures must know."""
    reads_words: ClassVar[bool] = False
    """Whether it gets `Heard.words`."""
    needs_words: ClassVar[bool] = False
    """Whether it is asked only where the user's latest words are known."""
    can_run_live: ClassVar[bool] = True
    """Whether an agent could get its scores in a call, so that it may be recommended."""

    def load(self, device: str) -> Detector:
        """Make the detector. Each actor calls this once."""
        raise NotImplementedError

    def about(self) -> dict[str, Any]:
        """Describe all that its scores depend on, but for our own code. This may download it."""
        return {}

    def threshold(self, language: str) -> float | None:
        """Return the threshold that its makers chose, if they did."""
        return None

    def why_it_lacks_points(self) -> str | None:
        """Return None if it scores them all."""
        return None

    def why_unreadable(self, words: SpokenWords) -> str | None:
        """Say why a detector that `needs_words` cannot use a recording's, if so."""
        return None

    def code(self, rule: Rule) -> dict[str, str]:
        """Return the lines that set it to a rule, by framework."""
        return {}

    def request_cost_s(self) -> float | None:
        """Return roughly the CPU time of one score, if that is known."""
        return None

    def models(self) -> list[ModelSettings]:
        """Name the weights that `turnnat fetch` must get for it."""
        return []

    def can_use_gpu(self) -> bool:
        """Tell whether `load` takes cuda."""
        return False


def score_at(
    detector: Detector,
    excerpt: Excerpt,
    time_us: int,
    with_partner: bool,
    checked: bool,
    recording_id: str = "",
    words: tuple[Word, ...] | None = None,
) -> float:
    """Return the score at a time. Any fault of the detector's ends the run.

    If `checked`, a second inference, on audio whose future is zeroed, must give the same score.
    """
    near = excerpt.around(time_us, detector.context_s, FUTURE_S)

    def score_of(audio: Excerpt) -> float:
        heard = replace(audio.heard_by(time_us, with_partner), id=recording_id, words=words)
        try:
            score: object = detector.score(heard)
        except RunError:
            raise
        except Exception as error:
            raise RunError(f"{type(error).__name__}: {error}") from error
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise RunError(f"it gave {score!r}, which is no probability")
        return float(score)

    try:
        score = score_of(near)
        if checked and (second := score_of(near.zeroed_from(time_us))) != score:
            repeats = score_of(near) == score and score_of(near.zeroed_from(time_us)) == second
            cause = "zeroing later audio" if repeats else "repeating the request"
            raise RunError(f"{cause} moved the score from {score} to {second}")
    except RunError as error:
        raise RunError(f"at {time_us / US_PER_S} s, {error}") from error
    return score
