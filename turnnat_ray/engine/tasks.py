"""Plain functions as Ray tasks, for planning and summing up. Unlike a step, they store nothing."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from turnnat_ray.engine.scheduler import task_error
from turnnat_ray.libraries import frozen_heap


class Mergeable(Protocol):
    """Sums over some items, to which those over later items can be added."""

    def merge(self, later: Self) -> None: ...


Argument = TypeVar("Argument")
Result = TypeVar("Result")
Sums = TypeVar("Sums", bound=Mergeable)

FAN_IN = 8
"""How many sums are merged at once. Being fixed, it keeps their rounding the same everywhere."""


def in_batches(arguments: Sequence[Argument], length: int) -> list[Sequence[Argument]]:
    """Cut a sequence into pieces of a length.

    >>> in_batches("abcde", 2)
    ['ab', 'cd', 'e']
    """
    return [arguments[start : start + length] for start in range(0, len(arguments), length)]


def _call(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def _merged(first: Sums, *later: Sums) -> Sums:
    for one in later:
        first.merge(one)
    return first


def _merged_copy(first: Sums, *later: Sums) -> Sums:
    """Ray hands out arrays that cannot be written to."""
    return _merged(pickle.loads(pickle.dumps(first)), *later)


@dataclass(frozen=True)
class Tasks:
    """Runs functions on Ray or in this process, with the same results."""

    n_at_once: int = 0
    """0 stands for this process."""

    def _starter(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that starts a call, and gives its result or Ray's reference to that."""
        if not self.n_at_once:
            return function
        import ray

        return partial(ray.remote(num_cpus=1)(_call).remote, ray.put(function))

    def _started(self, function: Callable[[Any], Any], arguments: Iterable[Any]) -> Iterator[Any]:
        """Yield what each call gives once it has ended, in order."""
        start, running = self._starter(function), deque[Any]()
        for argument in arguments:
            running.append(start(argument))
            if len(running) >= self.n_at_once:
                if self.n_at_once:
                    import ray

                    ray.wait([running[0]], fetch_local=False)
                yield running.popleft()
        yield from running

    def _result(self, started: Any) -> Any:
        if not self.n_at_once:
            return started
        import ray
        from ray.exceptions import RayError

        try:
            return ray.get(started)
        except RayError as error:
            raise task_error(error) from error

    def map(
        self, function: Callable[[Argument], Result], arguments: Iterable[Argument]
    ) -> Iterator[Result]:
        """Like `map`. Ray repeats a call whose worker is lost."""
        return map(self._result, self._started(function, arguments))

    @frozen_heap()
    def summed(self, function: Callable[[Argument], Sums], arguments: Iterable[Argument]) -> Sums:
        """Merge what a function gives for some arguments, in a tree. Only the root comes here."""
        merge = self._starter(_merged_copy if self.n_at_once else _merged)
        waiting: list[tuple[int, Any]] = []
        for leaf in self._started(function, arguments):
            waiting.append((0, leaf))
            while len(waiting) >= FAN_IN and (level := waiting[-FAN_IN][0]) == waiting[-1][0]:
                waiting[-FAN_IN:] = [(level + 1, merge(*(one for _, one in waiting[-FAN_IN:])))]
        root = self._result(merge(*(one for _, one in waiting)))
        return _merged_copy(root) if self.n_at_once else root
