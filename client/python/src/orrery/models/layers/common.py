"""The work on edges, from which the layers' rules are made."""

from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.nn import aggr

from orrery.errors import InvalidInput
from orrery.models.program import Edges, Unsupported
from orrery.models.tape import Lost, Tape

# Rows, or those of the sources and of the targets.
Pair: TypeAlias = Tensor | tuple[Tensor, Tensor]

_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}


def pair(x: Pair) -> tuple[Tensor, Tensor]:
    return (x, x) if isinstance(x, Tensor) else x


def _edges(tape: Tape, conv: Any, aggregation: Any, edge_index: Any, edge_weight: Any, **options: Any) -> Edges:
    if conv.flow != "source_to_target":
        raise Unsupported(f"flow={conv.flow!r} is not supported; use the default, and import the edges reversed")
    if type(aggregation) not in _REDUCTIONS:
        raise Unsupported(f"it uses {type(aggregation).__name__}; choose from mean, sum, max and min")
    for name, tensor in {"edge_index": edge_index, "edge_weight": edge_weight}.items():
        meaning = tape.meaning(tensor)
        if isinstance(meaning, Lost):
            raise InvalidInput(meaning.reason)
        if tensor is not None and meaning != name:
            raise Unsupported(f"its {name} is not the one that was given to the model")
    return Edges(_REDUCTIONS[type(aggregation)], weighted=edge_weight is not None, **options)


def aggregate(
    tape: Tape, conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Any = None, root: float = 0, **options: Any
) -> Tensor:
    """The weighted rows of each node's sources, reduced as `conv` does, plus `root` times the node's own row."""
    several = isinstance(conv.aggr_module, aggr.MultiAggregation)
    parts = [
        tape.emit("aggregate", x, numbers=(root,), edges=_edges(tape, conv, one, edge_index, edge_weight, **options))
        for one in (conv.aggr_module.aggrs if several else [conv.aggr_module])
    ]
    return conv.aggr_module.combine(parts) if several else parts[0]


def gcn_norm(add_self_loops: bool, loop_weight: float = 1) -> dict[str, Any]:
    """The options of aggregate() for PyG's function of this name."""
    return {
        "normalize": True,
        "self_loops": "complete" if add_self_loops else "unspecified",
        "loop_weight": loop_weight,
    }


def attend(
    tape: Tape, conv: Any, op: str, sent: Tensor, own: Tensor, edge_index: Tensor, edge_attr: Any, **parts: Any
) -> Tensor:
    """Attention, with the heads joined or averaged. `parts` are the step's tensors."""
    options: dict[str, Any] = {}
    if getattr(conv, "add_self_loops", False):
        options["self_loops"] = "replace"
        if edge_attr is not None:
            if isinstance(conv.fill_value, str) and conv.fill_value != "mean":
                raise Unsupported(f"fill_value={conv.fill_value!r} is not supported; use 'mean' or a number")
            options["loop_weight"] = None if isinstance(conv.fill_value, str) else float(conv.fill_value)
    edges = _edges(tape, conv, conv.aggr_module, edge_index, edge_attr, **options)
    numbers = (conv.heads, conv.negative_slope) if hasattr(conv, "negative_slope") else (conv.heads,)
    out = tape.emit(op, sent, own, numbers=numbers, edges=edges, **parts)
    return out if conv.concat or conv.heads == 1 else tape.emit("mean_heads", out, numbers=(conv.heads,))


def edge_term(conv: Any, edge_attr: Any) -> Tensor | None:
    """What conv.lin_edge makes of an edge of weight 1, if it is used."""
    if edge_attr is None or conv.lin_edge is None:
        return None
    if conv.lin_edge.weight.size(1) != 1:
        raise Unsupported("an edge may have one weight, but not several features")
    return conv.lin_edge(torch.ones(1, 1)).flatten()


def no_attention_weights(wanted: bool | None) -> None:
    if wanted is not None:
        raise Unsupported("return_attention_weights is not supported")


def plus(rows: Tensor, other: Tensor | None) -> Tensor:
    return rows if other is None else rows + other
