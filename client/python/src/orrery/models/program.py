"""A recorded computation, and its file. proto/orrery/gnn/v1/program.proto defines the fields."""

import json
import struct
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

FORMAT = 1
MOST_STEPS = 4096
WIDEST_ROW = 65_536


class Unsupported(Exception):
    """The model does something that a program cannot. The recorder adds where."""


@dataclass(frozen=True)
class Graph:
    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor


@dataclass(frozen=True)
class Edges:
    reduction: str
    self_loops: Literal["unspecified", "add", "replace", "complete"] = "unspecified"
    weighted: bool = False
    loop_weight: float | None = 1.0
    normalize: bool = False


@dataclass(frozen=True)
class Step:
    op: str
    origin: str
    inputs: tuple[int, ...]
    numbers: tuple[float, ...] = ()
    weight: Tensor | None = None
    bias: Tensor | None = None
    edge_term: Tensor | None = None
    edges: Edges | None = None


@dataclass(frozen=True)
class LayerCall:
    kind: str
    origin: str
    input: int
    output: int


@dataclass
class Program:
    """Value 0 is the features, and steps[i] gives value i + 1."""

    features: int
    steps: list[Step] = field(default_factory=list)
    output: int = 0
    layers: list[LayerCall] = field(default_factory=list)

    def pruned(self) -> "Program":
        """Without all that the output does not depend on."""
        needed = {0, self.output}
        for value in range(self.output, 0, -1):
            if value in needed:
                needed.update(self.steps[value - 1].inputs)
        new = {value: index for index, value in enumerate(sorted(needed))}
        steps = [self.steps[value - 1] for value in new if value > 0]
        return Program(
            self.features,
            [replace(step, inputs=tuple(new[value] for value in step.inputs)) for step in steps],
            new[self.output],
            [
                replace(call, input=new[call.input], output=new[call.output])
                for call in self.layers
                if {call.input, call.output} <= needed
            ],
        )


def encode(program: Program, probe: Graph, expected: Tensor, tolerance: float) -> bytes:
    """A safetensors file with the program in its metadata."""
    tensors = {"probe.x": probe.x, "probe.output": expected}
    steps = []
    for value, step in enumerate(program.steps, 1):
        entry: dict[str, Any] = {"op": step.op, "origin": step.origin, "inputs": step.inputs, "numbers": step.numbers}
        for role in ("weight", "bias", "edge_term"):
            if (tensor := getattr(step, role)) is not None:
                entry[role] = f"{value}.{role}"
                tensors[entry[role]] = tensor
        if step.edges is not None:
            entry["edges"] = asdict(step.edges) | {
                "reduction": f"REDUCTION_{step.edges.reduction.upper()}",
                "self_loops": f"SELF_LOOPS_{step.edges.self_loops.upper()}",
            }
        steps.append(entry)
    sources, targets = probe.edge_index.tolist()
    record = {
        "format": FORMAT,
        "features": program.features,
        "steps": steps,
        "output": program.output,
        "layers": [{"kind": call.kind, "input": call.input, "output": call.output} for call in program.layers],
        "probe": {
            "sources": sources,
            "targets": targets,
            "weights": probe.edge_weight.tolist(),
            "tolerance": tolerance,
        },
    }
    return _safetensors(tensors, {"orrery.program": json.dumps(record, separators=(",", ":"))})


def _safetensors(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    index: dict[str, Any] = {"__metadata__": metadata}
    data = bytearray()
    for name, tensor in tensors.items():
        start = len(data)
        data += tensor.to(torch.float32).numpy().astype("<f4").tobytes()
        index[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, len(data)]}
    header = json.dumps(index).encode()
    header += b" " * (-len(header) % 8)
    return struct.pack("<Q", len(header)) + header + data
