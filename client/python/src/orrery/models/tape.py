"""Writes a program while a model runs, and knows what each live tensor stands for."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from orrery.errors import InvalidInput
from orrery.models.program import WIDEST_ROW, Edges, Graph, Program, Step, Unsupported
from orrery.models.reference import run_step


@dataclass(frozen=True)
class Stacked:
    """Values side by side along a further dimension, which only a reduction can remove."""

    parts: list[Tensor]
    dim: int


@dataclass(frozen=True)
class Lost:
    """A tensor that no program can compute. That is an error only if the output needs it."""

    reason: str


# A number is a value of the program. A tensor without a meaning is a constant.
Meaning = int | Stacked | Lost | Literal["edge_index", "edge_weight"]


class Tape:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = len(graph.x)
        self.program = Program(graph.x.size(1))
        self.origin = ""  # The module that is running.
        self.busy = False  # The tape's own use of torch is not part of the model.
        # Holding a tensor keeps its id from being used again.
        self._known: dict[int, tuple[Tensor, int, Meaning]] = {}

    def bind(self, tensor: Tensor, meaning: Meaning) -> None:
        self._known[id(tensor)] = (tensor, tensor._version, meaning)

    def meaning(self, thing: object) -> Meaning | None:
        if id(thing) not in self._known:
            return None
        tensor, version, meaning = self._known[id(thing)]
        if tensor._version == version or isinstance(meaning, Lost):
            return meaning
        return Lost(f"{self.origin}: a tensor was changed in place through another view of it")

    def value(self, thing: object) -> int:
        meaning = self.meaning(thing)
        if isinstance(meaning, int):
            return meaning
        if isinstance(meaning, Lost):
            raise InvalidInput(meaning.reason)
        if meaning is None:
            raise Unsupported("it takes rows that are not computed from x, such as those of an Embedding")
        raise Unsupported("it takes a tensor that is not one row for each node")

    def width(self, rows: Tensor) -> int:
        return int(rows.numel()) // self.nodes

    def emit(self, op: str, *inputs: Tensor, numbers: tuple[float, ...] = (), **parts: Any) -> Tensor:
        """Adds a step, and returns its rows. `parts` are its further fields."""
        was_busy, self.busy = self.busy, True
        try:
            if not all(math.isfinite(number) for number in numbers):
                raise Unsupported(f"its settings {numbers} are not finite")
            parts = {name: part if isinstance(part, Edges) else self._frozen(part) for name, part in parts.items()}
            step = Step(op, self.origin, tuple(map(self.value, inputs)), tuple(map(float, numbers)), **parts)
            rows = run_step(step, [tensor.reshape(self.nodes, -1) for tensor in inputs], self.graph)
            if not 0 < rows.size(1) <= WIDEST_ROW:
                raise Unsupported(f"a row must have from 1 to {WIDEST_ROW:,} values")
            self.program.steps.append(step)
            self.bind(rows, len(self.program.steps))
            return rows
        finally:
            self.busy = was_busy

    def _frozen(self, constant: Tensor | None) -> Tensor | None:
        if constant is None:
            return None
        if self.meaning(constant) is not None:
            raise Unsupported("its weights depend on the graph")
        if not constant.isfinite().all():
            raise Unsupported("its weights hold NaN or infinity")
        return constant.detach().to(torch.float32, copy=True)
