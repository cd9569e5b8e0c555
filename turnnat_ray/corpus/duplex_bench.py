"""The samples of Full-Duplex-Bench v1 (Lin et al., 2025), from its folders or from a manifest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import product
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from turnnat_ray.corpus.manifest import is_corpus_folder, read_recordings, select
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.row_reader import audio_source, reading_of, walk
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.text import parse_json, read_text
from turnnat_ray.settings import explain, plain_key

TASK_COLUMN, TIME_COLUMN, MODEL_COLUMN, SAMPLE_COLUMN = "task", "task_time_s", "model", "sample"
MODELS_AUDIO, MODELS_WORDS = "output.wav", "output.json"

T = TypeVar("T")


class Task(StrEnum):
    """What the user does, and so what the model should."""

    PAUSE = "pause"
    BACKCHANNEL = "backchannel"
    TURN_TAKING = "turn_taking"
    INTERRUPTION = "interruption"

    @property
    def wants_answer(self) -> bool:
        return self in _TIME_FILES


_TIME_FILES = {Task.TURN_TAKING: ("turn_taking.json", 0), Task.INTERRUPTION: ("interrupt.json", 1)}
"""The file that marks the user's event, and which end of that the latency runs from."""
_FOLDERS = {
    "synthetic_pause_handling": Task.PAUSE,
    "candor_pause_handling": Task.PAUSE,
    "icc_backchannel": Task.BACKCHANNEL,
    "candor_turn_taking": Task.TURN_TAKING,
    "synthetic_user_interruption": Task.INTERRUPTION,
}
TASKS = {
    name: task
    for task in Task
    for name in (task.value, *(folder for folder, own in _FOLDERS.items() if own is task))
}
"""The tasks by each name that they may go by. Each name gets figures of its own."""


class _Timed(BaseModel):
    timestamp: tuple[FiniteFloat, FiniteFloat | None]


class _Words(BaseModel):
    chunks: list[_Timed]


_EVENTS = TypeAdapter[list[_Timed]](Annotated[list[_Timed], Field(min_length=1)])


def _read(location: str, shape: TypeAdapter[T]) -> T:
    try:
        return shape.validate_python(parse_json(read_text(location), location))
    except ValidationError as error:
        cause = explain(error)[:200]
        raise InputError(f"{location} is not as Full-Duplex-Bench writes it: {cause}") from None


def _span_s(one: _Timed) -> tuple[float, float]:
    start_s, end_s = one.timestamp
    return start_s, start_s if end_s is None else end_s


@dataclass(frozen=True)
class Trial:
    """One sample. In the benchmark's `folder`, the recording is the model's channel alone."""

    recording: Recording
    task_name: str
    folder: str = ""

    @property
    def task(self) -> Task:
        return TASKS[self.task_name]

    def version(self) -> list[object]:
        """Return what must be unchanged for its result to hold, beside the recording."""
        names = [name for name, _ in _TIME_FILES.values()] if self.folder else []
        stamps = [storage.stamp(storage.join(self.folder, name)) for name in names]
        return [self.task_name, self.recording.columns.get(TIME_COLUMN), stamps]

    def time_s(self) -> float | None:
        """Return when the user's turn or interruption ends; None where the task has no latency."""
        if not self.task.wants_answer:
            return None
        if self.folder:
            name, end = _TIME_FILES[self.task]
            return _span_s(_read(storage.join(self.folder, name), _EVENTS)[0])[end]
        cell = self.recording.columns.get(TIME_COLUMN, "")
        try:
            return _SECONDS.validate_python(cell.replace(",", "."))
        except ValidationError:
            raise InputError(
                f"{TIME_COLUMN}: {self.task} needs the second at which the user stops, not {cell!r}"
            ) from None

    def words_s(self) -> list[tuple[float, float]] | None:
        """Return when each word of the benchmark's transcript is said, if there is one."""
        location = storage.join(self.folder, MODELS_WORDS)
        if not self.folder or not storage.exists(location):
            return None
        return [*map(_span_s, _read(location, _WORDS).chunks)]


_SECONDS = TypeAdapter[float](Annotated[FiniteFloat, Field(ge=0)])
_WORDS = TypeAdapter(_Words)


def _task_name(recording: Recording) -> str:
    return plain_key(recording.columns.get(TASK_COLUMN, ""))


def has_quiet_task(recordings: Sequence[Recording]) -> bool:
    """Tell whether a manifest names a task in which the model should not take the turn."""
    cells = {recording.columns.get(TASK_COLUMN, "") for recording in recordings}
    tasks = (TASKS.get(plain_key(cell)) for cell in cells)
    return any(task and not task.wants_answer for task in tasks)


def _in_folders(top: str, settings: InputSettings) -> Iterator[tuple[str, Recording]]:
    """Expect a task's every sample of each model that has the task, so that none can drop some."""
    places: dict[str, dict[str, str]] = defaultdict(dict)
    samples: dict[str, set[str]] = defaultdict(set)
    for folder in dict.fromkeys(path.rpartition("/")[0] for path in walk(top)):
        *above, task_name, sample = [storage.stem(top), *folder.split("/")]
        if sample and task_name in _FOLDERS:
            places[task_name]["/".join(above[1:])] = folder.removesuffix(sample)
            samples[task_name].add(sample)
    for task_name, by_model in places.items():
        for (model, place), sample in product(by_model.items(), sorted(samples[task_name])):
            audio = audio_source(settings, (storage.join(top, place + sample, MODELS_AUDIO),))
            columns = {MODEL_COLUMN: model, TASK_COLUMN: task_name, SAMPLE_COLUMN: sample}
            source, reading = replace(audio, allow_mono=True), reading_of(settings)
            yield place + sample, Recording(place + sample, source, None, columns, reading=reading)


def read_trials(manifest: str, settings: InputSettings) -> list[Trial]:
    """Return the samples of a manifest, or of `[model/]task/sample/` folders, in id order."""
    if is_corpus_folder(manifest):
        top = storage.absolute(manifest)
        if not (found := list(_in_folders(top, settings))):
            raise InputError(
                f"{top} holds no samples of Full-Duplex-Bench v1, which lie in folders of their "
                f"own inside any of {', '.join(_FOLDERS)}"
            )
        chosen = select(top, found, settings)
        return [Trial(one, _task_name(one), storage.join(top, one.id)) for one in chosen]
    trials = [Trial(one, _task_name(one)) for one in read_recordings(manifest, settings)]
    if odd := next((one for one in trials if one.task_name not in TASKS), None):
        raise InputError(
            f"{manifest}: {odd.recording.id} needs one of {', '.join(Task)} in the column "
            f"{TASK_COLUMN}, not {odd.task_name!r}"
        )
    return trials
