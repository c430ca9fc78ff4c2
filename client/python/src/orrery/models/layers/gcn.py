from typing import Any

from torch import Tensor

from orrery.models.layers.common import aggregate, gcn_norm, plus
from orrery.models.tape import Tape


def gcn(tape: Tape, conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
    # Without edge weights, PyG's `improved` has no effect.
    options = gcn_norm(conv.add_self_loops, 2 if conv.improved and edge_weight is not None else 1)
    if not conv.normalize:
        options = {}
    if conv.aggr in ("add", "sum", "mean"):
        # The same in either order, and from this one the worker takes whichever moves fewer bytes.
        return plus(conv.lin(aggregate(tape, conv, x, edge_index, edge_weight, **options)), conv.bias)
    return plus(aggregate(tape, conv, conv.lin(x), edge_index, edge_weight, **options), conv.bias)
