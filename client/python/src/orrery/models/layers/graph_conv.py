from typing import Any

from torch import Tensor

from orrery.models.layers.common import Pair, aggregate, pair
from orrery.models.tape import Tape


def graph_conv(
    tape: Tape, conv: Any, x: Pair, edge_index: Tensor, edge_weight: Tensor | None = None, size: Any = None
) -> Tensor:
    source, target = pair(x)
    out = conv.lin_rel(aggregate(tape, conv, source, edge_index, edge_weight))
    return out if target is None else out + conv.lin_root(target)
