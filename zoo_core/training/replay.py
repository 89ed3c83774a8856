"""Records an iteration once and plays it back, so that a GPU does not wait for Python."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from zoo_core.interfaces.batch import Rows
from zoo_core.interfaces.stage import Term

T = TypeVar("T")
Iteration = Callable[[list[Rows]], list[Term]]


class Recorder(Protocol):
    def warm_up(self, work: Callable[[], T]) -> T:
        """Do the work plainly, so that whatever is set up on first use is there."""

    def record(self, work: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        """The work's outputs, and a function that does it again on the same memory. Call that at least once."""


class CudaGraphs:
    """A capture cannot use the default stream, and libraries keep workspaces by stream: so both use one other."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()

    def warm_up(self, work: Callable[[], T]) -> T:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = work()
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def record(self, work: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            outputs = work()
        return outputs, graph.replay


@dataclass(frozen=True)
class _Recording:
    inputs: list[Tensor]
    terms: list[Term]
    play: Callable[[], None]


class Replays:
    """The first iteration of each kind is run plainly, the second is recorded, and later ones are played back."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._recordings: dict[Hashable, _Recording | None] = {}
        self._numbers: list[float] = []

    def hold(self, numbers: list[float]) -> None:
        """Recordings have these numbers built in, such as learning rates, and are dropped when they change."""
        if numbers != self._numbers:
            self._recordings, self._numbers = {}, numbers

    def run(self, iteration: Iteration, drawn: list[Rows], phase: Hashable) -> list[Term]:
        inputs = _tensors(drawn)
        kind = (phase, *(each.shape for each in inputs))
        if kind not in self._recordings:
            self._recordings[kind] = None
            return self._recorder.warm_up(lambda: iteration(drawn))
        recording = self._recordings[kind] = self._recordings[kind] or self._record(iteration, drawn)
        for held, fresh in zip(recording.inputs, inputs, strict=True):
            held.copy_(fresh)
        recording.play()
        values = torch.stack([term.value for term in recording.terms])  # the next play overwrites its own
        return [term._replace(value=value) for term, value in zip(recording.terms, values, strict=True)]

    def _record(self, iteration: Iteration, drawn: list[Rows]) -> _Recording:
        held = [Rows(*(each.clone() for each in _tensors([rows]))) for rows in drawn]
        return _Recording(_tensors(held), *self._recorder.record(lambda: iteration(held)))


def _tensors(drawn: list[Rows]) -> list[Tensor]:
    return [
        each for rows in drawn for each in (rows.inputs, rows.labels, rows.second_view) if each is not None
    ]
